"""The layouts with one record a row: long tables, spectra and tokens."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.incidence import (
    incidence_error,
    refuse_nested_clades,
    refuse_ones,
    refuse_sampling_units,
)
from crossbayes.models.bags.counts.layouts import is_total
from crossbayes.models.bags.counts.margins import named_sums
from crossbayes.models.bags.counts.readings import count_column, long_columns, spectrum_columns, token_columns
from crossbayes.models.bags.counts.record import Cells, Counts, plural
from crossbayes.models.bags.counts.table import Codes, Mask, Matrix, Table, paired
from crossbayes.partitions.spectra import Spectra
from crossbayes.reading import Columns, factorise
from crossbayes.reading.columns import lookalikes

_ONE_BAG = "one, the whole table"


def read_long(table: Table) -> Counts:
    count = count_column(table)
    values, notes = table.counts([count])
    totals = _total_rows(table, table.having("bag", "type", "lineage", "id", None), values[:, 0], count)
    notes += _skipped(table, totals, "of totals")
    table, counts = table.without(totals), values[~totals, 0]
    bags, kinds = long_columns(table, count)
    bag, labels, groups = _bags(table, bags)
    names = table.cells(kinds[-1]) if kinds else []
    each_bag = np.split(counts[np.argsort(bag, kind="stable")], np.cumsum(np.bincount(bag))[:-1])
    refuse_sampling_units(table, list(compress(names, bag == 0)), each_bag)
    cells = None
    if kinds:
        for row in np.flatnonzero(~table.body.filled[:, kinds].any(axis=1) & (counts > 0))[:1]:
            raise InputError(f"{table.body.where(row, kinds[0])}: the type is missing")
        refuse_nested_clades(table, names)
        types, spellings = _type_codes(table, kinds)
        pair, cells = paired(bag, types), Cells(bag, types, counts)
        notes += spellings + _check_repeats(table, pair, counts)
        bag, counts = bag[np.unique(pair, return_index=True)[1]], np.bincount(pair, counts).astype(np.int64)
    refuse_ones(table, counts)
    columns = table.account([*bags, *kinds, count], bags=bags or _ONE_BAG, types=kinds or "the rows", counts=[count])
    spectra = Spectra.from_entries(bag, counts, 1, len(labels))
    return Counts(labels, spectra, groups, "long", tuple(notes), columns, cells)


def read_spectrum(table: Table) -> Counts:
    bags, count, frequency = spectrum_columns(table)
    totals = _named_total(table, [*bags, count])
    notes = _skipped(table, totals, "of totals")
    table = table.without(totals)
    counts = Columns(table.body, {"count": count}).whole_numbers("count")
    frequencies, missing = table.counts([frequency])
    bag, labels, groups = _bags(table, bags)
    if repeat := first_repeat(paired(bag, np.unique(counts, return_inverse=True)[1])):
        raise InputError(
            f"{table.body.where(repeat[1])}: the count {counts[repeat[1]]} is also in row "
            f"{table.body.rows[repeat[0]]}, but a spectrum lists it once a bag; check --bag-column and --layout"
        )
    spectra = Spectra.from_entries(bag, counts, frequencies[:, 0], len(labels))
    types = f"as many as {table.listing([frequency])} says"
    columns = table.account([*bags, count, frequency], bags=bags or _ONE_BAG, types=types, counts=[count])
    return Counts(labels, spectra, groups, "spectrum", (*notes, *missing), columns)


def read_tokens(table: Table) -> Counts:
    bags, kinds = table.bag_columns, token_columns(table)
    bag, labels, groups = _bags(table, bags)
    blank = np.asarray(~table.body.filled[:, kinds].any(axis=1))
    types, notes = _type_codes(table, kinds)
    notes += _skipped(table, blank, "with no type")
    _, first, counts = np.unique(paired(bag, types)[~blank], return_index=True, return_counts=True)
    if counts.max(initial=0) == 1 and table.options.layout is None:
        remedy = "If each row is one token, give --layout tokens"
        raise incidence_error(table.body.name, "it has no counts, and lists no type twice in a bag", remedy)
    cells = Cells(bag[~blank][first], types[~blank][first], counts)
    spectra = Spectra.from_entries(cells.bags, counts, 1, len(labels))
    columns = table.account([*bags, *kinds], bags=bags or _ONE_BAG, types=kinds, counts="one for each row")
    return Counts(labels, spectra, groups, "tokens", tuple(notes), columns, cells)


def first_repeat(codes: Codes) -> tuple[int, int] | None:
    """The first two rows that share a code."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    later = np.flatnonzero(first[inverse] != np.arange(len(codes)))
    return (int(first[inverse[later[0]]]), int(later[0])) if len(later) else None


def name_bags(keys: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Name the bags by one column where that is enough, words before numbers, or else by all, as in `skewed/7`."""
    enough = [column for column in zip(*keys, strict=True) if len(set(column)) == len(keys)]
    return min(enough, key=lambda column: column[0].isdecimal()) if enough else tuple(map("/".join, keys))


def _bags(table: Table, columns: list[int]) -> tuple[Codes, tuple[str, ...], tuple[str, ...] | None]:
    """Each row's bag, and each bag's label and group."""
    if not columns:
        return table.codes(), ("1",), None
    for column in columns:
        Columns(table.body, {"bag": column}).labels("bag")  # refuses blanks and near misses
    codes = factorise(table.codes(*columns).tolist())[1]
    rows = table.body.cells[np.unique(codes, return_index=True)[1]]
    groups = None if table.group is None else tuple(rows[:, table.group])
    return codes, name_bags([tuple(row) for row in rows[:, columns]]), groups


def _type_codes(table: Table, columns: list[int]) -> tuple[Codes, list[str]]:
    """Types are taken as spelt, since case can matter in words; near misses get a note."""
    names, codes = factorise(table.cells(columns[-1]))
    pair = lookalikes(names)
    notes = [f"counted {pair[0]!r} and {pair[1]!r} as different types"] if pair else []
    return codes if len(columns) == 1 else table.codes(*columns), notes


def _skipped(table: Table, rows: Mask, kind: str) -> list[str]:
    if not rows.any():
        return []
    return [f"skipped {plural(int(rows.sum()), 'row')} {kind}, from row {table.body.rows[rows][0]}"]


def _named_total(table: Table, columns: list[int]) -> Mask:
    named = np.zeros(len(table.body), bool)
    for column in columns:
        labels, codes = factorise(table.cells(column))
        named |= np.array([is_total(label) for label in labels])[codes]
    return named


def _total_rows(table: Table, columns: list[int], counts: Matrix, count: int) -> Mask:
    """`total` is also a word, so a row of that name goes only if it is the sum of its bag or of the table."""
    known = [column for column in columns if table.roles[column] in ("bag", "type")]
    labels = [c for c in columns if c in known or (c != count and (c < count or not table.having("type")))]
    named = _named_total(table, labels)
    if labels and not any(table.body.cells[-1, labels]):
        named[-1] = True
    words = table.of_words
    if len(labels) == 1 and not words and (sums := named_sums(counts[:, None], table.cells(labels[0]), "types")).any():
        return sums
    if not named.any():
        return named
    bag = table.codes(*(table.bag_columns or labels[:-1][:1]))
    rest = np.where(named, 0, counts)
    own = np.bincount(bag, rest)[bag]
    # `North Total` sums the rows since the total before it.
    above = np.zeros_like(counts)
    if not words:
        above[named] = np.diff(np.cumsum(rest)[named], prepend=0)
    totals: Mask = named & (counts > 0) & ((counts == own) | (counts == rest.sum()) | (counts == above))
    suspect = named & ~totals & (2 * counts > np.where(own > 0, own, rest.sum())) & (counts > 10)
    if suspect.any() and not named.all():
        raise InputError(
            f"{table.body.where(int(suspect.argmax()))} looks like a total but is not the sum; "
            "leave it out with --ignore, or rename it"
        )
    return totals


def _check_repeats(table: Table, pair: Codes, counts: Matrix) -> list[str]:
    """Records of one type add up, unless they are all copies, which may be a slip."""
    repeat = first_repeat(pair)
    if repeat is None:
        return []
    extra = len(pair) - int(pair.max()) - 1
    rows = f"rows {table.body.rows[repeat[0]]} and {table.body.rows[repeat[1]]}"
    if counts.max() > 1 and counts[repeat[0]] and len(set(map(tuple, table.body.cells.tolist()))) == len(pair) - extra:
        raise InputError(f"{table.body.name}: {rows} are the same; remove the copy, or add the counts up")
    return [f"added up {plural(extra, 'row')} that repeat a type within a bag, such as {rows}"]
