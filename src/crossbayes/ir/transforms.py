"""The map from the real line onto each parameter's range: the one that NumPyro, Stan and PyMC all use."""

from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ZERO, Expr
from crossbayes.ir.functions import exp, log, logit, sigmoid, softplus
from crossbayes.ir.spec import Site


def reverses(site: Site) -> bool:
    """Whether the parameter falls as its unconstrained value rises, as it does below an upper end alone."""
    low, high = site.scalar.support
    return is_finite(high) and not is_finite(low)


def constrain(site: Site, free: Expr) -> tuple[Expr, Expr]:
    """The parameter at the unconstrained value `free`, and the log of the Jacobian."""
    low, high = site.scalar.support
    if reverses(site):
        return high - exp(free), free
    if is_finite(high):
        return low + (high - low) * sigmoid(free), log(high - low) - softplus(free) - softplus(-free)
    return (low + exp(free), free) if is_finite(low) else (free, ZERO)


def unconstrain(site: Site, value: Expr) -> Expr:
    low, high = site.scalar.support
    if is_finite(high):
        return logit((value - low) / (high - low)) if is_finite(low) else log(high - value)
    return log(value - low) if is_finite(low) else value
