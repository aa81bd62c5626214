"""The functions that build expressions. Users reach some of them as `crossbayes.math`."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from crossbayes.errors import InputError, SpecError
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis, Level, union, without
from crossbayes.ir.expr import ZERO, Expr, Operand, apply, as_expr, listing, node, position, walk
from crossbayes.ir.ops import Operation

MAX_TERMS = 1_000_000
"""The most values of one variable that are summed one by one."""
IMPOSSIBLE = -1e30
"""Stands for log 0 in an inner sum, whose gradient would be NaN if every one of its terms were -inf."""


def exp(x: Operand) -> Expr:
    return apply(ops.EXP, x)


def expm1(x: Operand) -> Expr:
    return apply(ops.EXPM1, x)


def log(x: Operand) -> Expr:
    return apply(ops.LOG, x)


def log1p(x: Operand) -> Expr:
    return apply(ops.LOG1P, x)


def sqrt(x: Operand) -> Expr:
    return apply(ops.SQRT, x)


def sigmoid(x: Operand) -> Expr:
    """The inverse of the logit link."""
    return apply(ops.SIGMOID, x)


def logit(p: Operand) -> Expr:
    return log(p) - log1p(-p)


def softplus(x: Operand) -> Expr:
    return apply(ops.SOFTPLUS, x)


def normal_cdf(x: Operand) -> Expr:
    """The inverse of the probit link."""
    return sigmoid(normal_log_odds(x))  # so all that keeps a sigmoid's digits keeps these too


def normal_log_odds(x: Operand) -> Expr:
    return apply(ops.NORMAL_LOG_ODDS, x)


def gamma_log_odds(shape: Operand, log_x: Operand) -> Expr:
    """logit of the CDF of a gamma distribution with rate 1."""
    return apply(ops.GAMMA_LOG_ODDS, shape, log_x)


def beta_log_odds(a: Operand, b: Operand, logit_x: Operand) -> Expr:
    """logit of the CDF of a beta distribution."""
    return apply(ops.BETA_LOG_ODDS, a, b, logit_x)


def sin(x: Operand) -> Expr:
    return apply(ops.SIN, x)


def cos(x: Operand) -> Expr:
    return apply(ops.COS, x)


def tan(x: Operand) -> Expr:
    return apply(ops.TAN, x)


def atan(x: Operand) -> Expr:
    return apply(ops.ATAN, x)


def tanh(x: Operand) -> Expr:
    return apply(ops.TANH, x)


def asinh(x: Operand) -> Expr:
    return apply(ops.ASINH, x)


def lgamma(x: Operand) -> Expr:
    return apply(ops.LGAMMA, x)


def log_rising(a: Operand, n: Operand) -> Expr:
    """log of a (a+1) ... (a+n-1), for a > 0. It keeps its digits where a is far larger than n."""
    return apply(ops.LOG_RISING, a, n)


def log_falling(k: Operand, m: Operand) -> Expr:
    """log of k (k-1) ... (k-m+1), which is -inf where k < m."""
    return apply(ops.LOG_FALLING, k, m)


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Expr:
    return apply(ops.WHERE, condition, if_true, if_false)


def maximum(a: Operand, b: Operand) -> Expr:
    return where(as_expr(a) > b, a, b)


def minimum(a: Operand, b: Operand) -> Expr:
    return where(as_expr(a) < b, a, b)


def choose(index: Expr, *options: Operand) -> Expr:
    """`options[index]`, counting from 0. Any other index gives the last option."""
    if not options:
        raise SpecError("write choose(index, first, second, ...)")
    chosen = as_expr(options[-1])
    for number in reversed(range(len(options) - 1)):
        chosen = where(index == number, options[number], chosen)
    return chosen


def reduce(op: Operation, axis: Axis, *args: Expr) -> Expr:
    """One of `ops.REDUCTIONS` along an axis that every argument has. `DOT` sums the product of two."""
    return apply(op, *args, attr=axis)


def take(values: Expr, axis: Axis, index: Expr) -> Expr:
    return apply(ops.TAKE, values, index, attr=axis)


def scatter(values: Expr, index: Expr, like: Expr) -> Expr:
    """Add up `values` by `index`, onto the one axis of `like`. The transpose of `take`."""
    return apply(ops.SCATTER, values, index, like)


def pick(probabilities: Expr, axis: Axis, uniform: Expr) -> Expr:
    """The index along `axis` at which the cumulative probability passes `uniform`."""
    return apply(ops.PICK, probabilities, uniform, attr=axis)


def cumulative_sum(values: Operand, axis: Axis) -> Expr:
    """The total up to and including each member."""
    return apply(ops.CUMSUM, spread(as_expr(values), [axis]), attr=axis)


def cholesky(matrix: Expr, rows: Axis, columns: Axis) -> Expr:
    """The lower factor of a symmetric matrix, along the same axes. It is NaN unless that is positive definite."""
    return apply(ops.CHOLESKY, spread(matrix, [rows, columns]), attr=(rows, columns))


def solve_lower(factor: Expr, values: Expr, rows: Axis, columns: Axis) -> Expr:
    """The x, along `columns`, for which factor @ x = values. `values` is along `rows`, and not along `columns`."""
    return apply(ops.SOLVE, factor, spread(values, [rows]), attr=(rows, columns))


def previous(values: Expr, axis: Axis) -> Expr:
    """The value of the member before. The first member has its own."""
    return take(values, axis, place_before(axis))


def place_before(axis: Axis) -> Expr:
    return named("previous", maximum(position(axis) - 1, 0))


def named(name: str, values: Expr) -> Expr:
    """Give generated code a name for this value."""
    return apply(ops.NAMED, values, attr=name)


def spread(values: Expr, axes: Iterable[Axis]) -> Expr:
    """Repeat along those plates that `values` lacks."""
    for axis in axes:
        if axis not in values.axes:
            values = values * (position(axis) >= 0)
    return values


def ones_along(expr: Expr, axis: Axis) -> Expr:
    """A 1 for each member of an axis that is used within `expr`. It depends on no variable if data give the length."""
    if axis.level == Level.PLATE and not axis.extent:
        return position(axis) >= 0
    values = min((part for part in walk(expr) if axis in part.axes), key=lambda x: (bool(x.variables), len(x.axes)))
    for other in without(values.axes, axis):
        values = take(values, other, ZERO)
    return where(values, 1, 1)


def stop_gradient(x: Expr) -> Expr:
    """For a value that cancels, such as a shift against overflow. It spares the gradient some work."""
    return apply(ops.STOP_GRADIENT, x)


def derived(function: Callable[..., Any], axes: Iterable[Axis], *args: Expr) -> Expr:
    """An array that NumPy works out from the data, and whose shape may size new axes.

    Each argument reaches `function` with one more leading dimension, over the fits that are bound together.
    The result must serve them all.
    """
    return node(ops.DERIVED, args, function, union(axes))


def axis_over(level: Level, order: int, name: str, *sources: Expr) -> Axis:
    """An axis whose members the `sources` decide. It is another such axis only if they are the same expressions."""
    structure = [
        [(op, places, getattr(attr, "__qualname__", attr), axes) for op, places, attr, axes in listing(source)]
        for source in sources
    ]
    return Axis(level, order, name, hashlib.sha256(repr(structure).encode()).hexdigest())


def largest(expr: Expr) -> Expr:
    for axis in expr.axes:
        expr = reduce(ops.MAX, axis, expr)
    return expr


def sum_over(values: Operand, *axes: Axis) -> Expr:
    summed = spread(as_expr(values), axes)
    for axis in sorted(axes, reverse=True):
        summed = reduce(ops.SUM, axis, summed)
    return summed


def integers(low: Expr, high: Expr, axis: Axis) -> Expr:
    """Every whole number from the least `low` to the greatest `high`, along a new axis."""
    return derived(whole_numbers, [axis], low, high)


def whole_numbers(low: Array, high: Array) -> Array:
    first, last = low.min(), high.max()
    if last - first >= MAX_TERMS:
        raise InputError(f"cannot sum over {first:g} to {last:g} one by one: the limit is {MAX_TERMS:,} values")
    return np.arange(first, last + 1)
