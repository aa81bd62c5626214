"""The pass that spares a sum over a switch on the rows where the data rule out one of its sides.

    before                                      after
    sum of logaddexp(a, b + log(y == 0))        sum of a where y > 0,  plus  sum of logaddexp(a, b) where y = 0

So it is with zero inflation and with occupancy. The first sum then often has sufficient statistics.
"""

from dataclasses import replace

import numpy as np

from crossbayes.compiler.groups import FEW_OBSERVATIONS, on_members
from crossbayes.compiler.linear_form import LinearForm, Term, as_term, gathered
from crossbayes.ir import ops
from crossbayes.ir.axes import Level
from crossbayes.ir.distribution import Factor
from crossbayes.ir.expr import ZERO, Expr, walk
from crossbayes.ir.functions import reduce, sum_over
from crossbayes.ir.graph import substitute, terms
from crossbayes.ir.spec import Holds, Spec

_LEAST_SHARE = 0.2


def split_rows(spec: Spec, holds: Holds) -> Spec:
    def shortened(factor: Factor) -> Factor:
        total = sum_over(factor.log_density, *factor.plates)
        sums = (node for node in walk(total) if node.op in (ops.SUM, ops.DOT) and node.variables and not node.axes)
        shorter = {node: new for node in sums if (new := _split(as_term(node), holds)) is not None}
        return Factor(factor.name, substitute(total, shorter), ()) if shorter else factor

    return replace(spec, factors=tuple(map(shortened, spec.factors)))


def _split(whole: Term, holds: Holds) -> Expr | None:
    if len(whole.summed) != 1 or (plate := whole.summed[0]).level != Level.PLATE:
        return None
    form, is_shorter = LinearForm(), False
    for term in gathered(whole, holds):
        for ruled_out, left in _sides(term.atom) if term.summed == whole.summed else ():
            if ruled_out.axes != whole.summed:
                continue
            closed, still_open = (reduce(ops.SUM, plate, rows) for rows in (ruled_out, ~ruled_out))
            if holds((closed > FEW_OBSERVATIONS) & (closed > _LEAST_SHARE * still_open) & (still_open > 0)):
                parts = gathered(on_members(term._replace(atom=left), ruled_out), holds) if left is not ZERO else ()
                for part in (*parts, on_members(term, ~ruled_out)):
                    form.add(part)
                is_shorter = True
                break
        else:
            form.add(term)
    return form.total() if is_shorter else None


def _sides(atom: Expr) -> list[tuple[Expr, Expr]]:
    """For each side that has a term of data: where that is -inf, and what the atom then comes to."""
    if atom.op not in (ops.LOGADDEXP, ops.SOFTPLUS):
        return []
    sides = [arg.args[0] if arg.op is ops.NAMED else arg for arg in atom.args]
    pairs = [(sides[0], ZERO)] if atom.op is ops.SOFTPLUS else [sides, sides[::-1]]
    return [(part == -np.inf, other) for side, other in pairs for part in terms(side) if not part.variables]
