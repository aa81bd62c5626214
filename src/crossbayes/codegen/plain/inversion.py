"""Drawing a discrete variable whose values are too many to list, by inverting its conditional CDF.

The compiler sums such a variable by panels, each a run of whole numbers over which the terms are smooth. One uniform
number picks a panel by those sums, then one of that panel's parts by theirs, and so on down to a single value.
"""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from crossbayes.codegen.plain.notation import UNIFORM, tidy
from crossbayes.codegen.plain.sums import Draw, Search
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis, Level
from crossbayes.ir.expr import Expr, apply, input_leaf, position, variable_leaf
from crossbayes.ir.functions import cumulative_sum, exp, log, maximum, named, reduce, sqrt, sum_over, take, where
from crossbayes.ir.graph import substitute

NODES_IN_A_PANEL = 32
_PARTS = 128
"""A panel spans up to 16 SDs of the sharpest conditional. Three nodes sum an eighth of an SD to about 1e-10."""
_NOTHING = 1e-300
"""The weight of a node in an empty run, whose sum in logs could otherwise be NaN."""


class Inversion(NamedTuple):
    draw: Draw
    tables: dict[Expr, Array]
    """The inputs that it adds."""
    sizes: dict[Axis, int]
    """Of its axes that no table has."""


class _Run(NamedTuple):
    """Whole numbers in a row."""

    first: Expr
    length: Expr


def by_inversion(draw: Draw, nodes: Array, weights: Array, parameter: Expr) -> Inversion:
    """
    Args:
        draw: Its logits must hold between whole numbers too.
        nodes: The compiler's, of shape (member, node), panel after panel.
        weights: How many whole numbers each node stands for.
        parameter: Any one.
    """
    name, plates = draw.leaf.attr, draw.leaf.axes
    panel, part = Axis(Level.INNER, 1, f"{name}_panel"), Axis(Level.INNER, 1, f"{name}_part")
    node, point = Axis(Level.INNER, 2, f"{name}_node"), Axis(Level.INNER, 2, f"{name}_point")
    tables: dict[Expr, Array] = {}

    def table(role: str, value: Array, *axes: Axis) -> Expr:
        tables[leaf := input_leaf(f"{name}_{role}", (*plates, *axes))] = value
        return leaf

    def log_terms(values: Expr) -> Expr:
        return named(f"{name}_lp", substitute(draw.logits, {draw.values: values}))

    nodes, weights = (x.reshape(len(x), -1, NODES_IN_A_PANEL) for x in (nodes, weights))
    lengths = weights.sum(-1).round()
    firsts = nodes[:, :1, 0].round() + lengths.cumsum(-1) - lengths  # the first panel lists its numbers
    runs = _Run(table("panel_first", firsts, panel), table("panel_length", lengths, panel))
    masses = _masses(log_terms(table("nodes", nodes, panel, node)), table("node_weights", weights, panel, node))
    starts = _pick(name, runs, masses, apply(UNIFORM, parameter, attr=(f"{name}_quantile", plates)))
    first, length, share = states = tuple(variable_leaf(f"{name}_{x}", plates) for x in ("first", "length", "share"))
    parts = _parts(name, _Run(first, length), part)
    updates = _pick(name, parts, _summed(name, parts, log_terms, point), share)
    steps = next(steps for steps in count(1) if _PARTS**steps >= lengths.max())
    search = Search(states, tuple(map(tidy, starts)), tuple(map(tidy, updates)), steps)
    return Inversion(draw._replace(search=search), tables, {part: _PARTS, point: 3})


def _parts(name: str, run: _Run, axis: Axis) -> _Run:
    """Of nearly equal lengths. Some are empty if the run is short."""
    start, stop = (apply(ops.FLOOR, run.length * place / _PARTS) for place in (position(axis), position(axis) + 1))
    return _Run(named(f"{name}_firsts", run.first + start), named(f"{name}_lengths", stop - start))


def _summed(name: str, runs: _Run, log_terms: Callable[[Expr], Expr], axis: Axis) -> Expr:
    """By the three-point Gauss rule for sums, which simply lists a run of up to three numbers."""
    length, place = runs.length, position(axis)
    gap_squared = named(f"{name}_gap_squared", (3 * length**2 - 7) / 20)
    outer = named(f"{name}_outer_weight", length * (length**2 - 1) / (24 * gap_squared))
    points = runs.first + maximum(length - 1, 0) / 2 + (place - 1) * sqrt(maximum(gap_squared, 0))
    return _masses(log_terms(named(f"{name}_points", points)), where(place == 1, length - 2 * outer, outer))


def _masses(log_terms: Expr, weights: Expr) -> Expr:
    """In proportion to the sum of each run. The last two axes are those of the runs, and of the nodes in each."""
    run, node = log_terms.axes[-2:]
    totals = reduce(ops.LOGSUMEXP, node, log_terms + log(maximum(weights, _NOTHING)))
    return exp(totals - reduce(ops.MAX, run, totals))


def _pick(name: str, runs: _Run, masses: Expr, share: Expr) -> tuple[Expr, Expr, Expr]:
    """The first number and the length of the run that reaches this share of the mass, and the share of its own."""
    axis = masses.axes[-1]
    reached = cumulative_sum(masses, axis)
    target = named(f"{name}_target", share * reduce(ops.MAX, axis, reached))
    index = named(f"{name}_index", sum_over(reached < target, axis))
    below = named(f"{name}_below", reduce(ops.MAX, axis, where(reached < target, reached, 0)))
    rest = (target - below) / (take(reached, axis, index) - below)
    return take(runs.first, axis, index), take(runs.length, axis, index), rest
