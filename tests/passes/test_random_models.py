"""Seeded random multilevel models, on enough rows for every general pass to be tried."""

import numpy as np
import pytest

from crossbayes import Problem
from crossbayes.language import Bernoulli, Binomial, Gamma, HalfNormal, LogNormal, Model, Normal, Poisson, StudentT
from crossbayes.math import cumsum, exp, total, where
from tests.passes.identities import assert_density_is_kept, assert_integrals_are_right


def random_model(seed):
    rng, m = np.random.default_rng(seed), Model()

    def pick(*options):
        return options[rng.integers(len(options))]()

    names = iter(f"v{number}" for number in range(100))

    def normal(loc=0, scale=1):
        return m.sample(next(names), Normal(loc=loc, scale=scale))

    def positive():
        return pick(lambda: m.sample(next(names), HalfNormal(scale=1)), lambda: exp(normal()))

    plates = {name: m.plate(name) for name in rng.permutation(["group", "row", "time", "predictor"])}
    group, row, time, predictor = (plates[name] for name in ("group", "row", "time", "predictor"))
    a, b, c, s, t = normal(), normal(), normal(), positive(), positive()
    with predictor:
        slopes = normal(0, pick(lambda: 1, lambda: t))
    with group:
        u, w = pick(lambda: normal(a, t), lambda: t * normal()), pick(lambda: normal(0, s), lambda: normal(b) * t)
        widths, level = positive(), m.data("level")
    with time:
        phase = m.data("phase")
    with row:
        g, h, x, flag = m.data("g", indexes=group), m.data("h", indexes=group), m.data("x"), m.data("flag")
        with predictor:
            design = m.data("design")
    has_time = rng.random() < 0.4
    terms = [
        *(a, b * x, c * flag, -a * x * flag, total(slopes * design, predictor), slopes[0] * x, slopes[1] * flag),
        *(u[g], u[g], w[g] * x, u[h], (u * level)[g], b * w[g], x, where(flag, a, b * x), exp(c) * level[g]),
        *(total(u[g] * x, row) / 50, u[g] * w[g], cumsum(flag * b, row) / 50, u[0], (b + u[g]) * x / 2),
        *([a * phase, u[g] * phase, phase * x] if has_time else []),
    ]
    mean = sum(terms[place] for place in rng.choice(len(terms), rng.integers(1, 5), replace=False)) / 2 + 0 * a
    scale = pick(lambda: s, lambda: s, lambda: 2, lambda: s * (1 + flag), lambda: widths[g], lambda: exp(b * flag))
    family, high = pick(
        *[lambda: (Normal(loc=mean, scale=scale), 0)] * 4,
        lambda: (LogNormal(loc=mean, scale=scale), 0),
        lambda: (StudentT(df=5, loc=mean, scale=scale), 0),
        lambda: (Gamma(shape=scale, rate=exp(mean)), 0),
        lambda: (Bernoulli(logit=mean), 2),
        lambda: (Binomial(n=4, logit=mean), 5),
        lambda: (Poisson(rate=exp(mean)), 5),
    )
    with row:
        if has_time:
            with time:
                m.observe("y", family)
        else:
            m.observe("y", family)
    rows, few = int(rng.choice([3, 40, 70])), rng.random() < 0.5
    shape = (rows, 3) if has_time else rows
    y = rng.integers(0, high, shape) if high else rng.lognormal(size=shape)
    y = np.where(rng.random(shape) < 0.15 * (rng.random() < 0.3) * (rows > 3), np.nan, y)
    data = {"g": rng.integers(0, 4, rows), "h": rng.integers(0, 2, rows), "flag": rng.integers(0, 2, rows), "y": y}
    data |= {"x": rng.normal(size=rows), "design": rng.normal(size=(rows, 2))}
    data |= {name: np.sign(data[name]) for name in ("x", "design") if few}
    return Problem(m, data | {"level": rng.normal(size=5), "phase": [0, 1, 1]})


@pytest.mark.parametrize("seed", [*range(60), *(pytest.param(n, marks=pytest.mark.slow) for n in range(60, 600))])
def test_the_passes_keep_the_posterior(seed):
    problem = random_model(seed)
    assert_density_is_kept(problem)
    assert_integrals_are_right(problem)
