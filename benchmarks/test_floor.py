"""The least that a sweep can cost on each sampler: the same chains and table, on a prior with no likelihood."""

import pytest

from benchmarks.test_sweep import BACKENDS, FITS, SIDE_BY_SIDE
from crossbayes import Settings
from crossbayes.language import Gamma, Model
from crossbayes.sweeps import Run, Sweep


@pytest.mark.full
@pytest.mark.parametrize("backend", BACKENDS)
def test_floor(benchmark, results, backend):
    m = Model("prior")
    m.sample("alpha", Gamma(shape=m.data("shape") + m.data("run"), rate=m.data("rate")))
    runs = [Run({}, {"run": number}) for number in range(1, 29)]
    sweep = Sweep(m.build(), runs, {"shape": SIDE_BY_SIDE.shapes, "rate": SIDE_BY_SIDE.rates}, {"alpha_mean": "alpha"})
    table = benchmark.pedantic(sweep.run, [Settings(backend=backend)], warmup_rounds=1, rounds=1)
    assert not any(table["error"])
    seconds = benchmark.stats.stats.min * FITS / len(table)
    results["floor"].append({"backend": backend, "fits": len(table), "seconds_for_1750": seconds})
