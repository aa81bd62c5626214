"""Draws of the variables as they were written, such as published ones, in the form that a sampler's take."""

from collections.abc import Mapping

import numpy as np

from crossbayes.agreement.workload import Case
from crossbayes.errors import InputError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.expr import Expr, by_draw
from crossbayes.ir.graph import substitute
from crossbayes.results.draws import SampledPosterior


def posterior_from(draws: Mapping[str, Array], problem: Problem) -> SampledPosterior:
    """`draws` has every continuous parameter, of shape (chain, draw, *plates)."""
    leading = np.shape(next(iter(draws.values())))[:2]
    known: dict[Expr, Array] = {}
    for site in problem.spec.parameters:
        given, shape = draws.get(site.shown_name), problem.shape_of(site.shown)
        if given is None or given.shape != leading + shape:
            raise InputError(f"the reference draws need {site.shown_name}, of shape {leading + shape}")
        leaf = site.stands_for.leaf if site.stands_for else site.leaf
        known[by_draw(leaf)] = given.reshape(-1, *shape)
        if site.stands_for:
            inverse = site.stands_for.inverse
            each = substitute(inverse, {variable: by_draw(variable) for variable in inverse.variables})
            known[by_draw(site.leaf)] = problem.evaluator.given(known)(each)
    values = {
        site.name: known[by_draw(site.leaf)].reshape(leading + problem.shape_of(site.leaf))
        for site in problem.spec.parameters
    }
    return SampledPosterior(problem, Settings(), values)


def relabelled(posterior: SampledPosterior, case: Case) -> SampledPosterior:
    """Draws of discrete variables are dropped, since they name the old places. They are drawn afresh when needed."""
    if not case.relabel:
        return posterior
    draws = {site.shown_name: posterior.draws(site.shown_name) for site in case.problem.spec.parameters}
    values = posterior_from({**draws, **case.relabel(draws)}, case.problem).values
    return SampledPosterior(case.problem, posterior.settings, values, posterior.diverging)
