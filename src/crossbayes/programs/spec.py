"""A spec as one program among others."""

from dataclasses import replace

import numpy as np

from crossbayes.fitting import on_a_suitable_backend, solve
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.programs.program import Samples, Shapes, UserProgram
from crossbayes.results.draws import SampledPosterior


class SpecProgram(UserProgram):
    """It runs on the backend that the settings name, or else on one that suits it."""

    framework = "spec"

    def __init__(self, label: str, problem: Problem) -> None:
        super().__init__(label)
        self.problem = problem

    @property
    def parameters(self) -> Shapes:
        return {site.shown_name: self.problem.shape_of(site.shown) for site in self.problem.spec.parameters}

    def compile(self, settings: Settings) -> None:
        """A backend compiles as it runs its first chain."""
        self.sample(replace(settings, chains=1))

    def sample(self, settings: Settings) -> Samples:
        problem = self.problem
        own = replace(settings, start=self._start(settings))
        posterior = on_a_suitable_backend(problem, own, lambda chosen: solve(problem, chosen, warn=False))
        values = {name: posterior.draws(name) for name in self.parameters}
        if isinstance(posterior, SampledPosterior) and posterior.steps is not None:
            return Samples(values, posterior.diverging, posterior.steps)
        return Samples(values, np.zeros(posterior.draw_shape, bool), np.zeros(posterior.draw_shape, np.int32))
