"""The variants of the model that can predict a bag, and the fit of an urn variant to some of the bags."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from crossbayes.fitting import solve
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.rows import Rows
from crossbayes.language import Expr, Spec
from crossbayes.math import exp, maximum
from crossbayes.models.bags.counts import Counts
from crossbayes.models.bags.richness.forecast import LEVELS, Forecast
from crossbayes.models.bags.richness.priors import StatedPrior
from crossbayes.models.bags.richness.problems import bag_problem, distinct, owners, pitman_yor_problem, subset
from crossbayes.models.bags.richness.sizes import Size
from crossbayes.models.bags.richness.urn import Urn, singleton_share
from crossbayes.models.bags.spec import Sharing
from crossbayes.partitions.partition import Partition
from crossbayes.results.draws import SampledPosterior
from crossbayes.results.posterior import Posterior

_STRATA = 50
"""k is simulated from its exact conditional at this many evenly spaced quantiles of alpha."""
_SIMULATED_IN_ALL, _FEWEST_SIMULATED, _MOST_SIMULATED = 1_000_000, 500, 4000
_BAGS_AT_A_TIME = 4


Family = Literal["bags", "pitman-yor", "smooth"]


class Variant(NamedTuple):
    family: Family
    sharing: Sharing
    """Of alpha, or of the concentration. A smooth curve lies near the Pitman-Yor that shares in this way."""
    discount_sharing: Literal["shared", "separate"] = "shared"

    @property
    def pools(self) -> bool:
        """Whether a bag's fit depends on other bags."""
        return self not in (BAGS_ALONE, PITMAN_YOR_ALONE, SMOOTH_ALONE)

    def __str__(self) -> str:
        how = {"shared": "shared", "separate": "per bag", "group": "per group"}[self.sharing]
        if self.family == "bags":
            return f"bag model (alpha {how})"
        if self.family == "smooth":
            return f"smooth curve ({how})"
        return f"Pitman-Yor ({'both' if self.sharing == self.discount_sharing else 'concentration'} {how})"


BAGS_ALONE, PITMAN_YOR_ALONE = Variant("bags", "separate"), Variant("pitman-yor", "separate", "separate")
SMOOTH_ALONE = PITMAN_YOR_ALONE._replace(family="smooth")


class Priors(NamedTuple):
    k: StatedPrior
    alpha: StatedPrior
    pitman_yor: dict[str, float]

    def problem(self, variant: Variant, counts: Counts) -> Problem:
        if variant.family == "bags":
            return bag_problem(counts, self.k, self.alpha, variant.sharing)
        return pitman_yor_problem(counts, self.pitman_yor, variant.sharing, variant.discount_sharing)

    def describe(self, family: str) -> dict[str, str]:
        if family == "bags":
            return {"k": str(self.k), "alpha": str(self.alpha)}
        return {
            "discount": "uniform(low=0, high={max_discount:g})".format(**self.pitman_yor),
            "log_concentration": "uniform(low={min_log_concentration:g}, high={max_log_concentration:g})".format(
                **self.pitman_yor
            ),
        }


@dataclass(frozen=True, eq=False)
class Part:
    """One urn variant, fitted to `counts`. Its arrays have a value for each of those bags."""

    variant: Variant
    counts: Counts
    priors: Priors
    settings: Settings
    progress: bool = False

    @cached_property
    def posterior(self) -> Posterior:
        settings = self.settings
        if settings.backend == "exact" and self.variant.family == "pitman-yor" and self.variant.sharing != "shared":
            # Each draw of a shared discount costs a quadrature for every bag.
            settings = replace(settings, chains=1, draws=_FEWEST_SIMULATED) if self.variant.pools else settings
        return solve(self.priors.problem(self.variant, self.counts), settings, progress=self.progress, warn=False)

    def forget(self) -> None:
        """Free the posterior and its draws. They are worked out again if they are needed."""
        for name in ("posterior", "_drawn_urns"):
            vars(self).pop(name, None)

    @cached_property
    def urn(self) -> Urn:
        spec, seen = self._spec, self._seen
        if self.variant.family == "bags":
            alpha = self._by_bag("alpha")
            return Urn(spec["k"] * alpha, -alpha, seen.tokens, seen.types)
        return Urn(exp(self._by_bag("log_concentration")), self._by_bag("discount"), seen.tokens, seen.types)

    def mean(self, quantity: str | Expr) -> Array:
        return np.broadcast_to(self.posterior.mean(quantity), len(self.counts))

    @cached_property
    def p_next_new(self) -> Array:
        return self.mean("p_next_new")

    @cached_property
    def discount(self) -> Array:
        """Its posterior mean, which is minus that of alpha in the bag model."""
        return self.mean(self.urn.discount)

    @property
    def singleton_share(self) -> Array:
        return singleton_share(self.discount, self.counts.spectra.tokens, self.counts.spectra.types)

    @property
    def flags(self) -> str:
        """Which limits a sampler's diagnostics broke."""
        diagnostics = self.posterior.diagnostics
        return "" if diagnostics is None else str(diagnostics.flags)

    def predict(self, size: Size) -> Forecast:
        """The new types by the time that each bag has `size` tokens."""
        tokens = self.counts.spectra.tokens
        more = np.maximum(size.of(tokens) - tokens, 0)
        if not more.any():
            return Forecast(np.zeros(len(more)), np.zeros((len(more), len(LEVELS))))
        new = self.urn.expected_new(maximum(size.of(self.urn.tokens) - self.urn.tokens, 0))
        if self.variant.sharing == "shared" and (rows := Rows.find(new.axes[0], [new])):
            new = rows.expand(rows.shrink(new))  # once for each distinct pair of tokens and types
        first, kind = self._kinds
        return Forecast(self.mean(new).clip(0), self._simulate(first, more[first]).quantiles[kind])

    def trace(self, bag: int, more: Array) -> Forecast:
        """One bag's new types after each number of further tokens."""
        return self._simulate(np.full(len(more), bag), more)

    def _simulate(self, bags: Array, more: Array) -> Forecast:
        rng, kinds = np.random.default_rng([self.settings.seed, 1]), self._kinds[1][bags]
        means, quantiles = np.empty(len(bags)), np.empty((len(bags), len(LEVELS)))
        for start in range(0, len(bags), _BAGS_AT_A_TIME):
            block = slice(start, start + _BAGS_AT_A_TIME)
            urn = Urn(*(column[kinds[block]] for column in self._drawn_urns))
            new = np.sort(urn.simulate_new(rng, more[block, None]))
            means[block], quantiles[block] = new.mean(axis=1), new[:, (LEVELS * new.shape[1]).astype(int)]
        return Forecast(means, quantiles)

    @property
    def _spec(self) -> Spec:
        return self.posterior.problem.spec

    @property
    def _seen(self) -> Partition:
        return next(item.value for item in self._spec.data if isinstance(item.value, Partition))

    def _by_bag(self, name: str) -> Expr:
        value = self._spec[name]
        return value[self._spec["group_of_bag"]] if value.axes and self.variant.sharing == "group" else value

    @cached_property
    def _owners(self) -> Array:
        """Which alpha, or which concentration, each bag has."""
        return owners(self.counts, self.variant.sharing)

    @cached_property
    def _kinds(self) -> tuple[Array, Array]:
        """Bags with the same parameters, tokens and types have the same future."""
        return distinct(self._owners, self.counts.spectra.tokens, self.counts.spectra.types)

    @cached_property
    def _drawn_urns(self) -> Urn:
        """Arrays by kind of bag and by draw."""
        first, spectra = self._kinds[0], self.counts.spectra
        count = int(np.clip(_SIMULATED_IN_ALL // len(first), _FEWEST_SIMULATED, _MOST_SIMULATED)) // _STRATA * _STRATA
        if self.variant.family == "bags":
            k, alpha = self._drawn_k_and_alpha(count)
            concentration, discount = k * alpha, -alpha
        else:
            concentration, discount = np.exp(self._drawn("log_concentration", count)), self._drawn("discount", count)
        return Urn(concentration, discount, spectra.tokens[first, None], spectra.types[first, None])

    def _draws(self, name: str) -> Array:
        """By draw and owner."""
        draws = self.posterior.draws(name)
        return draws.reshape(draws.shape[0] * draws.shape[1], -1)

    def _for_kinds(self, draws: Array) -> Array:
        owners = self._owners[self._kinds[0]]
        return draws.T[owners if draws.shape[1] > 1 else 0 * owners]

    def _drawn(self, name: str, count: int) -> Array:
        draws = self._draws(name)
        return self._for_kinds(draws[np.arange(count) * len(draws) // count])

    def _drawn_k_and_alpha(self, count: int) -> tuple[Array, Array]:
        problem = self.priors.problem(self.variant, subset(self.counts, self._kinds[0]))
        number = 10 if len(self.counts) > 1000 * (self._owners.max() + 1) else _STRATA  # so many bags pin alpha down
        strata, each = np.quantile(self._draws("alpha"), (np.arange(number) + 0.5) / number, axis=0), count // number
        rng, drawn = np.random.default_rng([self.settings.seed, 2]), []
        for alpha in strata:
            values = {"alpha": alpha.reshape(1, 1, *problem.shape_of(problem.spec["alpha"]))}
            pmf = SampledPosterior(problem, self.settings, values).pmf("k")
            rows = np.arange(len(pmf.values))[:, None]
            cumulative = pmf.probabilities.cumsum(axis=1)
            levels = rows + (np.arange(each) + rng.uniform(1e-6, 1 - 1e-6, (len(rows), each))) / each
            drawn.append(pmf.values.ravel()[np.searchsorted((rows + cumulative / cumulative[:, -1:]).ravel(), levels)])
        return np.concatenate(drawn, axis=1), self._for_kinds(strata).repeat(each, axis=1)
