"""Quantities that show how variables vary together. They are then compared between two sets of draws, like any other.

Draws have shape (member, chain, draw) throughout.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.expr import walk
from crossbayes.results.draws import SampledPosterior

MOST_PAIRS = 10
MOST_MEMBERS = 3000
"""Among which pairs are sought."""

_PILOT = 4
"""One draw in this many, from the start of each chain, picks the pairs, and takes no part in testing them."""
_MOST_WORK = 500_000_000
"""Array elements computed for the log density of one set of draws: a few seconds."""
_FEWEST_DRAWS = 50


class Quantities(NamedTuple):
    names: Sequence[str]
    first: Array
    second: Array


class JointDensity:
    """Of the continuous parameters of one fit, on their own scale."""

    def __init__(self, problem: Problem) -> None:
        self._problem, spec = problem, problem.marginalised
        self._total = spec.log_density
        anywhere = {site.leaf: np.zeros(problem.shape_of(site.leaf)) for site in spec.parameters}
        sizes = problem.evaluator.given(anywhere).lengths(self._total)
        self.work = 1 + sum(prod(sizes[axis] for axis in node.axes) for node in walk(self._total) if node.variables)
        """The array elements computed for one draw."""

    def __call__(self, draws: Mapping[str, Array]) -> Array:
        """The log density, of shape (chain, draw)."""
        values = {}
        for site in self._problem.spec.parameters:
            x = draws[site.name]
            values[site.name] = np.moveaxis(x, 0, -1).reshape(*x.shape[1:], *self._problem.shape_of(site.leaf))
        density = SampledPosterior(self._problem, Settings(), values).draws(self._total)
        return np.where(np.isnan(density), -np.inf, density)


def log_densities(problem: Problem, first: Mapping[str, Array], second: Mapping[str, Array]) -> Quantities:
    """Draws with a wrong joint fall where the density is low, in any number of dimensions (Modrák et al., 2023)."""
    density = JointDensity(problem)

    def thinned(draws: Mapping[str, Array]) -> Array:
        _, chains, length = next(iter(draws.values())).shape
        step = max(1, length // max(_FEWEST_DRAWS, _MOST_WORK // (density.work * chains)))
        return density({name: x[..., ::step] for name, x in draws.items()})[None]

    return Quantities(["joint log density"], thinned(first), thinned(second))


def pairs(members: Mapping[str, Sequence[str]], first: Mapping[str, Array], second: Mapping[str, Array]) -> Quantities:
    """The sum and the difference of two members' normal scores, one of which is narrow if they are correlated.

    Of many pairs, those are taken whose correlations differ most, and with them the total of each plate.
    """
    shapes = [next(iter(draws.values())).shape[1:] for draws in (first, second)]
    names: list[str] = []
    rows, totals = [], []
    for name, labels in members.items():
        pooled = np.hstack([draws[name].reshape(len(labels), -1) for draws in (first, second)])
        scores, kept = _normal_scores(pooled), max(1, MOST_MEMBERS // len(members))
        names += labels[:kept]
        rows.append(scores[:kept])
        if len(labels) > 2:
            totals.append(len(names))
            names.append(f"total {name}")
            rows.append(_normal_scores(scores.sum(axis=0, keepdims=True)))
    halves = np.split(np.vstack(rows), [prod(shapes[0])], axis=1)
    sides = [half.reshape(-1, *shape) for half, shape in zip(halves, shapes, strict=True)]

    left, right = np.triu_indices(len(names), 1)
    if len(left) > MOST_PAIRS:
        ours, theirs = (_fisher_z(side[..., : side.shape[-1] // _PILOT]) for side in sides)
        chosen = np.argpartition(-abs(ours - theirs)[left, right], MOST_PAIRS)[:MOST_PAIRS]
        left, right, sides = left[chosen], right[chosen], [side[..., side.shape[-1] // _PILOT :] for side in sides]
    labels = [f"joint {names[i]} {sign} {names[j]}" for sign in "+-" for i, j in zip(left, right, strict=True)]
    return Quantities(
        labels + [f"joint {names[i]}" for i in totals],
        *(np.concatenate([side[left] + side[right], side[left] - side[right], side[totals]]) for side in sides),
    )


def _normal_scores(draws: Array) -> Array:
    return np.asarray(ndtri((rankdata(draws, axis=1) - 0.5) / draws.shape[1]))


@np.errstate(all="ignore")
def _fisher_z(draws: Array) -> Array:
    """Correlations, on the scale where each has the same noise. A member that does not vary has none."""
    flat = draws.reshape(len(draws), -1)
    centred = flat - flat.mean(axis=1, keepdims=True)
    unit = np.where(np.ptp(flat, axis=1, keepdims=True) > 0, centred / np.linalg.norm(centred, axis=1)[:, None], 0)
    return np.asarray(np.arctanh((unit @ unit.T).clip(-0.9999, 0.9999)))
