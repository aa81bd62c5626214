"""The pass that integrates out chances and rates whose observations are conjugate to their prior.

    before                                          after
    p ~ Beta(a, b);  y ~ Binomial(n, p)             B(a + y, b + n - y) / B(a, b);  p | y ~ Beta(a + y, b + n - y)
    r ~ Gamma(a, b);  y ~ Poisson(c r)              likewise;                       r | y ~ Gamma(a + y, b + c)
    s ~ Dirichlet(a);  y ~ Multinomial(s)           likewise;                       s | y ~ Dirichlet(a + y)

The counts are added up over each member's observations. Constants of the density are dropped.
"""

from dataclasses import replace
from math import prod
from typing import NamedTuple

from crossbayes.compiler.groups import Groups, stated_groups, unmasked
from crossbayes.compiler.ranges import Ranges
from crossbayes.ir.axes import without
from crossbayes.ir.distribution import Distribution, Factor, Scalar
from crossbayes.ir.expr import ONE, ZERO, Expr, as_expr, position
from crossbayes.ir.functions import log, log1p, log_rising, spread, sum_over
from crossbayes.ir.graph import factors
from crossbayes.ir.spec import Holds, Site, Spec
from crossbayes.language import Bernoulli, Beta, Binomial, Categorical, Exponential, Gamma, Poisson, Uniform
from crossbayes.language.coordinates import Sticks
from crossbayes.language.members import Multinomial


class _Update(NamedTuple):
    log_marginal: Expr
    """For each member of the variable's plates."""
    posterior: Distribution


def integrate_conjugates(spec: Spec, holds: Holds) -> Spec:
    """Works on a spec as it was written, since `stabilise` takes the families of counts apart."""
    if not all(isinstance(site.distribution, Scalar) for site in spec.sites):
        return spec
    ranges = Ranges(spec, holds)
    for site in reversed([site for site in spec.parameters if site.plates]):
        children = [x for x in spec.sites if x is not site and site.leaf in x.as_factor().log_density.variables]
        is_apart = all(site.leaf not in factor.log_density.variables for factor in spec.factors)
        if len(spec.parameters) == 1 or not (is_apart and children):  # NUTS needs a parameter
            continue
        update = all(child.observed for child in children) and _update(site, children, ranges)
        if update and all(_is_in_range(each.value, ranges) for each in site.distribution.varying):
            plates = without(site.plates, *site.event)
            spec = replace(
                spec,
                sites=tuple(other for other in spec.sites if other is not site and other not in children),
                factors=(*spec.factors, Factor(site.name, update.log_marginal, plates)),
                conditionals=(*spec.conditionals, replace(site, distribution=update.posterior)),
            )
    return spec


def _is_in_range(value: Expr, ranges: Ranges) -> bool:
    return ranges.is_positive(value) and not (ranges.may_be_undefined(value) or ranges.may_be_infinite(value))


def _update(site: Site, children: list[Site], ranges: Ranges) -> _Update | None:
    match site.distribution:
        case Beta(a=a, b=b):
            return _beta(site, children, as_expr(a), as_expr(b))
        case Uniform(low=low, high=high) if low is ZERO and high is ONE:
            return _beta(site, children, ONE, ONE)
        case Gamma(shape=shape, rate=rate):
            return _gamma(site, children, as_expr(shape), as_expr(rate), ranges)
        case Exponential(rate=rate):
            return _gamma(site, children, ONE, as_expr(rate), ranges)
        case Sticks() as prior:
            return _dirichlet(site, children, prior)
    return None


def _beta(site: Site, children: list[Site], a: Expr, b: Expr) -> _Update | None:
    successes = trials = ZERO
    for child in children:
        family, weight = unmasked(child)
        if not isinstance(family, Bernoulli | Binomial):
            return None
        n, groups = family.arguments.get("n", ONE), _members(site.leaf, family.arguments["p"], child)
        if groups is None or n.variables:
            return None
        successes, trials = successes + groups.total(weight * child.leaf), trials + groups.total(weight * n)
    marginal = log_rising(a, successes) + log_rising(b, trials - successes) - log_rising(a + b, trials)
    return _Update(marginal, Beta(a=a + successes, b=b + (trials - successes)))


def _gamma(site: Site, children: list[Site], shape: Expr, rate: Expr, ranges: Ranges) -> _Update | None:
    events = exposure = rest = ZERO
    for child in children:
        family, weight = unmasked(child)
        if not isinstance(family, Poisson | Exponential):
            return None
        parts = factors(as_expr(family.rate))
        own = [part for part in parts if site.leaf in part.variables]
        known = prod((part for part in parts if not part.variables), start=ONE)
        unknown = prod((part for part in parts if part.variables and site.leaf not in part.variables), start=ONE)
        groups = _members(site.leaf, own[0], child, unknown) if len(own) == 1 else None
        if groups is None or not (_is_in_range(known, ranges) and _is_in_range(unknown, ranges)):
            return None
        count, time = (child.leaf, ONE) if isinstance(family, Poisson) else (ONE, child.leaf)
        count, unknown = groups.total(weight * count), groups.by_group(unknown)
        events, exposure = events + count, exposure + unknown * groups.total(weight * known * time)
        rest += count * log(unknown) if unknown.variables else ZERO
    marginal = log_rising(shape, events) - shape * log1p(exposure / rate) - events * log(rate + exposure)
    return _Update(marginal + rest, Gamma(shape=shape + events, rate=rate + exposure))


def _dirichlet(site: Site, children: list[Site], prior: Sticks) -> _Update | None:
    (category,), counts = without(site.shown.axes, *site.plates), ZERO
    for child in children:
        family, weight = unmasked(child)
        if isinstance(family, Multinomial) and child.event == (category,):
            probs, each = family.probs, child.leaf
        elif isinstance(family, Categorical) and isinstance(family.probs, Expr) and category not in child.plates:
            probs, each = family.probs, child.leaf == position(category)
        else:
            return None
        if not (groups := _members(site.shown, probs, replace(child, plates=without(child.plates, category)))):
            return None
        counts += groups.total(weight * each)
    concentration = spread(as_expr(prior.concentration), [category])
    marginal = sum_over(log_rising(concentration, counts), category)
    marginal -= log_rising(sum_over(concentration, category), sum_over(counts, category))
    return _Update(marginal, replace(prior, concentration=concentration + counts))


def _members(variable: Expr, used: Expr, child: Site, beside: Expr = ONE) -> Groups | None:
    """The child's observations by member of the variable, if each one's parameter is just that member."""
    if used is variable:
        groups = Groups(child.plates, tuple(plate for plate in child.plates if plate in variable.axes))
        return groups if set(beside.axes) <= set(groups.axes) else None
    found = stated_groups([used, beside], child.plates)
    return found if found and found.index is not None and found.by_group(used) is variable else None
