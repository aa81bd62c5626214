"""A spec's data, from a table with a row for each observation.

    school  sector  score                   {"school": ["A", "B"], "s": ["A", "A", "B"],
    A       0       5.1         becomes      "sector": [0, 1],
    A       0                                "score": [5.1, nan, 4.4]}
    B       1       4.4

where `s` indexes the plate `school`, `sector` is in that plate, and `score` is observed in a plate of rows.
"""

import re
from collections.abc import Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import InputError
from crossbayes.inference.binding import MAX_PLATE
from crossbayes.inference.problem import as_spec
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Axis
from crossbayes.ir.expr import Expr
from crossbayes.ir.spec import Data, Spec
from crossbayes.language import Model
from crossbayes.reading import Columns, Sheet, Source, column_key, factorise, read_sheet, rows_below
from crossbayes.reading.columns import HEADER_ROWS

_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_NO_LABEL = {"na", "n/a", "#n/a", "nan", "null"}
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")
_UNIT = re.compile(r"\s+[(\[].*[)\]]$")


class _Members(NamedTuple):
    """The members of a plate, and the one that each row belongs to."""

    labels: list[str] | None
    of_row: NDArray[np.intp]
    size: int


def read_data(spec: Spec | Model, source: "Source | Sheet", *, sheet: str | int | None = None) -> dict[str, Any]:
    """The data for a spec, from a CSV, a workbook or a DataFrame that has a row for each observation.

    Each input is the column of its name. One that is outside the plate of rows repeats its value down the column.
    A single number, or an observed variable, may have no column: it is then left out, to be added or predicted.

    Args:
        spec: Says which columns are wanted, and in which plates.
        source: A path, or a DataFrame.
        sheet: A worksheet's name, or its number from 1.
    """
    table = source if isinstance(source, Sheet) else read_sheet(source, sheet=sheet)
    return _Reader(as_spec(spec), table).data()


def read_new_data(spec: Spec, table: Sheet) -> dict[str, Any]:
    """Like `read_data`, but any column may be absent, since the fit may have it."""
    return _Reader(spec, table).data(complete=False)


class _Reader:
    def __init__(self, spec: Spec, table: Sheet) -> None:
        if compound := [item.name for item in spec.data if not isinstance(item.value, Expr)]:
            raise InputError(f"{compound[0]} is more than a number for each row, so give the data as JSON")
        self._spec, self._observed = spec, {site.name for site in spec.sites if site.observed}
        self._names = [*(item.name for item in spec.data), *(axis.name for axis in spec.plates)]
        top = max(range(min(len(table), HEADER_ROWS)), key=lambda row: len(self._matches(table.cells[row])))
        self._header, self._where = table.cells[top].tolist(), table.where(top)
        self._first_row = table.rows[top] + 1
        self._columns = Columns(rows_below(table, top), self._places())
        self._members: dict[Axis, _Members] = {}
        self._row_plates: Axes = ()
        """Those whose members together tell the rows apart."""
        self._labels: dict[str, list[str]] = {}
        """Of the plates that are indexed, or that lie across the columns."""
        self._picks: dict[str, Array] = {}
        """For each input that indexes a plate, the position that each row picks."""

    def data(self, *, complete: bool = True) -> dict[str, Any]:
        self._refuse_totals()
        across = {item.name: self._across(item) for item in self._spec.data if item.name not in self._columns}
        items = [item for item in self._spec.data if item.name in self._columns or across[item.name]]
        absent = [item for item in self._spec.data if item not in items]
        missing = [item for item in absent if complete and item.plates and item.name not in self._observed]
        if missing or (not self._columns.places and not items):
            present = ", ".join(repr(cell[:30]) for cell in self._header[:20])
            names = [name for item in missing or absent for name in (item.name, item.indexes and item.indexes.name)]
            wanted = " or ".join(map(repr, filter(None, names)))
            raise InputError(f"{self._where}: no column is named {wanted}; the header has {present}")
        for plate in self._spec.plates:
            self._find_groups(plate)
        down = {item: item.plates[:-1] if across.get(item.name) else item.plates for item in items}
        for item in absent:  # an outcome that is still to be predicted has rows all the same
            if item.name in self._observed and all(plate.name in self._columns for plate in item.plates):
                down[item] = item.plates
        for item in sorted(down, key=lambda item: (-len(down[item]), item.name not in self._observed)):
            self._find_rows(item, down[item])
        values: dict[str, Any] = {}
        for item in items:
            if columns := across.get(item.name):
                each = [self._arranged(item, down[item], self._numbers(item, place)) for place in columns.values()]
                values[item.name] = np.stack(each, axis=-1)
            elif item.indexes:
                places = self._arranged(item, item.plates, self._picks[item.name]).astype(int)
                values[item.name] = np.array(self._labels[item.indexes.name], object)[places].tolist()
            else:
                values[item.name] = self._arranged(item, item.plates, self._numbers(item))
        listed = {plate.name: members.labels for plate, members in self._members.items() if members.labels}
        if len(self._header) == 1 and items and items[0].name in self._observed and len(items[0].plates) == 1:
            return {items[0].name: self._with_gaps(values[items[0].name])}
        return {**self._labels, **listed, **values}

    def _matches(self, header: Iterable[str]) -> dict[str, list[int]]:
        """The columns that could be each input or plate. Case and spacing count only where they tell names apart."""
        cells = list(header)
        keys = ["" if cell in self._names else column_key(_UNIT.sub("", cell)) for cell in cells]
        found = {
            name: [place for place, cell in enumerate(cells) if cell == name]
            or [place for place, key in enumerate(keys) if key == column_key(name)]
            for name in self._names
        }
        return {name: places for name, places in found.items() if places}

    def _places(self) -> dict[str, int]:
        found = self._matches(self._header)
        inputs = {item.name: found[item.name][0] for item in self._spec.data if item.name in found}
        for name, (place, *more) in found.items():
            if more:
                raise InputError(f"{self._where}: several columns are named {name!r}")
            if len(rivals := [other for other in inputs if inputs[other] == place]) > 1:
                raise InputError(f"{self._where}: {self._header[place]!r} could be {' or '.join(rivals)}; rename it")
        places = {name: place for name, (place,) in found.items()}
        for plate in self._spec.plates:  # the one index into a plate may go by the plate's name
            if len(indices := self._indices(plate)) == 1 and plate.name in places:
                places.setdefault(indices[0].name, places[plate.name])
        return places

    def _indices(self, plate: Axis) -> list[Data]:
        return [item for item in self._spec.data if item.indexes == plate]

    def _across(self, item: Data) -> dict[str, int]:
        """Columns such as `x_age` and `x_height`, or `x1` and `x2`, are the members of the input's last plate."""
        pattern = re.compile(rf"{item.name}(?:[_. ]+(.+)|\[(.+)\]|(\d+))", re.IGNORECASE)
        if len(item.plates) < 2 or item.indexes or item.plates[-1].name in self._columns:
            return {}
        free = ((place, cell) for place, cell in enumerate(self._header) if place not in self._columns.places.values())
        found = [(match[match.lastindex or 0], place) for place, cell in free if (match := pattern.fullmatch(cell))]
        columns, plate = dict(found), item.plates[-1].name
        if not found:
            return {}
        if len(columns) < len(found):
            raise InputError(f"{self._where}: several columns are the same member of {item.name}")
        labels = self._labels.setdefault(plate, _in_order(list(columns), sort_text=False))
        if set(labels) != set(columns):
            raise InputError(f"{self._where}: the columns of {item.name} must end in {', '.join(labels)}")
        return {label: columns[label] for label in labels}

    def _find_groups(self, plate: Axis) -> None:
        """The members of a plate that is indexed are the labels in the columns that index it."""
        names = [item.name for item in self._indices(plate) if item.name in self._columns]
        if not names:
            return
        cells = [self._label_cells(name) for name in names]
        labels = self._labels.get(plate.name) or _in_order(list(dict.fromkeys(x for each in cells for x in each)))
        if (size := self._spec.plates[plate]) and "0" in labels and set(labels) <= set(map(str, range(size))):
            labels = list(map(str, range(size)))  # positions, of which some may have no row
        self._labels[plate.name] = labels
        for name, column in zip(names, cells, strict=True):
            self._picks[name] = _places_among(labels, column, name)
        if len(names) == 1 and not any(plate in item.plates for item in self._indices(plate)):
            self._members[plate] = _Members(labels, self._picks[names[0]], len(labels))

    def _find_rows(self, item: Data, plates: Axes) -> None:
        """A plate's members are in the column of its name. One plate may do without, and number the rows."""
        count, unknown = len(self._columns), [plate for plate in plates if plate not in self._members]
        is_first = bool(unknown) and not self._row_plates
        self._row_plates = plates if is_first else self._row_plates
        if is_first and len(plates) == 1:  # the rows keep their order, and take labels only if those tell them apart
            cells = self._columns.text(plates[0].name, blanks=True) if plates[0].name in self._columns else []
            self._members[plates[0]] = _Members(
                cells if len({*cells} - {""}) == count else None, np.arange(count), count
            )
            return
        for plate in sorted(unknown, key=lambda plate: plate.name not in self._columns):
            others = [self._members[other] for other in plates if other in self._members]
            if plate.name in self._columns:
                cells = self._label_cells(plate.name)
                labels = self._labels.get(plate.name) or _in_order(list(dict.fromkeys(cells)), sort_text=False)
                self._members[plate] = _Members(labels, _places_among(labels, cells, plate.name), len(labels))
            elif is_first and plate == plates[-1] and len(others) == len(plates) - 1 and not self._indices(plate):
                places = _number_within(_cells_of(others, count))
                self._members[plate] = _Members(None, places, int(places.max()) + 1)
            else:
                raise InputError(f"{self._where}: {item.name} needs a column that says which {plate.name} each row is")

    def _label_cells(self, name: str) -> list[str]:
        texts, codes = factorise(self._columns.labels(name))
        seen: dict[float, str] = {}
        texts = [re.sub(r"^([-+]?\d+)\.0+$", r"\1", text) for text in texts]
        for code, text in enumerate(texts):
            problem = f"{text!r} says that the {name} is missing" if text.casefold() in _NO_LABEL else ""
            if text.isdecimal() and len(text) < 16 and (other := seen.setdefault(float(text), text)) != text:
                problem = f"{text!r} is nearly {other!r}; spell them alike, or clearly apart"
            if problem:
                place = self._columns.body.where(int((codes == code).argmax()), self._columns.places[name])
                raise InputError(f"{place}: {problem}")
        cells: list[str] = np.array(texts, object)[codes].tolist()
        return cells

    def _numbers(self, item: Data, place: int | None = None) -> Array:
        """Only an observation may be missing. A value that is repeated down its column may be written once."""
        column = self._columns.body.select(columns=[self._columns.places[item.name] if place is None else place])
        if any(cell.casefold() in _TRUTH for cell in column.cells[:100, 0]):
            column.cells[:, 0] = [
                f"{_TRUTH[x.casefold()]:g}" if x.casefold() in _TRUTH else x for x in column.cells[:, 0]
            ]
        return column.numbers(blanks=True)[:, 0]

    def _arranged(self, item: Data, plates: Sequence[Axis], column: Array) -> Array:
        """The column as an array along the plates."""
        members = [self._members[plate] for plate in plates]
        shape = [each.size for each in members]
        if prod(shape) > MAX_PLATE:
            raise InputError(f"{item.name} would have more than {MAX_PLATE:,} values, which is the limit")
        cells, array = _cells_of(members, len(column)), np.full(prod(shape), np.nan)
        rows = np.flatnonzero(~np.isnan(column))
        array[cells[rows[::-1]]] = column[rows[::-1]]

        def place(cell: int) -> str:
            found = zip(plates, members, np.unravel_index(cell, shape), strict=True) if plates else ()
            return " and ".join(f"{axis.name} {each.labels[i] if each.labels else i + 1}" for axis, each, i in found)

        for row in rows[array[cells[rows]] != column[rows]][:1]:
            rule = f"one value for {place(cells[row])}" if plates else "a single number"
            first = self._columns.body.rows[rows[cells[rows] == cells[row]][0]]
            raise InputError(f"{self._columns.where(row)}: {item.name} is {rule}, but differs from row {first}")
        if item.name in self._observed and set(plates) >= set(self._row_plates):
            for row in np.flatnonzero(_number_within(cells))[:1]:
                raise InputError(
                    f"{self._columns.where(row)}: there is an earlier row for {place(cells[row]) or item.name}"
                )
        for cell in np.flatnonzero(np.isnan(array))[: item.name not in self._observed]:
            where = self._columns.where(int((cells == cell).argmax())) if cell in cells else self._columns.body.name
            detail = "" if cell in cells else f" for {place(cell)}, which has no row"
            raise InputError(f"{where}: {item.name} is missing{detail}; only an observed variable may be")
        return array.reshape(shape)

    def _with_gaps(self, values: Array) -> Array:
        """In a table of one column, a missing value is an empty line. A file with one after every line has none."""
        places = self._columns.body.rows - self._first_row
        if len(places) > 2 and (np.diff(places, prepend=-1) == 2).all() and self._columns.body.separator:
            return values
        whole = np.full(places[-1] + 1, np.nan)
        whole[places] = values
        return whole

    def _refuse_totals(self) -> None:
        last = self._columns.body.cells[-1]
        for place, cell in enumerate(last):
            if _TOTAL.fullmatch(cell) and (self._columns.body.cells[:, place] == cell).sum() == 1:
                raise InputError(
                    f"{self._columns.where(-1)}: {cell!r} marks a summary and no observation; delete the row"
                )


def _in_order(labels: list[str], *, sort_text: bool = True) -> list[str]:
    """Numbers by their value, so that neither the order of the rows nor the digits of `10` decide."""
    if all(map(_NUMBER.fullmatch, labels)):
        return sorted(labels, key=float)
    return sorted(labels) if sort_text else labels


def _places_among(labels: Sequence[str], cells: Sequence[str], name: str) -> NDArray[np.intp]:
    places = {label: place for place, label in enumerate(labels)}
    try:
        return np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
    except KeyError as error:
        raise InputError(f"{name} holds {error}, which is not among the labels {', '.join(labels[:10])}") from None


def _cells_of(members: Sequence[_Members], rows: int) -> NDArray[np.intp]:
    """Each row's place in a flattened array along these plates."""
    cells = np.zeros(rows, np.intp)
    for each in members:
        cells = cells * each.size + each.of_row
    return cells


def _number_within(groups: NDArray[np.intp]) -> NDArray[np.intp]:
    """0, 1, 2, ... down the rows of each group."""
    order, numbers = groups.argsort(kind="stable"), np.empty_like(groups)
    numbers[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return numbers
