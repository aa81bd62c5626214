"""Log CDFs and survival functions, with their gradients in every parameter, from the centre to far past underflow.

Each case is an observation at a limit of censoring. The oracle is mpmath.
"""

from functools import cache

import mpmath as mp
import numpy as np
import pytest

from crossbayes import Problem, Settings, log_density
from crossbayes import language as cb
from crossbayes import math as cm
from crossbayes.agreement.precise import PreciseDensity


def gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, mp.inf, regularized=True)


def beta(a, b, odds):
    with mp.extradps(int(abs(mp.log10(odds)))):
        return mp.betainc(a, b, 0, odds / (1 + odds), True), mp.betainc(b, a, 0, 1 / (1 + odds), True)


def symmetric(upper_tail, z):
    """`upper_tail` holds for z of either sign."""
    return upper_tail(-z), upper_tail(z)


def normal(z):
    return symmetric(lambda z: mp.ncdf(-z), z)


def student(df, z):
    def tail(z):
        return mp.betainc(df / 2, 0.5, 0, df / (df + z * z), True) / 2 if z > 0 else 1 - tail(-z) if z else mp.mpf(0.5)

    return symmetric(tail, z)


def survival(hazard):
    return -mp.expm1(-hazard), mp.exp(-hazard)


def laplace(z):
    return mp.exp(-z) / 2 if z > 0 else 1 - mp.exp(z) / 2


def binomial(n, p, k):
    terms = [mp.binomial(n, i) * p**i * (1 - p) ** (n - i) for i in range(n + 1)]
    return sum(terms[: int(k) + 1]), sum(terms[int(k) + 1 :])


WIDE, POSITIVE = [-4000, -60, -3, 0.5, 2, 70, 9000], [1e-30, 0.01, 0.9, 3.4, 60, 5000]
CASES = {
    "normal": (lambda a, b: cb.Normal(loc=a, scale=b), lambda a, b, x: normal((x - a) / b), WIDE),
    "student_t": (lambda a, b: cb.StudentT(df=a, loc=b, scale=2), lambda a, b, x: student(a, (x - b) / 2), WIDE),
    "gamma": (lambda a, b: cb.Gamma(shape=a, rate=b), lambda a, b, x: gamma(a, b * x), POSITIVE),
    "beta": (lambda a, b: cb.Beta(a=a, b=b), lambda a, b, x: beta(a, b, x / (1 - x)), [1e-200, 0.2, 0.7, 1 - 1e-12]),
    "cauchy": (lambda a, b: cb.Cauchy(loc=a, scale=b), lambda a, b, x: student(mp.mpf(1), (x - a) / b), [-1e18, *WIDE]),
    "half_cauchy": (lambda a, b: cb.HalfCauchy(scale=b), lambda a, b, x: beta(0.5, 0.5, (x / b) ** 2), POSITIVE),
    "half_normal": (lambda a, b: cb.HalfNormal(scale=b), lambda a, b, x: gamma(0.5, (x / b) ** 2 / 2), POSITIVE),
    "lognormal": (lambda a, b: cb.LogNormal(loc=a, scale=b), lambda a, b, x: normal((mp.log(x) - a) / b), POSITIVE),
    "exponential": (lambda a, b: cb.Exponential(rate=b), lambda a, b, x: survival(b * x), POSITIVE),
    "weibull": (
        lambda a, b: cb.Weibull(shape=cm.sqrt(a), scale=b),
        lambda a, b, x: survival((x / b) ** mp.sqrt(a)),
        [1e-200, 0.9, 3.4],
    ),
    "inverse_gamma": (
        lambda a, b: cb.InverseGamma(shape=a, scale=b),
        lambda a, b, x: gamma(a, b / x)[::-1],
        [1e-4, 0.9, 1e30],
    ),
    "laplace": (lambda a, b: cb.Laplace(loc=a, scale=b), lambda a, b, x: symmetric(laplace, (x - a) / b), WIDE),
    "logistic": (lambda a, b: cb.Logistic(loc=a, scale=b), lambda a, b, x: symmetric(mp.sigmoid, (a - x) / b), WIDE),
    "poisson": (lambda a, b: cb.Poisson(rate=a * b), lambda a, b, k: gamma(k + 1, a * b)[::-1], [1, 4, 60, 3000]),
    "negative_binomial": (
        lambda a, b: cb.NegativeBinomial(mean=b, dispersion=a),
        lambda a, b, k: beta(a, k + 1, a / b),
        [1, 4, 3000],
    ),
    "binomial": (
        lambda a, b: cb.Binomial(n=40, logit=b - a),
        lambda a, b, k: binomial(40, mp.sigmoid(b - a), k),
        [1, 17, 39],
    ),
}
COUNTS = ("poisson", "negative_binomial", "binomial")
POINTS = np.log([[2.0, 1.3], [0.04, 0.3], [45.0, 6.0]])


@cache
def assemble(*names):
    """Each row of each side has its own copy of the parameters, so that no tail's gradient hides behind another's."""
    m, data = cb.Model("tails"), {}
    for name in names:
        family, _, limits = CASES[name]
        with m.plate(f"{name}_row"):
            a, b = (m.sample(f"{name}_{role}", cb.HalfFlat()) for role in "ab")
            limit, is_upper = m.data(f"{name}_limit"), m.data(f"{name}_is_upper")
            low, high = cm.where(is_upper, -np.inf, limit), cm.where(is_upper, limit, np.inf)
            m.observe(name, family(a, b).censored(low=low, high=high))
        data |= {name: limits * 2, f"{name}_limit": limits * 2, f"{name}_is_upper": np.repeat([0, 1], len(limits))}
    return Problem(m, data)


@cache
def expected(name):
    """Of shape (point, row, 3): the log density, and its slopes in log a and log b."""
    _, tails, limits = CASES[name]

    def row(u, v, side, x):
        def at(u, v):
            return mp.log(tails(mp.exp(u), mp.exp(v), mp.mpf(x) - (side and name in COUNTS))[side]) + u + v

        step, u, v = mp.mpf(10) ** -15, mp.mpf(u), mp.mpf(v)
        centre = at(u, v)
        return centre, (at(u + step, v) - centre) / step, (at(u, v + step) - centre) / step

    with mp.workdps(50):
        return np.array([[row(*point, side, x) for side in (0, 1) for x in limits] for point in POINTS], dtype=float)


def check(names, evaluate):
    points = {
        f"{name}_{role}": np.repeat(POINTS[:, [place]], 2 * len(CASES[name][2]), axis=1)
        for name in names
        for place, role in enumerate("ab")
    }
    found = evaluate(assemble(*names), points)
    for name in names:
        slopes = np.stack([found.gradient[f"{name}_{role}"] for role in "ab"], axis=-1)
        np.testing.assert_allclose(slopes, expected(name)[..., 1:], rtol=1e-7, atol=1e-8, err_msg=name)
    np.testing.assert_allclose(found.value, sum(expected(name)[..., 0].sum(axis=1) for name in names), rtol=1e-11)


def on(backend):
    return lambda problem, points: log_density(problem, points, Settings(backend=backend))


@pytest.mark.parametrize("name", CASES)
def test_exact(name):
    check([name], on("exact"))


@pytest.mark.parametrize("name", ["normal", "gamma", "beta"])
def test_the_reference_of_the_harness(name):
    check([name], lambda problem, points: PreciseDensity(problem)(points))


def batches():
    """The first four hold every special function. The rest only combine them."""
    names = list(CASES)
    yield pytest.param("numpyro", ["normal", "gamma"], id="numpyro-quick")
    for backend in ("numpyro", "stan"):
        yield pytest.param(backend, names[:4], marks=pytest.mark.slow, id=f"{backend}-special")
        yield pytest.param(backend, names[4:], marks=pytest.mark.slow, id=f"{backend}-rest")
    for name in names:
        yield pytest.param("pymc", [name], marks=pytest.mark.slow, id=f"pymc-{name}")


@pytest.mark.parametrize(("backend", "names"), list(batches()))
def test_samplers(backend, names):
    check(names, on(backend))


@pytest.mark.slow
def test_pymc_keeps_constant_shapes_in_double_precision():
    m = cb.Model()
    a = m.sample("a", cb.Flat())
    m.observe("t", cb.StudentT(df=3, loc=a, scale=1).censored(high=2))
    m.observe("count", cb.Poisson(rate=cm.exp(a)).censored(high=3))
    found = on("pymc")(Problem(m, {"t": 2, "count": 3}), {"a": [0.3]}).value
    assert found == pytest.approx(float(mp.log(student(mp.mpf(3), 1.7)[1] * gamma(3, mp.exp(0.3))[0])), rel=1e-11)
