"""Read counts of types in bags from a file or a Python object. docs/files.md gives the layouts and the rules."""

import os
from dataclasses import replace
from typing import Any

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.header import detect_layout, split_header
from crossbayes.models.bags.counts.layouts import LAYOUTS
from crossbayes.models.bags.counts.lists import read_long, read_spectrum, read_tokens
from crossbayes.models.bags.counts.objects import as_frame, read_object
from crossbayes.models.bags.counts.record import Counts, listed, plural
from crossbayes.models.bags.counts.wide import read_wide
from crossbayes.reading import Sheet, read_sheet
from crossbayes.spectra import Spectra

__all__ = ["LAYOUTS", "Counts", "read_counts"]

_READERS = {"long": read_long, "spectrum": read_spectrum, "tokens": read_tokens}


def read_counts(
    source: Any, *, layout: str | None = None, group: str | None = None, sheet: str | int | None = None
) -> Counts:
    """Read a path, DataFrame, Series, array, list, dict, `Spectra` or `Counts`.

    `layout` is one of `LAYOUTS`, for a table whose header does not settle it. `group` names a column that assigns
    the bags to groups. `sheet` is a worksheet's name, or its number from 1.

    >>> read_counts({"north": [10, 1, 1], "south": [4, 4]}).describe()
    'Read 2 bags (layout bags-in-rows): 20 tokens, 2 to 3 types and 0 to 2 singletons a bag'
    """
    if layout is not None and layout not in LAYOUTS:
        raise InputError(f"there is no layout {layout!r}; choose from {', '.join(LAYOUTS)}")
    if isinstance(source, Counts) and (group is None or source.groups is not None):
        return source
    if isinstance(source, str | os.PathLike):
        counts = _read_table(read_sheet(source, sheet=sheet), layout, group, has_header=False)
    elif (frame := as_frame(source)) is not None:
        counts = _read_table(read_sheet(frame), layout, group, has_header=True)
    elif group is not None:
        raise InputError(f"there is no column {group!r} to group by: only a file or a DataFrame has columns")
    elif isinstance(source, Spectra):
        counts = Counts(tuple(str(number) for number in range(1, len(source) + 1)), source, layout="spectrum")
    else:
        counts = read_object(source, layout)
    return _noting_empty_bags(counts)


def _read_table(sheet: Sheet, layout: str | None, group: str | None, *, has_header: bool) -> Counts:
    table = split_header(sheet, layout=layout, group=group, has_header=has_header)
    layout = layout or detect_layout(table)
    counts = _READERS[layout](table) if layout in _READERS else read_wide(table, layout)
    headerless = [] if table.has_header else [f"found no header, so row {sheet.rows[0]} is data"]
    return replace(counts, notes=(*table.body.notes, *headerless, *counts.notes))


def _noting_empty_bags(counts: Counts) -> Counts:
    empty = [label for label, tokens in zip(counts.labels, counts.spectra.tokens, strict=True) if not tokens]
    if len(empty) == len(counts):
        raise InputError("every bag is empty: there are no counts above zero")
    if not empty:
        return counts
    note = f"{plural(len(empty), 'bag')} {'is' if len(empty) == 1 else 'are'} empty: {listed(empty)}"
    return replace(counts, notes=(*counts.notes, note))
