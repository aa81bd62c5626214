"""Drawing from part of a distribution by inverting its CDF, however little of the mass lies there."""

from collections.abc import Callable

import numpy as np

from crossbayes.ir.arrays import Array
from crossbayes.ir.distribution import Discrete, Lookup, Scalar
from crossbayes.ir.expr import Expr, as_expr, variable_leaf, walk
from crossbayes.ir.functions import whole_numbers

_X = variable_leaf("the value sought")


@np.errstate(all="ignore")
def draw_by_inversion(
    rng: np.random.Generator,
    value: Lookup,
    family: Scalar,
    log_odds: Callable[[Expr], Expr | None],
    ends: tuple[Expr, Expr],
    log_odds_of_ends: tuple[Expr, Expr],
) -> Array:
    """A draw between `ends`. The family's own draw is far quicker, so it stands wherever it falls between them."""
    low, high = map(value, ends)
    drawn = np.array(family.draw(rng, value), dtype=float)
    missed = ~((drawn >= low) & (drawn <= high))
    if not missed.any():
        return drawn
    lower, upper = (value(end)[missed] for end in log_odds_of_ends)
    share = rng.random(lower.shape)

    def log_tail(sign: int) -> Array:
        """The CDF, or its complement, that share of the way from one end to the other."""
        first, second = -np.logaddexp(0, -sign * lower), -np.logaddexp(0, -sign * upper)
        return np.asarray(np.logaddexp(np.log1p(-share) + first, np.log(share) + second))

    target, formula = log_tail(1) - log_tail(-1), log_odds(_X)
    assert formula is not None
    function = _as_function(formula, lambda expr: value(expr)[missed])
    rounded = np.floor if isinstance(family, Discrete) else np.asarray
    drawn[missed] = rounded(_bisect(lambda x: function(rounded(x)) < target, low[missed], high[missed]))
    return drawn


@np.errstate(all="ignore")
def draw_from_list(rng: np.random.Generator, value: Lookup, family: Scalar, low: Expr, high: Expr) -> Array:
    """A draw from the whole numbers between `low` and `high`, by the Gumbel-max trick, which stays in logs."""
    least, greatest = value(low), value(high)
    drawn, best = np.array(least), np.full(least.shape, -np.inf)
    for x in whole_numbers(least, greatest):
        score = value(family.log_density(as_expr(x))) + rng.gumbel(size=best.shape)
        wins = (least <= x) & (x <= greatest) & (score > best)
        drawn[wins], best[wins] = x, np.asarray(score)[wins]
    return drawn


def _as_function(formula: Expr, value: Callable[[Expr], Array]) -> Callable[[Array], Array]:
    """An elementwise formula in `_X`, as a function of an array."""
    nodes = list(walk(formula, descend=lambda node: _X in node.variables))
    given = {node: value(node) for node in nodes if _X not in node.variables}

    def function(x: Array) -> Array:
        known = given | {_X: x}
        for node in nodes:
            if node not in known and node.op.function:
                known[node] = node.op.function(*(known[arg] for arg in node.args))
        return known[formula]

    return function


def _bisect(is_below: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The least double at which `is_below` fails. Halving the count of doubles finds it in 64 steps, on any range."""
    first, last = _rank(low.view(np.int64)) - 1, _rank(high.view(np.int64))
    for _ in range(64):
        middle = (first >> 1) + (last >> 1) + ((first | last) & 1)
        below = is_below(_rank(middle).view(float))
        first, last = np.where(below, middle, first), np.where(below, last, middle)
    return _rank(last).view(float)


def _rank(bits: Array) -> Array:
    """From the bits of a double to an integer in the same order, and back."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
