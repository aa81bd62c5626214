"""What the counts say without any model: Chao1, rarefaction, and whether the rarest types were filtered out."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, pdtr

from crossbayes.ir.arrays import Array
from crossbayes.ir.special import log_falling
from crossbayes.partitions.spectra import Spectra

CHAO1_VARIANT = "S + (n-1)/n * f1^2/(2 f2), or with f1 (f1-1)/2 for the last fraction where f2 = 0"
SURPRISING = 1e-3
"""A check fails where what was seen has a tail probability under this."""

_Z = float(ndtri(0.975))


class Interval(NamedTuple):
    """A mean, and a central 95% interval."""

    mean: Array
    low: Array
    high: Array


@np.errstate(all="ignore")
def chao1(spectra: Spectra) -> tuple[Array, Array]:
    """Chao's lower bound on the number of types, and the lower limit of its log-normal 95% interval (Chao 1987)."""
    types, f1, f2 = spectra.types, spectra.seen(1).astype(float), spectra.seen(2)
    scale, ratio = 1 - 1 / spectra.tokens, f1 / f2
    unseen = scale * np.where(f2 > 0, f1 * ratio, f1 * (f1 - 1)) / 2
    variance = np.where(
        f2 > 0,
        unseen + scale**2 * f2 * (ratio**3 + ratio**4 / 4),
        unseen + scale**2 * f1 * ((2 * f1 - 1) ** 2 - f1**3 / (types + unseen)) / 4,
    )
    fewest = np.where(unseen > 0, unseen * np.exp(-_Z * np.sqrt(np.log1p(variance / unseen**2))), 0)
    return types + unseen, types + fewest


def rarefied(counts: Array, frequencies: Array, size: float) -> tuple[float, float, float]:
    """The types among `size` of one bag's own tokens, taken at random: the mean and a normal 95% interval."""
    types, tokens = float(frequencies.sum()), float(frequencies @ counts)
    if size >= tokens:
        return types, types, types
    matters = (frequencies > 0) & ((1 - size / tokens) ** counts > 1e-12)  # a bound on the chance of being missed
    counts, frequencies = counts[matters].astype(float), frequencies[matters]
    # Each type's tokens, and then each pair's. One call does them all, since most of its time is overhead.
    avoided = np.minimum(np.append(0, counts)[:, None] + counts, tokens)
    among_rest, among_all = log_falling(np.reshape([tokens - size, tokens], (2, 1, 1)), avoided)
    missed = np.exp(among_rest - among_all)
    chances, both = missed[0], missed[1:]
    variance = frequencies @ (both - np.outer(chances, chances)) @ frequencies + frequencies @ (chances - np.diag(both))
    mean, reach = types - float(frequencies @ chances), _Z * np.sqrt(max(variance, 0))
    return (
        mean,
        max(min(round(mean - reach), int(mean + 1e-9)), 1),
        min(np.ceil(max(mean + reach - 0.5, mean - 1e-9)), types, size),
    )


def looks_filtered(spectra: Spectra) -> Array:
    """Whether each bag has far fewer of its rarest types than any population could give.

    Whatever the shares, f[j-1] >= j / (j + 1) * f[j]^2 / f[j+1] in expectation, by Cauchy and Schwarz. The test
    is of the singletons or, where the least count is above 2, of the class just below it. Small bags are tested
    together as well.
    """
    pooled = Spectra(spectra.counts, spectra.frequencies.sum(axis=0, keepdims=True))
    return np.asarray(_lacks_rarest(spectra) | (_lacks_rarest(pooled) & (spectra.seen(1) == 0)))


def _lacks_rarest(spectra: Spectra) -> Array:
    counts, frequencies = spectra.counts, spectra.frequencies
    least = np.maximum(counts[(frequencies > 0).argmax(axis=1)], 2)
    below, at, above = ((frequencies * (counts == least[:, None] + step)).sum(axis=1) for step in (-1, 0, 1))
    needed = least / (least + 1) * at * np.minimum((at - 1) / (above + 1), 2)
    # Counts that all lie close together are an even population, or made by hand, rather than a cut tail.
    mean = spectra.tokens / spectra.types
    long_tailed = frequencies @ counts.astype(float) ** 2 / spectra.types - mean**2 > mean
    return np.asarray(long_tailed & (above > 0) & (3 * below < needed) & (pdtr(below, needed) < 10 * SURPRISING))
