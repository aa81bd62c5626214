"""The operations that only written programs use. They are never evaluated, so they stay out of the table."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from crossbayes.ir import kernels, ops
from crossbayes.ir.axes import Axes, Axis, union, without
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import ONE, ZERO, Expr, apply, as_expr, node, position, walk
from crossbayes.ir.functions import largest, named, softplus, where, whole_numbers
from crossbayes.ir.graph import rewrite
from crossbayes.ir.recursion import RECUR, Output


@dataclass(frozen=True, eq=False, repr=False)
class _Notation(ops.Operation):
    def __post_init__(self) -> None:
        """It is not registered."""


class Law(NamedTuple):
    """A family that the framework has, under its key in the writer's table."""

    family: str
    roles: tuple[str, ...]
    """`x` for the variate, and then the names of the parameters."""
    cores: tuple[Axes, ...]
    """For each of those, the axes along which it is one vector or matrix."""


class Chain(NamedTuple):
    """The axes of a Markov chain: its steps, and its states at the step before and at this one."""

    along: Axis
    before: Axis
    now: Axis


DENSITY = _Notation(
    "density",
    kernels.unbound,
    axes=lambda law, *axes: without(union(*axes), *union(*law.cores)),
    mixes=lambda law: union(*law.cores),
)
"""The log density of a `Law`."""
FORWARD = _Notation(
    "forward",
    kernels.unbound,
    axes=lambda chain, *axes: without(union(*axes, [chain.along]), chain.before),
    mixes=lambda chain: (chain.along, chain.now),
)
"""log P(the data so far, the state now), from the log probabilities of the start, of each move, and of the data."""
SIZE = _Notation("size", kernels.unbound, type=lambda: ops.Type.WHOLE)
RANGE = _Notation("range", kernels.unbound, axes=lambda axis, *_: (axis,), mixes=lambda _: ())
"""The whole numbers from one to another, along a new axis."""
SPREAD = _Notation("spread", kernels.unbound, axes=lambda axis, axes: union(axes, [axis]), mixes=lambda _: ())
"""The same value for each member of an axis."""
UNIFORM = _Notation("uniform", kernels.unbound, axes=lambda attr, _: attr[1], mixes=lambda attr: attr[1][-1:])
"""Random numbers, with a name and axes. Its argument is any variable, so that it is not taken for data."""
IS_MISSING = _Notation("is_missing", kernels.unbound, type=lambda _: ops.Type.TRUTH)
NORMAL_CDF = _Notation("normal_cdf", kernels.unbound)
LOG_NORMAL_CDF = _Notation("log_normal_cdf", kernels.unbound)
LOG_SIGMOID = _Notation("log_sigmoid", kernels.unbound)
MAXIMUM, MINIMUM = _Notation("maximum", kernels.unbound), _Notation("minimum", kernels.unbound)
TO_INTEGER = _Notation("to_integer", kernels.unbound)

COMPARISONS = (ops.LT, ops.LE, ops.EQ)
_KEEP_WHOLE = (
    ops.ADD,
    ops.SUB,
    ops.MUL,
    ops.NEG,
    ops.ABS,
    ops.SUM,
    ops.MAX,
    ops.NAMED,
    ops.TAKE,
    ops.WHERE,
    SPREAD,
    MAXIMUM,
    MINIMUM,
)
_ENDLESS = as_expr(math.inf)
_NOUNS = {
    **dict.fromkeys([ops.ADD, ops.SUB], "terms"),
    **dict.fromkeys([ops.SUM, ops.DOT], "total"),
    ops.MUL: "product",
    ops.DIV: "ratio",
    ops.WHERE: "chosen",
    MAXIMUM: "greater",
    MINIMUM: "lesser",
    FORWARD: "forward",
    ops.LOGSUMEXP: "log_total",
    ops.CUMSUM: "running_total",
    ops.CHOLESKY: "factor",
    ops.SOLVE: "solution",
    RECUR: "state",
}


def size(axis: Axis) -> Expr:
    return node(SIZE, (), axis, ())


def repeated(values: Expr, axes: Iterable[Axis]) -> Expr:
    for axis in without(tuple(axes), *values.axes):
        values = apply(SPREAD, values, attr=axis)
    return values


def unrepeated(values: Expr) -> Expr:
    while values.op is SPREAD:
        values = values.args[0]
    return values


def is_position(expr: Expr) -> bool:
    return expr.op is ops.INPUT and len(expr.axes) == 1 and expr is position(expr.axes[0])


def is_condition(expr: Expr) -> bool:
    """Whether it is a comparison, or several that must all hold."""
    parts = walk(expr, descend=lambda part: part.op is ops.MUL)
    return all(part.op in (ops.MUL, IS_MISSING, *COMPARISONS) for part in parts)


def history(recursion: Expr, state: int) -> Expr:
    """That of another state of the same recursion."""
    scope = recursion.attr.scope
    return node(RECUR, recursion.args, Output(scope, state), union(scope.states[state].axes, [scope.axis]))


def number(value: float) -> str:
    return str(int(value)) if value.is_integer() and abs(value) < 2**31 else repr(value).replace("e+", "e")


def noun(expr: Expr) -> str:
    """What to call a value that has no name in the spec."""
    if expr.op is UNIFORM:
        return f"{expr.attr[0]}_uniform"
    if len(expr.args) == 1 and expr.args[0].op in (ops.VARIABLE, ops.INPUT):
        return f"{expr.op}_{expr.args[0]}"
    if any(part.op is DENSITY for part in walk(expr, descend=lambda part: part.op in (ops.ADD, ops.SUB, ops.WHERE))):
        return "lp"
    return "condition" if is_condition(expr) else _NOUNS.get(expr.op, "values")


def may_overflow(expr: Expr) -> bool:
    """Whether it is a product that 32 bits may not hold, were its operands integers."""
    if expr.op is not ops.MUL or any(arg.type is ops.Type.TRUTH for arg in expr.args):
        return False
    is_scaled = any(arg.op is ops.CONST and abs(arg.attr) < 100 for arg in expr.args)
    return not is_scaled or any(leaf.op is ops.INPUT and not is_position(leaf) for leaf in expr.leaves)


def whole_operands(expr: Expr) -> tuple[Expr, ...] | None:
    """The operands that make the result an integer if they all are. None if it is held as a real number anyway."""
    if expr.op in (*COMPARISONS, IS_MISSING, SIZE, RANGE, TO_INTEGER) or is_position(expr):
        return ()
    if expr.op is ops.CONST:
        return () if expr.attr.is_integer() and abs(expr.attr) < 2**31 else None
    if expr.op not in _KEEP_WHOLE or may_overflow(expr):
        return None
    return expr.args[1:] if expr.op is ops.WHERE else expr.args[:1] if expr.op is ops.TAKE else expr.args


def tidy(expr: Expr) -> Expr:
    """The same value, with the compiler's idioms put back into the terms that they stand for."""
    return rewrite(expr, lambda each: repeated(_tidied(each), each.axes))


def _tidied(expr: Expr) -> Expr:
    if not expr.args:
        return expr
    op, first, last = expr.op, expr.args[0], expr.args[-1]
    if op.function and op is not ops.NAMED and all(arg.op is ops.CONST for arg in expr.args):
        value = float(Evaluator({})(expr))
        is_short = op in COMPARISONS or op is ops.WHERE or len(repr(value)) < 12
        return as_expr(value) if is_short and value == value else expr
    if op is ops.DERIVED and expr.attr is whole_numbers:
        return _range(expr.axes[0], first, last)
    if op is ops.LE and first is ZERO and is_position(last):
        return ONE
    if op is ops.LE and ((first is _ENDLESS and last.op is ops.INPUT) or (last is -_ENDLESS and first.op is ops.INPUT)):
        return ZERO  # data are finite
    choice = first.args[0] if first.op is ops.NEG else first
    if op is ops.SOFTPLUS and choice.op is ops.WHERE and choice.args[1].op is ops.CONST:  # a CDF beyond the support
        branches = (softplus(-x if first.op is ops.NEG else x) for x in choice.args[1:])
        return -where(choice.args[0], *(tidy(-x) for x in branches))
    if op is ops.WHERE and first.op is ops.CONST:
        return expr.args[1] if first.attr else last
    if op is ops.WHERE and expr.args[1] is last:
        return last
    if op is ops.WHERE and first.op is ops.LT and set(first.args) == set(expr.args[1:]):
        return apply(MINIMUM if first.args[0] is expr.args[1] else MAXIMUM, *expr.args[1:])
    if op is ops.SUM and first.op is SPREAD and expr.attr not in unrepeated(first).axes:
        return unrepeated(first) * size(expr.attr)
    if op.function and op is not ops.NAMED and any(arg.op is SPREAD for arg in expr.args):
        return _tidied(expr.with_args(map(unrepeated, expr.args)))
    if op is ops.SIGMOID and first.op is ops.NORMAL_LOG_ODDS:
        return apply(NORMAL_CDF, *first.args)
    if op is ops.SOFTPLUS and first.op is ops.NORMAL_LOG_ODDS:
        return -apply(LOG_NORMAL_CDF, -first.args[0])
    if op is ops.SOFTPLUS and first.op is ops.NEG:
        (odds,) = first.args
        return -(apply(LOG_NORMAL_CDF, *odds.args) if odds.op is ops.NORMAL_LOG_ODDS else apply(LOG_SIGMOID, odds))
    if op is ops.SUB and last.op is ops.NEG:
        return first + last.args[0]
    if op is ops.ADD and first.op is ops.NEG:
        return last - first.args[0]
    return expr


def _range(axis: Axis, low: Expr, high: Expr) -> Expr:
    """From the least `low` to the greatest `high`."""
    stem = axis.name.rpartition("_")[0] or axis.name
    low = named(f"{stem}_least", -largest(-low)) if low.axes else low
    high = named(f"{stem}_most", largest(high)) if high.axes else high
    return apply(RANGE, low, high, attr=axis)
