"""Runs that each add members to the plate of the one before, as the trials of an experiment do.

Quadrature takes such a series as one grid, over how many members count, and so works out each member's terms once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import prod

import numpy as np

from crossbayes.backend import load_backend
from crossbayes.compiler.pipeline import lowered
from crossbayes.errors import FitError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis
from crossbayes.ir.expr import input_leaf, position, walk
from crossbayes.ir.functions import where
from crossbayes.ir.spec import Data, Holds, Spec

_MOST_RUNS, _MOST_FITS = 16, 1000
"""They are few, because on a cluster each run of a series solves the whole of it."""
_MOST_ERROR = 1e-9
"""Where shared nodes give a larger estimated error, the runs are solved apart."""
_MEMBERS = input_leaf("members so far")


@dataclass(eq=False)
class Series:
    longest: Problem
    sizes: list[int]
    quantities: tuple[str, ...]
    settings: Settings

    def means(self, run: Problem) -> list[Array]:
        """Each quantity for the run's last member, fit by fit. The list is empty if the runs must be solved apart."""
        (size,) = run.sizes.values()
        means = [mean[:, self.sizes.index(size), min(size, mean.shape[-1]) - 1] for mean in self._all_means]
        return means if np.isfinite(means).all() else []  # a quantity may overflow at nodes that another run needs

    @cached_property
    def _all_means(self) -> list[Array]:
        """Each of shape (fit, run, member)."""
        longest = self.longest
        grid = longest.grid | {_MEMBERS.attr: np.array(self.sizes, float)}
        passes = (_count_members_so_far, *longest.optimisations)
        problem = Problem(_with_members_input(longest.spec), longest.data, grid, optimisations=passes)
        try:
            posterior = load_backend(self.settings.backend).solve(problem, self.settings)
        except FitError:
            return []
        if getattr(posterior, "error", np.inf) > _MOST_ERROR:
            return []
        return [posterior.mean(name).reshape(prod(longest.shape), len(self.sizes), -1) for name in self.quantities]


def find_series(runs: Sequence[Problem], quantities: tuple[str, ...], settings: Settings) -> dict[Problem, Series]:
    """The series of each run that is in one. The runs have one spec and one grid."""
    plate = _separable_plate(runs[0].spec, quantities)
    if plate is None:
        return {}
    groups, most = [[runs[0]]], min(_MOST_RUNS, _MOST_FITS // prod(runs[0].shape))
    for run in runs[1:]:
        if len(groups[-1]) < most and run.extends(groups[-1][-1], plate):
            groups[-1].append(run)
        else:
            groups.append([run])
    found: dict[Problem, Series] = {}
    for group in (group for group in groups if len(group) > 1):
        found |= dict.fromkeys(group, Series(group[-1], [run.sizes[plate] for run in group], quantities, settings))
    return found


@lru_cache(maxsize=256)
def _separable_plate(spec: Spec, quantities: tuple[str, ...]) -> Axis | None:
    """The spec's one plate, if its members bear on each other only through one global continuous parameter."""
    spec = lowered(spec)
    if len(spec.plates) != 1 or len(spec.parameters) != 1:
        return None
    (plate,), (parameter,), wanted = spec.plates, spec.parameters, [spec[name] for name in quantities]
    if parameter.plates or not all(site.plates for site in spec.discretes):
        return None
    densities = [factor.log_density for factor in (*spec.factors, *(site.as_factor() for site in spec.sites))]
    bounds = [bound for site in spec.sites for bound in site.scalar.support]
    nodes = walk(*densities, *bounds, *wanted)
    combines = any(plate in node.mixes for node in nodes)
    # The mean of a jump may come from draws, whose seed must depend on the fit's own data alone.
    jumps = any(node.op in (ops.LT, ops.LE) and parameter.leaf in node.variables for node in walk(*wanted))
    return None if combines or jumps else plate


@lru_cache(maxsize=256)
def _with_members_input(spec: Spec) -> Spec:
    return replace(spec, data=(*spec.data, Data(_MEMBERS.attr, _MEMBERS, ())))


def _count_members_so_far(spec: Spec, holds: Holds) -> Spec:
    """The pass that leaves out the terms of later members. A weight of 0 would not do, as a term may be -inf."""
    (plate,) = spec.plates
    factors = [
        factor._replace(log_density=where(position(plate) < _MEMBERS, factor.log_density, 0))
        if factor.plates
        else factor
        for factor in (*spec.factors, *(site.as_factor() for site in spec.sites if site.plates))
    ]
    return replace(spec, sites=tuple(site for site in spec.sites if not site.plates), factors=tuple(factors))
