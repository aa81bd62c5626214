"""What a variant says of the new types among a bag's next tokens, and the weighted mixture of several variants."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from crossbayes.ir.arrays import Array
from crossbayes.models.bags.richness.estimators import Z_95, Interval

NORMAL_SCORES = Z_95 * np.arange(-32, 33) / 20
"""A forecast holds its quantiles at these standard normal scores, which include the ends of the 95% interval."""
LEVELS = ndtr(NORMAL_SCORES)

_MASSES = np.diff(ndtr((NORMAL_SCORES[1:] + NORMAL_SCORES[:-1]) / 2), prepend=0, append=1)


class Forecast(NamedTuple):
    mean: Array
    """(rows,)"""
    quantiles: Array
    """(rows, LEVELS), in whole numbers."""

    def select(self, rows: Array) -> "Forecast":
        return Forecast(self.mean[rows], self.quantiles[rows])


def mixture(parts: Sequence[tuple[Array, Array, Forecast]]) -> Interval:
    """The mean and the central 95% interval of a mixture of forecasts, for each row.

    A part is the rows that it speaks of, its weight in each, and its forecast. Each row's weights add up to 1.
    """
    rows, weights, means, values = map(np.concatenate, zip(*((*part[:2], *part[2]) for part in parts), strict=True))
    mean = np.bincount(rows, weights * means)
    order = np.lexsort([values.ravel(), rows.repeat(len(LEVELS))])
    cumulative = np.outer(weights, _MASSES).ravel()[order].cumsum()  # row r runs from r to r + 1
    low, high = (values.ravel()[order[cumulative.searchsorted(np.arange(len(mean)) + p)]] for p in (0.025, 0.975))
    return Interval(mean, low, high)
