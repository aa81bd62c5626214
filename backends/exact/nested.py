"""Quadrature over the global parameters and, at each of their nodes, over the parameters of each plate."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import NamedTuple

import numpy as np

from crossbayes.backends.exact.budget import Budget, operations
from crossbayes.backends.exact.integrand import MAX_ERROR, NO_PROBABILITY, Integrand, Rule
from crossbayes.backends.exact.layout import Block, Placement
from crossbayes.backends.exact.search import Bounds, Boxes
from crossbayes.backends.exact.structure import has_plain_priors, has_wide_basins, is_monotone
from crossbayes.backends.exact.trapezoid import COARSE, FINE, Frame, Trapezoid, normalised, stretch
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
_LADDER = stretch(np.arange(-30, 30.1, 1.5))
_MOST_OBSERVED, _MOST_CLIMBS = 60, 8
_NEGLIGIBLE = 28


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
        rule = integrand.checked(integrand.trapezoid(start, FINE if count == 1 and not costly else COARSE))
        if not np.isfinite(rule.log_integral).all():
            raise FitError(NO_PROBABILITY)
        final = integrand.final(rule)
        if all(members.checked(own) is own for members, own in final.unchecked):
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
    return Integrand(problem, block, budget, evaluator, cases, outside, relevance)


def typical_frame(rule: Rule) -> Frame:
    """Each member's frame where the plate fitted best: a good start for the next set of global nodes."""
    members, count = rule.log_integral.shape[-1], rule.frame.centre.shape[-1]
    best = np.nan_to_num(rule.log_integral.reshape(-1, members).sum(axis=1), nan=-np.inf).argmax()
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


@dataclass(eq=False)
class _Globals(Integrand):
    """The density of the global parameters, with those of the plates integrated out."""

    plates: tuple[Block, ...] = ()
    careful: bool = False
    """Whether the members are searched at every evaluation."""
    first: Array | None = None
    """The log integrand on the first lattice."""
    last: _Evaluation | None = None
    most_from_plates: Array | float = -np.inf
    starts: dict[Block, Frame] = field(default_factory=dict)

    def at(self, points: list[Array], log_volumes: Array, *, flat: bool, rough: bool = False) -> Array:
        placement, inner, unchecked = self.placement(flat=flat), [], []
        evaluator = self.evaluator.given(placement.at(points))
        total = direct = self.evaluate(placement, evaluator)
        outer = dict(zip((*self.cases, *placement.nodes), total.shape, strict=True))
        for block in self.plates:
            members = members_of(
                self.problem, block, self.budget, evaluator, placement.values, outer, total + log_volumes
            )
            careful = self.careful and not members.is_simple()
            first = members.trapezoid(self.starts.get(block, Frame.unit(len(block.sites))), rough=rough and not careful)
            rule = members.checked(first) if careful or not (first.converged or rough) else first
            unchecked += [(members, first)] if rule is first and not careful else []
            inner.append(Integral(block, members.placement(flat=rule.flat), rule))
            self.starts[block] = typical_frame(rule)
            total = total + rule.log_integral.sum(axis=-1)
            evaluator = evaluator.given(inner[-1].placement.at(rule.points))
        if self.plates:
            with np.errstate(invalid="ignore"):
                most = np.fmax.reduce((total - direct).reshape(prod(self.shape), -1), axis=1)
            self.most_from_plates = np.fmax(self.most_from_plates, most)
        self.first = total if self.first is None else self.first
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
            assert self.first is not None
            return rule.lattice.ticks == (FINE,) or self._has_one_peak(self.first)
        return super().has_one_mode(rule)

    def _has_one_peak(self, heights: Array) -> bool:
        nodes = range(len(self.shape), heights.ndim)
        profiles = (np.fmax.reduce(heights, axis=tuple(other for other in nodes if other != axis)) for axis in nodes)
        return not any(_lesser_peaks(profile).any() for profile in profiles)

    def on_boxes(self, rule: Trapezoid) -> Rule:
        """An integral over members has no bounds to search by, so boxes are fitted round the modes that climbs find."""
        if not self.plates:
            return super().on_boxes(rule)
        others = self._other_modes(rule) + self._modes_off_the_axes(rule)
        if not others and self._direct_terms_are_plain(rule):
            if rule.converged:
                return rule
            if rule.error < MAX_ERROR and len(self.block.sites) > 1:  # boxes would cost too much
                return rule
        domain, shear = self.domain(replace(rule, error=np.inf))
        centres = np.array([frame.centre for frame in (rule.frame, *others)])[:, None]
        scales = np.array([np.diag(frame.scale) for frame in (rule.frame, *others)])[:, None]

        def bound(boxes: Boxes) -> Bounds:
            direct = self.bounds(boxes, shear)
            gaps = (np.maximum(boxes.low - centres, centres - boxes.high) / scales).max(axis=-1, keepdims=True)
            bend = (boxes.widths / scales / np.maximum(gaps, 2)).max(axis=0) * len(shear) / 2
            upper = direct.upper + np.asarray(self.most_from_plates)[boxes.case] + 10
            return Bounds(upper, np.full(len(upper), -np.inf), direct.bend + bend, direct.broken)

        boxes = self.search(bound, domain, np.ravel(rule.log_integral) - 5 * (not rule.converged))
        return self.cubature(domain, shear).solve(boxes, self.shape, shear)

    def _direct_terms_are_plain(self, rule: Trapezoid) -> bool:
        """Whether nothing narrow lies in the terms that bypass the plates, or in the tilt."""
        if not (has_plain_priors(self.block.sites, self.block.log_density) or self.is_simple()):
            return False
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

    @np.errstate(all="ignore")
    def _other_modes(self, rule: Trapezoid) -> list[Frame]:
        """Scan each variable through the mode and the observed values, and climb from every lesser peak."""
        (centre, scale), found, count = rule.frame, [], len(self.block.sites)
        for axis, site in enumerate(self.block.sites):
            line = (
                centre[axis] + np.linalg.norm(scale[axis]) * _LADDER[:: 2 if has_wide_basins(self.problem.spec) else 1]
            )
            if not has_wide_basins(self.problem.spec):
                observed = self.evaluator.given({site.leaf: self._observed()})(
                    self.problem.lift(unconstrain(site, site.leaf))
                )
                line = np.concatenate([line, np.ravel(observed)])
            line = np.unique(line[np.abs(line) < (1e30 if unconstrain(site, site.leaf) is site.leaf else 30)])
            places = np.where(np.arange(count) == axis, line[:, None], centre)
            points = [np.broadcast_to(x, (*self.shape, len(line))) for x in places.T]
            careful, self.careful = self.careful, True  # far from the mode, a member's mass may be anywhere
            heights = self.at(points, np.zeros(len(line)), flat=True, rough=True).reshape(-1, len(line))
            self.careful = careful
            suspects = np.flatnonzero(_lesser_peaks(heights).any(axis=0) | self._unreached(rule, places, heights))
            for index in suspects[np.argsort(-heights.max(axis=0)[suspects])][:_MOST_CLIMBS]:
                width = np.diff(line)[max(index - 1, 0) : index + 1].min() / 10
                start = Frame(places[index], np.diag(np.where(np.arange(count) == axis, width, np.diag(scale))))
                climbed = self.trapezoid(start, rough=True)
                if (climbed.log_integral > rule.log_integral - _NEGLIGIBLE).any():
                    is_first = np.abs(np.linalg.solve(scale, climbed.frame.centre - centre)).max() < 1
                    is_high = (heights[:, index] > np.fmax.reduce(heights, axis=1) - _NEGLIGIBLE).any()
                    found += [start] * bool(is_high) + [climbed.frame] * (not is_first)
        return found

    def _modes_off_the_axes(self, rule: Trapezoid) -> list[Frame]:
        """Where two parameters interact, as in a * b, climb from the mode's mirror images and from each quadrant."""
        (centre, scale), own = rule.frame, {site.leaf for site in self.block.sites}
        arguments = (value for site in self.problem.spec.sites for value in site.distribution.arguments.values())
        if len(own) < 2 or all(is_monotone(value, own) for value in arguments):
            return []
        signs, far = np.array([[1, -1], [-1, 1], [-1, -1], [1, 1]]), np.abs(centre) + 3 * np.linalg.norm(scale, axis=1)
        starts = [Frame(place, scale) for place in (*(signs[:3] * centre), centre[::-1])]
        starts += [Frame(place, np.diag(far / 20)) for place in signs * far]
        found = [rule.frame]
        for climbed in (self.trapezoid(start, rough=True) for start in starts):
            distances = (
                np.abs(np.linalg.solve(each.scale, climbed.frame.centre - each.centre)).max() for each in found
            )
            if (climbed.log_integral > rule.log_integral - _NEGLIGIBLE).any() and min(distances) > 3:
                found.append(climbed.frame)
        return found[1:]

    def _unreached(self, rule: Trapezoid, places: Array, heights: Array) -> Array:
        """The highest place on a line, where the rule does not reach it."""
        highest = np.isin(np.arange(len(places)), np.nan_to_num(heights, nan=-np.inf).argmax(axis=1))
        return np.asarray(highest & ~rule.covers(np.zeros(len(places), int), places))

    def _observed(self) -> Array:
        """The data that the plates depend on, thinned evenly by rank."""
        inputs = {leaf for block in self.plates for leaf in block.log_density.leaves - block.log_density.variables}
        values = np.unique(np.concatenate([[0], *(np.ravel(self.evaluator(leaf)) for leaf in inputs)]))
        return np.asarray(values[np.linspace(0, len(values) - 1, min(len(values), _MOST_OBSERVED)).astype(int)])


def _lesser_peaks(heights: Array) -> Array:
    """Along the last dimension, the local maxima apart from the highest that could hide much mass."""
    heights = np.nan_to_num(heights, nan=-1e300, posinf=-1e300, neginf=-1e300)
    heights = heights - heights.max(axis=-1, keepdims=True)
    padded = np.concatenate([heights[..., 1:2], heights, heights[..., -2:-1]], axis=-1)
    before, after = padded[..., :-2], padded[..., 2:]
    drop = heights - np.minimum(before, after)  # a concave peak rises no more than it falls
    is_peak = (heights > before) & (heights >= after) & (drop > 0.05)
    return np.asarray(is_peak & (heights < 0) & (heights + drop > -_NEGLIGIBLE))
