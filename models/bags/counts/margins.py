"""What stands at either end of a block of counts and is not counts: sums, and measurements.

Rows and columns follow the same rules, so each function takes `values` with a row for each of `labels`. A row goes
only if its name says what it is. One that merely looks unlike the rest is neither dropped nor counted on a guess.
"""

import re
from itertools import product
from typing import Literal

import numpy as np
from scipy.special import chdtr

from crossbayes.models.bags.counts.layouts import in_series, is_total, role_of, role_of_labels
from crossbayes.models.bags.counts.table import Mask, Matrix

Kind = Literal["bags", "types", "words"]
"""What the rows are."""

MARGIN = 12
"""How many rows or columns at either end may be something other than counts."""

_STYLES = [re.compile(style) for style in (r"\d+$", r".*\d$", r"[A-Z][a-z-]+[ ._][a-z]", r".*[_(\[]", r"[A-ZÀ-Þ]", "")]


def named_sums(values: Matrix, labels: list[str], kind: Kind) -> Mask:
    """The rows such as `N`, `S` and `North Total` that do sum up the others, or those since the last total."""
    found = _sums(values, labels)
    is_named = is_total if kind == "words" else _names_a_sum
    found[found] = [is_named(labels[row]) for row in np.flatnonzero(found)]
    totals = np.array([is_total(label) or not label for label in labels])
    whole, start = values[~totals & ~found].sum(axis=0), 0
    for row in np.flatnonzero(totals).tolist():
        sums = (whole, values[start:row].sum(axis=0))
        found[row] |= values[row].any() and any((values[row] == expected).all() for expected in sums)
        start = row + 1
    return found


def doubts(values: Matrix, labels: list[str], kind: Kind, *, in_header: bool) -> tuple[Mask, str]:
    """The rows at either end that may not be counts, and why. Whatever stands beyond one is in doubt with it."""
    doubtful, reasons = np.zeros(len(labels), bool), {}
    size = min(MARGIN, (len(labels) + 1) // 2)
    for side in (slice(None), slice(None, None, -1)) if len(labels) > 1 else ():
        single = ~np.array(in_series(labels[side][: 10 * MARGIN]))  # `OTU_1` and `OTU_2` are of one kind
        for reason, shown in _signs(values[side], labels[side], kind, in_header=in_header).items():
            for row in np.flatnonzero(shown[:size] & single[:size]):
                doubtful[side][: row + 1] = reasons[reason] = True
    return doubtful, " and ".join(reasons)


def _signs(values: Matrix, labels: list[str], kind: Kind, *, in_header: bool) -> dict[str, Mask]:
    """Each sign of not being counts, and which of the first `MARGIN` rows show it."""
    top, names, width = values[:MARGIN], labels[:MARGIN], values.shape[1]
    are_bags, words = kind == "bags", kind == "words"
    # Counts have gaps: a type is absent from some bag, and a bag has a rare type. A measurement has none.
    floors = values.min(axis=1)
    gaps, floor = floors <= 2 * are_bags, floors[:MARGIN]
    full = ~gaps[:MARGIN] & gaps.any() & (width > 1 + are_bags)
    is_word = [sum(map(str.isalnum, name)) > 1 for name in names]
    known = np.array([role_of(name) in ("detail", "trait", "id", "share") for name in names]) & is_word
    totals = np.array([_names_a_sum(name) and (len(name) > 1 or not are_bags) for name in names])
    if are_bags:  # a bag may be called `N` or `Reads Farm`
        totals &= (top.sum(axis=1) == values.sum(axis=1).max()) | [role_of(name) == "types" for name in names]
    statistic = np.array([role_of(name) == "share" and " " not in name and not words for name in names])
    telling = ((top > 1).sum(axis=1) > 2) | ((top > 5).sum(axis=1) > 1)
    steady = _too_steady(values)
    signs = {
        "it looks like a total but is not the sum": totals
        & (floor > 2 if words else len(names) < 3 or not totals.all()),
        "the name may mean something else": known & full & (floor > 2) & (width > 2 or not words) | statistic,
        "the numbers sum up the rest": _sums(values, labels)[:MARGIN] & telling,
        "the numbers rise by one": (np.diff(top) == 1).all(axis=1) & (width > 3),
        "the numbers vary less than counts do": steady[:MARGIN] & (2 * steady.sum() <= len(labels)),
    }
    if words:  # the commonest are large, and have no gaps
        return signs
    large = floor >= (50 if are_bags else max(50, 5 * values[floors < 50].max(initial=0)))
    outermost = np.logical_and.accumulate(full)
    rest = values[outermost.sum() :]
    if len(rest) >= 8 and width > 2 and not falls(rest.sum(axis=1)):  # a sorted list starts with its largest
        large |= outermost & (floor >= max(5, 3 * rest.min(axis=1).max()))
    fives = (top % 5 == 0).all(axis=1) & (np.count_nonzero(top, axis=1) > 3)
    lower = np.array([name[:1].islower() and not are_bags for name in names])
    suspect = full | lower if in_header else full & (floor > 2)  # measurements are seldom rows
    return signs | {
        "the numbers are all large": large & full,
        "the numbers are all round": fives & (2 * np.count_nonzero(values % 5) > np.count_nonzero(values)),
        "the name is unlike the rest": _odd_names(labels) & suspect & (width > 1),
        "the name is out of alphabetical order": _out_of_order(labels) & outermost & (2 * gaps.sum() > len(gaps)),
    }


def falls(totals: Matrix) -> bool:
    """Whether a list is sorted by abundance, at least roughly."""
    return bool(np.ptp(totals) == 0 or np.corrcoef(np.arange(len(totals)), np.log1p(totals))[0, 1] < -0.5)


def style_of(name: str) -> int:
    """The same for names of one form: `12`, `OTU_1`, `Acer rubrum`, `depth_m`, `Carabus` or `oak`."""
    return next(number for number, style in enumerate(_STYLES) if style.match(name))


def _odd_names(labels: list[str]) -> Mask:
    """The names that stand before a run of three or more in another style, as `grazed` does before `Carabus`."""
    styles = np.array([style_of(label) for label in labels[: 10 * MARGIN]])
    usual = styles == np.bincount(styles).argmax()
    first, last = np.flatnonzero(usual)[[0, -1]]
    uniform = usual.sum() >= max(3, 0.9 * (last + 1 - first))
    unknown = np.array([not role_of_labels([label]) for label in labels[:MARGIN]])
    return np.asarray(uniform & unknown & (np.arange(len(unknown)) < first))


def _out_of_order(labels: list[str]) -> Mask:
    """The names that stand before a run in alphabetical order, either way, which is too long to be chance."""
    keys = np.array([label.casefold() for label in labels[: 10 * MARGIN]])
    rises = keys[1:] > keys[:-1]
    breaks = np.flatnonzero(rises != rises[len(rises) // 2])
    start = breaks[breaks < len(rises) // 2].max(initial=-1) + 1
    stop = breaks[breaks > len(rises) // 2].min(initial=len(rises))
    return np.asarray((np.arange(len(keys))[:MARGIN] < start) & (stop - start >= max(5, 0.6 * len(rises))))


def _sums(values: Matrix, labels: list[str]) -> Mask:
    """Which rows at either end give, in each column, the sum of the rows between or how many are above zero."""
    size, found = len(values), np.zeros(len(values), bool)
    whole = np.stack([values.sum(axis=0), np.count_nonzero(values, axis=0)])
    for top, bottom in product(range(5), repeat=2):
        if size - top - bottom > 1:
            ends = [*range(top), *range(size - bottom, size)]
            between = whole - np.stack([values[ends].sum(axis=0), np.count_nonzero(values[ends], axis=0)])
            matched = [row for row in ends if values[row].any() and (values[row] == between).all(axis=1).any()]
            if matched and all(row in matched or _names_a_sum(labels[row]) for row in ends):
                found[matched] = True
    return found


def _names_a_sum(label: str) -> bool:
    return label in ("S", "s") or role_of(label) in ("total", "count", "types", "units")


def _too_steady(values: Matrix) -> Mask:
    """Counts vary at least as a Poisson variable does. Fisher's index of dispersion finds rows that do not."""
    mean, width = values.mean(axis=1), values.shape[1]
    index = np.maximum(values.var(axis=1) * width, 0.5) / np.maximum(mean, 1)
    return np.asarray((width > 2) & (mean >= 5) & (chdtr(max(width - 1, 1), index) < 1e-3))
