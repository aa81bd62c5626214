"""The NumPyro backend."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from crossbayes.backend import Density, Emitted
from crossbayes.backends.numpyro.emitting import with_quantities
from crossbayes.backends.numpyro.executables import call
from crossbayes.backends.numpyro.nuts import Model, chain_function, density_function
from crossbayes.backends.numpyro.padding import masked, pad
from crossbayes.backends.numpyro.plain import FAMILIES, plain_program
from crossbayes.backends.numpyro.runner import Tuning, as_chain, compiled_chain
from crossbayes.backends.numpyro.source import source
from crossbayes.codegen.data_file import data_file
from crossbayes.codegen.plain.data import plain_model
from crossbayes.codegen.program import Program
from crossbayes.codegen.python_writer import execute
from crossbayes.errors import FitError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.sampler import Chain, Sampler, Start

_CHAINS_TOGETHER = 32


class NumPyro(Sampler):
    def __init__(self, *, vectorise: bool | None = None) -> None:
        """Vectorised chains wait for the deepest tree among them, which pays only on an accelerator."""
        self._vectorise = vectorise

    def run_chain(self, program: Program, start: Start, settings: Settings) -> Chain:
        return as_chain(*_run(program, settings, np.int64(start.seed), pad(program, start.data), _free(start)))

    def run_chains(self, program: Program, starts: Sequence[Start], settings: Settings) -> Iterator[Chain | FitError]:
        if not (jax.default_backend() != "cpu" if self._vectorise is None else self._vectorise):
            return super().run_chains(program, starts, settings)
        return _vectorised(program, starts, settings)

    def log_density(self, problem: Problem, settings: Settings, points: Mapping[str, Array]) -> Density:
        program, data = self.bound(problem, settings)
        text = source(masked(program)[0])
        return Density(
            *call(f"density {text}", lambda: density_function(_model(text)), dict(points), pad(program, data))
        )

    def emit(self, problem: Problem, settings: Settings) -> Emitted:
        program, data = self.bound_to_keep(problem, settings)
        text, data = with_quantities(problem, program, data)
        return Emitted(text, data_file(data), ".py")

    def emit_plain(self, problem: Problem) -> Emitted:
        return Emitted(*plain_program(plain_model(problem, FAMILIES)), ".py")

    def native(self, problem: Problem, settings: Settings) -> Callable[[], None]:
        """The caller runs this under their own JAX settings, and should enable float64."""
        program, data = self.bound_to_keep(problem, settings)
        model = _model(source(program))
        return lambda: model(jax.tree.map(jax.numpy.asarray, data))


@lru_cache(maxsize=256)
def _model(text: str) -> Model:
    model: Model = execute(text)["model"]
    return model


def _free(start: Start) -> dict[str, Array] | None:
    return start.point.free if start.point else None


def _run(program: Program, settings: Settings, seed: Any, data: Mapping[str, Array], point: Any) -> Any:
    program, tuning = masked(program)[0], Tuning.of(settings)
    make = partial(_make_chain, program, tuning, vectorised=bool(seed.ndim))
    size = np.inf if program.choices else sum(array.size for array in data.values())
    return compiled_chain(source(program), tuning, make, seed, data, point, size=size)(seed, data, point)


def _make_chain(program: Program, tuning: Tuning, *, vectorised: bool) -> Callable[..., Any]:
    chain = chain_function(_model(source(program)), program, tuning)
    return jax.vmap(chain) if vectorised else chain


def _vectorised(program: Program, starts: Sequence[Start], settings: Settings) -> Iterator[Chain | FitError]:
    padded = [pad(program, start.data) for start in starts]
    by_shape = defaultdict(list)
    for number, data in enumerate(padded):
        by_shape[tuple(array.shape for array in data.values())].append(number)
    results: dict[int, Chain | FitError] = {}
    for numbers in by_shape.values():
        for first in range(0, len(numbers), _CHAINS_TOGETHER):
            batch = np.resize(numbers[first : first + _CHAINS_TOGETHER], _CHAINS_TOGETHER)  # one shape, one compile
            data = {name: np.stack([padded[number][name] for number in batch]) for name in padded[0]}
            points = jax.tree.map(lambda *each: np.stack(each), *(_free(starts[number]) for number in batch))
            stacked = _run(program, settings, np.array([starts[number].seed for number in batch]), data, points)
            for row, number in enumerate(batch):
                try:
                    results[number] = as_chain(*jax.tree.map(partial(np.take, indices=row, axis=0), stacked))
                except FitError as error:
                    results[number] = error
    return (results[number] for number in range(len(starts)))
