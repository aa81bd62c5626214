"""The NumPy kernels of the operations on square matrices. Any other axes are batches."""

from contextlib import suppress

import numpy as np

from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, alignment, without
from crossbayes.ir.kernels import Kernel, Signature


def cholesky(signature: Signature) -> Kernel:
    matrix, (axes,), result = signature

    def factorise(x: Array) -> Array:
        x = _last(x, axes, result, matrix)
        try:
            factors = np.linalg.cholesky(x)
        except np.linalg.LinAlgError:  # one matrix must not spoil the rest of its batch
            factors = np.full(x.shape, np.nan)
            for index in np.ndindex(x.shape[:-2]):
                with suppress(np.linalg.LinAlgError):
                    factors[index] = np.linalg.cholesky(x[index])
        return _back(factors, result, matrix)

    return factorise


def cholesky_rate(signature: Signature) -> Kernel:
    """dL = L lower(inv(L) dA inv(L)'), with the diagonal halved (Murray, 2016)."""
    matrix, operands, result = signature

    def rate(*args: Array) -> Array:
        factor, change = (_last(x, axes, result, matrix) for x, axes in zip(args, operands, strict=True))
        inner = _substitute(factor, _substitute(factor, change).swapaxes(-1, -2))
        return _back(factor @ (np.tril(inner) * (1 - np.eye(inner.shape[-1]) / 2)), result, matrix)

    return rate


def solve(signature: Signature) -> Kernel:
    (rows, columns), (of_factor, of_values), result = signature

    def substitute(factor: Array, values: Array) -> Array:
        factor = _last(factor, of_factor, result, (rows, columns))
        values = _last(values, of_values, without(result, columns), (rows,))
        return _back(_substitute(factor, values[..., None])[..., 0], result, (columns,))

    return substitute


def _substitute(lower: Array, right: Array) -> Array:
    """Forward substitution, a row at a time over the whole batch. SciPy's would loop over the batch in Python."""
    solved = np.zeros(np.broadcast_shapes(lower.shape[:-2], right.shape[:-2]) + right.shape[-2:])
    for row in range(lower.shape[-1]):
        known = (lower[..., row, None, :row] @ solved[..., :row, :])[..., 0, :]
        solved[..., row, :] = (right[..., row, :] - known) / lower[..., row, row, None]
    return solved


def _last(x: Array, axes: Axes, result: Axes, core: Axes) -> Array:
    """With the `core` axes at the end, and the others lined up with those of the result."""
    moved = np.moveaxis(x, [axes.index(axis) for axis in core], range(-len(core), 0))
    return moved[alignment(axes, without(result, *core))]


def _back(x: Array, result: Axes, core: Axes) -> Array:
    return np.moveaxis(x, range(-len(core), 0), [result.index(axis) for axis in core])
