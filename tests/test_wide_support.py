"""Sums over a wide support, on weighted nodes, against the same sums taken one term at a time."""

from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp

from crossbayes import Problem, Settings, solve
from crossbayes.errors import CrossbayesError
from crossbayes.ir import ops
from crossbayes.ir.pmf import Pmf
from crossbayes.models.bags.richness.priors import StatedPrior
from crossbayes.models.bags.spec import bag_spec, paper_alpha_prior
from crossbayes.results.draws import SampledPosterior

TOP = 150_000
"""The oracle adds up every k to here, so the priors below have no mass to speak of beyond it."""
K = np.arange(1.0, TOP + 1)
ALPHAS = 10.0 ** np.arange(-6, 6.1, 0.75)
PRIORS = {
    f"reciprocal(high={TOP})": lambda: -np.log(K),
    f"uniform(high={TOP})": lambda: 0 * K,
    f"uniform(low=4000, high={TOP})": lambda: np.where(K >= 4000, 0, -np.inf),
    f"binomial(n={TOP}, p=0.05)": lambda: stats.binom.logpmf(K, TOP, 0.05),
    "poisson(mean=5000)": lambda: stats.poisson.logpmf(K, 5000),
    "negative_binomial(mean=15, dispersion=0.5)": lambda: stats.nbinom.logpmf(K, 0.5, 0.5 / 15.5),
}
BAGS = {
    "one token": [1],
    "one type": [500],
    "singletons": [1] * 6,
    "small": [10, 1, 1],
    "plot": [1] * 30 + [2] * 18 + [3] * 9 + [7] * 25 + [25] * 8,
    "large": [1] * 1500 + [2] * 600 + [5] * 500 + [40] * 300 + [900] * 30,
}


def log_rising(a, n):
    """By Stirling's series where differences of lgamma would cancel."""
    big = np.maximum(a, 1e3)
    series = (big - 0.5) * np.log1p(n / big) + n * np.log(big + n) - n + (1 / (big + n) - 1 / big) / 12
    return np.where(a < 1e3, gammaln(a + n) - gammaln(a), series)


@cache
def log_prior(prior):
    log_weights = PRIORS[prior]()
    return log_weights - logsumexp(log_weights)


def log_terms(prior, counts, alpha):
    types = len(counts)
    labellings = np.where(types <= K, log_rising(np.maximum(K - types, 0) + 1, types), -np.inf)
    return log_prior(prior) + labellings - log_rising(K * alpha, sum(counts))


def problem_of(prior, bags):
    stated = StatedPrior.parse(prior, "k")
    spec = bag_spec(paper_alpha_prior, stated.declare, "shared", None)
    return Problem(spec, {"counts": bags, "shape": 1, "rate": 1, **stated.data})


def given(problem, alpha):
    """The posterior where alpha is known."""
    return SampledPosterior(problem, Settings(), {"alpha": np.full((1, 1), alpha)})


def log_sums(problem, alpha):
    (marginal,) = problem.marginalised.marginals
    assert marginal.weights.op is not ops.CONST, "the support should count as wide"
    return problem.evaluator.given({problem.spec["alpha"]: np.array(alpha)})(marginal.per_member(marginal.log_total))


@pytest.mark.parametrize("prior", PRIORS)
def test_sums_means_and_quantiles_match_the_full_sum(prior):
    problem, levels = problem_of(prior, list(BAGS.values())), np.array([1e-4, 0.025, 0.3, 0.6, 0.975, 0.9999])
    for alpha in ALPHAS:
        posterior = given(problem, alpha)
        sums, means, pmf = log_sums(problem, alpha), posterior.mean("k"), posterior.pmf("k")
        for bag, (name, counts) in enumerate(BAGS.items()):
            terms, where = log_terms(prior, counts, alpha), f"{name} at alpha = {alpha:g}"
            total = logsumexp(terms)
            assert sums[bag] == pytest.approx(total, rel=0, abs=1e-9), where
            probabilities = np.exp(terms - total)
            assert means[bag] == pytest.approx(probabilities @ K, rel=1e-9), where
            cumulative = np.concatenate([[0], probabilities.cumsum()])
            quantiles = pmf[bag].quantile(levels).astype(int)
            assert (cumulative[quantiles - 1] < levels + 1e-9).all(), where
            assert (cumulative[quantiles] > levels - 1e-9).all(), where
            assert pmf[bag].cdf(quantiles) == pytest.approx(cumulative[quantiles], rel=0, abs=1e-9), where


def partitions(total, largest):
    if not total:
        yield []
    for first in range(min(total, largest), 0, -1):
        yield from ([first, *rest] for rest in partitions(total - first, first))


@pytest.mark.parametrize(
    "prior",
    [
        "reciprocal(high=1e9)",
        "reciprocal(high=1e12)",
        "uniform(high=1e9)",
        "binomial(n=1e9, p=1e-5)",
        "negative_binomial(mean=1e5, dispersion=0.1)",
    ],
)
def test_patterns_add_up_to_one_where_no_full_sum_is_possible(prior):
    patterns = list(partitions(12, 12))
    problem = problem_of(prior, patterns)
    constants = np.array(
        [gammaln(13) - gammaln(np.add(x, 1)).sum() - gammaln(np.bincount(x) + 1).sum() for x in patterns]
    )
    for alpha in ALPHAS:
        within = [sum(np.log(alpha + np.arange(count)).sum() for count in x) for x in patterns]
        assert logsumexp(log_sums(problem, alpha) + constants + within) == pytest.approx(0, abs=1e-9), alpha


def test_a_peak_far_out_in_the_default_support():
    counts, alpha = BAGS["large"], 2e-4
    k = np.arange(2e6, 6e6)  # the peak is near 3.6e6, with a standard deviation of 2%
    terms = -np.log(k) + log_rising(k - len(counts) + 1, len(counts)) - log_rising(k * alpha, sum(counts))
    cumulative = np.exp(terms - logsumexp(terms)).cumsum()
    problem = problem_of("reciprocal", [counts])
    harmonic = np.log(1e9) + np.euler_gamma + 0.5e-9
    assert log_sums(problem, alpha)[0] == pytest.approx(logsumexp(terms) - np.log(harmonic), rel=0, abs=1e-9)
    levels = [0.025, 0.5, 0.975]
    assert given(problem, alpha).quantile("k", levels)[:, 0].tolist() == k[np.searchsorted(cumulative, levels)].tolist()


@pytest.mark.parametrize("name", ["small", "plot"])
def test_the_posterior_with_alpha_integrated_out(name):
    prior, counts = f"reciprocal(high={TOP})", BAGS[name]
    log_joint = np.full(TOP, -np.inf)
    for free in np.arange(-24, 4, 0.1):
        alpha = np.exp(free)
        within = (gammaln(alpha + np.array(counts)) - gammaln(alpha)).sum()
        log_joint = np.logaddexp(log_joint, log_terms(prior, counts, alpha) + within + free - alpha)
    cumulative = np.exp(log_joint - logsumexp(log_joint)).cumsum()
    levels = [0.025, 0.5, 0.975]
    quantiles = solve(problem_of(prior, [counts]), Settings()).quantile("k", levels)[:, 0]
    assert quantiles.tolist() == K[np.searchsorted(cumulative, levels)].tolist()


def test_the_number_of_nodes_follows_the_log_of_the_support():
    nodes = [
        given(problem_of(f"reciprocal(high={top})", [BAGS["plot"]]), 1).pmf("k").values.size for top in (1e6, 1e12)
    ]
    assert nodes[0] < nodes[1] < 3 * nodes[0] < 1200


def test_a_listed_pmf_may_have_gaps():
    pmf = Pmf.tally(np.array([0, 5, 5, 9]), np.array([0.25, 0.25, 0.25, 0.25]))
    assert pmf.quantile([0, 0.25, 0.26, 0.75, 1]).tolist() == [0, 0, 5, 5, 9]
    assert pmf.cdf([-1, 0, 4.5, 5, 100]).tolist() == [0, 0.25, 0.25, 0.75, 1]


def test_a_bag_with_more_types_than_the_prior_allows_has_no_fit():
    with pytest.raises(CrossbayesError):
        solve(problem_of("uniform(high=1000)", [[1] * 1001]), Settings())
