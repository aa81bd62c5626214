"""Wide tables: a block of counts, with labels and details beside it and perhaps totals round it."""

from itertools import compress, takewhile

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.header import MAX_MEASUREMENTS, Headed
from crossbayes.models.bags.counts.incidence import (
    refuse_marks,
    refuse_nested_clades,
    refuse_ones,
    refuse_sampling_units,
)
from crossbayes.models.bags.counts.layouts import are_words, in_series, is_one_word, is_total, role_of
from crossbayes.models.bags.counts.lists import first_repeat, name_bags
from crossbayes.models.bags.counts.record import Counts, listed, plural
from crossbayes.models.bags.counts.wide_columns import Matrix, check_block, numeric_block, summaries
from crossbayes.partitions.spectra import Spectra
from crossbayes.reading import factorise


def read_wide(table: Headed, layout: str) -> Counts:
    in_rows = layout == "bags-in-rows"
    if not in_rows and table.group is not None:
        raise InputError(f"{table.body.name} has its bags in columns, so a column cannot group them; use a long table")
    if wrong := table.given["type" if in_rows else "bag"]:
        raise InputError(
            f"{table.body.name}: in the layout {layout}, the header names the {'types' if in_rows else 'bags'}, "
            f"so {table.listing(wrong)} cannot; give one --count-column"
        )
    if not table.unexplained and not table.count_columns:
        refuse_marks(table)
    block = numeric_block(table, layout)
    naming = _label_columns(table, block, table.bag_columns if in_rows else table.having("type"))

    down = [" ".join(filter(None, row)) for row in table.body.cells[:, naming].tolist()]
    described = _describing_rows(table, down, naming, in_rows=in_rows)
    skipped = list(compress(down, described))
    table, down = table.without(described), list(compress(down, ~described))
    values, notes = table.counts(block)
    if in_rows:
        before = [c for c in table.having("units", numeric=True) if c == block[0] - 1 and not table.is_fractional(c)]
        with_units = np.hstack([table.counts(before)[0], values]) if before else values
        refuse_sampling_units(table, [table.names[column] for column in before + block], with_units.T)
    else:
        refuse_sampling_units(table, down, values)
        refuse_nested_clades(table, down)

    # Summary columns go first, since a row of totals need not add them up.
    if not table.given["count"]:
        across = [table.names[column] for column in block]
        plain = np.array([not is_total(label) and bool(label or not naming) for label in down])
        sums = summaries(values[plain].T, across) if plain.any() else np.zeros(len(block), bool)
        sums[~sums] = _subtotals(values.T[~sums], list(compress(across, ~sums)), labelled=table.has_header)
        block, values = list(compress(block, ~sums)), values[:, ~sums]
    sums = summaries(values, down)
    sums[~sums] = _subtotals(values[~sums], list(compress(down, ~sums)), labelled=bool(naming))
    skipped += [label or f"row {row}" for label, row in compress(zip(down, table.body.rows, strict=True), sums)]
    table, values, down = table.without(sums), values[~sums], list(compress(down, ~sums))
    _refuse_false_totals(table, values, down)
    refuse_ones(table, values)
    check_block(table, layout, block, values)
    notes += [f"skipped {plural(len(skipped), 'row')} of totals or details: {listed(skipped)}"] if skipped else []

    header = _column_labels(table, block)
    labels = _row_labels(table, naming)
    rows = naming or "the rows"
    span = f"{len(block):,} columns, {table.listing(block[:1])} to {table.listing(block[-1:])}"
    sources = {"bags": rows, "types": "the header"} if in_rows else {"bags": "the header", "types": rows}
    columns = table.account([*block, *naming], **sources, counts=block if len(block) < 3 else span)
    if not in_rows:
        values, labels = values.T, header
    groups = None if table.group is None else tuple(table.labels(table.group))
    bag, kind = np.nonzero(values)
    spectra = Spectra.from_entries(bag, values[bag, kind], 1, len(values))
    return Counts(labels, spectra, groups, layout, tuple(notes), columns)


def _label_columns(table: Headed, block: list[int], wanted: list[int]) -> list[int]:
    """The columns that name the rows, with as many more as it takes to tell the rows apart."""
    if table.given["bag"] or table.given["type"]:
        return wanted
    taken = {*block, *table.ignored, *table.having("total", "types", "share")}
    chosen = [column for column in wanted if column not in taken]
    chosen = [column for column in chosen if all(table.cells(column)[:-1])] or chosen[:1]
    spare = [column for column in range(len(table.names)) if column not in taken and column not in chosen]
    for column in sorted(spare, key=lambda column: table.numeric[column]):
        if chosen and not table.repeats(*chosen):
            break
        if all(table.cells(column)[:-1]):
            chosen.append(column)
    return sorted(chosen)


def _describing_rows(table: Headed, labels: list[str], naming: list[int], *, in_rows: bool) -> NDArray[np.bool_]:
    """Rows at either end such as `Mean` and `Richness` and, where the columns are bags, `Elevation`."""
    found = np.zeros(len(labels), bool)
    if not in_rows and are_words(labels, [table.names[column] for column in naming]):
        return found
    roles = ("share", "types") if in_rows else ("share", "types", "detail")
    for side in (slice(None), slice(None, None, -1)):
        end = labels[side][:MAX_MEASUREMENTS]
        kinds = [None if numbered else role_of(label) for label, numbered in zip(end, in_series(end), strict=True)]
        if in_rows:  # `Low density` is a bag
            kinds = [
                role if role != "share" or is_one_word(label) else None for label, role in zip(end, kinds, strict=True)
            ]
        run = list(takewhile(lambda role: role in (*roles, "total", "count"), kinds))
        found[side][: len(run)] |= np.array([role in roles for role in run], bool)
    return found


def _subtotals(values: Matrix, labels: list[str], *, labelled: bool) -> NDArray[np.bool_]:
    """The rows such as `North Total` that sum the others, or those since the last total."""
    named = np.array([is_total(label) or (labelled and not label) for label in labels])
    rest = values[~named].sum(axis=0)
    totals = np.zeros(len(values), bool)
    start = 0
    for row in np.flatnonzero(named).tolist():
        sums = (rest, values[start:row].sum(axis=0))
        totals[row] = values[row].any() and any((values[row] == expected).all() for expected in sums)
        start = row + 1
    return totals


def _refuse_false_totals(table: Headed, values: Matrix, labels: list[str]) -> None:
    """`total` is also a word, but not one that makes up a third of a text."""
    named = np.array([is_total(label) for label in labels])
    for row in np.flatnonzero(named & (2 * values.sum(axis=1) > values[~named].sum()) & ~named.all())[:1]:
        raise InputError(
            f"{table.body.where(row)} looks like a total but is not the sum; leave it out with --ignore, or rename it"
        )


def _column_labels(table: Headed, block: list[int]) -> tuple[str, ...]:
    names, numbers = [table.names[column] for column in block], table.body.columns[block]
    if "" in names:
        raise InputError(f"{table.body.name}, column {numbers[names.index('')]} has numbers but no name")
    if repeat := first_repeat(factorise(names)[1]):
        raise InputError(
            f"{table.body.name}: columns {numbers[repeat[0]]} and {numbers[repeat[1]]} are both named "
            f"{names[repeat[0]]!r}; rename one, or add them up"
        )
    return tuple(names)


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
