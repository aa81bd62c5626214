"""Quadrature over the global parameters and, at each of their nodes, over the parameters of each plate."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import NamedTuple

import numpy as np

from crossbayes.backends.exact.budget import Budget, TooCostlyError, operations
from crossbayes.backends.exact.integrand import NO_PROBABILITY, Integrand, Rule
from crossbayes.backends.exact.layout import Block, Placement
from crossbayes.backends.exact.member_bounds import plate_bounds
from crossbayes.backends.exact.scans import lesser_peaks, other_modes, variables_to_scan
from crossbayes.backends.exact.search import Bounds, Boxes
from crossbayes.backends.exact.trapezoid import COARSE, FINE, MAX_ERROR, Frame, Lattice, Ticks, Trapezoid, normalised
from crossbayes.backends.exact.widths import has_wide_basins
from crossbayes.errors import FitError
from crossbayes.inference.problem import Problem
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import ZERO, Expr
from crossbayes.ir.transforms import unconstrain

_MANY_MEMBERS = 500
"""With a sum for each of this many, nodes are costly and the posterior too narrow for any first lattice to finish."""
_TYPICAL_NODES, _TYPICAL_EVALUATIONS = 35, 4
"""Along each variable, and of the whole integrand."""
_CELLS = 15
"""Bounding a member costs about this many times as much as integrating it."""
_UNBOUNDED = "it cannot bound the members closely enough to rule out another mode"
_MAX_BOUNDING = 2e9
"""Operations. Bounds that are going to settle do so long before the whole budget is spent."""


class Integral(NamedTuple):
    block: Block
    placement: Placement
    rule: Rule


class Solution(NamedTuple):
    evaluator: Evaluator
    """It knows every node."""
    integrals: tuple[Integral, ...]
    """That of the global parameters, and then each plate's."""


def integrate(
    problem: Problem, blocks: tuple[Block, ...], budget: Budget, evaluator: Evaluator, start: Frame
) -> Solution:
    """`evaluator` knows the data, and `start` is where the search for the global parameters begins."""
    fits, count = dict(zip(problem.grid_axes, problem.shape, strict=True)), len(blocks[0].sites)
    if blocks[1:] or count > 1:
        _forecast(problem, blocks, budget)
    costly = blocks[1:] or (problem.marginalised.marginals and max(problem.sizes.values(), default=1) > _MANY_MEMBERS)
    # Members are searched once, at the final global nodes. Only if they hid something is it done at every step.
    for careful in (False, True):
        integrand = _Globals(problem, blocks[0], budget, evaluator, fits, plates=blocks[1:], careful=careful)
        rule = integrand.solve(start, FINE if count == 1 and not costly else COARSE)
        if not np.isfinite(rule.log_integral).all():
            raise FitError(NO_PROBABILITY)
        final = integrand.final(rule)
        if final.hides_nothing():
            break
    return Solution(final.evaluator, (Integral(blocks[0], integrand.placement(flat=rule.flat), rule), *final.inner))


def halve_steps(problem: Problem, solution: Solution, plate: Axis | None, budget: Budget) -> Solution:
    """The solution with nodes twice as close for one block, whose rule is a `Trapezoid`."""
    outer, *inner = solution.integrals
    old = next(each for each in solution.integrals if each.block.plate == plate)
    assert isinstance(old.rule, Trapezoid)
    lattice = replace(old.rule.lattice, ticks=tuple(t._replace(step=t.step / 2) for t in old.rule.lattice.ticks))
    outside = dict(zip(problem.grid_axes + outer.placement.nodes, outer.rule.weights.shape, strict=True))

    def rule_for(integrand: Integrand) -> Trapezoid:
        log_terms = integrand.on_lattice(lattice, rough=False) + lattice.log_volumes
        return Trapezoid(lattice, *normalised(log_terms, len(lattice.ticks)), old.rule.error, converged=True)

    if plate:
        rule = rule_for(members_of(problem, old.block, budget, solution.evaluator, outer.placement.values, outside))
        integrals = (each._replace(rule=rule) if each is old else each for each in solution.integrals)
        return Solution(solution.evaluator.given(old.placement.at(rule.points)), tuple(integrals))
    fits, plates = dict(zip(problem.grid_axes, problem.shape, strict=True)), tuple(each.block for each in inner)
    integrand = _Globals(problem, old.block, budget, problem.evaluator, fits, plates=plates, careful=True)
    final = integrand.final(rule := rule_for(integrand))
    return Solution(final.evaluator, (old._replace(rule=rule), *final.inner))


def members_of(
    problem: Problem,
    block: Block,
    budget: Budget,
    evaluator: Evaluator,
    outside: Mapping[Expr, Expr],
    outer: Mapping[Axis, int],
    log_weights: Array | None = None,
) -> Integrand:
    """The density of each member of a plate, at each value of the global parameters along the axes of `outer`.

    `log_weights` are those of the global nodes without this plate. They say where less accuracy will do.
    """
    assert block.plate is not None

    def relevance(log_integrals: Array) -> Array:
        if log_weights is None:
            return np.ones_like(log_integrals)
        logs = log_weights + log_integrals.sum(axis=-1)
        logs, nodes = np.where(logs < np.inf, logs, -np.inf), tuple(range(len(problem.shape), logs.ndim))
        return np.asarray(np.exp(logs - logs.max(axis=nodes, keepdims=True, initial=np.finfo(float).min))[..., None])

    cases = {**outer, block.plate: problem.sizes[block.plate]}
    return Integrand(problem, block.resolvable, budget, evaluator, cases, outside, relevance)


def typical_frame(rule: Rule, weights: Array) -> Frame:
    """Each member's frame at the global node with the most weight: a good start for the next set of nodes."""
    members, count = rule.log_integral.shape[-1], rule.frame.centre.shape[-1]
    best = np.nan_to_num(weights, nan=-np.inf).argmax()
    return Frame(
        rule.frame.centre.reshape(-1, members, count)[best], rule.frame.scale.reshape(-1, members, count, count)[best]
    )


def cost_of_a_node(problem: Problem, block: Block) -> float:
    """The operations that it takes to integrate a block at one node of the global parameters, in one fit."""
    leaves = {site.leaf: np.zeros(problem.shape_of(site.leaf)) for site in problem.spec.parameters}
    lengths = problem.evaluator.given(leaves).lengths(block.log_density)
    own = _TYPICAL_EVALUATIONS * _TYPICAL_NODES ** len(block.sites) if block.plate else 1
    return float(own * operations(block.log_density, lengths))


def _forecast(problem: Problem, blocks: tuple[Block, ...], budget: Budget) -> None:
    """Refuse at once what a typical run would not finish."""
    nodes = _TYPICAL_NODES ** len(blocks[0].sites)
    sizes = [problem.sizes[block.plate] * _TYPICAL_NODES ** len(block.sites) for block in blocks[1:] if block.plate]
    each = sum(cost_of_a_node(problem, block) for block in blocks)
    budget.require(_TYPICAL_EVALUATIONS * nodes * each, prod(problem.shape) * nodes * max(sizes, default=1))


class _Evaluation(NamedTuple):
    points: list[Array]
    evaluator: Evaluator
    inner: list[Integral]
    unchecked: list[tuple[Integrand, Trapezoid]]

    def hides_nothing(self) -> bool:
        return all(members.checked(rule) is rule for members, rule in self.unchecked)


@dataclass(eq=False)
class _Globals(Integrand):
    """The density of the global parameters, with those of the plates integrated out."""

    plates: tuple[Block, ...] = ()
    careful: bool = False
    """Whether the members are searched at every evaluation."""
    first: tuple[Lattice, Array] | None = None
    """The first lattice, and the log integrand on it."""
    last: _Evaluation | None = None
    most_from_plates: Array | float = -np.inf
    spent_before_search: float | None = None
    """Set once the members are being bounded."""
    others: list[Frame] | None = None
    """Round every other mode, where scans have found them all."""
    members: dict[Block, Integrand] = field(default_factory=dict)
    """At the latest nodes."""
    starts: dict[Block, Frame] = field(default_factory=dict)

    def on_lattice(self, lattice: Lattice, rough: bool) -> Array:
        heights = super().on_lattice(lattice, rough)
        self.first = self.first or (lattice, heights)
        return heights

    def at(self, points: list[Array], log_volumes: Array, *, flat: bool, rough: bool = False) -> Array:
        placement, inner, unchecked = self.placement(flat=flat), [], []
        evaluator = self.evaluator.given(placement.at(points))
        total = direct = self.evaluate(placement, evaluator)
        outer = dict(zip((*self.cases, *placement.nodes), total.shape, strict=True))
        for block in self.plates:
            members = self.members[block] = members_of(
                self.problem, block, self.budget, evaluator, placement.values, outer, total + log_volumes
            )
            careful = self.careful and not members.is_simple()
            first = members.trapezoid(self.starts.get(block, Frame.unit(len(block.sites))), rough=rough and not careful)
            rule = members.checked(first) if careful or not (first.converged or rough) else first
            unchecked += [(members, first)] if rule is first and not careful else []
            inner.append(Integral(block, members.placement(flat=rule.flat), rule))
            total = total + rule.log_integral.sum(axis=-1)
            self.starts[block] = typical_frame(rule, total + log_volumes)
            evaluator = evaluator.given(inner[-1].placement.at(rule.points))
        if self.plates:
            with np.errstate(invalid="ignore"):
                most = np.fmax.reduce((total - direct).reshape(prod(self.shape), -1), axis=1)
            self.most_from_plates = np.fmax(self.most_from_plates, most)
        self.last = self.last if rough else _Evaluation(points, evaluator, inner, unchecked)
        return total

    def final(self, rule: Rule) -> _Evaluation:
        """The plates at the rule's own nodes."""
        if self.last and self.last.points is rule.points:
            return self.last
        if not self.plates:
            return _Evaluation(
                rule.points, self.evaluator.given(self.placement(flat=rule.flat).at(rule.points)), [], []
            )
        self.at(rule.points, np.where(rule.weights > 0, 0, -np.inf), flat=rule.flat)
        return self.final(rule)

    def has_one_mode(self, rule: Trapezoid) -> bool:
        if not self.block.sites:
            return True
        if self.plates:
            return False
        if has_wide_basins(self.problem.spec) and self.block.monotone_tilt:
            return rule.lattice.ticks == (FINE,) or self._covers_lesser_peaks(rule.lattice)
        return super().has_one_mode(rule)

    def _covers_lesser_peaks(self, lattice: Lattice) -> bool:
        """Whether its nodes are closer than those of the first lattice, wherever that showed a lesser peak."""
        assert self.first is not None
        first, heights = self.first
        nodes = range(len(self.shape), heights.ndim)
        peaks = np.zeros(heights.shape, dtype=bool)
        for axis in nodes:
            others = tuple(other for other in nodes if other != axis)
            profile = np.fmax.reduce(heights, axis=others)
            peaks |= np.expand_dims(lesser_peaks(profile), others) & (heights == np.expand_dims(profile, others))
        if not peaks.any():
            return True
        points = [first.position(i, list(np.ix_(*first.t)), len(nodes)) for i in range(len(nodes))]
        is_finer = (lattice.spacing_at(points) < first.spacing_at(points)).all(axis=-1)
        return bool((is_finer | ~peaks).all())

    def solve(self, start: Frame, ticks: Ticks) -> Rule:
        """Where scans are sure to see every mode, boxes are fitted round those. Otherwise the members are bounded."""
        if not (self.plates and self.block.sites):
            return self.checked(self.trapezoid(start, ticks))
        rough = self.trapezoid(start, rough=True)
        if not rough.converged and not all(site.scalar.is_proper for site in self.block.sites):
            raise FitError("quadrature found no end to the posterior")
        if (scanned := variables_to_scan(self.problem, self.block, self.plates)) is None:
            self._require_bounds_within_reach()
            return self.checked(self.trapezoid(rough.frame))
        while True:
            modes = [mode for axis in scanned for mode in other_modes(self, rough, axis, scanned)]
            if not (dominant := [mode.rule for mode in modes if mode.dwarfs]):
                break
            rough = dominant[0]
        self.others = [frame for mode in modes for frame in mode.frames]
        return self.checked(rough if self.others else self.trapezoid(rough.frame))

    def _require_bounds_within_reach(self) -> None:
        """In two dimensions they never settle in the neck of a funnel, or with a search of each member at each node."""
        is_funnel = any(scale.variables for block in self.plates for _, scale in block.centred.values())
        if len(self.block.sites) > 1 and (is_funnel or not all(each.is_concave() for each in self.members.values())):
            raise TooCostlyError.because(_UNBOUNDED)

    def on_boxes(self, rule: Trapezoid) -> Rule:
        if not self.plates:
            return super().on_boxes(rule)
        if (others := self.others) is None:
            return self._on_bounded_boxes(rule)
        is_near_enough = rule.error < MAX_ERROR and len(self.block.sites) > 1  # boxes would cost too much
        if not others and (rule.converged or is_near_enough) and self._sees_tilt(rule):
            return rule
        domain, shear = self.domain(replace(rule, error=np.inf))
        centres = np.array([frame.centre for frame in (rule.frame, *others)])[:, None]
        scales = np.array([np.diag(frame.scale) for frame in (rule.frame, *others)])[:, None]

        def bound(boxes: Boxes) -> Bounds:
            direct = Integrand.bounds(self, boxes, shear)
            gaps = (np.maximum(boxes.low - centres, centres - boxes.high) / scales).max(axis=-1, keepdims=True)
            bend = (boxes.widths / scales / np.maximum(gaps, 2)).max(axis=0) * len(shear) / 2
            upper = direct.upper + np.asarray(self.most_from_plates)[boxes.case] + 10
            return direct._replace(upper=upper, at_centre=np.full(len(upper), -np.inf), bend=direct.bend + bend)

        boxes = self.search(bound, domain, np.ravel(rule.log_integral) - 5 * (not rule.converged))
        return self.cubature(domain, shear).solve(boxes, self.shape, shear)

    def _on_bounded_boxes(self, rule: Trapezoid) -> Rule:
        self.spent_before_search = self.budget.spent
        boxes, domain, shear = self.search_everywhere(rule)
        if not self.careful:  # a member's mode that holds mass anywhere in a flat box holds some at its centre
            self.in_boxes(boxes, 1, shear)
            assert self.last is not None
            self.careful = not self.last.hides_nothing()
        return self.rule_on(rule, boxes, domain, shear)

    @property
    def dimensions(self) -> int:
        return len(self.block.sites) + (self.spent_before_search is not None)

    @np.errstate(all="ignore")
    def bounds(self, boxes: Boxes, shear: Array) -> Bounds:
        upper, at_centre, bend, rise, broken = super().bounds(boxes, shear)
        for block in self.plates:
            work = _CELLS * cost_of_a_node(self.problem, block) * len(upper)
            if self.budget.spent - (self.spent_before_search or 0) + work > _MAX_BOUNDING:
                raise TooCostlyError.because(_UNBOUNDED)
            more = plate_bounds(self, block, self.starts[block], boxes, shear)
            upper, at_centre = np.fmax(upper + more.upper, -np.inf), at_centre + more.at_centre
            bend, rise, broken = bend + more.bend, rise + more.rise, broken | more.broken
        return Bounds(upper, at_centre, bend, rise, broken)

    def _sees_tilt(self, rule: Trapezoid) -> bool:
        """Whether nothing narrow lies in the tilt."""
        if self.block.monotone_tilt:
            return True
        widths = 2 * np.sqrt((rule.frame.scale**2).sum(axis=1))
        frames = zip(self.block.sites, rule.frame.centre.tolist(), widths.tolist(), strict=True)
        normal = sum(
            (-0.5 * ((unconstrain(site, site.leaf) - centre) / width) ** 2 for site, centre, width in frames), ZERO
        )
        alone = Integrand(
            self.problem, replace(self.block, log_density=normal), self.budget, self.evaluator, self.cases
        )
        seen = alone.trapezoid(rule.frame)
        return seen.converged and np.allclose(alone.on_boxes(seen).log_integral, seen.log_integral, rtol=0, atol=1e-7)
