"""`crossbayes compare`, on specs where it can be, since those need no compiling."""

import csv
import io
import json
from pathlib import Path

import pytest

from crossbayes.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "regression_ports"
SPECS = """
from crossbayes.language import *
from crossbayes.math import *

def _model(name="sigma", rate=1, power=2, is_centred=True, is_given_data=True):
    m = Model("m")
    mu = m.sample("mu" if is_centred else "raw", Normal(loc=0, scale=3 if is_centred else 1))
    mu = mu if is_centred else m.report("mu", 3 * mu)
    sigma = m.sample(name, Exponential(rate=rate))
    m.report("variance", sigma**power)
    with m.plate("row"):
        m.observe("y", Normal(loc=mu, scale=sigma))
    return m

def _outliers(is_given_data):
    m = Model("m")
    mu = m.sample("mu", Normal(loc=0, scale=3))
    with m.plate("row"):
        used = m.sample("wide" if is_given_data else "used", Bernoulli(p=0.3))
        if not is_given_data:
            m.sample("wide", Bernoulli(p=0.3))
        m.observe("y", Normal(loc=mu, scale=where(used, 5, 0.5)))
    return m

original, renamed, other_prior, other_report = _model(), _model("s"), _model(rate=1.01), _model(power=1)
scaled, scaled_wrongly = _model(is_centred=False), _model(is_centred=False, rate=6)
scaled_slightly_wrongly = _model(is_centred=False, rate=1.01)
outliers, outliers_from_the_prior = _outliers(True), _outliers(False)
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.py").write_text(SPECS)
    Path("d.json").write_text('{"y": [0.3, 1.9, 1.2, -0.4, 2.5, 0.8], "unused": "text"}')


def run(capsys, *arguments):
    status = main(["compare", *arguments, "--data", "d.json", "--format", "csv"])
    return status, list(csv.DictReader(io.StringIO(capsys.readouterr().out)))


def blamed(rows):
    return [(row["check"], row["quantity"], row["evidence"]) for row in rows if row["verdict"] != "agree"]


def test_a_rate_one_percent_off_is_found_with_a_point_that_shows_it(capsys):
    status, rows = run(capsys, "m.py:original", "m.py:other_prior")
    assert (status, blamed(rows)) == (1, [("density", "sigma", "density")])
    (row,) = (row for row in rows if row["verdict"] == "disagree")
    assert "-0.01 sigma" in row["detail"] and set(json.loads(row["point"])) == {"mu", "sigma"}


@pytest.mark.parametrize("option", ["s=sigma", "sigma=s"])
def test_renaming_works_in_either_direction(capsys, option):
    status, rows = run(capsys, "m.py:original", "m.py:renamed", "--rename", option)
    assert status == 0 and {row["check"] for row in rows} == {"density", "support", "derived"}


@pytest.mark.parametrize(
    ("first", "second", "finding"),
    [
        ("original", "other_report", ("derived", "variance", "values")),
        ("outliers", "outliers_from_the_prior", ("derived", "wide", "paired draws")),
    ],
)
def test_what_no_density_sees_is_compared_too(capsys, first, second, finding):
    status, rows = run(capsys, f"m.py:{first}", f"m.py:{second}")
    assert (status, blamed(rows)) == (1, [finding])
    assert run(capsys, f"m.py:{first}", f"m.py:{first}")[0] == 0


@pytest.mark.parametrize(("chance", "status"), [("p", 0), ("0.8 * p", 1)])
def test_a_draw_is_compared_with_its_expected_value_by_the_mean(capsys, chance, status):
    Path("e.py").write_text(f"""
from crossbayes.language import *
drawn, expected = Model("drawn"), Model("expected")
drawn.sample("hit", Bernoulli(p=drawn.sample("p", Beta(a=30, b=3))))
p = expected.sample("p", Beta(a=30, b=3))
expected.report("hit", {chance})
""")
    assert run(capsys, "e.py:drawn", "e.py:expected")[0] == status


def test_different_parameters_are_compared_by_their_posteriors(capsys):
    status, rows = run(capsys, "m.py:original", "m.py:scaled")
    assert status == 0
    assert [row["quantity"] for row in rows if row["evidence"] == "posterior"] == ["mu", "sigma", "variance"]
    status, rows = run(capsys, "m.py:original", "m.py:scaled_wrongly", "--report", "page.html")
    assert status == 1 and ("posterior", "sigma", "posterior") in blamed(rows)
    assert "The two posteriors" in Path("page.html").read_text()


def test_a_change_too_small_for_the_posterior_shows_through_a_change_of_variables(capsys):
    status, rows = run(capsys, "m.py:original", "m.py:scaled_slightly_wrongly")
    assert (status, blamed(rows)) == (1, [("density", "sigma", "change of variables")])


def test_the_page_shows_the_difference_and_keeps_a_files_name_as_text(capsys):
    Path("<b>.py").write_text(SPECS)
    assert main(["compare", "m.py:original", "<b>.py:other_prior", "--data", "d.json", "--report", "page.html"]) == 1
    page = Path("page.html").read_text()
    assert "start with the prior of sigma" in page and "<img" in page and "<b>" not in page
    assert capsys.readouterr().out.splitlines()[-1].startswith("disagree. ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["m.py:original"], "two or more"),
        (["m.py:original", "absent.stan"], "cannot read absent.stan"),
        (["m.py:original", "m.py:renamed", "--rename", "s"], "takes two names"),
        (["m.py:original", "m.py:renamed", "--rename", "t=sigma"], "no program has t"),
        (["m.py:original", "m.py:renamed", "--report", "m.py"], "also an input"),
    ],
)
def test_bad_input_gets_one_line(capsys, arguments, message):
    assert main(["compare", *arguments, "--data", "d.json"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.ci
def test_stan_names_the_users_own_file_when_it_refuses_the_data(capsys):
    Path("d.json").write_text('{"N": -1, "x": [], "y": []}')
    assert main(["compare", *[f"{EXAMPLE}/model.stan"] * 2, "--data", "d.json"]) == 2
    error = capsys.readouterr().err.splitlines()[-1]
    assert "N is -1" in error and f"{EXAMPLE}/model.stan, line 2" in error
