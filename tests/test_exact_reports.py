"""A question to the exact backend converges for its own sake, and a moment that does not exist is NaN."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from crossbayes import Settings, infer
from crossbayes.language import Bernoulli, Beta, Cauchy, Gamma, HalfCauchy, Model, Normal, StudentT, Uniform
from crossbayes.math import exp, expm1, log, maximum, sigmoid

WIDE = Normal(loc=0, scale=10)


def ask(question, *priors, members=False):
    m = Model()
    if members:
        with m.plate("member", size=2):
            m.report("r", question(m.sample("a", *priors)))
    else:
        m.report("r", question(*(m.sample(name, prior) for name, prior in zip("abc", priors, strict=False))))
    return infer(m.build(), {}, Settings(backend="exact"))


def bump(width):
    """The mean of exp(-((a - 1) / width) ** 2 / 2), where a is WIDE."""
    return width * np.sqrt(2 * np.pi) * stats.norm.pdf(1, 0, np.hypot(10, width))


@pytest.mark.parametrize("members", [False, True], ids=["global", "members"])
@pytest.mark.parametrize(
    ("question", "prior", "mean", "square"),
    [
        (lambda a: sigmoid((a - 3) / 1e-9), WIDE, special.ndtr(-0.3), special.ndtr(-0.3)),
        (lambda a: exp(-(((a - 1) / 1e-5) ** 2) / 2), WIDE, bump(1e-5), bump(1e-5 / np.sqrt(2))),
        (
            lambda a: 1 + exp(-(((a - 1) / 0.01) ** 2) / 2),
            WIDE,
            1 + bump(0.01),
            1 + 2 * bump(0.01) + bump(0.01 / 2**0.5),
        ),
        (lambda a: maximum(a, 0), WIDE, 10 / np.sqrt(2 * np.pi), 50),
        (lambda a: exp(a), Normal(loc=0, scale=4), np.exp(8), np.exp(32)),
        (lambda a: log(abs(a)), Cauchy(loc=0, scale=1), 0, np.pi**2 / 4),
        (lambda a: a / (1 - a), Beta(a=3, b=3), 1.5, 6),
        (lambda a: a, StudentT(df=2.5, loc=1, scale=1), 1, 6),
        (lambda a: 1 / a, Gamma(shape=1.5, rate=1), 2, np.nan),
        (lambda a: 1 / a, Gamma(shape=1, rate=11), np.nan, np.nan),
        (lambda a: a / (1 - a), Beta(a=3, b=1), np.nan, np.nan),
        (lambda a: 1 / (5 - a), Uniform(low=2, high=5), np.nan, np.nan),
        (lambda a: a, Cauchy(loc=0, scale=1), np.nan, np.nan),
        (lambda a: a, HalfCauchy(scale=1e-3), np.nan, np.nan),
        (lambda a: a, StudentT(df=2, loc=3, scale=1), 3, np.nan),
        (lambda a: exp(a), StudentT(df=30, loc=0, scale=0.1), np.nan, np.nan),
        (lambda a: exp(a), Gamma(shape=2, rate=1.5), 9, np.nan),
        (lambda a: 1 / a, Normal(loc=3, scale=1), np.nan, np.nan),
    ],
)
def test_moments_of_one_parameter(question, prior, mean, square, members):
    posterior = ask(question, prior, members=members)
    np.testing.assert_allclose(posterior.mean("r"), mean, rtol=1e-6, atol=1e-12 if mean else 1e-6)
    np.testing.assert_allclose(posterior.sd("r"), np.sqrt(square - mean**2), rtol=1e-6)


def test_a_zero_that_cancels_is_no_pole():
    wanted = integrate.quad(lambda a: special.exprel(a) * stats.norm.pdf(a), -12, 12)[0]
    assert ask(lambda a: expm1(a) / a, Normal(loc=0, scale=1)).mean("r") == pytest.approx(wanted, rel=1e-7)


def test_a_kink_or_a_jump_between_two_parameters_is_within_its_stated_error():
    first, second = stats.beta(101, 901), stats.beta(151, 851)
    for question, wanted in [
        (lambda a, b: maximum(a - b, 0), lambda x: first.sf(x) * second.cdf(x)),
        (lambda a, b: a > b, lambda x: first.sf(x) * second.pdf(x)),
    ]:
        posterior = ask(question, Beta(a=101, b=901), Beta(a=151, b=851))
        truth = integrate.quad(wanted, 0.05, 0.25, epsabs=0)[0]
        assert abs(posterior.mean("r") - truth) <= posterior.mcse("r") < 1e-3 * truth


def test_a_discrete_variable_that_switches_steeply():
    m = Model()
    m.sample("z", Bernoulli(p=sigmoid(300 * (m.sample("a", WIDE) - 3))))
    m.sample("b", WIDE)
    posterior = infer(m.build(), {}, Settings(backend="exact"))
    assert posterior.mean("z") == pytest.approx(special.ndtr(-0.3), abs=1e-5)
    assert posterior.pmf("z").probabilities[1] == pytest.approx(special.ndtr(-0.3), abs=1e-5)


def test_only_the_members_and_fits_without_a_mean_lose_it():
    m = Model()
    times = m.data("times")
    with m.plate("member"):
        m.report("wait", 1 / m.sample("rate", Gamma(shape=m.data("shape") * times, rate=1)))
    posterior = infer(m.build(), {"shape": [1, 5]}, Settings(), grid={"times": [1, 3]})
    np.testing.assert_allclose(posterior.mean("wait"), [[np.nan, 1 / 4], [1 / 2, 1 / 14]], rtol=1e-6)


@pytest.mark.ci
def test_a_mean_from_draws_is_missing_too_where_it_does_not_exist():
    m = Model()
    with m.plate("member", size=2):
        heavy, light = m.sample("heavy", Cauchy(loc=0, scale=1)), m.sample("light", Normal(loc=0, scale=1))
    posterior = infer(m.build(), {}, Settings(backend="exact"))
    assert np.isnan([posterior.mean(heavy[0] - heavy[1]), posterior.mean(light[0] / light[1])]).all()
    assert abs(posterior.mean(light[0] - light[1])) < 4 * posterior.mcse(light[0] - light[1])
