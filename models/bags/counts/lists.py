"""The layouts with one record a row: long tables, spectra and tokens."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.header import Headed
from crossbayes.models.bags.counts.layouts import is_total
from crossbayes.models.bags.counts.record import Counts, listed, plural
from crossbayes.reading import Columns, factorise
from crossbayes.reading.columns import lookalikes
from crossbayes.spectra import Spectra

Codes = NDArray[np.intp]


def read_long(table: Headed) -> Counts:
    count = _count_column(table)
    bags, kind = _bag_and_type_columns(table, count)
    values, notes = table.counts([count])
    notes += table.ignoring([*bags, *kind, count])
    totals = _total_rows(table, [*bags, *kind], values[:, 0], bags)
    notes += _skipped(table, totals, "of totals")
    table, counts = table.without(totals), values[~totals, 0]
    bag, labels, groups = _bags(table, bags)
    if kind:
        table.without(counts == 0).labels(kind[0])  # refuses a count that has no type
        types, spellings = _type_codes(table, kind[0])
        pair = _pairs(bag, types)
        notes += spellings + _check_repeats(table, pair, counts)
        bag, counts = bag[np.unique(pair, return_index=True)[1]], np.bincount(pair, counts).astype(np.int64)
    return Counts(labels, Spectra.from_entries(bag, counts, 1, len(labels)), groups, "long", tuple(notes))


def read_spectrum(table: Headed) -> Counts:
    bags = table.bag_columns
    numeric = [column for column in table.having("count", "types", "type", "id", None) if table.numeric[column]]
    named = [column for column in numeric if table.roles[column] in ("types", "type")]
    frequency = _one(table, table.having("types") or named or numeric[-1:], "number of types")
    others = [column for column in numeric if column != frequency]
    count = _one(table, [c for c in table.having("count") if c != frequency] or others[-1:], "count")
    bags = bags or [column for column in table.having(None) if column < min(count, frequency)][-1:]
    notes = table.ignoring([*bags, count, frequency])
    totals = _named_total(table, [*bags, count])
    notes += _skipped(table, totals, "of totals")
    table = table.without(totals)
    counts = Columns(table.body, {"count": count}).whole_numbers("count")
    frequencies, missing = table.counts([frequency])
    bag, labels, groups = _bags(table, bags)
    if repeat := first_repeat(_pairs(bag, np.unique(counts, return_inverse=True)[1])):
        raise InputError(
            f"{table.body.where(repeat[1])}: the count {counts[repeat[1]]} is also in row "
            f"{table.body.rows[repeat[0]]}, but a spectrum lists it once a bag; check the bag column and --layout"
        )
    spectra = Spectra.from_entries(bag, counts, frequencies[:, 0], len(labels))
    return Counts(labels, spectra, groups, "spectrum", (*notes, *missing))


def read_tokens(table: Headed) -> Counts:
    bags = table.bag_columns
    kind = _one(table, table.having("type") or table.having(None, "id", "detail", "trait"), "type")
    bag, labels, groups = _bags(table, bags)
    blank = ~table.body.filled[:, kind]
    types, notes = _type_codes(table, kind)
    notes += table.ignoring([*bags, kind]) + _skipped(table, blank, "with no type")
    pair = _pairs(bag, types)[~blank]
    _, first, counts = np.unique(pair, return_index=True, return_counts=True)
    spectra = Spectra.from_entries(bag[~blank][first], counts, 1, len(labels))
    return Counts(labels, spectra, groups, "tokens", tuple(notes))


def first_repeat(codes: Codes) -> tuple[int, int] | None:
    """The first two rows that share a code."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    later = np.flatnonzero(first[inverse] != np.arange(len(codes)))
    return (int(first[inverse[later[0]]]), int(later[0])) if len(later) else None


def name_bags(keys: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Name each bag by one column where that is enough, and otherwise by all of them, as in `skewed/7`."""
    for column in reversed(list(zip(*keys, strict=True))):
        if len(set(column)) == len(keys):
            return tuple(column)
    return tuple("/".join(key) for key in keys)


def _one(table: Headed, candidates: list[int], what: str) -> int:
    """The best candidate: one with the very name, or else the first."""
    if not candidates:
        raise InputError(f"{table.body.name}: no column holds the {what}; it has {listed(table.names)}")
    best = min(candidates, key=lambda column: table.names[column].casefold() != what)
    if [table.names[column].casefold() for column in candidates].count(table.names[best].casefold()) > 1:
        raise InputError(f"{table.body.name}: several columns are named {table.names[best]!r}")
    return best


def _count_column(table: Headed) -> int:
    named = table.having("count") + table.having("total")
    if named:
        return _one(table, [column for column in named if table.numeric[column]] or named, "count")
    after_type = [
        column for column in table.unexplained if column > min(table.having("type"), default=len(table.names))
    ]
    if len(after_type) > 1 or len(table.unexplained) > 3:
        raise InputError(f"{table.body.name}: several columns could hold the counts; name one of them 'count'")
    return _one(table, table.unexplained[-1:], "count")


def _bag_and_type_columns(table: Headed, count: int) -> tuple[list[int], list[int]]:
    """Columns that the header does not name are taken in the order bag, type, count."""
    bags = table.bag_columns
    spare = [column for column in table.having(None, "id", "detail", "trait") if column != count]
    kind = table.having("type")[:1]
    if not kind:
        unknown = [
            column for column in spare if table.roles[column] is None and (column < count or not table.numeric[column])
        ]
        kind = (
            unknown or [column for column in spare if table.roles[column] == "id" and column > max(bags, default=-1)]
        )[-1:]
        if bags and not kind and len(table.body) > 1 and not table.repeats(*bags):
            raise InputError(f"{table.body.name} has one count a bag and no types; the count of each type is needed")
    if kind and not table.having("bag", "condition") and table.repeats(*bags, *kind):
        # A type that comes again may be in another bag, under a heading that is not a known one.
        splitting = [c for c in spare if c not in kind and c < count and table.repeats(c)]
        if len(splitting) > 1:
            names = listed(table.names[column] for column in splitting)
            raise InputError(f"{table.body.name}: any of {names} could name the bags; rename one of them 'bag'")
        bags = sorted(bags + splitting)
    return bags, kind


def _bags(table: Headed, columns: list[int]) -> tuple[Codes, tuple[str, ...], tuple[str, ...] | None]:
    """Each row's bag, and each bag's label and group."""
    codes = np.zeros(len(table.body), np.intp)
    if not columns:
        return codes, ("1",), None
    for column in columns:
        codes = _pairs(codes, factorise(Columns(table.body, {"bag": column}).labels("bag"))[1])
    codes = factorise(codes.tolist())[1]
    rows = table.body.cells[np.unique(codes, return_index=True)[1]]
    groups = None if table.group is None else tuple(rows[:, table.group])
    return codes, name_bags([tuple(row) for row in rows[:, columns]]), groups


def _pairs(first: Codes, second: Codes) -> Codes:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _type_codes(table: Headed, column: int) -> tuple[Codes, list[str]]:
    """Types are taken as spelt, since case can matter in words; near misses get a note."""
    names, codes = factorise(table.cells(column))
    pair = lookalikes(names)
    return codes, [f"counted {pair[0]!r} and {pair[1]!r} as different types"] if pair else []


def _skipped(table: Headed, rows: NDArray[np.bool_], kind: str) -> list[str]:
    if not rows.any():
        return []
    return [f"skipped {plural(int(rows.sum()), 'row')} {kind}, from row {table.body.rows[rows][0]}"]


def _named_total(table: Headed, columns: list[int]) -> NDArray[np.bool_]:
    named = np.zeros(len(table.body), bool)
    for column in columns:
        labels, codes = factorise(table.cells(column))
        named |= np.array([is_total(label) for label in labels])[codes]
    return named


def _total_rows(table: Headed, labels: list[int], counts: NDArray[np.int64], bags: list[int]) -> NDArray[np.bool_]:
    """`total` is also a word, so a row of that name goes only if it is the sum of its bag or of the table."""
    named = _named_total(table, labels)
    if labels and not any(table.body.cells[-1, labels]):
        named[-1] = True
    if not named.any():
        return named
    bag = np.zeros(len(counts), np.intp)
    for column in bags:
        bag = _pairs(bag, factorise(table.cells(column))[1])
    rest = np.where(named, 0, counts)
    own = np.bincount(bag, rest)[bag]
    # `North Total` sums the rows since the total before it.
    running = np.cumsum(rest)[named]
    above = np.zeros_like(counts)
    above[named] = np.diff(running, prepend=0)
    totals: NDArray[np.bool_] = named & (counts > 0) & ((counts == own) | (counts == rest.sum()) | (counts == above))
    suspect = named & ~totals & (2 * counts > np.where(own > 0, own, rest.sum())) & (counts > 10)
    if suspect.any():
        raise InputError(f"{table.body.where(int(suspect.argmax()))} looks like a total but is not the sum; remove it")
    return totals


def _check_repeats(table: Headed, pair: Codes, counts: NDArray[np.int64]) -> list[str]:
    """Records of one type add up, unless they are all copies, which may be a slip."""
    repeat = first_repeat(pair)
    if repeat is None:
        return []
    extra = len(pair) - int(pair.max()) - 1
    rows = f"rows {table.body.rows[repeat[0]]} and {table.body.rows[repeat[1]]}"
    if counts.max() > 1 and counts[repeat[0]] and len(set(map(tuple, table.body.cells.tolist()))) == len(pair) - extra:
        raise InputError(f"{table.body.name}: {rows} are the same; remove the copy, or add the counts up")
    return [f"added up {plural(extra, 'row')} that repeat a type within a bag, such as {rows}"]
