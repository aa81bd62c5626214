"""The pass that takes out of a linear recursion all that does not depend on its state.

before                                      after
s' = c + m * (s - c) + g * (y[t] - s)       s' = b[t] + a * s,      where a = m - g and b = c - m * c + g * y
"""

import numpy as np

from crossbayes.compiler.linear_form import line
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import alignment
from crossbayes.ir.expr import Expr, apply
from crossbayes.ir.graph import rewrite, substitute
from crossbayes.ir.kernels import Kernel, Signature
from crossbayes.ir.recursion import RECUR, recur
from crossbayes.ir.spec import Holds, Spec


def linear_steps(spec: Spec, holds: Holds) -> Spec:
    return spec.map(lambda root: rewrite(root, _shortened))


def step_line(node: Expr) -> tuple[Expr, Expr] | None:
    """The intercept and the slope of the step, if the node is a recursion that is linear in its one state."""
    if node.op is not RECUR or not node.variables or len((scope := node.attr.scope).states) != 1:
        return None
    if (parts := line(scope.updates[0], scope.states[0])) is None:
        return None
    operands = dict(zip(scope.operands, node.args[1:], strict=True))
    return substitute(parts[0], operands), substitute(parts[1], operands)


def _shortened(node: Expr) -> Expr:
    if (parts := step_line(node)) is None:
        return node
    scope = node.attr.scope
    (history,) = recur(scope.axis, node.args[:1], lambda s: [parts[0] + parts[1] * s], backwards=scope.backwards)
    return history if history.axes == node.axes else node


def by_doubling(node: Expr) -> Expr:
    """A linear recursion as NumPy runs it quickest. The powers of an explosive slope overflow sooner than the state."""
    if (parts := step_line(node)) is None:
        return node
    return apply(_DOUBLING, *node.args[:2], *parts, attr=(node.attr.scope.axis, node.attr.scope.backwards))


def _prefix_scan(signature: Signature) -> Kernel:
    """Hillis and Steele's: after each round, every member has taken in twice as many of those before it."""
    (axis, backwards), operands, result = signature
    dimension, way = result.index(axis), -1 if backwards else 1

    def scan(*args: Array) -> Array:
        full = np.broadcast_arrays(*(x[alignment(axes, result)] for x, axes in zip(args, operands, strict=True)))
        start, _, intercept, slope = (np.moveaxis(x, dimension, 0)[::way] for x in full)
        states, slopes = (np.concatenate([start[:1], x[:-1]]) for x in (intercept, slope))
        for reach in 2 ** np.arange((len(states) - 1).bit_length()):
            states[reach:] += slopes[reach:] * states[:-reach]
            slopes[reach:] *= slopes[:-reach]
        return np.moveaxis(states[::way], 0, dimension)

    return scan


_DOUBLING = ops.Operation("doubling", _prefix_scan, mixes=lambda attr: attr[:1])
"""Of the initial state, the position along the axis, the intercept and the slope."""
