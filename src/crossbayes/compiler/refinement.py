"""Finer nodes for what is asked of a wide discrete variable.

The nodes of `thin` suit the density. A question such as k > 200 is rough somewhere, so the panels there are cut up
until each either is smooth, lists its whole numbers, or holds next to no posterior probability.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import TypeAlias

import numpy as np

from crossbayes.compiler.marginal import Marginal
from crossbayes.compiler.nodes import MAX_SPLIT_ROW, ORDER, defies_interpolation, is_listed, split_panels
from crossbayes.compiler.smoothness import roughness
from crossbayes.errors import UnsupportedError
from crossbayes.language.expr import ONE, ZERO, Axes, Expr, derived
from crossbayes.language.functions import log
from crossbayes.special import Array

Value: TypeAlias = Callable[[Expr], Array]
"""Gives the posterior mean of an expression that is free of the variable, after any axes of a grid that it needs."""

_NEGLIGIBLE = 1e-10
"""The posterior probability that a panel may have in doubt."""
_PMF_ROUNDS = 4
"""Each makes panels a quarter as wide. What is still in doubt after them is rounding in the log density."""
_tables = count()


def refined_for(question: Expr, marginal: Marginal, mean: Value) -> Marginal:
    """The same sum, on nodes over which `question` is smooth."""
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


def resolved_pmf(marginal: Marginal, mean: Value) -> tuple[Array, Array, Array]:
    """Nodes, probabilities and weights by row, so close that the probabilities between them can be interpolated."""
    for rounds_left in reversed(range(_PMF_ROUNDS + 1)):
        nodes, probabilities, weights = map(mean, (marginal.values, marginal.probabilities, marginal.weights))
        doubtful = defies_interpolation(probabilities, weights, _NEGLIGIBLE)
        if not (rounds_left and doubtful.any()) or (table := split_panels(nodes, weights, doubtful, 4)) is None:
            break
        marginal = _on(marginal, table)
    return nodes, probabilities, weights


def _roughness(question: Expr, marginal: Marginal) -> tuple[Expr, bool]:
    """At each node, and whether that is by row, and not by member."""
    rows, values = marginal.rows, marginal.values
    by_row = rows is None or rows.covers(question, marginal.variable)
    if rows:
        question, values = (rows.shrink(question), values) if by_row else (question, rows.expand(values))
    return roughness(question, marginal.variable, lambda part: marginal.at(part, values), marginal.axis), by_row


def _by_panel(amount: Expr, marginal: Marginal, by_row: bool, mean: Value) -> Array:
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


def _on(marginal: Marginal, table: Array) -> Marginal:
    axis = marginal.axis._replace(name=f"{marginal.name} refined {next(_tables)}")
    axes = [marginal.values.axes[0], axis]
    values, weights = derived(lambda: table[..., 0], axes), derived(lambda: table[..., 1], axes)
    logits = marginal.at(marginal.joint, values) + log(weights)
    return replace(marginal, axis=axis, values=values, weights=weights, logits=logits, linear=None)
