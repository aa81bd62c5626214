"""Columns found by name, whatever their order, case and spacing."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import InputError
from crossbayes.reading.sheet import Sheet, read_sheet
from crossbayes.reading.sources import Source

HEADER_ROWS = 30
"""How far down a table its header is looked for."""
_UNIT = re.compile(r"|[-\u2013\u2014]|[(\[](?![\d.,\s]+[)\]]).*[)\]]")


@dataclass(frozen=True, eq=False)
class Columns:
    """The rows below a header. `places` gives each column that was found its index in `body`."""

    body: Sheet
    places: Mapping[str, int]

    def __len__(self) -> int:
        return len(self.body)

    def __contains__(self, name: str) -> bool:
        return name in self.places

    def where(self, row: int) -> str:
        """A row's place for a message, such as `design.csv, row 7`."""
        return self.body.where(row)

    def text(self, name: str, *, blanks: bool = False) -> list[str]:
        """A column's cells. An empty one is an error unless `blanks` is set."""
        if not blanks:
            self.require(name)
        cells: list[str] = self.body.cells[:, self.places[name]].tolist()
        return cells

    def filled(self, name: str) -> NDArray[np.bool_]:
        """Which of a column's cells are not empty."""
        return self.body.filled[:, self.places[name]]

    def require(self, name: str) -> None:
        """Refuse an empty cell in a column."""
        for row in np.flatnonzero(~self.filled(name))[:1]:
            raise InputError(f"{self.body.where(row, self.places[name])}: the {name} is missing")

    def labels(self, name: str) -> list[str]:
        """A column that sorts the rows into sets, where `North` beside `north` would split one set in two."""
        cells = self.text(name)
        if pair := lookalikes(cells):
            place = self.body.where(cells.index(pair[1]), self.places[name])
            raise InputError(f"{place}: {pair[1]!r} is nearly {pair[0]!r}; spell them alike, or clearly apart")
        return cells

    def numbers(self, name: str, *, blanks: bool = False, whole: bool = False) -> NDArray[np.float64]:
        """A column of finite numbers. `blanks` lets empty and NA cells through as NaN; `whole` demands counts."""
        return self.body.select(columns=[self.places[name]]).numbers(whole=whole, blanks=blanks)[:, 0]

    def whole_numbers(self, name: str) -> NDArray[np.int64]:
        """A column of counts: 0, 1, 2 and so on."""
        return self.numbers(name, whole=True).astype(np.int64)


def column_key(name: str) -> str:
    """What is compared of a column's name: `Depends on`, `depends_on` and `#DependsOn` are one."""
    return re.sub(r"[\W_]+", "", name.casefold())


def lookalikes(labels: Iterable[str]) -> tuple[str, str] | None:
    """The first two labels that differ only in case, spacing or a final full stop."""
    seen: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        key = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
        if seen.setdefault(key, label) != label:
            return seen[key], label
    return None


def read_columns(
    source: "Source | Sheet",
    required: Mapping[str, Iterable[str]],
    optional: Mapping[str, Iterable[str]] | None = None,
    *,
    sheet: str | int | None = None,
) -> Columns:
    """Find columns by name or else by alias, as in `required={"bag": ["trial"], "count": []}`. Others are ignored."""
    table = source if isinstance(source, Sheet) else read_sheet(source, sheet=sheet)
    wanted = {name: [*map(column_key, (name, *aliases))] for name, aliases in {**required, **(optional or {})}.items()}
    headers = [[*map(column_key, row)] for row in table.cells[:HEADER_ROWS]]
    found = [_match(keys, wanted) for keys in headers]
    row = max(range(len(found)), key=lambda row: len(found[row].keys() & required.keys()))
    if missing := [name for name in required if name not in found[row]]:
        present = ", ".join(repr(cell[:30]) for cell in table.cells[row, :10])
        raise InputError(
            f"{table.where(row)}: no column is named {' or '.join(map(repr, missing))}; "
            f"the header needs {', '.join(required)}, and has {present}"
        )
    for place in found[row].values():
        if headers[row].count(headers[row][place]) > 1:
            raise InputError(f"{table.where(row)}: several columns are named {table.cells[row, place]!r}")
    return Columns(rows_below(table, row), found[row])


def rows_below(table: Sheet, header: int) -> Sheet:
    """The rows below row `header`, less a row of units, and repeats of the header as joining files leaves them."""
    body = table.select(slice(header + 1, None))
    repeats = body.cells[:, 0] == table.cells[header, 0]
    repeats[repeats] = (body.cells[repeats] == table.cells[header]).all(axis=1)
    if repeats.any() and len(table.columns) > 1:
        body = body.select(~repeats)
    if len(body) > 1 and len(table.columns) > 1 and all(map(_UNIT.fullmatch, body.cells[0])):
        body = replace(body.select(slice(1, None)), notes=(*body.notes, f"skipped the units in row {body.rows[0]}"))
    if not len(body):
        raise InputError(f"{table.name} has a header but no data")
    overflowing = body.filled[:, body.columns > table.lengths[header]].any(axis=1)
    if overflowing.any():
        raise InputError(
            f"{body.where(int(overflowing.argmax()))} has more cells than the header; "
            f"put quotation marks round any cell that holds {table.separator!r}"
        )
    return body


def _match(keys: list[str], wanted: Mapping[str, list[str]]) -> dict[str, int]:
    """A column's own name beats any alias, and no column serves twice."""
    places = {name: keys.index(aliases[0]) for name, aliases in wanted.items() if aliases[0] in keys}
    for name, aliases in wanted.items():
        free = [keys.index(alias) for alias in aliases if alias in keys and keys.index(alias) not in places.values()]
        if free:
            places.setdefault(name, free[0])
    return places
