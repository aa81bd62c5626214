"""Making a mean converge for its own sake, and finding out whether it exists."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from crossbayes.backends.exact.averages import Nodes
from crossbayes.backends.exact.budget import Budget
from crossbayes.backends.exact.layout import arrange, owner
from crossbayes.backends.exact.structure import (
    denominators,
    is_gentle,
    is_monotone,
    is_polynomial,
)
from crossbayes.backends.exact.widths import has_wide_basins
from crossbayes.compiler.ranges import Ranges
from crossbayes.errors import FitError
from crossbayes.inference.problem import Problem
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import union
from crossbayes.ir.expr import Expr, input_leaf
from crossbayes.ir.functions import where
from crossbayes.ir.ops import Type

_TOLERANCES = (0, 1e-8, 1e-6, 1e-6)
"""By the number of parameters."""
_MAX_ERROR = 1e-3
"""Past this, draws do about as well."""
_DIVERGENT = 3e-4
"""A mean with this share of itself at the outermost nodes, however far out they are, does not exist."""
_HUGE = 1e100
"""A quantity this many times its usual size is near the end of the range of floats, which cuts off its tail."""
_RESCALINGS = 4
_UNSEEN = 1e-15
"""The search drops this share of the posterior, so no discrete event's probability is known any closer."""
_BOUNDED = 1e12


class Resolved(NamedTuple):
    nodes: Nodes
    """Those on which the mean has converged."""
    error: Array
    """An estimate of the absolute error: 0 if it is within tolerance, and NaN where there is no mean."""


def resolve(
    nodes: Nodes, quantity: Expr, summand: Expr, known: Mapping[Expr, Array], budget: Budget
) -> Resolved | None:
    """Nodes for the mean of `summand`, or None if it cannot be brought to converge.

    `summand` is `quantity`, or its squared deviation, averaged over the discrete variables. `known` gives values to any
    leaves that are not the spec's.
    """
    spec = nodes.problem.spec
    parameters = {site.leaf for site in spec.parameters}
    monotone = is_monotone(quantity, parameters)
    if parameters.isdisjoint(summand.variables):
        return Resolved(nodes, np.zeros(()))
    polynomial = is_polynomial(quantity, parameters)
    gentle = has_wide_basins(spec) and (polynomial or is_gentle(quantity, parameters, nodes.problem.holds))
    nodes.know(known)
    involved = [nodes.integrals[plate] for plate in (None, *(owner(summand) or ())[:1])]
    tolerance = _TOLERANCES[sum(len(each.block.sites) for each in involved)]
    tails, between = nodes.errors(summand)
    if polynomial or (gentle and not any(each.rule.flat for each in involved)):
        floor = 1e-9 if gentle else 0  # such as a chance of 1e-30, for one member in thousands
        excess = (tails + between - floor) / tolerance
        if (excess <= np.abs(nodes.average(summand))).all() or (excess <= nodes.average(abs(summand))).all():
            return Resolved(nodes, np.zeros(()))
    if quantity.type is Type.TRUTH and parameters.isdisjoint(quantity.variables) and (tails + between <= _UNSEEN).all():
        return Resolved(nodes, np.zeros(()))
    is_bounded = nodes.problem.holds(abs(quantity) < _BOUNDED)  # and so has a mean, however small
    size, scale = (
        nodes.average(abs(summand)),
        input_leaf("the usual size", union(nodes.problem.grid_axes, summand.axes)),
    )
    first = Resolved(nodes, np.where((tails > _DIVERGENT * size) & (not is_bounded), np.nan, tails + between))
    for _ in range(_RESCALINGS):
        usual = np.where(np.isfinite(size), np.maximum(size, 1e-30), 1)
        try:
            new = nodes.tilted(summand / scale, {**known, scale: usual}, budget, monotone=monotone or gentle)
        except FitError:
            return first if np.isnan(first.error).any() else None
        size = new.average(abs(summand))
        far = new.errors(abs(summand))[0] + new.average(where(abs(summand) > _HUGE * scale, abs(summand), 0))
        if (divergent := ~(far <= _DIVERGENT * size) | np.isinf(size)).any():  # that spoils these nodes for the rest
            return Resolved(nodes, np.where(divergent & (not is_bounded), np.nan, tails + between))
        if (size <= 100 * usual).all():
            break
    error = far + 2 * new.error * size
    return Resolved(new, np.where(error > tolerance * size, error, 0)) if new.error < _MAX_ERROR else None


def has_pole(problem: Problem, quantity: Expr, chance: Callable[[Expr], Array]) -> Array:
    """Where a denominator passes through zero, so that there is no mean. `chance` gives the probability of an event."""

    def changes_sign(expr: Expr) -> Array:
        crosses = np.minimum(chance(expr > 0), chance(expr < 0)) > 1e-15
        return arrange(crosses, problem.grid_axes + expr.axes, problem.grid_axes + quantity.axes)

    found, parameters = np.zeros((), bool), {site.leaf for site in problem.spec.parameters}
    ranges = Ranges(problem.spec, problem.holds)
    for denominator, numerator in denominators(quantity):
        continuous = denominator.variables <= parameters and set(denominator.axes) <= set(quantity.axes)
        if continuous and not ranges.is_nonnegative(denominator) and (crosses := changes_sign(denominator)).any():
            if (
                numerator is not None and numerator.variables and set(numerator.axes) <= set(quantity.axes)
            ):  # as in expm1(x) / x, whose two parts change sign together
                crosses = crosses & (changes_sign(numerator * denominator) | ~changes_sign(numerator))
            found = found | crosses
    return found
