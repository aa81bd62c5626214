"""Free coordinates for variables that are constrained together, or by each other.

Each class is the distribution of the coordinates, which range over the whole real line: its density includes the
Jacobian. The user's variable is an expression in them, so that no backend has to know of the constraint.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Axis, Level, union
from crossbayes.ir.distribution import Continuous, Lookup, Scalar
from crossbayes.ir.domains import POSITIVE, Domain, Parameter, Requirement, is_finite
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import ZERO, Expr, Operand, apply, as_expr, input_leaf, position, variable_leaf
from crossbayes.ir.functions import (
    cholesky,
    cumulative_sum,
    exp,
    expm1,
    lgamma,
    log,
    log_rising,
    logit,
    maximum,
    minimum,
    previous,
    reduce,
    sigmoid,
    softplus,
    sqrt,
    sum_over,
    take,
    where,
)
from crossbayes.ir.spec import Constrained, Site
from crossbayes.language.matrices import backwards, moved, third_axis

_MOST_PROPOSALS = 100_000


@dataclass(frozen=True, eq=False)
class Coordinates(Continuous):
    standard: ClassVar[bool] = False

    @abstractmethod
    def constrain(self, free: Expr) -> Expr:
        """The user's variable."""

    @abstractmethod
    def unconstrain(self, value: Expr) -> Expr:
        """The inverse of `constrain`."""

    @abstractmethod
    def log_jacobian(self, free: Expr) -> Expr:
        """A term for each coordinate."""

    def site(self, name: str, family: str, free: Expr, origin: str, event: Axes = ()) -> Site:
        """The parameter `free`, standing for the variable that the user calls `name`."""
        value = self.constrain(free)
        leaf = variable_leaf(name, value.axes)
        shown = Constrained(name, family, value, leaf, self.unconstrain(leaf), self.log_jacobian(free))
        return Site(free.attr, self, free, free.axes, False, origin, event=event, stands_for=shown)


@dataclass(frozen=True, eq=False)
class Rescaled(Coordinates):
    """For a scalar whose bounds depend on other variables: the log or the logit of its place between them."""

    base: Scalar

    @property
    def parameters(self) -> list[Parameter]:
        low, high = self.base.support
        is_bounded = is_finite(low) and is_finite(high)
        return [*self.base.parameters, *([Parameter("width", high - low, POSITIVE)] if is_bounded else [])]

    @property
    def is_proper(self) -> bool:
        return self.base.is_proper

    def requirements(self, owner: str) -> list[Requirement]:
        return self.base.requirements(owner)

    def constrain(self, free: Expr) -> Expr:
        low, high = self.base.support
        if is_finite(low):
            return low + ((high - low) * sigmoid(free) if is_finite(high) else exp(free))
        return high - exp(free)

    def unconstrain(self, value: Expr) -> Expr:
        return self._inverse(value, *self.base.support)

    def _inverse(self, value: Expr, low: Expr, high: Expr) -> Expr:
        if is_finite(low):
            return log(value - low) - (log(high - value) if is_finite(high) else 0)
        return log(high - value)

    def log_jacobian(self, free: Expr) -> Expr:
        low, high = self.base.support
        return log(high - low) - softplus(free) - softplus(-free) if is_finite(low) and is_finite(high) else free

    def log_density(self, x: Expr) -> Expr:
        low, high = self.base.support
        density = self.base.log_density(self.constrain(x)) + self.log_jacobian(x)
        return (
            where(low < high, density, -math.inf)
            if is_finite(low) and is_finite(high) and (high - low).variables
            else density
        )

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return _free(self._inverse, self.base.draw(rng, value), self.base, value)


@dataclass(frozen=True, eq=False)
class Gaps(Rescaled):
    """For an increasing vector: the log of each step up or, below an upper end, the logit of the share that it takes.

    Where there is no end to start from, the first coordinate is the first value.
    """

    _along: Axis
    _from_last: int
    """The place of that axis among the dimensions of a draw, such as -1."""

    def constrain(self, free: Expr) -> Expr:
        (low, high), axis = self.base.support, self._along
        if is_finite(low) and is_finite(high):
            return low + (high - low) * -expm1(-cumulative_sum(softplus(free - self._offset), axis))
        if is_finite(high):
            return high - backwards(cumulative_sum(exp(free), axis), axis)
        if is_finite(low):
            return low + cumulative_sum(exp(free), axis)
        return cumulative_sum(where(position(axis) == 0, free, exp(self.log_jacobian(free))), axis)

    @property
    def _offset(self) -> Expr:
        """Makes coordinates of 0 space the values evenly."""
        return log(sum_over(1, self._along) - position(self._along))

    def _inverse(self, value: Expr, low: Expr, high: Expr) -> Expr:
        axis, is_first = self._along, position(self._along) == 0
        if is_finite(high) and not is_finite(low):
            value, low, high = -backwards(value, axis), -high, -low
        if not is_finite(low):
            return where(is_first, value, log(value - previous(value, axis)))
        log_step = log(value - where(is_first, low, previous(value, axis)))
        return log_step - log(high - value) + self._offset if is_finite(high) else log_step

    def log_jacobian(self, free: Expr) -> Expr:
        (low, high), axis = self.base.support, self._along
        if is_finite(low) and is_finite(high):
            odds = free - self._offset
            return log(high - low) - cumulative_sum(softplus(odds), axis) - softplus(-odds)
        return free if is_finite(low) or is_finite(high) else where(position(axis) == 0, 0, free)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        parameters = [each.value for each in self.base.parameters]
        if not any(self._along in each.axes for each in parameters):
            drawn = np.sort(value(0) + self.base.draw(rng, value), axis=self._from_last)
        elif any(each.variables for each in parameters):
            # How much of the density is on the ordered region then depends on those variables, and tilts their prior.
            raise UnsupportedError(
                "cannot simulate an ordered vector whose parameters both vary along it and depend on latent "
                "variables; fix its values"
            )
        else:
            drawn = self._by_rejection(rng, value)
        return _free(self._inverse, drawn, self.base, value, (self._along, self._from_last))

    def _by_rejection(self, rng: np.random.Generator, value: Lookup) -> Array:
        drawn, done = value(0), np.array(False)
        for _ in range(_MOST_PROPOSALS):
            drawn = np.where(done, drawn, self.base.draw(rng, value))
            done = np.asarray((np.diff(drawn, axis=self._from_last) > 0).all(axis=self._from_last, keepdims=True))
            if done.all():
                return drawn
        raise UnsupportedError("cannot simulate an ordered vector whose members are almost never in order")


@dataclass(frozen=True, eq=False)
class _LogitBeta(Coordinates):
    """Independent coordinates, each the logit of a Beta variable, plus an offset."""

    concentration: Operand
    domains: ClassVar[dict[str, Domain]] = {"concentration": POSITIVE}

    @property
    @abstractmethod
    def _shapes(self) -> tuple[Expr, Expr]: ...

    @property
    def _offset(self) -> Expr:
        return ZERO

    def log_density(self, x: Expr) -> Expr:
        (a, b), odds = self._shapes, x - self._offset
        return log_rising(b, a) - lgamma(a) - a * softplus(-odds) - b * softplus(odds)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        a, b = (log_gamma_draw(rng, value(shape)) for shape in self._shapes)
        return np.asarray(a - b + value(self._offset))


@dataclass(frozen=True, eq=False)
class Sticks(_LogitBeta):
    """For a Dirichlet: the logit of the share that each category takes of what those before it left.

    The shares are independent under the prior, and under counts too, which suits a sampler's diagonal metric.
    """

    _categories: Axis
    _sticks: Axis
    """It has one member fewer."""

    @property
    def _shapes(self) -> tuple[Expr, Expr]:
        concentration = as_expr(self.concentration)
        if self._categories not in concentration.axes:
            return concentration, concentration * self._later
        return moved(concentration, self._categories, self._sticks), self._total_after(concentration)

    @property
    def _later(self) -> Expr:
        """How many categories come after each stick's own."""
        return sum_over(1, self._sticks) - position(self._sticks)

    @property
    def _offset(self) -> Expr:
        """Makes coordinates of 0 give equal shares."""
        return log(self._later)

    def _total_after(self, values: Expr) -> Expr:
        """Added up from the far end, so that a small remainder keeps its digits."""
        axis = self._categories
        return take(cumulative_sum(backwards(values, axis), axis), axis, self._later - 1)

    def constrain(self, free: Expr) -> Expr:
        odds, place, last = free - self._offset, position(self._categories), sum_over(1, self._sticks)
        used = take(cumulative_sum(softplus(odds), self._sticks), self._sticks, maximum(place - 1, 0))
        taken = take(softplus(-odds), self._sticks, minimum(place, last - 1))
        return exp(-((place > 0) * used + (place < last) * taken))

    def unconstrain(self, value: Expr) -> Expr:
        return log(moved(value, self._categories, self._sticks)) - log(self._total_after(value)) + self._offset

    def log_jacobian(self, free: Expr) -> Expr:
        """To all the shares but the last."""
        odds = free - self._offset
        return -softplus(-odds) - self._later * softplus(odds)


@dataclass(frozen=True, eq=False)
class PartialCorrelations(_LogitBeta):
    """For LKJ: twice the Fisher z of each partial correlation, row by row below the diagonal.

    These are independent (Lewandowski, Kurowicka and Joe, 2009).
    """

    _rows: Axis
    _columns: Axis
    _pairs: Axis
    _is_factor: bool
    """Whether the variable is the Cholesky factor, rather than the correlation matrix."""

    @property
    def _places(self) -> tuple[Expr, Expr]:
        """The row and the column of each pair."""
        pair = position(self._pairs)
        row = apply(ops.FLOOR, (1 + sqrt(8 * pair + 2)) / 2)
        return row, pair - row * (row - 1) / 2

    @property
    def _shapes(self) -> tuple[Expr, Expr]:
        shape = self.concentration + (sum_over(1, self._rows) - 2 - self._places[1]) / 2
        return shape, shape

    def constrain(self, free: Expr) -> Expr:
        row, column = position(self._rows), position(self._columns)
        is_below, is_diagonal = column < row, column == row
        pair = where(is_below, row * (row - 1) / 2 + column, 0)
        shrinking = is_below * take(_log_sech(free), self._pairs, pair)
        length = exp(cumulative_sum(shrinking, self._columns) - shrinking)
        factor = (is_below * take(2 * sigmoid(free) - 1, self._pairs, pair) + is_diagonal) * length
        if self._is_factor:
            return factor
        inner, places = third_axis(self._rows)
        left = take(factor, self._columns, places)
        return where(is_diagonal, 1, reduce(ops.DOT, inner, left, moved(left, self._rows, self._columns)))

    def unconstrain(self, value: Expr) -> Expr:
        rows, columns = self._rows, self._columns
        factor = value if self._is_factor else cholesky(value, rows, columns)
        left = backwards(cumulative_sum(backwards(factor**2, columns), columns), columns)
        row, column = self._places
        return logit((1 + take(take(factor / sqrt(left), rows, row), columns, column)) / 2)

    def log_jacobian(self, free: Expr) -> Expr:
        """To the entries below the diagonal."""
        row, column = self._places
        power = row - column + 1 if self._is_factor else sum_over(1, self._rows) - column
        return power * _log_sech(free) - math.log(2)


def log_gamma_draw(rng: np.random.Generator, shape: Array) -> Array:
    """The log of a Gamma variable, which itself underflows where the shape is small."""
    if not (shape > 0).all():
        raise ValueError("concentration <= 0")
    return np.asarray(np.log(rng.gamma(shape + 1)) - rng.exponential(size=shape.shape) / shape)


def _log_sech(free: Expr) -> Expr:
    """log sqrt(1 - r ** 2), for the correlation r = tanh(free / 2)."""
    return math.log(2) - (softplus(free) + softplus(-free)) / 2


def _free(
    inverse: Callable[[Expr, Expr, Expr], Expr],
    drawn: Array,
    base: Scalar,
    value: Lookup,
    along: tuple[Axis, int] | None = None,
) -> Array:
    """The coordinates of values that were drawn from `base`. `along` is an axis that `inverse` uses, and its place."""
    shape = value(0).shape
    axes = [Axis(Level.POINT, place, "drawn") for place in range(len(shape))]
    known = {}
    if along:
        axes[along[1]] = along[0]
        known[position(along[0])] = np.arange(shape[along[1]], dtype=float)
    order = [axes.index(axis) for axis in union(axes)]
    leaves = [input_leaf(name, axes) for name in ("drawn", "low", "high")]
    arrays = (value(0) + drawn, *map(value, base.support))
    known |= {leaf: np.transpose(array, order) for leaf, array in zip(leaves, arrays, strict=True)}
    ends = (leaf if is_finite(end) else end for leaf, end in zip(leaves[1:], base.support, strict=True))
    return np.transpose(Evaluator(known)(inverse(leaves[0], *ends)), np.argsort(order))
