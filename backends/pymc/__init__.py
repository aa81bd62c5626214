"""The PyMC backend, which samples with nutpie."""

import inspect
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import nutpie
import pyarrow

from crossbayes.backend import Density, Emitted
from crossbayes.backends.pymc.graphs import Graphs
from crossbayes.backends.pymc.source import source
from crossbayes.codegen.data_file import data_file
from crossbayes.codegen.program import Program
from crossbayes.errors import FitError, UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.expr import Expr
from crossbayes.sampler import Chain, Sampler, Start

_graphs: dict[str, Graphs] = {}
_using_pytensor = threading.Lock()
"""Its flags and its compiled functions serve one thread at a time. Sampling needs neither."""
_STATISTICS = {"lp": "logp", "energy": "energy", "step_size": "step_size", "acceptance_rate": "mean_tree_accept"}


class PyMC(Sampler):
    largest_count = 2**31 - 1  # `pm.Data` stores whole numbers in 32 bits, and wraps larger ones round

    def run_chain(self, program: Program, start: Start, settings: Settings) -> Chain:
        if not settings.warmup:
            raise UnsupportedError("nutpie cannot sample without a warm-up; raise warmup, or use numpyro or stan")
        with _using_pytensor:
            graphs = graphs_for(program, start.data)
            model = graphs.sampler(start.data)
        if start.point:
            flat = np.concatenate([start.point.free[site.name].ravel() for site in program.parameters])
            model = replace(model, initial_point_func=lambda _seed: flat)
        try:
            trace = nutpie.sample(
                model,
                chains=1,
                tune=settings.warmup,
                draws=settings.draws,
                seed=start.seed,
                progress_bar=False,
                return_raw_trace=True,
                target_accept=settings.target_accept,
                maxdepth=settings.max_tree_depth,
                **(_dense_metric() if settings.metric == "dense" else {}),
            )
        except RuntimeError as error:
            raise FitError(f"nutpie failed: {str(error).splitlines()[0]}") from error
        (table,), (statistics,) = trace.get_arrow_trace()
        if table.num_rows < settings.warmup + settings.draws:  # nutpie swallows Ctrl-C, and returns what it has
            raise KeyboardInterrupt
        sizes, values = program.sizes(start.data), {}
        for site in program.parameters:
            column = pyarrow.array(table[program.identifiers[site.name]])[-settings.draws :]
            shape = [sizes[axis] for axis in site.plates]
            values[site.name] = np.array(column.flatten() if shape else column).reshape(settings.draws, *shape)
        if program.choices:
            with _using_pytensor:
                tables = _at_each(graphs.conditionals, list(values.values()), graphs.arguments(start.data))
                values |= _draw_choices(program, tables, start)

        def kept(name: str) -> Array:
            return np.asarray(pyarrow.array(statistics[name])[-settings.draws :])

        return Chain(values, kept("diverging"), kept("n_steps"), {name: kept(own) for name, own in _STATISTICS.items()})

    def log_density(self, problem: Problem, settings: Settings, points: Mapping[str, Array]) -> Density:
        program, data = self.bound(problem, settings)
        names = [site.name for site in program.parameters]
        with _using_pytensor:
            graphs = graphs_for(program, data)
            rows = _at_each(graphs.log_density, [points[name] for name in names], graphs.arguments(data))
            value, *gradients = map(np.array, zip(*rows, strict=True))
        return Density(value, dict(zip(names, gradients, strict=True)))

    def emit(self, problem: Problem, settings: Settings) -> Emitted:
        program, data = self.bound(problem, settings)
        return Emitted(source(program), data_file(data), ".py")

    def native(self, problem: Problem, settings: Settings) -> Any:
        with _using_pytensor:
            return Graphs(*self.bound(problem, settings), stock=True).model


def _dense_metric() -> dict[str, Any]:
    """nutpie corrects a diagonal metric along each eigenvector that is past a cutoff. At 1, that is all of them."""
    is_recent = "adaptation" in inspect.signature(nutpie.sample).parameters
    low_rank: dict[str, Any] = {"adaptation": "low_rank"} if is_recent else {"low_rank_modified_mass_matrix": True}
    return low_rank | {"mass_matrix_eigval_cutoff": 1 + 1e-6}


def graphs_for(program: Program, data: Mapping[str, Array]) -> Graphs:
    """Only the number of parameters and of categories is compiled in."""
    sizes = program.sizes(data)
    static = [*(axis for site in program.parameters for axis in site.plates), *(each.axis for each in program.choices)]
    identity = f"{source(program)}{[sizes[axis] for axis in static]}"
    if identity not in _graphs:
        _graphs[identity] = Graphs(program, data)
    return _graphs[identity]


def _at_each(function: Any, parameters: list[Array], data: list[Array]) -> Iterator[list[Array]]:
    """Call a compiled function at each point. `parameters` each have the shape (point, *plates)."""
    for point in zip(*parameters, strict=True):
        yield function(*(np.array(value, float, order="C") for value in point), *data)


def _draw_choices(program: Program, tables: Any, start: Start) -> dict[str, Array]:
    rng = np.random.default_rng(start.seed)

    def draw(logits: Array, first: Expr) -> Array:
        cumulative = np.exp(logits - logits.max(axis=0)).cumsum(axis=0)
        index = (cumulative[:-1] <= rng.random(logits.shape[1:]) * cumulative[-1]).sum(axis=0)
        return np.asarray(index + (first.attr if first.op is ops.CONST else start.data[first.attr]))

    drawn = [
        [draw(logits, choice.first) for logits, choice in zip(row, program.choices, strict=True)] for row in tables
    ]
    return {
        choice.variable.attr: np.array(column)
        for choice, column in zip(program.choices, zip(*drawn, strict=True), strict=True)
    }
