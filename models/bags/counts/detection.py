"""Which layout a table has. Where its header allows several, the error offers each."""

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.header import SAMPLED_ROWS, Headed, ascends
from crossbayes.models.bags.counts.incidence import refuse_marks
from crossbayes.models.bags.counts.layouts import LAYOUTS, in_series, role_of_labels
from crossbayes.models.bags.counts.options import Options
from crossbayes.reading import column_key

_WIDE = (Options("bags-in-rows"), Options("bags-in-columns"))


def detect_layout(table: Headed) -> str:
    """One of `LAYOUTS`, from the roles of the columns and from which of them repeat."""
    given, counts = table.given, table.count_columns
    if len(given["count"]) > 1:
        return _direction(table, counts)
    if given["count"]:
        return "spectrum" if table.having("types") and not table.having("type") else "long"
    if not table.has_header and not table.options.named:
        raise table.ambiguous("no header says what the rows and columns are", *map(Options, LAYOUTS))
    if _has_a_row_for_each_bag(table):
        return "bags-in-rows"
    if counts:
        return _beside_named_counts(table, counts)
    if table.having("type"):
        return _beside_named_types(table)
    if not table.unexplained:
        refuse_marks(table)
        readings = [Options("tokens", type_column=table.naming(c)) for c in table.having(None, "id", "lineage")]
        raise table.ambiguous("no column is named as the counts or the types", *readings, Options("long"))
    return _direction(table, table.unexplained)


def _has_a_row_for_each_bag(table: Headed) -> bool:
    """If so, `abundance`, `richness` or a number of `species` only sums up the row."""
    bags, types = table.having("bag"), table.having("type", numeric=False)
    if not bags or table.given["type"] or (types and (not table.repeats(*types) or table.repeats(*bags))):
        return False
    if not table.unexplained and len(table.count_columns) < 3:
        return False
    if table.repeats(*table.bag_columns):  # `site,year`: details may tell the rest apart
        return len(table.unexplained) > 2 and not table.repeats(*table.bag_columns, *table.having("detail"))
    return True


def _beside_named_counts(table: Headed, counts: list[int]) -> str:
    types, others = table.having("type"), table.unexplained
    if others and (not table.having("bag") or not types):
        # `abundance` may be the sum of a wide table's row, and `N` its north plot.
        if any(_sums_up(table, counts[0], each) for each in (others, table.having(None, "detail", numeric=True))):
            return _direction(table, others)
        block = counts[0] in (others[0] - 1, others[-1] + 1) and all(in_series([table.names[c] for c in others]))
        if block or not types or len(table.names[counts[0]]) == 1:
            reason = f"the counts may be under {table.listing(counts)}, or under {table.listing(others)}"
            one_each = [Options(count_column=table.naming(column)) for column in counts]
            raise table.ambiguous(reason, *one_each, *_WIDE)
    if table.having("type", "lineage", numeric=False) or table.given["type"]:
        return "long"
    one_row_each = table.having("bag") and len(table.body) > 1 and not table.repeats(*table.bag_columns)
    if one_row_each and column_key(table.names[counts[0]]) != "count":
        raise InputError(f"{table.body.name} has one row of sums for each bag; the count of each type is needed")
    if not types and (table.having("types") or (len(counts) == 2 and not table.having(None, "id", numeric=False))):
        return "spectrum"
    if (column := _spectrum_in_disguise(table, counts[0])) is not None:
        reason = f"{table.listing([column])} could hold the types' IDs, or be one half of a spectrum"
        raise table.ambiguous(reason, Options("long"), Options("spectrum"))
    return "long"


def _beside_named_types(table: Headed) -> str:
    types, bags = table.having("type"), table.having("bag", numeric=False)
    # Bags may be called `core` or `day`, and counts `No.` or `x`.
    doubtful = [c for c in table.having("id", numeric=True) if c > types[0] and table.repeats(c)]
    once_each = not table.repeats(*types, *table.having("id", "trait", "lineage"))
    if once_each:
        doubtful += [c for c in table.having("bag", "detail", "trait", numeric=True) if c > types[0]]
    numbered = any(in_series([table.names[column] for column in doubtful]))
    if (
        (table.unexplained or numbered)
        and once_each
        and not bags
        and min(table.having("bag"), default=types[0]) >= types[0]
    ):
        return _direction(table, table.unexplained)
    if not table.unexplained and table.having("total"):
        return "long"
    if numbers := sorted(table.unexplained + doubtful):
        one_each = [Options(count_column=table.naming(column)) for column in numbers[:4]]
        wide = _WIDE if len(numbers) > 1 else ()
        reason = f"the numbers under {table.listing(numbers)} may or may not be counts"
        raise table.ambiguous(reason, *one_each, *wide, Options("tokens"))
    if shares := table.having("share", numeric=True):
        remedy = "raw counts are needed. If each row is one token, give --layout tokens"
        raise InputError(f"{table.body.name} has no counts, only {table.listing(shares)}; {remedy}")
    refuse_marks(table)
    return "tokens"


def _direction(table: Headed, counts: list[int]) -> str:
    """Which way round a wide table is, by its label columns or by labels such as `site1` and `OTU_1`."""
    types = table.given["type"] or ([] if table.given["bag"] else table.having("type", "lineage"))
    down = "type" if types else "bag" if table.having("bag") else role_of_labels(table.cells(0)[:SAMPLED_ROWS])
    across = None if table.given["type"] or table.given["bag"] else role_of_labels([table.names[c] for c in counts])
    if down == across:
        raise table.ambiguous("the header does not say whether the bags are its rows or its columns", *_WIDE)
    return "bags-in-rows" if down == "bag" or across == "type" else "bags-in-columns"


def _sums_up(table: Headed, column: int, others: list[int]) -> bool:
    try:
        values, _ = table.counts([column, *others])
    except InputError:
        return False
    return len(others) > 1 and bool((2 * values[:, 0] == values.sum(axis=1)).all())


def _spectrum_in_disguise(table: Headed, counts: int) -> int | None:
    """The numeric column that, with the counts, may make a spectrum, as in `count,species` and `index,frequency`."""
    types, bags = table.having("type"), table.bag_columns
    column = next(iter(types or table.having(None) or table.having("id")), None)
    if column is None or not table.numeric[column] or column_key(table.names[column]).endswith(("id", "rank")):
        return None
    if not types:
        return column
    # A spectrum lists each count once, in rising order. IDs come before their counts, and do not repeat.
    odd = counts < column or table.repeats(*bags, column) or ascends(table.cells(counts))
    return column if odd and not table.repeats(*bags, counts) else None
