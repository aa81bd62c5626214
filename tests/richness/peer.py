"""Thin each sample to a half or a quarter, predict its full number of types, and compare with two peers.

python -m tests.richness.peer FOLDER_OF_DATA_SETS [TABLE ...]
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from crossbayes import Settings, Spectra
from crossbayes.models.bags.counts import read_counts
from crossbayes.models.bags.richness import fit

FILES = {
    "bci": "bci.csv",
    "alice": "alice_chapters.csv",
    "apples": "apples.csv",
    "dickens": "dickens.csv",
    "reads": "sequencing_reads.csv",
    "globalpatterns": "globalpatterns_spectra.csv",
    "qiime": "GP_otu_table_rand_short.txt",
    "spider": "spider.csv",
    "dum": "dum.csv",
}
SIMULATED = ("lognormal", "even", "dirichlet", "zipf")
TABLES = (*FILES, "mixed", *SIMULATED)


def inext(counts, size):
    """The expected types among `size` tokens, by the extrapolation formula of Chao et al. (2014)."""
    counts = np.asarray(counts)
    n, f1, f2 = counts.sum(), (counts == 1).sum(), (counts == 2).sum()
    unseen = (n - 1) / n * (f1**2 / (2 * f2) if f2 else f1 * (f1 - 1) / 2)
    found = unseen * (1 - (1 - f1 / (n * unseen + f1)) ** (size - n)) if unseen else 0
    return np.count_nonzero(counts) + found


def good_toulmin(counts, size):
    """The same by Good and Toulmin's series, with the binomial smoothing of Orlitsky, Suresh and Wu (2016) past 2x."""
    counts = np.asarray(counts)
    seen, t = counts[counts > 0], size / counts.sum() - 1
    if t <= 1:
        return len(seen) + max(-((-t) ** seen).sum(), 0)
    terms = int(np.ceil(np.log(counts.sum() * t**2 / (t - 1)) / np.log(3) / 2))
    rare = seen[seen <= terms]
    return len(seen) + max(-((-t) ** rare * stats.binom.sf(np.arange(terms), terms, 2 / (t + 2))[rare - 1]).sum(), 0)


def bags_of(name, folder):
    if name == "mixed":
        parts = {"bci": 3, "alice": 2, "spider": 2, "dum": 1, "apples": 1}
        return [bag for part, number in parts.items() for bag in bags_of(part, folder)[:number]]
    if name in SIMULATED:
        return simulated(name)
    spectra = read_counts(folder / FILES[name], layout="tokens" if name == "dum" else None).spectra
    return [spectra.counts_of(bag) for bag in range(len(spectra))]


def simulated(name):
    """Ten bags that differ in their size, their number of types and their evenness."""
    rng = np.random.default_rng(list(name.encode()))
    shares = {
        "dirichlet": lambda: rng.gamma(np.exp(rng.uniform(-2.5, 2)), size=rng.integers(20, 500)),
        "lognormal": lambda: rng.lognormal(0, rng.uniform(0.3, 2.2), rng.integers(30, 600)),
        "zipf": lambda: np.arange(1.0, rng.integers(100, 20_000)) ** -rng.uniform(0.7, 1.8),
        "even": lambda: np.ones(rng.integers(20, 400)),
    }[name]
    bags = [rng.multinomial(rng.integers(300, 3000), (weights := shares()) / weights.sum()) for _ in range(10)]
    return [bag[bag > 0] for bag in bags]


class Comparison(NamedTuple):
    """Pooled over bags and thinnings."""

    rmse: float
    inext_rmse: float
    good_toulmin_rmse: float
    coverage: float
    interval_score: float
    """The 95% interval's width, plus 40 times any distance by which it misses (Gneiting and Raftery 2007)."""


def compare(bags, times, thinnings=None):
    """Predict at `times` the size of each thinned bag. By default there are 20 to 100 thinnings, for 240 trials."""
    trials = []
    for seed in range(thinnings or np.clip(-(-240 // len(bags)), 20, 100)):
        rng = np.random.default_rng(seed)
        # The fraction must be a whole number, so up to three tokens are dropped first.
        whole = [rng.multivariate_hypergeometric(bag, bag.sum() // times * times) for bag in bags]
        thinned = [rng.multivariate_hypergeometric(bag, bag.sum() // times) for bag in whole]
        table = fit(Spectra.from_counts(thinned), at=f"{times}x", settings=Settings()).table
        peers = [[peer(bag, times * bag.sum()) for bag in thinned] for peer in (inext, good_toulmin)]
        ours = [table[f"predicted_{column}"].astype(float) for column in ("low", "high", "types")]
        trials.append([[np.count_nonzero(bag) for bag in whole], *ours, *peers])
    truth, low, high, *predictions = np.hstack(trials)
    missed = np.abs(truth - truth.clip(low, high))
    errors = np.sqrt(np.mean((predictions - truth) ** 2, axis=1))
    return Comparison(*errors, np.mean(missed == 0), np.mean(high - low + 40 * missed))


if __name__ == "__main__":
    print("| Table | At | RMSE | Over iNEXT's | Over Good-Toulmin's | Coverage | Interval score |")
    for name in sys.argv[2:] or TABLES:
        bags = bags_of(name, Path(sys.argv[1]))
        for times in (2, 4):
            rmse, by_inext, by_series, coverage, score = compare(bags, times)
            ratios = f"{rmse / by_inext:.3f} | {rmse / by_series:.2f}"
            print(f"| {name} | {times}x | {rmse:.1f} | {ratios} | {coverage:.1%} | {score:.1f} |", flush=True)
