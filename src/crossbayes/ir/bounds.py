"""The rules of interval arithmetic: from bounds on the arguments of an operation, to bounds on its result."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from crossbayes.ir.arrays import Array
from crossbayes.ir.kernels import Kernel

_LGAMMA_MINIMUM = 1.4616321449683623
SMALLEST, _LARGEST = 5e-324, float(np.finfo(float).max)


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
"""Takes the operation's NumPy function, and then the interval of each argument, lined up for that function."""


def _hull(values: Iterable[Array]) -> Interval:
    values = list(values)
    return Interval(reduce(np.fmin, values), reduce(np.fmax, values))


def increasing(kernel: Kernel, *args: Interval) -> Interval:
    return Interval(kernel(*(arg.low for arg in args)), kernel(*(arg.high for arg in args)))


def increasing_from(edge: float) -> Rule:
    return lambda kernel, x: increasing(kernel, x.clip(edge, _LARGEST))


def total(kernel: Kernel, *args: Interval) -> Interval:
    """A term that is -inf all through the box makes the sum -inf or NaN, whatever the others do."""
    low, high = increasing(kernel, *args)
    return Interval(low, np.fmax(high, -np.inf))


def _reversed(x: Interval) -> Interval:
    return Interval(x.high, x.low)


def _ends_and_zero(x: Interval) -> tuple[Array, ...]:
    """Where a power or a quotient can be extreme: the ends, and each side of zero."""
    inside = (x.low < 0) & (x.high >= 0)
    return (*x, np.where(inside, 0.0, x.low), np.where(inside, -0.0, x.low)) if inside.any() else x.ends


def product(kernel: Kernel, a: Interval, b: Interval) -> Interval:
    a, b = a.clip(-_LARGEST, _LARGEST), b.clip(-_LARGEST, _LARGEST)  # so that 0 times no bound is 0
    return _hull(kernel(x, y) for x in a.ends for y in b.ends)


def dot(kernel: Kernel, a: Interval, b: Interval) -> Interval:
    """Each factor is its positive part less its negative part."""

    def parts(x: Interval) -> list[tuple[int, Interval]]:
        signed = {1: x, -1: Interval(-x.high, -x.low)} if (x.low < 0).any() else {1: x}
        return [(sign, Interval(*(np.clip(end, 0, _LARGEST) for end in part))) for sign, part in signed.items()]

    products = [(s * t, increasing(kernel, x, y)) for s, x in parts(a) for t, y in parts(b)]
    low = sum(part.low if sign > 0 else -part.high for sign, part in products)
    high = sum(part.high if sign > 0 else -part.low for sign, part in products)
    return Interval(np.asarray(low), np.asarray(np.fmax(high, -np.inf)))


def lgamma(kernel: Kernel, x: Interval) -> Interval:
    low, high = x.clip(0)
    return _hull(map(kernel, (low, high, np.clip(_LGAMMA_MINIMUM, low, high))))


def log_rising(kernel: Kernel, a: Interval, n: Interval) -> Interval:
    """It rises with a. It is convex in n, with a slope of digamma(a + n), which is negative only below 1.47."""
    a = a.clip(SMALLEST, _LARGEST)
    if n.low is n.high:
        return _hull(kernel(x, n.low) for x in a)
    n = n.clip(0)
    least = np.where(kernel(a.low, n.low * 0 + 1) < np.log(_LGAMMA_MINIMUM), -np.inf, kernel(a.low, n.low))
    return Interval(least, np.maximum(kernel(a.high, n.low), kernel(a.high, n.high)))


def equal(kernel: Kernel, a: Interval, b: Interval) -> Interval:
    overlap = (a.low <= b.high) & (b.low <= a.high)
    return Interval(1.0 * ((a.low == b.high) & (a.high == b.low)), 1.0 * overlap)


def where(kernel: Kernel, condition: Interval, a: Interval, b: Interval) -> Interval:
    surely, possibly = (condition.low > 0) | (condition.high < 0), (condition.low != 0) | (condition.high != 0)
    choices = (surely,) if condition.low is condition.high else (surely, possibly)
    return _hull(kernel(choice, x, y) for choice in choices for x, y in zip(a, b, strict=True))


def take(kernel: Kernel, values: Interval, index: Interval) -> Interval:
    if index.low is index.high:
        return increasing(kernel, values, index)
    shape = np.shape(kernel(values.low, np.zeros_like(index.low)))
    return Interval(np.full(shape, values.low.min()), np.full(shape, values.high.max()))


def unknown(kernel: Kernel, *args: Interval) -> Interval:
    shape = np.shape(kernel(*(np.zeros_like(arg.low) if arg.low is not arg.high else arg.low for arg in args)))
    return Interval(np.full(shape, -np.inf), np.full(shape, np.inf))


def decreasing(kernel: Kernel, x: Interval) -> Interval:
    return increasing(kernel, _reversed(x))


def difference(kernel: Kernel, a: Interval, b: Interval) -> Interval:
    return total(kernel, a, _reversed(b))


def quotient(kernel: Kernel, a: Interval, b: Interval) -> Interval:
    return _hull(kernel(x, y) for x in a.ends for y in _ends_and_zero(b))


def power(kernel: Kernel, a: Interval, b: Interval) -> Interval:
    return _hull(kernel(x, y) for x in _ends_and_zero(a) for y in b.ends)


def least_at_zero(kernel: Kernel, x: Interval) -> Interval:
    return _hull(map(kernel, _ends_and_zero(x)))


def monotone(*directions: int) -> Rule:
    """For a function of positive shapes and then a real number, which rises (1) or falls (-1) with each."""

    def rule(kernel: Kernel, *args: Interval) -> Interval:
        args = (*(shape.clip(SMALLEST, _LARGEST) for shape in args[:-1]), args[-1])
        return increasing(kernel, *(x if way > 0 else _reversed(x) for way, x in zip(directions, args, strict=True)))

    return rule


def _reaches(x: Interval, point: float, period: float) -> Array:
    return np.asarray(np.floor((x.high - point) / period) >= np.ceil((x.low - point) / period))


def wave(crest: float) -> Rule:
    """For the sine or the cosine, which is 1 at `crest`."""

    def rule(kernel: Kernel, x: Interval) -> Interval:
        low, high = _hull(map(kernel, x))
        has_trough, has_crest = (_reaches(x, point, 2 * np.pi) for point in (crest + np.pi, crest))
        return Interval(np.where(has_trough, -1.0, low), np.where(has_crest, 1.0, high))

    return rule


def tangent(kernel: Kernel, x: Interval) -> Interval:
    has_pole = _reaches(x, np.pi / 2, np.pi)
    return Interval(np.where(has_pole, -np.inf, kernel(x.low)), np.where(has_pole, np.inf, kernel(x.high)))


def less(kernel: Kernel, a: Interval, b: Interval) -> Interval:
    return increasing(kernel, _reversed(a), b)
