"""The evidence for an urn variant: the probability of a bag's counts, given its number of types and the other bags.

Given the types seen, an urn's counts are close to independent draws (see `urn.decay_for`). The discount is summed over
a grid, and the concentration is integrated out by Laplace's method. So all the variants cost less than one fit,
and their weights are the same whichever backend makes the fits.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from crossbayes.ir.arrays import Array
from crossbayes.models.bags.richness.problems import distinct
from crossbayes.models.bags.richness.profile import Profile
from crossbayes.models.bags.richness.urn import decay_for
from crossbayes.partitions.spectra import Spectra

_DISCOUNTS = np.arange(0.01, 0.9, 0.02)
_LOG_ALPHAS = np.arange(-7, 10, 0.25)
_MANY_TYPES = 200
"""With more types than this, the likelihood of alpha can be narrower than the grid."""
_LEAST_SPREAD = 0.5
"""Of the log concentrations of bags that each have their own."""
_LEAST_PRECISION = 0.25
"""Of the log concentration. Laplace's method needs a floor where the likelihood is level on one side."""


class Evidence(NamedTuple):
    """For each bag: the log evidence, and the urn that the other bags lead one to expect."""

    log_evidence: Array
    discount: Array
    concentration: Array


@dataclass(frozen=True, eq=False)
class UrnLikelihood:
    """By bag and discount, a normal curve in the log concentration. Its prior is normal too."""

    discounts: Array
    log_prior: Array
    """Of each discount, up to a constant."""
    prior_mean: Array | float
    prior_sd: Array | float
    log_area: Array
    peak: Array
    precision: Array

    @classmethod
    def of_bag_model(cls, spectra: Spectra, profile: Profile) -> Self:
        """With the default prior on alpha, and a wide one on log k, since the concentration is k * alpha."""
        sharp = profile.best_alpha[(spectra.types > _MANY_TYPES) & (profile.gain > 0)]
        finer = np.log(np.unique(sharp))[:, None] + np.arange(-8, 9) / 64
        log_alphas = np.unique(np.append(_LOG_ALPHAS, finer).round(6))
        log_prior = np.log(np.gradient(log_alphas)) - ((log_alphas - 0.5) / 2.5) ** 2 / 2
        discounts = -np.exp(log_alphas)
        return cls(discounts, log_prior, log_alphas + 5, 6, *_laplace(spectra, discounts))

    @classmethod
    def of_pitman_yor(cls, spectra: Spectra) -> Self:
        return cls(_DISCOUNTS, np.zeros_like(_DISCOUNTS), 3, 4, *_laplace(spectra, _DISCOUNTS))

    def about_others(self, *, discount_too: bool) -> Self:
        """With each bag's priors on its own concentration, and perhaps discount, learnt from the other bags.

        Under the wide priors, parameters of its own would lose to shared ones by an amount that the priors' width
        sets, even where the bags differ and sharing would give intervals that are too narrow.
        """
        peak, bags, log_prior = self.peak - self.prior_mean, len(self.peak), self.log_prior
        mean, square = ((terms.sum(axis=0) - terms) / max(bags - 1, 1) for terms in (peak, peak**2))
        sd = np.sqrt(_LEAST_SPREAD**2 + square - mean**2 + (self.prior_sd / bags) ** 2)
        if discount_too:
            alone = softmax(log_prior + self.log_area, axis=1)
            log_prior = np.log(softmax(log_prior) + (alone.sum(axis=0) - alone))
        return replace(self, log_prior=log_prior, prior_mean=self.prior_mean + mean, prior_sd=sd)

    def evidence(self, discount_owners: Array, concentration_owners: Array) -> Evidence:
        """Bags share a parameter where they have the same owner, a number from 0. Discounts are shared more widely."""
        peak, precision = self.peak - self.prior_mean, self.precision

        def of_others(terms: Array) -> Array:
            return np.asarray(_sums(terms, concentration_owners)[concentration_owners] - terms)

        # The concentration given the other bags that share it, and then each bag's counts given those bags.
        known = self.prior_sd**-2 + of_others(precision)
        expected, variance = of_others(precision * peak) / known, 1 / known + 1 / precision
        own = self.log_area - (np.log(2 * np.pi * variance) + (peak - expected) ** 2 / variance) / 2
        # Bags that share a concentration have a joint evidence, which any one of them can supply.
        others = of_others(self.log_area + (np.log(precision / (2 * np.pi)) - precision * peak**2) / 2)
        joint = own + others + (known * expected**2 - np.log(known * self.prior_sd**2)) / 2
        first, _ = distinct(concentration_owners)
        given_others = self.log_prior + _sums(joint[first], discount_owners[first])[discount_owners] - own
        weights = softmax(given_others, axis=1)
        return Evidence(
            logsumexp(given_others + own, axis=1) - logsumexp(given_others, axis=1),
            weights @ self.discounts,
            np.exp((weights * (expected + self.prior_mean)).sum(axis=1)),
        )


def _sums(terms: Array, owners: Array) -> Array:
    sums = np.zeros((owners.max() + 1, terms.shape[1]))
    np.add.at(sums, owners, terms)
    return sums


def _laplace(spectra: Spectra, discounts: Array) -> tuple[Array, Array, Array]:
    """The log area, the peak and the precision of the likelihood of the log concentration, by bag and discount."""
    first, row = distinct(spectra.tokens, spectra.types)
    tokens, types, alpha = spectra.tokens[first, None] * 1.0, spectra.types[first, None] * 1.0, -discounts
    # The half token gives a bag of singletons a peak. The concentration is kept above a half likewise.
    decay = np.minimum(decay_for(alpha, (tokens + 0.5) / types), np.log1p(2 * tokens))
    odds, seen = np.expm1(decay), -np.expm1(-abs(alpha) * decay)
    log_total = np.maximum(alpha * decay, 0) + np.log(seen / abs(alpha))
    height = tokens * np.log(-np.expm1(-decay)) - types * log_total
    mean = odds * np.exp(alpha * decay - log_total)
    information = types * mean * (1 + (1 + alpha) * odds - mean) / (1 + odds) ** 2
    log_area = height + np.log(2 * np.pi / information.clip(_LEAST_PRECISION)) / 2
    # The tokens are fixed, which narrows the curve and leaves its area as it is.
    concentration = tokens / odds
    precision = concentration * (
        types / (concentration + discounts.clip(0) * types) - tokens / (concentration + tokens)
    )
    counts = spectra.counts[:, None]
    within_types = spectra.frequencies @ (gammaln(counts + alpha) - gammaln(1 + alpha) - gammaln(counts + 1))
    return within_types + log_area[row], np.log(concentration)[row], precision.clip(_LEAST_PRECISION)[row]
