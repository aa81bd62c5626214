"""Running a CmdStan executable directly.

`CmdStanModel.sample` spends about as long in Python as a small model spends sampling.
"""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crossbayes.backends.stan.scratch import Scratch, scratch_file
from crossbayes.errors import FitError
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.sampler import Chain

_METRICS = {"diagonal": "diag_e", "dense": "dense_e"}
_STATISTICS = {"lp": "lp__", "energy": "energy__", "step_size": "stepsize__", "acceptance_rate": "accept_stat__"}
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
"""Or glibc hands each gradient's arrays back to the kernel, which can double its time."""


class Output(NamedTuple):
    """What CmdStan wrote, even if it then failed."""

    names: list[str]
    table: Array
    """Shape (row, name)."""
    status: int
    errors: str
    log: str = ""

    def checked(self) -> "Output":
        if self.status or not len(self.table):
            reason = next(reversed(self.errors.strip().splitlines()), f"exit status {self.status}")
            raise FitError(f"CmdStan failed: {reason.strip()}")
        return self

    def variable(self, name: str, shape: tuple[int, ...]) -> Array:
        """Shape (row, *shape). CmdStan writes the first index fastest."""
        columns = [place for place, column in enumerate(self.names) if column.partition(".")[0] == name]
        return self.table[:, columns].reshape(len(self.table), *shape, order="F")

    def chain(self, values: dict[str, Array]) -> Chain:
        """These values, with what the sampler says of each draw."""
        statistics = {name: self.variable(column, ()) for name, column in _STATISTICS.items()}
        return Chain(values, self.variable("divergent__", ()) > 0, self.variable("n_leapfrog__", ()), statistics)


def run(built: Path, data: str, arguments: list[str], *more: Scratch) -> Output:
    """Run an executable on the JSON text `data`. `more` are the scratch files that the arguments name."""
    with scratch_file(".json", data) as given, scratch_file(".csv") as output:
        files = ["data", f"file={given.path}", "output", f"file={output.path}", "sig_figs=17"]
        # Its progress goes to a pipe, so that it stops by itself if this process is killed.
        result = subprocess.run(
            [built, *arguments, *files],
            pass_fds=[each.file.fileno() for each in (given, output, *more)],
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
            env=_KEEP_MEMORY | dict(os.environ),
        )
        output.file.seek(0)
        lines = [line for line in output.file if line.endswith("\n") and line.strip() and not line.startswith("#")]
    names = lines[0].strip().split(",") if lines else []
    table = np.loadtxt(lines[1:], delimiter=",", ndmin=2) if len(lines) > 1 else np.empty((0, len(names)))
    return Output(names, table, result.returncode, result.stderr, result.stdout)


def stream(seed: int) -> list[str]:
    """CmdStan's seed has 31 bits. Its chain id takes more of ours, so that a large sweep repeats no stream."""
    return [f"id={1 + (seed >> 31) % 2**20}", "random", f"seed={seed % 2**31}"]


def run_nuts(built: Path, data: str, seed: int, settings: Settings, start: str | None = None) -> Output:
    """One chain. `start` is JSON text with the first values of some parameters."""
    method = ["sample", f"num_warmup={settings.warmup}", f"num_samples={settings.draws}"]
    method += ["adapt", f"engaged={int(settings.warmup > 0)}", f"delta={settings.target_accept}"]
    method += ["algorithm=hmc", "engine=nuts", f"max_depth={settings.max_tree_depth}"]
    method += [f"metric={_METRICS[settings.metric]}"]
    with ExitStack() as stack:
        given = [stack.enter_context(scratch_file(".json", start))] if start else []
        output = run(built, data, [*stream(seed), *method, *(f"init={x.path}" for x in given)], *given).checked()
    if len(output.table) < settings.draws:
        raise FitError("CmdStan did not write all of its draws; is the disk full?")
    return output
