"""What plain programs in Python share: their expressions, and how they take the user's data."""

import json
import keyword
import math
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np

from crossbayes.codegen.plain import notation
from crossbayes.codegen.plain.data import Column, PlainModel
from crossbayes.codegen.plain.names import OwnNames
from crossbayes.codegen.plain.notation import DENSITY, FORWARD, RANGE, SIZE, SPREAD, is_condition, is_position
from crossbayes.codegen.plain.outline import Outline
from crossbayes.codegen.plain.quantities import Quantities
from crossbayes.codegen.plain.sums import Draw, Search
from crossbayes.codegen.plain.wrapping import wrapped
from crossbayes.codegen.program import Choice, Program
from crossbayes.codegen.python_writer import PythonWriter
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, Axis, union, without
from crossbayes.ir.expr import ONE, ZERO, Expr, apply, variable_leaf, walk
from crossbayes.ir.functions import take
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
_LOOK_UP = '''\
def look_up(labels, members):
    """The position of each label among the members of its plate."""
    places = {str(member): place for place, member in enumerate(members)}
    return np.vectorize(lambda label: places[str(label)])(labels)
'''
_PADDED = '''\
def padded(rows):
    """A table of counts, with each row filled out with zeros."""
    width = max(map(len, rows))
    return np.array([[*row, *[0] * (width - len(row))] for row in rows], int)
'''


def _allows(name: str) -> bool:
    return not keyword.iskeyword(name) and name not in _IN_USE.split()


class PlainWriter(PythonWriter):
    own_helpers: ClassVar[Mapping[str, str]]
    """The source of each function that the lines may call, by its name."""
    tensor: ClassVar[str]
    """The function that makes an array of the library's own from NumPy's."""
    holds_tensors: ClassVar[bool] = False
    """Whether the data have been made so."""

    def __init__(self, spec: Spec, outline: Outline, names: Iterable[str]) -> None:
        super().__init__(Program(spec.name, (), (), ZERO, (), {}, {}))
        self.spec, self.outline = spec, outline
        self.names: OwnNames = OwnNames(names, _allows)
        self.sizes: dict[Axis, str] = {}
        self.whole: set[Expr] = set()
        """The leaves that are held as integers."""
        roots = {*outline.density_roots, *outline.result_roots}
        self._uses = Counter(arg for expr in walk(*roots) for arg in set(expr.args)) + Counter(roots)
        self._wanted = dict(outline.hints)
        self._unreported = dict(outline.reports)
        self._recurring = ZERO

    # What each framework says in its own way

    @abstractmethod
    def log_density(self, distribution: str, x: str) -> str: ...

    @abstractmethod
    def record(self, name: str, value: str, axes: Axes) -> str:
        """The call that makes a value one of the results."""

    @abstractmethod
    def categorical(self, name: str, logits: str, axes: Axes) -> str: ...

    @abstractmethod
    def path(self, name: str, forward: str, moves: str) -> str: ...

    @abstractmethod
    def uniform(self, name: str, shape: str) -> str: ...

    def site(self, site: Site) -> None:
        raise NotImplementedError("a plain program is written from an outline")

    def choice(self, choice: Choice) -> None:
        raise NotImplementedError("a plain program sums its discrete variables itself")

    # Data

    def take_data(self, model: PlainModel) -> str:
        """Write the lines that make arrays and sizes of the arguments, and give the list of those."""
        own, required, optional = self.names.own, [column.name for column in model.columns], list[str]()
        for axis in model.sizes:
            is_indexed = any(column.indexes == axis for column in model.columns)
            is_sized = self.spec.plates.get(axis) or any(axis in self._originals(x.order) for x in model.columns)
            if axis.name in model.labels and (is_indexed or not is_sized):
                required.append(axis.name)
                self.lines.append("{0} = {0} if np.ndim({0}) else np.arange({0})".format(own[axis.name]))
            elif axis.name in model.labels or not is_sized:
                (optional if is_sized or is_indexed else required).append(axis.name)
        self.lines[:0] = [f'{own[name]} = data["{name}"]' for name in required if own[name] != name]
        self.lines += [f'{own[name]} = data.get("{name}")' for name in optional if own[name] != name]
        for column in model.columns:
            self._column(column, model)
        for axis in model.sizes:
            self._size(axis, model, is_listed=axis.name in required and axis.name in model.labels)
        for axis, leaf in model.gaps.items():
            self.sizes[axis] = self.names.claim(f"n_{axis.name}")
            self.lines.append(f"{self.sizes[axis]} = int(np.isnan({own[leaf.attr]}).sum())")
        self._derive_sizes()
        arguments = [name for name in required if own[name] == name]
        arguments += [f"{name}=None" for name in optional if own[name] == name]
        return ", ".join([*arguments, *["draw_discrete=False"] * bool(self.outline.draws), "**data"])

    def _originals(self, axes: Axes) -> list[Axis]:
        derived = self.spec.derived_plates
        return [derived[axis].source if axis in derived else axis for axis in axes]

    def _column(self, column: Column, model: PlainModel) -> None:
        name = self.names.own[column.name]
        if column.is_ragged:
            value = f"padded({name})"
        elif column.indexes and column.indexes.name in model.labels:
            value = f"look_up({name}, {self.names.own[column.indexes.name]})"
        else:
            value = f"np.asarray({name}{'' if column.is_whole else ', float'})"
        if column.order != column.leaf.axes:
            value += f".transpose({', '.join(str(column.order.index(axis)) for axis in column.leaf.axes)})"
        comment = ", ".join(filter(None, [" by ".join(axis.name for axis in column.order), _indexing(column, model)]))
        self.lines.append(f"{name} = {value}" + f"  # {comment}" * bool(comment))
        self.hold(column.leaf, name, is_whole=column.is_whole)

    def _size(self, axis: Axis, model: PlainModel, *, is_listed: bool) -> None:
        if fixed := self.spec.plates.get(axis):
            self.sizes[axis] = str(fixed)
            return
        own = self.names.own
        along = [(own[x.name], self._originals(x.leaf.axes)) for x in model.columns]
        shapes = [
            f"{name}.shape[{axes.index(axis)}]" if axes[0] != axis else f"len({name})"
            for name, axes in along
            if axis in axes
        ]
        indices = [f"{own[x.name]}.max()" for x in model.columns if x.indexes == axis]
        if shapes or is_listed:
            value = shapes[0] if shapes else f"len({own[axis.name]})"
        elif indices:
            largest = indices[0] if len(indices) == 1 else f"np.max([{', '.join(indices)}])"
            value = f"int({largest} + 1 if {own[axis.name]} is None else {own[axis.name]})"
        else:
            value = f"int({own[axis.name]})"
        self.sizes[axis] = self.names.claim(f"n_{axis.name}")
        self.lines.append(f"{self.sizes[axis]} = {value}")

    def _derive_sizes(self) -> None:
        formulas = {"twin": "{0}", "sticks": "({0} - 1)", "pairs": "({0} * ({0} - 1) // 2)"}
        for axis, derived in self.spec.derived_plates.items():
            self.sizes[axis] = formulas[derived.relation].format(self.sizes[derived.source])

    def take_entries(self, quantities: Quantities, taken: Iterable[str], *, as_tensors: bool = False) -> dict[str, Any]:
        """Write the lines that read from a backend's own data, whose keys are `taken`, and give the new entries."""
        keys, added = OwnNames([], _allows, taken), dict[str, Any]()
        for leaf, value, is_whole, shared in quantities.entries:
            key, name = shared.name if shared else keys.claim(str(leaf)), self.names.claim(str(leaf))
            added |= {} if shared else {key: value}
            array = f'np.asarray(data["{key}"])'
            self.lines.append(f"{name} = {self.tensor}({array})" if as_tensors else f"{name} = {array}")
            self.hold(leaf, name, is_whole=is_whole)
        for axis, size in quantities.sizes.items():
            key, self.sizes[axis] = keys.claim(f"n_{axis.name}"), self.names.claim(f"n_{axis.name}")
            added[key] = np.array(size)
            self.lines.append(f'{self.sizes[axis]} = int(data["{key}"])')
        return added

    def hold(self, expr: Expr, name: str, *, is_whole: bool = False) -> None:
        self._stored[expr] = name
        self.whole |= {expr} if is_whole else set()

    # Statements

    @contextmanager
    def indented(self, header: str) -> Iterator[None]:
        outer, self.lines = self.lines, []
        yield
        outer += [header, *(f"    {line}".rstrip() for line in self.lines)]
        self.lines = outer

    def report(self, wanted: Iterable[Expr] | None = None) -> None:
        """Record the reports that these values use, or all that the variables so far decide."""
        nodes = walk(*(self._unreported.values() if wanted is None else wanted))
        for node in [node for node in nodes if node.variables <= self._stored.keys()]:
            for name in [name for name, report in self._unreported.items() if report is node]:
                del self._unreported[name]
                self._uses[node] = 1  # it is about to have a name
                self._wanted.pop(node, None)
                value, own = self.number(node), self.names.own[name]
                self.lines.append(f"{own} = {self.record(name, value, node.axes)}")
                if node.args and not is_condition(node):
                    self._stored[node] = own

    def draw(self, draw: Draw) -> None:
        name, own, plates = draw.leaf.attr, self.names.own[draw.leaf.attr], draw.leaf.axes
        if draw.search:
            found = self._search(draw.search)
            self.lines.append(f"{own} = {self.record(name, found, plates)}")
            self.hold(draw.leaf, own)
            return
        counts_from_zero = draw.values.op is RANGE and draw.values.args[0] is ZERO
        place = name if counts_from_zero else self.names.claim(f"{name}_index")
        if draw.logits.op is FORWARD:
            order = self._steps_first(draw.logits)
            moves = self._laid(draw.logits.args[1], (*order[:-1], *draw.logits.attr[1:]))
            forward = self._laid(notation.repeated(draw.logits, plates), order)
            index = self._moved(self.path(name, forward, moves), order[:-1], plates)
        else:
            logits = self._laid(notation.repeated(draw.logits, plates), (*plates, draw.axis))
            index = self.categorical(place, logits, plates)
            if counts_from_zero:
                self.lines.append(f"{own} = {index}")
                self.hold(draw.leaf, own, is_whole=True)
                return
        if not counts_from_zero:
            self.lines.append(f"{place} = {index}")
            self.hold(leaf := variable_leaf(place, plates), place, is_whole=True)
            index = self.text(take(draw.values, draw.axis, leaf))
        self.lines.append(f"{own} = {self.record(name, index, plates)}")
        self.hold(draw.leaf, own, is_whole=self.is_whole(draw.values))

    def _search(self, search: Search) -> str:
        """Write the loop, and give the name of what it finds."""
        names = [self.names.claim(str(state)) for state in search.states]

        def assign(values: Iterable[Expr]) -> None:
            statements = [f"{name} = {self.text(value)}" for name, value in zip(names, values, strict=True)]
            self.lines += statements

        assign(search.starts)
        self._stored |= dict(zip(search.states, names, strict=True))
        with self.indented(f"for _ in range({search.steps}):  # narrow the run of values that holds the quantile"):
            assign(search.updates)
        return names[0]

    @staticmethod
    def listing(names: list[str]) -> str:
        return json.dumps(names)

    def source(self, lines: Iterable[str], margin: str = "    ") -> str:
        return "\n".join(part for line in lines for part in wrapped(f"{margin}{line}".rstrip()))

    def helpers(self) -> str:
        text = "\n".join(self.lines)
        text += "".join(source for name, source in self.own_helpers.items() if f"{name}(" in text)  # they call others
        sources = {"look_up": _LOOK_UP, "padded": _PADDED, **self.own_helpers}
        own = (f"{source}\n\n" for name, source in sources.items() if re.search(rf"(?<![\w.]){name}\(", text))
        return super().helpers() + "".join(own)

    # Expressions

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


def raw_data(model: PlainModel) -> str:
    """JSON, as `fit` reads it."""
    labels = {name: _as_given(members) for name, members in model.labels.items()}
    entries: dict[str, Any] = {
        axis.name: labels.get(axis.name, size) for axis, size in model.sizes.items() if axis in model.spec.plates
    }
    for column in model.columns:
        value = model.values[column.name]
        if column.indexes and column.indexes.name in labels:
            value = np.take(labels[column.indexes.name], value)
        entries[column.name] = [row[row > 0].tolist() for row in value] if column.is_ragged else value.tolist()
    return "{\n" + ",\n".join(f'"{name}": {json.dumps(value)}' for name, value in entries.items()) + "\n}\n"


def _after(number: Expr) -> Expr:
    return number.args[0] if number.op is ops.SUB and number.args[1] is ONE else number + 1


def _as_given(labels: Iterable[str]) -> list[str] | list[int]:
    labels = list(labels)
    is_numbered = all(re.fullmatch("0|[1-9][0-9]{0,14}", label) for label in labels)
    return list(map(int, labels)) if is_numbered else labels


def _indexing(column: Column, model: PlainModel) -> str:
    if not column.indexes:
        return ""
    return f"which {column.indexes.name}" + ", counting from 0" * (column.indexes.name not in model.labels)


def without_main(script: str) -> str:
    """A backend's own script, up to the part that runs it."""
    return script.rpartition('if __name__ == "__main__":')[0]


def new_helpers(helpers: str, script: str) -> str:
    """Those of some functions that the script does not define already."""
    sources = filter(None, helpers.split("\n\n\n"))
    return "".join(f"{source}\n\n\n" for source in sources if f"\n{source.partition('(')[0]}(" not in script)
