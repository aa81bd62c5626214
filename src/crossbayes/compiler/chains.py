"""Summing out a discrete variable whose members are each tied to the one before: the forward algorithm.

    before                                      after
    z[t] ~ f(z[t - 1]);  y[t] ~ g(z[t])         a'[k] = logsumexp over j of (a[j] + log f(k | j)) + log g(y[t] | k)

The posterior of each member comes from a second pass backwards, and so do draws of whole paths.
"""

from dataclasses import dataclass

import numpy as np

from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import DRAW, Axis, Level, without
from crossbayes.ir.distribution import Factor
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import ZERO, Expr, position, variable_leaf, walk
from crossbayes.ir.functions import (
    IMPOSSIBLE,
    exp,
    integers,
    named,
    pick,
    place_before,
    previous,
    reduce,
    spread,
    sum_over,
    take,
    where,
)
from crossbayes.ir.graph import substitute, terms
from crossbayes.ir.marginal import Lift, Marginal
from crossbayes.ir.recursion import recur
from crossbayes.ir.spec import Site, Spec


@dataclass(frozen=True, eq=False, kw_only=True)
class ChainMarginal(Marginal):
    along: Axis
    before: Axis
    """The states of the member before, as `axis` is those of the member itself."""
    earlier: Expr
    """The values along `before`."""
    moves: Expr
    evidence: Expr
    """The terms that do, and do not, involve the member before."""
    arrivals: Expr
    """The log probability of the data before each member, of a state before it, and of the move from there."""
    final: Expr
    """The log probability of all the data and of each state of the last member."""

    @property
    def forward_total(self) -> Expr:
        return reduce(ops.LOGSUMEXP, self.axis, self.final)

    def as_factor(self) -> Factor:
        return Factor(f"{self.name}_summed_out", self.log_total, without(self.plates, self.along))

    def draw(self, draws: Evaluator, lift: Lift, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """The last state, and then each earlier one given the one after it."""
        uniform = variable_leaf("uniform draw", [DRAW, *self.plates])
        last = _pick(lift(self.final), self.axis, take(uniform, self.along, ZERO))  # the first step has no use for it
        (path,) = recur(
            self.along,
            [last],
            lambda state: [_pick(take(lift(self.arrivals), self.axis, state), self.before, uniform)],
            backwards=True,
        )
        return draws.given({uniform: rng.random(shape)}).blockwise(take(self.values, self.axis, path))


def chain_axis(spec: Spec, site: Site) -> Axis | None:
    """The plate along which the density uses the variable's previous member, if it does."""
    densities = [factor.log_density for factor in (*spec.factors, *(each.as_factor() for each in spec.sites))]
    lags = (node for node in walk(*densities) if node.op is ops.TAKE and node.args[0] is site.leaf)
    axes: set[Axis] = {node.attr for node in lags if node.args[1] is place_before(node.attr)}
    if len(axes) > 1:
        raise UnsupportedError(f"{site.origin}: eliminate: {site.name} is a chain along two plates at once")
    return next(iter(axes), None)


def stand_in_for_previous(site: Site, along: Axis | None) -> dict[Expr, Expr]:
    """A variable of its own for the member before, so that each member's terms can be taken alone."""
    return {previous(site.leaf, along): variable_leaf(f"{site.name} before", site.plates)} if along else {}


def sum_along(site: Site, along: Axis, each: Marginal, *, is_inner: bool) -> ChainMarginal:
    """From the sum over each member alone, whose terms still hold the stand-in for the member before.

    `is_inner` says that the result is still to be summed over another discrete variable.
    """
    (stand_in,), name, now = stand_in_for_previous(site, along).values(), site.name, each.axis
    before = Axis(Level.INNER, -1, f"{name}_before")
    earlier = named(f"{name}_before", integers(each.low, each.high, before))
    parts = [(stand_in in term.variables, each.at(term, each.values)) for term in terms(each.joint)]

    # The first member is its own predecessor.
    moves = where((position(along) == 0) & (earlier != each.values), IMPOSSIBLE, 0)
    moves += substitute(sum((term for is_move, term in parts if is_move), ZERO), {stand_in: earlier})
    moves = named(f"{name}_moves", _floored(moves))
    evidence = _floored(sum((term for is_move, term in parts if not is_move), 0 * each.values))
    as_before = _places(earlier, before)

    def filtered(belief: Expr) -> Expr:
        return reduce(ops.LOGSUMEXP, before, belief + moves) + evidence

    (belief,) = recur(along, [0 * earlier], lambda belief: [take(filtered(belief), now, as_before)])
    last = sum_over(1, along) - 1
    final = reduce(ops.LOGSUMEXP, before, take(belief, along, last) + take(moves, along, last))
    final += take(evidence, along, last)

    as_now = _places(each.values, now)
    (future,) = recur(
        along,
        [0 * each.values],
        lambda future: [take(reduce(ops.LOGSUMEXP, now, moves + (evidence + future)), before, as_now)],
        backwards=True,
    )
    logits = spread(filtered(belief) + future, site.plates)
    total = reduce(ops.LOGSUMEXP, now, final)
    if not is_inner:  # on a plateau at `IMPOSSIBLE`, a sampler would wander as if all were well
        total += where(total > IMPOSSIBLE / 2, 0, -np.inf)
    return ChainMarginal(
        *(site.leaf, site.plates, each.low, each.high, each.joint, now, each.values, logits, each.joint),
        linear=(total, exp(logits - reduce(ops.LOGSUMEXP, now, logits))),
        along=along,
        before=before,
        earlier=earlier,
        moves=moves,
        evidence=evidence,
        arrivals=belief + moves,
        final=final,
    )


def _places(states: Expr, axis: Axis) -> Expr:
    """0, 1, 2, ... as an index that carries a value from one axis of states to the other."""
    return states + reduce(ops.MAX, axis, -states)


def _floored(logits: Expr) -> Expr:
    """A forbidden move must not turn a gradient into NaN."""
    return where(logits > IMPOSSIBLE / 2, logits, IMPOSSIBLE)


def unfloored(logits: Expr) -> Expr:
    return logits.args[1] if logits.op is ops.WHERE and logits is _floored(logits.args[1]) else logits


def _pick(logits: Expr, axis: Axis, uniform: Expr) -> Expr:
    return pick(exp(logits - reduce(ops.MAX, axis, logits)), axis, uniform)
