"""Each distribution beside its SciPy twin. No parameter is 1, so that a rate cannot pass for a scale."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from crossbayes import language as cb


class Family(NamedTuple):
    ours: Callable
    scipy: Callable
    parameters: dict
    varied: tuple = ()
    """The parameters that may be continuous variables."""


def listed(values, weights):
    return stats.rv_discrete(values=(values, np.divide(weights, np.sum(weights))))()


def kept(distribution, low, high):
    values = np.arange(low, high + 1)
    return listed(values, distribution.pmf(values))


def negative_binomial(mean, dispersion):
    return stats.nbinom(dispersion, dispersion / (dispersion + mean))


class Cut(NamedTuple):
    """A continuous distribution of SciPy's, truncated."""

    dist: object
    low: float
    high: float

    def support(self):
        return self.low, self.high

    def cdf(self, x):
        return (self.dist.cdf(x) - self.dist.cdf(self.low)) / (self.dist.cdf(self.high) - self.dist.cdf(self.low))

    def ppf(self, q):
        return self.dist.ppf(np.interp(q, [0, 1], self.dist.cdf(self.support())))

    def logpdf(self, x):
        return self.dist.logpdf(x) - np.log(self.dist.cdf(self.high) - self.dist.cdf(self.low))


def truncated(family, low, high):
    def scipy(**parameters):
        whole = family.scipy(**parameters)
        least, greatest = max(low, whole.support()[0]), min(high, whole.support()[1])
        return Cut(whole, least, greatest) if hasattr(whole.dist, "pdf") else kept(whole, least, min(greatest, 400))

    return family._replace(ours=lambda **parameters: family.ours(**parameters).between(low, high), scipy=scipy)


def ordinal(ours, noise):
    return varying(
        lambda loc, cut: ours(loc=loc, cutpoints=[-0.5, cut, 2]),
        lambda loc, cut: listed(range(4), np.diff(noise.cdf([-np.inf, -0.5, cut, 2, np.inf], loc))),
        loc=0.7,
        cut=0.9,
    )


def varying(ours, scipy, **parameters):
    return Family(ours, scipy, parameters, tuple(name for name, value in parameters.items() if type(value) is float))


CONTINUOUS = {
    "normal": varying(cb.Normal, stats.norm, loc=0.7, scale=1.8),
    "half_normal": varying(cb.HalfNormal, stats.halfnorm, scale=1.8),
    "lognormal": varying(cb.LogNormal, lambda loc, scale: stats.lognorm(scale, 0, np.exp(loc)), loc=0.7, scale=0.6),
    "cauchy": varying(cb.Cauchy, stats.cauchy, loc=0.7, scale=1.8),
    "half_cauchy": varying(cb.HalfCauchy, stats.halfcauchy, scale=1.8),
    "student_t": varying(cb.StudentT, stats.t, df=3.5, loc=0.7, scale=1.8),
    "exponential": varying(cb.Exponential, lambda rate: stats.expon(scale=1 / rate), rate=2.5),
    "gamma": varying(cb.Gamma, lambda shape, rate: stats.gamma(shape, scale=1 / rate), shape=3.2, rate=2.5),
    "beta": varying(cb.Beta, stats.beta, a=0.8, b=3.1),
    "uniform": varying(cb.Uniform, lambda low, high: stats.uniform(low, high - low), low=-2, high=3),
}
FINITE = {
    "bernoulli": varying(cb.Bernoulli, stats.bernoulli, p=0.3),
    "binomial": varying(cb.Binomial, stats.binom, n=6, p=0.3),
    "categorical": varying(
        lambda a, b: cb.Categorical(probs=[a, 0.2, b]), lambda a, b: listed([0, 1, 2], [a, 0.2, b]), a=0.3, b=1.4
    ),
    "discrete_uniform": varying(cb.DiscreteUniform, lambda low, high: stats.randint(low, high + 1), low=-2, high=3),
    "reciprocal": varying(
        cb.Reciprocal, lambda low, high: listed(np.arange(low, high + 1), 1 / np.arange(low, high + 1)), low=2, high=7
    ),
    "poisson_between": varying(
        lambda rate: cb.Poisson(rate=rate).between(2, 6), lambda rate: kept(stats.poisson(rate), 2, 6), rate=2.5
    ),
    "binomial_at_least": varying(
        lambda p: cb.Binomial(n=5, p=p).at_least(1), lambda p: kept(stats.binom(5, p), 1, 5), p=0.3
    ),
    "negative_binomial_at_most": varying(
        lambda mean: cb.NegativeBinomial(mean=mean, dispersion=1.7).at_most(4),
        lambda mean: kept(negative_binomial(mean, 1.7), 0, 4),
        mean=2.5,
    ),
}
ENDLESS = {
    "poisson": varying(cb.Poisson, lambda rate: stats.poisson(rate), rate=2.5),
    "negative_binomial": varying(cb.NegativeBinomial, negative_binomial, mean=4.2, dispersion=1.7),
    "poisson_at_least": varying(
        lambda rate: cb.Poisson(rate=rate).at_least(1), lambda rate: kept(stats.poisson(rate), 1, 60), rate=0.8
    ),
}

# No framework's own density is used for the rest.
MORE_CONTINUOUS = {
    "inverse_gamma": varying(
        cb.InverseGamma, lambda shape, scale: stats.invgamma(shape, 0, scale), shape=3.2, scale=2.5
    ),
    "weibull": varying(cb.Weibull, lambda shape, scale: stats.weibull_min(shape, 0, scale), shape=1.7, scale=2.5),
    "laplace": varying(cb.Laplace, stats.laplace, loc=0.7, scale=1.8),
    "logistic": varying(cb.Logistic, stats.logistic, loc=0.7, scale=1.8),
}
MORE_FINITE = {
    "bernoulli_logit": varying(cb.Bernoulli, lambda logit: stats.bernoulli(special.expit(logit)), logit=0.7),
    "binomial_logit": varying(cb.Binomial, lambda n, logit: stats.binom(n, special.expit(logit)), n=6, logit=0.7),
    "categorical_logits": varying(
        lambda a: cb.Categorical(logits=[a + 800, 800, 799]), lambda a: listed(range(3), np.exp([a, 0, -1])), a=0.3
    ),
    "beta_binomial": varying(cb.BetaBinomial, stats.betabinom, n=6, a=0.8, b=3.1),
    "hypergeometric": varying(
        cb.Hypergeometric, lambda **given: stats.hypergeom(*given.values()), population=12, successes=8, draws=6
    ),
    "ordered_logit": ordinal(cb.OrderedLogit, stats.logistic),
    "ordered_probit": ordinal(cb.OrderedProbit, stats.norm),
}
CUT_CONTINUOUS = {
    f"{name}_between": truncated(family, 0.3, 0.9 if name == "beta" else 2.1)
    for name, family in (CONTINUOUS | MORE_CONTINUOUS).items()
} | {
    "normal_at_most": truncated(CONTINUOUS["normal"], -np.inf, -1),
    "student_t_at_least": truncated(CONTINUOUS["student_t"], 0.7, np.inf),
}
CUT_DISCRETE = {
    "poisson_from_3": truncated(ENDLESS["poisson"], 3, np.inf),
    "negative_binomial_from_3": truncated(ENDLESS["negative_binomial"], 3, np.inf),
    "binomial_from_90": truncated(varying(cb.Binomial, stats.binom, n=300, p=0.3), 90, np.inf),
    **{f"{name}_from_3": truncated(FINITE[name], 3, np.inf) for name in ("reciprocal", "discrete_uniform")},
    **{
        f"{name}_2_to_3": truncated(MORE_FINITE[name], 2, 3)
        for name in ("beta_binomial", "hypergeometric", "ordered_probit")
    },
}
STANDARD = CONTINUOUS | FINITE | ENDLESS
DENSITIES = CONTINUOUS | MORE_CONTINUOUS | CUT_CONTINUOUS
FAMILIES = STANDARD | DENSITIES | MORE_FINITE | CUT_DISCRETE


def log_probability(distribution, x):
    return distribution.logpdf(x) if hasattr(distribution.dist, "pdf") else distribution.logpmf(x)
