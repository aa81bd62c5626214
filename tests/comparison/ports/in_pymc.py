"""Models in PyMC. `fault` names the one slip that a port makes, if any."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms


def counts(x, group, count, G, fault=""):
    with pm.Model(coords={"groups": range(G)}) as model:
        intercept = pm.Cauchy("intercept", 0, 25.25 if fault == "heavy tail" else 25)
        slope = pm.Normal("slope", 0, tau=1e-6)
        precision = pm.Gamma("precision", mu=6, sigma=np.sqrt(12))
        phi = pm.Gamma("phi", 2, 10 if fault == "scale for rate" else 0.1)
        effect = pm.Normal("effect", 0, tau=precision, dims="groups")
        pm.Deterministic("spread", 1 / (precision if fault == "variance reported" else pt.sqrt(precision)))
        mean = pt.exp(intercept + slope * pm.Data("x", x) + effect[group - (fault == "index")])
        pm.NegativeBinomial("count", mu=mean, alpha=phi, observed=count)
    return model


def _components(fault):
    weight = pm.Dirichlet("weight", [2, 3, 4])
    centre = pm.Normal("centre", 0, 5, shape=3, transform=transforms.ordered, initval=[-1, 0, 1])
    sigma = pm.LogNormal("sigma", 0, 1)
    if fault == "jacobian":
        pm.Potential("jacobian", pt.log(sigma))
    return weight, centre, sigma


def mixture(value, fault=""):
    with pm.Model() as model:
        weight, centre, sigma = _components(fault)
        pm.NormalMixture("value", weight, centre, sigma=sigma, observed=value)
    return model


def mixture_with_labels(value):
    with pm.Model() as model:
        weight, centre, sigma = _components("")
        z = pm.Categorical("z", weight, shape=len(value))
        pm.Normal("value", pm.Deterministic("fitted", centre[z]), sigma, observed=value)
    return model


def limits(x, reading, success, fault=""):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 3)
        sigma = pm.HalfFlat("sigma") if fault == "no upper bound" else pm.Uniform("sigma", 0, 100)
        guess = pm.Beta("guess", 2, 8)
        lapse = pm.Uniform("lapse", 0, 1 - guess)
        if fault == "unnormalised":
            pm.Potential("width", pt.log(1 - guess))
        gain = pm.Exponential("gain", 0.5) if fault == "positive" else pm.Laplace("gain", 0, 2)
        pm.Truncated("reading", pm.Normal.dist(mu, sigma), lower=0, observed=reading)
        pm.Bernoulli("success", guess + (1 - guess - lapse) * pm.math.invlogit(gain * x), observed=success)
    return model


def logistic(x, success):
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, [10, 2.5])
        power = pm.HalfNormal("power", 1)
        pm.Bernoulli("success", logit_p=beta[0] + beta[1] * (x > 0) * abs(x) ** power, observed=success)
    return model


def ordinal(x, rating):
    with pm.Model() as model:
        slope = pm.Normal("slope", 0, 2)
        cuts = pm.Normal("cuts", 0, 3, shape=3, transform=transforms.ordered, initval=[-1, 0, 1])
        pm.OrderedLogistic("rating", eta=slope * x, cutpoints=cuts, observed=rating, compute_p=False)
    return model


def regression(x, y, fault=""):
    with pm.Model() as model:
        alpha = pm.Normal("alpha", 0, 10, shape=1)
        beta = pm.Normal("beta", 0, 2.5)
        noise = pm.Exponential("noise", scale=2)
        pm.Normal("y", alpha + beta * x, **{"tau" if fault == "precision" else "sigma": noise}, observed=y)
    return model
