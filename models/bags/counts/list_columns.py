"""Which columns give the bags, the types and the counts in a table with one record a row."""

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.header import Headed
from crossbayes.models.bags.counts.options import Options
from crossbayes.reading import column_key
from crossbayes.reading.numbers import is_missing

_PLAINLY_COUNTS = ("count", "newestreads")
"""These win over other columns named as counts. The second is Bracken's result."""


def count_column(table: Headed) -> int:
    """The counts of a long table."""
    if len(table.given["count"]) > 1:
        raise InputError(f"{table.body.name}: a long table has one column of counts, not {len(table.given['count'])}")
    found = table.count_columns or table.having("total")
    found = [column for column in found if column_key(table.names[column]) in _PLAINLY_COUNTS] or found
    if not found:
        types = table.having("type")
        positional = not types and len(table.names) - len(table.ignored) <= 3
        found = table.unexplained[-1:] if positional else table.unexplained
    if not found:
        raise _lacking(table, "counts", "--count-column")
    if any(table.cells(column) != table.cells(found[0]) for column in found[1:]):
        one_each = [Options(count_column=table.naming(column)) for column in found]
        wide = [] if table.options.layout else [Options("bags-in-columns", count_column=table.naming(*found))]
        raise table.ambiguous(f"any of {table.listing(found)} could hold the counts", *one_each, *wide)
    return found[0]


def long_columns(table: Headed, count: int) -> tuple[list[int], list[int]]:
    """The columns of a long table's bags, and of its types. Without the second, each row is a type."""
    bags = table.bag_columns
    types = _named_types(table) or _unnamed_types(table, count)
    if bags and not types and len(table.body) > 1 and not table.repeats(*bags):
        raise InputError(f"{table.body.name} has one count a bag and no types; the count of each type is needed")
    if table.having("bag") or not types or not table.repeats(*bags, *types):
        return bags, types
    # A type that comes again is in another bag, or is another type, or has several records.
    spare = [c for c in table.having(None, "id", "detail", "trait", "lineage") if c not in (*types, count)]
    kinds = table.distinct(*bags, *types)
    splitting = [
        column
        for column in spare
        if column < count or not table.numeric[column] or table.roles[column] == "detail"
        if table.repeats(column) and table.distinct(*bags, *types, column) > kinds
    ]
    leading = [c for c in splitting if c < min(types) and table.roles[c] not in ("trait", "lineage")]
    if len(leading) == 1 and (splitting == leading or (table.given["type"] and leading[0] < 2)):
        return sorted(bags + leading), types
    if not splitting or (table.given["type"] and not leading) or (table.given["type"] and len(splitting) > 4):
        return bags, types
    as_bags = [Options(bag_column=table.naming(c)) for c in splitting[:3] if table.roles[c] not in ("trait", "lineage")]
    as_types = Options(type_column=table.naming(*sorted(types + splitting)))
    added = Options(ignore=table.naming(*splitting))
    reason = f"rows with the same {table.listing(types)} differ in {table.listing(splitting)}"
    raise table.ambiguous(reason, *as_bags, as_types, added)


def token_columns(table: Headed) -> list[int]:
    """The columns that give a token's type: the first, if none is named."""
    if table.given["count"]:
        raise InputError(f"{table.body.name}: each row of the layout tokens counts once, so it takes no --count-column")
    if types := _named_types(table) or table.having(None, "id", "detail", "trait", "lineage")[:1]:
        return types
    raise _lacking(table, "types", "--type-column")


def spectrum_columns(table: Headed) -> tuple[list[int], int, int]:
    """The columns of a spectrum's bags, of its counts, and of how many types have each count."""
    numeric = [
        c for c in table.having("count", "types", "type", "id", None, numeric=True) if c not in table.given["count"]
    ]
    frequency = table.given["type"] or table.having("types") or table.having("type", numeric=True) or numeric[-1:]
    if not frequency:
        raise _lacking(table, "numbers of types", "--type-column")
    count = [c for c in table.count_columns if c not in frequency] or [c for c in numeric if c not in frequency][-1:]
    if not count:
        raise _lacking(table, "counts", "--count-column")
    if len(frequency) > 1 and not table.given["type"]:
        readings = [Options("spectrum", type_column=table.naming(column)) for column in frequency]
        raise table.ambiguous(f"any of {table.listing(frequency)} could hold the numbers of types", *readings)
    if len(count) > 1 and not table.given["count"]:
        readings = [Options("spectrum", count_column=table.naming(column)) for column in count]
        raise table.ambiguous(f"any of {table.listing(count)} could hold the counts", *readings)
    if len(count) > 1 or len(frequency) > 1:
        raise InputError(f"{table.body.name}: a spectrum has one column of counts, and one of numbers of types")
    bags = table.bag_columns or [column for column in table.having(None) if column < min(count + frequency)][-1:]
    return bags, count[0], frequency[0]


def _named_types(table: Headed) -> list[int]:
    """The column named as the types. Several must agree, as a species' code and its name do."""
    if table.given["type"]:
        return table.given["type"]
    named, bags = table.having("type"), table.bag_columns
    if len(named) > 1:  # a rank such as `species` is mostly blank for OTUs
        named = [c for c in named if 20 * sum(map(is_missing, table.cells(c))) <= len(table.body)] or named
        together = table.distinct(*bags, *named)
        if any(table.distinct(*bags, column) < together for column in named):
            readings = [Options(type_column=table.naming(column)) for column in named]
            raise table.ambiguous(f"any of {table.listing(named)} could give the types", *readings)
    # Beside a genus, `species` may be only the second half of a name.
    genus = [column for column in table.having("lineage") if column_key(table.names[column]) == "genus"][:1]
    if genus and named and table.distinct(*genus, named[0]) > table.distinct(named[0]):
        return [*genus, named[0]]
    return named[:1]


def _unnamed_types(table: Headed, count: int) -> list[int]:
    """A column that lists nothing twice in a bag. With `--layout long`, three columns are bag, type and count."""
    bags = table.bag_columns
    spare = [column for column in table.having(None, "trait", "lineage") if column != count]
    spare = [c for c in spare if not table.numeric[c] or (c < count and table.roles[c] is None)]
    ids = [column for column in table.having("id") if column > max(bags, default=-1) and column != count]
    if table.options.layout and len(table.names) - len(table.ignored) <= 3 and not ids:
        return spare[-1:]
    named = [column for column in ids if column_key(table.names[column]) == "name"]
    if once_each := [column for column in named + spare[::-1] if not table.repeats(*bags, column)]:
        return once_each[:1]
    if not spare:
        return ids[-1:]
    readings = [Options(type_column=table.naming(column)) for column in sorted(spare + ids)]
    if not bags and len(spare) == 2:
        readings = [Options(bag_column=table.naming(a), type_column=table.naming(b)) for a, b in (spare, spare[::-1])]
    raise table.ambiguous("no column is named as the types", *readings)


def _lacking(table: Headed, what: str, option: str) -> InputError:
    columns = table.listing(list(range(len(table.names))), 20)
    return InputError(f"{table.body.name}: no column holds the {what}; choose among {columns} with {option}")
