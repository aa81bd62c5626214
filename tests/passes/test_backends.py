"""The code that each backend runs after the passes, against the spec as written and its finite differences."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.special import expit

from benchmarks.families import specs
from benchmarks.families.simulated import data_for
from crossbayes import Problem, Settings
from crossbayes.backend import load_backend
from crossbayes.backends.pymc import operations
from crossbayes.backends.stan import Stan
from crossbayes.backends.stan.precompute import AS_DATA, PRECOMPUTED, precompute
from crossbayes.backends.stan.source import source
from crossbayes.ir.expr import variable_leaf, walk
from crossbayes.ir.functions import sum_over
from crossbayes.ir.graph import substitute
from crossbayes.ir.special import log1p_of_fraction
from crossbayes.ir.transforms import constrain
from tests.passes.identities import as_written, points
from tests.passes.ordinary import CASES
from tests.passes.test_random_models import random_model


def slope(value, point, step):
    """Of `value`, along `step`, by differences of fourth order."""

    def at(times):
        return value({name: point[name] + times * step[name] for name in point})

    return (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / 12


def assert_precomputed_is_right(problem):
    spec = precompute(problem.for_sampler(Settings()), problem.holds)
    (node,) = (each for each in walk(spec.log_density) if each.op is PRECOMPUTED)
    copies = [each for each in node.args if each.op is AS_DATA]
    rng, fit = np.random.default_rng(0), next(points(problem))
    np.testing.assert_allclose(fit(spec.log_density), fit(as_written(problem)), rtol=1e-12)

    leaves = {copy: variable_leaf(f"copy {number}", copy.axes) for number, copy in enumerate(copies)}
    point, total = {leaf: fit(copy) for copy, leaf in leaves.items()}, substitute(node.args[0], leaves)
    step = {leaf: 1e-4 * rng.normal(size=value.shape) * value for leaf, value in point.items()}
    found = sum(np.sum(fit(part) * each) for part, each in zip(node.args[1:], step.values(), strict=False))
    assert found == pytest.approx(slope(lambda x: fit.given(x)(total), point, step), rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_precomputed_gradients(name):
    assert_precomputed_is_right(CASES[name][0]())


@pytest.mark.parametrize("seed", [*range(20), *(pytest.param(n, marks=pytest.mark.slow) for n in range(20, 300))])
def test_precomputed_gradients_of_random_models(seed):
    assert_precomputed_is_right(random_model(seed))


IN_CI = {
    "numpyro": ["occupancy_by_habitat", "a_chain_with_every_move_open", "multilevel_logistic"],
    "stan": ["zero_inflated_counts", "a_chain_with_every_move_open"],
    "pymc": ["zero_inflated_counts", "two_states_that_feed_each_other"],
}


def on_each_backend():
    for backend, in_ci in IN_CI.items():
        for name in CASES:
            yield pytest.param(backend, name, marks=pytest.mark.ci if name in in_ci else pytest.mark.slow)


@pytest.mark.parametrize(("backend", "name"), list(on_each_backend()))
def test_generated_code(backend, name, monkeypatch):
    for threshold in ("_LEAST_WORK", "_WORK_FOR_A_COPY"):  # these plates are too short to call for it
        monkeypatch.setattr(f"crossbayes.backends.stan.precompute.{threshold}", 0)
    problem, rng = CASES[name][0](), np.random.default_rng(0)
    sites, written = problem.spec.parameters, as_written(problem)

    def log_density(free):
        fit, jacobians = problem.evaluator, 0
        for site in sites:
            value, log_jacobian = constrain(site, leaf := variable_leaf("free", site.plates))
            known = fit.given({leaf: free[site.name]})
            fit, jacobians = (
                fit.given({site.leaf: known(value)}),
                jacobians + known(sum_over(log_jacobian, *site.plates)),
            )
        return fit(written) + jacobians

    free = {site.name: rng.normal(size=(3, *problem.shape_of(site.leaf))) for site in sites}
    free[sites[0].name][1], free[sites[0].name][2] = 0, -1e-200
    found = load_backend(backend).log_density(problem, Settings(backend=backend), free)
    for row in range(3):
        point = {name: values[row] for name, values in free.items()}
        step = {name: 1e-4 * rng.normal(size=np.shape(value)) for name, value in point.items()}
        assert found[0][row] == pytest.approx(log_density(point), rel=1e-11)
        along = sum(np.sum(found[1][name][row] * step[name]) for name in point)
        assert along == pytest.approx(slope(log_density, point, step), rel=1e-6, abs=1e-9)


def test_log1p_of_a_fraction():
    x = np.concatenate([np.linspace(0, 1, 20_001), np.geomspace(1e-300, 1, 1000)])
    np.testing.assert_allclose(log1p_of_fraction(x), np.log1p(x), rtol=5e-16)


@pytest.mark.ci
def test_pymcs_logaddexp_at_the_extremes():
    a = np.array([0, -np.inf, -np.inf, 3, 1e300, -800, -707.9, 1e-9, 40, np.nan, *np.linspace(-30, 30, 1001)])
    b = np.array([0, -np.inf, 2, -np.inf, -1e300, 0, 0, 0, 0, 0, *np.zeros(1001)])
    left, right = pt.dvectors("a", "b")
    value = operations.logaddexp(left, right)
    found, by_a = pytensor.function([left, right], [value, pt.grad(value.sum(), left)], mode="NUMBA")(a, b)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(found, np.logaddexp(a, b), rtol=1e-15)
        np.testing.assert_allclose(by_a, expit(np.where(a == b, 0, a - b)), rtol=1e-15)


def test_stan_precomputes_only_where_that_pays():
    def is_precomputed(family, size, **settings):
        problem = Problem(getattr(specs, family)(), {"y": data_for(family, size)["y"]})
        return "value_and_gradient(" in source(Stan().program(problem, Settings(**settings)))

    assert is_precomputed("mixture", 1) and is_precomputed("markov", 1)
    assert not is_precomputed("mixture", 0.03)
    assert not is_precomputed("mixture", 1, without="precompute")
