"""Ports that use each framework's conveniences, as its users do."""

from functools import partial
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pymc as pm
import pytest
from jax.scipy.special import gammainc, log_ndtr
from numpyro import deterministic, handlers, plate, sample
from numpyro.infer.reparam import LocScaleReparam

from crossbayes import Settings
from crossbayes.comparison import compare

pytestmark = pytest.mark.slow

STAN = Path(__file__).with_name("ports") / "clinics.stan"
RNG = np.random.default_rng(2)
CLINIC, ARM = np.arange(48) % 6, np.arange(48) // 16
LEVEL = RNG.normal(2, 1, 6)[CLINIC]
X = RNG.normal(size=48)
DATA = {
    **{"N": 48, "J": 6, "K": 3, "clinic": CLINIC + 1, "arm": ARM + 1, "cap": 3.5},
    "baseline": abs(RNG.normal(LEVEL, 1)),
    "outcome": RNG.normal(LEVEL + ARM - 1, 1).clip(max=3.5),
    "x": X,
    "gappy": np.where(np.arange(48) % 12, RNG.normal(1 + X, 0.5), np.nan),
    "weight": RNG.uniform(0.5, 2, 48),
    "sightings": [9, 12, 7, 10],
}


def clinics_numpyro(N, J, K, clinic, arm, baseline, cap, outcome=None, slip=""):
    mu, tau = sample("mu", dist.Normal(2, 3)), sample("tau", dist.FoldedDistribution(dist.StudentT(3, 0, 2)))
    spread, sigma = sample("spread", dist.Exponential(1)), sample("sigma", dist.TruncatedNormal(1, 0.5, low=0))
    with plate("clinics", J):
        level = sample("level", dist.Normal(mu, tau))
    contrast = sample("contrast", dist.ZeroSumNormal(spread, (K,)))
    deterministic("share", tau**2 / (tau**2 + sigma**2))
    with plate("patients", N):
        expected = deterministic("expected", level[clinic - 1] + contrast[arm - 1])
        sample("baseline", dist.TruncatedNormal(level[clinic - 1], sigma, low=0), obs=baseline)
        sample("outcome", dist.Normal(expected, sigma).mask(slip == "no mask" or outcome < cap), obs=outcome)
        with handlers.mask(mask=outcome >= cap):
            numpyro.factor("censored", log_ndtr((expected - cap) / sigma))


def clinics_pymc(J, K, clinic, arm, baseline, cap, outcome, slip=""):
    coords = {"clinic": list("ABCDEF")[:J], "arm": range(K), "patient": range(len(outcome))}
    with pm.Model(coords=coords) as model:
        at = pm.Data("clinic_index", clinic - 1, dims="patient")
        given = pm.Data("arm_index", arm - 1, dims="patient")
        seen = pm.Data("seen", outcome, dims="patient")
        mu, tau = pm.Normal("mu", 2, 3), pm.HalfStudentT("tau", nu=3, sigma=2)
        spread, sigma = pm.Exponential("spread", 1), pm.TruncatedNormal("sigma", mu=1, sigma=0.5, lower=0)
        level = pm.Normal("level", mu, tau, dims="clinic")
        contrast = pm.ZeroSumNormal("contrast", sigma=spread, dims="arm")
        if slip == "degrees of freedom":
            pm.Potential("one more", -pm.math.log(spread))
        pm.Deterministic("share", tau / (tau + sigma) if slip == "share" else tau**2 / (tau**2 + sigma**2))
        expected = pm.Deterministic("expected", level[at] + contrast[given], dims="patient")
        pm.Truncated("baseline", pm.Normal.dist(level[at], sigma), lower=0, observed=baseline, dims="patient")
        pm.Censored("outcome", pm.Normal.dist(expected, sigma), lower=None, upper=cap, observed=seen, dims="patient")
    return model


def gaps_numpyro(x, gappy):
    a, b, sigma = sample("a", dist.Normal(0, 5)), sample("b", dist.Normal(0, 5)), sample("sigma", dist.HalfNormal(1))
    absent = np.flatnonzero(np.isnan(gappy))
    filled = sample("y_unobserved", dist.Normal(0, 1).expand([len(absent)]).mask(False))
    sample("seen", dist.Normal(a + b * x, sigma), obs=jnp.asarray(gappy).at[absent].set(filled))


def gaps_pymc(x, gappy):
    with pm.Model() as model, pytest.warns(pm.ImputationWarning):
        pm.Normal("y", pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x, pm.HalfNormal("sigma", 1), observed=gappy)
    return model


def weighted_numpyro(baseline, weight):
    floor = sample("floor", dist.Uniform(-2, 0))
    centre = sample("centre", dist.TruncatedNormal(1, 2, low=floor, high=5))
    with plate("rows", len(baseline)), handlers.scale(scale=weight):
        sample("baseline", dist.Gumbel(centre, 1 - floor), obs=baseline)


def weighted_pymc(baseline, weight):
    with pm.Model() as model:
        floor = pm.Uniform("floor", -2, 0)
        centre = pm.TruncatedNormal("centre", mu=1, sigma=2, lower=floor, upper=5)
        pm.Potential("weighted", pm.Data("weight", weight) * pm.logp(pm.Gumbel.dist(centre, 1 - floor), baseline))
    return model


def in_order_numpyro(baseline):
    low = sample("low", dist.Normal(0, 2))
    high = sample("high", dist.ImproperUniform(dist.constraints.greater_than(low), (), ()))
    numpyro.factor("prior", dist.Normal(3, 2).log_prob(high))
    sample("baseline", dist.Normal((low + high) / 2, sample("sigma", dist.HalfNormal(2))), obs=baseline)


def in_order_pymc(baseline, slip=""):
    with pm.Model() as model:
        low, high = pm.Normal("low", 0, 2), pm.Normal("high", 3, 2)
        if slip != "no order":
            pm.Potential("in order", pm.math.switch(high > low, 0, -np.inf))
        pm.Normal("baseline", (low + high) / 2, pm.HalfNormal("sigma", 2, default_transform=None), observed=baseline)
    return model


def table_numpyro(outcome, x):
    cells = sample("cells", dist.ZeroSumNormal(sample("spread", dist.HalfNormal(1)), (3, 4)))
    sample("outcome", dist.Normal(cells, 1), obs=outcome.reshape(4, 3, 4))
    sample("angle", dist.VonMises(sample("heading", dist.VonMises(0, 0.5)), 2), obs=np.arctan(x))


def table_pymc(outcome, x):
    with pm.Model(coords={"row": range(3), "column": range(4)}) as model:
        cells = pm.ZeroSumNormal("cells", pm.HalfNormal("spread", 1), dims=("row", "column"), n_zerosum_axes=2)
        pm.Normal("outcome", cells, 1, observed=outcome.reshape(4, 3, 4))
        pm.VonMises("angle", pm.VonMises("heading", 0, 0.5), 2, observed=np.arctan(x))
    return model


def capped_numpyro(sightings):
    walk = sample("walk", dist.GaussianRandomWalk(sample("step", dist.LogNormal(-1, 0.5)), len(sightings)))
    counts = dist.Poisson(10 * jnp.exp(walk))
    with handlers.mask(mask=sightings < 10):
        sample("sightings", counts, obs=sightings)
    numpyro.factor("ten or more", jnp.where(sightings < 10, 0, jnp.log(gammainc(10, counts.rate))))


def capped_pymc(sightings):
    with pm.Model() as model:
        step = pm.LogNormal("step", -1, 0.5)
        walk = pm.GaussianRandomWalk("walk", sigma=step, init_dist=pm.Normal.dist(0, step), shape=len(sightings))
        counts = pm.Poisson.dist(10 * pm.math.exp(walk))
        pm.Censored("sightings", counts, lower=None, upper=10, observed=np.minimum(sightings, 10))
    return model


def limited_numpyro(weight):
    shape, rate = sample("shape", dist.LogNormal(2, 0.5)), sample("rate", dist.LogNormal(2, 0.5))
    sample("weight", dist.Gamma(shape, rate), obs=weight)
    numpyro.factor("truncation", -len(weight) * jnp.log(gammainc(shape, 2 * rate)))


def limited_pymc(weight):
    with pm.Model() as model:
        whole = pm.Gamma.dist(pm.LogNormal("shape", 2, 0.5), pm.LogNormal("rate", 2, 0.5))
        pm.Truncated("weight", whole, upper=2, observed=weight)
    return model


def thinned_numpyro(sightings):
    sample("sightings", dist.Poisson(20 * sample("p", dist.Beta(2, 2))), obs=sightings)


def thinned_pymc(sightings, slip=""):
    """pymc-extras cannot sum out a Poisson."""
    with pm.Model() as model:
        present = pm.Poisson("present", 26 if slip else 20, shape=len(sightings))
        pm.Binomial("sightings", present, pm.Beta("p", 2, 2), observed=sightings)
    return model


def decentred(centered):
    def model(N, J, K, clinic, arm, baseline, cap, outcome):
        with handlers.reparam(config={"level": LocScaleReparam(centered)}):
            clinics_numpyro(N, J, K, clinic, arm, baseline, cap, outcome)

    return model


CASES = {
    "stan and numpyro": (STAN, clinics_numpyro, ""),
    "stan and pymc": (STAN, clinics_pymc, ""),
    "numpyro and pymc": (clinics_numpyro, clinics_pymc, ""),
    "no mask": (STAN, partial(clinics_numpyro, slip="no mask"), "contrast level sigma"),
    "degrees of freedom": (STAN, partial(clinics_pymc, slip="degrees of freedom"), "spread"),
    "share": (STAN, partial(clinics_pymc, slip="share"), "share"),
    "decentred": (STAN, decentred(0), ""),
    "centring left to learn": (STAN, decentred(None), ""),
    "imputed": (gaps_numpyro, gaps_pymc, ""),
    "weighted": (weighted_numpyro, weighted_pymc, ""),
    "order by a potential": (in_order_numpyro, in_order_pymc, ""),
    "no order": (in_order_numpyro, partial(in_order_pymc, slip="no order"), "high low"),
    "two zero sums and an angle": (table_numpyro, table_pymc, ""),
    "a truncated gamma": (limited_numpyro, limited_pymc, ""),
    "censored counts": (capped_numpyro, capped_pymc, ""),
    "a count that stays": (thinned_numpyro, thinned_pymc, ""),
    "a count that stays, with another prior": (thinned_numpyro, partial(thinned_pymc, slip="rate"), "p"),
}


@pytest.mark.parametrize("case", CASES)
def test_only_true_differences_are_found(case):
    first, second, involved = CASES[case]
    found = compare(first, second, data=DATA, settings=Settings())
    assert sorted(found.differing) == involved.split(), found
    assert found.verdict == ("disagree" if involved else "agree"), found
