"""Fitting any spec on any backend."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from crossbayes.backend import Density, Emitted, TooSlowError, WritesPlainly, in_haste, load_backend
from crossbayes.codegen.names import Names
from crossbayes.errors import FitError, FitWarning, ImproperError, InputError, SetupError, UnsupportedError
from crossbayes.inference.loading import Given, load_data
from crossbayes.inference.problem import Problem, as_spec
from crossbayes.inference.settings import Settings
from crossbayes.ir.expr import input_leaf
from crossbayes.ir.spec import Data
from crossbayes.language import Model, Spec
from crossbayes.results.cutoffs import CutOff, endless_counts, fit_with_cutoffs
from crossbayes.results.out_of_range import range_violation
from crossbayes.results.posterior import Posterior
from crossbayes.results.predictive import Predictions, from_prior
from crossbayes.system.terminal import note

Result = TypeVar("Result")

SAMPLERS = ("numpyro", "pymc", "stan")
"""In the order that they are tried. Stan is last, since its first use may install a compiler."""


def infer(
    spec: Spec | Model,
    data: Given,
    settings: Settings | None = None,
    *,
    grid: Mapping[str, ArrayLike] | None = None,
    progress: bool = False,
) -> Posterior:
    """The posterior of a spec given its data: values by name, a DataFrame, or the path of a table or of JSON.

    Where the settings name no backend it is `exact`, or a sampler if `exact` cannot fit the model quickly.
    """
    spec = as_spec(spec)
    problem = Problem(spec, load_data(spec, data), grid)
    posterior = on_a_suitable_backend(
        problem, settings or Settings.load(), lambda chosen: solve(problem, chosen, progress=progress, warn=False)
    )
    return _with_warnings(posterior)


def on_a_suitable_backend(problem: Problem, settings: Settings, work: Callable[[Settings], Result]) -> Result:
    """Do the work with these settings. If they name no backend, and `exact` refuses it or is slow, use a sampler."""
    if settings.names_backend or not problem.spec.parameters:
        return work(settings)
    try:
        with in_haste(prod(problem.shape) * _patience(problem)):
            return work(settings)
    except ImproperError:
        raise
    except (UnsupportedError, FitError) as error:
        refusal, is_only_slow = str(error).partition("; choose ")[0], isinstance(error, TooSlowError)
    try:
        name = installed_sampler(
            "the other choice is a sampler" if is_only_slow else f"this model needs a sampler ({refusal})"
        )
        note(f"Using {name}, since {refusal}")
        return work(replace(settings, backend=name))
    except (SetupError, UnsupportedError) as error:
        if not is_only_slow:
            raise
        note(f"Using exact, though it is slow here, since {error}")
    return work(settings)


def _patience(problem: Problem) -> int:
    """On a small problem, `exact` is slow only if the posterior has modes or spikes. A sampler could miss those."""
    parameters = sum(prod(problem.shape_of(site.leaf)) for site in problem.spec.parameters)
    values = sum(prod(problem.sizes[plate] for plate in site.plates) for site in problem.spec.sites if site.observed)
    return 10 if parameters <= 3 and values <= 1000 else 1


def installed_sampler(need: str) -> str:
    """The first of `SAMPLERS` that loads. If none does, the error opens with the `need`."""
    missing = []
    for name in SAMPLERS:
        try:
            load_backend(name)
        except SetupError as error:
            missing.append(error)
        else:
            return name
    raise SetupError(f"{need}, and none is installed: {missing[0]}")


def prior_predictive(
    spec: Spec | Model, data: Given, *, draws: int = 1000, seed: int = 0, names: Iterable[str] = ()
) -> Predictions:
    """Draws from the priors, and of the data that they imply, each of shape (1, draw, *plates).

    Args:
        spec: The model.
        data: As for `infer`. Observations set the sizes alone, and may be left out.
        draws: How many.
        seed: The same seed gives the same draws.
        names: The variables and reports that are wanted. The default is all of them.
    """
    spec, _ = as_spec(spec), Settings(draws=draws, seed=seed)  # which checks them
    return from_prior(spec, load_data(spec, data), (1, draws), seed, {}, [names] if isinstance(names, str) else names)


def solve(
    problem: Problem, settings: Settings | None = None, *, progress: bool = False, warn: bool = True
) -> Posterior:
    """Fit a problem, on `exact` unless a backend is named.

    Without `settings`, the environment and `crossbayes.toml` decide. `progress` shows a bar on a terminal. Each of
    `Posterior.warnings` is issued as a `FitWarning`, unless `warn` is false because the caller reports them.
    """
    settings = (settings or Settings.load()).with_default_chains(4)
    try:
        backend = load_backend(settings.backend)
        posterior = fit_with_cutoffs(problem, lambda each: backend.solve(each, settings, progress=progress))
    except FitError as error:
        if cause := range_violation(problem):
            raise FitError(f"{error}. {cause}") from error
        raise
    return _with_warnings(posterior) if warn else posterior


def with_cutoffs(problem: Problem) -> Problem:
    """The problem with a limit on each latent count that has none. It takes a fit to find where those belong."""
    if not endless_counts(problem):
        return problem
    return on_a_suitable_backend(problem, Settings(), lambda chosen: solve(problem, chosen, warn=False)).problem


def _with_warnings(posterior: Posterior) -> Posterior:
    for sentence in posterior.warnings:
        warnings.warn(sentence, FitWarning, stacklevel=3)  # the line that called `infer` or `solve`
    return posterior


def log_density(problem: Problem, points: Mapping[str, ArrayLike], settings: Settings | None = None) -> Density:
    """The backend's own log density and gradient, at unconstrained points of shape (point, *plates)."""
    settings = settings or Settings.load()
    arrays = {name: np.asarray(value, dtype=float) for name, value in points.items()}
    count = next((len(array) for array in arrays.values() if array.ndim), 1)
    wanted = {site.name: (count, *problem.shape_of(site.leaf)) for site in problem.spec.parameters}
    if problem.shape or {name: array.shape for name, array in arrays.items()} != wanted:
        raise InputError(f"log_density needs a single fit, and points of these shapes: {wanted}")
    return load_backend(settings.backend).log_density(with_cutoffs(problem), settings, arrays)


def emit(problem: Problem, settings: Settings | None = None, *, plain: bool = False) -> Emitted:
    """The source of a standalone program, and its data. It returns the spec's reports and discrete variables too.

    Args:
        problem: A single fit.
        settings: They name the backend.
        plain: Write the model as a person would, for any data. Otherwise it is the program that the backend runs,
            which is faster, and fits these data alone.
    """
    settings = settings or Settings.load()
    backend = load_backend(settings.backend)
    if not plain:
        return backend.emit(with_cutoffs(problem), settings)
    if not isinstance(backend, WritesPlainly):
        raise UnsupportedError(f"the {settings.backend} backend writes no plain program; choose {', '.join(SAMPLERS)}")
    if problem.shape:
        raise InputError("this needs a single fit, not a grid")
    if not problem.spec.parameters:
        raise UnsupportedError(f"NUTS needs a continuous parameter, and {problem.spec.name} has none")
    return backend.emit_plain(_with_limits_as_data(with_cutoffs(problem)))


def _with_limits_as_data(problem: Problem) -> Problem:
    """The limit that suits one data set may be too low for the next, so a count called n takes `n_limit`."""
    spec, limits = problem.written, {}
    taken = {each.name for group in (spec.data, spec.sites, spec.plates) for each in group} | set(spec.reports)
    for place, site in enumerate(spec.sites):
        if isinstance(cut := site.distribution, CutOff):
            limit = input_leaf(Names(taken).claim(f"{site.name}_limit"))
            limits[limit.attr] = cut.high.attr
            sites = (
                *spec.sites[:place],
                replace(site, distribution=replace(cut, high=limit)),
                *spec.sites[place + 1 :],
            )
            spec = replace(spec, sites=sites, data=(*spec.data, Data(limit.attr, limit, ())))
            note(
                f"{site.name} is summed up to {limit} = {cut.high}, which suits these data. Raise it for larger counts"
            )
    return Problem(spec, problem.data | limits, labels=problem.labels) if limits else problem


def native(problem: Problem, settings: Settings | None = None) -> Any:
    """A NumPyro function of no arguments, a `pm.Model`, or a `CmdStanModel` and its data."""
    settings = settings or Settings.load()
    return load_backend(settings.backend).native(with_cutoffs(problem), settings)
