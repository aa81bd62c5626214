"""Groups of observations that have the same parameters, and so can share their work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from crossbayes.compiler.linear_form import Term
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Level, union, without
from crossbayes.ir.expr import ONE, Expr, Operand, as_expr, position, walk
from crossbayes.ir.functions import axis_over, derived, scatter, spread, sum_over, take
from crossbayes.ir.graph import substitute
from crossbayes.ir.spec import Holds, Site
from crossbayes.language.missing import LeftOutContinuous, LeftOutDiscrete

LAST = 10**6
"""The order of a new plate that comes after all of the spec's."""
FEW_OBSERVATIONS = 32
_WORTHWHILE_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class Groups:
    """The members of `plates`, grouped by an index or else by the plates that are kept."""

    plates: Axes
    axes: Axes
    """What the groups lie along. With none, all are one group."""
    index: Expr | None = None
    """The group of each member."""
    each: Expr = ONE
    """Data with a value for each group, if there is an index."""
    swaps: Mapping[Expr, Expr] = field(default_factory=dict)

    @property
    def count(self) -> Expr:
        return sum_over(1, *self.axes) if self.index is None else member_count(self.each)

    def total(self, values: Operand) -> Expr:
        """For each group, the sum over its members."""
        if self.index is None:
            return sum_over(spread(as_expr(values), self.plates), *without(self.plates, *self.axes))
        values = sum_over(spread(as_expr(values), self.plates), *without(self.plates, *self.index.axes))
        return scatter(values, self.index, self.each)

    def by_member(self, values: Expr) -> Expr:
        return values if self.index is None else take(values, self.axes[0], self.index)

    def by_group(self, expr: Expr) -> Expr:
        """One of the expressions that the groups were found for, with a value for each group."""
        whole = {part: part for part in _along(self.plates, [expr]) if _lacks(part, self.plates)}
        return substitute(expr, whole | dict(self.swaps))


def is_long(plates: Axes, holds: Holds) -> bool:
    return bool(plates) and not holds(size(plates) <= FEW_OBSERVATIONS)


def size(plates: Axes) -> Expr:
    return prod((sum_over(1, plate) for plate in plates), start=ONE)


def member_count(data: Expr) -> Expr:
    """It serves where the axes are no plates of the spec."""
    return sum_over(data == data, *data.axes)


def unmasked(site: Site) -> tuple[object, Expr]:
    """An observed site's own distribution, and a weight that is 0 where its value is missing."""
    if isinstance(site.distribution, LeftOutContinuous | LeftOutDiscrete):
        return site.distribution.base, ~site.distribution.is_missing
    return site.distribution, ONE


def stated_groups(exprs: Sequence[Expr], plates: Axes) -> Groups | None:
    """Groups that the model itself has: some of the plates, or the plate that one index picks from."""
    kept = tuple(plate for plate in plates if any(plate in expr.axes for expr in exprs))
    picks = [
        node
        for node in _along(plates, exprs)
        if node.op is ops.TAKE and _lacks(node.args[0], plates) and not _lacks(node, plates)
    ]
    if len({(node.attr, node.args[1]) for node in picks}) == 1:
        plate, index = picks[0].attr, picks[0].args[1]
        groups = Groups(plates, (plate,), index, position(plate), {node: node.args[0] for node in picks})
        is_plain = plate.level == Level.PLATE and not (plate.extent or index.variables or without(index.axes, *plates))
        is_tangled = any(plate in node.axes or _mixes(node, plates) for node in _varying(plates, exprs))
        if is_plain and not is_tangled and all(_lacks(groups.by_group(expr), plates) for expr in exprs):
            return groups
    return Groups(plates, kept) if kept != plates else None


def equal_rows(exprs: Sequence[Expr], plates: Axes, holds: Holds) -> Groups | None:
    """Groups of members whose data are equal, if only data make the expressions vary and the groups are few."""
    nodes = _varying(plates, exprs)
    if any(node.op is ops.VARIABLE or _mixes(node, plates) for node in nodes) or not is_long(plates, holds):
        return None
    if not (keys := [node for node in nodes if not node.variables]):
        return None
    index = on_rows(row_numbers, plates, (), keys)
    if not holds(ops.MAX(index, attr=plates[0]) < _WORTHWHILE_SHARE * size(plates)):
        return None
    axis = axis_over(Level.PLATE, plates[0].order, f"distinct {' '.join(plate.name for plate in plates)}", index)
    places = {plate: derived(one_of_each, [axis], index, spread(position(plate), plates)) for plate in plates}
    swaps = {}
    for key in keys:
        swaps[key] = key
        for plate, place in places.items():
            swaps[key] = take(swaps[key], plate, place)
    return Groups(plates, (axis,), index, places[plates[0]], swaps)


def on_members(term: Term, chosen: Expr) -> Term:
    """A sum along one plate, over only those members for which the data `chosen` hold."""
    (plate,) = plates = chosen.axes
    axis = axis_over(Level.PLATE, plate.order, f"some {plate.name}", chosen)
    places = derived(true_places, [axis], chosen)

    def is_elementwise(node: Expr) -> bool:
        return bool(node.variables and node.op.function) and not _lacks(node, plates)

    parts = walk(term.atom, term.coefficient, descend=is_elementwise)
    swaps = {part: take(part, plate, places) for part in parts if not is_elementwise(part)}
    coefficient = substitute(term.coefficient, swaps) * (places >= 0)
    return Term(substitute(term.atom, swaps), coefficient, (axis,))


def true_places(chosen: Array) -> Array:
    return np.flatnonzero(chosen.any(axis=0))


def on_rows(function: Callable[[Array], Array], plates: Axes, new: Axes, columns: Sequence[Expr]) -> Expr:
    """A function of the table that has a row for each member of the plates. `new` are its result's other axes."""
    columns = [spread(column, plates) for column in columns]
    dimensions = tuple(tuple(1 + column.axes.index(plate) for plate in plates) for column in columns)
    return derived(_OnRows(function, dimensions), union(plates, new), *columns)


@dataclass(frozen=True, repr=False)
class _OnRows:
    function: Callable[[Array], Array]
    dimensions: tuple[tuple[int, ...], ...]
    __name__ = "on_rows"

    def __call__(self, *arrays: Array) -> Array:
        moved = [np.moveaxis(x, own, range(len(own))) for x, own in zip(arrays, self.dimensions, strict=True)]
        shape = moved[0].shape[: len(self.dimensions[0])]
        result = self.function(np.hstack([x.reshape(prod(shape), -1) for x in moved]))
        return result.reshape(shape + result.shape[1:])

    def __repr__(self) -> str:
        return f"{self.function.__name__}{self.dimensions}"


def row_numbers(table: Array) -> Array:
    """Equal rows get equal numbers, from 0 up. A column at a time is far quicker than sorting whole rows."""
    numbers = np.zeros(len(table), np.int64)
    for column in table.T:
        if numbers.max() + 1 == len(table):
            break
        values, codes = np.unique(column, return_inverse=True)
        numbers = np.unique(numbers * len(values) + codes, return_inverse=True)[1]
    return numbers


def one_of_each(numbers: Array, values: Array) -> Array:
    return np.asarray(values.ravel()[np.unique(numbers, return_index=True)[1]])


def _along(plates: Axes, exprs: Sequence[Expr]) -> list[Expr]:
    """The nodes as far down as data, or as parts that do not vary along the plates."""
    return list(walk(*exprs, descend=lambda node: node.variables and not _lacks(node, plates)))


def _varying(plates: Axes, exprs: Sequence[Expr]) -> list[Expr]:
    return [node for node in _along(plates, exprs) if not _lacks(node, plates)]


def _lacks(expr: Expr, plates: Axes) -> bool:
    return set(plates).isdisjoint(expr.axes)


def _mixes(node: Expr, plates: Axes) -> bool:
    return bool(node.variables) and not set(plates).isdisjoint(node.mixes)
