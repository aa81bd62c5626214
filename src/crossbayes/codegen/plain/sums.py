"""Summing out the discrete variables as a person would, and drawing them again afterwards."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from crossbayes.codegen.plain.densities import without_constants
from crossbayes.codegen.plain.notation import FORWARD, Chain, repeated, size
from crossbayes.compiler.chains import chain_axis, stand_in_for_previous
from crossbayes.compiler.eliminate import isolate
from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.axes import Axis, Level, without
from crossbayes.ir.distribution import Factor
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ONE, ZERO, Expr, apply, position
from crossbayes.ir.functions import IMPOSSIBLE, integers, reduce, take, where
from crossbayes.ir.graph import substitute, terms
from crossbayes.ir.spec import Site, Spec
from crossbayes.language.missing import PartlyKnown


class Search(NamedTuple):
    """A loop, at the end of which the first state is the draw."""

    states: tuple[Expr, ...]
    starts: tuple[Expr, ...]
    updates: tuple[Expr, ...]
    """They are assigned in turn, so each uses the states only through values that have names."""
    steps: int


class Draw(NamedTuple):
    """How to draw a discrete variable, given the parameters and the draws before it."""

    leaf: Expr
    axis: Axis
    values: Expr
    """What it may be, along `axis`."""
    logits: Expr
    """Along `axis`. For a chain it is a `FORWARD` node, and the path is drawn backwards from the last step."""
    earlier: Expr | None = None
    """For a chain, the same values along the axis of the step before."""
    search: Search | None = None
    """Where the values are too many to list, this takes the place of `values` and `logits`."""

    @property
    def roots(self) -> tuple[Expr, ...]:
        if self.search:
            return *self.search.starts, *self.search.updates
        return self.values, self.logits, *([] if self.earlier is None else [self.earlier])

    def map(self, function: Callable[[Expr], Expr]) -> "Draw":
        earlier = None if self.earlier is None else function(self.earlier)
        return self._replace(
            leaf=function(self.leaf), values=function(self.values), logits=function(self.logits), earlier=earlier
        )


def sum_out(spec: Spec, listed: Mapping[str, Expr] | None = None) -> tuple[Spec, list[Draw]]:
    """The spec with a factor in place of each discrete variable, and their draws, outermost first.

    `listed` gives the values of a variable, along its last axis, where those are not its whole range.
    """
    chains, draws = {site: chain_axis(spec, site) for site in spec.discretes}, list[Draw]()
    for site in sorted(spec.discretes, key=lambda site: (len(site.plates), not chains[site]))[::-1]:
        along, (low, high) = chains[site], site.scalar.support
        lag = stand_in_for_previous(site, along)
        spec, likelihood = isolate(spec, site, lag)
        prior = substitute(site.as_factor().log_density, lag)
        if low.axes or high.axes:  # one list of values serves all the members, and each meets the others'
            is_own = (site.leaf >= low) & (site.leaf <= high)
            prior = where(is_own, substitute(prior, {site.leaf: where(is_own, site.leaf, low)}), IMPOSSIBLE)
        values = (listed or {}).get(site.name)
        values = _range(site, 0, "value") if values is None else values
        axis, joint, plates = values.axes[-1], without_constants(prior + likelihood), site.plates
        if along:
            logits, plates = _forward(site, along, values, joint, *lag.values()), without(plates, along)
            total = reduce(ops.LOGSUMEXP, axis, take(logits, along, size(along) - 1))
        else:
            logits = repeated(substitute(joint, {site.leaf: values}), [axis])
            total = reduce(ops.LOGSUMEXP, axis, logits)
        spec = replace(spec, factors=(*spec.factors, Factor(f"{site.name}_summed_out", total, plates)))
        draws.insert(0, Draw(site.leaf, axis, values, logits, _range(site, -1, "before") if along else None))
    return spec, draws


def _range(site: Site, order: int, role: str) -> Expr:
    low, high = (site.distribution.base if isinstance(site.distribution, PartlyKnown) else site.scalar).support
    if not is_finite(high):
        raise UnsupportedError(
            f"{site.origin}: a plain program lists every value of {site.name}, which has no upper limit; "
            "give its prior one with at_most(high)"
        )
    return integers(low, high, Axis(Level.INNER, order, f"{site.name}_{role}"))


def _forward(site: Site, along: Axis, values: Expr, joint: Expr, previous: Expr) -> Expr:
    earlier, at_start = _range(site, -1, "before"), position(along) == 0
    chain = Chain(along, earlier.axes[0], values.axes[0])
    tied = sum((term for term in terms(joint) if previous in term.variables), ZERO)
    evidence = sum((term for term in terms(joint) if previous not in term.variables), ZERO)
    # The first member is its own predecessor.
    start = take(substitute(tied, {at_start: ONE, previous: values, site.leaf: values}), along, ZERO)
    moves = substitute(tied, {at_start: ZERO, previous: earlier, site.leaf: values})
    evidence = substitute(evidence, {site.leaf: values})
    parts = repeated(start, [chain.now]), repeated(moves, chain[1:]), repeated(evidence, [*site.plates, chain.now])
    return apply(FORWARD, *parts, attr=chain)
