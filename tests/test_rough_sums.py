"""Whatever is not smooth in a wide k, in its density or in a question, against sums taken one term at a time."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, gammaln, logsumexp, softmax

import crossbayes as cb
from crossbayes import math
from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.expr import apply
from crossbayes.language import (
    Binomial,
    Categorical,
    Cauchy,
    DiscreteUniform,
    Gamma,
    Model,
    NegativeBinomial,
    Normal,
    Poisson,
    Reciprocal,
    SymmetricDirichlet,
    UnlabelledMultinomial,
)
from crossbayes.models.bags.spec import bag_spec
from crossbayes.partitions.thinned import ThinnedMarginal
from crossbayes.results.draws import SampledPosterior

TOP = 3000
K = np.arange(1.0, TOP + 1)
BAGS = [[2] * 4 + [1] * 32, [3] * 5 + [1] * 60]
ALPHAS = np.array([0.05, 0.7, 9])
TABLE = np.random.default_rng(0).random(TOP + 1)


def model(prior=None, census=None):
    m = Model()
    alpha = m.sample("alpha", Gamma(shape=m.data("shape"), rate=2))
    with m.plate("value"):
        table = m.data("table")
    prior = prior(table) if prior else DiscreteUniform(low=1, high=m.data("top"))
    with m.plate("bag"):
        k = m.sample("k", prior)
        m.observe("counts", UnlabelledMultinomial(m.sample("theta", SymmetricDirichlet(alpha, size=k))))
        m.data("limit")
        if census:
            m.observe("census", census(k))
    return m.build()


def problem_of(spec, bags=BAGS, grid=None, **more):
    data = {"counts": bags, "shape": 4, "top": TOP, "table": TABLE, "limit": 150 + 37 * np.arange(len(bags))}
    return cb.Problem(spec, data | more, grid)


def at_alphas(problem, alphas=ALPHAS):
    return SampledPosterior(
        problem, cb.Settings(), {"alpha": np.broadcast_to(alphas, (*problem.shape, 1, len(alphas)))}
    )


def log_terms(counts, alphas, k=K):
    """By alpha and k, under a flat prior and up to a constant."""
    alpha, types, (sizes, frequencies) = alphas[:, None], len(counts), np.unique(counts, return_counts=True)
    labellings = np.where(k >= types, gammaln(k + 1) - gammaln(np.maximum(k - types, 0) + 1), -np.inf)
    within = (gammaln(alpha + sizes) - gammaln(alpha)) @ frequencies
    return labellings + gammaln(k * alpha) - gammaln(k * alpha + sum(counts)) + within[:, None]


def joint(counts, alphas, k=K, log_prior=0):
    """Of alpha and k, where `alphas` are evenly spaced in log."""
    prior = (stats.gamma(4, scale=1 / 2).logpdf(alphas) + np.log(alphas))[:, None] + log_prior
    return softmax(log_terms(counts, alphas, k) + prior)


class InNumPy:
    exp, log, sqrt, where, sigmoid, floor, maximum = np.exp, np.log, np.sqrt, np.where, expit, np.floor, np.maximum
    cos = np.cos

    def look_up(k):
        return TABLE[k.astype(int)]


SPEC = model()


class InSpec:
    exp, log, sqrt, where, sigmoid, maximum = math.exp, math.log, math.sqrt, math.where, math.sigmoid, math.maximum
    cos = math.cos
    look_up = SPEC["table"].__getitem__

    def floor(x):
        return apply(ops.FLOOR, x)


QUESTIONS = {
    "equal": lambda f, k, alpha, limit: k == 200,
    "above": lambda f, k, alpha, limit: k > 200,
    "above each bag's own limit": lambda f, k, alpha, limit: k > limit,
    "between": lambda f, k, alpha, limit: (k > 700.5) & (k <= 703),
    "narrow band": lambda f, k, alpha, limit: (k - 900) ** 2 < 2,
    "where": lambda f, k, alpha, limit: f.where(k > 500, f.log(k), alpha * k),
    "table": lambda f, k, alpha, limit: f.look_up(k),
    "abs": lambda f, k, alpha, limit: abs(k - 431),
    "maximum": lambda f, k, alpha, limit: f.sqrt(f.maximum(k - 1200, 0)),
    "floor": lambda f, k, alpha, limit: k - 7 * f.floor(k / 7),
    "bump": lambda f, k, alpha, limit: f.exp(-((k - 1500) ** 2)),
    "pole nearby": lambda f, k, alpha, limit: 1 / (1 + (k - 800) ** 2),
    "wave": lambda f, k, alpha, limit: f.cos(k),
    "steep sigmoid": lambda f, k, alpha, limit: f.sigmoid((k - 600) / 3),
    "steep power": lambda f, k, alpha, limit: 1 / (1 + (k / 600) ** 150),
    "moves with alpha": lambda f, k, alpha, limit: k * alpha > 100.2,
    "smooth": lambda f, k, alpha, limit: f.log(k) / (k * alpha + 40),
}


@pytest.mark.parametrize("name", QUESTIONS)
@pytest.mark.parametrize("copies", [1, 7], ids=["by member", "in shared rows"])
def test_questions_given_draws(name, copies):
    problem = problem_of(SPEC, BAGS * copies)
    assert isinstance(problem.marginalised.marginals[0], ThinnedMarginal)
    posterior, question = at_alphas(problem), QUESTIONS[name](InSpec, SPEC["k"], SPEC["alpha"], SPEC["limit"])
    for bag, (counts, found) in enumerate(zip(BAGS * copies, posterior.mean(question), strict=True)):
        values = QUESTIONS[name](InNumPy, K, ALPHAS[:, None], 150 + 37 * bag)
        wanted = (softmax(log_terms(counts, ALPHAS), axis=1) * values).sum(axis=1).mean()
        assert found == pytest.approx(wanted, rel=1e-8, abs=1e-9)


@pytest.mark.parametrize("name", ["equal", "above", "table", "where", "bump"])
def test_questions_on_exact(name):
    posterior, alphas = cb.solve(problem_of(SPEC, BAGS[:1]), cb.Settings()), np.geomspace(1e-4, 50, 150)
    weights, values = joint(BAGS[0], alphas), QUESTIONS[name](InNumPy, K, alphas[:, None], None)
    question, mean = QUESTIONS[name](InSpec, SPEC["k"], SPEC["alpha"], None), (weights * values).sum()
    assert posterior.mean(question) == pytest.approx(mean, rel=1e-7)
    assert posterior.sd(question) == pytest.approx(np.sqrt((weights * (values - mean) ** 2).sum()), rel=1e-7)


def test_questions_of_a_grid():
    question = SPEC["k"] > 200
    tops = at_alphas(problem_of(SPEC, grid={"top": [1000, TOP]}))
    shapes = cb.solve(problem_of(SPEC, grid={"shape": [2, 4]}), cb.Settings())
    for measure in ("mean", "sd"):
        for place, (top, shape) in enumerate([(1000, 2), (TOP, 4)]):
            alone = at_alphas(problem_of(SPEC, top=top)), cb.solve(problem_of(SPEC, shape=shape), cb.Settings())
            for grid, one in zip((tops, shapes), alone, strict=True):
                assert getattr(grid, measure)(question)[place] == pytest.approx(getattr(one, measure)(question))


def test_a_threshold_among_a_billion_values_needs_few_nodes_and_a_sawtooth_needs_draws():
    spec = model(lambda _: Reciprocal(low=1, high=1e9))
    problem, k = problem_of(spec, [[1]]), spec["k"]  # one token leaves the prior as it was
    posterior = at_alphas(problem, np.ones(400))
    tail = np.log((1e9 + 0.5) / (1e8 + 0.5)) / (np.log(1e9 + 0.5) + np.euler_gamma)
    assert posterior.mean(k > 1e8) == pytest.approx(tail, rel=1e-9)
    odd = k - 2 * InSpec.floor(k / 2)
    with pytest.raises(UnsupportedError, match="not smooth in k"):
        at_alphas(problem).conditional_mean(odd)
    few = at_alphas(problem, np.ones(8))
    assert few.mean(odd) == few.draws(odd).mean()


SPARSE = np.isin(np.arange(TOP + 1), [100, 200, 500]) * 1.0
DENSITIES = {
    "three values": ({"prior": lambda w: Categorical(probs=w).at_least(1)}, 0, False),
    "Cauchy census": ({"census": lambda k: Cauchy(loc=k, scale=2)}, stats.cauchy(K, 2).logpdf(400), False),
    "kinked census": (
        {"census": lambda k: Normal(loc=abs(k - 700), scale=300)},
        stats.norm(abs(K - 700), 300).logpdf(400),
        False,
    ),
    "Normal census": ({"census": lambda k: Normal(loc=k, scale=5)}, stats.norm(K, 5).logpdf(400), True),
    "two peaks": (
        {"census": lambda k: Normal(loc=(k - 300) * (k - 1000), scale=2000)},
        stats.norm((K - 300) * (K - 1000), 2000).logpdf(400),
        True,
    ),
    "Poisson census": ({"census": lambda k: Poisson(rate=k / 2)}, stats.poisson(K / 2).logpmf(400), True),
    "Binomial census": ({"census": lambda k: Binomial(n=k, p=0.5)}, stats.binom(K, 0.5).logpmf(400), None),
    "peak near the top": (
        {"prior": lambda _: Binomial(n=TOP, p=0.9).at_least(1)},
        stats.binom(TOP, 0.9).logpmf(K),
        True,
    ),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_nodes_serve_only_a_smooth_density(name):
    parts, log_weights, smooth = DENSITIES[name]
    log_weights = np.where(SPARSE[1:], 0, -np.inf) if name == "three values" else log_weights
    problem = problem_of(model(**parts), census=[400, 400], table=SPARSE)
    assert smooth in (None, isinstance(problem.marginalised.marginals[0], ThinnedMarginal))
    pmf = at_alphas(problem).pmf("k")
    for bag, counts in enumerate(BAGS):
        wanted = softmax(log_terms(counts, ALPHAS) + log_weights, axis=1).mean(axis=0).cumsum()
        np.testing.assert_allclose(pmf[bag].cdf(K[::7]), wanted[::7], rtol=0, atol=1e-9)


def test_a_rough_density_over_too_many_values_is_refused():
    problem = problem_of(model(census=lambda k: Cauchy(loc=k, scale=2)), census=[400, 400], top=1e9)
    with pytest.raises(UnsupportedError, match="not shown to be smooth"):
        cb.solve(problem, cb.Settings())


def test_a_sampler_sums_a_rough_density_in_full():
    problem = problem_of(model(census=lambda k: Cauchy(loc=k, scale=2)), BAGS[:1], census=[400])
    alphas = np.array([0.3, 4])
    found = cb.log_density(problem, {"alpha": np.log(alphas)}, cb.Settings(backend="numpyro")).value
    wanted = (
        logsumexp(log_terms(BAGS[0], alphas) + DENSITIES["Cauchy census"][1], axis=1) + 4 * np.log(alphas) - 2 * alphas
    )
    assert np.diff(found) == pytest.approx(np.diff(wanted), abs=1e-9)


def thousands_of_types():
    rng = np.random.default_rng(1)
    counts = rng.multinomial(100_000, rng.dirichlet(np.full(50_000, 0.03)))
    return counts[counts > 0].tolist()


def test_the_pmf_and_draws_of_a_bag_of_thousands_of_types_given_draws():
    counts, k, alphas = thousands_of_types(), np.arange(1.0, 200_001), np.array([0.02, 0.03, 0.031, 0.08])
    problem = problem_of(model(lambda _: Reciprocal(low=1, high=1e9)), [counts])
    wanted = softmax(log_terms(counts, alphas, k) - np.log(k), axis=1).mean(axis=0).cumsum()
    levels = [1e-4, 0.025, 0.3, 0.6, 0.975]
    pmf = at_alphas(problem, alphas).pmf("k")[0]
    assert pmf.quantile(levels).tolist() == k[np.searchsorted(wanted, levels)].tolist()
    np.testing.assert_allclose(pmf.cdf(k[::499]), wanted[::499], rtol=0, atol=1e-8)
    draws = at_alphas(problem, alphas.repeat(1000)).draws("k").ravel()
    assert (draws % 1 == 0).all()
    assert stats.kstest(wanted[draws.astype(int) - 1], "uniform").pvalue > 1e-3


@pytest.mark.parametrize("sharing", ["shared", "separate"])
def test_exact_gives_no_comb_where_alpha_is_vague_but_pins_k_down(sharing):
    counts = thousands_of_types()
    spec = bag_spec(k_prior=lambda _: NegativeBinomial(mean=1e5, dispersion=10).at_least(1), sharing=sharing)
    posterior = cb.infer(spec, {"counts": [counts], "shape": 4, "rate": 2}, cb.Settings())
    k, alphas = np.geomspace(1e4, 6e5, 3000), np.geomspace(2e-3, 0.3, 1000)
    masses = joint(counts, alphas, k, stats.nbinom.logpmf(k.round(), 10, 10 / (10 + 1e5)) + np.log(k)).sum(axis=0)
    limits, wanted = k[::50].round(), np.interp(k[::50].round() + 0.5, k, masses.cumsum() - masses / 2)
    np.testing.assert_allclose(posterior.pmf("k")[0].cdf(limits), wanted, rtol=0, atol=2e-5)
    assert posterior.mean(spec["k"] <= limits[23]) == pytest.approx(wanted[23], abs=2e-5)
