"""Which columns of a wide table hold counts, and which only stand beside them.

A column is left out if its name says that it holds something else, or if it sums up the others. One that merely
looks unlike its neighbours is never dropped or counted on a guess: the table then has two readings.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress, product

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtr

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.header import MAX_MEASUREMENTS, Headed, ascends
from crossbayes.models.bags.counts.layouts import (
    COMMONEST_WORDS,
    are_words,
    in_series,
    is_total,
    role_of,
    role_of_labels,
)
from crossbayes.models.bags.counts.options import AmbiguousError, Options
from crossbayes.reading.numbers import is_missing

Matrix = NDArray[np.int64]

MAX_SUMMARIES = 4
"""How many rows or columns at either end are tested for being sums of the rest."""
LARGE = 50
"""Counts that never fall below this are remarkable beside others that are small."""
_STYLES = {
    "numbered": re.compile(r".*\d$"),
    "binomial": re.compile(r"[A-Z][a-z]+[ ._][a-z]+\.?$"),
    "with marks": re.compile(r".*[_(\[]"),
    "capital": re.compile(r"[A-ZÀ-Þ]"),
    "small": re.compile(""),
}


def numeric_block(table: Headed, layout: str) -> list[int]:
    """The columns that may hold counts, going by their names and places."""
    if table.given["count"]:
        return table.given["count"]
    block = table.having(None, "count", "total", numeric=True)
    if layout == "bags-in-columns":  # bags may be called `core`, `treatment` or `Day 1`
        start = min(table.having("type"), default=0)
        named = [column for column in table.having("bag", numeric=True) if column > start]
        block = sorted(block + named + table.having("detail", numeric=True))
    if block and block[0] == 0 and _numbers_the_rows(table, block):
        block = block[1:]
    if not block:
        raise InputError(f"{table.body.name}: no column holds counts; name them with --count-column")

    block = _within_fences(table, block)
    ends = sorted({*block[:MAX_MEASUREMENTS], *block[-MAX_MEASUREMENTS:]})
    fractional = [column for column in ends if table.is_fractional(column)]
    if 0 < 2 * len(fractional) <= len(ends):
        reason = f"the numbers under {table.listing(fractional)} are not whole, and raw counts are needed"
        raise table.ambiguous(reason, Options(ignore=table.naming(*fractional)))
    return block


def summaries(values: Matrix, labels: Sequence[str]) -> NDArray[np.bool_]:
    """Which rows at either end give, in each column, the sum of the rest or how many of the rest are above zero.

    Any other name than one such as `N`, `S` or `Total` needs more evidence than chance would give.
    """
    size, whole = len(values), np.stack([values.sum(axis=0), np.count_nonzero(values, axis=0)])
    best: list[int] = []
    for top, bottom in sorted(product(range(MAX_SUMMARIES + 1), repeat=2), key=sum):
        if size - top - bottom < 2:
            continue
        ends = [*range(top), *range(size - bottom, size)]
        rest = whole - np.stack([values[ends].sum(axis=0), np.count_nonzero(values[ends], axis=0)])
        found = [row for row in ends if values[row].any() and (values[row] == rest).all(axis=1).any()]
        named = [row for row in found if _names_a_summary(labels[row])]
        if len(found) > 1 and len(found) == len(ends) and (values[found] > 5).any() and values.shape[1] > 1:
            named = found
        found = [row for row in found if row in named or np.count_nonzero(values[row] > 5) > 2]
        best = max(best, found, key=len)
    return np.isin(np.arange(size), best)


def check_block(table: Headed, layout: str, block: list[int], values: Matrix) -> None:
    """Refuse a block of counts, with a column of `values` for each of `block`, if part of it may be something else."""
    if table.given["count"] or len(block) < 2:
        return
    in_rows = layout == "bags-in-rows"
    names = [table.names[column] for column in block]
    words = in_rows and are_words(names, [table.names[column] for column in table.having("bag")[:1]])
    for column in (block[0] - 1, block[-1] + 1) if words else ():
        named = column > 0 and column in table.having("detail", "trait", "type", numeric=True)
        if named and table.names[column].isalpha() and max(map(len, table.cells(column))) < 4:
            raise _two_readings(table, sorted([*block, column]), [column], "it may be a word like the others")

    # Beside `S`, `E` and `W`, the bag `N` is no total.
    lone_s = sum(len(name) == 1 for name in names) <= 2 < len(names)
    sums = [c for c in block if table.roles[c] in ("total", "count") or (lone_s and table.names[c] == "S")]
    sums = [c for c in sums if (in_rows or len(table.names[c]) > 1) and not (words and table.names[c].isalpha())]
    if 0 < 2 * len(sums) <= len(block):
        raise _two_readings(table, block, sums, "it looks like a total but is not the sum")

    signs = _signs(values, names, in_rows=in_rows)
    marked = np.logical_or.reduce(list(signs.values()))
    doubtful = np.zeros(len(block), bool)
    for side in (slice(None), slice(None, None, -1)):  # whatever stands beyond a marked column is in doubt with it
        near = np.flatnonzero(marked[side][: min(MAX_MEASUREMENTS, (len(block) + 1) // 2)])
        doubtful[side][: near.max(initial=-1) + 1] = True
    if doubtful.any():
        reason = " and ".join(sign for sign, columns in signs.items() if (columns & doubtful).any())
        raise _two_readings(table, block, list(compress(block, doubtful)), reason)


def _signs(values: Matrix, names: list[str], *, in_rows: bool) -> dict[str, NDArray[np.bool_]]:
    """Each sign of not being counts, and the columns that show it. Those in a series such as `OTU_1` are counts."""
    least, most, single = values.min(axis=0), values.max(axis=0), ~np.array(in_series(names))
    single &= ~np.isin(names, list(COMMONEST_WORDS))
    odd, steady = _odd_names(names), _too_steady(values)
    present = values > 0
    sums = (2 * values == values.sum(axis=1, keepdims=True)).all(axis=0)
    tallies = (values == present.sum(axis=1, keepdims=True) - present).all(axis=0)
    telling = ((values > 1).sum(axis=0) > 2) | ((values > 5).sum(axis=0) > 1)
    if in_rows:
        large = (least >= LARGE) & (least >= 5 * most[least < LARGE].max(initial=0)) & (least < LARGE).any()
        small = np.array([name[:1].islower() for name in names])
        odd &= (least > 0) | (small & ~small.all())
    else:  # a bag nearly always has rare types, if the others do
        lacks_rare = (least > 2) & (least.min() <= 2) & (len(values) > 2)
        large = lacks_rare & ((least >= LARGE) | np.array([role_of(name) == "detail" for name in names]))
        odd &= lacks_rare
    return {
        "the numbers vary less than counts do": steady & single & (2 * steady.sum() <= len(names)),
        "the numbers are all large": large & single,
        "the numbers sum up the rest": (sums | tallies) & telling & single & (len(names) > 2),
        "the numbers rise by one": (np.diff(values, axis=0) == 1).all(axis=0) & single & (len(values) > 3),
        "the name is unlike the rest": odd,
    }


def _within_fences(table: Headed, block: list[int]) -> list[int]:
    """Measurements stand together, so text or a known measurement marks off the columns beyond it."""
    shares = [column for column in table.having("share") if not table.names[column].isalpha()]  # `A_frac`
    passed = {*block, *table.ignored, *shares, *table.having("types")}
    fences = [column for column in range(block[0], block[-1]) if column not in passed]
    stretch = np.searchsorted(fences, block)
    inside = stretch == np.bincount(stretch, [table.roles[column] != "detail" for column in block]).argmax()
    inner, outer = list(compress(block, inside)), list(compress(block, ~inside))
    style = _usual_style([table.names[column] for column in inner])
    like_counts = any(
        table.has_zero(column) or style in (None, _style(table.names[column]))
        for column in outer
        if table.roles[column] is None and not table.is_fractional(column)
    )
    if like_counts or len(outer) > MAX_MEASUREMENTS:
        error = _two_readings(table, block, outer, f"{table.listing(fences)} stands between it and the rest")
        if whole := [column for column in fences if table.numeric[column] and not table.is_fractional(column)]:
            error.readings.append(Options(count_column=table.naming(*sorted(block + whole))))
        raise error
    return inner


def _names_a_summary(label: str) -> bool:
    return label in ("S", "s") or is_total(label) or role_of(label) in ("count", "types", "units")


def _too_steady(values: Matrix) -> NDArray[np.bool_]:
    """Counts vary at least as a Poisson variable does. Fisher's index of dispersion finds columns that do not."""
    mean = values.mean(axis=0)
    index = np.maximum(values.var(axis=0) * len(values), 0.5) / np.maximum(mean, 1)
    return np.asarray((len(values) > 2) & (mean >= 5) & (chdtr(max(len(values) - 1, 1), index) < 1e-3))


def _style(name: str) -> str:
    return next(style for style, pattern in _STYLES.items() if pattern.match(name))


def _usual_style(names: list[str]) -> str | None:
    """The style of nearly all these names, if there is one."""
    ((style, number),) = Counter(map(_style, names)).most_common(1)
    return style if number >= max(5 if style == "binomial" else 3, 0.9 * len(names)) else None


def _odd_names(names: list[str]) -> NDArray[np.bool_]:
    """Names such as `grazed` that stand before or after a run of others such as `Carabus`, or `OTU_1`."""
    styles = [_style(name) for name in names]
    usual = Counter(styles).most_common(1)[0][0]
    run = slice(styles.index(usual), len(styles) - styles[::-1].index(usual))
    odd = np.full(len(names), _usual_style(names[run]) is not None)
    odd[run] = False
    if usual == "binomial":  # a family or `Unknown` may follow the species
        odd[run.stop :] &= np.array([style != "capital" for style in styles[run.stop :]], bool)
    elif usual == "capital":
        odd &= np.array(styles) != "binomial"
    odd[odd] = [not is_missing(name) and role_of_labels([name]) is None for name in compress(names, odd)]
    return odd


def _numbers_the_rows(table: Headed, block: list[int]) -> bool:
    """Whether a numeric first column, whose name says nothing, holds IDs."""
    cells = table.cells(0)
    labelled = table.given["bag"] or table.given["type"]
    if len(block) == 1 or labelled or not (ascends(cells) or (len(cells) > 9 and not table.repeats(0))):
        return False
    if ascends(cells) and (len(cells) > 4 or table.has_header):
        return True
    raise _two_readings(table, block, [0], "it could hold IDs")


def _two_readings(table: Headed, block: list[int], doubtful: list[int], reason: str) -> AmbiguousError:
    return table.ambiguous(
        f"{table.listing(doubtful)} may not hold counts: {reason}",
        Options(ignore=table.naming(*doubtful)),
        Options(count_column=table.naming(*block)),
    )
