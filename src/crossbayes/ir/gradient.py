"""Reverse-mode gradients of expressions: one pass backwards, however many variables there are."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count

from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, Axis, union, without
from crossbayes.ir.expr import ONE, ZERO, Expr, as_expr, input_leaf, variable_leaf, walk
from crossbayes.ir.functions import cumulative_sum, exp, ones_along, reduce, scatter, sum_over, take, where
from crossbayes.ir.graph import contract, substitute
from crossbayes.ir.ops import Type
from crossbayes.ir.recursion import RECUR, Scope, history, recur

_ALONG_AN_AXIS = (ops.SUM, ops.LOGSUMEXP, ops.DOT, ops.CUMSUM)
_opened_steps = count()


def has_gradient(root: Expr) -> bool:
    """Whether `gradient` knows every operation. It does not go back through a factorisation."""
    return all(map(has_adjoint, walk(root, descend=_passes_back)))


def has_adjoint(node: Expr) -> bool:
    """Whether `gradient` can go back from this node to its arguments, or has no need to."""
    if not (node.args and _passes_back(node)):
        return True
    if node.op is RECUR:
        return all(map(has_gradient, node.attr.scope.updates))
    if node.op is ops.TAKE:
        return not (_shares_axes(node) and node.attr in node.axes)
    return node.op in _ALONG_AN_AXIS or bool(node.op.function and node.op.derivative)


def _passes_back(node: Expr) -> bool:
    return bool(node.variables) and node.type is Type.REAL and node.op is not ops.STOP_GRADIENT


def _shares_axes(node: Expr) -> bool:
    """Whether an index picks a different member for each row of the values."""
    values, index = node.args
    return not set(index.axes).isdisjoint(without(values.axes, node.attr))


def gradient(root: Expr, variables: Sequence[Expr]) -> list[Expr]:
    """The derivative of the total of `root` by each member of each variable, along that variable's axes."""
    adjoints = defaultdict(lambda: ZERO, {root: ONE})  # each may lack axes of its node, along which it is constant
    nodes = [node for node in walk(root, descend=_passes_back) if _passes_back(node)]
    loops = defaultdict(list)
    for node in (node for node in nodes if node.op is RECUR):
        loops[node.attr.scope, node.args].append(node)
    for node in reversed(nodes):
        if node.op is not RECUR:
            passed = {
                place: _passed_back(node, place, adjoints[node])
                for place, arg in enumerate(node.args)
                if _passes_back(arg) and adjoints[node] is not ZERO
            }
        elif node is (outputs := loops[node.attr.scope, node.args])[0]:  # the last of them to be reached
            passed = _through_time(node.attr.scope, node.args, {each.attr.state: adjoints[each] for each in outputs})
        else:
            continue
        for place, adjoint in passed.items():
            adjoints[node.args[place]] += adjoint
    return [_filled(adjoints[variable], root + variable, variable.axes) for variable in variables]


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


def _through_time(scope: Scope, args: tuple[Expr, ...], adjoints: Mapping[int, Expr]) -> dict[int, Expr]:
    """From the adjoints of the states' histories to those of a recursion's arguments, by a recursion the other way."""
    along, carried, tag = scope.axis, len(scope.states), next(_opened_steps)
    values = [*(history(scope, state, args) for state in range(carried)), *args[carried:]]

    # The step at every member at once. Its gradient is linear in `weights`, the adjoints of the updates.
    leaves = [variable_leaf(f"at {tag}.{n}", x.axes) if n < carried or x.variables else x for n, x in enumerate(values)]
    weights = [input_leaf(f"weight {tag}.{n}", x.axes) for n, x in enumerate(values[:carried])]
    opened = dict(zip((*scope.states, *scope.operands), leaves, strict=True))
    weighted = (sum_over(w * substitute(x, opened), *w.axes) for w, x in zip(weights, scope.updates, strict=True))
    places = [place for place, value in enumerate(values) if place < carried or _passes_back(value)]
    slopes = dict(zip(places, gradient(sum(weighted, ZERO), [leaves[place] for place in places]), strict=True))

    def pulled(place: int, later: Sequence[Expr]) -> Expr:
        known = dict(zip((*leaves, *weights), (*values, *later), strict=True))
        return adjoints.get(place, ZERO) + substitute(slopes[place], known)

    zeros = [_filled(ZERO, x, without(x.axes, along)) for x in values[:carried]]
    later = recur(along, zeros, lambda *x: [pulled(n, x) for n in range(carried)], backwards=not scope.backwards)
    passed = {place: pulled(place, later) for place in places if _passes_back(args[place])}
    start = sum_over(1, along) - 1 if scope.backwards else ZERO
    return {place: take(x, along, start) if place < carried else x for place, x in passed.items()}


def _summed(value: Expr, like: Expr, axes: Axes) -> Expr:
    lacking = without(axes, *value.axes)
    value = contract(value, *without(axes, *lacking)[::-1]) if lacking != axes else value
    for axis in lacking:
        value *= reduce(ops.SUM, axis, ones_along(like, axis))
    return value


def _filled(value: Expr, like: Expr, axes: Axes) -> Expr:
    """Repeated along each of `axes`, which `like` has."""
    for axis in without(union(axes), *value.axes):
        value *= ones_along(like, axis)
    return value


def _places(values: Expr, axis: Axis) -> Expr:
    """0, 1, 2, ... along one axis of the values, which need not be a plate of the spec."""
    return cumulative_sum(ones_along(values, axis), axis) - 1
