"""The exact backend's shortcuts fail safe on the whole language, and on specs that only look like the bag model."""

import numpy as np
import pytest
from scipy import special, stats

from crossbayes import Settings, infer
from crossbayes.errors import FitError, UnsupportedError
from crossbayes.language import (
    Bernoulli,
    Binomial,
    Cauchy,
    Dirichlet,
    Flat,
    Gamma,
    HalfFlat,
    Laplace,
    Model,
    Multinomial,
    Normal,
    Ordered,
    Poisson,
    SymmetricDirichlet,
    Uniform,
    UnlabelledMultinomial,
)
from crossbayes.math import cumsum, exp, log, normal_cdf, tan, tanh
from tests.multimodal import Case, graded, normal
from tests.test_exact_modes import is_answered

COUNTS, TYPES = [10, 3, 1, 1], 6
GAMMA = Gamma(shape=4, rate=2)


def bag(prior=GAMMA, link=lambda a: a):
    m = Model()
    a = m.sample("a", prior)
    with m.plate("bag"):
        m.observe("counts", UnlabelledMultinomial(m.sample("theta", SymmetricDirichlet(link(a), size=TYPES))))
    return m, a


def log_pattern(alpha):
    def rising(a, n):
        return sum(np.log(a + i) for i in range(n))

    ways = np.log(6 * 5 * 4 * 3 / 2) + special.gammaln(16) - special.gammaln(np.add(COUNTS, 1)).sum()
    return ways + sum(rising(alpha, n) for n in COUNTS) - rising(TYPES * alpha, sum(COUNTS))


def log_gamma(a):
    return stats.gamma.logpdf(a, 4, scale=0.5)


def test_a_bag_with_a_narrow_factor():
    m, a = bag()
    m.factor("spike", 15 / (1 + ((a - 1.234) / 1e-6) ** 2) ** 2)

    def log_joint(a):
        return log_gamma(a) + log_pattern(a) + 15 / (1 + ((a - 1.234) / 1e-6) ** 2) ** 2

    assert is_answered(Case(m, {"counts": [COUNTS]}, log_joint, [graded([0, 1.234], 1e-7, 0, 40)]))


def test_a_bag_whose_prior_is_a_spike_with_heavy_tails():
    def log_joint(a):
        return stats.cauchy.logpdf(a, 30, 1e-7) - stats.cauchy.logsf(0, 30, 1e-7) + log_pattern(a)

    m = bag(Cauchy(loc=30, scale=1e-7).at_least(0))[0]
    wanted = Case(m, {}, log_joint, [graded([0, 30], 1e-8, 0, 1e7)]).brute_force()[0]
    assert infer(m, {"counts": [COUNTS]}, Settings(backend="exact")).log_evidence == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize(("low", "high"), [(-200, 60), (20, 21), (-30, -29)])
def test_a_bag_with_a_uniform_prior_on_the_log(low, high):
    m = bag(Uniform(low=low, high=high), exp)[0]
    edges = np.linspace(low, high, 500)
    assert is_answered(Case(m, {"counts": [COUNTS]}, lambda a: log_pattern(np.exp(a)) - np.log(high - low), [edges]))


@pytest.mark.parametrize(
    "report",
    [
        lambda a, xp: 1 / (1 + 1e8 * (a + -1.234) ** 2) ** 2,
        lambda a, xp: xp.exp(-1e8 * (a - 1.234) * (a - 1.2341)),
        lambda a, xp: xp.exp(1e7 * (xp.log(a / 1.234) + 1 - a / 1.234)),
        lambda a, xp: xp.tanh(1e5 * (a - 1.234)) - xp.tanh(1e5 * (a - 1.235)),
    ],
    ids=["sum", "product", "gamma", "tanh"],
)
def test_a_narrow_report_of_a_bag(report):
    m, a = bag()
    m.report("r", report(a, type("Functions", (), {"exp": exp, "log": log, "tanh": tanh})))
    case = Case(m, {}, lambda a: log_gamma(a) + log_pattern(a), [graded([0, 1.234, 1.235], 1e-6, 0, 40)])
    _, weights, values = case.brute_force()
    posterior = infer(m, {"counts": [COUNTS]}, Settings(backend="exact"))
    assert posterior.mean("r") == pytest.approx(weights @ report(values["a"], np), rel=1e-5)


Y = np.array([0.3, 1.1, 2.0, 2.0, -0.4])
ONE_PARAMETER = {
    "laplace": (
        Laplace(loc=1, scale=2),
        lambda a: Laplace(loc=a, scale=0.01),
        lambda a: stats.laplace.logpdf(a, 1, 2) + sum(stats.laplace.logpdf(v, a, 0.01) for v in Y),
        graded([1, *Y], 1e-3, -20, 20),
    ),
    "censored": (
        Flat(),
        lambda a: Normal(loc=a, scale=1).censored(high=2),
        lambda a: sum(normal(v, a, 1) for v in Y[Y < 2]) + 2 * stats.norm.logsf(2, a),
        np.linspace(-20, 20, 100),
    ),
    "truncated": (
        Normal(loc=0, scale=9).at_most(1),
        lambda a: Normal(loc=a, scale=1).at_least(-1),
        lambda a: (
            normal(a, 0, 9) - stats.norm.logcdf(1 / 9) + sum(normal(v, a, 1) - stats.norm.logsf(-1, a) for v in Y)
        ),
        np.linspace(-60, 1, 200),
    ),
    "half flat": (
        HalfFlat(),
        lambda a: Normal(loc=0, scale=a),
        lambda a: sum(normal(v, 0, a) for v in Y),
        graded(0, 0.01, 0, 1e9),
    ),
    "vague gamma": (
        Gamma(shape=0.001, rate=0.001),
        lambda a: Normal(loc=0, scale=a**-0.5),
        lambda a: stats.gamma.logpdf(a, 0.001, scale=1000) + sum(normal(v, 0, a**-0.5) for v in Y),
        graded(0, 1e-6, 0, 100),
    ),
}


@pytest.mark.parametrize("name", ONE_PARAMETER)
def test_one_parameter(name):
    (prior, family, log_joint, edges), m = ONE_PARAMETER[name], Model()
    a = m.sample("a", prior)
    with m.plate("row"):
        m.observe("y", family(a))
    assert is_answered(Case(m, {"y": Y}, log_joint, [edges]))


def test_a_vague_gamma_prior_on_a_rate():
    m = Model()
    m.observe("y", Poisson(rate=m.sample("a", Gamma(shape=0.001, rate=0.001))))
    assert infer(m, {"y": 3}, Settings(backend="exact")).mean("a") == pytest.approx(3.001 / 1.001)


def test_flat_priors_on_a_sum_are_refused():
    m = Model()
    m.observe("y", Normal(loc=m.sample("a", Flat()) + m.sample("b", Flat()), scale=1))
    with pytest.raises(FitError, match="proper"):
        infer(m, {"y": 1}, Settings(backend="exact"))


def test_a_probit_with_a_cumulative_sum():
    m, x, y = Model(), np.array([1, -2, 0.5, 3]), np.array([1, 0, 1, 1])
    a = m.sample("a", Normal(loc=0, scale=3))
    with m.plate("row") as row:
        m.observe("y", Bernoulli(p=normal_cdf(cumsum(a * m.data("x"), row))))

    def log_joint(a):
        return normal(a, 0, 3) + sum(stats.norm.logcdf(a * v) for v in x.cumsum() * (2 * y - 1))

    assert is_answered(Case(m, {"x": x, "y": y}, log_joint, [np.linspace(-30, 30, 200)]))


def test_a_tangent_has_no_mean_across_its_pole():
    m = Model()
    m.report("r", tan(m.sample("a", Normal(loc=1, scale=1))))
    assert np.isnan(infer(m, {}, Settings(backend="exact")).mean("r"))


def test_vectors_are_right_or_refused():
    shares, ordered = Model(), Model()
    kind = shares.plate("kind")
    shares.observe("y", Multinomial(probs=shares.sample("x", Dirichlet(concentration=1, over=kind)), over=kind))
    ordered.sample("x", Ordered(Normal(loc=0, scale=1), over=ordered.plate("place", size=2)))
    for m, data, mean in ((shares, {"y": [1, 2, 4]}, [0.2, 0.3, 0.5]), (ordered, {}, np.array([-1, 1]) / np.pi**0.5)):
        try:
            found = infer(m, data, Settings(backend="exact")).mean("x")
        except UnsupportedError:
            continue
        np.testing.assert_allclose(found, mean, atol=1e-6)


@pytest.mark.ci
@pytest.mark.filterwarnings("ignore")
def test_a_probability_that_passes_one_along_a_curve():
    m, times, recalled = Model(), np.array([1, 2, 4, 7, 12, 21, 35, 59, 99]), np.array([18, 18, 16, 13, 9, 6, 4, 4, 4])
    a, b = (m.sample(name, Uniform(low=0, high=1)) for name in "ab")
    with m.plate("lag"):
        m.observe("k", Binomial(n=18, p=exp(-a * m.data("t")) + b))
    posterior = infer(m, {"t": times, "k": recalled}, Settings(backend="exact"))

    def log_joint(a, share):  # of the most that b can be
        each = (np.exp(-a * t) - share * np.expm1(-a) for t in times)
        return np.log(-np.expm1(-a)) + sum(stats.binom.logpmf(k, 18, p) for k, p in zip(recalled, each, strict=True))

    log_evidence, weights, values = Case(m, {}, log_joint, [np.linspace(0, 1, 60)] * 2).brute_force()
    assert posterior.log_evidence == pytest.approx(log_evidence, abs=posterior.error)
    assert posterior.mean("a") == pytest.approx((weights * values["a"]).sum(), rel=posterior.error)
