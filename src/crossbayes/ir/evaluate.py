"""Evaluating expressions with NumPy, each node once."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod

import numpy as np

from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Axis, Level, alignment, union
from crossbayes.ir.domains import Requirement
from crossbayes.ir.expr import Expr, by_draw, walk
from crossbayes.ir.graph import substitute

_BLOCK = 2**16
"""The size of array to aim for: large enough to hide Python's overhead, small enough to stay in cache."""
_LOOP_BLOCK = 2**20


class Evaluator:
    """Knows the values of some leaves, and remembers whatever it works out from them."""

    def __init__(self, values: Mapping[Expr, Array], parent: "Evaluator | None" = None) -> None:
        self._own = frozenset(values)
        self._known = dict(values)
        self._parent = parent

    def given(self, values: Mapping[Expr, Array]) -> "Evaluator":
        """Add or change leaves. What does not depend on them is still worked out, once, by this evaluator."""
        return Evaluator(values, self)

    def changed_to(self, values: Mapping[Expr, Array]) -> "Evaluator":
        """Like `given`, but leaves whose values stay the same do not count as changed."""
        same = {leaf for leaf in self._own & values.keys() if np.array_equal(self._known[leaf], values[leaf])}
        return self.given({leaf: value for leaf, value in values.items() if leaf not in same})

    def __call__(self, expr: Expr) -> Array:
        value = self._known.get(expr)
        return self.together(expr)[0] if value is None else value

    @np.errstate(all="ignore")  # impossible values are -inf, by design
    def together(self, *exprs: Expr) -> list[Array]:
        return [self._evaluate(expr) for expr in exprs]

    def _evaluate(self, root: Expr) -> Array:
        # Each entry is a node, and the evaluator that asked for it. The furthest one that gives it the same value
        # works it out and keeps it.
        pending = [(root, self)]
        while pending:
            expr, asker = pending[-1]
            owner = asker
            while owner._parent and owner._own.isdisjoint(expr.leaves):
                owner = owner._parent
            known = owner._known
            if expr not in known:
                depth = len(pending)
                for arg in expr.args:
                    if arg not in known:
                        pending.append((arg, owner))
                if len(pending) > depth:
                    continue
                known[expr] = expr.kernel(*map(known.__getitem__, expr.args))
            asker._known[expr] = known[expr]
            pending.pop()
        return self._known[root]

    def aligned(self, expr: Expr, axes: Axes) -> Array:
        """The value, with a dimension of length 1 for each of `axes` that it lacks."""
        return np.asarray(self(expr))[alignment(expr.axes, axes)]

    def blockwise(self, expr: Expr) -> Array:
        return self.blockwise_together(expr)[0]

    def blockwise_together(self, *exprs: Expr) -> list[Array]:
        """The values, worked out a few points at a time so that memory stays bounded.

        If the variables have an axis of level POINT that an expression lacks, it must be a sum over that axis.
        """
        sizes, shapes = self.lengths(*exprs), _outline(exprs)[1]
        size, largest = max(((prod(sizes[axis] for axis in axes), axes) for axes in shapes), default=(1, ()))
        axis = next((axis for axis in largest if axis.level == Level.POINT and sizes[axis] > 1), None)
        block_size = _LOOP_BLOCK if _has_a_loop(exprs) else _BLOCK
        if size <= 4 * block_size or axis is None:
            return self.together(*exprs)
        step = max(1, sizes[axis] * block_size // size)
        points = {leaf: self(leaf) for expr in exprs for leaf in expr.variables}
        parts: list[list[Array]] = [[] for _ in exprs]
        for start in range(0, sizes[axis], step):
            block = self.given({leaf: _slice(leaf, value, axis, start, step) for leaf, value in points.items()})
            for expr, found, value in zip(exprs, parts, block.blockwise_together(*exprs), strict=True):
                is_sum = axis not in expr.axes and any(axis in leaf.axes for leaf in expr.variables)
                found[:] = [found[0] + value] if found and is_sum else [*found, value]
        return [
            np.concatenate(found, axis=expr.axes.index(axis)) if axis in expr.axes else found[0]
            for expr, found in zip(exprs, parts, strict=True)
        ]

    def lengths(self, *exprs: Expr) -> dict[Axis, int]:
        """The length of each axis that the expressions use, without working them out."""
        sources = _outline(exprs)[0]
        values = zip(sources.items(), self.together(*sources.values()), strict=True)
        return {axis: value.shape[source.axes.index(axis)] for (axis, source), value in values}

    def violation(self, requirement: Requirement, digits: int = 12) -> str | None:
        """The message for the first place where the requirement fails, if it does."""
        if self(requirement.holds).all():
            return None
        exprs = (requirement.holds, *requirement.values)
        axes = union(*(expr.axes for expr in exprs))
        holds, *values = np.broadcast_arrays(*(self.aligned(expr, axes) for expr in exprs))
        index = tuple(np.argwhere(holds == 0)[0])
        places = [
            f"{axis.name} number {i + 1}" for axis, i in zip(axes, index, strict=True) if axis.level == Level.PLATE
        ]
        message = requirement.message.format(*(f"{value[index]:.{digits}g}" for value in values))
        return f"{message} ({', '.join(places)})" if places else message


def at_draws(data: Evaluator, draws: Mapping[Expr, Array], exprs: Sequence[Expr]) -> list[Array]:
    """The values at draws of the variables. Both have the shape (draw, *plates), unless a value is only data."""
    lifted = {leaf: by_draw(leaf) for leaf in draws}
    known = data.given({lifted[leaf]: values for leaf, values in draws.items()})
    return [np.asarray(value) for value in known.blockwise_together(*(substitute(expr, lifted) for expr in exprs))]


@lru_cache(maxsize=1024)
def _outline(exprs: tuple[Expr, ...]) -> tuple[dict[Axis, Expr], list[Axes]]:
    """A variable or some data along each axis of `exprs`, and the shapes of the arrays that they build from those."""
    nodes = list(walk(*exprs, descend=lambda node: node.variables))
    sources = {axis: node for node in nodes if node.op is ops.VARIABLE or not node.variables for axis in node.axes}
    shapes = {node.axes for node in nodes if node.variables and node.args}
    shapes |= {union(*(arg.axes for arg in node.args)) for node in nodes if node.op is ops.PICK}
    return sources, sorted(axes for axes in shapes if not any(set(axes) < set(other) for other in shapes))


@lru_cache(maxsize=1024)
def _has_a_loop(exprs: tuple[Expr, ...]) -> bool:
    return any(node.op.loops and node.variables for node in walk(*exprs))


def _slice(leaf: Expr, value: Array, axis: Axis, start: int, step: int) -> Array:
    return value[tuple(slice(start, start + step) if other == axis else slice(None) for other in leaf.axes)]
