import numpy as np
import pytest
from scipy import stats

from crossbayes import Settings, infer, solve
from crossbayes.language import Bernoulli, HalfCauchy, Model, Normal
from crossbayes.models.bags.sweep import PAPER_GRID, paper_runs, sweep
from tests import oracle
from tests.bags import SKEWED, bag_problem, reference

K = np.arange(1, 101)


def test_the_sweep_matches_the_reference():
    table, wanted = sweep(settings=Settings()), reference()
    for name in ("condition", "bag", "lambda", "shape", "rate"):
        np.testing.assert_array_equal(table[name], wanted[name])
    for name in ("p_hidden", "k_mean", "alpha_mean"):
        np.testing.assert_allclose(table[name], wanted[name], rtol=0, atol=1e-8)


def test_the_other_columns_match_the_reference():
    posteriors = [solve(bag_problem(run.counts, PAPER_GRID.inputs), Settings()) for run in paper_runs()]
    wanted = reference()
    for name in ("p_next_new", "population_types"):
        found = np.concatenate([posterior.mean(name)[..., -1].ravel() for posterior in posteriors])
        np.testing.assert_allclose(found, wanted[name], rtol=0, atol=1e-8)
    evidence = np.concatenate([posterior.log_evidence.ravel() for posterior in posteriors])
    np.testing.assert_allclose(evidence, wanted["log_evidence"], rtol=0, atol=1e-8)
    assert max(posterior.error for posterior in posteriors) < 1e-9


@pytest.mark.parametrize("bags", [[[6]], [[4, 4, 4]], SKEWED[:3], [[90, 70, 3], [1]]], ids=str)
def test_priors_far_from_the_grid(bags):
    shapes, rates = [0.3, 200], [0.01, 100]
    together = solve(bag_problem(bags, {"shape": shapes, "rate": rates}), Settings())
    for index in np.ndindex(2, 2):
        prior = stats.gamma(shapes[index[0]], scale=1 / rates[index[1]])
        wanted = oracle.posterior(bags, prior, [(1, stats.binom.pmf(K, 100, 0.15))], log_alpha=(-110, 13), points=3000)
        alone = together[index]
        for name in ("alpha", "k", "p_hidden"):
            assert np.ravel(alone.mean(name))[-1] == pytest.approx(wanted[name], rel=1e-8)
            assert np.ravel(together.mean(name)[index])[-1] == pytest.approx(wanted[name], rel=1e-8)
        assert alone.log_evidence == pytest.approx(wanted["log_evidence"], abs=1e-8)


def test_the_whole_posterior_of_k():
    pmf = solve(bag_problem(), Settings()).pmf("k")[-1]
    wanted = oracle.posterior(SKEWED, stats.gamma(4, scale=1 / 2.5), [(1, stats.binom.pmf(K, 100, 0.15))])["pmf"]
    dense = np.bincount(pmf.values.astype(int) - 1, pmf.probabilities, minlength=100)
    np.testing.assert_allclose(dense, wanted, atol=1e-10)
    assert list(pmf.quantile([0.025, 0.5, 0.975])) == list(K[np.searchsorted(wanted.cumsum(), [0.025, 0.5, 0.975])])


def test_with_one_token_the_posterior_is_the_prior():
    posterior, prior = solve(bag_problem([[1]]), Settings(draws=5000)), stats.gamma(4, scale=1 / 2.5)
    assert posterior.log_evidence == pytest.approx(0, abs=1e-10)
    assert posterior.sd("alpha") == pytest.approx(prior.std(), rel=1e-9)
    assert posterior.cdf("alpha", 1.3) == pytest.approx(prior.cdf(1.3), abs=1e-7)
    np.testing.assert_allclose(posterior.quantile("alpha", [0.01, 0.5, 0.99]), prior.ppf([0.01, 0.5, 0.99]), rtol=1e-6)
    assert stats.kstest(posterior.draws("alpha").ravel(), prior.cdf).pvalue > 1e-3


def test_every_draw_of_a_plate_follows_its_conditional():
    """With this many draws, all members are picked in one long array."""
    m = Model()
    mean = m.sample("mean", Normal(loc=0, scale=1))
    with m.plate("member", size=10):
        m.sample("x", Normal(loc=mean, scale=0.5))
    posterior = infer(m.build(), {}, Settings(chains=1, draws=2000))
    residuals = posterior.draws("x")[0] - posterior.draws("mean")[0, :, None]
    assert stats.kstest(residuals[1000:].ravel(), stats.norm(scale=0.5).cdf).pvalue > 1e-3


def test_draws_follow_the_distribution_between_the_nodes_too():
    posterior = solve(bag_problem([[1]], shape=25), Settings(draws=250_000))
    assert stats.kstest(posterior.draws("alpha").ravel(), stats.gamma(25, scale=1 / 2.5).cdf).pvalue > 1e-3


def test_quantiles_of_a_member_whose_prior_is_a_mixture():
    m = Model()
    with m.plate("member", size=2):
        m.sample("x", Normal(loc=2 * m.sample("z", Bernoulli(p=0.5)), scale=1))
    np.testing.assert_allclose(infer(m.build(), {}, Settings()).quantile("x", 0.5), 1, atol=1e-5)


def test_an_infinite_moment_is_not_given_as_a_number():
    m = Model()
    m.observe("y", Normal(loc=0, scale=m.sample("scale", HalfCauchy(scale=5))))
    posterior = infer(m.build(), {"y": 1}, Settings())
    assert np.isfinite(posterior.mean("scale")) and np.isnan(posterior.sd("scale"))
