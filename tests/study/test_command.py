"""`crossbayes study`, and its page."""

import base64
import csv
import io
import json
import re
from xml.etree import ElementTree

import pytest

from crossbayes import Settings
from crossbayes.backend import load_backend
from crossbayes.cli import main
from crossbayes.cli.study import TABLES
from crossbayes.errors import SetupError
from crossbayes.models.bags.study import simulate_guesses, study

SMALL_GRID = ["--lambda", "0.05,0.1", "--shape", "2", "--rate", "1,2"]


def figure_texts(page):
    drawings = [base64.b64decode(data) for data in re.findall(r'base64,([^"]+)"', page)]
    return ["".join(ElementTree.fromstring(drawing).itertext()) for drawing in drawings]


def test_the_paper_as_text_and_as_a_page(tmp_path, capsys):
    assert main(["study", "--report", str(tmp_path / "study.html")]) == 0
    assert "r = 0.395, where the paper reports 0.89" in capsys.readouterr().out
    page = (tmp_path / "study.html").read_text(encoding="utf-8")
    figures = figure_texts(page)
    assert len(figures) == 7 and "SymmetricDirichlet" in figures[1] and "r = 0.901" in figures[5]
    assert "conjecture" in page and "compcogsci-3016" in page and "<script" not in page


def test_csv_and_json_hold_one_table(capsys):
    assert main(["study", "--format", "csv"]) == 0
    assert float(next(csv.DictReader(io.StringIO(capsys.readouterr().out)))["r"]) == pytest.approx(0.395, abs=5e-4)
    assert main(["study", "--simulate", "5", "--table", "last-bag", "--format", "json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)
    assert (row["condition"], row["method"], row["data"]) == ("skewed", "exact", "simulated")


def test_the_command_names_every_table():
    assert {*study().names, *study(simulate_guesses(2), settings=Settings(backend="numpyro")).names} == set(TABLES)


def test_a_design_of_ones_own_with_awkward_labels(tmp_path, monkeypatch, capsys):
    def missing(name):
        if name == "exact":
            return load_backend(name)
        raise SetupError("no sampler")

    monkeypatch.setattr("crossbayes.fitting.load_backend", missing)
    names = ["<b>a</b>", r"$\bad{$", "_c"]
    counts = {"first": [30, 2], "second": [3, 3, 1], "third": [5]}
    design = [(name, bag, kind, n) for name in names for bag, ns in counts.items() for kind, n in enumerate(ns)]
    guesses = [(f"=p{i}", names[i % 2], 2 + i % 3, 3 + i % 2, i // 2) for i in range(8)]  # nobody is in the third
    for name, header, rows in (
        ("d", "condition,bag,type,count", design),
        ("g", "id,condition,first,second,third", guesses),
    ):
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    monkeypatch.chdir(tmp_path)
    options = ["--design", "d.csv", "--guesses", "g.csv", "--table", "exclusions", "--format", "csv"]
    assert main(["study", *options, *SMALL_GRID, "--report", "page.html"]) == 0
    assert "'=p0,<b>a</b>,third,0,impossible: fewer than the 1 shown,guess" in capsys.readouterr().out
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<b>" not in page and "&lt;b&gt;a" in page and "simulated" not in page.lower()
    assert all(name in figure_texts(page)[0] for name in names)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--design", "d.csv"], "--design goes with --guesses or --simulate"),
        (["--effect", "1"], "--effect goes with --simulate"),
        (["--simulate", "0"], "simulate 1 to"),
        (["--simulate", "2", "--effect", "nan"], "between -5 and 5"),
        (["--table", "mixed"], "this study has no table 'mixed'"),
        (["--guesses", "g.csv", "--out", "g.csv"], "is also an input"),
        (["--out", "a.html", "--table", "grid"], "write the report with --report"),
        (["--lambda", "2"], "strictly between 0 and 1"),
    ],
)
def test_bad_usage_gets_one_line(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "g.csv").write_text("participant,condition,bag,guess\n")
    assert main(["study", *options]) == 2
    out, err = capsys.readouterr()
    assert not out and message in err and err.count("\n") == 1
