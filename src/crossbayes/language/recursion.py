"""What passes from each member of a plate to the next: a running state, and a Markov chain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, overload

import numpy as np

from crossbayes.errors import SpecError
from crossbayes.ir import functions, recursion
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Axis
from crossbayes.ir.distribution import Compound, Discrete, Distribution, Lookup
from crossbayes.ir.domains import Parameter, Requirement, is_finite
from crossbayes.ir.expr import ZERO, Expr, Operand, as_expr, position
from crossbayes.ir.functions import spread, where
from crossbayes.ir.graph import substitute
from crossbayes.language.plates import Plate


@overload
def recur(plate: Plate, initial: Operand, step: Callable[[Expr], Operand], *, over: Sequence[Plate] = ()) -> Expr: ...
@overload
def recur(
    plate: Plate, initial: tuple[Operand, ...], step: Callable[..., Sequence[Operand]], *, over: Sequence[Plate] = ()
) -> tuple[Expr, ...]: ...
def recur(plate: Plate, initial: Any, step: Callable[..., Any], *, over: Sequence[Plate] = ()) -> Any:
    """A state that each member of a plate updates in turn, as it stands *before* each member's update.

    Args:
        plate: What to step along.
        initial: The state before the first member, or a tuple of several states.
        step: Takes the state, or each of them, and gives the next. Values in `plate` stand for the current member's.
        over: Plates that the state has a value for, if `step` indexes it by them and `initial` lacks them.

    >>> expectation = recur(trial, 0.5, lambda v: v + rate * (reward - v))
    """
    axis, has_several = _axis(plate, "recur(plate, initial, step)"), isinstance(initial, tuple | list)
    axes = [_axis(each, "recur(plate, initial, step, over=[plate, ...])") for each in over]
    starts = [spread(as_expr(start), axes) for start in (initial if has_several else [initial])]

    def updates(*states: Expr) -> Sequence[Operand]:
        found = step(*states)
        return found if isinstance(found, tuple | list) else [found]

    histories = recursion.recur(axis, starts, updates)
    return tuple(histories) if has_several else histories[0]


def previous(values: Operand, plate: Plate) -> Expr:
    """The value at the member before. At the first member it is that member's own."""
    return functions.previous(as_expr(values), _axis(plate, "previous(values, plate)"))


@dataclass(frozen=True, eq=False, kw_only=True)
class MarkovChain(Distribution):
    """A discrete variable whose distribution depends on its value at the member before. It is summed out exactly.

    Args:
        along: The plate of steps, which must be open.
        first: The distribution at the start.
        then: Takes the value before, and gives the distribution of the next.
        starts: True at each further member where the chain starts afresh, as when sequences lie end to end.
    """

    along: Plate
    first: Discrete
    then: Callable[[Expr], Discrete]
    starts: Operand = 0

    def declare(self, name: str, plates: Axes, *, observed: bool) -> Expr:
        if _axis(self.along, "MarkovChain(along=plate, first=..., then=...)") not in plates:
            raise SpecError(f"declare a chain inside the plate that it runs along, {self.along.axis.name}")
        if not (isinstance(self.first, Discrete) and callable(self.then)):
            raise SpecError("first must be a discrete distribution, and then a function that gives one")
        return self.first.declare(name, plates, observed=observed)

    def of(self, value: Expr | Compound) -> Distribution:
        assert isinstance(value, Expr)
        axis = self.along.axis
        before = functions.previous(value, axis)
        if not isinstance(then := self.then(before), Discrete):
            raise SpecError(f"then must give a discrete distribution, not {then!r}; use recur for a continuous state")
        at_start = position(axis) == 0
        is_start = at_start if as_expr(self.starts) is ZERO else at_start | as_expr(self.starts)
        return ChainStep(self.first, then, is_start, _before=before)


@dataclass(frozen=True, eq=False)
class ChainStep(Discrete):
    """One member of a chain, given the one before."""

    first: Discrete
    then: Discrete
    is_start: Expr
    _before: Expr
    _plates: Axes = ()

    @property
    def support(self) -> tuple[Expr, Expr]:
        return self.first.support

    @property
    def parameters(self) -> list[Parameter]:
        return self.first.parameters + self.then.parameters

    def placed(self, plates: Axes) -> Self:
        if not is_finite(self.support[1]):
            raise SpecError("a chain needs a finite number of states; use between(low, high)")
        return replace(self, first=self.first.placed(plates), then=self.then.placed(plates), _plates=plates)

    def requirements(self, owner: str) -> list[Requirement]:
        ends = (*self.first.support, *self.then.support)
        message = f"{owner} starts with states from {{}} to {{}}, but goes on with states from {{}} to {{}}"
        same = Requirement((ends[0] == ends[2]) & (ends[1] == ends[3]), message, ends)
        return [*self.first.requirements(owner), *self.then.requirements(owner), same]

    def log_density(self, x: Expr) -> Expr:
        return where(self.is_start, self.first.log_density(x), self.then.log_density(x))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        """Draw the next state from every state, at every member, and then follow the path through those."""
        low, high = int(value(self.support[0]).min()), int(value(self.support[1]).max())
        dimension = self._plates.index(self._before.attr) - len(self._plates)

        def after(state: int) -> Array:
            return self.then.draw(rng, lambda x: value(substitute(as_expr(x), {self._before: as_expr(state)})))

        nexts = np.moveaxis(np.stack([after(state) for state in range(low, high + 1)]), dimension, 0)
        path, is_start = (np.moveaxis(x, dimension, 0) for x in (self.first.draw(rng, value), value(self.is_start)))
        for member in range(1, len(path)):
            moved = np.take_along_axis(nexts[member], np.asarray(path[member - 1] - low, int)[None], 0)[0]
            path[member] = np.where(is_start[member], path[member], moved)
        return np.moveaxis(path, 0, dimension)


def _axis(plate: Plate, usage: str) -> Axis:
    if not isinstance(plate, Plate):
        raise SpecError(f"write {usage}, where plate = m.plate(...)")
    return plate.axis
