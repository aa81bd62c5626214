"""Fitting one spec to several data sets under every combination of some of its inputs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crossbayes.backend import load_backend
from crossbayes.errors import FitError, InputError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.inference.tasks import run_tasks
from crossbayes.ir.arrays import Array
from crossbayes.ir.spec import Pass, Spec
from crossbayes.reporting.table import Format, Table, check_room
from crossbayes.results import diagnostics
from crossbayes.results.draws import SampledPosterior
from crossbayes.results.posterior import Posterior
from crossbayes.sampler import Sampler
from crossbayes.sweeps.fingerprint import fingerprint
from crossbayes.sweeps.series import Series, find_series
from crossbayes.system.terminal import note, progress_bar

MAX_FITS = 5_000_000
# Journals count in batches, so a change to either size is a change to their format.
_SAMPLED_TOGETHER, _INTEGRATED_TOGETHER = 25, 500


class Run(NamedTuple):
    """One data set, and the columns that identify it."""

    keys: Mapping[str, str]
    data: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Sweep:
    spec: Spec
    runs: Sequence[Run]
    grid: Mapping[str, ArrayLike]
    means: Mapping[str, str]
    """For each column, the quantity whose mean it holds. A quantity in a plate is given for the last member."""
    optimisations: tuple[Pass, ...] | None = None

    def run(
        self,
        settings: Settings,
        *,
        out: str | Path | None = None,
        form: Format | None = None,
        scheduler: str | None = None,
        progress: bool = False,
    ) -> Table:
        """A row for each fit. A fit with no result has empty numbers, and the reason in `error`.

        With `out`, fits are stored as they finish, and the same call resumes an interrupted one.
        """
        if not self.runs:
            raise InputError("a sweep needs at least one data set")
        settings = settings.with_default_chains(1)
        sampled = isinstance(load_backend(settings.backend), Sampler)
        if (fits := len(self.runs) * prod(np.size(values) for values in self.grid.values())) > MAX_FITS:
            raise InputError(f"this sweep has {fits:,} fits, past the limit of {MAX_FITS:,}; split its grid")
        columns = self._columns(sampled)
        if out is not None:
            check_room(Path(out), fits, len(columns))
        batches = self._batches(_SAMPLED_TOGETHER if sampled else _INTEGRATED_TOGETHER)
        if not sampled and len(batches) == len(self.runs):
            series = find_series([batch.problem for batch in batches], tuple(self.means.values()), settings)
            batches = [batch._replace(series=series.get(batch.problem)) for batch in batches]
        each = 1 if scheduler else max(settings.jobs // len(batches), 1)  # spare cores go to the chains of a batch
        fit = partial(_fit_batch, replace(self, runs=(), grid={}), replace(settings, jobs=each))
        # Quadrature is mostly small NumPy calls, which threads would only slow down.
        workers = settings if sampled else replace(settings, jobs=1)

        with ExitStack() as stack:
            journal, tables = None, {}
            if out is not None and (Path(out).is_file() or not Path(out).exists()):
                from crossbayes.sweeps.journal import journal_for

                journal = stack.enter_context(journal_for(Path(out), self._identity(batches, settings, sampled)))
                tables = {number: journal.get(number) for number in journal.finished}
            done = sum(map(len, tables.values()))
            if done and progress:
                note(f"Resuming: {done:,} of {fits:,} fits are already stored")
            todo = [number for number in range(len(batches)) if number not in tables]
            advance = stack.enter_context(progress_bar(fits - done, "fits", show=progress))
            results = stack.enter_context(closing(run_tasks(fit, (batches[n] for n in todo), workers, scheduler)))
            for number, table in zip(todo, results, strict=True):
                tables[number] = table
                if journal and not any(table["error"]):  # the cause may pass, so a resumed run tries again
                    journal.add(number, table)
                advance(len(table))
            whole = Table.concatenate(tables.pop(number) for number in range(len(batches)))
            if out is not None:
                whole.save(out, form)
        return whole

    def _columns(self, sampled: bool) -> list[str]:
        keys = self.runs[0].keys
        if odd := next((run for run in self.runs if set(run.keys) != set(keys)), None):
            raise InputError(f"every run needs the same keys, but one has {list(keys)} and another {list(odd.keys)}")
        checks = [*(f"{column}_mcse" for column in self.means), "ess", "rhat", "divergences", "flag"] * sampled
        columns = [*keys, *self.grid, *self.means, *checks, "error"]
        if repeated := [name for name, count in Counter(columns).items() if count > 1]:
            raise InputError(f"this sweep would have two columns named {repeated[0]}; rename the key, input or mean")
        return columns

    def _batches(self, size: int) -> list["_Batch"]:
        """Every input is checked here, before any fit starts."""
        batches: list[_Batch] = []
        for run in self.runs:
            try:
                first = batches[0].problem if batches else None
                problem = Problem(self.spec, run.data, self.grid, optimisations=self.optimisations, like=first)
            except InputError as error:
                which = ", ".join(f"{name} {value}" for name, value in run.keys.items())
                raise InputError(f"{error} [{which}]" if batches else str(error)) from None
            keys = {name: run.keys[name] for name in self.runs[0].keys}  # a journal stores columns by position
            batches += [_Batch(keys, problem, part) for part in _parts(problem.shape, size)]
        return batches

    def _identity(self, batches: list["_Batch"], settings: Settings, sampled: bool) -> dict[str, object]:
        problems = {batch.problem: dict(batch.keys) for batch in batches}
        used = ("backend", "discrete", "chains", "warmup", "draws", "seed") if sampled else ("backend",)
        return {
            "model": [self.spec.name, dict(self.means), fingerprint(self.spec, self.means.values())],
            "data set": [[keys, problem.digest] for problem, keys in problems.items()],
            "grid": {name: values.tolist() for name, values in batches[0].problem.grid.items()},
            **{name: getattr(settings, name) for name in used},
            **(settings.tuning if sampled else {}),  # format 1 had none of these
        }


class _Batch(NamedTuple):
    keys: Mapping[str, str]
    problem: Problem
    part: tuple[slice, ...]
    series: Series | None = None


def _parts(shape: tuple[int, ...], size: int) -> Iterator[tuple[slice, ...]]:
    """Cut a grid into smaller ones of at most `size` fits, in the order of its rows."""
    cuts: list[list[slice]] = []
    for length in reversed(shape):
        cuts.insert(0, [slice(start, start + size) for start in range(0, length, size)])
        size = max(size // length, 1)
    return product(*cuts)


def _fit_batch(sweep: Sweep, settings: Settings, batch: _Batch) -> Table:
    if batch.series and (means := batch.series.means(batch.problem)):
        no_errors = {"error": np.full(len(means[0]), "", object)}
        return _table(batch.keys, batch.problem, dict(zip(sweep.means, means, strict=True)) | no_errors)
    problem = batch.problem.part(batch.part)
    try:
        results = _summarise(load_backend(settings.backend).solve(problem, settings), sweep.means)
    except FitError as error:
        if prod(problem.shape) > 1:  # the fits of a grid share their nodes, and may do better apart
            singles = (_Batch(batch.keys, problem, part) for part in _parts(problem.shape, 1))
            return Table.concatenate(_fit_batch(sweep, settings, single) for single in singles)
        results = {column: np.array([np.nan]) for column in sweep.means} | {"error": np.array([str(error)], object)}
    return _table(batch.keys, problem, results)


def _table(keys: Mapping[str, str], problem: Problem, results: dict[str, Array]) -> Table:
    labels = {name: np.array([value], object).repeat(prod(problem.shape)) for name, value in keys.items()}
    places = zip(problem.grid.items(), np.indices(problem.shape), strict=True)
    return Table(labels | {name: values[place.ravel()] for (name, values), place in places} | results)


def _summarise(posterior: Posterior, means: Mapping[str, str]) -> dict[str, Array]:
    shape = posterior.problem.shape
    reasons = np.full(shape, "", object)
    for index, reason in posterior.failures.items():
        reasons[index] = reason
    errors = {"error": reasons.ravel()}
    if not isinstance(posterior, SampledPosterior):
        return {column: posterior.mean(name).reshape(prod(shape), -1)[:, -1] for column, name in means.items()} | errors
    series = posterior.series(*means.values())
    last = np.stack(
        [
            each.reshape(prod(shape), posterior.settings.chains or 1, posterior.settings.draws, -1)[..., -1]
            for each in series
        ]
    )
    checks = posterior.diagnostics
    return {
        **dict(zip(means, last.mean(axis=(-2, -1)), strict=True)),
        **{f"{column}_mcse": mcse for column, mcse in zip(means, diagnostics.mcse_mean(last), strict=True)},
        "ess": checks.ess.ravel(),
        "rhat": checks.rhat.ravel(),
        "divergences": checks.divergences.ravel(),
        "flag": np.where(errors["error"], "", checks.flags.ravel()).astype(object),
        **errors,
    }
