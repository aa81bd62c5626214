"""The Poisson mixed model of how many hidden types people guess, fitted and run forwards."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from crossbayes.errors import InputError
from crossbayes.fitting import installed_sampler, solve
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.inference.simulation import simulate
from crossbayes.language import HalfNormal, Model, Normal, Poisson, Spec
from crossbayes.math import exp
from crossbayes.models.bags.design import Design, paper_design, read_design
from crossbayes.models.bags.study.guesses import SIMULATED, Guesses, Participant
from crossbayes.models.bags.study.people import hidden_guessed
from crossbayes.reading import Source
from crossbayes.reporting.table import Table
from crossbayes.results.draws import SampledPosterior

"""In the order that they stand in for `exact`, which cannot integrate an effect for every guess."""
MAX_SIMULATED = 100_000


@cache
def mixed_spec() -> Spec:
    """A participant effect and a bag-within-participant effect stand in for the paper's `(bag | participant)`."""
    m = Model("guesses")
    participant_sd = m.sample("participant_sd", HalfNormal(scale=2))
    bag_sd = m.sample("bag_sd", HalfNormal(scale=2))
    with m.plate("condition") as conditions:
        level = m.sample("level", Normal(loc=0, scale=3))
    with m.plate("participant") as participants:
        tendency = m.sample("tendency", Normal(loc=0, scale=1))
    with m.plate("guess"):
        group, person = m.data("group", indexes=conditions), m.data("person", indexes=participants)
        whim = m.sample("whim", Normal(loc=0, scale=1))
        m.observe("hidden", Poisson(rate=exp(level[group] + participant_sd * tendency[person] + bag_sd * whim)))
    return m.build()


class MixedFit(NamedTuple):
    table: Table
    """On the log scale: each condition's difference from the first, then the first's level and the two spreads."""
    posterior: SampledPosterior

    @property
    def flags(self) -> str:
        """Which limits on convergence the fit broke, or "" if none."""
        return str(self.posterior.diagnostics.flags)


def fit_mixed(guesses: Guesses, settings: Settings | None = None, *, progress: bool = False) -> MixedFit:
    """Fit guesses that `screen` has kept. Under `exact`, the first installed sampler runs it."""
    data, conditions = _data(guesses)
    spec = mixed_spec()
    problem = Problem(spec, data, labels={"condition": conditions})
    posterior = solve(problem, _on_a_sampler(settings or Settings.load()), progress=progress, warn=False)
    assert isinstance(posterior, SampledPosterior)
    level, reference = spec["level"], conditions[0]
    terms = {f"{name} - {reference}": level[place] - level[0] for place, name in enumerate(conditions) if place}
    contrasts = len(terms)
    terms |= {f"level in {reference}": level[0], "participant_sd": spec["participant_sd"], "bag_sd": spec["bag_sd"]}
    rows = []
    for place, (name, term) in enumerate(terms.items()):
        mean, sd = float(posterior.mean(term)), float(posterior.sd(term))
        low, high = posterior.quantile(term, [0.025, 0.975])
        tests = {"z": mean / sd if sd else np.nan, "p_positive": float(posterior.mean(term > 0))}
        rows.append(
            {"term": name, "mean": mean, "sd": sd, "low": low, "high": high}
            | (tests if place < contrasts else dict.fromkeys(tests, np.nan))
            | {"ess": float(posterior.ess(term)), "rhat": float(posterior.rhat(term))}
            | {"backend": posterior.settings.backend}
        )
    return MixedFit(Table.from_rows(rows), posterior)


def simulate_guesses(
    participants: int = 45,
    design: "Source | Design | None" = None,
    *,
    effect: float = 0.7,
    level: float = -0.7,
    participant_sd: float = 0.8,
    bag_sd: float = 0.4,
    seed: int = 0,
) -> Guesses:
    """Draw `participants` a condition from the mixed model. Every condition but the first has `effect` added."""
    design = paper_design() if design is None else read_design(design)
    if not 1 <= participants <= MAX_SIMULATED:
        raise InputError(f"simulate 1 to {MAX_SIMULATED:,} participants a condition, not {participants:,}")
    if not all(abs(value) <= 5 for value in (effect, level, participant_sd, bag_sd)):
        raise InputError("a simulated effect is on the log scale, and must be between -5 and 5")
    members = [(name, bags.spectra.types) for name, bags in design.conditions.items() for _ in range(participants)]
    people = [
        Participant(f"{SIMULATED}-{number}", condition, shown.astype(float))
        for number, (condition, shown) in enumerate(members, start=1)
    ]
    data, conditions = _data(Guesses(design, tuple(people)))
    levels = level + effect * (np.arange(len(conditions)) > 0)
    truth = {"level": levels, "participant_sd": participant_sd, "bag_sd": bag_sd}
    hidden = simulate(mixed_spec(), data, seed, fixed=truth).data["hidden"]
    each = np.split(hidden, np.cumsum([len(person.guesses) for person in people])[:-1])
    return Guesses(design, tuple(p._replace(guesses=p.guesses + extra) for p, extra in zip(people, each, strict=True)))


def _data(guesses: Guesses) -> tuple[dict[str, Any], list[str]]:
    """The spec's data, and the conditions that have any participants."""
    conditions = [name for name in guesses.design.conditions if len(guesses.of(name))]
    rows = [(group, row) for group, name in enumerate(conditions) for row in hidden_guessed(guesses, name)]
    entries = [(group, person, value) for person, (group, row) in enumerate(rows) for value in row[np.isfinite(row)]]
    if not entries:
        raise InputError("there are no guesses to fit")
    return dict(zip(("group", "person", "hidden"), np.array(entries).T, strict=True)), conditions


def _on_a_sampler(settings: Settings) -> Settings:
    if settings.backend != "exact":
        return settings
    return replace(settings, backend=installed_sampler("the mixed model runs on a sampler"))
