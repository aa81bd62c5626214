"""What the families of a spec show about how narrow a feature of its posterior can be.

Each test lists what it knows to be safe, so a new family, operation or factor fails it.
"""

from collections.abc import Iterator, Mapping, Set
from functools import lru_cache

from crossbayes.ir import ops
from crossbayes.ir.distribution import Distribution, Scalar
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ONE, ZERO, Expr, walk
from crossbayes.ir.graph import factors
from crossbayes.ir.spec import Holds, Site, Spec
from crossbayes.language import continuous as c
from crossbayes.language import discrete as d
from crossbayes.language.families import Truncated, TruncatedContinuous

_LIGHT_TAILED = {
    *(c.Normal, c.Laplace, c.Logistic, c.Uniform, c.Flat, c.HalfFlat, c.Beta, c.HalfNormal, c.HalfCauchy),
    *(c.LogNormal, c.Exponential, c.Gamma, c.InverseGamma, c.Weibull),
    *(d.Bernoulli, d.Binomial, d.Poisson, d.NegativeBinomial, d.DiscreteUniform, d.Reciprocal),
}
"""Log-concave in the value, or in its log or logit. However narrow the peak, its slopes show from afar."""
_HEAVY_TAILED = {c.Cauchy, c.StudentT}
_URNS = {"SymmetricDirichlet", "PitmanYor", "UnlabelledMultinomial"}
"""By name, since backends do not import `partitions`."""

_SCALES: Mapping[type, Set[str]] = {
    **{family: {"scale"} for family in (c.Normal, c.HalfNormal, c.LogNormal, c.Cauchy, c.HalfCauchy)},
    **{family: {"scale"} for family in (c.Laplace, c.Logistic)},
    c.StudentT: {"scale", "df"},
    c.Exponential: {"rate"},
    d.Bernoulli: {"p"},
    d.NegativeBinomial: {"dispersion"},
}
"""Whatever the value, its density changes only over a factor of e in these. So does any mixture of such densities."""
_SHAPES: Mapping[type, Set[str]] = {c.Gamma: {"shape", "rate"}, c.Beta: {"a", "b"}}
"""These may make the density narrow, but leave it one peak in each, with slopes that show from afar."""


def _untruncated(distribution: Distribution) -> Distribution:
    return distribution.base if isinstance(distribution, Truncated | TruncatedContinuous) else distribution


def has_fixed_prior(site: Site) -> bool:
    return site.as_factor().log_density.variables <= {site.leaf}


def has_light_tails(site: Site) -> bool:
    family = type(_untruncated(site.distribution))
    return family in _LIGHT_TAILED or (family in _HEAVY_TAILED and peak_of_prior(site) is None)


def peak_of_prior(site: Site) -> tuple[Expr, Expr] | None:
    """The place and width of a peak that the tails of its prior would hide. A half-t has none, on the log scale."""
    family = _untruncated(site.distribution)
    if type(family) not in _HEAVY_TAILED or family.arguments["loc"] is site.scalar.support[0]:
        return None
    return family.arguments["loc"], family.arguments["scale"]


def is_exponentiated(spec: Spec, site: Site) -> bool:
    arguments = (each.value for other in spec.sites for each in other.distribution.parameters)
    return any(node.op is ops.EXP and node.args[0] is site.leaf for node in walk(*arguments))


@lru_cache(maxsize=256)
def has_wide_basins(spec: Spec) -> bool:
    """Whether the variables have fixed priors with light tails, and do nothing but weigh partitions.

    The likelihood is then built from ratios such as (alpha + i) / (k alpha + j), each of which changes over a factor
    of e or more in alpha. A peak may be narrow, but the slopes up to it are wide, and a coarse scan sees them.
    """

    def is_plain(site: Site) -> bool:
        if isinstance(site.distribution, Scalar):
            return has_fixed_prior(site) and (site.observed or has_light_tails(site))
        values = site.distribution.arguments.values()
        return type(site.distribution).__name__ in _URNS and all(_is_weight(spec, value) for value in values)

    has_partition = not all(isinstance(site.distribution, Scalar) for site in spec.sites)
    discrete = {site.leaf for site in spec.discretes}  # a factor on these alone is as good as their prior
    has_other_factors = any(factor.log_density.variables - discrete for factor in spec.factors)
    return has_partition and not has_other_factors and all(map(is_plain, spec.sites))


def _is_weight(spec: Spec, value: Expr) -> bool:
    """Whether it is data, a variable that cannot be negative, or the exponential of one that can."""
    is_exp = False
    while value.variables and value.op is not ops.VARIABLE:
        if (value.op is not ops.EXP or is_exp) and (value.op is not ops.TAKE or value.args[1].variables):
            return False
        is_exp, value = is_exp or value.op is ops.EXP, value.args[0]
    site = next((site for site in spec.parameters if site.leaf is value), None)
    if site is None:
        return True
    low, high = site.scalar.support
    return is_finite(low) == is_finite(high) if is_exp else is_finite(low)


def scales(spec: Spec, holds: Holds, *, shapes: bool) -> frozenset[Expr]:
    """The global parameters that act only as a scale or a mixture's weight or, if `shapes` count, as a shape."""
    found = {site.leaf for site in spec.parameters if not site.plates}
    spreads = _spreads(spec, alone=not shapes)
    for factor in spec.factors:
        found -= factor.log_density.variables
    for site in spec.sites:
        if not isinstance(site.distribution, Scalar):
            return frozenset()
        family = _untruncated(getattr(site.distribution, "base", site.distribution))
        roles = {*_SCALES.get(type(family), ()), *(_SHAPES.get(type(family), ()) if shapes else ())}
        for end in site.scalar.support:
            found -= end.variables
        for role, value, _ in family.parameters:
            parts = _not_powers(value, spec, holds) if role in roles else [value]
            for node in walk(*parts, descend=lambda node: node not in spreads):
                rest = _not_powers(node, spec, holds) if node in spreads else [] if node.args else [node]
                found.difference_update(*(part.variables for part in rest))
    return frozenset(found)


def _not_powers(value: Expr, spec: Spec, holds: Holds) -> Iterator[Expr]:
    """Each factor that may change by more than a low power of some parameter does."""
    bounded = {site.leaf for site in spec.parameters if site.scalar.support[1] is ONE}
    signed = {site.leaf for site in spec.parameters if len(set(map(is_finite, site.scalar.support))) == 1}
    discrete = {site.leaf for site in spec.discretes}

    def is_last(node: Expr) -> bool:
        if node.op in (ops.EXP, ops.SIGMOID):
            return node.args[0] in signed
        return node.variables <= discrete or (node.op is ops.SUB and node.args[0] is ONE and node.args[1] in bounded)

    def is_power(node: Expr) -> bool:
        match node.op:
            case _ if is_last(node):
                return True
            case ops.VARIABLE:
                return holds(node >= 0)
            case ops.ADD:
                return all(holds(arg >= 0) for arg in node.args)
            case ops.POW:
                return node.args[1].op is ops.CONST and abs(node.args[1].attr) <= 2
            case ops.WHERE:
                return node.args[0].variables <= discrete
        return node.op in (ops.MUL, ops.DIV, ops.SQRT, ops.NAMED)

    for part in factors(value):
        if not all(map(is_power, walk(part, descend=lambda node: not is_last(node)))):
            yield part


def _spreads(spec: Spec, *, alone: bool) -> set[Expr]:
    """The products that spread members about 0, such as tau * eta in mu + tau * eta.

    With `alone`, the member must have no other use: one that pinned eta down would leave tau free to be narrow.
    """
    values = [each.value for site in spec.sites for each in site.distribution.parameters]
    values += [factor.log_density for factor in spec.factors]
    found: set[Expr] = set()
    for site in spec.parameters:
        is_signed = not any(map(is_finite, site.scalar.support))
        if site.plates and is_signed and has_fixed_prior(site) and site.distribution.arguments.get("loc") is ZERO:
            uses = _uses(values, site.leaf)
            found |= {use for use in uses if use.op is ops.MUL and (len(uses) == 1 or not alone)}
    return found


def _uses(values: list[Expr], member: Expr) -> list[Expr]:
    """Each whole product that has the member as a factor, and the member itself if it appears outside those."""

    def is_use(node: Expr) -> bool:
        parts = factors(node) if node.op is ops.MUL else []
        return node is member or any((part.args[0] if part.op is ops.TAKE else part) is member for part in parts)

    return [node for node in walk(*values, descend=lambda node: not is_use(node)) if is_use(node)]
