"""The pass that sums out discrete latent variables, innermost plate first.

    before                                      after
    z ~ Bernoulli(p);  y ~ Normal(mean[z])      logsumexp over z of log Bernoulli(z) + log Normal(y | mean[z])

The spec keeps a `Marginal` for each, which gives its posterior back.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from crossbayes.compiler.chains import chain_axis, stand_in_for_previous, sum_along
from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.axes import Axis, Level, without
from crossbayes.ir.distribution import Factor
from crossbayes.ir.expr import ZERO, Expr, position, walk
from crossbayes.ir.flat import flattened
from crossbayes.ir.functions import IMPOSSIBLE, MAX_TERMS, integers, maximum, minimum, named, sum_over, where
from crossbayes.ir.graph import combines_members, substitute, terms
from crossbayes.ir.marginal import Marginal
from crossbayes.ir.spec import Holds, Site, Spec

_NO_LAG: Mapping[Expr, Expr] = {}


def eliminate(spec: Spec, holds: Holds | None = None) -> Spec:
    # A chain goes after the other variables of its plates, since its sum ties all their members together.
    chains = {site: chain_axis(spec, site) for site in spec.discretes}
    for site in sorted(spec.discretes, key=lambda site: (len(site.plates), not chains[site]))[::-1]:
        lag = stand_in_for_previous(site, along := chains[site])
        spec, likelihood = isolate(spec, site, lag)
        outer = frozenset(other.leaf for other in spec.discretes)
        marginal = sum_out(site, likelihood, outer, lag)
        if along:
            marginal = sum_along(site, along, marginal, is_inner=bool(outer & marginal.joint.variables))
        spec = replace(spec, factors=(*spec.factors, marginal.as_factor()), marginals=(*spec.marginals, marginal))
    return spec


def isolate(spec: Spec, site: Site, lag: Mapping[Expr, Expr] = _NO_LAG) -> tuple[Spec, Expr]:
    """Split the spec into what is free of one discrete variable, and the log likelihood of each of its members.

    `lag` has a stand-in for the variable's previous member, if it is a chain.
    """
    variable = site.leaf
    others = [other for other in spec.sites if other is not site]
    children = [other for other in others if variable in other.as_factor().log_density.variables]
    likelihood, rest = ZERO, []
    for factor in (*spec.factors, *(child.as_factor() for child in children)):
        inside = sum((term for term in terms(factor.log_density) if variable in term.variables), ZERO)
        outside = sum((term for term in terms(factor.log_density) if variable not in term.variables), ZERO)
        if inside is not ZERO:
            inside, plates = _by_member(site, inside, factor.plates)
            inside = substitute(inside, lag)
            _check_independent(site, factor.name, inside, plates)
            likelihood += sum_over(inside, *without(plates, *site.plates))
        if outside is not ZERO:
            rest.append(Factor(factor.name, outside, factor.plates))
    low, high = site.scalar.support
    if low.axes or high.axes:  # each member meets the others' values too, where its own terms may be undefined
        likelihood = substitute(likelihood, {x: maximum(minimum(x, high), low) for x in (variable, *lag.values())})
    # A latent child stays a variable, but its density has moved into the factors.
    sites = tuple(
        replace(other, distribution=flattened(other.scalar), stable_density=ZERO) if other in children else other
        for other in others
        if other not in children or not other.observed
    )
    return replace(spec, sites=sites, factors=tuple(rest)), likelihood


def sum_out(
    site: Site, likelihood: Expr, outer: frozenset[Expr] = frozenset(), lag: Mapping[Expr, Expr] = _NO_LAG
) -> Marginal:
    """`outer` are the discrete variables that are still to be summed out."""
    variable, (low, high) = site.leaf, site.scalar.support
    prior = substitute(site.as_factor().log_density, lag)
    if low.leaves or high.leaves or variable not in prior.variables:
        # One list of values serves members, and fits, whose ranges differ.
        prior += where((variable >= low) & (variable <= high), 0, -math.inf)
    axis = Axis(Level.INNER, 0, f"{site.name}_support")
    values = named(f"{site.name}_values", integers(low, high, axis))
    joint = prior + likelihood
    logits = substitute(joint, {variable: values})
    if outer & joint.variables:
        logits = where(logits < IMPOSSIBLE, IMPOSSIBLE, logits)
    return Marginal(variable, site.plates, low, high, joint, axis, values, logits, joint)


def _by_member(site: Site, expr: Expr, plates: tuple[Axis, ...]) -> tuple[Expr, tuple[Axis, ...]]:
    """Turn terms in z[index] into terms in z, each of which counts only for the member that it indexes."""
    picks = [node for node in walk(expr) if node.op is ops.TAKE and node.attr in site.plates]
    picks = [node for node in picks if site.leaf in node.args[0].variables]
    if len({(node.attr, node.args[1]) for node in picks}) != 1:
        return expr, plates
    plate, index = picks[0].attr, picks[0].args[1]
    if plate in plates or index.variables or any(combines_members(node.args[0], site.leaf) for node in picks):
        return expr, plates
    if site.leaf in substitute(expr, dict.fromkeys(picks, ZERO)).variables:
        return expr, plates
    own = substitute(expr, {node: node.args[0] for node in picks})
    return where(index == position(plate), own, 0), (*plates, plate)


def _check_independent(site: Site, user: str, expr: Expr, plates: tuple[Axis, ...]) -> None:
    """Each member of a plate is summed alone, which is right only if nothing combines them."""
    if combines_members(expr, site.leaf) or not set(site.plates) <= set(plates):
        raise UnsupportedError(
            f"{site.origin}: eliminate: cannot sum out {site.name}, because {user} combines or indexes its members"
        )


def check_finite_sums(spec: Spec, holds: Holds) -> Spec:
    for marginal in spec.marginals:
        if marginal.lists_every_value and not marginal.is_narrow(holds, MAX_TERMS):
            raise UnsupportedError(
                f"eliminate: {marginal.name} has over {MAX_TERMS:,} possible values, and its terms are not "
                "shown to be smooth with a bounded tail; give its prior an upper limit with between(low, high)"
            )
    return spec
