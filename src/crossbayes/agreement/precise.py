"""A spec's log density and gradient as it was written, in high precision, with what doubles may lose of them.

Both come from ball arithmetic. The reference is the spec with no pass but those that sum variables out, in as many bits
as it needs. The stabilised form, which backends start from, is evaluated again with a few bits fewer than a double has,
where the radii bound the rounding of any program that follows it in doubles.
"""

from collections.abc import Iterable, Mapping
from math import prod
from typing import NamedTuple

import numpy as np
from flint import arb, ctx

from crossbayes.agreement.ball_graphs import backpropagate, value_of
from crossbayes.agreement.balls import KERNELS, NOUGHT, UNIT, UNKNOWN, as_balls, each, midpoints, radii
from crossbayes.backend import Density
from crossbayes.compiler.eliminate import check_finite_sums, eliminate
from crossbayes.compiler.share import share_sums
from crossbayes.errors import InputError, UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis
from crossbayes.ir.expr import ZERO, Expr, variable_leaf, walk
from crossbayes.ir.functions import sum_over
from crossbayes.ir.graph import substitute
from crossbayes.ir.recursion import RECUR
from crossbayes.ir.spec import Spec
from crossbayes.ir.transforms import constrain
from crossbayes.partitions.support import prune, thin

BITS = (128, 1024, 8192)
"""Each is tried where the one before leaves too few, as in 1 - sigmoid(200)."""
MOST_COST = 10_000_000
"""Of one point, in additions. That is about a gigabyte, and ten seconds."""

_DOUBLE_BITS = 50
"""Three fewer than a double has, since libraries' functions may be a few units off in the last place."""
_LARGEST, _LOST = arb(2) ** 1023, arb(0, 2.0**-511)
"""The range of a double. Derivatives divide by squares, so a number counts as lost if its square is."""
_MAY_OVERFLOW = (ops.MUL, ops.DIV, ops.POW, ops.EXP, ops.EXPM1, ops.SIGMOID, ops.SOFTPLUS)
_COMPARISONS = (ops.LT, ops.LE, ops.EQ)
_OWN_ROUNDING = 1e-18
_NODE_OVERHEAD = 100
_WORTH_SHORTENING = 2_000_000


class Bounded(NamedTuple):
    density: Density
    slack: Density
    """How far from it rounding alone may take a program in doubles. Infinite where they cannot evaluate the spec."""


class PreciseDensity:
    """Of a single fit, on the unconstrained scale. Raises `UnsupportedError` if it would cost over `MOST_COST`.

    Points are by parameter, each of shape (point, *plates).
    """

    def __init__(self, problem: Problem) -> None:
        specs = [eliminate(spec) for spec in (problem.lowered, problem.stabilised)]
        self._written, self._compiled = (_Graph(problem, spec) for spec in specs)
        self.shortened = False
        """Whether a sum over a discrete variable was too long to take term by term."""
        if self.cost > _WORTH_SHORTENING and problem.spec.discretes:
            spec = specs[1]
            for shorten in (share_sums, prune, thin, check_finite_sums):
                spec = shorten(spec, problem.holds)
            if (short := _Graph(problem, spec)).cost < self.cost / 2:
                self._written, self._compiled, self.shortened = short, short, True
        if self.cost > MOST_COST:
            raise UnsupportedError("there are too many data to evaluate in high precision")

    @property
    def cost(self) -> float:
        return max(self._written.cost, self._compiled.cost)

    def __call__(self, points: Mapping[str, Array]) -> Density:
        return _stacked(points, [midpoints(self._written(point, BITS[0])) for point in _one_by_one(points)])

    def bounded(self, points: Mapping[str, Array]) -> Bounded:
        values, slacks = [], []
        for point in _one_by_one(points):
            slack = _uncertainty(self._compiled(point, _DOUBLE_BITS))
            for bits in BITS:
                balls = self._written(point, bits)
                value, own = midpoints(balls), _uncertainty(balls)
                enough = np.fmax(_OWN_ROUNDING * np.fmax(1, abs(value)), slack / 1000)
                if (own <= enough).all() or not np.isfinite(slack[0]) or (own[0] == 0 and not np.isfinite(value[0])):
                    break
            values.append(value)
            slacks.append(slack + own)
        return Bounded(_stacked(points, values), _stacked(points, slacks))


def _one_by_one(points: Mapping[str, Array]) -> list[dict[str, Array]]:
    return [dict(zip(points, point, strict=True)) for point in zip(*points.values(), strict=True)]


def _stacked(points: Mapping[str, Array], rows: list[Array]) -> Density:
    value, *parts = np.split(np.array(rows), np.cumsum([1, *(x[0].size for x in points.values())])[:-1], axis=1)
    return Density(value[:, 0], {name: x.reshape(points[name].shape) for name, x in zip(points, parts, strict=True)})


def _uncertainty(row: Array) -> Array:
    """A density that is surely 0 has none. A gradient that is not finite says nothing."""
    size = np.where(each(arb.is_finite, row, dtype=bool), radii(row), np.inf)
    if not row[0].is_finite() and np.isfinite(radii(row[0])):
        size[0] = 0
    return size


class _Graph:
    """The log density of a spec that has no discrete variables left, with its Jacobian."""

    def __init__(self, problem: Problem, spec: Spec) -> None:
        self._problem = problem
        self._free = {site.name: variable_leaf(f"free {site.name}", site.plates) for site in spec.parameters}
        self._constants: dict[int, dict[Expr, Array]] = {}
        factors = (*(site.as_factor() for site in spec.sites), *spec.factors)
        total = sum((sum_over(factor.log_density, *factor.plates) for factor in factors), ZERO)
        for site in reversed(spec.parameters):
            value, log_jacobian = constrain(site, self._free[site.name])
            total = substitute(total + sum_over(log_jacobian, *site.plates), {site.leaf: value})
        self._nodes = list(walk(total, descend=lambda expr: not _is_given(expr)))
        self.cost = self._cost()

    def __call__(self, point: Mapping[str, Array], bits: int) -> Array:
        """A row of balls: the value, and then the gradient."""
        with ctx.workprec(bits), np.errstate(all="ignore"):
            known = self._forward({self._free[name]: as_balls(x) for name, x in point.items()}, bits)
            gradient = self._backward(known)
        return np.concatenate([known[self._nodes[-1]].ravel(), *(gradient[self._free[name]].ravel() for name in point)])

    def _cost(self) -> float:
        sizes = dict(self._problem.sizes)
        try:
            for expr in walk(self._nodes[-1]):
                if expr.op in (ops.INPUT, ops.DERIVED):
                    sizes.update(zip(expr.axes, self._problem.evaluator(expr).shape, strict=True))
        except InputError:  # a support with no end
            return np.inf
        return _cost(self._nodes, sizes)

    def _forward(self, point: dict[Expr, Array], bits: int) -> dict[Expr, Array]:
        known = self._constants.get(bits, {}) | point
        for expr in self._nodes:
            if expr in known:
                continue
            if _is_given(expr):
                known[expr] = as_balls(self._problem.evaluator(expr))
                continue
            known[expr] = value_of(expr, [known[arg] for arg in expr.args])
            if expr.op in _COMPARISONS and not expr.variables:
                known[expr] = self._as_doubles_decide(expr, known[expr])
            elif bits == _DOUBLE_BITS and expr.op in _MAY_OVERFLOW:
                known[expr] = each(_within_doubles, known[expr])
        self._constants[bits] = {expr: value for expr, value in known.items() if not expr.variables}
        return known

    def _as_doubles_decide(self, comparison: Expr, in_balls: Array) -> Array:
        """Among data, x / 10 == 0.3 means what NumPy makes of it, unless a side has overflowed."""
        evaluator = self._problem.evaluator
        left, right = (np.isfinite(evaluator.aligned(arg, comparison.axes)) for arg in comparison.args)
        return np.where(left & right, as_balls(evaluator(comparison)), in_balls)

    def _backward(self, known: Mapping[Expr, Array]) -> dict[Expr, Array]:
        """Reverse-mode differentiation, so that the cost does not grow with the number of parameters."""
        adjoints = {leaf: np.full(known[leaf].shape, NOUGHT) for leaf in self._free.values()}
        adjoints[self._nodes[-1]] = np.array(UNIT)
        return backpropagate(self._nodes, known, adjoints)


def _cost(nodes: Iterable[Expr], sizes: Mapping[Axis, int], overhead: int = 0) -> int:
    """In additions. Inside a recursion the arrays are small, so the `overhead` of each node counts."""
    total = 0
    for expr in nodes:
        size = prod(sizes[axis] for axis in expr.axes)
        if expr.op is RECUR:
            total += sizes[expr.attr.scope.axis] * _cost(walk(*expr.attr.scope.updates), sizes, _NODE_OVERHEAD)
        elif expr.op in (ops.CHOLESKY, ops.SOLVE, ops.DOT):
            total += size * sizes[expr.mixes[0]]
        else:
            total += overhead + size * (KERNELS[expr.op].cost if expr.op in KERNELS else 1)
    return total


def _is_given(expr: Expr) -> bool:
    """Data, and whole numbers worked out from them. Every backend gets these from NumPy."""
    return not expr.variables and expr.op in (ops.CONST, ops.INPUT, ops.DERIVED, ops.FLOOR)


def _within_doubles(x: arb) -> arb:
    if not x.is_finite() or x.is_zero():
        return x
    size = abs(x)
    return UNKNOWN if not size < _LARGEST else x if size > _LOST else x + _LOST
