"""What each column of a table of counts holds, and which layout that adds up to."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.layouts import LAYOUTS, Role, role_of, role_of_labels
from crossbayes.models.bags.counts.record import listed
from crossbayes.reading import Columns, Sheet, column_key, rows_below
from crossbayes.reading.columns import HEADER_ROWS
from crossbayes.reading.numbers import is_missing, looks_numeric

SAMPLED_ROWS = 100
MAX_MEASUREMENTS = 12
"""A table with more unnamed numeric columns than this is wide, even if a type in it is called `count`."""


@dataclass(frozen=True, eq=False)
class Headed:
    """A table's body, with each column's name and role. Without a header, the names are `column 1` and so on."""

    body: Sheet
    names: list[str]
    roles: list[Role | None]
    numeric: list[bool]
    has_header: bool
    group: int | None

    def having(self, *roles: Role | None) -> list[int]:
        return [column for column, role in enumerate(self.roles) if role in roles and column != self.group]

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

    def without(self, rows: NDArray[np.bool_]) -> "Headed":
        return replace(self, body=self.body.select(~rows)) if rows.any() else self

    def ignoring(self, used: list[int]) -> list[str]:
        """A note that names the other columns, if there are any."""
        unused = sorted(set(range(len(self.names))) - set(used))
        return (
            [f"ignored {listed(self.names[c] or f'column {self.body.columns[c]}' for c in unused)}"] if unused else []
        )

    def repeats(self, *columns: int) -> bool:
        """Whether two rows agree in all these columns."""
        seen: set[tuple[str, ...]] = set()
        for row in zip(*(self.body.cells[:, column] for column in columns), strict=True):
            if row in seen:
                return True
            seen.add(row)
        return False

    @cached_property
    def unexplained(self) -> list[int]:
        """The numeric columns whose names say nothing: the counts, if the table is wide."""
        return [column for column in self.having(None) if self.numeric[column]]

    @cached_property
    def bag_columns(self) -> list[int]:
        """The columns that together tell one bag from another."""
        return sorted(self.having("bag", "condition") + ([] if self.group is None else [self.group]))

    def unsettled(self, reason: str, layouts: tuple[str, ...] = LAYOUTS) -> InputError:
        return InputError(f"{self.body.name}: {reason}; choose with --layout {' | '.join(layouts)}")


def split_header(table: Sheet, *, layout: str | None, group: str | None, has_header: bool = False) -> Headed:
    row = 0 if has_header else _header_row(table, layout)
    if row is None:
        body, names = table, [f"column {number}" for number in range(1, len(table.columns) + 1)]
    else:
        body, names = rows_below(table, row), table.cells[row].tolist()
        names[0] = names[0].removeprefix("# ")
    numeric = [_is_numeric(body, column) for column in range(len(names))]
    roles = [role_of(name) for name in names]
    unexplained = [column for column, role in enumerate(roles) if role is None and numeric[column]]
    if len(unexplained) > MAX_MEASUREMENTS:  # among the counts of a wide table, `word` and `year` are only words
        for column in range(unexplained[0], len(names)):
            if numeric[column] and (
                column < unexplained[-1] or roles[column] not in ("total", "detail", "trait", "id")
            ):
                roles[column] = None
    if any(len(names[column]) == 1 and names[column].isalpha() for column in unexplained):  # A, B, ..., N, ..., X
        roles = [None if len(name) == 1 and numeric[c] else roles[c] for c, name in enumerate(names)]
    if row:
        body = replace(body, notes=(*body.notes, f"skipped what stands above the header in row {table.rows[row]}"))
    return Headed(body, names, roles, numeric, row is not None, _group_column(table.name, names, group))


def detect_layout(table: Headed) -> str:
    if not table.has_header:
        raise table.unsettled("no header says what the rows and columns are")
    types, counts, unexplained = table.having("type"), table.having("count"), table.unexplained
    counts = [column for column in counts if table.numeric[column]] or counts
    bags = table.having("bag", "condition")
    if counts and table.having("types") and all(table.numeric[column] for column in types):
        return "spectrum"
    # Beside other numeric columns, `N` may be the north plot.
    if counts and (not unexplained or (types and (bags or len(table.names[counts[0]]) > 1))):
        if len(counts) == 2 and not types and all(table.numeric[column] for column in table.having(None, "id")):
            return "spectrum"
        if (column := _spectrum_in_disguise(table, counts[0])) is not None:
            reason = f"{table.names[column]!r} could hold the types' IDs, or be one half of a spectrum"
            raise table.unsettled(reason, ("long", "spectrum"))
        return "long"
    if types and not unexplained:
        if table.having("total"):
            return "long"
        unexplained = [column for column in table.having("bag", "condition", "detail") if table.numeric[column]]
        if not unexplained or table.repeats(*types):
            return "tokens"
    if types and (bags or not table.unexplained or table.repeats(*types, *table.having("id", "detail", "trait"))):
        names = listed(table.names[column] for column in unexplained)
        raise table.unsettled(f"the numbers under {names} may or may not be counts")
    if unexplained and (direction := _direction(table)):
        return direction
    raise table.unsettled(f"the header ({listed(table.names)}) does not say which are the bags and which the types")


def _direction(table: Headed) -> str | None:
    down = "type" if table.having("type") else "bag" if table.having("bag", "condition") else None
    down = down or role_of_labels(table.cells(0)[:SAMPLED_ROWS])
    across = role_of_labels([table.names[column] for column in table.unexplained])
    if down == across:
        return None
    return "bags-in-rows" if down == "bag" or across == "type" else "bags-in-columns"


def _spectrum_in_disguise(table: Headed, counts: int) -> int | None:
    """The numeric column that, with the counts, may make a spectrum, as in `count,species` and `index,frequency`."""
    types, bags = table.having("type"), table.bag_columns
    column = next(iter(types or table.having(None) or table.having("id")), None)
    if column is None or not table.numeric[column] or column_key(table.names[column]) in ("id", "rank"):
        return None
    if not types:
        return column
    # A spectrum lists each count once, in rising order. IDs come before their counts, and do not repeat.
    odd = counts < column or table.repeats(*bags, column) or ascends(table.cells(counts))
    return column if odd and not table.repeats(*bags, counts) else None


def _header_row(table: Sheet, layout: str | None) -> int | None:
    head = table.cells[:HEADER_ROWS]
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
    if layout == "tokens":
        return None
    if any(
        cell and not is_missing(cell) and not looks_numeric(cell) and _is_numeric(table.select(slice(1, None)), column)
        for column, cell in enumerate(first)
    ):
        return 0
    return (
        0
        if layout in ("bags-in-rows", "bags-in-columns") and not looks_numeric(first[0]) and ascends(first[1:])
        else None
    )


def ascends(cells: list[str]) -> bool:
    """Whether the cells rise steadily, as IDs and years do and counts hardly ever."""
    if len(cells) < 3 or not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return False
    steps = np.diff([int(cell) for cell in cells])
    return bool((steps == 1).all() or (len(cells) > 4 and (steps > 0).all()))


def _is_numeric(body: Sheet, column: int) -> bool:
    cells = body.cells[np.flatnonzero(body.filled[:, column])[:SAMPLED_ROWS], column].tolist()
    others = [cell for cell in filterfalse(str.isdecimal, cells) if not looks_numeric(cell)]
    missing = sum(map(is_missing, others))
    return 2 * (len(others) - missing) <= len(cells) - missing


def _group_column(source: str, names: list[str], group: str | None) -> int | None:
    if group is None:
        return None
    keys = [column_key(name) for name in names]
    if column_key(group) not in keys:
        raise InputError(f"{source} has no column {group!r} to group by; it has {listed(names)}")
    return keys.index(column_key(group))
