"""Predictive draws and the pointwise log-likelihood, against formulas in SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import crossbayes as cb
from crossbayes.errors import InputError, UnsupportedError
from crossbayes.inference.starts import starting_point
from crossbayes.language import (
    LKJ,
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    Exponential,
    Gamma,
    HalfFlat,
    HalfNormal,
    MarkovChain,
    Model,
    Multinomial,
    MultivariateNormal,
    Normal,
    Poisson,
)
from crossbayes.math import cumsum, exp, total, where
from crossbayes.models.bags.spec import bag_spec
from crossbayes.results.draws import SampledPosterior

RNG = np.random.default_rng(0)
DRAWS = 2000


def at(model, data, **values):
    """A posterior whose draws are all at one point."""
    problem = cb.Problem(model, data)
    point = starting_point(problem, problem.evaluator, values, 0).values
    return SampledPosterior(
        problem, cb.Settings(), {k: np.tile(x, (2, DRAWS, *[1] * x.ndim)) for k, x in point.items()}
    )


def assert_moments(draws, mean, sd):
    np.testing.assert_allclose((draws.mean(axis=(0, 1)) - mean) / sd, 0, atol=0.07)
    np.testing.assert_allclose(draws.std(axis=(0, 1)), sd, rtol=0.07)


def assert_log_likelihood(posterior, **wanted):
    found = posterior.log_likelihood()
    assert found.keys() == wanted.keys()
    for name, values in wanted.items():
        assert found[name].shape == (2, DRAWS, *np.shape(values))
        np.testing.assert_allclose(found[name][1, -1], values, rtol=1e-9)


def multilevel():
    m = Model()
    tau = m.sample("tau", HalfNormal(scale=1))
    with m.plate("group") as group:
        u = m.sample("u", Normal(loc=m.data("level"), scale=tau))
    with m.plate("row"):
        mean = m.report("mean", u[m.data("g", indexes=group)] + m.data("x"))
        m.observe("y", Normal(loc=mean, scale=0.5))
    return m


GROUPED = {"group": ["a", "b"], "level": [1, 2], "g": ["b", "a", "b"], "x": [0, 1, 2], "y": [3, 4, 5]}


@pytest.fixture(scope="module")
def grouped():
    return at(multilevel(), GROUPED, tau=3, u=[10, 20])


def test_the_prior_and_the_posterior_are_run_forwards(grouped):
    prior = cb.prior_predictive(multilevel(), {k: x for k, x in GROUPED.items() if k != "y"}, draws=8000)
    assert list(prior) == ["tau", "u", "mean", "y"]
    assert_moments(prior["y"], [2, 2, 4], np.sqrt(1.25))
    assert_moments(grouped.predict()["y"], [20, 11, 22], 0.5)
    assert_log_likelihood(grouped, y=stats.norm.logpdf([3, 4, 5], [20, 11, 22], 0.5))


def test_new_rows_keep_the_fitted_groups_and_draw_new_ones(grouped, capsys):
    known = grouped.predict({"g": ["b"], "x": [5]}, names=["y", "mean"])
    assert_moments(known["y"], 25, 0.5)
    assert (known["mean"] == 25).all()
    mixed = grouped.predict(pd.DataFrame({"group": ["c", "a", "c"], "level": [-4, 1, -4], "x": [0, 0, 1]}))["y"]
    assert_moments(mixed, [-4, 10, -3], np.sqrt([9.25, 0.25, 9.25]))
    assert_moments(mixed[..., 2] - mixed[..., 0], 1, np.sqrt(0.5))  # one new group serves both rows
    assert "new members of group, drawn afresh: c" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1, 2, 3]}, "the new data need g"),
        ({"g": ["c"], "x": [1]}, "the new data need level"),
        ({"g": ["A"], "x": [1]}, "'A' is nearly the fit's 'a'"),
        ({"g": [0], "x": [1]}, "'0' is no member of group, which has a, b"),
        ({"g": ["a"], "x": [1, 2]}, r"the new x must have shape \(1,\)"),
        ({"X": [1]}, "none of the model's inputs"),
    ],
)
def test_bad_new_data_are_named(grouped, data, message):
    with pytest.raises(InputError, match=message):
        grouped.predict(data)


def test_new_rows_are_refused_where_they_would_change_the_model():
    def model(mean):
        m = Model()
        with m.plate("t") as t:
            m.observe("y", Normal(loc=mean(m.sample("step", Normal(loc=0, scale=1)), m.data("x"), t), scale=0.1))
        return at(m, {"t": [1, 2], "x": [0, 0], "y": [1, 2]}, step=[5, 7])

    with pytest.raises(UnsupportedError, match="y depends on a sum over it"):
        model(lambda step, x, t: step + x - total(x, t) / t.size).predict({"x": [1, 2, 3]})
    walk = model(lambda step, x, t: cumsum(step, t) + x)
    assert_moments(walk.predict({"t": [1, 2, 3], "x": [0, 0, 0]})["y"], [5, 12, 12], np.sqrt([0.01, 0.01, 1.01]))
    with pytest.raises(UnsupportedError, match="the members of step act together"):
        walk.predict({"t": [3], "x": [0]})


def test_each_rows_discrete_variable_is_summed_out():
    m = Model()
    rate = m.sample("rate", Gamma(shape=2, rate=1))
    with m.plate("row"):
        m.observe("y", Poisson(rate=rate * m.sample("z", Bernoulli(p=0.3))))
        m.observe("other", Normal(loc=rate, scale=1))
    y = np.array([0, 3, 0, 1] * 5)
    posterior = at(m, {"y": y, "other": y}, rate=2)
    mixed = np.log(0.7 * (y == 0) + 0.3 * stats.poisson.pmf(y, 2))
    assert_log_likelihood(posterior, y=mixed, other=stats.norm.logpdf(y, 2))
    assert_moments(posterior.predict()["y"][..., 1], 2, np.sqrt(2))  # a count above 0 shows that z is 1
    assert_moments(posterior.predict({"row": 2})["y"], 0.6, np.sqrt(0.6 + 0.21 * 4))


def test_observations_that_share_a_discrete_variable_are_one_term():
    m = Model()
    p = m.sample("p", Beta(a=1, b=1))
    with m.plate("site"):
        n = m.sample("n", Poisson(rate=3).between(0, 40))
        size = m.sample("size", Normal(loc=n, scale=2))
        with m.plate("visit"):
            m.observe("seen", Binomial(n=n, p=p))
        m.observe("mass", Normal(loc=size + n, scale=1))
    seen, mass, size, n = np.array([[1, 2], [0, 0]]), np.array([5, 1]), np.array([2.5, 0.5]), np.arange(41)[:, None]
    before = stats.poisson.logpmf(n, 3) + stats.norm.logpdf(size, n, 2)
    after = before + stats.binom.logpmf(seen, n[..., None], 0.4).sum(-1) + stats.norm.logpdf(mass, size + n)
    posterior = at(m, {"seen": seen, "mass": mass}, p=0.4, size=size)
    assert_log_likelihood(posterior, seen_and_mass=logsumexp(after, 0) - logsumexp(before, 0))


def test_rows_that_are_not_independent_are_refused():
    def model(state):
        m = Model()
        shift, time = m.sample("shift", Normal(loc=0, scale=1)), m.plate("time")
        z = state(m, time)
        with time:
            m.observe("y", Normal(loc=shift * z, scale=0.1))
        return at(m, {"y": [0, 0, 5, 5]}, shift=5)

    def chain(m, time):
        with time:
            moves = MarkovChain(
                along=time, first=Bernoulli(p=1e-9), then=lambda z: Bernoulli(p=where(z, 1 - 1e-9, 0.5))
            )
            return m.sample("z", moves)

    with pytest.raises(UnsupportedError, match=r"rows of y are not independent .* z ties each time to others"):
        model(chain).log_likelihood()
    assert_moments(model(chain).predict()["y"], [0, 0, 5, 5], 0.1)
    assert_moments(model(chain).predict({"time": 3})["y"], [0, 2.5, 3.75], np.sqrt([0.01, 6.26, 4.6975]))
    with pytest.raises(UnsupportedError, match="since they share change"):
        model(lambda m, time: time.position >= m.sample("change", Binomial(n=3, p=0.5))).log_likelihood()


def test_vectors_truncation_and_censoring():
    m = Model()
    k = m.plate("k", 3)
    shares = m.sample("shares", Dirichlet(concentration=1, over=k))
    correlation = m.sample("correlation", LKJ(concentration=1, over=k))
    top = m.sample("top", HalfFlat())
    with m.plate("row"):
        m.observe("counts", Multinomial(probs=shares, over=k))
        m.observe("point", MultivariateNormal(loc=shares, covariance=correlation, over=k))
        m.observe("pick", Categorical(probs=shares))
        m.observe("cut", Normal(loc=0, scale=1).at_most(top))
        m.observe("capped", Exponential(rate=exp(top)).censored(high=0.5))
    p, matrix = np.array([0.2, 0.3, 0.5]), np.array([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]])
    data = {"counts": [[1, 2, 3], [9, 0, 1]], "point": RNG.normal(size=(2, 3)), "pick": [2, 0]}
    data |= {"cut": [-1, 0.5], "capped": [0.2, 0.5]}
    posterior, cut = at(m, data, shares=p, correlation=matrix, top=1), stats.truncnorm(-np.inf, 1)
    assert_log_likelihood(
        posterior,
        counts=stats.multinomial.logpmf(data["counts"], [6, 10], p),
        point=stats.multivariate_normal(p, matrix).logpdf(data["point"]),
        pick=np.log([0.5, 0.2]),
        cut=cut.logpdf(data["cut"]),
        capped=[1 - 0.2 * np.e, -0.5 * np.e],
    )
    found, n = posterior.predict(), np.array([[6], [10]])
    assert_moments(found["counts"], p[:, None] * n.T, np.sqrt((p * (1 - p))[:, None] * n.T))
    assert_moments(found["point"][:, :, 0] - found["point"][:, :, 1], -0.1, np.sqrt(0.8))
    assert_moments(found["pick"], 1.3, np.sqrt(0.61))
    assert_moments(found["cut"], cut.mean(), cut.std())
    assert (found["capped"] == 0.5).mean() == pytest.approx(np.exp(-0.5 * np.e), abs=0.02)
    with pytest.raises(InputError, match="counts uses its own values"):
        posterior.predict({"row": 5})
    with pytest.raises(cb.CrossbayesError, match="cannot draw top"):
        cb.prior_predictive(m, data)


def test_a_factor_of_the_rows_is_refused_and_one_of_the_prior_is_not():
    def model(*, of_rows):
        m = Model()
        mean = m.sample("mean", Normal(loc=0, scale=1))
        m.factor("pull", -(mean**2))
        with m.plate("row"):
            y = m.observe("y", Normal(loc=mean, scale=1))
            if of_rows:
                m.factor("tilt", y * mean)
        return at(m, {"y": [1, 2]}, mean=1)

    assert_log_likelihood(model(of_rows=False), y=stats.norm.logpdf([0, 1]))
    for question in (model(of_rows=True).log_likelihood, model(of_rows=True).predict):
        with pytest.raises(UnsupportedError, match="the factor tilt involves the rows"):
            question()


def test_missing_rows_are_predicted_but_have_no_log_likelihood():
    m = Model()
    mean = m.sample("mean", Normal(loc=0, scale=1))
    with m.plate("row"):
        dose = m.observe("dose", Normal(loc=mean, scale=1))
        m.observe("y", Normal(loc=dose, scale=2))
        m.observe("w", Normal(loc=3 * m.observe("sex", Bernoulli(p=0.3)), scale=1))
    data = {"row": list("abc"), "dose": [1, None, 3], "y": [None, 5, 6], "sex": [1, None, None], "w": [2, 1, None]}
    posterior = at(m, data, mean=1, dose_missing=4)
    assert_log_likelihood(
        posterior,
        dose=stats.norm.logpdf([1, 3], 1),
        y=stats.norm.logpdf([5, 6], [4, 3], 2),
        sex_and_w=np.log([0.3 * stats.norm.pdf(2, 3), 0.3 * stats.norm.pdf(1, 3) + 0.7 * stats.norm.pdf(1)]),
    )
    assert_moments(posterior.predict()["y"], [1, 1, 1], np.sqrt(5))
    assert_moments(posterior.predict({"row": 1})["w"], [0.9], np.sqrt(1 + 9 * 0.21))
    fit = posterior.to_datatree()
    for group in ("observed_data", "log_likelihood", "posterior_predictive", "prior_predictive"):
        assert fit[group]["y"]["y_row_observed"].values.tolist() == ["b", "c"]


def test_a_chain_that_is_observed_is_replicated_whole_and_unlabelled_counts_have_a_term_each():
    m = Model()
    stay = m.sample("stay", Beta(a=1, b=1))
    with m.plate("time") as time:
        m.observe(
            "y", MarkovChain(along=time, first=Bernoulli(p=0.5), then=lambda y: Bernoulli(p=where(y, stay, 1 - stay)))
        )
    posterior = at(m, {"y": [0, 0, 1]}, stay=0.9)
    assert_moments(posterior.predict()["y"], 0.5, 0.5)
    with pytest.raises(UnsupportedError, match="y ties each time to others"):
        posterior.log_likelihood()

    data = {"counts": [[2], [1, 1]], "max_types": 9, "lambda": 0.3, "shape": 4, "rate": 2}
    k = np.arange(1, 10)
    prior = stats.binom.pmf(k, 9, 0.3) / stats.binom.sf(0, 9, 0.3)
    alike = prior @ ((1.5 + 1) / (1.5 * k + 1))  # that the second token is of the first one's type
    assert_log_likelihood(at(bag_spec(), data, alpha=1.5), counts=np.log([alike, 1 - alike]))
