"""Looking for a mode that the samplers all miss, where there is no exact posterior to show it."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod

import numpy as np

from crossbayes.agreement.climbing import Surface, evenly
from crossbayes.agreement.jumps import pile_of_jumps
from crossbayes.agreement.peaks import MOST_MOVING, missed_peak
from crossbayes.errors import CrossbayesError, UnsupportedError
from crossbayes.inference.settings import Settings
from crossbayes.inference.simulation import simulate_sites
from crossbayes.ir.arrays import Array
from crossbayes.ir.distribution import Scalar
from crossbayes.ir.spec import Site
from crossbayes.language import Cauchy
from crossbayes.results.draws import SampledPosterior

_FEWEST_DRAWS, _FEWEST_PRIOR_DRAWS, _MOST_PRIOR_DRAWS = 1000, 10, 400
_MOST_VALUES = 2_000_000
"""Among the draws that are used, and in simulating the prior."""
_WIDENING = 30
_MOST_NAMED = 3


@np.errstate(all="ignore")  # the searches stray where the density overflows
def missed_mode(posterior: SampledPosterior, seed: int = 0, unchecked: list[str] | None = None) -> str:
    """Where the draws of one fit miss a mode, or "" if none is found. A search not made is added to `unchecked`."""
    problem, rng = posterior.problem, np.random.default_rng([seed, _MOST_PRIOR_DRAWS])
    surface = Surface(problem, problem.for_sampler(Settings()))
    count = max(_FEWEST_DRAWS, _MOST_VALUES // sum(map(len, surface.columns.values())))
    each = {name: posterior.values[name] for name in surface.columns}
    draws = surface.points({name: evenly(x.reshape(-1, *x.shape[2:]), count) for name, x in each.items()})
    draws = draws[np.isfinite(draws).all(axis=1)]  # one may have been rounded onto the end of its range
    if len(draws) <= MOST_MOVING:  # too few to agree with anything
        return ""
    prior, found = surface.points(_prior_draws(posterior, rng)), None
    try:
        found = missed_peak(problem, surface, draws, prior, rng)
    except UnsupportedError as error:
        if unchecked is not None:
            unchecked.append(f"modes that every chain misses, because {error}")
    if found is None:
        found = pile_of_jumps(problem.spec, surface, draws, prior, rng)
    return "" if found is None else _place_of(surface.values(found), posterior)


def _prior_draws(posterior: SampledPosterior, rng: np.random.Generator) -> dict[str, Array]:
    """Each of shape (draw, *plates). A wide Cauchy round the posterior stands in for a prior that has no draws."""
    problem, spec = posterior.problem, posterior.problem.spec

    def widened(site: Site) -> Site:
        draws = posterior.values[site.name]
        wide = Cauchy(loc=float(np.median(draws)), scale=_WIDENING * float(draws.std()) or 1)
        return replace(site, distribution=wide.between(*site.scalar.support), event=())

    def drawn(sites: list[Site]) -> list[dict[str, Array]]:
        prior = replace(spec, sites=tuple(sites), factors=(), requirements=())
        plates = [site.plates for site in sites] + [item.plates for item in spec.data]
        size = sum(prod(problem.sizes[axis] for axis in each) for each in plates)
        count = np.clip(_MOST_VALUES // size, _FEWEST_PRIOR_DRAWS, _MOST_PRIOR_DRAWS)
        return [simulate_sites(prior, problem.data, rng).truth for _ in range(count)]

    needed, latent = {site.leaf for site in spec.parameters}, []
    for site in (site for site in reversed(spec.sites) if not site.observed and isinstance(site.distribution, Scalar)):
        if site.leaf in needed:  # a discrete variable is needed only if a parameter's prior uses it
            needed |= site.as_factor().log_density.variables
            latent.append(site)
    try:
        truths = drawn([site if site.scalar.is_proper else widened(site) for site in reversed(latent)])
    except CrossbayesError:
        truths = drawn([widened(site) for site in spec.parameters])
    return {site.name: np.stack([truth[site.name] for truth in truths]) for site in spec.parameters}


def _place_of(values: Mapping[str, Array], posterior: SampledPosterior) -> str:
    """By the members, of the user's own variables, whose place or spread there is most unlike that of the draws."""
    problem = posterior.problem
    members: list[tuple[float, str, float]] = []
    mode = SampledPosterior(problem, posterior.settings, {name: x[None] for name, x in values.items()})
    for name in (site.shown_name for site in problem.spec.parameters):
        labels = posterior.element_names(name)
        (low, middle, high), (our_low, our_middle, our_high) = (
            each.quantile(name, [0.16, 0.5, 0.84]).reshape(3, -1) for each in (mode, posterior)
        )
        width, our_width = (high - low) / 2, (our_high - our_low) / 2
        unlike = np.where(our_width > 0, abs(middle - our_middle) / our_width + abs(np.log(width / our_width)), 0)
        members += zip(unlike.tolist(), labels, np.where(abs(middle) < width / 2, 0, middle).tolist(), strict=True)
    first, *others = sorted(members, reverse=True)[:_MOST_NAMED]
    named = [first, *(member for member in others if member[0] > 3)]
    return "a mode of " + " and ".join(f"{label} near {value:.4g}" for _, label, value in named)
