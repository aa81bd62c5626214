"""The fits that predict a table's bags, each with its weight in each bag."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crossbayes.errors import InputError
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.models.bags.counts import Counts
from crossbayes.models.bags.richness.choice import MANY_BAGS, MAX_ALONE, Candidate
from crossbayes.models.bags.richness.estimators import Interval
from crossbayes.models.bags.richness.forecast import mixture
from crossbayes.models.bags.richness.problems import distinct, subset
from crossbayes.models.bags.richness.smooth import Curves
from crossbayes.models.bags.richness.variants import BAGS_ALONE, Part, Priors, Variant


class Member(NamedTuple):
    """The table's bag `bags[i]` is the fit's bag `places[i]`, and gives it the weight `weights[i]`."""

    variant: Variant
    fit: Part | Curves
    bags: Array
    places: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Ensemble:
    """An urn is fitted when it is first needed, and never twice to the same bags."""

    counts: Counts
    candidates: list[Candidate]
    weights: Array
    """By bag and candidate."""
    priors: Priors
    settings: Settings
    progress: bool = False
    _parts: dict[tuple[Variant, bytes], Part] = field(default_factory=dict)

    @cached_property
    def by_variant(self) -> dict[Variant, Array]:
        """Each bag's weight on each variant that has any, whatever its roughness."""
        totals: dict[Variant, Array] = {}
        for candidate, weights in zip(self.candidates, self.weights.T, strict=True):
            totals[candidate.variant] = totals.get(candidate.variant, 0) + weights
        return {variant: weights for variant, weights in totals.items() if weights.any()}

    @cached_property
    def leads(self) -> dict[Variant, Array]:
        """Whether each variant has the most weight in each bag."""
        leader = np.argmax(list(self.by_variant.values()), axis=0)
        return {variant: leader == place for place, variant in enumerate(self.by_variant)}

    @cached_property
    def gives_k(self) -> dict[Variant, Array]:
        """Whether each bag model is the one to ask about each bag's k, of those with weight in it.

        One with the bag's own alpha comes first: k leans far harder on a shared alpha than a prediction does.
        """
        alone = self.by_variant.get(BAGS_ALONE, np.zeros(len(self.counts))) > 0
        return {
            variant: alone if variant == BAGS_ALONE else (weights > 0) & ~alone
            for variant, weights in self.by_variant.items()
            if variant.family == "bags"
        }

    @cached_property
    def members(self) -> list[Member]:
        members = []
        for (variant, _, blocks), weights in zip(self.candidates, self.weights.T, strict=True):
            for bags, curves in blocks:
                if len(used := np.flatnonzero(weights[bags])):
                    places = np.arange(len(used))
                    members.append(Member(variant, curves.select(used), bags[used], places, weights[bags[used]]))
            if not blocks and weights.any():
                for part, bags, places in self.urns(variant, self._informing(variant)):
                    used = weights[bags] > 0
                    members.append(Member(variant, part, bags[used], places[used], weights[bags[used]]))
        return members

    def urns(self, variant: Variant, bags: Array) -> list[tuple[Part, Array, Array]]:
        """The fits of an urn variant to some bags, each with its bags and their places in it."""
        if not len(bags):
            return []
        if variant.pools:
            return [(self._part(variant, bags), bags, np.arange(len(bags)))]
        first, twin = distinct(self.counts.spectra.frequencies[bags])
        if len(first) > MAX_ALONE:
            raise InputError(
                f"{len(first):,} distinct bags are past the limit of {MAX_ALONE:,} fitted alone; give --alpha shared"
            )
        # Bags in one quadrature share its finest step, which costs more in two dimensions than it saves.
        step = 256 if self.settings.backend != "exact" else 32 if variant.family == "bags" else 3
        blocks = [(start, twin // step == start // step) for start in range(0, len(first), step)]
        return [
            (self._part(variant, bags[first[start : start + step]]), bags[inside], twin[inside] - start)
            for start, inside in blocks
        ]

    def release(self, part: Part) -> None:
        """Done with a part for now. Hundreds of exact fits would fill the memory, and any one is quick to repeat."""
        if len(self.counts) > MANY_BAGS and not part.variant.pools and part.settings.backend == "exact":
            part.forget()

    def urn_of(self, bag: int, *, for_k: bool) -> tuple[Part, int]:
        """The urn that gives a bag's k, or else the one that leads in it, and the bag's place in that fit.

        Where a curve leads, it is the Pitman-Yor that shares as the curve does.
        """
        urn = next(variant for variant, chosen in (self.gives_k if for_k else self.leads).items() if chosen[bag])
        urn = urn._replace(family="pitman-yor") if urn.family == "smooth" else urn
        bags = self._informing(urn)
        bags = bags if bag in bags else np.array([bag])
        return next((part, int(at[inside == bag][0])) for part, inside, at in self.urns(urn, bags) if bag in inside)

    def trace(self, bag: int, more: Array) -> Interval:
        """One bag's new types after each number of further tokens."""
        rows = np.arange(len(more))
        return mixture(
            [
                (rows, np.full(len(more), member.weights[at]), member.fit.trace(member.places[at], more))
                for member in self.members
                for at in np.flatnonzero(member.bags == bag)
            ]
        )

    def _informing(self, urn: Variant) -> Array:
        """The bags to which an urn is fitted. A shared Pitman-Yor also learns from those whose curves lie near it."""
        nothing = np.zeros(len(self.counts))
        weights = self.by_variant.get(urn, nothing)
        if urn.family == "pitman-yor" and urn.pools:
            near = urn._replace(family="smooth")
            weights = weights + self.leads.get(near, nothing)
        return np.flatnonzero(weights)

    def _part(self, variant: Variant, bags: Array) -> Part:
        key = variant, bags.tobytes()
        if key not in self._parts:
            self._parts[key] = Part(variant, subset(self.counts, bags), self.priors, self.settings, self.progress)
        return self._parts[key]
