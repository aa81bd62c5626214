"""Finding a place where a distribution's parameter leaves its range, so that a fit can say so.

A sampler only rejects such points, and keeps no record of them. So they are looked for afterwards: just beyond the
posterior's draws, and then among draws from the prior.
"""

from collections.abc import Callable, Mapping
from math import prod

import numpy as np

from crossbayes.errors import UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import DRAW
from crossbayes.ir.distribution import Scalar
from crossbayes.ir.domains import Requirement
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import Expr, Operand, as_expr, by_draw
from crossbayes.ir.graph import substitute
from crossbayes.ir.spec import Site
from crossbayes.ir.transforms import constrain, unconstrain

_MAX_POINTS, _MAX_VALUES = 2000, 2_000_000
_STRETCH = 2.0
"""How much further from their centre the posterior's draws are moved."""


def range_violation(problem: Problem, draws_of: Callable[[str], Array] | None = None) -> str | None:
    """A sentence that shows a parameter out of range, or None if none was found.

    `draws_of` gives the posterior's draws of a parameter, of shape (chain, draw, *plates). It is not called where the
    compiler has shown that every parameter stays in range.
    """
    if not problem.stabilised.range_checks:
        return None
    largest = max(prod(problem.sizes[axis] for axis in site.plates) for site in problem.spec.sites)
    count = min(max(_MAX_VALUES // largest, 4), _MAX_POINTS)
    if draws_of and not problem.shape:
        points = {site.name: _stretched(problem, site, draws_of(site.name), count) for site in problem.spec.parameters}
        if found := _first_violation(problem, problem.evaluator, points, count):
            return f"{found}; the density is 0 there, which cuts off the posterior"
    for fit in problem.fits:
        if found := _first_violation(problem, fit, {}, count):
            return f"{found}; the density is 0 there, which cuts off the prior"
    return None


def _stretched(problem: Problem, site: Site, draws: Array, count: int) -> Array:
    leaf, values = by_draw(site.leaf), draws.reshape(-1, *draws.shape[2:])
    values = values[np.linspace(0, len(values) - 1, count).astype(int)]
    free = problem.evaluator.given({leaf: values})(unconstrain(site, leaf))
    centre = np.median(free, axis=0)
    return problem.evaluator.given({leaf: centre + _STRETCH * (free - centre)})(constrain(site, leaf)[0])


def _first_violation(problem: Problem, fit: Evaluator, points: Mapping[str, Array], count: int) -> str | None:
    """Run the spec forwards, drawing whatever `points` lack, and check each site before anything depends on it."""
    rng, known = np.random.default_rng(0), dict[Expr, Array]()
    own = {site.leaf: site for site in (*problem.spec.parameters, *problem.spec.discretes)}
    drawn = {leaf: by_draw(leaf) for leaf in own}
    for site in problem.spec.sites:
        evaluator = fit.given(known)
        for check in problem.stabilised.range_checks.get(site.name, ()):
            used = (own[leaf] for leaf in sorted(check.holds.variables, key=repr))
            shown = [each for each in used if set(each.shown.axes) <= set(site.plates)][:4]
            place = " at " + ", ".join(f"{each.shown_name} = {{}}" for each in shown) if shown else ""
            exprs = (check.holds, *check.values, *(each.shown for each in shown))
            holds, *values = (substitute(expr, drawn) for expr in exprs)
            if message := evaluator.violation(Requirement(holds, check.message + place, tuple(values)), digits=4):
                return f"{site.origin}: {message}"
        if site.observed or not isinstance(site.distribution, Scalar):
            continue

        def value_of(operand: Operand, site: Site = site, evaluator: Evaluator = evaluator) -> Array:
            value = evaluator.aligned(substitute(as_expr(operand), drawn), (DRAW, *site.plates))
            return np.broadcast_to(value, (count, *problem.shape_of(site.leaf)))

        try:
            value = points[site.name] if site.name in points else site.distribution.draw(rng, value_of)
        except (ValueError, UnsupportedError):  # the prior's tails are past what NumPy can draw from
            return None
        known[drawn[site.leaf]] = value + value_of(0)
    return None
