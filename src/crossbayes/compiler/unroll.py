"""The pass that writes out short sums that `collect` leaves: those inside another, and those that the data size.

    before                                                  after
    logsumexp over w of sum of logsumexp over z of f(w, z)  logaddexp(sum of logaddexp(f(0, 0), f(0, 1)), ...)

Each term then folds on its own: many come out as constants, and the rest are vectors rather than columns of a table.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from functools import reduce as fold

from crossbayes.compiler.chains import ChainMarginal
from crossbayes.compiler.groups import is_long
from crossbayes.compiler.linear_form import Term, gathered
from crossbayes.compiler.totals import folded, is_short
from crossbayes.ir import ops
from crossbayes.ir.expr import ZERO, Expr, apply
from crossbayes.ir.functions import exp, log, maximum, stop_gradient
from crossbayes.ir.graph import rewrite, substitute
from crossbayes.ir.marginal import Marginal
from crossbayes.ir.spec import Holds, Spec

_MOST_VALUES = 8
_MOST_IN_PAIRS = 3


def unroll(spec: Spec, holds: Holds) -> Spec:
    if any(isinstance(each, ChainMarginal) for each in spec.marginals):
        return spec
    candidates = (x for x in spec.marginals if is_short(x) or (type(x) is Marginal and is_long(x.plates, holds)))
    short = {each.axis: (each, values) for each in candidates if (values := few_values(each, _MOST_VALUES, holds))}

    def written_out(node: Expr) -> Expr:
        if node.op is not ops.LOGSUMEXP or node.attr not in short:
            return node
        marginal, values = short[node.attr]
        each = [fixed(node.args[0], {marginal.values.args[0]: value}) for value in values]
        if any(node.attr in term.axes for term in each):
            return node
        logs = [gathered(Term(term), holds).total() for term in each]
        return log_total(logs) if len(logs) <= _MOST_IN_PAIRS else _with_one_log(logs)

    densities = (rewrite(factor.log_density, written_out) for factor in spec.factors)
    return replace(
        spec, factors=tuple(x._replace(log_density=new) for x, new in zip(spec.factors, densities, strict=True))
    )


def few_values(marginal: Marginal, most: int, holds: Holds) -> list[Expr]:
    """Its values as constants, if every member has the same ones, and they number from 2 to `most`."""
    counts = (n for n in range(2, most + 1) if holds(marginal.high - marginal.low == n - 1))
    return [marginal.low + place for place in range(next(counts, 0))] if marginal.low.op is ops.CONST else []


def fixed(expr: Expr, values: Mapping[Expr, Expr]) -> Expr:
    return rewrite(substitute(expr, values), lambda node: node.args[0] if node.op is ops.NAMED else folded(node))


def log_total(logs: Iterable[Expr]) -> Expr:
    return fold(partial(apply, ops.LOGADDEXP), logs)


def shift_by(peak: Expr) -> Expr:
    """What to take from some logs so that their exponentials do not overflow. They may all be -inf."""
    return stop_gradient(maximum(peak, -1e300))


def _with_one_log(logs: list[Expr]) -> Expr:
    peak = fold(maximum, logs)
    return log(sum((exp(each - shift_by(peak)) for each in logs), ZERO)) + stop_gradient(peak)
