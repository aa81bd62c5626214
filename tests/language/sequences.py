"""Pieces, as in `pieces.py`, that run along a plate. Each oracle is a plain loop, or a sum over every path."""

from itertools import product

import numpy as np
from scipy import linalg, special, stats

from crossbayes import math as cm
from crossbayes.ir import functions
from crossbayes.language import Bernoulli, Beta, Categorical, Gamma, MarkovChain, Normal, Poisson

normal = stats.norm.logpdf


def standard(m, name):
    return m.sample(name, Normal(loc=0, scale=1))


def garch(m, data):
    """Two states, one of which only remembers the last return."""
    floor, memory = m.sample("floor", Gamma(shape=2, rate=3)), m.sample("memory", Beta(a=2, b=2))
    with m.plate("day") as day:
        returns = m.data("returns")
        variance, last = cm.recur(day, (1, 0), lambda v, last: (floor + memory * v + 0.2 * returns**2, returns))
        m.observe("seen_returns", Normal(loc=memory * last, scale=cm.sqrt(variance)))
    data |= dict.fromkeys(["returns", "seen_returns"], np.array([0.3, -1.2, 0.0, 2.1, -0.4]))

    def log_density(v):
        total, variance, last = (
            stats.gamma.logpdf(v["floor"], 2, scale=1 / 3) + stats.beta.logpdf(v["memory"], 2, 2),
            1,
            0,
        )
        for y in data["returns"]:
            total += normal(y, v["memory"] * last, np.sqrt(variance))
            variance, last = v["floor"] + v["memory"] * variance + 0.2 * y**2, y
        return total

    return log_density


def q_learning(m, data):
    """The state is by learner and arm, and the plate of steps lies between those."""
    learner, trial, arm = m.plate("learner"), m.plate("trial"), m.plate("lever", size=3)
    with learner:
        rate = m.sample("learning_rate", Beta(a=2, b=2))
        with trial:
            pulled, reward = m.data("pulled", indexes=arm), m.data("reward")

            def learn(q):
                return q + (arm.position == pulled) * rate * (reward - q[{arm: pulled}])

            m.observe("choice", Categorical(probs=cm.exp(2 * cm.recur(trial, 0.5, learn, over=[arm]))))
    pulls = np.array([[0, 2, 2, 1], [1, 1, 0, 1]])
    data |= {"pulled": pulls, "choice": pulls, "reward": np.array([[1, 0, 1, 1], [0, 0, 1, 0]])}

    def log_density(v):
        total = stats.beta.logpdf(v["learning_rate"], 2, 2).sum()
        for rate, chosen, rewards in zip(v["learning_rate"], pulls, data["reward"], strict=True):
            q = np.full(3, 0.5)
            for pull, reward in zip(chosen, rewards, strict=True):
                total += special.log_softmax(2 * q)[pull]
                q[pull] += rate * (reward - q[pull])
        return total

    return log_density


MOVES = np.array([[0.6, 0.4, 0.0], [0.0, 0.7, 0.3], [0.5, 0.0, 0.5]])
SIGNAL, FRESH = np.array([0.1, 1.9, 1.2, 3.1, 0.4, 2.2]), np.array([0, 0, 0, 0, 1, 0])


def hidden_paths(step):
    """Every path of `hidden_markov`, and the log probability of it and the data."""
    paths = np.array(list(product(range(3), repeat=len(SIGNAL))))
    chances = np.where(FRESH[1:], np.array([0.5, 0.5, 0])[paths[:, 1:]], MOVES[paths[:, :-1], paths[:, 1:]])
    with np.errstate(divide="ignore"):
        prior = np.log(chances).sum(axis=1) + np.log([0.5, 0.5, 0])[paths[:, 0]]
    return paths, prior + normal(SIGNAL, step * paths, 0.8).sum(axis=1)


def hidden_markov(m, data):
    """Some moves are forbidden, and two sequences of unequal length lie end to end."""
    step = standard(m, "step_size")
    with m.plate("origin") as origin, m.plate("destination"):
        moves = m.data("allowed")
    with m.plate("tick") as tick:
        chain = MarkovChain(
            along=tick,
            first=Categorical(probs=[0.5, 0.5, 0]),
            then=lambda before: Categorical(probs=moves[{origin: before}]),
            starts=m.data("fresh"),
        )
        m.observe("signal", Normal(loc=step * m.sample("regime", chain), scale=0.8))
    data |= {"allowed": MOVES, "signal": SIGNAL, "fresh": FRESH}
    return lambda v: normal(v["step_size"]) + special.logsumexp(hidden_paths(v["step_size"])[1])


def survival(m, data):
    """A chain for each animal, which a global discrete variable bears on, and which each season's own one reads."""
    lives, wet = m.sample("lives", Beta(a=3, b=2)), m.sample("wet", Bernoulli(p=0.3))
    with m.plate("animal"), m.plate("season") as season:
        then = MarkovChain(along=season, first=Bernoulli(p=0.9), then=lambda was: Bernoulli(p=was * lives ** (1 + wet)))
        active = m.sample("active", Bernoulli(p=0.6 * m.sample("alive", then)))
        m.observe("sightings", Poisson(rate=2 * active))
    data["sightings"] = np.array([[1, 0, 2, 0], [0, 0, 0, 0]])

    def given(stays):
        paths = np.array(list(product(range(2), repeat=4)))[:, None]
        prior = stats.bernoulli.pmf(paths[..., 0], 0.9) * stats.bernoulli.pmf(
            paths[..., 1:], paths[..., :-1] * stays
        ).prod(-1)
        seen = 0.6 * paths * stats.poisson.pmf(data["sightings"], 2) + (1 - 0.6 * paths) * (data["sightings"] == 0)
        return (prior * seen.prod(-1)).sum(0).prod()

    return lambda v: (
        stats.beta.logpdf(v["lives"], 3, 2) + np.log(0.7 * given(v["lives"]) + 0.3 * given(v["lives"] ** 2))
    )


def matrices(m, data):
    """A factor for each batch, whose columns come before its rows, and one for all."""
    column, batch, row = m.plate("column", size=3), m.plate("batch", size=2), m.plate("row", size=3)
    with batch:
        reach = m.sample("reach", Gamma(shape=4, rate=4))
        with row:
            spot = m.data("spot")
    shared, apart = standard(m, "shared"), (row.position - column.position) ** 2

    def whitened(scale, rows, columns, values):
        factor = functions.cholesky(cm.exp(-apart / scale) + (apart == 0), rows.axis, columns.axis)
        return functions.solve_lower(factor, values, rows.axis, columns.axis)

    first = functions.cumulative_sum(whitened(reach, row, column, spot - shared), column.axis)
    second = functions.cumulative_sum(whitened(cm.exp(shared), column, row, column.position), row.axis)
    m.observe("checksum", Normal(loc=cm.total(first**2, column, batch) / 9 + cm.total(second, row), scale=2))
    data |= {"spot": np.array([[0.2, -0.7, 1.1], [0.9, 0.3, -0.5]]), "checksum": 1}

    def by_hand(scale, values):
        matrix = np.exp(-(np.subtract.outer(range(3), range(3)) ** 2) / scale) + np.eye(3)
        return linalg.solve_triangular(np.linalg.cholesky(matrix), values, lower=True).cumsum()

    def log_density(v):
        first = [by_hand(scale, spot - v["shared"]) for scale, spot in zip(v["reach"], data["spot"], strict=True)]
        loc = np.square(first).sum() / 9 + by_hand(np.exp(v["shared"]), np.arange(3)).sum()
        return stats.gamma.logpdf(v["reach"], 4, scale=1 / 4).sum() + normal(v["shared"]) + normal(1, loc, 2)

    return log_density


PIECES = {piece.__name__: piece for piece in (garch, q_learning, hidden_markov, survival, matrices)}
