"""The table of operations. To add one, give it an entry here, and a line in each backend's table of functions.

An operation is called to apply it, as in `EXP(x)` or `SUM(x, attr=axis)`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special as scipy_special

from crossbayes.ir import bounds, kernels, matrices, special
from crossbayes.ir.axes import Axes, Axis, union, without
from crossbayes.ir.bounds import increasing, increasing_from
from crossbayes.ir.kernels import Kernel, Signature

Value = Any
"""An `Expr`, which is built on this module."""

BY_NAME: dict[str, "Operation"] = {}


class Type(IntEnum):
    """Each type is a subset of the next. All are held in doubles."""

    TRUTH = 0
    WHOLE = 1
    REAL = 2


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    kernel: Callable[[Signature], Kernel]
    """Makes the NumPy function of the arguments, for the axes that they have."""
    derivative: Callable[[Value, Sequence[Value | None]], Value] | None = None
    """How fast a node changes, from how fast each argument does. The rate of a constant argument is None."""
    interval: bounds.Rule = bounds.unknown
    """Bounds on the result, from bounds on the arguments."""
    axes: Callable[..., Axes] = lambda attr, *axes: union(*axes)
    """Of the result, from the node's attribute and the axes of each argument."""
    type: Callable[..., Type] = lambda *types: Type.REAL
    """Of the result, from those of the arguments."""
    function: Kernel | None = None
    """For an elementwise operation, the NumPy function of arrays that broadcast."""
    expansion: Callable[..., Value] | None = None
    """The same value in simpler operations, where their derivative keeps more digits."""
    symbol: str = ""
    mixes: Callable[[Any], Axes] = lambda attr: (attr,) if isinstance(attr, Axis) else ()
    """From the node's attribute, the axes along which one member of the result depends on others of the arguments."""
    rebuild: Callable[[Value, tuple[Value, ...]], Value] | None = None
    """The node with other arguments, where its attribute must change with them."""
    loops: bool = False
    """Whether its kernel is a loop in Python, which only large arrays make up for."""

    def __post_init__(self) -> None:
        BY_NAME[self.name] = self

    def __call__(self, *operands: Value, attr: Any = None) -> Value:
        return next(each for each in operands if not isinstance(each, float | int)).apply(self, *operands, attr=attr)

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    def __repr__(self) -> str:
        return self.name


def _named(name: str) -> Operation:
    return BY_NAME[name]


def elementwise(
    name: str, function: Kernel, partials: Callable[..., Sequence[Value]] | None, rule: bounds.Rule, **more: Any
) -> Operation:
    """`partials` takes the result and then the arguments, and gives the derivative by each. None is for a step."""

    def chain_rule(node: Value, rates: Sequence[Value | None]) -> Value:
        pairs = zip(partials(node, *node.args), rates, strict=True) if partials else ()
        return sum(partial * rate for partial, rate in pairs if rate is not None)

    more = {"derivative": chain_rule if partials else None} | more
    return Operation(name, kernels.broadcasting(function), interval=rule, function=function, **more)


def _linear(node: Value, rates: Sequence[Value | None]) -> Value:
    return 0 if rates[0] is None else node.with_args([rates[0], *node.args[1:]])


def _select(node: Value, rates: Sequence[Value | None]) -> Value:
    return WHERE(node.args[0], *(0 if rate is None else rate for rate in rates[1:]))


def _product_rule(node: Value, rates: Sequence[Value | None]) -> Value:
    pairs = zip(rates, reversed(node.args), strict=True)
    return sum(DOT(rate, other, attr=node.attr) for rate, other in pairs if rate is not None)


def _softmax_rule(node: Value, rates: Sequence[Value | None]) -> Value:
    return DOT(EXP(node.args[0] - node), rates[0], attr=node.attr)


def _cholesky_rule(node: Value, rates: Sequence[Value | None]) -> Value:
    return CHOLESKY_RATE(node, rates[0], attr=node.attr)


def _solve_rule(node: Value, rates: Sequence[Value | None]) -> Value:
    moved = 0 if rates[0] is None else DOT(rates[0], node, attr=node.attr[1])
    return SOLVE(node.args[0], (0 if rates[1] is None else rates[1]) - moved, attr=node.attr)


def _power_partials(y: Value, a: Value, b: Value) -> list[Value]:
    return [b * (a if b.op is CONST and b.attr == 2 else a ** (b - 1)), y * LOG(a)]


def _gamma_partials(y: Value, a: Value, u: Value) -> list[Value]:
    return [_by_shape(y, 0), _slope_of_log_odds(y, a * u - EXP(u) - LGAMMA(a))]


def _beta_partials(y: Value, a: Value, b: Value, u: Value) -> list[Value]:
    log_density = LOG_RISING(b, a) - LGAMMA(a) - a * SOFTPLUS(-u) - b * SOFTPLUS(u)
    return [_by_shape(y, 0), _by_shape(y, 1), _slope_of_log_odds(y, log_density)]


def _slope_of_log_odds(log_odds: Value, log_density: Value) -> Value:
    return EXP(log_density + SOFTPLUS(log_odds) + SOFTPLUS(-log_odds))


def _by_shape(node: Value, place: int) -> Value:
    """The derivative by a shape has no closed form. A central difference of fourth order has about 10 digits."""
    shape = node.args[place]
    step = 2e-3 * shape / SQRT(1 + shape)

    def at(steps: int) -> Value:
        return node.with_args([*node.args[:place], shape + steps * step, *node.args[place + 1 :]])

    return (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * step)


def _reduced(axis: Any, *axes: Axes) -> Axes:
    return without(union(*axes), axis)


def _widest(*types: Type) -> Type:
    return max(types)


def _arithmetic(*types: Type) -> Type:
    return max(*types, Type.WHOLE)


def _first(*types: Type) -> Type:
    return types[0]


def _comparison(name: str, function: Kernel, rule: bounds.Rule, symbol: str) -> Operation:
    return elementwise(
        name, lambda a, b: function(a, b).astype(float), None, rule, type=lambda *_: Type.TRUTH, symbol=symbol
    )


# Leaves. The attribute is the number, or the name.
CONST = Operation("const", kernels.constant)
INPUT = Operation("input", kernels.unbound)
VARIABLE = Operation("variable", kernels.unbound)

ADD = elementwise("add", np.add, lambda y, a, b: [1, 1], bounds.total, type=_arithmetic, symbol="+")
SUB = elementwise("sub", np.subtract, lambda y, a, b: [1, -1], bounds.difference, type=_arithmetic, symbol="-")
MUL = elementwise("mul", np.multiply, lambda y, a, b: [b, a], bounds.product, type=_widest, symbol="*")
DIV = elementwise("div", np.divide, lambda y, a, b: [1 / b, -y / b], bounds.quotient, symbol="/")
POW = elementwise("pow", lambda a, b: a**b, _power_partials, bounds.power, symbol="**")
NEG = elementwise("neg", np.negative, lambda y, x: [-1], bounds.decreasing, type=_arithmetic)
ABS = elementwise("abs", np.abs, lambda y, x: [WHERE(x < 0, -1, 1)], bounds.least_at_zero, type=_first)
FLOOR = elementwise("floor", np.floor, None, increasing, type=lambda _: Type.WHOLE)
EXP = elementwise("exp", np.exp, lambda y, x: [y], increasing)
EXPM1 = elementwise("expm1", np.expm1, lambda y, x: [EXP(x)], increasing)
LOG: Operation = elementwise("log", np.log, lambda y, x: [1 / x], increasing_from(0))
LOG1P = elementwise("log1p", np.log1p, lambda y, x: [1 / (1 + x)], increasing_from(-1))
SQRT = elementwise("sqrt", np.sqrt, lambda y, x: [0.5 / y], increasing_from(0))
SIGMOID: Operation = elementwise("sigmoid", scipy_special.expit, lambda y, x: [y * SIGMOID(-x)], increasing)
SOFTPLUS = elementwise("softplus", lambda x: np.logaddexp(0, x), lambda y, x: [SIGMOID(x)], increasing)
LOGADDEXP = elementwise("logaddexp", np.logaddexp, lambda y, a, b: [SIGMOID(a - b), SIGMOID(b - a)], increasing)
LGAMMA = elementwise("lgamma", scipy_special.gammaln, lambda y, x: [DIGAMMA(x)], bounds.lgamma)
DIGAMMA: Operation = elementwise("digamma", scipy_special.digamma, None, increasing_from(bounds.SMALLEST))
LOG_RISING = elementwise(
    "log_rising",
    kernels.log_rising,
    lambda y, a, n: [DIGAMMA(a + n) - DIGAMMA(a), DIGAMMA(a + n)],
    bounds.log_rising,
    expansion=lambda a, n: special.log_rising(a, n, SimpleNamespace(log=LOG, log1p=LOG1P)),
)
LOG_FALLING = elementwise("log_falling", kernels.log_falling, None, bounds.unknown)

SIN: Operation = elementwise("sin", np.sin, lambda y, x: [COS(x)], bounds.wave(np.pi / 2))
COS: Operation = elementwise("cos", np.cos, lambda y, x: [-SIN(x)], bounds.wave(0))
TAN = elementwise("tan", np.tan, lambda y, x: [1 + y**2], bounds.tangent)
ATAN = elementwise("atan", np.arctan, lambda y, x: [1 / (1 + x**2)], increasing)
TANH = elementwise("tanh", np.tanh, lambda y, x: [4 * SIGMOID(2 * x) * SIGMOID(-2 * x)], increasing)
ASINH = elementwise("asinh", np.arcsinh, lambda y, x: [1 / SQRT(1 + x**2)], increasing)

# The logit of a CDF, which holds both of its tails to full precision.
NORMAL_LOG_ODDS = elementwise("normal_log_odds", kernels.normal_log_odds, lambda y, x: [NORMAL_SLOPE(x)], increasing)
NORMAL_SLOPE: Operation = elementwise(
    "normal_log_odds_slope", kernels.normal_log_odds_slope, None, bounds.least_at_zero
)
GAMMA_LOG_ODDS = elementwise("gamma_log_odds", kernels.gamma_log_odds, _gamma_partials, bounds.monotone(-1, 1))
"""Of the shape and log x."""
BETA_LOG_ODDS = elementwise("beta_log_odds", kernels.beta_log_odds, _beta_partials, bounds.monotone(-1, 1, 1))
"""Of the two shapes and logit x."""

LT = _comparison("lt", np.less, bounds.less, "<")
LE = _comparison("le", np.less_equal, bounds.less, "<=")
EQ = _comparison("eq", np.equal, bounds.equal, "==")
WHERE: Operation = elementwise(
    "where", np.where, None, bounds.where, derivative=_select, type=lambda _, *types: max(types)
)
NAMED = elementwise("named", lambda x: x, lambda y, x: [1], increasing, type=_first)
"""Its argument, under the name that generated code should give it."""
STOP_GRADIENT = elementwise("stop_gradient", lambda x: x, lambda y, x: [0], increasing)
"""Its argument, in a place where the result does not depend on that. So a backend may differentiate it or not."""

# Along the axis that is their attribute, which every argument has.
SUM = Operation("sum", kernels.reducing(np.add.reduce), _linear, bounds.total, _reduced, _arithmetic)
MAX = Operation("max", kernels.reducing(np.maximum.reduce), None, increasing, _reduced, _first)
LOGSUMEXP = Operation("logsumexp", kernels.reducing(kernels.logsumexp), _softmax_rule, increasing, _reduced)
DOT = Operation("dot", kernels.dot, _product_rule, bounds.dot, _reduced)
CUMSUM = Operation("cumsum", kernels.reducing(np.cumsum), _linear, bounds.total, type=_arithmetic)

# Their attribute is the axes of a square matrix: that of its rows, and that of its columns.
CHOLESKY = Operation("cholesky", matrices.cholesky, _cholesky_rule, mixes=tuple)
"""The lower factor of a symmetric matrix. It is NaN unless the matrix is positive definite."""
CHOLESKY_RATE = Operation("cholesky_rate", matrices.cholesky_rate, mixes=tuple)
"""How fast that factor changes, given the factor and how fast the matrix does."""
SOLVE = Operation("solve", matrices.solve, _solve_rule, axes=lambda attr, *axes: _reduced(attr[0], *axes), mixes=tuple)
"""The x along the columns for which L x = b, where L is lower triangular and b is along the rows."""

TAKE = Operation("take", kernels.take, _linear, bounds.take, lambda axis, x, i: union(without(x, axis), i), _first)
"""values[index], along the axis that is its attribute."""
SCATTER = Operation("scatter", kernels.scatter, _linear, bounds.total, lambda _, x, i, to: union(without(x, *i), to))
"""The values added up by their index, along the axis of a third argument. It is the transpose of `TAKE`."""
PICK = Operation("pick", kernels.pick, axes=lambda axis, weights, uniform: union(without(weights, axis), uniform))
"""The index along an axis at which the cumulative weight passes a uniform number."""
DERIVED = Operation("derived", kernels.derived)
"""Any NumPy function of the data. That is its attribute, and its axes are stated."""

REDUCTIONS = frozenset({SUM, MAX, LOGSUMEXP, DOT})
