"""A whole fit in ArviZ's layout, where each plate is a dimension of the same name, with its labels."""

from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.expr import Expr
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


def groups_of(
    problem: Problem,
    settings: Settings,
    draws: Mapping[str, Array],
    statistics: Mapping[str, Array],
    warnings: list[str],
) -> dict[str, xr.Dataset]:
    """`draws` and the sampler's `statistics` have shape (*grid, chain, draw, *plates)."""
    leading = [*problem.grid, "chain", "draw"]
    labels: dict[str, Any] = {axis.name: list(problem.labels_of(axis)) for axis in problem.sizes} | problem.grid

    def dataset(variables: dict[str, Any]) -> xr.Dataset:
        found = xr.Dataset(variables).transpose("chain", "draw", ..., missing_dims="ignore")
        return found.assign_coords({dim: labels.get(dim, np.arange(size)) for dim, size in found.sizes.items()})

    def dimensions(expr: Expr) -> list[str]:
        return [axis.name for axis in expr.axes]

    groups = {"posterior": {name: (leading + dimensions(problem.spec[name]), x) for name, x in draws.items()}}
    if statistics:
        groups["sample_stats"] = {name: (leading, values) for name, values in statistics.items()}
    observed = {site.name for site in problem.spec.sites if site.observed}
    for item in problem.spec.data:
        if item.name not in problem.grid:
            group = groups.setdefault("observed_data" if item.name in observed else "constant_data", {})
            group |= {leaf.attr: (dimensions(leaf), problem.evaluator(leaf).copy()) for leaf in item.leaves}
    datasets = {name: dataset(variables) for name, variables in groups.items()}
    datasets["posterior"].attrs = {
        "inference_library": "crossbayes",
        "inference_library_version": version("crossbayes"),
        "backend": settings.backend,
        "discrete": settings.discrete,
        "seed": settings.seed,
        "warnings": "\n".join(warnings),
    }
    return datasets
