"""Writing a program in Python, for any array library that broadcasts as NumPy does.

Dimensions are counted from the right, so a framework may add its own on the left, as enumeration does. With `a` by
person and `b` by person and item:

    a + b                   a[..., None] + b
    total(b, item)          xp.sum(b, -1)
    b[{item: i}]            b[:, i]
"""

import inspect
import linecache
import math
import re
from abc import abstractmethod
from collections.abc import Callable
from itertools import count
from typing import Any, ClassVar

from crossbayes.codegen.program import Choice, Program
from crossbayes.codegen.writer import ARITHMETIC, Writer, provenance
from crossbayes.compiler.linear_form import is_square
from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops, special
from crossbayes.ir.axes import Axes, Axis, union, without
from crossbayes.ir.expr import Expr
from crossbayes.ir.recursion import RECUR, Scope
from crossbayes.ir.spec import Site


class PythonWriter(Writer):
    """An operation that `functions` lacks is written as the library's function of the same name."""

    library: ClassVar[str]
    """The name under which the array library is imported."""
    loop: ClassVar[str] = ""
    """The source of `recur(step, sequences, initial, constants)`: each state before each step, along dimension 0."""

    def __init__(self, program: Program) -> None:
        self._enumerated = frozenset(choice.variable for choice in program.choices)
        super().__init__(program)

    @abstractmethod
    def site(self, site: Site) -> None: ...

    @abstractmethod
    def choice(self, choice: Choice) -> None: ...

    def declare_all(self, template: str) -> None:
        """Write the inputs, each by `template`, and then the sites and the choices."""
        for item in self.program.inputs:
            comment = ", ".join(filter(None, [" by ".join(axis.name for axis in item.leaf.axes), provenance(item)]))
            self.lines.append(template.format(name=item.name) + (f"  # {comment}" if comment else ""))
        self.lines.append("")
        for site in self.program.sites:
            self.site(site)
        for choice in self.program.choices:
            self.choice(choice)

    def helpers(self, *more: str) -> str:
        """The source of the special functions that the lines or `more` call, so that the program stands alone."""
        wanted: list[Callable[..., Any]] = []
        for function in reversed(special.STANDALONE):  # each may call those before it
            if any(f"{function.__name__}(" in text for text in [*self.lines, *more, *map(inspect.getsource, wanted)]):
                wanted.insert(0, function)
        sources = (re.sub(r": Any| -> Any", "", inspect.getsource(function)) for function in wanted)
        own = "".join(f"{source.replace('xp = np', f'xp={self.library}')}\n\n" for source in sources)
        return own + f"{self.loop}\n\n" * (RECUR in self.operations)

    def literal(self, value: float) -> str:
        return repr(value).replace("inf", "np.inf") if math.isinf(value) else repr(value)

    def assign(self, name: str, expr: Expr, text: str) -> None:
        self.lines.append(f"{name} = {text}")

    def argument(self, value: Expr, plates: Axes) -> str:
        return self.aligned(value, plates)

    def compute(self, expr: Expr) -> str:
        op, first, last = expr.op, expr.args[0], expr.args[-1]
        if op in ARITHMETIC:
            left, right = self.aligned(first, expr.axes, op), self.aligned(last, expr.axes, op, on_right=True)
            return f"{left} {op.symbol} {right}"
        if op is ops.NEG:
            return f"-{self.operand(first, ops.MUL)}"
        if is_square(expr):
            return f"{self.library}.square({self.text(first)})"
        if op is ops.DOT:
            return self.dot(expr)
        if op is ops.TAKE:
            return self._take(expr)
        if op in (ops.CHOLESKY, ops.SOLVE):
            return self._on_matrices(expr)
        if op in ops.REDUCTIONS or op is ops.CUMSUM:
            return self.call(op, self.text(first), _dimension(expr.attr, first.axes))
        return self.call(op, *(self.aligned(arg, expr.axes) for arg in expr.args))

    def dot(self, expr: Expr) -> str:
        """A matrix times a vector is the library's `dot`. Any other is a product and then a sum."""
        matrix, vector = sorted(expr.args, key=lambda arg: -len(arg.axes))
        if vector.axes == (expr.attr,) and len(matrix.axes) == 2 and not self.depth:
            pair = (matrix, vector) if matrix.axes[1] == expr.attr else (vector, matrix)
            return self.call(ops.DOT, *map(self.text, pair))
        axes = union(*(arg.axes for arg in expr.args))
        left, right = (self.aligned(arg, axes, ops.MUL, on_right=True) for arg in expr.args)
        return self.call(ops.SUM, f"{left} * {right}", _dimension(expr.attr, axes))

    def recursion(self, scope: Scope, args: tuple[Expr, ...]) -> list[str]:
        if not self.loop:
            return super().recursion(scope, args)
        carried, along = len(scope.states), scope.axis
        names = [self.names.claim("state" if place < carried else "operand") for place in range(len(args))]
        # The step takes the current members, then the states, and then what stays the same.
        roles = [1 if place < carried else 0 if along in arg.axes else 2 for place, arg in enumerate(args)]
        given: list[list[str]] = [[], [], []]
        for role, arg in zip(roles, args, strict=True):
            given[role].append(self.text(arg) if role else self._arranged(arg, (along, *without(arg.axes, along))))
        step, histories = self.names.claim("step"), [self.names.claim("history") for _ in scope.states]
        self.lines += ["", f"def {step}({', '.join(name for _, _, name in sorted(zip(roles, count(), names)))}):"]
        with self.within(scope, names, "    "):
            updates = [self.text(update) for update in scope.updates]
            self.lines.append(f"return [{', '.join(updates)}]")
        lists = ", ".join(f"[{', '.join(texts)}]" for texts in given)
        self.lines += ["", f"[{', '.join(histories)}] = {self.loop_for(scope)}({step}, {lists})"]
        for history, state in zip(histories, scope.states, strict=True):
            if dimension := union(state.axes, [along]).index(along):
                self.lines.append(f"{history} = {self.library}.moveaxis({history}, 0, {dimension})")
        return histories

    def loop_for(self, scope: Scope) -> str:
        """The function that runs the recursion."""
        return "recur"

    def _on_matrices(self, expr: Expr) -> str:
        """The libraries take the dimensions of a matrix last, after any batches."""
        (rows, columns), batch = expr.attr, without(expr.axes, *expr.attr)
        cores = zip(expr.args, [(rows, columns), (rows,)], strict=False)
        text = self.call(expr.op, *(self._arranged(arg, batch + core) for arg, core in cores))
        return self._moved(text, batch + (expr.attr if expr.op is ops.CHOLESKY else (columns,)), expr.axes)

    def _arranged(self, expr: Expr, order: Axes) -> str:
        """With its dimensions in another order, and one of length 1 for each axis of that which it lacks."""
        text = self._moved(self.operand(expr), expr.axes, tuple(axis for axis in order if axis in expr.axes))
        pattern = [":" if axis in expr.axes else "None" for axis in order]
        return f"{text}[..., {', '.join(pattern)}]" if "None" in pattern else text

    def _moved(self, text: str, old: Axes, new: Axes) -> str:
        places = [[_dimension(axis, axes) for axis in old] for axes in (old, new)]
        return text if old == new else f"{self.library}.moveaxis({text}, {places[0]}, {places[1]})"

    def aligned(self, expr: Expr, axes: Axes, beside: ops.Operation = ops.ADD, *, on_right: bool = False) -> str:
        """The operand, with a new dimension for each of `axes` that it lacks and broadcasting would not supply."""
        pattern = [":" if axis in expr.axes else "None" for axis in axes]
        if not self._is_enumerated(expr):  # broadcasting supplies those on the left
            pattern = pattern[pattern.index(":") :] if expr.axes else []
        if "None" not in pattern:
            return self.operand(expr, beside, on_right=on_right)
        return f"{self.operand(expr)}[..., {', '.join(pattern[pattern.index('None') :])}]"

    def _is_enumerated(self, expr: Expr) -> bool:
        """Whether the framework may have given it more dimensions, on the left."""
        return not self._enumerated.isdisjoint(expr.variables)

    def call(self, op: ops.Operation, *arguments: object) -> str:
        template = self.functions.get(op.name)
        return template.format(*arguments) if template else f"{self.library}.{op}({', '.join(map(str, arguments))})"

    def _take(self, expr: Expr) -> str:
        values, index = expr.args
        if self._is_enumerated(values) and index.variables:
            raise UnsupportedError(f"enumerate cannot use {index} on both sides of an index; use marginalise")
        # NumPy puts the dimensions of one index where the indexed one was. That may be the order we need.
        in_place = tuple(new for old in values.axes for new in (index.axes if old == expr.attr else [old]))
        if in_place == expr.axes and (not index.variables or len(values.axes) == 1):
            position = self._position(index, expr.axes if index.variables else index.axes)
            parts = [position if axis == expr.attr else ":" for axis in values.axes]
            return f"{self.operand(values)}[{'..., ' * self._is_enumerated(values)}{', '.join(parts)}]"
        # Otherwise index every dimension, with arrays that broadcast to the result.
        name = self.identifier(values)

        def every_place(axis: Axis) -> str:
            trailing = ", None" * (-1 - _dimension(axis, expr.axes))
            return f"{self.library}.arange({name}.shape[{_dimension(axis, values.axes)}])[:{trailing}]"

        parts = [self._position(index, expr.axes) if axis == expr.attr else every_place(axis) for axis in values.axes]
        return f"{name}[..., {', '.join(parts)}]"

    def _position(self, index: Expr, axes: Axes) -> str:
        """An index as whole numbers. Data already are; a discrete variable is held as a float."""
        if index.op is ops.CONST:
            return str(int(index.attr))
        text = self.aligned(index, axes)
        return f"{text if text.isidentifier() else f'({text})'}.astype('int64')" if index.variables else text


def execute(source: str) -> dict[str, Any]:
    """Run generated source, and return what it defines."""
    filename = f"<crossbayes {hash(source):x}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)  # for tracebacks
    namespace: dict[str, Any] = {"__name__": "generated"}
    exec(compile(source, filename, "exec"), namespace)
    return namespace


def _dimension(axis: Axis, axes: Axes) -> int:
    return axes.index(axis) - len(axes)
