"""`fit` against brute force, and what it says and withholds."""

import numpy as np
import pytest
from scipy import stats

from crossbayes import Settings, Spectra
from crossbayes.errors import InputError, UnsupportedError
from crossbayes.models.bags.counts import Counts
from crossbayes.models.bags.richness import fit, fitting
from tests.richness import oracles, peer
from tests.richness.oracles import ALPHA, CONCENTRATION, DISCOUNT, K

BAGS = [[10, 1, 1], [4, 4, 4], [6, 3, 2, 1, 1, 1]]
GAMMA = "gamma(shape=4, rate=2)"
K_PRIORS = {
    "binomial(n=60, p=0.15)": stats.binom.pmf(K, 60, 0.15),
    "poisson(mean=6)": stats.poisson.pmf(K, 6),
    "negative_binomial(mean=5, dispersion=8)": stats.nbinom.pmf(K, 8, 8 / 13),
    "uniform(low=2, high=40)": 1.0 * ((K >= 2) & (K <= 40)),
    "reciprocal(high=60)": 1 / K,
}


def sample(tokens, shares, seed=0):
    counts = np.random.default_rng(seed).multinomial(tokens, shares / np.sum(shares))
    return counts[counts > 0].tolist()


def words(tokens, seed=0):
    return sample(tokens, np.arange(1.0, 50_000) ** -1.2, seed)


def check_prediction(row, counts, weights, concentration, discount, at):
    tokens, types = sum(counts), len(counts)
    next_new = (weights * (concentration + discount * types) / (concentration + tokens)).sum()
    pmf = (weights[..., None] * oracles.new_types_pmf(concentration, discount, tokens, types, at - tokens)).sum((0, 1))
    assert row["p_next_new"] == pytest.approx(next_new, rel=1e-6)
    assert row["predicted_types"] == pytest.approx(types + pmf @ np.arange(len(pmf)), rel=1e-6)
    # The ends come from simulation, so each may be any value whose tail is within 1% of 2.5%.
    for name, level in {"predicted_low": 0.025, "predicted_high": 0.975}.items():
        least, most = types + np.searchsorted(pmf.cumsum(), [level - 0.01, level + 0.01])
        assert least <= row[name] <= most


def check_bag_model(row, counts, weights):
    check_prediction(row, counts, weights, K * ALPHA, -ALPHA, 40)
    on_k = weights.sum(axis=0)
    assert row["p_hidden"] == pytest.approx(on_k[len(counts) :].sum(), rel=1e-7)
    quantiles = K[np.searchsorted(on_k.cumsum(), [0.025, 0.5, 0.975])].tolist()
    assert [row["k_low"], row["k_median"], row["k_high"]] == quantiles


@pytest.mark.parametrize("prior", K_PRIORS)
def test_a_stated_prior_gives_the_joint_posterior_in_full(prior):
    result = fit(BAGS, k_prior=prior, alpha_prior=GAMMA, at=40)
    for bag, weights in enumerate(oracles.bag_posterior(BAGS, K_PRIORS[prior])[1]):
        check_bag_model(result.row(bag), BAGS[bag], weights)


@pytest.mark.parametrize(("alpha", "pools"), [("separate", [[0], [1], [2], [3]]), ("group", [[0, 2], [1, 3]])])
def test_alpha_for_each_bag_or_group(alpha, pools):
    bags, prior = [*BAGS, BAGS[0]], "binomial(n=60, p=0.15)"
    counts = Counts(tuple("abcd"), Spectra.from_counts(bags), groups=("z", "y", "z", "y"))
    result = fit(counts, k_prior=prior, alpha_prior=GAMMA, alpha=alpha, at=40)
    for pool in pools:
        for bag, weights in zip(pool, oracles.bag_posterior([bags[i] for i in pool], K_PRIORS[prior])[1], strict=True):
            check_bag_model(result.row(bag), bags[bag], weights)


def test_pitman_yor():
    result, (_, weights) = fit(BAGS, variant="pitman-yor", alpha="shared", at=40), oracles.pitman_yor_posterior(BAGS)
    for bag, counts in enumerate(BAGS):
        check_prediction(result.row(bag), counts, weights, CONCENTRATION, DISCOUNT, 40)
        assert 0 < result.row(bag)["p_hidden"] < 1


def test_unlike_bags_each_get_what_their_data_support():
    even, long_tailed = sample(400, np.ones(120)), words(1500)
    result = fit({"even": even, "novel": long_tailed, "none": [0], "cut": [x for x in words(6000) if x > 1]})
    row = result.row("even")
    assert len(even) <= row["k_low"] <= 120 <= row["k_high"] < 150
    assert (row["k_note"], row["flags"]) == (None, None)
    row = result.row("novel")
    assert row["variant"].startswith("smooth curve")
    assert (row["k_low"], row["k_median"], row["k_high"]) == (row["chao1_low"], None, None)
    assert row["k_note"] == "the data give no upper bound; the bag model misfits"
    assert f"at least {int(row['chao1_low'])}; the data give no upper bound" in str(result)
    assert result.k_posterior("novel") is None
    assert "filtered" in result.row("cut")["flags"]
    assert result.row("cut")["k_median"] is None
    assert (result.row("none")["flags"], result.row("none")["p_next_new"]) == ("empty", None)


def test_like_bags_share_and_an_odd_one_leaves():
    like = [words(400, seed) for seed in range(14)]
    variants = fit([*like, sample(400, np.ones(20))]).table["variant"].tolist()
    assert variants[:14] == ["smooth curve (shared)"] * 14
    assert variants[14].startswith("bag model")
    assert set(fit([words(25, seed) for seed in range(14)]).table["variant"]) == {"Pitman-Yor (both shared)"}


def test_the_bag_model_is_flagged_on_words():
    row = fit([words(1500)], k_prior="uniform(high=5000)").row(0)
    assert row["flags"] == "singletons prior"
    assert row["predicted_singletons"] < 0.7 * row["singletons"]
    assert row["k_median"] > row["types"]


def test_the_order_of_the_bags_changes_nothing():
    bags = {"a": words(200), "b": sample(90, np.ones(30)), "c": [3, 1]}
    forward, backward = fit(bags), fit(dict(reversed(bags.items())))
    assert all(forward.row(bag) == backward.row(bag) for bag in bags)


@pytest.mark.parametrize("counts", [[1], [500], [1] * 40, [2, 2], [10**8, 10**7, 3, 1, 1]], ids=str)
def test_extreme_bags_give_ordered_finite_numbers(counts):
    row = fit([counts], at="1000x").row(0)
    assert 0 <= row["p_next_new"] <= row["p_hidden"] <= 1
    assert len(counts) <= row["predicted_low"] <= row["predicted_high"] <= row["at"]
    assert len(counts) <= row["predicted_types"] <= row["at"]
    assert row["k_low"] >= len(counts)


def test_sizes_below_at_and_above_the_sample():
    result = fit([[10, 1, 1], [4, 4], [6, 6, 6]], preset="paper", at=12)
    assert (
        result.table["predicted_low"][0] < result.table["predicted_types"][0] == 3 < result.table["predicted_high"][0]
    )
    assert result.table["predicted_types"][1] > 2
    assert result.table["predicted_types"][2] == pytest.approx(3 - 3 / 18564)
    curve = result.curve(1)
    assert (curve["tokens"][[0, -1]].tolist(), curve["types"][0]) == ([1, 12], pytest.approx(1))
    assert (np.diff(curve["types"]) > -0.02).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k_prior": "uniform(high=5)"}, InputError, "bag '3' has 6 types"),
        ({"alpha": "group"}, InputError, "--group"),
        ({"variant": "pitman-yor", "preset": "paper"}, InputError, "belong to the bag model"),
        ({"settings": Settings(backend="numpyro", discrete="enumerate")}, UnsupportedError, "marginalise"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        fit(BAGS, **options)


def test_a_bag_seen_to_exhaustion_is_complete():
    row = fit([sample(10**10, np.arange(1.0, 51))]).row(0)
    assert (row["k_low"], row["k_high"], row["predicted_high"]) == (50, 50, 50)


def test_too_many_bags_or_tokens_are_refused():
    with pytest.raises(InputError, match="limit of 20,000,000,000"):
        fit([[10**11, 1]])
    size = fitting.MAX_BAGS + 1
    with pytest.raises(InputError, match="limit of 100,000"):
        fit(Spectra.from_entries(np.arange(size), 1, 1, size))


SLOW = pytest.mark.slow


@pytest.mark.parametrize("backend", ["numpyro", pytest.param("stan", marks=SLOW), pytest.param("pymc", marks=SLOW)])
def test_the_weights_are_the_same_on_a_sampler(backend):
    bags = [sample(150, np.ones(60)), words(40)]
    exact, sampled = fit(bags).table, fit(bags, settings=Settings(backend=backend, chains=2, jobs=1)).table
    assert sampled["variant"].tolist() == exact["variant"].tolist()
    assert sampled["weight"].tolist() == exact["weight"].tolist()
    assert sampled["k_note"].tolist() == exact["k_note"].tolist()
    assert sampled["flags"].tolist() == [None, None]
    assert sampled["predicted_types"] == pytest.approx(exact["predicted_types"], rel=0.01)
    assert sampled["k_median"][0] == pytest.approx(exact["k_median"][0], abs=1)


def test_a_flagged_fit_is_flagged_in_its_rows():
    result = fit(BAGS, preset="paper", settings=Settings(backend="numpyro", chains=1, warmup=20, draws=10, jobs=1))
    assert all("ess" in flags.split() for flags in result.table["flags"])
    assert "Flag 'ess'" in str(result)


@pytest.mark.parametrize("name", peer.FILES)
def test_real_samples_get_lower_limits(real_data, name):
    table = fit(real_data / peer.FILES[name], layout="tokens" if name == "dum" else None).table
    assert all("no upper bound" in note for note in table["k_note"])
    assert ((table["types"] < table["k_low"]) & (table["k_low"] < table["chao1"])).all()
    assert (
        (table["predicted_low"] < table["predicted_types"]) & (table["predicted_types"] < table["predicted_high"])
    ).all()
    assert not any("filtered" in flags for flags in table["flags"] if flags)


@pytest.mark.parametrize("variant", ["bags", "pitman-yor"])
def test_many_bags_in_groups(variant):
    bags = [sample(60, np.ones(12), seed) if seed % 2 else words(60, seed) for seed in range(16)]
    counts = Counts(tuple("abcdefghijklmnop"), Spectra.from_counts(bags), groups=("words", "even") * 8)
    grouped = fit(counts, variant=variant).table["p_next_new"]
    assert grouped[::2].min() > 5 * grouped[1::2].max()
    if variant == "bags":  # groups share nothing, so each may as well be fitted by itself
        assert grouped[::2] == pytest.approx(fit(bags[::2], variant=variant, alpha="shared").table["p_next_new"])


def test_the_interval_is_tight_where_every_token_is_new():
    row = next(fit([1] * 3000, settings=Settings()).table.records())
    assert 5990 <= row["predicted_low"] <= row["predicted_types"] <= row["predicted_high"] == 6000


def test_a_large_table_frees_its_separate_fits_and_gives_them_again(monkeypatch):
    bags, options = [[10, 1, 1], [4, 4, 4], [30, 2]], {"preset": "paper", "alpha": "separate"}
    kept = fit(bags, **options)
    monkeypatch.setattr("crossbayes.models.bags.richness.ensemble.MANY_BAGS", 2)
    freed = fit(bags, **options)
    assert all("posterior" not in vars(each.fit) for each in freed.ensemble.members)
    assert list(freed.table.rows()) == list(kept.table.rows())
    assert list(freed.curve(1).rows()) == list(kept.curve(1).rows())
    np.testing.assert_array_equal(freed.k_posterior(2).probabilities, kept.k_posterior(2).probabilities)
