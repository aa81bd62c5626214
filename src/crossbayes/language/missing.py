"""The spec for data in which some observations are missing. They are taken to be missing at random.

y is                                before                      after
used by nothing else                y ~ D                       y ~ D where y is known
continuous, and used                y ~ D;  f(y)                y' = y, or y_missing;  y' ~ D;  f(y')
discrete, and used                  y ~ D;  f(y)                y' ~ D is latent, and ranges from y to y where known
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from crossbayes.errors import SpecError, UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.axes import Axis, Level, without
from crossbayes.ir.distribution import Continuous, Discrete, Distribution, Scalar
from crossbayes.ir.domains import Requirement, is_finite
from crossbayes.ir.expr import ZERO, Expr, input_leaf, variable_leaf, walk
from crossbayes.ir.flat import Flat
from crossbayes.ir.functions import sum_over, take, where
from crossbayes.ir.graph import substitute
from crossbayes.ir.spec import Gaps, Site, Spec
from crossbayes.language.bounds import Adjusted, with_fixed_bounds
from crossbayes.language.checks import Checks
from crossbayes.language.families import CensoredContinuous
from crossbayes.language.members import MultivariateNormal
from crossbayes.language.plates import Scope


@dataclass(frozen=True, eq=False)
class _LeftOut(Adjusted):
    is_missing: Expr

    def log_density(self, x: Expr) -> Expr:
        return where(self.is_missing, 0, self.base.log_density(where(self.is_missing, any_value(self.base), x)))


@dataclass(frozen=True, eq=False)
class LeftOutContinuous(_LeftOut, Continuous):
    pass


@dataclass(frozen=True, eq=False)
class LeftOutDiscrete(_LeftOut, Discrete):
    pass


@dataclass(frozen=True, eq=False)
class Imputed(Adjusted, Continuous):
    is_missing: Expr
    imputed: Expr

    def log_density(self, x: Expr) -> Expr:
        return self.base.log_density(where(self.is_missing, self.imputed, x))


@dataclass(frozen=True, eq=False)
class PartlyKnown(Adjusted, Discrete):
    is_missing: Expr
    known: Expr

    @property
    def support(self) -> tuple[Expr, Expr]:
        low, high = (where(self.is_missing, end, self.known) if is_finite(end) else end for end in self.base.support)
        return low, high

    def log_density(self, x: Expr) -> Expr:
        density = self.base.log_density(x)
        return density if is_finite(self.support[1]) else where(self.is_missing | (x == self.known), density, -math.inf)


@lru_cache(maxsize=64)  # compiled forms are kept by spec, so the same gaps must give the same one
def with_gaps(spec: Spec, incomplete: frozenset[str], broken_vectors: frozenset[str]) -> Spec:
    """`incomplete` names the variables with missing values, and `broken_vectors` those that lack part of a vector."""
    groups = (spec.data, spec.sites, spec.factors, spec.plates)
    names = {item.name for group in groups for item in group}.union(spec.reports, spec.latent)
    scope = Scope(names, dict(spec.plates), dict(spec.derived_plates))
    sites, swaps, gaps = list[Site](), dict[Expr, Expr](), dict[str, Gaps]()
    requirements = list(spec.requirements)
    for written in spec.sites:
        try:
            site = with_fixed_bounds(_with_swaps(written, swaps), scope)
        except SpecError as error:
            raise UnsupportedError(f"{written.origin}: {written.name} uses a missing value, but {error}") from None
        if site.stands_for and not written.stands_for:
            swaps[written.leaf] = site.shown
        if site.name not in incomplete:
            sites.append(site)
            continue
        found, added = _treated(site, scope, is_needed=site.name in broken_vectors or _is_used(spec, written))
        gaps[site.name], swaps[site.leaf] = found, found.value
        sites += added
        requirements = [_where_known(each, site, found) for each in requirements]

    data = tuple(replace(item, gaps=gaps[item.name]) if item.name in gaps else item for item in spec.data)
    factors = tuple(factor._replace(log_density=substitute(factor.log_density, swaps)) for factor in spec.factors)
    reports = {name: substitute(report, swaps) for name, report in spec.reports.items()}
    result = replace(spec, plates=scope.sizes, data=data, sites=tuple(sites), factors=factors, reports=reports)
    return replace(result, requirements=(*requirements, *_new_requirements(result, scope, swaps)))


def _treated(site: Site, scope: Scope, *, is_needed: bool) -> tuple[Gaps, list[Site]]:
    """The sites that replace an observed one. `is_needed` says whether its missing values enter the density."""
    gaps = Gaps.of(site.leaf)
    known, is_missing = gaps.known, gaps.is_missing
    base, problem = site.scalar, f"{site.origin}: {site.name} has missing values"

    def using(value: Expr) -> Scalar:
        return base.map(lambda expr: substitute(expr, {site.leaf: value}))

    if not is_needed:
        left_out = (LeftOutDiscrete if isinstance(base, Discrete) else LeftOutContinuous)(using(known), is_missing)
        return gaps, [replace(site, distribution=left_out, value=known)]
    if site.event and not isinstance(base, MultivariateNormal):
        raise UnsupportedError(
            f"{problem}, but a {type(base).__name__} can miss only whole vectors that nothing else uses"
        )
    if isinstance(base, CensoredContinuous):
        raise UnsupportedError(f"{problem} that the model uses, but a censored value cannot be imputed")
    if isinstance(base, Discrete):
        if any(end.variables for end in base.support):
            raise UnsupportedError(f"{problem} to sum out, so the ends of its range must be numbers or data")
        leaf = variable_leaf(site.name, site.plates)
        latent = replace(site, distribution=PartlyKnown(using(leaf), is_missing, known), value=leaf, observed=False)
        return replace(gaps, value=leaf), [latent]

    plate = Axis(Level.PLATE, len(scope.sizes), scope.unused_name(f"{site.name}_gap"))
    scope.sizes[plate] = None
    numbers = input_leaf(f"{site.name} gap number", site.plates)
    places = {axis: input_leaf(f"{site.name} gap {axis.name}", [plate]) for axis in site.plates}
    leaf = variable_leaf(scope.unused_name(f"{site.name}_missing"), [plate])
    prior = Flat(*(_gathered(end, places) for end in base.support))
    parameter = with_fixed_bounds(Site(leaf.attr, prior, leaf, (plate,), False, site.origin), scope)
    imputed = take(parameter.shown, plate, numbers)
    whole = where(is_missing, imputed, known)
    observed = replace(site, distribution=Imputed(using(whole), is_missing, imputed), value=known)
    return Gaps(known, is_missing, whole, plate, numbers, tuple(places.values())), [parameter, observed]


def _uses(distribution: Distribution) -> list[Expr]:
    found: list[Expr] = []

    def record(expr: Expr) -> Expr:
        found.append(expr)
        return expr

    distribution.map(record)
    return found


def _is_used(spec: Spec, site: Site) -> bool:
    """By another variable, a factor, a report, or its own later members."""
    users = [other for other in spec.sites if other is not site or not site.event]
    exprs = [expr for other in users for expr in _uses(other.distribution)]
    exprs += [*(factor.log_density for factor in spec.factors), *spec.reports.values()]
    return any(site.leaf in expr.leaves for expr in exprs)


def _with_swaps(site: Site, swaps: Mapping[Expr, Expr]) -> Site:
    swap = partial(substitute, replacements=swaps)
    return replace(
        site, distribution=site.distribution.map(swap), stands_for=site.stands_for and site.stands_for.map(swap)
    )


def _gathered(values: Expr, places: Mapping[Axis, Expr]) -> Expr:
    for axis, index in places.items():
        values = take(values, axis, index)
    return values


def any_value(distribution: Scalar) -> Expr:
    """One that the distribution can take, to compute with in place of one that is missing."""
    low, high = distribution.support
    if isinstance(distribution, Discrete):
        return low
    if is_finite(low) and is_finite(high):
        return (low + high) / 2
    return low + 1 if is_finite(low) else high - 1 if is_finite(high) else ZERO


def _where_known(requirement: Requirement, site: Site, gaps: Gaps) -> Requirement:
    """Waived wherever a missing value takes part. If members are moved about on the way, that may be anywhere."""
    holds, message, values = requirement
    if site.leaf not in holds.leaves:
        return requirement
    is_moved = any(node.mixes and node.op is not ops.SUM and site.leaf in node.leaves for node in walk(holds))
    is_waived = sum_over(gaps.is_missing, *without(site.plates, *(() if is_moved else holds.axes))) > 0
    holds, *shown = (substitute(expr, {site.leaf: gaps.known}) for expr in (holds, *values))
    return Requirement(is_waived if is_moved else holds | is_waived, message, () if is_moved else tuple(shown))


def _new_requirements(spec: Spec, scope: Scope, swaps: Mapping[Expr, Expr]) -> list[Requirement]:
    """What was data is now a variable, so it is held to the rules for variables, as in an index."""
    found: list[Requirement] = []
    new = frozenset().union(*(value.variables for value in swaps.values()))
    users = [(site.name, expr) for site in spec.sites for expr in _uses(site.distribution)]
    users += [*((factor.name, factor.log_density) for factor in spec.factors), *spec.reports.items()]
    try:
        for name, expr in users:
            if new & expr.variables:
                Checks(name, spec.data, spec.sites, scope, found).value(expr)
        for site in spec.sites:
            name = site.name
            Checks(name, spec.data, spec.sites, scope, found).whole_parameters(site.distribution)
    except SpecError as error:
        raise UnsupportedError(f"{name} uses a missing value, but {error}") from None
    return found
