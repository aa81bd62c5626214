"""Weighing the variants that can predict each bag.

There is one rule. A variant's weight in a bag is in proportion to the probability that it gives to the bag's counts,
times its share of the weight in the table's other bags. No variant is fitted on a backend until it has weight.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from crossbayes.ir.arrays import Array
from crossbayes.models.bags.counts import Counts
from crossbayes.models.bags.richness.evidence import Evidence, UrnLikelihood
from crossbayes.models.bags.richness.problems import owners
from crossbayes.models.bags.richness.profile import Profile
from crossbayes.models.bags.richness.smooth import Binned, Curves, fit_curves, own_prior, shared_prior
from crossbayes.models.bags.richness.variants import BAGS_ALONE, PITMAN_YOR_ALONE, SMOOTH_ALONE, Family, Variant
from crossbayes.models.bags.spec import Sharing

SMOOTH_FROM = 25
"""With this many types a bag can support a curve, which takes the place of Pitman-Yor, its stiffest case."""
MANY_BAGS, MAX_ALONE = 100, 10_000
"""The second is the most distinct bags that get an urn of their own."""

_LEAST_URN, _LEAST_CURVE = 0.1, 0.005
"""Smaller weights are dropped. An urn costs a fit on the backend, while a curve has been fitted already."""
_BAGS_AT_A_TIME, _ROUNDS = 256, 50


class Candidate(NamedTuple):
    """An urn, or the smooth variant at one roughness."""

    variant: Variant
    log_evidence: Array
    """For each bag. It is -inf where the candidate was not tried."""
    curves: list[tuple[Array, Curves]]
    """Blocks of bags and their curves. An urn has none."""


def weigh(
    counts: Counts, profile: Profile, families: tuple[Family, ...], sharing: Sharing | None
) -> tuple[list[Candidate], Array]:
    """The candidates from `families`, and their weights by bag and candidate. `sharing` restricts the urns."""
    urns = _urns(families, sharing, len(counts))
    if len(urns) == 1:
        return [Candidate(urns[0], np.full(len(counts), np.nan), [])], np.ones((len(counts), 1))
    candidates = list(_candidates(counts, profile, urns, smooth="smooth" in families))
    variants, log_evidence = (
        [each.variant for each in candidates],
        np.column_stack([each.log_evidence for each in candidates]),
    )
    weights = shares_and_evidence(log_evidence)
    kept = weights * _worth_fitting(weights, variants)
    if "bags" in families and len(counts) <= MAX_ALONE:
        # Only the bag model gives k, so a bag that bounds k keeps it in any company, unless its own counts object.
        *_, own = bag_models = [place for place, variant in enumerate(variants) if variant.family == "bags"]
        plausible = softmax(log_evidence, axis=1)[:, own] > _LEAST_CURVE
        needed = profile.bounded & plausible & ~kept[:, bag_models].any(axis=1)
        kept[needed, own] = weights[needed, own]
    return candidates, kept / kept.sum(axis=1, keepdims=True)


def shares_and_evidence(log_evidence: Array) -> Array:
    """The posterior weights, by bag and candidate, where the table's shares of the candidates are unknown.

    The shares have a symmetric Dirichlet prior worth one bag. Each bag sees the others' expected choices.
    """
    weights = evidence = softmax(log_evidence, axis=1)
    for _ in range(_ROUNDS):
        updated = evidence * (1 / evidence.shape[1] + weights.sum(axis=0) - weights)
        weights = (weights + updated / updated.sum(axis=1, keepdims=True)) / 2  # damped, or two bags would swap
    return np.asarray(weights)


def _urns(families: tuple[Family, ...], sharing: Sharing | None, bags: int) -> list[Variant]:
    pooled = [Variant(family, sharing or "shared") for family in ("bags", "pitman-yor")]
    alone = [BAGS_ALONE, PITMAN_YOR_ALONE]
    if bags == 1:
        urns = alone if sharing == "separate" else pooled
    else:
        urns = pooled + alone * (sharing in (None, "separate"))
    return [variant for variant in dict.fromkeys(urns) if variant.family in families]


def _candidates(counts: Counts, profile: Profile, urns: list[Variant], *, smooth: bool) -> Iterator[Candidate]:
    spectra, families = counts.spectra, {variant.family for variant in urns}
    likelihoods = {
        family: UrnLikelihood.of_bag_model(spectra, profile)
        if family == "bags"
        else UrnLikelihood.of_pitman_yor(spectra)
        for family in families
    }
    large = smooth & (spectra.types >= SMOOTH_FROM)
    for variant in urns:
        family, sharing = variant.family, variant.sharing
        discount_sharing: Sharing = variant.discount_sharing
        if family == "bags":  # alpha is its discount, and each bag has its own k
            discount_sharing, sharing = sharing, "separate"
        likelihood, discount_owners = likelihoods[family], owners(counts, discount_sharing)
        if sharing == "separate":
            likelihood = likelihood.about_others(discount_too=not variant.pools)
        evidence = likelihood.evidence(discount_owners, owners(counts, sharing))
        yield Candidate(variant, np.where(large & (family != "bags"), -np.inf, evidence.log_evidence), [])
        if sharing != "separate":
            company = np.bincount(owner := owners(counts, sharing), spectra.types)[owner] - spectra.types
            yield from _curves(Variant("smooth", sharing), counts, large & (company > 0), (evidence, company))
    yield from _curves(SMOOTH_ALONE, counts, large, None)


def _curves(variant: Variant, counts: Counts, tried: Array, pool: tuple[Evidence, Array] | None) -> list[Candidate]:
    """A candidate for each roughness. `pool` is what the other bags expect of each, and how many types they hold."""
    candidates: dict[int, Candidate] = {}
    for start in range(0, tried.sum(), _BAGS_AT_A_TIME):
        block = np.flatnonzero(tried)[start : start + _BAGS_AT_A_TIME]
        binned = Binned.of(counts.spectra.select(block))
        if pool is None:
            prior = own_prior(binned)
        else:
            expected, owner = Evidence(*(column[block] for column in pool[0])), owners(counts, variant.sharing)[block]
            prior = shared_prior(binned, expected, owner, pool[1][block].min())
        for rung, (bags, curves, log_evidence) in enumerate(fit_curves(binned, prior)):
            candidate = candidates.setdefault(rung, Candidate(variant, np.full(len(counts), -np.inf), []))
            candidate.log_evidence[block[bags]] = log_evidence
            candidate.curves.append((block[bags], curves))
    return list(candidates.values())


def _worth_fitting(weights: Array, variants: list[Variant]) -> Array:
    """By bag and candidate, whether the weight is large enough to keep."""
    is_urn = np.array([variant.family != "smooth" for variant in variants])
    alone = is_urn & [not variant.pools for variant in variants]
    own = weights[:, alone].sum(axis=1)
    # An urn for each of thousands of bags is slow. Where few bags need one, a bag must clearly prefer it.
    if len(weights) > MAX_ALONE or (len(weights) > MANY_BAGS and own.mean() < 2 * _LEAST_URN):
        weights = np.where(np.outer(own < 1 - _LEAST_URN, alone), 0, weights)
    least = np.minimum(np.where(is_urn, _LEAST_URN, _LEAST_CURVE), weights.max(axis=1, keepdims=True))
    return np.asarray(weights >= least)
