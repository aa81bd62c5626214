"""Slopes and mean-value forms, written so that interval arithmetic is tight on them.

The slope of logsumexp(x) in x[i] is exp(x[i] - logsumexp(x)). That uses x[i] twice, so its interval can pass 1 by far.
Here it is sigmoid(x[i] - logsumexp(the others)).
"""

from functools import lru_cache
from math import inf
from typing import NamedTuple

import numpy as np

from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.bounds import Interval, increasing
from crossbayes.ir.expr import ONE, ZERO, Expr, as_expr, variable_leaf, walk
from crossbayes.ir.functions import sigmoid, where
from crossbayes.ir.graph import substitute
from crossbayes.ir.kernels import Kernel, Signature

ANYTHING = variable_leaf("any number")
"""Stands for a slope that is not known. Its interval is the whole line."""
_SLACK = 1 + 1e-9
"""It covers the rounding where a large value at the centre and a large change cancel."""


def _logsumexp_of_others(signature: Signature) -> Kernel:
    axis = signature.operands[0].index(signature.attr)

    def kernel(x: Array) -> Array:
        padded = np.pad(np.moveaxis(x, axis, 0), [(1, 1)] + [(0, 0)] * (x.ndim - 1), constant_values=-inf)
        before, after = np.logaddexp.accumulate(padded[:-2]), np.logaddexp.accumulate(padded[:1:-1])[::-1]
        return np.asarray(np.moveaxis(np.logaddexp(before, after), 0, axis))

    return kernel


def _overlap(kernel: Kernel, a: Interval, b: Interval) -> Interval:
    return Interval(np.maximum(a.low, b.low), np.minimum(a.high, b.high))


_BOTH = ops.Operation("both", lambda signature: lambda value, same: value, interval=_overlap)
"""One value written in two ways. It gets the better of their bounds."""
_LOGSUMEXP_OF_OTHERS = ops.Operation("logsumexp_of_others", _logsumexp_of_others, interval=increasing)
"""For each value along an axis, that of the rest."""


class MeanValueForm(NamedTuple):
    value: Expr
    """With bounds from f(centre) + slope(box) * (box - centre) too, which err by the square of the box's width."""
    at_centre: Expr
    slopes: tuple[Expr, ...]
    """Those across a jump have no bound."""


def centre_of(variable: Expr) -> Expr:
    return variable_leaf(f"centre of {variable.attr}", variable.axes)


@lru_cache(maxsize=64)
def mean_value_form(root: Expr, variables: tuple[Expr, ...]) -> MeanValueForm:
    """Each part of a mixture gets the form too, because their bounds decide which part counts."""
    nodes = list(walk(root, descend=lambda expr: not expr.variables.isdisjoint(variables)))
    parts = {arg for expr in nodes if expr.op in (ops.LOGADDEXP, ops.LOGSUMEXP) for arg in expr.args}
    forms = {x: MeanValueForm(x, centre_of(x), tuple(ONE if x is y else ZERO for y in variables)) for x in variables}
    for expr in nodes:
        if expr.variables.isdisjoint(variables):
            forms[expr] = MeanValueForm(expr, expr, (ZERO,) * len(variables))
        elif expr not in forms:
            values, centres, rates = zip(*(forms[arg] for arg in expr.args), strict=True)
            value, centre = expr.with_args(values), expr.with_args(centres)
            slopes = tuple(_rate(value, each) for each in zip(*rates, strict=True))
            if expr is root or expr in parts:
                changes = (rate * (x - centre_of(x)) for rate, x in zip(slopes, variables, strict=True))
                value = _BOTH(value, where(abs(centre) < inf, centre, ANYTHING) + _SLACK * sum(changes, ZERO))
            forms[expr] = MeanValueForm(value, centre, slopes)
    return forms[root]


def _rate(value: Expr, rates: tuple[Expr, ...]) -> Expr:
    """The slope of a node, from those of its arguments."""
    if all(rate is ZERO for rate in rates):
        return ZERO
    if value.op in (ops.LT, ops.LE, ops.EQ, ops.FLOOR):
        return (value - value) * ANYTHING  # which is 0 unless the box straddles the jump
    if not value.op.derivative or (value.op is ops.TAKE and rates[1] is not ZERO):
        return ANYTHING
    pairs = zip(rates, value.args, strict=True)
    given = [None if rate is ZERO else rate if value.op.function else _like(rate, arg) for rate, arg in pairs]
    if value.op is ops.LOGSUMEXP:
        shares = sigmoid(value.args[0] - _LOGSUMEXP_OF_OTHERS(value.args[0], attr=value.attr))
        return as_expr(ops.DOT(shares, given[0], attr=value.attr))
    return as_expr(value.op.derivative(value, given)) + (rates[0] if value.op is ops.WHERE else 0)


def _like(rate: Expr, value: Expr) -> Expr:
    """A rate with all the axes of its value, so that a sum counts it as often."""
    return rate if set(value.axes) <= set(rate.axes) else where(value < inf, rate, rate)


def with_linear_parts_gathered(root: Expr, variables: tuple[Expr, ...]) -> Expr:
    """The same expression, where each linear part uses each variable once: (x + y) - 2 * x becomes y - x."""
    linear = set(variables)
    for expr in walk(root):
        varying = [arg for arg in expr.args if not arg.variables.isdisjoint(variables)]
        scales = len(varying) == 1 and (expr.op is ops.MUL or (expr.op is ops.DIV and varying[0] is expr.args[0]))
        if varying and linear.issuperset(varying) and (scales or expr.op in (ops.ADD, ops.SUB, ops.NEG, ops.NAMED)):
            linear.add(expr)

    def gathered(part: Expr) -> Expr:
        terms = zip(mean_value_form(part, variables).slopes, variables, strict=True)
        return sum(
            (rate * x for rate, x in terms if rate is not ZERO), substitute(part, dict.fromkeys(variables, ZERO))
        )

    return substitute(root, {part: gathered(part) for part in linear})
