"""A parameter with an entry for each category: a list, or a value along a plate that its variable is not in."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from crossbayes.errors import SpecError
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, without
from crossbayes.ir.expr import ZERO, Expr, Operand, apply, as_expr
from crossbayes.ir.functions import choose, reduce, spread, sum_over, take


def as_listed(role: str, given: Iterable[Operand] | Expr) -> tuple[Expr, ...] | Expr:
    if not isinstance(given, Iterable):
        raise SpecError(f"{role} must be a list, or a value along a plate, not {given!r}")
    return given if isinstance(given, Expr) else tuple(map(as_expr, given))


class Listing(NamedTuple):
    entries: tuple[Expr, ...] | Expr
    plate: Axes
    """The plate of the entries, once the variable has been placed. A list has none."""

    def own_plate(self, role: str, members: str, open_plates: Axes) -> Axes:
        plate = without(self.entries.axes, *open_plates) if isinstance(self.entries, Expr) else ()
        if len(plate) != 1 if isinstance(self.entries, Expr) else not self.entries:
            raise SpecError(f"{role} must be a list, or a value with one plate of {members}, which is not open here")
        return plate

    @property
    def parts(self) -> tuple[Expr, ...]:
        return (self.entries,) if isinstance(self.entries, Expr) else self.entries

    @property
    def size(self) -> Expr:
        return sum_over(1, *self.plate) if isinstance(self.entries, Expr) else as_expr(len(self.entries))

    @property
    def total(self) -> Expr:
        return sum_over(self.entries, *self.plate) if isinstance(self.entries, Expr) else sum(self.entries, ZERO)

    @property
    def logsumexp(self) -> Expr:
        if isinstance(self.entries, Expr):
            return reduce(ops.LOGSUMEXP, self.plate[0], spread(self.entries, self.plate))
        return functools.reduce(functools.partial(apply, ops.LOGADDEXP), self.entries)

    def at(self, index: Expr) -> Expr:
        return (
            take(self.entries, self.plate[0], index) if isinstance(self.entries, Expr) else choose(index, *self.entries)
        )
