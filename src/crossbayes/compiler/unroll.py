"""The pass that writes out short sums that `collect` leaves: those inside another sum.

    before                                                  after
    logsumexp over w of sum of logsumexp over z of f(w, z)  logaddexp(sum of logaddexp(f(0, 0), f(0, 1)), ...)

Each term then folds on its own: many come out as constants.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from functools import reduce as fold

from crossbayes.compiler.chains import ChainMarginal
from crossbayes.compiler.linear_form import Term, gathered
from crossbayes.compiler.totals import folded, is_short
from crossbayes.ir import ops
from crossbayes.ir.expr import Expr, apply, as_expr
from crossbayes.ir.graph import rewrite, substitute
from crossbayes.ir.spec import Holds, Spec


def unroll(spec: Spec, holds: Holds) -> Spec:
    if any(isinstance(each, ChainMarginal) for each in spec.marginals):
        return spec
    short = {each.axis: each for each in spec.marginals if is_short(each)}

    def written_out(node: Expr) -> Expr:
        if node.op is not ops.LOGSUMEXP or not (marginal := short.get(node.attr)):
            return node
        values = range(int(marginal.low.attr), int(marginal.high.attr) + 1)
        each = [fixed(node.args[0], {marginal.values.args[0]: as_expr(value)}) for value in values]
        if any(node.attr in term.axes for term in each):
            return node
        return log_total(gathered(Term(term), holds).total() for term in each)

    densities = (rewrite(factor.log_density, written_out) for factor in spec.factors)
    return replace(
        spec, factors=tuple(x._replace(log_density=new) for x, new in zip(spec.factors, densities, strict=True))
    )


def fixed(expr: Expr, values: Mapping[Expr, Expr]) -> Expr:
    return rewrite(substitute(expr, values), lambda node: node.args[0] if node.op is ops.NAMED else folded(node))


def log_total(logs: Iterable[Expr]) -> Expr:
    return fold(partial(apply, ops.LOGADDEXP), logs)
