"""The seven families written by hand in NumPyro."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.nn import log_sigmoid
from numpyro.distributions import constraints


def _linear_predictor(x):
    intercept = numpyro.sample("intercept", dist.Normal(0, 5))
    return intercept + x @ numpyro.sample("slope", dist.Normal(0, 2.5).expand([x.shape[1]]).to_event(1))


def _ordered_centres():
    centre = numpyro.sample("centre", dist.ImproperUniform(constraints.ordered_vector, (), (2,)))
    numpyro.factor("prior of centre", dist.Normal(0, 3).log_prob(centre).sum())
    return centre


def regression(x, y):
    numpyro.sample("y", dist.Normal(_linear_predictor(x), numpyro.sample("noise", dist.HalfNormal(2))), obs=y)


def glm(x, y):
    numpyro.sample("y", dist.Bernoulli(logits=_linear_predictor(x)), obs=y)


def multilevel(groups, group, x, y):
    """Not centred."""
    centre, slope = (numpyro.sample(name, dist.Normal(0, 5)) for name in ("centre", "slope"))
    spread, noise = (numpyro.sample(name, dist.HalfNormal(1)) for name in ("spread", "noise"))
    with numpyro.plate("groups", groups):
        level = numpyro.deterministic("level", centre + spread * numpyro.sample("standard", dist.Normal(0, 1)))
    numpyro.sample("y", dist.Normal(level[group] + slope * x, noise), obs=y)


def capture(visits, x, y):
    """Only the sites with no sighting need a sum, and the sightings at the others count through their total."""
    intercept, slope = (numpyro.sample(name, dist.Normal(0, 1.5)) for name in ("intercept", "slope"))
    detection = numpyro.sample("detection", dist.Beta(2, 2))
    log_odds, is_seen = intercept + slope * x, y > 0
    numpyro.sample("sightings", dist.Binomial(visits * is_seen.sum(), detection), obs=y.sum())
    absent_over_present = -log_odds[~is_seen]
    unseen = jnp.logaddexp(visits * jnp.log1p(-detection), absent_over_present)
    numpyro.factor("sites", log_sigmoid(log_odds).sum() + unseen.sum())


def mixture(y):
    centre, share = _ordered_centres(), numpyro.sample("share", dist.Beta(4, 4))
    width = numpyro.sample("width", dist.HalfNormal(1).expand([2]).to_event(1))
    first, second = (dist.Normal(centre[part], width[part]).log_prob(y) for part in range(2))
    numpyro.factor("y", jnp.logaddexp(jnp.log(share) + first, jnp.log1p(-share) + second).sum())


def markov(y):
    """The scaled forward algorithm, which keeps every exp and log outside the scan."""
    centre, noise = _ordered_centres(), numpyro.sample("noise", dist.HalfNormal(1))
    moves = numpyro.sample("moves", dist.Dirichlet(jnp.full((2, 2), 2.0)).to_event(1))
    emitted = dist.Normal(centre, noise).log_prob(y[:, None])
    peak = jax.lax.stop_gradient(emitted.max(axis=1, keepdims=True))

    def forward(belief, likelihood):
        joint = belief * likelihood
        return (joint / joint.sum()) @ moves, joint.sum()

    _, evidence = jax.lax.scan(forward, jnp.full(2, 0.5), jnp.exp(emitted - peak))
    numpyro.factor("y", jnp.log(evidence).sum() + peak.sum())


def series(y):
    centre, noise = numpyro.sample("centre", dist.Normal(0, 5)), numpyro.sample("noise", dist.HalfNormal(2))
    memory, gain = (numpyro.sample(name, dist.Uniform(0, 1)) for name in ("memory", "gain"))
    pushes = centre * (1 - memory) + gain * y
    _, levels = jax.lax.scan(lambda level, push: ((memory - gain) * level + push, level), centre, pushes)
    numpyro.sample("y", dist.Normal(levels, noise), obs=y)
