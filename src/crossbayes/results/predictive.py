"""Predictive draws: the spec as it was written, run forwards from its priors or from the draws of a fit."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from crossbayes.errors import InputError, UnsupportedError
from crossbayes.inference.binding import bind, original
from crossbayes.inference.labels import Labels, resolve_labels
from crossbayes.inference.new_data import NewData
from crossbayes.inference.problem import Problem
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import DRAW, Axes, Axis
from crossbayes.ir.distribution import Scalar
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import Expr, Operand, as_expr, variable_leaf
from crossbayes.ir.graph import substitute
from crossbayes.ir.spec import Gaps, Site, Spec
from crossbayes.reporting.table import Table
from crossbayes.results.limits import blocks_of_draws, element_names, require_room
from crossbayes.results.pointwise import by_matrix_products, is_present, refuse_factors_of_rows


class Predictions(dict[str, Array]):
    """Draws by name, each of shape (chain, draw, *plates). `plates` has their names, and `labels` their members."""

    def __init__(self, draws: Mapping[str, Array], axes: Mapping[str, Axes], labels: Mapping[Axis, Any]) -> None:
        super().__init__(draws)
        self.plates = {name: tuple(axis.name for axis in axes[name]) for name in draws}
        self.labels: dict[str, Sequence[str] | range] = {axis.name: each for axis, each in labels.items()}

    @np.errstate(invalid="ignore", over="ignore")  # the tails of a prior
    def summary(self) -> Table:
        """A row for each member, with its mean, standard deviation and central 95% interval."""
        tables = []
        for name, draws in self.items():
            flat = draws.reshape(prod(draws.shape[:2]), -1)
            names = element_names(name, [self.labels[plate] for plate in self.plates[name]])
            limits = zip(("low", "median", "high"), np.quantile(flat, [0.025, 0.5, 0.975], axis=0), strict=True)
            tables.append(Table({"quantity": names, "mean": flat.mean(0), "sd": flat.std(0, ddof=1), **dict(limits)}))
        return Table.concatenate(tables)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class _Inputs(NamedTuple):
    evaluator: Evaluator
    sizes: Mapping[Axis, int]
    labels: Labels
    absent: Collection[Expr] = ()
    """The observed variables that the data leave out, in whole or in part."""


def from_prior(
    spec: Spec, data: Mapping[str, Any], shape: tuple[int, int], seed: int, labels: Labels, names: Iterable[str] = ()
) -> Predictions:
    """Draws of the variables and reports that are named, or else of all. Observations may be left out of `data`."""
    _require_scalars(spec)
    for factor in spec.factors:
        raise UnsupportedError(f"cannot draw from the prior: its factor {factor.name} is no distribution to draw from")
    data, labels = resolve_labels(spec, data, labels)
    observed = {site.name: site.leaf for site in spec.sites if site.observed}
    given = tuple(
        replace(item, gaps=Gaps.of(observed[item.name])) if item.name in observed else item
        for item in spec.data
        if item.name in data or item.name not in observed
    )
    values, sizes = bind(replace(spec, data=given), data)
    outcomes = set(observed.values())
    inputs = _Inputs(
        Evaluator(values),
        sizes,
        labels,
        {leaf for leaf in outcomes if leaf not in values or np.isnan(values[leaf]).any()},
    )
    for requirement in spec.requirements:
        if outcomes.isdisjoint(requirement.holds.leaves) and (message := inputs.evaluator.violation(requirement)):
            raise InputError(message)
    wanted = {name: spec[name] for name in names or [*spec.latent, *spec.reports, *observed]}
    return _forwards(spec, inputs, wanted, lambda *_: None, shape, np.random.default_rng(seed))


def from_fit(
    problem: Problem,
    draws_of: Callable[[Expr], Array],
    shape: tuple[int, int],
    seed: int,
    new: NewData | None,
    names: Iterable[str] = (),
) -> Predictions:
    """Draws of what is named, or else of the observed variables: for the fit's own data, or for `new` data."""
    spec, fitted = problem.written, dict[str, Array]()
    _require_scalars(spec)
    refuse_factors_of_rows(spec, "cannot predict")
    weighted = {leaf: factor.name for factor in spec.factors for leaf in factor.log_density.variables}

    def known(site: Site, block: slice) -> Array | None:
        values = None
        if not site.observed and (new is None or new.keeps(site)):
            if site.name not in fitted:
                fitted[site.name] = draws_of(site.leaf).reshape(prod(shape), *problem.shape_of(site.leaf))
            values = new.carried(fitted[site.name][block], site.plates) if new else fitted[site.name][block]
        if site.leaf in weighted and (values is None or np.isnan(values).any()):
            raise UnsupportedError(f"cannot draw new members of {site.shown_name}: {weighted[site.leaf]} is a factor")
        return values

    source = new or problem
    wanted = {name: spec[name] for name in names or [site.name for site in spec.sites if site.observed]}
    rng = np.random.default_rng(problem.seeds(seed, "predictions")[0])
    observed = [site for site in spec.sites if site.observed]
    absent = {x.leaf for x in observed if (x.leaf not in new.inputs if new else not is_present(problem, x).all())}
    return _forwards(spec, _Inputs(source.evaluator, source.sizes, source.labels, absent), wanted, known, shape, rng)


def _require_scalars(spec: Spec) -> None:
    for site in spec.sites:
        if not isinstance(site.distribution, Scalar):
            family = type(site.distribution).__name__
            raise UnsupportedError(f"there are no predictive draws of {site.name}, which is {family}; use simulate")


def _forwards(
    spec: Spec,
    inputs: _Inputs,
    wanted: Mapping[str, Expr],
    known: Callable[[Site, slice], Array | None],
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> Predictions:
    """`known` gives a site's values for a block of draws, with NaN for each that is to be drawn, or None for all."""
    if not wanted:
        raise UnsupportedError(f"{spec.name} has no observed variable to predict")
    shapes = {name: tuple(inputs.sizes[axis] for axis in expr.axes) for name, expr in wanted.items()}
    require_room(", ".join(wanted), prod(shape) * sum(map(prod, shapes.values())))
    results = {name: np.empty((prod(shape), *each)) for name, each in shapes.items()}
    sites = _ancestors(spec, wanted.values())
    largest = max((prod(inputs.sizes[axis] for axis in site.plates) for site in sites), default=1)
    for block in blocks_of_draws(prod(shape), largest):
        evaluator, drawn = inputs.evaluator, dict[Expr, Expr]()
        for site in sites:
            values = known(site, block)
            if values is None or np.isnan(values).any():
                size = (block.stop - block.start, *(inputs.sizes[axis] for axis in site.plates))
                fresh = _draw(site, inputs._replace(evaluator=evaluator), drawn, size, rng)
                values = fresh if values is None else np.where(np.isnan(values), fresh, values)
            drawn[site.leaf] = variable_leaf(f"{site.name} drawn", [DRAW, *site.plates])
            evaluator = evaluator.given({drawn[site.leaf]: np.asarray(values, float)})
        for name, expr in wanted.items():
            results[name][block] = evaluator.aligned(by_matrix_products(substitute(expr, drawn)), (DRAW, *expr.axes))
    labels = {axis: inputs.labels.get(original(spec, axis).name, range(size)) for axis, size in inputs.sizes.items()}
    draws = {name: values.reshape(shape + shapes[name]) for name, values in results.items()}
    return Predictions(draws, {name: expr.axes for name, expr in wanted.items()}, labels)


def _ancestors(spec: Spec, exprs: Iterable[Expr]) -> list[Site]:
    needed = {leaf for expr in exprs for leaf in expr.leaves}
    for site in reversed(spec.sites):
        if site.leaf in needed:
            needed |= site.as_factor().log_density.leaves
            needed |= {leaf for end in site.scalar.support for leaf in end.leaves}
    return [site for site in spec.sites if site.leaf in needed]


def _draw(
    site: Site, inputs: _Inputs, drawn: Mapping[Expr, Expr], size: tuple[int, ...], rng: np.random.Generator
) -> Array:
    def value(operand: Operand) -> Array:
        expr = by_matrix_products(substitute(as_expr(operand), drawn))
        if site.leaf in expr.leaves and site.leaf in inputs.absent:
            raise InputError(f"the distribution of {site.name} uses its own values, so the data must give them all")
        return np.broadcast_to(inputs.evaluator.aligned(expr, (DRAW, *site.plates)), size)

    try:
        with np.errstate(all="ignore"):
            return np.asarray(value(0) + site.scalar.draw(rng, value))
    except UnsupportedError as error:
        raise UnsupportedError(f"{site.origin}: cannot draw {site.shown_name}: {error}") from None
    except ValueError as error:
        raise InputError(f"{site.origin}: cannot draw {site.shown_name}: {error}") from None
