"""What a study says about its tables, in the terminal and on the page alike."""

import textwrap
from typing import NamedTuple

from crossbayes.errors import SetupError
from crossbayes.models.bags.counts.record import plural
from crossbayes.models.bags.study.analysis import Analysis
from crossbayes.models.bags.study.claims import CLOSE, PAPER_MEAN_R, PAPER_R, SLIGHT
from crossbayes.models.bags.study.people import CREDIT
from crossbayes.reporting.table import Table
from crossbayes.system.terminal import printable

PAPER = 'Navarro (2013), "Finding hidden types: Inductive inference in long-tailed environments"'
_WIDTH = 110
_FOR_LOOK_UP = ("guesses", "grid", "trials")


class Section(NamedTuple):
    title: str
    text: str
    table: Table | None
    """None where it has no rows, or could not be worked out."""
    legend: tuple[str, ...] = ()


def title(study: Analysis) -> str:
    if study.screened is None:
        return "Hidden types: the paper, recomputed"
    return f"Hidden types: {'simulated participants' if study.simulated else 'your experiment'}"


def headline(study: Analysis) -> str:
    if study.screened is None:
        return f"{PAPER}. {_finding(study) if study.is_reproduction else 'Its responses, under your grid of priors.'}"
    label = "SIMULATED DATA, from no real person. " if study.simulated else ""
    return f"{label}The analysis uses {study.screened.kept.describe()}."


def _finding(study: Analysis) -> str:
    printed, capped = (each.exact for each in study.featured)
    does = "gives" if abs(printed.scores["r"] - PAPER_R) <= CLOSE else "does not give"
    return (
        f"The prior as printed {does} the published fit to people: r = {printed.scores['r']:.3f}, where the paper "
        f"reports {PAPER_R}, and p_hidden is never below {printed.table['p_hidden'].min():.2f}. With at most 20 types "
        f"in place of 100, r = {capped.scores['r']:.3f}. That cap is our conjecture."
    )


def provenance(study: Analysis) -> str:
    """What ran on which backend."""
    fits: dict[str, int] = {}
    for fit in study.grid_fits:
        fits[fit.backend] = fits.get(fit.backend, 0) + len(fit.fits)
    parts = [f"{count:,} fits of the grid on {backend}" for backend, count in fits.items()]
    parts.append(f"{len(study.featured) * len(study.cells):,} fits at the featured prior on {study.settings.backend}")
    if (mixed := section(study, "mixed")) and mixed.table:
        parts.append(f"the mixed model on {mixed.table['backend'][0]}")
    hint = " --whole-grid moves the main grids to the sampler too." * (
        "sampler" in study.names and not study.whole_grid
    )
    return f"Ran {'; '.join(parts)}.{hint}"


def section(study: Analysis, name: str) -> Section | None:
    """None if the study has no such table."""
    if name not in study.names:
        return None
    heading, text = _explanations(study)[name]
    try:
        table = study.table(name)
    except SetupError as error:
        return Section(heading, f"Not run: {error}", None)
    legend = [f"{fit.reading.name}: {fit.reading.basis}" for fit in study.grid_fits] if name == "readings" else []
    return Section(heading, text, table or None, tuple(legend))


def as_text(study: Analysis) -> str:
    def fill(text: str) -> str:
        return textwrap.fill(printable(text), _WIDTH, break_on_hyphens=False)

    blocks = [title(study), fill(headline(study))]
    for name in study.names:
        if name not in _FOR_LOOK_UP and (part := section(study, name)):
            # A section that did not run gives a command, which must stay on one line.
            text = fill(part.text) if part.table else part.text
            blocks.append("\n  ".join([f"== {part.title} (--table {name})\n{text}", *part.legend]))
            blocks += [str(part.table)] if part.table else []
    others = ", ".join(name for name in study.names if name in _FOR_LOOK_UP)
    return "\n\n".join(
        [*blocks, fill(f"{provenance(study)} Other tables: {others}. For the figures, add --report FILE.")]
    )


def _explanations(study: Analysis) -> dict[str, tuple[str, str]]:
    prior = "the paper's prior" if study.is_reproduction else "the likeliest prior"
    published = f" The paper reports r = {PAPER_R}, and a mean of {PAPER_MEAN_R}." * study.is_reproduction
    faults = len(study.screened.exclusions) if study.screened else 0
    return {
        "claims": (
            "What reproduces: the model",
            f"Pairs are skewed v uniform; a difference below {SLIGHT} agrees in sign only. Priors are (lambda, shape, "
            f"rate). An r within {CLOSE} of the paper's counts as reproduced. The cap of 20 types was found after "
            "seeing the mismatch: it is a conjecture about the original code, not a fact.",
        ),
        "findings": ("What reproduces: the people", "Pairs are skewed v uniform. Tests would need raw guesses."),
        "exclusions": (
            "Exclusions",
            f"{plural(faults, 'exclusion')}. `dropped` says whether each cost the guess or the participant."
            if faults
            else "No guess or participant was excluded.",
        ),
        "cells": (
            "People's guesses",
            "`share` is the share of guesses that are extrapolative: more types than were shown. "
            + ("`trimmed_mean` leaves out the highest and the lowest 5% of the guesses." if study.screened else CREDIT),
        ),
        "last-bag": (
            "The last bag",
            "A two-sided Wilcoxon test, with ties, of the hidden types guessed. A positive z means more than in the "
            f"condition it is set against.{_last_bags_differ(study)}",
        ),
        "mixed": (
            "The Poisson mixed model",
            "The log of the hidden types guessed, with an effect for each participant and one for each bag within "
            "participant. These stand in for the paper's correlated (bag | participant). Intervals are 95%, z is the "
            "posterior mean over its sd, and `p_positive` is the posterior probability that the difference is above 0.",
        ),
        "readings": (
            "The model against people",
            f"`p_hidden` against `share`: at {prior}, and over the {len(study.grid_fits[0].table):,} priors of the "
            f"grid, of which `significant` have r > 0 and p < 0.01.{published} Each row is one reading of the "
            "paper's model.",
        ),
        "best": (
            "The best priors",
            "By r, as the paper chose, and by the binomial likelihood of the extrapolative guesses. r ignores the "
            "level of the predictions, which the likelihood does not.",
        ),
        "trials": ("Trial by trial", f"At {prior}, after seeing the bags up to this one. Intervals are 95%."),
        "sampler": (
            "The sampler against the exact answer",
            f"The fit to people at {prior}, as the sampler has it, and its largest error in `p_hidden`. "
            "`agreement` is the verdict of the tests behind `crossbayes agree`, on all these fits together.",
        ),
    }


def _last_bags_differ(study: Analysis) -> str:
    patterns = {tuple(bags.spectra.counts_of(len(bags) - 1)) for bags in study.design.conditions.values()}
    return " The conditions end on different bags, so the bag itself may explain a difference." * (len(patterns) > 1)
