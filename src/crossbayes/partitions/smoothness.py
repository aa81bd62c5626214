"""Showing that an expression is smooth in one variable, on the scale of the points at which it is evaluated.

Values of a result cannot show it: exp(-(k - 200) ** 2) is 0 at k = 150 and at k = 250. So the argument runs from the
leaves up. Sums and products of smooth functions are smooth. Any other operation keeps a function smooth while its
argument moves, from each point to the next, by a small share of its distance from where the operation has a pole,
a kink or a jump. The error of a Gauss rule then falls as exp(-2 pi / that share), which is about 1e-11.
"""

from collections.abc import Callable

import numpy as np

from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis
from crossbayes.ir.expr import ONE, ZERO, Expr, walk
from crossbayes.ir.functions import derived, log, maximum, take

_LARGEST_STEP = 0.25
_KNEE = 4.0
"""Exponentials and sigmoids bend over about this distance, so their arguments may move by 1 where it matters."""
_ROUNDING = 1e-12
_LOW_POWERS = range(9)
_POLYNOMIAL = frozenset({ops.VARIABLE, ops.NAMED, ops.ADD, ops.SUB, ops.NEG, ops.MUL, ops.SUM, ops.DOT})


def roughness(expr: Expr, variable: Expr, at: Callable[[Expr], Expr], axis: Axis) -> Expr:
    """Above 0 at each point from which `expr` is not shown to be smooth as far as the next.

    `at` puts the points, which ascend along `axis`, in the place of `variable`. A polynomial gives `ZERO` itself.
    """
    points = at(variable)
    following = derived(next_places, [axis], points)
    found = ZERO
    for node in walk(expr, descend=lambda node: variable in node.variables):
        if variable not in node.variables:
            continue
        if (limits := _distances(node, variable)) is None:
            return ONE
        for argument, distance in limits:
            if variable in argument.variables:
                here, room = at(argument), at(distance)
                step, room = abs(take(here, axis, following) - here), (take(room, axis, following) + room) / 2
                found += step > _LARGEST_STEP * room
    return found


def next_places(points: Array) -> Array:
    count = points.shape[-1]
    return np.arange(1, count + 1).clip(max=count - 1)


def _distances(node: Expr, variable: Expr) -> list[tuple[Expr, Expr]] | None:
    """Each value that could make the operation rough, and its distance from doing so. None if it always is."""
    if node.op in _POLYNOMIAL:
        return []
    first, last = node.args[0], node.args[-1]
    match node.op:
        case ops.TAKE:
            return None if variable in last.variables else []
        case ops.POW if last.op is ops.CONST and last.attr in _LOW_POWERS:
            return []
        case ops.POW:
            return [_from_zero(first), _from_growth(last * log(abs(first)))]
        case ops.DIV | ops.LOG | ops.SQRT | ops.ABS | ops.LGAMMA | ops.DIGAMMA:
            return [_from_zero(last)]
        case ops.LOG1P:
            return [_from_zero(first + 1)]
        case ops.LOG_RISING:
            return [_from_zero(first), _from_zero(first + last)]
        case ops.LOG_FALLING:
            return [_from_zero(first + 1), _from_zero(first - last + 1)]
        case ops.LT | ops.LE | ops.EQ:
            return [_from_zero(first - last)]
        case ops.WHERE:
            return [_from_zero(first)]
        case ops.EXP | ops.EXPM1:
            return [_from_growth(first)]
        case ops.SIGMOID | ops.SOFTPLUS:
            return [(first, _KNEE + abs(first))]
        case ops.NORMAL_LOG_ODDS | ops.TANH | ops.ATAN | ops.ASINH:  # their poles are 1 or more off the real line
            return [(first, maximum(abs(first), 1))]
        case ops.SIN | ops.COS:
            return [(first, ONE)]
        case ops.LOGADDEXP:
            return [(first - last, _KNEE + abs(first - last))]
    return None


def _from_zero(value: Expr) -> tuple[Expr, Expr]:
    """A difference that is lost in the rounding of its terms may wander as it likes."""
    noise = _ROUNDING * abs(value.args[0]) if value.op is ops.SUB and all(x.variables for x in value.args) else ZERO
    return value, abs(value) + noise


def _from_growth(exponent: Expr) -> tuple[Expr, Expr]:
    return exponent, _KNEE + maximum(-exponent, 0)
