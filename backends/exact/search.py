"""Branch and bound: cut the whole range into boxes, each of which holds no mass or can hide none.

A box can hide none once the slope of the log density is bounded so tightly that it is close to a plane.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from crossbayes.backends.exact.budget import TooCostlyError
from crossbayes.ir.arrays import Array
from crossbayes.ir.domains import is_finite
from crossbayes.ir.spec import Site

_NEGLIGIBLE_AT_A_BREAK = (1e-12, 1e-4, 1e-4)
"""By the dimensions. A box across a jump or a kink never gets flat, so one this light is left to the cubature."""
_FLAT = (0.5, 1.5, 3.0)
"""The most that the slope may vary in a box, times the box's width, on average over the variables."""
_NEAR_THE_TOP = 25
_MAX_BOXES, _MAX_BOXES_IN_ALL = 1_500_000, 8_000_000
"""For one case, and for all."""
_FEW_BOXES, _HOPELESS = 200, -1e200
"""A case whose best log density is still this low, after this many boxes, has no digits left."""
_RANGES = ((-1e30, 1.1e30), (-300, 70), (-300, 301))
"""Of an unconstrained variable, by the number of finite ends of its support. No cut then falls on 0."""

_Rows = TypeVar("_Rows", "Boxes", "Bounds")


class Boxes(NamedTuple):
    case: Array
    """Shape (box,): which of the flattened cases each box belongs to."""
    low: Array
    """Shape (box, variable)."""
    high: Array

    @property
    def centres(self) -> Array:
        return np.asarray((self.low + self.high) / 2)

    @property
    def widths(self) -> Array:
        return np.asarray(self.high - self.low)

    @property
    def log_volumes(self) -> Array:
        return np.asarray(np.log(self.widths).sum(axis=1))

    @property
    def divisible(self) -> Array:
        return np.asarray(self.widths > 1e-13 * np.abs(self.centres) + 1e-30)

    def by_case(self, cases: int) -> tuple[Array, Array]:
        """A table of box numbers with a row for each case, padded with -1, and each box's column in it."""
        order, counts = np.argsort(self.case, kind="stable"), np.bincount(self.case, minlength=cases)
        column = np.empty_like(order)
        column[order] = np.arange(len(order)) - (counts.cumsum() - counts)[self.case[order]]
        table = np.full((cases, counts.max()), -1)
        table[self.case, column] = np.arange(len(order))
        return table, column


class Bounds(NamedTuple):
    """Of the log density in each box."""

    upper: Array
    at_centre: Array
    bend: Array
    """Shape (box, variable): the range of the slope, times the width."""
    rise: Array
    """Shape (box, variable): the steepest slope, times the width."""
    broken: Array
    """Whether there may be a jump or a kink."""


class Domain(NamedTuple):
    """The whole range, and a place and scale in it for each case. Arrays have shape (case, variable)."""

    low: Array
    high: Array
    centre: Array
    scale: Array
    dimensions: int
    """With those of any block outside. The more there are, the coarser a search must be."""

    @property
    def negligible(self) -> float:
        """The share of the integral under which a box is left out."""
        return (1e-15, 1e-11, 1e-9)[self.dimensions - 1]

    def whole(self) -> Boxes:
        return Boxes(np.arange(len(self.centre)), self.low, self.high)

    def stretched(self, boxes: Boxes) -> Array:
        """Both corners, in units that grow with the distance from the centre, so that far tails take few cuts."""
        return np.asarray(np.arcsinh((np.stack(boxes[1:]) - self.centre[boxes.case]) / self.scale[boxes.case]))

    def halves(self, boxes: Boxes, axis: Array) -> Boxes:
        ends = self.stretched(boxes)
        cuts = self.centre[boxes.case] + self.scale[boxes.case] * np.sinh(ends.mean(axis=0))
        cuts, along = np.where(ends[1] - ends[0] < 0.5, boxes.centres, cuts), np.eye(cuts.shape[1], dtype=bool)[axis]
        return joined(
            boxes._replace(high=np.where(along, cuts, boxes.high)), boxes._replace(low=np.where(along, cuts, boxes.low))
        )


def whole_range(sites: Iterable[Site]) -> Array:
    """The least and the greatest unconstrained values that are searched, of shape (2, variable)."""
    return np.transpose([_RANGES[sum(map(is_finite, site.scalar.support))] for site in sites])


def rows(table: _Rows, chosen: Array) -> _Rows:
    return type(table)(*(column[chosen] for column in table))


def joined(first: _Rows, second: _Rows) -> _Rows:
    return type(first)(*map(np.concatenate, zip(first, second, strict=True)))


def greatest(values: Array, case: Array, start: Array) -> Array:
    """For each case, the greatest of its `values` and its `start`."""
    result = start.copy()
    np.maximum.at(result, case, values)
    return result


def log_totals(logs: Array, case: Array, cases: int) -> Array:
    """The logsumexp of each case's values."""
    peaks = greatest(logs, case, np.full(cases, np.finfo(float).min))
    return np.asarray(np.log(np.bincount(case, np.exp(logs - peaks[case]), cases)) + peaks)


class _State(NamedTuple):
    open: Boxes
    """The boxes that may hide mass."""
    bounds: Bounds
    settled: list[tuple[Boxes, Array]]
    """The others, with a bound on the log mass of each."""
    log_integral: Array
    """For each case, an estimate from below."""
    top: Array
    """For each case, the highest log density seen."""
    bounded: int
    """How many boxes have been bounded."""


@dataclass(frozen=True)
class BoxSearch:
    bound: Callable[[Boxes], Bounds]
    domain: Domain

    @np.errstate(all="ignore")
    def solve(self, log_integral: Array) -> Boxes:
        """The boxes that may hold mass. `log_integral` is what is known of it already, from below, for each case."""
        state = self.init(log_integral)
        while not self.terminate(state):
            state = self.step(state)
        boxes = Boxes(*map(np.concatenate, zip(*(boxes for boxes, _ in state.settled), strict=True)))
        log_masses = np.concatenate([log_masses for _, log_masses in state.settled])
        return rows(boxes, log_masses > state.log_integral[boxes.case] + np.log(self.domain.negligible))

    def init(self, log_integral: Array) -> _State:
        whole = self.domain.whole()
        return self._sorted(_State(whole, self.bound(whole), [], log_integral, np.full_like(log_integral, -np.inf), 1))

    def step(self, state: _State) -> _State:
        """Halve the open boxes. Those that may reach near the top go first, as what they hold rules others out."""
        boxes, bounds = state.open, state.bounds
        urgent = bounds.upper > state.top[boxes.case] - _NEAR_THE_TOP
        chosen = urgent | (np.bincount(boxes.case, urgent)[boxes.case] == 0)
        halves = self.domain.halves(rows(boxes, chosen), self._axis(rows(boxes, chosen), rows(bounds, chosen)))
        count = state.bounded + len(halves.case)
        if count > min(_MAX_BOXES * len(state.top), _MAX_BOXES_IN_ALL):
            raise TooCostlyError.because(f"{count:,} boxes were too few to show where its mass lies")
        if count > _FEW_BOXES * len(state.top) and (np.nan_to_num(state.top, neginf=0) < _HOPELESS).any():
            raise TooCostlyError.because("its log density is so far from 0 that rounding hides where the mass lies")
        boxes, bounds = joined(rows(boxes, ~chosen), halves), joined(rows(bounds, ~chosen), self.bound(halves))
        return self._sorted(state._replace(open=boxes, bounds=bounds, bounded=count))

    def terminate(self, state: _State) -> bool:
        return not len(state.open.case)

    def _sorted(self, state: _State) -> _State:
        """Drop the boxes that hold no mass, and settle those that can hide none."""
        boxes, bounds, index = state.open, state.bounds, self.domain.dimensions - 1
        flat = (bounds.bend.sum(axis=1) <= _FLAT[index] * boxes.low.shape[1]) & ~bounds.broken
        known = np.where(flat, bounds.at_centre + boxes.log_volumes, -np.inf)
        log_integral = greatest(known, boxes.case, state.log_integral)
        log_masses = bounds.upper + boxes.log_volumes
        shares = log_masses - log_integral[boxes.case]
        heavy = shares > np.log(self.domain.negligible)
        settled = flat | (bounds.broken & (shares < np.log(_NEGLIGIBLE_AT_A_BREAK[index])))
        settled |= ~boxes.divisible.any(axis=1)
        return _State(
            rows(boxes, heavy & ~settled),
            rows(bounds, heavy & ~settled),
            [*state.settled, (rows(boxes, heavy & settled), log_masses[heavy & settled])],
            log_integral,
            greatest(bounds.at_centre, boxes.case, state.top),
            state.bounded,
        )

    def _axis(self, boxes: Boxes, bounds: Bounds) -> Array:
        """The variable that bends most. Where bounds are too loose to tell, it is the widest."""
        low, high = self.domain.stretched(boxes)
        widths = high - low
        loose = bounds.broken | ~np.isfinite(bounds.bend).all(axis=1) | (widths.max(axis=1) > 3)
        scores = np.where(loose[:, None], widths, bounds.bend * np.sqrt(widths))
        return np.asarray(np.where(boxes.divisible, scores, -1).argmax(axis=1))
