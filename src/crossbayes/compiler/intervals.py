"""Interval arithmetic: bounds on an expression while its variables range over a box.

Where x is in [-1, 2], x ** 2 is in [0, 4], and x * x is in [-2, 4]: the bounds always hold, but each use of a variable
counts as free of the others. They are on the values that are not NaN, and are not rounded outwards.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from crossbayes.compiler.evaluate import Evaluator
from crossbayes.compiler.graph import walk
from crossbayes.compiler.kernels import Kernel, kernel_for
from crossbayes.language.expr import Axis, Expr, node
from crossbayes.special import Array

_LGAMMA_MINIMUM = 1.4616321449683623
_SMALLEST, _LARGEST = 5e-324, float(np.finfo(float).max)


class Interval(NamedTuple):
    """Two arrays with the axes of an expression. For a known value they are one and the same array."""

    low: Array
    high: Array

    @property
    def ends(self) -> tuple[Array, ...]:
        return (self.low,) if self.low is self.high else self

    def clip(self, low: float, high: float = np.inf) -> "Interval":
        return self if self.low is self.high else Interval(np.clip(self.low, low, high), np.clip(self.high, low, high))


Rule = Callable[..., Interval]
"""Takes the operation's NumPy kernel, and then the interval of each argument."""


def _hull(values: Iterable[Array]) -> Interval:
    values = list(values)
    return Interval(reduce(np.fmin, values), reduce(np.fmax, values))


def _increasing(kernel: Kernel, *args: Interval) -> Interval:
    return Interval(kernel(*(arg.low for arg in args)), kernel(*(arg.high for arg in args)))


def _increasing_from(edge: float) -> Rule:
    return lambda kernel, x: _increasing(kernel, x.clip(edge, _LARGEST))


def _sum(kernel: Kernel, *args: Interval) -> Interval:
    """A term that is -inf all through the box makes the sum -inf or NaN, whatever the others do."""
    low, high = _increasing(kernel, *args)
    return Interval(low, np.fmax(high, -np.inf))


def _reversed(x: Interval) -> Interval:
    return Interval(x.high, x.low)


def _ends_and_zero(x: Interval) -> tuple[Array, ...]:
    """Where a power or a quotient can be extreme: the ends, and each side of zero."""
    inside = (x.low < 0) & (x.high >= 0)
    return (*x, np.where(inside, 0.0, x.low), np.where(inside, -0.0, x.low)) if inside.any() else x.ends


def _product(kernel: Kernel, a: Interval, b: Interval) -> Interval:
    a, b = a.clip(-_LARGEST, _LARGEST), b.clip(-_LARGEST, _LARGEST)  # so that 0 times no bound is 0
    return _hull(kernel(x, y) for x in a.ends for y in b.ends)


def _dot(kernel: Kernel, a: Interval, b: Interval) -> Interval:
    """Each factor is its positive part less its negative part."""

    def parts(x: Interval) -> list[tuple[int, Interval]]:
        signed = {1: x, -1: Interval(-x.high, -x.low)} if (x.low < 0).any() else {1: x}
        return [(sign, Interval(*(np.clip(end, 0, _LARGEST) for end in part))) for sign, part in signed.items()]

    products = [(s * t, _increasing(kernel, x, y)) for s, x in parts(a) for t, y in parts(b)]
    low = sum(part.low if sign > 0 else -part.high for sign, part in products)
    high = sum(part.high if sign > 0 else -part.low for sign, part in products)
    return Interval(np.asarray(low), np.asarray(np.fmax(high, -np.inf)))


def _lgamma(kernel: Kernel, x: Interval) -> Interval:
    low, high = x.clip(0)
    return _hull(map(kernel, (low, high, np.clip(_LGAMMA_MINIMUM, low, high))))


def _log_rising(kernel: Kernel, a: Interval, n: Interval) -> Interval:
    """It rises with a. It is convex in n, with a slope of digamma(a + n), which is negative only below 1.47."""
    a = a.clip(_SMALLEST, _LARGEST)
    if n.low is n.high:
        return _hull(kernel(x, n.low) for x in a)
    n = n.clip(0)
    least = np.where(kernel(a.low, n.low * 0 + 1) < np.log(_LGAMMA_MINIMUM), -np.inf, kernel(a.low, n.low))
    return Interval(least, np.maximum(kernel(a.high, n.low), kernel(a.high, n.high)))


def _equal(kernel: Kernel, a: Interval, b: Interval) -> Interval:
    surely = kernel(a.low, b.high) * kernel(a.high, b.low)
    return Interval(surely, np.ones_like(surely))


def _where(kernel: Kernel, condition: Interval, a: Interval, b: Interval) -> Interval:
    surely, possibly = (condition.low > 0) | (condition.high < 0), (condition.low != 0) | (condition.high != 0)
    choices = (surely,) if condition.low is condition.high else (surely, possibly)
    return _hull(kernel(choice, x, y) for choice in choices for x, y in zip(a, b, strict=True))


def _take(kernel: Kernel, values: Interval, index: Interval) -> Interval:
    return _increasing(kernel, values, index) if index.low is index.high else _unknown(kernel, values, index)


def _unknown(kernel: Kernel, *args: Interval) -> Interval:
    shape = np.shape(kernel(*(np.zeros_like(arg.low) if arg.low is not arg.high else arg.low for arg in args)))
    return Interval(np.full(shape, -np.inf), np.full(shape, np.inf))


RULES: dict[str, Rule] = {
    "add": _sum,
    "sub": lambda kernel, a, b: _sum(kernel, a, _reversed(b)),
    "neg": lambda kernel, x: _increasing(kernel, _reversed(x)),
    "mul": _product,
    "div": lambda kernel, a, b: _hull(kernel(x, y) for x in a.ends for y in _ends_and_zero(b)),
    "pow": lambda kernel, a, b: _hull(kernel(x, y) for x in _ends_and_zero(a) for y in b.ends),
    "abs": lambda kernel, x: _hull(map(kernel, _ends_and_zero(x))),
    "floor": _increasing,
    "exp": _increasing,
    "expm1": _increasing,
    "log": _increasing_from(0),
    "log1p": _increasing_from(-1),
    "sqrt": _increasing_from(0),
    "sigmoid": _increasing,
    "softplus": _increasing,
    "logaddexp": _increasing,
    "lgamma": _lgamma,
    "digamma": _increasing_from(_SMALLEST),
    "log_rising": _log_rising,
    "lt": lambda kernel, a, b: _increasing(kernel, _reversed(a), b),
    "le": lambda kernel, a, b: _increasing(kernel, _reversed(a), b),
    "eq": _equal,
    "where": _where,
    "named": _increasing,
    "sum": _sum,
    "max": _increasing,
    "logsumexp": _increasing,
    "logsumexp_of_others": _increasing,
    "dot": _dot,
    "take": _take,
    "scatter": _sum,
}


def logsumexp_of_others(values: Expr, axis: Axis) -> Expr:
    """For each value along an axis, that of the rest. With it a softmax uses each value once, so its bounds are tight."""

    def kernel(x: Array) -> Array:
        x = np.moveaxis(x, values.axes.index(axis), 0)
        padded = np.concatenate([np.full_like(x[:1], -np.inf), x, np.full_like(x[:1], -np.inf)])
        before, after = np.logaddexp.accumulate(padded[:-2]), np.logaddexp.accumulate(padded[:1:-1])[::-1]
        return np.moveaxis(np.logaddexp(before, after), 0, values.axes.index(axis))

    expr = node("logsumexp_of_others", (values,), axis, values.axes)
    expr.kernel = kernel
    return expr


@np.errstate(all="ignore")
def enclose(exprs: Iterable[Expr], box: Mapping[Expr, Interval], evaluator: Evaluator) -> list[Interval]:
    """Bounds on each expression, while the leaves in `box` range over it and `evaluator` gives the others."""
    exprs, found = list(exprs), dict(box)
    for expr in walk(*exprs, descend=lambda expr: not expr.variables.isdisjoint(box)):
        if expr.variables.isdisjoint(box):
            value = np.asarray(evaluator(expr))
            found[expr] = Interval(value, value)
        elif expr not in found:
            expr.kernel = expr.kernel or kernel_for(expr)
            low, high = RULES.get(expr.op, _unknown)(expr.kernel, *(found[arg] for arg in expr.args))
            found[expr] = Interval(np.asarray(np.fmax(low, -np.inf)), np.asarray(np.fmin(high, np.inf)))
    return [found[expr] for expr in exprs]
