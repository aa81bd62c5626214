"""The Stan backend. cmdstanpy builds each program, and chains then run the executable directly."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crossbayes.backend import Density, Emitted
from crossbayes.backends.stan import off_tape, precompute
from crossbayes.backends.stan.emitting import with_quantities
from crossbayes.backends.stan.plain import plain_program
from crossbayes.backends.stan.plain_vocabulary import FAMILIES
from crossbayes.backends.stan.runner import run, run_nuts
from crossbayes.backends.stan.scratch import scratch_file
from crossbayes.backends.stan.source import lengths, source
from crossbayes.backends.stan.toolchain import executable, find_toolchain, version_of
from crossbayes.codegen.data_file import data_file
from crossbayes.codegen.plain.data import plain_model
from crossbayes.codegen.program import Program
from crossbayes.compiler.pipeline import compiled
from crossbayes.errors import FitError as FitError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.expr import Expr as Expr
from crossbayes.ir.spec import Holds, Pass, Spec
from crossbayes.sampler import Chain, Sampler, Start


class Stan(Sampler):
    tabulates = True
    largest_count = 2**31 - 1

    def own_passes(self, spec: Spec, holds: Holds) -> tuple[Pass, ...]:
        return (precompute.precompute,) if compiled(spec, (precompute.is_worthwhile,), holds) else ()

    def run_chain(self, program: Program, start: Start, settings: Settings) -> Chain:
        point = start.point and data_file({program.identifiers[name]: x for name, x in start.point.values.items()})
        data, sizes = data_file(_stan_data(program, start.data)), program.sizes(start.data)
        output = run_nuts(_built(program), data, start.seed, settings, point)
        latent = [*(site.leaf for site in program.parameters), *(choice.variable for choice in program.choices)]
        shapes = {leaf.attr: tuple(sizes[axis] for axis in leaf.axes) for leaf in latent}
        return output.chain({name: output.variable(program.identifiers[name], shape) for name, shape in shapes.items()})

    def log_density(self, problem: Problem, settings: Settings, points: Mapping[str, Array]) -> Density:
        program, data = self.bound(problem, settings)
        # Unconstrained, a matrix is listed by columns and an array by rows.
        blocks = [
            points[site.name].swapaxes(1, 2) if len(site.plates) == 2 else points[site.name]
            for site in program.parameters
        ]
        rows = np.hstack([block.reshape(len(block), -1) for block in blocks])
        built = _built(program)  # where Stan cannot run, that is the error to give
        with scratch_file(".json", json.dumps({"params_r": rows.tolist()})) as given:
            method = ["log_prob", f"unconstrained_params={given.path}", "jacobian=1"]
            table = run(built, data_file(_stan_data(program, data)), method, given).checked().table
        parts = np.split(table[:, 1:], np.cumsum([block[0].size for block in blocks])[:-1], axis=1)
        gradient = {
            site.name: part.reshape(block.shape).swapaxes(1, 2) if len(site.plates) == 2 else part.reshape(block.shape)
            for site, part, block in zip(program.parameters, parts, blocks, strict=True)
        }
        return Density(table[:, 0], gradient)

    def emit(self, problem: Problem, settings: Settings) -> Emitted:
        program, data = self.bound_to_keep(problem, settings)
        text, data = with_quantities(problem, program, _stan_data(program, data))
        return Emitted(text, data_file(data), ".stan")

    def emit_plain(self, problem: Problem) -> Emitted:
        return Emitted(*plain_program(plain_model(problem, FAMILIES)), ".stan")

    def tools(self) -> dict[str, str]:
        if not executable.cache_info().currsize:  # looking for CmdStan could install it
            return {}
        return {"CmdStan": ".".join(map(str, version_of(find_toolchain().cmdstan)))}

    def native(self, problem: Problem, settings: Settings) -> tuple[Any, dict[str, Array]]:
        from cmdstanpy import CmdStanModel

        program, data = self.bound_to_keep(problem, settings)
        return CmdStanModel(exe_file=_built(program)), _stan_data(program, data)


def _built(program: Program) -> Path:
    """At O1, stanc would inline the precomputed function, and so put it back on the tape."""
    text = source(program)
    return executable(text, optimised=f" {off_tape.FUNCTION}(" not in text)


def _stan_data(program: Program, data: Mapping[str, Array]) -> dict[str, Array]:
    sizes = program.sizes(data)
    from_one = {item.name: data[item.name] + 1 for item in program.inputs if item.kind == "index"}
    return {name: np.array(sizes[axis]) for axis, name in lengths(program).items()} | dict(data) | from_one
