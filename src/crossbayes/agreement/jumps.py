"""A search for modes that the samplers all miss, where there is no exact posterior to show them.

A Metropolis step leaves the posterior as it is. So draws are made to jump, one member at a time, to values that its
prior proposes. If many then pile up where the chains have few, such as in the spike of a spike and slab, the chains
have missed that place.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from crossbayes.agreement.joint import JointDensity
from crossbayes.errors import CrossbayesError
from crossbayes.inference.simulation import simulate_sites
from crossbayes.ir.arrays import Array
from crossbayes.ir.distribution import Scalar
from crossbayes.ir.spec import Site
from crossbayes.language import Cauchy
from crossbayes.results.draws import SampledPosterior

MOST_MEMBERS = 50

_STARTS, _JUMPS, _PRIOR_DRAWS = 400, 8, 400
_PILES = {100: 0.075, 1000: 0.035}
"""For the draws cut into so many equal bins, a share of the jumps that chance all but never puts into one."""
_DRAWS_PER_BIN = 4
_WIDENING = 30
_MOST_WORK = 1_000_000_000


def missed_mode(posterior: SampledPosterior, seed: int = 0) -> str:
    """Where the draws of a single fit miss a mode, or "" if none is found."""
    problem, rng = posterior.problem, np.random.default_rng([seed, _STARTS])
    try:
        prior = _prior_draws(posterior, rng)
    except CrossbayesError:
        return ""
    density, sites = JointDensity(problem), problem.spec.parameters
    draws = {site.name: posterior.values[site.name].reshape(posterior.diverging.size, -1).T for site in sites}
    kept = np.linspace(0, posterior.diverging.size - 1, _STARTS).astype(int)
    starts = {name: x[:, None, kept] for name, x in draws.items()}

    # A prior that a discrete variable switches is the likeliest to have modes. Otherwise the variables take turns.
    discretes = {site.leaf for site in problem.spec.discretes}
    members = sorted(
        (discretes.isdisjoint(site.as_factor().log_density.variables), member, site.name)
        for site in sites
        for member in range(min(len(draws[site.name]), MOST_MEMBERS))
    )
    for _, member, name in members[: np.clip(_MOST_WORK // (density.work * _STARTS * _JUMPS), 1, MOST_MEMBERS)]:
        landed = _jumped(density, starts, name, member, prior[name][member], rng)
        ours = draws[name][member]
        for count, share in _PILES.items():
            bins = np.searchsorted(np.quantile(ours, np.arange(1, count) / count), landed)
            pile = landed[bins == np.bincount(bins).argmax()]
            if len(pile) >= share * _STARTS and len(ours) >= _DRAWS_PER_BIN * count:
                return f"a mode of {posterior.element_names(name)[member]} near {np.median(pile):.3g}"
    return ""


def _prior_draws(posterior: SampledPosterior, rng: np.random.Generator) -> dict[str, Array]:
    """Each of shape (member, draw). A wide Cauchy round the posterior stands in for a flat prior."""
    problem, spec = posterior.problem, posterior.problem.spec

    def proper(site: Site) -> Site:
        if site.scalar.is_proper:
            return site
        draws = posterior.values[site.name]
        wide = Cauchy(loc=float(np.median(draws)), scale=_WIDENING * float(draws.std()))
        return replace(site, distribution=wide.between(*site.scalar.support))

    latent = tuple(proper(site) for site in spec.sites if not site.observed and isinstance(site.distribution, Scalar))
    prior = replace(spec, sites=latent, factors=(), requirements=())
    truths = [simulate_sites(prior, problem.data, rng).truth for _ in range(_PRIOR_DRAWS)]
    return {
        site.name: np.stack([truth[site.name].ravel()[:MOST_MEMBERS] for truth in truths], axis=1)
        for site in spec.parameters
    }


@np.errstate(all="ignore")
def _jumped(
    density: JointDensity, starts: Mapping[str, Array], name: str, member: int, prior: Array, rng: np.random.Generator
) -> Array:
    """A proposal is uniform in a random gap between draws from the prior, so its density is known exactly."""
    knots, state = np.unique(prior[np.isfinite(prior)]), {**starts, name: starts[name].copy()}
    widths = np.concatenate([[np.inf], np.diff(knots), [np.inf]])

    def log_weight(x: Array) -> Array:
        state[name][member, 0] = x
        return np.asarray(density(state)[0] + np.log(widths[np.searchsorted(knots, x)]))

    current = starts[name][member, 0]
    weight = log_weight(current)
    for _ in range(_JUMPS):
        proposal = np.interp(rng.uniform(0, len(knots) - 1, _STARTS), np.arange(len(knots)), knots)
        proposed = log_weight(proposal)
        accepted = proposed - weight > -rng.exponential(size=_STARTS)
        current, weight = np.where(accepted, proposal, current), np.where(accepted, proposed, weight)
    return np.asarray(current)
