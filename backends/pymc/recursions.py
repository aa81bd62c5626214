"""A recursion over single numbers as two loops for Numba, one for its values and one for its gradient.

PyTensor's `scan` holds every number in an array of its own, and can take minutes to differentiate.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType

from crossbayes.backends.pymc.operations import Loops
from crossbayes.codegen.python_writer import execute
from crossbayes.ir import ops
from crossbayes.ir.expr import ZERO, Expr, input_leaf, variable_leaf, walk
from crossbayes.ir.gradient import gradient, has_gradient
from crossbayes.ir.graph import substitute
from crossbayes.ir.recursion import Scope

_BY_NUMPY = ["abs", "floor", "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "tanh"]
_FORMULAS = {
    **{op: f"1.0 * ({{}} {op.symbol} {{}})" for op in (ops.LT, ops.LE, ops.EQ)},
    **{op: f"{{}} {op.symbol} {{}}" for op in (ops.ADD, ops.SUB, ops.MUL, ops.DIV, ops.POW)},
    **{ops.BY_NAME[name]: f"np.{name}({{}})" for name in _BY_NUMPY},
    ops.NEG: "-{}",
    ops.NAMED: "{}",
    ops.WHERE: "{1} if {0} != 0 else {2}",
    ops.SIGMOID: "1 / (1 + np.exp(-{}))",
    ops.SOFTPLUS: "np.logaddexp(0.0, {})",
    ops.LOGADDEXP: "np.logaddexp({}, {})",
}

_FORWARDS = """\
import numpy as np

def forwards({arguments}):
    rows, steps = {first}.shape
    {histories} = {empty}
    for row in range(rows):
        {states} = {starts}
        for t in range(steps):
            {kept} = {states}
            {step}
            {states} = {updates}
    return {returned}
"""
_BACKWARDS = """\
import numpy as np

def backwards({arguments}, {histories} {adjoints}):
    rows, steps = {first}.shape
    {slopes} = {zeros}
    for row in range(rows):
        {weights} = {no_weights}
        for t in range(steps - 1, -1, -1):
            {states} = {kept}
            {step}
        {at_start} = {weights}
    return {returned}
"""
_NEXT_LINE = "\n" + " " * 12


def is_by_numbers(scope: Scope) -> bool:
    """Whether each member of the states goes its own way, by operations that are spelled here."""
    is_spelled = all(node.op in _FORMULAS for node in walk(*scope.updates) if node.args)
    return is_spelled and len({state.axes for state in scope.states}) == 1 and all(map(has_gradient, scope.updates))


class Recursion(Loops):
    """Each argument has the shape (row, step) if it varies along the steps, or else (row,)."""

    def __init__(self, scope: Scope, args: Sequence[Expr]) -> None:
        old, carried = (*scope.states, *scope.operands), len(scope.states)
        leaves = [
            (variable_leaf if n < carried or arg.variables else input_leaf)(f"x{n}") for n, arg in enumerate(args)
        ]
        updates = [substitute(update, dict(zip(old, leaves, strict=True))) for update in scope.updates]
        weights = [input_leaf(f"w{n}") for n in range(carried)]
        self._varies = [scope.axis in arg.axes for arg in args]
        self._moving = [n for n, leaf in enumerate(leaves) if leaf.variables]
        places = ["[row, t]" if varies else "[row]" for varies in self._varies]
        reads = [f"x{n} = a{n}{places[n]}" for n in range(carried, len(args))]

        def each(template: str, numbers: Sequence[int] = range(carried)) -> str:
            return "".join(f"{template.format(n)}, " for n in numbers).rstrip()

        common = {"arguments": each("a{}", range(len(args))).rstrip(","), "first": f"a{carried}", "states": each("x{}")}
        common |= {"histories": each("h{}"), "kept": each("h{}[row, t]")}
        lines, texts = _statements(updates)
        forwards = _FORWARDS.format(
            **common,
            empty=each("np.empty((rows, steps))"),
            starts=each("a{}[row]"),
            step=_NEXT_LINE.join([*reads, *lines]),
            updates="".join(f"{texts[update]}, " for update in updates),
            returned=each("h{}").rstrip(","),
        )
        weighted = sum((weight * update for weight, update in zip(weights, updates, strict=True)), ZERO)
        slopes = dict(zip(self._moving, gradient(weighted, [leaves[n] for n in self._moving]), strict=True))
        lines, texts = _statements(list(slopes.values()))
        lines += [f"s{n}{places[n]} += {texts[slopes[n]]}" for n in self._moving[carried:]]
        lines.append(f"{each('w{}')} = {''.join(f'g{n}[row, t] + {texts[slopes[n]]}, ' for n in range(carried))}")
        backwards = _BACKWARDS.format(
            **common,
            adjoints=each("g{}"),
            slopes=each("s{}", self._moving),
            zeros=each("np.zeros(a{}.shape)", self._moving),
            weights=each("w{}"),
            no_weights=each("0.0"),
            step=_NEXT_LINE.join([*reads, *lines]),
            at_start=each("s{}[row]"),
            returned=each("s{}", self._moving).rstrip(","),
        )
        super().__init__(execute(forwards)["forwards"], forwards + backwards, [2] * carried)
        self._backwards = Loops(execute(backwards)["backwards"], backwards, [1 + self._varies[n] for n in self._moving])

    def histories(self, *args: Any) -> list[Any]:
        """From arguments that broadcast to (..., step), with a last dimension of 1 unless they vary along it."""
        shape = pt.broadcast_shape(*args)
        full = (pt.broadcast_to(x, (*shape[:-1], x.shape[-1])).astype("float64") for x in args)
        flat = (
            x.reshape((-1, shape[-1])) if varies else x.ravel() for x, varies in zip(full, self._varies, strict=True)
        )
        return [history.reshape(shape, ndim=len(shape)) for history in self(*flat, return_list=True)]

    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> list[Any]:
        pairs = zip(outputs, gradients, strict=True)
        adjoints = (x.zeros_like() if isinstance(given.type, DisconnectedType) else given for x, given in pairs)
        slopes = dict(zip(self._moving, self._backwards(*inputs, *outputs, *adjoints, return_list=True), strict=True))
        return [slopes[n] if n in slopes else each.zeros_like() for n, each in enumerate(inputs)]

    L_op = pullback


def _statements(roots: Sequence[Expr]) -> tuple[list[str], Mapping[Expr, str]]:
    """One for each operation, and what stands for each node."""
    lines, texts = list[str](), dict[Expr, str]()
    for node in walk(*roots):
        if node.op is ops.CONST:
            texts[node] = f"({node.attr!r})".replace("inf", "np.inf")
        elif not node.args:
            texts[node] = node.attr
        else:
            texts[node] = f"v{len(lines)}"
            lines.append(f"{texts[node]} = {_FORMULAS[node.op].format(*map(texts.get, node.args))}")
    return lines, texts
