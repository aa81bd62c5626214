"""The pass that replaces many Normal observations by a few that say the same: their sufficient statistics.

    before                                      after
    y[i] ~ Normal(X[i] b, s)                    (Q'y)[r] ~ Normal((Q'X)[r] b, s)        for each column r
    y[i] ~ Normal(a[group[i]], s)               sqrt(n) mean(y) ~ Normal(sqrt(n) a, s)  for each group, and the rest

with a power of s for the observations that have gone. Q is an orthonormal basis of X and y, so no square is expanded,
and data far from zero lose no more digits than they do in the model as written.
"""

import math
from dataclasses import replace
from math import prod

import numpy as np

from crossbayes.compiler.groups import (
    LAST,
    Groups,
    equal_rows,
    is_long,
    member_count,
    on_rows,
    size,
    stated_groups,
    unmasked,
)
from crossbayes.compiler.linear_form import LinearForm, Term, gathered
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Level
from crossbayes.ir.distribution import Factor
from crossbayes.ir.domains import REAL
from crossbayes.ir.expr import ONE, ZERO, Expr, as_expr
from crossbayes.ir.functions import axis_over, log, reduce, spread, sqrt, sum_over, where
from crossbayes.ir.graph import factors
from crossbayes.ir.spec import Holds, Site, Spec
from crossbayes.language import LogNormal, Normal

_MOST_PIVOTS = 6
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


def sufficient_statistics(spec: Spec, holds: Holds) -> Spec:
    sites, added = list[Site](), list[Factor]()
    for site in spec.sites:
        shorter, rest = (_shortened(site, holds) if site.observed else None) or ([site], ZERO)
        sites += shorter
        added += [Factor(site.name, rest, ())] if rest is not ZERO else []
    return replace(spec, sites=tuple(sites), factors=(*spec.factors, *added)) if added else spec


def normal_site(like: Site, name: str, value: Expr, loc: Expr, scale: Expr) -> Site:
    normal = Normal(loc=loc, scale=scale)
    density = normal.log_density(value)
    return replace(like, name=name, distribution=normal, value=value, plates=value.axes, stable_density=density)


def _shortened(site: Site, holds: Holds) -> tuple[list[Site], Expr] | None:
    """Fewer observations, and what the log density needs besides theirs."""
    (normal, weight), plates = unmasked(site), site.plates
    if not (isinstance(normal, Normal | LogNormal) and plates) or site.event:
        return None
    y = site.leaf if isinstance(normal, Normal) else log(where(weight, site.leaf, 1))
    parts = factors(as_expr(normal.scale))
    known = prod((part for part in parts if not part.variables), start=ONE)
    scale = prod((part for part in parts if part.variables), start=ONE)
    if not holds(known > 0):  # then so is the rest, after `stabilise`
        return None
    form = LinearForm([Term(ONE, -y), *gathered(Term(as_expr(normal.loc)), holds)])
    columns = [term._replace(coefficient=term.coefficient * (weight / known)) for term in form]
    if not all(holds(REAL.contains(column.coefficient)) for column in columns):
        return None

    exprs = [scale, *(column.atom for column in columns)]
    groups = stated_groups(exprs, plates) or equal_rows(exprs, plates, holds)
    if groups is None:
        return None
    # Columns go a group at a time if their atom or the scale differs between groups. The data come last.
    is_local = not set(plates).isdisjoint(scale.axes)
    own = [column for column in columns[::-1] if is_local or not set(plates).isdisjoint(column.atom.axes)]
    shared = [column for column in columns if not any(column is other for other in own)]
    if len(own) > _MOST_PIVOTS or any(column.summed for column in own):
        return None
    count = len(own) * groups.count + sum(size(column.summed) for column in shared)
    if not (is_long(plates, holds) and holds(count < size(plates))) and not _may_be_integrated(own, groups):
        return None

    own = [column._replace(atom=groups.by_group(column.atom)) for column in own]
    scale, rows = groups.by_group(scale), []
    while own:
        row, own, shared = _pivot(own, shared, groups)
        rows.append(row)
    log_scale = log(_ROOT_TWO_PI * scale)
    if shared:
        rows.append(_projected(shared, plates, site.name))
    sites = [_as_site(site, number, row, scale) for number, row in enumerate(rows)]
    if is_local:
        spare = sum_over((len(rows) - groups.total(weight)) * log_scale, *groups.axes)
    else:
        spare = (sum(member_count(each.leaf) for each in sites) - sum_over(weight, *plates)) * log_scale
    return sites, spare - sum_over(weight * (log(known) + (ZERO if y is site.leaf else y)), *plates)


def _may_be_integrated(own: list[Term], groups: Groups) -> bool:
    """However few observations a group has, its effects can be integrated out only once they are in one plate."""
    return bool(own) and not any(axis.extent for axis in groups.axes)


def _pivot(own: list[Term], shared: list[Term], groups: Groups) -> tuple[list[Term], list[Term], list[Term]]:
    """One step of Gram-Schmidt in each group: the part of every column along the first, and what is left of them."""
    first, *rest = own
    length = sqrt(groups.total(first.coefficient**2))
    unit = first.coefficient / groups.by_member(where(length > 0, length, 1))
    row, left = [Term(first.atom, length)], []
    for column in (*rest, *shared):
        overlap = groups.total(unit * column.coefficient)
        row.append(column._replace(coefficient=overlap))
        left.append(column._replace(coefficient=column.coefficient - unit * groups.by_member(overlap)))
    return row, left[: len(rest)], left[len(rest) :]


def _projected(columns: list[Term], plates: Axes, name: str) -> list[Term]:
    table = [spread(column.coefficient, (*plates, *column.summed)) for column in columns]
    axis = axis_over(Level.PLATE, LAST, f"statistic of {name}", *table)
    basis = on_rows(orthonormal_basis, plates, (axis,), table)
    return [
        column._replace(coefficient=sum_over(reduce(ops.DOT, plates[-1], basis, values), *plates[:-1]))
        for column, values in zip(columns, table, strict=True)
    ]


def orthonormal_basis(table: Array) -> Array:
    return np.asarray(np.linalg.qr(table)[0])


def _as_site(like: Site, number: int, row: list[Term], scale: Expr) -> Site:
    value = -sum((term.coefficient for term in row if term.atom is ONE), ZERO)
    loc = LinearForm(term for term in row if term.atom is not ONE).total()
    return normal_site(like, f"{like.name} statistic {number}", value, loc, scale)
