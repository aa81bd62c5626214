"""Looking for a second mode, which a grid that is fitted round the first would silently leave out."""

from collections.abc import Callable, Sequence

import numpy as np

from crossbayes.backends.exact.rule import Grid, Rule, integrate, plain_grid
from crossbayes.errors import FitError
from crossbayes.ir.arrays import Array
from crossbayes.ir.domains import is_finite
from crossbayes.ir.spec import Site

_MOST_CLIMBS = 4
_MOST_MEMBERS = 50
_NEGLIGIBLE = 14.0
"""A mode this far below the integral, in log, holds under a millionth of it."""


def scouting_grid(sites: Sequence[Site]) -> Grid:
    """Coarse, and reaching to about 1e9 along the parameters that no transform already stretches."""
    ticks = (
        (-9.0, 9.0, 0.75) if is_finite(site.scalar.support[0]) else (-60.0, 60.0, 0.5 * len(sites)) for site in sites
    )
    return plain_grid(tuple(ticks))


def refuse_other_modes_of_members(log_integrand: Callable[[Grid, bool], Array], scout: Grid, rule: Rule) -> None:
    """For a plate, whose members lie along the last dimension of the rule's cases."""
    heights, cases = log_integrand(scout, True), rule.log_integral.shape
    heights = np.broadcast_to(heights, cases + tuple(map(len, scout.t)))
    suspects = np.argwhere(_is_peak(heights, rule).any(axis=tuple(range(-len(scout.t), 0))))
    for case in map(tuple, suspects[:_MOST_MEMBERS]):
        frame = Grid(rule.grid.centre[case], rule.grid.scale[case], rule.grid.ticks)

        def of_member(grid: Grid, rough: bool, case: tuple[int, ...] = case) -> Array:
            return np.asarray(np.broadcast_to(log_integrand(grid, rough), cases + tuple(map(len, grid.t)))[case])

        refuse_other_modes(of_member, scout, heights[case], Rule(frame, rule.weights[case], rule.log_integral[case], 0))


def refuse_other_modes(log_integrand: Callable[[Grid, bool], Array], first: Grid, heights: Array, rule: Rule) -> None:
    """Climb from each peak of the `first` grid that the final one does not cover, and see what mass is there."""
    starts = [(place, width) for place, width in _peaks(first, heights, rule) if not rule.grid.covers(place)]
    for place, width in starts[:_MOST_CLIMBS]:
        found = integrate(log_integrand, len(place), start=Grid(place, np.diag(width / 10), ()), rough=True)
        weights = found.weights.reshape(-1, *map(len, found.grid.t)).sum(axis=0)
        summit = found.grid.node(np.unravel_index(weights.argmax(), weights.shape))
        holds_mass = found.error < 0.01 and (found.log_integral > rule.log_integral - _NEGLIGIBLE).any()
        if holds_mass and not rule.grid.covers(summit):
            raise FitError(
                "the posterior has separate modes, and the exact backend integrates only one; "
                "constrain the model so that it has one, for instance by ordering the components"
            )


def _is_peak(heights: Array, rule: Rule) -> Array:
    """The local maxima that could hide much mass, where there are several, or one that is above the rule's."""
    nodes = tuple(range(-len(rule.grid.t), 0))
    heights = np.nan_to_num(heights, nan=-1e300, posinf=-1e300, neginf=-1e300)
    highest = heights.max(axis=nodes, keepdims=True)
    with np.errstate(divide="ignore"):
        summit = np.log((rule.weights * np.exp(-rule.grid.log_volumes)).max(axis=nodes)) + rule.log_integral
    heights, is_higher = heights - highest, highest > np.reshape(summit, highest.shape) + 1
    around, hidden = heights, np.zeros(heights.shape)
    for axis in nodes:
        around = np.maximum(around, np.maximum(*_neighbours(around, axis)))
        hidden += heights - np.minimum(*_neighbours(heights, axis))  # a concave peak rises no more than it falls
    peaks = (heights == around) & (heights > -1e299) & (heights + hidden > -2 * _NEGLIGIBLE)
    return np.asarray(peaks & ((peaks.sum(axis=nodes, keepdims=True) > 1) | is_higher))


def _peaks(grid: Grid, heights: Array, rule: Rule) -> list[tuple[Array, Array]]:
    """Where those maxima are, highest first, and their cells' widths."""
    peaks = _is_peak(heights, rule)
    if not peaks.any():
        return []
    indices = np.argwhere(peaks)[np.argsort(-heights[peaks], kind="stable"), -len(grid.t) :]
    return [
        (grid.node(index), np.abs(grid.node(index) - grid.node(tuple(abs(i - 1) for i in index))))
        for index in list(dict.fromkeys(map(tuple, indices)))[:100]
    ]


def _neighbours(values: Array, axis: int) -> tuple[Array, Array]:
    lines = values.swapaxes(axis, -1)
    end = np.full((*lines.shape[:-1], 1), -np.inf)
    padded = np.concatenate([end, lines, end], axis=-1)
    return padded[..., :-2].swapaxes(axis, -1), padded[..., 2:].swapaxes(axis, -1)
