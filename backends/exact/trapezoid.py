"""The adaptive trapezoid rule, in up to three unconstrained variables and for many cases at once.

It converges exponentially on a smooth integrand that vanishes at both ends. It runs here on t, where
x = centre + scale @ stretch(t): the frame fits the bulk, and the stretch reaches far tails with few nodes.
It sees only its own nodes, so something else must show that no mass lies elsewhere.
Arrays have shape (*cases, *nodes).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import prod
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import sici

from crossbayes.backends.exact.budget import MAX_VALUES
from crossbayes.ir.arrays import Array

MAX_ERROR = 1e-4
"""An integral with a greater relative error is refused."""

_STRETCH = 3.0
_FURTHEST = 36.0
_MAX_NODES = (1, 20_000, 400_000, 3_000_000)
"""By the number of variables."""
_MAX_MOVES, _MAX_STEPS = 20, 40
_ROUNDING = 1e-6
"""Rounding in a log density of millions of terms can hold the error this high, whatever the step."""


class Ticks(NamedTuple):
    """The values of t along one variable."""

    low: float
    high: float
    step: float


COARSE, FINE = Ticks(-9, 9, 0.75), Ticks(-9, 9, 0.11)


class Frame(NamedTuple):
    centre: Array
    """Shape (*cases, variable), or (variable,) where the cases share their nodes."""
    scale: Array
    """Lower triangular, so that each variable needs only the nodes of those before it."""

    @classmethod
    def unit(cls, variables: int) -> "Frame":
        return cls(np.zeros(variables), np.eye(variables))

    def for_cases(self, cases: tuple[int, ...]) -> "Frame":
        count = self.centre.shape[-1]
        return Frame(np.broadcast_to(self.centre, (*cases, count)), np.broadcast_to(self.scale, (*cases, count, count)))


class Tolerance(NamedTuple):
    error: float
    """On the integral, relative to it."""
    edge: float
    """The most weight at either end. It is far smaller, as a mean can have heavier tails than its weights."""
    margin: float = 1
    """For the same reason, small features in a tail are resolved this many times better."""


ROUGH = Tolerance(1e-3, 1e-3)


def stretch(t: Array) -> Array:
    return np.asarray(_STRETCH * np.sinh(t / _STRETCH))


def unstretch(y: Array) -> Array:
    return np.asarray(_STRETCH * np.arcsinh(y / _STRETCH))


@dataclass(frozen=True, eq=False)
class Lattice:
    frame: Frame
    ticks: tuple[Ticks, ...]

    @cached_property
    def t(self) -> list[Array]:
        return [step * np.arange(np.floor(low / step), np.ceil(high / step) + 1) for low, high, step in self.ticks]

    def position(self, variable: int, t: list[Array], extra: int) -> Array:
        """One variable at the given t, which have `extra` dimensions after those of the cases."""
        (centre, scale), after = self.frame, (None,) * extra
        shifts = (scale[(..., variable, j, *after)] * stretch(t[j]) for j in range(min(variable + 1, len(t))))
        return np.asarray(centre[(..., variable, *after)] + sum(shifts))

    @cached_property
    def points(self) -> list[Array]:
        """Variable i has shape (*cases, *nodes[: i + 1])."""
        return [self.position(i, list(np.ix_(*self.t[: i + 1])), i + 1) for i in range(len(self.t))]

    def spacing_at(self, points: list[Array]) -> Array:
        """The gap between nodes along each variable, last, at points of shape (*cases, *nodes). Infinite outside."""
        (centre, scale), after = self.frame, (None,) * len(points)
        standard: list[Array] = []
        gaps = []
        for i, (point, (low, high, step)) in enumerate(zip(points, self.ticks, strict=True)):
            shift = sum(scale[(..., i, j, *after)] * earlier for j, earlier in enumerate(standard))
            standard.append((point - centre[(..., i, *after)] - shift) / scale[(..., i, i, *after)])
            t = unstretch(standard[i])
            gap = scale[(..., i, i, *after)] * step * np.cosh(t / _STRETCH)
            gaps.append(np.where((low <= t) & (t <= high), gap, np.inf))
        return np.stack(np.broadcast_arrays(*gaps), axis=-1)

    @cached_property
    def log_volumes(self) -> Array:
        widths = (np.log(ticks.step * np.cosh(t / _STRETCH)) for t, ticks in zip(self.t, self.ticks, strict=True))
        determinant = np.log(np.diagonal(self.frame.scale, axis1=-2, axis2=-1)).sum(axis=-1)
        return np.asarray(np.asarray(determinant)[(..., *(None,) * len(self.t))] + sum(np.ix_(*widths)))


@dataclass(frozen=True, eq=False)
class Trapezoid:
    lattice: Lattice
    weights: Array
    """They add up to 1 for each case."""
    log_integral: Array
    error: float
    """An estimate of the largest relative error in a case that matters."""
    converged: bool
    flat: ClassVar[bool] = False
    """Whether the nodes lie along one dimension, and not one for each variable."""

    @property
    def points(self) -> list[Array]:
        return self.lattice.points

    @property
    def frame(self) -> Frame:
        return self.lattice.frame

    def probes(self) -> Array:
        """Shape (*nodes, probe). A function's sums against these and the weights give `errors_of_mean`."""
        shape = tuple(map(len, self.lattice.t))
        each = []
        for length, index in zip(shape, np.indices(shape, sparse=True), strict=True):
            ends = np.column_stack([np.arange(length) == 0, np.arange(length) == length - 1])
            each.append(np.broadcast_to(np.hstack([ends, _waves(length)])[index], (*shape, 6)))
        return np.concatenate(each, axis=-1)

    def errors_of_mean(self, sums: Array) -> tuple[Array, Array]:
        """What lies at the outermost nodes, and the error from the step."""
        sums = np.moveaxis(sums.reshape(*sums.shape[:-1], -1, 6), -1, 0)
        return np.abs(sums[:2]).sum(axis=(0, -1)), _extrapolated(np.hypot(*sums[2:4]), np.hypot(*sums[4:])).sum(axis=-1)

    def covers(self, case: Array, points: Array) -> Array:
        """Whether each of `points`, of shape (point, variable), is within the range of the nodes of its case."""
        centre, scale = self.frame.for_cases(self.log_integral.shape)
        count = points.shape[-1]
        offsets = points - centre.reshape(-1, count)[case]
        t = unstretch((np.linalg.inv(scale).reshape(-1, count, count)[case] @ offsets[..., None])[..., 0])
        low, high = np.array([(nodes[0], nodes[-1]) for nodes in self.lattice.t]).T
        return np.asarray(((low <= t) & (t <= high)).all(axis=-1))

    def cdf(self, variable: int, limit: Array) -> Array:
        """For each case, the share of the integral where one variable is at most `limit`, by sinc interpolation."""
        lattice, t, after = self.lattice, self.lattice.t, (None,) * (variable + 1)
        weights = _total(self.weights, len(t) - variable - 1)
        offset = lattice.position(variable, list(np.ix_(*t[: variable + 1]))[:-1], variable + 1)
        y = (np.asarray(limit)[(..., *after)] - offset) / self.frame.scale[(..., variable, variable, *after)]
        steps = (unstretch(y) - t[variable]) / lattice.ticks[variable].step
        return _total(weights * (0.5 + sici(np.pi * steps)[0] / np.pi), variable + 1)

    def draw(self, rng: np.random.Generator, count: int) -> list[Array]:
        """Each variable, of shape (*cases, count): a node's cell, and then a place in it that follows the slope."""
        t, masses, cases = self.lattice.t, self.weights, self.log_integral.shape
        for axis in range(-len(t), 0):  # from the height at a node to the mass of its cell
            masses = masses + (np.roll(masses, 1, axis) - 2 * masses + np.roll(masses, -1, axis)) / 24
        chosen = choose(masses.clip(0).reshape(*cases, -1), rng, count)
        # Flat, because NumPy 2.4 unravels a long array wrongly if its last dimension has length 1.
        places = np.reshape(np.unravel_index(chosen.ravel(), [len(nodes) for nodes in t]), (len(t), *chosen.shape))
        logs, drawn = np.log(np.maximum(self.weights, 1e-300)), []
        for axis, nodes, index, ticks in zip(range(-len(t), 0), t, places, self.lattice.ticks, strict=True):
            slopes = np.take_along_axis(np.gradient(logs, axis=axis).reshape(*cases, -1), chosen, axis=-1)
            slopes = np.copysign(np.abs(slopes).clip(1e-9, 30), slopes)
            within = np.log1p(rng.random(index.shape) * np.expm1(slopes)) / slopes - 0.5
            drawn.append(nodes[index] + ticks.step * within)
        return [self.lattice.position(i, drawn, 1) for i in range(len(t))]


def choose(masses: Array, rng: np.random.Generator, count: int) -> Array:
    """Indices along the last dimension of `masses`, drawn in proportion to them. Shape (*cases, count)."""
    cumulative = masses.cumsum(axis=-1)
    uniform = rng.random((*masses.shape[:-1], count)) * cumulative[..., -1:]
    if count == 1:  # many cases, so a loop over them would be slow
        return np.asarray((cumulative[..., :-1] <= uniform).sum(axis=-1, keepdims=True))
    rows = zip(cumulative.reshape(-1, masses.shape[-1]), uniform.reshape(-1, count), strict=True)
    return np.reshape([np.searchsorted(row[:-1], wanted) for row, wanted in rows], uniform.shape)


class _State(NamedTuple):
    """A lattice, and what the integrand at its nodes says about it. The lists have an entry for each variable."""

    lattice: Lattice
    weights: Array
    log_integral: Array
    matters: Array
    profiles: list[Array]
    step_errors: list[float]
    edge_weights: list[float]
    rough: bool
    located: bool = False
    """Whether the frame fits the bulk, so that only the ticks are left to adjust."""
    stalled: bool = False
    steps: int = 0
    previous: Array | float = -np.inf
    """The log integrals before the frame last moved."""

    @property
    def error(self) -> float:
        return sum(self.step_errors) + sum(self.edge_weights)


@dataclass(frozen=True)
class TrapezoidSolver:
    """Moves the frame onto the bulk of the integrand, and then widens and refines the ticks."""

    log_integrand: Callable[[Lattice, bool], Array]
    """It is told whether rough values will do."""
    tolerance: Tolerance
    relevance: Callable[[Array], Array] = np.ones_like
    """Maps the log integrals to how much each case matters, from 0 to 1."""

    @np.errstate(all="ignore")
    def solve(self, start: Lattice) -> Trapezoid:
        state = self.init(start)
        while not self.terminate(state) and (following := self.step(state)):
            state = following
        error, converged, count = state.error, self.terminate(state), len(start.ticks)
        if count > 1 and self.tolerance != ROUGH:
            error += sum(_aliasing_by_line(state.weights, axis, count, state.matters) for axis in range(-count, 0))
            converged = converged and error < MAX_ERROR
        return Trapezoid(state.lattice, state.weights, state.log_integral, error, converged)

    def init(self, lattice: Lattice, *, located: bool = False) -> _State:
        count = len(lattice.ticks)
        rough = self.tolerance == ROUGH or (not located and COARSE in lattice.ticks)
        weights, log_integral = normalised(self.log_integrand(lattice, rough) + lattice.log_volumes, count)
        matters, axes = self.relevance(log_integral), range(-count, 0)
        profiles = [_profile(weights, axis, count, matters) for axis in axes]
        sharp = [self.tolerance.margin * _sharpness(profile) for profile in profiles]
        step_errors = [max(_aliasing(weights, axis, count, matters), sharp[axis]) for axis in axes]
        edges = [float((_total(weights.take([0, -1], axis), count) * matters).max()) for axis in axes]
        return _State(lattice, weights, log_integral, matters, profiles, step_errors, edges, rough, located)

    def step(self, state: _State) -> _State | None:
        """The state on a better lattice, unless there is none within the limits."""
        lattice, count, steps = state.lattice, len(state.profiles), state.steps + 1
        if not state.located and (state.rough or state.error > _ROUNDING) and steps <= _MAX_MOVES:
            frame, misfit = _reframed(lattice, state.weights)
            # A case that seems not to matter may only not have been reached yet.
            rising = state.log_integral > state.previous + 1 if self._cases_apart(state) else False
            if ((misfit > 1) & ((state.matters > 1e-12) | rising)).any():
                moved = self.init(Lattice(frame, (COARSE,) * count))
                return moved._replace(steps=steps, previous=state.log_integral)
        if not state.located and self.terminate(found := state._replace(located=True)):
            return found
        ticks = tuple(self._adjusted(state, axis) for axis in range(count))
        size = prod((high - low) / step for low, high, step in ticks)
        unchanged = ticks == lattice.ticks and (state.located or not state.rough)
        if unchanged or steps > _MAX_STEPS or size > min(_MAX_NODES[count], MAX_VALUES / state.log_integral.size):
            return None
        new = self.init(replace(lattice, ticks=ticks), located=True)
        stalled = state.located and sum(state.step_errors) / 4 < sum(new.step_errors) < _ROUNDING
        return new._replace(stalled=stalled, steps=steps)

    def terminate(self, state: _State) -> bool:
        enclosed = max(state.edge_weights, default=0) <= self.tolerance.edge
        resolved = sum(state.step_errors) <= self.tolerance.error or state.stalled
        reached = state.located or not self._cases_apart(state)
        return enclosed and resolved and reached and (self.tolerance == ROUGH or not state.rough)

    def _cases_apart(self, state: _State) -> bool:
        return state.lattice.frame.centre.ndim > 1

    def _adjusted(self, state: _State, axis: int) -> Ticks:
        t, (low, high, step) = state.lattice.t[axis], state.lattice.ticks[axis]
        heavy = np.flatnonzero(state.profiles[axis] > self.tolerance.edge / 100)
        if heavy.size:
            low = max(t[0] - 3, -_FURTHEST) if heavy[0] == 0 else t[heavy[0] - 1]
            high = min(t[-1] + 3, _FURTHEST) if heavy[-1] == len(t) - 1 else t[heavy[-1] + 1]
        error, allowed = state.step_errors[axis], self.tolerance.error / len(state.profiles)
        if error <= allowed and state.located:  # trimming now could undo what another variable's ticks have added
            low, high = min(low, state.lattice.ticks[axis].low), max(high, state.lattice.ticks[axis].high)
        if error > allowed:  # the log of the error goes as 1 / step
            step *= float(np.clip(0.9 * np.log(min(error, 0.5)) / np.log(allowed), 0.35, 0.65))
        return Ticks(float(low), float(high), step)


def normalised(log_terms: Array, dimensions: int) -> tuple[Array, Array]:
    """The weights along the last few dimensions, and the log of their total. It overwrites `log_terms`."""
    nodes = tuple(range(-dimensions, 0))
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


def _profile(weights: Array, axis: int, variables: int, matters: Array) -> Array:
    """At each node of one variable, the most weight that any case puts there."""
    by_case = _total(weights.swapaxes(axis, -variables), variables - 1)
    if (matters != 1).any():
        by_case = by_case * matters[..., None]
    return np.asarray(by_case.reshape(-1, by_case.shape[-1]).max(axis=0))


def _aliasing(weights: Array, axis: int, variables: int, matters: Array) -> float:
    """The rule's error is the integrand's Fourier transform at twice the Nyquist frequency."""
    spectra = _spectra(weights, axis)
    return float(_extrapolated(*(_total(each, variables - 1) * matters for each in spectra)).max())


def _aliasing_by_line(weights: Array, axis: int, variables: int, matters: Array) -> float:
    """The same, extrapolated on each line of nodes alone.

    In the total, the bulk's quick decay hides that of light lines, such as those in a funnel's mouth, and the error
    can be a hundred times the estimate. This one is mostly far too high, so it is stated but does not steer.
    """
    return float((_total(_extrapolated(*_spectra(weights, axis)), variables - 1) * matters).max())


def _spectra(weights: Array, axis: int) -> list[Array]:
    """The size of each line's transform, at the two frequencies of `_waves`."""
    lines = weights.swapaxes(axis, -1)
    parts = (lines.reshape(-1, lines.shape[-1]) @ _waves(lines.shape[-1])).T.reshape(2, 2, *lines.shape[:-1])
    return [np.hypot(*pair) for pair in parts]


@lru_cache(maxsize=64)
def _waves(length: int) -> Array:
    """The cosine and sine at 0.45 of the Nyquist frequency, and then at 0.9 of it."""
    angles = np.pi * np.arange(length)
    return np.column_stack([wave(share * angles) for share in (0.45, 0.9) for wave in (np.cos, np.sin)])


@np.errstate(all="ignore")
def _extrapolated(lower: Array, higher: Array) -> Array:
    return np.asarray(2 * higher * np.fmin(higher / lower, 1) ** 2)


def _sharpness(profile: Array) -> float:
    """The error from small, sharp features, which the bulk hides in the transform. Each is taken for a Gaussian."""
    logs = np.log(profile)
    curvature = 2 * logs[1:-1] - logs[2:] - logs[:-2]
    return float(profile[1:-1] @ np.exp(-2 * np.pi**2 / np.fmax(curvature, 0)))


def _reframed(lattice: Lattice, weights: Array) -> tuple[Frame, Array]:
    """A frame that fits the weights' mean and covariance, and by how much the present one misses (1 is too much)."""
    (centre, scale), count = lattice.frame, len(lattice.t)
    if centre.ndim == 1:
        weights = weights.reshape(-1, *weights.shape[weights.ndim - count :]).mean(axis=0)
    flat = weights.reshape(*weights.shape[: weights.ndim - count], -1)
    t = np.stack(np.meshgrid(*lattice.t, indexing="ij"), axis=-1).reshape(-1, count)
    y, cell = stretch(t), np.cosh(t / _STRETCH) * [ticks.step for ticks in lattice.ticks]
    mean = flat @ y
    covariance = (flat @ (y[:, :, None] * y[:, None, :]).reshape(len(y), -1)).reshape(*mean.shape, count)
    # A peak narrower than its cell looks like a point, and may lie anywhere in the cell.
    covariance += np.eye(count) * (flat @ cell**2 / 12)[..., None] - mean[..., :, None] * mean[..., None, :]
    covariance += np.eye(count) * (flat.sum(axis=-1) == 0)[..., None, None]
    misfit = np.maximum(np.abs(mean), np.abs(np.log(np.linalg.eigvalsh(covariance)))).max(axis=-1)
    return Frame(centre + (scale @ mean[..., None])[..., 0], scale @ np.linalg.cholesky(covariance)), misfit
