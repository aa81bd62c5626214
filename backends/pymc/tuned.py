"""The model that the backend itself runs, in which operations of our own stand in for PyTensor's slower ones."""

from collections.abc import Callable
from typing import Any

from crossbayes.backends.pymc import operations
from crossbayes.backends.pymc.recursions import Recursion, is_by_numbers
from crossbayes.backends.pymc.source import PyMCWriter, script
from crossbayes.codegen.program import Program
from crossbayes.codegen.python_writer import execute
from crossbayes.ir import ops
from crossbayes.ir.axes import union
from crossbayes.ir.expr import Expr
from crossbayes.ir.recursion import Scope


def tuned_builder(program: Program) -> Callable[..., Any]:
    """Like `build` in the program's source."""
    writer = _TunedWriter(program)
    namespace = execute(script(writer))
    namespace |= {"_dot": operations.dot, "_logaddexp": operations.logaddexp, "_recursions": writer.recursions}
    if writer.is_free:
        namespace["log_rising"] = operations.log_rising
    build: Callable[..., Any] = namespace["build"]
    return build


class _TunedWriter(PyMCWriter):
    functions = PyMCWriter.functions | {"dot": "_dot({}, {})"}

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.recursions: list[Recursion] = []
        self.is_free = not program.choices  # pymc-extras can sum only through elementwise operations

    def compute(self, expr: Expr) -> str:
        if expr.op in (ops.SOFTPLUS, ops.LOGADDEXP) and expr.axes and self.is_free and not self.depth:
            return "_logaddexp({}, {})".format(*(self.aligned(arg, expr.axes) for arg in expr.args), "0.0")
        return super().compute(expr)

    def recursion(self, scope: Scope, args: tuple[Expr, ...]) -> list[str]:
        if not (self.is_free and is_by_numbers(scope)):
            return super().recursion(scope, args)
        order, own = (*scope.states[0].axes, scope.axis), union(scope.states[0].axes, [scope.axis])
        names = [self.names.claim("history") for _ in scope.states]
        given = (
            self._arranged(arg, order) if arg.axes else f"pt.full({[1] * len(order)}, {self.text(arg)}, 'float64')"
            for arg in args
        )
        call = f"_recursions[{len(self.recursions)}].histories({', '.join(given)})"
        self.recursions.append(Recursion(scope, args))
        self.lines.append(f"[{', '.join(names)}] = {call}")
        self.lines += [f"{name} = {self._moved(name, order, own)}" for name in names if order != own]
        return names
