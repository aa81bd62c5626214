"""The pass that writes out the forward algorithm of a Markov chain with few states, a number for each.

    before                                              after
    a'[k] = logsumexp over j of (a[j] + move[j, k])     a0' = (w0 * P00 + w1 * P10) / (w0 + w1),    w = a * likelihood

Scaling keeps every exp and log outside the loop (Rabiner, 1989). But a state that has underflowed must be able to come
back, so a chain that may have a forbidden move stays in logs.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce as fold
from typing import NamedTuple

from crossbayes.compiler.chains import ChainMarginal, unfloored
from crossbayes.compiler.ranges import Ranges
from crossbayes.compiler.unroll import few_values, fixed, log_total
from crossbayes.ir.axes import Axis
from crossbayes.ir.expr import ONE, ZERO, Expr, as_expr, position, walk
from crossbayes.ir.functions import IMPOSSIBLE, exp, log, maximum, stop_gradient, sum_over, take, where
from crossbayes.ir.graph import substitute
from crossbayes.ir.recursion import recur
from crossbayes.ir.spec import Holds, Spec

_MOST_STATES = 4
_RAREST_STATED_MOVE = -200


class _Chain(NamedTuple):
    """Log probabilities, for each state. `moves` has the state that is reached first."""

    along: Axis
    starts: list[Expr]
    moves: list[list[Expr]]
    evidence: list[Expr]


def forward(spec: Spec, holds: Holds) -> Spec:
    totals, ranges = {}, Ranges(spec, holds)
    for marginal in spec.marginals:
        if isinstance(marginal, ChainMarginal) and (chain := _by_state(marginal, holds)):
            is_safe = all(_is_always_open(move, chain.along, ranges) for into in chain.moves for move in into)
            totals[marginal.forward_total] = _scaled(chain) if is_safe else _in_logs(chain)
    return replace(spec, factors=tuple(x._replace(log_density=substitute(x.log_density, totals)) for x in spec.factors))


def _by_state(chain: ChainMarginal, holds: Holds) -> _Chain | None:
    if not (states := few_values(chain, _MOST_STATES, holds)):
        return None
    is_first = position(chain.along) == 0

    def move(before: Expr, now: Expr, at_start: Expr) -> Expr:
        return fixed(chain.moves, {chain.earlier: before, chain.values: now, is_first: at_start})

    starts = [move(now, now, ONE) for now in states]
    moves = [[move(before, now, ZERO) for before in states] for now in states]
    evidence = [fixed(chain.evidence, {chain.values: now}) for now in states]
    if any({chain.axis, chain.before} & set(part.axes) for parts in (starts, evidence, *moves) for part in parts):
        return None
    return _Chain(chain.along, starts, moves, evidence)


def _is_always_open(move: Expr, along: Axis, ranges: Ranges) -> bool:
    """One that varies with the data could be too rare for a double at an ordinary value of its coefficient."""
    if not move.variables:
        return ranges.holds(move > _RAREST_STATED_MOVE)
    move = unfloored(move)
    is_guarded = any(node is as_expr(IMPOSSIBLE) for node in walk(move))
    is_continuous = all(map(ranges.has_gradient, move.variables))
    return is_continuous and not (along in move.axes or is_guarded or ranges.may_be_infinite(move))


def _scaled(chain: _Chain) -> Expr:
    is_first = position(chain.along) == 0
    logs = [seen + where(is_first, start, 0) for start, seen in zip(chain.starts, chain.evidence, strict=True)]
    peak = stop_gradient(fold(maximum, logs))
    likelihoods = [exp(each - peak) for each in logs]

    def step(*beliefs: Expr) -> list[Expr]:
        weights = [belief * seen for belief, seen in zip(beliefs, likelihoods, strict=True)]
        return [_dot(weights, map(exp, into)) / sum(weights, ZERO) for into in chain.moves]

    return sum_over(log(_dot(recur(chain.along, [ONE] * len(logs), step), likelihoods)) + peak, chain.along)


def _in_logs(chain: _Chain) -> Expr:
    along, starts, moves, evidence = chain

    def step(beliefs: Iterable[Expr], at: Expr | None = None) -> list[Expr]:
        def current(value: Expr) -> Expr:
            return value if at is None else take(value, along, at)

        beliefs, is_first = list(map(current, beliefs)), current(position(along) == 0)
        arrivals = (log_total(x + current(move) for x, move in zip(beliefs, into, strict=True)) for into in moves)
        parts = zip(starts, arrivals, evidence, strict=True)
        return [where(is_first, current(start), arrival) + current(seen) for start, arrival, seen in parts]

    history = recur(along, [ZERO] * len(starts), lambda *beliefs: step(beliefs))
    return log_total(step(history, sum_over(1, along) - 1))


def _dot(left: Sequence[Expr], right: Iterable[Expr]) -> Expr:
    return sum((a * b for a, b in zip(left, right, strict=True)), ZERO)
