"""Expressions over named axes: the one form that specs, passes and backends share.

An expression is immutable and interned, so equal expressions are the same object. Operands line up by the
names of their axes, and an array always holds its axes in sorted order.
"""

import hashlib
import operator
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from enum import IntEnum
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeAlias
from weakref import WeakValueDictionary

from crossbayes.errors import SpecError

if TYPE_CHECKING:
    from crossbayes.language.builder import Plate


class Level(IntEnum):
    """What an axis ranges over. The first two are batches, which a spec never sees."""

    GRID = 0
    POINT = 1
    PLATE = 2
    INNER = 3


class Axis(NamedTuple):
    level: Level
    order: int
    name: str
    extent: str = ""
    """For an axis that a pass makes: a digest of the expressions that decide what it ranges over."""

    def __repr__(self) -> str:
        return f"Axis(level={self.level!r}, order={self.order}, name={self.name!r})"


Axes: TypeAlias = tuple[Axis, ...]
Operand: TypeAlias = "Expr | float"

DRAW = Axis(Level.POINT, 0, "draw")
REDUCTIONS = frozenset({"sum", "max", "logsumexp", "dot"})
SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "lt": "<", "le": "<=", "eq": "=="}


def union(*groups: Iterable[Axis]) -> Axes:
    return tuple(sorted({axis for group in groups for axis in group}))


def without(axes: Axes, *dropped: Axis) -> Axes:
    return tuple(axis for axis in axes if axis not in dropped)


def _binary(op: str, *, reflected: bool = False) -> Callable[["Expr", Operand], "Expr"]:
    return lambda self, other: apply(op, other, self) if reflected else apply(op, self, other)


class Expr:
    """A value in a model. Combine these with arithmetic, comparisons, indexing and `crossbayes.math`."""

    __slots__ = ("__weakref__", "args", "attr", "axes", "kernel", "leaves", "op", "variables")
    __array_ufunc__ = None  # makes NumPy scalars defer to the reflected operators

    op: str
    args: tuple["Expr", ...]
    attr: Any
    axes: Axes
    leaves: frozenset["Expr"]
    """The inputs and variables that the value depends on."""
    variables: frozenset["Expr"]
    kernel: Callable[..., Any] | None
    """The NumPy function of the arguments, which the evaluator prepares on first use."""

    __add__, __radd__ = _binary("add"), _binary("add", reflected=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", reflected=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", reflected=True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", reflected=True)
    __lt__, __gt__ = _binary("lt"), _binary("lt", reflected=True)
    __le__, __ge__ = _binary("le"), _binary("le", reflected=True)
    __and__ = __mul__
    __hash__ = object.__hash__

    def __eq__(self, other: Operand) -> "Expr":  # type: ignore[override]
        return apply("eq", self, other)

    def __ne__(self, other: Operand) -> "Expr":  # type: ignore[override]
        return ~(self == other)

    def __or__(self, other: "Expr") -> "Expr":
        return self + other > 0

    def __invert__(self) -> "Expr":
        return 1 - self

    def __neg__(self) -> "Expr":
        return apply("neg", self)

    def __pos__(self) -> "Expr":
        return self

    def __abs__(self) -> "Expr":
        return apply("abs", self)

    def __getitem__(self, index: "Expr | int | Mapping[Plate, Expr | int]") -> "Expr":
        """Pick a member, counting from 0: `x[i]`, or `x[{plate: i}]` where x is in several plates."""
        if not self.axes:
            raise SpecError(f"{self} is a single number, so it cannot be indexed")
        if not isinstance(index, Mapping):
            if len(self.axes) > 1 or isinstance(index, tuple | slice):
                raise SpecError(f"index {self} by one plate at a time, as in x[{{{self.axes[0].name}: i}}]")
            return take(self, self.axes[0], as_expr(index))
        picked = self
        for plate, member in index.items():
            if getattr(plate, "axis", None) not in self.axes:
                raise SpecError(f"{self} can be indexed only by the plates {', '.join(a.name for a in self.axes)}")
            picked = take(picked, plate.axis, as_expr(member))
        return picked

    def __bool__(self) -> NoReturn:
        raise SpecError(f"{self} has no value yet, so Python cannot branch on it; use where(condition, a, b)")

    def __iter__(self) -> NoReturn:
        raise SpecError(f"{self} cannot be looped over; use a plate, or total(value, plate)")

    def __float__(self) -> NoReturn:
        raise SpecError(f"{self} has no value yet; use the functions in crossbayes.math, not those of math or NumPy")

    def __reduce__(self) -> tuple[Any, ...]:
        return node, (self.op, self.args, self.attr, self.axes)

    def __repr__(self) -> str:
        return _describe(self, depth=4)


_interned: "WeakValueDictionary[Hashable, Expr]" = WeakValueDictionary()
_interning = threading.Lock()


def node(op: str, args: tuple[Expr, ...], attr: Hashable, axes: Axes) -> Expr:
    key = (op, tuple(map(id, args)), attr, axes)
    with _interning:
        expr = _interned.get(key)
        if expr is None:
            expr = _interned[key] = Expr()
            expr.op, expr.args, expr.attr, expr.axes, expr.kernel = op, args, attr, axes, None
            own = [expr] if op in ("input", "variable") else []
            expr.leaves = frozenset(own).union(*(arg.leaves for arg in args))
            expr.variables = frozenset(leaf for leaf in expr.leaves if leaf.op == "variable")
    return expr


def as_expr(value: Operand) -> Expr:
    if isinstance(value, Expr):
        return value
    if not isinstance(value, Real) or value != value:
        raise SpecError(f"expected a number or a model value, not {value!r}; pass arrays in through m.data(...)")
    return node("const", (), float(value), ())


ZERO, ONE = as_expr(0), as_expr(1)


def input_leaf(name: str, axes: Iterable[Axis] = ()) -> Expr:
    """A value that is known before inference starts."""
    return node("input", (), name, union(axes))


def variable_leaf(name: str, axes: Iterable[Axis] = ()) -> Expr:
    """A value that inference varies."""
    return node("variable", (), name, union(axes))


def by_draw(variable: Expr) -> Expr:
    """Stands for many values of a variable at once."""
    return variable_leaf(variable.attr, [DRAW, *variable.axes])


def position(plate: Axis) -> Expr:
    """0, 1, 2, ... along a plate."""
    return input_leaf(plate.name, [plate])


_FOLDS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "neg": operator.neg}


def apply(op: str, *operands: Operand) -> Expr:
    """An elementwise operation, less any step that does nothing or loses digits."""
    args = tuple(map(as_expr, operands))
    first, last = args[0], args[-1]
    if op in _FOLDS and all(arg.op == "const" for arg in args):
        return as_expr(_FOLDS[op](*(arg.attr for arg in args)))  # type: ignore[operator]
    if (op in ("add", "sub") and last is ZERO) or (op in ("mul", "div") and last is ONE):
        return first
    if (op == "add" and first is ZERO) or (op == "mul" and first is ONE):
        return last
    if op == "sub" and first is ZERO:
        return -last
    if op == "add" and last.op == "neg":
        return first - last.args[0]
    if (op, first.op) in (("neg", "neg"), ("log", "exp")):
        return first.args[0]
    if (op, first.op) == ("log", "sigmoid"):
        return -apply("softplus", -first.args[0])
    if (op, first.op) == ("log1p", "neg") and first.args[0].op == "sigmoid":
        return -apply("softplus", first.args[0].args[0])
    return node(op, args, None, union(*(arg.axes for arg in args)))


def reduce(op: str, axis: Axis, *args: Expr) -> Expr:
    """One of `REDUCTIONS` along an axis that every argument has. `dot` sums the product of two."""
    return node(op, args, axis, without(union(*(arg.axes for arg in args)), axis))


def take(values: Expr, axis: Axis, index: Expr) -> Expr:
    if axis not in values.axes:
        return values
    return node("take", (values, index), axis, union(without(values.axes, axis), index.axes))


def scatter(values: Expr, index: Expr, like: Expr) -> Expr:
    """Add up `values` by `index`, onto the one axis of `like`. The transpose of `take`."""
    (source,), (target,) = index.axes, like.axes
    return node("scatter", (values, index, like), None, union(without(values.axes, source), [target]))


def spread(values: Expr, axes: Iterable[Axis]) -> Expr:
    """Repeat along those plates that `values` lacks."""
    for axis in axes:
        if axis not in values.axes:
            values = values * (position(axis) >= 0)
    return values


def derived(function: Callable[..., Any], axes: Iterable[Axis], *args: Expr) -> Expr:
    """An array that NumPy works out from the data, and whose shape may size new axes.

    Each argument reaches `function` with one more leading dimension, over the fits that are bound together.
    The result must serve them all.
    """
    return node("derived", args, function, union(axes))


def named(name: str, values: Expr) -> Expr:
    """Give generated code a name for this value."""
    return node("named", (values,), name, values.axes)


def walk(*roots: Expr, descend: Callable[[Expr], object] = lambda _: True) -> Iterator[Expr]:
    """Each distinct node once, arguments first. The arguments of a node are skipped unless `descend` holds of it."""
    seen: set[Expr] = set()
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        expr, is_ready = pending.pop()
        if is_ready:
            yield expr
        elif expr not in seen:
            seen.add(expr)
            pending.append((expr, True))
            if descend(expr):
                pending += [(arg, False) for arg in reversed(expr.args)]


def axis_over(level: Level, order: int, name: str, *sources: Expr) -> Axis:
    """An axis whose members the `sources` decide. It is another such axis only if they are the same expressions."""
    places: dict[Expr, int] = {}
    structure = []
    for expr in walk(*sources):
        places[expr] = len(places)
        attr = tuple(expr.attr) if isinstance(expr.attr, Axis) else getattr(expr.attr, "__qualname__", expr.attr)
        structure.append((expr.op, attr, [tuple(axis) for axis in expr.axes], [places[arg] for arg in expr.args]))
    description = repr((structure, [places[source] for source in sources]))
    return Axis(level, order, name, hashlib.sha256(description.encode()).hexdigest())


def _describe(expr: Expr, depth: int) -> str:
    if expr.op == "const":
        return f"{expr.attr:.12g}"
    if expr.op in ("input", "variable", "named"):
        return str(expr.attr)
    if depth == 0:
        return "..."
    parts = [_describe(arg, depth - 1) for arg in expr.args]
    if expr.op in SYMBOLS:
        left, right = (f"({part})" if arg.op in SYMBOLS else part for part, arg in zip(parts, expr.args, strict=True))
        return f"{left} {SYMBOLS[expr.op]} {right}"
    if expr.op == "take":
        return f"{parts[0]}[{parts[1]}]"
    return f"{expr.attr.__name__ if expr.op == 'derived' else expr.op}({', '.join(parts)})"
