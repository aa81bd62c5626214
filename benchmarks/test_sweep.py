"""The paper's sweep on every backend and mode, beside hand-written peers. docs/performance.md has the method."""

import shutil
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

from benchmarks.contenders import CORES, Contender, Workload, timed_rounds
from benchmarks.peers.common import DRAWS, WARMUP
from benchmarks.targets import record
from crossbayes import Settings, solve
from crossbayes.agreement import judge
from crossbayes.benchmark.isolation import cmdstan_is_built, empty_caches, in_own_process
from crossbayes.models.bags.counts import read_counts
from crossbayes.models.bags.design import Design, paper_design
from crossbayes.models.bags.sweep import PAPER_GRID, Grid
from crossbayes.results.draws import SampledPosterior

BACKENDS = ("numpyro", "stan", "pymc")
MINIMA = {"numpyro": 5, "stan": 2.5, "pymc": 4}
TARGETS = {"numpyro": 12, "stan": 5, "pymc": 8}
"""Times faster than the expert peer, in wall time and in ESS per second."""
JAGS_TARGET = 100
FITS = 1750

SIDE_BY_SIDE = Grid(lambdas=[0.05, 0.25], shapes=[1, 3, 5], rates=[1, 3, 5])
ONE_PRIOR = Grid(lambdas=[0.15], shapes=[3], rates=[3])
CONTENDERS = [
    Contender("exact", "marginalise"),
    *(Contender(backend, method) for backend in BACKENDS for method in ("marginalise", "expert", "enumerate", "plain")),
    Contender("jags", "expert"),
]


def grid_for(contender, full):
    if contender.method == "plain" or contender.backend == "jags":  # these would take hours in full
        return ONE_PRIOR
    if full or contender.backend == "exact":
        return PAPER_GRID
    return SIDE_BY_SIDE


def measure(benchmark, contender, workload, caches):
    """`caches` are the variables of `empty_caches`, or none to use the usual cache and leave the start untimed."""
    job = partial(timed_rounds, contender, workload, 21 if contender.backend == "exact" else 1)
    cold, rounds, answer, peak = benchmark.pedantic(in_own_process, [job, caches], rounds=1)
    seconds = float(np.median(rounds))

    problems, fits = workload.problems, len(answer.p_hidden)
    exact = [solve(problem, Settings()) for problem in problems]
    row = {
        "contender": str(contender),
        "fits": fits,
        "cold_seconds": cold if caches else None,
        "seconds": seconds,
        "peak_mb": peak,
    }
    for column, name in {"p_hidden": "p_hidden", "k_mean": "k"}.items():
        truth = np.concatenate([each.mean(name)[..., -1].ravel() for each in exact])
        row[f"{column}_error"] = float(np.abs(getattr(answer, column) - truth).max())
    if answer.draws:
        draws = answer.draws["alpha"].reshape(len(problems), *problems[0].shape, 1, DRAWS)
        verdict = judge(
            SampledPosterior(each, Settings(chains=1), {"alpha": x}) for each, x in zip(problems, draws, strict=True)
        )
        row |= {
            "ess_per_second": float(answer.ess.sum() / seconds),
            "verdict": verdict.verdict,
            "judgement": str(verdict),
        }
    if answer.steps is not None:
        cores = 1 if contender.method == "plain" else CORES
        row["gradient_microseconds"] = float(1e6 * seconds * cores / (answer.steps.sum() * (WARMUP + DRAWS)))
    benchmark.extra_info |= row
    return row


def counts_as_a_timing(row):
    assert row.get("verdict", "agree") == "agree", row["judgement"]


@pytest.mark.parametrize(
    "contender",
    [pytest.param(each, marks=[pytest.mark.full] * (each.method in ("enumerate", "plain"))) for each in CONTENDERS],
    ids=str,
)
def test_sweep(benchmark, contender, results, request):
    if contender.backend == "jags" and not shutil.which("jags"):
        pytest.skip("JAGS is not installed")
    full = request.config.getoption("--full")
    workload, is_cold = Workload(paper_design(), grid_for(contender, full)), full and contender.method != "plain"
    start = partial(timed_rounds, contender, workload, 0)
    if is_cold and contender.backend == "stan" and not cmdstan_is_built():
        in_own_process(start, {})
    with empty_caches() if is_cold else nullcontext({}) as caches:
        row = measure(benchmark, contender, workload, caches)
        if is_cold and contender.method == "marginalise":
            row["restart_seconds"] = in_own_process(start, caches).start_seconds
    row |= {"seconds_for_1750": row["seconds"] * FITS / row["fits"], "scaled_up": row["fits"] < FITS}
    results["sweep"].append(row)
    if contender.backend != "jags":  # it is timed regardless, with its error beside it
        counts_as_a_timing(row)
    assert row["peak_mb"] < 2000


def timed(results, name):
    rows = [row for row in results["sweep"] if row["contender"] == name]
    return rows[0] if rows else pytest.skip(f"{name} was not timed")


def test_target_for_exact(results):
    seconds = timed(results, "exact-marginalise")["seconds"]
    assert seconds < 0.020


@pytest.mark.parametrize("backend", BACKENDS)
def test_target_against_the_expert(results, backend):
    ours, peer = timed(results, f"{backend}-marginalise"), timed(results, f"{backend}-expert")
    times = min(peer["seconds"] / ours["seconds"], ours["ess_per_second"] / peer["ess_per_second"])
    record(results, f"the paper's sweep on {backend}, times the expert", times, TARGETS[backend])
    assert times >= MINIMA[backend]


@pytest.mark.parametrize("backend", BACKENDS)
def test_target_against_jags(results, backend):
    ours, jags = timed(results, f"{backend}-marginalise"), timed(results, "jags-expert")
    in_ess, in_time = (
        ours["ess_per_second"] / jags["ess_per_second"],
        jags["seconds_for_1750"] / ours["seconds_for_1750"],
    )
    record(results, f"the paper's sweep on {backend}, times JAGS in ESS a second", in_ess, JAGS_TARGET)
    record(results, f"the paper's sweep on {backend}, times JAGS in wall time", in_time, JAGS_TARGET)
    assert in_ess >= JAGS_TARGET


def random_design(bags, tokens):
    rng = np.random.default_rng(bags)
    counts = [
        rng.multinomial(rng.integers(*tokens), rng.dirichlet(np.full(rng.integers(4, 14), 0.6))) for _ in range(bags)
    ]
    return Design({"simulated": read_counts([bag[bag > 0].tolist() for bag in counts])})


OTHER_DESIGNS = {
    "6 bags of 8 to 24, up to 120 types": (6, (8, 24), 120),
    "10 bags of 20 to 50, up to 60 types": (10, (20, 50), 60),
    "5 bags of 200 to 400, up to 200 types": (5, (200, 400), 200),
}


@pytest.mark.full
@pytest.mark.parametrize("method", ["marginalise", "expert"])
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", OTHER_DESIGNS)
def test_another_design(benchmark, name, backend, method, results):
    bags, tokens, max_types = OTHER_DESIGNS[name]
    grid = Grid(lambdas=[0.12], shapes=[0.7, 2.5], rates=[0.5, 1.5, 4], max_types=max_types)
    row = measure(benchmark, Contender(backend, method), Workload(random_design(bags, tokens), grid), {})
    results["other designs"].append({"design": name, **row})
    counts_as_a_timing(row)
