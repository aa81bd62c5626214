"""Everything that is timed on a sweep. Each contender runs in a process of its own, so that none warms another."""

import os
import time
from dataclasses import dataclass
from importlib import import_module
from itertools import product
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.memory import peak_mb
from benchmarks.peers.common import Answer, Fit
from crossbayes import Problem, Settings
from crossbayes.backend import load_backend
from crossbayes.models.bags.spec import bag_spec
from crossbayes.models.bags.sweep import Grid, sweep, trials
from crossbayes.results.draws import SampledPosterior
from crossbayes.system.threads import one_blas_thread

CORES = Settings().jobs


@dataclass(frozen=True)
class Workload:
    design: object
    grid: Grid

    @property
    def fits(self):
        return [
            Fit([trial.counts.counts_of(bag).tolist() for bag in range(len(trial.counts))], *prior, self.grid.max_types)
            for trial in trials(self.design)
            for prior in product(*self.grid.inputs.values())
        ]

    @property
    def problems(self):
        data = ({"counts": trial.counts, "max_types": self.grid.max_types} for trial in trials(self.design))
        return [Problem(bag_spec(), each, self.grid.inputs) for each in data]


class Contender(NamedTuple):
    backend: str
    method: str
    """A discrete mode of crossbayes, or "expert" or "plain" for the hand-written peers."""

    def __str__(self):
        return f"{self.backend}-{self.method}"


class _Crossbayes:
    """`sweep`, as a user calls it. The backend is watched, so that the draws that were timed can be judged."""

    def __init__(self, contender):
        self.settings = Settings(backend=contender.backend, discrete=contender.method)
        backend, self.kept = load_backend(contender.backend), {}
        solve = backend.solve

        def watched(problem, settings):
            posterior = solve(problem, settings)
            if isinstance(posterior, SampledPosterior):
                draws = posterior.values["alpha"].reshape(-1, 1, settings.draws)
                steps = posterior.steps.mean(axis=-1).ravel()
                self.kept |= {alpha.mean(): (alpha, each) for alpha, each in zip(draws, steps, strict=True)}
            return posterior

        backend.solve = watched

    def run(self, workload):
        self.kept.clear()
        table = sweep(workload.design, workload.grid, self.settings)
        if not self.kept:
            return Answer({}, table["p_hidden"], table["k_mean"], np.full(len(table), np.nan))
        # Batches finish in any order, so each row finds its draws by their mean.
        means = np.array(sorted(self.kept))
        nearest = means[np.searchsorted(means, table["alpha_mean"] * (1 - 1e-13))]
        draws, steps = zip(*(self.kept[mean] for mean in nearest), strict=True)
        return Answer({"alpha": np.stack(draws)}, table["p_hidden"], table["k_mean"], table["ess"], np.array(steps))


_runner = None


def start(contender, workload, cache):
    """In the contender's process: the seconds to import and compile, with `cache`, if given, as the only cache."""
    global _runner
    if cache:
        os.environ |= {"CROSSBAYES_CACHE": str(cache), "PYTENSOR_FLAGS": f"base_compiledir={cache / 'pytensor'}"}
    began = time.perf_counter()
    if contender.method in ("expert", "plain"):
        peer = getattr(import_module(f"benchmarks.peers.by_hand_{contender.backend}"), contender.method.title())(CORES)
        if hasattr(peer, "prepare_for"):
            peer.prepare_for(workload.fits)
        else:
            peer.run(workload.fits[:1])
        _runner = peer, one_blas_thread()(lambda: peer.run(workload.fits))
    else:
        ours, grid = _Crossbayes(contender), workload.grid
        # The values of lambda decide the shapes of the arrays, which is all that compiling depends on.
        lambdas = grid.lambdas if contender == ("numpyro", "marginalise") else grid.lambdas[:1]
        one_each = Grid(lambdas=lambdas, shapes=grid.shapes[:1], rates=grid.rates[:1], max_types=grid.max_types)
        ours.run(Workload(workload.design, one_each))
        _runner = ours, lambda: ours.run(workload)
    return time.perf_counter() - began


def run():
    """From data preparation to the finished table. Returns the seconds taken, and the answer."""
    began = time.perf_counter()
    answer = _runner[1]()
    return time.perf_counter() - began, answer


def finish():
    """The peak memory in MB of this process, or of a worker that it keeps. Compilers and CmdStan are left out."""
    workers = [child.pid for child in psutil.Process().children()]
    peak = max(map(peak_mb, ["self", *workers]))
    if hasattr(_runner[0], "close"):
        _runner[0].close()
    return peak
