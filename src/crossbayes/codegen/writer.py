"""What the writers of generated code have in common."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import ClassVar

from crossbayes.codegen.program import Input, Program
from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes
from crossbayes.ir.expr import Expr, walk
from crossbayes.ir.recursion import RECUR, Scope
from crossbayes.ir.spec import Site

ARITHMETIC = {ops.ADD: 1, ops.SUB: 1, ops.MUL: 2, ops.DIV: 2}
"""The operations that are written between their operands, and how tightly each binds."""
_NOUNS = {"add": "terms", "sub": "terms", "mul": "products", "div": "ratios", "sum": "sums", "dot": "sums"}
_BRACKETS = re.compile(r"\([^()]*\)|\[[^][]*\]")


class Writer(ABC):
    """Writes expressions as text, with a statement for each value that is named, reused or long."""

    functions: ClassVar[Mapping[str, str]]
    """A template for each operation other than arithmetic, by its name."""
    distributions: ClassVar[Mapping[str, str]]
    """A template for each standard family, and optionally for its "logit" form."""
    longest_inline: ClassVar[int] = 72

    def __init__(self, program: Program) -> None:
        self.roots = roots = program.roots
        self.program = program
        self.lines: list[str] = []
        self.names = program.names()
        self._uses = Counter(arg for expr in walk(*roots) for arg in expr.args) + Counter(roots)
        self.absorbed: set[Expr] = set()
        """The nodes that `compute` does as part of the operation that uses them."""
        self.operations: set[ops.Operation] = set()
        """Those that have been written."""
        self.depth = 0
        """How many recursions the next line is inside."""
        self._loops: dict[tuple[Scope, tuple[Expr, ...]], list[str]] = {}
        self._stored: dict[Expr, str] = {}
        self._wanted = {expr.args[0]: expr.attr for expr in walk(*roots) if expr.op is ops.NAMED}

    @abstractmethod
    def compute(self, expr: Expr) -> str:
        """The text of one operation."""

    @abstractmethod
    def assign(self, name: str, expr: Expr, text: str) -> None: ...

    @abstractmethod
    def literal(self, value: float) -> str: ...

    @abstractmethod
    def argument(self, value: Expr, plates: Axes) -> str:
        """The text of a parameter of a distribution."""

    def distribution(self, site: Site, **more: str) -> str:
        """Fill in the family's template, preferring one that takes a link function's argument directly."""
        family, arguments = type(site.distribution).__name__, site.distribution.arguments
        if f"{family} logit" in self.distributions and arguments["p"].op is ops.SIGMOID:
            family, arguments = f"{family} logit", arguments | {"p": arguments["p"].args[0]}
        texts = {name: self.argument(value, site.plates) for name, value in arguments.items()}
        return self.distributions[family].format(**texts, **more)

    def text(self, expr: Expr) -> str:
        if expr.op is ops.CONST:
            return self.literal(expr.attr)
        if not expr.args and expr not in self._stored:
            return self.program.identifiers[expr.attr] if expr.variables else str(expr.attr)
        for node in walk(expr, descend=lambda node: node not in self._stored):
            if node.args and node not in self._stored and (node is expr or node not in self.absorbed):
                self.operations.add(node.op)
                text = self._written(node)
                if not text.isidentifier() and (self._uses[node] > 1 or len(text) > self.longest_inline):
                    self._store(node, text)
                else:
                    self._stored[node] = text
        return self._stored[expr]

    def _written(self, node: Expr) -> str:
        if node.op is RECUR:  # one loop gives the histories of all its states
            (scope, state), key = node.attr, (node.attr.scope, node.args)
            if key not in self._loops:
                self._loops[key] = self.recursion(scope, node.args)
            return self._loops[key][int(state)]
        return self.identifier(node.args[0]) if node.op is ops.NAMED else self.compute(node)

    def recursion(self, scope: Scope, args: tuple[Expr, ...]) -> list[str]:
        """Write the loop, and give the name of each state's history."""
        raise UnsupportedError("this backend has no recursion")

    @contextmanager
    def within(self, scope: Scope, names: Sequence[str], indent: str) -> Iterator[None]:
        """Write the step of a recursion, in which the states and then the operands have these names."""
        outer = self.lines, self._stored, self._uses, self._loops, self.depth
        self.lines, self._loops, self.depth = [], {}, self.depth + 1
        self._stored = dict(zip((*scope.states, *scope.operands), names, strict=True))
        self._uses = Counter(arg for expr in walk(*scope.updates) for arg in expr.args) + Counter(scope.updates)
        yield
        outer[0].extend(indent + line for line in self.lines)
        self.lines, self._stored, self._uses, self._loops, self.depth = outer

    def argument_for(self, expr: Expr, wanted: str) -> str:
        """A new name for a value that the statements will be given, and so need not work out."""
        self._stored[expr] = self.names.claim(wanted)
        return self._stored[expr]

    def identifier(self, expr: Expr) -> str:
        """The name of a variable that holds the value."""
        text = self.text(expr)
        return text if text.isidentifier() else self._store(expr, text)

    def operand(self, expr: Expr, beside: ops.Operation | None = None, *, on_right: bool = False) -> str:
        """The text, in brackets if the operator `beside` (by default, an index) would split it."""
        text = self.text(expr)
        outside_brackets = text
        while (shorter := _BRACKETS.sub("", outside_brackets)) != outside_brackets:
            outside_brackets = shorter
        loosest = 1 if "+" in outside_brackets or "-" in outside_brackets else 2 if " " in outside_brackets else 3
        return f"({text})" if loosest < (ARITHMETIC.get(beside, 3) if beside else 3) + on_right else text

    def new_name(self, expr: Expr) -> str:
        of_a_variable = len(expr.args) == 1 and expr.args[0].op is ops.VARIABLE
        plain = f"{expr.op} {expr.args[0]}" if of_a_variable else _NOUNS.get(expr.op.name, f"{expr.op} values")
        return self.names.claim(self._wanted.get(expr, plain))

    def _store(self, expr: Expr, text: str) -> str:
        name = self._stored[expr] = self.new_name(expr)
        self.assign(name, expr, text)
        return name


def provenance(item: Input) -> str:
    """How an input comes from the spec's data, for a comment."""
    source = item.source.args[0] if item.source.op is ops.NAMED else item.source
    if source.op is ops.INPUT:
        return ""
    text = repr(source)
    is_plain = (
        len(text) <= 70
        and "..." not in text
        and all(expr.op not in (ops.DERIVED, ops.LE, ops.NEG) for expr in walk(source))
    )
    return text if is_plain else "from the data"
