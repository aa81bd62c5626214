"""The table that every analysis returns, and its forms: terminal, CSV, JSON, xlsx and DataFrame."""

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TextIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbayes.errors import InputError
from crossbayes.system.files import replacing
from crossbayes.system.terminal import printable as printable

if TYPE_CHECKING:
    import pandas as pd

Format = Literal["table", "csv", "json"]
Cell = str | int | float | bool | None

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_ROWS_AT_A_TIME = 10_000
_ROWS_IN_A_NOTEBOOK = 200
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767  # the rows are those below the header


class Table:
    """Named columns of equal length. None and NaN are empty cells."""

    def __init__(self, columns: Mapping[str, ArrayLike | list[Any]]) -> None:
        self.columns: dict[str, NDArray[Any]] = {name: np.asarray(column) for name, column in columns.items()}
        if len({len(column) for column in self.columns.values()}) > 1:
            raise ValueError("columns differ in length")

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, Any]]) -> Self:
        rows = list(rows)
        names = dict.fromkeys(name for row in rows for name in row)
        return cls({name: [row.get(name) for row in rows] for name in names})

    @classmethod
    def concatenate(cls, tables: Iterable["Table"]) -> Self:
        tables = list(tables)
        return cls({name: np.concatenate([table[name] for table in tables]) for name in tables[0].columns})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def rows(self) -> Iterator[tuple[Cell, ...]]:
        for start in range(0, len(self), _ROWS_AT_A_TIME):
            block = (column[start : start + _ROWS_AT_A_TIME].tolist() for column in self.columns.values())
            yield from zip(*([_plain(cell) for cell in column] for column in block), strict=True)

    def records(self) -> Iterator[dict[str, Cell]]:
        return (dict(zip(self.columns, row, strict=True)) for row in self.rows())

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns)

    def __str__(self) -> str:
        padded = []
        for name, column in self.columns.items():
            cells = [display(name), *map(display, map(_plain, column.tolist()))]
            padded.append(map(str.ljust if _is_text(column) else str.rjust, cells, repeat(max(map(len, cells)))))
        return "\n".join(map(str.rstrip, map("  ".join, zip(*padded, strict=True))))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        """For a notebook."""
        shown = Table({name: column[:_ROWS_IN_A_NOTEBOOK] for name, column in self.columns.items()})
        rest = f"<p>The first {len(shown):,} of {len(self):,} rows.</p>" * (len(shown) < len(self))
        return shown.html() + rest

    def html(self) -> str:
        """A table element, with everything in it escaped."""
        rows = list(self.rows())
        kinds = ["text" if any(isinstance(row[i], str) for row in rows) else "number" for i in range(len(self.columns))]

        def line(tag: str, cells: Iterable[Cell]) -> str:
            pairs = zip(kinds, map(escape, map(display, cells)), strict=True)
            return "<tr>" + "".join(f'<{tag} class="{kind}">{text}</{tag}>' for kind, text in pairs) + "</tr>\n"

        body = "".join(line("td", row) for row in rows)
        return (
            f'<div class="scroll"><table><thead>{line("th", self.columns)}</thead><tbody>{body}</tbody></table></div>'
        )

    def write(self, stream: TextIO, form: Format) -> None:
        """Write for a reader (`table`), or at full precision (`csv`, `json`)."""
        if form == "table":
            print(self, file=stream)
        elif form == "csv":
            writer = csv.writer(stream, lineterminator="\n")
            writer.writerow(map(_inert, self.columns))
            writer.writerows(map(_inert, row) for row in self.rows())
        else:
            stream.write("[")
            for index, record in enumerate(self.records()):
                finite = {name: _spelt_if_infinite(cell) for name, cell in record.items()}
                stream.write(("," if index else "") + "\n" + json.dumps(finite, ensure_ascii=False))
            stream.write("\n]\n")

    def save(self, path: str | Path, form: Format | None = None) -> None:
        """Write a file atomically, in `form` or as its suffix says: .xlsx, .json, .txt, or else CSV."""
        path = Path(path)
        check_room(path, len(self), len(self.columns))
        with replacing(path) as scratch:
            if path.suffix.lower() == ".xlsx":
                self._save_workbook(scratch)
                return
            with scratch.open("w", encoding="utf-8", newline="") as stream:
                self.write(stream, form or format_for(path))

    def _save_workbook(self, path: Path) -> None:
        from openpyxl import Workbook
        from openpyxl.cell import WriteOnlyCell

        rows = [tuple(map(_spelt_if_infinite, row)) for row in (tuple(self.columns), *self.rows())]
        if any(isinstance(cell, str) and len(printable(cell)) > _EXCEL_CHARACTERS for row in rows for cell in row):
            raise InputError(f"a cell of Excel holds {_EXCEL_CHARACTERS:,} characters; write a .csv instead")
        book = Workbook(write_only=True)
        sheet = book.create_sheet()

        def text_cell(text: str) -> Any:
            cell = WriteOnlyCell(sheet, printable(text))
            cell.data_type = "s"  # openpyxl would store "=..." as a formula
            return cell

        for row in rows:
            sheet.append([text_cell(cell) if isinstance(cell, str) else cell for cell in row])
        book.save(path)


def format_for(path: Path) -> Format:
    formats: dict[str, Format] = {".json": "json", ".txt": "table"}
    return formats.get(path.suffix.lower(), "csv")


def check_room(path: Path, rows: int, columns: int) -> None:
    """Refuse a table that this kind of file cannot hold."""
    if path.suffix.lower() == ".nc":
        raise InputError(f"{path}: only the fit of a --model is written as netCDF; write a .csv, .json or .xlsx")
    if path.suffix.lower() == ".xlsx" and (rows > _EXCEL_ROWS or columns > _EXCEL_COLUMNS):
        raise InputError(
            f"{path} would have {rows:,} rows and {columns:,} columns, "
            f"and Excel holds {_EXCEL_ROWS:,} and {_EXCEL_COLUMNS:,}; write a .csv instead"
        )


def _spelt_if_infinite(cell: Cell) -> Cell:
    """Neither JSON nor a workbook has a number for it."""
    return str(cell) if cell in (math.inf, -math.inf) else cell


def _plain(cell: Any) -> Cell:
    value: Cell = cell.item() if isinstance(cell, np.generic) else cell
    return None if value != value else value


def _is_text(column: NDArray[Any]) -> bool:
    return any(isinstance(cell, str) for cell in column[:100])


def _inert(cell: Cell) -> Cell:
    """A leading apostrophe stops a spreadsheet from running a label as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def paragraphs(*sentences: str) -> str:
    """Text as HTML, to go beside a table in a notebook."""
    return "".join(f"<p>{escape(printable(sentence))}</p>" for sentence in sentences)


def display(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if 1000 <= abs(cell) < 1e12 else f"{cell:.4g}"
    return "" if cell is None else printable(str(cell))
