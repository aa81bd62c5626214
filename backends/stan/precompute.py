"""The pass that works out the gradient of a long sum itself, so that Stan runs it in plain doubles.

    before      after
    f(x)        f(c) + f'(c) (x - c),       where c is a copy of x that Stan takes for data

Stan's tape costs several times the arithmetic that it records. The second form has the same value and gradient, and
leaves only its last step on the tape. `off_tape` writes it.
"""

import math
from dataclasses import replace
from math import prod

from crossbayes.backends.stan.vocabulary import FMAX
from crossbayes.backends.stan.writer import glm_parts
from crossbayes.compiler.count_rows import site_total
from crossbayes.compiler.groups import FEW_OBSERVATIONS
from crossbayes.compiler.rotate import COORDINATE, LOCAL, SHARED
from crossbayes.compiler.unroll import shift_by
from crossbayes.ir import bounds, ops
from crossbayes.ir.axes import Axes, Level, union
from crossbayes.ir.distribution import Factor
from crossbayes.ir.expr import ONE, ZERO, Expr, as_expr, variable_leaf, walk
from crossbayes.ir.functions import (
    exp,
    log,
    normal_log_odds,
    ones_along,
    reduce,
    softplus,
    stop_gradient,
    sum_over,
    where,
)
from crossbayes.ir.gradient import gradient, has_adjoint
from crossbayes.ir.graph import rewrite, substitute
from crossbayes.ir.recursion import RECUR
from crossbayes.ir.spec import Holds, Site, Spec
from crossbayes.ir.special import log1p_of_fraction
from crossbayes.language import Bernoulli

AS_DATA = ops.elementwise("as_data", lambda x: x, None, bounds.increasing)
PRECOMPUTED = ops.Operation("precomputed", lambda _: lambda value, *rest: value, axes=lambda *_: ())
"""A value, then its gradient by each of some copies, and then those copies, each of which is an `AS_DATA`."""

_WORK_FOR_A_COPY = 100
"""Copying one number takes as long as this many entries on the tape."""
_LEAST_WORK = 600
_BY_DIFFERENCES = (ops.GAMMA_LOG_ODDS, ops.BETA_LOG_ODDS)


def is_worthwhile(spec: Spec, holds: Holds) -> bool:
    """Whether the tape that long plates would fill outweighs the copies."""
    total = _likelihood(replace(spec, sites=tuple(site for site in spec.sites if not _is_fused(site))))
    if spec.discretes or any(len(source.axes) > 2 for source in _sources(_likelihood(spec))):
        return False
    sources = _sources(total)
    nodes = [node for node in walk(total, descend=lambda x: x.variables and x not in sources) if node.variables]
    lengths = {axis: reduce(ops.SUM, axis, ones_along(total, axis)) for axis in union(*(x.axes for x in nodes))}
    if any(length.variables for length in lengths.values()):
        return False

    def size(node: Expr, *, of_plates: bool = False) -> Expr:
        return prod((lengths[axis] for axis in node.axes if axis.level == Level.PLATE or not of_plates), start=ONE)

    def entries(node: Expr) -> Expr:
        steps = sum(bool(step.args) for step in walk(*node.attr.scope.updates)) if node.op is RECUR else 1
        return steps * size(node) * (size(node, of_plates=True) > FEW_OBSERVATIONS)

    work = sum((entries(node) for node in nodes if node.axes and node not in sources), ZERO)
    return holds(work > _LEAST_WORK + _WORK_FOR_A_COPY * sum(map(size, sources)))


def precompute(spec: Spec, holds: Holds) -> Spec:
    kept = tuple(site for site in spec.sites if not site.observed or _is_fused(site))
    observed = (site_total(site, lambda _: False) for site in spec.sites if site not in kept)
    total = sum(observed, _likelihood(replace(spec, sites=())))
    sources = {each: variable_leaf(f"source {number}", each.axes) for number, each in enumerate(_sources(total))}
    total = rewrite(substitute(total, sources), _before_differentiating)
    copies = {leaf: AS_DATA(source) for source, leaf in sources.items()}
    exponentials = _SharedExponentials(_long_axes(total, holds))
    parts = (substitute(rewrite(part, exponentials), copies) for part in (total, *gradient(total, list(copies))))
    factor = Factor("log_density", ZERO.apply(PRECOMPUTED, *parts, *copies.values()), ())
    return replace(spec, sites=kept, factors=(factor,))


def _is_fused(site: Site) -> bool:
    """Stan's GLM function has a gradient of its own."""
    chance = site.distribution.arguments["p"] if isinstance(site.distribution, Bernoulli) else ZERO
    return chance.op is ops.SIGMOID and bool(glm_parts(chance.args[0], site.plates))


def _long_axes(total: Expr, holds: Holds) -> Axes:
    axes = {axis for node in walk(total, descend=lambda node: node.variables) if node.variables for axis in node.axes}
    plates = (axis for axis in sorted(axes) if axis.level == Level.PLATE and axis not in (COORDINATE, SHARED, LOCAL))
    lengths = {axis: reduce(ops.SUM, axis, ones_along(total, axis)) for axis in plates}
    return tuple(axis for axis, n in lengths.items() if not (n.variables or holds(n <= FEW_OBSERVATIONS)))


def _likelihood(spec: Spec) -> Expr:
    factors = (*(site.as_factor() for site in spec.sites if site.observed), *spec.factors)
    return sum((sum_over(factor.log_density, *factor.plates) for factor in factors), ZERO)


def _sources(total: Expr) -> dict[Expr, None]:
    """The variables, or the last values that only Stan can differentiate."""

    def is_source(node: Expr) -> bool:
        inside = walk(*node.attr.scope.updates) if node.op is RECUR else [node]
        return node.op is ops.VARIABLE or not has_adjoint(node) or any(x.op in _BY_DIFFERENCES for x in inside)

    def goes_on(node: Expr) -> bool:
        return bool(node.variables) and (node.op is ops.STOP_GRADIENT or not is_source(node))

    return dict.fromkeys(node for node in walk(total, descend=goes_on) if node.variables and is_source(node))


def _before_differentiating(node: Expr) -> Expr:
    if node.op is ops.LOGSUMEXP and node.variables and node.axes:  # so that the gradient reuses the exponentials
        peak = reduce(ops.MAX, node.attr, node.args[0])
        terms = exp(node.args[0] - shift_by(peak))
        return log(reduce(ops.SUM, node.attr, terms)) + stop_gradient(peak)
    return as_expr(node.op.expansion(*node.args)) if node.op.expansion and node.variables else node


class _SharedExponentials:
    """Writes softplus(x), sigmoid(x) and sigmoid(-x) with one exp(-|x|) among them, and with no log or branch."""

    def __init__(self, long: Axes) -> None:
        self._long, self._differences = frozenset(long), dict[Expr, tuple[Expr, bool]]()

    def __call__(self, node: Expr) -> Expr:
        if node.op is ops.NORMAL_SLOPE:
            (x,), odds = node.args, normal_log_odds(node.args[0])
            return exp(self(softplus(odds)) + self(softplus(-odds)) - x**2 / 2 - math.log(2 * math.pi) / 2)
        if not node.variables or self._long.isdisjoint(node.axes):
            return node
        match node.op, node.args:
            case ops.SOFTPLUS, (x,):
                return _above(FMAX(x, 0), self._unsigned(x)[0])
            case ops.LOGADDEXP, (a, b):
                gap = where(a == b, 0, a - b)  # both may be -inf
                self._differences |= {a - b: (gap, False), b - a: (gap, True)}
                return _above(FMAX(a, b), gap)
            case ops.SIGMOID, (signed,):
                x, is_negated = self._unsigned(signed)
                decay, is_high = exp(-abs(x)), ~(x > 0) if is_negated else x > 0
                return (is_high + ~is_high * decay) * (1 / (1 + decay))
            case ops.DIV, (a, b) if b.axes != node.axes and a is not ONE:
                return a * (1 / b)
        return node

    def _unsigned(self, x: Expr) -> tuple[Expr, bool]:
        """One expression for both x and -x, and whether x is its negative."""
        return (x.args[0], True) if x.op is ops.NEG else self._differences.get(x, (x, False))


def _above(greater: Expr, gap: Expr) -> Expr:
    """logaddexp of two values, from the greater one and their difference."""
    return greater + as_expr(log1p_of_fraction(exp(-abs(gap))))
