"""Text to numbers. What a point or a comma means is settled by all the cells together, and never guessed."""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from crossbayes.partitions.spectra import MAX_COUNT

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-", "\u2013", "\u2014", "."})
ROUNDING = 1e-4
"""How far from a whole number a count may be, as arithmetic in a spreadsheet leaves it."""

_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}([ '\u00a0\u2009\u202f\u2019]\d{3})+([.,]\d+)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_LUMPED = re.compile(
    r"\d+\s*(\+|or more|and (over|above|more|up)|(-|\u2013|to)\s*\d+)|([<>]=?|[\u2264\u2265])\s*\d+", re.I
)
_WITH_DECIMAL_MARK = {
    mark: re.compile(rf"[-+]?(([1-9]\d{{0,2}}([{other}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}


class BadNumberError(Exception):
    """The text at `index` cannot be used, for `reason`."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(reason)
        self.index = index
        self.reason = reason


def is_missing(text: str) -> bool:
    return text.lower() in MISSING


def looks_numeric(text: str) -> bool:
    """Whether the text is meant as a number, even if it is one that will be refused, such as `25+` or `5%`."""
    return bool(_LUMPED.fullmatch(text) or _marks(_tidy(text.removesuffix("%").rstrip())))


def parse_numbers(texts: Sequence[str], *, separator: str | None, whole: bool) -> NDArray[np.float64]:
    """NaN stands for a missing value. With `whole`, the rest are rounded and must be counts."""
    tidy = [_tidy(text) for text in texts]
    marks = [_marks(text) for text in tidy]
    for index, text in enumerate(tidy):
        if not marks[index] and not is_missing(text):
            lumped = whole and _LUMPED.fullmatch(text)
            raise BadNumberError(index, "is a lumped class; exact counts are needed" if lumped else "is not a number")
    mark = _decimal_mark(tidy, marks, separator, whole)
    to_python = str.maketrans({mark: ".", ",.".replace(mark, ""): None})
    values = np.array(
        [float(text.translate(to_python)) if fits else math.nan for text, fits in zip(tidy, marks, strict=True)]
    )
    _refuse(np.isinf(values), "is too large")
    return round_counts(values) if whole else values


def round_counts(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round values that are a hair off whole numbers, and refuse any that are not counts. NaN passes."""
    rounded = np.round(values)
    _refuse(values < -ROUNDING, "is negative")
    _refuse(values > MAX_COUNT, f"is past the limit of {MAX_COUNT:.0e}")
    # Small shares of a large sample are all a hair off zero.
    fractional = abs(values - rounded) > np.where(rounded == 0, 1e-9, ROUNDING)
    _refuse(fractional, "is not a whole number; raw counts are needed, not proportions or averages")
    return rounded


def _refuse(bad: NDArray[np.bool_], reason: str) -> None:
    if bad.any():
        raise BadNumberError(int(bad.argmax()), reason)


def _tidy(text: str) -> str:
    text = text.replace("\u2212", "-")
    return re.sub(r"[^-+.,\d]", "", text) if _SPACED_THOUSANDS.fullmatch(text) else text


def _marks(text: str) -> str:
    """The decimal marks under which the text is a number."""
    return "".join(mark for mark, pattern in _WITH_DECIMAL_MARK.items() if pattern.fullmatch(text))


def _decimal_mark(texts: list[str], marks: list[str], separator: str | None, whole: bool) -> str:
    if "." in marks and "," in marks:
        first, second = sorted([marks.index("."), marks.index(",")])
        raise BadNumberError(second, f"and {texts[first]!r} use different decimal marks")
    if "," in marks or "." in marks:
        return "," if "," in marks else "."
    doubtful = [index for index, text in enumerate(texts) if _EITHER_WAY.fullmatch(text)]
    if not doubtful:
        return "."
    used = {texts[index][-4] for index in doubtful}
    if len(used) == 1:
        (mark,) = used
        fixed_places = len(doubtful) == sum(map(bool, marks)) > 1
        if whole and fixed_places and all(texts[index].endswith("000") for index in doubtful):
            return mark
        if (mark == "." and not whole) or (mark == "," and separator == ","):
            return "."
    text = texts[doubtful[0]]
    decimal, thousands = float(text.replace(",", ".")), text[:-4] + text[-3:]
    raise BadNumberError(doubtful[0], f"could be {decimal:g} or {thousands}; write it without a thousands separator")
