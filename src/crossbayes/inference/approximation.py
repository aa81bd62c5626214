"""A Normal approximation to a posterior, which serves only to choose the coordinates that NUTS moves in.

It maximises the evidence lower bound on one fixed set of points, by Newton's method: the gradients at those points give
the mean Hessian by Stein's identity. Unlike the curvature at a mode, that exists in a funnel too.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crossbayes.ir.arrays import Array

Density = Callable[[Array], tuple[Array, Array]]
"""From points of shape (point, parameter), to the log density and its gradient at each."""

_FEWEST_STARTS, _START_RADIUS, _START_SCALE = 4, 2.0, 0.01
_LOCAL_DIRECTIONS = 6
_LEAST_CURVATURE = 0.02
"""In the present coordinates, so a step widens the approximation sevenfold at most."""
_MOST_STEPS = 80
_SHORTEST_STEP = 1e-3
_SDS_APART = 6


class Normals(NamedTuple):
    """Several approximations, each mean + rotation z + scale u. Only local parameters, which come last, have a u."""

    mean: Array
    """(start, parameter)"""
    rotation: Array
    """(start, parameter, shared)"""
    scale: Array
    """(start, local)"""
    log_volume: Array

    @classmethod
    def standard(cls, shared: int, local: int, starts: int = 1, scale: float = 1) -> "Normals":
        rotation = np.tile(scale * np.eye(shared + local, shared), (starts, 1, 1))
        volumes = np.full(starts, (shared + local) * np.log(scale))
        return cls(np.zeros((starts, shared + local)), rotation, np.full((starts, local), scale), volumes)

    def at(self, z: Array, u: Array) -> Array:
        """(start, point, parameter), from coordinates of shapes (point, shared) and (point, local)."""
        points = self.mean[:, None] + z @ self.rotation.mT
        points[..., z.shape[1] :] += u * self.scale[:, None]
        return np.asarray(points)

    def are_new(self) -> Array:
        """Whether each lies apart from all those before it."""
        local = np.pad(self.scale, [(0, 0), (self.rotation.shape[-1], 0)])
        variances = (self.rotation**2).sum(-1) + local**2
        is_near = ((self.mean[:, None] - self.mean) ** 2 < _SDS_APART**2 * variances).all(-1)
        return np.asarray(~np.tril(is_near, -1).any(1))

    def only(self, starts: Array) -> "Normals":
        return Normals(*(part[starts] for part in self))


def approximate(density: Density, shared: int, local: int, chains: int, rng: np.random.Generator) -> Normals | None:
    """An approximation at each optimum that random starts converge to. There is a start for each chain, or more.

    None if none does, or if some end at worse optima than others: chains that all began at the best would hide that.
    """
    starts = _moderate(
        density, rng.uniform(-_START_RADIUS, _START_RADIUS, (max(chains, _FEWEST_STARTS), shared + local))
    )
    normals, bound, has_converged = _ascend(density, shared, starts, _MOST_STEPS, rng)
    ranked = np.flatnonzero(has_converged)[np.argsort(-bound[has_converged])]
    kept = ranked[normals.only(ranked).are_new()]
    return normals.only(kept) if kept.size and np.ptp(bound[kept]) < 60 * _tolerance(shared + local) else None


def refine(density: Density, shared: int, means: Array, rng: np.random.Generator) -> Normals | None:
    """Approximations from means of shape (start, parameter), which are known to lie in the bulk of the posterior."""
    normals, bound, _ = _ascend(density, shared, means, _MOST_STEPS // 3, rng)
    return normals if np.isfinite(bound).all() else None


def _tolerance(parameters: int) -> float:
    return 0.05 + 0.003 * parameters


def _ascend(
    density: Density, shared: int, means: Array, steps: int, rng: np.random.Generator
) -> tuple[Normals, Array, Array]:
    """The approximations, the bound of each, and which have converged."""
    starts, local = len(means), means.shape[1] - shared
    z, u = _design(shared, local, rng)

    def measured(normals: Normals) -> tuple[Array, Array]:
        points = normals.at(z, u)
        values, gradients = density(points.reshape(-1, shared + local))
        gradients = gradients.reshape(points.shape)
        bound = values.reshape(len(points), -1).mean(1) + normals.log_volume
        return np.where(np.isfinite(bound) & np.isfinite(gradients).all((1, 2)), bound, -np.inf), gradients

    best = Normals.standard(shared, local, starts, _START_SCALE)._replace(mean=means.copy())
    bound, gradients = measured(best)
    length, has_converged = np.where(np.isfinite(bound), 1.0, 0), np.zeros(starts, bool)
    tolerance = _tolerance(shared + local)
    for _ in range(steps):
        if not (active := np.flatnonzero((length >= _SHORTEST_STEP) & ~has_converged)).size:
            break
        trial, distance = _newton_step(best.only(active), gradients[active], z, u, length[active])
        new_bound, new_gradients = measured(trial)
        gain = new_bound - bound[active]
        for old, new in zip((*best, bound, gradients), (*trial, new_bound, new_gradients), strict=True):
            old[active[gain > 0]] = new[gain > 0]
        is_stalled = (abs(gain) < tolerance) | (length[active] < 0.1)
        has_converged[active] = (distance < tolerance) | (is_stalled & (distance < 20 * tolerance))
        length[active] = np.where(gain > 0, np.minimum(2 * length[active], 1), length[active] / 3)
    return best, bound, has_converged


def _design(shared: int, local: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Points with the mean and the variances of a standard Normal, and no covariance with any shared coordinate."""
    width = shared + _LOCAL_DIRECTIONS * bool(local)
    half = np.linalg.qr(rng.standard_normal((width, width)))[0] * np.sqrt(width)
    points, mixtures = np.vstack([half, -half]), rng.standard_normal((width - shared, local))
    return points[:, :shared], points[:, shared:] @ (mixtures / np.linalg.norm(mixtures, axis=0))


def _moderate(density: Density, starts: Array) -> Array:
    """Each start, drawn in towards 0 until its log density is of a sane size: Newton's method crawls down an exp."""
    points = starts[:, None] * 0.25 ** np.arange(8)[:, None]
    values = density(points.reshape(-1, starts.shape[1]))[0].reshape(len(starts), -1)
    best = np.nan_to_num(values, nan=-np.inf).max(1, keepdims=True)
    return np.asarray(points[np.arange(len(starts)), (values > best - 30 * (abs(best) + 10)).argmax(1)])


def _newton_step(old: Normals, gradients: Array, z: Array, u: Array, length: Array) -> tuple[Normals, Array]:
    """The approximations a `length` of the way to the next, and about how much the whole way would gain."""
    (count, shared), length = z.shape, length[:, None]
    by_z, by_u = gradients @ old.rotation, gradients[..., shared:] * old.scale[:, None]

    # The precision is an arrow: a full block, a diagonal one, and what ties them. Eliminate the diagonal.
    diagonal = np.maximum(abs((by_u * u).mean(1)), _LEAST_CURVATURE)
    ties = -by_u.mT @ z / count
    leaning = -ties / diagonal[..., None]
    block = -by_z.mT @ z / count + ties.mT @ leaning
    curvatures, directions = np.linalg.eigh(np.nan_to_num((block + block.mT) / 2))
    curvatures = np.maximum(abs(curvatures), _LEAST_CURVATURE)

    def power(exponent: Array | float) -> Array:
        return np.asarray(directions * (curvatures**exponent)[:, None] @ directions.mT)

    slope_u = by_u.mean(1)
    slope_z = by_z.mean(1)[..., None] + leaning.mT @ slope_u[..., None]
    step_z = power(-1) @ slope_z
    step = (old.rotation @ step_z)[..., 0]
    step[:, shared:] += old.scale * (slope_u / diagonal + (leaning @ step_z)[..., 0])

    rotation = old.rotation.copy()
    rotation[:, shared:] += (length * old.scale)[..., None] * leaning
    logs = np.log(np.hstack([curvatures, diagonal]))
    new = Normals(
        old.mean + length * step,
        rotation @ power(-length / 2),
        old.scale * diagonal ** (-length / 2),
        old.log_volume - (length * logs).sum(1) / 2,
    )
    return new, ((slope_z * step_z).sum((1, 2)) + (slope_u**2 / diagonal).sum(1) + (logs**2).sum(1) / 2) / 2
