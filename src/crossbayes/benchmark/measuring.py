"""What is timed, and how. All of it runs in the program's own process."""

import pickle
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from math import ceil
from typing import Any, NamedTuple

from crossbayes.backend import load_backend
from crossbayes.benchmark.isolation import cpu_seconds, peak_mb, time_limit
from crossbayes.errors import FitError, SetupError, UnsupportedError
from crossbayes.inference.loading import load_spec
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.programs import Inputs, Samples, load_program

_COMPILE_FOR_ANY_LENGTH = ("stan", "pymc")
"""So a short chain does for compiling. NumPyro compiles the number of draws in."""
_SHORT = 20


class Run(NamedTuple):
    """One fit, once compiled."""

    seconds: float
    cpu_seconds: float
    samples: Samples


class Measured(NamedTuple):
    compile_seconds: float
    """With the import of the framework."""
    peak_mb: float
    """Up to the end of the first fit."""
    runs: list[Run]
    """One for each seed."""


def measure_spec(
    model: str | bytes, data: Mapping[str, Any], settings: Settings, seeds: int, limit: float | None
) -> Measured:
    """Each fit is timed from binding the data to holding the draws of every parameter.

    `model` is `file.py:name`, or a pickled spec. It is loaded anew for each fit, since passes are cached by spec.
    """

    def fit(settings: Settings) -> Run:
        spec = load_spec(model) if isinstance(model, str) else pickle.loads(model)
        return _timed(lambda: load_program(Problem(spec, data)).sample(settings))

    began = time.perf_counter()
    try:
        load_backend(settings.backend)
    except SetupError as error:
        if isinstance(error.__cause__, ModuleNotFoundError):
            raise UnsupportedError(str(error)) from None
        raise
    importing = time.perf_counter() - began
    if is_short := settings.backend in _COMPILE_FOR_ANY_LENGTH:
        with suppress(FitError):  # so short a chain may not move
            fit(replace(settings, chains=1, warmup=_SHORT, draws=_SHORT))
    else:
        fit(replace(settings, chains=1))
    first = time.perf_counter() - began
    peak, runs = _for_each_seed(fit, settings, seeds, limit)
    if settings.backend == "exact":  # it compiles nothing, and its first fit only warmed the process
        return Measured(importing, peak, runs)
    one_chain = min(run.seconds for run in runs) / ceil((settings.chains or 4) / settings.jobs)
    return Measured(first if is_short else max(first - one_chain, 0), peak, runs)


def measure_peer(
    reference: str, inputs: Inputs, wanted: Collection[str], settings: Settings, seeds: int, limit: float | None
) -> Measured:
    """Only sampling is timed. The draws that are kept are those of its parameters, and of the names `wanted`."""
    began = time.perf_counter()
    program = load_program(reference, inputs)
    program.compile(settings)
    compile_seconds, kept = time.perf_counter() - began, {*wanted, *program.parameters}

    def fit(settings: Settings) -> Run:
        run = _timed(lambda: program.sample(settings))
        values = {name: draws for name, draws in run.samples.values.items() if name in kept}
        return run._replace(samples=run.samples._replace(values=values))

    return Measured(compile_seconds, *_for_each_seed(fit, settings, seeds, limit))


def _for_each_seed(
    fit: Callable[[Settings], Run], settings: Settings, seeds: int, limit: float | None
) -> tuple[float, list[Run]]:
    runs, peaks = [], []
    for number in range(seeds):
        with time_limit(limit):
            runs.append(fit(replace(settings, seed=(settings.seed + number) % 2**63)))
        peaks.append(peak_mb())
    return peaks[0], runs  # later ones would count the draws that are being kept


def _timed(sample: Callable[[], Samples]) -> Run:
    began, cpu = time.perf_counter(), cpu_seconds()
    samples = sample()
    return Run(time.perf_counter() - began, cpu_seconds() - cpu, samples)
