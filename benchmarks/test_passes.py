"""What each optimising pass is worth: a fit with that pass left out."""

import time

import numpy as np
import pytest

from benchmarks.families import specs
from benchmarks.families.simulated import FAMILIES, data_for
from crossbayes import Problem, Settings, solve
from crossbayes.compiler.pipeline import optimisations_for
from crossbayes.models.bags.spec import bag_spec
from crossbayes.models.corpus.catalogue import problem_of, select
from crossbayes.models.corpus.posteriordb import PosteriorDatabase
from tests.bags import SKEWED, bag_problem

OPTIMISATIONS = optimisations_for(bag_spec())

RNG = np.random.default_rng(0)
CASES = {
    "the paper's 7 bags": {"counts": SKEWED},
    "200 bags of 6 to 9": {"counts": [RNG.multinomial(n, RNG.dirichlet([0.5] * 9)) for n in RNG.integers(6, 10, 200)]},
    "8 bags of 100 or 200": {"counts": [RNG.multinomial(n, RNG.dirichlet([0.5] * 15)) for n in [100, 200] * 4]},
    "2 bags, k up to 20,000": {"counts": SKEWED[:2], "max_types": 20_000, "lambda": 0.002},
}
LEFT_OUT = {"none": (), **{each.__name__: (each,) for each in OPTIMISATIONS}, "all": OPTIMISATIONS}
SETTINGS = Settings(backend="numpyro", chains=1, jobs=1)


@pytest.mark.full
@pytest.mark.parametrize("left_out", LEFT_OUT)
@pytest.mark.parametrize("case", CASES)
def test_leaving_out(benchmark, results, case, left_out):
    passes = tuple(each for each in OPTIMISATIONS if each not in LEFT_OUT[left_out])
    problem, whole = bag_problem(**CASES[case], optimisations=passes), bag_problem(**CASES[case])
    if (
        LEFT_OUT[left_out]
        and problem.marginalised.factors[-1].log_density is whole.marginalised.factors[-1].log_density
    ):
        pytest.skip("the pass does not apply to these data")
    posterior = benchmark.pedantic(solve, (problem, SETTINGS), warmup_rounds=1, rounds=2)
    assert posterior.mean("alpha") == pytest.approx(
        solve(whole, Settings()).mean("alpha"), abs=5 * posterior.mcse("alpha")
    )
    results["passes"].append({"data": case, "left out": left_out, "milliseconds": 1e3 * benchmark.stats.stats.min})


GENERAL = [
    ("sufficient_statistics", "diamonds", "numpyro"),
    ("count_rows", "dogs", "numpyro"),
    ("split_rows", "capture", "numpyro"),
    ("log_odds", "capture", "numpyro"),
    ("matrix_products", "wells_data", "numpyro"),
    ("unroll", "butterfly", "numpyro"),
    ("forward", "hmm_drive_1", "numpyro"),
    ("linear_steps", "garch11", "numpyro"),
    ("precompute", "low_dim_gauss_mix", "stan"),
    ("logits", "wells_data", "numpyro"),
    ("integrate", "radon_mn", "numpyro"),
    ("centre", "seeds_data", "numpyro"),
    ("rotate", "kidiq", "numpyro"),
    ("metric", "hmm_drive_1", "numpyro"),
]


@pytest.mark.full
@pytest.mark.parametrize(("left_out", "posterior", "backend"), GENERAL)
def test_a_general_pass(results, real_data, left_out, posterior, backend):
    def fresh_problem():
        if posterior in FAMILIES:
            return Problem(getattr(specs, posterior)(), data_for(posterior))
        return problem_of(*select(posterior), PosteriorDatabase(real_data.parent / "posteriordb"))

    def ess_per_second(without, seed):
        problem, start = fresh_problem(), time.perf_counter()
        fit = solve(problem, Settings(backend=backend, without=without, seed=seed), warn=False)
        seconds = time.perf_counter() - start
        return fit.diagnostics.ess / seconds

    having, lacking = (np.median([ess_per_second(x, seed) for seed in range(4)][1:]) for x in ((), left_out))
    row = {"pass": left_out, "posterior": posterior, "backend": backend, "with": having, "without": lacking}
    results["general passes, in ESS a second"].append(row | {"worth": having / lacking})
    assert having > 0.8 * lacking
