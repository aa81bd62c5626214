"""The regression of `model.stan`, in NumPyro."""

from typing import Any

import numpyro
import numpyro.distributions as dist


def model(x: Any, y: Any) -> None:
    alpha = numpyro.sample("alpha", dist.Normal(0, 10))
    beta = numpyro.sample("beta", dist.Normal(0, 2.5))
    sigma = numpyro.sample("sigma", dist.Exponential(0.5))
    numpyro.sample("y", dist.Normal(alpha + beta * x, sigma), obs=y)
