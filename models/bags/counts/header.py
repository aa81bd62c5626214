"""A table's header, and the part that each column plays by its name or by the user's word."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse, groupby

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.layouts import Role, are_words, in_series, role_of
from crossbayes.models.bags.counts.options import AmbiguousError, Options, find_columns
from crossbayes.models.bags.counts.record import listed, plural
from crossbayes.reading import Columns, Sheet, factorise, rows_below
from crossbayes.reading.columns import HEADER_ROWS
from crossbayes.reading.numbers import is_missing, looks_numeric

Codes = NDArray[np.intp]

SAMPLED_ROWS = 100
MAX_MEASUREMENTS = 12
"""The most columns of measurements with unknown names that are looked for at either end of a wide table."""
_FRACTION = re.compile(r"(?![1-9]\d{0,2}([.,]\d{3})+$).*([.,]\d*[1-9]\d*$|[eE]-)")


@dataclass(frozen=True, eq=False)
class Headed:
    """A table's body, with each column's name and role. Without a header, the names are `column 1` and so on.

    The columns that the user gave a part are in `given`. Those in `ignored`, like that of the `group`, are kept
    out of `having`.
    """

    body: Sheet
    names: list[str]
    roles: list[Role | None]
    numeric: list[bool]
    has_header: bool
    options: Options
    given: dict[Role, list[int]]
    ignored: frozenset[int]
    group: int | None

    def having(self, *roles: Role | None, numeric: bool | None = None) -> list[int]:
        """The columns with any of these roles; with `numeric`, only those of numbers or only those of text."""
        return [
            column
            for column, role in enumerate(self.roles)
            if role in roles and column != self.group and column not in self.ignored
            if numeric in (None, self.numeric[column])
        ]

    @cached_property
    def unexplained(self) -> list[int]:
        """The numeric columns whose names say nothing: the counts, if the table is wide."""
        return self.having(None, numeric=True)

    @cached_property
    def bag_columns(self) -> list[int]:
        """The columns that together tell one bag from another."""
        return sorted(self.having("bag") + ([] if self.group is None else [self.group]))

    @cached_property
    def count_columns(self) -> list[int]:
        """The columns named as counts, less those of fractions or text if any others are left."""
        named = self.having("count")
        return self.given["count"] or [c for c in named if self.numeric[c] and not self.is_fractional(c)] or named

    def cells(self, column: int) -> list[str]:
        cells: list[str] = self.body.cells[:, column].tolist()
        return cells

    def labels(self, column: int) -> list[str]:
        """A column's cells, none of which may be empty."""
        name = self.names[column] or "label"
        return Columns(self.body, {name: column}).text(name)

    def counts(self, columns: list[int]) -> tuple[NDArray[np.int64], list[str]]:
        """These columns as counts, with a note if any cell said NA. Missing counts are zero."""
        block = self.body.select(columns=columns)
        values = block.numbers(whole=True, blanks=True)
        marks = sorted(set(block.cells[np.isnan(values)].tolist()) - {""})
        return np.nan_to_num(values).astype(np.int64), [f"read {listed(marks)} as zero"] if marks else []

    def codes(self, *columns: int) -> Codes:
        """A number from 0 for each row, the same for rows that agree in all these columns."""
        codes = np.zeros(len(self.body), np.intp)
        for place, column in enumerate(columns):
            own = factorise(self.cells(column))[1]
            codes = paired(codes, own) if place else own
        return codes

    def distinct(self, *columns: int) -> int:
        """How many different rows these columns have."""
        return int(self.codes(*columns).max()) + 1

    def repeats(self, *columns: int) -> bool:
        """Whether two rows agree in all these columns."""
        return self.distinct(*columns) < len(self.body)

    def has_zero(self, column: int) -> bool:
        return not {"", "0", "0.0"}.isdisjoint(self.cells(column))

    def is_fractional(self, column: int) -> bool:
        """Whether most of a column's numbers, zeros aside, are plainly not whole."""
        cells = [cell for cell in _sample(self.body, column) if cell.strip("0.,")]
        return 2 * sum(bool(_FRACTION.match(cell)) for cell in cells) > len(cells)

    def without(self, rows: NDArray[np.bool_]) -> "Headed":
        if rows.all():
            raise InputError(f"{self.body.name} has no rows of counts")
        return replace(self, body=self.body.select(~rows)) if rows.any() else self

    def listing(self, columns: list[int], most: int = 6) -> str:
        """Columns as a message names them."""
        return listed((self.names[c] or f"column {self.body.columns[c]}" for c in columns), most)

    def naming(self, *columns: int) -> tuple[str, ...]:
        """Columns as an option names them, with a long run of neighbours as `first..last`."""

        def find(text: str) -> list[int]:
            return find_columns(text, self.names, self.body.columns.tolist())

        def name(column: int) -> str:
            usable = self.has_header and self.names[column] and find(self.names[column]) == [column]
            return self.names[column] if usable else str(self.body.columns[column])

        texts: list[str] = []
        for _, pairs in groupby(enumerate(columns), lambda pair: pair[1] - pair[0]):
            run = [column for _, column in pairs]
            span = f"{name(run[0])}..{name(run[-1])}"
            texts += [span] if len(run) > 2 and find(span) == run else map(name, run)
        return tuple(texts)

    def ambiguous(self, reason: str, *readings: Options) -> AmbiguousError:
        return AmbiguousError(f"{self.body.name}: {reason}", readings)

    def account(self, used: list[int], **parts: list[int] | str) -> str:
        """The line that says which columns gave what, and which were left out."""
        said = [f"{part}: {c if isinstance(c, str) else self.listing(c, 4)}" for part, c in parts.items()]
        left = sorted(set(range(len(self.names))) - set(used))
        return "; ".join([*said, f"left out: {self.listing(left, 40) or 'nothing'}"]).replace("bags", "Bags", 1)


def paired(first: Codes, second: Codes) -> Codes:
    """One code for each pair of codes."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def ascends(cells: list[str]) -> bool:
    """Whether the cells rise steadily, as IDs and years do and counts hardly ever."""
    if len(cells) < 3 or not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return False
    steps = np.diff([int(cell) for cell in cells])
    return bool((steps == 1).all() or (len(cells) > 4 and (steps > 0).all()))


def split_header(sheet: Sheet, options: Options, *, has_header: bool = False) -> Headed:
    """Find the header, give each column its role, and drop the rows that are to be ignored."""
    row = 0 if has_header else _header_row(sheet, options)
    if row is None:
        body, names = sheet, [f"column {number}" for number in sheet.columns]
        body = replace(body, notes=(*body.notes, f"found no header, so row {sheet.rows[0]} is data"))
    else:
        body, names = rows_below(sheet, row), sheet.cells[row].tolist()
        names[0] = names[0].removeprefix("# ")
    if row:
        body = replace(body, notes=(*body.notes, f"skipped what stands above the header in row {sheet.rows[row]}"))

    def find(wanted: tuple[str, ...], purpose: str) -> list[int]:
        found = [find_columns(text, names, body.columns.tolist()) for text in wanted]
        if not all(found):
            raise InputError(
                f"{sheet.name} has no column {wanted[found.index([])]!r} {purpose}; it has {listed(names, 20)}"
            )
        return sorted({column for columns in found for column in columns})

    body, ignored = _ignoring(body, names, options.ignore)
    asked: dict[Role, tuple[str, ...]] = {
        "bag": options.bag_column,
        "type": options.type_column,
        "count": options.count_column,
    }
    given = {role: [c for c in find(wanted, f"for the {role}s") if c not in ignored] for role, wanted in asked.items()}
    numeric = [_is_numeric(body, column) for column in range(len(names))]
    counts = [column for column in given["count"] if column not in given["bag"] + given["type"]]
    given["count"] = [column for column in counts if numeric[column]] or counts  # a range may take in labels
    if both := set(given["bag"]) & set(given["type"]):
        raise InputError(f"{sheet.name}: {names[min(both)]!r} cannot give both the bags and the types")
    for role, wanted in asked.items():
        if wanted and not given[role]:
            raise InputError(f"{sheet.name}: {listed(wanted)} cannot give the {role}s, since another option takes it")
    group = None if options.group is None else find((options.group,), "to group by")[0]
    table = Headed(body, names, [*map(role_of, names)], numeric, row is not None, options, given, ignored, group)
    return replace(table, roles=_roles(table))


def _roles(table: Headed) -> list[Role | None]:
    """A name loses its meaning among others of its kind, and the user's word overrules it."""
    roles, names, unexplained = list(table.roles), table.names, table.unexplained
    letters = 2 * sum(len(names[c]) == 1 and names[c].isalpha() for c in unexplained) > len(unexplained)
    words = are_words(names, [names[column] for column in table.having("bag")[:1]])
    for column, (name, numbered) in enumerate(zip(names, in_series(names), strict=True)):
        if not table.numeric[column] or roles[column] is None or table.is_fractional(column):
            continue
        before = int(np.searchsorted(unexplained, column))
        after = len(unexplained) - before
        is_word = name.isalpha() and name[1:] in (name[1:].lower(), name[1:].upper())
        if (
            (letters and len(name) == 1 and column > 0)  # A, B, ..., N, ..., X
            or (numbered and roles[column] == "count")  # count_2019, count_2020
            or (min(before, after) > MAX_MEASUREMENTS and (is_word or words or table.has_zero(column)))
            or (is_word and words and column > 0 and ((before and after) or table.has_zero(column)))
        ):
            roles[column] = None
    for role, columns in table.given.items():
        if columns:
            roles = [("detail" if role == "bag" else "trait") if old == role else old for old in roles]
    for role, columns in table.given.items():
        for column in columns:
            roles[column] = role
    return roles


def _ignoring(body: Sheet, names: list[str], wanted: tuple[str, ...]) -> tuple[Sheet, frozenset[int]]:
    """The columns to ignore, and the body without the rows that are labelled by a name that no column has."""
    columns: list[int] = []
    for text in wanted:
        columns += (found := find_columns(text, names, body.columns.tolist()))
        if found:
            continue
        labelling = [column for column in range(len(names)) if not column or not _is_numeric(body, column)]
        rows = np.asarray((body.cells[:, labelling] == text).any(axis=1))
        if not rows.any() or not text:
            raise InputError(f"{body.name} has no column or row {text!r} to ignore; it has {listed(names, 20)}")
        if rows.all():
            raise InputError(f"{body.name}: ignoring {text!r} leaves no rows")
        body = replace(body.select(~rows), notes=(*body.notes, f"ignored {plural(int(rows.sum()), 'row')} of {text!r}"))
    return body, frozenset(columns)


def _header_row(table: Sheet, options: Options) -> int | None:
    head = table.cells[:HEADER_ROWS]
    if wanted := [text for text in options.named if not re.fullmatch(r"[\d.,*\s]*", text)]:
        for row, cells in enumerate(head):
            if all(find_columns(text, cells.tolist(), ()) for text in wanted):
                return row
    naming = [
        sum(bool(cell) and role_of(cell) in ("bag", "type", "count", "types") for cell in row[:50]) for row in head
    ]
    if len(table.columns) == 1:  # a title is one cell too, so only a gap or the numbers below show where it ends
        for row in range(min(len(head) - 1, 5), 0, -1):
            if naming[row] and (table.rows[row] > table.rows[row - 1] + 1 or looks_numeric(head[row + 1, 0])):
                return row
    # A preamble such as `Site:, Harvard Forest` can be as wide as the table.
    for row, cells in enumerate(head):
        set_off = row and (
            table.rows[row] > table.rows[row - 1] + 1 or ":" in head[row - 1, 0] or not all(head[row - 1])
        )
        if set_off and naming[row] > 1 and not any(map(looks_numeric, cells)) and max(naming[:row]) < 2:
            return row
    first = head[0].tolist()
    if naming[0] or not first[0] or role_of(first[0]) == "id":
        return 0
    if options.layout == "tokens":
        return None
    below = table.select(slice(1, None))
    worded = (column for column, cell in enumerate(first) if not is_missing(cell) and not looks_numeric(cell))
    wide = options.layout in ("bags-in-rows", "bags-in-columns")
    if any(_is_numeric(below, column) for column in worded) or (
        wide and not looks_numeric(first[0]) and ascends(first[1:])
    ):
        return 0
    return None


def _sample(body: Sheet, column: int) -> list[str]:
    cells: list[str] = body.cells[np.flatnonzero(body.filled[:, column])[:SAMPLED_ROWS], column].tolist()
    return cells


def _is_numeric(body: Sheet, column: int) -> bool:
    cells = _sample(body, column)
    others = [cell for cell in filterfalse(str.isdecimal, cells) if not looks_numeric(cell)]
    missing = sum(map(is_missing, others))
    return 2 * (len(others) - missing) <= len(cells) - missing
