"""A spec means the same on every backend: at zeros in the data, far out in a tail, and outside a parameter's range."""

import re
from functools import cache

import numpy as np
import pytest
from scipy import special, stats

from crossbayes import Problem, Settings, infer, log_density
from crossbayes import math as cm
from crossbayes.errors import FitError, FitWarning
from crossbayes.language import Bernoulli, Beta, Binomial, Categorical, Gamma, Model, Normal, Poisson
from tests.language import awkward

expected = cache(awkward.expected)


def check(names, backend, places):
    """`places` has a row for each point, which gives each case its a and log h."""
    places = np.array(places)
    points = {f"{name}_{role}": places[:, i, j] for i, name in enumerate(names) for j, role in enumerate("ah")}
    found = log_density(awkward.assemble(names), points, Settings(backend=backend))
    wanted = np.array([[expected(name, *place) for name, place in zip(names, row, strict=True)] for row in places])
    total = wanted[..., 0].sum(axis=1)
    for i, name in enumerate(names):
        slopes = np.column_stack([found.gradient[f"{name}_{role}"] for role in "ah"])
        np.testing.assert_allclose(slopes[total > -np.inf], wanted[total > -np.inf, i, 1:], 1e-9, 1e-8, err_msg=name)
    np.testing.assert_allclose(found.value, total, rtol=1e-11)
    return total


@pytest.mark.parametrize("name", awkward.CASES)
def test_exact(name):
    total = check([name], "exact", [[point] for point in awkward.POINTS])
    assert np.isfinite(total[0]) and np.isinf(total[-1]) == (name in awkward.RANGES)


BACKENDS = ["numpyro", *(pytest.param(name, marks=pytest.mark.ci) for name in ("stan", "pymc"))]


def batches():
    """PyMC's compile time grows faster than the model, so it takes a few cases at a time."""
    for label, group in {"zeros": list(awkward.ZEROS), "logs": list(awkward.LOGS)}.items():
        yield pytest.param("numpyro", group, id=f"numpyro-{label}")
        yield pytest.param("stan", group, id=f"stan-{label}", marks=pytest.mark.ci)
        for first in range(5):
            marks = pytest.mark.slow if first else pytest.mark.ci
            yield pytest.param("pymc", group[first::5], id=f"pymc-{label}-{first}", marks=marks)
    for backend in ("numpyro", "stan", "pymc"):
        marks = pytest.mark.ci if backend == "numpyro" else pytest.mark.slow
        yield pytest.param(backend, list(awkward.PROBITS), id=f"{backend}-probits", marks=marks)


@pytest.mark.parametrize(("backend", "names"), list(batches()))
def test_generated_code(backend, names):
    check(names, backend, [[point] * len(names) for point in awkward.POINTS])


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_parameter_out_of_range_leaves_no_density(backend):
    inside, outside, names = awkward.POINTS[0], awkward.POINTS[-1], list(awkward.RANGES)
    places = [[outside if name == culprit else inside for name in names] for culprit in (None, *names)]
    assert list(np.isinf(check(names, backend, places))) == [False] + [True] * len(names)


@pytest.mark.parametrize("discrete", ["marginalise", "enumerate"])
@pytest.mark.parametrize("backend", ["exact", *BACKENDS])
def test_a_component_out_of_range_leaves_the_others(backend, discrete):
    m = Model()
    a = m.sample("a", Normal(loc=0, scale=1))
    with m.plate("case"):
        z = m.sample("z", Bernoulli(p=1 - cm.sigmoid(a)))
        m.observe("y", Normal(loc=cm.sqrt(z * a**2), scale=cm.where(z, 1, 1 + 0.5 * a)))
    y, a = np.array([0.3, -1.2]), np.array([[0.8], [-3.0]])

    def by_hand(a):
        spread = np.nan_to_num(stats.norm.pdf(y, 0, 1 + 0.5 * a))
        mixed = special.expit(-a) * stats.norm.pdf(y, abs(a), 1) + special.expit(a) * spread
        return stats.norm.logpdf(a[:, 0]) + np.log(mixed).sum(axis=1)

    found = log_density(Problem(m, {"y": y}), {"a": a[:, 0]}, Settings(backend=backend, discrete=discrete))
    np.testing.assert_allclose(found.value, by_hand(a), rtol=1e-12)
    np.testing.assert_allclose(found.gradient["a"], (by_hand(a + 1e-6) - by_hand(a - 1e-6)) / 2e-6, rtol=1e-7)


@pytest.mark.parametrize("backend", ["exact", "numpyro"])
def test_sums_over_ranges_that_print_alike_stay_apart(backend):
    m = Model()
    rate, rows, columns = m.sample("rate", Gamma(shape=2, rate=0.5)), m.plate("row"), m.plate("column")
    with rows, columns:
        cells = m.data("cells")
    with rows:
        m.observe("y", Poisson(rate=rate).at_most(cm.total(cells, columns)))
    with columns:
        m.observe("z", Poisson(rate=rate).at_most(cm.total(cells, rows)))
    y, z, counts = [1, 2, 3, 2, 1, 3, 2, 2], [2, 4, 3], stats.poisson(3)
    wanted = stats.gamma.logpdf(3, 2, scale=2) + np.log(3)
    wanted += (counts.logpmf(y) - counts.logcdf(3)).sum() + (counts.logpmf(z) - counts.logcdf(8)).sum()
    problem = Problem(m, {"cells": np.ones((8, 3)), "y": y, "z": z})
    assert log_density(problem, {"rate": [np.log(3)]}, Settings(backend=backend)).value == pytest.approx(wanted, 1e-12)


def test_a_softmax_and_its_report_do_not_depend_on_a_shift():
    m = Model()
    arm, sharpness = m.plate("arm"), m.sample("sharpness", Gamma(shape=2, rate=0.5))
    with m.plate("trial"):
        with arm:
            weights = cm.exp(sharpness * m.data("value"))
            m.report("chance", weights / cm.total(weights, arm))
        m.observe("choice", Categorical(probs=weights))
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 3))
    choices = (2 * values + rng.gumbel(size=values.shape)).argmax(axis=1)
    grid = np.linspace(1e-6, 15, 6001)
    logs = special.log_softmax(grid[:, None, None] * values, axis=2)
    mass = special.softmax(stats.gamma.logpdf(grid, 2, scale=2) + logs[:, np.arange(30), choices].sum(axis=1))
    posterior = infer(m, {"value": values + 500, "choice": choices}, Settings())
    assert posterior.mean("sharpness") == pytest.approx(mass @ grid, rel=1e-7)
    np.testing.assert_allclose(posterior.mean("chance").T, np.tensordot(mass, np.exp(logs), 1), atol=1e-7)


def retention(limited):
    m = Model()
    decay, floor = m.sample("decay", Beta(a=1, b=1)), m.sample("floor", Beta(a=1, b=1))
    with m.plate("lag"):
        fading = cm.exp(-decay * m.data("time"))
        m.observe("recalled", Binomial(n=18, p=floor + (1 - floor) * fading if limited else floor + fading))
    return m, {"time": [1, 2, 4, 7, 12, 21, 35], "recalled": [18, 18, 16, 13, 9, 6, 4]}


def test_a_fit_says_where_a_parameter_left_its_range():
    message = (
        r"test_one_density.py, line \d+: the p of recalled leaves its range: it is 1.\d+ at decay = .*lag number 1"
    )
    with pytest.warns(FitWarning) as caught:
        posterior = infer(*retention(limited=False), Settings(backend="numpyro", jobs=1))
    assert [str(each.message) for each in caught] == posterior.warnings
    assert re.search(message + ".*cuts off the posterior", posterior.warnings[0])
    assert (posterior.draws("floor") + np.exp(-posterior.draws("decay"))).max() <= 1


def test_a_parameter_that_only_might_leave_its_range_gets_no_warning():
    assert infer(*retention(limited=True), Settings()).warnings == []


def test_a_fit_with_no_density_anywhere_names_the_cause():
    m = Model()
    slope = m.sample("slope", Normal(loc=0, scale=1))
    with m.plate("case"):
        m.observe("y", Normal(loc=slope * cm.log(m.data("x")), scale=1))
    with pytest.raises(FitError, match=r"the loc of y leaves its range: it is -?inf .*\(case number 2\)"):
        infer(m, {"x": [1, 0], "y": [0, 1]}, Settings())


def test_a_count_of_at_least_one_keeps_its_density_where_its_rate_underflows():
    m = Model()
    m.observe("y", Poisson(rate=cm.exp(m.sample("a", Normal(loc=0, scale=1)) - 800)).at_least(1))
    assert infer(m, {"y": 2}, Settings(backend="exact")).mean("a") == pytest.approx(1, abs=1e-8)
