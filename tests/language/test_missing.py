"""Missing observations, against SciPy and sums over every way of filling the gaps."""

import pickle
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

from crossbayes import Problem, Settings, simulate, solve
from crossbayes.agreement.parity import Expected, check_parity
from crossbayes.agreement.workload import Probe
from crossbayes.errors import InputError, UnsupportedError
from crossbayes.language import (
    Bernoulli,
    Beta,
    Binomial,
    Dirichlet,
    Gamma,
    LogNormal,
    MarkovChain,
    Model,
    Multinomial,
    MultivariateNormal,
    Normal,
    Poisson,
    Uniform,
)
from crossbayes.math import exp, sigmoid
from crossbayes.results.draws import SampledPosterior
from tests.language.test_vectors import density_at, point_for, slopes, written

_ = np.nan
DATA = {
    "time": [0.5, _, 2.0, _],
    "count": [_, 0, 3, 1],
    "tally": [[1, 2], [_, _], [0, 4], [2, 2]],
    "split": [[0.3, 0.7], [0.5, 0.5], [_, _], [0.9, 0.1]],
    "dose": [_, 1.5, _, 0.2],
    "effect": [0.1, _, -0.4, 1.0],
    "wait": [[0.2, _], [0.1, 0.3], [_, 0.6], [0.5, 0.5]],
    "pair": [[0.2, _], [0.1, 0.3], [_, _], [0.5, -0.5]],
    "kind": [1, _, 0, _],
    "score": [0.3, 1.2, _, -1.0],
    "state": [_, 1, _, 0],
}
D = {name: np.array(value, dtype=float) for name, value in DATA.items()}


def filled(name, values):
    whole = D[name].copy()
    whole[np.isnan(whole)] = values
    return whole


def fillings(name):
    return [filled(name, each) for each in product((0, 1), repeat=np.isnan(D[name]).sum())]


def left_out(m, row, side, mu):
    with row:
        m.observe("time", Gamma(shape=exp(mu), rate=2))
        m.observe("count", Poisson(rate=exp(mu)))
        m.observe("tally", Multinomial(probs=exp(mu * side.position), over=side))
        m.observe("split", Dirichlet(concentration=exp(mu), over=side))
    return lambda v: (
        np.nansum(stats.gamma.logpdf(D["time"], np.exp(v["mu"]), scale=0.5))
        + stats.poisson.logpmf([0, 3, 1], np.exp(v["mu"])).sum()
        + stats.binom.logpmf([2, 4, 2], [3, 4, 4], expit(v["mu"])).sum()
        + stats.beta.logpdf([0.3, 0.5, 0.9], np.exp(v["mu"]), np.exp(v["mu"])).sum()
    )


def imputed(m, row, side, mu):
    with row:
        dose = m.observe("dose", LogNormal(loc=mu, scale=1))
        m.observe("effect", Normal(loc=mu * dose, scale=dose))
        m.sample("part", Uniform(low=0, high=dose))
        with side:
            m.factor("cost", -(m.observe("wait", Uniform(low=0, high=1 + exp(mu) * dose)) ** 2))
        m.observe("pair", MultivariateNormal(loc=mu, covariance=1 + (side.position == side.twin.position), over=side))

    def density(v):
        dose, wait, pair = (filled(name, v[f"{name}_missing"]) for name in ("dose", "wait", "pair"))
        return (
            stats.lognorm.logpdf(dose, 1, scale=np.exp(v["mu"])).sum()
            + np.nansum(stats.norm.logpdf(D["effect"], v["mu"] * dose, dose))
            + stats.uniform.logpdf(v["part"], 0, dose).sum()
            + (stats.uniform.logpdf(wait, 0, 1 + np.exp(v["mu"]) * dose[:, None]) - wait**2).sum()
            + stats.multivariate_normal.logpdf(pair, [v["mu"]] * 2, 1 + np.eye(2)).sum()
        )

    return density


def summed_out(m, row, side, mu):
    with side:
        centre = m.sample("centre", Normal(loc=0, scale=1))
    with row:
        kind = m.observe("kind", Bernoulli(p=sigmoid(mu)))
        m.observe("score", Normal(loc=centre[kind], scale=1))

    def given(v, kind):
        scores = stats.norm.logpdf(D["score"], v["centre"][kind.astype(int)])
        return stats.bernoulli.logpmf(kind, expit(v["mu"])).sum() + np.nansum(scores)

    return lambda v: stats.norm.logpdf(v["centre"]).sum() + logsumexp([given(v, kind) for kind in fillings("kind")])


def chain(m, row, side, mu):
    with row:
        m.observe("state", MarkovChain(along=row, first=Bernoulli(p=0.3), then=lambda z: Bernoulli(p=sigmoid(mu + z))))
    return lambda v: logsumexp(
        [stats.bernoulli.logpmf(z, [0.3, *expit(v["mu"] + z[:-1])]).sum() for z in fillings("state")]
    )


PIECES = (left_out, imputed, summed_out, chain)


@cache
def assemble(*pieces):
    m = Model("gaps")
    row, side, mu = m.plate("row"), m.plate("side", 2), m.sample("mu", Normal(loc=0, scale=1))
    densities = [piece(m, row, side, mu) for piece in pieces]
    return Problem(m, DATA | {"row": list("abcd")}), densities


@pytest.mark.parametrize("piece", PIECES)
def test_the_density_is_that_of_what_is_known(piece):
    problem, (density,) = assemble(piece)
    point = point_for(problem, np.random.default_rng(1))

    def wanted(at):
        constrained = dict(at, dose_missing=np.exp(at["dose_missing"])) if piece is imputed else at
        return written(problem, constrained)

    jacobian = list(slopes(lambda at: np.concatenate([np.ravel(x) for x in wanted(at).values()]), point, 1e-3))
    found, v = density_at(problem, point, "exact"), wanted(point)
    assert found.value[0] == pytest.approx(stats.norm.logpdf(v["mu"]) + density(v) + np.linalg.slogdet(jacobian)[1])
    gradient = list(slopes(lambda at: density_at(problem, at, "exact").value[0], point, 1e-3))
    np.testing.assert_allclose(np.concatenate([found.gradient[name].ravel() for name in point]), gradient, 1e-6, 1e-7)


def test_the_harness_knows_that_density():
    assert check_parity([Expected(Probe("", assemble(left_out, imputed, summed_out)[0]))]).verdict == "agree"


@pytest.mark.parametrize(
    "backend", ["numpyro", *(pytest.param(each, marks=pytest.mark.slow) for each in ("stan", "pymc"))]
)
def test_every_sampler_has_that_density(backend):
    problem = assemble(*PIECES)[0]
    point = point_for(problem, np.random.default_rng(2))
    found, wanted = density_at(problem, point, backend), density_at(problem, point, "exact")
    np.testing.assert_allclose(found.value, wanted.value, rtol=1e-10)
    for name in point:
        np.testing.assert_allclose(found.gradient[name], wanted.gradient[name], rtol=1e-8, atol=1e-9, err_msg=name)


def coin():
    m = Model()
    p = m.sample("p", Beta(a=1, b=1))
    with m.plate("toss"):
        heads = m.observe("heads", Bernoulli(p=p))
    return m, heads


@pytest.mark.parametrize(
    "heads",
    [
        [1, None, 1, 0],
        [1, "", "1", 0],
        [1, np.nan, 1, 0],
        np.ma.masked_equal([1, 9, 1, 0], 9),
        pd.Series([1, pd.NA, 1, 0]),
        pd.array([1, None, 1, 0], dtype="Int64"),
    ],
)
def test_each_way_of_writing_a_gap(heads):
    problem = pickle.loads(pickle.dumps(Problem(coin()[0], {"heads": heads})))
    assert solve(problem, Settings(backend="exact")).mean("p") == pytest.approx(3 / 5)


def test_a_discrete_gap_is_conditioned_on_its_row():
    m, heads = coin()
    m.report("tails", 1 - heads)
    spec = m.build()
    posterior = solve(Problem(spec, {"heads": [1, None, 1, 0]}), Settings(backend="exact"))
    np.testing.assert_allclose(posterior.mean("heads"), [1, 3 / 5, 1, 0], atol=1e-9)
    np.testing.assert_allclose(posterior.mean(1 - spec["heads"]), [0, 2 / 5, 0, 1], atol=1e-9)

    problem = assemble(summed_out)[0]
    at = SampledPosterior(problem, Settings(), {"mu": np.full((1, 4), 0.4), "centre": np.tile([-1.0, 2], (1, 4, 1))})
    odds = 0.4 + stats.norm.logpdf(D["score"], 2) - stats.norm.logpdf(D["score"], -1)
    np.testing.assert_allclose(at.mean("kind"), [1, expit(odds[1]), 0, expit(odds[3])])


def test_imputed_values_are_named_by_their_rows_and_fill_the_variable():
    problem = assemble(imputed)[0]
    point = point_for(problem, np.random.default_rng(0))
    at = SampledPosterior(problem, Settings(), {name: x[None, None] for name, x in point.items()})
    assert at.names == ["mu", "dose_missing", "part", "wait_missing", "pair_missing"]
    assert at.element_names("wait_missing") == ["wait_missing[a,1]", "wait_missing[c,0]"]
    for question in ("dose", problem.written["dose"]):
        np.testing.assert_array_equal(at.draws(question)[0, 0], filled("dose", point["dose_missing"]))
    np.testing.assert_array_equal(at.draws(problem.written["part"]), at.draws("part"))


def test_new_data_may_have_other_gaps_or_none():
    problem = Problem(coin()[0], {"heads": [1, None]})
    assert problem.with_data({"heads": [None, 0, None]}).spec is problem.spec
    assert problem.with_data({"heads": [1, 0]}).spec is problem.written
    assert np.isin(simulate(problem.written, problem.data).data["heads"], [0, 1]).all()


@pytest.mark.parametrize(
    ("lines", "y", "error", "message"),
    [
        (lambda m, k, mu: m.observe("y", Poisson(rate=exp(mu))), [_, 1.5], InputError, r"1.5 is impossible.*number 2"),
        (lambda m, k, mu: m.observe("y", Normal(loc=mu, scale=1)), [_, np.inf], InputError, "must be finite"),
        (lambda m, k, mu: m.data("y"), [_, 1], InputError, "nothing missing"),
        (lambda m, k, mu: m.observe("y", Multinomial(probs=1, over=k)), [[_, 1]], UnsupportedError, "whole vectors"),
        (
            lambda m, k, mu: m.report("r", m.observe("y", Normal(loc=mu, scale=1).censored(high=2))),
            [_, 1],
            UnsupportedError,
            "censored value cannot be imputed",
        ),
        (
            lambda m, k, mu: m.report("r", k.position[m.observe("y", Binomial(n=2, p=0.5))]),
            [_, 1],
            InputError,
            "from 0 to 1, so it cannot be 2",
        ),
        (
            lambda m, k, mu: m.report("r", k.position[m.observe("y", Normal(loc=0, scale=1))]),
            [_, 1],
            UnsupportedError,
            "r uses a missing value, but an index must be a whole number",
        ),
    ],
)
def test_what_is_refused(lines, y, error, message):
    m = Model()
    k, mu = m.plate("k", 2), m.sample("mu", Normal(loc=0, scale=1))
    with m.plate("row"):
        lines(m, k, mu)
    with pytest.raises(error, match=message):
        Problem(m, {"y": y})
