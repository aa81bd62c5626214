"""Finding every mode of the global parameters of an ordinary hierarchy, with no bounds on its members.

If the density is log-concave in the members and the locations together, it stays so when the members are integrated out
(Prékopa, 1973). There is then one mode for each value of the scales, and in those every peak has wide slopes.
"""

from collections.abc import Callable, Set
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from crossbayes.backends.exact.budget import TooCostlyError
from crossbayes.backends.exact.integrand import Integrand
from crossbayes.backends.exact.layout import Block, placed
from crossbayes.backends.exact.search import whole_range
from crossbayes.backends.exact.structure import is_concave
from crossbayes.backends.exact.trapezoid import Frame, Trapezoid, stretch
from crossbayes.backends.exact.widths import (
    has_fixed_prior,
    has_light_tails,
    has_wide_basins,
    is_exponentiated,
    peak_of_prior,
    scales,
)
from crossbayes.inference.problem import Problem
from crossbayes.ir.arrays import Array
from crossbayes.ir.expr import ZERO, Expr, variable_leaf
from crossbayes.ir.graph import terms
from crossbayes.ir.spec import Site
from crossbayes.ir.transforms import constrain, unconstrain

_LADDER = stretch(np.arange(-30, 30.1, 1.5))
_FACTORS = np.array([-30, -25, -21, -18, *np.arange(-15, 15.1, 1.5), 18, 21, 25, 30])
"""Logs of the factors by which a scale is moved."""
_NEGLIGIBLE = 25
_MAX_MOVES = 60


class Mode(NamedTuple):
    rule: Trapezoid
    frames: list[Frame]
    """Where boxes must be small."""
    dwarfs: bool
    """Whether the rule's own mode is negligible beside it."""


def variables_to_scan(problem: Problem, shared: Block, plates: tuple[Block, ...]) -> list[int] | None:
    """The global parameters in which there may be a second mode, or None if a scan might miss it."""
    spec, everything = problem.spec, list(range(len(shared.sites)))
    if has_wide_basins(spec):
        return everything
    written = [next(each for each in spec.parameters if each.name == site.name) for site in shared.sites]
    plain = [site for site in written if has_fixed_prior(site) and (has_light_tails(site) or peak_of_prior(site))]
    if all(site in plain and site.leaf in scales(spec, problem.holds, shapes=False) for site in written):
        return everything
    wide = scales(spec, problem.holds, shapes=True) & {site.leaf for site in plain}
    priors = {term for site in plain if peak_of_prior(site) for term in terms(site.as_factor().log_density)}
    rest = sum((term for term in terms(shared.log_density) if term not in priors), ZERO)
    if not _is_jointly_concave(problem, (replace(shared, log_density=rest), *plates), wide):
        return None
    return [axis for axis, site in enumerate(written) if site.leaf in wide or (site in plain and peak_of_prior(site))]


def _is_jointly_concave(problem: Problem, blocks: tuple[Block, ...], given: Set[Expr]) -> bool:
    """In the parameters that are not given, each either as it is or unconstrained."""
    sites = [site for block in blocks for site in block.sites if site.leaf not in given]

    def sign(constant: Expr) -> int:
        return 1 if problem.holds(constant >= 0) else -1 if problem.holds(constant <= 0) else 0

    def forms(site: Site) -> list[tuple[Expr, Expr, Expr]]:
        free = variable_leaf(f"free {site.name}", site.plates)
        return [(free, *constrain(site, free)), (site.leaf, site.leaf, ZERO)]

    for chosen in product(*map(forms, sites)):
        values = {site.leaf: value for site, (_, value, _) in zip(sites, chosen, strict=True)}
        jacobians = {site: log_jacobian for site, (_, _, log_jacobian) in zip(sites, chosen, strict=True)}
        densities = (sum((jacobians.get(site, ZERO) for site in block.sites), block.log_density) for block in blocks)
        if all(is_concave(placed(density, values), {leaf for leaf, _, _ in chosen}, sign) for density in densities):
            return True
    return False


@np.errstate(all="ignore")
def other_modes(integrand: Integrand, rule: Trapezoid, axis: int, scanned: list[int]) -> list[Mode]:
    """Scan one variable, with any other at its best, and climb from every peak but the rule's own."""
    (centre, scale), line, found = rule.frame, _line(integrand, rule, axis), []
    places, heights = _profile(integrand, rule, axis, line, scanned)
    is_highest = np.arange(len(line)) == heights.argmax(axis=1)[:, None]
    is_covered = rule.covers(np.zeros(heights.size, int), places.reshape(heights.size, -1)).reshape(heights.shape)
    suspects = lesser_peaks(heights) | (is_highest & ~is_covered)
    for index in np.flatnonzero(suspects.any(axis=0)):
        width = np.diff(line)[max(index - 1, 0) : index + 1].min() / 10
        widths = np.where(np.arange(len(centre)) == axis, width, np.diag(scale))
        start = Frame(places[suspects[:, index].argmax(), index], np.diag(widths))
        climbed = integrand.trapezoid(start, rough=True)
        if (climbed.log_integral > rule.log_integral - _NEGLIGIBLE).any():
            is_first = np.abs(np.linalg.solve(scale, climbed.frame.centre - centre)).max() < 1
            is_high = (heights[:, index] > heights.max(axis=1) - _NEGLIGIBLE).any()
            dwarfs = bool((climbed.log_integral > rule.log_integral + _NEGLIGIBLE).all())
            found.append(Mode(climbed, [start] * bool(is_high) + [climbed.frame] * (not is_first), dwarfs))
    return found


def _line(integrand: Integrand, rule: Trapezoid, axis: int) -> Array:
    """Unconstrained values: close ones round the mode and any peak of the prior, and then even steps in the log."""
    problem, site, (centre, scale) = integrand.problem, integrand.block.sites[axis], rule.frame

    def free(values: Array) -> Array:
        return np.ravel(integrand.evaluator.given({site.leaf: values})(problem.lift(unconstrain(site, site.leaf))))

    def value(expr: Expr) -> Array:
        return np.unique(integrand.evaluator.given({site.leaf: centre[axis]})(problem.lift(expr)))[:, None]

    near = np.linalg.norm(scale[axis]) * _LADDER
    parts = [centre[axis] + near[::2][np.abs(near[::2]) < 1], centre[axis] + _FACTORS]
    if peak := peak_of_prior(site):
        loc, width = map(value, peak)
        parts += [centre[axis] + near, *(free(each) for each in loc + width.min() * _LADDER[::2])]
    if is_exponentiated(problem.spec, site) and unconstrain(site, site.leaf) is not site.leaf:
        parts += [free(each) for each in value(constrain(site, site.leaf)[0]) + _FACTORS]
    line, (low, high) = np.unique(np.concatenate(parts)), whole_range([site])
    return np.asarray(line[(low < line) & (line < high)])


def _profile(integrand: Integrand, rule: Trapezoid, axis: int, line: Array, scanned: list[int]) -> tuple[Array, Array]:
    """The highest place at each value on the line, of shape (fit, value, variable), and the log density there."""
    (centre, scale), count, top = rule.frame, len(rule.frame.centre), np.nan_to_num(rule.log_integral).reshape(-1, 1)
    places = np.tile(np.where(np.arange(count) == axis, line[:, None], centre), (len(top), 1, 1))

    def heights(places: Array) -> Array:
        points = list(np.moveaxis(places, -1, 0).reshape(count, *integrand.shape, -1))
        logs = integrand.at(points, np.zeros(places.shape[1]), flat=True, rough=True).reshape(len(top), -1)
        return np.asarray(np.nan_to_num(logs - top, nan=-1e300, posinf=-1e300, neginf=-1e300))

    if count == 1:
        return places, heights(places)
    other, width = 1 - axis, float(np.linalg.norm(scale[1 - axis]))
    if other in scanned:  # it may have several peaks, so the climb starts from the highest
        grid = places[:, :, None].repeat(len(across := _line(integrand, rule, other)), axis=2)
        grid[..., other] = across
        highest = heights(grid.reshape(len(top), -1, count)).reshape(grid.shape[:3]).argmax(axis=2)
        places[..., other] = across[highest]
    return _climbed(heights, places, other, width)


def _climbed(heights: Callable[[Array], Array], places: Array, axis: int, width: float) -> tuple[Array, Array]:
    """Move each place to its peak along one variable: uphill in growing steps, and then by parabolas."""
    steps, best = np.full(places.shape[:2], width), np.empty(places.shape[:2])
    active, growth = np.arange(places.shape[1]), np.full(steps.shape, 3.0)
    for _ in range(_MAX_MOVES):
        trials, step = places[:, active, None].repeat(3, axis=2), steps[:, active]
        trials[..., axis] += step[..., None] * [-1, 0, 1]
        left, middle, right = heights(trials.reshape(len(trials), -1, 2)).reshape(trials.shape[:3]).transpose(2, 0, 1)
        # A concave function rises above the highest of three points by no more than it falls from there.
        brackets, fall = middle >= np.maximum(left, right) - 0.01, middle - np.minimum(left, right)
        done = brackets & ((fall < 1) | (middle + fall < -2 * _NEGLIGIBLE))
        bend = np.maximum(2 * middle - left - right, 0.02)
        move = np.where(brackets, (right - left) / 2 / bend, np.sign(right - left))
        best[:, active] = middle + np.where(done & (fall < 1), move * (right - left) / 4, 0)
        places[:, active, axis] += np.where(done, 0, step * move)
        steps[:, active] *= np.where(done, 1, np.where(brackets, (bend**-0.5).clip(0.05, 0.4), growth[:, active]))
        growth[:, active] = np.where(brackets, 1.3, growth[:, active])  # so that it cannot go round in circles
        if not (active := active[~done.all(axis=0)]).size:
            return places, best
    raise TooCostlyError.because("it could not follow the ridge of the posterior far enough to rule out another mode")


def lesser_peaks(heights: Array) -> Array:
    """Along the last dimension, the local maxima apart from the highest that could hide much mass."""
    heights = np.nan_to_num(heights, nan=-1e300, posinf=-1e300, neginf=-1e300)
    heights = heights - heights.max(axis=-1, keepdims=True)
    padded = np.concatenate([heights[..., 1:2], heights, heights[..., -2:-1]], axis=-1)
    before, after = padded[..., :-2], padded[..., 2:]
    drop = heights - np.minimum(before, after)  # a concave peak rises no more than it falls
    is_peak = (heights > before) & (heights >= after) & (drop > 0.05)
    return np.asarray(is_peak & (heights < 0) & (heights + drop > -_NEGLIGIBLE))
