"""The pass that turns a linear predictor into a product of a matrix of data and a vector.

before                                      after
a + b[0] * x[i] + b[1] * x[i] * z[i]        a + X b,        with the columns x and x z
c * x[i] + d * z[i]                         X (c, d)
total(b * X[i], predictor)                  X b,            with no matrix of products in between
"""

from collections import defaultdict
from functools import cache

import numpy as np

from crossbayes.compiler.groups import LAST, is_long
from crossbayes.compiler.linear_form import LinearForm, Term, gathered
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Level
from crossbayes.ir.domains import REAL
from crossbayes.ir.expr import ONE, ZERO, Expr, as_expr, position
from crossbayes.ir.functions import axis_over, derived, named, where
from crossbayes.ir.graph import rewrite
from crossbayes.ir.spec import Holds, Spec

_FEWEST_COLUMNS = 3


def matrix_products(spec: Spec, holds: Holds) -> Spec:
    @cache
    def as_product(expr: Expr) -> Expr:
        is_candidate = _is_linear(expr) and len(expr.axes) == 1 and expr.axes[0].level == Level.PLATE
        if not is_candidate or not (expr.axes[0].extent or is_long(expr.axes, holds)):
            return expr
        columns = list(gathered(Term(expr), holds))
        numbers = [each for each in columns if each.atom.variables and not each.atom.axes and each.coefficient.axes]
        has_matrix = any(each.summed and expr.axes[0] not in each.atom.axes for each in columns)
        if len(numbers) < _FEWEST_COLUMNS and not has_matrix:
            return expr
        if not all(holds(REAL.contains(each.coefficient)) for each in columns):
            return expr
        others = [each for each in columns if not any(each is number for number in numbers)]
        if expr.op is ops.MUL and any(expr.axes[0] in each.atom.axes for each in others):
            return expr.with_args(map(as_product, expr.args))  # one product, rather than one for each term
        return LinearForm([*_stacked(numbers, spec), *others]).total()

    def inside(node: Expr) -> Expr:
        return node if _is_linear(node) or not node.variables else node.with_args(map(as_product, node.args))

    return spec.map(lambda root: as_product(rewrite(root, inside)))


def _is_linear(node: Expr) -> bool:
    scales = node.op is ops.MUL and not all(arg.variables for arg in node.args)
    return bool(node.variables) and (scales or node.op in (ops.ADD, ops.SUB, ops.NEG, ops.SUM))


def _stacked(columns: list[Term], spec: Spec) -> list[Term]:
    """One term for the members of each vector, and one for all the other numbers."""
    members: defaultdict[Expr, list[Term]] = defaultdict(list)
    for column in columns:
        atom = column.atom
        is_member = atom.op is ops.TAKE and atom.args[1].op is ops.CONST and atom.attr in spec.plates
        members[atom.args[0] if is_member else ONE].append(column)
    numbers = members.pop(ONE, [])
    stacked = []
    for vector, own in members.items():
        places = position(vector.axes[0])
        matrix = sum((where(places == each.atom.args[1], each.coefficient, 0) for each in own), ZERO)
        stacked += [Term(vector, named("design", matrix), vector.axes)] if own[1:] else own
    if len(numbers) < _FEWEST_COLUMNS:
        return stacked + numbers
    axis = axis_over(Level.PLATE, LAST, "column", as_expr(len(numbers)))
    places = derived(counting_to, [axis], as_expr(len(numbers)))
    vector = sum((each.atom * (places == place) for place, each in enumerate(numbers)), ZERO)
    matrix = sum((where(places == place, each.coefficient, 0) for place, each in enumerate(numbers)), ZERO)
    return [*stacked, Term(vector, named("design", matrix), (axis,))]


def counting_to(count: Array) -> Array:
    return np.arange(count.item())
