"""The posterior of a wide discrete variable, between the nodes at which it is known."""

from bisect import bisect_left
from functools import cache

import numpy as np

from crossbayes.ir.arrays import Array
from crossbayes.ir.pmf import Cumulative, Pmf
from crossbayes.partitions.gauss_sums import ORDER

_LISTED = 1024
"""A panel of up to this many whole numbers is added up one by one."""


class PanelPmf(Pmf):
    def _cumulative(self) -> Cumulative:
        return _Panels(self)


class _Panels(Cumulative):
    """One member's values, cut into runs whose total probability is known: single numbers, or panels of nodes."""

    def __init__(self, pmf: Pmf) -> None:
        self._pmf, places = pmf, np.arange(len(pmf.values))
        listed = np.logical_and.reduceat((pmf.weights == 1) | (pmf.weights == 0), places[::ORDER])[places // ORDER]
        self._first_nodes = np.flatnonzero(np.where(listed, pmf.weights > 0, places % ORDER == 0))
        self._lengths = np.add.reduceat(pmf.weights, self._first_nodes).round()
        offsets = self._lengths.cumsum() - self._lengths
        self._starts = pmf.values[self._first_nodes] if listed.all() else pmf.values[0] + offsets
        super().__init__(self._starts, np.add.reduceat(pmf.probabilities, self._first_nodes))

    def cdf(self, value: float) -> float:
        run = int(np.searchsorted(self._starts, value, side="right")) - 1
        if run < 0 or value >= self._starts[run] + self._lengths[run] - 1:
            return float(self._below[run + 1])
        share = self._panel(run).share(value - self._starts[run] + 1)
        return float(self._below[run] + (self._below[run + 1] - self._below[run]) * share)

    def quantile(self, probability: float) -> float:
        run = self._reaching(probability)
        if self._lengths[run] == 1:
            return float(self._starts[run])
        share = (probability - self._below[run]) / (self._below[run + 1] - self._below[run])
        return float(self._starts[run] + self._panel(run).count_reaching(share) - 1)

    def _panel(self, run: int) -> "_Panel":
        nodes = slice(self._first_nodes[run], self._first_nodes[run] + ORDER)
        each = self._pmf.probabilities[nodes] / self._pmf.weights[nodes]
        return _Panel(self._pmf.values[nodes] - self._starts[run], each, int(self._lengths[run]))


class _Panel:
    """The numbers 0 to length - 1, whose log probabilities are smooth enough to be read off those at the nodes."""

    def __init__(self, nodes: Array, probabilities: Array, length: int) -> None:
        self._nodes, self._length = nodes, length
        self._logs = np.log(np.maximum(probabilities, 1e-300) / max(probabilities.max(), 1e-300))
        self._barycentric = 1 / ((nodes[:, None] - nodes) / length + np.eye(len(nodes))).prod(axis=1)
        self._listed = self._at(np.arange(length)).cumsum() if length <= _LISTED else None
        self._total = self._sum(length)

    def share(self, count: float) -> float:
        """Of the panel's probability, how much lies on its first `count` numbers."""
        return min(max(self._sum(int(count)) / self._total, 0), 1)

    def count_reaching(self, share: float) -> int:
        return 1 + bisect_left(range(1, self._length), share, key=self.share)

    def _sum(self, count: int) -> float:
        if self._listed is not None:
            return float(self._listed[count - 1])
        # Euler and Maclaurin: the integral between the midpoints, less a 24th of the change in slope.
        points, weights = _legendre()
        values = self._at(np.concatenate([count * points - 0.5, [-1, 0, count - 1, count]]))
        return float(count * weights @ values[:-4] - values[-4:] @ [1, -1, -1, 1] / 24)

    def _at(self, numbers: Array) -> Array:
        gaps = numbers[:, None] - self._nodes
        terms = self._barycentric / np.where(gaps == 0, 1e-100, gaps)
        return np.asarray(np.exp(np.minimum(terms @ self._logs / terms.sum(axis=1), 100)))


@cache
def _legendre() -> tuple[Array, Array]:
    points, weights = np.polynomial.legendre.leggauss(ORDER + 8)
    return (points + 1) / 2, weights / 2
