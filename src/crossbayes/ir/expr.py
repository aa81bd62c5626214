"""Expressions. Each is immutable and interned, so equal expressions are the same object."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any, NoReturn, TypeAlias
from weakref import WeakValueDictionary

from crossbayes.errors import SpecError
from crossbayes.ir import ops
from crossbayes.ir.axes import DRAW, Axes, Axis, union
from crossbayes.ir.kernels import Kernel, Signature
from crossbayes.ir.ops import Operation, Type

Operand: TypeAlias = "Expr | float"


def _binary(op: Operation, *, reflected: bool = False) -> Callable[["Expr", Operand], "Expr"]:
    return lambda self, other: apply(op, other, self) if reflected else apply(op, self, other)


def apply(op: Operation, *operands: Operand, attr: Hashable = None) -> "Expr":
    """An operation on some operands, less any step that does nothing or loses digits."""
    args = tuple(map(as_expr, operands))
    first, last = args[0], args[-1]
    if op in (ops.ADD, ops.SUB, ops.MUL, ops.NEG) and first.op is last.op is ops.CONST and op.function:
        return as_expr(float(op.function(*(arg.attr for arg in args))))
    if (op in (ops.ADD, ops.SUB) and last is ZERO) or (op in (ops.MUL, ops.DIV) and last is ONE):
        return first
    if (op is ops.ADD and first is ZERO) or (op is ops.MUL and first is ONE):
        return last
    if op is ops.SUB and first is ZERO:
        return -last
    if op is ops.ADD and last.op is ops.NEG:
        return first - last.args[0]
    if (op, first.op) in ((ops.NEG, ops.NEG), (ops.LOG, ops.EXP)):
        return first.args[0]
    if op is ops.LOG and first.op is ops.SIGMOID:
        return -apply(ops.SOFTPLUS, -first.args[0])
    if op is ops.LOG1P and first.op is ops.NEG and first.args[0].op is ops.SIGMOID:
        return -apply(ops.SOFTPLUS, first.args[0].args[0])
    if op is ops.TAKE and attr not in first.axes:
        return first
    return node(op, args, attr, op.axes(attr, *(arg.axes for arg in args)))


class Expr:
    """A value in a model. Combine these with arithmetic, comparisons, indexing and `crossbayes.math`."""

    __slots__ = ("__weakref__", "_kernel", "args", "attr", "axes", "leaves", "op", "type", "variables")
    __array_ufunc__ = None  # makes NumPy scalars defer to the reflected operators

    op: Operation
    args: tuple["Expr", ...]
    attr: Any
    """What the operation needs beside its arguments: a number, a name or an axis."""
    axes: Axes
    type: Type
    leaves: frozenset["Expr"]
    """The inputs and variables that the value depends on."""
    variables: frozenset["Expr"]
    _kernel: Kernel | None

    apply = staticmethod(apply)
    __add__, __radd__ = _binary(ops.ADD), _binary(ops.ADD, reflected=True)
    __sub__, __rsub__ = _binary(ops.SUB), _binary(ops.SUB, reflected=True)
    __mul__, __rmul__ = _binary(ops.MUL), _binary(ops.MUL, reflected=True)
    __truediv__, __rtruediv__ = _binary(ops.DIV), _binary(ops.DIV, reflected=True)
    __pow__, __rpow__ = _binary(ops.POW), _binary(ops.POW, reflected=True)
    __lt__, __gt__ = _binary(ops.LT), _binary(ops.LT, reflected=True)
    __le__, __ge__ = _binary(ops.LE), _binary(ops.LE, reflected=True)
    __and__ = __mul__
    __hash__ = object.__hash__

    @property
    def kernel(self) -> Kernel:
        """The NumPy function from the values of `args` to this value."""
        if self._kernel is None:
            self._kernel = self.op.kernel(Signature(self.attr, [arg.axes for arg in self.args], self.axes))
        return self._kernel

    @property
    def mixes(self) -> Axes:
        """The axes along which this operation combines or reorders members."""
        return self.op.mixes(self.attr)

    def with_args(self, args: Iterable["Expr"]) -> "Expr":
        """The same operation on other arguments."""
        args = tuple(args)
        if all(new is old for new, old in zip(args, self.args, strict=True)):
            return self
        if self.op is ops.DERIVED:
            return node(self.op, args, self.attr, self.axes)
        rebuilt: Expr = self.op.rebuild(self, args) if self.op.rebuild else apply(self.op, *args, attr=self.attr)
        return rebuilt

    def __eq__(self, other: Operand) -> "Expr":  # type: ignore[override]
        return apply(ops.EQ, self, other)

    def __ne__(self, other: Operand) -> "Expr":  # type: ignore[override]
        return ~(self == other)

    def __or__(self, other: "Expr") -> "Expr":
        return self + other > 0

    def __invert__(self) -> "Expr":
        return 1 - self

    def __neg__(self) -> "Expr":
        return apply(ops.NEG, self)

    def __pos__(self) -> "Expr":
        return self

    def __abs__(self) -> "Expr":
        return apply(ops.ABS, self)

    def __getitem__(self, index: "Expr | int | Mapping[Any, Expr | int]") -> "Expr":
        """Pick a member, counting from 0: `x[i]`, or `x[{plate: i}]` where x is in several plates."""
        if not self.axes:
            raise SpecError(f"{self} is a single number, so it cannot be indexed")
        if not isinstance(index, Mapping):
            if len(self.axes) > 1 or isinstance(index, tuple | slice):
                raise SpecError(f"index {self} by one plate at a time, as in x[{{{self.axes[0].name}: i}}]")
            return apply(ops.TAKE, self, index, attr=self.axes[0])
        picked = self
        for plate, member in index.items():
            if getattr(plate, "axis", None) not in self.axes:
                raise SpecError(f"{self} can be indexed only by the plates {', '.join(a.name for a in self.axes)}")
            picked = apply(ops.TAKE, picked, member, attr=plate.axis)
        return picked

    def __bool__(self) -> NoReturn:
        raise SpecError(f"{self} has no value yet, so Python cannot branch on it; use where(condition, a, b)")

    def __iter__(self) -> NoReturn:
        raise SpecError(f"{self} cannot be looped over; use a plate, or total(value, plate)")

    def __float__(self) -> NoReturn:
        raise SpecError(f"{self} has no value yet; use the functions in crossbayes.math, not those of math or NumPy")

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_listing, (listing(self),)  # pickle would recurse through the arguments

    def __repr__(self) -> str:
        return _describe(self, depth=4)


_interned: "WeakValueDictionary[Hashable, Expr]" = WeakValueDictionary()
_interning = threading.Lock()


def node(op: Operation, args: tuple[Expr, ...], attr: Hashable, axes: Axes) -> Expr:
    key = (op, tuple(map(id, args)), attr, axes)
    with _interning:
        expr = _interned.get(key)
        if expr is None:
            expr = _interned[key] = Expr()
            expr.op, expr.args, expr.attr, expr.axes, expr._kernel = op, args, attr, axes, None
            is_whole = isinstance(attr, float) and attr.is_integer()
            expr.type = Type.WHOLE if is_whole else op.type(*(arg.type for arg in args))
            own = [expr] if op in (ops.INPUT, ops.VARIABLE) else []
            expr.leaves = frozenset(own).union(*(arg.leaves for arg in args))
            expr.variables = frozenset(leaf for leaf in expr.leaves if leaf.op is ops.VARIABLE)
    return expr


def as_expr(value: Operand) -> Expr:
    if isinstance(value, Expr):
        return value
    if not isinstance(value, Real) or value != value:
        raise SpecError(f"expected a number or a model value, not {value!r}; pass arrays in through m.data(...)")
    return node(ops.CONST, (), float(value), ())


ZERO, ONE = as_expr(0), as_expr(1)


def input_leaf(name: str, axes: Iterable[Axis] = ()) -> Expr:
    """A value that is known before inference starts."""
    return node(ops.INPUT, (), name, union(axes))


def variable_leaf(name: str, axes: Iterable[Axis] = ()) -> Expr:
    """A value that inference varies."""
    return node(ops.VARIABLE, (), name, union(axes))


def by_draw(variable: Expr) -> Expr:
    """Stands for many values of a variable at once."""
    return variable_leaf(variable.attr, [DRAW, *variable.axes])


def position(plate: Axis) -> Expr:
    """0, 1, 2, ... along a plate."""
    return input_leaf(plate.name, [plate])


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


_Listing: TypeAlias = list[tuple[Operation, list[int], Any, Axes]]


def listing(root: Expr) -> _Listing:
    """The nodes in the order of `walk`, with each argument given by its place in the list."""
    places = {expr: place for place, expr in enumerate(walk(root))}
    return [(expr.op, [places[arg] for arg in expr.args], expr.attr, expr.axes) for expr in places]


def _from_listing(nodes: _Listing) -> Expr:
    built: list[Expr] = []
    for op, places, attr, axes in nodes:
        built.append(node(op, tuple(built[place] for place in places), attr, axes))
    return built[-1]


def _describe(expr: Expr, depth: int) -> str:
    """Journals hold a digest of this text, so a change to it is a change to their format."""
    if expr.op is ops.CONST:
        return f"{expr.attr:.12g}"
    if expr.op in (ops.INPUT, ops.VARIABLE, ops.NAMED):
        return str(expr.attr)
    if depth == 0:
        return "..."
    parts = [_describe(arg, depth - 1) for arg in expr.args]
    if expr.op.symbol:
        left, right = (f"({part})" if arg.op.symbol else part for part, arg in zip(parts, expr.args, strict=True))
        return f"{left} {expr.op.symbol} {right}"
    if expr.op is ops.TAKE:
        return f"{parts[0]}[{parts[1]}]"
    name = expr.attr.__name__ if expr.op is ops.DERIVED else getattr(expr.attr, "label", expr.op.name)
    return f"{name}({', '.join(parts)})"
