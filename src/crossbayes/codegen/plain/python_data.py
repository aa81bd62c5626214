"""How a plain program in Python takes the user's data."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from crossbayes.codegen.plain.data import Column, PlainModel
from crossbayes.codegen.plain.names import OwnNames
from crossbayes.codegen.plain.python_expressions import ExpressionWriter, allows
from crossbayes.codegen.plain.quantities import Quantities
from crossbayes.ir.axes import Axes, Axis

_LOOK_UP = '''\
def look_up(labels, members):
    """The position of each label among the members of its plate."""
    places = {str(member): place for place, member in enumerate(members)}
    return np.vectorize(lambda label: places[str(label)])(labels)
'''
_PADDED = '''\
def padded(rows):
    """A table of counts, with each row filled out with zeros."""
    width = max(map(len, rows))
    return np.array([[*row, *[0] * (width - len(row))] for row in rows], int)
'''
DATA_HELPERS = {"look_up": _LOOK_UP, "padded": _PADDED}


class DataWriter(ExpressionWriter):
    def take_data(self, model: PlainModel) -> str:
        """Write the lines that make arrays and sizes of the arguments, and give the list of those."""
        own, required, optional = self.names.own, [column.name for column in model.columns], list[str]()
        for axis in model.sizes:
            is_indexed = any(column.indexes == axis for column in model.columns)
            is_sized = self.spec.plates.get(axis) or any(axis in self._originals(x.order) for x in model.columns)
            if axis.name in model.labels and (is_indexed or not is_sized):
                required.append(axis.name)
                self.lines.append("{0} = {0} if np.ndim({0}) else np.arange({0})".format(own[axis.name]))
            elif axis.name in model.labels or not is_sized:
                (optional if is_sized or is_indexed else required).append(axis.name)
        self.lines[:0] = [f'{own[name]} = data["{name}"]' for name in required if own[name] != name]
        self.lines += [f'{own[name]} = data.get("{name}")' for name in optional if own[name] != name]
        for column in model.columns:
            self._column(column, model)
        for axis in model.sizes:
            self._size(axis, model, is_listed=axis.name in required and axis.name in model.labels)
        for axis, leaf in model.gaps.items():
            self.sizes[axis] = self.names.claim(f"n_{axis.name}")
            self.lines.append(f"{self.sizes[axis]} = int(np.isnan({own[leaf.attr]}).sum())")
        self._derive_sizes()
        arguments = [name for name in required if own[name] == name]
        arguments += [f"{name}=None" for name in optional if own[name] == name]
        return ", ".join([*arguments, *["draw_discrete=False"] * bool(self.outline.draws), "**data"])

    def _originals(self, axes: Axes) -> list[Axis]:
        derived = self.spec.derived_plates
        return [derived[axis].source if axis in derived else axis for axis in axes]

    def _column(self, column: Column, model: PlainModel) -> None:
        name = self.names.own[column.name]
        if column.is_ragged:
            value = f"padded({name})"
        elif column.indexes and column.indexes.name in model.labels:
            value = f"look_up({name}, {self.names.own[column.indexes.name]})"
        else:
            value = f"np.asarray({name}{'' if column.is_whole else ', float'})"
        if column.order != column.leaf.axes:
            value += f".transpose({', '.join(str(column.order.index(axis)) for axis in column.leaf.axes)})"
        comment = ", ".join(filter(None, [" by ".join(axis.name for axis in column.order), _indexing(column, model)]))
        self.lines.append(f"{name} = {value}" + f"  # {comment}" * bool(comment))
        self.hold(column.leaf, name, is_whole=column.is_whole)

    def _size(self, axis: Axis, model: PlainModel, *, is_listed: bool) -> None:
        if fixed := self.spec.plates.get(axis):
            self.sizes[axis] = str(fixed)
            return
        own = self.names.own
        along = [(own[x.name], self._originals(x.leaf.axes)) for x in model.columns]
        shapes = [
            f"{name}.shape[{axes.index(axis)}]" if axes[0] != axis else f"len({name})"
            for name, axes in along
            if axis in axes
        ]
        indices = [f"{own[x.name]}.max()" for x in model.columns if x.indexes == axis]
        if shapes or is_listed:
            value = shapes[0] if shapes else f"len({own[axis.name]})"
        elif indices:
            largest = indices[0] if len(indices) == 1 else f"np.max([{', '.join(indices)}])"
            value = f"int({largest} + 1 if {own[axis.name]} is None else {own[axis.name]})"
        else:
            value = f"int({own[axis.name]})"
        self.sizes[axis] = self.names.claim(f"n_{axis.name}")
        self.lines.append(f"{self.sizes[axis]} = {value}")

    def _derive_sizes(self) -> None:
        formulas = {"twin": "{0}", "sticks": "({0} - 1)", "pairs": "({0} * ({0} - 1) // 2)"}
        for axis, derived in self.spec.derived_plates.items():
            self.sizes[axis] = formulas[derived.relation].format(self.sizes[derived.source])

    def take_entries(self, quantities: Quantities, taken: Iterable[str], *, as_tensors: bool = False) -> dict[str, Any]:
        """Write the lines that read from a backend's own data, whose keys are `taken`, and give the new entries."""
        keys, added = OwnNames([], allows, taken), dict[str, Any]()
        for leaf, value, is_whole, shared in quantities.entries:
            key, name = shared.name if shared else keys.claim(str(leaf)), self.names.claim(str(leaf))
            added |= {} if shared else {key: value}
            array = f'np.asarray(data["{key}"])'
            self.lines.append(f"{name} = {self.tensor}({array})" if as_tensors else f"{name} = {array}")
            self.hold(leaf, name, is_whole=is_whole)
        for axis, size in quantities.sizes.items():
            key, self.sizes[axis] = keys.claim(f"n_{axis.name}"), self.names.claim(f"n_{axis.name}")
            added[key] = np.array(size)
            self.lines.append(f'{self.sizes[axis]} = int(data["{key}"])')
        return added


def raw_data(model: PlainModel) -> str:
    """JSON, as `fit` reads it."""
    labels = {name: _as_given(members) for name, members in model.labels.items()}
    entries: dict[str, Any] = {
        axis.name: labels.get(axis.name, size) for axis, size in model.sizes.items() if axis in model.spec.plates
    }
    for column in model.columns:
        value = model.values[column.name]
        if column.indexes and column.indexes.name in labels:
            value = np.take(labels[column.indexes.name], value)
        entries[column.name] = [row[row > 0].tolist() for row in value] if column.is_ragged else value.tolist()
    return "{\n" + ",\n".join(f'"{name}": {json.dumps(value)}' for name, value in entries.items()) + "\n}\n"


def _as_given(labels: Iterable[str]) -> list[str] | list[int]:
    labels = list(labels)
    is_numbered = all(re.fullmatch("0|[1-9][0-9]{0,14}", label) for label in labels)
    return list(map(int, labels)) if is_numbered else labels


def _indexing(column: Column, model: PlainModel) -> str:
    if not column.indexes:
        return ""
    return f"which {column.indexes.name}" + ", counting from 0" * (column.indexes.name not in model.labels)
