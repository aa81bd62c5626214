"""The PyMC backend, which samples with nutpie."""

import ctypes
import threading
from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
import nutpie
import pyarrow

from crossbayes.backend import Density, Emitted
from crossbayes.backends.pymc.callbacks import Callbacks
from crossbayes.backends.pymc.graphs import Graphs
from crossbayes.backends.pymc.source import source
from crossbayes.compiler.program import Program
from crossbayes.compiler.python_source import data_file
from crossbayes.errors import FitError
from crossbayes.language.expr import Expr
from crossbayes.problem import Problem
from crossbayes.sampler import Chain, Sampler, Start
from crossbayes.settings import Settings
from crossbayes.special import Array

_compiled: dict[str, Callbacks] = {}
_compiling = threading.Lock()


class PyMC(Sampler):
    largest_count = 2**31 - 1  # `pm.Data` stores whole numbers in 32 bits, and wraps larger ones round

    def run_chain(self, program: Program, start: Start, settings: Settings) -> Chain:
        with _compiling:
            callbacks = callbacks_for(program, start.data)
            model, conditionals = callbacks.for_nutpie(start.data), program.choices and callbacks.graphs.conditionals
        try:
            trace = nutpie.sample(
                model,
                chains=1,
                tune=settings.warmup,
                draws=settings.draws,
                seed=start.seed,
                progress_bar=False,
                return_raw_trace=True,
            )
        except RuntimeError as error:
            raise FitError(f"nutpie failed: {str(error).splitlines()[0]}") from error
        (table,), (statistics,) = trace.get_arrow_trace()
        if table.num_rows < settings.warmup + settings.draws:  # nutpie swallows Ctrl-C, and returns what it has
            raise KeyboardInterrupt
        points = np.array(pyarrow.array(table["point"])[-settings.draws :].flatten()).reshape(settings.draws, -1)
        values = _by_parameter(program, start.data, points)
        if conditionals:
            arguments = callbacks.arguments(start.data)
            values |= _draw_choices(program, (conditionals(point, *arguments) for point in points), start)
        columns = (pyarrow.array(statistics[name])[-settings.draws :] for name in ("diverging", "n_steps"))
        return Chain(values, *map(np.asarray, columns))

    def log_density(self, problem: Problem, settings: Settings, points: Mapping[str, Array]) -> Density:
        program, data = self.bound(problem, settings)
        with _compiling:
            callbacks = callbacks_for(program, data)
            function = callbacks.log_density
        rows = np.hstack([points[site.name].reshape(len(points[site.name]), -1) for site in program.parameters])
        values, gradients = np.full((len(rows), 1), np.nan), np.full(rows.shape, np.nan)
        table, _kept_alive = callbacks.table(data)
        call = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * 4)(function.address)
        for arrays in zip(np.ascontiguousarray(rows, float), gradients, values, strict=True):
            call(rows.shape[1], *(array.ctypes.data for array in (*arrays, table)))
        return Density(values[:, 0], _by_parameter(program, data, gradients))

    def emit(self, problem: Problem, settings: Settings) -> Emitted:
        program, data = self.bound(problem, settings)
        return Emitted(source(program), data_file(data), ".py")

    def native(self, problem: Problem, settings: Settings) -> Any:
        return Graphs(*self.bound(problem, settings), stock=True).model


def callbacks_for(program: Program, data: Mapping[str, Array]) -> Callbacks:
    """Only the number of parameters and of categories is compiled in."""
    sizes = program.sizes(data)
    static = [*(axis for site in program.parameters for axis in site.plates), *(each.axis for each in program.choices)]
    identity = f"{source(program)}{[sizes[axis] for axis in static]}"
    if identity not in _compiled:
        _compiled[identity] = Callbacks(program, data, identity)
    return _compiled[identity]


def _by_parameter(program: Program, data: Mapping[str, Array], points: Array) -> dict[str, Array]:
    sizes = program.sizes(data)
    shapes = {site.name: [sizes[axis] for axis in site.plates] for site in program.parameters}
    parts = np.split(points, np.cumsum([prod(shape) for shape in shapes.values()])[:-1], axis=1)
    return {name: part.reshape(len(points), *shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


def _draw_choices(program: Program, tables: Any, start: Start) -> dict[str, Array]:
    rng = np.random.default_rng(start.seed)

    def draw(logits: Array, first: Expr) -> Array:
        cumulative = np.exp(logits - logits.max(axis=0)).cumsum(axis=0)
        index = (cumulative[:-1] <= rng.random(logits.shape[1:]) * cumulative[-1]).sum(axis=0)
        return np.asarray(index + (first.attr if first.op == "const" else start.data[first.attr]))

    drawn = [
        [draw(logits, choice.first) for logits, choice in zip(row, program.choices, strict=True)] for row in tables
    ]
    return {
        choice.variable.attr: np.array(column)
        for choice, column in zip(program.choices, zip(*drawn, strict=True), strict=True)
    }
