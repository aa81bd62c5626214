"""From the labels of a plate's members to their positions.

{"group": ["OJ", "VC"], "g": ["VC", "OJ", "VC"]}   becomes   {"group": 2, "g": [1, 0, 1]}
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from crossbayes.errors import InputError
from crossbayes.ir.spec import Spec

Labels: TypeAlias = Mapping[str, Sequence[str]]
"""For some plates, by name, the label of each member."""


def resolve_labels(spec: Spec, data: Mapping[str, Any], named: Labels) -> tuple[dict[str, Any], Labels]:
    """The data with sizes in place of lists of labels and positions in place of labels, and the labels.

    Where the data list labels under a plate's name, every index into it is a label, even a whole number.
    Where only `named` has them, text is a label and a number is a position.
    """
    plates = [axis.name for axis in spec.plates]
    listed = {name: _cells(data[name]) for name in plates if name in data and _cells(data[name]).ndim}
    labels = {**named, **{name: _checked(name, cells) for name, cells in listed.items()}}
    resolved = {**data, **{name: len(cells) for name, cells in listed.items()}}
    for item in spec.data:
        if item.indexes is None or item.name not in data:
            continue
        plate = item.indexes.name
        if plate in labels:
            resolved.setdefault(plate, len(labels[plate]))
        if plate in listed:
            resolved[item.name] = _positions(item.name, data[item.name], listed[plate])
        elif (text := _first_text(data[item.name])) is not None:
            if plate in labels:
                resolved[item.name] = _positions(item.name, data[item.name], _cells(labels[plate]))
            elif not text.isdecimal():
                raise InputError(
                    f'{item.name} holds the label {text!r}, so list the labels in the data, as "{plate}": [...]'
                )
    return resolved, labels


def _cells(value: Any) -> np.ndarray[Any, Any]:
    return np.asarray(value, dtype=object)


def _first_text(value: Any) -> str | None:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return None
    return next((str(cell) for cell in _cells(value).flat if isinstance(cell, str)), None)


def _key(label: Any) -> str:
    """A column of whole numbers often arrives as floats, so 308.0 is the label 308."""
    return str(int(label)) if isinstance(label, float | np.floating) and label.is_integer() else str(label)


def _checked(plate: str, cells: np.ndarray[Any, Any]) -> list[str]:
    if cells.ndim != 1 or not cells.size:
        raise InputError(f"{plate} is a plate, so it must be one whole number, or a list of one label for each member")
    labels = list(map(_key, cells))
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"{plate} lists the labels of a plate's members, but has {repeated[0]!r} twice")
    return labels


def _positions(name: str, value: Any, labels: np.ndarray[Any, Any]) -> Any:
    places, cells = {_key(label): place for place, label in enumerate(labels)}, _cells(value)
    found = np.array([places.get(_key(cell), -1) for cell in cells.flat], int).reshape(cells.shape)
    if (found < 0).any():
        known = ", ".join(list(places)[:10]) + (", ..." if len(places) > 10 else "")
        raise InputError(f"{name} holds {cells[found < 0][0]!r}, which is not among the labels {known}")
    return found.tolist()
