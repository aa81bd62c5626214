"""The NumPy functions behind the operations. An array has one dimension for each axis of its expression."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import special as scipy_special

from crossbayes.ir import special
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Level, alignment, union, without

Kernel = Callable[..., Array]


class Signature(NamedTuple):
    """What a kernel is made for: a node's attribute, the axes of each argument, and those of the result."""

    attr: Any
    operands: list[Axes]
    result: Axes


_CHUNK = 8192
_SMALL_BASE = 256
"""Up to here a difference of lgammas loses no digits that matter. Beyond, two terms of Stirling's series will do."""


def log_rising(a: Array, n: Array) -> Array:
    if a.max(initial=0) <= _SMALL_BASE:
        return np.asarray(scipy_special.gammaln(a + n) - scipy_special.gammaln(a))
    # Stirling's series runs three times as fast when its temporary arrays stay in cache.
    with np.nditer([a, n, None], ["external_loop", "buffered"], buffersize=_CHUNK, order="C") as chunks:
        for base, length, result in chunks:
            end = base + length
            small = np.minimum(base, end) <= _SMALL_BASE
            series = _stirling_series(1 / end) - _stirling_series(1 / base)
            result[...] = (end - 0.5) * np.log1p(length / base) + length * (np.log(base) - 1) + series
            result[small] = scipy_special.gammaln(end[small]) - scipy_special.gammaln(base[small])
        return chunks.operands[2]


def _stirling_series(inverse: Array) -> Array:
    return np.asarray(inverse * (1 / 12 - inverse * inverse * (1 / 360)))


def log_falling(k: Array, m: Array) -> Array:
    return np.where(k >= m, log_rising(np.maximum(k - m, 0) + 1, m), -np.inf)


def normal_log_odds(x: Array) -> Array:
    tail = scipy_special.log_ndtr(-np.abs(x))
    return np.asarray(np.sign(x) * (np.log1p(-np.exp(tail)) - tail))


def normal_log_odds_slope(x: Array) -> Array:
    return np.asarray(
        np.sqrt(2 / np.pi) / (scipy_special.erfcx(np.abs(x) / np.sqrt(2)) * scipy_special.ndtr(np.abs(x)))
    )


def gamma_log_odds(a: Array, log_x: Array) -> Array:
    x = np.exp(log_x)
    return _log_odds(scipy_special.gammainc(a, x), scipy_special.gammaincc(a, x), special.gamma_log_odds, a, log_x)


def beta_log_odds(a: Array, b: Array, logit_x: Array) -> Array:
    # The greater of x and 1 - x has lost its digits, so mirror the function where that is x.
    sign, lesser = np.where(logit_x < 0, 1, -1), scipy_special.expit(-np.abs(logit_x))
    a, b = np.where(sign > 0, a, b), np.where(sign > 0, b, a)
    below = scipy_special.betainc(a, b, lesser)
    above = scipy_special.betaincc(a, b, lesser, out=np.array(1 - below), where=below > 0.99)  # it is far slower
    return np.asarray(sign * _log_odds(below, above, special.beta_log_odds, a, b, sign * logit_x))


@np.errstate(divide="ignore")
def _log_odds(below: Array, above: Array, in_logs: Kernel, *args: Array) -> Array:
    """From SciPy's two tails, and by the slower function `in_logs` where one of them underflows."""
    result = np.array(np.log(below) - np.log(above))
    if (far := np.abs(result) > 600).any():
        result[far] = in_logs(*(np.broadcast_to(arg, far.shape)[far] for arg in args), scipy_special)
    return result


def logsumexp(x: Array, axis: int | tuple[int, ...]) -> Array:
    # SciPy's version checks and converts enough to take ten times as long on small arrays.
    peak = x.max(axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    terms = x - peak
    np.exp(terms, where=terms > -60, out=terms)  # most terms of a wide sum are too small to count
    return np.asarray(np.log(np.maximum(terms, 0, out=terms).sum(axis=axis)) + peak.squeeze(axis))


def constant(signature: Signature) -> Kernel:
    value = np.array(signature.attr)
    return lambda: value


def unbound(signature: Signature) -> Kernel:
    raise KeyError(f"no value for {signature.attr}")


def broadcasting(function: Kernel) -> Callable[[Signature], Kernel]:
    def make(signature: Signature) -> Kernel:
        _, operands, result = signature
        if all(axes == result[len(result) - len(axes) :] for axes in operands):
            return function
        indices = [alignment(axes, result) for axes in operands]
        if len(indices) == 2:  # by far the commonest, and on small arrays the loop would cost as much as the work
            left, right = indices
            return lambda a, b: function(a[left], b[right])
        return lambda *args: function(*[arg[index] for arg, index in zip(args, indices, strict=True)])

    return make


def reducing(function: Kernel) -> Callable[[Signature], Kernel]:
    return lambda signature: partial(function, axis=signature.operands[0].index(signature.attr))


def _order(axes: Axes, wanted: Axes) -> list[int]:
    return [axes.index(axis) for axis in wanted]


def dot(signature: Signature) -> Kernel:
    axis, (left, right), result = signature
    both = tuple(other for other in result if other in left and other in right)
    rows, columns = without(left, axis, *both), without(right, axis, *both)
    if not rows or not columns:  # no matrix product to hand to BLAS, so spare the copies
        numbers = [_order(union(left, right), axes) for axes in (left, right, result)]
        if both:
            return lambda a, b: np.einsum(a, numbers[0], b, numbers[1], numbers[2])
    to_left, to_right = _order(left, (*both, *rows, axis)), _order(right, (*both, axis, *columns))
    back, stacked = _order(both + rows + columns, result), len(both)

    def matrix_product(a: Array, b: Array) -> Array:
        a, b = a.transpose(to_left), b.transpose(to_right)
        stack, length, row_shape, column_shape = (
            a.shape[:stacked],
            a.shape[-1],
            a.shape[stacked:-1],
            b.shape[stacked + 1 :],
        )
        product = a.reshape(*stack, prod(row_shape), length) @ b.reshape(*stack, length, prod(column_shape))
        return product.reshape(stack + row_shape + column_shape).transpose(back)

    return matrix_product


def take(signature: Signature) -> Kernel:
    axis, (source, index), result = signature
    others, dimension = without(source, axis), source.index(axis)
    if not set(index) & set(others):
        back = _order(source[:dimension] + index + source[dimension + 1 :], result)
        return lambda x, i: np.asarray(x.take(i.astype(np.intp), dimension)).transpose(back)
    source_index, index_index = alignment(others, result), alignment(index, result)

    def take_along(x: Array, i: Array) -> Array:
        indices = i.astype(np.intp)[index_index][..., None]
        return np.take_along_axis(np.moveaxis(x, dimension, -1)[source_index], indices, -1)[..., 0]

    return take_along


def scatter(signature: Signature) -> Kernel:
    _, (values, source, (target,)), result = signature
    others = without(values, *source)
    source_last, back = _order(values, others + source), _order((*others, target), result)

    def add_up(x: Array, index: Array, like: Array) -> Array:
        x = x.transpose(source_last)
        shape = (*x.shape[: len(others)], len(like))
        bins = np.arange(0, prod(shape), len(like))[:, None] + index.astype(np.intp).ravel()
        return np.bincount(bins.ravel(), x.ravel(), prod(shape)).reshape(shape).transpose(back)

    return add_up


def pick(signature: Signature) -> Kernel:
    axis, (weights, uniform), result = signature

    def invert_cdf(p: Array, u: Array) -> Array:
        cumulative = np.moveaxis(p, weights.index(axis), -1)[alignment(weights, result)].cumsum(-1)
        passed = cumulative <= u[alignment(uniform, result)][..., None] * cumulative[..., -1:]
        return np.asarray(passed[..., :-1].sum(-1, dtype=float))

    return invert_cdf


def derived(signature: Signature) -> Kernel:
    function, shapes, _ = signature
    batches = [sum(axis.level < Level.PLATE for axis in axes) for axes in shapes]

    def derive(*args: Array) -> Array:
        flat = (arg.reshape(prod(arg.shape[:n]), *arg.shape[n:]) for arg, n in zip(args, batches, strict=True))
        return np.asarray(function(*flat), dtype=float)

    return derive
