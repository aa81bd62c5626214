"""The two-sample Wilcoxon test, exact in the presence of ties."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crossbayes.errors import InputError
from crossbayes.ir.arrays import Array

MAX_EXACT_PAIRS = 250 * 250
"""Past this product of the sample sizes, the normal approximation stands in, and the result says so."""


class RankTest(NamedTuple):
    u: float
    """In how many pairs the first sample's value is the larger. A tie counts half."""
    z: float
    p: float
    """The chance, over all ways to split the pooled values, of a `u` at least this far from its mean."""
    method: Literal["exact", "normal"]


def rank_test(first: ArrayLike, second: ArrayLike) -> RankTest:
    """Two-sided, and conditional on the ties that were seen.

    >>> rank_test([2, 3, 3], [1, 1, 2]).p
    0.2
    """
    samples = [np.asarray(sample, dtype=float).ravel() for sample in (first, second)]
    if not all(sample.size and np.isfinite(sample).all() for sample in samples):
        raise InputError("a rank test needs two samples of one or more finite numbers")
    size, other = map(len, samples)
    _, group, ties = np.unique(np.concatenate(samples), return_inverse=True, return_counts=True)
    pairs, pooled = size * other, size + other
    twice_u = int((2 * ties.cumsum() - ties + 1)[group[:size]].sum()) - size * (size + 1)
    variance = pairs / 12 * (pooled + 1 - (ties.astype(float) ** 3 - ties).sum() / (pooled * (pooled - 1)))
    z = (twice_u - pairs) / 2 / math.sqrt(variance) if len(ties) > 1 else 0.0
    if pairs > MAX_EXACT_PAIRS:
        return RankTest(twice_u / 2, z, math.erfc(abs(z) / math.sqrt(2)), "normal")
    ways = _ways(ties.tolist(), size, other)
    extreme = abs(np.arange(len(ways)) - pairs) >= abs(twice_u - pairs)
    return RankTest(twice_u / 2, z, min(float(ways[extreme].sum() / ways.sum()), 1.0), "exact")


def _ways(ties: list[int], size: int, other: int) -> Array:
    """How many splits give each value of 2u, dealing out one group of tied values at a time, smallest first."""
    ways, dealt = {0: np.ones(1)}, 0  # by how many values the first sample holds so far
    for tied in ties:
        dealt += tied
        after = {
            held: np.zeros(2 * held * (dealt - held) + 1) for held in range(max(dealt - other, 0), min(dealt, size) + 1)
        }
        for held, counts in ways.items():
            beaten = dealt - tied - held
            for taken in range(max(beaten + tied - other, 0), min(tied, size - held) + 1):
                gain = taken * (2 * beaten + tied - taken)
                after[held + taken][gain : gain + len(counts)] += float(math.comb(tied, taken)) * counts
        ways = after
    return ways[size]
