"""Following two programs along a path, and telling a true difference from rounding.

Far from the posterior, programs that are the same model do part: one rounds a probability to 1, or overflows, where
the other works with logarithms. So a difference is judged where it begins. Rounding begins as noise. Underflow begins
abruptly, hundreds of nats below the posterior, at no number that a person would write. A fault does neither.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from crossbayes.comparison.matching import Side
from crossbayes.comparison.paths import Path, Point
from crossbayes.comparison.reading import Reader, has_density
from crossbayes.ir.arrays import Array
from crossbayes.programs.program import OUTSIDE, Reading

_PLAUSIBLE = 30
"""Nats below the typical points. Nearer than this, even an overflow is something that a sampler can meet."""
_UNDERFLOW = 500
"""Nats below the typical points. A probability underflows at 708."""
_LEVELS = (0, 1e-2)
"""Added to the tolerance. The second finds faults in a model whose rounding is everywhere above the first."""
_SIGNAL_TO_NOISE = 30
_SHAKE = 1e-12
_MOST_AHEAD = 2_000_000
"""Numbers in one batch of points."""
_WINDOW = 1 + 0.01 * np.sqrt(np.linspace(0, 1, 10))
"""Unevenly spaced, so that it cannot keep step with a staircase of rounded values."""


@dataclass(frozen=True)
class Difference:
    check: Literal["density", "support", "gradient"]
    path: Path
    distance: float
    """Where on the path it shows."""
    side: Side | None = None
    """The program that has no density there, or no gradient."""
    edge: float | None = None
    """The distance from which on it has none."""
    is_numerical: bool = False
    """Whether it looks like overflow or underflow, and so is no difference between the models."""


class Gaps(NamedTuple):
    """At each of some points, as far as both programs have a density."""

    size: Array
    """How much more the second log density has risen since the origin than the first has."""
    tolerance: Array
    changes: Array
    """Since the origin, of shape (program, point)."""


class Tracer:
    """The first program is read more often, so it should be the quicker."""

    def __init__(self, first: Side, second: Side) -> None:
        self.sides = first, second
        self.peak = np.zeros(2)
        """Each program's log density at the typical points."""
        self.free: list[str] = []
        """The parameters that keep no equality, and are not whole numbers."""
        self._readers = {first: Reader(first), second: Reader(second)}
        self._rng = np.random.default_rng(0)
        self._relative = max(side.program.accuracy.relative for side in self.sides)
        self._absolute = max(side.program.accuracy.absolute for side in self.sides)

    @property
    def count(self) -> int:
        """The points at which both have been read."""
        first, second = self._readers.values()
        return len(first.known.keys() & second.known.keys())

    def read_ahead(self, paths: Sequence[Path]) -> None:
        """Read the stops of many paths in one batch, since Stan starts again and parses its data for each."""
        first, second = self._readers.values()
        if sum(len(path.stops) * x.size for path in paths for x in path.origin.values()) > _MOST_AHEAD:
            return
        inside = []
        for path in (path for path in paths if path.is_smooth):
            points = list(map(path.at, path.stops))
            inside += [x for x, reading in zip(points, first.read(points), strict=False) if has_density(reading)]
        second.read(inside)

    def read(self, points: Sequence[Point]) -> tuple[list[Reading], list[Reading]]:
        """The second program is read only as far as the first goes."""
        first, second = self._readers.values()
        ours = first.read(points)
        # Stan has to search a batch for a point that is out of range, so one that may be goes by itself.
        inside = len(ours) - (not has_density(ours[-1]))
        theirs = second.read(points[:inside])
        if inside < len(ours) and all(map(has_density, theirs)):
            theirs += second.read([points[inside]])
            if not ours[-1].is_declared and has_density(theirs[-1]) and not self.sides[1].keeps(points[inside]):
                theirs[-1] = OUTSIDE
        return ours[: len(theirs)], theirs

    def gaps(self, origin: Point, points: Sequence[Point]) -> Gaps:
        return self._gaps(self.read([origin, *points]))

    def trace(self, path: Path, *, to_edges: bool) -> Iterator[Difference]:
        """The differences along a path. Finding the edges of the supports takes most of the work."""
        stops = [0.0, *path.stops]
        readings = self.read([path.origin, *map(path.at, path.stops)])
        gaps = self._gaps(readings)
        if found := self._density(path, stops, gaps):
            yield found
        if not to_edges:
            return
        inside = len(gaps.size)
        for side, own in zip(self.sides, readings, strict=True):
            broken = [place for place, reading in enumerate(own[: inside + 1]) if reading.without_gradient]
            if broken and broken[0]:
                yield self._onset("gradient", path, side, *stops[broken[0] - 1 : broken[0] + 1])
        if inside < len(path.stops) and (found := self._support(path, stops[inside], stops[inside + 1], readings)):
            yield found

    @np.errstate(all="ignore")
    def _gaps(self, readings: tuple[list[Reading], list[Reading]]) -> Gaps:
        values = np.array([[reading.log_density for reading in own] for own in readings])
        values = values[:, np.isfinite(values).all(axis=0)]
        changes, sizes = values[:, 1:] - values[:, :1], abs(values).sum(axis=0)
        return Gaps(changes[1] - changes[0], self._absolute + self._relative * (sizes[1:] + sizes[:1]), changes)

    @np.errstate(all="ignore")
    def _density(self, path: Path, stops: list[float], gaps: Gaps) -> Difference | None:
        for level in _LEVELS:

            def exceed(gaps: Gaps, level: float = level) -> Array:
                return np.asarray(abs(gaps.size) > gaps.tolerance + level)

            if not exceed(gaps).any():
                break
            low, high = stops[(place := int(exceed(gaps).argmax())) : place + 2]
            if not path.is_smooth:
                return Difference("density", path, high)
            _, onset = _narrow(lambda at: exceed(self._along(path, at)), low, high, 0.005)
            near = self.gaps(path.origin, [self._shaken(path.at(at)) for at in [onset / 2, *onset * _WINDOW]])
            if len(near.size) <= len(_WINDOW):
                break
            earlier, sizes = near.size[0], near.size[1:]
            noise = np.std(sizes - np.polynomial.Polynomial.fit(_WINDOW, sizes, 2)(_WINDOW))
            if abs(sizes[0]) > max(_SIGNAL_TO_NOISE * noise, near.tolerance[1] / 2):
                is_abrupt = abs(earlier) < 0.01 * abs(sizes[0])
                is_underflow = is_abrupt and self._depth(self.sides[0], path.at(onset)) > _UNDERFLOW
                return Difference("density", path, high, is_numerical=is_underflow)
        return None

    def _support(
        self, path: Path, low: float, high: float, readings: tuple[list[Reading], list[Reading]]
    ) -> Difference | None:
        """Both have a density at `low`, and `readings` end at `high`, where at least one has none."""
        last = [own[-1] for own in readings]
        if not any(map(has_density, last)):
            if not path.is_smooth or (all(reading.is_declared for reading in last) and not _moves_one(path)):
                return None
            # Their edges may still differ, so the second is read on either side of the first's.
            inner, outer = self._edge(self.sides[0], path, low, high, has_density, 1e-5)
            margin = outer - inner
            inner, outer = max(low, inner - margin), min(high, outer + margin)
            ours, theirs = self.read([path.at(inner), path.at(outer)])
            last, high = [ours[-1], theirs[-1]], (inner, outer)[len(theirs) - 1]
            if has_density(last[0]) == has_density(last[1]):
                return None
        lacking = int(has_density(last[0]))
        side = self.sides[lacking]
        if not path.is_smooth:
            return Difference("support", path, high, side)
        if not last[lacking].is_declared:
            edge = self._edge(side, path, low, high, lambda reading: reading.is_declared, 1e-7)[1]
            return Difference("support", path, high, side, edge)
        return self._onset("support", path, side, low, high)

    def _onset(
        self, check: Literal["support", "gradient"], path: Path, side: Side, low: float, high: float
    ) -> Difference:
        """Where a program loses its density or its gradient although no declaration says so, and whether by design."""

        def is_sound(reading: Reading) -> bool:
            return has_density(reading) and not (check == "gradient" and reading.without_gradient)

        if not path.is_smooth:
            return Difference(check, path, high, side)
        inner, outer = low, high
        for precision in (1e-2, 1e-4, 1e-6, 1e-9):  # most are seen to be overflow at the first or second
            inner, outer = self._edge(side, path, inner, outer, is_sound, precision)
            is_meant = self._depth(side, path.at(inner)) < _PLAUSIBLE or _crosses_landmark(path, inner, outer)
            if not is_meant:
                break
        if is_meant and check == "support":  # a probability that is about to round to 0 has lost its digits already
            before = self._along(path, [inner])
            is_meant = bool(len(before.size) and abs(before.size[0]) < before.tolerance[0] + 1e-3)
        return Difference(check, path, high, side, outer, is_numerical=not is_meant)

    def _edge(
        self, side: Side, path: Path, low: float, high: float, holds: Callable[[Reading], bool], precision: float
    ) -> tuple[float, float]:
        def fails(distances: Sequence[float]) -> Array:
            return np.array([not holds(reading) for reading in self._readers[side].read([*map(path.at, distances)])])

        return _narrow(fails, low, high, precision, parts=2)

    def _shaken(self, point: Point) -> Point:
        """With new last digits, and so new rounding in what the path leaves fixed, such as a Cholesky factor."""
        factors = {name: 1 + _SHAKE * self._rng.standard_normal() for name in self.free}
        return {name: np.asarray(x * factors.get(name, 1)) for name, x in point.items()}

    def _along(self, path: Path, distances: Sequence[float]) -> Gaps:
        return self.gaps(path.origin, [path.at(distance) for distance in distances])

    def _depth(self, side: Side, point: Point) -> float:
        return float(self.peak[self.sides.index(side)] - self._readers[side].read([point])[0].log_density)


def _narrow(
    fails: Callable[[Sequence[float]], Array], low: float, high: float, precision: float, parts: int = 6
) -> tuple[float, float]:
    """Close in on where something starts to fail, until the ends differ by this share. It may give fewer flags."""
    smallest = 1e-6 * precision * high
    while high - low > max(precision * high, smallest):
        grid = np.linspace(low, high, parts + 1).tolist()
        place = int(np.append(fails(grid[1:-1]), True).argmax())
        low, high = grid[place : place + 2]
    return low, high


def _moves_one(path: Path) -> bool:
    end = path.at(path.stops[0])
    return sum(np.count_nonzero(end[name] != path.origin[name]) for name in path.moves) == 1


def _crosses_landmark(path: Path, inner: float, outer: float) -> bool:
    """Whether a member passes 0, a number of at most three digits, or another parameter."""
    ends = [path.at(distance) for distance in (inner, outer)]
    low, high = np.sort([np.concatenate([end[name].ravel() for name in path.moves]) for end in ends], axis=0)
    low, high = low[low < high], high[low < high]
    unit = 10 ** (np.floor(np.log10(np.maximum(abs(low), abs(high)))) - 2)
    if (np.floor(high / unit) >= np.ceil(low / unit)).any():
        return True
    orders = [np.argsort(np.concatenate([x.ravel() for x in end.values()]), kind="stable") for end in ends]
    return not np.array_equal(orders[0], orders[1])
