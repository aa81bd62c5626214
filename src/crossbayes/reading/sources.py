"""Text files, workbooks and DataFrames, each to a rectangle of stripped text."""

import csv
import gzip
import io
import os
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import InputError
from crossbayes.reading.numbers import looks_numeric

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"
Cells: TypeAlias = NDArray[np.object_]

MAX_BYTES = 200_000_000
MAX_CELLS = 100_000_000
HEAD_ROWS = 200
"""How many rows are looked at to tell a table's separator and width."""

_GZIP_SIGNATURE = b"\x1f\x8b"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# A table holds too few letters to choose among all encodings: left free, the library reads `Süd` as Chinese.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_REAL = (float, np.floating)
_SEPARATORS = "\t;,|"
_ENDS_IN_NUMBER = re.compile(r"\s[-+.\d][-+.,\deE]*\s*$")


@dataclass(frozen=True, eq=False)
class RawTable:
    """Every cell of a source. `lengths` says how many cells each row had before it was padded."""

    name: str
    cells: Cells
    lengths: NDArray[np.intp]
    separator: str | None = None


def read_raw_table(source: Source, sheet: str | int | None) -> RawTable:
    if hasattr(source, "columns") and hasattr(source, "iloc"):
        return _from_frame(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected the path of a table or a DataFrame, not {type(source).__name__}")
    name = os.fspath(source)
    data = read_bytes(Path(name).expanduser())
    if data.startswith(_WORKBOOK_SIGNATURES):
        return _from_workbook(name, data, sheet)
    if sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheet {sheet!r}")
    return _from_text(name, data)


def as_text(value: Any) -> str:
    """A value as a spreadsheet shows it: 3.0 is `3`, and None and NaN are empty."""
    if type(value) is int or isinstance(value, _REAL):
        return "" if value != value else _number_as_text(value)
    return "" if value is None else unicodedata.normalize("NFC", str(value).strip())


@lru_cache(maxsize=4096, typed=True)  # a table of counts holds a few numbers many times
def _number_as_text(value: float) -> str:
    return str(value or 0).removesuffix(".0")


def read_bytes(path: Path) -> bytes:
    """A file's contents, unpacked if it is gzipped."""
    try:
        with path.open("rb") as stream:
            too_large = os.fstat(stream.fileno()).st_size > MAX_BYTES
            data = b"" if too_large else stream.read(MAX_BYTES + 1)
        if data.startswith(_GZIP_SIGNATURE):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is gzipped, but damaged or cut short: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if too_large or len(data) > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES // 10**6:,} MB")
    return data


def _check_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_CELLS:
        raise InputError(f"{name} has {height:,} rows x {width:,} columns, past the limit of {MAX_CELLS:,} cells")


def _from_rows(name: str, rows: Iterable[Sequence[str]], separator: str | None = None) -> RawTable:
    flat: list[str] = []
    lengths = []
    for row in rows:  # a list kept for each row would cost twice the time and memory
        flat += row
        lengths.append(len(row))
    sizes = np.fromiter(lengths, np.intp, len(lengths))
    height, width = len(sizes), int(sizes.max(initial=0))
    _check_size(name, height, width)
    cells = np.fromiter(map(str.strip, flat), object, len(flat))
    if len(cells) < height * width:
        cells, given = np.full((height, width), "", object), cells
        cells[np.arange(width) < sizes[:, None]] = given
    return RawTable(name, cells.reshape(height, width), sizes, separator)


def _from_text(name: str, data: bytes) -> RawTable:
    from charset_normalizer import from_bytes

    readings = from_bytes(data, threshold=1.0, cp_isolation=_ENCODINGS)
    decoded = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)  # valid UTF-8 is no accident
    text = "" if decoded is None else str(decoded)
    if decoded is None or "\0" in text:
        raise InputError(f"{name} is neither text nor a workbook; save it as UTF-8 CSV or xlsx")
    text = unicodedata.normalize("NFC", text.replace("\ufeff", "").rstrip("\x1a"))
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")  # StringIO would take four bytes a character
    separator = _separator(list(islice((line for line in lines if line.strip() and line[0] != "#"), HEAD_ROWS)))
    lines.seek(0)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        raw = _from_rows(name, reader, separator)
        if reader.line_num > len(raw.cells):  # a quoted line break, or a stray quote that swallowed rows
            _check_quotes(name, text, separator)
    except csv.Error as error:
        raise InputError(f"{name}, line {reader.line_num}: {error}; is a quotation mark left open?") from error
    return raw


def _check_quotes(name: str, text: str, separator: str) -> None:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for _ in reader:
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: a quotation mark is not closed where its cell ends") from error


def _separator(lines: list[str]) -> str:
    """The separator that splits the most lines, most evenly, into the most numbers. A single column gets a tab."""

    def score(separator: str) -> tuple[int, int]:
        reader = csv.reader((line[:100_000] for line in lines), delimiter=separator, skipinitialspace=True)
        try:
            rows = [row for row in reader if len(row) > 1]
        except csv.Error:
            return 0, 0
        if 3 * len(rows) <= len(lines):
            return 0, 0
        evenness = max(Counter(map(len, rows)).values())
        return len(rows) + evenness, sum(looks_numeric(cell.strip()) for cell in rows[-1][:50])

    best = max(_SEPARATORS, key=score)
    # Names hold spaces too, so spaces separate only where the lines end in numbers.
    numeric = sum(bool(_ENDS_IN_NUMBER.search(line[-100:])) for line in lines)
    return " " if not any(score(best)) and 2 * numeric >= len(lines) > 0 and " " in lines[0].strip() else best


def _from_workbook(name: str, data: bytes, sheet: str | int | None) -> RawTable:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        has_merges = b"opendocument" not in data[:200]  # calamine cannot list them in ODS
        load = partial(book.get_sheet_by_name, load_merged_cells=has_merges)
        if sheet is None:
            shown = [meta.name for meta in book.sheets_metadata if meta.visible == SheetVisibleEnum.Visible]
            pages = [page for page in map(load, shown) if page.height]
            # A lone column beside real tables is a cover page or notes.
            pages = [page for page in pages if page.width > 1] or pages
        else:
            pages = [load(_sheet_name(name, book.sheet_names, sheet))]
    except CalamineError as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}") from error
    if len(pages) > 1:
        names = ", ".join(repr(page.name) for page in pages)
        raise InputError(f"{name} has several sheets ({names}); choose one with --sheet, or save it alone")
    if not pages or pages[0].end is None:
        return _from_rows(name, [])
    _check_size(name, pages[0].end[0] + 1, pages[0].end[1] + 1)
    # An error such as #REF! must not pass for an empty cell, which may count as zero.
    rows = pages[0].to_python(skip_empty_area=False, preserve_errors=True)
    raw = _from_rows(name, ([*map(as_text, row)] for row in rows))
    for (top, left), (bottom, right) in pages[0].merged_cell_ranges if has_merges else []:
        if left == right < raw.cells.shape[1] and top < len(raw.cells):  # one label for several rows
            raw.cells[top : bottom + 1, left] = raw.cells[top, left]
    return raw


def _sheet_name(name: str, names: list[str], sheet: str | int) -> str:
    choices = {str(number): title for number, title in enumerate(names, 1)} | {title.lower(): title for title in names}
    if str(sheet).lower() not in choices:
        raise InputError(f"{name} has no sheet {sheet!r}; it has {', '.join(map(repr, names))}")
    return choices[str(sheet).lower()]


def _from_frame(frame: Any) -> RawTable:
    if frame.columns.nlevels > 1:
        raise InputError("the DataFrame has several levels of column names; keep one")
    header = [as_text(name) for name in frame.columns]
    # An unnamed index of integers only numbers the rows.
    if any(name is not None for name in frame.index.names) or frame.index.dtype.kind not in "iu":
        header = [*map(as_text, frame.index.names), *header]
        frame = frame.copy().reset_index(allow_duplicates=True)  # without the copy, pandas may warn of fragments
    _check_size("the DataFrame", *frame.shape)
    values = frame.to_numpy(object, copy=True)
    values[frame.isna().to_numpy(bool)] = None
    body = np.fromiter(map(as_text, values.ravel()), object, values.size).reshape(values.shape)
    cells = np.vstack([np.array(header, object), body])
    return RawTable("the DataFrame", cells, np.full(len(cells), len(header)))
