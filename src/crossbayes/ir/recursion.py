"""Recursion along an axis: one node, however many steps it takes.

The node's arguments are the initial states, and then the operands: whatever the step needs that is free of the states.
The step itself is a closed scope, written in placeholders that lack the axis, so no walk or substitution enters it.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from crossbayes.errors import SpecError
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Axis, Level, union, without
from crossbayes.ir.bounds import Interval
from crossbayes.ir.derivative import derivative
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import ZERO, Expr, Operand, as_expr, listing, node, position, variable_leaf, walk
from crossbayes.ir.functions import spread, take, where
from crossbayes.ir.graph import substitute
from crossbayes.ir.intervals import enclose
from crossbayes.ir.kernels import Signature

_ROUNDS_BEFORE_WIDENING = 3
_open_steps = count()


class Scope(NamedTuple):
    axis: Axis
    states: tuple[Expr, ...]
    operands: tuple[Expr, ...]
    updates: tuple[Expr, ...]
    """The next value of each state, with its axes."""
    backwards: bool = False

    def is_index(self, operand: Expr) -> bool:
        return bool(operand.attr.startswith("index"))

    def __repr__(self) -> str:
        return repr((self.axis, self.backwards, [listing(update) for update in self.updates]))


class Output(NamedTuple):
    """The attribute of a node, which is the history of one state."""

    scope: Scope
    state: int

    @property
    def label(self) -> str:
        """What the node prints as. It tells one step from another, as a journal's fingerprint must."""
        return f"recur_{hashlib.sha256(repr(self).encode()).hexdigest()[:8]}"


def recur(
    axis: Axis, initials: Sequence[Operand], step: Callable[..., Sequence[Operand]], *, backwards: bool = False
) -> list[Expr]:
    """Each state as it stands before each member's step, along `axis`.

    `step` takes the states and gives their next values. It sees them along the axis, so that they line up with data.
    """
    starts, tag = [as_expr(initial) for initial in initials], next(_open_steps)
    if any(axis in start.axes for start in starts):
        raise SpecError(f"the initial state cannot vary along {axis.name}; pick a member, as in x[0]")
    axes = [union(start.axes, [axis]) for start in starts]
    while True:  # a state has every axis that its update has
        states = [variable_leaf(f"state {tag}.{number}", own) for number, own in enumerate(axes)]
        updates = [as_expr(update) for update in step(*states)]
        if len(updates) != len(states):
            raise SpecError(f"the step takes {len(states)} states, so it must give as many, not {len(updates)}")
        axes = [union(state.axes, update.axes) for state, update in zip(states, updates, strict=True)]
        if axes == [state.axes for state in states]:
            break
    plates = ([each for each in without(own, axis) if each.level == Level.PLATE] for own in axes)
    scope, operands = _closed(axis, states, updates)
    scope, args = _fitted(scope._replace(backwards=backwards), [*map(spread, starts, plates), *operands])
    return [history(scope, number, args) for number in range(len(states))]


def _closed(axis: Axis, states: list[Expr], updates: list[Expr]) -> tuple[Scope, list[Expr]]:
    """The step in terms of placeholders, and the operands that those stand for. The first gives the length."""
    done = {state: variable_leaf(f"state {i}", without(state.axes, axis)) for i, state in enumerate(states)}
    own, operands = frozenset(states), dict[tuple[Expr, str], Expr]()

    def inside(expr: Expr, role: str = "operand") -> Expr:
        if expr in done or expr.op is ops.CONST:
            return done.get(expr, expr)
        return operands.setdefault((expr, role), variable_leaf(f"{role} {len(operands)}", without(expr.axes, axis)))

    inside(position(axis))
    for expr in walk(*updates, descend=lambda expr: not own.isdisjoint(expr.variables)):
        if expr.args and not own.isdisjoint(expr.variables):
            if axis in expr.mixes:
                raise SpecError(
                    f"a step sees one member of {axis.name}, so it cannot sum or index its state along that"
                )
            done[expr] = expr.with_args(map(inside, expr.args, roles_of(expr)))
    closed = tuple(map(inside, updates))
    return Scope(axis, tuple(done[state] for state in states), tuple(operands.values()), closed), [
        x for x, _ in operands
    ]


def roles_of(expr: Expr) -> list[str]:
    """For each argument, "index" if it is used as one, and otherwise "operand"."""
    if expr.op is RECUR:
        scope = expr.attr.scope
        return ["index" if scope.is_index(each) else "operand" for each in (*scope.states, *scope.operands)]
    return ["index" if n == 1 and expr.op in (ops.TAKE, ops.SCATTER) else "operand" for n in range(len(expr.args))]


def _fitted(scope: Scope, args: Sequence[Expr]) -> tuple[Scope, tuple[Expr, ...]]:
    """The scope for arguments with other axes. Each initial state and each update gets all the axes of its state."""
    starts, operands = args[: len(scope.states)], args[len(scope.states) :]
    inner = [
        variable_leaf(old.attr, without(arg.axes, scope.axis))
        for old, arg in zip(scope.operands, operands, strict=True)
    ]
    states = [variable_leaf(old.attr, start.axes) for old, start in zip(scope.states, starts, strict=True)]
    while True:
        swaps = dict(zip((*scope.states, *scope.operands), (*states, *inner), strict=True))
        updates = [substitute(update, swaps) for update in scope.updates]
        wider = [variable_leaf(x.attr, union(x.axes, update.axes)) for x, update in zip(states, updates, strict=True)]
        if all(new is old for new, old in zip(wider, states, strict=True)):
            break
        states = wider
    updates = [_broadcast(update, state.axes, [state]) for update, state in zip(updates, states, strict=True)]
    starts = [_broadcast(start, state.axes, args) for start, state in zip(starts, states, strict=True)]
    return scope._replace(states=tuple(states), operands=tuple(inner), updates=tuple(updates)), (*starts, *operands)


def _broadcast(value: Expr, axes: Axes, others: Sequence[Expr]) -> Expr:
    """Repeat along each of `axes`, whose length one of the `others` gives."""
    for axis in without(axes, *value.axes):
        along = next(other for other in others if axis in other.axes)
        for spare in without(along.axes, axis):
            along = take(along, spare, ZERO)
        value = where(along == along, value, value)
    return value


def history(scope: Scope, state: int, args: tuple[Expr, ...]) -> Expr:
    """The node for one state."""
    return node(RECUR, args, Output(scope, state), union(scope.states[state].axes, [scope.axis]))


@dataclass(frozen=True)
class _Loop:
    """The NumPy kernel."""

    signature: Signature

    @np.errstate(all="ignore")
    def __call__(self, *args: Array) -> Array:
        (scope, wanted), operands, result = self.signature
        known = dict(zip((*scope.states, *scope.operands), args, strict=True))
        sequences = {
            leaf: np.moveaxis(known[leaf], axes.index(scope.axis), 0)
            for leaf, axes in zip(known, operands, strict=True)
            if scope.axis in axes
        }
        steps = [(expr, expr.kernel, expr.args) for expr in walk(*scope.updates) if expr not in known]
        history = np.empty((len(sequences[scope.operands[0]]), *np.shape(args[wanted])))
        for member in range(len(history))[:: -1 if scope.backwards else 1]:
            history[member] = known[scope.states[wanted]]
            for leaf, values in sequences.items():
                known[leaf] = values[member]
            for expr, kernel, arguments in steps:
                known[expr] = kernel(*map(known.__getitem__, arguments))
            known.update(zip(scope.states, [known[update] for update in scope.updates], strict=True))
        return np.moveaxis(history, 0, result.index(scope.axis))


def _bounds(loop: _Loop, *args: Interval) -> Interval:
    """Bounds that hold at every step: widened until one more step stays inside them."""
    (scope, wanted), operands, result = loop.signature
    box = dict(zip((*scope.states, *scope.operands), args, strict=True))
    length = len(box[scope.operands[0]].low)
    for leaf, axes in zip(box, operands, strict=True):
        if scope.axis in axes:
            box[leaf] = Interval(box[leaf].low.min(axes.index(scope.axis)), box[leaf].high.max(axes.index(scope.axis)))
    for rounds in count():
        has_moved = False
        for state, (low, high) in zip(scope.states, enclose(scope.updates, box, Evaluator({})), strict=True):
            fell, rose = low < box[state].low, high > box[state].high
            if rounds >= _ROUNDS_BEFORE_WIDENING:  # to the ends that matter to a scale or a probability
                low, high = np.where(low >= 0, 0, -np.inf), np.where(high <= 1, 1, np.inf)
            box[state] = Interval(np.where(fell, low, box[state].low), np.where(rose, high, box[state].high))
            has_moved |= bool(fell.any() or rose.any())
        if not has_moved:
            break
    dimension = result.index(scope.axis)
    return Interval(*(np.expand_dims(end, dimension).repeat(length, dimension) for end in box[scope.states[wanted]]))


def _derivative(expr: Expr, rates: Sequence[Expr | None]) -> Expr:
    """The same recursion, carrying the rate of each state beside it."""
    (scope, wanted), carried = expr.attr, len(expr.attr.scope.states)
    leaves = (*scope.states, *scope.operands)
    given = [
        _broadcast(ZERO, leaf.axes, expr.args) if x is None and leaf in set(scope.states) else x
        for leaf, x in zip(leaves, rates, strict=True)
    ]
    tangents = {
        leaf: variable_leaf(f"rate of {leaf.attr}", leaf.axes)
        for leaf, x in zip(leaves, given, strict=True)
        if x is not None
    }
    placeholders, outside = tuple(tangents.values()), [rate for rate in given if rate is not None]
    extended = scope._replace(
        states=scope.states + placeholders[:carried],
        operands=scope.operands + placeholders[carried:],
        updates=scope.updates + tuple(derivative(update, tangents) for update in scope.updates),
    )
    extended, args = _fitted(
        extended, [*expr.args[:carried], *outside[:carried], *expr.args[carried:], *outside[carried:]]
    )
    return history(extended, carried + wanted, args)


def _rebuild(expr: Expr, args: tuple[Expr, ...]) -> Expr:
    scope, args = _fitted(expr.attr.scope, args)
    return history(scope, expr.attr.state, args)


def _mixes(output: Output) -> Axes:
    return union([output.scope.axis], *(expr.mixes for expr in walk(*output.scope.updates)))


RECUR = ops.Operation("recur", _Loop, _derivative, _bounds, mixes=_mixes, rebuild=_rebuild, loops=True)
