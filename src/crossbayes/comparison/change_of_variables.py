"""Comparing densities across a reparameterisation, where one program computes the other's parameters from its own.

A non-centred program gives theta = f(raw). It is the same model as a centred one if, up to a constant,
log p(raw) = log p(f(raw)) + log |det df / draw|. No chain has to explore the funnel to show that.
"""

from contextlib import suppress
from math import prod

import numpy as np

from crossbayes.comparison.findings import Finding, Pair
from crossbayes.comparison.matching import Side
from crossbayes.comparison.paths import Geometry, Point
from crossbayes.comparison.wording import values
from crossbayes.errors import FitError
from crossbayes.ir.arrays import Array
from crossbayes.programs.program import Accuracy, each_point, stacked

EVIDENCE = "change of variables"

_MOST_CHANGED = 100
"""Members. Stan starts twice for each, at every point."""
_POINTS = 6
_STEP = 1e-5
_TOLERANCE = 1e-4
"""Above the error of the Jacobian, which is taken by central differences."""


def compare_across(pair: Pair, seed: int) -> list[Finding]:
    """A finding for each parameter of the program that gives the other's. There are none where that is not so."""
    for source, target in (pair.sides, pair.sides[::-1]):
        if _can_change(source, target):
            with suppress(FitError):
                return _Change(source, target, seed).findings()
    return []


def _can_change(source: Side, target: Side) -> bool:
    given, taken = (
        sum(prod(shape) for name, shape in one.parameters.items() if name not in other.parameters)
        for one, other in ((source, target), (target, source))
    )
    return (
        target.parameters.items() <= source.quantities.items()
        and 0 < given == taken <= _MOST_CHANGED
        and all(side.program.accuracy.relative == Accuracy().relative for side in (source, target))
    )


class _Change:
    def __init__(self, source: Side, target: Side, seed: int) -> None:
        self._source, self._target = source, target
        self._from = [name for name in source.parameters if name not in target.parameters]
        self._to = [name for name in target.parameters if name not in source.parameters]
        self._typical = source.typical_points(4 * _POINTS, seed)
        self._tolerance = _TOLERANCE + max(side.program.accuracy.absolute for side in (source, target))

    def findings(self) -> list[Finding]:
        if not all(Geometry(name, self._typical[name]).is_free for name in self._from):
            return []
        origin, *points = list(each_point(self._typical))[::4]
        level = self._gap(origin)
        gaps = np.array([self._gap(point) - level for point in points])
        if not np.isfinite(gaps).all() or any(np.ptp(self._typical[name]) == 0 for name in self._source.parameters):
            return []
        change = f"from {', '.join(self._from)} to {', '.join(self._to)}"
        agreement = f"with the Jacobian {change}, the log densities differ by a constant at typical points"
        found = {name: Finding("density", name, "agree", EVIDENCE, agreement) for name in self._source.parameters}
        if abs(gaps).max() < self._tolerance:
            return list(found.values())

        furthest, largest = points[int(abs(gaps).argmax())], gaps[abs(gaps).argmax()]
        if not abs(self._gap(furthest, 3 * _STEP) - self._gap(origin, 3 * _STEP) - largest) < self._tolerance / 10:
            return []  # the change is random, or too rough to differentiate
        for name in found:
            point = {**origin, name: furthest[name]}
            if self._tolerance / len(found) < abs(gap := self._gap(point) - level) < np.inf:
                sentence = (
                    f"as {name} goes from {values(origin[name])} to {values(point[name])} in {self._source.label}, "
                    f"the log density of {self._target.label} changes by {gap:.3g} more, with the Jacobian {change}"
                )
                found[name] = Finding("density", name, "disagree", EVIDENCE, sentence, point)
        return list(found.values()) if any(each.verdict == "disagree" for each in found.values()) else []

    @np.errstate(all="ignore")
    def _gap(self, point: Point, step: float = _STEP) -> float:
        """The target's log density with the Jacobian, less the source's. The parameters that they share add nothing."""
        (own,) = self._source.read(stacked([point]))
        if not np.isfinite(own.log_density):
            return np.nan
        moved, widths = [point], []
        for name in self._from:
            sizes = step * np.minimum(abs(point[name]), self._typical[name].std(axis=0))
            for shift in np.diag(sizes.ravel()):
                moved += [{**point, name: point[name] + sign * shift.reshape(point[name].shape)} for sign in (1, -1)]
                widths.append(2 * shift.sum())
        changed = self._source.derive(stacked(moved), self._to, 0)
        rows: Array = np.hstack([changed[name].reshape(len(moved), -1) for name in self._to])
        jacobian = (rows[1::2] - rows[2::2]) / np.array(widths)[:, None]
        (theirs,) = self._target.read({**stacked([point]), **{name: x[:1] for name, x in changed.items()}})
        return float(theirs.log_density + np.linalg.slogdet(jacobian).logabsdet - own.log_density)
