"""The passes that shorten the sum over a discrete variable: pruning its support, or nodes for a wide one.

Both need a `RisingSum`, whose terms t(k) = w(k) / (k x)_n obey, for every x > 0,

    t(k) / t(j) <= w(k) / w(j)                 where k > j
    t(k) / t(j) <= w(k) / w(j) * (j / k) ** n  where k < j
"""

from dataclasses import replace

import numpy as np

from crossbayes.compiler.facts import Holds, largest
from crossbayes.compiler.graph import substitute
from crossbayes.compiler.marginal import Marginal, RisingSum, improve
from crossbayes.compiler.nodes import ENDLESS, nodes_and_weights, probes
from crossbayes.compiler.smoothness import roughness
from crossbayes.errors import UnsupportedError
from crossbayes.language.distribution import is_finite
from crossbayes.language.expr import ONE, ZERO, Axis, Expr, Level, derived, take
from crossbayes.language.functions import MAX_TERMS, log, minimum
from crossbayes.language.spec import Spec
from crossbayes.special import Array

NEGLIGIBLE = 1e-12
"""The most that the dropped terms of a sum add up to, as a share of it, whatever the parameters."""
_NARROW = 512


def is_narrow(marginal: Marginal, holds: Holds, width: int = _NARROW) -> bool:
    return is_finite(marginal.high) and holds(largest(marginal.high) - marginal.low < width)


def prune(spec: Spec, holds: Holds) -> Spec:
    """Drop the values that cannot matter at each end of a support that is summed one by one."""

    def pruned(old: Marginal) -> Marginal:
        if not (old.rising_sum and is_narrow(old, holds, MAX_TERMS) and holds(old.low >= 1)) or _suits_nodes(
            old, holds
        ):
            return old
        envelopes = _envelopes(old, old.rising_sum, old.candidates)
        return old.summing(derived(values_that_matter, [old.axis], old.candidates, *envelopes))

    return improve(spec, pruned)


def thin(spec: Spec, holds: Holds) -> Spec:
    """Sum the head of a wide support exactly, and its tail on weighted nodes, if its terms are shown to be smooth."""

    def thinned(old: Marginal) -> Marginal:
        if not (old.rising_sum and _suits_nodes(old, holds)):
            return old
        tried, pair = _probes(old), Axis(Level.INNER, 1, "node or weight")
        axes = [*old.least_possible.axes, old.axis, pair]
        table = derived(nodes_and_weights, axes, tried, *_envelopes(old, old.rising_sum, tried))
        new, weights = old.summing(take(table, pair, ZERO)), take(table, pair, ONE)
        return replace(new, weights=weights, logits=new.logits + log(weights))

    return improve(spec, thinned)


def _suits_nodes(marginal: Marginal, holds: Holds) -> bool:
    """Whether the support is wide, and w(k) is smooth all along it. The rest of a term always is."""
    low, form, variable = marginal.least_possible, marginal.rising_sum, marginal.variable
    if not form or is_narrow(marginal, holds) or len(low.axes) != 1 or not holds((low >= 1) & (low <= marginal.high)):
        return False
    # The prior is cut off at the ends of its support, which no node passes.
    log_weight = substitute(form.log_weight, {variable >= marginal.low: ONE, variable <= marginal.high: ONE})
    tried = _probes(marginal)
    return holds(roughness(log_weight, variable, lambda part: marginal.at(part, tried), tried.axes[-1]) == 0)


def _probes(marginal: Marginal) -> Expr:
    axis = Axis(Level.INNER, 1, f"{marginal.name} probe")
    return probes(marginal.least_possible, minimum(marginal.high, ENDLESS), axis)


def check_finite_sums(spec: Spec, holds: Holds) -> Spec:
    for marginal in spec.marginals:
        if not marginal.on_nodes and not is_narrow(marginal, holds, MAX_TERMS):
            raise UnsupportedError(
                f"eliminate: {marginal.name} has over {MAX_TERMS:,} possible values, and its terms are not "
                "shown to be smooth with a bounded tail; give its prior an upper limit with between(low, high)"
            )
    return spec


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
