"""The pass that counts equal observations once.

    before                                      after
    sum over i of f(a, x[i])                    sum over distinct x of count * f(a, x)
    y[i] ~ Poisson(r[group[i]])                 sum over groups of total(y) * log(r) - count * r

An observed site keeps its framework's own density, unless this spares every term of it the whole plate.
"""

from dataclasses import replace

from crossbayes.compiler.groups import equal_rows, is_long
from crossbayes.compiler.linear_form import LinearForm, Term, as_term, gathered
from crossbayes.ir import ops
from crossbayes.ir.axes import union, without
from crossbayes.ir.distribution import Factor
from crossbayes.ir.expr import ONE, Expr, walk
from crossbayes.ir.functions import softplus, sum_over
from crossbayes.ir.graph import substitute
from crossbayes.ir.spec import Holds, Site, Spec
from crossbayes.language import Bernoulli


def count_rows(spec: Spec, holds: Holds) -> Spec:
    sites, factors = list[Site](), list[Factor]()
    for factor in spec.factors:
        total = sum_over(factor.log_density, *factor.plates)
        counted = _counted(total, spec, holds)
        factors.append(factor if counted is total else Factor(factor.name, counted, ()))
    for site in spec.sites:
        if site.observed and set(site.plates) <= spec.plates.keys() and is_long(site.plates, holds):
            counted = _counted(site_total(site, holds), spec, holds)
            if not any(node.variables and set(site.plates) <= set(node.axes) for node in walk(counted)):
                factors.append(Factor(site.name, counted, ()))
                continue
        sites.append(site)
    return replace(spec, sites=tuple(sites), factors=tuple(factors))


def site_total(site: Site, holds: Holds) -> Expr:
    """Its log density, summed term by term. A Bernoulli's has one softplus, where its usual form has two."""
    density = site.as_factor().log_density
    if isinstance(site.distribution, Bernoulli) and (p := site.distribution.arguments["p"]).op is ops.SIGMOID:
        density = -softplus((1 - 2 * site.leaf) * p.args[0])
    if any(plate.extent for plate in site.plates):  # only its data know how long such a plate is
        return sum_over(density, *site.plates)
    return gathered(Term(density, ONE, site.plates), holds).total()


def _counted(root: Expr, spec: Spec, holds: Holds) -> Expr:
    shorter: dict[Expr, Expr] = {}

    def is_left(node: Expr) -> bool:
        atom, coefficient, summed = as_term(node)
        own = union(*(variable.axes for variable in atom.variables))
        plates = tuple(axis for axis in without(summed, *own) if axis in spec.plates)
        if atom.variables and plates and (groups := equal_rows([atom], plates, holds)):
            rest = union(without(summed, *plates), groups.axes)
            shorter[node] = LinearForm([Term(groups.by_group(atom), groups.total(coefficient), rest)]).total()
        return bool(node.variables) and node not in shorter

    list(walk(root, descend=is_left))
    return substitute(root, shorter)
