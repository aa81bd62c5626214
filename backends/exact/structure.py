"""What the form of an expression proves about its shape, at far less cost than a search."""

from collections.abc import Callable, Iterable, Iterator, Set
from enum import Flag, auto
from functools import lru_cache

from crossbayes.ir import ops
from crossbayes.ir.distribution import Scalar
from crossbayes.ir.expr import ONE, ZERO, Expr, walk
from crossbayes.ir.graph import terms
from crossbayes.ir.spec import Site, Spec
from crossbayes.language.discrete import Categorical

_SUMS = (ops.ADD, ops.NAMED, ops.SUM, ops.TAKE, ops.SCATTER)
_MONOTONE = (ops.NEG, ops.NAMED, ops.TAKE, ops.EXP, ops.EXPM1, ops.LOG, ops.LOG1P, ops.SQRT, ops.SIGMOID, ops.SOFTPLUS)


class _Curvature(Flag):
    UNKNOWN = 0
    CONVEX = auto()
    CONCAVE = auto()
    LOG_CONVEX = auto()
    AFFINE = CONVEX | CONCAVE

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
            found[expr] = _curvature(expr, [found.get(arg) for arg in expr.args], sign)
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


def _curvature(expr: Expr, args: list[_Curvature | None], sign: Callable[[Expr], int]) -> _Curvature:
    """An argument that is constant has the curvature None."""
    convex, concave, log_convex = _Curvature.CONVEX, _Curvature.CONCAVE, _Curvature.LOG_CONVEX
    first, last = (_Curvature.AFFINE if each is None else each for each in (args[0], args[-1]))
    match expr.op:
        case op if op in _SUMS:
            positive = all(
                each is not None or op is not ops.ADD or sign(arg) > 0
                for each, arg in zip(args, expr.args, strict=True)
            )
            varying = [each for each in args if each is not None]
            return varying[0] & varying[-1] & (~_Curvature.UNKNOWN if positive else _Curvature.AFFINE)
        case ops.NEG:
            return first.times(-1)
        case ops.SUB:
            return first & last.times(-1)
        case ops.MUL | ops.DIV | ops.DOT if args[1] is None:
            return first.times(sign(expr.args[1]))
        case ops.MUL | ops.DOT if args[0] is None:
            return last.times(sign(expr.args[0]))
        case ops.WHERE if args[0] is None:
            return (_Curvature.AFFINE if args[1] is None else args[1]) & last & _Curvature.AFFINE
        case ops.POW if args[1] is None and log_convex in first and sign(expr.args[1]) > 0:
            return convex | log_convex
        case ops.POW if expr.args[1].attr == 2 and _Curvature.AFFINE in first:
            return convex
        case ops.ABS if _Curvature.AFFINE in first:
            return convex
        case ops.EXP if convex in first:
            return convex | log_convex
        case ops.SOFTPLUS | ops.EXPM1 | ops.LOGSUMEXP | ops.LOGADDEXP if convex in first & last:
            return convex
        case ops.LOG | ops.LOG1P:
            is_scaled_exp = expr.op is ops.LOG and _is_scaled_exp(expr.args[0])
            return _Curvature.AFFINE if is_scaled_exp else convex if log_convex in first else first & concave
    return _Curvature.UNKNOWN


def _is_scaled_exp(expr: Expr) -> bool:
    """As is a positive parameter times an exposure."""
    varying = [arg for arg in expr.args if arg.variables]
    return expr.op in (ops.MUL, ops.DIV) and all(
        arg.op is ops.EXP and arg.args[0].op is ops.VARIABLE for arg in varying
    )


@lru_cache(maxsize=256)
def has_wide_basins(spec: Spec) -> bool:
    """Whether the parameters have plain priors, and only weigh partitions into a number of types with a smooth prior.

    The likelihood is then built from ratios such as (alpha + i) / (k alpha + j), each of which changes over a factor
    of e or more in alpha. A peak may be narrow, but the slopes up to it are wide, and a coarse scan sees them.
    """
    for site in spec.sites:
        varying = [node for node in walk(*_arguments(site)) if node.variables]
        if varying and (
            isinstance(site.distribution, Scalar)
            or any(node.op not in (ops.VARIABLE, ops.EXP, ops.TAKE) for node in varying)
        ):
            return False
    listed = any(
        isinstance(getattr(site.distribution, "base", site.distribution), Categorical) for site in spec.discretes
    )
    return not listed and not all(isinstance(site.distribution, Scalar) for site in spec.sites)


def has_plain_priors(sites: Iterable[Site], log_density: Expr) -> bool:
    """Whether the terms in these parameters are only their own priors, each with one mode and known arguments."""
    priors = {
        term
        for site in sites
        if all(not x.variables for x in _arguments(site))
        for term in terms(site.as_factor().log_density)
    }
    return all(term in priors for term in terms(log_density) if term.variables)


def _arguments(site: Site) -> list[Expr]:
    """With the parameters of a distribution that is truncated, and its bounds."""
    family = site.distribution
    return [*(each.value for each in family.parameters), *(family.support if isinstance(family, Scalar) else ())]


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


def has_no_sharp_part(expr: Expr, variables: Set[Expr]) -> bool:
    """Whether no link is made steep, and no distance from a point is taken, as a narrow bump would need."""

    def parts(root: Expr) -> list[Expr]:
        nodes = walk(root, descend=lambda node: node.op not in (ops.LOG, ops.LOG1P, ops.LOG_RISING))
        return [node for node in nodes if not node.variables.isdisjoint(variables)]

    for node, _ in _varying(expr, variables):
        is_power = node.op is ops.POW and node.args[1].attr != 0.5
        if node.op in (ops.SIN, ops.COS, ops.TAN):
            return False
        if is_power or node.op is ops.ABS or (node.op is ops.MUL and node.args[0] is node.args[1]):
            shifts = (part for part in parts(node.args[0]) if part.op in (ops.SUB, ops.LOG))
            if any(part.op is ops.LOG or not all(arg.variables for arg in part.args) for part in shifts):
                return False
        if node.op in (ops.SIGMOID, ops.SOFTPLUS, ops.TANH, ops.ATAN) and any(
            part.op in (ops.MUL, ops.DIV) for part in parts(node.args[0])
        ):
            return False
    return True


def jumps(expr: Expr, variables: Set[Expr]) -> bool:
    """A maximum or a minimum compares values too, but does not jump."""
    steps = {node for node, _ in _varying(expr, variables) if node.op in (ops.LT, ops.LE)}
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
        elif power <= -1:
            yield expr, numerator
