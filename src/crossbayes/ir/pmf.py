"""The whole posterior of a discrete variable."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from crossbayes.ir.arrays import Array


class Cumulative:
    """The distribution function of one member."""

    def __init__(self, values: Array, probabilities: Array) -> None:
        self._values, self._below = values, np.concatenate([[0], probabilities.cumsum()])

    def cdf(self, value: float) -> float:
        return float(self._below[np.searchsorted(self._values, value, side="right")])

    def quantile(self, probability: float) -> float:
        return float(self._values[self._reaching(probability)])

    def _reaching(self, probability: float) -> int:
        return int(np.searchsorted(self._below[1:], min(probability, self._below[-1])))


@dataclass(frozen=True, eq=False)
class Pmf:
    """Arrays of shape (*plates, value), with values ascending.

    In the tail of a wide support a value is a node that stands for `weights` whole numbers, and its probability
    is theirs together. Elsewhere the weights are 1, or 0 where a value only fills out the array.
    """

    values: Array
    probabilities: Array
    weights: Array

    @classmethod
    def tally(cls, values: Array, probabilities: Array) -> "Pmf":
        """From one list of whole numbers for all members, in which a number may appear more than once."""
        order = values.argsort(kind="stable")
        distinct, firsts = np.unique(values[order], return_index=True)
        totals = np.add.reduceat(probabilities[..., order], firsts, axis=-1)
        return cls(np.broadcast_to(distinct, totals.shape), totals, np.broadcast_to(1.0, totals.shape))

    def __getitem__(self, member: int | tuple[int, ...] | Array) -> Self:
        return type(self)(self.values[member], self.probabilities[member], self.weights[member])

    def quantile(self, probability: ArrayLike) -> Array:
        """The least value whose cumulative probability reaches `probability`. Shape (*probability, *plates)."""
        wanted = np.asarray(probability)
        result = np.empty(wanted.shape + self.values.shape[:-1])
        known: dict[bytes, Array] = {}  # members with equal data have equal posteriors
        for member in np.ndindex(self.values.shape[:-1]):
            key = self.values[member].tobytes() + self.probabilities[member].tobytes()
            if key not in known:
                known[key] = np.vectorize(self[member]._cumulative().quantile, otypes=[float])(wanted)
            result[(..., *member)] = known[key]
        return result

    def cdf(self, value: ArrayLike) -> Array:
        """The probability of `value` or less, where `value` broadcasts against the plates."""
        limits = np.floor(value) + np.zeros(self.values.shape[:-1])
        result = np.empty(limits.shape)
        for member in np.ndindex(self.values.shape[:-1]):
            result[(..., *member)] = np.vectorize(self[member]._cumulative().cdf, otypes=[float])(
                limits[(..., *member)]
            )
        return result

    def _cumulative(self) -> Cumulative:
        return Cumulative(self.values, self.probabilities)
