"""The smooth variant: the log density of the types' log abundances is any smooth curve.

A type's rate is the count that it expects in a sample of the bag's size. The types lie on a grid of rates, and each
is seen a Poisson number of times. The log of the number at each rate has a Gaussian prior: its mean is a Pitman-Yor
curve, and it departs from that by a random walk in its slope, with a size called the roughness. The posterior and the
evidence are Laplace's approximation, at a mode found by Fisher scoring.

Shapes are in bags (B), bins of counts (J) and rates (G).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import digamma, expit, gammaln, logit, pdtr, pdtrc

from crossbayes.ir.arrays import Array
from crossbayes.models.bags.richness.evidence import Evidence
from crossbayes.models.bags.richness.forecast import NORMAL_SCORES, Forecast
from crossbayes.models.bags.richness.sizes import Size
from crossbayes.partitions.spectra import Spectra

OWN_ROUGHNESS = (0.15, 0.5, 1.5, 5.0, 15.0)
SHARED_ROUGHNESS = (0.03, 0.15)
"""Even the least is above 0, since no real population is exactly Pitman-Yor."""

_BEND = 0.15
"""The roughness of the departure from Pitman-Yor that bags have in common."""
_FREE_LEVEL = 200.0
"""A variance that leaves the curve's height to the data."""
_SLOPE, _CURVATURE = 0.2, 0.15
"""The prior mean of a bag's own curve falls by these, as that of a wide lognormal does."""
_GIVE_UP = 2.0
"""A rougher curve is not tried once the log evidence has fallen this far from its best."""
_SHARP_FROM = 50_000
"""With this many types the likelihood is a narrow ridge, along which scoring from the prior mean stalls."""
_SINGLE_COUNTS, _EM_STEPS = 9, 50
_MAX_STEPS, _MAX_HALVINGS, _CONVERGED = 100, 12, 0.01


@dataclass(frozen=True, eq=False)
class Binned:
    """Bags' spectra in bins of counts: one for each count up to 9, and then ever wider."""

    log_rates: Array
    """(G,)"""
    chances: Array
    """(J, G): that a type of each rate has a count in each bin."""
    types: Array
    """(B, J)"""
    tokens: Array
    """(B, J)"""
    log_within: Array
    """(B,): the log probability of the counts given their bins, within which it goes as 1 / count."""

    @classmethod
    def of(cls, spectra: Spectra) -> Self:
        top = max(np.log(spectra.tokens.max()), 4) + 1
        # The rates are closest where the counts can tell them apart, and the wide bins hold equally many of them.
        log_rates = np.r_[-18:-6:1.0, -6:-2:0.5, -2:4:0.25, 4:top:0.5]
        starts = np.r_[1 : _SINGLE_COUNTS + 1, np.exp(np.r_[2.3:4:0.25, 4.25 : top - 0.5 : 0.5]).round()]
        below, above = (tail(starts[:, None] - 1, np.exp(log_rates)) for tail in (pdtr, pdtrc))
        chances = np.where(above < 0.5, -np.diff(above, axis=0, append=0), np.diff(below, axis=0, append=1))
        bins = np.searchsorted(starts, spectra.counts, side="right") - 1
        inside = 1.0 * (bins[:, None] == np.arange(len(starts)))
        harmonic = np.diff(digamma(np.append(starts, 2 * starts[-1])))
        frequencies, counts = spectra.frequencies.astype(float), spectra.counts
        log_within = -frequencies @ np.log(counts * harmonic[bins])
        return cls(log_rates, chances, frequencies @ inside, frequencies * counts @ inside, log_within)

    @property
    def rates(self) -> Array:
        return np.exp(self.log_rates)

    def select(self, bags: Array) -> Self:
        return replace(self, types=self.types[bags], tokens=self.tokens[bags], log_within=self.log_within[bags])


class Prior(NamedTuple):
    """Of the log number of types at each rate."""

    mean: Array
    """(B, G)"""
    covariance: Array
    """(G, G), at a roughness of 1."""
    roughnesses: Array
    """(R,)"""
    total_variance: Array
    """(R, B), of the log of the tokens. Their density turns the Poisson likelihood into one given the tokens."""


def own_prior(binned: Binned) -> Prior:
    """For a bag alone: any height, slope and curvature. With the curvature, it includes lognormal abundances."""
    u, tokens = binned.log_rates, binned.tokens.sum(axis=1, keepdims=True)
    density = np.exp(-_SLOPE * u - _CURVATURE * u**2 / 2 - np.minimum(binned.rates / tokens, 200)) * np.gradient(u)
    level = binned.types.sum(axis=1) / (density @ binned.chances.sum(axis=0))
    covariance = _FREE_LEVEL + 16 * np.outer(u, u) + np.outer(u**2, u**2) / 4 + _random_walk(u)
    roughnesses = np.array(OWN_ROUGHNESS)
    total_variance = np.outer(_FREE_LEVEL * roughnesses**2, np.ones(len(level)))
    return Prior(np.log(density * level[:, None]), covariance, roughnesses, total_variance)


def shared_prior(binned: Binned, pool: Evidence, owners: Array, other_types: float) -> Prior:
    """For a bag near the curve of the others with its owner, which is as uncertain as their `other_types` are few.

    That curve is their Pitman-Yor, `pool`, bent to fit the sum of their spectra.
    """
    u, tokens = binned.log_rates, binned.tokens.sum(axis=1, keepdims=True)
    discount, concentration = pool.discount[:, None], pool.concentration[:, None]
    cut_off = np.minimum((concentration + discount) * binned.rates / tokens, 200)
    abundance = np.exp(-discount * u - cut_off) * np.gradient(u)
    abundance *= tokens / (abundance @ binned.rates)[:, None]
    covariance, others = 2 + 2 * np.outer(u, u) + _random_walk(u), np.equal.outer(owners, owners) - np.eye(len(owners))
    summed, unbent = replace(binned, types=others @ binned.types), others @ abundance + 1e-100
    abundance *= _mode(summed, np.log(unbent), _BEND**2 * covariance)[0].abundance / unbent
    abundance *= tokens / (abundance @ binned.rates)[:, None]
    roughnesses, shares = np.sqrt(np.square(SHARED_ROUGHNESS) + 0.5 / other_types), abundance * binned.rates / tokens
    by_curve, by_chance = (shares @ covariance * shares).sum(axis=1), shares / tokens @ (1 + binned.rates)
    return Prior(np.log(abundance), covariance, roughnesses, np.outer(roughnesses**2, by_curve) + by_chance)


def _random_walk(u: Array) -> Array:
    """The covariance of a curve whose slope is a Brownian motion, going both ways from u = 0.

    It is twice as rough below, where the counts cannot check it and errors of reading or sequencing collect.
    """
    near, far = np.minimum.outer(abs(u), abs(u)), np.maximum.outer(abs(u), abs(u))
    return np.asarray((np.outer(u, u) > 0) * np.where(u < 0, 4, 1) * near**2 * (3 * far - near) / 6)


@dataclass(frozen=True, eq=False)
class Curves:
    """A curve for each bag, all of one roughness."""

    binned: Binned
    covariance: Array
    """(G, G), of the prior."""
    abundance: Array
    """(B, G): the number of types at each rate, seen or not, at the posterior mode."""

    def select(self, bags: Array) -> "Curves":
        return Curves(self.binned.select(bags), self.covariance, self.abundance[bags])

    @cached_property
    def expected(self) -> Array:
        """(B, J): the types expected in each bin."""
        return np.asarray(self.abundance @ self.binned.chances.T + 1e-100)

    @property
    def p_next_new(self) -> Array:
        return np.asarray(self.expected[:, 0] / self._total_rate()[0])

    @property
    def singleton_share(self) -> Array:
        return np.asarray(self.expected[:, 0] / self.expected.sum(axis=1))

    def linearised(self) -> tuple[Array, Array, Array]:
        """The Jacobian A of the bins' standardised residuals, A C, and those residuals' covariance A C A' + I."""
        jacobian = self.binned.chances * self.abundance[:, None, :] / np.sqrt(self.expected)[:, :, None]
        cross = (jacobian.reshape(-1, len(self.covariance)) @ self.covariance).reshape(jacobian.shape)
        return jacobian, cross, cross @ jacobian.swapaxes(1, 2) + np.eye(jacobian.shape[1])

    def predict(self, size: Size) -> Forecast:
        """The new types by the time that each bag has `size` tokens."""
        tokens = self.binned.tokens.sum(axis=1)
        return self._forecast(np.maximum(size.of(tokens) - tokens, 0))

    def trace(self, bag: int, more: Array) -> Forecast:
        """One bag's new types after each number of further tokens."""
        return self.select(np.full(len(more), bag))._forecast(more)

    def _forecast(self, more: Array) -> Forecast:
        mean, quantiles = self._forecast_at(more)
        # Far out, the delta method's lower quantiles fall, which types cannot: hold them to those on the way.
        earlier = 3 * self.binned.tokens.sum(axis=1)
        while (earlier < more).any():
            quantiles, earlier = np.maximum(quantiles, self._forecast_at(earlier.clip(0, more)).quantiles), 2 * earlier
        return Forecast(mean, quantiles)

    def _forecast_at(self, more: Array) -> Forecast:
        rates, (total, total_gradient, total_variance) = self.binned.rates, self._total_rate()
        # The further tokens are a fixed number, so they take a time that depends on the total rate.
        unseen, time = self.abundance * np.exp(-rates), more / total
        exposure = np.outer(time, rates)
        found = np.exp(-rates) * -np.expm1(-exposure)
        new, last_slope = (self.abundance * found).sum(axis=1), (unseen * np.exp(-exposure)) @ rates / total
        doubt = self._posterior_variance(self.abundance * (found - (last_slope * time)[:, None] * total_gradient))
        # Sampling noise: that of a Poisson process, less the part that fixing the tokens takes away.
        noise = new - 2 * last_slope * time * self.expected[:, 0] + last_slope**2 * (more + time**2 * total_variance)
        return Forecast(new, _quantiles(new, doubt, noise.clip(0), more))

    def _posterior_variance(self, gradient: Array) -> Array:
        """By the delta method, of a quantity with this (B, G) gradient in the log abundance."""
        _, cross, residual = self.linearised()
        prior, learnt = (gradient @ self.covariance * gradient).sum(axis=1), cross @ gradient[:, :, None]
        return np.asarray((prior - (learnt * np.linalg.solve(residual, learnt)).sum(axis=(1, 2))).clip(0))

    def _total_rate(self) -> tuple[Array, Array, Array]:
        """The sum of all the types' rates: its mean, the gradient of that in the abundance, and its variance."""
        binned, rates, rare = self.binned, self.binned.rates, slice(_SINGLE_COUNTS)
        chances, types, expected = binned.chances[rare], binned.types[:, rare], self.expected[:, rare]
        # A rare type's rate is what the curve makes of its count.
        mean, square = (self.abundance * rates**power @ chances.T / expected for power in (1, 2))
        by_rare = rates * (types / expected @ chances) - (types * mean / expected) @ chances
        # By Robbins's formula, the common types' rates add up to their tokens, less those of the least such count.
        common, least = binned.tokens[:, _SINGLE_COUNTS:].sum(axis=1), rates * chances[-1]
        unseen = self.abundance * np.exp(-rates)
        return (
            unseen @ rates + (types * mean).sum(axis=1) + common - self.abundance @ least,
            np.exp(-rates) * rates + by_rare - least,
            unseen @ rates**2 + (types * (square - mean**2)).sum(axis=1) + common,
        )


def fit_curves(binned: Binned, prior: Prior) -> Iterator[tuple[Array, Curves, Array]]:
    """For each roughness in turn: the bags for which it was tried, their curves, and their log evidence.

    The evidence is on the scale of `evidence.UrnLikelihood`.
    """
    bags = np.arange(len(prior.mean))
    best, constant = np.full(len(bags), -np.inf), binned.log_within - gammaln(binned.types.sum(axis=1))
    for roughness, total_variance in zip(prior.roughnesses, prior.total_variance, strict=True):
        # Not started from the stiffer curve: where that misfits, it strands types at the lowest rates.
        curves, height = _mode(binned.select(bags), prior.mean[bags], roughness**2 * prior.covariance)
        volume = np.log(2 * np.pi * total_variance[bags]) - np.linalg.slogdet(curves.linearised()[2])[1]
        evidence = height + volume / 2 + constant[bags]
        yield bags, curves, evidence
        best[bags] = np.maximum(best[bags], evidence)
        if not len(bags := bags[evidence > best[bags] - _GIVE_UP]):
            return


def _mode(binned: Binned, mean: Array, covariance: Array) -> tuple[Curves, Array]:
    """The curves at the posterior mode, `mean + weights @ covariance`, and the log posterior there.

    Working with the weights needs no inverse of the covariance (Rasmussen and Williams 2006, section 3.4).
    """

    def evaluate(bags: Array, weights: Array) -> tuple[Array, Array]:
        departure = weights @ covariance
        abundance = np.exp(np.minimum(mean[bags] + departure, 60))
        expected = abundance @ binned.chances.T + 1e-100
        likelihood = (binned.types[bags] * np.log(expected) - expected).sum(axis=1)
        return abundance, likelihood - (weights * departure).sum(axis=1) / 2

    moving, weights = np.arange(len(mean)), np.zeros_like(mean)
    abundance, height = evaluate(moving, weights)
    if len(sharp := np.flatnonzero(binned.types.sum(axis=1) >= _SHARP_FROM)):
        start = _weights_near_data(binned.select(sharp), mean[sharp], covariance)
        tried, reached = evaluate(sharp, start)
        bags = sharp[better := reached > height[sharp]]
        weights[bags], abundance[bags], height[bags] = start[better], tried[better], reached[better]
    for _ in range(_MAX_STEPS):
        now = Curves(binned, covariance, abundance[moving])
        jacobian, cross, residual = now.linearised()
        ratio = binned.types[moving] / now.expected
        # Far below the data, a step on the log scale would overshoot, so the residual grows only as its logarithm.
        working = np.minimum(ratio - 1, 2 + np.log(ratio.clip(1))) * np.sqrt(now.expected)
        target = np.linalg.solve(residual, working[:, :, None] + cross @ weights[moving, :, None])
        step, trying, before = (target * jacobian).sum(axis=1) - weights[moving], moving, height[moving]
        fraction = np.ones(len(mean))
        for _ in range(_MAX_HALVINGS):
            tried, reached = evaluate(trying, weights[trying] + step)
            better = reached > height[trying] - 1e-6
            bags = trying[better]
            weights[bags], abundance[bags], height[bags] = weights[bags] + step[better], tried[better], reached[better]
            if not len(trying := trying[~better]):
                break
            step, fraction[trying] = step[~better] / 2, fraction[trying] / 2
        if not len(moving := moving[height[moving] - before > _CONVERGED * fraction[moving]]):
            break
    return Curves(binned, covariance, abundance), height


def _weights_near_data(binned: Binned, mean: Array, covariance: Array) -> Array:
    """A start for `_mode`: the smoothest curve that expects the same counts as a few steps of EM from the mean."""
    abundance, seen = np.exp(mean), binned.chances.sum(axis=0)
    for _ in range(_EM_STEPS):
        abundance = abundance * (binned.types / (abundance @ binned.chances.T + 1e-100) @ binned.chances) / seen
    jacobian, _, residual = Curves(binned, covariance, abundance).linearised()
    departure = np.log(abundance + 1e-200) - mean
    return np.asarray((np.linalg.solve(residual, jacobian @ departure[:, :, None]) * jacobian).sum(axis=1))


def _quantiles(new: Array, doubt: Array, noise: Array, more: Array) -> Array:
    """Of a number from 0 to `more`, given its centre and two parts of its variance.

    Doubt is normal in the log odds. Noise is like Poisson's, which is near normal in a power of about 0.6.
    """
    share = (new / np.maximum(more, 1)).clip(1e-15, 1 - 1e-15)[:, None]
    variance = np.maximum(doubt + noise, 1e-100)[:, None]
    spread = np.sqrt(variance) / (np.maximum(more, 1)[:, None] * share * (1 - share))
    # Where most tokens are new, it is the repeats that are few, and even the doubt is that of a count.
    power = np.where(share < 0.5, 0.6 * np.maximum(noise[:, None] / variance, 1e-6), -0.5)
    shift = np.log(np.maximum(1 + power * spread * NORMAL_SCORES, 1e-100)) / power
    return np.asarray(np.round(more[:, None] * expit(logit(share) + shift)))
