"""What is to be checked, and on which backends."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from crossbayes.backend import Density
from crossbayes.fitting import with_cutoffs
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import MODES, Mode, Settings, installed_backends
from crossbayes.ir.arrays import Array


class Target(NamedTuple):
    """A backend in one of its modes."""

    backend: str
    discrete: Mode = "marginalise"

    def __str__(self) -> str:
        return self.backend if self.backend == "exact" else f"{self.backend} {self.discrete}"

    def configure(self, settings: Settings) -> Settings:
        return replace(settings, backend=self.backend, discrete=self.discrete)


EXACT = Target("exact")


def select_targets(backend: str | None = None, discrete: Mode | None = None) -> list[Target]:
    """Every sampler in every mode, or those that match."""
    if backend == EXACT.backend:
        return [EXACT]
    samplers = [backend] if backend else sorted(set(installed_backends()) - {EXACT.backend})
    return [Target(name, mode) for name in samplers for mode in ([discrete] if discrete else MODES)]


class Case(NamedTuple):
    """A fit, or a grid of fits, whose posteriors are compared."""

    name: str
    problem: Problem
    published: Mapping[str, Array] | None = None
    """For a single fit, trusted draws of every continuous parameter, each of shape (chain, draw, *plates). They take
    the place of the exact posterior, and their own Monte Carlo error is allowed for."""
    relabel: Callable[[Mapping[str, Array]], Mapping[str, Array]] | None = None
    """For a mixture whose parts can swap places: takes draws of the continuous parameters, and puts the parts of each
    draw in one order. Samplers are then compared on those, since each chain keeps whichever order it began in."""


class Probe(NamedTuple):
    """A single fit whose log densities are compared: with the oracle's, or else with the exact backend's."""

    name: str
    problem: Problem
    oracle: Callable[[Mapping[str, Array]], Density] | None = None
    """Takes what `log_density` takes."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    title: str
    cases: Sequence[Case]
    probes: Sequence[Probe]
    template: Problem
    """The single fit whose priors and sizes calibration simulates from."""
    simulations: int = 0
    """For each sampler, unless the caller says otherwise."""
    chains: int = 4
    """For each fit, unless the settings say otherwise."""
    tuning: Mapping[str, Any] = field(default_factory=dict)
    """Settings of NUTS that it needs, such as `target_accept`. They apply where the caller's are at their defaults."""
    length: int = 1
    """Its chains keep this many times the draws that the settings ask for, because they mix slowly."""

    @classmethod
    def of(cls, problem: Problem, title: str = "") -> Self:
        problem = with_cutoffs(problem)
        first = middle_fit(problem)
        return cls(
            title=title or f"the model {problem.spec.name}",
            cases=[Case("", problem)],
            probes=[Probe("", first)] if problem.spec.parameters else [],
            template=first,
        )

    def configure(self, settings: Settings) -> Settings:
        tuning = {**self.tuning, **settings.tuning}
        return replace(settings, draws=settings.draws * self.length, **tuning).with_default_chains(self.chains)

    @property
    def fits(self) -> int:
        return sum(int(np.prod(case.problem.shape)) for case in self.cases)


def middle(problem: Problem) -> tuple[int, ...]:
    """The index of the fit that stands for a grid."""
    return tuple(length // 2 for length in problem.shape)


def middle_fit(problem: Problem) -> Problem:
    return problem[middle(problem)] if problem.shape else problem
