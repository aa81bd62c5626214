"""Reading draws that were made elsewhere: a CSV with a `chain` column, CmdStan's CSV, or ArviZ's netCDF."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from crossbayes.codegen.names import Names
from crossbayes.errors import InputError
from crossbayes.inference.binding import numbers
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.expr import by_draw
from crossbayes.ir.graph import substitute
from crossbayes.ir.spec import Site
from crossbayes.reading import Sheet, factorise, read_sheet
from crossbayes.reading.sources import read_bytes
from crossbayes.results.draws import SampledPosterior

File: TypeAlias = str | os.PathLike[str]
Draws: TypeAlias = File | Sequence[File] | Mapping[str, ArrayLike]
_Chain: TypeAlias = dict[str, Array]
"""Each variable, of shape (draw, *plates), and last whether each draw diverged."""

FEWEST_DRAWS = 4
_FAR = 100.0
"""The free coordinate of a value that is at an end of its range."""
_LEEWAY = 0.2
"""By how many SDs rounding may take draws off their constraint."""

_CHAIN_COLUMNS = ("chain", ".chain", "chain__")
_ORDER_COLUMNS = ("draw", "iteration", ".iteration", "iter", "iter__", ".draw", "draw__")
_DIVERGING = "is divergent"
_DIVERGENCES = re.compile(
    r"(\W*sample_stats)?\W*(divergent|diverging|divergence|numerical_error)(__)?\W*", re.IGNORECASE
)
"""What Stan, ArviZ, PyMC, NumPyro and Turing call the flag."""
_STAN_SETTING = re.compile(r"#\s*(save_warmup|num_warmup|warmup|thin)\s*=\s*(\d+|true|false)")


def read_draws(source: Draws, problem: Problem, notes: list[str] | None = None) -> SampledPosterior:
    """From files, whose chains are put together, or from arrays of shape (chain, draw, *plates) by name.

    Every continuous parameter is needed. Discrete variables and divergences are read if they are there.
    What the user should know of the reading is added to `notes`.
    """
    return from_written(problem, *read_written(source, problem, [] if notes is None else notes))


def read_written(source: Draws, problem: Problem, notes: list[str]) -> tuple[dict[str, Array], Array]:
    """The draws of each variable as the user wrote it, and whether each draw diverged."""
    if problem.shape:
        raise InputError("draws can be judged against a single fit, not a grid")
    if isinstance(source, Mapping):
        chains = _from_arrays("the draws", source, problem)
    else:
        paths = [Path(path).expanduser() for path in ([source] if isinstance(source, str | os.PathLike) else source)]
        chains = [chain for path in paths for chain in _from_file(path, problem, notes)]
    if len({tuple(chain) for chain in chains}) != 1:
        raise InputError("the files of draws must all hold the same variables" if chains else "there are no draws")

    firsts = [next(iter(chain.values())) for chain in chains]
    shortest = min(map(len, firsts))
    if shortest < FEWEST_DRAWS:
        raise InputError(f"each chain needs at least {FEWEST_DRAWS} draws, but one has {shortest}")
    if len({first.tobytes() for first in firsts}) < len(firsts) and all(np.ptp(first) for first in firsts):
        raise InputError("two chains hold the same draws; give each chain once, and a seed of its own")
    if shortest < max(map(len, firsts)):
        notes.append(f"The chains differ in length, so the last {shortest:,} draws of each are judged.")
    notes[:] = dict.fromkeys(notes)
    values = {name: np.stack([chain[name][-shortest:] for chain in chains]) for name in chains[0]}
    diverging = values.pop(_DIVERGING) != 0
    _check_constraints(from_written(problem, values, diverging), values)
    return values, diverging


def from_written(problem: Problem, draws: Mapping[str, Array], diverging: Array) -> SampledPosterior:
    """From draws of the variables as the user wrote them, such as a simplex, to draws of their free coordinates."""
    spec, values = problem.spec, dict(draws)
    for site, shown in ((site, site.stands_for) for site in spec.sites if site.stands_for):
        leaves = {each.leaf: values[each.name] for each in (*spec.parameters, *spec.discretes) if each.name in values}
        leaves[shown.leaf] = values.pop(shown.name)
        if absent := shown.inverse.variables - leaves.keys():
            raise InputError(
                f"the range of {shown.name} depends on {min(map(repr, absent))}, of which there are no draws"
            )
        points = {by_draw(leaf): x.reshape(diverging.size, *x.shape[2:]) for leaf, x in leaves.items()}
        free = problem.evaluator.given(points).blockwise(substitute(shown.inverse, {x: by_draw(x) for x in leaves}))
        # Rounding may have made a share 0, or two ordered values equal.
        values[site.name] = np.nan_to_num(free, posinf=_FAR, neginf=-_FAR).reshape(diverging.shape + free.shape[1:])
    return SampledPosterior(problem, Settings(), values, diverging)


def _check_constraints(posterior: SampledPosterior, draws: Mapping[str, Array]) -> None:
    """Free coordinates exist only for values that meet the constraint, so others come back from them changed."""
    for shown in (site.stands_for for site in posterior.problem.spec.sites if site.stands_for):
        given = draws[shown.name]
        allowed = _LEEWAY * given.std(axis=(0, 1)).max()
        if (is_off := ~(abs(posterior.draws(shown.name) - given) <= allowed)).any():
            chain, draw = np.argwhere(is_off)[0, :2] + 1
            raise InputError(
                f"draw {draw} of chain {chain} is no value of {shown.name}, which is {shown.family}: it breaks the "
                "constraint, so it comes from another model or was written with too few digits"
            )


def _from_file(path: Path, problem: Problem, notes: list[str]) -> list[_Chain]:
    import h5py

    if path.is_file() and h5py.is_hdf5(path):
        return _from_netcdf(path, problem, notes)
    sheet = read_sheet(path)
    header, body = list(sheet.cells[0]), sheet.select(slice(1, None))
    if "lp__" in header and path.is_file():
        body = body.select(slice(_saved_warmup(path), None))
    if not len(body):
        raise InputError(f"{path} holds no draws")
    values, names = {}, _naming(problem, lambda name: bool(_named(name, header)))
    for site in _latent(problem):
        if columns := _columns(site, names[site.name], header, problem, str(path), notes):
            values[site.name] = body.select(columns=columns).numbers().reshape(-1, *problem.shape_of(site.leaf))
    _require_parameters(str(path), values, header, problem)
    values[_DIVERGING] = np.zeros(len(body))
    if flag := _divergence_flag(header, problem):
        column = body.select(columns=[header.index(flag)])
        words = np.strings.lower(column.cells[:, 0].astype(str))
        values[_DIVERGING] = words == "true" if set(words) <= {"true", "false"} else column.numbers()[:, 0]
    return [{name: x[rows] for name, x in values.items()} for rows in _rows_of_chains(body, header)]


def _naming(problem: Problem, is_there: Callable[[str], bool]) -> dict[str, str]:
    """What a file calls each variable: its own name, or the one in generated code, such as `lambda_`."""
    own, identifiers = [site.name for site in _latent(problem)], Names([])
    names = max(own, [identifiers.claim(name) for name in own], key=lambda names: sum(map(is_there, names)))
    return dict(zip(own, names, strict=True))


def _divergence_flag(names: Sequence[str], problem: Problem) -> str | None:
    ours = {*(site.name for site in _latent(problem)), *problem.spec.reports}
    return next((name for name in names if _DIVERGENCES.fullmatch(name) and name not in ours), None)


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


def _columns(site: Site, name: str, header: list[str], problem: Problem, source: str, notes: list[str]) -> list[int]:
    """The columns of a variable's members, named like `k[0]`, `k[1]`, `k.1` or `k[label]`."""
    exact = _named(name, header)
    matches = exact or (_named(name, header, re.IGNORECASE) if _has_no_namesake(site, problem) else [])
    found = {(match[1] or (match[2] or "").replace(".", ",")).replace(", ", ","): column for column, match in matches}
    if not found:
        return []
    if len(found) < len(matches):
        raise InputError(f"{source} has two columns for the same member of {site.name}")
    shape = problem.shape_of(site.leaf)
    labels = _keys([problem.labels_of(plate) for plate in site.plates])
    numberings = (_keys([range(first, first + size) for size in shape]) for first in (0, 1))
    positions = next((keys for keys in numberings if set(keys) == set(found)), None)
    keys = labels if set(labels) == set(found) else positions
    if positions and keys != positions:  # the labels are these same numbers, in another order
        if "lp__" in header or matches[0][1][2]:  # Stan knows no labels
            keys = positions
        else:
            in_order = list(found) in (positions, np.reshape(positions, shape).ravel(order="F").tolist())
            keys = positions if in_order else labels
            if list(found) != labels:
                notes.append(_read_as(site, "positions" if in_order else "labels"))
    if keys:
        return [found[key] for key in keys]
    if list(found) == [""] and np.prod(shape) == 1:
        return [found[""]]
    if not exact and site.name not in _needed(problem):  # such as a size `K`, where the members of `k` were not saved
        return []
    raise InputError(
        f"{source} has {len(found)} columns for {site.name}, which needs one for each of its {int(np.prod(shape))} "
        "members, named by their labels or numbered from 0 or 1"
    )


def _keys(naming: Sequence[Sequence[object]]) -> list[str]:
    return [",".join(map(str, member)).replace(", ", ",") for member in product(*naming)]


def _read_as(site: Site, reading: str) -> str:
    return f"The numbers on the members of {site.name} could be labels or positions, and were read as {reading}."


def _named(name: str, header: list[str], flags: int = 0) -> list[tuple[int, re.Match[str]]]:
    pattern = re.compile(rf"{re.escape(name)}(?:\[(.*)\]|\.(\d+(?:\.\d+)*))?", re.DOTALL | flags)
    return [(column, match) for column, match in enumerate(map(pattern.fullmatch, header)) if match]


def _has_no_namesake(site: Site, problem: Problem) -> bool:
    """Whether the name, in another case, can mean nothing else: a model may have both `k` and `K`."""
    spec = problem.spec
    names = [*(each.name for each in _latent(problem)), *(item.name for item in spec.data), *spec.reports]
    return not any(name != site.name and name.lower() == site.name.lower() for name in names)


def _saved_warmup(path: Path) -> int:
    """How many warm-up rows CmdStan's opening comments say that it wrote."""
    lines = read_bytes(path).decode(errors="replace").splitlines()
    found = {match[1]: match[2] for match in map(_STAN_SETTING.match, lines) if match}
    if found.get("save_warmup") not in ("1", "true"):
        return 0
    return -(-int(found.get("num_warmup") or found.get("warmup") or 0) // max(int(found.get("thin", 1)), 1))


def _from_netcdf(path: Path, problem: Problem, notes: list[str]) -> list[_Chain]:
    import xarray as xr

    try:
        posterior = xr.load_dataset(path, group="posterior", engine="h5netcdf")
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{path} has no group called posterior that can be read, as ArviZ writes it") from error
    arrays, names = {}, _naming(problem, posterior.__contains__)
    for site in _latent(problem):
        if (name := names[site.name]) not in posterior:
            continue
        array = posterior[name]
        if not {"chain", "draw"} <= set(array.dims):
            raise InputError(f"{path}: {name} needs dimensions called chain and draw")
        named = [plate for plate in site.plates if plate.name in array.dims]
        array = array.transpose("chain", "draw", *(p.name for p in named if len(named) == len(site.plates)), ...)
        for plate, dimension in zip(site.plates, array.dims[2:], strict=False):
            coordinates = array[dimension].values
            theirs, ours = list(map(str, coordinates)), list(map(str, problem.labels_of(plate)))
            if theirs == ours or sorted(theirs) != sorted(ours):
                continue
            # With no coordinates, ArviZ numbers the members from 0; with no dimensions, from 0 or 1.
            counted = np.arange(len(ours))
            if "_dim_" in str(dimension) and any(np.array_equal(coordinates, counted + first) for first in (0, 1)):
                continue
            if np.array_equal(coordinates, counted):
                notes.append(_read_as(site, "positions"))
                continue
            places = {label: place for place, label in enumerate(theirs)}
            array = array.isel({dimension: [places[label] for label in ours]})
        arrays[name] = array.values
    _require_parameters(str(path), {own for own, name in names.items() if name in arrays}, list(posterior), problem)
    with suppress(OSError):  # there may be no such group
        statistics = xr.load_dataset(path, group="sample_stats", engine="h5netcdf")
        if flag := _divergence_flag(list(map(str, statistics)), problem):
            flags = statistics[flag].reindex_like(posterior, fill_value=False)  # the draws may have been thinned
            arrays[flag] = flags.transpose("chain", "draw").values
    return _from_arrays(str(path), arrays, problem)


def _from_arrays(source: str, given: Mapping[str, ArrayLike], problem: Problem) -> list[_Chain]:
    names = _naming(problem, given.__contains__)
    sites = [site for site in _latent(problem) if names[site.name] in given]
    _require_parameters(source, {site.name for site in sites}, list(given), problem)
    arrays = {site.name: numbers(f"{site.name} in {source}", given[names[site.name]]) for site in sites}
    leading = arrays[sites[0].name].shape[:2]
    for site in sites:
        shape, plates = arrays[site.name].shape, problem.shape_of(site.leaf)
        if len(leading) < 2 or shape != leading + plates:
            wanted = ", ".join(map(str, ("chain", "draw", *plates)))
            raise InputError(f"{site.name} in {source} must have shape ({wanted}), not {shape}")
    flag = _divergence_flag(list(given), problem)
    arrays[_DIVERGING] = numbers(f"{flag} in {source}", given[flag]) if flag else np.zeros(leading)
    if arrays[_DIVERGING].shape != leading:
        raise InputError(f"{flag} in {source} must have shape (chain, draw), not {arrays[_DIVERGING].shape}")
    return [{name: array[chain] for name, array in arrays.items()} for chain in range(leading[0])]


def _latent(problem: Problem) -> tuple[Site, ...]:
    return tuple(site.outline for site in (*problem.spec.parameters, *problem.spec.discretes))


def _needed(problem: Problem) -> list[str]:
    return [site.shown_name for site in problem.spec.parameters or problem.spec.discretes]


def _require_parameters(source: str, found: Collection[str], names: list[str], problem: Problem) -> None:
    if missing := [name for name in _needed(problem) if name not in found]:
        listed = ", ".join(repr(name[:30]) for name in names[:10]) + ", ..." * (len(names) > 10)
        raise InputError(f"there are no draws of {', '.join(missing)} in {source}, only {listed}")
