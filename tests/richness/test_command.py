"""`crossbayes fit`, as it is typed."""

import csv
import io
import json
from pathlib import Path

import pytest
from openpyxl import load_workbook

from crossbayes.cli import main
from crossbayes.errors import InputError
from crossbayes.models.bags.richness import read_result

CONTRACT = "bag,tokens,types,p_hidden,p_next_new,k_low,k_median,k_high,predicted_types,predicted_low,predicted_high"
COIN = """
from crossbayes.language import Bernoulli, Beta, Model
m = Model("coin")
p = m.sample("p", Beta(a=1, b=1))
with m.plate("toss"):
    m.observe("heads", Bernoulli(p=p))
spec = m.build()
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bags.csv").write_text("site,habitat,a,b,c,d\n=1+1,wet,20,1,1,0\n$\\x$,dry,9,9,8,9\nnone,dry,0,0,0,0\n")

    def run(*arguments):
        return main(["fit", *arguments]), *capsys.readouterr()

    return run


def test_csv_has_the_contract_columns_and_notes_stay_off_stdout(run):
    status, out, err = run("bags.csv", "--format", "csv", "--at", "100")
    skewed, even, empty = csv.DictReader(io.StringIO(out))
    assert (status, out[: len(CONTRACT)]) == (0, CONTRACT)
    assert (skewed["bag"], skewed["k_median"], skewed["k_high"]) == ("'=1+1", "", "")
    assert "no upper bound" in skewed["k_note"]
    assert (even["k_median"], even["at"], empty["tokens"], empty["flags"]) == ("4", "100", "0", "empty")
    assert all(text in err for text in ("Read 3 bags", "is empty", "Predicted by", "Priors: k ~ reciprocal", "Chao1"))


def test_groups_get_an_alpha_each(run):
    _, out, _ = run("bags.csv", "--group", "habitat", "--preset", "paper", "--format", "json")
    first = json.loads(out)[0]
    assert (first["group"], first["variant"]) == ("wet", "bag model (alpha per group)")


def test_workbook_plot_and_saved_result(run, tmp_path):
    assert run("bags.csv", "--out", "out.xlsx", "--plot", "plot.png", "--save", "saved.json")[:2] == (0, "")
    cell = load_workbook(tmp_path / "out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    saved = read_result("saved.json")
    assert saved["priors"]["bags"]["k"] == "reciprocal(low=1, high=1000000000)"
    assert (saved["format_version"], saved["rows"]["tokens"].tolist()) == (1, [22, 35, 0])
    assert saved["version"]
    path = tmp_path / "saved.json"
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(InputError, match="format version 2"):
        read_result(path)


def test_several_sizes_give_a_row_each(run):
    rows = json.loads(run("bags.csv", "--at", "10,2x", "--at", "100", "--format", "json")[1])
    assert [row["at"] for row in rows] == [10, 44, 100, 10, 70, 100, None, None, None]
    assert rows[2::3] == json.loads(run("bags.csv", "--at", "100", "--format", "json")[1])
    status, out, err = run("bags.csv", "--at", "10,100", "--plot", "all.svg", "--plot-together")
    assert (status, "in a new sample" in out, "for a new sample" in err) == (0, True, True)


def test_a_fit_saved_by_the_first_release_opens_whole():
    path = Path(__file__).with_name("saved_format_1.json")
    written, read = json.loads(path.read_text()), read_result(path)
    assert read | {"rows": list(read["rows"].records())} == written


def test_a_model_of_ones_own(run, tmp_path):
    (tmp_path / "coin.py").write_text(COIN)
    (tmp_path / "coin.json").write_text('{"heads": [1, 1, 0]}')
    status, out, _ = run("--model", "coin.py:spec", "--data", "coin.json", "--format", "json")
    assert (status, json.loads(out)[0]["mean"]) == (0, pytest.approx(0.6))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give FILE"),
        ("bags.csv --out bags.csv", "also an input"),
        ("bags.csv --out a.json --save a.json", "different files"),
        ("bags.csv --plot a.gif", ".png"),
        ("bags.csv --plot a.png --plot-bag none", "cannot plot 'none'"),
        ("bags.csv --plot-together", "goes with --plot"),
        ("bags.csv --at soon", "'soon'"),
        ("bags.csv --alpha-prior gamma(shape=4,scale=2)", "'scale=2'"),
        ("bags.csv --data a.json", "goes with --model"),
        ("bags.csv --model a.py:spec", "not both"),
        ("--model a.py:spec --at 5", "--at goes with FILE"),
        ("--model a.py:spec --preset paper", "--preset goes with FILE"),
    ],
)
def test_bad_usage_is_one_line(run, arguments, message):
    status, out, err = run(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]
