"""The functions that combine the members of a plate."""

from crossbayes.errors import SpecError
from crossbayes.ir import ops
from crossbayes.ir.axes import Axis
from crossbayes.ir.expr import Expr, Operand, as_expr
from crossbayes.ir.functions import cumulative_sum, exp, reduce, spread
from crossbayes.language.plates import Plate


def logsumexp(values: Operand, plate: Plate) -> Expr:
    """log(total(exp(values), plate)), without overflow."""
    axis = _axis("logsumexp", plate)
    return reduce(ops.LOGSUMEXP, axis, spread(as_expr(values), [axis]))


def softmax(values: Operand, plate: Plate) -> Expr:
    """exp(values), scaled to add up to 1 over the plate."""
    return exp(spread(as_expr(values), [_axis("softmax", plate)]) - logsumexp(values, plate))


def cumsum(values: Operand, plate: Plate) -> Expr:
    """For each member of the plate, the total up to and including it."""
    return cumulative_sum(values, _axis("cumsum", plate))


def _axis(function: str, plate: Plate) -> Axis:
    if not isinstance(plate, Plate):
        raise SpecError(f"write {function}(values, plate), where plate = m.plate(...)")
    return plate.axis
