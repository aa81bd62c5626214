"""The pass that integrates out proportions, leaving the probability of the pattern of counts.

before                                      after
theta ~ SymmetricDirichlet(alpha, k)        log P(pattern of counts | alpha, k)
counts ~ UnlabelledMultinomial(theta)
"""

from dataclasses import replace

from crossbayes.errors import UnsupportedError
from crossbayes.ir.distribution import Factor
from crossbayes.ir.domains import Requirement
from crossbayes.ir.spec import Holds, Site, Spec
from crossbayes.partitions.partition import Partition, Proportions, UnlabelledMultinomial


def collapse(spec: Spec, holds: Holds | None = None) -> Spec:
    """Replace each pair of proportions and the counts drawn from them by one factor."""
    unused = {site.leaf: site for site in spec.sites if isinstance(site.distribution, Proportions)}
    kept = tuple(site for site in spec.sites if not isinstance(site.distribution, Proportions | UnlabelledMultinomial))
    factors, requirements = list(spec.factors), list(spec.requirements)

    others = [site.as_factor().log_density for site in kept] + list(spec.reports.values())
    for leaf, source in unused.items():
        if any(leaf in expr.variables for expr in others):
            raise UnsupportedError(f"{source.origin}: collapse: {leaf} can only be used by an UnlabelledMultinomial")

    for site in spec.sites:
        if not isinstance(site.distribution, UnlabelledMultinomial):
            continue
        partner = unused.pop(site.distribution.proportions, None)
        if partner is None or partner.plates != site.plates:
            raise UnsupportedError(
                f"{site.origin}: collapse: {site.name} needs proportions of its own, sampled in the same plate"
            )
        assert isinstance(partner.distribution, Proportions) and isinstance(site.value, Partition)
        factors.append(Factor(site.name, partner.distribution.log_partition(site.value), site.plates))
        requirements += _room_for_types(spec, site, site.value, partner.distribution)
    return replace(spec, sites=kept, factors=tuple(factors), requirements=tuple(requirements))


def _room_for_types(spec: Spec, site: Site, seen: Partition, proportions: Proportions) -> list[Requirement]:
    capacity = proportions.capacity()
    for latent in spec.discretes:
        if latent.leaf is capacity:
            capacity = latent.scalar.support[1]
    if capacity is None or capacity.variables:
        return []
    message = f"{site.name} shows {{}} types, but the prior allows at most {{}}"
    return [Requirement(seen.types <= capacity, message, (seen.types, capacity))]
