"""The pass that turns a sum over short rising factorials into two matrix products.

    before                                  after
    sum over k of w(k) / (k x)_n            w @ (1 / (C @ powers of x)), times a factor that is free of k

With u = x / (1 + x) and v = 1 / (1 + x),

    (k x)_n = k x (1 + x) ** (n - 1) * product over j < n of (k u + j v)

The product is a polynomial in u and v with positive coefficients, so nothing cancels, and it is bounded above
and below for every x, so nothing overflows. As u + v = 1, all lengths can be written in the powers of one degree.
"""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis, Level
from crossbayes.ir.functions import derived, exp, integers, largest, log, log1p, named, reduce, where
from crossbayes.ir.marginal import Marginal
from crossbayes.ir.spec import Holds, Spec
from crossbayes.partitions.rising_sum import RisingSum, rising_sum
from crossbayes.partitions.support import NARROW

_MAX_LOG_SIZE = 340
"""Gradients square the polynomial, and that must stay within float64."""
_MAX_WEIGHTS = 2_000_000


def expand_factorials(spec: Spec, holds: Holds) -> Spec:
    def expanded(old: Marginal) -> Marginal:
        form = rising_sum(old)
        if not form or form.scale.axes or len(form.length.axes) != 1 or not old.is_narrow(holds, NARROW):
            return old
        longest, highest = largest(form.length), largest(old.high)
        members = reduce(ops.SUM, form.length.axes[0], form.length >= 0)
        in_range = ((longest - 1) * log(highest + longest) <= _MAX_LOG_SIZE) & (form.length >= 1) & (old.low >= 1)
        return _expanded(old, form) if holds(in_range & (members * longest * highest <= _MAX_WEIGHTS)) else old

    return spec.with_better_sums(expanded)


def _expanded(marginal: Marginal, form: RisingSum) -> Marginal:
    """The new support has one copy of the values for each distinct length. Each member weighs only its own."""
    name, axis, x, length = marginal.name, marginal.axis, form.scale, form.length
    once = marginal.candidates
    new = marginal.summing(derived(repeated_values, [axis], once, length))
    own = derived(repeated_lengths, [axis], once, length) == length
    log_weights = where(own, new.at(form.log_weight, new.values) - log(new.values), -math.inf)
    peak = reduce(ops.MAX, axis, log_weights)
    weights = named(f"{name}_weights", exp(log_weights - peak))

    # The short axis comes first, so that loops run along the long one.
    power_axis, degree = Axis(Level.INNER, -1, f"{name}_power"), named("degree", largest(length) - 1)
    exponents = named("exponents", integers(degree * 0, degree, power_axis))
    powers = named("powers", exp(exponents * log(x) - degree * log1p(x)))
    coefficients = named("coefficients", derived(polynomial_coefficients, [power_axis, axis], once, length))
    reciprocals = named("reciprocals", 1 / reduce(ops.DOT, power_axis, coefficients, powers))
    total = named(f"{name}_total", reduce(ops.DOT, axis, weights, reciprocals))
    log_total = log(total) + peak - log(x) - (length - 1) * log1p(x)
    return replace(new, logits=new.logits + log(own), linear=(log_total, weights * reciprocals / total))


def repeated_values(values: Array, lengths: Array) -> Array:
    return np.concatenate([values[0]] * len(_distinct(lengths)))


def repeated_lengths(values: Array, lengths: Array) -> Array:
    return np.repeat(_distinct(lengths), values.shape[1])


def polynomial_coefficients(values: Array, lengths: Array) -> Array:
    distinct = _distinct(lengths)
    powers = values ** np.arange(distinct[-1])[:, None]
    return np.hstack([_elevated_stirling(n, distinct[-1] - 1).T @ powers[:n] for n in distinct])


def _distinct(lengths: Array) -> list[int]:
    return sorted({int(length) for length in lengths.flat})


@lru_cache(maxsize=1024)
def _elevated_stirling(length: int, degree: int) -> Array:
    """Entry (p, q) is the coefficient of k ** p * u ** q * v ** (degree - q) in the product."""
    stirling = np.atleast_1d(np.poly(-np.arange(1.0, length)))[::-1]
    spare = degree - (length - 1)
    table = np.zeros((length, degree + 1))
    for p, coefficient in enumerate(stirling):
        table[p, p : p + spare + 1] = [coefficient * math.comb(spare, i) for i in range(spare + 1)]
    return table
