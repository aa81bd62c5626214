"""What is added to a backend's own program, so that it returns the spec's reports and its discrete variables."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from crossbayes.codegen.plain.data import Fit
from crossbayes.codegen.plain.notation import RANGE, SIZE, UNIFORM, is_position, tidy
from crossbayes.codegen.plain.outline import Outline, outline_of
from crossbayes.codegen.plain.sums import Draw
from crossbayes.codegen.program import Input, Program
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis, Level, union
from crossbayes.ir.distribution import Discrete
from crossbayes.ir.expr import Expr, apply, input_leaf, walk
from crossbayes.ir.functions import cumulative_sum, exp, log, minimum, named, reduce, sum_over, take
from crossbayes.ir.graph import substitute
from crossbayes.ir.spec import Spec

MOST_LISTED = 2000
"""A discrete variable with more values is drawn from those that the compiler has found to matter."""
_PROPOSALS = 16


class Entry(NamedTuple):
    """An input that the quantities use."""

    leaf: Expr
    value: Array
    is_whole: bool
    shared: Input | None
    """The program's own input, if that holds the same."""


@dataclass(frozen=True, eq=False)
class Quantities:
    spec: Spec
    outline: Outline
    entries: tuple[Entry, ...]
    sizes: Mapping[Axis, int]
    """Of each axis that they use, other than the values of a discrete variable."""

    @property
    def names(self) -> list[str]:
        return [*(str(draw.leaf) for draw in self.outline.draws), *self.outline.reports]

    @property
    def parameters(self) -> list[Expr]:
        """Those that they use."""
        used = frozenset().union(*(root.variables for root in self.outline.result_roots))
        return [site.leaf for site in self.spec.parameters if site.leaf in used]


def quantities_for(problem: Fit, program: Program, families: Collection[str]) -> Quantities | None:
    """For a framework that has these `families`. None if the program's parameters are all that there is to return."""
    spec, evaluator, arrays = problem.spec, problem.evaluator, dict[Expr, Array]()
    if not (spec.discretes or spec.reports or any(site.stands_for for site in spec.parameters)):
        return None
    ranges = {site.leaf: evaluator(site.scalar.support[1] - site.scalar.support[0]).max() for site in spec.discretes}
    is_wide = any(width > MOST_LISTED for width in ranges.values())
    wide = [each for each in problem.marginalised.marginals if ranges[each.variable] > MOST_LISTED] if is_wide else []

    def hoisted(name: str, value: Array, like: Expr) -> Expr:
        arrays[leaf := input_leaf(name, like.axes)] = value
        return leaf

    sources = {each.name: each.per_member(each.values) for each in wide}
    listed = {name: hoisted(f"{name}_values", evaluator(values), values) for name, values in sources.items()}
    outline, draws = outline_of(spec, families, constrain=False, listed=listed), []
    sizes = dict(problem.sizes)
    for draw in outline.draws:
        marginal = next((each for each in wide if each.variable is draw.leaf and not each.lists_every_value), None)
        if marginal:
            weights = evaluator(marginal.per_member(vars(marginal)["weights"]))
            firsts = arrays[draw.values][..., :1].round() + weights.cumsum(-1) - weights
            runs = hoisted(f"{draw.leaf}_weights", weights, draw.values)
            starts = hoisted(f"{draw.leaf}_firsts", firsts, draw.values)
            draw = _resampled(draw, runs, starts, spec.parameters[0].leaf)
            sizes[draw.axis] = _PROPOSALS
        draws.append(draw)
    outline = replace(outline, variables=(), factors=(), draws=tuple(draws))

    nodes, counted = list(walk(*outline.result_roots)), outline.counted()
    counted |= {site.leaf for site in spec.sites if site.observed and isinstance(site.distribution, Discrete)}
    counted |= {draw.values for draw in draws}
    shared = {item.source: item for item in program.inputs if item.kind != "index"}
    shared |= {listed[name]: shared[source] for name, source in sources.items() if source in shared}
    entries = []
    for leaf in (node for node in nodes if node.op is ops.INPUT and not is_position(node)):
        value = arrays[leaf] if leaf in arrays else evaluator(leaf)
        sizes |= dict(zip(leaf.axes, value.shape, strict=True))
        is_whole = leaf in counted and bool((value % 1 == 0).all() and np.abs(value).max() < 2**31)
        own = shared.get(leaf)
        own = own if own and (own.kind == "count") >= is_whole else None
        is_whole = own.kind == "count" if own else is_whole
        entries.append(Entry(leaf, value.astype(np.int64) if is_whole else value, is_whole, own))
    axes = {axis for node in nodes for axis in ((node.attr,) if node.op is SIZE else node.axes)}
    axes |= {axis for draw in draws for axis in draw.leaf.axes}
    axes -= {node.attr for node in nodes if node.op is RANGE}
    return Quantities(spec, outline, tuple(entries), {axis: sizes[axis] for axis in sorted(axes)})


def _resampled(draw: Draw, weights: Expr, firsts: Expr, parameter: Expr) -> Draw:
    """Where each listed value is a node that stands for a run of whole numbers: propose some, and weigh those.

    A proposal picks a node by its probability, and a number evenly from its run (Rubin's importance resampling).
    """
    axis, name = draw.axis, draw.leaf.attr
    proposal = Axis(Level.INNER, 2, f"{name}_proposal")
    first, second = (
        apply(UNIFORM, parameter, attr=(f"{name}_{role}", union(draw.leaf.axes, [proposal]))) for role in ("u", "v")
    )
    at_nodes = named(f"{name}_lp", draw.logits)
    logits = at_nodes + log(weights)
    reached = cumulative_sum(exp(logits - reduce(ops.LOGSUMEXP, axis, logits)), axis)
    node = named(f"{name}_node", sum_over(reached < first * reduce(ops.MAX, axis, reached), axis))
    last = reduce(ops.MAX, axis, firsts + weights) - 1
    values = apply(ops.FLOOR, take(firsts, axis, node) + second * take(weights, axis, node))
    values = named(f"{name}_proposals", minimum(values, apply(ops.FLOOR, last + 0.5)))
    ratios = substitute(draw.logits, {draw.values: values}) - take(at_nodes, axis, node)
    return Draw(draw.leaf, proposal, tidy(values), tidy(ratios))
