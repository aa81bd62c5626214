"""The expressions of a plain program in Python."""

import keyword
import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable
from typing import ClassVar

from crossbayes.codegen.plain import notation
from crossbayes.codegen.plain.names import OwnNames
from crossbayes.codegen.plain.notation import DENSITY, FORWARD, RANGE, SIZE, SPREAD, is_condition, is_position
from crossbayes.codegen.plain.outline import Outline
from crossbayes.codegen.program import Choice, Program
from crossbayes.codegen.python_writer import PythonWriter
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, Axis, union, without
from crossbayes.ir.expr import ONE, ZERO, Expr, apply, walk
from crossbayes.ir.recursion import RECUR, Scope
from crossbayes.ir.spec import Site, Spec

_LONGEST, _REPEATABLE = 200, 24
"""Characters in a value without a name, and in one that is written out at each use."""
_IN_USE = """
    backward build coords quantities data dist draw draw_discrete fit float forward int jax jnp json len lkj_cholesky
    logaddexp logsumexp look_up model np numpyro padded pm pt pytensor range recur special sys
    log_rising log_falling normal_log_odds integrate_decay
    gamma_log_odds beta_log_odds
"""


def allows(name: str) -> bool:
    return not keyword.iskeyword(name) and name not in _IN_USE.split()


class ExpressionWriter(PythonWriter):
    tensor: ClassVar[str]
    """The function that makes an array of the library's own from NumPy's."""
    holds_tensors: ClassVar[bool] = False
    """Whether the data have been made so."""

    def __init__(self, spec: Spec, outline: Outline, names: Iterable[str]) -> None:
        super().__init__(Program(spec.name, (), (), ZERO, (), {}, {}))
        self.spec, self.outline = spec, outline
        self.names: OwnNames = OwnNames(names, allows)
        self.sizes: dict[Axis, str] = {}
        self.whole: set[Expr] = set()
        """The leaves that are held as integers."""
        roots = {*outline.density_roots, *outline.result_roots}
        self._uses = Counter(arg for expr in walk(*roots) for arg in set(expr.args)) + Counter(roots)
        self._wanted = dict(outline.hints)
        self._recurring = ZERO

    # What each framework says in its own way

    @abstractmethod
    def log_density(self, distribution: str, x: str) -> str: ...

    @abstractmethod
    def uniform(self, name: str, shape: str) -> str: ...

    def site(self, site: Site) -> None:
        raise NotImplementedError("a plain program is written from an outline")

    def choice(self, choice: Choice) -> None:
        raise NotImplementedError("a plain program sums its discrete variables itself")

    def hold(self, expr: Expr, name: str, *, is_whole: bool = False) -> None:
        self._stored[expr] = name
        self.whole |= {expr} if is_whole else set()

    def literal(self, value: float) -> str:
        return super().literal(value) if math.isinf(value) else notation.number(value)

    def shape(self, axes: Axes) -> str:
        sizes = [self.sizes.get(axis) or f"{self._range(axis)}.shape[0]" for axis in axes]
        return sizes[0] if len(sizes) == 1 else f"({', '.join(sizes)})"

    def _range(self, axis: Axis) -> str:
        nodes = walk(*self.outline.density_roots, *self.outline.result_roots)
        return self.identifier(next(node for node in nodes if node.op is RANGE and node.attr == axis))

    def is_whole(self, expr: Expr) -> bool:
        pending = [expr]
        while pending:
            part = pending.pop()
            operands = () if part in self.whole else notation.whole_operands(part)
            if operands is None or (is_condition(part) and part not in self.whole) or part.op is ops.WHERE:
                return False
            pending += operands
        return True

    def text(self, expr: Expr) -> str:
        for node in walk(expr, descend=lambda node: node not in self._stored and node.op is not RANGE):
            if node in self._stored or (node.op is RANGE and node is not expr):  # a range is written once it is used
                continue
            self.operations.add(node.op)
            text = self._leaf(node) if not node.args or node.op is RANGE else self._written(node)
            is_shared = self._uses[node] > 1 and len(text) > _REPEATABLE
            is_named = node.op in (RANGE, FORWARD, notation.UNIFORM) or (node in self._wanted and len(text) > 60)
            if not text.isidentifier() and (is_shared or is_named or len(text) > _LONGEST):
                self._store(node, text)
            else:
                self._stored[node] = text
        return self._stored[expr]

    def _written(self, node: Expr) -> str:
        if node.op is ops.NAMED:
            self._wanted.setdefault(node.args[0], node.attr)
        if node.op is RECUR:
            self._recurring = node
        return super()._written(node)

    def new_name(self, expr: Expr) -> str:
        return self.names.claim(
            self._wanted.get(expr)
            or (f"{expr.attr.name}s".replace("befores", "before") if expr.op is RANGE else notation.noun(expr))
        )

    def _leaf(self, expr: Expr) -> str:
        if expr.op is ops.CONST:
            return self.literal(expr.attr)
        if expr.op is SIZE:
            return self.shape((expr.attr,))
        if expr.op is RANGE:
            return self.range(expr.args[0], _after(expr.args[1]))
        assert is_position(expr), expr
        return f"{self.library}.arange({self.shape(expr.axes)})"

    def range(self, start: Expr, stop: Expr) -> str:
        ends = [self.text(end) for end in ([stop] if start is ZERO else [start, stop])]
        kind = "" if self.is_whole(start + stop) else ", dtype='int64'"
        return f"{self.library}.arange({', '.join(ends)}{kind})"

    def number(self, expr: Expr) -> str:
        """A comparison as 0 or 1."""
        return f"{self.operand(expr)}.astype(float)" if is_condition(expr) else self.text(expr)

    def operand(self, expr: Expr, beside: ops.Operation | None = None, *, on_right: bool = False) -> str:
        if not is_condition(expr):
            return super().operand(expr, beside, on_right=on_right)
        return super().operand(expr) + ".astype(float)" * (beside not in (None, ops.WHERE))

    def aligned(self, expr: Expr, axes: Axes, beside: ops.Operation = ops.ADD, *, on_right: bool = False) -> str:
        text = super().aligned(expr, axes, beside, on_right=on_right)
        is_bare = is_condition(expr) and beside is not ops.WHERE and not text.endswith(".astype(float)")
        return text + ".astype(float)" * is_bare

    def _laid(self, expr: Expr, order: Axes) -> str:
        """With its dimensions in this order, ready to broadcast."""
        return self.aligned(expr, order) if order == union(order) else self._arranged(expr, order)

    def compute(self, expr: Expr) -> str:
        op, args = expr.op, expr.args
        if op is DENSITY:
            return self.log_density(*self.law(expr, expr.axes))
        if op is SPREAD:
            values = notation.unrepeated(expr)
            if values.op is ops.CONST and values.attr:
                return f"{self.library}.full({self.shape(expr.axes)}, {float(values.attr)})"
            return f"{self.aligned(values, expr.axes)} + {self.library}.zeros({self.shape(expr.axes)})"
        if op is FORWARD:
            order = self._steps_first(expr)
            start, moves = self._laid(args[0], order[1:]), self._laid(args[1], (*order[:-1], *expr.attr[1:]))
            evidence = self._laid(notation.repeated(args[2], order), order)
            return self._moved(f"forward({start}, {moves}, {evidence})", order, expr.axes)
        if op in (notation.MAXIMUM, notation.MINIMUM):
            return f"{self.library}.{op}({', '.join(self.aligned(arg, expr.axes) for arg in args)})"
        if op is notation.TO_INTEGER:
            return f"{self.operand(args[0])}.astype('int64')"
        if op is notation.UNIFORM:
            return self.uniform(expr.attr[0], self.shape(expr.axes))
        if op is ops.WHERE:
            condition = self.aligned(args[0], expr.axes, ops.WHERE)
            condition = condition[1:-1] if condition == f"({self.text(args[0])})" else condition
            return self.call(op, condition, *(self.aligned(arg, expr.axes) for arg in args[1:]))
        if notation.may_overflow(expr) and all(map(self.is_whole, args)):
            return f"1.0 * {super().compute(expr)}"
        if op is ops.MUL and is_condition(expr):
            return " & ".join(self.aligned(arg, expr.axes, ops.WHERE) for arg in args)
        if op in (ops.LT, ops.LE) and args[0].op is ops.CONST:
            turned = self.functions["gt" if op is ops.LT else "ge"]
            return turned.format(self.aligned(args[1], expr.axes), self.text(args[0]))
        if op is ops.POW and args[1].op is ops.CONST and not self.is_whole(args[0]):
            return f"{self.library}.square({self.text(args[0])})" if args[1].attr == 2 else super().compute(expr)
        if op is ops.POW and self.is_whole(args[0]):  # an integer would overflow, or refuse a negative power
            return self.call(op, f"1.0 * {self.aligned(args[0], expr.axes, ops.MUL)}", self.aligned(args[1], expr.axes))
        if op is ops.SUM and args[0].op is ops.MUL and not is_condition(args[0]):
            vector, matrix = sorted(args[0].args, key=lambda arg: len(arg.axes))
            if vector.axes == (expr.attr,) == matrix.axes[1:] and not any(map(is_condition, args[0].args)):
                return f"{self.operand(matrix)} @ {self.operand(vector)}"
        if op in (*ops.REDUCTIONS, ops.CUMSUM) and op is not ops.DOT and is_condition(args[0]):
            return self.call(op, self.number(args[0]), args[0].axes.index(expr.attr) - len(args[0].axes))
        return super().compute(expr)

    @staticmethod
    def _steps_first(forward: Expr) -> Axes:
        along, _, now = forward.attr
        return along, *without(forward.axes, along, now), now

    def law(self, density: Expr, batch: Axes, template: str = "", **more: str) -> tuple[str, str]:
        """The distribution, and its variate, for members that lie along `batch`."""
        law, texts = density.attr, dict(more)
        template = template or self.distributions[law.family]
        for role, value, core in zip(law.roles, density.args, law.cores, strict=True):
            if role == "x" or f"{{{role}}}" in template:
                texts[role] = self.parameter(
                    law.family, role, value if core or role == "x" else notation.unrepeated(value), batch + core
                )
        size = self.shape(law.cores[0][:1]) if law.cores[0] else ""
        return template.format(**texts, size=size), texts["x"]

    def parameter(self, family: str, role: str, value: Expr, order: Axes) -> str:
        text = self._laid(value, order)
        if role == "x" and family.startswith(("Categorical", "Ordered")) and not self.is_whole(value):
            return f"{text if text.isidentifier() else f'({text})'}.astype('int64')"
        return text

    def _take(self, expr: Expr) -> str:
        values, index = expr.args
        if len(values.axes) > 1 and self._lists_all(index, expr.attr) and index.axes[0] not in values.axes:
            renamed = tuple(index.axes[0] if axis == expr.attr else axis for axis in values.axes)
            return self._moved(self.operand(values), renamed, expr.axes)
        if values.variables or index.op is ops.CONST or values.op is RANGE or self.holds_tensors:
            return super()._take(expr)
        # An array of NumPy's cannot take an index of the library's.
        own = apply(ops.NAMED, values, attr="tensor")
        if own not in self._stored:
            self._stored[own] = self.names.claim(
                f"{values.attr if values.op is ops.INPUT else notation.noun(values)}_array"
            )
            self.lines.append(f"{self._stored[own]} = {self.tensor}({self.text(values)})")
        return super()._take(expr.with_args([own, index]))

    def _lists_all(self, index: Expr, axis: Axis) -> bool:
        """Whether the index is 0, 1, 2, ... up to the end of the axis."""
        if is_position(index):
            return self.sizes.get(axis) == self.sizes[index.axes[0]]
        if index.op is not RANGE or index.args[0] is not ZERO:
            return False
        count = _after(index.args[1])
        return count.op in (ops.CONST, SIZE) and self.text(count) == self.sizes.get(axis)

    def _moved(self, text: str, old: Axes, new: Axes) -> str:
        if len(old) == 2 and old == new[::-1]:
            return text.removesuffix(".T") if text.endswith(".T") else f"{text}.T"
        return super()._moved(text, old, new)

    def _position(self, index: Expr, axes: Axes) -> str:
        if index.op is ops.CONST:
            return str(int(index.attr))
        text = self.aligned(index, axes)
        return text if self.is_whole(index) else f"{text if text.isidentifier() else f'({text})'}.astype('int64')"

    def recursion(self, scope: Scope, args: tuple[Expr, ...]) -> list[str]:
        carried, along = len(scope.states), scope.axis
        siblings = [notation.history(self._recurring, state) for state in range(carried)]
        histories = [self.new_name(sibling) for sibling in siblings]
        used = {*walk(*scope.updates), *scope.states}
        pairs = list(zip((*scope.states, *scope.operands), args, strict=True))
        kept = [(leaf, arg) for leaf, arg in pairs if leaf in used]
        kept += [] if any(along in arg.axes for _, arg in kept) else [pairs[carried]]  # something must give the length
        # The step takes the current members, then the states, and then what stays the same.
        given: list[list[str]] = [[], [], []]
        inner: list[list[str]] = [[], [], []]
        names = dict.fromkeys(scope.operands, "")
        for place, (leaf, arg) in enumerate(kept):
            role = 1 if place < carried else 0 if along in arg.axes else 2
            text = self.number(arg) if role else self._arranged(arg, (along, *without(arg.axes, along)))
            text += ".astype(float)" * (not role and is_condition(arg))
            own = self._stored.get(arg, "")
            wanted = histories[place] if role == 1 else own if own.isidentifier() else notation.noun(arg)
            is_free = role == 1 or (own.isidentifier() and own not in names.values())
            names[leaf] = wanted if is_free else self.names.claim(along.name if is_position(arg) else wanted)
            self.whole -= {leaf}
            self.whole |= {leaf} if role != 1 and self.is_whole(arg) else set()
            given[role].append(f"{self.tensor}({text})" if role == 2 and not arg.variables else text)
            inner[role].append(names[leaf])
        step = self.names.claim("step")
        self.lines += ["", f"def {step}({', '.join(name for group in inner for name in group)}):"]
        with self.within(scope, [names[leaf] for leaf in (*scope.states, *scope.operands)], "    "):
            self.lines.append(f"return [{', '.join([self.number(update) for update in scope.updates])}]")
        lists = ", ".join(f"[{', '.join(texts)}]" for texts in given)
        self.lines += ["", f"[{', '.join(histories)}] = recur({step}, {lists})"]
        for history, sibling in zip(histories, siblings, strict=True):
            if dimension := sibling.axes.index(along):
                self.lines.append(f"{history} = {self.library}.moveaxis({history}, 0, {dimension})")
        return histories


def _after(number: Expr) -> Expr:
    return number.args[0] if number.op is ops.SUB and number.args[1] is ONE else number + 1
