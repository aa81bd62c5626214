"""The Python in the README and the docs runs as it is written."""

import re
from itertools import permutations
from pathlib import Path

import pytest

from crossbayes import Table
from crossbayes.models.counterfactual import concept

ROOT = Path(__file__).parents[1]
PROGRAMS = {
    page.name: "".join(blocks)
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}
COMPILING = {"agreement.md": [pytest.mark.slow], "variants.md": [pytest.mark.slow], "tutorial.md": [pytest.mark.ci]}


@pytest.fixture(autouse=True)
def readers_own_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Table({"plot": ["a", "b"], "habitat": ["wet", "dry"], "oak": [3, 1], "ash": [1, 4]}).save("plots.xlsx")
    pairs = enumerate(permutations(concept("robin").features[:5], 2))
    Table.from_rows({"removed": a, "feature": b, "rating": 1 + n % 7} for n, (a, b) in pairs).save("ratings.csv")


@pytest.mark.parametrize("page", [pytest.param(page, marks=COMPILING.get(page, [])) for page in PROGRAMS])
def test_a_page_runs_and_gives_a_result(page, tmp_path, capsys):
    given = set(tmp_path.iterdir())
    exec(compile(PROGRAMS[page], page, "exec"), {"__name__": "__main__"})
    assert capsys.readouterr().out or set(tmp_path.iterdir()) > given
