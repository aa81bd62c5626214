"""Choosing the variant that predicts each bag, by the probability that it gives to held-out tokens.

The scores come from the exact backend, so the choice is the same whichever backend makes the final fit.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crossbayes.errors import InputError
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.models.bags.counts import Counts
from crossbayes.models.bags.richness.estimators import SURPRISING
from crossbayes.models.bags.richness.problems import distinct, subset
from crossbayes.models.bags.richness.profile import Profile
from crossbayes.models.bags.richness.urn import singleton_check
from crossbayes.models.bags.richness.variants import BAGS_ALONE, PITMAN_YOR_ALONE, Family, Part, Priors, Variant
from crossbayes.models.bags.spec import Sharing

MAX_ALONE = 10_000
"""The most distinct bags that get parameters of their own."""
MAX_SCORED = 100
"""The most bags on which the variants are compared."""
TIE = 3.0
"""A tie is a lead under this. It goes to sharing, and to the bag model: a needless heavy tail overshoots."""

_ODD = 0.01
"""A bag with a tail probability under this, in the shared fit, is tried alone."""
_UNLIKE = 1.4
"""Bags that are alike have a mean surprisal of about 1."""
_FEW_BAGS, _ALWAYS_TRIED_ALONE = 5, 20


class Assigned(NamedTuple):
    """The table's bag `bags[i]` is the part's bag `members[i]`."""

    part: Part
    bags: Array
    members: Array


@dataclass(frozen=True, eq=False)
class Fitter:
    """Fits variants to subsets of the bags, none of them twice."""

    counts: Counts
    priors: Priors
    settings: Settings
    progress: bool = False
    _parts: dict[tuple[Variant, bytes, str], Part] = field(default_factory=dict)

    def assign(self, variant: Variant, bags: Array) -> list[Assigned]:
        if not len(bags):
            return []
        if variant.pools:
            return [Assigned(self._part(variant, bags), bags, np.arange(len(bags)))]
        first, twin = distinct(self.counts.spectra.frequencies[bags])
        if len(first) > MAX_ALONE:
            raise InputError(f"{len(first):,} distinct bags are past the limit of {MAX_ALONE:,} for --alpha separate")
        # Bags in one quadrature share its finest step, which costs more in two dimensions than it saves.
        step = 256 if self.settings.backend != "exact" else 32 if variant.family == "bags" else 3
        blocks = [(start, twin // step == start // step) for start in range(0, len(first), step)]
        return [
            Assigned(self._part(variant, bags[first[start : start + step]]), bags[inside], twin[inside] - start)
            for start, inside in blocks
        ]

    def release(self, part: Part) -> None:
        """Done with a part for now. Hundreds of exact fits would fill the memory, and any one is quick to repeat."""
        if len(self.counts) > MAX_SCORED and not part.variant.pools and part.settings.backend == "exact":
            part.forget()

    def _part(self, variant: Variant, bags: Array) -> Part:
        key = variant, bags.tobytes(), self.settings.backend
        if key not in self._parts:
            self._parts[key] = Part(variant, subset(self.counts, bags), self.priors, self.settings, self.progress)
        return self._parts[key]


class Choice(NamedTuple):
    variants: dict[Variant, Array]
    """The bags that each variant is fitted to."""
    scores: dict[str, float]
    """Of the variants that were tried on the whole table, or on `MAX_SCORED` of its bags."""
    leaving: dict[Variant, Array]
    """Bags that stay in a shared fit as data, but are predicted alone."""


def choose(fitter: Fitter, profile: Profile, families: tuple[Family, ...], sharing: Sharing | None) -> Choice:
    """Pick among `families`, and among the ways of sharing parameters unless `sharing` is given."""
    exact = replace(fitter, settings=replace(fitter.settings, backend="exact"))
    return _Chooser(exact, profile, families, sharing).choice()


@dataclass(frozen=True, eq=False)
class _Chooser:
    fitter: Fitter
    profile: Profile
    families: tuple[Family, ...]
    sharing: Sharing | None
    _scored_alone: dict[Variant, Array] = field(default_factory=dict)

    def choice(self) -> Choice:
        size = len(self.fitter.counts)
        everyone, sample = np.arange(size), np.unique(np.linspace(0, size - 1, MAX_SCORED).round().astype(int))
        pooled = [Variant(family, self.sharing or "shared") for family in self._families_for_pool()]
        if self.sharing == "separate":
            pooled = [Variant("pitman-yor", "separate")] * (1 < size <= MAX_SCORED)
        scores = {variant: self._scores(variant, sample).sum() for variant in pooled}
        named = {str(variant): float(score) for variant, score in scores.items()}
        if self.sharing in ("shared", "group") or (size == 1 and scores):
            return Choice({_best(scores): everyone}, named, {})

        if not scores or size <= _ALWAYS_TRIED_ALONE or self._look_unlike(_best(scores), sample):
            if "pitman-yor" in self.families and 1 < size <= MAX_SCORED:
                variant = Variant("pitman-yor", "separate")
                scores[variant] = named[str(variant)] = float(self._scores(variant, sample).sum())
            alone = named["each bag alone"] = float(self._alone(sample)[1].sum())
            # Thousands of separate fits are slow, so a large table must gain clearly by them.
            needed = TIE if size <= MAX_SCORED else len(sample) if size <= MAX_ALONE else np.inf
            if not scores or alone > scores[_best(scores)] + needed * (_best(scores).sharing == "shared"):
                return Choice(self._split(everyone), named, {})

        best = _best(scores)
        leaving = self._leaving(best, everyone)
        if len(leaving) * 50 < size:  # too few to sway the others
            return Choice({best: everyone}, named, self._split(leaving))
        return Choice({best: np.setdiff1d(everyone, leaving), **self._split(leaving)}, named, {})

    def _look_unlike(self, pool: Variant, bags: Array) -> bool:
        return bool(-np.log(self._surprise(pool, bags).clip(_ODD**2)).mean() > _UNLIKE)

    def _leaving(self, pool: Variant, bags: Array) -> Array:
        """The bags that are predicted so much better alone that they cannot be like the rest."""
        surprise = self._surprise(pool, bags)
        count = (surprise < _ODD * min(MAX_SCORED / len(bags), 1) ** 2).sum()  # a large table has odd bags by chance
        odd = np.sort(np.argsort(surprise, kind="stable")[: min(count, MAX_SCORED)])
        if not len(odd):
            return odd
        by_bag_model, alone = self._alone(odd)
        needed = np.where(by_bag_model & self._denied_a_bound(pool, bags)[odd], 0, 2 + np.log(len(bags)))
        return np.asarray(odd[alone > self._scores(pool, bags)[odd] + needed])

    def _surprise(self, pool: Variant, bags: Array) -> Array:
        """For each bag, the least of a few rough tail probabilities under the shared fit."""
        (part, _, _), spectra = *self.fitter.assign(pool, bags), self.fitter.counts.spectra
        tokens, types, singletons = spectra.tokens[bags], spectra.types[bags], spectra.seen(1)[bags]
        expected = tokens * part.p_next_new
        by_level = np.exp(-((singletons - expected) ** 2) / (2 * expected + 2))
        _, by_shape = singleton_check(part.discount, tokens, types, singletons)
        by_bound = np.where(self._denied_a_bound(pool, bags), _ODD * np.exp(-self.profile.gain[bags]), 1)
        checks = [by_level, by_shape, by_bound]
        if pool.family == "bags":
            checks.append(np.exp(self.profile.gain_at(bags, -part.discount) - self.profile.gain[bags]))
        return np.asarray(np.min(checks, axis=0))

    def _denied_a_bound(self, pool: Variant, bags: Array) -> Array:
        bounded = self.profile.bounded[bags] & ("bags" in self.families)
        if pool.family != "bags":
            return np.asarray(bounded)
        (fitted,) = self.fitter.assign(pool, bags)
        return np.asarray(bounded & ~self.profile.supports(bags, -fitted.part.discount))

    def _alone(self, bags: Array) -> tuple[Array, Array]:
        """Whether each bag on its own is predicted by the bag model, and its score."""
        by_bags, by_pitman_yor = np.full((2, len(bags)), -np.inf)
        tried = self._may_use_bag_model[bags]
        by_bags[tried] = self._scores(BAGS_ALONE, bags[tried])
        if "pitman-yor" in self.families:
            by_pitman_yor = self._scores(PITMAN_YOR_ALONE, bags)
        chosen = by_bags + TIE > by_pitman_yor
        return chosen, np.asarray(np.where(chosen, by_bags, by_pitman_yor))

    def _split(self, bags: Array) -> dict[Variant, Array]:
        chosen = self._may_use_bag_model[bags]
        if len(self.families) > 1:  # only a bag that has a choice needs scores
            chosen[chosen] = self._alone(bags[chosen])[0]
        return {BAGS_ALONE: bags[chosen], PITMAN_YOR_ALONE: bags[~chosen]}

    def _scores(self, variant: Variant, bags: Array) -> Array:
        scores = np.full(len(self.fitter.counts), np.nan)
        if not variant.pools:  # a bag's score is the same in any company, so it is worked out once
            scores = self._scored_alone.setdefault(variant, scores)
        for part, assigned, members in self.fitter.assign(variant, bags[np.isnan(scores[bags])]):
            scores[assigned] = part.held_out_scores[members]
            self.fitter.release(part)
        return np.asarray(scores[bags])

    @cached_property
    def _may_use_bag_model(self) -> Array:
        if len(self.families) > 1:
            return ~self._too_heavy
        return np.full(len(self.fitter.counts), "bags" in self.families)

    @cached_property
    def _too_heavy(self) -> Array:
        """Whether a bag has far more singletons than the bag model can give, so that it need not be tried."""
        spectra = self.fitter.counts.spectra
        seen = spectra.seen(1)
        expected, chance = singleton_check(-self.profile.best_alpha, spectra.tokens, spectra.types, seen)
        return np.asarray((seen > expected) & (chance < SURPRISING) & ~self.profile.bounded)

    def _families_for_pool(self) -> list[Family]:
        """The bag model is slowest at its limit of infinite k, where it is Pitman-Yor with no discount anyway."""
        at_limit = self.profile.curves.sum(axis=0).max() <= 0 and (
            len(self.fitter.counts) > _FEW_BAGS or self._too_heavy.any()
        )
        return ["pitman-yor"] if at_limit and "pitman-yor" in self.families else list(self.families)


def _best(scores: dict[Variant, float]) -> Variant:
    return max(
        scores, key=lambda variant: scores[variant] + TIE * ((variant.family == "bags") + (variant.sharing == "shared"))
    )
