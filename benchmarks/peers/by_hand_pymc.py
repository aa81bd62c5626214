"""The bag model written by hand in PyMC."""

import logging
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import nutpie
import pyarrow
import pymc as pm
import pytensor.tensor as pt
from threadpoolctl import threadpool_limits

from benchmarks.peers.common import DRAWS, WARMUP, answer, last_bag, prepare

_compiled = None


def build(data):
    with pm.Model(check_bounds=False) as model:
        data = {name: pm.Data(name, value) for name, value in data.items()}
        alpha = pm.Gamma("alpha", alpha=data["shape"], beta=data["rate"])
        total = alpha * pt.arange(1, data["log_weights"].shape[1] + 1)
        logits = data["log_weights"] + pt.gammaln(total) - pt.gammaln(total + data["tokens"][:, None])
        within = (pt.gammaln(alpha + data["counts"]) - pt.gammaln(alpha)).sum()
        pm.Potential("likelihood", pt.logsumexp(logits, axis=1).sum() + within)
    return model


class Plain:
    """`pm.sample` for each fit, on one core."""

    def __init__(self, cores):
        logging.getLogger("pymc").disabled = True

    def run(self, fits):
        options = {"tune": WARMUP, "chains": 1, "cores": 1, "progressbar": False, "compute_convergence_checks": False}
        traces = (
            pm.sample(DRAWS, model=build(prepare(fit)), random_seed=seed, **options) for seed, fit in enumerate(fits)
        )
        return answer(
            [last_bag(fit, trace.posterior["alpha"].values[0]) for fit, trace in zip(fits, traces, strict=True)]
        )


class Expert:
    """nutpie's `with_data`, compiled once in each of one process for each core.

    It has every option of our own runner: no checks of bounds, one BLAS thread, and nutpie's raw trace.
    """

    def __init__(self, cores):
        self.cores = cores

    def prepare_for(self, fits):
        context = get_context("spawn")
        ready = context.Barrier(self.cores)
        self.pool = ProcessPoolExecutor(self.cores, context, initializer=_compile, initargs=(fits[0], ready))
        list(self.pool.map(int, range(self.cores)))

    def run(self, fits):
        return answer(*zip(*self.pool.map(_fit, range(len(fits)), fits), strict=True))

    def close(self):
        self.pool.shutdown()


def _compile(fit, ready):
    global _compiled
    _compiled = nutpie.compile_pymc_model(build(prepare(fit)))
    threadpool_limits(1, "blas")
    ready.wait()


def _fit(seed, fit):
    model = _compiled.with_data(**prepare(fit))
    trace = nutpie.sample(
        model, chains=1, tune=WARMUP, draws=DRAWS, seed=seed + 1, progress_bar=False, return_raw_trace=True
    )
    (draws,), (statistics,) = trace.get_arrow_trace()
    alpha, steps = (np.asarray(pyarrow.array(column)[-DRAWS:]) for column in (draws["alpha"], statistics["n_steps"]))
    return last_bag(fit, alpha), steps.mean()
