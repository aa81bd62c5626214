"""The types in a sample no larger than the one seen, and how far a new sample of any size would differ. No model."""

import numpy as np

from crossbayes.ir.arrays import Array
from crossbayes.ir.special import log_falling
from crossbayes.models.bags.richness.estimators import Z_95, Interval
from crossbayes.partitions.spectra import Spectra


def rarefied(spectra: Spectra, sizes: Array) -> Interval:
    """The types in a new sample from each bag's population, of a size up to the bag's own, with a 95% interval.

    The mean is that over subsamples of the tokens seen (Hurlbert 1971). The interval allows for the chance in the new
    sample and in the one seen, so it stays wide at the bag's own size.
    """
    tokens, (bags, columns) = spectra.tokens, np.nonzero(spectra.frequencies)
    counts = spectra.counts[columns].astype(float)
    missed = np.exp(log_falling((tokens - sizes)[bags] * 1.0, counts) - log_falling(tokens[bags] * 1.0, counts))
    mean = spectra.types - np.bincount(bags, spectra.frequencies[bags, columns] * missed)
    # The estimate gives a type seen x times the weight 1 - (1 - r)^x. This is the variance of their sum.
    r = sizes / tokens
    of_mean = _expected(spectra, 2 * r)[0] - _expected(spectra, 2 * r - r**2)[0]
    of_mean -= (r * _expected(spectra, r)[1]) ** 2 / tokens
    return _widened(Interval(mean, mean, mean), _sample_variance(spectra, r) + of_mean.clip(0), sizes)


def in_a_new_sample(spectra: Spectra, sizes: Array, continued: Interval) -> Interval:
    """From the types in each bag once it has grown to a size, to those in a new sample of that size.

    The forecast moves with the bag's own luck, and a new sample has luck of its own: each adds a sample's variance.
    """
    return _widened(continued, 2 * _sample_variance(spectra, sizes / spectra.tokens), sizes)


def _widened(interval: Interval, variance: Array, sizes: Array) -> Interval:
    mean, low, high = interval
    below, above = (np.sqrt((end - mean) ** 2 + Z_95**2 * variance) for end in (low, high))
    low = np.minimum(np.round(mean - below), np.floor(mean + 1e-9))
    high = np.maximum(np.round(mean + above), np.ceil(mean - 1e-9))
    return Interval(mean, low.clip(1), np.minimum(high, sizes))


def _sample_variance(spectra: Spectra, r: Array) -> Array:
    """Of the types in a sample `r` times as large as each bag.

    With a Poisson number of tokens it is S(2 r) - S(r), where S is the accumulation curve. Fixing the tokens takes
    away the part that goes with their number.
    """
    (types, slope), (doubled, _) = _expected(spectra, r), _expected(spectra, 2 * r)
    return np.asarray((doubled - types - r * slope**2 / spectra.tokens).clip(0))


def _expected(spectra: Spectra, r: Array) -> tuple[Array, Array]:
    """S(r) and its slope: by thinning up to r = 1, and by Chao et al.'s (2014) extrapolation beyond."""
    counts, frequencies, kept = spectra.counts, spectra.frequencies, np.minimum(r, 1)[:, None]
    missed_but_one = frequencies * (1 - kept) ** (counts - 1)
    types, slope = spectra.types - (missed_but_one * (1 - kept)).sum(axis=1), missed_but_one @ counts
    # A bag with no singletons can still lose its rarest types, so count the singletons that they would give.
    singletons = np.maximum(spectra.seen(1), frequencies @ (counts * np.exp(-counts) * (counts > 1)) + 1e-100)
    decay = 2 * np.maximum(spectra.seen(2), 0.5) / singletons
    beyond = decay * np.maximum(r - 1, 0)
    return types - singletons * np.expm1(-beyond) / decay, slope * np.exp(-beyond)
