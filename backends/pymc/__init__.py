"""The PyMC backend, which samples with nutpie."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from crossbayes.backend import Density, Emitted
from crossbayes.backends.pymc.emitting import with_quantities
from crossbayes.backends.pymc.graphs import Graphs
from crossbayes.backends.pymc.plain import FAMILIES, plain_program
from crossbayes.backends.pymc.runner import require_warmup, run_nuts, using_pytensor
from crossbayes.backends.pymc.source import source
from crossbayes.codegen.data_file import data_file
from crossbayes.codegen.plain.data import plain_model
from crossbayes.codegen.program import Program
from crossbayes.errors import FitError as FitError
from crossbayes.errors import UnsupportedError as UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.expr import Expr
from crossbayes.sampler import Chain, Sampler, Start

_graphs: dict[str, Graphs] = {}


class PyMC(Sampler):
    largest_count = 2**31 - 1  # `pm.Data` stores whole numbers in 32 bits, and wraps larger ones round
    has_dense_metric = False  # nutpie's low-rank metric diverged twice as often on a hidden Markov model

    def run_chain(self, program: Program, start: Start, settings: Settings) -> Chain:
        require_warmup(settings)
        with using_pytensor:
            graphs = graphs_for(program, start.data)
            model = graphs.sampler(start.data)
        if start.point:
            flat = np.concatenate([start.point.free[site.name].ravel() for site in program.parameters])
            model = replace(model, initial_point_func=lambda _seed: flat)
        sizes, names = program.sizes(start.data), program.identifiers
        shapes = {names[site.name]: tuple(sizes[axis] for axis in site.plates) for site in program.parameters}
        chain = run_nuts(model, start.seed, settings, shapes)
        values = {site.name: chain.values[names[site.name]] for site in program.parameters}
        if program.choices:
            with using_pytensor:
                tables = _at_each(graphs.conditionals, list(values.values()), graphs.arguments(start.data))
                values |= _draw_choices(program, tables, start)
        return chain._replace(values=values)

    def log_density(self, problem: Problem, settings: Settings, points: Mapping[str, Array]) -> Density:
        program, data = self.bound(problem, settings)
        names = [site.name for site in program.parameters]
        with using_pytensor:
            graphs = graphs_for(program, data)
            rows = _at_each(graphs.log_density, [points[name] for name in names], graphs.arguments(data))
            value, *gradients = map(np.array, zip(*rows, strict=True))
        return Density(value, dict(zip(names, gradients, strict=True)))

    def emit(self, problem: Problem, settings: Settings) -> Emitted:
        program, data = self.bound_to_keep(problem, settings)
        text, data = with_quantities(problem, program, data)
        return Emitted(text, data_file(data), ".py")

    def emit_plain(self, problem: Problem) -> Emitted:
        return Emitted(*plain_program(plain_model(problem, FAMILIES)), ".py")

    def native(self, problem: Problem, settings: Settings) -> Any:
        with using_pytensor:
            return Graphs(*self.bound_to_keep(problem, settings), stock=True).model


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
