"""Quadrature over the global parameters and, at each of their nodes, over the parameters of each plate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

import numpy as np

from crossbayes.backends.exact.layout import Block
from crossbayes.backends.exact.modes import refuse_other_modes, refuse_other_modes_of_members, scouting_grid
from crossbayes.backends.exact.rule import Grid, Rule, integrate
from crossbayes.inference.problem import Problem
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Axis, Level, alignment
from crossbayes.ir.domains import is_finite
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import Expr, variable_leaf
from crossbayes.ir.graph import small_terms_first, substitute
from crossbayes.ir.transforms import constrain

_MANY_MEMBERS = 500
"""With a sum for each of this many, nodes are dear and the posterior too narrow for any first grid to finish."""


@dataclass(frozen=True, eq=False)
class Placement:
    """A block's parameters, written in terms of leaves that run over its nodes."""

    cases: Axes
    """The axes along which each case has nodes of its own."""
    nodes: Axes
    leaves: tuple[Expr, ...]
    values: Mapping[Expr, Expr]
    """What stands for each parameter of this block, and of the one outside it."""
    log_density: Expr
    """With the Jacobian."""

    def at(self, evaluator: Evaluator, grid: Grid) -> Evaluator:
        return evaluator.given(
            {
                leaf: arrange(points, self.cases + self.nodes[: i + 1], leaf.axes)
                for i, (leaf, points) in enumerate(zip(self.leaves, grid.points, strict=True))
            }
        )


@dataclass(frozen=True, eq=False)
class Integral:
    placement: Placement
    rule: Rule


def arrange(array: Array, axes: Axes, wanted: Axes) -> Array:
    """Reorder an array's dimensions, adding one of length 1 for each wanted axis that it lacks."""
    present = tuple(axis for axis in wanted if axis in axes)
    return np.asarray(array).transpose([axes.index(axis) for axis in present])[(*alignment(present, wanted), ...)]


@lru_cache(maxsize=256)
def place(block: Block, cases: Axes = (), outside: frozenset[tuple[Expr, Expr]] = frozenset()) -> Placement:
    first = 4 if block.plate else 1
    nodes = tuple(Axis(Level.POINT, first + i, f"{site.name} node") for i, site in enumerate(block.sites))
    leaves = tuple(variable_leaf(f"free {site.name}", cases + nodes[: i + 1]) for i, site in enumerate(block.sites))
    values, log_density = dict(outside), block.log_density
    for site, leaf in zip(block.sites, leaves, strict=True):
        values[site.leaf], log_jacobian = constrain(site, leaf)
        log_density += log_jacobian
    return Placement(cases, nodes, leaves, values, substitute(log_density, values))


def integrate_globals(problem: Problem, blocks: tuple[Block, ...]) -> tuple[Evaluator, list[Integral]]:
    """An evaluator that knows every node, and the integral of each block."""
    placement = place(blocks[0])
    axes = problem.grid_axes + placement.nodes
    log_density = small_terms_first(problem.lift(placement.log_density))
    evaluator, inner = problem.evaluator, list[Integral]()
    first: list[tuple[Grid, Array]] = []

    def log_integrand(grid: Grid, rough: bool) -> Array:
        nonlocal evaluator, inner
        evaluator = placement.at(problem.evaluator, grid)
        shape = problem.shape + tuple(map(len, grid.t))
        total = np.broadcast_to(arrange(evaluator.blockwise(log_density), log_density.axes, axes), shape)
        starts, inner = [typical_frame(each.rule) for each in inner], []
        for block, start in zip_longest(blocks[1:], starts):

            def relevance(log_integrals: Array, outer: Array = total) -> Array:
                return _relative(outer + log_integrals.sum(axis=-1) + grid.log_volumes, len(grid.t))[..., None]

            sizes = dict(zip(axes, shape, strict=True))
            integral = integrate_plate(problem, block, evaluator, placement.values, sizes, start, rough, relevance)
            inner.append(integral)
            total = total + integral.rule.log_integral.sum(axis=-1)
            evaluator = integral.placement.at(evaluator, integral.rule.grid)
        if not first:
            first.append((grid, total))
        return total

    costly = bool(problem.marginalised.marginals) and max(problem.sizes.values(), default=1) > _MANY_MEMBERS
    rule = integrate(log_integrand, len(placement.nodes), bounded=blocks[0].bounded, costly=costly)
    result = evaluator, [Integral(placement, rule), *inner]
    if rule.grid is not first[0][0]:
        refuse_other_modes(log_integrand, *first[0], rule)
    if not all(is_finite(site.scalar.support[0]) for site in blocks[0].sites):
        scout = scouting_grid(blocks[0].sites)
        with np.errstate(all="ignore"):
            refuse_other_modes(log_integrand, scout, log_integrand(scout, True), rule)
    for block, integral in zip(blocks[1:], result[1][1:], strict=True):
        _scout_plate(problem, block, result[0], result[1][0], integral)
    return result


def _scout_plate(problem: Problem, block: Block, evaluator: Evaluator, outer: Integral, inner: Integral) -> None:
    """Look for a second mode in each member, at the most probable node of the global parameters."""
    weights = outer.rule.weights.sum(axis=tuple(range(len(problem.shape))))
    best = tuple(slice(i, i + 1) for i in np.unravel_index(weights.argmax(), weights.shape))
    fixed = evaluator.given({leaf: evaluator(leaf)[best[: len(leaf.axes)]] for leaf in outer.placement.leaves})
    at, rule = (slice(None),) * len(problem.shape) + best, inner.rule
    rule = Rule(
        Grid(rule.grid.centre[at], rule.grid.scale[at], rule.grid.ticks), rule.weights[at], rule.log_integral[at], 0
    )
    cases, log_integrand = rule.log_integral.shape, _plate_integrand(problem, inner.placement, fixed)

    def for_every_member(grid: Grid, rough: bool) -> Array:
        return log_integrand(grid.for_cases(cases), rough)

    with np.errstate(all="ignore"):
        refuse_other_modes_of_members(for_every_member, scouting_grid(block.sites), rule)


def _plate_integrand(problem: Problem, placement: Placement, evaluator: Evaluator) -> Callable[[Grid, bool], Array]:
    log_density = small_terms_first(problem.lift(placement.log_density))

    def log_integrand(grid: Grid, _: bool) -> Array:
        values = placement.at(evaluator, grid).blockwise(log_density)
        return arrange(values, log_density.axes, placement.cases + placement.nodes)

    return log_integrand


def integrate_plate(
    problem: Problem,
    block: Block,
    evaluator: Evaluator,
    outside: Mapping[Expr, Expr],
    sizes: Mapping[Axis, int],
    start: Grid | None = None,
    rough: bool = False,
    relevance: Callable[[Array], Array] = np.ones_like,
) -> Integral:
    """Integrate each member of a plate, at each value of the global parameters along the axes of `sizes`."""
    assert block.plate is not None
    placement = place(block, (*sizes, block.plate), frozenset(outside.items()))
    cases = (*sizes.values(), problem.sizes[block.plate])
    return Integral(
        placement,
        integrate(
            _plate_integrand(problem, placement, evaluator),
            len(block.sites),
            cases=cases,
            start=start,
            rough=rough,
            bounded=block.bounded,
            relevance=relevance,
        ),
    )


def _relative(log_values: Array, dimensions: int) -> Array:
    """Each value as a share of the largest along the last few dimensions."""
    log_values = np.where(log_values < np.inf, log_values, -np.inf)
    peak = log_values.max(axis=tuple(range(-dimensions, 0)), keepdims=True, initial=np.finfo(float).min)
    return np.asarray(np.exp(log_values - peak))


def typical_frame(rule: Rule) -> Grid:
    """Each member's frame where the plate fitted best: a good start for the next set of global nodes."""
    members = rule.log_integral.shape[-1]
    best = np.nan_to_num(rule.log_integral.reshape(-1, members).sum(axis=1), nan=-np.inf).argmax()
    count = len(rule.grid.t)
    centre, scale = rule.grid.centre.reshape(-1, members, count), rule.grid.scale.reshape(-1, members, count, count)
    return Grid(centre[best], scale[best], rule.grid.ticks)
