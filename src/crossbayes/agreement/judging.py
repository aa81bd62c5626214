"""A verdict on draws that were made elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from crossbayes.agreement.decision import decide
from crossbayes.agreement.evidence import compare_pair, divergences, draws_of, fit_on
from crossbayes.agreement.modes import missed_mode
from crossbayes.agreement.outside import Draws, from_written, read_written
from crossbayes.agreement.report import Finding, Report
from crossbayes.agreement.rounding import Rounding
from crossbayes.agreement.showcase import Showcase, for_showing
from crossbayes.agreement.suite import reference_for
from crossbayes.agreement.verdicts import Judgement, cause_of
from crossbayes.agreement.workload import EXACT, Case, select_targets
from crossbayes.errors import SetupError
from crossbayes.fitting import with_cutoffs
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.results.draws import SampledPosterior
from crossbayes.results.posterior import Posterior

_REFERENCE_DRAWS = 5000
_NOTICEABLE_STEP, _COARSE_STEP = 0.05, 1
"""Between the numbers that draws were rounded to, in posterior SDs."""


def against(problem: Problem, draws: Draws, settings: Settings | None = None, *, title: str = "") -> Report:
    """Judge draws made elsewhere against the exact posterior.

    Where there is none, they are compared with a long run on the backend of `settings`, or on an installed sampler.
    """
    problem, settings = with_cutoffs(problem), settings or Settings.load()
    report = Report(title=title or f"the model {problem.spec.name}", settings=None)
    given, diverging = read_written(draws, problem, report.notes)
    theirs, subject = from_written(problem, given, diverging), "the draws"
    chains, length = theirs.diverging.shape
    names = list(given)
    report.notes.append(f"Read {chains} chain{'s' * (chains > 1)} of {length:,} draws of {', '.join(names)}.")
    absent = [site.name for site in problem.spec.discretes if site.name not in theirs.values]
    report.unchecked += [f"{name}, of which there are no draws" for name in absent]
    roundings = {site.shown_name: Rounding.of(given[site.shown_name]) for site in problem.spec.parameters}
    written, unreliable = _rounded(theirs, names, roundings), ""

    # The exact posterior knows a constrained variable by its coordinates, which are not what was rounded.
    is_blurred = any(site.stands_for and roundings[site.shown_name] != Rounding() for site in problem.spec.parameters)
    if not is_blurred and (reference := reference_for(Case("", problem), report, settings.seed, roundings)):
        name, ours, evidence = str(EXACT), reference.exact, reference.compare(written, only_given=True)
    else:
        name, ours = _long_run(problem, settings, report)
        subject = f"{subject} and {name}"
        evidence = compare_pair(written, _rounded(ours, names, roundings), only_given=True)
        if mode := missed_mode(ours, ours.settings.seed, report.unchecked):
            unreliable = f"{name} misses {mode}, so it is no reference"
        elif divergent := divergences(ours.diverging):
            unreliable = f"{name} is no reference, since {divergent}"

    judgement, coarse = decide(evidence), _note_rounding(ours, roundings, report)
    if unreliable or (coarse and judgement.verdict != "disagree"):
        judgement = Judgement(verdict="inconclusive", reason=unreliable or coarse)
    report.showcase = Showcase("", {"the draws": theirs, name: for_showing(ours)}, names)
    report.findings.append(Finding("posterior", subject, judgement))
    return report


def _long_run(problem: Problem, settings: Settings, report: Report) -> tuple[str, SampledPosterior]:
    """On the backend of `settings`, or else on the first sampler that works."""
    errors = []
    for target in select_targets(None if settings.backend == EXACT.backend else settings.backend, settings.discrete):
        report.settings = replace(target.configure(settings), chains=4, draws=max(settings.draws, _REFERENCE_DRAWS))
        try:
            return str(target), draws_of(fit_on(problem, report.settings))
        except Exception as error:
            errors.append(f"{target} gave none, because {cause_of(error)}")
            report.notes.append(f"Draws are needed to compare with, and {errors[-1]}")
    raise SetupError(f"draws are needed to compare with, and {errors[0] if errors else 'there is no sampler'}")


def _rounded(posterior: SampledPosterior, names: Sequence[str], roundings: Mapping[str, Rounding]) -> SampledPosterior:
    values = {name: roundings.get(name, Rounding())(posterior.draws(name)) for name in names}
    return from_written(posterior.problem, values, posterior.diverging)


def _note_rounding(reference: Posterior, roundings: Mapping[str, Rounding], report: Report) -> str:
    """Returns why the draws are too coarse to show agreement, if they are."""
    coarse = ""
    for name, rounding in roundings.items():
        if rounding == Rounding():
            continue
        low, centre, high = reference.quantile(name, [0.16, 0.5, 0.84]).reshape(3, -1)
        steps, spreads = rounding.step(centre), (high - low) / 2
        spreads = np.where(spreads > 0, spreads, np.inf)  # such as the diagonal of a correlation matrix
        worst = np.argmax(steps / spreads)
        if steps[worst] > _NOTICEABLE_STEP * spreads[worst]:
            text = (
                f"{reference.element_names(name)[worst]} was rounded to {rounding.describe(centre[worst])}, "
                f"in steps of {steps[worst]:.2g} where its SD is about {spreads[worst]:.2g}"
            )
            report.notes.append(f"The reference is rounded like the draws: {text}.")
            if steps[worst] > _COARSE_STEP * spreads[worst]:
                coarse = coarse or f"{text}; write more digits, unless the chains are stuck"
    return coarse
