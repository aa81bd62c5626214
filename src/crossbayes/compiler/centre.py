"""The pass that lets the data decide how far each Normal effect is centred (Gorinova, Moore and Hoffman, 2020).

    before                                      after
    e ~ Normal(m, t)                            e = v m + t^v u,        u ~ Normal((1 - v) m / t^v, t^(1 - v))
    r ~ Normal(0, 1), used as t * r             r = t^(v - 1) u,        u ~ Normal(0, t^(1 - v))

v is an input with a value for each member: 0 is the centred form, and 1 the non-centred. The best is the share of the
prior variance that the posterior keeps, since u then keeps its width as t changes, and there is no funnel.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from crossbayes.compiler.ranges import Ranges
from crossbayes.ir import ops
from crossbayes.ir.expr import ONE, ZERO, Expr, input_leaf, variable_leaf, walk
from crossbayes.ir.functions import exp, log
from crossbayes.ir.graph import substitute
from crossbayes.ir.spec import Holds, Site, Spec
from crossbayes.language import Normal


class Centring(NamedTuple):
    weight: Expr
    """The input v."""
    as_written: float
    score: Expr
    """The effect in prior SDs from its prior mean, in the spec's own parameters."""
    variable: Expr
    """The new parameter u."""
    inverse: Expr
    """Its value, in the spec's own parameters."""


def centre(spec: Spec, holds: Holds) -> tuple[Spec, list[Centring]]:
    """The spec's reports change with its parameters, and the new parameters join them."""
    written, centrings = spec, []
    for name in [site.name for site in spec.parameters if site.plates and isinstance(site.distribution, Normal)]:
        site, original = (next(x for x in each.parameters if x.name == name) for each in (spec, written))
        loc, scale = site.distribution.arguments.values()
        is_standard = loc is ZERO and scale is ONE
        if is_standard and (multiplier := _multiplier(written, original)) is not None:
            if not Ranges(written, holds).is_positive(multiplier) or not multiplier.variables <= {
                x.leaf for x in spec.parameters
            }:
                continue
            scale = multiplier
        if not scale.variables:
            continue
        weight, new = input_leaf(f"centring of {name}", site.plates), variable_leaf(f"{name} recentred", site.plates)
        narrowing, log_width = exp(-weight * log(scale)), (1 - weight) * log(scale)
        if is_standard:
            prior, value = Normal(loc=0, scale=exp(log_width)), new / exp(log_width)
        elif loc is ZERO:
            prior, value = Normal(loc=0, scale=exp(log_width)), new / narrowing
        else:
            prior = Normal(loc=(1 - weight) * loc * narrowing, scale=exp(log_width))
            value = weight * loc + new / narrowing
        moved = replace(site, name=new.attr, distribution=prior, value=new, stable_density=prior.log_density(new))
        swap = partial(substitute, replacements={site.leaf: value})
        reports = {key: swap(report) for key, report in spec.reports.items()} | {new.attr: new}
        spec = replace(spec, sites=tuple(moved if x is site else x for x in spec.sites), reports=reports).map(swap)
        (mean, width), x = original.distribution.arguments.values(), original.leaf
        inverse = x * exp(log_width) if is_standard else (x - weight * mean) * exp(-weight * log(width))
        centrings.append(Centring(weight, float(is_standard), (x - mean) / width, new, inverse))
    return spec, centrings


def _multiplier(spec: Spec, site: Site) -> Expr | None:
    """The one scale that a standard Normal is multiplied by wherever it is used."""
    others = replace(spec, sites=tuple(other for other in spec.sites if other is not site))
    copies, scales = {site.leaf}, set[Expr]()
    for node in walk(others.log_density):
        if node.op is ops.TAKE and node.args[0] in copies:
            copies.add(node)
        elif any(arg in copies for arg in node.args):
            if node.op is not ops.MUL:
                return None
            scales.add(node.args[node.args[0] in copies])
    scale = next(iter(scales), ONE)
    is_own = set(scale.axes) <= set(site.plates) and site.leaf not in scale.variables
    return scale if len(scales) == 1 and is_own else None
