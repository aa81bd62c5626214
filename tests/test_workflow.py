"""From a table to a fit that ArviZ can check, on whichever backend suits the model."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crossbayes as cb
from crossbayes import fitting
from crossbayes.agreement.report import Finding, Report
from crossbayes.agreement.verdicts import Judgement
from crossbayes.backend import TooSlowError, haste, in_haste
from crossbayes.backends.exact import budget
from crossbayes.cli import main
from crossbayes.errors import FitError, InputError, SetupError, UnsupportedError
from crossbayes.inference.loading import load_spec
from crossbayes.language import Bernoulli, Binomial, Flat, Model, Normal, StudentT
from crossbayes.results import diagnostics
from crossbayes.results.draws import SampledPosterior

MODELS = """
from crossbayes.language import *
from crossbayes.math import exp

def counts(sloped):
    m = Model("counts")
    with m.plate("site") as site:
        level = m.sample("level", Normal(loc=1, scale=1))
    slope = m.sample("slope", Normal(loc=0, scale=1)) if sloped else 0
    curves = [m.sample(f"curve{power}", Normal(loc=0, scale=0.01)) for power in range(3 * sloped)]
    with m.plate("row"):
        x = m.data("x")
        m.observe("y", Poisson(rate=exp(level[m.data("s", indexes=site)] + (slope + sum(curves)) * x)))
    return m

sloped, level = counts(True), counts(False)
"""
FIT = ["fit", "--model", "model.py:sloped", "--data", "rows.csv", "--jobs", "1"]
IS_OLD = az.__version__.startswith("0.")


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": ["<b>north", "south"] * 20, "x": rng.uniform(-1, 1, 40)})
    frame["y"] = rng.poisson(np.exp(1.5 + frame["x"]))
    frame.to_csv("rows.csv", index=False)
    (tmp_path / "model.py").write_text(MODELS)
    yield frame
    plt.close("all")


@pytest.mark.parametrize("backend", [None, *(pytest.param(name, marks=pytest.mark.ci) for name in ("stan", "pymc"))])
def test_arviz_checks_and_compares_the_export(rows, capsys, backend):
    rows[:2].assign(x=0).to_csv("new.csv", columns=["site", "x"], index=False)
    named = ["--backend", backend] if backend else []
    assert main([*FIT, *named, "--target-accept", "0.9", "--predict", "new.csv", "--out", "fit.nc"]) == 0
    printed = capsys.readouterr()
    assert f"Fitted on {backend or 'numpyro'}" in printed.err and "y[1]" in printed.out
    assert ("Using numpyro, since the exact backend" in printed.err) == (backend is None)
    fit = az.from_netcdf("fit.nc")
    draws = fit["posterior"]
    slope = draws["slope"] + draws["curve0"] + draws["curve1"] + draws["curve2"]
    rate = np.exp(draws["level"].sel(site=rows["site"].tolist()).values + slope.values[..., None] * rows["x"].values)
    np.testing.assert_allclose(fit["log_likelihood"]["y"], stats.poisson.logpmf(rows["y"], rate), rtol=1e-9)
    np.testing.assert_allclose(fit["posterior_predictive"]["y"].mean(["chain", "draw"]), rate.mean((0, 1)), rtol=0.06)
    np.testing.assert_allclose(
        fit["predictions"]["y"].mean(["chain", "draw"]), np.exp(draws["level"]).mean(["chain", "draw"]), rtol=0.04
    )
    assert fit["prior"]["level"].std() == pytest.approx(1, abs=0.06)

    level = cb.infer(load_spec("model.py:level"), rows)
    assert level.settings.backend == "exact"
    assert az.compare({"level": level.to_datatree(), "sloped": fit}).index[0] == "sloped"
    assert az.loo(fit, pointwise=True).pareto_k.max() < 0.7 and "level[south]" in az.summary(fit).index
    az.plot_energy(fit)
    if IS_OLD:
        az.plot_ppc(fit, num_pp_samples=5)
        az.plot_ppc(fit, num_pp_samples=5, group="prior")
    else:
        az.plot_ppc_rootogram(fit)
        az.plot_ppc_dist(fit, num_samples=5, group="prior_predictive")


def test_a_named_backend_is_never_swapped(monkeypatch, capsys):
    assert main([*FIT, "--backend", "exact"]) == 2
    with pytest.raises(UnsupportedError):
        cb.infer(load_spec("model.py:sloped"), "rows.csv", cb.Settings(backend="exact"))
    monkeypatch.setenv("CROSSBAYES_BACKEND", "exact")
    assert main(FIT) == 2
    assert "Using" not in capsys.readouterr().err


def test_the_default_leaves_exact_where_it_is_slow_unless_no_sampler_can_run(monkeypatch, capsys):
    m, data, asked = Model(), {"y": [3, 9, 4]}, []
    a = m.sample("a", Normal(loc=0, scale=1))
    with m.plate("group"):
        m.observe("y", Binomial(n=10, logit=m.sample("x", Normal(loc=a, scale=1))))
    problem = cb.Problem(m, data)

    def work(settings):
        asked.append(settings.backend)
        return settings.backend == "exact" and cb.solve(problem, settings)

    assert fitting.on_a_suitable_backend(problem, cb.Settings(), work) and asked == ["exact"]
    monkeypatch.setattr(budget, "QUICK_OPERATIONS", 1e4)
    assert not fitting.on_a_suitable_backend(problem, cb.Settings(), work) and asked[-1] == "numpyro"
    assert "Using numpyro" in (printed := capsys.readouterr().err) and "more than a few seconds" in printed
    assert cb.infer(m, data, cb.Settings(backend="exact")).error < 1e-8 and cb.solve(problem).error < 1e-8

    def none_is_installed(need):
        raise SetupError(f"{need}, and none is installed")

    monkeypatch.setattr(fitting, "installed_sampler", none_is_installed)
    assert cb.infer(m, data).settings.backend == "exact" and "though it is slow" in capsys.readouterr().err


def test_a_small_problem_waits_for_exact_since_a_sampler_could_miss_its_modes(monkeypatch):
    m = Model()
    centre = m.sample("centre", Normal(loc=0, scale=100))
    with m.plate("row"):
        m.observe("y", StudentT(df=2, loc=centre, scale=1))
    problem = cb.Problem(m, {"y": [50, 50.5, 150, 150.5]})
    with in_haste(1):
        cb.solve(problem)
        needed = haste.get().spent
    monkeypatch.setattr(budget, "QUICK_OPERATIONS", needed / 8)
    with in_haste(1), pytest.raises(TooSlowError):
        cb.solve(problem)
    assert cb.infer(m, problem.data).settings.backend == "exact"


def test_an_improper_posterior_is_not_handed_to_a_sampler():
    m = Model()
    m.observe("y", Bernoulli(logit=m.sample("x", Flat())))
    with pytest.raises(FitError, match="improper"):
        cb.infer(m, {"y": 1})


def test_the_lack_of_a_sampler_is_explained(monkeypatch):
    def only_exact(name, load=fitting.load_backend):
        if name != "exact":
            raise SetupError(f"the {name} backend needs installing")
        return load(name)

    monkeypatch.setattr(fitting, "load_backend", only_exact)
    with pytest.raises(SetupError, match=r"needs a sampler .* the numpyro backend needs installing"):
        cb.infer(load_spec("model.py:sloped"), "rows.csv")


def test_results_show_as_escaped_tables(rows):
    report = Report(title="", settings=None, findings=[Finding("density", "<b>north", Judgement(verdict="agree"))])
    posterior = cb.infer(load_spec("model.py:level"), rows)
    for shown in (report, posterior):
        assert "<table>" in (html := shown._repr_html_()) and "&lt;b&gt;north" in html and "<b>" not in html
    with pytest.raises(InputError, match="netCDF"):
        posterior.summary().save("summary.nc")
    assert main(["sweep", "--out", "sweep.nc"]) == 2


@pytest.mark.ci
def test_what_is_too_large_to_hold_is_left_out_by_name():
    m = Model()
    mean = m.sample("mean", Normal(loc=0, scale=1))
    with m.plate("row"):
        m.report("residual", m.observe("y", Normal(loc=mean, scale=1)) - mean)
    draws = np.random.default_rng(0).normal(size=(4, 1000))
    posterior = SampledPosterior(cb.Problem(m, {"y": np.arange(70_000)}), cb.Settings(), {"mean": draws})
    assert posterior.summary()["quantity"].tolist() == ["mean"]
    assert "residual is left out of the summary" in posterior.warnings[0]
    assert [reason.split()[0] for reason in posterior.to_netcdf("fit.nc")][:2] == [
        "log_likelihood",
        "posterior_predictive",
    ]
    for question in (lambda: posterior.draws("residual"), posterior.predict, posterior.log_likelihood):
        with pytest.raises(UnsupportedError, match="280,000,000 numbers, past the limit"):
            question()
    np.testing.assert_allclose(posterior.mean("residual"), np.arange(70_000) - draws.mean())
    np.testing.assert_allclose(posterior.sd("residual"), draws.std(ddof=1))


def test_diagnostics_in_blocks_are_those_of_each_series(monkeypatch):
    draws = np.random.default_rng(0).normal(size=(2, 5, 2, 50))
    whole = [measure(draws) for measure in (diagnostics.ess_bulk, diagnostics.ess_tail, diagnostics.rhat)]
    monkeypatch.setattr(diagnostics, "_BLOCK", 250)
    np.testing.assert_allclose(
        [diagnostics.ess_bulk(draws), diagnostics.ess_tail(draws), diagnostics.rhat(draws)], whole
    )
