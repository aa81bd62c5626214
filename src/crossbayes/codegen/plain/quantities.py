"""What is added to a backend's own program, so that it returns the spec's reports and its discrete variables."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from crossbayes.codegen.plain.data import Fit
from crossbayes.codegen.plain.inversion import by_inversion
from crossbayes.codegen.plain.notation import RANGE, SIZE, is_position
from crossbayes.codegen.plain.outline import Outline, outline_of
from crossbayes.codegen.program import Input, Program
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis
from crossbayes.ir.distribution import Discrete
from crossbayes.ir.expr import Expr, input_leaf, walk
from crossbayes.ir.spec import Spec

MOST_LISTED = 2000
"""A discrete variable with more values is drawn from those that the compiler has found to matter."""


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
    spec, evaluator = problem.spec, problem.evaluator
    if not (spec.discretes or spec.reports or any(site.stands_for for site in spec.parameters)):
        return None
    ranges = {site.leaf: evaluator(site.scalar.support[1] - site.scalar.support[0]).max() for site in spec.discretes}
    is_wide = any(width > MOST_LISTED for width in ranges.values())
    wide = [each for each in problem.marginalised.marginals if ranges[each.variable] > MOST_LISTED] if is_wide else []

    thinned = {each.variable: each for each in wide if not each.lists_every_value}
    sources = {each.name: each.per_member(each.values) for each in wide}
    listed = {name: input_leaf(f"{name}_values", values.axes) for name, values in sources.items()}
    arrays = {listed[name]: evaluator(values) for name, values in sources.items()}
    # Nodes lie between whole numbers, where a framework's own density of a count is not defined.
    outline = outline_of(spec, () if thinned else families, constrain=False, listed=listed)
    draws, sizes = [], dict(problem.sizes)
    for draw in outline.draws:
        if marginal := thinned.get(draw.leaf):
            weights = evaluator(marginal.per_member(vars(marginal)["weights"]))
            draw, tables, more = by_inversion(draw, arrays[draw.values], weights, spec.parameters[0].leaf)
            arrays, sizes = arrays | tables, sizes | more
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
