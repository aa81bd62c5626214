"""Whether a bag's own counts bound its number of types, by the profile likelihood of the bag model."""

from dataclasses import dataclass

import numpy as np

from crossbayes.ir.arrays import Array
from crossbayes.ir.special import log_falling, log_rising
from crossbayes.models.bags.richness.problems import distinct
from crossbayes.partitions.spectra import Spectra

BOUNDING_GAIN = 1.92
"""Half the 95% point of chi-squared with one degree of freedom."""

_RULED_OUT = 12.0
"""A likelihood ratio of 160,000."""
_LIMIT = 1e-11
"""An alpha at which the likelihood has reached its limit."""
_LOG_ALPHAS = np.concatenate([np.arange(-9, -5), np.arange(-5, 5, 0.25), [5, 6, 7, 9, 12, 16]])
_GOLDEN = (np.sqrt(5) - 1) / 2
_ROWS_AT_A_TIME = 256


@dataclass(frozen=True, eq=False)
class Profile:
    curves: Array
    """By bag and alpha: the log likelihood at the best k, less its limit as k grows with k * alpha fixed."""
    against_complete: Array
    """For each bag, how far the best fit lies above the best one in which no type is hidden."""

    @classmethod
    def of(cls, spectra: Spectra) -> "Profile":
        alphas = np.concatenate([[_LIMIT], np.exp(_LOG_ALPHAS)])
        first, row = distinct(spectra.tokens, spectra.types)
        sizes = np.stack([spectra.tokens[first], spectra.types[first]]).astype(float)[..., None]
        blocks = np.array_split(sizes, -(-len(first) // _ROWS_AT_A_TIME), axis=1)
        within_types = spectra.frequencies @ log_rising(alphas, spectra.counts[:, None].astype(float))
        best = within_types + np.concatenate([_at_best_k(alphas, *block) for block in blocks])[row]
        complete = within_types + _terms_in_k(sizes[1], alphas, *sizes)[row]
        return cls(best[:, 1:] - best[:, :1], best.max(axis=1) - complete.max(axis=1))

    @property
    def gain(self) -> Array:
        """For each bag, how far its greatest log likelihood lies above that at k = infinity."""
        return np.asarray(self.curves.max(axis=1).clip(0))

    @property
    def bounded(self) -> Array:
        return self.gain > BOUNDING_GAIN

    @property
    def best_alpha(self) -> Array:
        """0 where the likelihood is greatest in the limit."""
        return np.asarray(np.exp(_LOG_ALPHAS[self.curves.argmax(axis=1)]) * (self.gain > 0))

    @property
    def may_be_complete(self) -> Array:
        """Whether the likelihood leaves any room for a bag to have no hidden type."""
        return self.against_complete < _RULED_OUT

    def supports(self, bags: Array, alpha: Array) -> Array:
        """Whether bags are bounded, and a fitted alpha that other bags share is not itself near the limit."""
        return np.asarray(self.bounded[bags] & (self.gain_at(bags, alpha) > BOUNDING_GAIN / 2))

    def gain_at(self, bags: Array, alpha: Array) -> Array:
        """`gain`, where alpha is given."""
        place = np.interp(np.log(alpha), _LOG_ALPHAS, np.arange(len(_LOG_ALPHAS)))
        below, above = self.curves[bags, np.floor(place).astype(int)], self.curves[bags, np.ceil(place).astype(int)]
        return np.asarray(np.maximum(below, above))


def _terms_in_k(k: Array, alpha: Array, tokens: Array, types: Array) -> Array:
    return np.asarray(log_falling(k, types) - log_rising(k * alpha, tokens))


def _at_best_k(alpha: Array, tokens: Array, types: Array) -> Array:
    """Golden-section search on log(k - types + 1), in which the terms have one peak."""

    def terms(place: Array) -> Array:
        return _terms_in_k(types + np.expm1(place), alpha, tokens, types)

    # Only a bag of singletons has its peak beyond this, at infinity, and the terms are level by here.
    low, high = np.zeros((len(types), len(alpha))), np.log(1e4 * tokens**2 * (1 + 1 / alpha))
    inner = low + _GOLDEN * (high - low)
    best = terms(inner)
    for _ in range(36):
        tried = low + high - inner
        value = terms(tried)
        better = value > best
        inner, worse, best = np.where(better, tried, inner), np.where(better, inner, tried), np.maximum(value, best)
        low, high = np.where(worse < inner, worse, low), np.where(worse < inner, high, worse)
    hidden = np.expm1(inner)
    return np.asarray(np.maximum(terms(np.log1p(np.floor(hidden))), terms(np.log1p(np.ceil(hidden)))))
