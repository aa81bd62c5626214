"""A short run of Hamiltonian Monte Carlo, to reach the bulk of a posterior without compiling a framework's NUTS."""

import math
from collections.abc import Callable

import numpy as np

from crossbayes.errors import FitError
from crossbayes.ir.arrays import Array

_WARMUP, _WINDOW, _LEAPS = 120, 20, 8
_ATTEMPTS = 100


@np.errstate(all="ignore")
def explore(density: Callable[[Array], tuple[float, Array]], centre: Array, count: int, seed: int) -> Array:
    """Unconstrained points, of shape (count, dimension).

    Args:
        density: From a flat unconstrained point, to its log density and gradient. Along a coordinate whose gradient
            is not finite the chain moves as a random walk, so that such a program can still be examined.
        centre: The chain starts within 2 of here.
    """
    rng = np.random.default_rng(seed)

    def at(point: Array) -> tuple[Array, float, Array]:
        value, gradient = density(point)
        return point, value, np.nan_to_num(gradient, nan=0, posinf=0, neginf=0)

    radii = np.linspace(2, 0, _ATTEMPTS)
    starts = (at(centre + rng.uniform(-radius, radius, len(centre))) for radius in radii)
    if not (state := next((start for start in starts if np.isfinite(start[1])), None)):
        raise FitError(f"no finite density at any of {_ATTEMPTS} starting points")

    scale, step, visited = 1 / np.sqrt(1 + abs(state[2])), 0.1, []
    for iteration in range(_WARMUP + count):
        proposal, momentum = state, rng.standard_normal(len(centre))
        energy, leap = momentum @ momentum / 2 - state[1], step * rng.uniform(0.5, 1.5) * scale
        for _ in range(_LEAPS):
            momentum = momentum + leap / 2 * proposal[2]
            proposal = at(proposal[0] + leap * momentum)
            momentum = momentum + leap / 2 * proposal[2]
            if not np.isfinite(proposal[1]):
                break
        gain = energy - (momentum @ momentum / 2 - proposal[1])
        acceptance = np.exp(np.minimum(gain, 0)) if np.isfinite(gain) else 0
        state = proposal if rng.random() < acceptance else state
        visited.append(state)
        step *= math.exp((acceptance - 0.7) * (1.5 if iteration < _WARMUP else 0.3))
        if iteration < _WARMUP - _WINDOW and iteration % _WINDOW == _WINDOW - 1:
            # For a normal posterior this is its SD, even while the chain is still on its way there, as in nutpie.
            points, _, gradients = (np.std(column, axis=0) for column in zip(*visited[-_WINDOW:], strict=True))
            scale = np.where((points > 0) & (gradients > 0), np.sqrt(points / gradients), scale)
    return np.array([point for point, _, _ in visited[_WARMUP:]])
