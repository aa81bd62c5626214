"""The data of a plain program: the user's own, under the spec's names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from crossbayes.codegen.plain.notation import IS_MISSING, TO_INTEGER, tidy
from crossbayes.codegen.plain.outline import Outline, outline_of
from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Axis, Level
from crossbayes.ir.distribution import Discrete
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import ZERO, Expr, apply, input_leaf, variable_leaf
from crossbayes.ir.functions import MAX_TERMS, cumulative_sum, maximum, named, sum_over, where
from crossbayes.ir.graph import rewrite, substitute
from crossbayes.ir.spec import Data, Site, Spec
from crossbayes.language import UnlabelledMultinomial
from crossbayes.language.coordinates import Rescaled

_LARGEST_INTEGER = 2**31 - 1


class Fit(Protocol):
    """What is used of a `Problem`."""

    spec: Spec
    evaluator: Evaluator
    sizes: dict[Axis, int]
    labels: Mapping[str, Sequence[str]]

    @property
    def marginalised(self) -> Spec: ...


class Column(NamedTuple):
    """One entry of the data."""

    name: str
    leaf: Expr
    order: Axes
    """The dimensions of the user's array."""
    is_whole: bool = False
    indexes: Axis | None = None
    is_ragged: bool = False
    """Whether its rows may differ in length, and are then filled out with zeros."""


@dataclass(frozen=True, eq=False)
class PlainModel:
    spec: Spec
    outline: Outline
    columns: tuple[Column, ...]
    values: Mapping[str, Array]
    """Of each column, in the data at hand."""
    sizes: Mapping[Axis, int]
    """Of each plate that the spec declares, and of the rows of a ragged column."""
    labels: Mapping[str, Sequence[str]]

    @property
    def gaps(self) -> dict[Axis, Expr]:
        """Each plate that has a member for every missing value of a column, and that column."""
        return _gap_plates(self.spec)

    @property
    def names(self) -> list[str]:
        """All that the spec calls something."""
        groups = self.columns, self.outline.variables, self.sizes
        named = [*(each.name for group in groups for each in group), *(str(draw.leaf) for draw in self.outline.draws)]
        return list(dict.fromkeys([*named, *self.outline.reports]))


def plain_model(problem: Fit, families: Collection[str]) -> PlainModel:
    """For a framework that has these `families`."""
    spec, evaluator, sizes = problem.spec, problem.evaluator, problem.sizes
    columns, values, swaps = list[Column](), dict[str, Array](), dict[Expr, Expr]()
    own_sizes = {axis: sizes[axis] for axis in spec.plates if axis not in (*spec.derived_plates, *_gap_plates(spec))}
    moved = dict[Axis, Axis]()
    for item in spec.data:
        if isinstance(item.value, Expr):
            column = Column(item.name, item.value, item.plates, indexes=item.indexes)
            values[item.name] = evaluator(item.value).transpose([item.value.axes.index(axis) for axis in item.plates])
            swaps |= _gaps(spec, item)
        else:
            column, values[item.name], counts = _counts(spec, item, evaluator)
            own_sizes[column.order[-1]] = values[item.name].shape[-1]
            swaps |= counts
            moved[item.leaves[0].axes[0]] = column.order[-1]
        columns.append(column)
    # An observed count with gaps is also a latent variable, which needs a name of its own.
    filled = {x.leaf: variable_leaf(f"{x.name}_filled", x.plates) for x in spec.discretes if x.name in values}

    def along_columns(expr: Expr) -> Expr:
        return apply(expr.op, *expr.args, attr=moved[expr.attr]) if expr.op is ops.SUM and expr.attr in moved else expr

    outline = outline_of(spec, families).map(lambda x: tidy(rewrite(substitute(x, swaps | filled), along_columns)))
    _check_ranges(spec, evaluator)

    counted = outline.counted() | {
        site.leaf for site in spec.sites if site.observed and isinstance(site.distribution, Discrete)
    }
    for place, column in enumerate(columns):
        value = values[column.name]
        if (column.leaf in counted or column.indexes or column.is_ragged) and (value % 1 == 0).all():
            if np.abs(value).max() > _LARGEST_INTEGER:
                raise UnsupportedError(
                    f"{column.name} holds {np.abs(value).max():,.0f}, past a plain program's {_LARGEST_INTEGER:,}"
                )
            columns[place], values[column.name] = column._replace(is_whole=True), value.astype(np.int64)
    return PlainModel(spec, outline, tuple(columns), values, own_sizes, problem.labels)


def _gap_plates(spec: Spec) -> dict[Axis, Expr]:
    return {item.gaps.plate: item.leaves[0] for item in spec.data if item.gaps and item.gaps.plate}


def _gaps(spec: Spec, item: Data) -> dict[Expr, Expr]:
    if not item.gaps:
        return {}
    is_missing = apply(IS_MISSING, item.leaves[0])
    known = where(is_missing, 0, item.leaves[0])
    is_count = any(site.name == item.name and isinstance(site.distribution, Discrete) for site in spec.sites)
    swaps = {item.gaps.is_missing: is_missing, item.gaps.known: apply(TO_INTEGER, known) if is_count else known}
    if item.gaps.numbers is None:
        return swaps
    if any(site.plates == (item.gaps.plate,) and _has_own_ends(site) for site in spec.parameters):
        raise UnsupportedError(
            f"a plain program cannot impute {item.name}, whose range differs from one value to the next; "
            "emit it without plain"
        )
    # The gaps are numbered in order, last plate fastest.
    earlier, within = ZERO, is_missing
    for axis in reversed(is_missing.axes):
        earlier, within = earlier + cumulative_sum(within, axis) - within, sum_over(within, axis)
    numbers = apply(TO_INTEGER, where(is_missing, earlier, 0))
    return swaps | {item.gaps.numbers: named(f"{item.name}_gap_number", numbers)}


def _has_own_ends(site: Site) -> bool:
    prior = site.distribution.base if isinstance(site.distribution, Rescaled) else site.scalar
    return any(end.axes for end in prior.support)


def _counts(spec: Spec, item: Data, evaluator: Evaluator) -> tuple[Column, Array, dict[Expr, Expr]]:
    """Unlabelled counts as the user has them, a row for each sample, and the spec's table of them in those terms."""
    site = next(site for site in spec.sites if site.name == item.name)
    if not isinstance(site.distribution, UnlabelledMultinomial):
        raise UnsupportedError(f"{site.origin}: a plain program cannot read the data of {site.distribution.label}")
    distinct, frequencies = item.leaves
    rows = [np.repeat(evaluator(distinct), row.astype(int))[::-1] for row in evaluator(frequencies)]
    table = np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])
    counts = input_leaf(item.name, [*item.plates, Axis(Level.INNER, 1, f"{item.name}_column")])
    column = Column(item.name, counts, counts.axes, is_ragged=True)
    return column, table, {distinct: maximum(counts, 1), frequencies: counts > 0, frequencies * distinct: counts}


def _check_ranges(spec: Spec, evaluator: Evaluator) -> None:
    for site in spec.discretes:
        low, high = site.scalar.support
        if (count := evaluator(high).max() - evaluator(low).min() + 1) > MAX_TERMS:
            raise UnsupportedError(
                f"{site.origin}: a plain program lists every value of {site.name}, and {count:,.0f} are too many; "
                f"keep its prior within {MAX_TERMS:,}, or emit it without plain"
            )
