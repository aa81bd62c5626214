"""The regression of `model.stan` in PyMC, ported rightly and wrongly."""

from typing import Any

import pymc as pm


def build(x: Any, y: Any) -> Any:
    with pm.Model() as model:
        alpha = pm.Normal("alpha", 0, 10)
        beta = pm.Normal("beta", 0, 2.5)
        sigma = pm.Exponential("sigma", 0.5)
        pm.Normal("y", alpha + beta * x, sigma, observed=y)
    return model


def with_a_slip(x: Any, y: Any) -> Any:
    """The prior of `beta` takes its standard deviation for a precision."""
    with pm.Model() as model:
        alpha = pm.Normal("alpha", 0, 10)
        beta = pm.Normal("beta", 0, tau=2.5)
        sigma = pm.Exponential("sigma", 0.5)
        pm.Normal("y", alpha + beta * x, sigma, observed=y)
    return model
