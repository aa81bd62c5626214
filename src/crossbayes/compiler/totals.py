"""Cheaper ways to the total of a sum over a discrete variable than a log-sum-exp of its logits.

before                                      after
logsumexp over z in (0, 1) of f(z)          logaddexp(f(0), f(1))
logsumexp over z of f(z) + g                (logsumexp over z of f(z)) + g
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from functools import reduce as fold

from crossbayes.ir import ops
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import ZERO, Expr, apply, as_expr
from crossbayes.ir.functions import IMPOSSIBLE, exp, named, reduce
from crossbayes.ir.graph import rewrite, terms
from crossbayes.ir.marginal import Marginal
from crossbayes.ir.spec import Holds

_FEW_VALUES = 3
_NEVER = as_expr(float("-inf"))


def with_cheaper_total(marginal: Marginal, simplified: Callable[[Expr], Expr], holds: Holds) -> Marginal:
    total = _unrolled(marginal, simplified) if is_short(marginal) else _without_common_terms(marginal, holds)
    return marginal if total is None else replace(marginal, linear=(total, exp(marginal.logits - total)))


def is_short(marginal: Marginal) -> bool:
    width = marginal.high - marginal.low
    return bool(marginal.plates) and width.op is ops.CONST and 0 < width.attr < _FEW_VALUES


def _unrolled(marginal: Marginal, simplified: Callable[[Expr], Expr]) -> Expr:
    """A term for each value, which spares every member of the plate an inner loop and its switches."""
    values = range(int(marginal.low.attr), int(marginal.high.attr) + 1)
    each = (
        named(f"{marginal.name}_{value}", simplified(rewrite(marginal.at(marginal.joint, as_expr(value)), folded)))
        for value in values
    )
    return fold(partial(apply, ops.LOGADDEXP), each)


def folded(expr: Expr) -> Expr:
    if expr.args and not expr.leaves and not expr.axes:
        value = float(Evaluator({})(expr))
        return as_expr(value) if value == value else expr
    if expr.op is ops.WHERE and expr.args[0].op is ops.CONST:
        return expr.args[1] if expr.args[0].attr else expr.args[2]
    if expr.op is ops.DIV and expr.args[0] is ZERO:  # PyTensor can rewrite 0 / x without end
        return ZERO
    if expr.op is ops.ADD and any(arg is _NEVER for arg in expr.args):
        return _NEVER
    if expr.op is ops.LOGADDEXP and (possible := [arg for arg in expr.args if arg is not as_expr(IMPOSSIBLE)]):
        return possible[0] if len(possible) == 1 else expr
    return ZERO if expr.op is ops.MUL and any(arg is ZERO for arg in expr.args) else expr


def _without_common_terms(marginal: Marginal, holds: Holds) -> Expr | None:
    """Terms that are the same for every value are added after the sum."""
    axis, parts = marginal.axis, terms(marginal.logits.args[0])
    if not any(part.variables and axis not in part.axes for part in parts):
        return None
    common, own = ZERO, ZERO
    for part in parts:
        if axis not in part.axes:
            common += part
        elif not part.variables and holds(part == (level := reduce(ops.MAX, axis, part))):
            common += level
        else:
            own += part
    return reduce(ops.LOGSUMEXP, axis, named(marginal.logits.attr, own)) + common if axis in own.axes else None
