"""Reverse-mode gradients of expressions: one pass backwards, however many variables there are."""

from collections.abc import Sequence

from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, Axis, Level, without
from crossbayes.ir.expr import ONE, ZERO, Expr, as_expr, position, walk
from crossbayes.ir.functions import cumulative_sum, exp, reduce, scatter, take, where
from crossbayes.ir.ops import Type

_ALONG_AN_AXIS = (ops.SUM, ops.LOGSUMEXP, ops.DOT, ops.CUMSUM)


def has_gradient(root: Expr) -> bool:
    """Whether `gradient` knows every operation. It does not go back through a recursion or a factorisation."""
    nodes = (node for node in walk(root) if node.variables and node.args and node.type is Type.REAL)
    return all(map(_is_known, nodes))


def _is_known(node: Expr) -> bool:
    if node.op is ops.TAKE:
        return not (_shares_axes(node) and node.attr in node.axes)
    return node.op in _ALONG_AN_AXIS or bool(node.op.function and node.op.derivative)


def _shares_axes(node: Expr) -> bool:
    """Whether an index picks a different member for each row of the values."""
    values, index = node.args
    return not set(index.axes).isdisjoint(without(values.axes, node.attr))


def gradient(root: Expr, variables: Sequence[Expr]) -> list[Expr]:
    """The derivative of the total of `root` by each member of each variable, along that variable's axes."""
    adjoints = {root: ONE}  # each may lack axes of its node, along which it is then constant
    for node in reversed(list(walk(root, descend=lambda node: node.variables))):
        for place, arg in enumerate(node.args if node in adjoints else ()):
            if arg.variables and arg.type is Type.REAL:
                adjoints[arg] = adjoints.get(arg, ZERO) + _passed_back(node, place, adjoints[node])
    return [_filled(adjoints.get(variable, ZERO), variable, variable.axes) for variable in variables]


def _passed_back(node: Expr, place: int, adjoint: Expr) -> Expr:
    arg, axis = node.args[place], node.attr
    spare = without(node.axes, *arg.axes)
    match node.op:
        case ops.SUM:
            return adjoint
        case ops.LOGSUMEXP:
            return adjoint * exp(arg - node)
        case ops.CUMSUM:
            filled = _filled(adjoint, node, (axis,))
            return reduce(ops.SUM, axis, filled) - cumulative_sum(filled, axis) + filled
        case ops.DOT if spare:
            products = reduce(ops.DOT, spare[0], _filled(adjoint, node, spare[:1]), node.args[1 - place])
            return _summed(products, node, spare[1:])
        case ops.DOT:
            return adjoint * node.args[1 - place]
        case ops.TAKE:
            index, places = node.args[1], _places(arg, axis)
            if index.axes and not _shares_axes(node):
                return scatter(_filled(adjoint, node, index.axes), index, places)
            return _summed(where(places == index, adjoint, 0), node, spare)
    assert node.op.derivative
    rates = [adjoint if other == place else None for other in range(len(node.args))]
    return _summed(as_expr(node.op.derivative(node, rates)), node, spare)


def _summed(value: Expr, like: Expr, axes: Axes) -> Expr:
    value = _filled(value, like, axes)
    for axis in reversed(axes):
        value = reduce(ops.SUM, axis, value)
    return value


def _filled(value: Expr, like: Expr, axes: Axes) -> Expr:
    """Repeated along each of `axes`, which `like` has."""
    return value if set(axes) <= set(value.axes) else where(like, value, value)


def _places(values: Expr, axis: Axis) -> Expr:
    """0, 1, 2, ... along one axis of the values, which need not be a plate of the spec."""
    if axis.level == Level.PLATE and not axis.extent:
        return position(axis)
    for other in without(values.axes, axis):
        values = take(values, other, ZERO)
    return cumulative_sum(where(values, 1, 1), axis) - 1
