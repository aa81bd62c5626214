"""What people did: exclusions, the summary of each cell, and the test of the last bag."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from crossbayes.errors import InputError
from crossbayes.ir.arrays import Array
from crossbayes.models.bags.design import Design
from crossbayes.models.bags.spec import POPULATION
from crossbayes.models.bags.study.guesses import Guesses, as_cell
from crossbayes.models.bags.study.ranks import rank_test
from crossbayes.reading import read_columns
from crossbayes.reporting.table import Cell, Table

Drop = Literal["guess", "participant"]

TRIM = 0.05
MIN_RISING = 3
"""Two guesses rise about as often as not."""
CREDIT = (
    "The paper's raw responses and its Table 1 could not be found. These counts were digitised by a model from charts "
    "in Navarro and Perfors's course slides (github.com/djnavarro/compcogsci-3016, docs/lecture12.pdf). They pool the "
    "paper's two groups and cover about 97 people, where the paper kept 87: close to Table 1, but not it."
)


class Screened(NamedTuple):
    raw: Guesses
    kept: Guesses
    exclusions: Table
    """A row for each fault. `dropped` says whether it cost the guess or the participant."""

    def check(self) -> None:
        """Refuse to analyse what is left where the exclusions point to a misreading."""
        hidden = np.concatenate([hidden_guessed(self.raw, name).ravel() for name in self.raw.design.conditions])
        below, given = (hidden < 0).sum(), np.isfinite(hidden).sum()
        if 3 * below > given:
            raise InputError(
                f"{below:,} of {given:,} guesses are below the types shown; check that this is the right design, and "
                "that a guess is all the types in the bag, not only the hidden ones (--table exclusions lists them)"
            )
        if not self.kept.participants:
            raise InputError("every participant is excluded; --table exclusions says why")


def screen(guesses: Guesses, *, population: int = POPULATION, drop: Drop = "guess") -> Screened:
    """Exclude impossible and omitted guesses, or with them whoever made one, and people whose guesses only rise."""
    if drop not in get_args(Drop):
        raise InputError(f"drop must be guess or participant, not {drop!r}")
    shown, most = {}, {}
    for condition, bags in guesses.design.conditions.items():
        if (drawn := bags.spectra.tokens.max()) > population:
            raise InputError(
                f"the design draws {drawn:,} from a bag of {population:,}; give its size with --population"
            )
        shown[condition] = bags.spectra.types
        most[condition] = bags.spectra.types + population - bags.spectra.tokens

    kept = []
    rows: list[tuple[Cell, ...]] = []
    for person in guesses.participants:
        name, condition, values = person
        faults = [*map(_fault, values.tolist(), shown[condition], most[condition])]
        given = np.isfinite(values)
        # Where the types shown rise too, rising is just what an attentive participant does.
        rises = _only_rises(values[given]) and not _only_rises(shown[condition][given])
        rows += [
            (name, condition, bag, as_cell(value), fault, "participant" if rises else drop)
            for bag, value, fault in zip(guesses.design.conditions[condition].labels, values, faults, strict=True)
            if fault
        ]
        if rises:
            sequence = ", ".join(f"{value:g}" for value in values[given])
            rows.append((name, condition, None, None, f"guesses only ever rise: {sequence}", "participant"))
        elif not (any if drop == "participant" else all)(faults):
            kept.append(person._replace(guesses=np.where([*map(bool, faults)], np.nan, values)))
    names = ("participant", "condition", "bag", "guess", "reason", "dropped")
    exclusions = Table({name: np.array([row[place] for row in rows], object) for place, name in enumerate(names)})
    return Screened(guesses, replace(guesses, participants=tuple(kept)), exclusions)


def _fault(guess: float, shown: int, most: int) -> str:
    if np.isnan(guess):
        return "omitted"
    if guess < shown:
        return f"impossible: fewer than the {shown} shown"
    if guess > most:
        return f"impossible: the bag has room for {most} at most"
    return "" if guess.is_integer() else "impossible: not a whole number"


def _only_rises(values: Array) -> bool:
    return len(values) >= MIN_RISING and bool((np.diff(values) >= 0).all() and values[-1] > values[0])


def trimmed_mean(values: Array, trim: float = TRIM) -> float:
    """Without the lowest and the highest `trim` of the values, rounded down, as in R's `mean(x, trim=)`."""
    cut = int(trim * len(values))
    return float(np.sort(values)[cut : len(values) - cut].mean()) if len(values) else np.nan


def summarise(guesses: Guesses) -> Table:
    """For each condition and bag, the trimmed mean and the share of guesses that exceed the types shown."""
    cells = [
        (column[np.isfinite(column)], shown)
        for condition, bags in guesses.design.conditions.items()
        for column, shown in zip(guesses.of(condition).T, bags.spectra.types, strict=True)
    ]
    responses, extrapolated = np.array([(len(values), (values > shown).sum()) for values, shown in cells]).T
    table = _cells(guesses.design, responses, extrapolated)
    return Table(table.columns | {"trimmed_mean": [trimmed_mean(values) for values, _ in cells]})


def paper_responses(design: Design) -> Table:
    """The summary of the paper's experiment, which lacks trimmed means. See `CREDIT`."""
    table = read_columns(Path(__file__).with_name("extrapolation.csv"), {"responses": [], "extrapolated": []})
    return _cells(design, table.whole_numbers("responses"), table.whole_numbers("extrapolated"))


def _cells(design: Design, responses: Array, extrapolated: Array) -> Table:
    trials = Table.concatenate(
        Table(
            {
                "condition": [condition] * len(bags),
                "bag": list(bags.labels),
                "tokens": bags.spectra.tokens,
                "types": bags.spectra.types,
            }
        )
        for condition, bags in design.conditions.items()
    )
    share = extrapolated / np.where(responses > 0, responses, np.nan)
    return Table(trials.columns | {"responses": responses, "extrapolated": extrapolated, "share": share})


def hidden_guessed(guesses: Guesses, condition: str) -> Array:
    """How many more types each participant guessed than were shown. Shape (participant, bag)."""
    return guesses.of(condition) - guesses.design.conditions[condition].spectra.types


def compare_last_bag(guesses: Guesses) -> Table:
    """Rank each condition's guesses of hidden types against those of the first condition."""
    last = {condition: hidden_guessed(guesses, condition)[:, -1] for condition in guesses.design.conditions}
    samples = [(condition, values[np.isfinite(values)]) for condition, values in last.items()]
    samples = [(condition, values) for condition, values in samples if len(values)]
    return Table.from_rows(
        {"condition": condition, "against": reference, "n": len(values), "n_against": len(baseline)}
        | rank_test(values, baseline)._asdict()
        for reference, baseline in samples[:1]
        for condition, values in samples[1:]
    )
