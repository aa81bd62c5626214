"""Fitting any spec on any backend."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crossbayes.backend import Density, Emitted, load_backend
from crossbayes.errors import FitError, FitWarning, InputError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.language import Model, Spec
from crossbayes.results.out_of_range import range_violation
from crossbayes.results.posterior import Posterior


def infer(
    spec: Spec | Model,
    data: Mapping[str, Any],
    settings: Settings | None = None,
    *,
    grid: Mapping[str, ArrayLike] | None = None,
    progress: bool = False,
) -> Posterior:
    """The posterior of a spec given its data: `solve` of the `Problem` that they make."""
    return _with_warnings(solve(Problem(spec, data, grid), settings, progress=progress, warn=False))


def solve(
    problem: Problem, settings: Settings | None = None, *, progress: bool = False, warn: bool = True
) -> Posterior:
    """Fit a problem. Without `settings`, the environment and `crossbayes.toml` decide.

    `progress` shows a bar on a terminal. Each of `Posterior.warnings` is issued as a `FitWarning`, unless `warn` is
    false because the caller reports them in its own way.
    """
    settings = (settings or Settings.load()).with_default_chains(4)
    try:
        posterior = load_backend(settings.backend).solve(problem, settings, progress=progress)
    except FitError as error:
        if cause := range_violation(problem):
            raise FitError(f"{error}. {cause}") from error
        raise
    return _with_warnings(posterior) if warn else posterior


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
    return load_backend(settings.backend).log_density(problem, settings, arrays)


def emit(problem: Problem, settings: Settings | None = None) -> Emitted:
    """The source of a standalone program, and its data."""
    settings = settings or Settings.load()
    return load_backend(settings.backend).emit(problem, settings)


def native(problem: Problem, settings: Settings | None = None) -> Any:
    """A NumPyro function of no arguments, a `pm.Model`, or a `CmdStanModel` and its data."""
    settings = settings or Settings.load()
    return load_backend(settings.backend).native(problem, settings)
