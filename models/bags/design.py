"""An experiment's design: in each condition, the bags in the order that participants meet them."""

import math
from dataclasses import dataclass
from pathlib import Path

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.layouts import is_total
from crossbayes.models.bags.counts.record import Counts
from crossbayes.partitions.spectra import Spectra
from crossbayes.reading import Columns, Source, read_columns

ONLY_CONDITION = "all"
"""The name of the one condition in a design that has no such column."""


@dataclass(frozen=True, eq=False)
class Design:
    """Each condition's bags, in trial order."""

    conditions: dict[str, Counts]


def read_design(source: "Source | Design", *, sheet: str | int | None = None) -> Design:
    """Read the columns `condition,bag,type,count`, of which `condition` is optional.

    A condition's bags are in numeric order if all their labels are numbers, and otherwise in the file's order.
    """
    if isinstance(source, Design):
        return source
    table = read_columns(
        source,
        required={
            "bag": ["trial", "sample", "site", "plot"],
            "type": ["colour", "color", "species", "word"],
            "count": ["counts", "n", "frequency", "abundance"],
        },
        optional={"condition": ["cond", "group", "treatment"]},
        sheet=sheet,
    )
    table = _without_grand_total(table)
    names = table.labels("condition") if "condition" in table else [ONLY_CONDITION] * len(table)
    rows = zip(names, table.labels("bag"), table.text("type"), table.whole_numbers("count").tolist(), strict=True)
    conditions: dict[str, dict[str, dict[str, int]]] = {}
    for row, (condition, label, kind, count) in enumerate(rows):
        bag = conditions.setdefault(condition, {}).setdefault(label, {})
        if kind in bag:
            raise InputError(f"{table.where(row)}: type {kind!r} is already in bag {label!r}; list each type once")
        if is_total(kind) and count == sum(bag.values()) > 0:
            continue
        bag[kind] = count
    return Design({name: _in_trial_order(table.body.name, name, bags) for name, bags in conditions.items()})


def paper_design() -> Design:
    """The seven bags in each of the two conditions of Navarro (2013)."""
    return read_design(Path(__file__).with_name("design.csv"))


def _without_grand_total(table: Columns) -> Columns:
    """Drop a last row that has no type and adds up all the others."""
    counts = table.whole_numbers("count")
    if len(table) > 1 and not table.filled("type")[-1] and 2 * counts[-1] == counts.sum():
        return Columns(table.body.select(slice(-1)), table.places)
    return table


def _in_trial_order(source: str, condition: str, bags: dict[str, dict[str, int]]) -> Counts:
    labels = list(bags)
    if all(math.isfinite(_number(label)) for label in labels):
        labels.sort(key=_number)
    for label in labels:
        if not any(bags[label].values()):
            raise InputError(f"{source}: bag {label!r} of condition {condition!r} is empty; a trial needs a draw")
    return Counts(tuple(labels), Spectra.from_counts(list(bags[label].values()) for label in labels), layout="long")


def _number(label: str) -> float:
    try:
        return float(label)
    except ValueError:
        return math.nan
