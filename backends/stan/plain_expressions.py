"""The expressions of a plain Stan program: vectorised along one axis where Stan can be, or else single numbers."""

import math
from abc import abstractmethod

from crossbayes.backends.stan.plain_statements import (
    ATOM,
    BOTH,
    CHOICE,
    COMPARISON,
    EITHER,
    PRODUCT,
    SIGNED,
    SUM,
    WHOLE_ARRAYS,
    Index,
    Place,
    Statements,
    Stored,
    Text,
    is_by_plate,
)
from crossbayes.backends.stan.plain_vocabulary import COUNT_FAMILIES, FAMILIES, FROM_ONE, FUNCTIONS, HELPERS
from crossbayes.codegen.plain import notation
from crossbayes.codegen.plain.notation import COMPARISONS, DENSITY, FORWARD, RANGE, SIZE, SPREAD, is_position
from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.axes import Axis
from crossbayes.ir.expr import Expr, apply, position, walk

_ARITHMETIC = {ops.ADD: SUM, ops.SUB: SUM, ops.MUL: PRODUCT, ops.DIV: PRODUCT}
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


class Expressions(Statements):
    @abstractmethod
    def _stored(self, expr: Expr, place: Place) -> Stored: ...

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
        if expr.op in WHOLE_ARRAYS or (wants_name and not (self._inline and expr.variables)):
            return Text(self._element(self._stored(expr, place), place))
        return self._scalar(expr, place)

    def integer(self, expr: Expr, place: Place) -> Text:
        text = self.scalar(expr, place)
        if self.is_whole(expr):
            return text
        if is_by_plate(expr):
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
        return Index(self.integer(expr, place).within(SUM), 1)

    def _scalar(self, expr: Expr, place: Place) -> Text:
        op, args = expr.op, expr.args
        if op is ops.CONST:
            return _literal(expr.attr)
        if op is SIZE:
            return Text(self.size(expr.attr), ATOM if self.size(expr.attr).isidentifier() else SUM)
        if op is RANGE and place[expr.attr].value:
            return Text(place[expr.attr].value)
        if op is RANGE and args[0].op is not ops.CONST:
            return Text(f"{place[expr.attr].plus(-1)} + {self.integer(args[0], {}).within(PRODUCT)}", SUM)
        if op is RANGE or is_position(expr):
            index = place[expr.axes[0]].plus(int(args[0].attr) - 1 if args else -1)
            return Text(str(index), ATOM if str(index).isalnum() else SUM)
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
                else Text(f"1.0 * {operands[0].within(PRODUCT)}", PRODUCT)
            )
        return self._formula(expr, operands)

    def _condition(self, expr: Expr, place: Place) -> Text:
        if expr.op is ops.MUL:
            return Text(" && ".join(self.scalar(arg, place).within(BOTH) for arg in expr.args), BOTH)
        left, right = (self.scalar(arg, place).within(SUM) for arg in expr.args)
        if all(is_position(arg) or (arg.op is ops.CONST and self.is_whole(arg)) for arg in expr.args):
            left, right = (str(self._index(arg, place)) for arg in expr.args)
        if expr.args[0].op is ops.CONST or expr.args[1].op is RANGE:
            return Text(f"{right} {expr.op.symbol.replace('<', '>')} {left}", COMPARISON)
        return Text(f"{left} {expr.op.symbol} {right}", COMPARISON)

    def _choice(self, expr: Expr, place: Place) -> Text:
        """Stan works out only the branch that it takes, so a guard inside that branch has nothing left to do."""
        condition, if_true, if_false = expr.args
        key, outer = (condition, *(place[axis] for axis in condition.axes)), self._assumed
        if key in outer:
            return self.scalar(if_true if outer[key] else if_false, place)
        test = self.scalar(condition, place)
        test = test if self.is_whole(condition) else Text(f"{test.within(SUM)} != 0", COMPARISON)
        self._assumed = outer | {key: True}
        first = self.scalar(if_true, place)
        self._assumed = outer | {key: False}
        second = self.scalar(if_false, place)
        self._assumed = outer
        return Text(f"{test.within(EITHER)} ? {first.within(EITHER)} : {second.code}", CHOICE)

    def _formula(self, expr: Expr, operands: list[Text], along: Axis | None = None) -> Text:
        op, (first, *_), last = expr.op, operands, operands[-1]
        self.operations.add(op)
        if op is ops.NEG:
            return Text(f"-{first.within(ATOM)}", SIGNED)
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
        is_ready = axis not in expr.axes or not expr.args or not expr.variables or expr.op in WHOLE_ARRAYS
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
            return Text(f"{whole.within(ATOM)}[{self.integers(index + 1, place, axis)}]")
        if op in ops.REDUCTIONS:
            vector, matrix = sorted(_product(expr), key=lambda each: axis in each.axes)
            left, right = self.matrix(matrix, place, axis, expr.attr), self.vector(vector, place, expr.attr)
            return Text(f"{left.code} * {right.within(ATOM)}", PRODUCT)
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
    return Text(notation.number(value), SIGNED if value < 0 else ATOM)
