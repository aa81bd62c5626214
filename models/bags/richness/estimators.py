"""What the counts say without any model: Chao1, and whether the rarest types were filtered out."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtri, softmax

from crossbayes.ir.arrays import Array
from crossbayes.partitions.spectra import Spectra

CHAO1_VARIANT = "S + (n-1)/n * f1^2/(2 f2), or with f1 (f1-1)/2 for the last fraction where f2 = 0"
SURPRISING = 1e-3
"""A check fails where what was seen has a tail probability under this."""

Z_95 = float(ndtri(0.975))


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
    fewest = np.where(unseen > 0, unseen * np.exp(-Z_95 * np.sqrt(np.log1p(variance / unseen**2))), 0)
    return types + unseen, types + fewest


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
    chance = _chance_of_so_few(below, at, above, least / (least + 1))
    # Counts that all lie close together are an even population, or made by hand, rather than a cut tail.
    mean = spectra.tokens / spectra.types
    long_tailed = frequencies @ counts.astype(float) ** 2 / spectra.types - mean**2 > mean
    return np.asarray(long_tailed & (above > 0) & (3 * below < needed) & (chance < 10 * SURPRISING))


def _chance_of_so_few(below: Array, at: Array, above: Array, ratio: Array) -> Array:
    """The chance of `below` or fewer, where three Poisson counts have means with below * above = ratio * at^2.

    All three are noisy, so the test is given their types and tokens, as is the exact test of Hardy-Weinberg balance.
    """
    moved = np.arange(-30, 31)[:, None]  # pairs of the middle class, split into one below and one above
    cells = np.array([below + moved, at - 2 * moved, above + moved])
    log_chances = moved * np.log(ratio) - gammaln(cells.clip(0) + 1).sum(axis=0)
    return np.asarray(
        softmax(np.where(cells.min(axis=0) < 0, -np.inf, log_chances), axis=0)[moved[:, 0] <= 0].sum(axis=0)
    )
