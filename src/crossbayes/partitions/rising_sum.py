"""The form that the sum over the number of types takes, which the passes of this package look for."""

from typing import NamedTuple

from crossbayes.ir import ops
from crossbayes.ir.expr import ZERO, Expr
from crossbayes.ir.graph import terms
from crossbayes.ir.marginal import Marginal


class RisingSum(NamedTuple):
    """A summand of the form exp(log_weight(k)) / (k * scale)_length, where only `scale` has parameters.

    It falls with k for every scale, and no faster than k ** -length. That bounds its tails.
    """

    log_weight: Expr
    scale: Expr
    length: Expr


def rising_sum(marginal: Marginal) -> RisingSum | None:
    fixed = [term for term in terms(marginal.joint) if term.variables <= {marginal.variable}]
    varying = [-term for term in terms(marginal.joint) if not term.variables <= {marginal.variable}]
    if len(varying) != 1 or varying[0].op is not ops.LOG_RISING:
        return None
    base, length = varying[0].args
    scale = [factor for factor in base.args if marginal.variable not in factor.variables]
    if (
        len(scale) != 1
        or length.variables
        or not (base is marginal.variable * scale[0] or base is scale[0] * marginal.variable)
    ):
        return None
    return RisingSum(sum(fixed, ZERO), scale[0], length)
