"""The pass that takes out of a linear recursion all that does not depend on its state.

before                                      after
s' = c + m * (s - c) + g * (y[t] - s)       s' = b[t] + a * s,      where a = m - g and b = c - m * c + g * y
"""

from crossbayes.compiler.linear_form import line
from crossbayes.ir.expr import Expr
from crossbayes.ir.graph import rewrite, substitute
from crossbayes.ir.recursion import RECUR, recur
from crossbayes.ir.spec import Holds, Spec


def linear_steps(spec: Spec, holds: Holds) -> Spec:
    return spec.map(lambda root: rewrite(root, _shortened))


def _shortened(node: Expr) -> Expr:
    if node.op is not RECUR or not node.variables or len((scope := node.attr.scope).states) != 1:
        return node
    if (parts := line(scope.updates[0], scope.states[0])) is None:
        return node
    start, *operands = node.args
    intercept, slope = (substitute(part, dict(zip(scope.operands, operands, strict=True))) for part in parts)
    (history,) = recur(scope.axis, [start], lambda state: [intercept + slope * state], backwards=scope.backwards)
    return history if history.axes == node.axes else node
