"""What every backend must do. A new backend joins by being installed: the cases come from the entry points."""

import json
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import crossbayes as cb
from crossbayes.errors import UnsupportedError
from crossbayes.inference.settings import MODES, installed_backends
from crossbayes.language import Beta, Binomial, LogNormal, Model, Poisson
from crossbayes.models.bags.spec import bag_spec, paper_alpha_prior, paper_k_prior
from tests import oracle
from tests.bags import PRIOR, SKEWED, bag_problem, on

SAMPLERS = sorted(set(installed_backends()) - {"exact"})
SAMPLER_PATHS = [on(backend, mode) for backend in SAMPLERS for mode in MODES]
PATHS = [on("exact", "marginalise"), *SAMPLER_PATHS]
K = np.arange(1, 101)
GAMMA, BINOMIAL = stats.gamma(4, scale=1 / 2.5), stats.binom.pmf(K, 100, 0.15)


def settings(backend, mode="marginalise", **more):
    return cb.Settings(backend=backend, discrete=mode, **{"jobs": 1, **more})


def assert_close(posterior, name, wanted):
    """Within five standard errors, which must themselves be small enough to make that a test."""
    mean, error, spread = (np.ravel(measure(name))[-1] for measure in (posterior.mean, posterior.mcse, posterior.sd))
    assert error < 0.06 * spread
    assert mean == pytest.approx(wanted, abs=5 * error + 1e-8)


@pytest.mark.parametrize("bags", [SKEWED, [[300, 20, 1], [2, 2], [90, 70, 5, 1]]], ids=["short", "long"])
@pytest.mark.parametrize(("backend", "mode"), PATHS)
def test_log_density_and_gradient(backend, mode, bags):
    def wanted(x):
        totals = (logsumexp(oracle.log_pattern(bag, K, np.exp(x)), b=BINOMIAL / BINOMIAL.sum(), axis=1) for bag in bags)
        return GAMMA.logpdf(np.exp(x)) + x + sum(totals)

    x, h = np.array([-9.0, -1.5, 0.4, 5.0]), 1e-3
    density = cb.log_density(bag_problem(bags), {"alpha": x}, settings(backend, mode))
    slope = (8 * (wanted(x + h) - wanted(x - h)) - wanted(x + 2 * h) + wanted(x - 2 * h)) / (12 * h)
    np.testing.assert_allclose(density.value, wanted(x), rtol=1e-12)
    np.testing.assert_allclose(density.gradient["alpha"], slope, rtol=1e-8)


@pytest.mark.parametrize(("backend", "mode"), PATHS)
def test_posterior_and_its_forms(backend, mode):
    posterior = cb.solve(bag_problem(), settings(backend, mode))
    wanted = oracle.posterior(SKEWED, GAMMA, [(1, BINOMIAL)])
    for name in ("alpha", "k"):
        assert_close(posterior, name, wanted[name])
    assert posterior.pmf("k")[-1].cdf(13) == pytest.approx(wanted["pmf"][:13].sum(), abs=0.04)

    alpha, k = posterior.draws("alpha"), posterior.draws("k")
    assert (alpha.shape, k.shape, alpha.dtype) == ((4, 1000), (4, 1000, 7), np.float64)
    assert (alpha != alpha.astype(np.float32)).all()
    assert (k >= [len(bag) for bag in SKEWED]).all()
    assert k[..., -1].mean() == pytest.approx(wanted["k"], abs=0.3)
    assert backend == "exact" or posterior.diagnostics.flags == ""
    assert posterior.to_datatree()["posterior"]["k"].dims == ("chain", "draw", "bag")
    np.testing.assert_array_equal(posterior.to_dataframe()["k[6]"], k[..., 6].ravel())


@pytest.mark.parametrize(("backend", "mode"), PATHS)
def test_results_depend_on_the_seed_and_not_on_jobs(backend, mode):
    problem, base = bag_problem(), settings(backend, mode, chains=2, seed=7)
    first, parallel, other = (cb.solve(problem, each) for each in (base, replace(base, jobs=2), replace(base, seed=8)))
    for name in ("alpha", "k"):
        np.testing.assert_array_equal(first.draws(name), parallel.draws(name))
    assert not np.array_equal(first.draws("alpha"), other.draws("alpha"))
    assert not np.array_equal(*first.draws("alpha"))


@pytest.mark.parametrize(("backend", "mode"), SAMPLER_PATHS)
def test_a_fit_is_the_same_alone_and_in_a_grid(backend, mode):
    """The grid starts at a whole number, which must not make the next value one."""
    chosen = settings(backend, mode, chains=1)
    grid = cb.solve(bag_problem(grid={"rate": [1, 0.5]}), chosen)
    np.testing.assert_array_equal(grid.draws("alpha")[1], cb.solve(bag_problem(rate=0.5), chosen).draws("alpha"))


@pytest.mark.parametrize(("backend", "mode"), [on(backend, "marginalise") for backend in SAMPLERS])
def test_a_fit_does_not_depend_on_the_fits_before_it(backend, mode):
    """A resumed sweep, or a worker of a cluster, starts its process on some other fit."""
    chosen = settings(backend, mode, chains=1)
    cb.solve(bag_problem(), chosen)
    here = cb.solve(bag_problem(rate=40), chosen).draws("alpha")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        np.testing.assert_array_equal(here, pool.submit(draws_of_alpha, bag_problem(rate=40), chosen).result())


def draws_of_alpha(problem, chosen):
    return cb.solve(problem, chosen).draws("alpha")


@pytest.mark.parametrize("backend", SAMPLERS)
def test_a_count_past_32_bits_is_right_or_refused(backend):
    m = Model("arrivals")
    m.observe("count", Poisson(rate=m.sample("rate", LogNormal(loc=0, scale=30))))
    problem, x = cb.Problem(m.build(), {"count": 3e9}), np.log(1e9)
    try:
        density = cb.log_density(problem, {"rate": [x]}, settings(backend))
    except UnsupportedError as error:
        assert "count holds 3,000,000,000" in str(error)
    else:
        assert density.value[0] == pytest.approx(stats.poisson.logpmf(3e9, 1e9) + stats.norm.logpdf(x, scale=30))


def lognormal_alpha(m):
    return LogNormal(loc=-0.5, scale=0.7)


def poisson_k(m):
    return Poisson(rate=6.5).between(1, 40)


def learned_lambda(m):
    return Binomial(n=30, p=m.sample("lambda", Beta(a=2, b=5))).at_least(1)


LAMBDAS, _WEIGHTS = np.polynomial.legendre.leggauss(80)
LAMBDAS = (LAMBDAS + 1) / 2
VARIANTS = {
    "lognormal": (lognormal_alpha, paper_k_prior, stats.lognorm(0.7, scale=np.exp(-0.5)), [(1, BINOMIAL)]),
    "poisson": (paper_alpha_prior, poisson_k, GAMMA, [(1, stats.poisson.pmf(K, 6.5) * (K <= 40))]),
    "beta": (
        paper_alpha_prior,
        learned_lambda,
        GAMMA,
        [(w * stats.beta.pdf(p, 2, 5), stats.binom.pmf(K, 30, p)) for p, w in zip(LAMBDAS, _WEIGHTS, strict=True)],
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("backend", "mode"),
    [
        path if path.values[1] == "marginalise" else pytest.param(*path.values, marks=pytest.mark.slow, id=path.id)
        for path in PATHS
    ],
)
def test_changing_only_the_spec(backend, mode, variant):
    alpha_prior, k_prior, *priors = VARIANTS[variant]
    bags = SKEWED[3:6]
    posterior = cb.infer(bag_spec(alpha_prior, k_prior), {"counts": bags, **PRIOR}, settings(backend, mode))
    wanted = oracle.posterior(bags, *priors, points=300)
    for name in ("alpha", "k"):
        assert_close(posterior, name, wanted[name])
    if variant == "beta":
        assert_close(posterior, "lambda", wanted["mixture"] @ LAMBDAS)


@pytest.mark.parametrize("backend", SAMPLERS)
def test_enumerate_refuses_a_wide_support_before_compiling(backend):
    with pytest.raises(UnsupportedError, match="use marginalise"):
        cb.solve(bag_problem(max_types=10**6), settings(backend, "enumerate"))


@pytest.mark.parametrize(
    ("backend", "mode"),
    [
        on("numpyro", "marginalise"),
        *(
            pytest.param(b, m, marks=pytest.mark.slow)
            for b, m in [("numpyro", "enumerate"), ("pymc", "marginalise"), ("pymc", "enumerate")]
        ),
    ],
)
def test_an_emitted_script_runs_alone(backend, mode, tmp_path):
    emitted = cb.emit(bag_problem(), settings(backend, mode))
    assert "import crossbayes" not in emitted.source and "from crossbayes" not in emitted.source
    (tmp_path / "model.py").write_text(emitted.source)
    (tmp_path / "data.json").write_text(emitted.data)
    printed = subprocess.run(
        [sys.executable, "model.py", "data.json"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    row = next(line.split() for line in printed.stdout.splitlines() if line.split()[:1] == ["alpha"])
    assert float(row[1]) == pytest.approx(oracle.posterior(SKEWED, GAMMA, [(1, BINOMIAL)])["alpha"], abs=0.015)


@pytest.mark.xdist_group("stan")
def test_stan_emits_what_cmdstanpy_can_run():
    model, data = cb.native(bag_problem(), settings("stan"))
    emitted = json.loads(cb.emit(bag_problem(), settings("stan")).data)
    assert {name: emitted[name] for name in data} == {name: x.tolist() for name, x in data.items()}
    alpha = model.sample(data, chains=2, seed=1, show_progress=False).stan_variable("alpha")
    assert alpha.mean() == pytest.approx(oracle.posterior(SKEWED, GAMMA, [(1, BINOMIAL)])["alpha"], abs=0.008)
