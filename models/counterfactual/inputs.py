"""Networks and ratings from users' tables, and the data that come with the package.

networks.csv and mutability.csv are from Sloman, Love and Ahn (1998), read by a model from the published figure.
correlations.csv is Table 1 of Yarlett and Ramscar (2001), as printed.
"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from crossbayes.errors import InputError
from crossbayes.models.counterfactual.network import (
    FULL_STRENGTH,
    Indices,
    Network,
    first_repeat,
    folded,
    nearest,
)
from crossbayes.reading import Columns, Sheet, Source, column_key, factorise, read_columns, read_sheet, rows_below
from crossbayes.system.terminal import note

CONCEPTS = ("robin", "chair", "apple", "guitar")
CAVEAT = "built-in concepts hold only the strongest edges of Sloman, Love and Ahn (1998), unweighted: each is set to 3"

PUBLISHED_CORRELATIONS = Path(__file__).with_name("correlations.csv")
PUBLISHED_MUTABILITY = Path(__file__).with_name("mutability.csv")

Rows = Literal["feature", "depends_on"]
_CORNERS: dict[str, Rows] = {"featuredependson": "feature", "dependsonfeature": "depends_on"}


def concept(name: str) -> Network:
    """A built-in concept. Only its strongest edges were published, without weights, so each has strength 3."""
    if folded(name) not in CONCEPTS:
        raise InputError(f"unknown concept {name!r}; the built-in ones are {', '.join(CONCEPTS)}")
    return concepts()[folded(name)]


def concepts() -> dict[str, Network]:
    """The four built-in concepts, by name."""
    edges = _rows_of(Path(__file__).with_name("networks.csv"), "concept", "feature", "depends_on")
    features = _rows_of(PUBLISHED_MUTABILITY, "concept", "feature")
    return {
        name: Network.from_edges(
            [(feature, parent, FULL_STRENGTH) for owner, feature, parent in edges if owner == name],
            [feature for owner, feature in features if owner == name],
        )
        for name in CONCEPTS
    }


def read_network(source: Source, *, concept: str | None = None, rows: Rows | None = None) -> Network:
    """One network, as `read_networks` reads it. `concept` chooses among several in an edge list."""
    return choose(read_networks(source, rows=rows), concept)


def read_networks(source: Source, *, rows: Rows | None = None) -> dict[str, Network]:
    """Read a matrix, or an edge list with columns feature, depends_on, strength and perhaps concept.

    `rows` says what each row of a matrix is: a `feature`, which depends on the columns, or `depends_on`, what the
    columns depend on, as in the paper. A network with no concept's name is filed under "".
    """
    if rows not in (None, "feature", "depends_on"):
        raise InputError(f"rows must be feature or depends_on, not {rows!r}")
    sheet = read_sheet(source)
    headings = {column_key(cell) for cell in sheet.cells[0]}
    labels = {column_key(cell) for cell in sheet.cells[1:100, 0]}
    is_edge_list = {"feature", "dependson"} <= headings
    if not is_edge_list and (rows or (headings & labels) - {""}) and _is_labelled(sheet):
        _report(sheet)
        return {"": _from_matrix(sheet, rows)}
    required = {"feature": ["child"], "depends_on": ["parent"], "strength": ["weight"]}
    try:
        table = read_table(sheet, required, {"concept": []})
    except InputError as error:
        if headings & {"feature", "dependson", "strength"}:
            raise
        raise InputError(f"{error}; a matrix needs the same names in its first row and first column") from None
    strength = table.numbers("strength", blanks=True)
    table.require("feature")
    is_edge = table.filled("depends_on")  # any other row only declares its feature
    for row in np.flatnonzero(is_edge & np.isnan(strength))[:1]:
        raise InputError(f"{table.where(row)}: the strength is missing")
    for row in np.flatnonzero(~is_edge & (np.nan_to_num(strength) != 0))[:1]:
        raise InputError(f"{table.where(row)}: there is a strength, but depends_on is missing")
    ends = table.body.cells.take([table.places["feature"], table.places["depends_on"]], axis=1)
    ends[~is_edge, 1] = ends[~is_edge, 0]

    def build(rows: slice | Indices) -> Network:
        own = np.arange(len(table))[rows]
        names, codes = factorise(ends[rows].ravel())
        _refuse_lookalikes(names, lambda name: table.where(own[np.argmax(codes == name) // 2]))
        edges = own[is_edge[rows]]
        child, parent = codes[::2][is_edge[rows]], codes[1::2][is_edge[rows]]
        return Network.from_indices(names, child, parent, strength[edges], lambda edge: table.where(edges[edge]))

    if "concept" not in table:
        return {"": build(slice(None))}
    names, owner = factorise(concept_column(table))
    return {name: build(np.flatnonzero(owner == index)) for index, name in enumerate(names)}


def choose(networks: Mapping[str, Network], concept: str | None) -> Network:
    """The network of a concept, which need not be named where there is just one."""
    if len(networks) == 1 and not (concept and "" not in networks):
        return next(iter(networks.values()))
    if not concept:
        raise InputError(f"there are {len(networks)} concepts ({', '.join(list(networks)[:10])}); name one")
    for name, network in networks.items():
        if folded(name) == folded(concept):
            return network
    raise InputError(f"there is no network for concept {concept!r}; the nearest is {nearest(concept, networks)!r}")


def read_table(
    source: "Source | Sheet", required: Mapping[str, Iterable[str]], optional: Mapping[str, Iterable[str]]
) -> Columns:
    table = read_columns(source, required, optional)
    _report(table.body)
    return table


def concept_column(table: Columns) -> list[str]:
    """Each row's concept, in one spelling for each, or "" where the table has no such column."""
    if "concept" not in table:
        return [""] * len(table)
    names, codes = factorise(table.text("concept"))
    spelling = {folded(name): name for name in reversed(names)}
    names = [spelling[folded(name)] for name in names]
    return [names[code] for code in codes]


def _rows_of(path: Path, *names: str) -> list[tuple[str, ...]]:
    table = read_columns(path, {name: [] for name in names})
    return list(zip(*map(table.text, names), strict=True))


def _report(sheet: Sheet) -> None:
    for remark in sheet.notes:
        note(f"{sheet.name}: {remark}")


def _is_labelled(sheet: Sheet) -> bool:
    """A matrix names each row once. An edge list with no header repeats a name, or has only three columns."""
    labels = sheet.cells[1:, 0].tolist()
    return len(sheet.columns) != 3 or set(map(folded, labels)) <= set(map(folded, sheet.cells[0, 1:]))


def _from_matrix(sheet: Sheet, rows: Rows | None) -> Network:
    body = rows_below(sheet, 0)
    across, down = sheet.cells[0, 1:].tolist(), body.cells[:, 0].tolist()
    for names, where in ((across, lambda index: sheet.where(0, index + 1)), (down, body.where)):
        if "" in names:
            raise InputError(f"{where(names.index(''))}: the feature's name is missing")
        _refuse_lookalikes(names, where)
    # R turns the spaces in a header into dots, so rows and columns are matched as column names are.
    place = {column_key(name): index for index, name in enumerate(across)} | {n: i for i, n in enumerate(across)}
    order = np.array([place.get(name, place.get(column_key(name), -1)) for name in down])
    for row in np.flatnonzero(order < 0)[:1]:
        raise InputError(f"{body.where(row)}: {down[row]!r} has no column; is it {nearest(down[row], across)!r}?")
    for column in np.setdiff1d(np.arange(len(across)), order)[:1]:
        raise InputError(f"{sheet.where(0, column + 1)}: {across[column]!r} has no row")
    cells = body.select(columns=order + 1)
    for row in np.flatnonzero(body.lengths < sheet.lengths[0] - 1)[:1]:
        raise InputError(f"{body.where(row)} has fewer cells than the header")
    values = cells.numbers(blanks=True)
    unknown = np.isnan(values) & (cells.cells != "") & (cells.cells != "-") & ~np.eye(len(down), dtype=bool)
    for row, column in np.argwhere(unknown)[:1]:
        raise InputError(f"{cells.where(row, column)}: the strength is missing; for no dependency, write 0")
    values = np.nan_to_num(values)
    rows = rows or _CORNERS.get(column_key(sheet.cells[0, 0]))
    if rows is None and (values != values.T).any():
        raise InputError(
            f"{sheet.name} does not say which way the matrix runs: give --rows feature if each row depends on the "
            "columns, or --rows depends_on if each column depends on the rows, as in the paper"
        )
    row, column = np.nonzero(values)
    child, parent = (row, column) if rows == "feature" else (column, row)
    return Network.from_indices(
        down, child, parent, values[row, column], lambda edge: cells.where(row[edge], column[edge])
    )


def _refuse_lookalikes(names: list[str], where: Callable[[int], str]) -> None:
    """`Wings` beside `wings` is likelier a slip than a second feature, and would silently cut the network."""
    distinct, codes = factorise([folded(name) for name in names])
    if len(distinct) < len(names):
        first, second = first_repeat(codes)
        raise InputError(
            f"{where(second)}: {names[second]!r} repeats or respells {names[first]!r}; give each feature one name"
        )
