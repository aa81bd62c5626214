"""The bookkeeping of a plain Stan program: its loops, and where each named value is kept.

An expression is written at a place, which gives an index along each of its axes. Indexing moves the place, so
`mu[z]` at row i is `mu` at `z[i]`. A value that needs a name is declared in the outermost loop that it varies with.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, TypeAlias

from crossbayes.backends.stan.plain_vocabulary import HELPERS
from crossbayes.codegen.plain import notation
from crossbayes.codegen.plain.names import OwnNames
from crossbayes.codegen.plain.notation import FORWARD, RANGE, SPREAD
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, Axis, Level, without
from crossbayes.ir.expr import Expr, walk
from crossbayes.ir.recursion import RECUR

CHOICE, EITHER, BOTH, COMPARISON, SUM, PRODUCT, SIGNED, ATOM = range(8)
"""How tightly each form binds."""
WHOLE_ARRAYS = (ops.CUMSUM, ops.CHOLESKY, ops.SOLVE, ops.NAMED, RECUR, FORWARD, notation.UNIFORM)
"""These are always worked out under a name."""
_REPEATABLE, _LONGEST = 3, 40
"""The operations that a value may hold and still be written out at each use, and at its only one."""


class Text(NamedTuple):
    code: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        return f"({self.code})" if self.binding < binding else self.code


class Index(NamedTuple):
    """`base + offset`, which counts from 1."""

    base: str
    offset: int = 0
    value: str = ""
    """In a loop over the values of a discrete variable, the current one."""

    def plus(self, steps: int) -> "Index":
        return Index(self.base, self.offset + steps) if steps else self

    def __str__(self) -> str:
        if not (self.base and self.offset):
            return self.base or str(self.offset)
        return f"{self.base} {'+' if self.offset > 0 else '-'} {abs(self.offset)}"


Place: TypeAlias = Mapping[Axis, Index]


class Stored(NamedTuple):
    name: str
    order: Axes
    rank: int
    """How many of its last dimensions make a vector or a matrix. The rest are an array's."""
    is_whole: bool = False


@dataclass
class Scope:
    axis: Axis | None = None
    index: Index | None = None
    lines: list[str] = field(default_factory=list)
    stored: dict[Expr, Stored] = field(default_factory=dict)


class Statements(ABC):
    def __init__(self, roots: Iterable[Expr], names: OwnNames, sizes: Mapping[Axis, str], hints: Mapping[Expr, str]):
        roots = tuple(roots)
        self.names, self.sizes, self.hints = names, dict(sizes), dict(hints)
        self.known: dict[Expr, Stored] = {}
        """What every later block can see."""
        self.operations: set[ops.Operation] = set()
        self._data = Scope(stored=self.known)
        self._scopes = [Scope()]
        self._ranges: dict[Axis, Expr] = {}
        self._counters: dict[Axis, str] = {}
        self._named: set[Expr] = set()
        self._depths: dict[Expr, int] = {}
        self._assumed: dict[tuple[object, ...], bool] = {}
        """The conditions, each at its place, that lead to the branch that is being written."""
        self._whole: dict[Expr, bool] = {}
        self._inline = False
        self._locals: dict[str, list[str]] = {}
        self._in_block: set[str] = set()
        self._tags = count()
        self._survey(roots)

    @property
    def transformed_data(self) -> list[str]:
        return self._data.lines

    def helpers(self) -> list[str]:
        used = self.operations | ({ops.LOG_RISING} if ops.LOG_FALLING in self.operations else set())
        return [text for op, text in HELPERS.items() if op in used]

    def _survey(self, roots: tuple[Expr, ...]) -> None:
        """Decide which values get a name."""
        uses = Counter(arg for expr in walk(*roots) for arg in set(expr.args)) + Counter(set(roots))
        weights: dict[Expr, int] = {}
        for expr in walk(*roots):
            self._depths[expr] = 1 + max((self._depths[arg] for arg in expr.args), default=0)
            if expr.op is RANGE:
                self._ranges[expr.attr] = expr
            is_free = not expr.args or expr.op in (RANGE, SPREAD, ops.TAKE)
            weight = (not is_free) + 2 * (expr.op in ops.REDUCTIONS) + sum(weights[arg] for arg in expr.args)
            most = _LONGEST if uses[expr] < 2 else _REPEATABLE * (2 if notation.is_condition(expr) else 1)
            if weight > most and not is_free:
                self._named.add(expr)
            weights[expr] = 0 if expr in self._named or expr.op in (*WHOLE_ARRAYS, RANGE) else weight

    @abstractmethod
    def integer(self, expr: Expr, place: Place) -> Text: ...

    @abstractmethod
    def _index(self, expr: Expr, place: Place) -> Index: ...

    def line(self, text: str) -> None:
        self._scopes[-1].lines.append(text)

    @contextmanager
    def block(self, *, inline: bool = False) -> Iterator[list[str]]:
        """Collect statements whose names no other block sees. With `inline`, there can be none but on the data."""
        outer = self._scopes, self._inline
        self._scopes, self._inline = [Scope()], inline
        self._in_block.clear()
        yield self._scopes[0].lines
        self._scopes, self._inline = outer

    @contextmanager
    def loops(self, axes: Iterable[Axis], place: Place) -> Iterator[Place]:
        with ExitStack() as stack:
            for axis in axes:
                place = {**place, axis: stack.enter_context(self._loop(axis))}
            yield place

    @contextmanager
    def _loop(self, axis: Axis, span: str = "") -> Iterator[Index]:
        if axis not in self._counters:
            wanted = axis.name if axis in self._ranges else axis.name[0].lower()
            spare = (each for each in (wanted, *"ijklmn") if each not in self.names)
            self._counters[axis] = self.names.claim(wanted if axis in self._ranges else next(spare, wanted))
        counter = self._counters[axis]
        if any(scope.axis == axis for scope in self._scopes):
            counter = self.names.claim(counter)
        index = Index(counter)
        if axis in self._ranges:
            low, high = self._ranges[axis].args
            span = f"{self.integer(low, {}).within(SIGNED)}:{self.integer(high, {}).within(SIGNED)}"
            shift = Index(counter, 1 - int(low.attr)) if low.op is ops.CONST else self._from(counter, low)
            index = shift._replace(value=counter)
        self._scopes.append(Scope(axis, index))
        yield index
        body, header = self._scopes.pop().lines, f"for ({counter} in {span or f'1:{self.size(axis)}'})"
        self._scopes[-1].lines += [f"{header} {{", *(f"  {line}" for line in body), "}"]

    def _from(self, counter: str, low: Expr) -> Index:
        return Index(f"{counter} - {self.integer(low, {}).within(PRODUCT)}", 1)

    def size(self, axis: Axis) -> str:
        if axis not in self._ranges:
            return self.sizes[axis]
        low, high = self._ranges[axis].args
        return (
            str(self._index(high - low, {}))
            if low.op is not ops.CONST
            else str(self._index(high, {}).plus(-int(low.attr)))
        )

    def declaration(self, stored: Stored, bounds: str = "", kind: str = "") -> str:
        """`kind` is a constrained type that takes one size, in place of a vector or a matrix."""
        sizes, split = [self.size(axis) for axis in stored.order], len(stored.order) - stored.rank
        element = ["int" if stored.is_whole else "real", "vector", "matrix"][stored.rank] + bounds
        element = (
            f"{kind}[{sizes[-1]}]" if kind else f"{element}[{', '.join(sizes[split:])}]" if stored.rank else element
        )
        return f"array[{', '.join(sizes[:split])}] " * bool(split) + f"{element} {stored.name}"

    @staticmethod
    def storage(name: str, order: Axes, *, is_whole: bool = False) -> Stored:
        return Stored(name, order, len(order) if len(order) < 3 and not is_whole else 0, is_whole)

    @staticmethod
    def _element(stored: Stored, place: Place, *whole: Axis) -> str:
        parts = [":" if axis in whole else str(place[axis]) for axis in stored.order]
        while parts and parts[-1] == ":":
            parts.pop()
        return f"{stored.name}[{', '.join(parts)}]" if parts else stored.name

    def _find(self, expr: Expr, place: Place) -> Stored | None:
        counters: dict[Axis | None, Index | None] = {}
        for scope in self._scopes:
            counters[scope.axis] = scope.index
            found = scope.stored.get(expr)
            if found and all(place.get(axis) == counters[axis] for axis in without(expr.axes, *found.order)):
                return found
        return self.known.get(expr)

    def _local(self, wanted: str) -> str:
        """A name that may have served in another block."""
        known = self._locals.setdefault(wanted, [])
        if all(name in self._in_block for name in known):
            known.append(self.names.claim(wanted))
        self._in_block.add(name := next(name for name in known if name not in self._in_block))
        return name


def is_by_plate(expr: Expr) -> bool:
    """Whether the data alone decide it, for each member of some plates."""
    return not expr.variables and all(axis.level == Level.PLATE for axis in expr.axes)
