"""Climbing a log density from many starts at once, and measuring the peaks that are reached.

A point is a row of unconstrained coordinates. Only the columns in `moving` change.
"""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np

from crossbayes.inference.problem import Problem
from crossbayes.ir.arrays import Array
from crossbayes.ir.evaluate import at_draws
from crossbayes.ir.expr import Expr, by_draw, walk
from crossbayes.ir.functions import sum_over
from crossbayes.ir.gradient import gradient, has_gradient
from crossbayes.ir.graph import substitute
from crossbayes.ir.recursion import RECUR
from crossbayes.ir.spec import Spec
from crossbayes.ir.transforms import constrain, unconstrain

_CALL = 1000
"""Calling NumPy once costs about as much as this many array elements."""
_GRADIENT_COST = 4
_DIFFERENCE = 1e-7
_LEVEL, _NEARLY_LEVEL = 1e-8, 0.01
"""Twice what a Newton step would gain."""
_LADDER, _FALL = 8.0 ** np.arange(-11, 2), 0.02
"""Steps in widths of the posterior, among which a peak's own width is sought, and the fall that shows it."""
_CURVATURE_PASSES, _CURVATURE_STEP = 2, 0.5


class Surface:
    """The log density of a spec with its Jacobian. The columns are the parameters, and then any discrete variables."""

    def __init__(self, problem: Problem, spec: Spec) -> None:
        self._problem, self._sites = problem, problem.spec.parameters
        leaves = [site.leaf for site in (*self._sites, *spec.discretes)]
        self._shapes = {by_draw(leaf): problem.shape_of(leaf) for leaf in leaves}
        self._ends = np.cumsum([prod(shape) for shape in self._shapes.values()])
        self.columns = {
            str(leaf.attr): columns
            for leaf, columns in zip(leaves, np.split(np.arange(self._ends[-1]), self._ends[:-1]), strict=True)
        }
        total, values = spec.log_density, {leaf: by_draw(leaf) for leaf in leaves}
        for site in self._sites:
            values[site.leaf], log_jacobian = constrain(site, by_draw(site.leaf))
            total += sum_over(log_jacobian, *site.plates)
        self._total = total = substitute(total, values)
        self._gradient = gradient(total, list(self._shapes)[: len(self._sites)]) if has_gradient(total) else None

        anywhere = {leaf: np.zeros((1, *shape)) for leaf, shape in self._shapes.items()}
        sizes = problem.evaluator.given(anywhere).lengths(total)
        self.work, self.overhead = 0, 0
        """In array elements: the cost of each point's height, and of a call however few its points."""
        for node in (node for node in walk(total) if node.variables):
            inside = len(list(walk(*node.attr.scope.updates))) if node.op is RECUR else 1
            self.work += inside * prod(sizes[axis] for axis in node.axes)
            self.overhead += inside * _CALL * (sizes[node.attr.scope.axis] if node.op is RECUR else 1)

    def cost_of_slope(self, moving: Array) -> int:
        return self.work * (_GRADIENT_COST if self._gradient else 1 + 2 * len(moving))

    def cost_of_bell(self, moving: Array) -> int:
        return 2 * len(moving) * (len(_LADDER) * self.work + _CURVATURE_PASSES * self.cost_of_slope(moving))

    def points(self, values: Mapping[str, Array]) -> Array:
        """From values of the parameters on their own scale, each of shape (point, *plates)."""
        given = {site.leaf: values[site.name] for site in self._sites}
        free = at_draws(self._problem.evaluator, given, [unconstrain(site, site.leaf) for site in self._sites])
        return np.hstack([x.reshape(len(x), -1) for x in free])

    def values(self, points: Array) -> dict[str, Array]:
        """The inverse of `points`."""
        known = self._problem.evaluator.given(self._leaves(points))
        return {site.name: known(constrain(site, by_draw(site.leaf))[0]) for site in self._sites}

    def height(self, points: Array) -> Array:
        found = self._problem.evaluator.given(self._leaves(points)).blockwise(self._total)
        return np.broadcast_to(np.where(found < np.inf, found, -np.inf), len(points))

    def height_and_slope(self, points: Array, moving: Array, widths: Array) -> tuple[Array, Array]:
        """`widths` are those of the posterior. They size the differences that stand in for a missing gradient."""
        if self._gradient:
            known = self._problem.evaluator.given(self._leaves(points))
            height, *slopes = known.blockwise_together(self._total, *self._gradient)
            slope = np.hstack([x.reshape(len(points), -1) for x in slopes])[:, moving]
        else:
            steps = np.maximum(_DIFFERENCE * widths, 1e-12 * abs(points[:, moving]).min(axis=0))
            around = np.repeat(points[:, None], 1 + 2 * len(moving), axis=1)
            around[:, 1:, moving] += np.vstack([np.diag(steps), -np.diag(steps)])
            heights = self.height(around.reshape(-1, points.shape[1])).reshape(len(points), -1)
            height, (above, below) = heights[:, 0], np.hsplit(heights[:, 1:], 2)
            slope = (above - below) / (2 * steps)
        is_usable = np.isfinite(height) & np.isfinite(slope).all(axis=1)
        return np.where(is_usable, height, -np.inf), np.where(is_usable[:, None], slope, 0)

    def _leaves(self, points: Array) -> dict[Expr, Array]:
        parts = zip(self._shapes.items(), np.hsplit(points, self._ends[:-1]), strict=True)
        return {leaf: part.reshape(len(points), *shape) for (leaf, shape), part in parts}


def evenly(rows: Array, count: int) -> Array:
    """At most so many rows, spread from the first to the last."""
    return rows.take(np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int), axis=0)


class Summits(NamedTuple):
    """Where each climb ended."""

    points: Array
    heights: Array
    covariances: Array
    """BFGS's estimate of the inverse curvature."""
    is_level: Array
    """False of a climb that was still rising, as it does for ever in the neck of a funnel."""


def climb(surface: Surface, starts: Array, moving: Array, covariance: Array, steps: int) -> Summits:
    """By BFGS with backtracking, from the posterior's `covariance`. Each step takes one gradient at each start."""
    points, widths = starts.copy(), np.sqrt(np.diag(covariance))
    heights, slopes = surface.height_and_slope(points, moving, widths)
    inverses, lengths = np.tile(covariance, (len(points), 1, 1)), np.ones(len(points))
    for remaining in range(steps, -1, -1):
        directions = np.einsum("nij,nj->ni", inverses, slopes)
        rises = lengths * (directions * slopes).sum(axis=1)
        if not (remaining and (active := np.flatnonzero(rises > _LEVEL)).size):
            break
        step, trial, rise = lengths[active, None] * directions[active], points[active], rises[active]
        trial[:, moving] += step
        height, slope = surface.height_and_slope(trial, moving, widths)
        gain, change = height - heights[active], slopes[active] - slope
        is_better = gain > 1e-4 * rise
        curves_down = is_better & ((step * change).sum(axis=1) > 1e-6 * rise)
        parabola = np.where(np.isfinite(gain), np.clip(rise / (rise - gain) / 2, 1e-4, 0.5), 0.01)
        lengths[active] = np.where(curves_down, 1, lengths[active] * np.where(is_better, 4, parabola))
        bent, moved = active[curves_down], active[is_better]
        inverses[bent] = _updated(inverses[bent], step[curves_down], change[curves_down])
        points[moved], heights[moved], slopes[moved] = trial[is_better], height[is_better], slope[is_better]
    return Summits(points, heights, inverses, (rises < _NEARLY_LEVEL) & np.isfinite(heights))


def _updated(inverses: Array, step: Array, change: Array) -> Array:
    weighted = step / (step * change).sum(axis=1, keepdims=True)
    projection = np.eye(step.shape[1]) - weighted[:, :, None] * change[:, None]
    return np.asarray(projection @ inverses @ projection.mT + weighted[:, :, None] * step[:, None])


class Bell(NamedTuple):
    """A Normal over the moving columns: `centre + frame @ z`, where the frame is lower triangular."""

    centre: Array
    frame: Array

    @property
    def log_volume(self) -> float:
        return float(np.log(np.diag(self.frame)).sum())

    def standardised(self, x: Array) -> Array:
        return np.asarray(np.linalg.solve(self.frame, (x - self.centre).T).T)

    def log_density(self, x: Array) -> Array:
        return np.asarray(-0.5 * (self.standardised(x) ** 2).sum(axis=1) - self.log_volume)


def bells_at(surface: Surface, points: Array, moving: Array, widths: Array) -> list[Bell | None]:
    """Laplace's approximation near each point, or None where there is no peak. `widths` are those of the posterior."""
    points, count = points.copy(), len(moving)
    frames = np.eye(count) * _widths_along_axes(surface, points, moving, widths)[:, None]
    is_peak = np.zeros(len(points), bool)
    for _ in range(_CURVATURE_PASSES):
        around = np.repeat(points[:, None], 1 + 2 * count, axis=1)
        around[:, 1:, moving] += _CURVATURE_STEP * np.concatenate([frames.mT, -frames.mT], axis=1)
        slopes = surface.height_and_slope(around.reshape(-1, points.shape[1]), moving, widths)[1]
        slope, above, below = np.split(slopes.reshape(len(points), -1, count) @ frames, [1, 1 + count], axis=1)
        hessians = np.nan_to_num((below - above) / (2 * _CURVATURE_STEP), posinf=0, neginf=0)
        curvatures, axes = np.linalg.eigh((hessians + hessians.mT) / 2)
        is_bent = curvatures.min(axis=1) > 0
        change = axes[is_bent] / np.sqrt(curvatures[is_bent, None])
        frames[is_bent], is_peak = frames[is_bent] @ change, is_peak | is_bent
        # A Newton step finishes a climb that stalled on a spike narrower than BFGS had learnt.
        points[np.ix_(is_bent, moving)] += ((slope[is_bent] @ change).clip(-3, 3) @ frames[is_bent].mT)[:, 0]
    lower = np.linalg.qr(frames.mT).R.mT
    lower *= np.sign(np.diagonal(lower, axis1=1, axis2=2))[:, None]
    return [Bell(x[moving], frame) if found else None for x, frame, found in zip(points, lower, is_peak, strict=True)]


def _widths_along_axes(surface: Surface, points: Array, moving: Array, widths: Array) -> Array:
    """From the shortest step over which the density falls. A longer one could pass over a spike's foot."""
    steps = _LADDER[:, None, None] * np.diag(widths)
    offsets = np.zeros((2 * len(_LADDER) * len(moving), points.shape[1]))
    offsets[:, moving] = np.stack([steps, -steps]).reshape(-1, len(moving))
    heights = surface.height(np.vstack([points, *(points[:, None] + offsets)]))
    around = heights[len(points) :].reshape(len(points), 2, len(_LADDER), -1).mean(axis=1)
    falls = heights[: len(points), None, None] - around
    rung = np.where((falls > _FALL).any(axis=1), (falls > _FALL).argmax(axis=1), -1)
    fall = np.take_along_axis(falls, rung[:, None], axis=1)[:, 0].clip(_FALL, 64 * _FALL)
    return np.asarray(widths * _LADDER[rung] / np.sqrt(2 * fall))
