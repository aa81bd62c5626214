"""The part of a NUTS backend that does not depend on the framework."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from math import prod
from typing import ClassVar, NamedTuple

import numpy as np

from crossbayes.codegen.program import Program, program_for
from crossbayes.errors import FitError, InputError, UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.functions import largest
from crossbayes.results.draws import SampledPosterior
from crossbayes.system.terminal import progress_bar
from crossbayes.system.threads import in_threads

MAX_ENUMERATED = 2000
MAX_STORED_VALUES = 500_000_000
_STUCK = (
    "a chain never moved, so there is no result: the log density or its gradient may not be finite there, "
    "or the warm-up was too short"
)


class Start(NamedTuple):
    """What one chain begins from."""

    data: Mapping[str, Array]
    seed: int
    """63 bits."""


class Chain(NamedTuple):
    values: dict[str, Array]
    """The parameters and choices, each of shape (draw, *plates)."""
    diverging: Array
    steps: Array
    """The leapfrog steps of each draw."""


class Sampler(ABC):
    tabulates: ClassVar[bool] = False
    """Whether the framework wants each choice's likelihood as a table, having no discrete variables of its own."""
    largest_count: ClassVar[int] = 2**63 - 1

    @abstractmethod
    def run_chain(self, program: Program, start: Start, settings: Settings) -> Chain:
        """Called from several threads at once. Raises `FitError` where the chain gives no result."""

    def run_chains(self, program: Program, starts: Sequence[Start], settings: Settings) -> Iterator[Chain | FitError]:
        def attempt(start: Start) -> Chain | FitError:
            try:
                return self.run_chain(program, start, settings)
            except FitError as error:
                return error

        return in_threads(attempt, starts, settings.jobs)

    def program(self, problem: Problem, settings: Settings) -> Program:
        if settings.discrete == "marginalise":
            return program_for(problem.differentiable(settings.discrete))
        for site in problem.lowered.discretes:
            low, high = site.scalar.support
            if not problem.holds(largest(high) - low < MAX_ENUMERATED):
                raise UnsupportedError(
                    f"enumerate handles up to {MAX_ENUMERATED:,} values, and {site.name} has more; use marginalise"
                )
        return program_for(problem.differentiable(settings.discrete), tabulate=self.tabulates)

    def bound(self, problem: Problem, settings: Settings) -> tuple[Program, dict[str, Array]]:
        """The program of a single fit, and its data."""
        if problem.shape:
            raise InputError("this needs a single fit, not a grid")
        program = self.program(problem, settings)
        return program, self._data(program, problem.evaluator)

    def _data(self, program: Program, fit: Evaluator) -> dict[str, Array]:
        for item in program.inputs:
            if item.kind == "count" and (count := fit(item.source).max()) > self.largest_count:
                raise UnsupportedError(
                    f"{item.name} holds {count:,.0f}, and this backend counts only to {self.largest_count:,}"
                )
        return program.bind(fit)

    def solve(self, problem: Problem, settings: Settings, *, progress: bool = False) -> SampledPosterior:
        program, chains = self.program(problem, settings), settings.chains or 4
        leading = (*problem.shape, chains, settings.draws)
        latent = [*(site.leaf for site in program.parameters), *(choice.variable for choice in program.choices)]
        shapes = {leaf.attr: leading + problem.shape_of(leaf) for leaf in latent}
        if (stored := sum(map(prod, shapes.values()))) > MAX_STORED_VALUES:
            raise InputError(f"these draws would hold {stored:,} numbers, past the limit of {MAX_STORED_VALUES:,}")
        values = {name: np.full(shape, np.nan) for name, shape in shapes.items()}
        posterior = SampledPosterior(problem, settings, values, np.zeros(leading, bool))
        posterior.steps = steps = np.zeros(leading, np.int32)

        seeds = problem.seeds(settings.seed, f"{settings.backend} {settings.discrete}")
        starts = [
            Start(data, int(word >> 1))
            for data, seed in zip(map(partial(self._data, program), problem.fits), seeds, strict=True)
            for word in seed.generate_state(chains, np.uint64)
        ]
        with progress_bar(len(starts), "chains", show=progress) as advance:
            for index, chain in zip(np.ndindex(leading[:-1]), self.run_chains(program, starts, settings), strict=True):
                advance(1)
                if isinstance(chain, FitError) or _never_moved(chain, program):
                    posterior.failures[index[:-1]] = str(chain) if isinstance(chain, FitError) else _STUCK
                    continue
                posterior.diverging[index], steps[index] = chain.diverging, chain.steps
                for name, draws in values.items():
                    draws[index] = chain.values[name]
        for index, reason in posterior.failures.items():
            if not index:
                raise FitError(reason)
            for draws in values.values():
                draws[index] = np.nan
        return posterior


def _never_moved(chain: Chain, program: Program) -> bool:
    drawn = (chain.values[site.name] for site in program.parameters)
    return all(len(draws) > 1 and (draws == draws[0]).all() for draws in drawn)
