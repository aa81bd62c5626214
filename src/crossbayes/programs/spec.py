"""A spec as one program among others."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np

from crossbayes.compiler.count_rows import count_rows
from crossbayes.compiler.pipeline import compiled
from crossbayes.fitting import on_a_suitable_backend, solve, with_cutoffs
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import DRAW
from crossbayes.ir.expr import ZERO, Expr, by_draw
from crossbayes.ir.functions import spread, sum_over
from crossbayes.ir.graph import substitute
from crossbayes.programs.program import OUTSIDE, Points, Reading, Samples, Shapes, UserProgram, until_none
from crossbayes.results.draws import SampledPosterior


class SpecProgram(UserProgram):
    """It runs on the backend that the settings name, or else on one that suits it."""

    framework = "spec"

    def __init__(self, label: str, problem: Problem) -> None:
        super().__init__(label)
        self._written = problem
        self._lifted: dict[Expr, Expr] = {}

    @cached_property
    def problem(self) -> Problem:
        return with_cutoffs(self._written)

    @property
    def parameters(self) -> Shapes:
        return {site.shown_name: self._written.shape_of(site.shown) for site in self._written.spec.parameters}

    @property
    def derived(self) -> Shapes:
        spec = self._written.spec
        names = [*(site.name for site in spec.discretes), *spec.reports]
        return {name: self._written.shape_of(spec[name]) for name in names}

    @np.errstate(all="ignore")
    def read(self, points: Points) -> list[Reading]:
        """By the NumPy evaluator. The gradient is a backend's work, which `agree` checks."""
        values, parameters = self._coordinates(points), self.problem.spec.parameters
        leaves = {site.leaf: values[site.name] for site in parameters}
        is_declared = self._at(self._members_outside, leaves) == 0
        for site in (site for site in parameters if site.stands_for):
            # Only values that meet the constraint come back from their coordinates unchanged.
            is_kept = np.isclose(self._at(site.shown, leaves), points[site.shown_name], rtol=1e-7, atol=1e-7)
            is_declared &= is_kept.reshape(len(is_declared), -1).all(axis=1)
        count = int(np.append(is_declared, False).argmin())
        totals = self._at(self._log_density, {leaf: x[:count] for leaf, x in leaves.items()}) if count else np.empty(0)
        return until_none([*map(Reading, totals), *[OUTSIDE] * (count < len(is_declared))])

    def derive(self, points: Points, names: Collection[str], seed: int) -> dict[str, Array]:
        values = {name: value[None] for name, value in self._coordinates(points).items()}
        posterior = SampledPosterior(self.problem, Settings(seed=seed), values)
        return {name: posterior.draws(name)[0] for name in names}

    def typical_points(self, count: int, seed: int) -> Points:
        found = self.sample(Settings(chains=1, warmup=150, draws=count, seed=seed, max_tree_depth=5))
        return {name: values[0] for name, values in found.values.items()}

    @cached_property
    def _members_outside(self) -> Expr:
        """How many are not strictly inside their support."""
        total = ZERO
        for site in self.problem.spec.parameters:
            low, high = site.scalar.support
            total += sum_over(1 - ((site.leaf > low) & (site.leaf < high)), *site.leaf.axes)
        return total

    @cached_property
    def _log_density(self) -> Expr:
        """Of the variables as they were written, in terms of their coordinates."""
        total: Expr = compiled(self.problem.marginalised, (count_rows,), self.problem.holds).log_density
        for site in self.problem.spec.parameters:
            if site.stands_for:
                total -= sum_over(self.problem.stable(site.stands_for.log_jacobian), *site.plates)
        return total

    def _coordinates(self, points: Points) -> dict[str, Array]:
        """The value of each site. That of a simplex, say, is its free coordinates."""
        leaves: dict[Expr, Array] = {}
        for site in self.problem.spec.parameters:
            value = np.asarray(points[site.shown_name], float)
            shown = site.stands_for
            leaves[site.leaf] = self._at(shown.inverse, leaves | {shown.leaf: value}) if shown else value
        return {site.name: leaves[site.leaf] for site in self.problem.spec.parameters}

    def _at(self, expr: Expr, leaves: dict[Expr, Array]) -> Array:
        """Shape (point, *plates)."""
        if expr not in self._lifted:
            by_point = substitute(expr, {leaf: by_draw(leaf) for leaf in leaves})
            self._lifted[expr] = spread(by_point, (DRAW, *expr.axes))
        given = {by_draw(leaf): x for leaf, x in leaves.items()}
        return self.problem.evaluator.given(given).blockwise(self._lifted[expr])

    def compile(self, settings: Settings) -> None:
        """A backend compiles as it runs its first chain."""
        self.sample(replace(settings, chains=1))

    def sample(self, settings: Settings) -> Samples:
        problem = self._written
        own = replace(settings, start=self._start(settings))
        posterior = on_a_suitable_backend(problem, own, lambda chosen: solve(problem, chosen, warn=False))
        values = {name: posterior.draws(name) for name in self.parameters}
        if isinstance(posterior, SampledPosterior) and posterior.steps is not None:
            return Samples(values, posterior.diverging, posterior.steps)
        return Samples(values, np.zeros(posterior.draw_shape, bool), np.zeros(posterior.draw_shape, np.int32))
