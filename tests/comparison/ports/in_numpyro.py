"""Models in NumPyro. `fault` names the one slip that a port makes, if any."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro import sample
from numpyro.distributions import constraints

CONCENTRATION = jnp.array([0.2, 0.3, 0.4]) * 10  # not whole numbers in single precision


def counts(x, group, count, G, fault=""):
    intercept = sample("intercept", dist.StudentT(1, 0, 25))
    slope = sample("slope", dist.Normal(0, 1010 if fault == "vague prior" else 1000))
    precision = sample("precision", (dist.InverseGamma if fault == "inverse gamma" else dist.Gamma)(3, 0.5))
    phi = sample("phi", dist.Gamma(2, 0.1))
    spread = numpyro.deterministic("spread", precision**-0.5)
    with numpyro.plate("groups", G):
        effect = sample("effect", dist.Normal(0, spread))
    numpyro.deterministic("ratio", jnp.exp(slope))
    mean = jnp.exp(intercept + slope * x + effect[group])
    sample("count", dist.NegativeBinomial2(mean, 1 / phi if fault == "other dispersion" else phi), obs=count)


def mixture(value, fault=""):
    weight = sample("weight", dist.Dirichlet(CONCENTRATION[::-1] if fault == "concentration" else CONCENTRATION))
    order = constraints.real_vector if fault == "unordered" else constraints.ordered_vector
    centre = sample("centre", dist.ImproperUniform(order, (), (3,)))
    numpyro.factor("centre prior", dist.Normal(0, 5).log_prob(centre).sum())
    sigma = sample("sigma", dist.LogNormal(0, 1))
    with numpyro.plate("cases", len(value)):
        z = sample("z", dist.Categorical(weight), infer={"enumerate": "parallel"})
        sample("value", dist.Normal(centre[z], sigma), obs=value)


def correlated(rows, fault=""):
    factor = sample("factor", dist.LKJCholesky(3, 2.02 if fault == "concentration" else 2))
    scale = sample("scale", dist.FoldedDistribution(dist.StudentT(4, 0, 2)).expand([3]).to_event(1))
    shift = sample("shift", dist.Normal(0, 3).expand([3]) if fault == "free sum" else dist.ZeroSumNormal(3, (3,)))
    numpyro.deterministic("correlation", factor.T @ factor if fault == "transposed" else factor @ factor.T)
    sample("rows", dist.MultivariateNormal(shift, scale_tril=scale[:, None] * factor), obs=rows)


def limits(x, reading, success, fault=""):
    mu = sample("mu", dist.Normal(0, 3))
    sigma = sample("sigma", dist.Uniform(0, 101 if fault == "upper bound" else 100))
    guess = sample("guess", dist.Beta(2, 8))
    lapse = sample("lapse", dist.Uniform(0, 1 - guess))
    gain = sample("gain", dist.Laplace(0, 2))
    noise = dist.Normal(mu, sigma) if fault == "no truncation" else dist.TruncatedNormal(mu, sigma, low=0)
    sample("reading", noise, obs=reading)
    sample("success", dist.Bernoulli(guess + (1 - guess - lapse) * jax.nn.sigmoid(gain * x)), obs=success)


def logistic(x, success, fault=""):
    """Through probabilities, which round to 1 far from the posterior."""
    beta = sample("beta", dist.Normal(0, jnp.array([10, 2.525 if fault == "one member" else 2.5])))
    power = sample("power", dist.HalfNormal(1))
    dose = jnp.where(x > 0, x**power, 0) if fault == "nan gradient" else jnp.where(x > 0, abs(x) ** power, 0)
    sample("success", dist.Bernoulli(probs=1 / (1 + jnp.exp(-beta[0] - beta[1] * dose))), obs=success)


def ordinal(x, rating, fault=""):
    slope = sample("slope", dist.Normal(0, 2))
    if fault == "prior on the steps":
        cuts = sample(
            "cuts", dist.TransformedDistribution(dist.Normal(0, 3).expand([3]), dist.transforms.OrderedTransform())
        )
    else:
        cuts = sample("cuts", dist.ImproperUniform(constraints.ordered_vector, (), (3,)))
        sample("cuts prior", dist.Normal(0, 3).expand([3]), obs=cuts)
    sample("rating", dist.OrderedLogistic(slope * x, cuts), obs=rating)


def groups(group, score, G, fault=""):
    mu = sample("mu", dist.Normal(0, 0.2 if fault == "precision" else 5))
    tau = sample("tau", dist.LogNormal(0, 0.5))
    with numpyro.plate("groups", G):
        theta = sample("theta", dist.Normal(mu, tau))
    sample("score", dist.Normal(theta[group], 2), obs=score)


def correlations(rows):
    factor = sample("factor", dist.LKJCholesky(3, 2, sample_method="cvine"))
    correlation = numpyro.deterministic("correlation", factor @ factor.T)
    sample("rows", dist.MultivariateNormal(jnp.zeros(3), correlation), obs=rows)
