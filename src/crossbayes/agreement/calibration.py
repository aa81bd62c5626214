"""Simulation-based calibration (Talts et al., 2018; Modrák et al., 2023).

Data are simulated from the spec as it was written, with no compiler pass, and then fitted. If the fit is right, the
rank of the truth among the draws is uniform. So this can catch a mistake that every backend shares.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from crossbayes.agreement.bands import Bands
from crossbayes.agreement.evidence import draws_of, fit_on
from crossbayes.agreement.verdicts import LEVEL, Judgement, cause_of
from crossbayes.backend import load_backend
from crossbayes.errors import InputError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.inference.simulation import simulate_sites
from crossbayes.inference.tasks import run_tasks
from crossbayes.ir.arrays import Array
from crossbayes.ir.expr import Expr
from crossbayes.ir.functions import spread
from crossbayes.ir.spec import Spec
from crossbayes.results.cutoffs import fit_with_cutoffs, without_cutoffs
from crossbayes.results.diagnostics import ess_bulk
from crossbayes.results.draws import SampledPosterior
from crossbayes.results.limits import shown_name
from crossbayes.system.terminal import progress_bar

KEPT = 49
"""The draws that each truth is ranked among, spread evenly over the chains so as to be nearly independent."""
FEWEST_SIMULATIONS, MOST_SIMULATIONS = 20, 100_000

_BATCH = 5
_TOLERATED_TROUBLE = 0.1


class _Ranked(NamedTuple):
    ranks: dict[str, int]
    trouble: str = ""


@dataclass(frozen=True)
class Calibration:
    ranks: Mapping[str, Array]
    """For each test quantity, the rank of the truth in each simulation, from 0 to `KEPT`."""
    level: float = LEVEL
    doubt: str = ""
    """Why the ranks need not be uniform even if the backend is right."""

    @cached_property
    def bands(self) -> Bands:
        return Bands(len(next(iter(self.ranks.values()))), KEPT + 1)

    @cached_property
    def limits(self) -> tuple[Array, Array]:
        """One band holds the ECDFs of all the quantities, with probability 1 - `level`."""
        return self.bands.limits(self.level / len(self.ranks))

    @cached_property
    def judgement(self) -> Judgement:
        if self.doubt:
            return Judgement(verdict="inconclusive", reason=self.doubt)
        bands = self.bands
        p, name = min((bands.p_value(ranks) * len(self.ranks), name) for name, ranks in self.ranks.items())
        gaps = bands.ecdf(self.ranks[name]) / bands.count - bands.expected
        return Judgement(
            verdict="disagree" if p < self.level else "agree",
            fit=f"{bands.count:,} simulations",
            quantity=f"{name} ranks",
            error=float(gaps[abs(gaps).argmax()]),
            p=min(p, 1.0),
            detectable_shared=bands.detectable_shift(self.limits),
        )


def calibrate(
    template: Problem,
    settings: Settings | None = None,
    *,
    simulations: int = 200,
    level: float = LEVEL,
    scheduler: str | None = None,
    progress: bool = False,
) -> Calibration:
    """Simulate data with the priors and sizes of `template`, and fit each set on the backend of `settings`."""
    settings = (settings or Settings.load()).with_default_chains(1)
    check_simulations(simulations)
    if template.shape:
        raise InputError("calibration needs a single fit, not a grid")
    load_backend(settings.backend)  # one that is not installed is an error, and no verdict
    if obstacle := obstacle_to_calibration(template.spec):
        return Calibration({}, level, f"it was not run, because {obstacle}")
    if settings.backend == "exact":  # its draws are independent
        settings = replace(settings, chains=1, draws=KEPT)
    elif (settings.chains or 1) * settings.draws < KEPT:
        return Calibration({}, level, f"each fit needs at least {KEPT} draws")

    template = without_cutoffs(template)  # each data set needs its own
    batches = [range(first, min(first + _BATCH, simulations)) for first in range(0, simulations, _BATCH)]
    results: list[_Ranked] = []
    with progress_bar(simulations, "simulations", show=progress) as advance:
        for batch in run_tasks(partial(_rank_batch, template, replace(settings, jobs=1)), batches, settings, scheduler):
            results += batch
            advance(len(batch))

    # Leaving out a simulation for what its data are like, whatever the truth was, keeps the others uniform.
    ranked = [result.ranks for result in results if result.ranks]
    troubles = [result.trouble for result in results if result.trouble]
    doubt = ""
    if len(troubles) > _TOLERATED_TROUBLE * simulations:
        doubt = f"{troubles[0]} ({len(troubles)} of {simulations} simulations have trouble)"
    names = ranked[0] if ranked else ()
    return Calibration({name: np.array([ranks[name] for ranks in ranked]) for name in names}, level, doubt)


def obstacle_to_calibration(spec: Spec) -> str:
    """Why data cannot be simulated from the priors, or "" if they can."""
    flat = (
        f"{site.shown_name} has a flat prior, which cannot be simulated"
        for site in spec.parameters
        if not site.scalar.is_proper
    )
    factors = (f"the factor {factor.name} cannot be simulated" for factor in spec.factors)
    return next(chain(flat, factors), "")


def check_simulations(count: int) -> None:
    if not FEWEST_SIMULATIONS <= count <= MOST_SIMULATIONS:
        raise InputError(f"calibration takes {FEWEST_SIMULATIONS} to {MOST_SIMULATIONS:,} simulations, not {count:,}")


def _rank_batch(template: Problem, settings: Settings, numbers: range) -> list[_Ranked]:
    return [_rank(template, settings, np.random.default_rng([settings.seed, number])) for number in numbers]


def _rank(template: Problem, settings: Settings, rng: np.random.Generator) -> _Ranked:
    truth, data = simulate_sites(template.written, template.data, rng)
    settings = replace(settings, seed=int(rng.integers(2**63)))  # equal data must not get equal draws
    try:
        problem = template.with_data(data)
        posterior = draws_of(fit_with_cutoffs(problem, lambda each: fit_on(each, settings), few_sizes=True))
    except Exception as error:  # however a backend fails, the other simulations go on
        return _Ranked({}, cause_of(error))

    # The truth goes first in one chain with the draws, so that the same arithmetic gives both their quantities.
    values = {}
    for name, true in truth.items():
        draws = posterior.draws(name).reshape(-1, *true.shape)
        kept = np.linspace(0, len(draws) - 1, KEPT).round().astype(int)
        values[name] = np.concatenate([true[None], draws[kept]])[None]
    quantities = _test_quantities(SampledPosterior(posterior.problem, settings, values))
    ranks = {
        name: int((x[1:] < x[0]).sum() + rng.integers((x[1:] == x[0]).sum() + 1)) for name, x in quantities.items()
    }
    if settings.backend == "exact":
        return _Ranked(ranks)
    ess = min(ess_bulk(np.moveaxis(x, (0, 1), (-2, -1))).min() for x in posterior.values.values())
    return _Ranked(ranks, "" if ess >= KEPT else f"the ESS is {ess:.0f}")


def _test_quantities(posterior: SampledPosterior) -> dict[str, Array]:
    """Each variable (in a plate, the first member and the total), and the log-likelihood."""
    problem, quantities = posterior.problem, {}
    for name, draws in posterior.values.items():
        members, shown = draws.reshape(KEPT + 1, -1), shown_name(problem.spec, name)
        label = name if shown == name else f"{shown} (unconstrained)"
        if members.shape[1] == 1:
            quantities[label] = members[:, 0]
        else:
            quantities |= {f"first {label}": members[:, 0], f"total {label}": members.sum(axis=1)}
    spec = problem.lowered
    factors = (*(site.as_factor() for site in spec.sites if site.observed), *spec.factors)
    parts: list[Expr] = [spread(factor.log_density, factor.plates) for factor in factors]
    total = sum((posterior.draws(part).reshape(KEPT + 1, -1).sum(axis=1) for part in parts), np.zeros(KEPT + 1))
    return quantities | {"log-likelihood": total}
