"""Wide tables: a block of counts, with labels and details beside it and perhaps totals round it."""

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.header import Headed, ascends
from crossbayes.models.bags.counts.layouts import is_total, role_of
from crossbayes.models.bags.counts.lists import first_repeat, name_bags
from crossbayes.models.bags.counts.record import Counts, listed
from crossbayes.reading import factorise
from crossbayes.spectra import Spectra


def read_wide(table: Headed, layout: str) -> Counts:
    if layout == "bags-in-columns" and table.group is not None:
        raise InputError(f"{table.body.name} has its bags in columns, so a column cannot group them; use a long table")
    columns = _count_columns(table, layout)
    beside = sorted(set(range(len(table.names))) - set(columns))
    wanted = table.bag_columns if layout == "bags-in-rows" else table.having("type")
    naming = _label_columns(table, [column for column in beside if not is_total(table.names[column])], wanted)
    notes = table.ignoring([*columns, *naming])

    block = table.body.select(columns=columns)
    values, missing = table.counts(columns)
    notes += missing

    down = [" ".join(filter(None, row)) for row in table.body.cells[:, naming].tolist()]
    across = [table.names[column] for column in columns]
    total_rows = _totals(values, down, [f"{table.body.name}, row {row}" for row in block.rows], bool(naming))
    total_columns = _totals(
        values.T, across, [f"{table.body.name}, column {c}" for c in block.columns], table.has_header
    )
    for side, places in (("row", block.rows[total_rows]), ("column", block.columns[total_columns])):
        notes += [f"skipped the totals in {side} {', '.join(map(str, places))}"] if len(places) else []
    table, values = table.without(total_rows), values[~total_rows][:, ~total_columns]
    across = [name for name, total in zip(across, total_columns, strict=True) if not total]

    _check_names(table, across, block.columns[~total_columns])
    labels = _row_labels(table, naming)
    if layout == "bags-in-columns":
        values, labels = values.T, tuple(across)
    groups = None if table.group is None else tuple(table.labels(table.group))
    bag, kind = np.nonzero(values)
    return Counts(labels, Spectra.from_entries(bag, values[bag, kind], 1, len(values)), groups, layout, tuple(notes))


def _count_columns(table: Headed, layout: str) -> list[int]:
    """The numeric columns, less the IDs and details at either end."""

    def holds_counts(column: int) -> bool:
        if not table.numeric[column] or column == table.group:
            return False
        if table.roles[column] in (None, "count", "total"):
            return True
        if layout == "bags-in-columns" and table.roles[column] in ("bag", "condition", "detail"):
            return column > min(table.having("type"), default=0)  # bags may be called `core`, `treatment` or `day`
        # A word such as `year` is absent from many bags; a real year is not.
        return column > 0 and 2 * table.cells(column).count("0") >= len(table.body) > 1

    inner = [column for column in range(len(table.names)) if holds_counts(column)]
    if inner and inner[0] == 0 and _numbers_rows(table):
        inner = inner[1:]
    if not inner:
        raise InputError(f"{table.body.name}: no column holds counts; it has {listed(table.names)}")
    columns = [column for column in range(inner[0], inner[-1] + 1) if column != table.group]
    for column in columns:
        if not table.numeric[column]:
            raise InputError(
                f"{table.body.name}: {table.names[column]!r} holds text but has numbers on both sides; "
                "keep the counts together, and remove other numeric columns"
            )
    return columns


def _numbers_rows(table: Headed) -> bool:
    """Whether a numeric first column, whose name says nothing, holds IDs."""
    cells = table.cells(0)
    if len(table.names) == 1 or not (ascends(cells) or (len(cells) > 9 and not table.repeats(0))):
        return False
    if ascends(cells) and (len(cells) > 4 or table.has_header):
        return True
    raise InputError(
        f"{table.body.name}: {table.names[0]!r} could hold IDs or counts; "
        "name it 'id', or put a column of labels before it"
    )


def _label_columns(table: Headed, beside: list[int], wanted: list[int]) -> list[int]:
    """The columns that name the rows, with as many more as it takes to tell the rows apart."""
    chosen = [column for column in wanted if column in beside]
    spare = sorted((c for c in beside if c not in chosen), key=lambda c: (table.numeric[c], c))
    for column in spare:
        if chosen and not table.repeats(*chosen):
            break
        if all(table.cells(column)[:-1]):
            chosen.append(column)
    return sorted(chosen)


def _totals(values: NDArray[np.int64], labels: list[str], places: list[str], labelled: bool) -> NDArray[np.bool_]:
    """The rows that sum the others. `total` is also a word, so the name alone is not enough."""
    named = np.array([is_total(label) or (labelled and not label) for label in labels])
    rest = values[~named].sum(axis=0)
    totals = np.zeros(len(values), bool)
    start = 0
    for row in np.flatnonzero(named).tolist():
        sums = (rest, values[start:row].sum(axis=0))
        totals[row] = values[row].any() and any((values[row] == expected).all() for expected in sums)
        start = row + 1
        if not totals[row] and labels[row] and 2 * values[row].sum() > rest.sum() > 0:
            raise InputError(f"{places[row]} looks like a total but is not the sum; remove it")
    # Under any name, a last row that matches the sum in several columns is no accident; nor is one called `N`.
    evident = np.count_nonzero(values[-1] > 5) > 2 or role_of(labels[-1]) == "count"
    if len(values) > 2 and evident and not named.any():
        totals[-1] = (2 * values[-1] == rest).all()
    return totals


def _check_names(table: Headed, names: list[str], numbers: NDArray[np.intp]) -> None:
    if "" in names:
        raise InputError(f"{table.body.name}, column {numbers[names.index('')]} has numbers but no name")
    if repeat := first_repeat(factorise(names)[1]):
        raise InputError(
            f"{table.body.name}: columns {numbers[repeat[0]]} and {numbers[repeat[1]]} are both named "
            f"{names[repeat[0]]!r}; rename one, or add them up"
        )


def _row_labels(table: Headed, naming: list[int]) -> tuple[str, ...]:
    if not naming:
        return tuple(str(number) for number in range(1, len(table.body) + 1))
    keys = list(zip(*map(table.labels, naming), strict=True))
    if repeat := first_repeat(factorise(keys)[1]):
        rows = table.body.rows[list(repeat)]
        raise InputError(
            f"{table.body.name}: rows {rows[0]} and {rows[1]} are both {'/'.join(keys[repeat[0]])!r}; "
            "rename one, or add them up"
        )
    return name_bags(keys)
