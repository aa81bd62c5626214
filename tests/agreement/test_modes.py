"""Draws that miss a mode are told from draws that do not, on specs that are beyond the exact backend."""

import numpy as np
import pytest
from scipy import stats

from crossbayes import Problem
from crossbayes.agreement.modes import missed_mode
from crossbayes.agreement.outside import from_written
from crossbayes.language import Bernoulli, Categorical, Dirichlet, Flat, HalfCauchy, Model, Normal, StudentT
from crossbayes.math import exp, log, recur, where

SHAPE = (4, 1000)


def found(m, data, draws, unchecked=None):
    problem = Problem(m, data)
    return missed_mode(from_written(problem, draws, np.zeros(SHAPE, bool)), unchecked=unchecked)


def with_more(m, rng, draws):
    """Four more parameters, which `exact` cannot take."""
    for name in "pqrs":
        m.sample(name, Normal(loc=0, scale=1))
    return draws | {name: rng.normal(size=SHAPE) for name in "pqrs"}


def with_a_funnel(m, rng, draws):
    spread = m.sample("spread", HalfCauchy(scale=1))
    with m.plate("group", 8):
        m.sample("effect", Normal(loc=0, scale=spread))
    drawn = abs(rng.standard_cauchy(SHAPE))
    return draws | {"spread": drawn, "effect": drawn[..., None] * rng.normal(size=(*SHAPE, 8))}


def with_a_long_plate(m, rng, draws):
    with m.plate("group", 300):
        m.sample("effect", StudentT(df=4, loc=0, scale=1))
    return draws | {"effect": rng.standard_t(4, (*SHAPE, 300))}


@pytest.mark.parametrize(
    ("others", "share", "width"),
    [
        (with_more, 0.01, 1e-3),
        (with_a_funnel, 0.02, 1e-3),
        pytest.param(with_more, 0.01, 1e-7, marks=pytest.mark.ci),
        pytest.param(with_more, 0.5, 1e-5, marks=pytest.mark.ci),
        pytest.param(with_a_long_plate, 0.02, 1e-4, marks=pytest.mark.ci),
    ],
)
@pytest.mark.parametrize("is_missed", [True, False])
def test_a_small_spike_that_two_parameters_must_enter_together(others, share, width, is_missed):
    m, rng = Model(), np.random.default_rng(0)
    z = m.sample("z", Bernoulli(p=share))
    in_spike, draws = (rng.random(SHAPE) < share) & (not is_missed), {}
    for name, place in {"a": 0.7, "b": -1.2}.items():
        m.sample(name, Normal(loc=where(z, place, 0), scale=where(z, width, 1)))
        draws[name] = rng.normal(np.where(in_spike, place, 0), np.where(in_spike, width, 1))
    mode = found(m, {}, others(m, rng, draws))
    assert ("a near 0.7" in mode and "b near -1.2" in mode) if is_missed else not mode


def test_a_spike_that_is_written_as_a_factor():
    m, rng = Model(), np.random.default_rng(0)
    a = m.sample("a", Normal(loc=0, scale=1))
    m.factor("spike", log(1 + 2000 * exp(-0.5 * ((a - 1.234) / 2e-5) ** 2)))  # it holds 1.8%
    assert found(m, {}, with_more(m, rng, {"a": rng.normal(size=SHAPE)})) == "a mode of a near 1.234"


def test_a_line_through_a_few_precise_readings():
    m, rng = Model(), np.random.default_rng(0)
    a, b = (m.sample(name, Normal(loc=0, scale=10)) for name in "ab")
    with m.plate("row"):
        z = m.sample("z", Bernoulli(p=0.3))
        m.observe("y", Normal(loc=where(z, a + b * m.data("x"), 0), scale=where(z, 0.001, 30)))
    x, y = rng.uniform(1, 5, 10), rng.normal(0, 30, 10)
    y[:4] = 3 + 7 * x[:4]
    mode = found(m, {"x": x, "y": y}, with_more(m, rng, {name: rng.normal(0, 10, SHAPE) for name in "ab"}))
    assert "a near 3" in mode and "b near 7" in mode


@pytest.mark.parametrize(("prior_mean", "is_material"), [(0, True), (0.25, True), (0.8, False)])
def test_a_second_mode_counts_only_if_it_holds_mass(prior_mean, is_material):
    """At a = b = -3 the prior is exp(-12 x its mean) of what it is at 3: 1, 0.05 and 0.00007."""
    m, rng = Model(), np.random.default_rng(0)
    a, b = (m.sample(name, Normal(loc=prior_mean, scale=1)) for name in "ab")
    m.observe("product", Normal(loc=a * b, scale=0.06))
    m.observe("gap", Normal(loc=a - b, scale=0.02))
    pair = rng.multivariate_normal([3, 3], np.linalg.inv([[5001, 0], [0, 5001]]), SHAPE)
    mode = found(m, {"product": 9, "gap": 0}, with_more(m, rng, {"a": pair[..., 0], "b": pair[..., 1]}))
    assert ("a near -" in mode and "b near -" in mode) == is_material == bool(mode)


def test_a_spike_in_a_recursion_which_has_no_gradient():
    m, rng, y = Model(), np.random.default_rng(0), np.zeros(30)
    z = m.sample("z", Bernoulli(p=0.02))
    a, b = (m.sample(name, Normal(loc=where(z, 0.5, 0), scale=where(z, 1e-4, 1))) for name in "ab")
    with m.plate("step") as step:
        level = recur(step, 0, lambda level: 0.5 * level + a - b)
        m.observe("y", Normal(loc=level, scale=1e3))
    assert "a near 0.5" in found(m, {"y": y}, {name: rng.normal(size=SHAPE) for name in "ab"})


@pytest.mark.parametrize(("tilt", "is_a_copy"), [(0, True), (0.5, False)])
def test_a_relabelled_mixture_is_no_other_mode_unless_the_prior_tells_the_parts_apart(tilt, is_a_copy):
    m, rng, counts, centres = Model(), np.random.default_rng(0), np.array([20, 30, 50]), np.array([-12, 0, 14])
    part = m.plate("part", 3)
    theta = m.sample("theta", Dirichlet(concentration=1, over=part))
    with part:
        mu = m.sample("mu", Normal(loc=m.data("guess"), scale=10))
    with m.plate("row"):
        m.observe("y", Normal(loc=mu[m.sample("z", Categorical(probs=theta))], scale=1))
    groups, guess = (
        [rng.normal(centre, 1, n) for centre, n in zip(centres, counts, strict=True)],
        tilt * np.arange(3) ** 2,
    )
    means = (np.array([group.sum() for group in groups]) + guess / 100) / (counts + 0.01)
    draws = {"theta": rng.dirichlet(counts + 1, SHAPE), "mu": rng.normal(means, (counts + 0.01) ** -0.5, (*SHAPE, 3))}
    mode = found(m, {"y": np.concatenate(groups), "guess": guess}, draws)
    assert bool(mode) != is_a_copy and "free" not in mode


def test_the_neck_of_a_funnel_is_no_mode_even_if_no_draw_is_in_it():
    m, rng = Model(), np.random.default_rng(0)
    v = m.sample("v", Normal(loc=0, scale=3))
    with m.plate("member", 9):
        m.sample("x", Normal(loc=0, scale=exp(v / 2)))
    drawn = stats.truncnorm.rvs(-2, np.inf, 0, 3, SHAPE, random_state=rng)
    assert not found(m, {}, {"v": drawn, "x": np.exp(drawn / 2)[..., None] * rng.normal(size=(*SHAPE, 9))})


@pytest.mark.ci
def test_a_search_that_would_cost_too_much_is_named_as_not_made():
    m, rng, unchecked = Model(), np.random.default_rng(0), []
    a = m.sample("a", Flat())
    with m.plate("row"):
        m.observe("y", StudentT(df=4, loc=a, scale=1))
    assert not found(m, {"y": rng.standard_t(4, 300_000)}, {"a": rng.normal(0, 0.002, SHAPE)}, unchecked)
    assert unchecked == ["modes that every chain misses, because the density is too costly to search"]
