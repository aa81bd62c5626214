"""Which layout a table has, and which columns give its bags, types and counts.

Each choice lists the candidates that the table allows. One is accepted, and several are put to the user.
"""

from contextlib import suppress
from itertools import compress

import numpy as np

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.incidence import refuse_marks
from crossbayes.models.bags.counts.layouts import LAYOUTS, WIDE, Role, in_series, role_of_labels
from crossbayes.models.bags.counts.margins import MARGIN, lacks_rare_types
from crossbayes.models.bags.counts.options import AmbiguousError, Options
from crossbayes.models.bags.counts.table import Table, ascends, sample
from crossbayes.reading import column_key
from crossbayes.reading.numbers import is_missing


def choose_layout(table: Table) -> str:
    """The one plausible layout."""
    headed = table.has_header or bool(table.options.named)
    layouts = _plausible_layouts(table) if headed else []
    if len(layouts) == 1:
        return layouts[0]
    if layouts:
        raise table.ambiguous("the header does not settle what the rows and columns are", *map(Options, layouts))
    if not headed:
        raise table.ambiguous("no header says what the rows and columns are", *map(Options, LAYOUTS))
    numbers = table.unexplained or table.having("id", "bag", "detail", "trait", numeric=True)
    readings = [Options(count_column=table.naming(column)) for column in numbers[-4:]]
    others = LAYOUTS if len(numbers) > 1 else ["tokens"]
    raise table.ambiguous("no column is named as the counts", *readings, *map(Options, others))


def _plausible_layouts(table: Table) -> list[str]:
    counts, numbers = _named_counts(table), table.unexplained
    bags, types, named_types = table.having("bag"), table.having("type"), table.having("type", numeric=False)
    if table.given["count"]:
        spectrum = table.having("types") and not types
        return _directions(table, counts) if len(counts) > 1 else ["spectrum" if spectrum else "long"]

    # With a row for each bag, `abundance` or a number of `species` only sums up the row.
    listing_types = table.given["type"] or (named_types and (table.repeats(*bags) or not table.repeats(*named_types)))
    if bags and not listing_types and (numbers or len(counts) > 2):
        could_be_long = bool(counts or types or table.having(None, numeric=False))
        if not table.repeats(*table.bag_columns) or len(numbers) > 1 + could_be_long:
            return ["bags-in-rows"] if types else _directions(table, numbers)

    # Bags in the header may be called `core` or `Day 1`, and a type has one row.
    after = [c for c in table.having("bag", "detail", "trait", "id", numeric=True) if types and c > types[0]]
    once_each = not types or not table.repeats(*types, *table.having("id", "trait", "lineage"))
    block = numbers or any(in_series([table.names[column] for column in after]))
    wide = _directions(table, numbers) if block and once_each and set(bags) <= set(after) else []
    if counts:
        name, (sums_up, exceeds) = table.names[counts[0]], _against_others(table, counts[0]) if wide else (False, False)
        if sums_up:
            return wide
        # Among other numbers, `abundance` may be a sum that is out of date, and `Reads Farm` a bag.
        alike = len(numbers) > 1 and numbers[0] - 1 <= counts[0] <= numbers[-1] + 1 and (exceeds or not name.isalpha())
        return _lists(table, counts) + (wide if alike or not types or len(name) == 1 else [])
    if wide or numbers:
        return wide
    if types and table.having("total"):
        return ["long"]
    refuse_marks(table)
    if shares := table.having("share", numeric=True):
        remedy = "raw counts are needed. If each row is one token, give --layout tokens"
        raise InputError(f"{table.body.name} has no counts, only {table.listing(shares)}; {remedy}")
    may_count = any(once_each or (table.roles[column] == "id" and table.repeats(column)) for column in after)
    return ["tokens"] if types and not may_count else []


def _directions(table: Table, block: list[int]) -> list[str]:
    """Which way round a wide table may be, by its label columns or by labels such as `site1` and `OTU_1`."""
    if table.given["bag"] or table.given["type"]:
        return ["bags-in-columns" if table.given["type"] else "bags-in-rows"]
    bags, types = table.having("bag"), table.having("type", "lineage")
    down = "type" if types else "bag" if bags else role_of_labels(sample(table.body, 0))
    across = role_of_labels([table.names[column] for column in block])
    if down == across:
        return list(WIDE)
    return ["bags-in-rows" if down == "bag" or across == "type" else "bags-in-columns"]


def _lists(table: Table, counts: list[int]) -> list[str]:
    """Whether named counts are those of a long table or of a spectrum, as `count,species` may be."""
    bags, types = table.bag_columns, table.having("type")
    if table.having("type", "lineage", numeric=False) or table.given["type"]:
        return ["long"]
    one_row_each = table.having("bag") and len(table.body) > 1 and not table.repeats(*bags)
    if one_row_each and column_key(table.names[counts[0]]) != "count":
        raise InputError(f"{table.body.name} has one row of sums for each bag; the count of each type is needed")
    if not types and (table.having("types") or (len(counts) == 2 and not table.having(None, "id", numeric=False))):
        return ["spectrum"]
    other = next(iter(types or table.having(None) or table.having("id")), None)
    if other is None or not table.numeric[other] or column_key(table.names[other]).endswith(("id", "rank")):
        return ["long"]
    # A spectrum lists each count once, in rising order. IDs come before their counts, and do not repeat.
    odd = counts[0] < other or table.repeats(*bags, other) or ascends(table.cells(counts[0]))
    return ["long", "spectrum"] if not types or (odd and not table.repeats(*bags, counts[0])) else ["long"]


def wide_columns(table: Table, *, in_rows: bool) -> tuple[list[int], list[int]]:
    """The columns that name a wide table's rows, with as many as it takes to tell them apart, and those of counts."""
    block = table.given["count"] or _block(table, in_rows=in_rows)
    named = table.bag_columns if in_rows else table.having("type")
    if table.given["bag"] or table.given["type"]:
        return named, block
    taken = {*block, *table.ignored, *table.having("total", "types", "share")}
    spare = sorted(set(range(len(table.names))) - taken, key=lambda c: (c not in named, table.numeric[c], c))
    chosen: list[int] = []
    for column in [c for c in spare if all(table.cells(c)[:-1])] or spare[:1]:
        if column in named or not chosen or table.repeats(*chosen):
            chosen.append(column)
    return sorted(chosen), block


def _block(table: Table, *, in_rows: bool) -> list[int]:
    """The longest run of numeric columns whose names allow counts. Text or a known measurement ends a run."""
    block = table.having(None, "count", "total", numeric=True)
    if not in_rows:  # bags may be called `core`, `treatment` or `Day 1`
        start = min(table.having("type"), default=0)
        named = [column for column in table.having("bag", numeric=True) if column > start]
        block = sorted(block + named + table.having("detail", numeric=True))
    if not block:
        refuse_marks(table)
        raise InputError(f"{table.body.name}: no column holds counts; name them with --count-column")
    if block[0] == 0 and len(block) > 1 and not (table.given["bag"] or table.given["type"]):
        if ascends(table.cells(0)) and (len(table.body) > 4 or table.has_header):
            block = block[1:]
        elif ascends(table.cells(0)) or (len(table.body) > 9 and not table.repeats(0)):
            raise block_in_doubt(table, block, [0], "it could hold IDs")

    shares = [column for column in table.having("share") if not table.names[column].isalpha()]  # `A_frac`
    fences = sorted(set(range(block[0], block[-1])) - {*block, *table.ignored, *shares})
    run = np.searchsorted(fences, block)
    inside = run == np.bincount(run, [table.roles[column] != "detail" for column in block]).argmax()
    inner, outer = list(compress(block, inside)), list(compress(block, ~inside))
    if any(table.roles[column] is None and not table.is_fractional(column) for column in outer):
        error = block_in_doubt(table, block, outer, f"{table.listing(fences)} stands between it and the rest")
        error.readings.append(Options(count_column=table.naming(*range(block[0], block[-1] + 1))))
        raise error
    ends = sorted({*inner[:MARGIN], *inner[-MARGIN:]})
    if 0 < 2 * len(fractional := list(filter(table.is_fractional, ends))) <= len(ends):
        raise block_in_doubt(table, inner, fractional, "the numbers are not whole, and raw counts are needed")
    return inner


def block_in_doubt(table: Table, block: list[int], doubtful: list[int], reason: str) -> AmbiguousError:
    readings = Options(ignore=table.naming(*doubtful)), Options(count_column=table.naming(*block))
    return table.ambiguous(f"{table.listing(doubtful)} may not hold counts: {reason}", *readings)


def count_column(table: Table) -> int:
    """The counts of a long table. With no names to go by, they are the last of up to three columns."""
    by_place = not table.having("type") and len(table.names) - len(table.ignored) <= 3
    found = _named_counts(table) or table.having("total") or table.unexplained[-1 if by_place else 0 :]
    rivals = [column for column in table.unexplained if column not in found and not table.is_fractional(column)]
    if rivals and len(found) == 1 and not table.given["count"] and lacks_rare_types(table.counts(found)[0][:, 0]):
        raise _which(table, found + rivals, "count")  # such as `trap_count` beside `stems`
    if not table.given["count"] and any(table.cells(column) != table.cells(found[0]) for column in found[1:]):
        error = _which(table, found, "count")
        error.readings += [] if table.options.layout else [Options(WIDE[1], count_column=table.naming(*found))]
        raise error
    return _only(table, table.given["count"] or found[:1], "count")


def long_columns(table: Table, count: int) -> tuple[list[int], list[int]]:
    """The columns of a long table's bags, and of its types. Without the second, each row is a type."""
    bags = table.bag_columns
    types = _named_types(table) or _unnamed_types(table, count)
    if bags and not types and len(table.body) > 1 and not table.repeats(*bags):
        raise InputError(f"{table.body.name} has one count a bag and no types; the count of each type is needed")
    if table.having("bag") or not types or (kinds := table.distinct(*bags, *types)) == len(table.body):
        return bags, types
    # A type that comes again is in another bag, or is another type, or has several records.
    spare = [c for c in table.having(None, "id", "detail", "trait", "lineage") if c not in (*types, count)]
    spare = [c for c in spare if c < count or not table.numeric[c] or table.roles[c] == "detail"]
    splitting = [c for c in spare if table.repeats(c) and table.distinct(*bags, *types, c) > kinds]
    as_bags = [column for column in splitting if table.roles[column] not in ("trait", "lineage")]
    if table.given["type"]:
        splitting = as_bags = [column for column in as_bags if column < types[0] or len(splitting) == 1]
    if not splitting or (splitting == as_bags[:1] and splitting[0] < types[0]):
        return sorted(bags + splitting), types
    raise table.ambiguous(
        f"rows with the same {table.listing(types)} differ in {table.listing(splitting)}",
        *(Options(bag_column=table.naming(column)) for column in as_bags[:3]),
        Options(type_column=table.naming(*sorted(types + splitting))),
        Options(ignore=table.naming(*splitting)),
    )


def token_columns(table: Table) -> list[int]:
    """The columns that give a token's type: the first, if none is named."""
    if table.given["count"]:
        raise InputError(f"{table.body.name}: each row of the layout tokens counts once, so it takes no --count-column")
    return _named_types(table) or [_only(table, table.having(None, "id", "detail", "trait", "lineage")[:1], "type")]


def spectrum_columns(table: Table) -> tuple[list[int], int, int]:
    """The columns of a spectrum's bags, of its counts, and of how many types have each count."""
    numeric = table.having("count", "types", "type", "id", None, numeric=True)
    numeric = [column for column in numeric if column not in table.given["count"]]
    named = table.given["type"] or table.having("types") or table.having("type", numeric=True)
    frequency = _only(table, named or numeric[-1:], "type")
    counts = [c for c in table.having("count") if c != frequency] or [c for c in numeric if c != frequency][-1:]
    count = _only(table, [c for c in counts if not table.is_fractional(c)] or counts, "count")
    return table.bag_columns or [c for c in table.having(None) if c < min(count, frequency)][-1:], count, frequency


def _named_counts(table: Table) -> list[int]:
    """Whole numbers come before shares, and Bracken's result before the counts that it is made from."""
    named = table.having("count")
    whole = [column for column in named if table.numeric[column] and not table.is_fractional(column)]
    plain = [column for column in whole if column_key(table.names[column]) in ("count", "newestreads")]
    return table.given["count"] or (table.having("type", "lineage") and plain) or whole or named


def _named_types(table: Table) -> list[int]:
    """The column named as the types. Several must agree, as a species' code and its name do."""
    named, bags = table.having("type"), table.bag_columns
    if table.given["type"] or not named:
        return named
    if len(named) > 1:  # a rank such as `species` is mostly blank for OTUs
        named = [c for c in named if 20 * sum(map(is_missing, table.cells(c))) <= len(table.body)] or named
        if min(table.distinct(*bags, column) for column in named) < table.distinct(*bags, *named):
            raise _which(table, named, "type")
    # Beside a genus, `species` may be only the second half of a name.
    genus = [column for column in table.having("lineage") if column_key(table.names[column]) == "genus"][:1]
    return [*genus, named[0]] if genus and table.distinct(*genus, named[0]) > table.distinct(named[0]) else named[:1]


def _unnamed_types(table: Table, count: int) -> list[int]:
    """A column that lists nothing twice in a bag. With `--layout long`, three columns are bag, type and count."""
    spare = [column for column in table.having(None, "trait", "lineage") if column < count or not table.numeric[column]]
    ids = [column for column in table.having("id") if column > max(table.bag_columns, default=-1) and column != count]
    once_each = [column for column in ids + spare if not table.repeats(*table.bag_columns, column)]
    by_place = table.options.layout and len(table.names) - len(table.ignored) <= 3
    if spare and not by_place and not {*once_each} & {*spare}:
        raise _which(table, sorted(spare + ids), "type")
    return (sorted(spare + ids) if by_place else once_each or ids)[-1:]


def _against_others(table: Table, column: int) -> tuple[bool, bool]:
    """Whether a column named as the counts is the sum of a wide table's row, and whether it is the row's largest."""
    others = table.having(None, "detail", numeric=True)
    with suppress(InputError):
        values, _ = table.counts([column, *others])
        sums_up = len(others) > 1 and (2 * values[:, 0] == values.sum(axis=1)).all()
        return bool(sums_up), bool((values[:, 0] == values.max(axis=1)).mean() > 0.9)
    return False, True


def _only(table: Table, columns: list[int], part: Role) -> int:
    if len(columns) == 1:
        return columns[0]
    if columns and not table.given[part]:
        raise _which(table, columns, part)
    every = table.listing(list(range(len(table.names))), 20)
    raise InputError(f"{table.body.name}: one column must give the {part}s; choose among {every} with --{part}-column")


def _which(table: Table, columns: list[int], part: Role) -> AmbiguousError:
    names = map(table.naming, columns)
    readings = [Options(type_column=name) if part == "type" else Options(count_column=name) for name in names]
    return table.ambiguous(f"the header does not settle which of {table.listing(columns)} gives the {part}s", *readings)
