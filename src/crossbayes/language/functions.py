"""The functions that a spec may apply to its values. Users reach them as `crossbayes.math`."""

import numpy as np

from crossbayes.errors import InputError, SpecError
from crossbayes.language.expr import Axis, Expr, Operand, apply, as_expr, derived, reduce, spread
from crossbayes.special import Array

MAX_TERMS = 1_000_000
"""The most values of one variable that are summed one by one."""
IMPOSSIBLE = -1e30
"""Stands for log 0 in an inner sum, whose gradient would be NaN if every one of its terms were -inf."""


def exp(x: Operand) -> Expr:
    return apply("exp", x)


def expm1(x: Operand) -> Expr:
    return apply("expm1", x)


def log(x: Operand) -> Expr:
    return apply("log", x)


def log1p(x: Operand) -> Expr:
    return apply("log1p", x)


def sqrt(x: Operand) -> Expr:
    return apply("sqrt", x)


def sigmoid(x: Operand) -> Expr:
    """The inverse of the logit link."""
    return apply("sigmoid", x)


def logit(p: Operand) -> Expr:
    return log(p) - log1p(-p)


def softplus(x: Operand) -> Expr:
    return apply("softplus", x)


def lgamma(x: Operand) -> Expr:
    return apply("lgamma", x)


def log_rising(a: Operand, n: Operand) -> Expr:
    """log of a (a+1) ... (a+n-1), for a > 0. It keeps its digits where a is far larger than n."""
    return apply("log_rising", a, n)


def log_falling(k: Operand, m: Operand) -> Expr:
    """log of k (k-1) ... (k-m+1), which is -inf where k < m."""
    return apply("log_falling", k, m)


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Expr:
    return apply("where", condition, if_true, if_false)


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


def sum_over(values: Operand, *axes: Axis) -> Expr:
    summed = spread(as_expr(values), axes)
    for axis in sorted(axes, reverse=True):
        summed = reduce("sum", axis, summed)
    return summed


def integers(low: Expr, high: Expr, axis: Axis) -> Expr:
    """Every whole number from the least `low` to the greatest `high`, along a new axis."""
    return derived(whole_numbers, [axis], low, high)


def whole_numbers(low: Array, high: Array) -> Array:
    first, last = low.min(), high.max()
    if last - first >= MAX_TERMS:
        raise InputError(f"cannot sum over {first:g} to {last:g} one by one: the limit is {MAX_TERMS:,} values")
    return np.arange(first, last + 1)
