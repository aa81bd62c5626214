"""From draws to errors with standard errors that can be trusted far out in the tails.

A draw counts only through the bin of the reference posterior that it falls in. Every statistic is then the average
of a bounded score whose mean and variance are known, however skewed or heavy-tailed the variable is.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from crossbayes.ir.arrays import Array
from crossbayes.results.diagnostics import ess_mean

LEVELS = np.array([0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 0.99])
BINS = len(LEVELS) + 1
TAIL = 0.05
SUMMARIES = ("mean", "spread", "low tail", "high tail")
ASPECTS = (*SUMMARIES, *(f"bin {number + 1} of {BINS}" for number in range(BINS)))
MEAN, SPREAD = 0, 1

_DRAWS_PER_FREEDOM = 5
"""Geyer's estimate sums about 5 autocorrelation times of lags, so it has about ESS / 5 degrees of freedom."""
_VALUES_AT_ONCE = 500_000


class Bins(NamedTuple):
    """Of shape (member, level). A bin runs from above one edge up to the next, and may be empty."""

    edges: Array
    cumulative: Array

    @classmethod
    def of_draws(cls, draws: Array) -> "Bins":
        """From draws of shape (member, draw)."""
        edges = np.quantile(draws, LEVELS, axis=1, method="inverted_cdf").T
        return cls(edges, np.stack([(draws <= edge[:, None]).mean(axis=1) for edge in edges.T], axis=1))

    @property
    def probabilities(self) -> Array:
        return np.diff(self.cumulative, prepend=0, append=1).clip(0, 1)

    @property
    def scores(self) -> Array:
        """What a draw in each bin adds to each of the summaries. Shape (member, summary, bin)."""
        probabilities = self.probabilities
        middle = probabilities.cumsum(axis=1) - probabilities / 2
        normal = ndtri(middle.clip(LEVELS[0] / 2, 1 - LEVELS[0] / 2))
        return np.stack([normal, normal**2, middle < TAIL, middle > 1 - TAIL], axis=1)


class Errors(NamedTuple):
    """How far averages of scores are from what the bins expect."""

    error: Array
    variance: Array
    freedom: Array
    """The degrees of freedom of `variance`, which is an estimate."""

    def less(self, other: "Errors") -> "Errors":
        """The difference of two independent samplers."""
        variance = self.variance + other.variance
        noise = self.variance**2 / self.freedom + other.variance**2 / other.freedom
        return Errors(self.error - other.error, variance, variance**2 / noise)

    def averaged(self) -> "Errors":
        """Over independent fits, along the first axis. Weights taken from the chains would bias it."""
        total = self.variance.sum(axis=0)
        freedom = total**2 / (self.variance**2 / self.freedom).sum(axis=0)
        return Errors(self.error.mean(axis=0), total / len(self.error) ** 2, freedom)


def measure(draws: Array, bins: Bins, least_time: float = 1) -> tuple[Errors, Errors]:
    """Each member's errors, of shape (member, aspect), and those of their average, of shape (summary,).

    `draws` has shape (member, chain, draw). No autocorrelation time is taken to be below `least_time`.
    """
    members, count = len(draws), draws[0].size
    scores, probabilities = bins.scores, bins.probabilities
    centred = scores - (scores * probabilities[:, None]).sum(axis=2, keepdims=True)
    expected = (centred**2 * probabilities[:, None]).sum(axis=2)

    parts, total, step = [], np.zeros((len(SUMMARIES), *draws.shape[1:])), max(1, _VALUES_AT_ONCE // count)
    for first in range(0, members, step):
        some = slice(first, first + step)
        index = (draws[some, ..., None] > bins.edges[some, None, None]).sum(axis=-1).reshape(-1, count)
        series = np.take_along_axis(centred[some], index[:, None], axis=2).reshape(len(index), *total.shape)
        total += series.sum(axis=0)
        times = _times(series, least_time)
        summaries = _errors(series.mean(axis=(-2, -1)), series.var(axis=(-2, -1)), expected[some], times, count)
        shares, wanted = np.stack([np.bincount(row, minlength=BINS) for row in index]) / count, probabilities[some]
        slowest = times.max(axis=1, keepdims=True).repeat(BINS, axis=1)
        shape = _errors(shares - wanted, shares * (1 - shares), wanted * (1 - wanted), slowest, count)
        parts.append(np.concatenate([summaries, shape], axis=2))

    # The average's own variance takes in the correlation between members.
    average, if_independent = total / members, expected.sum(axis=0) / members**2
    together = _errors(
        average.mean(axis=(1, 2)), average.var(axis=(1, 2)), if_independent, _times(average, least_time), count
    )
    return Errors(*np.concatenate(parts, axis=1)), together


def _times(series: Array, least: float) -> Array:
    """Autocorrelation times. A tail that was seldom visited says little of its own, so the mean's is a floor."""
    times = series.shape[-2] * series.shape[-1] / ess_mean(series)
    return np.asarray(np.fmax(np.fmax(times, times[..., MEAN, None]), least))


def _errors(error: Array, seen: Array, expected: Array, times: Array, count: int) -> Errors:
    """Too few rare events shrink the variance seen, and too many outrun the one expected. The larger covers both.

    The floor, that of one event in all the draws, keeps a score that cannot vary from dividing by zero.
    """
    variance = np.maximum(np.maximum(seen, expected), 1 / count) * times / count
    return Errors(error, variance, np.maximum(count / times / _DRAWS_PER_FREEDOM, 1))
