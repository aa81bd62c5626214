"""Weighted nodes that stand for the whole numbers of a wide range.

The range is cut into panels, and each gets the Gauss rule for sums: it adds up any polynomial of degree under
twice its order exactly, and a panel no longer than the order is simply listed. Panels are as wide as the
curvature of the log weights allows. That is enough for every value of the parameters, because the part that
depends on them is convex in k, and so can only widen a peak.
"""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np

from crossbayes.errors import InputError, UnsupportedError
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis
from crossbayes.ir.expr import ZERO, Expr, as_expr
from crossbayes.ir.functions import expm1, integers, log1p, minimum, where

ORDER = 32
ENDLESS = 2.0**50
"""Where a support with no upper end is cut off. The terms must be negligible long before."""
_PROBES = 320
"""Enough that distance from an end grows by under a quarter from one to the next, even up to `ENDLESS`."""
_PEAK_WIDTHS = 16.0
"""How many standard deviations of the narrowest possible peak one panel spans."""
_GROWTH = math.log(8)
"""The log of the most that distance from an end of the range grows over one panel."""
_DROP = 70.0
"""Terms this far below the largest in log are under 1e-12 of the sum, even if there are 2 ** 50 of them."""
_MAX_NODES = 50_000_000
MAX_SPLIT_ROW, _MAX_SPLIT_NODES = 2**17, 5_000_000


def probes(low: Expr, high: Expr, axis: Axis) -> Expr:
    """Points from `low` to `high` along `axis`, spaced in proportion to their distance from the nearer end."""
    last = _PROBES - 1
    place = integers(ZERO, as_expr(last), axis)
    distance = expm1(log1p((high - low) / 2) * minimum(place, last - place) / (last / 2))
    return where(place < last / 2, low + distance, high - distance)


def nodes_and_weights(points: Array, upper: Array, lower: Array) -> Array:
    """Shape (row, node, 2), from the envelopes of the log terms at the probes, each of shape (fit, row, probe)."""
    if np.ptp(points, axis=0).any():
        raise UnsupportedError("the ends of a wide support cannot vary within one grid")
    points = points[0]
    gaps = np.gradient(points, axis=-1)
    slope = np.gradient(upper, axis=-1) / gaps
    curvature = np.nan_to_num(np.abs(np.gradient(slope, axis=-1) / gaps), posinf=0).max(axis=0)
    overshoot = curvature * gaps**2 / 2  # four times what a parabola can rise between two probes
    first, last = _reach(lower[..., ::-1], overshoot[:, ::-1]), _reach(upper, overshoot)
    steepness = np.nan_to_num(np.abs(slope), posinf=0).max(axis=0)
    rules = []
    for row, (start, stop) in enumerate(zip(_PROBES - 1 - first, last + 1, strict=True)):
        if stop == _PROBES and points[row, -1] >= ENDLESS:
            raise InputError("the prior's tail is too heavy to sum; give it an upper limit")
        kept = slice(start, stop)
        rules.append(_row_rule(points[row, kept], curvature[row, kept], steepness[row, stop - 1]))
    if (longest := max(map(len, rules))) * len(rules) > _MAX_NODES:
        raise InputError(f"summing needs {len(rules):,} x {longest:,} terms, past the limit of {_MAX_NODES:,}")
    return _stacked(rules)


def is_listed(weights: Array) -> Array:
    """For each panel, whether its nodes are simply its whole numbers. From (row, node) to (row, panel)."""
    return np.asarray(_lengths(weights) <= ORDER)


def split_panels(nodes: Array, weights: Array, chosen: Array, parts: int) -> Array | None:
    """A table of shape (row, node, 2) in which each of the `chosen` panels is cut into `parts`, or else listed.

    None if it would be too large.
    """
    longest = ORDER * np.minimum(np.where(chosen, parts, 1), -(-_lengths(weights) // ORDER)).sum(axis=1).max()
    if longest > MAX_SPLIT_ROW or longest * len(nodes) > _MAX_SPLIT_NODES:
        return None
    rules = []
    # Every row starts with a listed panel, so its first node is its least number.
    for low, lengths, cut in zip(nodes[:, 0], _lengths(weights), chosen, strict=True):
        edges = [0]
        for length, pieces in zip(lengths.tolist(), np.where(cut, parts, 1).tolist(), strict=True):
            step, start = max(-(-length // pieces), ORDER), edges[-1]
            edges += [min(end, start + length) for end in range(start + step, start + length + step, step)]
        rules.append(np.concatenate([_gauss_rule(b - a) + np.array([low + a, 0]) for a, b in pairwise(edges)]))
    return _stacked(rules)


def defies_interpolation(probabilities: Array, weights: Array, tolerance: float) -> Array:
    """For each panel, whether a polynomial through the logs at its nodes could misplace over `tolerance` of mass."""
    masses, lengths = _by_panel(probabilities), _lengths(weights)
    found = (lengths > ORDER) & (masses.sum(axis=-1) > tolerance)
    distinct, which = np.unique(lengths[found], return_inverse=True)
    vectors = np.reshape([_eigenvectors(length)[1][[0, -2, -1]] for length in distinct.tolist()], (-1, 3, ORDER))[which]
    logs = np.log(np.maximum(masses[found], 1e-300) / vectors[:, 0] ** 2)
    highest_degrees = np.einsum("pn,pdn->pd", logs * vectors[:, 0], vectors[:, 1:])
    found[found] = masses[found].sum(axis=-1) * np.abs(highest_degrees).max(axis=-1) > tolerance
    return np.asarray(found)


def _by_panel(values: Array) -> Array:
    return values.reshape(len(values), -1, ORDER)


def _lengths(weights: Array) -> Array:
    return np.asarray(_by_panel(weights).sum(axis=-1).round().astype(np.int64))


def _stacked(rules: list[Array]) -> Array:
    """Short rows are filled out with nodes of weight 0."""
    table = np.zeros((len(rules), max(map(len, rules)), 2))
    for row, rule in enumerate(rules):
        table[row, :, 0] = rule[-1, 0]
        table[row, : len(rule)] = rule
    return table


def _reach(log_terms: Array, overshoot: Array) -> Array:
    """For each row, the probe just past the last one that is not negligible beside an earlier one."""
    matters = np.asarray((log_terms + overshoot >= np.maximum.accumulate(log_terms, axis=-1) - _DROP).any(axis=0))
    return np.asarray(np.minimum(_PROBES - matters[:, ::-1].argmax(axis=-1), _PROBES - 1))


def _row_rule(points: Array, curvature: Array, final_slope: float) -> Array:
    low, high = math.floor(points[0]), math.ceil(points[-1])
    if high - low < 2 * ORDER:
        starts = range(low, high + 1, ORDER)
        return np.concatenate([_gauss_rule(min(high + 1 - start, ORDER)) + np.array([start, 0]) for start in starts])
    # Mass can pile up against either end, so panels shrink towards both.
    last_panel = min(ORDER / 2 / max(final_slope, 1e-300), high)
    from_ends = np.geomspace(ORDER, high - low, 64)
    grid = np.unique(np.concatenate([low + from_ends, high - from_ends + ORDER, [high + 1]]))
    density = np.sqrt(
        np.interp(np.log(grid), np.log(points), curvature * points**2) / (grid * _PEAK_WIDTHS) ** 2
        + (_GROWTH * (grid - low)) ** -2.0
        + (_GROWTH * (high + 1 - grid + last_panel)) ** -2.0
    )
    distance = np.concatenate([[0], np.cumsum(np.diff(grid) * (density[1:] + density[:-1]) / 2)])
    panels, start, length = [], low, ORDER
    while start <= high:
        panels.append(_gauss_rule(length) + np.array([start, 0]))
        start += length
        reach = int(np.interp(np.interp(start, grid, distance) + 1, distance, grid)) - start
        spare_bits = max(reach.bit_length() - 5, 0)  # few distinct lengths, so that their rules are reused
        length = min(max(reach if start + reach > high else reach >> spare_bits << spare_bits, ORDER), high + 1 - start)
    return np.concatenate(panels)


@lru_cache(maxsize=4096)
def _gauss_rule(length: int) -> Array:
    """`ORDER` nodes and weights for the sum over 0, 1, ..., length - 1. A shorter list ends in weights of 0."""
    if length <= ORDER:
        return np.column_stack([np.minimum(np.arange(ORDER), length - 1), np.arange(ORDER) < length]).astype(float)
    nodes, vectors = _eigenvectors(length)
    return np.column_stack([nodes + (length - 1) / 2, length * vectors[0] ** 2])


@lru_cache(maxsize=4096)
def _eigenvectors(length: int) -> tuple[Array, Array]:
    """Golub and Welsch, on Gram's polynomials. Row j holds that of degree j at each node, times its weight's root."""
    j = np.arange(1.0, ORDER)
    return np.linalg.eigh(np.diag(j / 2 * np.sqrt((float(length) ** 2 - j**2) / (4 * j**2 - 1)), -1))
