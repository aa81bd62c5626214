"""The pass that integrates out Normal effects, member by member (Lai, Burroni, Guan and Sheldon, 2023).

    before                                      after
    e ~ Normal(m, t)                            y ~ Normal(a + b m, sqrt(s^2 + b^2 t^2))
    y ~ Normal(a + b e, s)                      and e given y, to be drawn afterwards

Several observations of one effect are taken in turn, as in a Kalman filter. `sufficient_statistics` has brought a
group's observations into its own plate.
"""

from dataclasses import replace

from crossbayes.compiler.linear_form import line, times
from crossbayes.compiler.squares import normal_site
from crossbayes.ir import ops
from crossbayes.ir.expr import ONE, Expr, as_expr
from crossbayes.ir.functions import sqrt
from crossbayes.ir.spec import Holds, Site, Spec
from crossbayes.language import Normal


def integrate_normals(spec: Spec, holds: Holds) -> Spec:
    for name in [site.name for site in reversed(spec.parameters) if site.plates]:
        effect = next(site for site in spec.parameters if site.name == name)
        if isinstance(effect.distribution, Normal) and len(spec.parameters) > 1:  # NUTS needs one
            spec = _without(spec, effect, effect.distribution) or spec
    return spec


def _without(spec: Spec, effect: Site, prior: Normal) -> Spec | None:
    if any(effect.leaf in factor.log_density.variables for factor in spec.factors):
        return None
    mean, variance, sites = as_expr(prior.loc), _square(as_expr(prior.scale)), []
    for site in (site for site in spec.sites if site is not effect):
        if effect.leaf in site.as_factor().log_density.variables:
            normal = site.distribution
            if not (site.observed and isinstance(normal, Normal) and site.plates == effect.plates):
                return None
            parts, scale = line(as_expr(normal.loc), effect.leaf), as_expr(normal.scale)
            if parts is None or effect.leaf in scale.variables:
                return None
            intercept, slope = parts
            expected, spread = intercept + times(slope, mean), _square(scale) + _square(slope) * variance
            mean += variance * slope * (site.leaf - expected) / spread
            variance *= _square(scale) / spread
            site = normal_site(site, site.name, site.leaf, expected, sqrt(spread))
        sites.append(site)
    if not any(effect.leaf in site.as_factor().log_density.variables for site in spec.sites if site.observed):
        return None
    conditional = replace(effect, distribution=Normal(loc=mean, scale=sqrt(variance)), stable_density=None)
    return replace(spec, sites=tuple(sites), conditionals=(*spec.conditionals, conditional))


def _square(x: Expr) -> Expr:
    return x.args[0] if x.op is ops.SQRT else x if x is ONE else x**2
