"""What each operation means, in NumPy. An array has one dimension for each axis of its expression."""

from collections.abc import Callable
from math import prod

import numpy as np
from scipy import special as scipy_special

from crossbayes.language.expr import Axes, Axis, Expr, Level, union, without
from crossbayes.special import Array

Kernel = Callable[..., Array]

_CHUNK = 8192
_SMALL_BASE = 256
"""Up to here a difference of lgammas loses no digits that matter. Beyond, two terms of Stirling's series will do."""


def _log_rising(a: Array, n: Array) -> Array:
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


_ELEMENTWISE: dict[str, Kernel] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "pow": lambda x, power: x**power,
    "abs": np.abs,
    "floor": np.floor,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "sigmoid": scipy_special.expit,
    "softplus": lambda x: np.logaddexp(0, x),
    "logaddexp": np.logaddexp,
    "lgamma": scipy_special.gammaln,
    "digamma": scipy_special.digamma,
    "log_rising": _log_rising,
    "log_falling": lambda k, m: np.where(k >= m, _log_rising(np.maximum(k - m, 0) + 1, m), -np.inf),
    "lt": lambda a, b: (a < b).astype(float),
    "le": lambda a, b: (a <= b).astype(float),
    "eq": lambda a, b: (a == b).astype(float),
    "where": np.where,
    "named": lambda x: x,
}


def alignment(axes: Axes, target: Axes) -> tuple[slice | None, ...]:
    """The index that lines an array up for broadcasting against `target`."""
    return tuple(slice(None) if axis in axes else None for axis in target)


def logsumexp(x: Array, axis: int | tuple[int, ...]) -> Array:
    # SciPy's version checks and converts enough to take ten times as long on small arrays.
    peak = x.max(axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    terms = x - peak
    np.exp(terms, where=terms > -60, out=terms)  # most terms of a wide sum are too small to count
    return np.asarray(np.log(np.maximum(terms, 0, out=terms).sum(axis=axis)) + peak.squeeze(axis))


def kernel_for(expr: Expr) -> Kernel:
    shapes = [arg.axes for arg in expr.args]
    match expr.op:
        case "const":
            constant = np.array(expr.attr)
            return lambda: constant
        case "sum" | "max" | "logsumexp":
            reductions: dict[str, Kernel] = {"sum": np.add.reduce, "max": np.maximum.reduce, "logsumexp": logsumexp}
            reduction, dimension = reductions[expr.op], shapes[0].index(expr.attr)
            return lambda x: reduction(x, dimension)
        case "dot":
            return _dot(shapes[0], shapes[1], expr.attr, expr.axes)
        case "take":
            return _take(shapes[0], shapes[1], expr.attr, expr.axes)
        case "scatter":
            return _scatter(shapes[0], shapes[1][0], shapes[2][0], expr.axes)
        case "pick":
            return _pick(shapes[0], shapes[1], expr.attr, expr.axes)
        case "derived":
            return _derived(expr.attr, shapes)
    function = _ELEMENTWISE[expr.op]
    if all(axes == expr.axes[len(expr.axes) - len(axes) :] for axes in shapes):
        return function
    indices = [alignment(axes, expr.axes) for axes in shapes]
    if len(indices) == 2:  # by far the commonest, and on small arrays the loop would cost as much as the work
        left, right = indices
        return lambda a, b: function(a[left], b[right])
    return lambda *args: function(*[arg[index] for arg, index in zip(args, indices, strict=True)])


def _order(axes: Axes, wanted: Axes) -> list[int]:
    return [axes.index(axis) for axis in wanted]


def _dot(left: Axes, right: Axes, axis: Axis, result: Axes) -> Kernel:
    both = tuple(other for other in result if other in left and other in right)
    rows, columns = without(left, axis, *both), without(right, axis, *both)
    if not rows or not columns:  # no matrix product to hand to BLAS, so spare the copies
        numbers = [_order(union(left, right), axes) for axes in (left, right, result)]
        if both:
            return lambda a, b: np.einsum(a, numbers[0], b, numbers[1], numbers[2])
    to_left, to_right = _order(left, (*both, *rows, axis)), _order(right, (*both, axis, *columns))
    back, stacked = _order(both + rows + columns, result), len(both)

    def dot(a: Array, b: Array) -> Array:
        a, b = a.transpose(to_left), b.transpose(to_right)
        stack, length, row_shape, column_shape = (
            a.shape[:stacked],
            a.shape[-1],
            a.shape[stacked:-1],
            b.shape[stacked + 1 :],
        )
        product = a.reshape(*stack, prod(row_shape), length) @ b.reshape(*stack, length, prod(column_shape))
        return product.reshape(stack + row_shape + column_shape).transpose(back)

    return dot


def _take(source: Axes, index: Axes, axis: Axis, result: Axes) -> Kernel:
    others, dimension = without(source, axis), source.index(axis)
    if not set(index) & set(others):
        back = _order(source[:dimension] + index + source[dimension + 1 :], result)
        return lambda x, i: np.asarray(x.take(i.astype(np.intp), dimension)).transpose(back)
    source_index, index_index = alignment(others, result), alignment(index, result)

    def take_along(x: Array, i: Array) -> Array:
        indices = i.astype(np.intp)[index_index][..., None]
        return np.take_along_axis(np.moveaxis(x, dimension, -1)[source_index], indices, -1)[..., 0]

    return take_along


def _scatter(values: Axes, source: Axis, target: Axis, result: Axes) -> Kernel:
    back = _order((target, *without(values, source)), result)

    def scatter(x: Array, index: Array, like: Array) -> Array:
        x = np.moveaxis(x, values.index(source), 0)
        totals = np.zeros((len(like), *x.shape[1:]))
        np.add.at(totals, index.astype(np.intp), x)
        return totals.transpose(back)

    return scatter


def _pick(weights: Axes, uniform: Axes, axis: Axis, result: Axes) -> Kernel:
    def pick(p: Array, u: Array) -> Array:
        cumulative = np.moveaxis(p, weights.index(axis), -1)[alignment(weights, result)].cumsum(-1)
        passed = cumulative <= u[alignment(uniform, result)][..., None] * cumulative[..., -1:]
        return np.asarray(passed[..., :-1].sum(-1, dtype=float))

    return pick


def _derived(function: Kernel, shapes: list[Axes]) -> Kernel:
    batches = [sum(axis.level < Level.PLATE for axis in axes) for axes in shapes]

    def derive(*args: Array) -> Array:
        flat = (arg.reshape(prod(arg.shape[:n]), *arg.shape[n:]) for arg, n in zip(args, batches, strict=True))
        return np.asarray(function(*flat), dtype=float)

    return derive
