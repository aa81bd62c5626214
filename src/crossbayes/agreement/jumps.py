"""A search for modes that the draws miss, which needs no peak and reaches into long plates.

A Metropolis step leaves the posterior as it is. So draws are made to jump, one member at a time, to values that its
prior proposes. If many then pile up where the chains have few, such as in the spike of a spike and slab, the chains
have missed that place.
"""

import numpy as np

from crossbayes.agreement.climbing import Surface, evenly
from crossbayes.ir.arrays import Array
from crossbayes.ir.spec import Spec

_MOST_MEMBERS = 50
_STARTS, _JUMPS = 400, 8
_PILES = {100: 0.075, 1000: 0.035}
"""For the draws cut into so many equal bins, a share of the jumps that chance all but never puts into one."""
_DRAWS_PER_BIN = 4
_MOST_WORK = 150_000_000


def pile_of_jumps(spec: Spec, surface: Surface, draws: Array, prior: Array, rng: np.random.Generator) -> Array | None:
    """Points in a place that the draws miss. They, the draws and the prior's draws have shape (point, column)."""
    starts = evenly(draws, _STARTS)
    # A prior that a discrete variable switches is the likeliest to have modes. Otherwise the variables take turns.
    discretes = {site.leaf for site in spec.discretes}
    members = sorted(
        (discretes.isdisjoint(site.as_factor().log_density.variables), member, column)
        for site in spec.parameters
        for member, column in enumerate(surface.columns[site.name][:_MOST_MEMBERS])
    )
    affordable = _MOST_WORK // (_JUMPS * (_STARTS * surface.work + surface.overhead))
    for *_, column in members[: min(affordable, _MOST_MEMBERS)]:
        landed = _jumped(surface, starts, column, prior[:, column], rng)
        for count, share in _PILES.items():
            bins = np.searchsorted(np.quantile(draws[:, column], np.arange(1, count) / count), landed[:, column])
            pile = landed[bins == np.bincount(bins).argmax()]
            if len(pile) >= share * _STARTS and len(draws) >= _DRAWS_PER_BIN * count:
                return np.asarray(pile)
    return None


def _jumped(surface: Surface, starts: Array, column: int, prior: Array, rng: np.random.Generator) -> Array:
    """A proposal is uniform in a random gap between draws from the prior, so its density is known exactly."""
    knots, state = np.unique(prior[np.isfinite(prior)]), starts.copy()
    widths = np.concatenate([[np.inf], np.diff(knots), [np.inf]])

    def log_weight(x: Array) -> Array:
        state[:, column] = x
        return np.asarray(surface.height(state) + np.log(widths[np.searchsorted(knots, x)]))

    current = starts[:, column]
    weight = log_weight(current)
    for _ in range(_JUMPS if len(knots) > 1 else 0):
        proposal = np.interp(rng.uniform(0, len(knots) - 1, len(starts)), np.arange(len(knots)), knots)
        proposed = log_weight(proposal)
        accepted = proposed - weight > -rng.exponential(size=len(starts))
        current, weight = np.where(accepted, proposal, current), np.where(accepted, proposed, weight)
    state[:, column] = current
    return state
