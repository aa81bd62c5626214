"""A matrix of data times a vector, as a PyTensor operation.

PyTensor hands such a product to BLAS as a product of two matrices, and for a small one the call costs more than
the arithmetic.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key


class _MatVec(Op):  # type: ignore[misc]
    __props__ = ("transposed",)

    def __init__(self, *, transposed: bool) -> None:
        self.transposed = transposed

    def make_node(self, matrix: Any, vector: Any) -> Any:
        return Apply(self, [matrix, vector], [pt.dvector()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        matrix, vector = inputs
        outputs[0][0] = vector @ matrix if self.transposed else matrix @ vector

    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> list[Any]:
        other_way = _MatVec(transposed=not self.transposed)
        return [grad_not_implemented(self, 0, inputs[0]), other_way(inputs[0], gradients[0])]

    L_op = pullback  # its name before PyTensor 3


@register_funcify_default_op_cache_key(_MatVec)  # type: ignore[untyped-decorator]
def _in_numba(op: _MatVec, **_: Any) -> Callable[..., Any]:
    def by_rows(matrix: Any, vector: Any) -> Any:
        matrix, vector = np.ascontiguousarray(matrix), np.ascontiguousarray(vector)
        result = np.empty(matrix.shape[0])
        for i in range(matrix.shape[0]):
            total = 0.0
            for j in range(matrix.shape[1]):
                total += matrix[i, j] * vector[j]
            result[i] = total
        return result

    def by_columns(matrix: Any, vector: Any) -> Any:
        matrix = np.ascontiguousarray(matrix)
        (rows, columns), result = matrix.shape, np.zeros(matrix.shape[1])
        for i in range(0, rows - 3, 4):  # four rows for each store
            a, b, c, d = vector[i], vector[i + 1], vector[i + 2], vector[i + 3]
            for j in range(columns):
                result[j] += matrix[i, j] * a + matrix[i + 1, j] * b + matrix[i + 2, j] * c + matrix[i + 3, j] * d
        for i in range(rows - rows % 4, rows):
            a = vector[i]
            for j in range(columns):
                result[j] += matrix[i, j] * a
        return result

    compiled: Callable[..., Any] = numba.njit(
        by_columns if op.transposed else by_rows, fastmath={"reassoc", "contract"}
    )
    return compiled


def dot(left: Any, right: Any) -> Any:
    matrix, vector = (left, right) if left.ndim == 2 else (right, left)
    return pt.dot(left, right) if matrix.owner else _MatVec(transposed=matrix is right)(matrix, vector)
