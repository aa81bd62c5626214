"""A chain's starting point, from the values that the user gives for some of the parameters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from crossbayes.errors import InputError
from crossbayes.inference.binding import numbers
from crossbayes.inference.problem import Problem
from crossbayes.ir.arrays import Array
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.transforms import constrain, unconstrain

_RADIUS = 2.0
_ATTEMPTS = 100
"""Both as in Stan and NumPyro."""


class Point(NamedTuple):
    """Every continuous parameter, on its own scale and on the unconstrained one."""

    values: dict[str, Array]
    free: dict[str, Array]


def starting_point(problem: Problem, fit: Evaluator, given: Mapping[str, Any], seed: int) -> Point:
    """A point of positive density for one of the problem's `fits`. What is not `given` is drawn at random."""
    wanted, rng, spec = _checked(problem, given), np.random.default_rng(seed), problem.marginalised
    factors = [*(site.as_factor() for site in spec.sites), *spec.factors]
    for _ in range(_ATTEMPTS):
        point, known = Point({}, {}), fit
        for site in problem.spec.parameters:
            if site.shown_name in wanted:
                value = wanted[site.shown_name]
                if site.stands_for:
                    value = known.given({site.stands_for.leaf: value})(site.stands_for.inverse)
                free = known.given({site.leaf: value})(unconstrain(site, site.leaf))
            else:
                free = np.asarray(rng.uniform(-_RADIUS, _RADIUS, problem.shape_of(site.leaf)))
                value = known.given({site.leaf: free})(constrain(site, site.leaf)[0])
            point.values[site.name], point.free[site.name] = np.asarray(value), np.asarray(free)
            known = known.given({site.leaf: np.asarray(value)})
        outside = [
            site.shown_name
            for site in problem.spec.parameters
            if site.shown_name in wanted
            and not (
                np.isfinite(point.free[site.name]).all() and np.allclose(known(site.shown), wanted[site.shown_name])
            )
        ]
        if not outside and all(np.isfinite(known(factor.log_density)).all() for factor in factors):
            return point
    if outside:
        raise InputError(f"the start of {outside[0]} must be inside its range, and not at an end of it")
    raise InputError(f"the model has no density at the start given for {', '.join(given)}")


def _checked(problem: Problem, given: Mapping[str, Any]) -> dict[str, Array]:
    shapes = {site.shown_name: problem.shape_of(site.shown) for site in problem.spec.parameters}
    arrays = {}
    for name, value in given.items():
        if name not in shapes:
            raise InputError(f"cannot start {name!r}; the continuous parameters are {', '.join(shapes)}")
        array = numbers(f"the start of {name}", value)
        if array.shape not in ((), shapes[name]):
            raise InputError(f"{name} has shape {shapes[name]}, so it cannot start at values of shape {array.shape}")
        arrays[name] = np.zeros(shapes[name]) + array
    return arrays
