"""Reading draws that were made elsewhere: a CSV with a `chain` column, CmdStan's CSV, or ArviZ's netCDF."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from crossbayes.compiler.binding import numbers
from crossbayes.errors import InputError
from crossbayes.language.spec import Site
from crossbayes.problem import Problem
from crossbayes.progress import note
from crossbayes.reading import Sheet, factorise, read_sheet
from crossbayes.sampled import Sampled
from crossbayes.settings import Settings
from crossbayes.special import Array

File: TypeAlias = str | os.PathLike[str]
Draws: TypeAlias = File | Sequence[File] | Mapping[str, ArrayLike]
_Chain: TypeAlias = dict[str, Array]
"""Each variable, of shape (draw, *plates)."""

FEWEST_DRAWS = 4

_CHAIN_COLUMNS = ("chain", ".chain", "chain__")
_ORDER_COLUMNS = ("draw", "iteration", ".iteration", "iter", "iter__", ".draw", "draw__")
_STAN_SETTING = re.compile(r"#\s*(save_warmup|num_warmup|warmup|thin)\s*=\s*(\d+|true|false)")


def read_draws(source: Draws, problem: Problem) -> Sampled:
    """From files, whose chains are put together, or from arrays of shape (chain, draw, *plates) by name.

    Every continuous parameter is needed. Discrete variables are read if they are there.
    """
    if problem.shape:
        raise InputError("draws can be judged against a single fit, not a grid")
    if isinstance(source, Mapping):
        chains = _from_arrays("the draws", source, problem)
    else:
        paths = [Path(path).expanduser() for path in ([source] if isinstance(source, str | os.PathLike) else source)]
        chains = [chain for path in paths for chain in _from_file(path, problem)]
    if len({tuple(chain) for chain in chains}) != 1:
        raise InputError("the files of draws must all hold the same variables" if chains else "there are no draws")

    firsts = [next(iter(chain.values())) for chain in chains]
    shortest = min(map(len, firsts))
    if shortest < FEWEST_DRAWS:
        raise InputError(f"each chain needs at least {FEWEST_DRAWS} draws, but one has {shortest}")
    if len({first.tobytes() for first in firsts}) < len(firsts) and all(np.ptp(first) for first in firsts):
        raise InputError("two chains hold the same draws; give each chain once, and a seed of its own")
    if shortest < max(map(len, firsts)):
        note(f"note: the chains differ in length, so the last {shortest:,} draws of each are judged")
    return Sampled(problem, Settings(), {name: np.stack([c[name][-shortest:] for c in chains]) for name in chains[0]})


def _from_file(path: Path, problem: Problem) -> list[_Chain]:
    import h5py

    if path.is_file() and h5py.is_hdf5(path):
        return _from_netcdf(path, problem)
    sheet = read_sheet(path)
    header, body = list(sheet.cells[0]), sheet.select(slice(1, None))
    if "lp__" in header and path.is_file():
        body = body.select(slice(_saved_warmup(path), None))
    if not len(body):
        raise InputError(f"{path} holds no draws")
    values = {}
    for site in _latent(problem):
        columns = _columns(site, header, problem, str(path))
        if columns:
            values[site.name] = body.select(columns=columns).numbers().reshape(-1, *problem.shape_of(site.leaf))
    _require_parameters(str(path), values, header, problem)
    return [{name: x[rows] for name, x in values.items()} for rows in _rows_of_chains(body, header)]


def _rows_of_chains(body: Sheet, header: list[str]) -> list[Array]:
    """Autocorrelation shows only in the order drawn, so a column that numbers the draws is obeyed."""
    lowered = [name.lower() for name in header]
    chain, order = (
        next((lowered.index(name) for name in names if name in lowered), None)
        for names in (_CHAIN_COLUMNS, _ORDER_COLUMNS)
    )
    if chain is None and "lp__" not in header:
        raise InputError(f"{body.name} needs a column called chain, which says the chain of each draw")
    labels, codes = factorise([""] * len(body) if chain is None else body.cells[:, chain].tolist())
    if chain is not None and "" in labels:
        raise InputError(f"{body.where(int((codes == labels.index('')).argmax()), chain)}: this draw has no chain")
    places = np.arange(len(body)) if order is None else body.select(columns=[order]).numbers()[:, 0]
    rows = np.lexsort((places, codes))
    if (repeated := (np.diff(codes[rows]) == 0) & (np.diff(places[rows]) == 0)).any():
        raise InputError(
            f"{body.where(int(rows[repeated.argmax() + 1]))}: this chain has a draw of that number already"
        )
    return np.split(rows, np.bincount(codes).cumsum()[:-1])


def _columns(site: Site, header: list[str], problem: Problem, source: str) -> list[int]:
    """The columns of a variable's members, named like `k[0]`, `k[1]`, `k.1` or `k[label]`."""
    exact = _named(site.name, header)
    matches = exact or (_named(site.name, header, re.IGNORECASE) if _has_no_namesake(site, problem) else [])
    found = {(match[1] or (match[2] or "").replace(".", ",")).replace(", ", ","): column for column, match in matches}
    if not found:
        return []
    if len(found) < len(matches):
        raise InputError(f"{source} has two columns for the same member of {site.name}")
    shape = problem.shape_of(site.leaf)
    namings: list[Sequence[Sequence[object]]] = [
        [problem.labels_of(plate) for plate in site.plates],
        *([range(first, first + size) for size in shape] for first in (0, 1)),
    ]
    for naming in namings:
        keys = [",".join(map(str, member)).replace(", ", ",") for member in product(*naming)]
        if set(keys) == set(found):
            return [found[key] for key in keys]
    if list(found) == [""] and np.prod(shape) == 1:
        return [found[""]]
    if not exact and site.name not in _needed(problem):  # such as a size `K`, where the members of `k` were not saved
        return []
    raise InputError(
        f"{source} has {len(found)} columns for {site.name}, which needs one for each of its {int(np.prod(shape))} "
        "members, named by their labels or numbered from 0 or 1"
    )


def _named(name: str, header: list[str], flags: int = 0) -> list[tuple[int, re.Match[str]]]:
    pattern = re.compile(rf"{name}(?:\[(.*)\]|\.(\d+(?:\.\d+)*))?", re.DOTALL | flags)
    return [(column, match) for column, match in enumerate(map(pattern.fullmatch, header)) if match]


def _has_no_namesake(site: Site, problem: Problem) -> bool:
    """Whether the name, in another case, can mean nothing else: a model may have both `k` and `K`."""
    spec = problem.spec
    names = [*(each.name for each in _latent(problem)), *(item.name for item in spec.data), *spec.reports]
    return not any(name != site.name and name.lower() == site.name.lower() for name in names)


def _saved_warmup(path: Path) -> int:
    """How many warm-up rows CmdStan's opening comments say that it wrote."""
    with path.open(encoding="utf-8", errors="replace") as lines:
        found = {match[1]: match[2] for match in map(_STAN_SETTING.match, lines) if match}
    if found.get("save_warmup") not in ("1", "true"):
        return 0
    return -(-int(found.get("num_warmup") or found.get("warmup") or 0) // max(int(found.get("thin", 1)), 1))


def _from_netcdf(path: Path, problem: Problem) -> list[_Chain]:
    import xarray as xr

    try:
        posterior = xr.load_dataset(path, group="posterior", engine="h5netcdf")
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{path} has no group called posterior that can be read, as ArviZ writes it") from error
    arrays = {}
    for site in _latent(problem):
        if site.name not in posterior:
            continue
        array = posterior[site.name]
        if not {"chain", "draw"} <= set(array.dims):
            raise InputError(f"{path}: {site.name} needs dimensions called chain and draw")
        named = [plate for plate in site.plates if plate.name in array.dims]
        array = array.transpose("chain", "draw", *(p.name for p in named if len(named) == len(site.plates)), ...)
        for plate, dimension in zip(site.plates, array.dims[2:], strict=False):
            theirs, ours = list(map(str, array[dimension].values)), list(map(str, problem.labels_of(plate)))
            if sorted(theirs) == sorted(ours):
                array = array.isel({dimension: [theirs.index(label) for label in ours]})
        arrays[site.name] = array.values
    _require_parameters(str(path), arrays, list(posterior), problem)
    return _from_arrays(str(path), arrays, problem)


def _from_arrays(source: str, given: Mapping[str, ArrayLike], problem: Problem) -> list[_Chain]:
    _require_parameters(source, given, list(given), problem)
    sites = [site for site in _latent(problem) if site.name in given]
    arrays = {site.name: numbers(f"{site.name} in {source}", given[site.name]) for site in sites}
    leading = arrays[sites[0].name].shape[:2]
    for site in sites:
        shape, plates = arrays[site.name].shape, problem.shape_of(site.leaf)
        if len(leading) < 2 or shape != leading + plates:
            wanted = ", ".join(map(str, ("chain", "draw", *plates)))
            raise InputError(f"{site.name} in {source} must have shape ({wanted}), not {shape}")
    return [{name: array[chain] for name, array in arrays.items()} for chain in range(leading[0])]


def _latent(problem: Problem) -> tuple[Site, ...]:
    return (*problem.spec.parameters, *problem.spec.discretes)


def _needed(problem: Problem) -> list[str]:
    return [site.name for site in problem.spec.parameters or problem.spec.discretes]


def _require_parameters(source: str, found: Mapping[str, object], names: list[str], problem: Problem) -> None:
    if missing := [name for name in _needed(problem) if name not in found]:
        listed = ", ".join(repr(name[:30]) for name in names[:10]) + ", ..." * (len(names) > 10)
        raise InputError(f"there are no draws of {', '.join(missing)} in {source}, only {listed}")
