"""Members of a plate that have equal data, and so can share their work."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis
from crossbayes.ir.expr import Expr, walk
from crossbayes.ir.functions import axis_over, derived, named, take
from crossbayes.ir.graph import substitute


@dataclass(frozen=True, eq=False)
class Rows:
    """The distinct combinations of `keys`, each of which is data along `plate` alone."""

    plate: Axis
    keys: tuple[Expr, ...]

    @classmethod
    def find(cls, plate: Axis, exprs: Iterable[Expr], *ignoring: Expr) -> "Rows | None":
        """The data through which `exprs` vary along the plate, unless something else makes them vary too."""
        keys: dict[Expr, None] = {}

        def is_key(expr: Expr) -> bool:
            return expr.axes == (plate,) and not expr.variables and not any(arg.axes == (plate,) for arg in expr.args)

        for expr in walk(*exprs, descend=lambda expr: plate in expr.axes and not is_key(expr)):
            if plate not in expr.axes or any(expr is other for other in ignoring):
                continue
            if is_key(expr) and all(leaf.axes for leaf in expr.leaves):  # a scalar input may be swept
                keys[expr] = None
            elif is_key(expr) or not expr.args or expr.op is ops.DERIVED or plate in expr.mixes:
                return None
        return cls(plate, tuple(keys)) if keys else None

    @cached_property
    def axis(self) -> Axis:
        return axis_over(self.plate.level, self.plate.order, f"distinct {self.plate.name}", *self.keys)

    @cached_property
    def first(self) -> Expr:
        """One member of the plate for each row."""
        return derived(first_of_each, [self.axis], *self.keys)

    @cached_property
    def index(self) -> Expr:
        """The row of each member of the plate."""
        return named(f"{self.plate.name}_row", derived(row_of_each, [self.plate], *self.keys))

    def covers(self, expr: Expr, *ignoring: Expr) -> bool:
        found = Rows.find(self.plate, [expr, *self.keys], *ignoring)
        return found is not None and set(found.keys) == set(self.keys)

    def shrink(self, expr: Expr) -> Expr:
        """One value for each row. A part that does not vary along the plate, such as a total, keeps every member."""
        parts = walk(expr, descend=lambda part: self.plate in part.axes)
        whole = {part: part for part in parts if self.plate not in part.axes}
        return substitute(expr, whole | {key: take(key, self.plate, self.first) for key in self.keys})

    def expand(self, expr: Expr) -> Expr:
        return take(expr, self.axis, self.index)


def first_of_each(*keys: Array) -> Array:
    return np.unique(np.vstack(keys), axis=1, return_index=True)[1]


def row_of_each(*keys: Array) -> Array:
    return np.unique(np.vstack(keys), axis=1, return_inverse=True)[1].ravel()
