"""Large simulated samples, made and thinned as spectra, so that 85 million tokens cost no more than a thousand.

python -m tests.richness.communities [NAME TOKENS TIMES SAMPLES]
"""

import sys
from functools import cache

import numpy as np
from scipy import stats

from crossbayes import Settings, Spectra
from crossbayes.models.bags.richness import fit

# Each part of a community is its share of the tokens, its mean count for a type, and the spread of its types' rates.
COMMUNITIES = {
    "lognormal": [(1, 8, stats.lognorm(1.8))],
    "power law": [(1, 30, stats.pareto(0.7))],
    "gamma": [(1, 3, stats.gamma(0.4))],
    "even": [(1, 4, stats.uniform(1, 1e-9))],
    "nearly all singletons": [(0.99, 0.02, stats.lognorm(0.7)), (0.01, 3, stats.lognorm(1))],
    "a few dominant types": [(0.9, 3e4, stats.lognorm(1)), (0.1, 3, stats.lognorm(1.3))],
    "genome with repeats": [(0.9, 6, stats.gamma(8)), (0.1, 60, stats.lognorm(1.5))],
    "deep genome with errors": [(0.85, 120, stats.gamma(30)), (0.15, 0.1, stats.lognorm(1.2))],
}
SIZES = (15_000, 1_000_000, 85_000_000)


def spectrum(name, tokens, rng):
    """A sample of about so many tokens."""
    rates, types = rates_of(name)
    return _drawn(stats.poisson, rates, rng.poisson(tokens * types), rng)


def thinned(whole, fraction, rng):
    return _drawn(stats.binom, whole.counts, whole.frequencies[0], rng, fraction)


@cache
def rates_of(name):
    """Rates, and the types at each for one token in all."""
    edges, parts = np.linspace(-5, 5, 401), []
    for share, mean, spread in COMMUNITIES[name]:
        rates, masses = spread.ppf(stats.norm.cdf((edges[1:] + edges[:-1]) / 2)), np.diff(stats.norm.cdf(edges))
        parts.append([rates * mean / (rates @ masses), share / mean * masses])
    return np.hstack(parts)


def _drawn(distribution, scales, types, rng, *others):
    """The spectrum where `types` types have a count from the distribution with each scale. Rare ones go in bulk."""
    bulk, counts = scales < 100, np.arange(200)
    chances = distribution.pmf(counts, scales[bulk, None], *others)
    tallies = rng.multinomial(types[bulk], chances / chances.sum(axis=1, keepdims=True)).sum(axis=0)
    singly = distribution.rvs(scales[~bulk].repeat(types[~bulk]), *others, size=types[~bulk].sum(), random_state=rng)
    return Spectra.from_entries(0, np.append(counts, singly), np.append(tallies, np.ones_like(singly)), 1)


def trials(name, tokens, times, number):
    """For each of `number` samples, fitted alone: the truth, the row that predicts it, and the thinned spectrum."""
    rng = np.random.default_rng([tokens, times, *name.encode()])
    for _ in range(number):
        whole = spectrum(name, tokens, rng)
        part = thinned(whole, 1 / times, rng)
        yield whole.types[0], fit(part, at=whole.tokens[0], settings=Settings()).row(0), part


def inext(part, size):
    """As `peer.inext`, from a spectrum."""
    n, f1, f2 = part.tokens[0], float(part.seen(1)[0]), part.seen(2)[0]
    unseen = (n - 1) / n * (f1**2 / (2 * f2) if f2 else f1 * (f1 - 1) / 2)
    return part.types[0] + (unseen and unseen * -np.expm1((size - n) * np.log1p(-f1 / (n * unseen + f1))))


def cell(name, tokens, times, number=40):
    """The RMSE over iNEXT's, and the coverage."""
    columns = [
        (
            row["predicted_low"] <= truth <= row["predicted_high"],
            row["predicted_types"] - truth,
            inext(part, row["at"]) - truth,
        )
        for truth, row, part in trials(name, tokens, times, number)
    ]
    held, ours, theirs = np.mean(np.square(columns), axis=0)
    return f"{np.sqrt(ours / theirs):.2f} ({held:.0%})"


if __name__ == "__main__":
    if sys.argv[1:]:
        print(cell(sys.argv[1], *map(int, sys.argv[2:])))
    else:
        for name in COMMUNITIES:
            cells = [cell(name, tokens, times) for tokens in SIZES for times in (2, 4)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
