"""Comparing the draws of each fit with the exact posterior, or with another sampler's draws."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from crossbayes.agreement import joint
from crossbayes.agreement.rounding import Rounding
from crossbayes.agreement.scores import LEVELS, Bins, Errors, measure
from crossbayes.backend import load_backend
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.results import diagnostics
from crossbayes.results.draws import SampledPosterior
from crossbayes.results.limits import shown_name
from crossbayes.results.posterior import Posterior
from crossbayes.results.quadrature import Quadrature

FAR = 1e-7
"""Draws beyond this quantile, at either end, are strays."""

_MAX_RHAT, _UNUSABLE_RHAT = 1.05, 1.1
_MIN_ESS, _UNUSABLE_ESS = 50, 20
_MOSTLY_ONE_VALUE = 0.9
_GROSSLY_DIVERGENT = 0.1
_EXACT_DRAWS, _FEWEST_EXACT_DRAWS, _MOST_EXACT_VALUES = 4000, 400, 400_000
"""The exact posterior's joint is known through draws, and each costs an integral for every member of a plate."""


class Variable(NamedTuple):
    """What one fit shows about one variable."""

    members: Sequence[str]
    continuous: bool
    each: Errors
    together: Errors
    strays: tuple[float, float] | None = None
    """The share of the draws that are strays, and the most that is expected."""
    joint: bool = False
    """Whether the members are functions of several variables."""


@dataclass(frozen=True)
class Evidence:
    """What one fit shows. `run` names its data, and `setting` its place in a grid."""

    run: str
    setting: str
    variables: Mapping[str, Variable] = field(default_factory=dict)
    """Empty if the chains mixed too badly to have standard errors."""
    ess: float = 0
    trouble: str = ""
    """What is wrong with the chains, if anything."""
    failure: str = ""
    """Why there was no result."""
    doubt: str = ""
    """Trouble that is no accident, however many other fits are free of it."""

    @property
    def label(self) -> str:
        return ", ".join(filter(None, (self.run, self.setting)))


class _Marginal(NamedTuple):
    bins: Bins
    ends: Array
    """Shape (member, 2)."""
    beyond_ends: float


class Reference:
    """The exact posterior of a problem, ready to be compared with any number of samplers.

    `roundings` says what the draws of each parameter lost when they were written. Raises `UnsupportedError` or
    `FitError` where the exact backend does not apply.
    """

    def __init__(
        self, problem: Problem, name: str = "", roundings: Mapping[str, Rounding] | None = None, *, seed: int = 0
    ) -> None:
        self.problem, self.name, self._roundings = problem, name, roundings or {}
        members = sum(np.prod(problem.shape_of(site.leaf), dtype=int) for site in problem.spec.parameters)
        count = int(np.clip(_MOST_EXACT_VALUES // max(members, 1), _FEWEST_EXACT_DRAWS, _EXACT_DRAWS))
        # A seed of its own keeps its draws apart from those of an exact posterior that is under test.
        self.exact = fit_on(problem, Settings(backend="exact", chains=2, draws=count // 2, seed=seed ^ 2**62))
        self._drawn: dict[str, Array] = {}
        self._marginals = self._find_marginals(cast(Quadrature, self.exact))

    def compare(self, posterior: SampledPosterior, *, only_given: bool = False) -> list[Evidence]:
        """Discrete variables that were summed out are drawn afresh, unless `only_given`."""
        found = []
        for fit, marginals in zip(_fits(posterior, only_given), self._marginals, strict=True):
            bins = {name: marginals[name].bins for name in fit.draws}
            variables, ess, trouble, slowest = _assess(fit, bins)
            for name, draws in fit.draws.items() if variables else ():
                (_, ends, beyond), shown = marginals[name], fit.shown(name)
                strays = (draws < ends[:, :1, None]) | (draws > ends[:, 1:, None])
                variables[shown] = variables[shown]._replace(strays=(float(strays.mean()), beyond))
            if variables:
                variables |= _joint(fit, list(posterior.values), partial(self._draws, fit.place), (slowest, 1))
            found.append(Evidence(self.name, fit.setting, variables, ess, trouble, fit.failure, fit.doubt))
        return found

    def _draws(self, index: tuple[int, ...], name: str) -> Array:
        if name not in self._drawn:
            self._drawn[name] = draws_of(self.exact).draws(name)
        draws = _by_member(self._drawn[name][index])
        return self._roundings[name](draws) if name in self._roundings else draws

    def _find_marginals(self, exact: Quadrature) -> list[dict[str, _Marginal]]:
        problem, levels = self.problem, np.array([FAR, *LEVELS, 1 - FAR])
        found: list[dict[str, _Marginal]] = [{} for _ in problem.fits]
        for site in problem.spec.parameters:
            quantiles = exact.quantile(site.name, levels)
            if rounding := self._roundings.get(site.name):  # no edge may part numbers that are written alike
                written = rounding(quantiles)
                half = rounding.step(written) / 2
                quantiles = np.concatenate([written[:1] - half[:1], written[1:] + half[1:]])
            reached = np.stack([exact.cdf(site.name, quantile) for quantile in quantiles])
            for index, marginals in zip(np.ndindex(problem.shape), found, strict=True):
                marginals[site.name] = _marginal(quantiles[:, *index], reached[:, *index])
        for index, marginals in zip(np.ndindex(problem.shape), found, strict=True):
            one = exact[index] if index and problem.spec.discretes else exact
            for site in problem.spec.discretes:
                pmf = one.pmf(site.name)
                quantiles = pmf.quantile(levels)
                reached = pmf.cdf(quantiles)
                reached[0] = pmf.cdf(quantiles[0] - 1)
                marginals[site.name] = _marginal(quantiles, reached)
        return found


def compare_pair(
    first: SampledPosterior, second: SampledPosterior, name: str = "", *, only_given: bool = False
) -> list[Evidence]:
    """Errors are those of `first` less those of `second`, in bins that are cut from the draws of both."""
    found = []
    for one, other in zip(_fits(first, only_given), _fits(second, False), strict=True):
        if failure := one.failure or other.failure:
            found.append(Evidence(name, one.setting, failure=failure))
            continue
        bins = {key: _pooled_bins(draws, other.draws[key]) for key, draws in one.draws.items()}
        ours, theirs = _assess(one, bins), _assess(other, bins)
        variables = {}
        if ours.variables and theirs.variables:
            variables = {key: _difference(own, theirs.variables[key]) for key, own in ours.variables.items()}
            drawn = [key for key in bins if key in first.values or key in second.values]
            variables |= _joint(one, drawn, other.draws.__getitem__, (ours.slowest, theirs.slowest))
        ess, trouble = min(ours.ess, theirs.ess), ours.trouble or theirs.trouble
        found.append(Evidence(name, one.setting, variables, ess, trouble, doubt=one.doubt or other.doubt))
    return found


def fit_on(problem: Problem, settings: Settings) -> Posterior:
    """Like `solve`, but with no warning of a bad fit, which is for the verdict to tell."""
    return load_backend(settings.backend).solve(problem, settings.with_default_chains(4))


def draws_of(posterior: Posterior) -> SampledPosterior:
    """A sampler's posterior as it is, or independent draws from the exact one."""
    return posterior if isinstance(posterior, SampledPosterior) else cast(Quadrature, posterior).sampled


def setting_of(problem: Problem, index: tuple[int, ...]) -> str:
    return " ".join(f"{name}={values[i]:g}" for (name, values), i in zip(problem.grid.items(), index, strict=True))


class _Fit(NamedTuple):
    posterior: SampledPosterior
    place: tuple[int, ...]
    draws: dict[str, Array]
    """Each of shape (member, chain, draw), with the continuous variables first."""
    failure: str = ""

    def shown(self, name: str) -> str:
        return shown_name(self.posterior.problem.spec, name)

    @property
    def setting(self) -> str:
        return setting_of(self.posterior.problem, self.place)

    @property
    def doubt(self) -> str:
        return divergences(self.posterior.diverging[self.place], _GROSSLY_DIVERGENT)


class _Assessed(NamedTuple):
    variables: dict[str, Variable]
    """Empty if the chains mixed too badly to have standard errors."""
    ess: float = 0
    trouble: str = ""
    slowest: float = 1
    """The longest autocorrelation time of a continuous parameter."""


def divergences(diverging: Array, tolerated: float = diagnostics.MAX_DIVERGENT_SHARE) -> str:
    """How many draws diverged, if that is too many."""
    count = int(diverging.sum())
    return f"{count:,} of {diverging.size:,} draws are divergent" if count > tolerated * diverging.size else ""


def _fits(posterior: SampledPosterior, only_given: bool) -> list[_Fit]:
    spec, fits = posterior.problem.spec, []
    names = [
        site.name for site in (*spec.parameters, *spec.discretes) if site.name in posterior.values or not only_given
    ]
    every = {name: posterior.values[name] if name in posterior.values else posterior.draws(name) for name in names}
    for index in np.ndindex(posterior.problem.shape):
        draws = {name: _by_member(x[index]) for name, x in every.items()}
        broken = (shown_name(spec, name) for name, x in draws.items() if np.isnan(x).any())
        failure = posterior.failures.get(index) or next((f"some draws of {x} are not numbers" for x in broken), "")
        fits.append(_Fit(posterior, index, {} if failure else draws, failure))
    return fits


def _by_member(draws: Array) -> Array:
    return np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)


def _pooled_bins(first: Array, second: Array) -> Bins:
    return Bins.of_draws(np.hstack([draws.reshape(len(draws), -1) for draws in (first, second)]))


def _difference(first: Variable, second: Variable) -> Variable:
    return first._replace(each=first.each.less(second.each), together=first.together.less(second.together))


def _joint(
    fit: _Fit, names: Sequence[str], other: Callable[[str], Array], slowest: tuple[float, float]
) -> dict[str, Variable]:
    """How the variables called `names` vary together in `fit`, less how they do in the `other` draws."""
    ours = {name: fit.draws[name] for name in names}
    if sum(map(len, ours.values())) < 2:
        return {}
    theirs, problem = {name: other(name) for name in names}, fit.posterior.problem
    continuous = [site.name for site in problem.spec.parameters]

    def compared(quantities: joint.Quantities, least_times: tuple[float, float] = (1, 1)) -> Variable:
        members, *sides = quantities
        bins = _pooled_bins(quantities.first, quantities.second)
        each = (measure(x, bins, time) for x, time in zip(sides, least_times, strict=True))
        return _difference(*(Variable(members, False, *errors, joint=True) for errors in each))

    members = {fit.shown(name): fit.posterior.coordinate_names(name) for name in names}
    pairs = joint.pairs(members, *({fit.shown(name): x for name, x in side.items()} for side in (ours, theirs)))
    found = {"joint pairs": compared(pairs, slowest if len(names) > len(continuous) else (1, 1))}
    if sum(len(ours[name]) for name in continuous) > 1:
        single = problem[fit.place] if fit.place else problem
        found["joint log density"] = compared(joint.log_densities(single, ours, theirs))
    return found


def _marginal(quantiles: Array, reached: Array) -> _Marginal:
    quantiles, reached = (array.reshape(len(array), -1).T for array in (quantiles, reached))
    beyond = np.maximum(reached[:, 0], FAR) + np.maximum(1 - reached[:, -1], FAR)
    return _Marginal(Bins(quantiles[:, 1:-1], reached[:, 1:-1]), quantiles[:, [0, -1]], float(beyond.mean()))


def _assess(fit: _Fit, bins: Mapping[str, Bins]) -> _Assessed:
    if fit.failure:
        return _Assessed({})
    continuous = {site.name for site in fit.posterior.problem.spec.parameters}
    drawn = {name: fit.draws[name] for name in bins if name in fit.posterior.values} or fit.draws
    for name, draws in drawn.items():
        should_move = bins[name].probabilities.max(axis=1) < _MOSTLY_ONE_VALUE
        if ((np.ptp(draws, axis=2) == 0).any(axis=1) & (should_move | (name in continuous))).any():
            return _Assessed({}, 0, f"a chain of {fit.shown(name)} is stuck")
    sizes = {name: float(diagnostics.ess_bulk(draws).min()) for name, draws in drawn.items()}
    ess = min(sizes.values())
    rhat = max(float(np.fmax.reduce(diagnostics.rhat(draws), initial=1)) for draws in drawn.values())
    trouble = divergences(fit.posterior.diverging[fit.place])
    trouble = trouble or (f"R-hat is {rhat:.3g}" if rhat > _MAX_RHAT else "")
    trouble = trouble or (f"the ESS is {ess:.0f}" if ess < _MIN_ESS else "")
    if rhat > _UNUSABLE_RHAT or ess < _UNUSABLE_ESS:
        return _Assessed({}, ess, trouble)

    # A discrete variable that seldom changes cannot show how slowly it mixes, so the continuous ones speak for it.
    slowest = max([1, *(drawn[name][0].size / sizes[name] for name in continuous)])
    variables = {
        fit.shown(name): Variable(
            fit.posterior.coordinate_names(name),
            name in continuous,
            *measure(fit.draws[name], bins[name], 1 if name in continuous else slowest),
        )
        for name in bins
    }
    return _Assessed(variables, ess, trouble, slowest)
