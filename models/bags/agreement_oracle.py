"""The bag model's log density to 50 digits or more, worked out from its definition with no formula of the compiler's.

The compiler multiplies rising and falling factorials. This takes one labelling of the counts, integrates the
multinomial against the Dirichlet as a ratio of beta functions, and counts the labellings that look the same.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
from mpmath import MPContext

from crossbayes.backend import Density
from crossbayes.ir.arrays import Array

_mp = MPContext()
_mp.dps = 80
_STEP = _mp.mpf("1e-25")


@dataclass(frozen=True)
class BagOracle:
    """k ~ Binomial(max_types, type_rate), at least 1, and alpha ~ Gamma(shape, rate), as a density of log alpha."""

    bags: Sequence[Sequence[int]]
    type_rate: float
    shape: float
    rate: float
    max_types: int = 100

    def __call__(self, points: Mapping[str, Array]) -> Density:
        pairs = [[self.log_joint(_mp.mpf(float(x)) + step) for step in (-_STEP, _STEP)] for x in points["alpha"]]
        values = np.array([float((left + right) / 2) for left, right in pairs])
        return Density(values, {"alpha": np.array([float((right - left) / (2 * _STEP)) for left, right in pairs])})

    def log_joint(self, log_alpha: Any) -> Any:
        alpha = _mp.exp(log_alpha)
        scaled = alpha * self.rate
        prior = scaled**self.shape * _mp.exp(-scaled) / _mp.gamma(self.shape)
        return _mp.log(prior * _mp.fprod(self.likelihood(bag, alpha) for bag in self.bags))

    def likelihood(self, bag: Sequence[int], alpha: Any) -> Any:
        """The chance of a bag's pattern of counts, whatever k is."""
        odds = _mp.mpf(self.type_rate) / (1 - _mp.mpf(self.type_rate))
        weights = {k: comb(self.max_types, k) * odds**k for k in range(1, self.max_types + 1)}
        tokens, groups = sum(bag), Counter(bag)
        orders = _mp.factorial(tokens) / _mp.fprod(_mp.factorial(count) ** size for count, size in groups.items())
        before = _mp.gamma(alpha)
        after = _mp.fprod(_mp.gamma(alpha + count) ** size for count, size in groups.items())

        def given(k: int) -> Any:
            posterior_beta = after * before ** (k - len(bag)) / _mp.gamma(k * alpha + tokens)
            prior_beta = before**k / _mp.gamma(k * alpha)
            return _labellings(k, list(groups.values())) * orders * posterior_beta / prior_beta

        possible = (weight * given(k) for k, weight in weights.items() if k >= len(bag))
        return _mp.fsum(possible) / _mp.fsum(weights.values())


def _labellings(k: int, sizes: Sequence[int]) -> int:
    """The ways to choose which of k types go with each distinct count."""
    ways = 1
    for size in sizes:
        ways, k = ways * comb(k, size), k - size
    return ways
