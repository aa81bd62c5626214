"""Linear algebra. A square matrix has its rows along a plate, and its columns along that plate's twin."""

from crossbayes.errors import SpecError
from crossbayes.ir import functions, ops
from crossbayes.ir.axes import Axis, Level
from crossbayes.ir.expr import ZERO, Expr, Operand, as_expr, position
from crossbayes.ir.functions import axis_over, integers, reduce, solve_lower, spread, sum_over, take, where
from crossbayes.language.plates import Plate


def cholesky(matrix: Expr, plate: Plate) -> Expr:
    """The lower factor L of a symmetric matrix, for which L L' = matrix. It is NaN unless that is positive definite."""
    return functions.cholesky(matrix, *square_axes("cholesky", matrix, plate))


def solve(matrix: Expr, vector: Operand, plate: Plate, *, lower: bool = False) -> Expr:
    """The x, along `plate`, for which matmul(matrix, x, plate) = vector.

    The matrix is symmetric and positive definite or, with `lower`, lower triangular, as a Cholesky factor is.
    """
    rows, columns = square_axes("solve", matrix, plate)
    if {rows, columns} <= set(as_expr(vector).axes):
        raise SpecError(f"solve takes a vector along {rows.name}, not a square matrix")
    factor = matrix if lower else functions.cholesky(matrix, rows, columns)
    halfway = forward_solve(factor, moved(as_expr(vector), columns, rows), rows, columns)
    if lower:
        return halfway
    # L' is upper triangular, so it is lower triangular when both of its axes are reversed.
    flipped = backwards(backwards(factor, rows), columns)
    return backwards(solve_lower(flipped, moved(backwards(halfway, rows), rows, columns), columns, rows), rows)


def matmul(matrix: Expr, vector: Operand, plate: Plate) -> Expr:
    """A matrix times a vector that lies along `plate`, or times a second square matrix.

    If the matrix is square, the product lies along `plate` too. Otherwise it is `total(matrix * vector, plate)`.
    """
    if not (isinstance(plate, Plate) and isinstance(matrix, Expr) and plate.axis in matrix.axes):
        raise SpecError("write matmul(matrix, vector, plate), where the matrix lies along the plate")
    rows, vector = plate.axis, as_expr(vector)
    if [plate.scope.original(axis) for axis in matrix.axes].count(plate.scope.original(rows)) == 1:
        return reduce(ops.DOT, rows, matrix, spread(vector, [rows]))
    columns = plate.twin.axis
    if {rows, columns} <= set(vector.axes):
        inner, places = third_axis(rows)
        return reduce(ops.DOT, inner, take(matrix, columns, places), take(vector, rows, places))
    return reduce(ops.DOT, columns, matrix, spread(moved(vector, rows, columns), [columns]))


def transpose(matrix: Expr, plate: Plate) -> Expr:
    """A square matrix with its rows and columns exchanged."""
    return transposed(matrix, *square_axes("transpose", matrix, plate))


def square_axes(user: str, matrix: object, plate: Plate) -> tuple[Axis, Axis]:
    if not isinstance(plate, Plate):
        raise SpecError(f"{user} needs the plate of the matrix's rows, as m.plate(...) returns, not {plate!r}")
    rows, columns = plate.axis, plate.twin.axis
    if not (isinstance(matrix, Expr) and {rows, columns} <= set(matrix.axes)):
        raise SpecError(f"{user} needs a square matrix, along {rows.name} and {rows.name}.twin, but {matrix} is not")
    return rows, columns


def moved(values: Expr, source: Axis, target: Axis) -> Expr:
    """The same values, along an axis of the same length."""
    return take(values, source, position(target))


def backwards(values: Expr, axis: Axis) -> Expr:
    return take(values, axis, sum_over(1, axis) - 1 - position(axis))


def diagonal(matrix: Expr, rows: Axis, columns: Axis) -> Expr:
    return sum_over(where(position(rows) == position(columns), matrix, 0), columns)


def transposed(matrix: Expr, rows: Axis, columns: Axis) -> Expr:
    inner, places = third_axis(rows)
    return take(moved(take(matrix, rows, places), columns, rows), inner, position(columns))


def forward_solve(factor: Expr, values: Expr, rows: Axis, columns: Axis) -> Expr:
    return moved(solve_lower(factor, values, rows, columns), columns, rows)


def third_axis(plate: Axis) -> tuple[Axis, Expr]:
    """One more axis as long as the plate, for the sum in a product of matrices, and the positions along it."""
    axis = axis_over(Level.INNER, 3, f"inner {plate.name}", position(plate))
    return axis, integers(ZERO, sum_over(1, plate) - 1, axis)
