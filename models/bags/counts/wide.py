"""Wide tables: a block of counts, with labels and details beside it and perhaps totals round it."""

from itertools import compress

import numpy as np

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.incidence import refuse_nested_clades, refuse_ones, refuse_sampling_units
from crossbayes.models.bags.counts.layouts import is_total
from crossbayes.models.bags.counts.lists import first_repeat, name_bags
from crossbayes.models.bags.counts.margins import Kind, doubts, named_sums
from crossbayes.models.bags.counts.options import Options
from crossbayes.models.bags.counts.readings import block_in_doubt, wide_columns
from crossbayes.models.bags.counts.record import Cells, Counts, listed, plural
from crossbayes.models.bags.counts.table import Matrix, Table
from crossbayes.partitions.spectra import Spectra
from crossbayes.reading import factorise


def read_wide(table: Table, layout: str) -> Counts:
    in_rows = layout == "bags-in-rows"
    if not in_rows and table.group is not None:
        raise InputError(f"{table.body.name} has its bags in columns, so a column cannot group them; use a long table")
    if wrong := table.given["type" if in_rows else "bag"]:
        raise InputError(
            f"{table.body.name}: in the layout {layout}, the header names the {'types' if in_rows else 'bags'}, "
            f"so {table.listing(wrong)} cannot; give one --count-column"
        )
    naming, block = wide_columns(table, in_rows=in_rows)
    down = [" ".join(filter(None, row)) for row in table.body.cells[:, naming].tolist()]
    values, notes = table.counts(block)
    row_kind, column_kind = _kinds(table, in_rows=in_rows)

    # Summary columns go first, since a row of totals need not add them up.
    plain = np.array([not is_total(label) and bool(label or not naming) for label in down])
    if not table.given["count"] and plain.any():
        sums = named_sums(values[plain].T, [table.names[column] for column in block], column_kind)
        block, values = list(compress(block, ~sums)), values[:, ~sums]
    if naming:
        sums = named_sums(values, down, row_kind)
        skipped = [label or f"row {row}" for label, row in compress(zip(down, table.body.rows, strict=True), sums)]
        notes += [f"skipped {plural(len(skipped), 'row')} of totals: {listed(skipped)}"] if skipped else []
        table, values, down = table.without(sums), values[~sums], list(compress(down, ~sums))
    _refuse_other_numbers(table, block, down, values, in_rows=in_rows)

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
    return Counts(labels, spectra, groups, layout, tuple(notes), columns, Cells(bag, kind, values[bag, kind]))


def _kinds(table: Table, *, in_rows: bool) -> tuple[Kind, Kind]:
    """What the rows are, and what the columns are."""
    types: Kind = "words" if table.of_words else "types"
    return ("bags", types) if in_rows else (types, "bags")


def _refuse_other_numbers(table: Table, block: list[int], down: list[str], values: Matrix, *, in_rows: bool) -> None:
    """Refuse a block that is not counts, and ask about one whose margins may not be."""
    across = [table.names[column] for column in block]
    named = np.array([is_total(label) for label in down])
    # `total` is also a word, but not one that makes up a third of a text.
    for row in np.flatnonzero(named & (2 * values.sum(axis=1) > values[~named].sum()) & ~named.all())[:1]:
        raise InputError(
            f"{table.body.where(row)} looks like a total but is not the sum; leave it out with --ignore, or rename it"
        )
    refuse_ones(table, values)
    if not in_rows:
        refuse_nested_clades(table, down)
        refuse_sampling_units(table, down if any(down) else [], list(values.T))
    elif (units := block[0] - 1) in table.having("units", numeric=True) and not table.is_fractional(units):
        refuse_sampling_units(table, [table.names[units], *across], list(np.hstack([table.counts([units])[0], values])))
    elif across[0] == "T":
        refuse_sampling_units(table, across, list(values))
    if table.given["count"]:
        return
    row_kind, column_kind = _kinds(table, in_rows=in_rows)
    columns, reason = doubts(values.T, across, column_kind, in_header=True)
    if reason:
        raise block_in_doubt(table, block, list(compress(block, columns)), reason)
    if in_rows:
        refuse_sampling_units(table, across if table.has_header else [], list(values))
    rows, reason = doubts(values, down, row_kind, in_header=False)
    if reason and all(labels := tuple(compress(down, rows))):
        readings = Options(ignore=labels), Options(count_column=table.naming(*block))
        raise table.ambiguous(f"the row of {listed(labels)} may not hold counts: {reason}", *readings)


def _column_labels(table: Table, block: list[int]) -> tuple[str, ...]:
    names, numbers = [table.names[column] for column in block], table.body.columns[block]
    if "" in names:
        raise InputError(f"{table.body.name}, column {numbers[names.index('')]} has numbers but no name")
    if repeat := first_repeat(factorise(names)[1]):
        raise InputError(
            f"{table.body.name}: columns {numbers[repeat[0]]} and {numbers[repeat[1]]} are both named "
            f"{names[repeat[0]]!r}; rename one, or add them up"
        )
    return tuple(names)


def _row_labels(table: Table, naming: list[int]) -> tuple[str, ...]:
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
