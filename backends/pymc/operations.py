"""PyTensor operations that stand in for slower graphs when the backend itself runs a model.

PyTensor hands a small matrix times a vector to BLAS, where the call costs more than the arithmetic. And its derivative
of `log_rising` is several times as long as a difference of digammas. Its `logaddexp` calls the C library four times for
each number. nutpie unpacks every input at every gradient,
so it is given many inputs as one.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numba
import numba.extending
import numpy as np
import pytensor.tensor as pt
from numpy.lib.stride_tricks import as_strided
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import numba_funcify

from crossbayes.ir.arrays import Array
from crossbayes.ir.special import log1p_of_fraction

numba.extending.register_jitable(error_model="numpy", fastmath={"contract"})(log1p_of_fraction)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))


def dot(left: Any, right: Any) -> Any:
    matrix, vector = (left, right) if left.ndim == 2 else (right, left)
    return (
        pt.dot(left, right) if matrix.owner else _Product(_by_columns if matrix is right else _by_rows)(matrix, vector)
    )


def log_rising(a: Any, n: Any, xp: Any = pt) -> Any:
    """Takes the place of the generated function, so it has its signature."""
    return _member_by_member(_LogRising(_rising_and_slope, outputs=(1, 1)), a, n)


def logaddexp(a: Any, b: Any) -> Any:
    return _member_by_member(_LogAddExp(_logaddexp_and_slopes, outputs=(1, 1, 1)), a, b)


def _member_by_member(op: "Loops", *operands: Any) -> Any:
    a, b = pt.broadcast_arrays(*(pt.cast(each, "float64") for each in operands))
    return op(a.ravel(), b.ravel())[0].reshape(a.shape, ndim=a.ndim)


def pack(parts: Sequence[Array]) -> Array:
    """Numbers and vectors end to end, after the positions at which they start and stop."""
    return np.hstack([np.cumsum([len(parts) + 1, *(part.size for part in parts)], dtype=float), *parts])


class Unpack(Op):  # type: ignore[misc]
    """A view of one part of what `pack` made."""

    __props__ = ("place", "ndim")
    view_map: ClassVar = {0: [0]}

    def __init__(self, place: int, ndim: int) -> None:
        self.place, self.ndim = place, ndim

    def make_node(self, packed: Any) -> Any:
        return Apply(self, [packed], [pt.dvector() if self.ndim else pt.dscalar()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = self.function()(*inputs)

    def function(self) -> Callable[[Array], Array]:
        place = self.place
        if self.ndim:
            return lambda packed: packed[int(packed[place]) : int(packed[place + 1])]
        return lambda packed: as_strided(packed[int(packed[place]) :], shape=(), strides=())


numba_funcify.register(Unpack, lambda op, **_: numba.njit(op.function()))


class Loops(Op):  # type: ignore[misc]
    """From some arrays to one or more, by a function that Numba compiles."""

    __props__ = ("name",)

    def __init__(self, function: Callable[..., Any], name: str = "", outputs: Sequence[int] = (1,)) -> None:
        """`name` must identify the function. `outputs` has the number of dimensions of each."""
        self.function, self.name, self.outputs = function, name or function.__name__, outputs

    def __str__(self) -> str:
        return self.function.__name__

    def make_node(self, *inputs: Any) -> Any:
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=(None,) * n) for n in self.outputs])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        values = self.function(*inputs)
        for output, value in zip(outputs, values if len(outputs) > 1 else [values], strict=True):
            output[0] = value


@numba_funcify.register(Loops)  # type: ignore[untyped-decorator]
def _in_numba(op: Loops, **_: Any) -> Any:
    freedoms = {"contract", "reassoc"} if isinstance(op, _Product) else {"contract"}  # to vectorise the sums
    return numba.njit(op.function, error_model="numpy", fastmath=freedoms)


class _Product(Loops):
    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> list[Any]:
        other_way = _Product(_by_rows if self.function is _by_columns else _by_columns)
        return [grad_not_implemented(self, 0, inputs[0]), other_way(inputs[0], gradients[0])]

    L_op = pullback  # its name before PyTensor 3


class _LogRising(Loops):
    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> list[Any]:
        return [gradients[0] * outputs[1], gradients[0] * pt.digamma(inputs[0] + inputs[1])]

    L_op = pullback


class _LogAddExp(Loops):
    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> list[Any]:
        return [gradients[0] * slope for slope in outputs[1:]]

    L_op = pullback


def _logaddexp_and_slopes(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """Both loops are vectorised, since exp(-|a - b|) is a power of 2 times a series."""
    a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
    value, by_a, by_b, bits = np.empty(len(a)), np.empty(len(a)), np.empty(len(a)), np.empty(len(a), np.int64)
    for i in range(len(a)):
        x = 0.0 if a[i] == b[i] else -abs(a[i] - b[i])  # both may be -inf
        power = np.rint(x * 1.4426950408889634) if x > -708 else -1023.0  # and 2 ** -1023 has the bits of 0
        rest = 0.0 if x <= -708 else x - power * 0.6931471803691238 - power * 1.9082149292705877e-10
        series = 0.0
        for coefficient in _EXP_SERIES:
            series = series * rest + coefficient
        value[i], bits[i] = series, (np.int64(np.int32(power)) + 1023) << 52
    powers = bits.view(np.float64)
    for i in range(len(a)):
        lesser, is_first = value[i] * powers[i], a[i] > b[i]
        greater = 1 / (1 + lesser)
        value[i] = (a[i] if is_first else b[i]) + log1p_of_fraction(lesser)
        by_a[i], by_b[i] = (greater if is_first else lesser * greater), (lesser * greater if is_first else greater)
    return value, by_a, by_b


def _by_rows(matrix: Array, vector: Array) -> Array:
    matrix, vector = np.ascontiguousarray(matrix), np.ascontiguousarray(vector)
    result = np.empty(matrix.shape[0])
    for i in range(matrix.shape[0]):
        total = 0.0
        for j in range(matrix.shape[1]):
            total += matrix[i, j] * vector[j]
        result[i] = total
    return result


def _by_columns(matrix: Array, vector: Array) -> Array:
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


def _rising_and_slope(a: Array, n: Array) -> tuple[Array, Array]:
    """By the method of `crossbayes.ir.special.log_rising`."""

    def stepped_up(z: float) -> tuple[float, float, float]:
        """z (z + 1) ... (z + 7) / (z + 8) ** 8, and what lgamma and digamma have beside their leading logs."""
        u, r = z * (z + 7), 1 / (z + 8)
        s = r * r
        outer, inner = u * s * ((u + 12) * s), (u + 6) * s * ((u + 10) * s)
        series = r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s * (1 / 1188)))))
        slope = r / 2 + s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s * (1 / 132)))))
        slope += (2 * z + 7) * s * ((2 * u + 12) * s * inner + (2 * u + 16) * s * outer) / (outer * inner)
        return outer * inner, series, -slope

    a, n = np.ascontiguousarray(a), np.ascontiguousarray(n)
    value, slope, steps = np.empty(len(a)), np.empty(len(a)), np.empty(len(a))
    for i in range(len(a)):  # with no logs in it, this loop is vectorised
        (steps_a, series_a, slope_a), (steps_b, series_b, slope_b) = stepped_up(a[i]), stepped_up(a[i] + n[i])
        value[i], slope[i], steps[i] = series_b - series_a, slope_b - slope_a, steps_b / steps_a
    for i in range(len(a)):
        ratio = n[i] / (a[i] + 8)
        growth = np.log(1 + ratio) + (ratio - (1 + ratio - 1)) / (1 + ratio)  # log1p, in half the time
        value[i] += (a[i] + n[i] - 0.5) * growth + n[i] * (np.log(a[i] + 8) - 1) - np.log(steps[i])
        slope[i] += growth
    return value, slope
