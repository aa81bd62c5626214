"""The pass that keeps a zero or an infinity in the data from turning a gradient into NaN.

    before          after
    x ** h          where(x != 0, where(x != 0, x, 1) ** h, x ** constant(h))

The chain rule multiplies 0 by infinity at such a point, even in a branch that `where` does not take. So the operation
is differentiated on harmless operands there, and its value comes from a copy that has no gradient.
"""

from math import prod

from crossbayes.compiler.ranges import Ranges
from crossbayes.ir import ops
from crossbayes.ir.domains import REAL, is_whole
from crossbayes.ir.expr import ONE, Expr, apply, walk
from crossbayes.ir.functions import where
from crossbayes.ir.ops import Type
from crossbayes.ir.spec import Holds, Spec

_PASS_GRADIENTS_ON = (ops.ADD, ops.SUB, ops.NEG, ops.WHERE, ops.TAKE, ops.SUM, ops.NAMED, ops.LOGADDEXP, ops.LOGSUMEXP)
"""Their derivatives stay finite where an operand does not."""
_SHIFT = 2.0**200


def guard_gradients(spec: Spec, holds: Holds) -> Spec:
    """Returns the same spec where nothing needs a guard, which is usual."""
    guard = _Guard(Ranges(spec, holds))
    guarded = spec.map(guard)
    return guarded if guard.is_needed else spec


class _Guard:
    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._done: dict[Expr, Expr] = {}
        self._not_finite: set[Expr] = set()
        """The nodes that may be infinite or NaN."""
        self.is_needed = False

    def __call__(self, root: Expr) -> Expr:
        for node in walk(root, descend=lambda node: node.variables and node not in self._done):
            if node not in self._done:
                self._done[node] = self._guarded(node)
        return self._done[root]

    def _guarded(self, node: Expr) -> Expr:
        ranges = self._ranges
        if not (node.variables and node.args):
            if ranges.may_be_infinite(node):
                self._not_finite.add(node)
            return node
        args = [self._done[arg] for arg in node.args]
        if node.type is not Type.REAL:
            return node.with_args(args)
        conditions = [
            REAL.contains(new) if old in self._not_finite else ONE for old, new in zip(node.args, args, strict=True)
        ]
        place = int(node.op is ops.DIV)
        conditions[place] &= self._is_smooth(node, args)
        is_regular = prod(conditions, start=ONE)
        if is_regular is not ONE and not ranges.is_finite(node):
            self._not_finite.add(node)
        if is_regular is ONE or node.op in _PASS_GRADIENTS_ON or not ranges.has_gradient(node):
            return node.with_args(args)
        self.is_needed = True
        harmless = [arg if holds is ONE else where(holds, arg, 1) for holds, arg in zip(conditions, args, strict=True)]
        constants = [_without_gradient(arg) if ranges.has_gradient(arg) else arg for arg in args]
        return where(is_regular, node.with_args(harmless), node.with_args(constants))

    def _is_smooth(self, node: Expr, args: list[Expr]) -> Expr:
        """Where the operation has a derivative, or `ONE` if it has wherever its operands can be."""
        ranges, first, last = self._ranges, args[0], args[-1]
        match node.op:
            case ops.LOG | ops.SQRT if ranges.may_be_zero(node.args[0]) or ranges.may_leave_domain(node):
                return first > 0
            case ops.LOG1P if ranges.may_be_zero(1 + node.args[0]) or ranges.may_leave_domain(node):
                return first > -1
            case ops.DIV | ops.LGAMMA if ranges.may_be_zero(node.args[-1]):
                return last != 0
            case ops.POW if last.op is ops.CONST and last.attr >= 1 and last.attr.is_integer():
                return ONE
            case ops.POW if ranges.may_be_zero(node.args[0]) or ranges.may_leave_domain(node):
                return first > 0 if ranges.has_gradient(last) else (first > 0) | ((first < 0) & is_whole(last))
        return ONE


def _without_gradient(value: Expr) -> Expr:
    """Stan has no stop_gradient, but its floor has no gradient, and leaves a number this large as it is."""
    return apply(ops.FLOOR, value * _SHIFT) / _SHIFT
