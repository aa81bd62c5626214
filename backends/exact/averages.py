"""Averages over the nodes of a solution, and new nodes for a quantity that those do not resolve."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod

import numpy as np

from crossbayes.backends.exact.budget import USE_A_SAMPLER, Budget, operations
from crossbayes.backends.exact.integrand import Rule
from crossbayes.backends.exact.layout import arrange, owner, placed
from crossbayes.backends.exact.nested import Integral, Solution, halve_steps, integrate, members_of, typical_frame
from crossbayes.backends.exact.trapezoid import Frame, Trapezoid
from crossbayes.errors import FitError
from crossbayes.inference.problem import Problem
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Axis, Level, without
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import Expr, position, variable_leaf, walk
from crossbayes.ir.functions import log, scatter, sqrt, sum_over, take, where
from crossbayes.ir.graph import contract, substitute

_PROBE = Axis(Level.INNER, 99, "probe")
_MAX_KEPT = 25_000_000
_PMF_TOLERANCE, _MAX_HALVINGS = 1e-6, 10


class Nodes:
    """Expressions here are in the continuous parameters alone. Means have shape (*grid, *axes)."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        self.problem, self._solution = problem, solution
        self.integrals = {each.block.plate: each for each in solution.integrals}
        self._values = {leaf: value for each in solution.integrals for leaf, value in each.placement.values.items()}
        weights = {
            self._weight(each): arrange(each.rule.weights, self._axes(each), self._weight(each).axes)
            for each in solution.integrals
        }
        self.evaluator = solution.evaluator.given(weights)
        self._kept: dict[Expr, Expr] = {}
        self._means: dict[Expr, Array] = {}

    @property
    def error(self) -> float:
        return sum(
            each.rule.error * (self.problem.sizes[plate] if plate else 1) for plate, each in self.integrals.items()
        )

    def know(self, values: Mapping[Expr, Array]) -> None:
        """Give values to leaves that are not the spec's."""
        self.evaluator = self.evaluator.given(values)
        self._means = {expr: mean for expr, mean in self._means.items() if expr.leaves.isdisjoint(values)}

    def average(self, expr: Expr) -> Array:
        return self._means[expr].copy() if expr in self._means else self._sum(expr)

    def errors(self, expr: Expr) -> tuple[Array, Array]:
        """Of the mean: how much of it lies at the outermost nodes, and the error between the nodes."""
        tails = between = np.zeros(())
        for integral, index in self._involved(expr):
            if integral.block.sites:
                probes = integral.rule.probes()
                own = integral.placement.cases if integral.rule.flat else ()
                axes = (*own, *integral.placement.nodes, _PROBE)
                leaf, probes = (
                    variable_leaf("probe", axes),
                    np.concatenate([np.ones_like(probes[..., :1]), probes], axis=-1),
                )
                sums = self._sum(expr, _indexed(leaf, integral, index), {leaf: arrange(probes, axes, leaf.axes)})
                self._means[expr], more = sums[..., 0], integral.rule.errors_of_mean(sums[..., 1:])
                tails, between = tails + more[0], between + more[1]
        return tails, between

    def tilted(self, expr: Expr, known: Mapping[Expr, Array], budget: Budget, *, monotone: bool) -> "Nodes":
        """Nodes for the posterior times about 1 + |expr|, where `expr` should be of about unit size.

        The factor is smooth where `expr` is, but keeps each of its kinks, poles and tails. `known` gives values to any
        leaves that are not the spec's.
        """
        problem, (outer, *inner) = self.problem, self._solution.integrals
        integral, index = self._involved(expr)[-1]
        factor, plate = sqrt(1 + expr**2) + expr / 2, integral.block.plate
        kept = (*problem.grid_axes, *(index.axes if index is not None else [plate] if plate else []))
        factor = sum_over(factor, *without(expr.axes, *kept))
        if plate and index is not None:
            factor = 1 + scatter(factor, index, position(plate))
        block = replace(integral.block, tilt=log(factor), monotone_tilt=monotone)
        evaluator = self._solution.evaluator.given(known)
        if plate:
            sizes = dict(zip(self._axes(outer), outer.rule.weights.shape, strict=True))
            with np.errstate(divide="ignore"):
                log_weights = np.log(outer.rule.weights) - np.nan_to_num(integral.rule.log_integral.sum(axis=-1))
            members = members_of(problem, block, budget, evaluator, outer.placement.values, sizes, log_weights)
            rule = members.checked(members.trapezoid(typical_frame(integral.rule, outer.rule.weights)))
            new = Integral(block, members.placement(flat=rule.flat), rule)
            evaluator = evaluator.given(new.placement.at(rule.points))
            integrals = (outer, *(new if each is integral else each for each in inner))
        else:
            blocks, data = (block, *(each.block for each in inner)), problem.evaluator.given(known)
            evaluator, integrals = integrate(problem, blocks, budget, data, _shared(outer.rule))
        untilted = (
            each._replace(rule=self._untilted(each, evaluator)) if each.block is block else each for each in integrals
        )
        return Nodes(problem, Solution(evaluator, tuple(untilted)))

    def resolving(self, probabilities: Expr, budget: Budget) -> "Nodes":
        """Nodes close enough for the mean of a discrete variable's conditional probabilities, along their last axis.

        Given a parameter, the data may fix a count to a percent, while that parameter ranges over powers of ten. Nodes
        that serve the density can then lie many such widths apart, and give a comb for the count's pmf.
        """
        nodes, plate = self, self._involved(probabilities)[-1][0].block.plate
        for _ in range(_MAX_HALVINGS):
            errors = nodes.errors(probabilities)[1]
            if not errors.ndim or not (errors.sum(axis=-1) > _PMF_TOLERANCE).any():
                return nodes
            if not isinstance(nodes.integrals[plate].rule, Trapezoid):
                break
            with np.errstate(all="ignore"):
                nodes = Nodes(self.problem, halve_steps(self.problem, nodes._solution, plate, budget))
        raise FitError(f"quadrature did not converge on the pmf of a discrete variable; {USE_A_SAMPLER}")

    def _untilted(self, integral: Integral, evaluator: Evaluator) -> Rule:
        tilt, rule = self.problem.lift(integral.placement.tilt), integral.rule
        with np.errstate(all="ignore"):
            weights = np.where(
                rule.weights > 0,
                rule.weights * np.exp(-arrange(evaluator.blockwise(tilt), tilt.axes, self._axes(integral))),
                0,
            )
            totals = weights.sum(axis=tuple(range(rule.log_integral.ndim, weights.ndim)), keepdims=True)
        return replace(rule, weights=weights / np.where(totals > 0, totals, 1))

    def _sum(self, expr: Expr, probe: Expr | None = None, known: Mapping[Expr, Array] | None = None) -> Array:
        weights = [_indexed(self._weight(each), each, index) for each, index in self._involved(expr)]
        values = self._reusing_conditionals(self._placed(expr))
        evaluator = self.evaluator.given(known) if known else self.evaluator
        # Where a node has no weight, the expression may have no value.
        for summand in (values, where(weights[-1] * (weights[0] > 0) > 0, values, 0)):
            summand = prod(weights if probe is None else [probe, *weights], start=summand)
            total = contract(summand, *(axis for axis in reversed(summand.axes) if axis.level == Level.POINT))
            Budget().require(operations(total, evaluator.lengths(total)))
            if not np.isnan(result := evaluator.blockwise(total)).any():
                break
        return result

    def _involved(self, expr: Expr) -> list[tuple[Integral, Expr | None]]:
        """The global block and any plate whose parameters `expr` uses, with the index through which it does."""
        found = owner(expr)
        return [(self.integrals[None], None), *([(self.integrals[found[0]], found[1])] if found else [])]

    def _axes(self, integral: Integral) -> Axes:
        return (integral.placement.cases or self.problem.grid_axes) + integral.placement.nodes

    def _weight(self, integral: Integral) -> Expr:
        return variable_leaf("node weight", self._axes(integral))

    def _placed(self, expr: Expr) -> Expr:
        return self.problem.lift(placed(expr, self._values))

    def _reusing_conditionals(self, expr: Expr) -> Expr:
        """Every mean over a discrete variable needs its probabilities at each node, so keep those that fit."""
        for marginal in self.problem.marginalised.marginals:
            if marginal.linear or (table := self._placed(marginal.probabilities)) not in set(walk(expr)):
                continue
            if table not in self._kept:
                lengths = self.evaluator.lengths(table)
                if prod(lengths[axis] for axis in table.axes) > _MAX_KEPT:
                    continue
                self._kept[table] = variable_leaf(f"probabilities of {marginal.name}", table.axes)
                self.evaluator = self.evaluator.given({self._kept[table]: self.evaluator.blockwise(table)})
            expr = substitute(expr, {table: self._kept[table]})
        return expr


def _indexed(leaf: Expr, integral: Integral, index: Expr | None) -> Expr:
    return leaf if index is None or integral.block.plate is None else take(leaf, integral.block.plate, index)


def _shared(rule: Rule) -> Frame:
    """The frame of the first fit."""
    count = rule.frame.centre.shape[-1]
    return Frame(rule.frame.centre.reshape(-1, count)[0], rule.frame.scale.reshape(-1, count, count)[0])
