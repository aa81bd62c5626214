"""Paths through the constrained space, from a typical point to far outside the posterior.

The frameworks transform constrained parameters differently, so no transform is used. Typical points show which
equalities a parameter keeps, such as a sum of 1, and the paths keep those too. Bounds are found by crossing them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from crossbayes.ir.arrays import Array
from crossbayes.programs.program import Points

Point: TypeAlias = Mapping[str, Array]
Move: TypeAlias = Callable[[Array, float], Array]
"""From a parameter's value at the origin, and a distance, to its value there."""

_REACH = 1e5
"""How far a line goes, in units of the parameter's size or of 1, whichever is more."""
_TIED_REACH = 100
"""Further out, rounding would break the equality by more than the frameworks allow."""
_RATIO = 5.0
_LOG_STOPS = (0.5, 2, 5, 10, 20)
_EQUAL = 1e-7


@dataclass(frozen=True)
class Path:
    origin: Point
    moves: Mapping[str, Move]
    """For each parameter that changes."""
    stops: Sequence[float]
    """The distances to look at first, in rising order."""
    is_smooth: bool = True
    """Whether the points between the stops mean anything: not if it moves whole numbers, or leaves a simplex."""

    def at(self, distance: float) -> dict[str, Array]:
        return {name: self.moves[name](x, distance) if name in self.moves else x for name, x in self.origin.items()}


class Geometry:
    """What the typical values of one parameter, of shape (point, ...), show about its constraint."""

    def __init__(self, name: str, values: Array) -> None:
        self.name, self._values, axes = name, values, range(1, values.ndim)
        self._is_whole = bool((values == np.round(values)).all())
        has_rows = bool(axes) and not self._is_whole
        self._has_unit_rows = has_rows and _is_near(np.linalg.norm(values, axis=-1), 1)
        self._simplex_axes = tuple(axis for axis in axes if has_rows and _is_near(values.sum(axis), 1))
        self._zero_sums = [
            x for x in [*((axis,) for axis in axes), tuple(axes)] if has_rows and _is_near(values.sum(x), 0)
        ]
        is_square = values.ndim > 2 and values.shape[-1] == values.shape[-2]
        self._is_symmetric = is_square and _is_near(values, values.swapaxes(-1, -2))
        self._is_tied = self._has_unit_rows or bool(self._simplex_axes or self._zero_sums) or self._is_symmetric
        self._is_fixed = has_rows & ((values == 0).all(axis=0) | (values == 1).all(axis=0))
        self.is_free = not (self._is_tied or self._is_whole)
        """Whether each member can move a little by itself."""
        self.can_scale = self.is_free and bool((values > 0).all())

    def line(self, origin: Point, rng: np.random.Generator, member: int | None = None) -> list[Path]:
        """Out in two opposite directions, by steps that start at about one posterior SD."""
        size = max(1.0, float(abs(origin[self.name]).max()))
        direction = self._direction(rng)
        if member is not None:
            direction = np.where(np.arange(direction.size).reshape(direction.shape) == member, direction, 0)
        if not (longest := abs(direction).max()):
            return []
        reach = (1 if self._has_unit_rows else _TIED_REACH if self._is_tied else _REACH) * size / longest
        stops = _RATIO ** np.arange(2 + max(0, int(np.log(reach) / np.log(_RATIO))))
        return [
            Path(origin, {self.name: self._along(x)}, stops.tolist(), not self._is_whole)
            for x in (direction, -direction)
        ]

    def others(self, origin: Point, rng: np.random.Generator) -> Iterator[Path]:
        """What a line may miss: values near 0, single members, and values that break an equality."""
        value = origin[self.name]
        if self.can_scale:
            for rate in (-1.0, 0.5)[: 1 + bool(value.ndim)]:
                yield Path(origin, {self.name: _scaling(rate, ())}, _LOG_STOPS)
        if len(self._simplex_axes) == 1 and (self._values > 0).all():
            yield Path(origin, {self.name: _scaling(-rng.random(value.shape), self._simplex_axes)}, _LOG_STOPS[:-1])
        if self._is_tied or self._is_fixed.any():
            shrink = 1 - 0.05 * rng.random(value.shape)
            yield Path(origin, {self.name: lambda x, distance: np.where(x == 0, 0.01, x * shrink)}, [1], False)
        if value.ndim and not self._is_tied:
            # Whole numbers often have so small a range that they can move only one at a time.
            for member in np.unique(np.linspace(0, value.size - 1, 20 if self._is_whole else 2).astype(int)).tolist():
                yield from self.line(origin, rng, member)

    def towards(self, origin: Point, target: Point) -> Move:
        return self._along(target[self.name] - origin[self.name])

    def _direction(self, rng: np.random.Generator) -> Array:
        values = self._values
        if self._is_whole:
            return np.ones(values.shape[1:])
        if self._is_tied:  # a difference of two values keeps every linear equality
            weights = rng.standard_normal(len(values))
            return np.tensordot((weights - weights.mean()) / np.sqrt(len(values)), values - values[0], 1)
        spread = np.maximum(values.std(axis=0), 1e-4 * abs(values).max(axis=0))
        signs = rng.choice([-1, 1], np.shape(spread)) * rng.uniform(0.7, 1.4, np.shape(spread))
        return np.where(self._is_fixed, 0, spread * signs)

    def _along(self, direction: Array) -> Move:
        def move(value: Array, distance: float) -> Array:
            moved = np.asarray(value + distance * direction)
            # A long step would magnify the direction's rounding.
            for axes in self._zero_sums:
                moved = moved - moved.mean(tuple(axis - 1 for axis in axes), keepdims=True)
            if self._is_symmetric:
                moved = (moved + moved.swapaxes(-1, -2)) / 2
            return moved / np.linalg.norm(moved, axis=-1, keepdims=True) if self._has_unit_rows else moved

        return move


def geometries(points: Points) -> list[Geometry]:
    return [Geometry(name, values) for name, values in points.items()]


def _scaling(rates: Array | float, simplex_axes: tuple[int, ...]) -> Move:
    def move(value: Array, distance: float) -> Array:
        moved = np.asarray(value * np.exp(distance * rates))
        return moved / moved.sum(simplex_axes[0] - 1, keepdims=True) if simplex_axes else moved

    return move


def _is_near(values: Array, target: Array | float) -> bool:
    return bool((abs(values - target) < _EQUAL).all())
