"""The passes that shorten the sum over a discrete variable: pruning its support, or nodes for a wide one.

    before                          after
    sum over k = 1 ... 100          prune: sum over k = 3 ... 52
    sum over k = 1 ... 1e9          thin: a few hundred weighted nodes

Both need a `RisingSum`, whose terms t(k) = w(k) / (k x)_n obey, for every x > 0,

    t(k) / t(j) <= w(k) / w(j)                 where k > j
    t(k) / t(j) <= w(k) / w(j) * (j / k) ** n  where k < j
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis, Level
from crossbayes.ir.expr import ONE, ZERO, Expr
from crossbayes.ir.functions import MAX_TERMS, derived, log, minimum, take
from crossbayes.ir.graph import substitute
from crossbayes.ir.marginal import Marginal
from crossbayes.ir.spec import Holds, Spec
from crossbayes.partitions.gauss_sums import ENDLESS, nodes_and_weights, probes
from crossbayes.partitions.rising_sum import RisingSum, rising_sum
from crossbayes.partitions.smoothness import roughness
from crossbayes.partitions.thinned import ThinnedMarginal

NEGLIGIBLE = 1e-12
"""The most that the dropped terms of a sum add up to, as a share of it, whatever the parameters."""
NARROW = 512


def prune(spec: Spec, holds: Holds) -> Spec:
    """Drop the values that cannot matter at each end of a support that is summed one by one."""

    def pruned(old: Marginal) -> Marginal:
        form = rising_sum(old)
        if not (form and old.is_narrow(holds, MAX_TERMS) and holds(old.low >= 1)) or _suits_nodes(old, form, holds):
            return old
        envelopes = _envelopes(old, form, old.candidates)
        return old.summing(derived(values_that_matter, [old.axis], old.candidates, *envelopes))

    return spec.with_better_sums(pruned)


def thin(spec: Spec, holds: Holds) -> Spec:
    """Sum the head of a wide support exactly, and its tail on weighted nodes, if its terms are shown to be smooth."""

    def thinned(old: Marginal) -> Marginal:
        form = rising_sum(old)
        if not (form and _suits_nodes(old, form, holds)):
            return old
        tried, pair = _probes(old), Axis(Level.INNER, 1, "node or weight")
        axes = [*old.least_possible.axes, old.axis, pair]
        table = derived(nodes_and_weights, axes, tried, *_envelopes(old, form, tried))
        new, weights = old.summing(take(table, pair, ZERO)), take(table, pair, ONE)
        same: dict[str, Any] = {item.name: getattr(new, item.name) for item in fields(new)}
        return replace(ThinnedMarginal(**same, weights=weights), logits=new.logits + log(weights))

    return spec.with_better_sums(thinned)


def _suits_nodes(marginal: Marginal, form: RisingSum, holds: Holds) -> bool:
    """Whether the support is wide, and w(k) is smooth all along it. The rest of a term always is."""
    low, variable = marginal.least_possible, marginal.variable
    if marginal.is_narrow(holds, NARROW) or len(low.axes) != 1 or not holds((low >= 1) & (low <= marginal.high)):
        return False
    # The prior is cut off at the ends of its support, which no node passes.
    log_weight = substitute(form.log_weight, {variable >= marginal.low: ONE, variable <= marginal.high: ONE})
    tried = _probes(marginal)
    return holds(roughness(log_weight, variable, lambda part: marginal.at(part, tried), tried.axes[-1]) == 0)


def _probes(marginal: Marginal) -> Expr:
    axis = Axis(Level.INNER, 1, f"{marginal.name} probe")
    return probes(marginal.least_possible, minimum(marginal.high, ENDLESS), axis)


def _envelopes(marginal: Marginal, form: RisingSum, values: Expr) -> tuple[Expr, Expr]:
    """The log terms as the scale tends to 0 (but for a factor 1 / k), and as it tends to infinity."""
    log_weight = marginal.at(form.log_weight, values)
    return log_weight, log_weight - form.length * log(values)


def values_that_matter(values: Array, upper: Array, lower: Array) -> Array:
    values = values[0]
    upper, lower = upper.reshape(-1, len(values))[:, ::-1], lower.reshape(-1, len(values))
    return np.asarray(values[_negligible_run(lower) : len(values) - _negligible_run(upper)])


def _negligible_run(log_terms: Array) -> int:
    """How many leading terms are negligible in every row, beside the largest that comes after them."""
    best_later = np.maximum.accumulate(log_terms[:, ::-1], axis=1)[:, ::-1]
    dropped = np.exp(log_terms - best_later).cumsum(axis=1)
    return int((dropped <= NEGLIGIBLE / 2).sum(axis=1).min())
