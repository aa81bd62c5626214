"""Tables that look like counts of tokens and are not: incidence data, and clades counted at several ranks."""

from collections.abc import Sequence

import numpy as np

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.layouts import role_of, style_of
from crossbayes.models.bags.counts.table import SAMPLED_ROWS, Matrix, Table

MIN_TYPES = 8
"""A shorter list says too little about its first number."""
_NAME_THEM = "If these are counts, name their columns with --count-column"
_MARKS = {"true", "false", "yes", "no", "y", "n", "x", "+", "-", "p", "a", "present", "absent", "0", "1", ""}


def incidence_error(source: str, evidence: str, remedy: str = "") -> InputError:
    return InputError(
        f"{source} looks like incidence (presence and absence) data: {evidence}. Incidence is not counts: "
        f"the number of tokens of each type is needed{remedy and '. '}{remedy}"
    )


def refuse_ones(table: Table, counts: Matrix) -> None:
    """Refuse counts that are all 0 or 1, or a block that is so between its ends, unless the user has named them."""
    if table.given["count"]:
        return
    if counts.max() == 1:
        raise incidence_error(table.body.name, "every value is 0 or 1", _NAME_THEM)
    for rows in (counts, counts.T) if counts.ndim == 2 else ():
        inner = np.flatnonzero(rows.max(axis=1) <= 1)
        # Were these tokens, so many pairs of them would be expected to share a cell.
        pairs = ((ones := rows[inner].sum(axis=1)) @ (ones - 1)) / (2 * rows.shape[1])
        if pairs > 7 and np.ptp(inner) + 1 == len(inner) > len(rows) / 2:
            raise incidence_error(table.body.name, "every value is 0 or 1, except at the table's edge", _NAME_THEM)


def refuse_marks(table: Table) -> None:
    """Refuse a table without counts that has a column such as `present`, or cells such as `TRUE` and `x` instead."""
    marked = table.having("units") + [
        column
        for column in table.having(None, numeric=False)
        if {cell.casefold() for cell in table.cells(column)[:SAMPLED_ROWS]} <= _MARKS
    ]
    if marked and not table.repeats(*table.having("bag", "type", "id")):
        raise incidence_error(table.body.name, f"there are no counts, only {table.listing(marked)}")


def refuse_sampling_units(table: Table, types: list[str], bags: Sequence[Matrix]) -> None:
    """Refuse incidence frequencies as iNEXT takes them: a number of sampling units, which no type exceeds.

    `bags` has each bag's numbers in the table's order, and `types` the labels of the first bag's, if it has any.
    """
    if len(bags[0]) < 2 or table.of_words:
        return
    for end in (0, -1) if types else ():
        named = role_of(types[end]) == "units" or (types[end] == "T" and max(map(len, types)) > 1)
        if named and all(bag[end] == bag.max() for bag in bags):
            remedy = f"If the rest are counts, leave {types[end]!r} out with --ignore"
            raise incidence_error(table.body.name, f"no value exceeds {types[end]!r}", remedy)
    if types and not types[0] and all(bag[0] == bag.max() > 0 for bag in bags):
        raise incidence_error(table.body.name, "no value exceeds the first, which has no label")
    if not table.given["count"] and (evidence := _unlabelled_units(types, bags)):
        raise incidence_error(table.body.name, evidence, _NAME_THEM)


def _unlabelled_units(types: list[str], bags: Sequence[Matrix]) -> str | None:
    """Why each bag's first number may be its sampling units. That it is the largest is not enough: lists get sorted."""
    if len(bags[0]) < MIN_TYPES or not all(
        len(bag) > 1 and 5 * bag[1:].max() >= bag[0] == bag.max() > 5 for bag in bags
    ):
        return None
    units, rest = np.array([bag[0] for bag in bags]), bags[0][1:]
    reached = sum(np.count_nonzero(bag[1:] == bag[0]) for bag in bags)
    nameless = all(label.isdecimal() for label in types)
    styles = set(map(style_of, types[1:SAMPLED_ROWS]))
    signs = {
        "it is the same in every bag": len(bags) > 1 and np.ptp(units) == 0 and units.sum() >= 20,
        "several types reach it": reached > len(bags) and units.min() >= 10 and 1 in rest,
        "the rest rise": (np.diff(rest) >= 0).all() and len(set(rest.tolist())) > 3,
        "the rest are in no order": nameless and len(rest) >= 15 and not _falls(rest),
        "its label is unlike the rest": len(styles) == 1 and style_of(types[0]) not in styles,
    }
    found = [sign for sign, shown in signs.items() if shown]
    return f"no value exceeds the first, as with a number of sampling units, and {found[0]}" if found else None


def refuse_nested_clades(table: Table, types: list[str]) -> None:
    """MetaPhlAn and Kraken list `k__Bacteria` beside `k__Bacteria|p__Firmicutes`, so a read is in several rows."""
    known = set(types)
    for name in types:
        if "|" in name and name[1:2] == "_" and (parent := name.rpartition("|")[0]) in known:
            raise InputError(
                f"{table.body.name}: {parent!r} includes {name!r}, so the same tokens are counted at several ranks; "
                "keep the rows of one rank"
            )


def _falls(counts: Matrix) -> bool:
    """Whether a list is sorted by abundance, at least roughly."""
    return bool(np.ptp(counts) == 0 or np.corrcoef(np.arange(len(counts)), np.log1p(counts))[0, 1] < -0.5)
