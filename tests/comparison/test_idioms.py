"""The ways in which people write models, each of which could raise a false alarm or hide a fault."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pymc as pm
import pytensor
import pytest
from numpyro import sample
from numpyro.contrib.control_flow import scan

from crossbayes import Settings
from crossbayes.comparison import compare

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(1)
X = RNG.normal(size=300)
DATA = {
    "x": X,
    "age": 50 + 15 * X,
    "hit": RNG.binomial(1, 1 / (1 + np.exp(-X))),
    "y": RNG.standard_t(4, 300) + 2 * X,
    "time": RNG.weibull(1.5, 300).clip(max=1.5),
    "count": RNG.poisson(3, 300) * RNG.binomial(1, 0.7, 300),
    "series": RNG.normal(size=25).cumsum(),
}


def probit_by_probabilities(age, hit):
    a, b = sample("a", dist.Cauchy(0, 10)), sample("b", dist.Cauchy(0, 2.5))
    sample("hit", dist.Bernoulli(jax.scipy.stats.norm.cdf(a + b * age)), obs=hit)


def probit_by_logs(age, hit):
    with pm.Model() as model:
        eta = pm.Cauchy("a", 0, 10) + pm.Cauchy("b", 0, 2.5) * age
        pm.Potential("likelihood", pm.logcdf(pm.Normal.dist(), (2 * hit - 1) * eta).sum())
    return model


def robust_numpyro(x, y):
    nu, sigma = sample("nu", dist.Gamma(2, 0.1)), sample("sigma", dist.HalfCauchy(5))
    sample("y", dist.StudentT(nu, sample("b", dist.Normal(0, 100)) * x, sigma), obs=y)


def robust_pymc(x, y):
    with pm.Model() as model:
        nu, sigma = pm.Gamma("nu", 2, 0.1), pm.HalfStudentT("sigma", nu=1, sigma=5)
        pm.StudentT("y", nu=nu, mu=pm.Normal("b", 0, 100) * x, lam=sigma**-2, observed=y)
    return model


def survival_numpyro(time):
    shape, scale = sample("shape", dist.Gamma(0.001, 0.001)), sample("scale", dist.LogNormal(0, 2))
    with numpyro.handlers.mask(mask=time < 1.5):
        sample("time", dist.Weibull(scale, shape), obs=time)
    numpyro.factor("censored", -(time == 1.5).sum() * (1.5 / scale) ** shape)


def survival_pymc(time, shape_of_prior=0.001):
    with pm.Model() as model:
        shape, scale = pm.Gamma("shape", shape_of_prior, 0.001), pm.LogNormal("scale", 0, 2)
        pm.Censored("time", pm.Weibull.dist(shape, scale), lower=None, upper=1.5, observed=time)
    return model


def inflated_numpyro(count):
    psi, rate = sample("psi", dist.Beta(1, 1)), sample("rate", dist.Exponential(0.3))
    sample("count", dist.ZeroInflatedPoisson(1 - psi, rate), obs=count)


def inflated_pymc(count, is_flipped=False):
    with pm.Model() as model:
        psi, rate = pm.Uniform("psi"), pm.Exponential("rate", 0.3)
        pm.ZeroInflatedPoisson("count", 1 - psi if is_flipped else psi, rate, observed=count)
    return model


def states_by_scan(series):
    rho, sigma = sample("rho", dist.Uniform(-1, 1)), sample("sigma", dist.HalfNormal(1))

    def step(last, seen):
        state = sample("state", dist.Normal(rho * last, sigma))
        sample("seen", dist.Normal(state, 0.5), obs=seen)
        return state, None

    scan(step, 0.0, jnp.asarray(series))


def states_at_once(series):
    with pm.Model() as model:
        rho, sigma = pm.Uniform("rho", -1, 1), pm.HalfNormal("sigma", 1)
        state = pm.AR("state", [rho], sigma=sigma, init_dist=pm.Normal.dist(0, sigma), shape=len(series))
        pm.Normal("seen", state, 0.5, observed=series)
    return model


def process_numpyro(series):
    length, height = sample("length", dist.InverseGamma(5, 5)), sample("height", dist.HalfNormal(2))
    t = jnp.arange(len(series))
    kernel = height**2 * jnp.exp(-0.5 * ((t[:, None] - t) / length) ** 2) + 0.01 * jnp.eye(len(t))
    sample("series", dist.MultivariateNormal(0, kernel), obs=series)


def process_pymc(series):
    with pm.Model() as model:
        length, height = pm.InverseGamma("length", 5, 5), pm.HalfNormal("height", 2)
        process = pm.gp.Marginal(cov_func=height**2 * pm.gp.cov.ExpQuad(1, length))
        process.marginal_likelihood("series", np.arange(25.0)[:, None], series, sigma=0.1, jitter=0)
    return model


def unknown_total(count, rate_of_prior=20):
    with pm.Model() as model:
        pm.Binomial("count", pm.Poisson("total", rate_of_prior), pm.Beta("p", 2, 2), observed=count)
    return model


def in_single_precision(x, y):
    nu, sigma = sample("nu", dist.Gamma(2, 0.1)), sample("sigma", dist.HalfCauchy(5))
    sample("y", dist.StudentT(nu, sample("b", dist.Normal(0, 100)) * x.astype("float32"), sigma), obs=y)


def contrasts_numpyro(y):
    """The data pin the effects down to a thousandth of their size."""
    sample(
        "y",
        dist.Normal(sample("effect", dist.ZeroSumNormal(100, (3,))), 0.1),
        obs=y.reshape(-1, 3) / 20 + [-30, 10, 20],
    )


def contrasts_pymc(y):
    with pm.Model() as model:
        pm.Normal("y", pm.ZeroSumNormal("effect", 100, shape=3), 0.1, observed=y.reshape(-1, 3) / 20 + [-30, 10, 20])
    return model


def changed(function, **arguments):
    def model(**data):
        return function(**{name: data[name] for name in function.__code__.co_varnames[:1]}, **arguments)

    return model


@pytest.mark.parametrize(
    ("first", "second", "involved"),
    [
        (probit_by_probabilities, probit_by_logs, []),
        (robust_numpyro, robust_pymc, []),
        (robust_numpyro, in_single_precision, []),
        (survival_numpyro, survival_pymc, []),
        (survival_numpyro, changed(survival_pymc, shape_of_prior=0.00101), ["shape"]),
        (inflated_numpyro, inflated_pymc, []),
        (inflated_numpyro, changed(inflated_pymc, is_flipped=True), ["psi", "rate"]),
        (states_by_scan, states_at_once, []),
        (process_numpyro, process_pymc, []),
        (contrasts_numpyro, contrasts_pymc, []),
        (unknown_total, unknown_total, []),
        (unknown_total, changed(unknown_total, rate_of_prior=20.2), ["total"]),
    ],
    ids=lambda value: getattr(value, "__name__", None) or " ".join(value),
)
def test_only_true_differences_are_found(first, second, involved):
    found = compare(first, second, data=DATA, settings=Settings())
    assert found.differing == involved and found.verdict == ("disagree" if involved else "agree"), found


def test_a_model_built_with_pytensors_defaults_is_left_as_it_was():
    policy, model = pytensor.config.cast_policy, inflated_pymc(DATA["count"])
    assert compare(model, inflated_numpyro, data=DATA).verdict == "agree"
    assert pytensor.config.cast_policy == policy and not jax.config.jax_enable_x64
