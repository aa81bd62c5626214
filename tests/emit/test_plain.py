"""What a plain program takes, what it calls things, and what it refuses."""

import json

import numpy as np
import pytest
from scipy import stats

from crossbayes import Problem, Settings, emit
from crossbayes.cli import main
from crossbayes.codegen.python_writer import execute
from crossbayes.errors import InputError, UnsupportedError
from crossbayes.language import Binomial, HalfNormal, Model, Normal, Poisson, Reciprocal
from crossbayes.models.bags.spec import bag_spec
from tests.bags import PRIOR, SKEWED, bag_problem
from tests.emit.cases import ROOT, example
from tests.language import test_missing

BACKENDS = ["stan", "numpyro", "pymc"]


def plain(problem, backend):
    return emit(problem, Settings(backend=backend), plain=True)


def doses():
    m = Model("doses")
    with m.plate("drug") as drug:
        effect = m.sample("lambda", Normal(loc=0, scale=2))
    with m.plate("patient"):
        m.observe("y", Normal(loc=effect[m.data("given", indexes=drug)] * m.data("dist"), scale=1))
    return m


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_source_does_not_depend_on_the_data(backend):
    other = bag_problem([[400, 3, 1], *[[1] * 9] * 20], max_types=3000)
    assert plain(bag_problem(), backend).source == plain(other, backend).source


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_the_data_file_is_the_users_own(backend):
    assert json.loads(plain(bag_problem(), backend).data) == {"bag": 7, "counts": SKEWED, **PRIOR}


def test_stans_data_file_serves_the_spec_too():
    data = json.loads(plain(bag_problem(), "stan").data)
    assert data["lambda"] == 0.15 and Problem(bag_spec(), data).digest == bag_problem().digest


def test_pymc_takes_new_labels_and_has_them_as_coordinates():
    old = Problem(doses(), {"drug": ["a", "b"], "given": ["b", "a", "b"], "dist": [1, 2, 3], "y": [0.1, 0.2, 0.3]})
    new = {"drug": ["x", "y", "z"], "given": ["z", "x"], "dist": [2, 0.5], "y": [1.5, -1], "unused": 0}
    model = execute(plain(old, "pymc").source)["build"](**new)
    assert model.coords["drug"] == ("x", "y", "z")
    assert model.named_vars_to_dims == {
        "given": ("patient",),
        "dist": ("patient",),
        "lambda": ("drug",),
        "y": ("patient",),
    }
    effect = np.array([0.3, -0.2, 0.9])
    found = model.compile_fn(model.observedlogp, inputs=model.value_vars, mode="FAST_COMPILE")({"lambda": effect})
    assert found == pytest.approx(stats.norm.logpdf(new["y"], effect[[2, 0]] * new["dist"]).sum())


def test_the_docs_show_the_program_that_is_emitted():
    source = plain(example("eight_schools"), "stan").source
    assert f"```stan\n{source.partition(chr(10))[2]}```" in (ROOT / "docs" / "emit.md").read_text()


def test_the_limit_of_an_endless_count_is_among_the_data(capsys):
    m = Model("fish")
    rate = m.sample("rate", HalfNormal(scale=5))
    with m.plate("pond"):
        m.observe("caught", Binomial(n=m.sample("fish", Poisson(rate=rate)), p=0.5))
    emitted = plain(Problem(m, {"caught": [2, 0, 5]}), "stan")
    assert json.loads(emitted.data)["fish_limit"] >= 10
    assert "in 0:fish_limit" in emitted.source and "poisson_lpmf(fish_value | rate)" in emitted.source
    assert "fish_limit" in capsys.readouterr().err


def test_a_report_keeps_its_name_where_the_compiler_has_used_it():
    m = Model("clash")
    mu = m.sample("mu", Normal(loc=0, scale=1))
    with m.plate("row"):
        m.factor("pull", mu * m.data("x") ** 2)
    emitted = emit(Problem(m, {"x": [1, 2]}), Settings(backend="stan"))
    (taken,) = (name for name in json.loads(emitted.data) if not name.startswith("n_"))
    m.report(taken, 2 * mu)
    emitted = emit(Problem(m, {"x": [1, 2]}), Settings(backend="stan"))
    assert f"real {taken} = 2 * mu;" in emitted.source and taken not in json.loads(emitted.data)


@pytest.mark.parametrize("backend", BACKENDS)
def test_what_is_refused(backend):
    with pytest.raises(UnsupportedError, match="cannot impute wait, whose range differs"):
        plain(test_missing.assemble(test_missing.imputed)[0], backend)
    wide = bag_spec(k_prior=lambda m: Reciprocal(low=1, high=10**9))
    with pytest.raises(UnsupportedError, match="lists every value of k, and 1,000,000,000 are too many"):
        plain(Problem(wide, {"counts": SKEWED, **PRIOR}), backend)
    with pytest.raises(InputError, match="single fit"):
        plain(bag_problem(grid={"rate": [1, 2]}), backend)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["emit", "--plain", "--backend", "stan", "--out", "bags.stan"]) == 0
    assert "alpha ~ gamma(" in (tmp_path / "bags.stan").read_text()
    assert "counts" in json.loads((tmp_path / "bags.data.json").read_text())
    assert main(["emit", "--plain", "--backend", "exact"]) == 2
    assert "writes no plain program" in capsys.readouterr().err


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_very_deep_report_is_written(backend):
    m = Model("deep")
    value = mu = m.sample("mu", Normal(loc=0, scale=1))
    for _ in range(500):
        value = 0.5 * value + mu
    m.report("far", value)
    for is_plain in (True, False):
        assert "far = " in emit(Problem(m, {}), Settings(backend=backend), plain=is_plain).source


def test_a_product_of_large_counts_does_not_overflow():
    m = Model("large")
    rate = m.sample("rate", HalfNormal(scale=1))
    count = m.observe("count", Poisson(rate=1e5 * rate))
    m.report("squared", count * count)
    problem = Problem(m, {"count": 100_000})
    assert "real squared = 1.0 * count * count;" in plain(problem, "stan").source
    assert execute(plain(problem, "pymc").source)["build"](count=100_000)["squared"].eval(mode="FAST_COMPILE") == 1e10
