"""Simultaneous bands for the ECDF of uniform ranks, after Säilynoja, Bürkner and Vehtari (2022)."""

from bisect import bisect_left

import numpy as np
from scipy.special import bdtr, gammaln, ndtr, ndtri

from crossbayes.agreement.verdicts import POWER
from crossbayes.ir.arrays import Array

_TIES = 1 + 1e-9
"""Equal probabilities, such as those of mirrored counts, must not be told apart by rounding."""


class Bands:
    """For `count` independent ranks, each uniform on 0 to `values` - 1. The ECDF is kept as counts."""

    def __init__(self, count: int, values: int) -> None:
        self.count, self.values = count, values
        self.expected = np.arange(1, values) / values
        counts = np.arange(count + 1)
        below = bdtr(counts, count, self.expected[:, None])
        above = bdtr(count - counts, count, 1 - self.expected[:, None])
        self._pointwise = np.minimum(below, above)

    def ecdf(self, ranks: Array) -> Array:
        return np.bincount(ranks, minlength=self.values).cumsum()[:-1]

    def p_value(self, ranks: Array) -> float:
        """The chance that the ECDF of uniform ranks is, anywhere, as unlikely as this one is at its worst."""
        return self._chance_of_leaving(self._pointwise[np.arange(self.values - 1), self.ecdf(ranks)].min())

    def limits(self, level: float) -> tuple[Array, Array]:
        """The ECDF leaves these counts if, and only if, its p-value is below `level`."""
        candidates = np.unique(self._pointwise)
        rejected = bisect_left(candidates, level, key=self._chance_of_leaving)
        inside = self._pointwise >= candidates[min(rejected, len(candidates) - 1)]
        return inside.argmax(axis=1), self.count - inside[:, ::-1].argmax(axis=1)

    def detectable_shift(self, limits: tuple[Array, Array]) -> float | None:
        """A shift of normal posteriors, in SDs, that would carry the middle of the ECDF outside with `POWER`."""
        middle, shifts = self.values // 2 - 1, np.arange(0, 3, 0.005)
        inside = bdtr(limits[1][middle], self.count, ndtr(ndtri(self.expected[middle]) + shifts))
        return next(iter(shifts[inside <= 1 - POWER].tolist()), None)

    def _chance_of_leaving(self, threshold: float) -> float:
        """Exact: uniform ranks are Poisson counts of each value, given their total."""
        step = _poisson(self.count / self.values, self.count)
        step = step[: np.flatnonzero(step > 1e-30)[-1] + 1]
        inside = np.eye(1, self.count + 1)[0]
        for allowed in self._pointwise > threshold * _TIES:
            inside = np.convolve(inside, step)[: self.count + 1] * allowed
        stayed = np.convolve(inside, step)[self.count] / _poisson(self.count, self.count)[-1]
        # Leaving anywhere is no less likely than leaving at one place, which keeps small values from rounding to 0.
        return float(np.clip(1 - stayed, threshold, 1))


def _poisson(mean: float, most: int) -> Array:
    counts = np.arange(most + 1)
    return np.asarray(np.exp(counts * np.log(mean) - mean - gammaln(counts + 1)))
