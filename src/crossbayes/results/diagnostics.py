"""Convergence diagnostics for every backend, after Vehtari et al. (2021), and equal to ArviZ's.

Each takes draws of shape (..., chain, draw) and returns shape (...). Chains are split in half, so one will do.
ArviZ gives no R-hat for one chain, and takes the fits of a sweep one by one, which is why these are written here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps

import numpy as np
from scipy.special import ndtri

from crossbayes.ir.arrays import Array

MAX_RHAT = 1.05
MIN_ESS = 50
"""The limits for a single chain, whose R-hat is noisy: a sweep has thousands, and most should pass."""
MAX_RHAT_OF_SEVERAL = 1.01
MIN_ESS_OF_SEVERAL = 400
"""The limits that Vehtari et al. recommend, which hold for two chains or more."""
MAX_DIVERGENT_SHARE = 0.01

_BLOCK = 2**20
_TAILS = (0.05, 0.95)
_BLOM_OFFSET = 3 / 8
"""Blom (1958): the normal score of rank r among n is the quantile at (r - 3/8) / (n + 1 - 2 * 3/8)."""


@dataclass(frozen=True)
class Diagnostics:
    """For each fit, the worst over its continuous parameters."""

    ess: Array
    """The bulk ESS."""
    rhat: Array
    divergences: Array
    draws: int
    """Of all the chains together."""
    chains: int = 1
    ess_tail: Array | None = None
    """Only for several chains."""

    @property
    def flags(self) -> Array:
        """For each fit, which limits it broke, or "" if none. A parameter that never moves has no R-hat, and counts."""
        broken = self._broken()
        rows = zip(*(np.ravel(column) for column in broken.values()), strict=True)
        names = [" ".join(name for name, hit in zip(broken, row, strict=True) if hit) for row in rows]
        return np.reshape(names, np.shape(self.ess))

    def explain(self, index: tuple[int, ...] = ()) -> str:
        """The limits that one fit broke, and by how much."""
        max_rhat, min_ess = self._limits
        clauses = {
            "rhat": f"R-hat reaches {self.rhat[index]:.3f} (at most {max_rhat} is wanted)",
            "ess": f"the ESS falls to {np.floor(self._least_ess[index]):.0f} (at least {min_ess} is wanted)",
            "divergences": f"{self.divergences[index]:,} of {self.draws:,} draws diverged",
        }
        return ", ".join(clauses[name] for name, hit in self._broken().items() if hit[index])

    @property
    def _limits(self) -> tuple[float, int]:
        return (MAX_RHAT_OF_SEVERAL, MIN_ESS_OF_SEVERAL) if self.chains > 1 else (MAX_RHAT, MIN_ESS)

    @property
    def _least_ess(self) -> Array:
        return self.ess if self.ess_tail is None else np.minimum(self.ess, self.ess_tail)

    def _broken(self) -> dict[str, Array]:
        max_rhat, min_ess = self._limits
        return {
            "rhat": ~(self.rhat <= max_rhat),
            "ess": ~(self._least_ess >= min_ess),
            "divergences": self.divergences > MAX_DIVERGENT_SHARE * self.draws,
        }


def _in_blocks(measure: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Ranks and transforms take some twenty times the memory of the draws, so a few series are taken at a time."""

    @wraps(measure)
    def blocked(draws: Array) -> Array:
        if draws.size <= _BLOCK or draws.ndim == 2:
            return measure(draws)
        if (step := _BLOCK // draws[0].size) == 0:
            return np.stack([blocked(each) for each in draws])
        return np.concatenate([measure(draws[start : start + step]) for start in range(0, len(draws), step)])

    return blocked


@_in_blocks
def ess_bulk(draws: Array) -> Array:
    """The ESS of the normal scores of the ranks, which exists however heavy the tails are."""
    return _ess(_normal_scores(_split(draws)))


@_in_blocks
@np.errstate(invalid="ignore")  # between infinite draws
def ess_tail(draws: Array) -> Array:
    """The lesser ESS of the 5% and the 95% quantile."""
    limits = np.quantile(draws, _TAILS, axis=(-2, -1), keepdims=True)
    return np.asarray(ess_mean(np.where(np.isnan(draws), np.nan, draws <= limits)).min(axis=0))


@_in_blocks
def ess_mean(draws: Array) -> Array:
    return _ess(_split(draws))


@_in_blocks
def mcse_mean(draws: Array) -> Array:
    return np.asarray(draws.std(axis=(-2, -1), ddof=1) / np.sqrt(ess_mean(draws)))


@_in_blocks
def rhat(draws: Array) -> Array:
    """The greater of the rank-normalised and the folded split R-hat."""
    halves = _split(draws)
    folded = np.abs(halves - np.median(halves, axis=(-2, -1), keepdims=True))
    return np.asarray(np.maximum(_rhat(_normal_scores(halves)), _rhat(_normal_scores(folded))))


def _split(draws: Array) -> Array:
    half = draws.shape[-1] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=-2, dtype=float)


def _normal_scores(draws: Array) -> Array:
    flat = draws.reshape(*draws.shape[:-2], -1)
    count = flat.shape[-1]
    order = flat.argsort(axis=-1)
    ordered, places = np.take_along_axis(flat, order, -1), np.arange(count)
    starts = np.diff(ordered, prepend=np.nan) != 0
    first = np.maximum.accumulate(np.where(starts, places, 0), axis=-1)
    last = np.minimum.accumulate(np.where(np.roll(starts, -1, -1), places, count)[..., ::-1], axis=-1)[..., ::-1]
    # Tied draws share their mean rank, which is a whole or half number, so one table serves every row.
    ranks = 1 + np.arange(2 * count) / 2
    table = ndtri((ranks - _BLOM_OFFSET) / (count + 1 - 2 * _BLOM_OFFSET))
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, table[first + last], -1)
    return np.where(np.isnan(flat), np.nan, scores).reshape(draws.shape)


@np.errstate(all="ignore")
def _rhat(chains: Array) -> Array:
    """Gelman and Rubin's potential scale reduction: the root of the pooled variance over that within chains."""
    length = chains.shape[-1]
    between, within = chains.mean(axis=-1).var(axis=-1, ddof=1), chains.var(axis=-1, ddof=1).mean(axis=-1)
    return np.asarray(np.sqrt(between / within + (length - 1) / length))


@np.errstate(all="ignore")
def _ess(chains: Array) -> Array:
    """The number of draws over their integrated autocorrelation time, 1 + 2 * (the sum over lags from 1)."""
    count, length = chains.shape[-2:]

    # 1. The autocovariance at every lag, by FFT, averaged over the chains.
    means = chains.mean(axis=-1, keepdims=True)
    padded = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(chains - means, padded)
    covariance = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=-2), padded)[..., :length] / length

    # 2. The autocorrelation, against a variance that counts the differences between chains too.
    within = covariance[..., :1] * length / (length - 1)
    correlation = 1 - (within - covariance) / (covariance[..., :1] + means.var(axis=-2, ddof=1))
    correlation[..., 0] = 1

    # 3. Geyer's initial monotone sequence: add up pairs of lags while they are positive, each no more than the last.
    kept = max((length - 3) // 2, 0) + 1
    even = correlation[..., : 2 * kept : 2]
    pairs = even + correlation[..., 1 : 2 * kept : 2]
    stop = np.logical_and.accumulate(pairs[..., :-1] > 0, axis=-1).sum(axis=-1, keepdims=True)
    total = np.where(np.arange(kept) < stop, np.minimum.accumulate(pairs, axis=-1), 0).sum(axis=-1)
    last_even, last_pair = (np.take_along_axis(lags, stop, -1)[..., 0] for lags in (even, pairs))
    time = 2 * total - 1 + np.where((last_even > 0) | (last_pair >= 0), last_even, 0)

    # 4. As in Stan, antithetic chains count for at most size * log10(size), and a constant for its size.
    size = count * length
    ess = np.where(np.isnan(means).any(axis=(-2, -1)), np.nan, size / np.maximum(time, 1 / np.log10(size)))
    return np.where(np.ptp(chains, axis=(-2, -1)) < np.finfo(float).resolution, size, ess)
