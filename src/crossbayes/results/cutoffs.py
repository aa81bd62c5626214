"""Summing out a count that has no upper limit, such as a Poisson, by cutting it off where its tail cannot matter.

Where that is depends on the posterior. So the cut starts well above the data, and moves up until a fit leaves next to
nothing in the top quarter of the range. Poisson and negative binomial tails fall at least geometrically, so less still
lies beyond it. The prior is not renormalised: the terms that are kept are the model's own.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from crossbayes.errors import UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.ir.arrays import Array
from crossbayes.ir.distribution import Discrete, Lookup
from crossbayes.ir.domains import Parameter, is_finite
from crossbayes.ir.expr import Expr, as_expr
from crossbayes.ir.spec import Site, Spec
from crossbayes.results.posterior import Posterior

NEGLIGIBLE = 1e-9
"""The most posterior probability that any member may have in the top quarter of its range."""
MAX_TERMS = 2_000_000
"""Values times members."""
_LEAST_CUT, _GROWTH = 48, 3


@dataclass(frozen=True, eq=False)
class CutOff(Discrete):
    base: Discrete
    high: Expr

    @property
    def support(self) -> tuple[Expr, Expr]:
        return self.base.support[0], self.high

    @property
    def parameters(self) -> list[Parameter]:
        return self.base.parameters

    def log_density(self, x: Expr) -> Expr:
        return self.base.log_density(x)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return self.base.draw(rng, value)


def endless_counts(problem: Problem) -> list[Site]:
    """The latent counts with no upper limit, unless a distribution brings its own passes to sum them."""
    if any(site.distribution.optimisations for site in problem.written.sites):
        return []
    return [site for site in problem.written.discretes if not is_finite(site.scalar.support[1])]


def fit_with_cutoffs(problem: Problem, fit: Callable[[Problem], Posterior], *, few_sizes: bool = False) -> Posterior:
    """The posterior's `problem` has the cuts that served. `few_sizes` lets many data sets share compiled programs."""
    cuts = {site: _first_cut(problem, site) for site in endless_counts(problem)}
    if few_sizes:
        cuts = {site: _LEAST_CUT * _GROWTH ** math.ceil(math.log(x / _LEAST_CUT, _GROWTH)) for site, x in cuts.items()}
    while True:
        posterior = fit(_cut(problem, cuts) if cuts else problem)
        crowded = [site for site, cut in cuts.items() if _share_above(posterior, site, 0.75 * cut) > NEGLIGIBLE]
        if not crowded:
            return posterior
        cuts |= {site: _GROWTH * cuts[site] for site in crowded}


def without_cutoffs(problem: Problem) -> Problem:
    """The problem as it was before `fit_with_cutoffs`."""
    sites = tuple(
        replace(site, distribution=site.distribution.base) if isinstance(site.distribution, CutOff) else site
        for site in problem.written.sites
    )
    return problem if sites == problem.written.sites else _with_spec(problem, replace(problem.written, sites=sites))


def _with_spec(problem: Problem, spec: Spec) -> Problem:
    return Problem(spec, problem.data, problem.grid, labels=problem.labels, optimisations=problem.optimisations)


def _first_cut(problem: Problem, site: Site) -> int:
    """Twice the largest observation that depends on the count."""
    users = (each for each in problem.spec.sites if each.observed and isinstance(each.value, Expr))
    fixed = (each for each in users if not each.leaf.variables)
    seen = [each.leaf for each in fixed if site.leaf in each.as_factor().log_density.variables]
    largest = max((problem.evaluator(problem.lift(x)).max() for x in (*seen, site.scalar.support[0])), default=0)
    return max(_LEAST_CUT, math.ceil(2 * largest))


def _cut(problem: Problem, cuts: dict[Site, int]) -> Problem:
    for site, cut in cuts.items():
        if cut * math.prod(problem.shape_of(site.leaf)) > MAX_TERMS:
            raise UnsupportedError(
                f"{site.origin}: {site.name} has no upper limit, and its tail still matters at {cut // _GROWTH:,}; "
                "give its prior a limit with at_most(high), or tighten the priors that it depends on"
            )
    return _with_spec(problem, _cut_spec(problem.written, tuple(cuts.items())))


@lru_cache(maxsize=32)
def _cut_spec(spec: Spec, cuts: tuple[tuple[Site, int], ...]) -> Spec:
    """Equal cuts give the same spec, so that the passes run once."""
    limited = {site: CutOff(site.distribution, as_expr(cut)) for site, cut in cuts}  # type: ignore[arg-type]
    sites = (replace(site, distribution=limited[site]) if site in limited else site for site in spec.sites)
    return replace(spec, sites=tuple(sites))


def _share_above(posterior: Posterior, site: Site, limit: float) -> float:
    """From the conditional at each draw, which sees far less than one draw in thousands."""
    shares, grid = posterior.draws(posterior.conditional_mean(site.leaf > limit)), len(posterior.problem.shape)
    return float(np.nanmax(shares.mean(axis=(grid, grid + 1)), initial=0))
