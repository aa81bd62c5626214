"""What values an expression can take, over every value of the latent variables and for the data at hand."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from crossbayes.ir import ops
from crossbayes.ir.bounds import Interval
from crossbayes.ir.domains import POSITIVE, REAL, is_whole
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import ONE, Expr, as_expr, position, walk
from crossbayes.ir.functions import spread
from crossbayes.ir.graph import Recursion, substitute, unwind
from crossbayes.ir.intervals import enclose
from crossbayes.ir.ops import Type
from crossbayes.ir.spec import Holds, Spec
from crossbayes.ir.transforms import constrain

_NEVER_NEGATIVE = (ops.EXP, ops.SIGMOID, ops.SOFTPLUS, ops.ABS)
_ZERO_ONLY_AT_INFINITY = (ops.EXP, ops.SIGMOID, ops.SOFTPLUS)
_ZERO_WITH_OPERAND = {
    ops.MUL: slice(2),
    ops.WHERE: slice(1, 3),
    **dict.fromkeys((ops.NEG, ops.ABS, ops.SQRT, ops.TAKE, ops.NAMED, ops.POW, ops.DIV), slice(1)),
}
_FAR, _NEAR = 1e30, 1e-15
"""A continuous variable stays this far from infinity and from 0, and this share of its range from its ends."""


def holds_throughout(condition: Expr, spec: Spec, evaluator: Evaluator, lift: Callable[[Expr], Expr]) -> bool:
    """Whether interval arithmetic shows a condition to be true for all values of the variables.

    `evaluator` has the data, in the form that `lift` gives expressions.
    """
    box, is_continuous = {}, {site.leaf for site in spec.parameters}
    for site in (site for site in (*spec.parameters, *spec.discretes) if site.leaf in condition.variables):
        least, greatest = (evaluator(lift(end)) for end in site.scalar.support)
        low, high = least.min(), greatest.max()
        if site.leaf in is_continuous:
            margin = (high - low) * _NEAR if high - low < math.inf else 1 / _FAR
            low, high = max(low + margin, -_FAR), min(high - margin, _FAR)
        shape = [len(evaluator(position(plate))) for plate in site.plates]
        box[site.leaf] = Interval(np.full(shape, low), np.full(shape, high))
    return bool((enclose([lift(condition)], box, evaluator)[0].low > 0).all())


class Ranges:
    """Every answer errs on the safe side: "may" is true where it cannot be ruled out.

    Bounds come from interval arithmetic. Whether a bound is *reached* is another matter: exp(a) comes close to 0,
    but x * exp(a) is exactly 0 wherever the data x are. A smooth function that is 0 on more than a null set is 0
    everywhere, so one generic point settles it.
    """

    def __init__(self, spec: Spec, holds: Holds) -> None:
        self._spec, self.holds = spec, holds
        self._continuous = frozenset(site.leaf for site in spec.parameters)
        self._discrete = frozenset(site.leaf for site in spec.discretes)
        self._zero, self._infinite, self._undefined = (dict[Expr, bool]() for _ in range(3))

    def has_gradient(self, expr: Expr) -> bool:
        return not self._continuous.isdisjoint(expr.variables)

    def is_switch(self, expr: Expr) -> bool:
        return expr in self._discrete and self.holds((expr >= 0) & (expr <= 1))

    def is_nonnegative(self, expr: Expr) -> bool:
        if expr.op is ops.CONST:
            return bool(expr.attr >= 0)
        return expr.type is Type.TRUTH or expr.op in _NEVER_NEGATIVE or _is_clamped(expr) or self.holds(expr >= 0)

    def is_positive(self, expr: Expr) -> bool:
        return self.is_nonnegative(expr) and not self.may_be_zero(expr)

    def may_be_zero(self, expr: Expr) -> bool:
        return unwind(self._may_be_zero(expr))

    def may_be_infinite(self, expr: Expr) -> bool:
        """Through a pole, such as log(0) or 1 / 0, anywhere inside it. Overflow does not count."""
        return unwind(self._may_be_infinite(expr))

    def is_finite(self, expr: Expr) -> bool:
        """Whether it has been shown to be a number, even if some of its operands are not."""
        is_selected = expr.op is ops.WHERE and expr.args[0] is REAL.contains(expr.args[1]) and expr.args[2] is ONE
        if is_selected or _is_clamped(expr):
            return True
        is_settled = self._is_smooth(expr) and not self.may_be_undefined(expr)
        return is_settled and self.holds(REAL.contains(self._at_generic_point(expr)))

    def may_be_undefined(self, expr: Expr) -> bool:
        """Through the log or a root of a negative number."""
        known = self._undefined
        for node in walk(expr, descend=lambda node: node.variables and node not in known):
            if node not in known:
                known[node] = bool(node.variables) and (any(map(known.get, node.args)) or self.may_leave_domain(node))
        return known[expr]

    def may_leave_domain(self, node: Expr) -> bool:
        if node.op is ops.POW:
            base, exponent = node.args
            whole = exponent.type <= Type.WHOLE or (not self.has_gradient(exponent) and self.holds(is_whole(exponent)))
            return not (whole or self.is_nonnegative(base))
        if node.op is ops.LOG1P:
            return not self.holds(node.args[0] >= -1)
        return node.op in (ops.LOG, ops.SQRT) and not self.is_nonnegative(node.args[0])

    def _may_be_zero(self, expr: Expr) -> Recursion[bool]:
        if expr in self._zero or expr in self._continuous or _is_clamped(expr):
            return self._zero.get(expr, False)
        found = []
        if not expr.variables or (yield self._may_be_infinite(expr)):
            found.append(not self._is_off_zero(expr))
        elif expr.op in _ZERO_WITH_OPERAND:
            for operand in expr.args[_ZERO_WITH_OPERAND[expr.op]]:
                found.append((yield self._may_be_zero(operand)))
        elif expr.op in (ops.ADD, ops.SUM) and all(map(self.is_nonnegative, expr.args)):
            found.append((yield self._may_be_zero(expr.args[-1])) and (yield self._may_be_zero(expr.args[0])))
        elif expr.op not in _ZERO_ONLY_AT_INFINITY:
            found.append(not self._is_off_zero(expr))
        return self._zero.setdefault(expr, any(found))

    def _may_be_infinite(self, expr: Expr) -> Recursion[bool]:
        if expr not in self._infinite:
            found = not expr.variables and expr.op is not ops.INPUT and not self.holds(REAL.contains(expr))
            for operand in expr.args if expr.variables else ():
                found = found or (yield self._may_be_infinite(operand))
            if expr.variables and (pole := _pole(expr)) is not None:
                found = found or (yield self._may_be_zero(pole))
            self._infinite[expr] = found
        return self._infinite[expr]

    def _is_off_zero(self, expr: Expr) -> bool:
        return self.holds(abs(self._at_generic_point(expr) if self._is_smooth(expr) else expr) > 0)

    def _is_smooth(self, expr: Expr) -> bool:
        """No one point speaks for a function that switches, or that depends on a discrete variable."""
        switches = (node.op in (ops.LT, ops.LE) and self.has_gradient(node) for node in walk(expr))
        return self._discrete.isdisjoint(expr.variables) and not any(switches)

    def _at_generic_point(self, expr: Expr) -> Expr:
        return substitute(expr, self._generic_point)

    @cached_property
    def _generic_point(self) -> dict[Expr, Expr]:
        return {
            site.leaf: spread(constrain(site, as_expr(math.sin(number) / 8))[0], site.plates)
            for number, site in enumerate(self._spec.parameters, 1)
        }


def _pole(node: Expr) -> Expr | None:
    """The operand that makes the node infinite by being 0."""
    match node.op, node.args:
        case (ops.LOG | ops.LGAMMA, (argument,)) | (ops.DIV, (_, argument)):
            return argument
        case ops.LOG1P, (argument,):
            return 1 + argument
        case ops.POW, (base, exponent) if not (exponent.op is ops.CONST and exponent.attr >= 0):
            return base
    return None


def _is_clamped(expr: Expr) -> bool:
    """Whether it is a value where that is positive, and otherwise 1."""
    return expr.op is ops.WHERE and expr.args[2] is ONE and expr.args[0] is POSITIVE.contains(expr.args[1])
