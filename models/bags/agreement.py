"""The paper's runs, and other bags, as workloads for `crossbayes.agreement.agree`."""

from collections.abc import Sequence
from dataclasses import replace

from crossbayes.agreement import Case, Probe, Workload
from crossbayes.inference.problem import Problem
from crossbayes.models.bags.agreement_oracle import BagOracle
from crossbayes.models.bags.counts import Counts
from crossbayes.models.bags.richness.problems import bag_problem, sharing_for, stated_priors
from crossbayes.models.bags.spec import bag_spec
from crossbayes.models.bags.sweep import PAPER_GRID, paper_runs
from crossbayes.partitions.spectra import Spectra

SPREAD_PRIORS = ((0.05, 5, 1), (0.10, 1, 5), (0.20, 2, 4), (0.25, 3, 3), (0.15, 4, 2))
"""Lambda, shape and rate. Each of the grid's values appears once, and the paper's best prior is last."""

_SIMULATIONS = 100
_ORACLE_TERMS = 2000
_FLAT = 1e-6
"""A rate so low that the prior is small even where alpha is 1e6."""
_LARGE_BAGS = ([60_000, 25_000, 9000, 9000, 700, 40, 3, 1, 1], [*range(1, 61)], [2])


def paper_workload(*, full: bool = False) -> Workload:
    """The 14 runs under five priors or, if `full`, under all 125."""
    spread = [{name: [value] for name, value in zip(PAPER_GRID.inputs, prior, strict=True)} for prior in SPREAD_PRIORS]
    runs, grids = paper_runs(), [PAPER_GRID.inputs] if full else spread
    cases = [
        Case(
            f"{run.condition} {run.bag}",
            Problem(bag_spec(), {"counts": run.counts, "max_types": PAPER_GRID.max_types}, grid),
        )
        for run in runs
        for grid in grids
    ]
    bags = _listed(runs[-1].counts)
    probes = [
        bag_probe(cases[-1].name, bags, *SPREAD_PRIORS[-1]),
        bag_probe("a bag of one marble", [[1]], 0.05, 0.5, _FLAT),
        bag_probe("large bags", _LARGE_BAGS, 0.25, 1.5, _FLAT),
    ]
    return Workload(
        title=f"the paper's {len(runs)} runs under {'all its' if full else len(spread)} priors",
        cases=cases,
        probes=probes,
        template=bag_probe("", bags[:3], 0.05, 4, 2).problem,
        simulations=_SIMULATIONS,
        chains=1,
    )


def paper_workload_under(k_prior: str | None, alpha_prior: str | None, sharing: str | None = None) -> Workload:
    """The 14 runs under one prior, stated as `fit` takes it. What is left out is the paper's best."""
    on_k, on_alpha = stated_priors(k_prior, alpha_prior, "paper")
    cases = []
    for run in paper_runs():
        counts = Counts(tuple(map(str, range(1, len(run.counts) + 1))), run.counts)
        cases.append(
            Case(f"{run.condition} {run.bag}", bag_problem(counts, on_k, on_alpha, sharing_for(counts, sharing)))
        )
    title = f"the paper's {len(cases)} runs, with k ~ {on_k} and alpha ~ {on_alpha}"
    return replace(bag_workload(cases[-1].problem, title), cases=cases, simulations=_SIMULATIONS, chains=1)


def bag_workload(problem: Problem, title: str = "") -> Workload:
    """One of `fit`'s problems. The oracle checks its densities if it knows the priors, and the bags are few enough."""
    workload, data = Workload.of(problem, title), problem.data
    names = ("lambda", "shape", "rate", "max_types")
    if problem.spec["alpha"].axes or not set(names) <= set(data):
        return workload
    if len(data["counts"]) * data["max_types"] > _ORACLE_TERMS:
        return workload
    oracle = BagOracle(_listed(data["counts"]), data["lambda"], data["shape"], data["rate"], int(data["max_types"]))
    return replace(workload, probes=[Probe("", problem, oracle)])


def _listed(spectra: Spectra) -> list[list[int]]:
    return [spectra.counts_of(bag).tolist() for bag in range(len(spectra))]


def bag_probe(
    name: str, bags: Sequence[Sequence[int]], type_rate: float, shape: float, rate: float, max_types: int = 100
) -> Probe:
    data = {"counts": bags, "lambda": type_rate, "shape": shape, "rate": rate, "max_types": max_types}
    return Probe(name, Problem(bag_spec(), data), BagOracle(bags, type_rate, shape, rate, max_types))
