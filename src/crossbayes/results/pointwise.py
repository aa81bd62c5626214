"""The log-likelihood of each observation given the continuous parameters, which cross-validation needs.

Observed variables that share a discrete variable form one part of the model. The compiler sums the discrete variables
out of that part alone, and what is left has a term for each row.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from crossbayes.compiler.collect import collect
from crossbayes.compiler.pipeline import marginalised, stabilised
from crossbayes.errors import UnsupportedError
from crossbayes.inference.binding import numbers
from crossbayes.inference.problem import Problem
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import DRAW, Axes, without
from crossbayes.ir.distribution import Continuous, Scalar
from crossbayes.ir.expr import ZERO, Expr, by_draw, walk
from crossbayes.ir.flat import flattened
from crossbayes.ir.functions import sum_over
from crossbayes.ir.graph import contract, rewrite, substitute
from crossbayes.ir.spec import Site, Spec
from crossbayes.language.missing import Imputed
from crossbayes.results.limits import MAX_EXPORTED, blocks_of_draws, require_room

_REFUSAL = "there is no pointwise log-likelihood"


class Term(NamedTuple):
    """The log-likelihood of one part of the model."""

    name: str
    log_likelihood: Expr
    plates: Axes
    present: Array
    """Which members of the plates have an observation."""


def terms_of(problem: Problem) -> list[Term]:
    # Where a discrete variable is missing in some rows, the problem's own spec has it as a latent one.
    written = {site.name: site for site in problem.written.sites if site.observed}
    if not written:
        raise UnsupportedError(f"{_REFUSAL}: {problem.spec.name} has no observed variable")
    refuse_factors_of_rows(problem.written, _REFUSAL)
    terms = []
    for part in _parts(problem.spec):
        if observed := [written[site.name] for site in part if site.name in written]:
            plates = _independent_plates(part, observed[0].name)
            for site in (site for site in part if site.name in written):
                is_imputed_vector = site.event and isinstance(site.distribution, Imputed)
                if is_imputed_vector or (not site.observed and any(map(_is_parameter, part))):
                    raise UnsupportedError(f"{_REFUSAL}: the missing values of {site.name} cannot be summed out")
            density = _summed_out(problem, part, plates)
            if any(map(_is_parameter, part)):  # these say something of the discrete variables too
                density -= _summed_out(problem, [site for site in part if not site.observed], plates)
            present = np.any([_present(problem, site, plates) for site in observed], axis=0)
            terms.append(Term("_and_".join(site.name for site in observed), density, plates, present))
    return terms


def at_draws(
    problem: Problem, terms: Iterable[Term], draws_of: Callable[[str], Array], shape: tuple[int, int]
) -> dict[str, Array]:
    """Of shape (chain, draw, *plates), or (chain, draw, observation) where some are missing."""
    terms, count, found = list(terms), prod(shape), {}
    require_room("the log-likelihood", count * sum(int(term.present.sum()) for term in terms), MAX_EXPORTED)
    largest = max(prod(problem.sizes[axis] for axis in site.plates) for site in problem.spec.sites)
    for name, expr, plates, present in terms:
        used = [site for site in problem.spec.parameters if site.leaf in expr.variables]
        points = {by_draw(x.leaf): draws_of(x.name).reshape(count, *problem.shape_of(x.leaf)) for x in used}
        lifted = by_matrix_products(substitute(expr, {site.leaf: by_draw(site.leaf) for site in used}))
        values = np.empty((count, int(present.sum())))
        for block in blocks_of_draws(count, largest):
            value = problem.evaluator.given({leaf: draws[block] for leaf, draws in points.items()}).blockwise(lifted)
            value = value[tuple(slice(None) if axis in lifted.axes else None for axis in (DRAW, *plates))]
            whole = np.broadcast_to(value, (len(value), *present.shape)).reshape(len(value), -1)
            values[block] = whole if present.all() else whole[:, present.ravel()]
        found[name] = values.reshape(shape + (present.shape if present.all() else (-1,)))
    return found


@lru_cache(maxsize=256)
def by_matrix_products(expr: Expr) -> Expr:
    """The same value, without a linear predictor's array of every draw, row and coefficient."""

    def contracted(node: Expr) -> Expr:
        return contract(node.args[0], node.attr) if node.op is ops.SUM and node.variables else node

    return rewrite(expr, contracted)


def is_present(problem: Problem, site: Site) -> Array:
    """Which values of an observed variable are not missing, along its plates."""
    if not isinstance(site.value, Expr):
        return np.ones([problem.sizes[axis] for axis in site.plates], bool)
    return np.asarray(~np.isnan(observations(problem, site)))


def observations(problem: Problem, site: Site) -> Array:
    """The data of an observed variable along its plates, with NaN where one is missing."""
    written = next(item.plates for item in problem.spec.data if item.name == site.name)
    values = numbers(site.name, problem.data[site.name], may_be_missing=True)
    return values.transpose([written.index(axis) for axis in site.plates])


def refuse_factors_of_rows(spec: Spec, refusal: str) -> None:
    """A factor of the parameters alone is a part of their prior. Any other may be a part of the likelihood."""
    observed = [site for site in spec.sites if site.observed]
    leaves = {site.value for site in (*observed, *spec.discretes)}
    rows = {axis for site in observed for axis in without(site.plates, *site.event)}
    for name, density, plates in spec.factors:
        if leaves & density.leaves or any(
            rows.intersection(axes) for axes in (plates, *(x.axes for x in density.leaves))
        ):
            raise UnsupportedError(f"{refusal}: the factor {name} involves the rows, and is no distribution")


def _is_parameter(site: Site) -> bool:
    return not site.observed and isinstance(site.distribution, Continuous)


def _uses(site: Site) -> frozenset[Expr]:
    if isinstance(site.distribution, Scalar):
        return site.as_factor().log_density.leaves
    given = (value for value in vars(site.distribution).values() if isinstance(value, Expr))
    return frozenset(leaf for value in given for leaf in value.leaves)


def _parts(spec: Spec) -> list[list[Site]]:
    """The sites, grouped so that no variable that is summed out appears in two groups."""
    summed = {site.value: site for site in spec.sites if not site.observed and not _is_parameter(site)}
    parts: list[set[Site]] = []
    for site in spec.sites:
        linked = {site, *(summed[leaf] for leaf in _uses(site) if leaf in summed)}
        joined = linked.union(*(part for part in parts if part & linked))
        parts = [*(part for part in parts if not part & linked), joined]
    return [[site for site in spec.sites if site in part] for part in parts]


def _independent_plates(part: list[Site], name: str) -> Axes:
    """The plates whose members are independent given the continuous parameters."""
    least = min((site for site in part if not _is_parameter(site)), key=lambda x: len(without(x.plates, *x.event)))
    plates = without(least.plates, *least.event)
    refusal = f"{_REFUSAL}: the rows of {name} are not independent given the continuous parameters, since"
    for site in part:
        if not set(plates) <= set(site.plates) or (site.observed and site.plates and not plates):
            reason = "it is one vector" if least.observed else f"they share {least.name}"
            raise UnsupportedError(f"{refusal} {reason}")
    own = {site.value: site.name for site in part if not _is_parameter(site)}
    densities = [site.as_factor().log_density for site in part if isinstance(site.distribution, Scalar)]
    for node in walk(*densities):
        for axis in set(node.mixes).intersection(plates):
            for leaf in node.leaves:
                if leaf in own and axis in leaf.axes:
                    raise UnsupportedError(f"{refusal} {own[leaf]} ties each {axis.name} to others")
    return plates


def _summed_out(problem: Problem, part: list[Site], plates: Axes) -> Expr:
    """The log density of these sites, less their discrete variables, for each member of the plates."""
    sites = tuple(
        site if site in part else replace(site, distribution=flattened(site.scalar))
        for site in problem.spec.sites
        if site in part or _is_parameter(site)
    )
    alone = replace(problem.spec, sites=sites, factors=(), reports={}, requirements=())
    by_member = tuple(each for each in problem.optimisations if each is not collect)  # it adds the members up
    spec = marginalised(stabilised(alone, problem.holds), problem.holds, by_member)
    factors = (*spec.factors, *(site.as_factor() for site in spec.sites if site.observed))
    return sum((sum_over(each.log_density, *without(each.plates, *plates)) for each in factors), ZERO)


def _present(problem: Problem, site: Site, plates: Axes) -> Array:
    inner = tuple(place for place, axis in enumerate(site.plates) if axis not in plates)
    return np.asarray(is_present(problem, site).any(axis=inner))
