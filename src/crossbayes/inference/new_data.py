"""New data for a fitted model: which members of each plate the fit knows, and which are new."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crossbayes.errors import InputError, UnsupportedError
from crossbayes.inference.binding import bind, numbers, original
from crossbayes.inference.problem import Problem
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis, without
from crossbayes.ir.distribution import Discrete
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import Expr, walk
from crossbayes.ir.spec import Data, Site
from crossbayes.reading.columns import lookalikes
from crossbayes.reading.sources import as_text

NEW = -1


class NewData:
    """The inputs of a prediction. Whatever `data` leave out is as it was in the fit.

    A plate of observations has just the members in `data`. Any other plate keeps the fit's members, and gains those
    whose labels are new.
    """

    def __init__(self, fit: Problem, data: Mapping[str, Any]) -> None:
        self._fit, self._data, self._spec = fit, data, fit.written
        observed = [site for site in fit.written.sites if site.observed]
        self._rows = [set(without(site.plates, *site.event)) for site in observed if site.plates != site.event]
        known = [*(item.name for item in fit.written.data), *(plate.name for plate in fit.written.plates)]
        if not any(name in data for name in known):
            raise InputError(f"the new data have none of the model's inputs, which are {', '.join(known)}")
        self.labels: dict[str, Sequence[str]] = dict(fit.labels)
        self.new_labels: dict[str, list[str]] = {}
        """By plate, the groups that the fit has not met."""
        self._fitted: dict[Axis, Array] = {}
        """For each plate that the data touch: each member's position in the fit, or `NEW`."""
        self._listed: dict[Axis, Array] = {}
        """Where a plate keeps the fit's members, the places among them of those that the data's arrays run over."""
        self._by_position: set[Axis] = set()
        for plate in fit.written.plates:
            if plate not in fit.written.derived_plates:
                self._match(plate)
        self._check_plates()

        names = {site.name for site in observed}
        values = {item.name: self._value(item, is_observed=item.name in names) for item in fit.written.data}
        given = tuple(item for item in fit.written.data if values[item.name] is not None)
        sizes = {
            plate.name: len(self._places(plate))
            for plate in fit.written.plates
            if plate not in fit.written.derived_plates
        }
        self.inputs, self.sizes = bind(replace(fit.written, data=given), values | sizes)
        self.evaluator = Evaluator(self.inputs)
        outcomes = {site.value for site in observed}
        for requirement in fit.written.requirements:
            if outcomes.isdisjoint(requirement.holds.leaves) and (message := self.evaluator.violation(requirement)):
                raise InputError(message)

    def keeps(self, site: Site) -> bool:
        """Whether the fit can know this variable. One that belongs to a single row is new with the row."""
        if not any(rows <= set(site.plates) for rows in self._rows):
            return True
        touched = self._fitted if isinstance(site.distribution, Discrete) else self._by_position
        return not any(plate in touched for plate in site.plates)

    def carried(self, values: Array, plates: Sequence[Axis]) -> Array:
        """The fit's values, whose last dimensions are these plates, for the new members. NaN where it has none."""
        for dimension, plate in enumerate(plates, -len(plates)):
            if (places := self._fitted.get(original(self._spec, plate))) is not None:
                is_new = (places == NEW).reshape(-1, *[1] * (-1 - dimension))
                values = np.where(is_new, np.nan, values.take(places, dimension))
        return values

    def _places(self, plate: Axis) -> Array:
        return self._fitted.get(plate, np.arange(self._fit.sizes[plate]))

    def _match(self, plate: Axis) -> None:
        known = {str(label): place for place, label in enumerate(self._fit.labels_of(plate))}
        stated, indices = self._data.get(plate.name), [item for item in self._spec.data if item.indexes == plate]
        listed = [_label(label) for label in stated] if stated is not None and np.ndim(stated) else None
        if listed and len(set(listed)) < len(listed):
            raise InputError(f"{plate.name} lists the labels of a plate's members, but has one of them twice")
        if not indices and any(plate in rows for rows in self._rows):
            if (count := len(listed) if listed else self._length(plate)) is None:
                return
            self.labels.pop(plate.name, None)
            self.labels |= {plate.name: listed} if listed else {}
            if listed and plate.name in self._fit.labels:
                self._fitted[plate] = np.array([known.get(label, NEW) for label in listed])
            else:
                self._by_position.add(plate)
                self._fitted[plate] = np.where(np.arange(count) < len(known), np.arange(count), NEW)
            return
        used = [cell for item in indices if item.name in self._data for cell in _cells(self._data[item.name]).flat]
        new = [label for label in dict.fromkeys([*(listed or ()), *map(_label, used)]) if label not in known]
        if new:
            self._check_labels(plate, list(known), new, used)
            self.new_labels[plate.name], self.labels[plate.name] = new, [*known, *new]
            self._fitted[plate] = np.array([*known.values(), *[NEW] * len(new)])
        if listed:
            places = {label: place for place, label in enumerate([*known, *new])}
            self._listed[plate] = np.array([places[label] for label in listed])

    def _length(self, plate: Axis) -> int | None:
        for item in self._spec.data:
            if item.name in self._data and plate in item.plates:
                shape = _cells(self._data[item.name]).shape
                if len(shape) != len(item.plates):
                    raise InputError(f"{item.name} must be an array by {' and '.join(x.name for x in item.plates)}")
                return int(shape[item.plates.index(plate)])
        return int(numbers(plate.name, self._data[plate.name])) if plate.name in self._data else None

    def _check_labels(self, plate: Axis, known: list[str], new: list[str], used: list[Any]) -> None:
        shown = ", ".join(known[:10]) + ", ..." * (len(known) > 10)
        missing = any(cell is None or cell != cell for cell in used)
        positions = any(not isinstance(cell, str) for cell in used) and not any(map(str.isdecimal, known))
        if missing or positions or self._spec.plates[plate]:
            raise InputError(f"{new[0]!r} is no member of {plate.name}, which has {shown}")
        for label in new[:1000]:
            if (pair := lookalikes([label, *known[:1000]])) and pair[0] == label:
                raise InputError(f"{label!r} is nearly the fit's {pair[1]!r}; spell them alike, or clearly apart")

    def _check_plates(self) -> None:
        """Refuse what other members would give another meaning."""
        indices = {item.value for item in self._spec.data if item.indexes}
        for plate, places in self._fitted.items():
            size = self._fit.sizes[plate]
            extends = np.array_equal(places[:size], np.arange(size))
            parameters = [site for site in self._spec.parameters if plate in site.plates]
            if self._spec.plates[plate] and len(places) != size:
                raise InputError(f"the model gives {plate.name} {size} members, and the new data {len(places)}")
            for site in self._spec.sites:
                exprs = [value for _, value, _ in site.distribution.parameters]
                nodes = [node for node in walk(*exprs) if plate in node.mixes]
                nodes = [node for node in nodes if node.op is not ops.TAKE or node.args[1] not in indices]
                tied = [each for each in parameters if any(each.leaf in node.variables for node in nodes)]
                if self._lies_along(site, plate):
                    problem = f"{site.shown_name} is one vector along it"
                elif any(node.op in ops.REDUCTIONS and plate not in node.axes for node in nodes):
                    problem = f"{site.shown_name} depends on a sum over it, which would change; make that an input"
                elif tied and not (extends and all(map(self.keeps, tied))):
                    problem = f"the members of {tied[0].shown_name} act together; label them, and list the fit's first"
                else:
                    continue
                raise UnsupportedError(f"cannot predict for other members of {plate.name}: {problem}")

    def _lies_along(self, site: Site, plate: Axis) -> bool:
        derived = self._spec.derived_plates
        return any((derived[axis].source if axis in derived else axis) == plate for axis in site.event)

    def _value(self, item: Data, *, is_observed: bool) -> Array | None:
        """With positions for labels. Observations serve only where a distribution uses them, as for their total."""
        assert isinstance(item.value, Expr)
        plates = [original(self._spec, plate) for plate in item.plates]
        fitted = numbers(item.name, self._fit.data[item.name], may_be_missing=True)
        is_replaced = any(plate in self._fitted and any(plate in rows for rows in self._rows) for plate in plates)
        is_new_rows = is_replaced and any(rows <= set(plates) for rows in self._rows)
        value = self.carried(fitted, plates)
        if item.name in self._data:
            given = self._numbers(item)
            cuts = [self._listed.get(plate, np.arange(size)) for plate, size in zip(plates, value.shape, strict=True)]
            if given.shape != (shape := tuple(map(len, cuts))):
                raise InputError(f"the new {item.name} must have shape {shape}, not {given.shape}")
            value = value.copy()
            value[np.ix_(*cuts)] = given
        elif is_new_rows and not self._by_position.isdisjoint(plates):
            value = np.full_like(value, np.nan)
        if not np.isnan(value).any():
            return value
        if is_observed:
            return None
        raise InputError(f"the new data need {item.name}, for every member that the fit does not have")

    def _numbers(self, item: Data) -> Array:
        if item.indexes is None:
            return numbers(item.name, self._data[item.name], may_be_missing=True)
        labels = self.labels.get(item.indexes.name, range(self._fit.sizes[item.indexes]))
        places, cells = {str(label): place for place, label in enumerate(labels)}, _cells(self._data[item.name])
        return np.reshape([places[_label(cell)] for cell in cells.flat], cells.shape)


def _cells(value: Any) -> Array:
    return np.asarray(value, dtype=object)


def _label(cell: Any) -> str:
    return str(cell) if isinstance(cell, str) else as_text(cell)
