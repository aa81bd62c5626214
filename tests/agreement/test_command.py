"""`crossbayes agree`, and its page in a real browser."""

import base64
import csv
import json
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest

from crossbayes import Problem, Settings, Table, solve
from crossbayes import language as cb
from crossbayes.agreement import Case, Target, Workload, against, agree, select_targets
from crossbayes.cli import main
from crossbayes.errors import SetupError
from crossbayes.models.bags.agreement import bag_probe, paper_workload
from tests.agreement.faults import Fault

BAGS = {"first": [10, 1, 1], "second": [4, 4]}
PROBLEM = bag_probe("", list(BAGS.values()), 0.15, 4, 2).problem
LABEL = "<script>document.title='x'</script>$\\bad{$日本"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [f"{bag},t{i},{count}" for bag, counts in BAGS.items() for i, count in enumerate(counts)]
    (tmp_path / "bags.csv").write_text("\n".join(["bag,type,count", *rows]))

    def run(line):
        return main(["agree", "--jobs", "1", *line.split()]), *capsys.readouterr()

    return run


def write_draws(alpha):
    Table({"chain": np.indices(alpha.shape)[0].ravel(), "alpha": alpha.ravel()}).save("draws.csv")


@pytest.mark.parametrize(("draws", "factor", "status"), [(1000, 1, 0), (1000, 1.2, 1), (50, 1, 3)])
def test_against(run, draws, factor, status):
    write_draws(factor * solve(PROBLEM, Settings(draws=draws)).draws("alpha"))
    found, out, _ = run("bags.csv --preset paper --against draws.csv")
    assert found == status
    assert "could detect a shift" in out
    (record,) = json.loads(run("bags.csv --preset paper --against draws.csv --format json")[1])
    assert record["verdict"] == {0: "agree", 1: "disagree", 3: "inconclusive"}[status]


def test_a_file_on_a_real_sampler(run):
    status, out, _ = run("bags.csv --preset paper --backend numpyro --discrete marginalise --format csv")
    rows = [(row["check"], row["backend"], row["verdict"]) for row in csv.DictReader(out.splitlines())]
    assert status == 0
    assert rows == [
        ("density", "exact", "agree"),
        ("density", "numpyro marginalise", "agree"),
        ("posterior", "numpyro marginalise", "agree"),
    ]


def test_the_papers_runs_under_a_stated_prior(run):
    with Fault().planted():
        status, out, _ = run("--k-prior poisson(mean=6) --backend numpyro --discrete marginalise --simulations 0")
    assert status == 0
    assert "shared by all" in out


def test_exact_alone_is_compared_with_nothing(run):
    status, out, _ = run("bags.csv --preset paper --backend exact")
    assert status == 3
    assert "nothing was compared" in out.splitlines()[-1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--against draws.csv", "put FILE first"),
        ("bags.csv --full", "takes no FILE"),
        ("bags.csv --against draws.csv --simulations 50", "does not go with --against"),
        ("bags.csv --against draws.csv --report draws.csv", "is also an input"),
        ("bags.csv --out bags.csv", "is also an input"),
        ("bags.csv --out same --report same", "a file each"),
        ("bags.csv --simulations -1", "20 to 100,000"),
        ("--backend jags", "choose from"),
    ],
)
def test_bad_usage(run, line, message):
    write_draws(np.ones((1, 4)))
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]


def test_the_workloads_are_the_size_promised():
    assert (paper_workload().fits, paper_workload(full=True).fits, len(select_targets())) == (70, 1750, 6)


def test_a_backend_that_is_not_installed_is_named(monkeypatch):
    def load_backend(name):
        if name == "stan":
            raise SetupError("the stan backend needs cmdstanpy")

    monkeypatch.setattr("crossbayes.agreement.suite.load_backend", load_backend)
    report = agree(PROBLEM, Settings(), targets=[Target("stan"), Target("exact")])
    assert report.notes == ["Not checked: the stan backend needs cmdstanpy"]
    with pytest.raises(SetupError):
        agree(PROBLEM, Settings(), targets=[Target("stan")])


def test_a_model_beyond_the_exact_backend_is_compared_pairwise():
    m = cb.Model("four")
    m.observe("y", cb.Normal(loc=sum(m.sample(name, cb.Normal(loc=0, scale=1)) for name in "abcd"), scale=1))
    problem, settings = Problem(m.build(), {"y": 5}), Settings(jobs=1, draws=5000)
    report = agree(problem, settings, targets=select_targets("numpyro"))
    assert report.verdict == "agree"
    assert report.findings[-1].subject == "numpyro marginalise and numpyro enumerate"
    assert "other sampler" in report.html()
    assert agree(problem, settings, targets=[Target("numpyro")]).verdict == "inconclusive"

    right = np.random.default_rng(0).multivariate_normal(np.ones(4), np.eye(4) - 0.2, (4, 500))
    for shift, verdict in ((0, "agree"), (0.2, "disagree")):
        draws = dict(zip("abcd", np.moveaxis(right + shift * np.eye(4)[2], 2, 0), strict=True))
        assert against(problem, draws, settings).verdict == verdict


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_in_a_browser(tmp_path, monkeypatch):
    monkeypatch.setattr("crossbayes.agreement.suite._EXACT_SIMULATIONS", 20)
    problem = Problem(PROBLEM.spec, PROBLEM.data, {"rate": [1, 2]}, labels={"bag": ["a", LABEL]})
    workload = Workload(title=LABEL, cases=[Case(LABEL, problem)], probes=[], template=PROBLEM, simulations=20)
    page = tmp_path / "page.html"
    agree(workload, Settings(seed=7, jobs=1), targets=[Target("exact")]).save_html(page)
    assert not re.search(r"(src|href)=\"(?!data:)|<script|<link", page.read_text(encoding="utf-8"))

    # The page allows no script, so a second page holds it in a frame and measures it.
    (tmp_path / "measure.html").write_text(
        '<iframe src="page.html" width="400" onload="const d = this.contentDocument; document.title = JSON.stringify('
        "[d.title, d.body.innerText, [...d.images].map(i => i.naturalWidth), d.documentElement.scrollWidth])"
        '"></iframe>'
    )
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--disable-background-networking"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}", "--dump-dom", (tmp_path / "measure.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    title, text, widths, page_width = json.loads(unescape(re.search("<title>(.*)</title>", dom)[1]))
    assert title == "Do the posteriors agree?"
    assert all(words in text for words in (LABEL, "Seed 7", "numpy ", "Calibration"))
    assert len(widths) == 4
    assert min(widths) > 0
    assert page_width <= 400

    overlay = base64.b64decode(re.search('base64,([^"]*)', page.read_text(encoding="utf-8"))[1]).decode()
    assert "<script" not in overlay
    assert f"k[{LABEL}]" in unescape(overlay)
