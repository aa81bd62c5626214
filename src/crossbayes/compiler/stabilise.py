"""The pass that gives a spec one density on every backend, whatever its parameters do.

    before                                  after
    y ~ Poisson(rate=z * r)                 y log(r') - z r - log y!, and -inf where z r = 0 but y > 0
    y ~ Normal(scale=a + b * x)             y ~ Normal(scale=s'), and -inf where a + b x <= 0
    c ~ Categorical(probs=exp(v))           v[c] - logsumexp(v)

where r' and s' are 1 wherever the value itself is not positive. Frameworks differ at and beyond the ends of a
parameter's range: one clips, one throws, one gives NaN. So a site keeps its framework's own density only where its
parameters are shown to stay clear of all that.
"""

import math
from dataclasses import replace

from crossbayes.compiler.logspace import Log, LogSpace
from crossbayes.compiler.ranges import Ranges
from crossbayes.ir import ops
from crossbayes.ir.axes import without
from crossbayes.ir.distribution import Discrete, Factor, Scalar
from crossbayes.ir.domains import POSITIVE, Domain, Requirement
from crossbayes.ir.expr import Expr, variable_leaf, walk
from crossbayes.ir.functions import sum_over, where
from crossbayes.ir.spec import Holds, Site, Spec


def stabilise(spec: Spec, holds: Holds) -> Spec:
    ranges = Ranges(spec, holds)
    logs, sites, factors, range_checks = LogSpace(ranges), list[Site](), list[Factor](), {}
    factors += [factor._replace(log_density=logs.stable(factor.log_density)) for factor in spec.factors]
    for written in spec.sites:
        site, checks = _within_range(written, ranges, logs)
        if checks:
            range_checks[site.name] = checks
        for check in checks:
            penalty = sum_over(where(check.holds, 0, -math.inf), *without(check.holds.axes, *site.plates))
            factors.append(Factor(site.name, penalty, site.plates))
        if not isinstance(site.distribution, Scalar):
            sites.append(site)
            continue
        density = site.distribution.log_density(site.leaf)
        if isinstance(site.distribution, Discrete):
            plain, density = density, _log_mass(site, logs)
            # Only Stan has a Poisson and a negative binomial that take the log of the mean.
            has_log_link = any(value.op is ops.EXP for _, value, _ in site.distribution.varying)
            if site.observed and (checks or has_log_link or density is not plain):
                factors.append(Factor(site.name, density, site.plates))
                continue
        sites.append(replace(site, stable_density=density))
    return replace(spec, sites=tuple(sites), factors=tuple(factors), range_checks=range_checks)


def _within_range(site: Site, ranges: Ranges, logs: LogSpace) -> tuple[Site, tuple[Requirement, ...]]:
    """The site with parameters that are safe to compute with, and a check on each that may not have been."""
    checks, safe = [], dict[Expr, Expr]()
    for role, written, domain in site.distribution.varying:
        value = safe[written] if written in safe else logs.stable(written)
        is_number = ranges.is_finite(value) if ranges.may_be_infinite(value) else not ranges.may_be_undefined(value)
        if not (is_number and _stays_within(value, domain, ranges)):
            is_admitted = domain.admits(value)
            checks.append(Requirement(is_admitted, f"the {role} of {site.name} leaves its range: it is {{}}", (value,)))
            # A probability or a rate is guarded where its log is taken, which leaves its form for `LogSpace` to see.
            if not (is_number and domain.closed):
                value = where(is_admitted, value, 1)
        safe[written] = value
    return replace(site, distribution=site.distribution.map(lambda value: safe.get(value, value))), tuple(checks)


def _stays_within(value: Expr, domain: Domain, ranges: Ranges) -> bool:
    if math.isinf(domain.floor):
        return True
    if not ranges.is_nonnegative(value) or (domain is POSITIVE and ranges.may_be_zero(value)):
        return False
    return math.isinf(domain.ceiling) or value.op is ops.SIGMOID or ranges.holds(domain.admits(value))


def _log_mass(site: Site, logs: LogSpace) -> Expr:
    """The family's own formula, with each log of a parameter taken in log space."""
    stand_ins = {
        value: variable_leaf(f"parameter {number}", value.axes)
        for number, (_, value, _) in enumerate(site.distribution.varying)
    }
    formula = site.scalar.map(lambda value: stand_ins.get(value, value)).log_density(site.leaf)
    done = {stand_in: value for value, stand_in in stand_ins.items()}
    parameters, taken = frozenset(done), dict[Expr, Log]()
    for node in walk(formula):
        if node in done:
            continue
        args = [done[arg] for arg in node.args]
        if node.op in (ops.LOG, ops.LOG1P) and not parameters.isdisjoint(node.variables):
            taken[node] = logs.log(*args) if node.op is ops.LOG else logs.log1p(*args)
            done[node] = taken[node].floored(-math.inf)
        elif node.op is ops.MUL and node.args[1] in taken:
            done[node] = taken[node.args[1]].times(args[0])
        elif node.op is ops.SUB and node.args[1] in taken:  # a normalising constant of 0 leaves no density
            normaliser = taken[node.args[1]]
            done[node] = args[0] + normaliser._replace(value=-normaliser.value).floored(-math.inf)
        else:
            done[node] = node.with_args(args)
    return done[formula]
