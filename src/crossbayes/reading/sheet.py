"""A table's cells as text, cut free of what surrounds them, and remembering where each came from."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import InputError
from crossbayes.reading.numbers import BadNumberError, looks_numeric, parse_numbers
from crossbayes.reading.sources import HEAD_ROWS, Cells, Source, read_raw_table

Selection: TypeAlias = slice | list[int] | NDArray[np.intp] | NDArray[np.bool_]
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Sheet:
    """`cells[i, j]` is the stripped text at row `rows[i]` and column `columns[j]` of the source, counted from 1."""

    name: str
    cells: Cells
    filled: NDArray[np.bool_]
    """Which cells are not empty."""
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    lengths: NDArray[np.intp]
    """How many cells each row had in the source."""
    separator: str | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.cells)

    def select(self, rows: Selection = slice(None), columns: Selection = slice(None)) -> Self:
        return replace(
            self,
            cells=self.cells[rows][:, columns],
            filled=self.filled[rows][:, columns],
            rows=self.rows[rows],
            columns=self.columns[columns],
            lengths=self.lengths[rows],
        )

    def where(self, row: int, column: int | None = None) -> str:
        """A place for a message, such as `design.csv, row 7, column 4`."""
        return f"{self.name}, row {self.rows[row]}" + ("" if column is None else f", column {self.columns[column]}")

    def numbers(self, *, whole: bool = False, blanks: bool = False) -> NDArray[np.float64]:
        """Every cell as a number. `whole` demands counts; `blanks` lets empty and NA cells through, as NaN."""
        if not whole:
            repetitive = len(set(self.cells.flat[:1000])) < 100
            parse: Callable[[Any], float] = cache(float) if repetitive else float
            with suppress(ValueError):
                values = np.fromiter(map(parse, self.cells.flat), np.float64, self.cells.size)
                if np.isfinite(values).all():
                    return values.reshape(self.cells.shape)
        texts, codes = factorise(self.cells.ravel())
        try:
            values = parse_numbers(texts, separator=self.separator, whole=whole)
            if not blanks and np.isnan(values).any():
                raise BadNumberError(int(np.isnan(values).argmax()), "stands where a number is needed")
        except BadNumberError as error:
            row, column = divmod(int((codes == error.index).argmax()), len(self.columns))
            text = repr(texts[error.index][:60]) if texts[error.index] else "an empty cell"
            raise InputError(f"{self.where(row, column)}: {text} {error.reason}") from None
        return values[codes].reshape(self.cells.shape)


def factorise(values: Collection[Key]) -> tuple[list[Key], NDArray[np.intp]]:
    """The distinct values in order of appearance, and each value's place among them."""
    places = defaultdict[Key, int](count().__next__)
    codes = np.fromiter(map(places.__getitem__, values), np.intp, len(values))
    return list(places), codes


def read_sheet(source: Source, *, sheet: str | int | None = None) -> Sheet:
    """Read delimited text, a workbook or a DataFrame, without titles, comments, footnotes, or empty rows and columns.

    The header, if there is one, is the first row. `sheet` is a worksheet's name, or its number from 1.
    """
    raw = read_raw_table(source, sheet)
    rows, columns = (np.arange(1, size + 1) for size in raw.cells.shape)
    table = Sheet(raw.name, raw.cells, raw.cells.astype(bool), rows, columns, raw.lengths, raw.separator)
    table = _without_blanks(table)
    if isinstance(source, str) or hasattr(source, "__fspath__"):
        table = _without_blanks(_without_margins(_without_comments(table)))
        table = _with_corner(table)
    return table


def _without_blanks(table: Sheet) -> Sheet:
    if not table.filled.any():
        raise InputError(f"{table.name} holds no data")
    if table.filled.all():
        return table
    rows, columns = np.asarray(table.filled.any(axis=1)), np.asarray(table.filled.any(axis=0))
    return table if rows.all() and columns.all() else table.select(rows, columns)


def _without_comments(table: Sheet) -> Sheet:
    """`# text` is a comment, but `#OTU ID` starts a header and `#tag` may name a type."""
    openings = table.cells[:, 0].astype("U4")
    marked = np.flatnonzero(
        np.strings.startswith(openings, "#") | np.strings.startswith(openings, "```") | (openings == "sep=")
    )
    if not len(marked):
        return table
    filled = table.filled.sum(axis=1)
    comment = np.zeros(len(table), bool)
    comment[marked] = [
        table.cells[row, 0].startswith(("# ", "##", "```", "sep=")) or filled[row] == 1 < len(table.columns)
        for row in marked
    ]
    first = int(comment.argmin())
    # numpy.savetxt writes the header as a last comment, right above the numbers.
    if first and filled[first - 1] == filled[first] > 1 and any(map(looks_numeric, table.cells[first])):
        comment[first - 1] = False
    return _without_blanks(table.select(~comment))


def _without_margins(table: Sheet) -> Sheet:
    """Drop the sparse rows above the table, and the one-cell rows that a gap sets off below it."""
    filled, sizes = table.filled, table.filled.sum(axis=1)
    head = sizes[:HEAD_ROWS]
    widths = np.sort(head[head > 1])
    if 4 * len(widths) < len(head):  # a single column, with a remark here and there
        return table
    width = widths[len(widths) // 2]
    starts = (sizes > 1) & (2 * sizes > width)
    full = int(starts.argmax())
    left = int(filled[full:].any(axis=0).argmax())
    if width == 2:  # a header may leave its corner empty
        starts |= ~filled[:, : left + 1].any(axis=1)
    # A row that holds numbers and runs on into the table is a sparse row of it.
    start = int(starts.argmax())
    while start and table.rows[start - 1] + 1 == table.rows[start] and _is_sparse_data(table, start - 1, left):
        start -= 1
    last_full = len(table) - 1 - int((sizes[::-1] > 1).argmax())
    gaps = np.flatnonzero(np.diff(table.rows[last_full:]) > 1)
    double_spaced = (np.diff(table.rows[start : last_full + 1]) > 1).all()
    stop = last_full + 1 + int(gaps[0]) if len(gaps) and not double_spaced else len(table)
    notes = [
        f"skipped {len(rows)} row{'s' * (len(rows) > 1)} {side} the table, from row {rows[0]}"
        for side, rows in (("above", table.rows[:start]), ("below", table.rows[stop:]))
        if len(rows)
    ]
    return replace(table.select(slice(start, stop)), notes=tuple(notes))


def _is_sparse_data(table: Sheet, row: int, left: int) -> bool:
    cells = [cell for cell in table.cells[row, left:] if cell]
    return bool(cells) and all(map(looks_numeric, cells))


def _with_corner(table: Sheet) -> Sheet:
    """R's write.table gives the row names no header cell, which leaves every name one column to the left."""
    header, body = table.cells[0], table.cells[1:]
    short = len(body) and not header[-1] and (table.lengths[1:] == table.lengths[0] + 1).all()
    if not short or len(set(body[:, 0])) < len(body) or (table.separator == "," and len(header) == 3):
        return table
    cells, lengths = table.cells.copy(), table.lengths.copy()
    cells[0], lengths[0] = np.roll(header, 1), lengths[1]
    return replace(table, cells=cells, filled=cells.astype(bool), lengths=lengths)
