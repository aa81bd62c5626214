"""Find a table's header, and give each column a role by its name or by the user's word."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.layouts import WIDE, Role, in_series, role_of
from crossbayes.models.bags.counts.options import Options, find_columns
from crossbayes.models.bags.counts.record import listed, plural
from crossbayes.models.bags.counts.table import Table, ascends, is_numeric
from crossbayes.reading import Sheet, rows_below
from crossbayes.reading.columns import HEADER_ROWS
from crossbayes.reading.numbers import is_missing, looks_numeric


def split_header(sheet: Sheet, options: Options, *, has_header: bool = False) -> Table:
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
    numeric = [is_numeric(body, column) for column in range(len(names))]
    counts = [column for column in given["count"] if column not in given["bag"] + given["type"]]
    given["count"] = [column for column in counts if numeric[column]] or counts  # a range may take in labels
    if both := set(given["bag"]) & set(given["type"]):
        raise InputError(f"{sheet.name}: {names[min(both)]!r} cannot give both the bags and the types")
    for role, wanted in asked.items():
        if wanted and not given[role]:
            raise InputError(f"{sheet.name}: {listed(wanted)} cannot give the {role}s, since another option takes it")
    group = None if options.group is None else find((options.group,), "to group by")[0]
    table = Table(body, names, [*map(role_of, names)], numeric, row is not None, options, given, ignored, group)
    return replace(table, roles=_roles(table))


def _roles(table: Table) -> list[Role | None]:
    """A name loses its meaning among others of its kind, and the user's word overrules it.

    So `N` is one of the letters `A` to `Z`, `SE` one of the codes round it, `year` one of a text's words, and
    `count_2019` one of a series.
    """
    roles, names, unexplained = list(table.roles), table.names, table.unexplained
    lengths = Counter(len(names[column]) for column in unexplained)
    words = len(unexplained) > 1 and table.of_words and not table.having("type", numeric=False)
    for column, (name, numbered) in enumerate(zip(names, in_series(names), strict=True)):
        if roles[column] and column and table.numeric[column] and not table.is_fractional(column):
            inside = bool(unexplained) and unexplained[0] < column < unexplained[-1]
            is_code = len(name) <= (3 if inside else 1) and 2 * lengths[len(name)] > len(unexplained)
            is_word = words and (inside or (name.isalpha() and (column > unexplained[0] or table.has_zero(column))))
            if is_code or is_word or (numbered and roles[column] == "count"):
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
        labelling = [column for column in range(len(names)) if not column or not is_numeric(body, column)]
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
    numbered = options.layout in WIDE and not looks_numeric(first[0]) and ascends(first[1:])
    return 0 if numbered or any(is_numeric(below, column) for column in worded) else None
