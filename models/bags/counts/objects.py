"""Counts held in Python's own containers, NumPy arrays and pandas Series."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import InputError
from crossbayes.models.bags.counts.incidence import incidence_error
from crossbayes.models.bags.counts.layouts import role_of
from crossbayes.models.bags.counts.record import Cells, Counts
from crossbayes.partitions.spectra import Spectra
from crossbayes.reading import factorise
from crossbayes.reading.numbers import BadNumberError, looks_numeric, round_counts
from crossbayes.reading.sources import as_text


def as_frame(source: Any, *, is_table: bool = False) -> Any | None:
    """A DataFrame, if the source is a table in another form: named columns, records, or a Series by bag and type.

    `is_table` says that the caller has named columns, so that a dict or records need no known names.
    """
    if hasattr(source, "iloc"):
        if source.ndim == 2:
            return source
        if source.index.nlevels > 1:
            return source.to_frame("count")
        numbered = source.index.name is None and source.index.dtype.kind in "iu"
        is_table = role_of(str(source.name)) == ("type" if numbered else "types")
        return source.to_frame() if is_table else None
    if isinstance(source, Mapping):
        is_table = (is_table or _names_columns(source)) and all(_is_sequence(column) for column in source.values())
    elif isinstance(source, list | tuple) and source and isinstance(source[0], Mapping):
        is_table |= _names_columns(source[0]) and any(isinstance(value, str) for value in source[0].values())
    else:
        is_table = getattr(getattr(source, "dtype", None), "names", None) is not None
    names = None
    if isinstance(source, list | tuple) and source and all(map(_is_record, source)):
        is_table, names = True, ["bag", "type", "count"][-max(map(len, source)) :]
    if not is_table:
        return None
    import pandas as pd

    try:
        return pd.DataFrame(source, columns=names)
    except ValueError as error:
        raise InputError(f"the columns do not make a table: {error}") from error


def read_object(source: Any, layout: str | None, *, are_counts: bool) -> Counts:
    """One bag, or a sequence or mapping of bags. A bag is its counts, its tokens, or a mapping from type to count.

    `are_counts` is the caller's word that they are not incidence data.
    """
    if hasattr(source, "toarray"):
        source = source.toarray()
    if not isinstance(source, Iterable) or isinstance(source, bytes) or getattr(source, "ndim", 1) == 0:
        raise InputError(f"counts must be a path, a table, a list, an array or a dict, not {type(source).__name__}")
    if not isinstance(source, Mapping):
        source = np.asarray(source) if hasattr(source, "__array__") else list(source)
    members = list(source.values()) if isinstance(source, Mapping) else source
    if not len(members):
        raise InputError("there are no counts")
    if not _is_sequence(members[0]) or (layout == "spectrum" and _is_pairs(source)):
        bags = {"1": source}
    elif isinstance(source, Mapping):
        bags = {as_text(label): bag for label, bag in source.items()}
    else:
        if layout == "bags-in-columns":
            if len({len(row) for row in members}) > 1:
                raise InputError("the rows differ in length, so the bags cannot be in columns")
            members = list(zip(*members, strict=True))
        bags = {str(number): bag for number, bag in enumerate(members, 1)}
    if len(bags) > 1 and layout == "long":
        raise InputError("a long table must be a DataFrame, or rows of (bag, type, count)")

    entries = [_entries(label, bag, layout) for label, bag in bags.items()]
    counts, frequencies, layouts = zip(*entries, strict=True)
    joined = np.concatenate(counts)
    if not are_counts and layouts[0] not in ("spectrum", "tokens") and set(np.unique(joined)) == {0, 1}:
        raise incidence_error("the input", "every value is 0 or 1", "If these are counts, pass count_column='*'")
    if not (are_counts or layout) and layouts[0] != "tokens" and not isinstance(next(iter(bags.values())), Mapping):
        rising = all(len(bag) >= 10 and bag[0] == bag.max() and (np.diff(bag[1:]) >= 0).all() for bag in counts)
        if rising and len(set(counts[0].tolist())) > 4:
            evidence = "the first number is the largest, as a number of sampling units is, and the rest rise"
            raise incidence_error("the list", evidence, "If these are counts, pass layout='bags-in-rows'")
    owners = np.repeat(np.arange(len(bags)), [len(bag) for bag in counts])
    spectra = Spectra.from_entries(owners, joined, np.concatenate(frequencies), len(bags))
    types = _type_numbers(list(bags.values()), layouts)
    cells = None if types is None else Cells(owners, types, joined)
    return Counts(tuple(bags), spectra, layout=layout or layouts[0], cells=cells)


def _type_numbers(bags: list[Any], layouts: tuple[str, ...]) -> NDArray[np.intp] | None:
    """Of each entry: by name where every bag names its types, or by place where the bags make a matrix."""
    if "spectrum" in layouts:
        return None
    names = [
        filter(None, dict.fromkeys(map(as_text, bag.values() if isinstance(bag, Mapping) else bag)))
        if layout == "tokens"
        else map(as_text, bag.keys())
        for bag, layout in zip(bags, layouts, strict=True)
        if layout == "tokens" or hasattr(bag, "keys")
    ]
    if len(names) == len(bags):
        return factorise([name for bag in names for name in bag])[1]
    return None if names or len(set(map(len, bags))) > 1 else np.tile(np.arange(len(bags[0])), len(bags))


def _entries(label: str, bag: Any, layout: str | None) -> tuple[NDArray[np.float64], NDArray[np.float64], str]:
    """A bag's counts, how many types have each, and the layout that they came in."""
    if not _is_sequence(bag):
        raise InputError(f"bag {label} is {bag!r}, but the other bags are lists")
    if layout == "spectrum":
        pairs = list(bag.items() if isinstance(bag, Mapping) else bag)
        if not _is_pairs(pairs):
            raise InputError(f"bag {label}: a spectrum is a dict or pairs of (count, number of types)")
        return _whole(label, [pair[0] for pair in pairs]), _whole(label, [pair[1] for pair in pairs]), layout
    values = list(bag.values()) if isinstance(bag, Mapping) else bag
    words = not isinstance(bag, Mapping) and any(isinstance(value, str) for value in list(values)[:100])
    if words and layout is None and all(looks_numeric(as_text(value)) for value in values):
        raise InputError(f"bag {label} holds numbers as text; convert them to counts, or pass layout='tokens'")
    if layout == "tokens" or (words and layout is None):
        tally = Counter(map(as_text, values))
        counts = np.array([count for token, count in tally.items() if token], float)
        return counts, np.ones_like(counts), "tokens"
    counts = _whole(label, values)
    return counts, np.ones_like(counts), "bags-in-rows"


def _whole(label: str, values: Any) -> NDArray[np.float64]:
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"bag {label}: counts must be a flat list of numbers ({error})") from error
    if numbers.ndim != 1:
        raise InputError(f"bag {label}: counts must be a flat list of numbers")
    try:
        return round_counts(np.where(np.isnan(numbers), 0, numbers))
    except BadNumberError as error:
        raise InputError(f"bag {label}, count {error.index + 1}: {numbers[error.index]:g} {error.reason}") from None


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _is_pairs(rows: Any) -> bool:
    return not isinstance(rows, Mapping) and all(
        _is_sequence(row) and not isinstance(row, Mapping) and len(row) == 2 and not _is_sequence(row[0])
        for row in rows
    )


def _is_record(row: Any) -> bool:
    """Such as `("oak", 3)` or `("north", "oak", 3)`."""
    if not isinstance(row, list | tuple) or len(row) not in (2, 3):
        return False
    return any(isinstance(cell, str) for cell in row[:-1]) and not isinstance(row[-1], str)


def _names_columns(mapping: Mapping[Any, Any]) -> bool:
    names = [key for key in mapping if isinstance(key, str) and len(key) > 1 and key not in ("condition", "treatment")]
    return any(role_of(name) in ("bag", "type", "count") for name in names)
