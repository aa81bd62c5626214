"""Adaptive quadrature of a positive function of up to three unconstrained variables, for many cases at once.

The trapezoid rule converges exponentially on smooth integrands that vanish at both ends. It runs here on t, where
x = centre + scale @ stretch(t): the frame fits the bulk, and the stretch reaches far tails with few nodes.
Arrays have shape (*cases, *nodes).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import prod
from typing import Any

import numpy as np
from scipy.special import sici

from crossbayes.errors import FitError
from crossbayes.ir.arrays import Array

TOLERANCE = 1e-10
_ROUGH_TOLERANCE = 1e-3
_STRETCH = 3.0
_COARSE, _FINE = 0.75, 0.11
_REACH, _FURTHEST = 9.0, 36.0
_EDGE = 1e-18
"""The most weight at either end. It is this small because a mean can have far heavier tails than its weights."""
JOINT_TOLERANCE = 1e-8
"""For two or three variables at once, where every digit costs far more nodes."""
_FLOOR = 1e-6
_MARGIN = 1e4
"""For the same reason, what is resolved in a tail is held to a higher standard, where nodes are cheap."""
_MAX_NODES = (1, 20_000, 2_000_000, 4_000_000)
_MAX_VALUES = 60_000_000
_MAX_ROUNDS = 60


def stretch(t: Array) -> Array:
    return np.asarray(_STRETCH * np.sinh(t / _STRETCH))


@dataclass(frozen=True, eq=False)
class Grid:
    centre: Array
    """Shape (*cases, variable), or (variable,) where the cases share their nodes."""
    scale: Array
    """Lower triangular, so that each variable needs only the nodes of those before it."""
    ticks: tuple[tuple[float, float, float], ...]
    """For each variable: the least and greatest t, and the step."""

    @cached_property
    def t(self) -> list[Array]:
        return [step * np.arange(np.floor(low / step), np.ceil(high / step) + 1) for low, high, step in self.ticks]

    def for_cases(self, cases: tuple[int, ...]) -> "Grid":
        if not cases:
            return self
        count = len(self.ticks)
        centre, scale = (
            np.broadcast_to(self.centre, (*cases, count)),
            np.broadcast_to(self.scale, (*cases, count, count)),
        )
        return Grid(centre, scale, self.ticks)

    def position(self, variable: int, t: list[Array], extra: int) -> Array:
        """One variable at the given t, which have `extra` dimensions after those of the cases."""
        after = (None,) * extra
        shifts = (self.scale[(..., variable, j, *after)] * stretch(t[j]) for j in range(min(variable + 1, len(t))))
        return np.asarray(self.centre[(..., variable, *after)] + sum(shifts))

    def node(self, index: tuple[Any, ...]) -> Array:
        """Every variable at one node, where the cases share their nodes."""
        return np.asarray(
            self.centre + self.scale @ stretch(np.array([t[i] for t, i in zip(self.t, index, strict=True)]))
        )

    def covers(self, place: Array) -> bool:
        offsets = np.linalg.solve(self.scale, place - self.centre)
        return all(stretch(t[0]) <= offset <= stretch(t[-1]) for t, offset in zip(self.t, offsets, strict=True))

    @cached_property
    def points(self) -> list[Array]:
        """Variable i has shape (*cases, *nodes[: i + 1])."""
        return [self.position(i, list(np.ix_(*self.t[: i + 1])), i + 1) for i in range(len(self.t))]

    @cached_property
    def log_volumes(self) -> Array:
        widths = np.ix_(
            *(np.log(step * np.cosh(t / _STRETCH)) for t, (_, _, step) in zip(self.t, self.ticks, strict=True))
        )
        determinant = np.log(np.diagonal(self.scale, axis1=-2, axis2=-1)).sum(axis=-1)
        return np.asarray(np.asarray(determinant)[(..., *(None,) * len(self.t))] + sum(widths))


@lru_cache(maxsize=64)
def plain_grid(ticks: tuple[tuple[float, float, float], ...]) -> Grid:
    """Round the origin at unit scale, where every search starts."""
    return Grid(np.zeros(len(ticks)), np.eye(len(ticks)), ticks)


@dataclass(frozen=True, eq=False)
class Rule:
    grid: Grid
    weights: Array
    """They add up to 1 for each case."""
    log_integral: Array
    error: float
    """An estimate of the largest relative error in a case that matters."""

    def cdf(self, variable: int, limit: Array) -> Array:
        """For each case, the share of the integral where one variable is at most `limit`, by sinc interpolation."""
        grid, t = self.grid, self.grid.t
        weights = self.weights.sum(axis=tuple(range(variable + 1 - len(t), 0)))
        after = (None,) * (variable + 1)
        offset = grid.position(variable, list(np.ix_(*t[: variable + 1]))[:-1], variable + 1)
        y = (np.asarray(limit)[(..., *after)] - offset) / grid.scale[(..., variable, variable, *after)]
        steps = (_STRETCH * np.arcsinh(y / _STRETCH) - t[variable]) / grid.ticks[variable][2]
        return np.asarray((weights * (0.5 + sici(np.pi * steps)[0] / np.pi)).sum(axis=tuple(range(-variable - 1, 0))))

    def draw(self, rng: np.random.Generator, count: int) -> list[Array]:
        """Each variable, of shape (*cases, count): a node's cell, and then a place in it that follows the slope."""
        t, weights = self.grid.t, self.weights
        for axis in range(-len(t), 0):  # from the height at a node to the mass of its cell
            weights = weights + (np.roll(weights, 1, axis) - 2 * weights + np.roll(weights, -1, axis)) / 24
        cumulative = weights.clip(0).reshape(*self.log_integral.shape, -1).cumsum(axis=-1)
        uniform = rng.random((*self.log_integral.shape, count)) * cumulative[..., -1:]
        rows = zip(cumulative.reshape(-1, cumulative.shape[-1]), uniform.reshape(-1, count), strict=True)
        if count == 1:  # many cases, so a loop over them would be slow
            chosen = (cumulative[..., :-1] <= uniform).sum(axis=-1, keepdims=True)
        else:
            chosen = np.reshape([np.searchsorted(row[:-1], wanted) for row, wanted in rows], uniform.shape)
        # Flat, because NumPy 2.4 unravels a long array wrongly if its last dimension has length 1.
        places = np.reshape(np.unravel_index(chosen.ravel(), [len(nodes) for nodes in t]), (len(t), *chosen.shape))
        logs, drawn = np.log(np.maximum(self.weights, 1e-300)), []
        for axis, nodes, index, (_, _, step) in zip(range(-len(t), 0), t, places, self.grid.ticks, strict=True):
            slopes = np.take_along_axis(np.gradient(logs, axis=axis).reshape(cumulative.shape), chosen, axis=-1)
            slopes = np.copysign(np.abs(slopes).clip(1e-9, 30), slopes)
            drawn.append(nodes[index] + step * (np.log1p(rng.random(index.shape) * np.expm1(slopes)) / slopes - 0.5))
        return [self.grid.position(i, drawn, 1) for i in range(len(t))]


@np.errstate(all="ignore")
def integrate(
    log_integrand: Callable[[Grid, bool], Array],
    variables: int,
    *,
    cases: tuple[int, ...] = (),
    start: Grid | None = None,
    rough: bool = False,
    bounded: bool = False,
    costly: bool = False,
    relevance: Callable[[Array], Array] = np.ones_like,
) -> Rule:
    """Find the bulk, then widen and refine the grid until the error estimate is within tolerance.

    `log_integrand` is told whether the grid is only a rough one. Each of `cases` gets its own frame; any other
    leading dimensions share one. `relevance` maps the log integrals to how much each case matters, from 0 to 1.
    `bounded` says that the variables map onto finite ranges, so that no mean has heavier tails than the weights.
    """
    coarse = ((-_REACH, _REACH, _COARSE),) * variables
    # Unless it is `costly`, one variable gets a first grid that is fine enough to finish a typical problem.
    first = ((-_REACH, _REACH, _FINE),) if variables == 1 and not (cases or rough or costly) else coarse
    grid = (replace(start, ticks=first) if start else plain_grid(first)).for_cases(cases)
    nodes, located, previous = tuple(range(-variables, 0)), False, np.inf
    tolerance = _ROUGH_TOLERANCE if rough else TOLERANCE if variables < 2 else JOINT_TOLERANCE
    edge = tolerance / 10 if bounded else _EDGE
    for round_ in range(_MAX_ROUNDS):
        is_coarse = bool(variables) and grid.ticks == coarse and not located
        weights, log_integral = _normalised(log_integrand(grid, rough or is_coarse) + grid.log_volumes, nodes)
        matters = relevance(log_integral)
        profiles = [_profile(weights, axis, variables, matters) for axis in nodes]
        margin = _MARGIN if variables == 1 and not cases else 1
        errors = [
            max(_aliasing(weights, axis, variables, matters), margin * _sharpness(profiles[axis])) for axis in nodes
        ]
        edges = [_edges(weights, axis, variables, matters) for axis in nodes]
        rule = Rule(grid, weights, log_integral, sum(errors) + sum(edges))
        enclosed = max(edges, default=0) <= (tolerance if rough else edge)
        # Rounding in a log density of millions of terms sets a floor, which a finer step barely lowers.
        stalled, previous = located and previous / 4 < sum(errors) < _FLOOR, sum(errors) if located else np.inf
        if enclosed and (sum(errors) <= tolerance or stalled) and (rough or not is_coarse):
            return rule
        located = located or (not is_coarse and rule.error < 1e-6)  # close enough to need only refining
        if not located:
            moved, misfit = _reframed(grid, weights, shared=not cases)
            located = bool(np.max(misfit * (matters > 1e-12)) <= 1) or round_ > _MAX_ROUNDS // 2
            if not located:
                grid = replace(moved, ticks=coarse)
                continue
        ticks = tuple(
            _adjusted(grid, axis, profiles[axis], errors[axis], tolerance / variables, edge) for axis in nodes
        )
        size = prod((high - low) / step for low, high, step in ticks)
        if (
            size > _MAX_NODES[variables]
            or size * log_integral.size > _MAX_VALUES
            or (ticks == grid.ticks and not is_coarse)
        ):
            break
        grid = replace(grid, ticks=ticks)
    if not rough and not rule.error < 1e-4:
        raise FitError(f"quadrature did not converge (estimated error {rule.error:.1g}); use a sampler backend")
    return rule


def _normalised(log_terms: Array, nodes: tuple[int, ...]) -> tuple[Array, Array]:
    """The weights and the log of their total. It overwrites `log_terms`."""
    if not log_terms.max() < np.inf:  # overflow happens only far out in a tail
        log_terms = np.where(log_terms < np.inf, log_terms, -np.inf)
    peak = log_terms.max(axis=nodes, keepdims=True, initial=np.finfo(float).min)
    weights = np.asarray(log_terms)
    weights -= peak
    np.exp(weights, where=weights > -300, out=weights)  # arithmetic near underflow is slow
    np.maximum(weights, 0, out=weights)  # which clears the logs that were skipped
    total = weights.sum(axis=nodes, keepdims=True)
    weights *= 1 / np.maximum(total, 1)
    return weights, (np.log(total) + peak).squeeze(nodes)


def _total(values: Array, dimensions: int) -> Array:
    """Over the last few dimensions. To sum over none, NumPy would copy them all."""
    return np.asarray(values.sum(axis=tuple(range(-dimensions, 0)))) if dimensions else values


def _aliasing(weights: Array, axis: int, variables: int, matters: Array) -> float:
    """The rule's error is the integrand's Fourier transform at twice the Nyquist frequency: extrapolate to there."""
    lines = weights.swapaxes(axis, -1)
    parts = (lines.reshape(-1, lines.shape[-1]) @ _waves(lines.shape[-1])).T.reshape(2, 2, *lines.shape[:-1])
    lower, higher = (_total(np.hypot(*pair), variables - 1) * matters for pair in parts)
    return 2 * float((higher * np.fmin(higher / lower, 1) ** 2).max())


def _sharpness(profile: Array) -> float:
    """The error from small, sharp features, which the bulk hides in the transform. Each is taken for a Gaussian."""
    logs = np.log(profile)
    curvature = 2 * logs[1:-1] - logs[2:] - logs[:-2]
    return float(profile[1:-1] @ np.exp(-2 * np.pi**2 / np.fmax(curvature, 0)))


@lru_cache(maxsize=64)
def _waves(length: int) -> Array:
    angles = np.pi * np.arange(length)
    return np.column_stack([wave(share * angles) for share in (0.45, 0.9) for wave in (np.cos, np.sin)])


def _edges(weights: Array, axis: int, variables: int, matters: Array) -> float:
    return float((_total(weights.take([0, -1], axis), variables) * matters).max())


def _profile(weights: Array, axis: int, variables: int, matters: Array) -> Array:
    """At each node of one variable, the most weight that any case puts there."""
    by_case = _total(weights.swapaxes(axis, -variables), variables - 1)
    if (matters != 1).any():
        by_case = by_case * matters[..., None]
    return np.asarray(by_case.reshape(-1, by_case.shape[-1]).max(axis=0))


def _adjusted(
    grid: Grid, axis: int, profile: Array, error: float, tolerance: float, edge: float
) -> tuple[float, float, float]:
    t, (low, high, step) = grid.t[axis], grid.ticks[axis]
    heavy = np.flatnonzero(profile > edge / 100)
    if heavy.size:
        low = max(t[0] - 3, -_FURTHEST) if heavy[0] == 0 else t[heavy[0] - 1]
        high = min(t[-1] + 3, _FURTHEST) if heavy[-1] == len(t) - 1 else t[heavy[-1] + 1]
    if error > tolerance:  # the log of the error goes as 1 / step
        step *= float(np.clip(0.9 * np.log(min(error, 0.5)) / np.log(tolerance), 0.35, 0.65))
    return float(low), float(high), step


def _reframed(grid: Grid, weights: Array, *, shared: bool) -> tuple[Grid, Array]:
    """A frame that fits the weights' mean and covariance, and by how much the present one misses (1 is too much)."""
    count = len(grid.t)
    if shared:
        weights = weights.reshape(-1, *weights.shape[weights.ndim - count :]).mean(axis=0)
    flat = weights.reshape(*weights.shape[: weights.ndim - count], -1)
    t = np.stack(np.meshgrid(*grid.t, indexing="ij"), axis=-1).reshape(-1, count)
    y, cell = stretch(t), np.cosh(t / _STRETCH) * [step for _, _, step in grid.ticks]
    mean = flat @ y
    covariance = (flat @ (y[:, :, None] * y[:, None, :]).reshape(len(y), -1)).reshape(*mean.shape, count)
    # A peak narrower than its cell looks like a point, and may lie anywhere in the cell.
    covariance += np.eye(count) * (flat @ cell**2 / 12)[..., None] - mean[..., :, None] * mean[..., None, :]
    covariance += np.eye(count) * (flat.sum(axis=-1) == 0)[..., None, None]
    factor = np.linalg.cholesky(covariance)
    spreads = np.linalg.eigvalsh(covariance)
    misfit = np.maximum(np.abs(mean), np.abs(np.log(spreads))).max(axis=-1)
    return Grid(grid.centre + (grid.scale @ mean[..., None])[..., 0], grid.scale @ factor, grid.ticks), misfit
