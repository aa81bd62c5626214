"""The part of a NUTS backend that does not depend on the framework."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from math import prod
from typing import ClassVar, NamedTuple

import numpy as np

from crossbayes.codegen.program import Program, program_for
from crossbayes.compiler.logits import logits
from crossbayes.compiler.pipeline import compiled, name_of
from crossbayes.errors import FitError, InputError, UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.inference.reshaping import Reshaping
from crossbayes.inference.settings import BACKEND_PASSES, Settings
from crossbayes.inference.starts import Point, starting_point
from crossbayes.ir.arrays import Array
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.functions import largest
from crossbayes.ir.spec import Holds, Pass, Spec
from crossbayes.results.draws import SampledPosterior
from crossbayes.system.terminal import progress_bar
from crossbayes.system.threads import in_threads

MAX_ENUMERATED = 2000
MAX_STORED_VALUES = 500_000_000
MAX_DENSE = 2000
"""Parameters under a dense metric, whose every step costs their number squared."""
_STUCK = (
    "a chain never moved, so there is no result: the log density or its gradient may not be finite there, "
    "or the warm-up was too short"
)


class Start(NamedTuple):
    """What one chain begins from."""

    data: Mapping[str, Array]
    seed: int
    """63 bits."""
    point: Point | None = None
    """None leaves it to the framework, which starts within 2 of zero on the unconstrained scale."""


class Chain(NamedTuple):
    values: dict[str, Array]
    """The parameters and choices, each of shape (draw, *plates)."""
    diverging: Array
    steps: Array
    """The leapfrog steps of each draw."""
    statistics: Mapping[str, Array] = {}
    """Whatever else the sampler says of each draw, by ArviZ's names: `lp`, `energy`, `step_size`, `acceptance_rate`."""


class Sampler(ABC):
    tabulates: ClassVar[bool] = False
    """Whether the framework wants each choice's likelihood as a table, having no discrete variables of its own."""
    largest_count: ClassVar[int] = 2**63 - 1
    has_dense_metric: ClassVar[bool] = True
    """Whether its dense metric is reliable enough to be chosen unasked."""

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
        """In the spec's own parameters."""
        spec = problem.for_sampler(settings)
        return self._program(problem, settings, spec, spec)

    def own_passes(self, spec: Spec, holds: Holds) -> tuple[Pass, ...]:
        """Those that suit this framework and this spec. They run last, perhaps in other coordinates."""
        return () if spec.discretes else (logits,)

    def _program(self, problem: Problem, settings: Settings, unshaped: Spec, spec: Spec) -> Program:
        for site in spec.discretes:
            low, high = site.scalar.support
            if not problem.holds(largest(high) - low < MAX_ENUMERATED):
                raise UnsupportedError(
                    f"enumerate handles up to {MAX_ENUMERATED:,} values, and {site.name} has more; use marginalise"
                )
        passes = tuple(run for run in self.own_passes(unshaped, problem.holds) if name_of(run) not in settings.without)
        return program_for(compiled(spec, passes, problem.holds), tabulate=self.tabulates)

    def bound(self, problem: Problem, settings: Settings) -> tuple[Program, dict[str, Array]]:
        """The program of a single fit, and its data."""
        if problem.shape:
            raise InputError("this needs a single fit, not a grid")
        program = self.program(problem, settings)
        return program, self._data(program, problem.evaluator)

    def bound_to_keep(self, problem: Problem, settings: Settings) -> tuple[Program, dict[str, Array]]:
        """The same, for a person to read or to run in their own way. It does without the backend's own passes."""
        return self.bound(problem, replace(settings, without=(*settings.without, *BACKEND_PASSES)))

    def _data(self, program: Program, fit: Evaluator) -> dict[str, Array]:
        for item in program.inputs:
            if item.kind == "count" and (count := fit(item.source).max()) > self.largest_count:
                raise UnsupportedError(
                    f"{item.name} holds {count:,.0f}, and this backend counts only to {self.largest_count:,}"
                )
        return program.bind(fit)

    def solve(self, problem: Problem, settings: Settings, *, progress: bool = False) -> SampledPosterior:
        reshaping, chains = Reshaping(problem, settings, may_be_dense=self.has_dense_metric), settings.chains or 4
        program = self._program(problem, settings, reshaping.integrated, reshaping.spec)
        leading = (*problem.shape, chains, settings.draws)
        latent = [*(site.leaf for site in problem.spec.parameters), *(choice.variable for choice in program.choices)]
        shapes = {leaf.attr: leading + problem.shape_of(leaf) for leaf in latent}
        if (stored := sum(map(prod, shapes.values()))) > MAX_STORED_VALUES:
            raise InputError(f"these draws would hold {stored:,} numbers, past the limit of {MAX_STORED_VALUES:,}")
        dimensions = sum(prod(problem.shape_of(site.leaf)) for site in problem.spec.parameters)
        if settings.metric == "dense" and dimensions > MAX_DENSE:
            raise InputError(f"a dense metric takes up to {MAX_DENSE:,} parameters, not {dimensions:,}; use diagonal")
        values = {name: np.full(shape, np.nan) for name, shape in shapes.items()}
        used = replace(settings, metric=reshaping.settings.metric)
        posterior = SampledPosterior(problem, used, values, np.zeros(leading, bool))
        posterior.steps = steps = np.zeros(leading, np.int32)

        fits, starts = zip(*self._starts(problem, reshaping, program), strict=True)
        results = zip(fits, starts, self.run_chains(program, starts, reshaping.settings), strict=True)
        with progress_bar(len(starts), "chains", show=progress) as advance:
            for index, (fit, start, chain) in zip(np.ndindex(leading[:-1]), results, strict=True):
                advance(1)
                if isinstance(chain, FitError) or _never_moved(chain, program):
                    posterior.failures[index[:-1]] = str(chain) if isinstance(chain, FitError) else _STUCK
                    continue
                posterior.diverging[index], steps[index] = chain.diverging, chain.steps
                for name, column in chain.statistics.items():
                    if name not in posterior.statistics:
                        posterior.statistics[name] = np.full(leading, np.nan)
                    posterior.statistics[name][index] = column
                for name, draws in reshaping.restored(fit, chain.values, start.seed).items():
                    values[name][index] = draws
        for index, reason in posterior.failures.items():
            if not index:
                raise FitError(reason)
            for draws in values.values():
                draws[index] = np.nan
        return posterior

    def _starts(self, problem: Problem, reshaping: Reshaping, program: Program) -> Iterator[tuple[Evaluator, Start]]:
        settings = reshaping.settings
        seeds = problem.seeds(settings.seed, f"{settings.backend} {settings.discrete}")
        for fit, seed in zip(problem.fits, seeds, strict=True):
            words = seed.generate_state(settings.chains or 4, np.uint64)
            choices = [(each, self._data(program, each)) for each in reshaping.inputs(fit, int(words[0]))]
            for word, (inputs, data) in zip(words, cycle(choices)):
                point = starting_point(problem, fit, settings.start, int(word)) if settings.start else None
                yield inputs, Start(data, int(word >> 1), point)


def _never_moved(chain: Chain, program: Program) -> bool:
    drawn = (chain.values[site.name] for site in program.parameters)
    return all(len(draws) > 1 and (draws == draws[0]).all() for draws in drawn)
