"""What the hand-written peers share: preparing a fit's data, and summarising its draws of alpha."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from crossbayes.results import diagnostics

WARMUP = DRAWS = 1000


class Fit(NamedTuple):
    bags: list[list[int]]
    type_rate: float
    shape: float
    rate: float
    max_types: int


class Answer(NamedTuple):
    """What every contender returns, with the fits along the first dimension."""

    draws: dict[str, np.ndarray]
    p_hidden: np.ndarray
    k_mean: np.ndarray
    ess: np.ndarray
    steps: np.ndarray | None = None
    """The mean leapfrog steps of a draw."""


def log_weights(types, type_rate, max_types):
    """The terms of each bag and k that do not depend on alpha: the prior on k, and k! / (k - types)!."""
    k, types = np.arange(1, max_types + 1), np.asarray(types)[:, None]
    terms = k * np.log(type_rate / (1 - type_rate)) - gammaln(max_types - k + 1) - gammaln(np.maximum(k - types, 0) + 1)
    return np.where(k >= types, terms, -1e300)


def prepare(fit):
    return {
        "shape": float(fit.shape),
        "rate": float(fit.rate),
        "counts": np.concatenate(fit.bags).astype(float),
        "tokens": np.array([sum(bag) for bag in fit.bags], float),
        "log_weights": log_weights([len(bag) for bag in fit.bags], fit.type_rate, fit.max_types),
    }


def last_bag(fit, alpha):
    """At each draw: alpha, and the conditional P(k > types seen) and mean of k in the last bag."""
    bag, k = fit.bags[-1], np.arange(1, fit.max_types + 1)
    total = alpha[:, None] * k
    logits = log_weights([len(bag)], fit.type_rate, fit.max_types) + gammaln(total) - gammaln(total + sum(bag))
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return np.stack([alpha, 1 - weights[:, len(bag) - 1], weights @ k])


def answer(series, steps=None):
    """From each fit's `last_bag`. The errors and R-hat are worked out because a finished table has them."""
    series = np.stack(series, axis=1)[:, :, None]
    alpha, p_hidden, k_mean = series
    diagnostics.mcse_mean(series)
    diagnostics.rhat(alpha)
    means = (values.mean(axis=(1, 2)) for values in (p_hidden, k_mean))
    return Answer({"alpha": alpha}, *means, diagnostics.ess_bulk(alpha), None if steps is None else np.array(steps))
