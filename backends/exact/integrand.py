"""One block's density, and the way to its integral: the trapezoid rule where that misses nothing, or else boxes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import prod
from typing import TypeAlias

import numpy as np

from crossbayes.backends.exact.budget import USE_A_SAMPLER, Budget, operations
from crossbayes.backends.exact.cubature import Cubature, CubatureSolver, nodes_in
from crossbayes.backends.exact.layout import RESOLUTION, Block, Placement, arrange, place, placed
from crossbayes.backends.exact.search import Bounds, Boxes, BoxSearch, Domain, whole_range
from crossbayes.backends.exact.slopes import ANYTHING, centre_of, mean_value_form, with_linear_parts_gathered
from crossbayes.backends.exact.structure import is_concave
from crossbayes.backends.exact.trapezoid import (
    COARSE,
    MAX_ERROR,
    ROUGH,
    Frame,
    Lattice,
    Ticks,
    Tolerance,
    Trapezoid,
    TrapezoidSolver,
)
from crossbayes.backends.exact.widths import has_wide_basins
from crossbayes.errors import FitError
from crossbayes.inference.problem import Problem
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis
from crossbayes.ir.bounds import Interval
from crossbayes.ir.distribution import Continuous
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import ZERO, Expr
from crossbayes.ir.graph import small_terms_first, substitute
from crossbayes.ir.intervals import enclose

Rule: TypeAlias = Trapezoid | Cubature

NO_PROBABILITY = "the data have no probability under this model, at any value of its parameters"
_OVERFLOW = 300
"""A tilt past this is about to leave the range of floats, so the search stops there."""
_SPOT_CHECK_ORDERS, _AGREEMENT = ((7,), (6,), (4, 6)), (1e-6, 1e-6, 1e-5)
"""By the number of variables: the cubatures that check the trapezoid rule, and how close one must come to it."""
_SAME_REACH, _FAR = 3e-5, 1e4
"""In widths of the frame: how close two mean distances must be, and the most that any distance counts for."""
_MOST_LOG_DENSITY = 750
"""That of one number, whose spread cannot be less than the smallest float."""
_OPERATIONS_AT_ONCE = 2_000_000
_INTERVAL_COST = 4
_WHOLE_LINE = Interval(np.array(-np.inf), np.array(np.inf))


@dataclass(eq=False)
class Integrand:
    problem: Problem
    block: Block
    budget: Budget
    evaluator: Evaluator
    """It knows the data, and the nodes of any block outside this one."""
    cases: Mapping[Axis, int]
    """There is an integral for each combination of these."""
    outside: Mapping[Expr, Expr] = field(default_factory=dict)
    relevance: Callable[[Array], Array] = np.ones_like
    """Maps the log integrals to how much each case matters, from 0 to 1."""
    ranging: dict[Expr, Interval] = field(default_factory=dict)
    """For `bounds`: leaves of the block outside that range over a box too. They come first among a box's variables."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.cases.values())

    @property
    def dimensions(self) -> int:
        return len(self.block.sites) + len(self.outside)

    def placement(self, *, flat: bool) -> Placement:
        """The fits of a grid share a lattice. All other cases have nodes of their own."""
        own = tuple(self.cases) if flat or self.block.plate else ()
        return place(self.block, own, frozenset(self.outside.items()), flat=flat)

    def checked(self, rule: Trapezoid) -> Rule:
        """The rule itself if it has converged and can be shown to miss nothing, or else a cubature."""
        proven = self.has_one_mode(rule)
        if proven and rule.converged:
            return rule
        try:
            found = self.on_boxes(rule)
            if not found.error < MAX_ERROR and self.block.tilt is ZERO:  # a tilted integral need not exist
                raise FitError(f"quadrature did not converge (estimated error {found.error:.1g}); {USE_A_SAMPLER}")
        except FitError:
            if proven and rule.error < MAX_ERROR:
                return rule
            raise
        return found

    def trapezoid(self, start: Frame, ticks: Ticks = COARSE, *, rough: bool = False) -> Trapezoid:
        count, error = len(self.block.sites), 1e-10 if len(self.block.sites) < 2 else 1e-8
        margin = 1e4 if count == 1 and not self.block.plate else 1  # where nodes are cheap
        tolerance = ROUGH if rough else Tolerance(error, error / 10 if self.block.bounded else 1e-18, margin)
        lattice = Lattice(self._within_priors(start) if self.block.plate else start, (ticks,) * count)
        return TrapezoidSolver(self.on_lattice, tolerance, self.relevance).solve(lattice)

    def _within_priors(self, start: Frame) -> Frame:
        """A frame for each case. Where a member's prior is the narrower, as down the neck of a funnel, it is that."""
        centre, scale = (np.array(x) for x in start.for_cases(self.shape))
        for i, pair in self.block.centred.items():
            exprs = (self.problem.lift(placed(x, self.outside)) for x in pair)
            loc, width = (arrange(self.evaluator(x), x.axes, tuple(self.cases)) for x in exprs)
            width = np.maximum(width, RESOLUTION * np.abs(loc))
            narrower = (width < 1.5 * scale[..., i, i]) & (width > 0)
            centre[..., i] = np.where(narrower, loc, centre[..., i])
            scale[..., i, :] = np.where(
                narrower[..., None], width[..., None] * np.eye(centre.shape[-1])[i], scale[..., i, :]
            )
        return Frame(centre, scale)

    def has_one_mode(self, rule: Trapezoid) -> bool:
        """Whether the form of the density shows that the rule has missed nothing."""
        return self.block.monotone_tilt and self.is_simple()

    def is_simple(self) -> bool:
        return has_wide_basins(self.problem.spec) or self.is_concave()

    def is_concave(self) -> bool:
        def sign(constant: Expr) -> int:
            value = self.evaluator(constant)
            return 1 if (value >= 0).all() else -1 if (value <= 0).all() else 0

        placement = self.placement(flat=False)
        return is_concave(self.problem.lift(placement.log_density), set(placement.leaves), sign)

    def on_boxes(self, rule: Trapezoid) -> Rule:
        return self.rule_on(rule, *self.search_everywhere(rule))

    def search_everywhere(self, rule: Trapezoid) -> tuple[Boxes, Domain, Array]:
        domain, shear = self.domain(rule)
        known = np.ravel(rule.log_integral if rule.converged else np.full(self.shape, -np.inf))
        return self.search(partial(self.bounds, shear=shear), domain, known), domain, shear

    def rule_on(self, rule: Trapezoid, boxes: Boxes, domain: Domain, shear: Array) -> Rule:
        """The trapezoid rule if it agrees with a rough cubature on the boxes, and otherwise a full one."""
        solver, known = self.cubature(domain, shear), np.ravel(rule.log_integral)
        if rule.converged and domain.dimensions > 1:  # in one dimension the cubature costs no more
            count = len(shear) if self.block.plate else domain.dimensions
            for order in _SPOT_CHECK_ORDERS[count - 1]:
                state = solver.init(boxes, order)
                log_integral, shares = solver.totals(state)
                heaviest = nodes_in(boxes.low, boxes.high, order)[np.arange(len(shares)), state.weights.argmax(axis=1)]
                outside = np.bincount(boxes.case, shares * ~rule.covers(boxes.case, heaviest @ shear.T), len(known))
                with np.errstate(invalid="ignore"):
                    gaps = np.abs(log_integral - known) / (_AGREEMENT[count - 1] + 1e-14 * np.abs(log_integral))
                    if not (np.fmax(gaps, outside / domain.negligible) * solver.relevance(log_integral) > 1).any():
                        nodes = nodes_in(boxes.low, boxes.high, order) @ shear.T
                        if self.shape or _has_same_reach(rule, nodes, state.weights * shares[:, None]):
                            return rule
        return solver.solve(boxes, self.shape, shear)

    def domain(self, rule: Trapezoid) -> tuple[Domain, Array]:
        """The range in y, and the `shear` that gives the variables as shear @ y, so that boxes lie along any ridge."""
        (centre, scale), count = rule.frame, len(self.block.sites)
        widths, shear = np.sqrt((scale**2).sum(axis=-1)), np.eye(count)
        if centre.ndim == 1 and rule.error < 0.01 and (ridges := np.diag(scale) < 0.4 * widths).any():
            shear = np.where(ridges[:, None], scale / np.diag(scale), shear)
            centre, widths = np.linalg.solve(shear, centre), np.where(ridges, np.diag(scale), widths)
        low, high = whole_range(self.block.sites)
        if (shear == np.eye(count)).all():
            centre = np.where((low < centre) & (centre < high), centre, 0)
        else:
            low, high = low + centre, high + centre
        low, high, centre, widths = (
            np.broadcast_to(x, (*self.shape, count)).reshape(-1, count) for x in (low, high, centre, widths)
        )
        return Domain(low, high, centre, widths, self.dimensions), shear

    def search(self, bound: Callable[[Boxes], Bounds], domain: Domain, log_integral: Array) -> Boxes:
        boxes = BoxSearch(bound, domain).solve(log_integral)
        if not len(boxes.case):
            raise FitError(NO_PROBABILITY)
        return boxes

    def cubature(self, domain: Domain, shear: Array) -> CubatureSolver:
        in_boxes = partial(self.in_boxes, shear=shear)
        return CubatureSolver(in_boxes, domain, lambda logs: self._by_case(self.relevance(logs.reshape(self.shape))))

    def in_boxes(self, boxes: Boxes, order: int, shear: Array) -> Array:
        """The log integrand, of shape (box, node). The one node of order 1 is the centre."""
        table, column = boxes.by_case(prod(self.shape))
        self.budget.require(values=table.size * order ** len(shear) * len(shear))
        points = nodes_in(boxes.low[table], boxes.high[table], order) @ shear.T
        log_volumes = np.where(table < 0, -np.inf, boxes.log_volumes[table]).repeat(points.shape[2], axis=1)
        by_variable = list(np.moveaxis(points, -1, 0).reshape(len(shear), *self.shape, -1))
        values = self.at(by_variable, log_volumes.reshape(*self.shape, -1), flat=True)
        return np.asarray(values.reshape(points.shape[:3])[boxes.case, column])

    def on_lattice(self, lattice: Lattice, rough: bool) -> Array:
        return self.at(lattice.points, lattice.log_volumes, flat=False, rough=rough)

    def at(self, points: list[Array], log_volumes: Array, *, flat: bool, rough: bool = False) -> Array:
        """The log integrand, of shape (*cases, *nodes)."""
        placement = self.placement(flat=flat)
        return self.evaluate(placement, self.evaluator.given(placement.at(points)))

    def evaluate(self, placement: Placement, evaluator: Evaluator) -> Array:
        expr = small_terms_first(self.problem.lift(placement.log_density + placement.tilt))
        lengths, axes = evaluator.lengths(expr, *placement.leaves) | dict(self.cases), (*self.cases, *placement.nodes)
        shape = tuple(lengths[axis] for axis in axes)
        self.budget.require(values=prod(shape))
        self.budget.spend(operations(expr, lengths))
        return np.broadcast_to(arrange(evaluator.blockwise(expr), expr.axes, axes), shape)

    @np.errstate(all="ignore")
    def bounds(self, boxes: Boxes, shear: Array) -> Bounds:
        """By interval arithmetic, a few boxes of each case at a time."""
        placement, count = self.placement(flat=True), len(shear)
        leaves, axes = (*self.ranging, *placement.leaves), (*self.cases, *placement.nodes)
        exprs = [_sheared(self.problem.lift(x), leaves, shear) for x in (placement.log_density, placement.tilt)]
        density, tilt = (mean_value_form(expr, leaves) for expr in exprs)
        prior = _sheared(self.problem.lift(placement.log_prior), leaves, shear)
        slopes = [a + b for a, b in zip(density.slopes, tilt.slopes, strict=True)]
        wanted = [density.value, density.at_centre, tilt.value, tilt.at_centre, prior, *slopes]
        table, column = boxes.by_case(prod(self.shape))

        def given(corners: Array, some: Array) -> dict[Expr, Array]:
            own = np.moveaxis(corners[some], -1, 0).reshape(count, *self.shape, -1)[len(self.ranging) :]
            return placement.at(list(own)) | {leaf: (low + high) / 2 for leaf, (low, high) in self.ranging.items()}

        def enclosed(some: Array) -> Array:
            low, high, centre = (given(corners, some) for corners in (boxes.low, boxes.high, centres))
            box = {leaf: Interval(low[leaf], high[leaf]) for leaf in leaves} | {ANYTHING: _WHOLE_LINE} | self.ranging
            found = enclose(wanted, box, self.evaluator.given({centre_of(leaf): centre[leaf] for leaf in leaves}))
            ends = (arrange(end, expr.axes, axes) for expr, each in zip(wanted, found, strict=True) for end in each)
            return np.reshape(
                [np.broadcast_to(end, (*self.shape, some.shape[1])) for end in ends], (-1, 2, *some.shape)
            )

        lengths = self.evaluator.given(given(boxes.low, table[:, :1])).lengths(*exprs, *leaves)
        cost, centres = operations(exprs[0] + exprs[1], lengths) + len(table), boxes.centres
        self.budget.spend(_INTERVAL_COST * (1 + count) * cost * table.shape[1])
        width = max(1, int(_OPERATIONS_AT_ONCE // cost))
        parts = [enclosed(table[:, start : start + width]) for start in range(0, table.shape[1], width)]
        least, most = np.concatenate(parts, axis=-1)[..., boxes.case, column].swapaxes(0, 1)
        upper, centre, upper_tilt, centre_tilt, upper_prior = most[:5]
        upper = np.minimum(upper, upper_prior + self._most_log_likelihood)  # far out, where large terms cancel
        # No bound holds near a pole of the quantity. The cubature finds out whether there is an integral there.
        unbounded = upper_tilt > _OVERFLOW
        upper = upper + np.where(unbounded, np.fmin(centre_tilt, _OVERFLOW) + 5, upper_tilt)
        upper = np.where(least[2] > _OVERFLOW, -np.inf, upper)
        centre = np.where(centre + centre_tilt < np.inf, centre + centre_tilt, -np.inf)
        bend = np.abs(np.fmin((most - least)[5:].T * boxes.widths, np.inf))
        rise = np.abs(np.fmin(np.maximum(most, -least)[5:].T * boxes.widths, np.inf))
        return Bounds(upper, centre, bend, rise, unbounded | (bend > 1e100).any(axis=1))

    @cached_property
    def _most_log_likelihood(self) -> float:
        """A probability is at most 1, so only continuous sites count, and of those not the ones in the prior."""
        if any(site.plates for site in self.problem.spec.parameters):  # a block then has only some of a site's terms
            return np.inf
        if self.problem.spec.factors:
            return np.inf
        in_prior = [site.distribution for site in self.block.sites]
        sites = [site for site in self.problem.spec.sites if isinstance(site.distribution, Continuous)]
        sizes = (
            prod(map(self.problem.sizes.__getitem__, site.plates))
            for site in sites
            if site.observed or site.distribution not in in_prior
        )
        return _MOST_LOG_DENSITY * sum(sizes)

    def _by_case(self, values: Array) -> Array:
        return np.broadcast_to(values, self.shape).ravel()


def _has_same_reach(rule: Trapezoid, nodes: Array, weights: Array) -> bool:
    """Whether other nodes give the same mean distance from the centre. That shows a light mode far away."""
    centre, widths = rule.frame.centre, np.linalg.norm(rule.frame.scale, axis=1)

    def distance(x: Array, axis: int) -> Array:
        return np.asarray(_FAR * np.tanh(np.hypot(4, (x - centre[axis]) / widths[axis]) / _FAR))

    for axis, points in enumerate(rule.points):
        own = (rule.weights * distance(points, axis)[(..., *(None,) * (len(centre) - 1 - axis))]).sum()
        if abs((weights * distance(nodes[..., axis], axis)).sum() - own) > _SAME_REACH:
            return False
    return True


def _sheared(expr: Expr, leaves: tuple[Expr, ...], shear: Array) -> Expr:
    if (shear == np.eye(len(shear))).all():
        return expr
    mixes = (
        sum((float(weight) * leaf for weight, leaf in zip(row, leaves, strict=True) if weight), ZERO) for row in shear
    )
    return with_linear_parts_gathered(substitute(expr, dict(zip(leaves, mixes, strict=True))), leaves)
