"""The evidence, the weights and the mixture, against brute force; and the predictions, against the truth."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp

from crossbayes import Spectra
from crossbayes.models.bags.counts import Counts
from crossbayes.models.bags.richness import fit
from crossbayes.models.bags.richness.choice import shares_and_evidence
from crossbayes.models.bags.richness.evidence import UrnLikelihood
from crossbayes.models.bags.richness.forecast import LEVELS, Forecast, mixture
from crossbayes.models.bags.richness.smooth import Binned, Prior, fit_curves, own_prior
from tests.richness import communities, oracles, peer
from tests.richness.test_fit import sample, words


@pytest.mark.parametrize("shared", [True, False])
def test_pitman_yor_evidence_is_near_that_of_brute_force(shared):
    bags = [sample(tokens, 1 / np.arange(10.0, 2000) ** 1.5, tokens) for tokens in (80, 120, 200)]
    discount, log_concentration = np.arange(0.01, 0.9, 0.02)[:, None], np.arange(-8, 12, 0.02)
    prior = stats.norm.logpdf(log_concentration, 3, 4) + np.log(0.02 / len(discount))
    terms = np.array([oracles.log_sequence(bag, np.exp(log_concentration), discount) for bag in bags])
    others = prior + (terms.sum(axis=0) - terms) * shared
    exact = logsumexp(others + terms, axis=(1, 2)) - logsumexp(others, axis=(1, 2))
    # From one order of the tokens to the types' counts, given a number of types that is uniform in its logarithm.
    exact += [gammaln(sum(bag)) - gammaln(len(bag)) - gammaln(np.add(bag, 1)).sum() for bag in bags]
    owners = np.arange(3) * (not shared)
    found = UrnLikelihood.of_pitman_yor(Spectra.from_counts(bags)).evidence(owners, owners).log_evidence
    assert found == pytest.approx(exact, abs=0.3)


def test_a_curve_s_evidence_is_near_that_of_brute_force():
    counts = np.array(words(600))
    binned = Binned.of(Spectra.from_counts([counts]))
    u, rates = binned.log_rates, binned.rates
    mean = np.log(30 * np.gradient(u)) - 0.6 * u - rates / 100
    prior = Prior(mean[None], 100 + 0.2**2 * np.outer(u, u), np.ones(1), np.full((1, 1), 100))
    ((_, _, found),) = fit_curves(binned, prior)
    slopes = np.linspace(-0.5, 0.5, 501)
    u = np.arange(-18, 8, 0.02)
    rates = np.exp(u)
    shapes = np.exp((slopes[:, None] - 0.6) * u - rates / 100)
    chances = shapes @ stats.poisson.pmf(counts, rates[:, None]) / (shapes @ -np.expm1(-rates))[:, None]
    exact = logsumexp(np.log(chances).sum(axis=1) + stats.norm.logpdf(slopes, 0, 0.2) + np.log(0.002))
    assert found[0] == pytest.approx(exact, abs=1)


def test_a_table_settles_what_one_bag_cannot_and_an_odd_bag_keeps_its_own():
    slight, odd = [0.5, 0], [0, 20]
    assert shares_and_evidence(np.array([slight]))[0, 0] == pytest.approx(1 / (1 + np.exp(-0.5)))
    weights = shares_and_evidence(np.array([slight] * 60 + [odd]))
    assert weights[0, 0] > 0.9
    assert weights[-1, 1] > 0.999


def test_a_mixture_has_the_quantiles_of_its_distribution():
    near, far = (Forecast(np.full(2, mean), np.tile(stats.poisson.ppf(LEVELS, mean), (2, 1))) for mean in (1000, 1100))
    mean, low, high = mixture(
        [(np.arange(2), np.array([1, 0.9]), near), (np.array([1]), np.array([0.1]), far.select([0]))]
    )
    values = np.arange(2000)
    ends = np.searchsorted(
        0.9 * stats.poisson.cdf(values, 1000) + 0.1 * stats.poisson.cdf(values, 1100), [0.025, 0.975]
    )
    assert mean == pytest.approx([1000, 1010])
    assert [low[0], high[0]] == stats.poisson.ppf([0.025, 0.975], 1000).tolist()
    assert [low[1], high[1]] == pytest.approx(ends, abs=2)


@pytest.mark.parametrize("name", ["lognormal", "power law", "nearly all singletons", "genome with repeats"])
def test_intervals_hold_on_a_million_tokens(name):
    trials = list(communities.trials(name, 1_000_000, 4, 20))
    errors = np.array([row["predicted_types"] - truth for truth, row, _ in trials])
    widths = np.array([row["predicted_high"] - row["predicted_low"] for _, row, _ in trials])
    assert sum(row["predicted_low"] <= truth <= row["predicted_high"] for truth, row, _ in trials) >= 16
    assert widths.mean() < 10 * np.sqrt(np.mean(errors**2))  # 4 times is ideal


def test_the_search_for_a_curve_does_not_stall_on_millions_of_types():
    rates, types = communities.rates_of("deep genome with errors")
    bags, counts = np.mgrid[:40, 1:120]
    seen = np.random.default_rng(0).poisson(85e6 * types @ stats.poisson.pmf(counts[0], rates[:, None] / 4), bags.shape)
    binned = Binned.of(Spectra.from_entries(bags.ravel(), counts.ravel(), seen.ravel(), len(bags)))
    *_, (tried, roughest, _) = fit_curves(binned, own_prior(binned))
    misfit = ((roughest.expected - binned.types[tried]) ** 2 / roughest.expected.clip(1)).sum(axis=1)
    assert len(tried) == len(bags)
    assert misfit.max() < stats.chi2.isf(1e-3, np.count_nonzero(binned.types[0]))


def test_the_interval_never_falls_as_the_size_grows():
    table = fit([words(3000)], at=[f"{3**power}x" for power in range(1, 13)]).table
    rows = np.array([table["predicted_low"], table["predicted_types"], table["predicted_high"]], float)
    assert (np.diff(np.log(rows)) > -0.01).all()


def test_curves_share_within_their_groups():
    bags = [words(500, seed) if seed % 2 else sample(500, 1 / np.arange(20.0, 9000), seed) for seed in range(12)]
    result = fit(Counts(tuple("abcdefghijkl"), Spectra.from_counts(bags), groups=("flat", "steep") * 6))
    assert set(result.table["variant"]) == {"smooth curve (per group)"}
    assert result.table["p_next_new"][::2].min() > 2 * result.table["p_next_new"][1::2].max()
    assert result.posterior("a").problem.labels["group"] == ("flat", "steep")


def test_a_bag_that_curves_predict_still_has_a_posterior():
    result = fit([words(3000)])
    assert result.weights(0) == {"smooth curve (per bag)": pytest.approx(1)}
    assert np.ravel(result.posterior(0).mean("p_next_new")) == pytest.approx(result.table["p_next_new"], rel=0.15)


@pytest.mark.ci
@pytest.mark.parametrize(
    ("name", "target"),
    [("bci", 0.45), ("alice", 0.55), ("dickens", 0.2), ("globalpatterns", 0.35), ("apples", 0.7), ("reads", 0.9)],
)
def test_predictions_at_4x_beat_inext_and_their_intervals_hold(real_data, name, target):
    found = peer.compare(peer.bags_of(name, real_data), 4)
    assert found.rmse <= target * found.inext_rmse
    assert found.coverage >= 0.88
