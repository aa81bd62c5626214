"""Flat priors, truncation and censoring as a user meets them: fits, simulations and refusals."""

import numpy as np
import pytest
from scipy import integrate, stats

from crossbayes import Problem, Settings, infer, language, simulate
from crossbayes import math as cm
from crossbayes.agreement import agree, calibrate, select_targets
from crossbayes.errors import FitError, InputError, SpecError, UnsupportedError
from crossbayes.language import (
    Bernoulli,
    Binomial,
    Categorical,
    DiscreteUniform,
    Flat,
    Gamma,
    HalfFlat,
    Hypergeometric,
    Model,
    NegativeBinomial,
    Normal,
    OrderedLogit,
    Poisson,
)

EXACT = Settings(backend="exact")
Y = np.array([1.0, 2, 4, 3, 5, 2.5])


def model(likelihood, **priors):
    m = Model()
    parameters = [m.sample(name, prior) for name, prior in priors.items()]
    with m.plate("row"):
        m.observe("y", likelihood(*parameters))
    return m


def test_flat_priors_give_students_t():
    posterior = infer(model(lambda a, s: Normal(loc=a, scale=s), a=Flat(), s=HalfFlat()), {"y": Y}, EXACT)
    wanted = stats.t(len(Y) - 2, Y.mean(), np.sqrt(Y.var() / (len(Y) - 2)))
    assert posterior.quantile("a", 0.9) == pytest.approx(wanted.ppf(0.9), rel=1e-5)


def test_a_range_with_only_an_upper_end():
    posterior = infer(model(lambda a: Normal(loc=a, scale=1), a=Flat().at_most(2)), {"y": Y}, EXACT)
    wanted = stats.truncnorm(-np.inf, (2 - Y.mean()) * len(Y) ** 0.5, Y.mean(), len(Y) ** -0.5)
    assert posterior.mean("a") == pytest.approx(wanted.mean(), rel=1e-7)
    np.testing.assert_allclose(posterior.quantile("a", [0.1, 0.8]), wanted.ppf([0.1, 0.8]), rtol=1e-5)
    np.testing.assert_allclose(posterior.cdf("a", 1.9), wanted.cdf(1.9), rtol=1e-5)
    assert posterior.cdf("a", 3) == pytest.approx(1) and posterior.cdf("a", -50) == pytest.approx(0)


def test_a_censored_fit_in_the_shape():
    posterior = infer(model(lambda a: Gamma(shape=a, rate=1).censored(high=5), a=HalfFlat()), {"y": Y}, EXACT)

    def moment(power):
        return integrate.quad(
            lambda a: a**power * stats.gamma.pdf(Y[Y < 5], a).prod() * stats.gamma.sf(5, a), 0, 30, epsabs=0
        )[0]

    assert posterior.mean("a") == pytest.approx(moment(1) / moment(0), rel=1e-7)


@pytest.mark.parametrize(
    ("likelihood", "priors", "y"),
    [
        (lambda a: Bernoulli(logit=a), {"a": Flat()}, [1, 1, 1]),
        (lambda a: Bernoulli(logit=a), {"a": Flat().at_most(0)}, [0, 0, 0]),
        (lambda s: Normal(loc=0, scale=s), {"s": HalfFlat()}, [1]),
        (lambda a, b: Normal(loc=a + b, scale=1), {"a": Flat(), "b": Flat()}, Y),
        # These two level off hundreds of units of log density below their peaks.
        (lambda a: Bernoulli(p=0.02 + 0.96 * cm.sigmoid(a)), {"a": Flat()}, [0, 1] * 200),
        (lambda s: NegativeBinomial(mean=20, dispersion=s), {"s": HalfFlat()}, [0, 100, 3, 60] * 9),
    ],
)
def test_an_improper_posterior_gets_no_number(likelihood, priors, y):
    with pytest.raises(FitError, match="flat prior"):
        infer(model(likelihood, **priors), {"y": y}, EXACT)


def test_one_improper_member_is_enough():
    m = Model()
    with m.plate("person"):
        m.observe("y", Binomial(n=9, logit=m.sample("skill", Flat())))
    assert infer(m, {"y": [3, 6]}, EXACT).mean("skill").sum() == pytest.approx(0, abs=1e-7)
    with pytest.raises(FitError, match="improper, since skill"):
        infer(m, {"y": [3, 9]}, EXACT)


def test_a_flat_prior_is_simulated_only_if_it_is_fixed_or_bounded():
    m = model(lambda a, b: Normal(loc=a + b, scale=0.01), a=Flat().at_least(1), b=Flat().between(2, 3))
    with pytest.raises(UnsupportedError, match=r"a has a flat prior.*fixed="):
        simulate(m, {"row": 3})
    assert 9 < simulate(m, {"row": 3}, fixed={"a": 7}).data["y"].mean() < 10


def test_calibration_says_that_it_was_not_run():
    problem = Problem(model(lambda a: Normal(loc=a, scale=1), a=Flat()), {"y": Y})
    judgement = calibrate(problem, EXACT).judgement
    assert judgement.verdict == "inconclusive" and "not run, because a has a flat prior" in judgement.reason
    report = agree(problem, EXACT, targets=select_targets("exact"), simulations=20)
    assert not report.calibrations and any("a has a flat prior" in line for line in report.unchecked)


def drawn(distribution, **data):
    m = Model()
    with m.plate("copy", size=4000):
        m.observe("y", distribution(*map(m.data, data)))
    m.sample("unused", Normal(loc=0, scale=1))
    return simulate(m, data).data["y"]


@pytest.mark.parametrize(("low", "high"), [(50, np.inf), (-np.inf, -300), (40, 40.001)])
def test_draws_from_a_sliver_of_the_mass(low, high):
    values = drawn(lambda: Normal(loc=0, scale=1).between(low, high))
    assert stats.kstest(values, stats.truncnorm(low, high).cdf).pvalue > 1e-4


def test_counts_from_a_sliver_of_the_mass_with_bounds_by_row():
    least = np.tile([1, 400], 2000)
    values = drawn(lambda low: Poisson(rate=40).at_least(low), low=least)
    weights = np.exp(stats.poisson.logpmf(np.arange(400, 450), 40) - stats.poisson.logpmf(400, 40))
    assert stats.binomtest(int((values == 400).sum()), 2000, 1 / weights.sum()).pvalue > 1e-4
    assert (values >= least).all() and values[::2].mean() == pytest.approx(40, abs=0.6)


def test_censored_draws_pile_up_at_the_limits():
    values = drawn(lambda: Normal(loc=0, scale=1).censored(low=-1, high=2))
    assert (values.min(), values.max()) == (-1, 2)
    assert stats.binomtest(int((values == -1).sum()), len(values), stats.norm.cdf(-1)).pvalue > 1e-4


def test_a_limit_may_lie_beyond_all_that_a_latent_variable_allows():
    m = Model()
    m.observe("y", Binomial(n=m.sample("n", DiscreteUniform(low=0, high=5)), p=0.6).censored(low=2))
    n = np.arange(6)
    assert infer(m, {"y": 2}, EXACT).mean("n") == pytest.approx(np.average(n, weights=stats.binom.cdf(2, n, 0.6)))


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_logit_of_minus_infinity_rules_its_category_out(is_listed):
    m = Model()
    a, option = m.sample("a", Normal(loc=0, scale=1)), m.plate("option", size=3)
    with m.plate("row"):
        third = cm.log(m.data("is_offered"))
        along = a * (option.position == 0) + cm.where(option.position == 2, third, 0)
        m.observe("y", Categorical(logits=[a, 0, third] if is_listed else along))
    grid = np.linspace(-9, 9, 2001)
    wanted = np.average(grid, weights=stats.norm.pdf(grid) * np.exp(grid) / (np.exp(grid) + 1) / (np.exp(grid) + 2))
    assert infer(m, {"y": [0, 2], "is_offered": [0, 1]}, EXACT).mean("a") == pytest.approx(wanted)


def test_logits_in_the_data_may_be_extreme():
    assert (drawn(lambda x: Bernoulli(logit=x), x=np.tile([-900, 900], 2000)) == [0, 1] * 2000).all()


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (lambda a: Bernoulli(), "either p or logit"),
        (lambda a: Binomial(n=2, p=0.5, logit=a), "either p or logit"),
        (lambda a: Categorical(probs=[1, 2], logits=[a, 0]), "either probs or logits"),
        (lambda a: OrderedLogit(loc=a, cutpoints=[1, 0]), "step from each cutpoint"),
        (lambda a: OrderedLogit(loc=a, cutpoints=1), "must be a list"),
        (lambda a: Hypergeometric(population=5, successes=6, draws=2), "6 successes in a population of 5"),
        (lambda a: Normal(loc=a, scale=1).between(2, 1), "cannot range from 2 to 1"),
        (lambda a: Gamma(shape=2, rate=1).at_most(-1), "cannot range from 0 to -1"),
        (lambda a: Normal(loc=0, scale=a).at_least(0), "can be negative"),
        (lambda a: Normal(loc=0, scale=1).censored(high=a), "numbers or data"),
        (lambda a: Normal(loc=a, scale=1).censored(high=3).at_least(0), "truncate before censoring"),
        (lambda a: Poisson(rate=2).censored(high=2.5), "censored at a whole number"),
        (lambda a: Flat(), "only a prior"),
    ],
)
def test_faulty_lines(likelihood, message):
    with pytest.raises(SpecError, match=message):
        model(likelihood, a=Normal(loc=0, scale=1))


def test_a_latent_variable_cannot_be_censored():
    with pytest.raises(SpecError, match="only an observed variable"):
        Model().sample("x", Normal(loc=0, scale=1).censored(low=0))


def test_an_observation_beyond_its_limit_is_refused():
    with pytest.raises(InputError, match="y = 5 is impossible under censored Normal"):
        Problem(model(lambda a: Normal(loc=a, scale=1).censored(high=4), a=Flat()), {"y": Y})


def test_what_is_unsupported_is_refused_by_name():
    with pytest.raises(UnsupportedError, match="odeint: differential equations"):
        from crossbayes.math import odeint  # noqa: F401
    with pytest.raises(UnsupportedError, match=r"Wishart: .*LKJ"):
        _ = language.Wishart
    assert not hasattr(language, "Nromal")
