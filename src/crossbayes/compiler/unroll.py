"""The pass that writes out short sums that `collect` leaves: those inside another sum, and those of a Markov chain.

    before                                                  after
    logsumexp over w of sum of logsumexp over z of f(w, z)  logaddexp(sum of logaddexp(f(0, 0), f(0, 1)), ...)
    a'[k] = logsumexp over j of (a[j] + move[j, k])         a0' = logaddexp(a0 + move00, a1 + move10);  a1' = ...

Each term then folds on its own: many come out as constants, and a chain's step needs no array.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from functools import reduce as fold

from crossbayes.compiler.chains import ChainMarginal
from crossbayes.compiler.linear_form import Term, gathered
from crossbayes.compiler.totals import folded, is_short
from crossbayes.ir import ops
from crossbayes.ir.expr import ONE, ZERO, Expr, apply, as_expr, position
from crossbayes.ir.functions import sum_over, take, where
from crossbayes.ir.graph import rewrite, substitute
from crossbayes.ir.recursion import recur
from crossbayes.ir.spec import Holds, Spec

_MOST_STATES = 4


def unroll(spec: Spec, holds: Holds) -> Spec:
    chains = [each for each in spec.marginals if isinstance(each, ChainMarginal)]
    forward = {chain.forward_total: _forward(chain, holds) for chain in chains}
    short = {each.axis: each for each in spec.marginals if is_short(each) and not chains}

    def written_out(node: Expr) -> Expr:
        if node.op is not ops.LOGSUMEXP or not (marginal := short.get(node.attr)):
            return node
        values = range(int(marginal.low.attr), int(marginal.high.attr) + 1)
        each = [_fixed(node.args[0], {marginal.values.args[0]: as_expr(value)}) for value in values]
        if any(node.attr in term.axes for term in each):
            return node
        return _log_total(gathered(Term(term), holds).total() for term in each)

    densities = (rewrite(substitute(factor.log_density, forward), written_out) for factor in spec.factors)
    return replace(
        spec, factors=tuple(x._replace(log_density=new) for x, new in zip(spec.factors, densities, strict=True))
    )


def _forward(chain: ChainMarginal, holds: Holds) -> Expr:
    """The forward algorithm, with a state of the recursion for each state of the chain."""
    count = next((n for n in range(2, _MOST_STATES + 1) if holds(chain.high - chain.low == n - 1)), 0)
    if not count or chain.low.op is not ops.CONST:
        return chain.forward_total
    states, is_first = [chain.low + place for place in range(count)], position(chain.along) == 0

    def move(before: Expr, now: Expr, at_start: Expr) -> Expr:
        return _fixed(chain.moves, {chain.earlier: before, chain.values: now, is_first: at_start})

    starts = [move(now, now, ONE) for now in states]
    moves = [[move(before, now, ZERO) for before in states] for now in states]
    evidence = [_fixed(chain.evidence, {chain.values: now}) for now in states]
    if any({chain.axis, chain.before} & set(part.axes) for parts in (starts, evidence, *moves) for part in parts):
        return chain.forward_total

    def step(beliefs: Iterable[Expr], at: Expr | None = None) -> list[Expr]:
        def current(value: Expr) -> Expr:
            return value if at is None else take(value, chain.along, at)

        beliefs = list(map(current, beliefs))
        arrivals = (_log_total(x + current(move) for x, move in zip(beliefs, into, strict=True)) for into in moves)
        parts = zip(starts, arrivals, evidence, strict=True)
        return [where(current(is_first), current(start), arrival) + current(seen) for start, arrival, seen in parts]

    history = recur(chain.along, [ZERO] * count, lambda *beliefs: step(beliefs))
    return _log_total(step(history, sum_over(1, chain.along) - 1))


def _fixed(expr: Expr, values: Mapping[Expr, Expr]) -> Expr:
    return rewrite(substitute(expr, values), lambda node: node.args[0] if node.op is ops.NAMED else folded(node))


def _log_total(logs: Iterable[Expr]) -> Expr:
    return fold(partial(apply, ops.LOGADDEXP), logs)
