"""Tables that look like counts of tokens and are not: incidence data, and clades counted at several ranks."""

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.header import SAMPLED_ROWS, Headed
from crossbayes.models.bags.counts.layouts import role_of

MIN_ONES = 4
"""Fewer counts than this may all be 1 by chance."""
_MARKS = {"true", "false", "yes", "no", "y", "n", "x", "+", "-", "p", "a", "present", "absent", "0", "1", ""}


def incidence_error(source: str, evidence: str, remedy: str = "") -> InputError:
    return InputError(
        f"{source} looks like incidence (presence and absence) data: {evidence}. Incidence is not counts: "
        f"the number of tokens of each type is needed{remedy and '. '}{remedy}"
    )


def refuse_ones(table: Headed, counts: NDArray[np.int64]) -> None:
    """Refuse counts that are all 0 or 1, unless the user has named their columns."""
    if counts.max() == 1 and counts.sum() >= MIN_ONES and not table.given["count"]:
        remedy = "If these are counts, name their columns with --count-column"
        raise incidence_error(table.body.name, "every value is 0 or 1", remedy)


def refuse_marks(table: Headed) -> None:
    """Refuse a table without counts that has a column such as `present`, or cells such as `TRUE` and `x` instead."""
    marked = table.having("units") + [
        column
        for column in table.having(None, numeric=False)
        if {cell.casefold() for cell in table.cells(column)[:SAMPLED_ROWS]} <= _MARKS
    ]
    if marked and not table.repeats(*table.having("bag", "type", "id")):
        raise incidence_error(table.body.name, f"there are no counts, only {table.listing(marked)}")


def refuse_sampling_units(table: Headed, types: list[str], values: NDArray[np.int64]) -> None:
    """Refuse incidence frequencies as iNEXT takes them: a number of sampling units, which no type exceeds.

    `values` has a row for each of `types` and a column for each bag.
    """
    for row in sorted({0, len(types) - 1}):
        named = role_of(types[row]) == "units" or (row == 0 and types[0] == "T" and max(map(len, types)) > 1)
        if named and len(types) > 1 and (values <= values[row]).all() and not table.given["count"]:
            remedy = f"If the rest are counts, leave {types[row]!r} out with --ignore"
            raise incidence_error(table.body.name, f"no value exceeds {types[row]!r}", remedy)


def refuse_nested_clades(table: Headed, types: list[str]) -> None:
    """MetaPhlAn and Kraken list `k__Bacteria` beside `k__Bacteria|p__Firmicutes`, so a read is in several rows."""
    known = set(types)
    for name in types:
        if "|" in name and name[1:2] == "_" and (parent := name.rpartition("|")[0]) in known:
            raise InputError(
                f"{table.body.name}: {parent!r} includes {name!r}, so the same tokens are counted at several ranks; "
                "keep the rows of one rank"
            )
