"""The pass that writes out long logistic likelihoods, for a backend whose softplus is quicker than its framework's.

before                                      after
y[i] ~ Bernoulli(sigmoid(x[i]))             -sum of softplus((1 - 2 * y) * x)
"""

from dataclasses import replace

from crossbayes.compiler.count_rows import site_total
from crossbayes.compiler.groups import is_long
from crossbayes.ir import ops
from crossbayes.ir.distribution import Factor
from crossbayes.ir.spec import Holds, Site, Spec
from crossbayes.language import Bernoulli, Binomial


def logits(spec: Spec, holds: Holds) -> Spec:
    if not (chosen := [site for site in spec.sites if _is_logistic(site) and is_long(site.plates, holds)]):
        return spec
    densities = {site.name: site_total(site, holds) for site in chosen}
    factors = (*spec.factors, *(Factor(name, density, ()) for name, density in densities.items()))
    return replace(spec, sites=tuple(site for site in spec.sites if site.name not in densities), factors=factors)


def _is_logistic(site: Site) -> bool:
    is_binary = site.observed and isinstance(site.distribution, Bernoulli | Binomial)
    return is_binary and site.distribution.arguments["p"].op is ops.SIGMOID
