"""Read counts of types in bags from a file or a Python object. docs/files.md gives the layouts and the rules.

`header` gives each column a role, `readings` chooses the layout and the columns, and `wide` and `lists` count. Each
choice lists what the table allows and goes on only if there is one. Otherwise it raises `AmbiguousError` with the
options that would pick each, and `_read_or_offer` shows what each of them gives.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeAlias

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.header import split_header
from crossbayes.models.bags.counts.layouts import LAYOUTS
from crossbayes.models.bags.counts.lists import read_long, read_spectrum, read_tokens
from crossbayes.models.bags.counts.objects import as_frame, read_object
from crossbayes.models.bags.counts.options import AmbiguousError, Options
from crossbayes.models.bags.counts.readings import choose_layout
from crossbayes.models.bags.counts.record import Counts, listed, plural
from crossbayes.models.bags.counts.wide import read_wide
from crossbayes.partitions.spectra import Spectra
from crossbayes.reading import Sheet, read_sheet

__all__ = ["LAYOUTS", "Counts", "read_counts"]

ColumnNames: TypeAlias = str | int | Iterable[str | int] | None

MAX_READINGS = 8
"""The most readings of an ambiguous table that are tried and shown."""
_READERS = {"long": read_long, "spectrum": read_spectrum, "tokens": read_tokens}


def read_counts(
    source: Any,
    *,
    layout: str | None = None,
    group: str | None = None,
    sheet: str | int | None = None,
    bag_column: ColumnNames = None,
    type_column: ColumnNames = None,
    count_column: ColumnNames = None,
    ignore: ColumnNames = None,
) -> Counts:
    """Read a path, DataFrame, Series, array, list, dict, `Spectra` or `Counts`.

    A table that can be read in several ways is refused, with each reading and the arguments that pick it.

    Args:
        source: The counts.
        layout: One of `LAYOUTS`, for a table whose header does not settle it.
        group: The column that assigns the bags to groups.
        sheet: A worksheet's name, or its number from 1.
        bag_column: The columns that together name a bag. Here and below, give one or a list, each as a name, a
            number from 1, a range `"first..last"` or a pattern such as `"*_num"`.
        type_column: The columns that together name a type; in a spectrum, the column of numbers of types.
        count_column: The column of counts, or all such columns of a wide table. `"*"` says that a table, an array
            or a list of 0 and 1 holds counts.
        ignore: Columns to leave out, or the labels of rows.

    >>> read_counts({"north": [10, 1, 1], "south": [4, 4]}).describe()
    'Read 2 bags (layout bags-in-rows): 20 tokens, 2 to 3 types and 0 to 2 singletons a bag'
    """
    if layout is not None and layout not in LAYOUTS:
        raise InputError(f"there is no layout {layout!r}; choose from {', '.join(LAYOUTS)}")
    options = Options(layout, _texts(bag_column), _texts(type_column), _texts(count_column), _texts(ignore), group)
    are_counts = options.count_column == ("*",)  # which can be said of a list or an array too
    wanted = [*(options.bag_column + options.type_column if are_counts else options.named), *options.ignore]
    if isinstance(source, Counts) and not wanted and (group is None or source.groups is not None):
        return source
    if isinstance(source, str | os.PathLike):
        counts = _read_or_offer(read_sheet(source, sheet=sheet), options, has_header=False)
    elif (frame := as_frame(source, is_table=bool(wanted))) is not None:
        counts = _read_or_offer(read_sheet(frame), options, has_header=True)
    elif wanted or group is not None:
        raise InputError(f"there is no column {[*wanted, group][0]!r}: only a file or a DataFrame has columns")
    elif isinstance(source, Spectra):
        counts = Counts(tuple(str(number) for number in range(1, len(source) + 1)), source, layout="spectrum")
    else:
        counts = read_object(source, layout, are_counts=are_counts)
    return _noting_empty_bags(counts)


def _texts(columns: ColumnNames) -> tuple[str, ...]:
    return () if columns is None else tuple(map(str, [columns] if isinstance(columns, str | int) else columns))


def _read_table(sheet: Sheet, options: Options, *, has_header: bool) -> Counts:
    table = split_header(sheet, options, has_header=has_header)
    layout = options.layout or choose_layout(table)
    counts = _READERS[layout](table) if layout in _READERS else read_wide(table, layout)
    return replace(counts, notes=(*table.body.notes, *counts.notes))


def _read_or_offer(sheet: Sheet, options: Options, *, has_header: bool) -> Counts:
    """Read a table. If it is ambiguous, try each reading, so that the error shows what each would give."""
    try:
        return _read_table(sheet, options, has_header=has_header)
    except AmbiguousError as error:
        reason, waiting = str(error), error.readings
    lines: dict[str, str] = {}
    failures: list[InputError] = []
    for _ in range(3 * MAX_READINGS):
        if not waiting or len(lines) == MAX_READINGS:
            break
        reading = waiting.pop(0)
        try:
            counts = _read_table(sheet, options.adding(reading), has_header=has_header)
        except AmbiguousError as error:
            waiting += [reading.adding(further) for further in error.readings]
        except InputError as error:
            failures.append(error)
        else:
            gives = counts.describe().removeprefix("Read ").replace("\n", "\n      ")
            bags = f"; the bags are {listed(counts.labels, 3)}" if len(counts) > 1 else ""
            lines.setdefault(gives, f"  {reading.as_flags()}\n      {gives.replace(chr(10), bags + chr(10), 1)}")
    if not lines:
        raise failures[0] if failures else InputError(f"{reason}; say which columns are which with --count-column")
    raise InputError("\n".join([f"{reason}. Add the options of the reading that you mean:", *lines.values()]))


def _noting_empty_bags(counts: Counts) -> Counts:
    empty = [label for label, tokens in zip(counts.labels, counts.spectra.tokens, strict=True) if not tokens]
    if len(empty) == len(counts):
        raise InputError("every bag is empty: there are no counts above zero")
    if not empty:
        return counts
    note = f"{plural(len(empty), 'bag')} {'is' if len(empty) == 1 else 'are'} empty: {listed(empty)}"
    return replace(counts, notes=(*counts.notes, note))
