"""The density reference, against mpmath, and the verdicts that rest on it."""

import math

import mpmath as mp
import numpy as np
import pytest

from crossbayes import Problem, Settings, log_density
from crossbayes import language as cb
from crossbayes.agreement import Probe, Target
from crossbayes.agreement.balls import KERNELS, as_balls, each, midpoints, operate, radii
from crossbayes.agreement.parity import Expected, check_parity
from crossbayes.agreement.precise import PreciseDensity
from crossbayes.backend import Density
from crossbayes.errors import FitError, UnsupportedError
from crossbayes.ir import ops
from crossbayes.math import exp, sigmoid, sqrt
from crossbayes.models.bags.agreement import bag_probe
from tests.agreement.faults import FAULTY, Fault
from tests.agreement.test_parity import random_probe
from tests.language.test_random_specs import random_problem


def ordered_logit(reach):
    m = cb.Model()
    b = m.sample("b", cb.Normal(loc=0, scale=1))
    with m.plate("case"):
        effect = b * m.data("x")
        low, high = sigmoid(-1 - effect), sigmoid(1 - effect)
        m.observe("y", cb.Categorical(probs=[low, high - low, 1 - high]))
    return Problem(m.build(), {"x": np.linspace(-reach, reach, 9), "y": [0, 0, 1, 0, 1, 2, 1, 2, 2]})


def retention():
    """The probability can pass 1."""
    m = cb.Model()
    a, b = (m.sample(name, cb.Beta(a=1, b=1)) for name in "ab")
    with m.plate("lag"):
        m.observe("k", cb.Binomial(n=18, p=exp(-a * m.data("t")) + b))
    return Problem(m.build(), {"t": [1, 2, 7, 35], "k": [18, 17, 9, 4]})


def test_every_operation_of_a_written_spec_has_a_kernel():
    elementwise = {op for op in vars(ops).values() if isinstance(op, ops.Operation) and op.function}
    assert set(KERNELS) == elementwise - {ops.STOP_GRADIENT}  # only optimising passes use that


@pytest.mark.parametrize("op", KERNELS, ids=repr)
def test_kernels_and_their_partials_match_numpy(op):
    kernel, in_doubles = KERNELS[op], op.function
    args = [np.array(x) for x in ([3.7, 6.2, 41.5], [2.5, 0.3, 7.25], [1.0, 2.0, 3.0])][: len(kernel.partials)]
    value = operate(op, *map(as_balls, args))
    np.testing.assert_allclose(midpoints(value), in_doubles(*args), rtol=1e-12)
    for place, partial in enumerate(kernel.partials):
        up, down = (in_doubles(*(x + step * (i == place) for i, x in enumerate(args))) for step in (1e-5, -1e-5))
        slope = midpoints(each(partial, value, *map(as_balls, args))) if partial else 0
        np.testing.assert_allclose(slope, (up - down) / 2e-5, rtol=1e-6, atol=1e-8)


def test_no_value_is_told_from_a_value_that_rounding_hides():
    third = operate(ops.DIV, as_balls([1]), as_balls([3]))
    logs = operate(ops.LOG, np.concatenate([as_balls([0, -1]), operate(ops.SUB, third, third)]))
    np.testing.assert_array_equal(midpoints(logs[:2]), [-math.inf, math.nan])
    assert radii(logs).tolist() == [0, 0, math.inf]


@pytest.mark.parametrize("seed", range(8))
def test_random_specs_match_mpmath_to_the_last_digit(seed):
    _, problem, oracle = random_probe(seed)
    points = dict(zip("as", np.random.default_rng(seed).uniform(-2, 2, (2, 3)), strict=True))
    (value, gradient), wanted = PreciseDensity(problem)(points), oracle(points)
    np.testing.assert_allclose(value, wanted.value, rtol=1e-15)  # the spec's constants, such as log 2, are doubles
    for name in points:
        np.testing.assert_allclose(gradient[name], wanted.gradient[name], rtol=1e-15)


@pytest.mark.parametrize(("max_types", "shortened", "error"), [(100, False, 1e-15), (600, True, 1e-9)])
def test_bags_match_their_oracle(monkeypatch, max_types, shortened, error):
    monkeypatch.setattr("crossbayes.agreement.precise._WORTH_SHORTENING", 20_000)
    _, problem, oracle = bag_probe("", [[9, 4, 1], [3, 1]], 5 / max_types, 2, 2, max_types)
    precise, points = PreciseDensity(problem), {"alpha": np.array([-9.0, 0.3, 9.0])}
    found, wanted = precise(points), oracle(points)
    assert precise.shortened == shortened
    np.testing.assert_allclose(found.value, wanted.value, rtol=error)
    np.testing.assert_allclose(found.gradient["alpha"], wanted.gradient["alpha"], rtol=error)


@mp.workdps(400)
def test_the_reference_keeps_the_digits_that_doubles_lose():
    problem = ordered_logit(200)

    def log_joint(b):
        cuts = [[0, mp.sigmoid(-1 - b * x), mp.sigmoid(1 - b * x), 1] for x in problem.data["x"].tolist()]
        return mp.log(mp.npdf(b) * mp.fprod(c[y + 1] - c[y] for c, y in zip(cuts, problem.data["y"], strict=True)))

    value, gradient = PreciseDensity(problem).bounded({"b": np.array([-2.0])}).density
    assert value[0] == pytest.approx(float(log_joint(mp.mpf(-2))), rel=1e-15)
    assert gradient["b"][0] == pytest.approx(float(mp.diff(log_joint, -2)), rel=1e-15)


@pytest.mark.parametrize("reach", [20, 2000])
def test_rounding_is_not_blamed_and_hides_no_small_error(reach):
    expected = Expected(Probe("", ordered_logit(reach)))
    for target in (Target("exact"), Target("numpyro")):
        assert check_parity([expected], target).verdict == "agree"
    value, gradient = expected.density
    assert max(expected.gaps(Density(value + 1e-6, gradient))).share > 1


@pytest.mark.parametrize("seed", [0, 1, 12, 63, 86])
def test_random_specs_with_awkward_values(seed):
    assert check_parity([Expected(Probe("", random_problem(seed, awkward=True)))]).verdict == "agree"


def test_finite_against_not_finite():
    expected = Expected(Probe("", retention()))
    value, gradient = expected.density
    impossible = ~np.isfinite(value)
    assert 0 < impossible.sum() < len(value)
    for zero in (np.nan, -np.inf):
        assert max(expected.gaps(Density(np.where(impossible, zero, value), gradient))).share == 0
    for wrong in (np.where(impossible, -50, value), np.where(value == np.nanmax(value), -np.inf, value)):
        assert "should be" in max(expected.gaps(Density(wrong, gradient))).reason


def test_a_backend_may_reject_an_impossible_point_with_an_error():
    class Rejecting(Fault):
        def log_density(self, problem, settings, points):
            density = log_density(problem, points, Settings())
            if not (density.value > -1e20).all():
                raise FitError("the probability is over 1")
            return density

    with Rejecting().planted():
        assert check_parity([Expected(Probe("", retention()))], FAULTY).verdict == "agree"


def test_a_zero_in_the_data_leaves_the_gradient_finite():
    m = cb.Model()
    h, c = (m.sample(name, cb.Gamma(shape=2, rate=2)) for name in "hc")
    with m.plate("dose"):
        x = m.data("x")
        m.observe("y", cb.Normal(loc=(x / c) ** h + sqrt(c * x), scale=1))
    with_zero, without = (Expected(Probe("", Problem(m.build(), {"x": x, "y": x}))) for x in ([0, 2], [2]))
    value, gradient = with_zero.density
    for name in "hc":
        np.testing.assert_allclose(gradient[name], without.density.gradient[name], rtol=1e-14)
        assert "nan" in max(with_zero.gaps(Density(value, gradient | {name: gradient[name] * np.nan}))).reason


def test_indexed_groups_match_the_exact_backend_and_too_many_rows_are_refused():
    m = cb.Model()
    with m.plate("group") as group:
        a = m.sample("a", cb.Normal(loc=0, scale=1))
    with m.plate("row"):
        m.observe("y", cb.Bernoulli(p=sigmoid(a[m.data("g", indexes=group)])))
    few, many = (Problem(m.build(), {"g": np.arange(n) % 7, "y": np.arange(n) % 3 // 2}) for n in (100, 2_000_000))
    assert check_parity([Expected(Probe("", few))]).verdict == "agree"
    with pytest.raises(UnsupportedError, match="too many data"):
        PreciseDensity(many)
