"""Drawing a discrete variable that was summed out, given draws of everything that it depends on."""

from collections.abc import Callable

import numpy as np

from crossbayes.compiler.eliminate import eliminate
from crossbayes.compiler.evaluate import Evaluator
from crossbayes.compiler.graph import pick, substitute
from crossbayes.compiler.marginal import Marginal
from crossbayes.language.expr import DRAW, Axis, Expr, Level, apply, by_draw, take, variable_leaf
from crossbayes.problem import Problem
from crossbayes.special import Array

_PROPOSALS = 8
"""Each Metropolis step at least halves the bias of the first proposal, wherever a node holds much probability."""


class Conditional:
    """`lift` puts draws in the place of each variable that has been drawn already."""

    def __init__(self, problem: Problem, marginal: Marginal, lift: Callable[[Expr], Expr]) -> None:
        self._problem, self._marginal, self._lift = problem, marginal, lift
        self._uniform = variable_leaf("uniform draw", [DRAW, *marginal.plates])
        self._index = pick(lift(marginal.per_member(marginal.probabilities)), marginal.axis, self._uniform)

    def draw(self, evaluator: Evaluator, count: int, rng: np.random.Generator) -> Array:
        """Values of shape (draw, *plates), for the `count` draws that `evaluator` holds."""
        marginal, size = self._marginal, (count, *self._problem.shape_of(self._marginal.variable))
        if not marginal.on_nodes:
            chosen = apply("floor", take(marginal.per_member(marginal.values), marginal.axis, self._index) + 0.5)
            return evaluator.given({self._uniform: rng.random(size)}).blockwise(chosen)
        several = variable_leaf("uniform draws", [*self._uniform.axes, Axis(Level.INNER, 2, "proposal")])
        noise = {several: rng.random((*size, _PROPOSALS))}
        picks = evaluator.given(noise).blockwise(substitute(self._index, {self._uniform: several})).astype(int)
        return self._between_nodes(evaluator, np.moveaxis(picks, -1, 0), rng)

    def _between_nodes(self, evaluator: Evaluator, picks: Array, rng: np.random.Generator) -> Array:
        """A node stands for a run of whole numbers. Propose one of them evenly, and correct by Metropolis steps."""
        marginal = self._marginal
        nodes, weights = (evaluator(marginal.per_member(expr)) for expr in (marginal.values, marginal.weights))
        picked, leaf = (np.arange(len(nodes)), picks), by_draw(marginal.variable)
        offsets = weights.cumsum(axis=1)[picked] - weights[picked] * rng.random(picks.shape)
        proposals = nodes[:, 0].round() + np.minimum(np.floor(offsets), weights.sum(axis=1).round() - 1)
        plain = next(each for each in eliminate(self._problem.stabilised).marginals if each.name == marginal.name)
        joint = self._lift(plain.at(plain.joint, leaf))
        at_proposals, at_nodes = (
            np.array([evaluator.given({leaf: x}).blockwise(joint) for x in each]) for each in (proposals, nodes[picked])
        )
        ratios = at_proposals - at_nodes
        value, current = proposals[0], ratios[0]
        for proposal, ratio in zip(proposals[1:], ratios[1:], strict=True):
            accepted = ratio - current > -rng.exponential(size=ratio.shape)
            value, current = np.where(accepted, proposal, value), np.where(accepted, ratio, current)
        return np.asarray(value)
