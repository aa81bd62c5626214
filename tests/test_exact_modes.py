"""The exact backend integrates every mode that carries mass, or refuses."""

import numpy as np
import pytest
from scipy import stats

from crossbayes import Settings, infer
from crossbayes.errors import FitError, UnsupportedError
from crossbayes.language import Bernoulli, Cauchy, HalfNormal, Model, Normal, StudentT, Uniform
from crossbayes.math import where
from tests.multimodal import Case, graded, normal, random_case

LEVELS = np.array([0.025, 0.3, 0.975])


def is_answered(case):
    """If it is, the answer must be right."""
    try:
        posterior = infer(case.model.build(), case.data, Settings(backend="exact"))
    except FitError:
        return False
    log_evidence, weights, values = case.brute_force()
    assert posterior.log_evidence == pytest.approx(log_evidence, abs=1e-6)
    for name, x in values.items():
        mean = (weights * x).sum()
        sd = np.sqrt((weights * (x - mean) ** 2).sum())
        assert posterior.mean(name) == pytest.approx(mean, abs=1e-4 * sd)
        assert posterior.sd(name) == pytest.approx(sd, rel=1e-4)
    return True


@pytest.mark.parametrize("seeds", [range(10), pytest.param(range(10, 310), marks=pytest.mark.ci)], ids=str)
def test_random_posteriors_are_right_and_nine_in_ten_are_answered(seeds):
    assert np.mean([is_answered(random_case(seed)) for seed in seeds]) >= 0.9


def spike_and_slab(m, y=2.0, spike=1e-4):
    z = m.sample("z", Bernoulli(p=0.5))
    m.observe("y", Normal(loc=m.sample("b", Normal(loc=0, scale=where(z, 6, spike))), scale=1))
    scales = np.array([spike, 6])
    shares = stats.norm.pdf(np.asarray(y)[..., None], 0, np.hypot(scales, 1))
    shrink = scales**2 / (scales**2 + 1)
    return shares / shares.sum(axis=-1, keepdims=True), stats.norm(np.asarray(y)[..., None] * shrink, np.sqrt(shrink))


@pytest.mark.parametrize("where_it_is", ["global", "members", "grid"])
def test_every_question_about_a_spike_and_slab(where_it_is):
    m, y = Model(), 2.0 if where_it_is == "global" else np.array([2.0, -0.5, 4.0])
    if where_it_is == "members":
        with m.plate("member"):
            shares, parts = spike_and_slab(m, y)
    else:
        shares, parts = spike_and_slab(m, y)
    posterior = infer(m.build(), {"y": y}, Settings(), grid={"y": y} if where_it_is == "grid" else None)

    def cdf(x):
        return (shares * parts.cdf(np.asarray(x)[..., None])).sum(axis=-1)

    np.testing.assert_allclose(posterior.mean("z"), shares[..., 1], atol=1e-8)
    np.testing.assert_allclose(posterior.mean("b"), (shares * parts.mean()).sum(axis=-1), atol=1e-8)
    np.testing.assert_allclose(posterior.cdf("b", 5e-5), cdf(5e-5), atol=1e-8)
    np.testing.assert_allclose(cdf(posterior.quantile("b", LEVELS)).T - LEVELS, 0, atol=1e-7)
    draws = posterior.draws("b")
    draws = np.moveaxis(draws, 0, -1) if where_it_is == "grid" else draws
    assert stats.kstest(cdf(draws).ravel(), "uniform").pvalue > 1e-3
    if where_it_is != "grid":
        np.testing.assert_allclose(posterior.pmf("z").probabilities, shares, atol=1e-8)


def test_both_marginals_and_the_draws_of_two_parameters():
    m = Model()
    a, b = (m.sample(name, Normal(loc=0.5, scale=2)) for name in "ab")
    m.observe("y", Normal(loc=(a - b) ** 2, scale=0.01))
    posterior = infer(m.build(), {"y": 9}, Settings(backend="exact"))
    b_given = stats.norm([2, -1], np.sqrt(2))  # a - b is -3 or 3, and a + b keeps its prior
    np.testing.assert_allclose(b_given.cdf(posterior.quantile("b", LEVELS)[:, None]).mean(axis=1), LEVELS, atol=1e-5)
    assert stats.kstest(b_given.cdf(posterior.draws("b").reshape(-1, 1)).mean(axis=1), "uniform").pvalue > 1e-3
    assert np.abs(np.abs(posterior.draws("a") - posterior.draws("b")) - 3).max() < 0.01


@pytest.mark.ci
def test_three_parameters_with_a_sign_symmetry():
    m = Model()
    a, b, c = (m.sample(name, Normal(loc=1, scale=5)) for name in "abc")
    m.observe("y", Normal(loc=a**2, scale=0.01))
    m.observe("w", Normal(loc=b + c, scale=5))
    posterior = infer(m.build(), {"y": 25, "w": 5}, Settings(backend="exact"))
    assert posterior.mean("a") == pytest.approx(5 * np.tanh(0.2), abs=1e-4)
    assert posterior.mean("b") == pytest.approx(2, abs=1e-4)


def test_members_with_two_modes_under_a_global_parameter():
    m = Model()
    noise = m.sample("noise", Normal(loc=0, scale=0.01))
    with m.plate("member"):
        m.observe("y", Normal(loc=m.sample("x", Normal(loc=1, scale=10)) ** 2 + noise, scale=0.01))
    roots = np.array([2, 5, 10])
    np.testing.assert_allclose(
        infer(m.build(), {"y": roots**2}, Settings(backend="exact")).mean("x"), roots * np.tanh(roots / 100), rtol=1e-4
    )


@pytest.mark.parametrize("far", [150, *(pytest.param(far, marks=pytest.mark.ci) for far in (3e4, -7.5))])
def test_a_global_parameter_with_two_modes_through_its_members(far):
    m, y = Model(), np.array([50, 50.2, far, far + 0.2])
    a = m.sample("a", Normal(loc=0, scale=5e4))
    with m.plate("member"):
        m.observe("y", StudentT(df=3, loc=m.sample("x", Normal(loc=a, scale=0.1)), scale=0.5))
    offsets, weights = np.polynomial.hermite_e.hermegauss(40)

    def log_joint(a):
        each = (stats.t.pdf(v, 3, a[:, None] + 0.1 * offsets, 0.5) @ weights / weights.sum() for v in y)
        return normal(a, 0, 5e4) + sum(map(np.log, each))

    assert is_answered(Case(m, {"y": y}, log_joint, [graded(y, 0.1, -6e5, 6e5)]))


@pytest.mark.ci
def test_two_global_parameters_with_a_second_mode_off_their_axes():
    m = Model()
    a, b = (m.sample(name, Normal(loc=1, scale=5)) for name in "ab")
    with m.plate("member"):
        x = m.sample("x", Normal(loc=where(m.data("first"), a * b, a - b), scale=0.1))
        m.observe("y", Normal(loc=x, scale=0.1))
    posterior = infer(m.build(), {"y": [25, 0], "first": [1, 0]}, Settings(backend="exact"))
    assert posterior.mean("a") == pytest.approx(5 * np.tanh(0.4), abs=0.01)


def test_a_spike_in_the_prior_of_a_global_parameter_over_members():
    m, y = Model(), np.array([0.3, 1.5, 0.9])
    a = m.sample("a", Normal(loc=0.7, scale=where(m.sample("z", Bernoulli(p=0.5)), 5, 1e-5)))
    with m.plate("member"):
        m.observe("y", Normal(loc=m.sample("x", Normal(loc=a, scale=0.6)), scale=0.8))

    def log_joint(a):
        return np.logaddexp(normal(a, 0.7, 5), normal(a, 0.7, 1e-5)) - np.log(2) + sum(normal(v, a, 1) for v in y)

    assert is_answered(Case(m, {"y": y}, log_joint, [graded(0.7, 1e-5, -50, 50, 1.1)]))


@pytest.mark.filterwarnings("ignore")
def test_a_density_that_drops_to_zero_at_an_edge():
    m = Model()
    m.observe("y", Bernoulli(p=m.sample("a", Uniform(low=0, high=1)) + 0.3))
    posterior = infer(m.build(), {"y": 1}, Settings(backend="exact"))
    assert posterior.log_evidence == pytest.approx(np.log((1 - 0.3**2) / 2), abs=1e-8)
    assert posterior.quantile("a", 0.5) == pytest.approx(np.sqrt((1 + 0.3**2) / 2) - 0.3, abs=1e-7)


def test_a_regression_on_many_rows_is_reduced_to_its_sums():
    m, (x, noise) = Model(), np.random.default_rng(0).normal(size=(2, 100_000))
    a, b = (m.sample(name, Cauchy(loc=0, scale=100)) for name in "ab")
    scale = m.sample("scale", HalfNormal(scale=5))
    with m.plate("row"):
        m.observe("y", Normal(loc=a + b * m.data("x"), scale=scale))
    posterior = infer(m.build(), {"x": x, "y": 2 * x + noise}, Settings(backend="exact"))
    assert posterior.mean("b") == pytest.approx(np.polyfit(x, 2 * x + noise, 1)[0], abs=1e-7)


def test_what_would_take_gigabytes_or_minutes_is_refused_by_naming_a_sampler():
    m = Model()
    mean, spread = m.sample("mean", Normal(loc=0, scale=5)), m.sample("spread", HalfNormal(scale=5))
    with m.plate("group"):
        m.observe("y", Normal(loc=m.sample("x", Normal(loc=mean, scale=spread)), scale=1))
    with pytest.raises(UnsupportedError, match=r"gigabytes.*numpyro"):
        infer(m.build(), {"y": np.arange(5000) % 7}, Settings(backend="exact"))
    with pytest.raises(UnsupportedError, match="numpyro"):
        infer(m.build(), {"y": np.arange(20) % 7}, Settings(backend="exact", draws=2_000_000)).draws("x")

    m, x = Model(), np.linspace(0, 1, 100_000)
    a, b, c = (m.sample(name, Normal(loc=0, scale=5)) for name in "abc")
    with m.plate("row"):
        m.observe("y", Cauchy(loc=a + b * m.data("x"), scale=1 + c**2))
    with pytest.raises(UnsupportedError, match=r"minutes.*numpyro"):
        infer(m.build(), {"x": x, "y": x}, Settings(backend="exact"))


def test_progress_is_shown_if_it_is_asked_for(monkeypatch):
    advanced = []
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr("tqdm.tqdm.update", lambda _, count: advanced.append(count))
    case = random_case(6)
    infer(case.model.build(), case.data, Settings(backend="exact"))
    assert not advanced
    infer(case.model.build(), case.data, Settings(), progress=True)
    assert sum(advanced) > 0


@pytest.mark.ci
def test_a_mode_too_light_to_show_in_the_evidence_still_moves_the_mean():
    assert is_answered(random_case(97))
