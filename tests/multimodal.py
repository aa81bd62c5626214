"""Random posteriors with several modes, and their answers by brute force, which shares no code with the product.

The brute force is told where the modes may be and how narrow, and lays Gauss-Legendre panels that widen from there.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from crossbayes.language import Bernoulli, Beta, Binomial, Cauchy, Gamma, LogNormal, Model, Normal, StudentT, Uniform
from crossbayes.math import log, where


@dataclass
class Case:
    model: Model
    data: dict
    log_joint: Any
    """Of the arrays that `edges` cut up."""
    edges: list
    values: Any = None
    """From those arrays to the parameters, where they are not the parameters themselves."""

    def brute_force(self):
        """The log evidence, and the weights with each parameter's values."""
        nodes, weights = np.polynomial.legendre.leggauss(16 if len(self.edges) == 1 else 7)
        halves = [np.diff(edges)[:, None] / 2 for edges in self.edges]
        x = np.ix_(
            *((edges[:-1, None] + half * (nodes + 1)).ravel() for edges, half in zip(self.edges, halves, strict=True))
        )
        with np.errstate(all="ignore"):
            logs = self.log_joint(*x) + sum(np.ix_(*(np.log(half * weights).ravel() for half in halves)))
        evidence = special.logsumexp(logs)
        return evidence, np.exp(logs - evidence), self.values(*x) if self.values else dict(zip("ab", x, strict=False))


def graded(centres, width, low, high, ratio=1.3):
    steps = width * np.sinh(np.arange(0, np.arcsinh((high - low) / width) + 1, np.log(ratio)))
    cuts = np.concatenate([centre + sign * steps for centre in np.ravel(centres) for sign in (-1, 1)])
    return np.unique(np.clip(cuts, low, high))


def normal(x, loc, scale):
    return -0.5 * ((x - loc) / scale) ** 2 - np.log(scale) - np.log(2 * np.pi) / 2


def scales(rng):
    """A prior's width, and that of a mode, which is up to a million times less."""
    wide = 10 ** rng.uniform(-1, 3)
    return wide, wide * 10 ** rng.uniform(-6, -0.5)


def clusters(rng, wide, narrow, most=4):
    centres, size = rng.normal(0, wide, rng.integers(2, most)), rng.integers(1, 5)
    return centres, np.concatenate([rng.normal(centre, narrow, size) for centre in centres])


def contaminated(rng):
    wide, narrow = scales(rng)
    y = np.r_[clusters(rng, wide, narrow)[1], rng.normal(0, wide, rng.integers(0, 4))]
    m = Model()
    a = m.sample("a", Normal(loc=0, scale=wide))
    with m.plate("i"):
        z = m.sample("z", Bernoulli(p=0.4))
        m.observe("y", Normal(loc=where(z, a, 0), scale=where(z, narrow, wide)))

    def log_joint(a):
        each = (np.logaddexp(np.log(0.4) + normal(v, a, narrow), np.log(0.6) + normal(v, 0, wide)) for v in y)
        return normal(a, 0, wide) + sum(each)

    return Case(m, {"y": y}, log_joint, [graded(y, narrow / 4, -12 * wide, 12 * wide, 1.1)])


def heavy_clusters(rng):
    (wide, narrow), df = scales(rng), rng.choice([1, 2, 4])
    y = clusters(rng, wide, narrow, 5)[1]
    m = Model()
    a = m.sample("a", Normal(loc=0, scale=wide))
    with m.plate("i"):
        m.observe("y", Cauchy(loc=a, scale=narrow) if df == 1 else StudentT(df=df, loc=a, scale=narrow))
    edges = [graded(y, narrow, -12 * wide, 12 * wide)]
    return Case(m, {"y": y}, lambda a: normal(a, 0, wide) + sum(stats.t.logpdf(v, df, a, narrow) for v in y), edges)


def spike_and_slab(rng):
    (wide, narrow), p = scales(rng), 10 ** rng.uniform(-3, -0.1)
    at, y = rng.normal(0, wide / 2, 2)
    m = Model()
    z = m.sample("z", Bernoulli(p=p))
    m.observe("y", Normal(loc=m.sample("a", Normal(loc=where(z, at, 0), scale=where(z, narrow, wide))), scale=wide / 2))

    def log_joint(a):
        prior = np.logaddexp(np.log(p) + normal(a, at, narrow), np.log1p(-p) + normal(a, 0, wide))
        return prior + normal(y, a, wide / 2)

    return Case(m, {"y": y}, log_joint, [graded(at, narrow, -12 * wide, 12 * wide, 1.1)])


def sign_symmetry(rng):
    wide, narrow = scales(rng)
    root, shift = wide * rng.uniform(0.3, 2), wide * rng.normal()
    m = Model()
    m.observe("y", Normal(loc=m.sample("a", Normal(loc=shift, scale=wide)) ** 2, scale=narrow * root))
    edges = [graded([-root, root], narrow / 2, -12 * wide, 12 * wide)]
    return Case(m, {"y": root**2}, lambda a: normal(a, shift, wide) + normal(root**2, a**2, narrow * root), edges)


def positive(rng):
    narrow = 10 ** rng.uniform(-6, -0.5)
    y = clusters(rng, 2, narrow)[1]
    m = Model()
    a = m.sample("a", Gamma(shape=0.7, rate=0.05))
    with m.plate("i"):
        m.observe("y", Cauchy(loc=log(a), scale=narrow))

    def log_joint(x):
        return stats.gamma.logpdf(np.exp(x), 0.7, scale=20) + x + sum(stats.cauchy.logpdf(v, x, narrow) for v in y)

    return Case(m, {"y": y}, log_joint, [graded([*y, 3], narrow, -60, 9)], lambda x: {"a": np.exp(x)})


def bounded(rng):
    n, p = np.round(10 ** rng.uniform(1, 7)), rng.uniform(0.05, 0.45)
    y = rng.binomial(n, p)
    m = Model()
    a, z = m.sample("a", Beta(a=2, b=3)), m.sample("z", Bernoulli(p=0.3))
    m.observe("y", Binomial(n=n, p=where(z, a, 1 - a)))

    def log_joint(a):
        either = np.log(0.3) + stats.binom.logpmf(y, n, a), np.log(0.7) + stats.binom.logpmf(y, n, 1 - a)
        return stats.beta.logpdf(a, 2, 3) + np.logaddexp(*either)

    return Case(m, {"y": y}, log_joint, [graded([y / n, 1 - y / n], 0.1 / np.sqrt(n), 0, 1)])


def two_means(rng):
    wide, narrow = scales(rng)
    centres, y = clusters(rng, wide, narrow, 3)
    m = Model()
    a, b = m.sample("a", Normal(loc=0, scale=wide)), m.sample("b", Normal(loc=wide, scale=2 * wide))
    with m.plate("i"):
        m.observe("y", Normal(loc=where(m.sample("z", Bernoulli(p=0.4)), a, b), scale=narrow))

    def log_joint(a, b):
        each = (np.logaddexp(np.log(0.4) + normal(v, a, narrow), np.log(0.6) + normal(v, b, narrow)) for v in y)
        return normal(a, 0, wide) + normal(b, wide, 2 * wide) + sum(each)

    return Case(m, {"y": y}, log_joint, [graded(centres, narrow, -20 * wide, 20 * wide)] * 2)


def place_and_scale(rng):
    wide, narrow = scales(rng)
    y = clusters(rng, wide, narrow, 3)[1][::2]
    m = Model()
    a, b = m.sample("a", Uniform(low=-5 * wide, high=5 * wide)), m.sample("b", LogNormal(loc=np.log(narrow), scale=0.5))
    with m.plate("i"):
        m.observe("y", Cauchy(loc=a, scale=b))

    def log_joint(a, x):
        each = (-np.log(np.pi * np.exp(x) * (1 + ((v - a) / np.exp(x)) ** 2)) for v in y)
        return normal(x, np.log(narrow), 0.5) - np.log(10 * wide) + sum(each)

    edges = [graded(y, narrow / 5, -5 * wide, 5 * wide), np.log(narrow) + np.linspace(-5, 6, 23)]
    return Case(m, {"y": y}, log_joint, edges, lambda a, x: {"a": a, "b": np.exp(x)})


def two_spikes(rng):
    wide, narrow = scales(rng)
    y, m = rng.normal(0, wide / 2, 2), Model()
    a, b = (m.sample(n, Normal(loc=0, scale=where(m.sample(f"z{n}", Bernoulli(p=0.5)), wide, narrow))) for n in "ab")
    m.observe("y", Normal(loc=a + b, scale=wide / 2))
    m.observe("w", Normal(loc=a - 0.3 * b, scale=wide / 2))

    def log_joint(a, b):
        priors = sum(np.logaddexp(normal(x, 0, wide), normal(x, 0, narrow)) - np.log(2) for x in (a, b))
        return priors + normal(y[0], a + b, wide / 2) + normal(y[1], a - 0.3 * b, wide / 2)

    return Case(m, {"y": y[0], "w": y[1]}, log_joint, [graded(0, narrow, -9 * wide, 9 * wide, 1.15)] * 2)


def oblique(rng):
    """Clusters along a + b, and a sign symmetry along a - b, whose modes are up to 30 times as long."""
    wide, narrow = scales(rng)
    y, root, long = rng.normal(0, wide, 2), wide * rng.uniform(0.5, 2), min(narrow * 10 ** rng.uniform(0, 1.5), wide)
    m = Model()
    a, b = (m.sample(name, Normal(loc=0.2 * wide, scale=wide)) for name in "ab")
    m.observe("w", Normal(loc=(a - b) ** 2, scale=long * root))
    with m.plate("i"):
        m.observe("y", StudentT(df=4, loc=a + b, scale=narrow))

    def values(total, gap):
        return {"a": (total + gap) / 2, "b": (total - gap) / 2}

    def log_joint(total, gap):
        priors = sum(normal(x, 0.2 * wide, wide) for x in values(total, gap).values()) - np.log(2)
        return priors + normal(root**2, gap**2, long * root) + sum(stats.t.logpdf(v, 4, total, narrow) for v in y)

    edges = [graded(y, narrow, -15 * wide, 15 * wide), graded([-root, root], long / 2, -15 * wide, 15 * wide)]
    return Case(m, {"y": y, "w": root**2}, log_joint, edges, values)


FAMILIES = (
    *(contaminated, heavy_clusters, spike_and_slab, sign_symmetry, positive, bounded),
    *(two_means, place_and_scale, two_spikes, oblique),
)


def random_case(seed):
    return FAMILIES[seed % len(FAMILIES)](np.random.default_rng(seed))
