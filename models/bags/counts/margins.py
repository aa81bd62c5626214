"""What stands at either end of a block of counts and is not counts: sums, and measurements.

Rows and columns follow the same rules, so each function takes `values` with a row for each of `labels`. A row goes
only if its name says what it is. One that merely looks unlike the rest is neither dropped nor counted on a guess.
"""

from collections import Counter
from itertools import product
from typing import Literal

import numpy as np
from scipy.special import chdtr

from crossbayes.ir.arrays import Array
from crossbayes.models.bags.counts.layouts import in_series, is_total, role_of, role_of_labels, stem_of, style_of
from crossbayes.models.bags.counts.table import Mask, Matrix
from crossbayes.reading import column_key

Kind = Literal["bags", "types", "words"]
"""What the rows are."""

MARGIN = 12
"""How many rows or columns at either end may be something other than counts."""
_COMPARED = 120
"""How many names show what form the names have."""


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
    if len(labels) == 1:
        lone = kind == "bags" and lacks_rare_types(values[0])
        return np.array([lone]), "hardly any type is rare" if lone else ""
    doubtful, reasons = np.zeros(len(labels), bool), {}
    size = min(MARGIN, (len(labels) + 1) // 2)
    for side in (slice(None), slice(None, None, -1)):
        rows, names = values[side], labels[side]
        single = ~np.array(in_series(names[:_COMPARED]))  # `OTU_1` and `OTU_2` are of one kind
        signs = _by_meaning(rows, names, kind) | _by_numbers(rows, names, kind, in_header=in_header)
        signs |= _by_form(rows, names, kind, in_header=in_header)
        for reason, shown in signs.items():
            for row in np.flatnonzero(shown[:size] & single[:size]):
                doubtful[side][: row + 1] = reasons[reason] = True
    return doubtful, " and ".join(list(reasons)[:2])


def lacks_rare_types(counts: Matrix) -> bool:
    """Whether a column that has no others to be compared with is more like a measurement than like counts."""
    return bool(len(counts) >= 8 and (counts <= 2).mean() < 0.15 and _spread(counts[None])[0] < 1)


def _by_meaning(values: Matrix, labels: list[str], kind: Kind) -> dict[str, Mask]:
    """The first rows whose names may be those of counts, as `day` may be a bag's, or may mean what they say."""
    names, sums = labels[:MARGIN], values.sum(axis=1)
    roles = [role_of(name) if len(column_key(name)) > 1 and kind != "words" else None for name in names]
    totals = np.array([_names_a_sum(name) and (len(name) > 1 or kind == "types") for name in names])
    totals &= len(labels) == 2 or not totals.all()  # `oak_count`, `ash_count` and so on
    # A bag may be called `Reads Farm`, a species' code `All`, and `sum` is a word.
    largest = sums[:MARGIN] >= max(sums.max(), sums.sum() / 3)
    totals &= largest | [role == "types" for role in roles] | ((values[:MARGIN].min(axis=1) > 0) & (kind == "types"))
    measure = _gapless(values) & [role in ("detail", "trait", "id", "share") for role in roles]
    statistic = [role == "share" and " " not in name for role, name in zip(roles, names, strict=True)]
    return {
        "it looks like a total but is not the sum": totals,
        "the name may mean something else": measure | statistic,
    }


def _by_numbers(values: Matrix, labels: list[str], kind: Kind, *, in_header: bool) -> dict[str, Mask]:
    """The first rows whose numbers are not what sampling gives, whatever their names."""
    top, width = values[:MARGIN], values.shape[1]
    telling = ((top > 1).sum(axis=1) > 2) | ((top > 5).sum(axis=1) > 1)
    fives = (top % 5 == 0).all(axis=1) & (np.count_nonzero(top, axis=1) > 3)
    return {
        "the numbers sum up the rest": _sums(values, labels)[:MARGIN] & telling,
        "the numbers rise by one": (np.diff(top) == 1).all(axis=1) & (width > 3),
        "the numbers are all round": fives & (2 * np.count_nonzero(values % 5) > np.count_nonzero(values)),
        "the numbers are all large": _far_above(values, kind),
        "the numbers vary less than counts do": _too_even(values, kind, in_header=in_header),
    }


def _by_form(values: Matrix, labels: list[str], kind: Kind, *, in_header: bool) -> dict[str, Mask]:
    """The first rows whose names break the pattern of the others, and whose numbers could be measurements.

    The name alone is not enough, since a rare type or a blank sample often comes last under another kind of name.
    """
    labels, top = labels[:_COMPARED], values[:MARGIN]
    present = (top > 0).mean(axis=1)
    if kind == "bags":
        usual = np.median(_spread(values)) * np.where(_follows_the_rest(values), 0.25, 1)
        could = dense = _spread(top) < usual.clip(max=2)
    elif in_header:
        could = (present >= 0.5) & (top.sum(axis=1) > 1)
        dense = (present >= 0.75) | (could & (np.count_nonzero(top, axis=1) >= 8))
    else:  # measurements are seldom rows
        could, dense = _gapless(values), present == 1
    unknown = np.array([len(name) > 1 and not role_of_labels([name]) for name in labels[:MARGIN]])
    odd = np.zeros(len(top), bool)
    for forms in ([*map(stem_of, labels)], [*map(style_of, labels)]):
        odd |= _before_a_run(np.array(forms) == Counter(forms).most_common(1)[0][0], 3)
    lengths = np.array([*map(len, labels)])  # codes are cut to one length, though a few may be shorter
    odd |= _before_a_run(lengths == np.median(lengths), 8) & (lengths > np.median(lengths))[:MARGIN]
    keys = np.array([label.casefold() for label in labels])
    rises = keys[1:] > keys[:-1]
    unsorted = _before_a_run(np.append(rises == (2 * rises.sum() > len(rises)), True), 6)
    unsorted &= not _is_ranked(values)  # there, only ties are in alphabetical order
    return {
        "the name is unlike the rest": odd & unknown & could,
        "the name is out of alphabetical order": unsorted & unknown & np.logical_and.accumulate(dense),
    }


def _before_a_run(usual: Mask, least: int) -> Mask:
    """The first rows that break a pattern, before a run of `least` or more in which nearly all keep it."""
    runs = np.flatnonzero(np.convolve(usual, np.ones(least, int))[least - 1 :] == least)
    start, stop = (runs[0], runs[-1] + least) if len(runs) else (0, 0)
    kept = 2 * (stop - start) >= len(usual) and usual[start:stop].mean() >= 0.9
    return np.asarray(kept & ~usual & (np.arange(len(usual)) < start))[:MARGIN]


def _gapless(values: Matrix) -> Mask:
    """Which of the first rows have no count under 3, where others have. Most measurements have none."""
    full = values.min(axis=1) > 2
    return np.asarray(full[:MARGIN] & (values.shape[1] > 1 and not full.all()))


def _is_ranked(values: Matrix) -> bool:
    """Whether the rows are sorted by their sums, either way."""
    steps = np.diff(values.sum(axis=1))
    return bool(10 * min((steps > 0).sum(), (steps < 0).sum()) < len(steps))


def _far_above(values: Matrix, kind: Kind) -> Mask:
    """Which of the first rows are large throughout, and more so than a deep sample or a dominant type would be."""
    floors, means, width = values.min(axis=1), values.mean(axis=1), values.shape[1]
    gapless = _gapless(values)
    if kind == "bags":  # even a deep sample has rare types
        return np.asarray(gapless & (floors[:MARGIN] >= 50) & (width > 2))
    large = floors[:MARGIN] >= max(50, 5 * values[floors < 50].max(initial=0))
    outermost = np.logical_and.accumulate(gapless)
    if len(rest := means[outermost.sum() :]) >= 8 and width > 2 and not _is_ranked(values):
        large |= outermost & (means[:MARGIN] > 6 * rest.max()) & (_spread(values[:MARGIN]) < 1)
    return np.asarray(gapless & large)


def _spread(values: Matrix) -> Array:
    """Each row's squared coefficient of variation."""
    return np.asarray(values.var(axis=1) / values.mean(axis=1).clip(1e-9) ** 2)


def _follows_the_rest(values: Matrix) -> Mask:
    """Which of the first rows rise and fall with the sum of the others, as bags of like types do."""
    own, rest = (np.log1p(part) for part in (values[:MARGIN], values.sum(axis=0) - values[:MARGIN]))
    return np.asarray((own * rest).mean(1) - own.mean(1) * rest.mean(1) > 0.5 * own.std(1) * rest.std(1))


def _too_even(values: Matrix, kind: Kind, *, in_header: bool) -> Mask:
    """Which of the first rows fail Fisher's test of dispersion.

    Counts vary as a Poisson variable does, plus some of the excess over that which is usual in their table. A common
    type may have little of it, but a bag has about as much as any other. Measurements are seldom the file's rows,
    so those need none.
    """
    mean, width = values.mean(axis=1), values.shape[1]
    excess = _spread(values[mean >= 1]) - 1 / mean[mean >= 1]
    usual = np.median(excess).clip(0, 3) if len(excess) and in_header else 0
    variance, mean = np.maximum(values.var(axis=1), 0.5 / width), mean.clip(1e-9)
    beyond_poisson = np.maximum(variance, mean) / (mean + usual * mean**2 / (2 if kind == "bags" else 6))
    index = width * np.minimum(variance / mean, beyond_poisson)
    even = (width > 2) & (mean >= 0.4) & (chdtr(max(width - 1, 1), index) < 1e-3)
    return np.asarray(even[:MARGIN] & (2 * even.sum() <= len(even)))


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
