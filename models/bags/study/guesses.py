"""Raw guesses: who guessed how many types for which bag."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from crossbayes.errors import InputError
from crossbayes.ir.arrays import Array
from crossbayes.models.bags.counts.record import listed, plural
from crossbayes.models.bags.design import Design, paper_design, read_design
from crossbayes.reading import Columns, Sheet, Source, read_columns, read_sheet
from crossbayes.reporting.table import Table

SIMULATED = "simulated"
"""How the name of a simulated participant starts, so that the label survives a round trip through a file."""

_PARTICIPANT = {"participant": ["participant id", "subject", "subject id", "subj", "person", "pid", "worker id", "id"]}
_CONDITION = {"condition": ["cond", "group", "treatment"]}
_ANSWER = {"bag": ["bag number", "bag id", "trial", "trial number"], "guess": ["response", "answer", "estimate"]}


class Participant(NamedTuple):
    name: str
    condition: str
    guesses: Array
    """One for each bag of the condition, in trial order. NaN where there is none."""


@dataclass(frozen=True, eq=False)
class Guesses:
    design: Design
    participants: tuple[Participant, ...]
    notes: tuple[str, ...] = ()
    """What was skipped in reading."""

    @property
    def simulated(self) -> bool:
        return any(person.name.startswith(SIMULATED) for person in self.participants)

    def of(self, condition: str) -> Array:
        """Shape (participant, bag)."""
        rows = [person.guesses for person in self.participants if person.condition == condition]
        return np.reshape(rows, (len(rows), len(self.design.conditions[condition])))

    def describe(self) -> str:
        given = sum(int(np.isfinite(person.guesses).sum()) for person in self.participants)
        people = plural(len(self.participants), f"{SIMULATED} participant" if self.simulated else "participant")
        sizes = ", ".join(f"{len(self.of(condition)):,} in {condition}" for condition in self.design.conditions)
        return f"{given:,} guess{'es' * (given != 1)} by {people} ({sizes})"

    def table(self) -> Table:
        """A row a guess, as `read_guesses` reads them."""
        return Table.from_rows(
            {"participant": name, "condition": condition, "bag": bag, "guess": as_cell(guess)}
            for name, condition, guesses in self.participants
            for bag, guess in zip(self.design.conditions[condition].labels, guesses.tolist(), strict=True)
        )


def as_cell(guess: float) -> int | float | None:
    return None if np.isnan(guess) else int(guess) if guess.is_integer() and abs(guess) < 2**53 else guess


def read_guesses(source: Source, design: "Source | Design | None" = None, *, sheet: str | int | None = None) -> Guesses:
    """Read the columns `participant,condition,bag,guess`, or `participant,condition` and a column for each bag.

    `design` defaults to the paper's. One with a single condition needs no `condition` column.
    """
    design = paper_design() if design is None else read_design(design)
    table, rows, bags, values = _entries(read_sheet(source, sheet=sheet), design)
    names = table.labels("participant")
    written = table.text("condition") if "condition" in table else [*design.conditions] * len(table)
    conditions = _Labels("condition", design.conditions)
    trials = {name: _Labels("bag", counts.labels) for name, counts in design.conditions.items()}
    people: dict[str, Participant] = {}
    rows_seen: dict[tuple[str, int], int] = {}
    for row, bag, value in zip(rows, bags, values.tolist(), strict=True):
        name, where = names[row], table.where(row)
        condition = conditions.labels[conditions.find(written[row], where)]
        if name not in people:
            people[name] = Participant(name, condition, np.full(len(design.conditions[condition]), np.nan))
        if people[name].condition != condition:
            raise InputError(
                f"{where}: participant {name!r} is in both {people[name].condition!r} and {condition!r}; "
                "the analysis compares separate groups, so if these are two people, give each their own ID"
            )
        if np.isnan(value) and bag not in trials[condition]:  # another condition's column, in a wide table
            continue
        trial = trials[condition].find(bag, where)
        if (first := rows_seen.setdefault((name, trial), row)) != row:
            raise InputError(
                f"{where}: participant {name!r} already has bag {bag!r} in row {table.body.rows[first]}; keep one"
            )
        people[name].guesses[trial] = value
    return Guesses(design, tuple(people.values()), table.body.notes)


def _entries(sheet: Sheet, design: Design) -> tuple[Columns, list[int], list[str], Array]:
    """The table and, for each guess in it, the row, the bag and the value."""
    required = _PARTICIPANT | (_CONDITION if len(design.conditions) > 1 else {})
    try:
        table = read_columns(sheet, required | _ANSWER, _CONDITION)
    except InputError:
        bags = [*dict.fromkeys(label for counts in design.conditions.values() for label in counts.labels)]
        wide = {f"bag {bag}": [bag, *(f"{word} {bag}" for word in ("guess", "trial", "response"))] for bag in bags}
        table = read_columns(sheet, required, _CONDITION | wide)
        if not table.places.keys() & wide.keys():
            raise
        table = read_columns(sheet, required | wide, _CONDITION)
        places = [table.places[name] for name in wide]
        if len(set(places)) < len(places):
            raise InputError(
                f"{sheet.name}: the header cannot tell the bags apart; give a row for each guess"
            ) from None
        values = table.body.select(columns=places).numbers(blanks=True)
        return table, np.arange(len(table)).repeat(len(bags)).tolist(), bags * len(table), values.ravel()
    return table, [*range(len(table))], table.text("bag"), table.numbers("guess", blanks=True)


class _Labels:
    """The design's labels, found as they are or as people retype them: `Skewed`, `Bag 07`, `7.0`."""

    def __init__(self, noun: str, labels: Iterable[str]) -> None:
        self.noun, self.labels = noun, list(labels)
        keys = [*map(_loose, self.labels)]
        self._loose = {key: place for place, key in enumerate(keys) if keys.count(key) == 1}
        self._exact = {label: place for place, label in enumerate(self.labels)}

    def __contains__(self, text: str) -> bool:
        return text in self._exact or _loose(text) in self._loose

    def find(self, text: str, where: str) -> int:
        if text not in self:
            raise InputError(f"{where}: the design has no {self.noun} {text[:40]!r}; it has {listed(self.labels)}")
        return self._exact[text] if text in self._exact else self._loose[_loose(text)]


def _loose(label: str) -> str | float:
    text = re.sub(
        r"^(bag|trial)[ _-]*(?=\d)", "", " ".join(normalize("NFKC", label).casefold().split()).removesuffix(".")
    )
    with suppress(ValueError):
        return float(text)
    return text
