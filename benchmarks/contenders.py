"""Everything that is timed on a sweep. Each contender runs in a process of its own, so that none warms another."""

import time
from dataclasses import dataclass
from importlib import import_module
from itertools import product
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.peers.common import Answer, Fit
from crossbayes import Problem, Settings
from crossbayes.backend import load_backend
from crossbayes.benchmark.isolation import peak_mb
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


class Timed(NamedTuple):
    start_seconds: float
    """To import and compile."""
    seconds: list[float]
    """For each round, from data preparation to the finished table."""
    answer: Answer | None
    peak_mb: float
    """Of the process, or of a worker that it keeps. Compilers and CmdStan are left out."""


def timed_rounds(contender, workload, rounds):
    """Call it in a process of its own."""
    began = time.perf_counter()
    runner, run = _started(contender, workload)
    start_seconds, seconds, answer = time.perf_counter() - began, [], None
    for _ in range(rounds):
        began = time.perf_counter()
        answer = run()
        seconds.append(time.perf_counter() - began)
    peak = max(map(peak_mb, ["self", *(child.pid for child in psutil.Process().children())]))
    if hasattr(runner, "close"):
        runner.close()
    return Timed(start_seconds, seconds, answer, peak)


def _started(contender, workload):
    if contender.method in ("expert", "plain"):
        peer = getattr(import_module(f"benchmarks.peers.by_hand_{contender.backend}"), contender.method.title())(CORES)
        if hasattr(peer, "prepare_for"):
            peer.prepare_for(workload.fits)
        else:
            peer.run(workload.fits[:1])
        return peer, one_blas_thread()(lambda: peer.run(workload.fits))
    ours, grid = _Crossbayes(contender), workload.grid
    # The values of lambda decide the shapes of the arrays, which is all that compiling depends on.
    lambdas = grid.lambdas if contender == ("numpyro", "marginalise") else grid.lambdas[:1]
    one_each = Grid(lambdas=lambdas, shapes=grid.shapes[:1], rates=grid.rates[:1], max_types=grid.max_types)
    ours.run(Workload(workload.design, one_each))
    return ours, lambda: ours.run(workload)
