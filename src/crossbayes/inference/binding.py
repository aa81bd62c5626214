"""From the data that a user supplies to the arrays behind a spec's inputs."""

from collections.abc import Mapping
from functools import partial
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from crossbayes.errors import InputError
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis
from crossbayes.ir.expr import Expr, position
from crossbayes.ir.spec import Data, Gaps, Spec

MAX_PLATE = 10_000_000


def bind(spec: Spec, data: Mapping[str, Any]) -> tuple[dict[Expr, Array], dict[Axis, int]]:
    """The value of each input leaf, and the size of each plate. Data that the spec does not use are ignored."""
    if missing := [item.name for item in spec.data if item.name not in data]:
        raise InputError(f"the model {spec.name} needs data for {', '.join(missing)}")
    values: dict[Expr, Array] = {}
    sizes = {axis: size for axis, size in spec.plates.items() if size is not None}
    for item in spec.data:
        shape = _bind_one(item, data[item.name], values)
        for axis, length in zip(map(partial(original, spec), item.plates), shape, strict=True):
            if sizes.setdefault(axis, length) != length:
                raise InputError(f"{item.name} has {length} values along {axis.name}, but there are {sizes[axis]}")
        if item.gaps:
            _bind_gaps(item.gaps, values[item.leaves[0]], values, sizes)
    for axis in spec.plates:
        indices = {item.name: values[item.value] for item in spec.data if item.indexes == axis}  # type: ignore[index]
        if derived := spec.derived_plates.get(axis):
            sizes[axis] = derived.size(sizes[derived.source])
            if not sizes[axis]:
                raise InputError(f"{derived.source.name} needs at least 2 members, for shares or correlations")
        elif axis not in sizes:
            sizes[axis] = _size_from(axis, data, indices)
        elif isinstance(stated := data.get(axis.name), Real) and stated != sizes[axis]:
            raise InputError(f"{axis.name} is given as {stated:g} members, but there are {sizes[axis]}")
        _check_plate(axis, sizes[axis], indices)
        values[position(axis)] = np.arange(sizes[axis], dtype=float)
    for site in spec.sites:
        if prod(sizes[axis] for axis in site.plates) > MAX_PLATE:
            raise InputError(f"{site.name} would have more than {MAX_PLATE:,} values, which is the limit")
    return values, sizes


def original(spec: Spec, plate: Axis) -> Axis:
    """The plate that a twin has its members from. Any other plate is its own original."""
    derived = spec.derived_plates.get(plate)
    return derived.source if derived and derived.relation == "twin" else plate


def starts_with(spec: Spec, whole: Mapping[Expr, Array], start: Mapping[Expr, Array], plate: Axis) -> bool:
    """Whether the bound data `start` are those of `whole`, less any members at the end of the spec's one plate."""
    members = slice(len(start[position(plate)]))
    cut = {
        leaf: value[tuple(members if axis == plate else slice(None) for axis in leaf.axes)]
        for leaf, value in whole.items()
    }
    for item in spec.data:
        if not isinstance(item.value, Expr):
            cut |= item.value.compacted(cut)
    return all(np.array_equal(cut[leaf], value) for leaf, value in start.items())


def numbers(name: str, value: Any, *, may_be_missing: bool = False) -> Array:
    """A missing value, which may be NaN, None, masked or empty text, comes back as NaN."""
    try:
        array = _floats(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a number or a rectangular array of numbers: {error}") from error
    if (bad := np.isinf(array) if may_be_missing else ~np.isfinite(array)).any():
        raise InputError(
            f"{name} must be finite{' with nothing missing' * (not may_be_missing)}, but holds {array[bad][0]}"
        )
    return array


def missing_values(spec: Spec, data: Mapping[str, Any]) -> tuple[frozenset[str], frozenset[str]]:
    """The observed variables that have missing values, and those of them that lack only part of some vector."""
    sites = {site.name: site for site in spec.sites if site.observed and isinstance(site.value, Expr)}
    incomplete, broken = set(), set()
    for item in (item for item in spec.data if item.name in sites and item.name in data and not item.gaps):
        is_missing = np.isnan(numbers(item.name, data[item.name], may_be_missing=True))
        if is_missing.any():
            incomplete.add(item.name)
            if sites[item.name].event and is_missing.ndim and (is_missing.any(-1) != is_missing.all(-1)).any():
                broken.add(item.name)
    return frozenset(incomplete), frozenset(broken)


def _floats(value: Any) -> Array:
    if np.ma.isMaskedArray(value):
        return np.asarray(np.ma.filled(value.astype(float), np.nan))
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError):
        cells = np.array(value, dtype=object)
        is_empty = np.reshape([str(cell).strip() in ("", "<NA>") for cell in cells.flat], cells.shape)
        return np.where(is_empty, np.nan, cells).astype(float)


def _bind_gaps(gaps: Gaps, array: Array, values: dict[Expr, Array], sizes: dict[Axis, int]) -> None:
    is_missing = np.isnan(array)
    values |= {gaps.known: np.where(is_missing, 0, array), gaps.is_missing: np.asarray(is_missing, dtype=float)}
    if gaps.plate and gaps.numbers is not None:
        sizes[gaps.plate] = int(is_missing.sum())
        values[gaps.numbers] = np.where(is_missing, is_missing.cumsum().reshape(array.shape) - 1.0, 0)
        values.update(zip(gaps.places, np.argwhere(is_missing).T.astype(float), strict=True))


def _bind_one(item: Data, value: Any, values: dict[Expr, Array]) -> tuple[int, ...]:
    if not isinstance(item.value, Expr):
        leaves, shape = item.value.bind(item.name, value)
        values.update(leaves)
        return shape
    array = numbers(item.name, value, may_be_missing=item.gaps is not None)
    if array.ndim != len(item.plates):
        wanted = f"an array by {' and '.join(axis.name for axis in item.plates)}" if item.plates else "a single number"
        raise InputError(f"{item.name} must be {wanted}, but has shape {array.shape}")
    values[item.value] = array.transpose([item.plates.index(axis) for axis in item.value.axes])
    return array.shape


def _size_from(axis: Axis, data: Mapping[str, Any], indices: Mapping[str, Array]) -> int:
    if axis.name in data:
        stated = numbers(axis.name, data[axis.name])
        if stated.ndim or stated % 1:
            raise InputError(f"{axis.name} is the size of a plate, so it must be one whole number")
        return int(stated)
    if not indices:
        raise InputError(f"no data give the size of the plate {axis.name}; add a number called {axis.name}")
    used = np.unique(np.concatenate([index.ravel() for index in indices.values()]))
    size = int(used.max(initial=0)) + 1
    if 0 < len(used) < size and used[0] >= 0 and not (used % 1).any():
        raise InputError(_explain_gaps(axis.name, " and ".join(indices), used))
    return size


def _explain_gaps(plate: str, indices: str, used: Array) -> str:
    """Why whole numbers that are all that sizes a plate would leave some of its members with no data."""
    size, shown = (
        int(used[-1]) + 1,
        ", ".join(f"{value:.0f}" for value in used[:3]) + (", ..." if len(used) > 3 else ""),
    )
    as_labels = f'list them as labels in the data, as "{plate}": [{shown}]'
    if used[0] == 1 and len(used) == size - 1:
        cause = f"it seems to count from 1, but indices count from 0; subtract 1, or {as_labels}"
    else:
        cause = f"if these are IDs, {as_labels}"
    return (
        f"{indices} would leave {size - len(used):,} of the {size:,} members of {plate} empty: {cause}. "
        f'If empty members are meant, give the size, as "{plate}": {size}'
    )


def _check_plate(axis: Axis, size: int, indices: Mapping[str, Array]) -> None:
    if not 0 < size <= MAX_PLATE:
        raise InputError(f"the plate {axis.name} must have from 1 to {MAX_PLATE:,} members, not {size:,}")
    for name, index in indices.items():
        if (bad := (index < 0) | (index >= size) | (index % 1 != 0)).any():
            raise InputError(
                f"{name} indexes {axis.name} from 0 to {size - 1}, so it cannot be {index[bad][0]:.15g}; "
                f'to count from 1 or use IDs, list them as labels in the data, as "{axis.name}": [...]'
            )
