"""Forward-mode derivatives of expressions."""

from collections.abc import Mapping

from crossbayes.ir.expr import ZERO, Expr, as_expr, walk
from crossbayes.ir.functions import where
from crossbayes.ir.graph import rewrite
from crossbayes.ir.ops import Type


def derivative(root: Expr, tangents: Mapping[Expr, Expr]) -> Expr:
    """How fast `root` changes as each variable changes at the rate of its tangent."""
    root = rewrite(root, lambda expr: expr.op.expansion(*expr.args) if expr.op.expansion and expr.variables else expr)
    rates = dict(tangents)
    for expr in walk(root):
        if expr.type is Type.REAL and any(arg in rates for arg in expr.args):
            assert expr.op.derivative, f"{expr.op} has no derivative"
            rate = as_expr(expr.op.derivative(expr, [rates.get(arg) for arg in expr.args]))
            # A rate keeps all the axes of its value, so that sums count it as often.
            rates[expr] = rate if set(expr.axes) <= set(rate.axes) else where(expr == expr, rate, rate)
    return rates.get(root, ZERO)
