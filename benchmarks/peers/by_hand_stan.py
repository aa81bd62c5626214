"""The bag model written by hand in Stan. It is built as our programs are: with --O1, by the same compiler."""

import logging
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cmdstanpy import CmdStanModel

from benchmarks.peers.common import DRAWS, WARMUP, answer, last_bag, prepare
from crossbayes.backends.stan.scratch import scratch_file
from crossbayes.backends.stan.toolchain import executable
from crossbayes.codegen.data_file import data_file

SOURCE = Path(__file__).with_name("bags.stan").read_text()


def stan_data(fit):
    data = prepare(fit)
    return data | {"n_bags": len(fit.bags), "n_counts": len(data["counts"]), "max_types": fit.max_types}


class Plain:
    """`CmdStanModel.sample` for each fit, on one core."""

    def __init__(self, cores):
        logging.getLogger("cmdstanpy").disabled = True
        self.model = CmdStanModel(exe_file=executable(SOURCE))

    def run(self, fits):
        return answer(*zip(*map(self._fit, range(len(fits)), fits), strict=True))

    def _fit(self, seed, fit):
        options = {"chains": 1, "iter_warmup": WARMUP, "iter_sampling": DRAWS, "show_progress": False}
        with TemporaryDirectory() as folder:
            result = self.model.sample(stan_data(fit), seed=seed, output_dir=folder, **options)
            return last_bag(fit, result.stan_variable("alpha")), result.method_variables()["n_leapfrog__"].mean()


class Expert:
    """A thread for each core.

    It has every option of our own runner: the executable is run without cmdstanpy, on the same scratch files.
    """

    def __init__(self, cores):
        self.cores, self.program = cores, executable(SOURCE)

    def run(self, fits):
        with ThreadPoolExecutor(self.cores) as pool:
            return answer(*zip(*pool.map(self._fit, range(len(fits)), fits), strict=True))

    def _fit(self, seed, fit):
        text = data_file({name: np.asarray(value) for name, value in stan_data(fit).items()})
        with scratch_file(".json", text) as data, scratch_file(".csv") as output:
            method = ["random", f"seed={seed}", "sample", f"num_warmup={WARMUP}", f"num_samples={DRAWS}"]
            command = [self.program, *method, "data", f"file={data.path}", "output", f"file={output.path}"]
            subprocess.run(
                command, pass_fds=[data.file.fileno(), output.file.fileno()], capture_output=True, check=True
            )
            output.file.seek(0)
            header, *rows = (line for line in output.file if not line.startswith("#"))
        columns = [header.strip().split(",").index(name) for name in ("alpha", "n_leapfrog__")]
        alpha, steps = np.loadtxt(rows, delimiter=",", usecols=columns, unpack=True)
        return last_bag(fit, alpha), steps.mean()
