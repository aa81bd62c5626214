"""A table whose columns have names and roles: what can be asked of its cells, and how a message names its parts."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse, groupby

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.layouts import Role, are_words
from crossbayes.models.bags.counts.options import AmbiguousError, Options, find_columns
from crossbayes.models.bags.counts.record import listed
from crossbayes.reading import Columns, Sheet, column_key, factorise
from crossbayes.reading.numbers import is_missing, looks_numeric

Codes = NDArray[np.intp]
Matrix = NDArray[np.int64]
Mask = NDArray[np.bool_]

SAMPLED_ROWS = 100
_FRACTION = re.compile(r"(?![1-9]\d{0,2}([.,]\d{3})+$).*([.,]\d*[1-9]\d*$|[eE]-)")


@dataclass(frozen=True, eq=False)
class Table:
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
    def of_words(self) -> bool:
        """Whether the types are words, among which `year` and `total` are words like any other."""
        texts = [column for column, numeric in enumerate(self.numeric[:4]) if not numeric]
        return are_words([*map(column_key, self.names)]) or any(are_words(self.cells(column)) for column in texts)

    def cells(self, column: int) -> list[str]:
        cells: list[str] = self.body.cells[:, column].tolist()
        return cells

    def labels(self, column: int) -> list[str]:
        """A column's cells, none of which may be empty."""
        name = self.names[column] or "label"
        return Columns(self.body, {name: column}).text(name)

    def counts(self, columns: list[int]) -> tuple[Matrix, list[str]]:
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
        return any(not cell.strip("0.,") or is_missing(cell) for cell in set(self.cells(column)))

    def is_fractional(self, column: int) -> bool:
        """Whether most of a column's numbers, zeros aside, are plainly not whole."""
        cells = [cell for cell in sample(self.body, column) if cell.strip("0.,")]
        return 2 * sum(bool(_FRACTION.match(cell)) for cell in cells) > len(cells)

    def without(self, rows: Mask) -> "Table":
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


def sample(body: Sheet, column: int) -> list[str]:
    cells: list[str] = body.cells[np.flatnonzero(body.filled[:, column])[:SAMPLED_ROWS], column].tolist()
    return cells


def is_numeric(body: Sheet, column: int) -> bool:
    cells = sample(body, column)
    others = [cell for cell in filterfalse(str.isdecimal, cells) if not looks_numeric(cell)]
    missing = sum(map(is_missing, others))
    return 2 * (len(others) - missing) <= len(cells) - missing
