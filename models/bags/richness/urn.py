"""How a bag's next tokens fall, given the parameters.

Both models are one urn: the next token is of a new type with weight concentration + discount * types, and of a
type seen x times with weight x - discount. The bag model has concentration k * alpha and discount -alpha.
"""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc

from crossbayes import math
from crossbayes.ir import special
from crossbayes.ir.arrays import Array
from crossbayes.language import Expr

_NUMPY = SimpleNamespace(expm1=np.expm1, log_rising=special.log_rising)


class Urn(NamedTuple):
    """Holds arrays, or expressions for a posterior to average."""

    concentration: Any
    discount: Any
    tokens: Any
    types: Any

    @property
    def total_weight(self) -> Any:
        return self.concentration + self.tokens

    @property
    def new_weight(self) -> Any:
        return self.concentration + self.discount * self.types

    def expected_new(self, more: Any) -> Any:
        """The mean number of new types among `more` further tokens."""
        step = self._step(1e-7)
        return self.new_weight * self._library.expm1(self._log_growth(step, more)) / step

    def variance_of_new(self, more: Array) -> Array:
        weight, step = self.new_weight, self._step(1e-2)
        mean = self.expected_new(more)
        # A second difference keeps its digits only for a step of some size, and shrinks as the step's square.
        curvature = (self._log_growth(2 * step, more) - 2 * self._log_growth(step, more)) / step**2
        # Where the weights dwarf the step, that difference cancels too, and is the change in the trigamma function.
        a, b = self.total_weight + self.discount, self.total_weight + self.discount + more
        smooth = -more / (a * b) * (1 + (a + b) / (2 * a * b))
        curvature = np.where(self.total_weight > 1e4 * np.maximum(np.abs(self.discount), 1), smooth, curvature)
        square = np.maximum(self.discount**2, 1e-100)
        pairs = (weight + self.discount * mean) ** 2 * (weight + self.discount) * np.expm1(curvature * square) / square
        return np.asarray(mean + (self.discount * mean**2 + pairs) / np.maximum(weight, 1e-100))

    @np.errstate(all="ignore")
    def simulate_new(self, rng: np.random.Generator, more: Array) -> Array:
        """Draw the number of new types among `more` further tokens, at a cost that does not grow with `more`.

        The tokens that fall outside the types seen are drawn exactly. The first opens a type. The number that
        the others open is drawn from the binomial or negative binomial with the right mean and variance.
        """
        weight = np.maximum(self.new_weight, 0)
        share = rng.beta(np.maximum(weight, 1e-100), self.tokens - self.discount * self.types)
        outside = rng.binomial(more.astype(np.int64), share)
        others, after_one = np.maximum(outside - 1, 0), Urn(weight, self.discount, 1, 1)
        mean = np.nan_to_num(after_one.expected_new(others)).clip(0, others)
        excess = np.nan_to_num(after_one.variance_of_new(others) / mean - 1).clip(-1, 1e15)
        trials = np.maximum(np.round(mean / np.maximum(-excess, 1e-6)), np.ceil(mean - 1e-6)).clip(1, 1e18)
        narrow = rng.binomial(trials.astype(np.int64), np.minimum(mean / trials, 1))
        wide = rng.poisson(rng.gamma(mean / np.maximum(excess, 1e-9), np.maximum(excess, 1e-9)))
        unseen = np.where(self.discount < 0, np.round(weight / -self.discount), np.inf)
        return np.asarray(np.minimum(np.minimum(1 + np.where(excess < 0, narrow, wide), outside), unseen))

    @property
    def _library(self) -> Any:
        return math if isinstance(self.discount, Expr) else _NUMPY

    def _step(self, least: float) -> Any:
        """The discount, moved away from 0 smoothly, since a posterior integrates only smooth quantities."""
        return self.discount / abs(self.discount) * (self.discount**2 + least**2) ** 0.5

    def _log_growth(self, step: Any, more: Any) -> Any:
        """log of (total + step)_more / (total)_more, in the form that stays sharp for a small step."""
        xp, moved = self._library, self.concentration + step + self.tokens
        moved = abs(moved)  # it is negative only where no type is left to find, and then has no weight
        return step / abs(step) * abs(xp.log_rising(moved, -step) - xp.log_rising(moved + more, -step))


@np.errstate(all="ignore")
def decay_for(alpha: Array, mean_count: Array) -> Array:
    """-log(1 - z), for the z that gives an urn's types this mean count. `alpha` is minus the discount.

    Given the tokens and the types, the concentration drops out, and the types' counts are close to independent draws
    from the distribution in proportion to (1 - discount)_(x-1) z^x / x!.
    """
    # Importing SciPy's root finders would add a quarter to the time of `crossbayes fit`.
    low = np.full(np.broadcast(alpha, mean_count).shape, -45.0)
    for step in 52 / 2 ** np.arange(1.0, 37):  # bisection, on the log of the decay
        decay = np.exp(low + step)
        low += step * (alpha * np.expm1(decay) / -np.expm1(-alpha * decay) < mean_count)
    return np.asarray(np.exp(low))


def singleton_share(discount: Array, tokens: Array, types: Array) -> Array:
    """The share of the types that an urn expects to be singletons, among so many tokens and types."""
    alpha, mean_count = np.where(abs(discount) < 1e-9, 1e-9, -discount), tokens / types
    return np.asarray(np.minimum(mean_count * np.exp(-(alpha + 1) * decay_for(alpha, mean_count)), 1))


def singleton_check(share: Array, types: Array, singletons: Array) -> Array:
    """The two-sided chance of the singletons seen, where each type is one with the chance `share`."""
    tail = np.minimum(bdtr(singletons, types, share), bdtrc(singletons - 1, types, share))
    return np.asarray(np.minimum(2 * tail, 1))
