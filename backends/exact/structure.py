"""What the form of an expression proves about its shape, at far less cost than a search."""

from collections.abc import Callable, Iterator, Mapping, Set
from enum import Flag, IntEnum, auto

from crossbayes.ir import ops
from crossbayes.ir.expr import ONE, ZERO, Expr, walk
from crossbayes.ir.graph import terms
from crossbayes.ir.spec import Holds

_SUMS = (ops.ADD, ops.NAMED, ops.SUM, ops.TAKE, ops.SCATTER, ops.CUMSUM)
_MONOTONE = (ops.NEG, ops.NAMED, ops.TAKE, ops.EXP, ops.EXPM1, ops.LOG, ops.LOG1P, ops.SQRT, ops.SIGMOID, ops.SOFTPLUS)


class _Curvature(Flag):
    UNKNOWN = 0
    CONVEX = auto()
    CONCAVE = auto()
    LOG_CONVEX = auto()
    LOG_CONCAVE = auto()
    AFFINE = CONVEX | CONCAVE
    LOG_AFFINE = LOG_CONVEX | LOG_CONCAVE

    def times(self, sign: int) -> "_Curvature":
        if sign > 0 or self == _Curvature.AFFINE:
            return self
        flipped = {_Curvature.CONVEX: _Curvature.CONCAVE, _Curvature.CONCAVE: _Curvature.CONVEX}
        return flipped.get(self & _Curvature.AFFINE, _Curvature.UNKNOWN) if sign else _Curvature.UNKNOWN


def is_concave(root: Expr, variables: Set[Expr], sign: Callable[[Expr], int]) -> bool:
    """By the rules of disciplined convex programming. A concave log density has one mode, and no spikes.

    `sign` is 1 for a constant that is never negative, -1 for one that is never positive, and otherwise 0.
    """
    found = dict.fromkeys(variables, _Curvature.AFFINE)
    for expr in walk(root, descend=lambda expr: not expr.variables.isdisjoint(variables)):
        if expr not in found and not expr.variables.isdisjoint(variables):
            found[expr] = _curvature(expr, found, sign)
    return all(
        _Curvature.CONCAVE in found[part].times(sign(weight)) for part, weight in _like_terms(root, variables).items()
    )


def _like_terms(root: Expr, variables: Set[Expr]) -> dict[Expr, Expr]:
    """Each part of a sum with its whole weight, which may have one sign though the terms of the weight have not."""
    weights: dict[Expr, Expr] = {}
    stack = [(root, ONE)]
    while stack:
        expr, weight = stack.pop()
        varies = [not arg.variables.isdisjoint(variables) for arg in expr.args]
        if expr.op in (ops.ADD, ops.SUB, ops.NEG):
            signs = {ops.ADD: (1, 1), ops.SUB: (1, -1), ops.NEG: (-1,)}[expr.op]
            stack += [(arg, weight * each) for arg, each in zip(expr.args, signs, strict=True)]
        elif expr.op is ops.MUL and sum(varies) == 1:
            stack.append((expr.args[varies.index(True)], weight * expr.args[varies.index(False)]))
        elif any(varies):
            weights[expr] = weights.get(expr, ZERO) + weight
    return weights


def _curvature(expr: Expr, found: Mapping[Expr, _Curvature], sign: Callable[[Expr], int]) -> _Curvature:
    """`found` has the curvature of each argument that is not constant."""
    args = [found.get(arg) for arg in expr.args]
    convex, concave, log_convex = _Curvature.CONVEX, _Curvature.CONCAVE, _Curvature.LOG_CONVEX
    log_affine = _Curvature.LOG_AFFINE
    first, last = (_Curvature.AFFINE if each is None else each for each in (args[0], args[-1]))
    match expr.op:
        case op if op in _SUMS:
            positive = all(
                each is not None or op is not ops.ADD or sign(arg) > 0
                for each, arg in zip(args, expr.args, strict=True)
            )
            varying = [each for each in args if each is not None]
            kept = ~_Curvature.UNKNOWN if op in (ops.NAMED, ops.TAKE) else ~_Curvature.LOG_CONCAVE
            return varying[0] & varying[-1] & (kept if positive else _Curvature.AFFINE)
        case ops.NEG:
            return first.times(-1)
        case ops.SUB:
            return first & last.times(-1)
        case ops.MUL | ops.DIV if all(
            sign(arg) > 0 if each is None else log_affine in each for each, arg in zip(args, expr.args, strict=True)
        ):
            return convex | log_affine
        case ops.MUL | ops.DIV | ops.DOT if args[1] is None:
            return first.times(sign(expr.args[1])) & ~_Curvature.LOG_CONCAVE
        case ops.MUL | ops.DOT if args[0] is None:
            return last.times(sign(expr.args[0])) & ~_Curvature.LOG_CONCAVE
        case ops.WHERE if args[0] is None:
            return (_Curvature.AFFINE if args[1] is None else args[1]) & last & _Curvature.AFFINE
        case ops.POW if args[1] is None and log_convex in first and sign(expr.args[1]) > 0:
            return convex | log_convex
        case ops.POW if expr.args[1].attr == 2 and _Curvature.AFFINE in first:
            return convex
        case ops.ABS if _Curvature.AFFINE in first:
            return convex
        case ops.EXP if convex in first:
            return convex | (log_affine if concave in first else log_convex)
        case ops.SOFTPLUS if _is_probit(expr.args[0], found):
            return convex
        case ops.SOFTPLUS | ops.EXPM1 | ops.LOGSUMEXP | ops.LOGADDEXP if convex in first & last:
            return convex
        case ops.LOG | ops.LOG1P:
            is_scaled_exp = expr.op is ops.LOG and log_affine in first
            return _Curvature.AFFINE if is_scaled_exp else convex if log_convex in first else first & concave
    return _Curvature.UNKNOWN


def _is_probit(log_odds: Expr, found: Mapping[Expr, _Curvature]) -> bool:
    """The normal CDF and its complement are log-concave."""
    inner = log_odds.args[0] if log_odds.op is ops.NEG else log_odds
    return inner.op is ops.NORMAL_LOG_ODDS and _Curvature.AFFINE in found[inner.args[0]]


def _varying(expr: Expr, variables: Set[Expr]) -> Iterator[tuple[Expr, list[bool]]]:
    """The operations on `variables`, and which of their arguments vary."""
    for node in walk(expr):
        if node.args and not node.variables.isdisjoint(variables):
            yield node, [not arg.variables.isdisjoint(variables) for arg in node.args]


def is_polynomial(expr: Expr, variables: Set[Expr]) -> bool:
    return all(
        node.op in (*_SUMS, ops.SUB, ops.NEG, ops.MUL, ops.DOT)
        or (node.op is ops.DIV and not varies[1])
        or (node.op is ops.WHERE and not varies[0])
        or (node.op is ops.POW and node.args[1].op is ops.CONST and node.args[1].attr in (2, 3, 4))
        for node, varies in _varying(expr, variables)
    )


def is_monotone(expr: Expr, variables: Set[Expr]) -> bool:
    """Whether it is a monotone function of a polynomial of degree 1, which leaves no room for a bump."""
    while expr.args and sum(varies := [not arg.variables.isdisjoint(variables) for arg in expr.args]) == 1:
        if expr.op not in (*_MONOTONE, ops.ADD, ops.SUB, ops.MUL, ops.DIV):
            break
        expr = expr.args[varies.index(True)]
    return is_polynomial(expr, variables) and not any(
        node.op is ops.POW or (node.op in (ops.MUL, ops.DOT) and all(varies))
        for node, varies in _varying(expr, variables)
    )


class _Pace(IntEnum):
    """How a value changes with the logs of the parameters. Each kind is a case of the next."""

    WEIGHT = 0
    """A low power of sums whose terms have one sign. Its log has a bounded slope."""
    GENTLE = 1
    """A polynomial in weights and their logs."""
    ANY = 2


def is_gentle(expr: Expr, variables: Set[Expr], holds: Holds) -> bool:
    """Whether it changes only over a factor of about e in each parameter, as the predictions of an urn do."""
    paces: dict[Expr, _Pace] = {}

    def has_one_sign(*parts: Expr) -> bool:
        return all(holds(part >= 0) for part in parts) or all(holds(part <= 0) for part in parts)

    def is_log_of_weight(term: Expr) -> bool:
        term = term.args[0] if term.op is ops.NEG else term
        return term.op is ops.LOG and paces.get(term.args[0], _Pace.WEIGHT) == _Pace.WEIGHT

    def pace_of(node: Expr) -> _Pace:
        args = [paces.get(arg, _Pace.WEIGHT) for arg in node.args]
        match node.op:
            case ops.VARIABLE:
                return _Pace.WEIGHT if has_one_sign(node) else _Pace.GENTLE
            case ops.EXP if node.args[0].op is ops.VARIABLE or _is_picked(node.args[0]):
                return _Pace.WEIGHT
            case ops.EXP if all(map(is_log_of_weight, terms(node.args[0]))):  # a ratio that is kept in logs
                return _Pace.WEIGHT
            case ops.EXP | ops.EXPM1 if _is_log_ratio_of_rising(node.args[0]):
                return _Pace.GENTLE
            case ops.ADD if max(args) == _Pace.WEIGHT and has_one_sign(*node.args):
                return _Pace.WEIGHT
            case ops.ADD | ops.SUB | ops.SUM | ops.DOT:
                return max(*args, _Pace.GENTLE)
            case ops.MUL | ops.NEG | ops.NAMED:
                return max(args)
            case ops.TAKE | ops.DIV if args[1] == _Pace.WEIGHT:
                return args[0]
            case ops.WHERE if node.args[0] not in paces:
                return max(args)
            case ops.POW if node.args[1].op is ops.CONST and node.args[1].attr == 2:
                return args[0]
            case ops.POW if node.args[1].op is not ops.CONST or abs(node.args[1].attr) > 2:
                return _Pace.ANY
            case ops.POW | ops.SQRT | ops.ABS | ops.LOG | ops.LOG1P if args[0] == _Pace.WEIGHT:
                return _Pace.GENTLE if node.op in (ops.LOG, ops.LOG1P) else _Pace.WEIGHT
        return _Pace.ANY

    for node in walk(expr):
        if not node.variables.isdisjoint(variables):
            paces[node] = pace_of(node)
    return paces.get(expr) != _Pace.ANY


def _is_picked(expr: Expr) -> bool:
    return expr.op is ops.TAKE and expr.args[0].op is ops.VARIABLE


def _is_log_ratio_of_rising(expr: Expr) -> bool:
    """log_rising(a, n) - log_rising(b, n), up to its sign. The ratio is a product of those of weights."""
    if expr.op is ops.MUL and (sign := expr.args[0]).op is ops.DIV and sign.args[1] is abs(sign.args[0]):
        expr = expr.args[1]
    expr = expr.args[0] if expr.op is ops.ABS else expr
    is_difference = expr.op is ops.SUB and all(arg.op is ops.LOG_RISING for arg in expr.args)
    return is_difference and expr.args[0].args[1] is expr.args[1].args[1]


def jumps(expr: Expr, variables: Set[Expr]) -> bool:
    """A maximum or a minimum compares values too, but does not jump."""
    steps = {node for node, _ in _varying(expr, variables) if node.op in (ops.LT, ops.LE, ops.FLOOR)}
    for node in walk(expr):
        is_extreme = node.op is ops.WHERE and set(node.args[0].args) == set(node.args[1:])
        if steps.intersection(node.args[is_extreme:]):
            return True
    return expr in steps


def denominators(root: Expr) -> Iterator[tuple[Expr, Expr | None]]:
    """The factors at whose zeros the expression has no finite integral, each with what it divides, if anything."""
    stack: list[tuple[Expr, float, Expr | None]] = [(root, 1, None)]
    seen = set()
    while stack:
        expr, power, numerator = stack.pop()
        if (id(expr), power) in seen or not expr.variables:
            continue
        seen.add((id(expr), power))
        if expr.op is ops.DIV:
            stack += [(expr.args[0], power, numerator), (expr.args[1], -power, expr.args[0])]
        elif expr.op is ops.SQRT or (expr.op is ops.POW and expr.args[1].op is ops.CONST):
            stack.append((expr.args[0], power * (0.5 if expr.op is ops.SQRT else expr.args[1].attr), numerator))
        elif expr.op in (ops.MUL, ops.NEG, ops.ABS, ops.NAMED) or (
            power > 0 and expr.op in (ops.ADD, ops.SUB, ops.SUM)
        ):
            stack += [(arg, power, numerator) for arg in expr.args]
        elif expr.op is ops.TAN and power >= 1:
            yield ops.COS(expr.args[0]), None
        elif power <= -1:
            yield expr, numerator
