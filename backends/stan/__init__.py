"""The Stan backend.

cmdstanpy builds each program. Chains then run the executable directly, because
`CmdStanModel.sample` spends about as long in Python as a small model spends sampling.
"""

import json
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from crossbayes.backend import Density, Emitted
from crossbayes.backends.stan.scratch import Scratch, scratch_file
from crossbayes.backends.stan.source import lengths, source
from crossbayes.backends.stan.toolchain import executable
from crossbayes.codegen.data_file import data_file
from crossbayes.codegen.program import Program
from crossbayes.errors import FitError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.expr import Expr
from crossbayes.sampler import Chain, Sampler, Start

_METRICS = {"diagonal": "diag_e", "dense": "dense_e"}
_STATISTICS = {"lp": "lp__", "energy": "energy__", "step_size": "stepsize__", "acceptance_rate": "accept_stat__"}


class Stan(Sampler):
    tabulates = True
    largest_count = 2**31 - 1

    def run_chain(self, program: Program, start: Start, settings: Settings) -> Chain:
        # CmdStan's seed has 31 bits. Its chain id takes more of ours, so that a large sweep repeats no stream.
        stream = [f"id={1 + (start.seed >> 31) % 2**20}", "random", f"seed={start.seed % 2**31}"]
        method = ["sample", f"num_warmup={settings.warmup}", f"num_samples={settings.draws}"]
        method += ["adapt", f"engaged={int(settings.warmup > 0)}", f"delta={settings.target_accept}"]
        method += ["algorithm=hmc", "engine=nuts", f"max_depth={settings.max_tree_depth}"]
        method += [f"metric={_METRICS[settings.metric]}"]
        with ExitStack() as stack:
            given = []
            if start.point:
                point = {program.identifiers[name]: value for name, value in start.point.values.items()}
                given.append(stack.enter_context(scratch_file(".json", data_file(point))))
            names, table = _run(program, start.data, [*stream, *method, *(f"init={x.path}" for x in given)], *given)
        if len(table) < settings.draws:
            raise FitError("CmdStan did not write all of its draws; is the disk full?")
        stems, sizes = np.array([name.split(".")[0] for name in names]), program.sizes(start.data)
        latent = [*(site.leaf for site in program.parameters), *(choice.variable for choice in program.choices)]
        values = {leaf.attr: _shaped(table[:, stems == program.identifiers[leaf.attr]], leaf, sizes) for leaf in latent}
        statistics = {name: table[:, names.index(column)] for name, column in _STATISTICS.items()}
        return Chain(
            values, table[:, names.index("divergent__")] > 0, table[:, names.index("n_leapfrog__")], statistics
        )

    def log_density(self, problem: Problem, settings: Settings, points: Mapping[str, Array]) -> Density:
        program, data = self.bound(problem, settings)
        # Unconstrained, a matrix is listed by columns and an array by rows.
        blocks = [
            points[site.name].swapaxes(1, 2) if len(site.plates) == 2 else points[site.name]
            for site in program.parameters
        ]
        rows = np.hstack([block.reshape(len(block), -1) for block in blocks])
        executable(source(program))  # where Stan cannot run, that is the error to give
        with scratch_file(".json", json.dumps({"params_r": rows.tolist()})) as given:
            _, table = _run(program, data, ["log_prob", f"unconstrained_params={given.path}", "jacobian=1"], given)
        parts = np.split(table[:, 1:], np.cumsum([block[0].size for block in blocks])[:-1], axis=1)
        gradient = {
            site.name: part.reshape(block.shape).swapaxes(1, 2) if len(site.plates) == 2 else part.reshape(block.shape)
            for site, part, block in zip(program.parameters, parts, blocks, strict=True)
        }
        return Density(table[:, 0], gradient)

    def emit(self, problem: Problem, settings: Settings) -> Emitted:
        program, data = self.bound(problem, settings)
        return Emitted(source(program), data_file(_stan_data(program, data)), ".stan")

    def native(self, problem: Problem, settings: Settings) -> tuple[Any, dict[str, Array]]:
        from cmdstanpy import CmdStanModel

        program, data = self.bound(problem, settings)
        return CmdStanModel(exe_file=executable(source(program))), _stan_data(program, data)


def _stan_data(program: Program, data: Mapping[str, Array]) -> dict[str, Array]:
    sizes = program.sizes(data)
    from_one = {item.name: data[item.name] + 1 for item in program.inputs if item.kind == "index"}
    return {name: np.array(sizes[axis]) for axis, name in lengths(program).items()} | dict(data) | from_one


def _run(program: Program, data: Mapping[str, Array], arguments: list[str], *more: Scratch) -> tuple[list[str], Array]:
    """The names and values of the columns that CmdStan writes."""
    built = executable(source(program))
    with scratch_file(".json", data_file(_stan_data(program, data))) as given, scratch_file(".csv") as output:
        files = ["data", f"file={given.path}", "output", f"file={output.path}", "sig_figs=17"]
        # Its progress goes to a pipe, so that it stops by itself if this process is killed.
        result = subprocess.run(
            [built, *arguments, *files],
            pass_fds=[each.file.fileno() for each in (given, output, *more)],
            capture_output=True,
            text=True,
            check=False,
        )
        output.file.seek(0)
        lines = [line for line in output.file if line.endswith("\n") and not line.startswith("#")]
    if result.returncode or len(lines) < 2:
        reason = next(reversed(result.stderr.strip().splitlines()), f"exit status {result.returncode}")
        raise FitError(f"CmdStan failed: {reason.strip()}")
    return lines[0].strip().split(","), np.loadtxt(lines[1:], delimiter=",", ndmin=2)


def _shaped(columns: Array, leaf: Expr, sizes: Mapping[Any, int]) -> Array:
    """CmdStan writes the first index fastest."""
    return columns.reshape(len(columns), *(sizes[axis] for axis in leaf.axes), order="F")
