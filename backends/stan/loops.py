"""Stan statements as a person writes them: vectorised along one axis where Stan can be, and otherwise in loops.

An expression is written at a place, which gives an index along each of its axes. Indexing moves the place, so
`mu[z]` at row i is `mu` at `z[i]`. A value that needs a name is declared in the outermost loop that it varies with.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, TypeAlias

from crossbayes.backends.stan.plain_vocabulary import COUNT_FAMILIES, FAMILIES, FROM_ONE, FUNCTIONS, HELPERS
from crossbayes.codegen.plain import notation
from crossbayes.codegen.plain.names import OwnNames
from crossbayes.codegen.plain.notation import COMPARISONS, DENSITY, FORWARD, RANGE, SIZE, SPREAD, is_position
from crossbayes.codegen.plain.sums import Draw
from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, Axis, Level, without
from crossbayes.ir.expr import ONE, Expr, apply, position, variable_leaf, walk
from crossbayes.ir.functions import reduce, take
from crossbayes.ir.graph import substitute
from crossbayes.ir.recursion import RECUR

_CHOICE, _EITHER, _BOTH, _COMPARISON, _SUM, _PRODUCT, _SIGNED, _ATOM = range(8)
"""How tightly each form binds."""
_ARITHMETIC = {ops.ADD: _SUM, ops.SUB: _SUM, ops.MUL: _PRODUCT, ops.DIV: _PRODUCT}
_ONE_AT_A_TIME = {
    *HELPERS,
    *COMPARISONS,
    ops.WHERE,
    ops.LOGADDEXP,
    notation.IS_MISSING,
    notation.LOG_NORMAL_CDF,
    notation.MAXIMUM,
    notation.MINIMUM,
}
_ELEMENTWISE = (notation.NORMAL_CDF, notation.LOG_SIGMOID)
_WHOLE_ARRAYS = (ops.CUMSUM, ops.CHOLESKY, ops.SOLVE, ops.NAMED, RECUR, FORWARD, notation.UNIFORM)
"""These are always worked out under a name."""
_REPEATABLE, _LONGEST = 3, 40
"""The operations that a value may hold and still be written out at each use, and at its only one."""
_DEEPEST = 100


class Text(NamedTuple):
    code: str
    binding: int = _ATOM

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
class _Scope:
    axis: Axis | None = None
    index: Index | None = None
    lines: list[str] = field(default_factory=list)
    stored: dict[Expr, Stored] = field(default_factory=dict)


class LoopWriter:
    def __init__(self, roots: Iterable[Expr], names: OwnNames, sizes: Mapping[Axis, str], hints: Mapping[Expr, str]):
        roots = tuple(roots)
        self.names, self.sizes, self.hints = names, dict(sizes), dict(hints)
        self.known: dict[Expr, Stored] = {}
        """What every later block can see."""
        self.operations: set[ops.Operation] = set()
        self._data = _Scope(stored=self.known)
        self._scopes = [_Scope()]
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
            weights[expr] = 0 if expr in self._named or expr.op in (*_WHOLE_ARRAYS, RANGE) else weight

    # Statements

    def line(self, text: str) -> None:
        self._scopes[-1].lines.append(text)

    @contextmanager
    def block(self, *, inline: bool = False) -> Iterator[list[str]]:
        """Collect statements whose names no other block sees. With `inline`, there can be none but on the data."""
        outer = self._scopes, self._inline
        self._scopes, self._inline = [_Scope()], inline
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
            span = f"{self.integer(low, {}).within(_SIGNED)}:{self.integer(high, {}).within(_SIGNED)}"
            shift = Index(counter, 1 - int(low.attr)) if low.op is ops.CONST else self._from(counter, low)
            index = shift._replace(value=counter)
        self._scopes.append(_Scope(axis, index))
        yield index
        body, header = self._scopes.pop().lines, f"for ({counter} in {span or f'1:{self.size(axis)}'})"
        self._scopes[-1].lines += [f"{header} {{", *(f"  {line}" for line in body), "}"]

    def _from(self, counter: str, low: Expr) -> Index:
        return Index(f"{counter} - {self.integer(low, {}).within(_PRODUCT)}", 1)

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

    def output(self, name: str, expr: Expr, *, may_be_whole: bool = True) -> list[str]:
        """The lines that give a value of a block, which later blocks then use. What it needs on the way is local."""
        stored = self.storage(name, expr.axes, is_whole=may_be_whole and self.is_whole(expr))
        with self.block() as lines:
            value = self._fill(stored, expr, {})
        self.known.setdefault(expr, stored)
        if value is not None and not lines:
            return [f"{self.declaration(stored)} = {value};"]
        return self._scoped(stored, lines if value is None else [*lines, f"{name} = {value};"])

    def drawn(self, name: str, draw: Draw) -> list[str]:
        """The lines that draw a discrete variable."""
        stored = self.known[draw.leaf] = self.storage(name, draw.leaf.axes, is_whole=self.is_whole(draw.values))
        with self.block() as lines:
            if draw.logits.op is FORWARD:
                self._path(stored, draw)
            else:
                with self.loops(stored.order, {}) as place:
                    self._pick(self._element(stored, place), draw.values, draw.logits, place)
        return self._scoped(stored, lines)

    def _scoped(self, stored: Stored, lines: list[str]) -> list[str]:
        declares = any(line.endswith(";") and not line.startswith((" ", stored.name + " =")) for line in lines)
        return [f"{self.declaration(stored)};", *(["{", *(f"  {line}" for line in lines), "}"] if declares else lines)]

    def _pick(self, target: str, values: Expr, logits: Expr, place: Place) -> None:
        axis = values.axes[-1]
        choice = Index(f"categorical_rng(softmax({self.vector(logits, place, axis).code}))")
        self.line(f"{target} = {self.scalar(values, {**place, axis: choice}).code};")

    def _path(self, stored: Stored, draw: Draw) -> None:
        (along, before, now), moves = draw.logits.attr, draw.logits.args[1]
        earlier, low = self._ranges[before], draw.values.args[0]
        arrivals = take(take(draw.logits, along, position(along) - 1), now, earlier - low)
        arrivals += take(moves, now, draw.leaf - low)
        self.hints[arrivals] = f"{stored.name}_lp"
        self._stored(draw.logits, {})
        with self.loops(without(stored.order, along), {}) as place:
            last = {**place, along: Index(self.size(along))}
            self._pick(self._element(stored, last), draw.values, draw.logits, last)
            steps = self.size(along)
            with self._loop(along, f"reverse(linspaced_int_array({steps} - 1, 2, max({steps}, 2)))") as step:
                target = self._element(stored, {**place, along: step.plus(-1)})
                self._pick(target, earlier, arrivals, {**place, along: step})

    # Values with names

    def _find(self, expr: Expr, place: Place) -> Stored | None:
        counters: dict[Axis | None, Index | None] = {}
        for scope in self._scopes:
            counters[scope.axis] = scope.index
            found = scope.stored.get(expr)
            if found and all(place.get(axis) == counters[axis] for axis in without(expr.axes, *found.order)):
                return found
        return self.known.get(expr)

    def _stored(self, expr: Expr, place: Place) -> Stored:
        """Where the value is kept. Any axis that is not an enclosing loop's is a dimension of that."""
        if found := self._find(expr, place):
            return found
        if not expr.args and expr.leaves and not is_position(expr):
            raise UnsupportedError(f"a plain Stan program has no value for {expr}")
        scopes, depth = self._scopes, 1
        while (
            depth < len(scopes)
            and scopes[depth].axis in without(expr.axes, *(expr.mixes if expr.op in _WHOLE_ARRAYS else ()))
            and place.get(scopes[depth].axis) == scopes[depth].index  # type: ignore[arg-type]
            and expr.op is not RECUR
        ):
            depth += 1
        depth = max([depth, *(i + 1 for i, scope in enumerate(scopes) if expr.variables & scope.stored.keys())])
        # A value that the data alone decide is worked out once, unless that takes a table over a sum's values too.
        is_fixed = _is_by_plate(expr) or (depth == 1 and not expr.variables)
        outer = self._scopes, self._assumed, self._inline
        self._scopes, self._assumed, self._inline = [self._data] if is_fixed else scopes[:depth], {}, False
        own = {scope.axis: scope.index for scope in self._scopes if scope.axis and scope.index}
        name = self.names.claim(self._name_for(expr)) if is_fixed else self._local(self._name_for(expr))
        stored = self.storage(name, without(expr.axes, *own), is_whole=self.is_whole(expr))
        declared = len(self._scopes[-1].lines)
        if (value := self._fill(stored, expr, own)) is None:
            lines = self._scopes[-1].lines
            declared = next(i for i in range(declared, len(lines)) if f"{name}[" in "".join(self._statement(lines, i)))
            lines.insert(declared, f"{self.declaration(stored)};")
        else:
            self.line(f"{self.declaration(stored)} = {value};")
        self._scopes[-1].stored[expr] = stored
        self._scopes, self._assumed, self._inline = outer
        return stored

    @staticmethod
    def _statement(lines: list[str], start: int) -> list[str]:
        """The lines of the statement that starts here."""
        return lines[start : lines.index("}", start) if lines[start].endswith("{") else start + 1]

    def _local(self, wanted: str) -> str:
        """A name that may have served in another block."""
        known = self._locals.setdefault(wanted, [])
        if all(name in self._in_block for name in known):
            known.append(self.names.claim(wanted))
        self._in_block.add(name := next(name for name in known if name not in self._in_block))
        return name

    def _name_for(self, expr: Expr) -> str:
        if expr in self.hints or expr.op is ops.NAMED:
            return self.hints.get(expr) or str(expr.attr)
        if expr.op is ops.ADD and expr.args[1] is ONE and expr.args[0].op is ops.INPUT:
            return f"{expr.args[0]}_from_1"
        return notation.noun(expr)

    def _fill(self, stored: Stored, expr: Expr, place: Place) -> str | None:
        """Write statements that fill it in, or else give its whole value."""
        order = stored.order
        self._from_the_leaves(expr, place)
        if found := self._find(expr, place):
            if found[1:] == stored[1:]:
                return found.name
            with self.loops(order, place) as inner:
                self.line(f"{self._element(stored, inner)} = {self._element(found, inner)};")
            return None
        if expr.op is ops.NAMED:
            return self._fill(stored, expr.args[0], place)
        if expr.op is RECUR or expr.op is FORWARD:
            (self._recursion if expr.op is RECUR else self._forward)(stored, expr, place)
            return None
        if expr.op is notation.UNIFORM:
            with self.loops(order, place) as inner:
                self.line(f"{self._element(stored, inner)} = uniform_rng(0, 1);")
            return None
        if expr.op in _WHOLE_ARRAYS:
            return self._fill_by_parts(stored, expr, place)
        if not order:
            return self._scalar(expr, place).code
        if stored.rank == 1 and self._is_vectorised(expr, order[0]):
            return self._vector(expr, place, order[0]).code
        with self.loops(order, place) as inner:
            self.line(f"{self._element(stored, inner)} = {self._scalar(expr, inner).code};")
        return None

    def _from_the_leaves(self, expr: Expr, place: Place) -> None:
        """Write the named parts of a very deep expression first, so that writing it does not recurse far."""
        if self._depths.get(expr, 0) > _DEEPEST:
            for part in list(walk(expr, descend=lambda part: not self._find(part, place))):
                if part in self._named and part is not expr:
                    self._stored(part, place)

    def _fill_by_parts(self, stored: Stored, expr: Expr, place: Place) -> str | None:
        """With one call for each vector or matrix."""
        core = (expr.attr,) if expr.op is ops.CUMSUM else expr.attr if expr.op is ops.CHOLESKY else expr.attr[1:]

        def call(place: Place) -> str:
            if expr.op is ops.CUMSUM:
                return f"cumulative_sum({self.vector(expr.args[0], place, expr.attr).code})"
            square = self.matrix(expr.args[0], place, *expr.attr).code
            if expr.op is ops.CHOLESKY:
                return f"cholesky_decompose(symmetrize_from_lower_tri({square}))"
            return f"mdivide_left_tri_low({square}, {self.vector(expr.args[1], place, expr.attr[0]).code})"

        if stored.order == core:
            return call(place)
        with self.loops(without(stored.order, *core), place) as outer:
            part = self.storage(self.names.claim("part"), core)
            self.line(f"{self.declaration(part)} = {call(outer)};")
            with self.loops(core, outer) as inner:
                self.line(f"{self._element(stored, inner)} = {self._element(part, inner)};")
        return None

    def _own(self, stored: Stored, axes: Axes) -> Expr:
        """A variable that stands for what is being filled in."""
        leaf = variable_leaf(f"{stored.name} {next(self._tags)}", axes)
        self._scopes[-1].stored[leaf] = stored
        return leaf

    def _recursion(self, stored: Stored, expr: Expr, place: Place) -> None:
        (scope, wanted), along = expr.attr, expr.attr.scope.axis
        siblings = [notation.history(expr, state) for state in range(len(scope.states))]
        histories = [
            stored if state == wanted else self.storage(self.names.claim(self._name_for(x)), without(x.axes, *place))
            for state, x in enumerate(siblings)
        ]
        for sibling, history, start in zip(siblings, histories, expr.args, strict=False):
            if history is not stored:
                self.line(f"{self.declaration(history)};")
            with self.loops(without(history.order, along), place) as inner:
                first = self._element(history, {**inner, along: Index("", 1)})
                self.line(f"{first} = {self.scalar(start, inner).code};")
            self._scopes[-1].stored[sibling] = history
        with self._loop(along, f"1:({self.size(along)} - 1)") as step:
            states = [self._own(history, x.axes) for history, x in zip(histories, siblings, strict=True)]
            swaps = dict(zip((*scope.states, *scope.operands), (*states, *expr.args[len(states) :]), strict=True))
            updates = tuple(notation.tidy(substitute(update, swaps)) for update in scope.updates)
            self._survey(updates)
            for history, update in zip(histories, updates, strict=True):
                with self.loops(without(history.order, along), {**place, along: step}) as inner:
                    following = self._element(history, {**inner, along: step.plus(1)})
                    self.line(f"{following} = {self.scalar(update, inner).code};")

    def _forward(self, stored: Stored, expr: Expr, place: Place) -> None:
        (along, before, now), (start, moves, evidence) = expr.attr, expr.args
        earlier = self._ranges[before]
        with self.loops(without(stored.order, along, now), place) as outer:
            with self.loops([now], {**outer, along: Index("", 1)}) as inner:
                first = self.scalar(start + notation.unrepeated(evidence), inner)
                self.line(f"{self._element(stored, inner)} = {first.code};")
            with self._loop(along, f"2:{self.size(along)}") as step:
                own = take(self._own(stored, expr.axes), along, position(along) - 1)
                arrivals = take(own, now, earlier - earlier.args[0]) + moves
                self.hints[arrivals] = "arrivals"
                with self.loops([now], {**outer, along: step}) as inner:
                    update = self.scalar(reduce(ops.LOGSUMEXP, before, arrivals) + notation.unrepeated(evidence), inner)
                    self.line(f"{self._element(stored, inner)} = {update.code};")

    @staticmethod
    def _element(stored: Stored, place: Place, *whole: Axis) -> str:
        parts = [":" if axis in whole else str(place[axis]) for axis in stored.order]
        while parts and parts[-1] == ":":
            parts.pop()
        return f"{stored.name}[{', '.join(parts)}]" if parts else stored.name

    # Single numbers

    def is_whole(self, expr: Expr) -> bool:
        """Whether Stan holds it as an int."""
        for part in walk(expr, descend=lambda part: part not in self._whole):
            if part not in self._whole:
                operands = notation.whole_operands(part)
                is_declared = not part.args and part in self.known and self.known[part].is_whole
                self._whole[part] = is_declared if operands is None else all(self._whole[x] for x in operands)
        return self._whole[expr]

    def scalar(self, expr: Expr, place: Place) -> Text:
        if found := self._find(expr, place):
            return Text(self._element(found, place))
        varies_less = any(scope.axis not in expr.axes for scope in self._scopes[1:]) or not expr.variables
        wants_name = expr in self._named or (expr.op in ops.REDUCTIONS and varies_less)
        if expr.op in _WHOLE_ARRAYS or (wants_name and not (self._inline and expr.variables)):
            return Text(self._element(self._stored(expr, place), place))
        return self._scalar(expr, place)

    def integer(self, expr: Expr, place: Place) -> Text:
        text = self.scalar(expr, place)
        if self.is_whole(expr):
            return text
        if _is_by_plate(expr):
            return Text(f"to_int({text.code})")
        self.operations.add(notation.TO_INTEGER)
        return Text(f"nearest_int({text.code})")

    def _index(self, expr: Expr, place: Place) -> Index:
        """From one that counts from 0."""
        if expr.op is ops.CONST:
            return Index("", int(expr.attr) + 1)
        if is_position(expr):
            return place[expr.axes[0]]
        if expr.op is RANGE and expr.args[0].op is ops.CONST:
            return place[expr.attr].plus(int(expr.args[0].attr))
        if expr.op in (ops.ADD, ops.SUB) and expr.args[1].op is ops.CONST and expr.args[1].attr.is_integer():
            return self._index(expr.args[0], place).plus(int(expr.args[1].attr) * (1 if expr.op is ops.ADD else -1))
        return Index(self.integer(expr, place).within(_SUM), 1)

    def _scalar(self, expr: Expr, place: Place) -> Text:
        op, args = expr.op, expr.args
        if op is ops.CONST:
            return _literal(expr.attr)
        if op is SIZE:
            return Text(self.size(expr.attr), _ATOM if self.size(expr.attr).isidentifier() else _SUM)
        if op is RANGE and place[expr.attr].value:
            return Text(place[expr.attr].value)
        if op is RANGE and args[0].op is not ops.CONST:
            return Text(f"{place[expr.attr].plus(-1)} + {self.integer(args[0], {}).within(_PRODUCT)}", _SUM)
        if op is RANGE or is_position(expr):
            index = place[expr.axes[0]].plus(int(args[0].attr) - 1 if args else -1)
            return Text(str(index), _ATOM if str(index).isalnum() else _SUM)
        if not args:
            return Text(self._element(self._stored(expr, place), place))
        if op is SPREAD:
            return self.scalar(args[-1], place)
        if op is ops.TAKE:
            return self.scalar(args[0], {**place, expr.attr: self._index(args[1], place)})
        if op is notation.TO_INTEGER:
            return self.integer(args[0], place)
        if op is ops.WHERE:
            return self._choice(expr, place)
        if op is DENSITY:
            return self._density_call(expr, place)
        if op in ops.REDUCTIONS:
            return self._reduction(expr, place)
        if op in COMPARISONS or (op is ops.MUL and all(map(notation.is_condition, args))):
            return self._condition(expr, place)
        operands = [self.scalar(arg, place) for arg in args]
        if (op is ops.DIV or notation.may_overflow(expr)) and all(map(self.is_whole, args)):
            operands[0] = (
                Text(f"{args[0].attr!r}")
                if args[0].op is ops.CONST
                else Text(f"1.0 * {operands[0].within(_PRODUCT)}", _PRODUCT)
            )
        return self._formula(expr, operands)

    def _condition(self, expr: Expr, place: Place) -> Text:
        if expr.op is ops.MUL:
            return Text(" && ".join(self.scalar(arg, place).within(_BOTH) for arg in expr.args), _BOTH)
        left, right = (self.scalar(arg, place).within(_SUM) for arg in expr.args)
        if all(is_position(arg) or (arg.op is ops.CONST and self.is_whole(arg)) for arg in expr.args):
            left, right = (str(self._index(arg, place)) for arg in expr.args)
        if expr.args[0].op is ops.CONST or expr.args[1].op is RANGE:
            return Text(f"{right} {expr.op.symbol.replace('<', '>')} {left}", _COMPARISON)
        return Text(f"{left} {expr.op.symbol} {right}", _COMPARISON)

    def _choice(self, expr: Expr, place: Place) -> Text:
        """Stan works out only the branch that it takes, so a guard inside that branch has nothing left to do."""
        condition, if_true, if_false = expr.args
        key, outer = (condition, *(place[axis] for axis in condition.axes)), self._assumed
        if key in outer:
            return self.scalar(if_true if outer[key] else if_false, place)
        test = self.scalar(condition, place)
        test = test if self.is_whole(condition) else Text(f"{test.within(_SUM)} != 0", _COMPARISON)
        self._assumed = outer | {key: True}
        first = self.scalar(if_true, place)
        self._assumed = outer | {key: False}
        second = self.scalar(if_false, place)
        self._assumed = outer
        return Text(f"{test.within(_EITHER)} ? {first.within(_EITHER)} : {second.code}", _CHOICE)

    def _formula(self, expr: Expr, operands: list[Text], along: Axis | None = None) -> Text:
        op, (first, *_), last = expr.op, operands, operands[-1]
        self.operations.add(op)
        if op is ops.NEG:
            return Text(f"-{first.within(_ATOM)}", _SIGNED)
        if op in _ARITHMETIC:
            left, right = (along in arg.axes for arg in expr.args)
            dot = "." * (right and (op is ops.DIV or (op is ops.MUL and left)))
            binding = _ARITHMETIC[op]
            return Text(f"{first.within(binding)} {dot}{op.symbol} {last.within(binding + 1)}", binding)
        if op is ops.POW and expr.args[1].op is ops.CONST and expr.args[1].attr == 2:
            return Text(f"square({first.code})")
        if op is ops.LOG1P and expr.args[0].op is ops.NEG and first.code.startswith("-"):
            return Text(f"log1m({first.code[1:]})")
        if op.function is None and op not in (*_ELEMENTWISE, *_ONE_AT_A_TIME):
            raise UnsupportedError(f"a plain Stan program has no way to write {op}")
        if op in (notation.MAXIMUM, notation.MINIMUM):
            return Text(f"{'f' * (not self.is_whole(expr))}{op.name[:3]}({first.code}, {last.code})")
        bar = " |" * (op is notation.LOG_NORMAL_CDF)
        return Text(f"{FUNCTIONS.get(op.name, op.name)}({', '.join(each.code for each in operands)}{bar})")

    def _reduction(self, expr: Expr, place: Place) -> Text:
        axis, (first, *_) = expr.attr, expr.args
        if expr.op is ops.SUM and first.op is DENSITY and self.takes_vectors(first, axis):
            return self._density_call(first, place, axis)
        if (pair := _product(expr)) and not self.is_whole(expr) and all(self._reads(x, axis) for x in pair):
            return Text(f"dot_product({', '.join(self.vector(each, place, axis).code for each in pair)})")
        if expr.op is ops.DOT:
            first = expr.args[0] * expr.args[1]
        is_listed = self._find(first, _apart(place, axis)) or (self._reads(first, axis) and not self.is_whole(expr))
        if expr.op is ops.SUM and first.args and not (is_listed or self._inline):
            return self._running_total(expr, place)
        values = self.integers(first, place, axis) if self.is_whole(expr) else self.vector(first, place, axis).code
        return Text(f"{'sum' if expr.op is ops.DOT else FUNCTIONS.get(expr.op.name, expr.op.name)}({values})")

    def _running_total(self, expr: Expr, place: Place) -> Text:
        wanted = "lp" if notation.noun(expr.args[0]) == "lp" else "total"
        name = self.names.claim(wanted) if self._scopes[0] is self._data else self._local(wanted)
        outer, self._assumed = self._assumed, {}
        self.line(f"{'int' if self.is_whole(expr) else 'real'} {name} = 0;")
        with self.loops([expr.attr], place) as inner:
            self.line(f"{name} += {self.scalar(expr.args[0], inner).code};")
        self._assumed = outer
        return Text(name)

    # Densities

    def takes_vectors(self, density: Expr, axis: Axis) -> bool:
        """Whether one call can give the total of its terms along the axis."""
        law, (x, *parameters) = density.attr, density.args
        cored = [value for value, core in zip(parameters, law.cores[1:], strict=True) if core]
        return axis in x.axes and not law.cores[0] and not any(axis in value.axes for value in cored)

    def density(self, expr: Expr, place: Place, along: Axis | None = None) -> tuple[str, str]:
        """The variate, and the distribution, as they stand on each side of a tilde."""
        law, texts = expr.attr, dict[str, str]()
        for role, value, core in zip(law.roles, expr.args, law.cores, strict=True):
            if role != "x" and f"{{{role}}}" not in FAMILIES[law.family]:
                continue
            is_count = role == "n" or (role == "x" and law.family in COUNT_FAMILIES)
            value = value + 1 if role == "x" and law.family.startswith(FROM_ONE) else value
            if not core:
                # The ordinal families want as many locations as outcomes.
                is_repeated = along is not None and role == "loc" and law.family.startswith("Ordered")
                value = notation.repeated(value, [along]) if along and is_repeated else value
                core = (
                    (along,) if along and along in (value if is_repeated else notation.unrepeated(value)).axes else ()
                )
                value = value if core else notation.unrepeated(value)
            if is_count:
                texts[role] = self.integers(value, place, *core) if core else self.integer(value, place).code
            else:
                write = (self.scalar, self.vector, self.matrix)[len(core)]
                texts[role] = write(value, place, *core).code
        return texts["x"], FAMILIES[law.family].format(**texts)

    def _density_call(self, expr: Expr, place: Place, along: Axis | None = None) -> Text:
        variate, distribution = self.density(expr, place, along)
        family, parameters = distribution.split("(", 1)
        return Text(f"{family}_{'lpmf' if expr.attr.family in COUNT_FAMILIES else 'lpdf'}({variate} | {parameters}")

    # Vectors and matrices

    def whole_array(self, expr: Expr) -> str:
        """The name of all of it, as reals."""
        return self._stored(apply(ops.FLOOR, expr) if self.is_whole(expr) else expr, {}).name

    def integers(self, expr: Expr, place: Place, axis: Axis) -> str:
        """An array of ints."""
        whole = expr if self.is_whole(expr) else apply(notation.TO_INTEGER, expr)
        return self._element(self._stored(notation.repeated(whole, [axis]), _apart(place, axis)), place, axis)

    def vector(self, expr: Expr, place: Place, axis: Axis) -> Text:
        """A column vector, or a single number if the value does not vary along the axis."""
        if axis not in expr.axes:
            return self.scalar(expr, place)
        place = _apart(place, axis)
        if self._find(expr, place) or not self._is_vectorised(expr, axis) or (expr in self._named and not self._inline):
            stored = self._stored(expr, place)
            text, within = self._element(stored, place, axis), stored.order[len(stored.order) - stored.rank :]
            return Text(f"to_vector({text})" if axis not in within else text + "'" * (within[1:] == (axis,)))
        return self._vector(expr, place, axis)

    def _reads(self, expr: Expr, axis: Axis) -> bool:
        """Whether it can be part of a vectorised expression, as it is or under a name."""
        is_ready = axis not in expr.axes or not expr.args or not expr.variables or expr.op in _WHOLE_ARRAYS
        return (
            (is_ready and axis not in self._ranges)
            or axis not in expr.axes
            or expr in self._named
            or expr in self.known
            or self._is_vectorised(expr, axis)
        )

    def _is_vectorised(self, expr: Expr, axis: Axis) -> bool:
        op, args = expr.op, expr.args
        if op is SPREAD:
            return self._reads(args[0], axis)
        if op is ops.TAKE and args[0].op is FORWARD and axis not in args[1].axes:
            return True
        if axis in self._ranges or not args:
            return is_position(expr)
        if op is ops.TAKE:
            if axis not in args[1].axes:
                return self._reads(args[0], axis)
            return (axis == expr.attr or axis not in args[0].axes) and not args[1].variables
        if op in ops.REDUCTIONS:
            return sorted(axis in each.axes for each in _product(expr)) == [False, True]
        if op.function is None and op not in _ELEMENTWISE:
            return False
        return op not in _ONE_AT_A_TIME and op is not ops.NAMED and all(self._reads(arg, axis) for arg in args)

    def _vector(self, expr: Expr, place: Place, axis: Axis) -> Text:
        op, args = expr.op, expr.args
        if is_position(expr):
            return Text(f"linspaced_vector({self.size(axis)}, 0, {self.size(axis)} - 1)")
        if op is SPREAD:
            text = self.vector(args[0], place, axis)
            return text if axis in args[0].axes else Text(f"rep_vector({text.code}, {self.size(axis)})")
        if op is ops.TAKE:
            values, index = args
            if axis not in index.axes:
                return self.vector(values, {**place, expr.attr: self._index(index, place)}, axis)
            whole = self.vector(values, place, expr.attr)
            if index is position(axis) and self.size(axis) == self.size(expr.attr):
                return whole
            return Text(f"{whole.within(_ATOM)}[{self.integers(index + 1, place, axis)}]")
        if op in ops.REDUCTIONS:
            vector, matrix = sorted(_product(expr), key=lambda each: axis in each.axes)
            left, right = self.matrix(matrix, place, axis, expr.attr), self.vector(vector, place, expr.attr)
            return Text(f"{left.code} * {right.within(_ATOM)}", _PRODUCT)
        return self._formula(expr, [self.vector(arg, place, axis) for arg in args], axis)

    def matrix(self, expr: Expr, place: Place, rows: Axis, columns: Axis) -> Text:
        place = _apart(place, rows, columns)
        if expr.op is ops.MUL and not self._find(expr, place):
            scale, factor = sorted(expr.args, key=lambda arg: columns in arg.axes)
            if rows in scale.axes and columns not in scale.axes and rows in factor.axes:
                parts = self.vector(scale, place, rows), self.matrix(factor, place, rows, columns)
                return Text(f"diag_pre_multiply({parts[0].code}, {parts[1].code})")
        stored = self._stored(expr, place)
        if stored.rank and set(stored.order[-stored.rank :]) != {rows, columns}:  # such as an array of simplexes
            stored = self._stored(apply(ops.NAMED, expr, attr=f"{stored.name}_matrix"), place)
        text = self._element(stored, place, rows, columns)
        text = text if stored.rank else f"to_matrix({text})"
        return Text(text + "'" * (stored.order.index(rows) > stored.order.index(columns)))


def _is_by_plate(expr: Expr) -> bool:
    """Whether the data alone decide it, for each member of some plates."""
    return not expr.variables and all(axis.level == Level.PLATE for axis in expr.axes)


def _apart(place: Place, *axes: Axis) -> Place:
    return {axis: index for axis, index in place.items() if axis not in axes}


def _product(expr: Expr) -> tuple[Expr, ...]:
    """The two vectors, if the reduction is their inner product."""
    pair = (
        expr.args
        if expr.op is ops.DOT
        else expr.args[0].args
        if expr.op is ops.SUM and expr.args[0].op is ops.MUL
        else ()
    )
    return pair if all(expr.attr in each.axes for each in pair) else ()


def _literal(value: float) -> Text:
    if math.isinf(value):
        return Text(f"{'positive' if value > 0 else 'negative'}_infinity()")
    return Text(notation.number(value), _SIGNED if value < 0 else _ATOM)
