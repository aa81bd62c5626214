"""The pieces under `fit`, each against published values, brute force or simulation."""

from itertools import combinations

import numpy as np
import pytest
from scipy.special import gammaln

from crossbayes import Spectra
from crossbayes.errors import InputError
from crossbayes.models.bags.richness.estimators import chao1, looks_filtered
from crossbayes.models.bags.richness.priors import StatedPrior
from crossbayes.models.bags.richness.profile import Profile
from crossbayes.models.bags.richness.rarefaction import rarefied
from crossbayes.models.bags.richness.sizes import Size, parse_sizes
from crossbayes.models.bags.richness.urn import Urn, singleton_check, singleton_share
from tests.richness.oracles import new_types_pmf
from tests.richness.peer import bags_of, good_toulmin, inext


def test_the_peer_and_chao1_match_the_published_values(real_data):
    girdled, logged = bags_of("spider", real_data)
    found = [inext(girdled, 248), inext(girdled, 336), inext(logged, 371), inext(logged, 504)]
    assert found == pytest.approx([30.883, 34.731, 42.786, 47.644], abs=5e-4)
    assert chao1(Spectra.from_counts([girdled, logged]))[0] == pytest.approx([43.893, 61.403], abs=5e-4)


def test_chao1_lower_limit():
    estimate, lower = chao1(Spectra.from_counts([[1] * 12 + [2] * 4 + [10] * 8, [5, 5], [1, 1, 1, 7]]))
    scale = 0.99
    unseen, variance = scale * 18, 4 * (scale * 3**2 / 2 + scale**2 * 3**3 + scale**2 * 3**4 / 4)
    assert lower[0] == pytest.approx(24 + unseen / np.exp(1.959964 * np.sqrt(np.log(1 + variance / unseen**2))))
    assert (estimate[1], lower[1]) == (2, 2)
    assert 4 < lower[2] < estimate[2] == pytest.approx(4 + 0.9 * 3)


@pytest.mark.parametrize("size", [1, 4, 9, 14])
def test_rarefaction_matches_every_subsample(size):
    counts = [5, 3, 2, 1, 1, 1, 1]
    types = [len(set(chosen)) for chosen in combinations(np.repeat(range(7), counts), size)]
    mean, low, high = rarefied(Spectra.from_counts([counts]), np.array([size]))
    assert mean[0] == pytest.approx(np.mean(types), rel=1e-12)
    assert 1 <= low[0] <= mean[0] + 1e-9 <= high[0] + 2e-9 <= size + 2e-9


@pytest.mark.parametrize("times", [2, 4])
def test_good_toulmin_is_nearly_unbiased(times):
    rng, shares = np.random.default_rng(0), np.full(3000, 1 / 3000)
    estimates = [good_toulmin(rng.multinomial(1000, shares), 1000 * times) for _ in range(300)]
    assert np.mean(estimates) == pytest.approx(3000 * (1 - np.exp(-times / 3)), rel=0.02)


URNS = {
    "pitman-yor": (20, 0.5),
    "few new": (0.3, 0.1),
    "no discount": (30, 1e-12),
    "bag": (40 * 0.7, -0.7),
    "even bag": (30 * 500, -500),
    "huge bag": (1e9 * 2e-8, -2e-8),
    "one hidden": (13 * 2.0, -2.0),
    "none hidden": (12 * 2.0, -2.0),
}


@pytest.mark.parametrize(("concentration", "discount"), URNS.values(), ids=URNS)
@pytest.mark.parametrize("more", [1, 10, 400])
def test_new_types_match_the_urn_drawn_token_by_token(concentration, discount, more):
    exact, values = new_types_pmf(concentration, discount, 30, 12, more), np.arange(more + 1)
    urn = Urn(np.full(20_000, float(concentration)), np.full(20_000, discount), 30, 12)
    mean = exact @ values
    assert urn.expected_new(more)[0] == pytest.approx(mean, rel=1e-6, abs=1e-12)
    assert urn.variance_of_new(np.array(more))[0] == pytest.approx(exact @ (values - mean) ** 2, rel=2e-3, abs=1e-9)
    drawn = urn.simulate_new(np.random.default_rng(0), np.array(more)).astype(int)
    assert np.abs(np.bincount(drawn, minlength=more + 1).cumsum() / len(drawn) - exact.cumsum()).max() < 0.02


@pytest.mark.parametrize("counts", [[4, 4, 4], [10, 1, 1], [9, 7, 7, 6, 4, 4, 3, 2, 2, 1], [1] * 4, [30]])
def test_the_profile_matches_a_search_over_every_k(counts):
    x, n, types = np.array(counts), sum(counts), len(counts)
    alpha, k = np.exp(np.arange(-7, 12, 0.05))[:, None], np.unique(np.geomspace(types, 1e7, 1500).round())
    within = sum(np.log(alpha + j) for count in x for j in range(count))
    terms = within + sum(np.log(k - j) for j in range(types)) - sum(np.log(k * alpha + j) for j in range(n))
    theta = np.exp(np.arange(-20, 20, 0.01))
    limit = (gammaln(x).sum() + types * np.log(theta) - sum(np.log(theta + j) for j in range(n))).max()
    assert Profile.of(Spectra.from_counts([counts])).gain[0] == pytest.approx(max(terms.max() - limit, 0), abs=0.02)


def test_the_singleton_check_is_centred_and_rarely_fails_a_true_model():
    rng = np.random.default_rng(0)
    spectra = Spectra.from_counts([rng.multinomial(300, rng.dirichlet(np.full(150, 0.4))) for _ in range(1000)])
    true, false = (singleton_share(np.full(1000, discount), spectra.tokens, spectra.types) for discount in (-0.4, 0.7))
    assert (true * spectra.types).mean() == pytest.approx(spectra.seen(1).mean(), rel=0.02)
    assert (singleton_check(true, spectra.types, spectra.seen(1)) < 0.05).mean() < 0.05
    assert (singleton_check(false, spectra.types, spectra.seen(1)) < 1e-3).mean() > 0.95


def test_filtered_tables_are_told_from_whole_and_even_ones():
    rng = np.random.default_rng(0)
    whole = rng.multinomial(5000, (shares := 1 / np.arange(1, 2000)) / shares.sum())
    bags = [whole, whole[whole > 1], whole[whole > 4], [20] * 30, rng.multinomial(900, [1 / 40] * 40), [4, 4, 4]]
    found = [bool(looks_filtered(Spectra.from_counts([bag]))[0]) for bag in bags]
    assert found == [False, True, True, False, False, False]


def test_small_whole_samples_seldom_look_filtered():
    assert not looks_filtered(Spectra.from_counts([[1] * 2 + [2] * 7 + [3, 6, 9, 9, 12, 15, 20]]))[0]
    rng = np.random.default_rng(0)
    bags = [rng.poisson(rng.lognormal(1, 1, 25)) for _ in range(3000)]
    assert looks_filtered(Spectra.from_counts(bags)).mean() < 0.002


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("binomial(n=100, p=1.5)", "'1.5'"),
        ("binomial(n=10.5, p=0.5)", "whole number"),
        ("binomial(100, 0.15)", "binomial\\(n=..., p=...\\)"),
        ("binomial(n=100)", "p is missing"),
        ("poisson(mean=nan)", "'nan'"),
        ("poisson(mean=2**5)", "'2\\*\\*5'"),
        ("uniform(low=9, high=3)", "low = 9"),
        ("uniform(high=5, high=6)", "once"),
        ("gamma(shape=1, rate=1)", "not a prior on k"),
        ("", "not a prior on k"),
    ],
)
def test_a_bad_prior_is_named(text, named):
    with pytest.raises(InputError, match=named):
        StatedPrior.parse(text, "k")


def test_a_prior_prints_as_it_can_be_read():
    prior = StatedPrior.parse(" Negative-Binomial( dispersion = 2, MEAN=5e1, ) ", "k")
    assert str(prior) == "negative_binomial(mean=50, dispersion=2)"
    assert StatedPrior.parse(str(prior), "k") == prior


@pytest.mark.parametrize("at", ["0", "-4x", "2.5", "x", "nan", "infx", "1e16", "many"])
def test_a_bad_size_is_named(at):
    with pytest.raises(InputError, match=repr(at)):
        Size.parse(at)


@pytest.mark.parametrize("at", ["1,500", "20,000", "1,000,000", "1,5x"])
def test_a_comma_inside_a_number_is_not_taken_for_a_list(at):
    with pytest.raises(InputError, match="one size or a list"):
        parse_sizes(at)
