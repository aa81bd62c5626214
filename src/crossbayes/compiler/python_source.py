"""Writing a program in Python, for any array library that broadcasts as NumPy does.

Dimensions are counted from the right, so a framework may add its own on the left, as enumeration does.
"""

import inspect
import json
import linecache
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from crossbayes import special
from crossbayes.compiler.program import Choice, Program
from crossbayes.compiler.source import Writer, provenance
from crossbayes.errors import UnsupportedError
from crossbayes.language.expr import SYMBOLS, Axes, Expr, union
from crossbayes.language.spec import Site
from crossbayes.special import Array


class PythonWriter(Writer):
    library: ClassVar[str]
    """The name under which the array library is imported."""

    def __init__(self, program: Program) -> None:
        self._enumerated = frozenset(choice.variable for choice in program.choices)
        super().__init__(program)

    @abstractmethod
    def site(self, site: Site) -> None: ...

    @abstractmethod
    def choice(self, choice: Choice) -> None: ...

    def literal(self, value: float) -> str:
        return repr(value).replace("inf", "np.inf") if math.isinf(value) else repr(value)

    def assign(self, name: str, expr: Expr, text: str) -> None:
        self.lines.append(f"{name} = {text}")

    def compute(self, expr: Expr) -> str:
        first, last = expr.args[0], expr.args[-1]
        match expr.op:
            case "add" | "sub" | "mul" | "div":
                left, right = self.aligned(first, expr.axes, expr.op), self.aligned(last, expr.axes, expr.op, True)
                return f"{left} {SYMBOLS[expr.op]} {right}"
            case "neg":
                return f"-{self.operand(first, 'mul')}"
            case "pow" if last.op == "const" and last.attr == 2:
                return f"{self.library}.square({self.text(first)})"
            case "sum" | "logsumexp":
                return self.functions[expr.op].format(self.text(first), first.axes.index(expr.attr) - len(first.axes))
            case "dot":
                return self.dot(expr)
            case "take":
                return self._take(expr)
        operands = (self.aligned(arg, expr.axes, "add") for arg in expr.args)
        return self.functions.get(expr.op, f"{self.library}.{expr.op}({{}})").format(*operands)

    def dot(self, expr: Expr) -> str:
        wide, narrow = sorted(expr.args, key=lambda arg: -len(arg.axes))
        if narrow.axes == (expr.attr,) and len(wide.axes) == 2:
            pair = (wide, narrow) if wide.axes[1] == expr.attr else (narrow, wide)
            return f"{self.library}.dot({', '.join(map(self.text, pair))})"
        axes = union(*(arg.axes for arg in expr.args))
        left, right = (self.aligned(arg, axes, "mul", True) for arg in expr.args)
        return self.functions["sum"].format(f"{left} * {right}", axes.index(expr.attr) - len(axes))

    def aligned(self, expr: Expr, axes: Axes, beside: str = "add", on_right: bool = False) -> str:
        """The operand, with new dimensions wherever broadcasting would not supply them."""
        pattern = [":" if axis in expr.axes else "None" for axis in axes]
        if not expr.variables & self._enumerated:
            pattern = pattern[pattern.index(":") :] if expr.axes else []
        if "None" not in pattern:
            return self.operand(expr, beside, on_right=on_right)
        return f"{self.operand(expr)}[..., {', '.join(pattern[pattern.index('None') :])}]"

    def _take(self, expr: Expr) -> str:
        values, index = expr.args
        if values.variables & self._enumerated and index.variables:
            raise UnsupportedError(f"enumerate cannot use {index} on both sides of an index; use marginalise")
        position = str(int(index.attr)) if index.op == "const" else self.aligned(index, expr.axes)
        if index.variables:
            position = f"{self.operand(index) if position == self.text(index) else position}.astype('int64')"
        in_place = tuple(new for old in values.axes for new in (index.axes if old == expr.attr else [old]))
        if in_place == expr.axes and (not index.variables or len(values.axes) == 1):
            position = self.text(index) if not index.variables and index.op != "const" else position
            parts = [position if axis == expr.attr else ":" for axis in values.axes]
            return f"{self.operand(values)}[{'..., ' * bool(values.variables & self._enumerated)}{', '.join(parts)}]"
        name, parts = self.identifier(values), []
        for dimension, axis in enumerate(values.axes, -len(values.axes)):
            trailing = ", None" * (len(expr.axes) - 1 - expr.axes.index(axis)) if axis != expr.attr else ""
            parts.append(
                position if axis == expr.attr else f"{self.library}.arange({name}.shape[{dimension}])[:{trailing}]"
            )
        return f"{name}[..., {', '.join(parts)}]"

    def argument(self, value: Expr, plates: Axes) -> str:
        return self.aligned(value, plates)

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

    def helpers(self) -> str:
        """The source of the special functions that the program calls, so that it stands alone."""
        body = "".join(self.lines)
        wanted: list[Callable[..., Any]] = [special.log_rising, special.log_falling]
        wanted = wanted[: 2 if "log_falling(" in body else "log_rising(" in body]
        sources = (re.sub(r": Any| -> Any", "", inspect.getsource(function)) for function in wanted)
        return "".join(f"{source.replace('xp = np', f'xp={self.library}')}\n\n" for source in sources)


def execute(source: str) -> dict[str, Any]:
    """Run generated source, and return what it defines."""
    filename = f"<crossbayes {hash(source):x}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)  # for tracebacks
    namespace: dict[str, Any] = {"__name__": "generated"}
    exec(compile(source, filename, "exec"), namespace)
    return namespace


def data_file(data: Mapping[str, Array]) -> str:
    """JSON that both Python and CmdStan read, with one input to a line."""
    texts = (_as_json(value.tobytes(), value.dtype, value.shape) for value in data.values())
    return "{\n" + ",\n".join(f'"{name}": {text}' for name, text in zip(data, texts, strict=True)) + "\n}\n"


@lru_cache(maxsize=64)
def _as_json(content: bytes, dtype: Any, shape: tuple[int, ...]) -> str:
    """Printing floats is slow, and the fits of a sweep share their large arrays."""
    return json.dumps(np.frombuffer(content, dtype).reshape(shape).tolist())
