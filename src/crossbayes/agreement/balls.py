"""What each operation means in ball arithmetic (Johansson's Arb), on NumPy arrays of balls.

A ball is a midpoint and a radius, and is sure to hold the true value. So a result says how far it can be trusted.
Beside finite balls there are infinities, NaN for what has no value, and `UNKNOWN` for what rounding has swamped.
"""

import math
import operator
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from crossbayes.agreement import cdfs
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.expr import ZERO, node
from crossbayes.ir.ops import Operation

UNKNOWN = arb(0, math.inf)
NOUGHT, UNIT, _EITHER = arb(0), arb(1), arb(0.5, 0.5)


class Kernel(NamedTuple):
    value: Callable[..., arb]
    partials: tuple[Callable[..., arb] | None, ...]
    """For each argument, the derivative as a function of the value and the arguments. None where it is 0."""
    cost: int = 1
    """Of the value and its derivatives, in additions, roughly."""


def _sigmoid(x: arb) -> arb:
    if x > 0:
        return 1 / (1 + (-x).exp())
    odds = x.exp()
    return odds / (1 + odds)


def _logaddexp(a: arb, b: arb) -> arb:
    return a + (b - a).exp().log1p() if a > b else b + (a - b).exp().log1p()


def _power(base: arb, exponent: arb) -> arb:
    return base * base if exponent == 2 else base**exponent  # Arb's power fails on a ball around 0


def _log_falling(k: arb, m: arb) -> arb:
    return arb(-math.inf) if k < m else (k + 1).lgamma() - (k - m + 1).lgamma()


def _comparison(holds: Callable[[arb, arb], bool], fails: Callable[[arb, arb], bool]) -> Kernel:
    """Balls that overlap leave it open."""

    def compare(a: arb, b: arb) -> arb:
        return UNIT if holds(a, b) else NOUGHT if fails(a, b) or a.is_nan() or b.is_nan() else _EITHER

    return Kernel(compare, (None, None))


def _where(condition: arb, a: arb, b: arb) -> arb:
    """Where rounding leaves the condition open, the result is a ball round both branches."""
    if condition.is_zero() or condition != 0:
        return b if condition.is_zero() else a
    return a.union(b) if condition.is_finite() and a.is_finite() and b.is_finite() else UNKNOWN


def _truth(condition: arb) -> arb:
    return NOUGHT if condition.is_zero() else UNIT if condition != 0 else _EITHER


KERNELS: dict[Operation, Kernel] = {
    ops.ADD: Kernel(operator.add, (lambda y, a, b: UNIT, lambda y, a, b: UNIT)),
    ops.SUB: Kernel(operator.sub, (lambda y, a, b: UNIT, lambda y, a, b: -UNIT)),
    ops.MUL: Kernel(operator.mul, (lambda y, a, b: b, lambda y, a, b: a)),
    ops.DIV: Kernel(operator.truediv, (lambda y, a, b: 1 / b, lambda y, a, b: -y / b)),
    ops.POW: Kernel(_power, (lambda y, a, b: b * a ** (b - 1), lambda y, a, b: y if y.is_zero() else y * a.log()), 2),
    ops.NEG: Kernel(operator.neg, (lambda y, x: -UNIT,)),
    ops.NAMED: Kernel(lambda x: x, (lambda y, x: UNIT,)),
    ops.ABS: Kernel(abs, (lambda y, x: x.sgn(),)),
    ops.FLOOR: Kernel(arb.floor, (None,)),
    ops.EXP: Kernel(arb.exp, (lambda y, x: y,)),
    ops.EXPM1: Kernel(arb.expm1, (lambda y, x: x.exp(),), 2),
    ops.LOG: Kernel(arb.log, (lambda y, x: 1 / x,)),
    ops.LOG1P: Kernel(arb.log1p, (lambda y, x: 1 / (1 + x),), 2),
    ops.SQRT: Kernel(arb.sqrt, (lambda y, x: 0.5 / y,)),
    ops.SIGMOID: Kernel(_sigmoid, (lambda y, x: y * _sigmoid(-x),), 3),
    ops.SOFTPLUS: Kernel(lambda x: _logaddexp(x, NOUGHT), (lambda y, x: _sigmoid(x),), 3),
    ops.LOGADDEXP: Kernel(_logaddexp, (lambda y, a, b: _sigmoid(a - b), lambda y, a, b: _sigmoid(b - a)), 4),
    ops.LGAMMA: Kernel(arb.lgamma, (lambda y, x: x.digamma(),), 10),
    ops.DIGAMMA: Kernel(arb.digamma, (lambda y, x: arb(2).zeta(x),), 20),
    ops.LOG_RISING: Kernel(
        lambda a, n: (a + n).lgamma() - a.lgamma(),
        (lambda y, a, n: (a + n).digamma() - a.digamma(), lambda y, a, n: (a + n).digamma()),
        20,
    ),
    ops.LOG_FALLING: Kernel(
        _log_falling,
        (lambda y, k, m: (k + 1).digamma() - (k - m + 1).digamma(), lambda y, k, m: (k - m + 1).digamma()),
        5,
    ),
    ops.SIN: Kernel(arb.sin, (lambda y, x: x.cos(),), 2),
    ops.COS: Kernel(arb.cos, (lambda y, x: -x.sin(),), 2),
    ops.TAN: Kernel(arb.tan, (lambda y, x: 1 + y * y,), 2),
    ops.ATAN: Kernel(arb.atan, (lambda y, x: 1 / (1 + x * x),), 2),
    ops.TANH: Kernel(arb.tanh, (lambda y, x: x.sech() ** 2,), 2),
    ops.ASINH: Kernel(arb.asinh, (lambda y, x: 1 / (1 + x * x).sqrt(),), 2),
    ops.NORMAL_LOG_ODDS: Kernel(*cdfs.with_partials(cdfs.normal_log_odds, shapes=0), 50),
    ops.NORMAL_SLOPE: Kernel(*cdfs.with_partials(cdfs.normal_slope, shapes=0), 50),
    ops.GAMMA_LOG_ODDS: Kernel(*cdfs.with_partials(cdfs.gamma_log_odds, shapes=1), 1000),
    ops.BETA_LOG_ODDS: Kernel(*cdfs.with_partials(cdfs.beta_log_odds, shapes=2), 2000),
    ops.LT: _comparison(operator.lt, operator.ge),
    ops.LE: _comparison(operator.le, operator.gt),
    ops.EQ: _comparison(lambda a, b: a == b or (a is b and not a.is_nan()), operator.ne),
    ops.WHERE: Kernel(_where, (None, lambda y, c, a, b: _truth(c), lambda y, c, a, b: 1 - _truth(c))),
}


def each(function: Callable[..., Any], *arrays: Array, dtype: type = object) -> Array:
    """A function of single balls, applied to arrays that broadcast."""
    with np.errstate(all="ignore"):  # Arb's own use of doubles sets the processor's flags
        return np.array(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype=dtype)


def as_balls(numbers: Array) -> Array:
    return each(arb, np.asarray(numbers, float))


def midpoints(balls: Array) -> Array:
    return each(float, balls, dtype=float)


def radii(balls: Array) -> Array:
    """Infinite for `UNKNOWN`, and 0 for NaN, which is no matter of rounding."""
    return each(lambda ball: 0 if ball.is_nan() else float(ball.rad()), balls, dtype=float)


def operate(op: Operation, *args: Array) -> Array:
    """An elementwise operation, on arrays of balls that broadcast."""
    result = each(KERNELS[op].value, *args)
    if op not in (ops.WHERE, ops.NAMED) and (odd := ~each(arb.is_finite, result, dtype=bool)).any():
        result[odd] = _limits(op, [np.broadcast_to(arg, odd.shape)[odd] for arg in args])
    return result


def chain(adjoint: Array, partial: Array) -> Array:
    """A step of the chain rule. What does not vary passes nothing on, even through an infinite slope."""
    return each(lambda a, b: NOUGHT if a.is_zero() or b.is_zero() else a * b, adjoint, partial)


@np.errstate(all="ignore")
def _limits(op: Operation, args: list[Array]) -> Array:
    """Arb gives NaN alike for log(0), log(-1) and the log of a ball around 0. These are -inf, NaN and `UNKNOWN`.

    Doubles tell them apart: the answer is known if it is the same at every corner of the arguments.
    """
    in_doubles, ends = node(op, (ZERO,) * len(args), None, ()).kernel, [_ends(arg) for arg in args]
    corners = np.array([in_doubles(*corner) for corner in product(*ends)])
    if op is ops.MUL:  # as in x log p, where x and p are 0
        zero = each(lambda a, b: (a.is_zero() or b.is_zero()) and not (a.is_nan() or b.is_nan()), *args, dtype=bool)
        corners[:, zero] = 0
    same = (corners == corners[0]).all(axis=0) | np.isnan(corners).all(axis=0)
    is_limit = ~np.isfinite(corners[0]) | np.isinf(ends).any(axis=(0, 1))
    vague = np.any([np.isinf(radii(arg)) for arg in args], axis=0)
    if op in (ops.EXP, ops.EXPM1):  # too large even for Arb, but not infinite
        vague |= each(arb.is_finite, *args, dtype=bool)
    return np.where(same & is_limit & ~vague, as_balls(corners[0]), np.array(UNKNOWN))


def _ends(balls: Array) -> tuple[Array, Array]:
    """Doubles below and above each ball."""
    middle, radius = midpoints(balls), radii(balls)
    exact = each(operator.eq, balls, middle, dtype=bool) | ~np.isfinite(middle)
    reach = np.where(exact, 0, 2 * (radius + np.spacing(abs(middle))))
    return middle - reach, middle + reach
