"""A sum on the weighted nodes that `thin` makes, and how it gives the posterior back.

The nodes of `thin` suit the density. A question such as k > 200 is rough somewhere, so the panels there are cut up
until each either is smooth, lists its whole numbers, or holds next to no posterior probability.
"""

from dataclasses import dataclass, replace
from itertools import count
from typing import ClassVar

import numpy as np

from crossbayes.errors import UnsupportedError
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import DRAW, Axes, Axis, Level
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import ONE, ZERO, Expr, by_draw, variable_leaf
from crossbayes.ir.functions import derived, log, pick
from crossbayes.ir.marginal import Lift, Marginal, Mean
from crossbayes.ir.pmf import Pmf
from crossbayes.partitions.gauss_sums import MAX_SPLIT_ROW, ORDER, defies_interpolation, is_listed, split_panels
from crossbayes.partitions.panel_pmf import PanelPmf
from crossbayes.partitions.smoothness import roughness

_NEGLIGIBLE = 1e-10
"""The posterior probability that a panel may have in doubt."""
_PMF_ROUNDS = 4
"""Each makes panels a quarter as wide. What is still in doubt after them is rounding in the log density."""
_tables = count()
_PROPOSALS = 8
"""Each Metropolis step at least halves the bias of the first proposal, wherever a node holds much probability."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ThinnedMarginal(Marginal):
    weights: Expr
    """How many whole numbers each of `values` stands for. `logits` includes their logs."""
    lists_every_value: ClassVar[bool] = False

    def for_question(self, question: Expr, mean: Mean) -> Marginal:
        """The same sum, on nodes over which the question is smooth."""
        marginal = self
        while True:
            rough, by_row = _roughness(question, marginal)
            if rough is ZERO:
                return marginal
            nodes, weights = mean(marginal.values), mean(marginal.weights)
            doubtful = ~is_listed(weights)
            if not rough.variables and rough.axes:
                doubtful &= _by_panel(rough > 0, marginal, by_row, mean) > 0
            if doubtful.any():
                probabilities = marginal.probabilities if by_row else marginal.per_member(marginal.probabilities)
                doubtful &= _by_panel(probabilities * (rough > 0), marginal, by_row, mean) > _NEGLIGIBLE
            if not doubtful.any():
                return marginal
            table = split_panels(nodes, weights, doubtful, MAX_SPLIT_ROW if rough is ONE else 8)
            if table is None:
                raise UnsupportedError(
                    f"cannot average {question}: it is not smooth in {marginal.name}, which has too many likely values "
                    "to sum one by one; use its draws, or a sampler"
                )
            marginal = _on(marginal, table)

    def pmf(self, mean: Mean, shape: tuple[int, ...]) -> Pmf:
        """On nodes so close that the probabilities between them can be interpolated."""
        marginal = self
        for rounds_left in reversed(range(_PMF_ROUNDS + 1)):
            nodes, probabilities, weights = map(mean, (marginal.values, marginal.probabilities, marginal.weights))
            doubtful = defies_interpolation(probabilities, weights, _NEGLIGIBLE)
            if not (rounds_left and doubtful.any()) or (table := split_panels(nodes, weights, doubtful, 4)) is None:
                break
            marginal = _on(marginal, table)
        by_row = PanelPmf(nodes, probabilities, weights)
        return by_row[mean(self.rows.index).astype(int)] if self.rows else by_row

    def draw(self, draws: Evaluator, lift: Lift, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """A node stands for a run of whole numbers. Propose one of them evenly, and correct by Metropolis steps."""
        uniform = variable_leaf("uniform draws", [DRAW, *self.plates, Axis(Level.INNER, 2, "proposal")])
        index = pick(lift(self.per_member(self.probabilities)), self.axis, uniform)
        picks = np.moveaxis(
            draws.given({uniform: rng.random((*shape, _PROPOSALS))}).blockwise(index).astype(int), -1, 0
        )
        nodes, weights = (draws(self.per_member(expr)) for expr in (self.values, self.weights))
        picked, leaf = (np.arange(len(nodes)), picks), by_draw(self.variable)
        offsets = weights.cumsum(axis=1)[picked] - weights[picked] * rng.random(picks.shape)
        proposals = nodes[:, 0].round() + np.minimum(np.floor(offsets), weights.sum(axis=1).round() - 1)
        joint = lift(self.at(self.joint_by_member, leaf))
        at_proposals, at_nodes = (
            np.array([draws.given({leaf: x}).blockwise(joint) for x in each]) for each in (proposals, nodes[picked])
        )
        ratios = at_proposals - at_nodes
        value, current = proposals[0], ratios[0]
        for proposal, ratio in zip(proposals[1:], ratios[1:], strict=True):
            accepted = ratio - current > -rng.exponential(size=ratio.shape)
            value, current = np.where(accepted, proposal, value), np.where(accepted, ratio, current)
        return np.asarray(value)


def _roughness(question: Expr, marginal: ThinnedMarginal) -> tuple[Expr, bool]:
    """At each node, and whether that is by row, and not by member."""
    rows, values = marginal.rows, marginal.values
    by_row = rows is None or rows.covers(question, marginal.variable)
    if rows:
        question, values = (rows.shrink(question), values) if by_row else (question, rows.expand(values))
    return roughness(question, marginal.variable, lambda part: marginal.at(part, values), marginal.axis), by_row


def _by_panel(amount: Expr, marginal: ThinnedMarginal, by_row: bool, mean: Mean) -> Array:
    """The greatest total of the amount's mean in each panel, over the fits and members that share its row."""
    amount = amount * ((marginal.weights if by_row else marginal.per_member(marginal.weights)) > 0)
    kept: Axes = marginal.values.axes if by_row else marginal.per_member(marginal.values).axes
    found = mean(amount)
    grid = found.ndim - len(amount.axes)
    found = np.moveaxis(np.nan_to_num(found), [grid + amount.axes.index(axis) for axis in kept], [-2, -1])
    found = found.reshape(-1, found.shape[-2], found.shape[-1] // ORDER, ORDER).sum(axis=-1).max(axis=0)
    if by_row or marginal.rows is None:
        return np.asarray(found)
    index = mean(marginal.rows.index).astype(int)
    greatest = np.zeros((index.max() + 1, found.shape[1]))
    np.maximum.at(greatest, index, found)
    return greatest


def _on(marginal: ThinnedMarginal, table: Array) -> ThinnedMarginal:
    axis = marginal.axis._replace(name=f"{marginal.name} refined {next(_tables)}")
    axes = [marginal.values.axes[0], axis]
    values, weights = derived(lambda: table[..., 0], axes), derived(lambda: table[..., 1], axes)
    logits = marginal.at(marginal.joint, values) + log(weights)
    return replace(marginal, axis=axis, values=values, weights=weights, logits=logits, linear=None)
