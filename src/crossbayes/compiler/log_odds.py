"""The pass that sums over a switch through its log odds, where those are known without a log.

    before                                              after
    logaddexp(a - softplus(x), b - softplus(-x))        b - softplus(-x) + softplus(a - b - x)

The second form cancels where b is large, so it is used only where b is made of logs of chances, which never are.
"""

from dataclasses import replace

from crossbayes.compiler.linear_form import LinearForm, Term, gathered
from crossbayes.ir import ops
from crossbayes.ir.distribution import Factor
from crossbayes.ir.domains import REAL
from crossbayes.ir.expr import ONE, Expr
from crossbayes.ir.functions import softplus
from crossbayes.ir.graph import rewrite
from crossbayes.ir.spec import Holds, Spec

_LOGS = (ops.SOFTPLUS, ops.LOG, ops.LOG1P)


def log_odds(spec: Spec, holds: Holds) -> Spec:
    def shortened(node: Expr) -> Expr:
        if node.op is ops.LOGADDEXP and node.axes:
            sides = [list(gathered(Term(arg.args[0] if arg.op is ops.NAMED else arg), holds)) for arg in node.args]
            for base, other in (sides, sides[::-1]):
                if (odds := _difference(other, base)) is not None and all(_is_moderate(term, holds) for term in base):
                    return LinearForm(base).total() + softplus(odds)
        return node

    def simplified(factor: Factor) -> Factor:
        if (density := rewrite(factor.log_density, shortened)) is factor.log_density:
            return factor
        return Factor(factor.name, gathered(Term(density, ONE, factor.plates), holds).total(), ())

    return replace(spec, factors=tuple(map(simplified, spec.factors)))


def _is_moderate(term: Term, holds: Holds) -> bool:
    return (term.atom is ONE or term.atom.op in _LOGS) and holds(REAL.contains(term.coefficient))


def _difference(first: list[Term], second: list[Term]) -> Expr | None:
    """first - second, if it has softplus(-x) - softplus(x), which is -x."""
    for one in (term for term in first if term.atom.op is ops.SOFTPLUS and term.atom.axes):
        (x,) = one.atom.args
        for other in second:
            if other.atom is softplus(-x) and other.coefficient is one.coefficient and not one.summed + other.summed:
                rest = [term for term in first if term is not one]
                rest += [term._replace(coefficient=-term.coefficient) for term in second if term is not other]
                return LinearForm([*rest, Term(x, one.coefficient)]).total()
    return None
