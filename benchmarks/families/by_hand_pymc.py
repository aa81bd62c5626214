"""The seven families written by hand in PyMC, with the checks of bounds turned off."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad


def _linear_predictor(x):
    return pm.Normal("intercept", 0, 5) + pt.dot(x, pm.Normal("slope", 0, 2.5, shape=x.shape[1]))


def _ordered_centres():
    return pm.Normal("centre", 0, 3, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])


def regression(x, y):
    with pm.Model(check_bounds=False) as model:
        pm.Normal("y", _linear_predictor(x), pm.HalfNormal("noise", 2), observed=y)
    return model


def glm(x, y):
    with pm.Model(check_bounds=False) as model:
        pm.Bernoulli("y", logit_p=_linear_predictor(x), observed=y)
    return model


def multilevel(groups, group, x, y):
    """Not centred."""
    with pm.Model(check_bounds=False) as model:
        centre, slope = (pm.Normal(name, 0, 5) for name in ("centre", "slope"))
        spread, noise = (pm.HalfNormal(name, 1) for name in ("spread", "noise"))
        level = pm.Deterministic("level", centre + spread * pm.Normal("standard", 0, 1, shape=groups))
        pm.Normal("y", level[group] + slope * x, noise, observed=y)
    return model


def capture(visits, x, y):
    """Only the sites with no sighting need a sum, and the sightings at the others count through their total."""
    is_seen = y > 0
    with pm.Model(check_bounds=False) as model:
        intercept, slope = (pm.Normal(name, 0, 1.5) for name in ("intercept", "slope"))
        detection = pm.Beta("detection", 2, 2)
        pm.Binomial("sightings", visits * is_seen.sum(), detection, observed=y.sum())
        pm.Potential("present", -pt.softplus(-intercept - slope * x).sum())
        absent_over_present = -intercept - slope * x[~is_seen]
        pm.Potential("unseen", pt.logaddexp(visits * pt.log1p(-detection), absent_over_present).sum())
    return model


def mixture(y):
    with pm.Model(check_bounds=False) as model:
        centre, width, share = _ordered_centres(), pm.HalfNormal("width", 1, shape=2), pm.Beta("share", 4, 4)
        first, second = (pm.logp(pm.Normal.dist(centre[part], width[part]), y) for part in range(2))
        pm.Potential("y", pt.logaddexp(pt.log(share) + first, pt.log1p(-share) + second).sum())
    return model


def markov(y):
    """The scaled forward algorithm, which keeps every exp and log outside the scan."""

    def forward(likelihood, belief, moves):
        joint = belief * likelihood
        return (joint / joint.sum()) @ moves, joint.sum()

    with pm.Model(check_bounds=False) as model:
        centre, noise = _ordered_centres(), pm.HalfNormal("noise", 1)
        moves = pm.Dirichlet("moves", np.full((2, 2), 2.0))
        emitted = pm.logp(pm.Normal.dist(centre, noise), y[:, None])
        peak = disconnected_grad(emitted.max(axis=1, keepdims=True))
        _, evidence = pytensor.scan(
            forward, pt.exp(emitted - peak), [np.full(2, 0.5), None], moves, return_updates=False
        )
        pm.Potential("y", pt.log(evidence).sum() + peak.sum())
    return model


def series(y):
    with pm.Model(check_bounds=False) as model:
        centre, noise = pm.Normal("centre", 0, 5), pm.HalfNormal("noise", 2)
        memory, gain = (pm.Uniform(name, 0, 1) for name in ("memory", "gain"))
        pushes = centre * (1 - memory) + gain * y[:-1]
        later = pytensor.scan(
            lambda push, level, decay: decay * level + push, pushes, centre, memory - gain, return_updates=False
        )
        pm.Normal("y", pt.concatenate([centre[None], later]), noise, observed=y)
    return model
