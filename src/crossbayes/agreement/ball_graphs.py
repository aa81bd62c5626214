"""Expressions in ball arithmetic: their values, and their gradients by reverse-mode differentiation."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from flint import arb

from crossbayes.agreement.balls import KERNELS, NOUGHT, UNIT, as_balls, chain, each, midpoints, operate
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, alignment, union, without
from crossbayes.ir.expr import Expr, walk
from crossbayes.ir.recursion import RECUR


def value_of(expr: Expr, args: list[Array]) -> Array:
    """One operation, on arrays of balls."""
    if expr.op in KERNELS:
        return operate(expr.op, *_aligned(expr, args))
    match expr.op:
        case ops.CONST:
            return as_balls(np.array(expr.attr))
        case ops.TAKE:
            return np.asarray(args[0].ravel()[_places(expr, *args)])
        case ops.DOT:
            axes = union(expr.axes, [expr.attr])
            return np.asarray(operate(ops.MUL, *_aligned(expr, args, axes)).sum(axes.index(expr.attr)))
        case ops.CHOLESKY:
            return _from_last(_cholesky(_to_last(args[0], expr.axes, expr, expr.attr)), expr, expr.attr)
        case ops.SOLVE:
            factor, values = _system(expr, args)
            return _from_last(_solve(factor, values)[..., 0], expr, expr.attr[1:])
    if expr.op is RECUR:
        scope, wanted = expr.attr
        history = [known[scope.states[wanted]] for known in _steps(expr, args)]
        return np.stack(history, expr.axes.index(scope.axis))
    (x,), axis = args, expr.args[0].axes.index(expr.attr)
    match expr.op:
        case ops.SUM:
            return np.asarray(x.sum(axis))
        case ops.CUMSUM:
            return x.cumsum(axis)
        case ops.MAX:
            return np.take_along_axis(x, midpoints(x).argmax(axis, keepdims=True), axis).squeeze(axis)
    assert expr.op is ops.LOGSUMEXP, expr.op
    peak = as_balls(np.nan_to_num(midpoints(x).max(axis, keepdims=True), posinf=0, neginf=0))
    return operate(ops.ADD, operate(ops.LOG, np.asarray(operate(ops.EXP, x - peak).sum(axis))), peak.squeeze(axis))


def backpropagate(nodes: Sequence[Expr], known: Mapping[Expr, Array], adjoints: dict[Expr, Array]) -> dict[Expr, Array]:
    """Pass the adjoints of some of the `nodes`, which are in the order of `walk`, back to the leaves."""
    for expr in reversed(nodes):
        if expr.args and expr in adjoints:
            for arg, part in _pulled_back(expr, adjoints.pop(expr), known):
                adjoints[arg] = np.asarray(adjoints[arg] + part) if arg in adjoints else np.asarray(part)
    return adjoints


def _pulled_back(expr: Expr, adjoint: Array, known: Mapping[Expr, Array]) -> Iterator[tuple[Expr, Array]]:
    """What the adjoint of `expr` adds to that of each argument."""
    args, first = [known[arg] for arg in expr.args], expr.args[0]
    if expr.op in KERNELS:
        for arg, partial in zip(expr.args, KERNELS[expr.op].partials, strict=True):
            if partial and arg.variables:
                part = chain(adjoint, each(partial, known[expr], *_aligned(expr, args)))
                yield arg, _summed_to(arg, part, expr.axes)
    elif expr.op is ops.TAKE:
        totals = np.full(args[0].size, NOUGHT)
        np.add.at(totals, _places(expr, *args), adjoint)
        yield first, totals.reshape(args[0].shape)
    elif expr.op is ops.DOT:
        axes = union(expr.axes, [expr.attr])
        for arg, other in zip(expr.args, _aligned(expr, args, axes)[::-1], strict=True):
            yield arg, _summed_to(arg, chain(adjoint[..., *alignment(expr.axes, axes)], other), axes)
    elif expr.op is ops.CUMSUM:
        axis = expr.axes.index(expr.attr)
        yield first, np.flip(np.flip(adjoint, axis).cumsum(axis), axis)
    elif expr.op is ops.CHOLESKY:  # Murray (2016), equation 10
        factor, bar = (_to_last(x, expr.axes, expr, expr.attr) for x in (known[expr], adjoint))
        inner = (factor.mT @ np.tril(bar)) * (np.tri(bar.shape[-1]) - np.eye(bar.shape[-1]) / 2)
        whole = _solve_transposed(factor, _solve_transposed(factor, inner).mT)
        yield first, _from_last((whole + whole.mT) / 2, expr, expr.attr)
    elif expr.op is ops.SOLVE:
        (rows, columns), batch = expr.attr, without(expr.axes, expr.attr[1])
        solution, bar = (_to_last(x, expr.axes, expr, (columns,)) for x in (known[expr], adjoint))
        back = _solve_transposed(_system(expr, args)[0], bar[..., None])
        yield first, _summed_to(first, -np.tril(back * solution[..., None, :]), (*batch, rows, columns))
        yield expr.args[1], _summed_to(expr.args[1], back[..., 0], (*batch, rows))
    elif expr.op is RECUR:
        yield from zip(expr.args, _back_through_time(expr, adjoint, args), strict=True)
    else:
        back_along = (..., *alignment(expr.axes, first.axes))
        weights = np.full(args[0].shape, UNIT)
        if expr.op is ops.LOGSUMEXP:
            weights = operate(ops.EXP, args[0] - known[expr][back_along])
        elif expr.op is ops.MAX:
            weights = as_balls(each(lambda x, peak: x is peak, args[0], known[expr][back_along], dtype=bool))
        yield first, chain(adjoint[back_along], weights)


def _steps(expr: Expr, args: list[Array]) -> Iterator[dict[Expr, Array]]:
    """Every value inside each step of a recursion."""
    scope = expr.attr.scope
    given, nodes = dict(zip((*scope.states, *scope.operands), args, strict=True)), list(walk(*scope.updates))
    along = _sequence_dimensions(expr)
    for member in range(len(given[scope.operands[0]])):
        known = given | {leaf: np.asarray(given[leaf].take(member, dimension)) for leaf, dimension in along.items()}
        inside = known | {state: _centred(known[state]) for state in scope.states}
        for node in nodes:
            if node not in inside:
                inside[node] = value_of(node, [inside[arg] for arg in node.args])
        yield inside | known
        given |= {state: inside[update] for state, update in zip(scope.states, scope.updates, strict=True)}


def _back_through_time(expr: Expr, adjoint: Array, args: list[Array]) -> list[Array]:
    (scope, wanted), along = expr.attr, _sequence_dimensions(expr)
    leaves, nodes = (*scope.states, *scope.operands), list(walk(*scope.updates))
    totals = {leaf: np.full(arg.shape, NOUGHT) for leaf, arg in zip(leaves, args, strict=True)}
    for member, known in reversed(list(enumerate(_steps(expr, args)))):
        seeds: dict[Expr, Array] = {}
        for state, update in zip(scope.states, scope.updates, strict=True):
            seeds[update] = np.asarray(seeds.get(update, NOUGHT) + _centred(totals[state]))
        found = backpropagate(nodes, known, seeds)
        for state in scope.states:
            totals[state] = found.get(state, np.full(totals[state].shape, NOUGHT))
        own = adjoint.take(member, expr.axes.index(scope.axis))
        totals[scope.states[wanted]] = np.asarray(totals[scope.states[wanted]] + own)
        for leaf in (leaf for leaf in scope.operands if leaf in found):
            place: Any = (slice(None),) * along[leaf] + (member, ...) if leaf in along else (...,)
            totals[leaf][place] += found[leaf]
    return [totals[leaf] for leaf in leaves]


def _sequence_dimensions(expr: Expr) -> dict[Expr, int]:
    scope = expr.attr.scope
    pairs = zip((*scope.states, *scope.operands), expr.args, strict=True)
    return {leaf: arg.axes.index(scope.axis) for leaf, arg in pairs if scope.axis in arg.axes}


def _centred(balls: Array) -> Array:
    """Radii grow geometrically through a recursion even where errors die away, so each step starts from a point."""
    return each(lambda ball: ball.mid() if ball.is_finite() else ball, balls)


def _cholesky(matrix: Array) -> Array:
    factor = np.full(matrix.shape, NOUGHT)
    for j in range(matrix.shape[-1]):
        column = matrix[..., j:, j] - (factor[..., j:, :j] * factor[..., j, None, :j]).sum(-1)
        factor[..., j:, j] = operate(ops.DIV, column, operate(ops.SQRT, column[..., :1]))
    return factor


def _solve(lower: Array, right: Array) -> Array:
    solved = np.full(np.broadcast_shapes(lower.shape[:-2], right.shape[:-2]) + right.shape[-2:], NOUGHT)
    for i in range(lower.shape[-1]):
        rest = right[..., i, :] - (lower[..., i, :i, None] * solved[..., :i, :]).sum(-2)
        solved[..., i, :] = operate(ops.DIV, each(arb, rest), lower[..., i, i, None])
    return solved


def _solve_transposed(lower: Array, right: Array) -> Array:
    """Reversing the rows and the columns makes an upper triangle a lower one."""
    return _solve(lower.mT[..., ::-1, ::-1], right[..., ::-1, :])[..., ::-1, :]


def _system(expr: Expr, args: list[Array]) -> tuple[Array, Array]:
    factor, values = (arg.axes for arg in expr.args)
    return _to_last(args[0], factor, expr, expr.attr), _to_last(args[1], values, expr, expr.attr[:1])[..., None]


def _to_last(x: Array, axes: Axes, expr: Expr, core: Axes) -> Array:
    order = (*without(expr.axes, *expr.attr), *core)
    return x.transpose([axes.index(axis) for axis in order if axis in axes])[alignment(axes, order)]


def _from_last(x: Array, expr: Expr, core: Axes) -> Array:
    order = (*without(expr.axes, *core), *core)
    return x.transpose([order.index(axis) for axis in expr.axes])


def _summed_to(arg: Expr, part: Array, axes: Axes) -> Array:
    """From dimensions that are `axes`, in any order, to those of `arg`."""
    total = np.asarray(part.sum(tuple(i for i, axis in enumerate(axes) if axis not in arg.axes)))
    kept = [axis for axis in axes if axis in arg.axes]
    return total.transpose([kept.index(axis) for axis in arg.axes])


def _aligned(expr: Expr, args: list[Array], axes: Axes | None = None) -> list[Array]:
    return [value[..., *alignment(arg.axes, axes or expr.axes)] for arg, value in zip(expr.args, args, strict=True)]


def _places(expr: Expr, values: Array, index: Array) -> Array:
    """Where in the flattened `values` each element of a `take` comes from."""
    return np.asarray(expr.kernel(np.arange(values.size).reshape(values.shape), midpoints(index)))
