"""No walk over an expression recurses, so a spec may be as deep as it likes."""

import pickle
import sys

import numpy as np
import pytest
from scipy import special, stats

from crossbayes import Problem, Settings, emit, log_density
from crossbayes import math as cm
from crossbayes.language import Bernoulli, Categorical, Model, Normal

SAMPLERS = ["numpyro", "stan", "pymc"]


def chain(steps=1250):
    """Four operations a step."""

    def follow(a, xp):
        value = a
        for step in range(steps):
            value = value + 0.01 * (xp.exp(-value) if step % 2 else a - value * a)
        return value

    m = Model()
    m.observe("y", Normal(loc=follow(m.sample("a", Normal(loc=0, scale=1)), cm), scale=1))
    return Problem(m, {"y": 1}), lambda a: stats.norm.logpdf(a) + stats.norm.logpdf(1, follow(a, np))


def predictors(count=300):
    m, x = Model(), np.random.default_rng(0).normal(size=(count, 20))
    a = m.sample("a", Normal(loc=0, scale=1))
    with m.plate("case"):
        m.observe("y", Bernoulli(p=cm.sigmoid(sum((a + i) * m.data(f"x{i}") for i in range(count)) / count**2)))
    data = {f"x{i}": column for i, column in enumerate(x)} | {"y": np.ones(20)}
    return Problem(
        m, data
    ), lambda a: stats.norm.logpdf(a) + special.log_expit((a + np.arange(count)) @ x / count**2).sum()


def listed(count=1200):
    m = Model()
    a = m.sample("a", Normal(loc=0, scale=1))
    m.observe("y", Categorical(probs=[cm.exp(a), *range(1, count)]))
    return Problem(m, {"y": 700}), lambda a: stats.norm.logpdf(a) + np.log(700 / (np.exp(a) + sum(range(count))))


def delta_rule(trials=400):
    m, rewards = Model(), np.arange(trials) % 3 > 0
    a, trial = m.sample("a", Normal(loc=0, scale=1)), m.plate("trial")
    with trial:
        reward, value, values = m.data("reward"), 0, 0
        for t in range(trials):
            values, value = values + (trial.position == t) * value, value + cm.sigmoid(a) * (reward[t] - value)
        m.observe("y", Bernoulli(p=cm.sigmoid(values)))

    def by_hand(a):
        value, total = 0, stats.norm.logpdf(a)
        for reward in rewards:
            total, value = total + special.log_expit(value), value + special.expit(a) * (reward - value)
        return total

    return Problem(m, {"reward": rewards, "y": np.ones(trials)}), by_hand


def hidden_chain(steps=50):
    m, y = Model(), 2.5 * (np.arange(steps) // 7 % 2)
    stay, z = cm.sigmoid(m.sample("a", Normal(loc=0, scale=1))), None
    for t in range(steps):
        z = m.sample(f"z{t}", Bernoulli(p=cm.where(z == 1, stay, 1 - stay) if t else 0.5))
        m.observe(f"y{t}", Normal(loc=2.5 * z, scale=1))

    def forward(a):
        moves, belief = special.expit([[a, -a], [-a, a]]), np.array([0.5, 0.5])
        for seen in y:
            belief = belief * stats.norm.pdf(seen, [0, 2.5]) @ moves
        return stats.norm.logpdf(a) + np.log(belief.sum())

    return Problem(m, {f"y{t}": seen for t, seen in enumerate(y)}), forward


def check(problem, by_hand, backend):
    found = log_density(problem, {"a": [0.3]}, Settings(backend=backend))
    assert found.value[0] == pytest.approx(by_hand(0.3), rel=1e-11)
    assert found.gradient["a"][0] == pytest.approx((by_hand(0.3 + 1e-5) - by_hand(0.3 - 1e-5)) / 2e-5, rel=1e-6)


@pytest.mark.parametrize("make", [chain, predictors, listed, delta_rule, hidden_chain])
def test_a_deep_spec_evaluates_emits_and_pickles(make):
    (problem, by_hand), limit = make(), sys.getrecursionlimit()
    sys.setrecursionlimit(400)  # PyTensor raises it on import, which would hide a recursion of ours
    try:
        check(pickle.loads(pickle.dumps(problem)), by_hand, "exact")
    finally:
        sys.setrecursionlimit(limit)
    for backend in SAMPLERS:
        assert emit(problem, Settings(backend=backend)).source.count("\n") > 50


@pytest.mark.slow
@pytest.mark.parametrize("backend", SAMPLERS)
def test_a_long_chain_evaluates_on_each_sampler(backend):
    check(*chain(), backend)
