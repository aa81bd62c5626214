"""The pass that lets NUTS move in coordinates in which the posterior is nearly a standard Normal.

    before                                      after
    a ~ A;  s ~ S, which is positive            (a, log s) = mean + L z,    where z has a flat prior

The priors and the Jacobians become factors. The mean and L are inputs, so one program serves any data, and any values
of them leave the posterior as it was. Where there are too many parameters for a full matrix, those of the long plates
are `local`: each has its own scale, and leans on the shared coordinates alone.
"""

from dataclasses import replace
from functools import partial
from math import inf

from crossbayes.compiler.groups import LAST, size
from crossbayes.compiler.linear_form import Term, gathered
from crossbayes.ir import ops
from crossbayes.ir.axes import Axis, Level
from crossbayes.ir.distribution import Factor
from crossbayes.ir.expr import ONE, ZERO, Expr, as_expr, input_leaf, position, variable_leaf
from crossbayes.ir.flat import Flat
from crossbayes.ir.functions import named, reduce, take
from crossbayes.ir.graph import substitute
from crossbayes.ir.spec import Holds, Site, Spec
from crossbayes.ir.transforms import constrain

COORDINATE, SHARED, LOCAL = (
    Axis(Level.PLATE, LAST + order, name) for order, name in enumerate(("coordinate", "shared value", "local value"), 1)
)
SHARED_VALUES, LOCAL_VALUES = variable_leaf("shared values", [SHARED]), variable_leaf("local values", [LOCAL])
"""The unconstrained parameters, end to end."""
SHARED_MEAN, LOCAL_MEAN = input_leaf("shared mean", [SHARED]), input_leaf("local mean", [LOCAL])
ROTATION, LEANING = input_leaf("rotation", [COORDINATE, SHARED]), input_leaf("leaning", [COORDINATE, LOCAL])
LOCAL_SCALE = input_leaf("local scale", [LOCAL])

_MOST_SHARED, _MOST_IN_A_HIERARCHY, _MOST_BESIDE_LOCALS = 100, 32, 24
"""Finding the rotation takes two gradients a step for each shared parameter, and a hierarchy takes many steps."""


def split(spec: Spec, holds: Holds, *, is_hierarchy: bool) -> tuple[list[Site], list[Site]] | None:
    """The shared and the local parameters, or None if there is nothing to rotate."""
    if holds(count(spec.parameters) <= (_MOST_IN_A_HIERARCHY if is_hierarchy else _MOST_SHARED)):
        return None if holds(count(spec.parameters) == 1) else (list(spec.parameters), [])
    for longest in (_MOST_BESIDE_LOCALS, 8, 1):
        shared = [site for site in spec.parameters if holds(size(site.plates) <= longest)]
        if shared and holds(count(shared) <= _MOST_BESIDE_LOCALS):
            return shared, [site for site in spec.parameters if site not in shared]
    return None


def count(sites: list[Site] | tuple[Site, ...]) -> Expr:
    return sum((size(site.plates) for site in sites), ZERO)


def end_to_end(spec: Spec, shared: list[Site], local: list[Site]) -> Spec:
    """The same posterior over `SHARED_VALUES` and `LOCAL_VALUES`. The spec's reports change with its parameters."""
    values, priors = dict[Expr, Expr](), ZERO
    jacobians = []
    for vector, sites in ((SHARED_VALUES, shared), (LOCAL_VALUES, local)):
        start = ZERO
        for site in sorted(sites, key=lambda site: bool(site.plates)):  # so that single numbers have fixed places
            place = ZERO
            for plate in site.plates:
                place = position(plate) if place is ZERO else place * size((plate,)) + position(plate)
            index = named(f"{site.name} places", start + place) if site.plates else start
            values[site.leaf], log_jacobian = constrain(site, take(vector, vector.axes[0], index))
            jacobians.append(Term(log_jacobian, ONE, site.plates))
            start += size(site.plates)
    swap = partial(substitute, replacements=values)
    for term in (*jacobians, *(Term(swap(x.as_factor().log_density), ONE, x.plates) for x in spec.parameters)):
        priors += gathered(term, lambda _: False).total()
    spec = replace(spec, sites=tuple(site for site in spec.sites if site.observed)).map(swap)
    return replace(
        spec,
        sites=(*map(_flat, [SHARED_VALUES, LOCAL_VALUES] if local else [SHARED_VALUES]), *spec.sites),
        factors=(*spec.factors, Factor("priors", priors, ())),
        reports={name: swap(report) for name, report in spec.reports.items()},
    )


def rotate(spec: Spec) -> Spec:
    """From the result of `end_to_end`."""
    z, own = variable_leaf("coordinates", [COORDINATE]), variable_leaf("local coordinates", [LOCAL])
    values = {
        SHARED_VALUES: named("shared", SHARED_MEAN + reduce(ops.DOT, COORDINATE, ROTATION, z)),
        LOCAL_VALUES: named("local", LOCAL_MEAN + reduce(ops.DOT, COORDINATE, LEANING, z) + LOCAL_SCALE * own),
    }
    swap, coordinates = partial(substitute, replacements=values), [z, own][: len(spec.parameters)]
    sites = (*map(_flat, coordinates), *(site for site in spec.sites if site.observed))
    return replace(spec, sites=sites, reports={name: swap(x) for name, x in spec.reports.items()}).map(swap)


def _flat(leaf: Expr) -> Site:
    return Site(leaf.attr, Flat(as_expr(-inf), as_expr(inf)), leaf, leaf.axes, False, "rotate", ZERO)
