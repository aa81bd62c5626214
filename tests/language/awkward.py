"""Likelihoods that go wrong in doubles or in one framework, each beside its value in mpmath.

A case is written once over a library `xp`: with `crossbayes.math` it is a spec, and with `Exact` it is a number.
It takes a real parameter `a`, a positive one `h` and a datum `x`, and names a family and its parameters.
"""

from typing import NamedTuple

import mpmath
import numpy as np

from crossbayes import Problem, language
from crossbayes import math as cm
from crossbayes.language import Model, Normal

DIGITS = 1400
"""Enough to subtract sigmoid(3000) from 1."""


class Exact:
    exp, log, log1p, expm1, sigmoid = map(
        staticmethod, (mpmath.exp, mpmath.log, mpmath.log1p, mpmath.expm1, mpmath.sigmoid)
    )
    sqrt, maximum, minimum = map(staticmethod, (mpmath.sqrt, max, min))

    @staticmethod
    def normal_cdf(x):
        with mpmath.workdps(60):  # for the lesser tail, that is plenty, and far quicker
            tail = mpmath.ncdf(-abs(x))
        return 1 - tail if x > 0 else tail

    @staticmethod
    def where(condition, if_true, if_false):
        return if_true if condition else if_false

    @staticmethod
    def over(a, b):
        return a / b if b else mpmath.inf * a


class Ours:
    over = staticmethod(lambda a, b: a / b)

    def __getattr__(self, name):
        return getattr(cm, name)


class Case(NamedTuple):
    x: list
    y: list
    family: str
    parameters: object


DOSES, LARGE, READINGS = [0, 0.5, 2], [-700, -45, 0, 45, 700], [0.9, 0.4, 0.2]


def curve(loc, x=DOSES):
    return Case(x, READINGS, "Normal", lambda xp, a, h, x: {"loc": loc(xp, a, h, x), "scale": 0.5})


def binary(p, x=LARGE, y=(1, 1, 0, 0, 0)):
    """Each outcome is seen where it is most surprising, and where it is least."""
    return Case([*x, *x[::-1]], [*y, *y], "Bernoulli", lambda xp, a, h, x: {"p": p(xp, a, h, x)})


def ordered_logit(xp, a, h, x):
    low, high = xp.sigmoid(-h - a * x), xp.sigmoid(h - a * x)
    return {"probs": [low, high - low, 1 - high]}


def by_hand_softmax(xp, a, h, x):
    weights = [xp.exp(h * x), xp.exp(h * (x + 1)), xp.exp(h * x + a)]
    return {"probs": [weight / (weights[0] + weights[1] + weights[2]) for weight in weights]}


def at_zero(p):
    return Case([0, 0.5, 2], [0, 1, 0], "Bernoulli", lambda xp, a, h, x: {"p": p(xp, a, h, x)})


def counts(family, **parameters):
    return Case(DOSES, [0, 2, 1], family, lambda *v: {name: f(*v) for name, f in parameters.items()})


ZEROS = {
    "hill": curve(lambda xp, a, h, x: 1 / (1 + (x / xp.exp(a)) ** h)),
    "emax": curve(lambda xp, a, h, x: a * x**h / (h**h + x**h)),
    "emax_inverted": curve(lambda xp, a, h, x: a / (1 + xp.over(h, x) ** h)),
    "log_dose": curve(lambda xp, a, h, x: xp.sigmoid(h * (xp.log(x) - a))),
    "root": curve(lambda xp, a, h, x: a + xp.sqrt(h * x)),
    "distance": curve(lambda xp, a, h, x: xp.exp(-xp.sqrt((a * x) ** 2 + h * x**2))),
    "root_of_saturation": curve(lambda xp, a, h, x: a * xp.sqrt(1 - xp.exp(-h * x))),
    "arrhenius": curve(lambda xp, a, h, x: a * xp.exp(-xp.over(h, x))),
    "untaken_log": curve(lambda xp, a, h, x: xp.where(x > 0, a * xp.log(h * x), a)),
    "untaken_ratio": curve(lambda xp, a, h, x: xp.where(x > 0, xp.over(a, x), h)),
    "threshold": curve(lambda xp, a, h, x: xp.maximum(x - a, 0) ** h),
    "untaken_power": curve(lambda xp, a, h, x: xp.where(x > a, (x - a) ** h, 0)),
    "prospect": curve(lambda xp, a, h, x: xp.where(x >= 0, x**h, -a * (-x) ** h), [-2, 0, 3]),
    "one_hit": at_zero(lambda xp, a, h, x: 1 - xp.exp(-h * x)),
    "weibull": at_zero(lambda xp, a, h, x: 1 - xp.exp(-((x / xp.exp(a)) ** h))),
    "logit_of_log_dose": at_zero(lambda xp, a, h, x: xp.sigmoid(a + h * xp.log(x))),
    "no_exposure": counts("Poisson", rate=lambda xp, a, h, x: x * xp.exp(a)),
    "log_offset": counts("Poisson", rate=lambda xp, a, h, x: xp.exp(a + xp.log(x))),
    "no_effort": counts("NegativeBinomial", mean=lambda xp, a, h, x: x**h, dispersion=lambda xp, a, h, x: 9 * h),
}
LOGS = {
    "logit": binary(lambda xp, a, h, x: xp.sigmoid(a * x)),
    "complement": binary(lambda xp, a, h, x: 1 - xp.sigmoid(a * x)),
    "written_out": binary(lambda xp, a, h, x: 1 / (1 + xp.exp(-a * x))),
    "odds": binary(lambda xp, a, h, x: xp.exp(a * x) / (1 + xp.exp(a * x))),
    "luce": binary(lambda xp, a, h, x: xp.exp(a * x) / (xp.exp(a * x) + xp.exp(h * x))),
    "product": binary(lambda xp, a, h, x: xp.sigmoid(a * x) * xp.sigmoid(h * x)),
    "guessing": binary(lambda xp, a, h, x: 0.5 + 0.5 * xp.sigmoid(a * x)),
    "fitted_guessing": binary(lambda xp, a, h, x: xp.sigmoid(h) + (1 - xp.sigmoid(h)) * xp.sigmoid(a * x)),
    "switched": binary(lambda xp, a, h, x: xp.where(x > 0, xp.sigmoid(a * x), xp.sigmoid(h * x))),
    "any_of_many": binary(lambda xp, a, h, x: 1 - (1 - xp.sigmoid(a)) ** x, [1, 30, 900], (1, 0, 0)),
    "cloglog": Case([-900, 0.5], [1, 1], "Bernoulli", lambda xp, a, h, x: {"p": 1 - xp.exp(-xp.exp(a + h * x))}),
    "binomial_logit": Case(LARGE, [3, 0, 1, 4, 2], "Binomial", lambda xp, a, h, x: {"n": 4, "p": xp.sigmoid(a * x)}),
    "ordered_logit": Case(LARGE * 3, [0] * 5 + [1] * 5 + [2] * 5, "Categorical", ordered_logit),
    "softmax": Case(
        LARGE, [0, 1, 2, 1, 0], "Categorical", lambda xp, a, h, x: {"probs": [xp.exp(h * x), xp.exp(a * x), 1]}
    ),
    "by_hand_softmax": Case(LARGE, [0, 1, 2, 1, 0], "Categorical", by_hand_softmax),
    "softmax_mean": curve(
        lambda xp, a, h, x: a * xp.exp(h * x) / (xp.exp(h * x) + xp.exp(h * x - 1) + 1), [-700, 1, 700]
    ),
    "tiny_rate": Case([-900, 0], [2, 1], "Poisson", lambda xp, a, h, x: {"rate": xp.exp(a + h * x)}),
    "extreme_mean": Case(
        [-900, 900], [2, 1], "NegativeBinomial", lambda xp, a, h, x: {"mean": xp.exp(a * x), "dispersion": h}
    ),
    "many_degrees": Case([9], [1.5], "StudentT", lambda xp, a, h, x: {"df": x + 9 * h, "loc": a, "scale": h}),
    "sharp_beta": Case([9], [0.4], "Beta", lambda xp, a, h, x: {"a": x * h, "b": 20 * (1 - xp.sigmoid(a))}),
}
FAR = [-30, -9, 0, 9, 30]
PROBITS = {
    "probit": binary(lambda xp, a, h, x: xp.normal_cdf(a * x), FAR),
    "probit_complement": binary(lambda xp, a, h, x: 1 - xp.normal_cdf(a * x - h), FAR),
    "probit_guessing": binary(lambda xp, a, h, x: 0.25 + 0.75 * xp.normal_cdf(a * x), FAR),
    "probit_band": binary(lambda xp, a, h, x: xp.normal_cdf(a * x + h) - xp.normal_cdf(a * x - h), FAR),
    "probit_of_log_dose": at_zero(lambda xp, a, h, x: xp.normal_cdf(a + h * xp.log(x))),
}
RANGES = {
    "p_above_one": Case([0, 9], [4, 1], "Binomial", lambda xp, a, h, x: {"n": 4, "p": xp.exp(-x - 1) + h / 2}),
    "p_below_zero": Case([1], [0], "Bernoulli", lambda xp, a, h, x: {"p": 0.3 + 0.2 * a * x}),
    "negative_rate": Case([1, 2], [0, 3], "Poisson", lambda xp, a, h, x: {"rate": h + a * x - 2 * (x - 2)}),
    "negative_weight": Case([1], [0], "Categorical", lambda xp, a, h, x: {"probs": [1, h, h + a * x]}),
    "negative_scale": Case([1], [0.3], "Normal", lambda xp, a, h, x: {"loc": 0, "scale": h + a * x}),
    "undefined_mean": Case([1], [0.3], "Normal", lambda xp, a, h, x: {"loc": xp.log(h + a * x), "scale": 1}),
}
"""Each is in range at the first of `POINTS`, and out of it at the last."""
CASES = ZEROS | LOGS | PROBITS | RANGES
POINTS = [(0.7, -0.4), (1.3, 0.5), (-2.1, 0.6)]
"""Of a and log h."""


def log_likelihood(family, y, p):
    mp, never = mpmath, -mpmath.inf
    if any(isinstance(value, mp.mpc) for value in p.values()):
        return never

    def times_log(count, value):
        return count * mp.log(value) if count else 0

    match family:
        case "Normal":
            return mp.log(mp.npdf(y, p["loc"], p["scale"])) if p["scale"] > 0 else never
        case "StudentT":
            df, z = p["df"], (y - p["loc"]) / p["scale"]
            return -mp.log(mp.sqrt(df) * mp.beta(0.5, df / 2) * p["scale"]) - (df + 1) / 2 * mp.log(1 + z**2 / df)
        case "Beta":
            return (p["a"] - 1) * mp.log(y) + (p["b"] - 1) * mp.log(1 - mp.mpf(y)) - mp.log(mp.beta(p["a"], p["b"]))
        case "Bernoulli" | "Binomial":
            n, chance = p.get("n", 1), p["p"]
            if not 0 <= chance <= 1:
                return never
            return mp.log(mp.binomial(n, y)) + times_log(y, chance) + times_log(n - y, 1 - chance)
        case "Poisson":
            return times_log(y, p["rate"]) - p["rate"] - mp.loggamma(y + 1) if p["rate"] >= 0 else never
        case "NegativeBinomial":
            mean, size = p["mean"], p["dispersion"]
            ways = mp.log(mp.binomial(y + size - 1, y))
            return ways + times_log(y, mean / (mean + size)) + size * mp.log(size / (mean + size))
    return mp.log(p["probs"][y] / sum(p["probs"])) if min(p["probs"]) >= 0 else never


def expected(name, a, log_h):
    """The log density, and its derivatives by a and by log h."""
    case = CASES[name]

    def density(a, log_h):
        rows = zip(case.x, case.y, strict=True)
        each = (
            log_likelihood(case.family, y, case.parameters(Exact, a, mpmath.exp(log_h), mpmath.mpf(x))) for x, y in rows
        )
        return sum(each) - (a**2 + log_h**2) / 2 - mpmath.log(2 * mpmath.pi)

    with mpmath.workdps(DIGITS if case.family in ("Bernoulli", "Binomial", "Categorical") else 60):
        a, log_h, step = mpmath.mpf(a), mpmath.mpf(log_h), mpmath.mpf(10) ** -20
        value = density(a, log_h)
        slopes = (density(a + step, log_h) - value) / step, (density(a, log_h + step) - value) / step
        return np.array([float(value), *map(float, slopes)])


def assemble(names):
    """One spec for all the cases, in which each has parameters of its own."""
    m, data = Model("awkward"), {}
    for name in names:
        case = CASES[name]
        a, h = m.sample(f"{name}_a", Normal(loc=0, scale=1)), m.sample(f"{name}_h", language.LogNormal(loc=0, scale=1))
        with m.plate(name):
            m.observe(f"{name}_y", getattr(language, case.family)(**case.parameters(Ours(), a, h, m.data(f"{name}_x"))))
        data |= {f"{name}_x": case.x, f"{name}_y": case.y}
    return Problem(m.build(), data)
