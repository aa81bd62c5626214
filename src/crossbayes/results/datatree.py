"""A whole fit in ArviZ's layout, where each plate is a dimension of the same name, with its labels."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from crossbayes.errors import InputError, UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes
from crossbayes.ir.distribution import Discrete
from crossbayes.ir.expr import Expr
from crossbayes.results.limits import MAX_EXPORTED
from crossbayes.results.pointwise import Term, is_present, observations
from crossbayes.results.predictive import Predictions
from crossbayes.system.files import replacing


class Group(xr.Dataset):  # type: ignore[misc]
    """A group of an `InferenceData` that reads like one of a `DataTree`, so that a program runs beside either ArviZ."""

    __slots__ = ()

    def to_dataset(self) -> xr.Dataset:
        return xr.Dataset(self.data_vars, self.coords, self.attrs)


def for_arviz(groups: Mapping[str, xr.Dataset]) -> Any:
    installed = next(iter(distributions(name="arviz")), None)
    if installed is None or not installed.version.startswith("0."):
        return xr.DataTree.from_dict(groups)
    groups = {name: Group(each.data_vars, each.coords, each.attrs) for name, each in groups.items()}
    return import_module("arviz").InferenceData(**groups)


def save(groups: Mapping[str, xr.Dataset], path: Path) -> None:
    with replacing(path) as scratch:
        xr.DataTree.from_dict(groups).to_netcdf(scratch, engine="h5netcdf")


class Export:
    """Builds the groups. `left_out` says why any that a model cannot have, or that is too large, is absent."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._leading = problem, [*problem.grid, "chain", "draw"]
        self._labels: dict[str, Any] = {axis.name: list(problem.labels_of(axis)) for axis in problem.sizes}
        self._labels |= problem.grid
        self._observed = {site.name: site for site in problem.written.sites if site.observed}
        self.groups: dict[str, xr.Dataset] = {}
        self.left_out: list[str] = []

    def add_fit(self, settings: Settings, draws: Mapping[str, Array], statistics: Mapping[str, Array]) -> None:
        """`draws` and the sampler's `statistics` have shape (*grid, chain, draw, *plates)."""
        problem = self._problem
        self._add("posterior", {name: self._drawn(name, values) for name, values in draws.items()})
        self._add("sample_stats", {name: (self._leading, values) for name, values in statistics.items()})
        inputs: dict[str, dict[str, Any]] = {"observed_data": {}, "constant_data": {}}
        for item in (item for item in problem.spec.data if item.name not in problem.grid):
            if item.name in self._observed and isinstance(item.value, Expr):
                values = observations(problem, self._observed[item.name])
                inputs["observed_data"][item.name] = self._outcome(item.name, [], values)
            else:
                arrays = {leaf.attr: (_names(leaf.axes), problem.evaluator(leaf).copy()) for leaf in item.leaves}
                inputs["observed_data" if item.name in self._observed else "constant_data"] |= arrays
        for group, variables in inputs.items():
            self._add(group, variables)
        self.groups["posterior"].attrs = {
            "inference_library": "crossbayes",
            "inference_library_version": version("crossbayes"),
            "backend": settings.backend,
            "discrete": settings.discrete,
            "seed": settings.seed,
            **({"target_accept": settings.target_accept, "metric": settings.metric} if statistics else {}),
            **({"max_tree_depth": settings.max_tree_depth} if statistics else {}),
        }

    def add_log_likelihood(self, terms: Sequence[Term], draws: Mapping[str, Array]) -> None:
        self._add(
            "log_likelihood",
            {
                name: (self._leading + self._kept(name, plates, present), draws[name])
                for name, _, plates, present in terms
            },
        )

    def add_draws(self, group: str, draws: Mapping[str, Array]) -> None:
        """Of any variables, for the fit's own data."""
        self._add(
            group,
            {
                name: self._outcome(name, self._leading, x) if name in self._observed else self._drawn(name, x)
                for name, x in draws.items()
            },
        )

    def add_predictions(self, predictions: Predictions) -> None:
        variables = {name: (self._leading + list(predictions.plates[name]), x) for name, x in predictions.items()}
        self._add("predictions", variables, {name: list(each) for name, each in predictions.labels.items()})

    @contextmanager
    def optional(self, group: str, numbers: int) -> Iterator[bool]:
        """Yields whether there is room for a group of this many numbers, and notes any reason that it is left out."""
        held = sum(values.size for each in self.groups.values() for values in each.data_vars.values())
        if not (has_room := held + numbers <= MAX_EXPORTED):
            self.left_out.append(f"{group} is left out: with it the export would pass {MAX_EXPORTED:,} numbers")
        try:
            yield has_room
        except (UnsupportedError, InputError) as error:
            self.left_out.append(f"{group} is left out: {error}")

    def _add(self, group: str, variables: dict[str, Any], labels: Mapping[str, Any] | None = None) -> None:
        if variables:
            found = xr.Dataset(variables).transpose("chain", "draw", ..., missing_dims="ignore")
            coordinates = {dim: (labels or self._labels).get(dim, np.arange(size)) for dim, size in found.sizes.items()}
            self.groups[group] = found.assign_coords(coordinates)

    def _drawn(self, name: str, values: Array) -> tuple[list[str], Array]:
        return self._leading + _names(self._problem.spec[name].axes), values

    def _outcome(self, name: str, leading: list[str], values: Array) -> tuple[list[str], Array]:
        """ArviZ knows no missing values, and tells counts by their type."""
        site = self._observed[name]
        present = is_present(self._problem, site)
        values = values if present.all() else values[..., present]
        is_count = isinstance(site.distribution, Discrete) and (abs(values) < 2**63).all()
        return leading + self._kept(name, site.plates, present), values.astype(np.int64) if is_count else values

    def _kept(self, name: str, plates: Axes, present: Array) -> list[str]:
        """The plates' names or, where values are missing, that of a dimension over the others."""
        if present.all():
            return _names(plates)
        dimension, places = "_".join([name, *_names(plates), "observed"]), np.argwhere(present).tolist()
        members = [[self._labels[axis.name][i] for axis, i in zip(plates, row, strict=True)] for row in places]
        self._labels[dimension] = [each[0] if len(each) == 1 else ",".join(map(str, each)) for each in members]
        return [dimension]


def _names(axes: Axes) -> list[str]:
    return [axis.name for axis in axes]
