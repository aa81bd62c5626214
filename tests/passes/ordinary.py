"""Ordinary models with simulated data, each in a form that one of the general passes should, or should not, take."""

import numpy as np

from crossbayes import Problem
from crossbayes.language import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    Exponential,
    Gamma,
    HalfNormal,
    LogNormal,
    MarkovChain,
    Model,
    Multinomial,
    MultivariateNormal,
    Normal,
    Poisson,
    StudentT,
)
from crossbayes.math import exp, normal_cdf, recur, sigmoid, total, where

CASES = {}
ROWS, GROUPS = 90, 7


def case(integrated=(), longest=ROWS):
    """`integrated` are the variables that should go, and `longest` the most members that a plate should keep."""

    def register(function):
        def problem():
            m = Model(function.__name__)
            return Problem(m, function(m, np.random.default_rng(1)))

        CASES[function.__name__] = problem, set(integrated), longest
        return function

    return register


def normal(m, name, scale=2):
    return m.sample(name, Normal(loc=0, scale=scale))


def positive(m, name):
    return m.sample(name, HalfNormal(scale=1))


def grouping(rng):
    """The last group is empty, and the one before it has one member."""
    return {"g": np.append(rng.integers(0, GROUPS - 2, ROWS - 1), GROUPS - 2), "group": GROUPS}


def with_gaps(rng, values):
    return np.where(rng.random(values.shape) < 0.2, np.nan, values)


@case(longest=6)
def weighted_regression_with_gaps(m, rng):
    a, c, s, row, predictor = normal(m, "a"), normal(m, "c"), positive(m, "s"), m.plate("row"), m.plate("predictor")
    with predictor:
        b = normal(m, "b")
    with row:
        with predictor:
            x = m.data("x")
        loc = a + total(b * x, predictor) - exp(c) * (a * m.data("z")) + m.data("offset")
        m.observe("y", LogNormal(loc=loc, scale=s / m.data("w")))
    x, z, offset = rng.normal(size=(ROWS, 3)), rng.normal(size=ROWS), rng.normal(size=ROWS)
    return {"x": x, "z": z, "offset": offset, "w": rng.uniform(1, 3, ROWS), "y": with_gaps(rng, rng.lognormal(z))}


@case(longest=5)
def collinear_regression(m, rng):
    a, b, c, d = (normal(m, name) for name in "abcd")
    with m.plate("row"):
        x = m.data("x")
        m.observe("y", Normal(loc=a + b * x + c * (2 * x + 1) + d * (0 * x), scale=1))
    return {"x": rng.normal(size=ROWS), "y": rng.normal(size=ROWS)}


@case(["a", "b"], longest=GROUPS)
def varying_slopes(m, rng):
    mu, c, s, t, u = normal(m, "mu"), normal(m, "c"), positive(m, "s"), positive(m, "t"), positive(m, "u")
    with m.plate("group") as group:
        a, b = m.sample("a", Normal(loc=mu + c * m.data("level"), scale=t)), u * normal(m, "b", 1)
    with m.plate("row"):
        g, x = m.data("g", indexes=group), m.data("x")
        m.observe("y", Normal(loc=a[g] + (c + b[g]) * x, scale=s))
    y = with_gaps(rng, rng.normal(size=ROWS))
    return grouping(rng) | {"x": rng.integers(0, 2, ROWS), "level": rng.normal(size=GROUPS), "y": y}


@case(["a"], longest=GROUPS)
def a_scale_for_each_group(m, rng):
    t, b = positive(m, "t"), normal(m, "b")
    with m.plate("group") as group:
        a, s = m.sample("a", Normal(loc=0, scale=t)), positive(m, "s")
    with m.plate("row"):
        g = m.data("g", indexes=group)
        m.observe("y", Normal(loc=a[g] + b * m.data("x"), scale=s[g]))
    return grouping(rng) | {"x": rng.normal(size=ROWS), "y": rng.normal(size=ROWS)}


@case(["a"], longest=GROUPS)
def two_outcomes_in_two_plates(m, rng):
    t, b, s = positive(m, "t"), normal(m, "b"), positive(m, "s")
    with m.plate("person"):
        a = m.sample("a", Normal(loc=0, scale=t))
        m.observe("before", Normal(loc=-a / 2, scale=1))
        with m.plate("trial") as trial:
            m.observe("y", Normal(loc=a * b + b * trial.position, scale=s))
    return {"y": rng.normal(size=(GROUPS, 15)), "before": rng.normal(size=GROUPS)}


@case(longest=GROUPS * 2)
def crossed_effects(m, rng):
    t = positive(m, "t")
    with m.plate("group") as group:
        a = m.sample("a", Normal(loc=0, scale=t))
    with m.plate("kind", 2) as kind:
        b = t * normal(m, "b", 1)
    with m.plate("row"):
        m.observe("y", Normal(loc=a[m.data("g", indexes=group)] + b[m.data("k", indexes=kind)], scale=1))
    return grouping(rng) | {"k": rng.integers(0, 2, ROWS), "y": rng.normal(size=ROWS)}


@case(longest=GROUPS)
def effects_that_are_not_linear(m, rng):
    t = positive(m, "t")
    with m.plate("group") as group:
        a, b, c = (m.sample(name, Normal(loc=0, scale=t)) for name in "abc")
        m.observe("x", Normal(loc=a + (a > 0), scale=1))
        m.observe("y", Normal(loc=b - total(b, group), scale=1))
        m.observe("z", Normal(loc=c, scale=exp(c)))
    return {name: rng.normal(size=GROUPS) for name in "xyz"}


@case()
def heavy_tails(m, rng):
    a, b, c, d = (normal(m, name) for name in "abcd")
    with m.plate("row"):
        x, z = m.data("x"), m.data("z")
        m.observe("y", StudentT(df=4, loc=a + b * x - c * z + d * x * z / 3, scale=1))
    return {name: rng.normal(size=ROWS) for name in "xyz"}


@case(longest=GROUPS * 4)
def multilevel_logistic(m, rng):
    mu, t, b = normal(m, "mu"), positive(m, "t"), normal(m, "b")
    with m.plate("group") as group:
        a = m.sample("a", Normal(loc=mu, scale=t))
    with m.plate("row"):
        m.observe("y", Bernoulli(logit=a[m.data("g", indexes=group)] + b * m.data("x")))
    return grouping(rng) | {"x": rng.integers(0, 2, ROWS), "y": rng.integers(0, 2, ROWS)}


@case(longest=120)
def many_effects(m, rng):
    mu, t = normal(m, "mu"), positive(m, "t")
    with m.plate("site", 60), m.plate("year", 2):
        m.observe("y", Poisson(rate=exp(mu + t * normal(m, "e", 1))))
    return {"y": rng.poisson(np.exp(rng.normal(2, 1, (60, 2))))}


@case(["p"], longest=GROUPS)
def beta_binomial(m, rng):
    a, b = positive(m, "a"), positive(m, "b")
    with m.plate("group") as group:
        p = m.sample("p", Beta(a=a + 1, b=b + 1))
        m.observe("k", Binomial(n=m.data("n"), p=p))
    with m.plate("row"):
        m.observe("y", Bernoulli(p=p[m.data("g", indexes=group)]))
    n = rng.integers(0, 30, GROUPS)
    return grouping(rng) | {"n": n, "k": rng.binomial(n, 0.3), "y": with_gaps(rng, rng.integers(0, 2, ROWS))}


@case(["r"], longest=GROUPS)
def gamma_poisson(m, rng):
    a, b, c = positive(m, "a"), positive(m, "b"), normal(m, "c", 0.3)
    with m.plate("group") as group:
        r = m.sample("r", Gamma(shape=a + 1, rate=b))
        m.observe("wait", Exponential(rate=r))
    with m.plate("row"):
        m.observe("y", Poisson(rate=r[m.data("g", indexes=group)] * m.data("time") * sigmoid(c)))
    return grouping(rng) | {"time": rng.uniform(1, 2, ROWS), "y": rng.poisson(2, ROWS), "wait": rng.random(GROUPS)}


@case(["s"], longest=GROUPS)
def dirichlet_multinomial(m, rng):
    a, kind = positive(m, "a"), m.plate("kind", 4)
    with m.plate("group") as group:
        s = m.sample("s", Dirichlet(concentration=a + 0.5 * kind.position, over=kind))
        m.observe("counts", Multinomial(probs=s, over=kind))
    with m.plate("row"):
        m.observe("y", Categorical(probs=s[{group: m.data("g", indexes=group)}]))
    return grouping(rng) | {"counts": rng.poisson(3, (4, GROUPS)).T, "y": rng.integers(0, 4, ROWS)}


@case(longest=8)
def equal_histories(m, rng):
    present, animal, occasion = m.sample("present", Beta(a=1, b=1)), m.plate("animal"), m.plate("occasion")
    with occasion:
        p = m.sample("p", Beta(a=2, b=2))
    with animal:
        z = m.sample("z", Bernoulli(p=present))
        with occasion:
            m.observe("y", Bernoulli(p=z * p))
    return {"y": rng.integers(0, 2, (ROWS, 3)) * rng.integers(0, 2, (ROWS, 1))}


@case()
def a_sum_inside_a_sum(m, rng):
    a, b = normal(m, "a"), normal(m, "b")
    with m.plate("species"):
        w = m.sample("w", Bernoulli(logit=a))
        with m.plate("site"):
            z = m.sample("z", Bernoulli(p=w * sigmoid(b)))
            m.observe("y", Binomial(n=3, p=z * sigmoid(a + b)))
    return {"y": rng.integers(0, 3, (6, 4)) * rng.integers(0, 2, (6, 1))}


@case()
def a_chain_with_a_forbidden_move(m, rng):
    a, b = normal(m, "a"), normal(m, "b")
    with m.plate("person"), m.plate("time") as time:
        x = m.data("x")

        def then(z):
            return Categorical(probs=[z != 2, sigmoid(a * x), exp(b * z)])

        z = m.sample("z", MarkovChain(along=time, first=Categorical(probs=[1, exp(a), 0]), then=then))
        m.observe("y", Normal(loc=b * z, scale=1))
    return {"x": rng.normal(size=(2, 9)), "y": with_gaps(rng, rng.normal(size=(2, 9)))}


@case()
def occupancy_by_habitat(m, rng):
    a, b, p = normal(m, "a"), normal(m, "b"), m.sample("p", Beta(a=2, b=2))
    with m.plate("site"):
        z = m.sample("z", Bernoulli(logit=a + b * m.data("x")))
        m.observe("y", Binomial(n=4, p=z * p))
    return {"x": 30 * rng.normal(size=ROWS), "y": rng.integers(0, 3, ROWS)}


@case()
def learning_two_values(m, rng):
    rate, start, arm = m.sample("rate", Beta(a=2, b=2)), normal(m, "start"), m.plate("arm", 2)
    with m.plate("person"), m.plate("trial") as trial:
        chosen, reward = m.data("chosen"), m.data("reward")
        value = recur(trial, start, lambda q: where(chosen == arm.position, q + rate * (reward - q), q / 2), over=[arm])
        m.observe("y", Normal(loc=total(value * arm.position, arm), scale=1))
    return {"chosen": rng.integers(0, 2, (3, 8)), "reward": rng.random((3, 8)), "y": rng.normal(size=(3, 8))}


@case()
def a_chain_with_every_move_open(m, rng):
    """It starts in one state, whose likelihood underflows beside the others'."""
    a, b, state = normal(m, "a"), normal(m, "b"), m.plate("state", 3)
    with state:
        moves = m.sample("moves", Dirichlet(concentration=2, over=state.twin))
    with m.plate("person"), m.plate("time") as time:
        first = Categorical(probs=[1, 0, 0])
        z = m.sample("z", MarkovChain(along=time, first=first, then=lambda z: Categorical(probs=moves[{state: z}])))
        m.observe("y", Normal(loc=a + b / 10 + 50 * z, scale=1))
    y = 50 * rng.integers(0, 3, (2, 40)) + rng.normal(size=(2, 40))
    y[0, 0] = 100
    return {"y": with_gaps(rng, y)}


@case()
def zero_inflated_counts(m, rng):
    a, b, share = normal(m, "a"), normal(m, "b"), m.sample("share", Beta(a=2, b=2))
    with m.plate("group") as group:
        u = normal(m, "u")
    with m.plate("row"):
        z = m.sample("z", Bernoulli(p=share))
        m.observe("y", Poisson(rate=z * exp(a + b * m.data("x") + u[m.data("g", indexes=group)])))
    return grouping(rng) | {"x": rng.normal(size=ROWS), "y": rng.poisson(1.2, ROWS)}


@case()
def a_mixture_of_five(m, rng, parts=5):
    part = m.plate("part", parts)
    share = m.sample("share", Dirichlet(concentration=2, over=part))
    with part:
        centre, width = normal(m, "centre"), positive(m, "width")
    with m.plate("row"):
        z = m.sample("z", Categorical(probs=share))
        m.observe("y", Normal(loc=centre[z], scale=width[z]))
    return {"y": 3 * rng.normal(size=ROWS)}


@case()
def a_mixture_of_nine(m, rng):
    return a_mixture_of_five(m, rng, 9)


@case()
def two_states_that_feed_each_other(m, rng):
    a, b = normal(m, "a", 0.5), normal(m, "b", 0.5)
    with m.plate("time") as time, m.plate("unit"):
        x = m.data("x")
        level, trend = recur(time, [a, 0], lambda level, trend: [sigmoid(b * level + trend), a * trend / 9 + x * level])
        m.observe("y", Bernoulli(p=normal_cdf(level - trend)))
    return {"x": rng.normal(size=(40, 2)), "y": rng.integers(0, 2, (40, 2))}


@case()
def gaussian_processes(m, rng):
    length, noise, point = positive(m, "length"), positive(m, "noise"), m.plate("point", 7)
    x, level = point.position, normal(m, "level")
    with m.plate("curve"):
        kernel = exp(-(((x - point.twin.position) / length) ** 2)) * positive(m, "height")
        covariance = kernel + (0.1 + noise) * (x == point.twin.position)
        m.observe("y", MultivariateNormal(loc=level, covariance=covariance, over=point))
    return {"y": rng.normal(size=(3, 7))}


@case()
def a_series_that_forgets(m, rng):
    a, b, s = normal(m, "a"), m.sample("b", Beta(a=2, b=2)), positive(m, "s")
    with m.plate("time") as time:
        x = m.data("x")
        m.observe("y", Normal(loc=recur(time, a, lambda level: a * x + b * (x > 0) * level), scale=s))
    return {"x": rng.normal(size=37), "y": rng.normal(size=37)}
