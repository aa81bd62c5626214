"""Keeping probabilities in logs, so that they neither overflow nor lose their digits.

before                          after
1 - sigmoid(x)                  sigmoid(-x)
exp(a) / (exp(a) + exp(b))      sigmoid(a - b)
log(total(exp(v)))              logsumexp(v)
log(z * sigmoid(x))             log(z) - softplus(-x), and a mark where z is 0
log(1 - z * p)                  z * log(1 - p), where z is a variable that is 0 or 1
"""

import math
from collections.abc import Callable
from functools import partial
from functools import reduce as fold
from math import prod
from typing import NamedTuple

from crossbayes.compiler.ranges import Ranges
from crossbayes.ir import ops
from crossbayes.ir.domains import POSITIVE, ROUNDING
from crossbayes.ir.expr import ONE, ZERO, Expr, apply, as_expr, walk
from crossbayes.ir.functions import IMPOSSIBLE, exp, expm1, log, log1p, reduce, sigmoid, softplus, spread, take, where
from crossbayes.ir.graph import Recursion, factors, rewrite, terms, unwind

_PRESERVE_SCALE = (ops.ADD, ops.SUB, ops.NEG, ops.MUL, ops.DIV, ops.SUM, ops.TAKE, ops.WHERE, ops.SQRT, ops.POW)
"""Operations whose result can overflow or underflow because an operand does."""


class Log(NamedTuple):
    """The log of a value that may be 0. Keeping -inf apart lets 0 * log(0) be 0, with a gradient."""

    value: Expr
    """Finite, and meaningless where `is_zero`."""
    is_zero: Expr = ZERO
    """Where the value is 0 or less."""

    def times(self, weight: Expr) -> Expr:
        """For a count as the weight."""
        return weight * self.value + _minus_infinity(ZERO if self.is_zero is ZERO else self.is_zero & (weight != 0))

    def floored(self, floor: float) -> Expr:
        return self.value if self.is_zero is ZERO else where(self.is_zero, floor, self.value)


class LogSpace:
    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._exponential: dict[Expr, bool] = {}
        self._logs: dict[Expr, Log] = {}
        self._complements: dict[Expr, Expr] = {}

    def stable(self, expr: Expr) -> Expr:
        """The same value, without the differences, ratios and logs that would spoil it."""
        return rewrite(expr, self._stable_node) if expr.args else expr

    def log(self, expr: Expr) -> Log:
        return unwind(self._log(expr))

    def log1p(self, expr: Expr) -> Log:
        if switched := self._switched(-expr):
            switch, (value, is_zero) = switched[0], self.log1p(-switched[1])
            return Log(switch * value, ZERO if is_zero is ZERO else is_zero & (switch != 0))
        if self._is_exponential(expr) and self._ranges.is_nonnegative(expr):
            return Log(softplus(self.log(expr).floored(IMPOSSIBLE)))
        if not self._ranges.holds(expr > -0.999):
            rest = unwind(self._complement(-expr))
            if self._is_exponential(rest) or not self._ranges.is_positive(rest):
                return self.log(rest)
        return Log(log1p(expr))

    def _stable_node(self, node: Expr) -> Expr:
        if not (node.args and self._is_exponential(last := node.args[-1])):
            return node
        match node.op:
            case ops.SUB if node.args[0] is ONE:
                return unwind(self._complement(last))
            case ops.DIV if self._ranges.is_positive(last):
                return self._ratio(node)
            case ops.LOG if self._ranges.is_nonnegative(last):
                return self.log(last).floored(-math.inf)
            case ops.LOG1P if not self._ranges.may_leave_domain(node):
                return self.log1p(last).floored(-math.inf)
        return node

    def _ratio(self, ratio: Expr) -> Expr:
        numerator, denominator = ratio.args
        parts, addends = factors(numerator), terms(denominator)
        growing = [part for part in parts if self._is_exponential(part) and self._ranges.is_nonnegative(part)]
        others = prod((part for part in parts if part not in set(growing)), start=ONE)
        top = prod(growing, start=ONE)
        for share, scale in ((numerator, ONE), (top, others)):
            rest = [addend for addend in addends if addend is not share]
            if len(addends) - 1 == len(rest) > 0 and all(map(self._ranges.is_nonnegative, addends)):
                odds = self.log(share).floored(-math.inf) - self.log(sum(rest, ZERO)).floored(-math.inf)
                return scale * sigmoid(odds)
        return others * exp(self.log(top).floored(-math.inf) - self.log(denominator).value) if growing else ratio

    def _is_exponential(self, expr: Expr) -> bool:
        """Whether moderate parameters can take it beyond the range or the precision of a double."""
        known = self._exponential
        for node in walk(expr, descend=lambda node: node not in known):
            if node not in known:
                is_source = node.op in (ops.EXP, ops.EXPM1, ops.SIGMOID) or (
                    node.op is ops.POW and node.args[1].op is not ops.CONST
                )
                operands = node.args[node.op is ops.WHERE :]
                inherits = node.op in _PRESERVE_SCALE and any(known[arg] for arg in operands)
                known[node] = bool(node.variables) and (is_source or inherits)
        return known[expr]

    def _switched(self, expr: Expr) -> tuple[Expr, Expr] | None:
        """A discrete variable that is 0 or 1, and the positive value that it multiplies."""
        if expr.op is ops.MUL:
            for switch, value in (expr.args, expr.args[::-1]):
                if self._ranges.is_switch(switch) and self._ranges.is_positive(value):
                    return switch, value
        return None

    def _log(self, expr: Expr) -> Recursion[Log]:
        if switched := self._switched(expr):
            return Log((yield self._log(switched[1])).value, switched[0] == 0)
        if expr not in self._logs:
            found = (yield self._log_by_parts(expr)) if self._is_exponential(expr) else None
            self._logs[expr] = self._plain_log(expr) if found is None else found
        return self._logs[expr]

    def _plain_log(self, expr: Expr) -> Log:
        if expr is ONE:
            return Log(ZERO)
        if self._ranges.is_positive(expr):
            return Log(log(expr))
        is_positive = POSITIVE.contains(expr)
        return Log(log(where(is_positive, expr, 1)), ~is_positive)

    def _log_by_parts(self, expr: Expr) -> Recursion[Log | None]:
        ranges, first, last = self._ranges, expr.args[0], expr.args[-1]
        match expr.op:
            case ops.EXP | ops.SIGMOID:
                is_zero = first == -math.inf if ranges.may_be_infinite(first) else ZERO
                return Log(log(expr.with_args([first if is_zero is ZERO else where(is_zero, 0, first)])), is_zero)
            case ops.MUL if ranges.is_nonnegative(first) or ranges.is_nonnegative(last):
                left, right = (yield self._log(first)), (yield self._log(last))
                return Log(left.value + right.value, _either(left.is_zero, right.is_zero))
            case ops.DIV if self._ranges.is_positive(last):
                top, bottom = (yield self._log(first)), (yield self._log(last))
                return Log(top.value - bottom.value, top.is_zero)
            case ops.POW if self._ranges.is_positive(first) or (
                ranges.is_nonnegative(first) and ranges.is_nonnegative(last)
            ):
                base = yield self._log(first)
                return Log(last * base.value, ZERO if base.is_zero is ZERO else base.is_zero & (last > 0))
            case ops.NEG if first.op is ops.EXPM1 and (hazard := -first.args[0]).op is ops.EXP:
                # 1 - exp(-t) is t itself where t underflows.
                small, kept = (yield self._log(hazard)), hazard + 1e-150
                return Log(small.value - log(kept) + log(-expm1(-kept)), small.is_zero)
            case ops.TAKE:
                return _through(partial(take, axis=expr.attr, index=last), (yield self._log(first)))
            case ops.WHERE:
                return _through(partial(where, first), (yield self._log(expr.args[1])), (yield self._log(last)))
            case ops.SUM if ranges.is_nonnegative(first):
                each = yield self._log(first)
                total = reduce(ops.LOGSUMEXP, expr.attr, spread(each.floored(IMPOSSIBLE), [expr.attr]))
                return Log(total, ZERO if each.is_zero is ZERO else total < IMPOSSIBLE / 2)
            case ops.SUB if first.op is last.op is ops.SIGMOID:  # s(a) - s(b) = s(a) s(-b) (1 - exp(b - a))
                (upper,), (lower,) = first.args, last.args
                product: Log = yield self._log(first * sigmoid(-lower) * -expm1(lower - upper))
                return product
            case ops.SUB if self._ranges.is_positive(first) and self._ranges.is_positive(last):
                larger, smaller = (yield self._log(first)), (yield self._log(last))
                share = self._plain_log(-expm1(smaller.value - larger.value))
                return Log(larger.value + share.value, share.is_zero)
            case ops.ADD if not ranges.holds((expr > 1e-300) & (expr < 1e300)):
                if all(map(ranges.is_nonnegative, addends := terms(expr))):
                    logs = []
                    for addend in addends:
                        logs.append((yield self._log(addend)))
                    total = fold(partial(apply, ops.LOGADDEXP), (each.floored(IMPOSSIBLE) for each in logs))
                    is_never_zero = any(each.is_zero is ZERO for each in logs)
                    return Log(total, ZERO if is_never_zero else prod((each.is_zero for each in logs), start=ONE))
        return None

    def _complement(self, expr: Expr) -> Recursion[Expr]:
        """1 - expr."""
        if expr not in self._complements:
            self._complements[expr] = yield self._complement_by_parts(expr)
        return self._complements[expr]

    def _complement_by_parts(self, expr: Expr) -> Recursion[Expr]:
        if expr.op is ops.SUB and expr.args[0] is ONE:
            return expr.args[1]
        if not self._is_exponential(expr):
            return 1 - expr
        first, last = expr.args[0], expr.args[-1]
        match expr.op:
            case ops.SIGMOID:
                return sigmoid(-first)
            case ops.EXP:
                return -expm1(first)
            case ops.NEG if first.op is ops.EXPM1:
                return exp(first.args[0])
            case ops.POW if self._ranges.is_positive(first):
                return -expm1(last * (yield self._log(first)).value)
            case ops.TAKE:
                return take((yield self._complement(first)), expr.attr, last)
            case ops.WHERE:
                return where(first, (yield self._complement(expr.args[1])), (yield self._complement(last)))
            case ops.ADD | ops.MUL:
                # Mixtures and lapses: 1 - (a + b p) = (1 - a - b) + b (1 - p), and often 1 - a - b is exactly 0.
                remainder, weighted = ONE, ZERO
                for addend in terms(expr):
                    *weights, probability = sorted(factors(addend), key=self._is_exponential)
                    weight = addend
                    if weights and self._is_exponential(probability) and self._ranges.holds(probability <= 1):
                        weight = prod(weights, start=ONE)
                        weighted += weight * (yield self._complement(probability))
                    if remainder is ONE and weight is not expr:
                        remainder = yield self._complement(weight)
                    else:
                        remainder = ZERO if remainder is weight else remainder - weight
                return (
                    weighted if remainder.op is ops.CONST and abs(remainder.attr) < ROUNDING else remainder + weighted
                )
        return 1 - expr


def _through(select: Callable[..., Expr], *logs: Log) -> Log:
    """The log of a selection is the selection of the logs."""
    values, zeros = zip(*logs, strict=True)
    return Log(select(*values), ZERO if all(zero is ZERO for zero in zeros) else select(*zeros))


def _either(first: Expr, second: Expr) -> Expr:
    return first + second if first is ZERO or second is ZERO else first | second


def _minus_infinity(condition: Expr) -> Expr:
    return ZERO if condition is ZERO else where(condition, as_expr(-math.inf), 0)
