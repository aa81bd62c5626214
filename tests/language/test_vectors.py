"""Vectors, matrices, dependent bounds and factors, against SciPy and Jacobians by differences."""

from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.special import betaln

from crossbayes import Problem, Settings, infer, log_density, simulate, solve
from crossbayes.agreement import against
from crossbayes.drawing import graph
from crossbayes.errors import InputError, UnsupportedError
from crossbayes.language import (
    LKJ,
    Beta,
    Categorical,
    Dirichlet,
    DiscreteUniform,
    Exponential,
    Flat,
    Gamma,
    LKJCholesky,
    Model,
    Multinomial,
    MultivariateNormal,
    Normal,
    Ordered,
    Uniform,
)
from crossbayes.math import cholesky, exp, matmul, minimum, total, transpose
from crossbayes.math import solve as solve_for
from crossbayes.sweeps.fingerprint import fingerprint

DATA = {
    "alpha": [0.05, 2.0, 1.0, 7.5],
    "x": [-1.0, 0.2, 0.9, 2.5],
    "counts": [[3, 0, 1, 5], [0, 0, 2, 1]],
    "shares": [[0.1, 0.2, 0.3, 0.4], [0.7, 0.01, 0.04, 0.25]],
    "y": [[0.3, -0.2, 1.1, 0.4], [2.0, 1.0, -1.0, 0.0]],
    "size": [0.2, 0.1],
}
ALPHA, X, COUNTS, SHARES, Y, SIZE = map(np.array, DATA.values())
BELOW = np.tril_indices(4, -1)
STANDARD = Normal(loc=0, scale=1)


def lkj(matrix, eta):
    """Equation 16 of Lewandowski, Kurowicka and Joe (2009)."""
    left = np.arange(1, len(matrix))
    shape = eta + (left - 1) / 2
    return (eta - 1) * np.linalg.slogdet(matrix)[1] - (
        left * ((2 * shape - 1) * np.log(2) + betaln(shape, shape))
    ).sum()


# Each piece adds to a model, and returns its log density as a function of the variables that the user wrote.
def shares(m, row, k, alpha, x):
    weight = m.sample("weight", STANDARD)
    p = m.sample("p", Dirichlet(concentration=alpha, over=k))
    with row:
        q = m.sample("q", Dirichlet(concentration=exp(weight), over=k))
        m.observe("counts", Multinomial(probs=3 * q, over=k))
        m.observe("shares", Dirichlet(concentration=5 * p, over=k))
    return lambda v: (
        stats.norm.logpdf(v["weight"])
        + stats.dirichlet.logpdf(v["p"], ALPHA)
        + stats.dirichlet.logpdf(v["q"].T, np.full(4, np.exp(v["weight"]))).sum()
        + stats.multinomial.logpmf(COUNTS, COUNTS.sum(axis=1), v["q"]).sum()
        + stats.dirichlet.logpdf(SHARES.T, 5 * v["p"]).sum()
    )


def mixture(m, row, k, alpha, x):
    with k:
        moves = m.sample("moves", Dirichlet(concentration=2, over=k.twin))
    with row:
        z = m.sample("z", Categorical(probs=moves[{k: row.position}]))
        m.observe("mixed", Normal(loc=x[z], scale=1))
    return lambda v: (
        stats.dirichlet.logpdf(v["moves"].T, np.full(4, 2)).sum()
        + np.log((v["moves"][:2] * stats.norm.pdf(SIZE[:, None], X)).sum(axis=1)).sum()
    )


def ordered(m, row, k, alpha, x):
    start = m.sample("start", STANDARD)
    m.sample("real", Ordered(Normal(loc=x, scale=exp(start)), over=k))
    m.sample("above", Ordered(STANDARD.at_least(start), over=k))
    m.sample("below", Ordered(STANDARD.at_most(1), over=k))
    m.sample("positive", Ordered(Gamma(shape=alpha, rate=2), over=k))
    with row:
        m.sample("unit", Ordered(Beta(a=2, b=3), over=k))

    def density(v):
        assert all((np.diff(v[name]) > 0).all() for name in ("real", "above", "below", "positive", "unit"))
        return (
            stats.norm.logpdf(v["start"])
            + stats.norm.logpdf(v["real"], X, np.exp(v["start"])).sum()
            + stats.truncnorm.logpdf(v["above"], v["start"], np.inf).sum()
            + stats.truncnorm.logpdf(v["below"], -np.inf, 1).sum()
            + stats.gamma.logpdf(v["positive"], ALPHA, scale=0.5).sum()
            + stats.beta.logpdf(v["unit"], 2, 3).sum()
        )

    return density


def bounds(m, row, k, alpha, x):
    a = m.sample("a", STANDARD)
    top = 1 + exp(a)
    m.sample("flat", Flat().between(0, top))
    m.sample("under", STANDARD.at_most(a))
    with row:
        b = m.sample("b", Uniform(low=a, high=top))
        m.sample("c", Exponential(rate=2).at_least(exp(b)))
        size = m.observe("size", Uniform(low=0, high=top))
        m.factor("tilt", -size * b**2)
        m.factor("each", -(a**2))
        m.observe("face", DiscreteUniform(low=1, high=m.sample("sides", DiscreteUniform(low=1, high=4))))

    def density(v):
        a, top = v["a"], 1 + np.exp(v["a"])
        assert 0 < v["flat"] < top
        return (
            stats.norm.logpdf(a)
            + stats.truncnorm.logpdf(v["under"], -np.inf, a)
            + stats.uniform.logpdf(v["b"], a, top - a).sum()
            + stats.expon.logpdf(v["c"], np.exp(v["b"]), 0.5).sum()
            + stats.uniform.logpdf(SIZE, 0, top).sum()
            - SIZE @ v["b"] ** 2
            - 2 * a**2
            + np.log((1 / 3 + 1 / 4) / 4 * (1 + 1 / 2 + 1 / 3 + 1 / 4) / 4)
        )

    return density


def normals(m, row, k, alpha, x):
    eta = m.sample("eta", STANDARD)
    correlation = m.sample("R", LKJ(concentration=exp(eta), over=k))
    factor = m.sample("L", LKJCholesky(concentration=2.5, over=k))
    effect = m.sample("effect", MultivariateNormal(loc=x, cholesky=(1 + alpha) * factor, over=k))
    with row:
        covariance = exp(x) * correlation * exp(x)[k.twin.position]
        m.observe("y", MultivariateNormal(loc=effect, covariance=covariance, over=k))

    def density(v):
        scaled = (1 + ALPHA)[:, None] * v["L"]
        return (
            stats.norm.logpdf(v["eta"])
            + lkj(v["R"], np.exp(v["eta"]))
            + lkj(v["L"] @ v["L"].T, 2.5)
            + np.log(np.diag(v["L"])) @ [3, 2, 1, 0]
            + stats.multivariate_normal.logpdf(v["effect"], X, scaled @ scaled.T)
            + stats.multivariate_normal.logpdf(Y, v["effect"], np.outer(np.exp(X), np.exp(X)) * v["R"]).sum()
        )

    return density


def algebra(m, row, k, alpha, x):
    length = m.sample("length", STANDARD)
    kernel = exp(-exp(length) * (x - x[k.twin.position]) ** 2) + 0.1 * (k.position == k.twin.position)
    factor = cholesky(kernel, k)
    parts = matmul(factor, alpha, k) + solve_for(kernel, alpha, k) + solve_for(factor, alpha * length, k, lower=True)
    m.factor("algebra", total(x * (parts + matmul(matmul(transpose(factor, k), kernel, k), alpha, k)), k))

    def density(v):
        kernel = np.exp(-np.exp(v["length"]) * (X[:, None] - X) ** 2) + 0.1 * np.eye(4)
        factor = np.linalg.cholesky(kernel)
        parts = factor @ ALPHA + np.linalg.solve(kernel, ALPHA) + np.linalg.solve(factor, ALPHA * v["length"])
        return stats.norm.logpdf(v["length"]) + X @ (parts + factor.T @ kernel @ ALPHA)

    return density


PIECES = (shares, mixture, ordered, bounds, normals, algebra)


@cache
def assemble(*pieces):
    m = Model("vectors")
    row, k = m.plate("row", 2), m.plate("k")
    with k:
        alpha, x = m.data("alpha"), m.data("x")
    densities = [piece(m, row, k, alpha, x) for piece in pieces]
    return Problem(m, DATA | {"mixed": SIZE, "face": [3, 1]}), densities


def written(problem, point):
    evaluator = problem.evaluator.given({site.leaf: np.asarray(point[site.name]) for site in problem.spec.parameters})
    return {site.shown_name: evaluator(site.shown) for site in problem.spec.parameters}


def independent_entries(problem, point):
    values, found = written(problem, point), []
    for site in problem.spec.parameters:
        family, value = site.stands_for.family if site.stands_for else "", values[site.shown_name]
        found.append(np.ravel(value[BELOW] if "LKJ" in family else value[..., :-1] if family == "Dirichlet" else value))
    return np.concatenate(found)


def slopes(function, point, step):
    """By each coordinate in turn, to fourth order."""
    for name, x in point.items():
        for change in np.eye(x.size).reshape(x.size, *x.shape) * step:
            near, far = (
                function(point | {name: x + by * change}) - function(point | {name: x - by * change}) for by in (1, 2)
            )
            yield (8 * near - far) / (12 * step)


def point_for(problem, rng):
    return {site.name: np.asarray(rng.normal(0, 0.6, problem.shape_of(site.leaf))) for site in problem.spec.parameters}


def density_at(problem, point, backend):
    return log_density(problem, {name: x[None] for name, x in point.items()}, Settings(backend=backend))


@pytest.mark.parametrize("piece", PIECES)
def test_the_density_is_scipys_with_the_jacobian(piece):
    problem, (density,) = assemble(piece)
    point = point_for(problem, np.random.default_rng(1))
    log_jacobian = np.linalg.slogdet(list(slopes(lambda at: independent_entries(problem, at), point, 1e-3)))[1]
    found = density_at(problem, point, "exact")
    assert found.value[0] == pytest.approx(density(written(problem, point)) + log_jacobian, abs=1e-7)

    wanted = list(slopes(lambda at: density_at(problem, at, "exact").value[0], point, 1e-3))
    np.testing.assert_allclose(np.concatenate([found.gradient[name].ravel() for name in point]), wanted, 1e-6, 1e-7)

    evaluator = problem.evaluator.given({problem.spec[name]: x for name, x in point.items()})
    constrained = [site for site in problem.spec.parameters if site.stands_for]
    assert sum(evaluator(site.stands_for.log_jacobian).sum() for site in constrained) == pytest.approx(
        log_jacobian, abs=1e-7
    )
    for site in constrained:
        back = evaluator.given({site.stands_for.leaf: evaluator(site.shown)})(site.stands_for.inverse)
        np.testing.assert_allclose(back, point[site.name], atol=1e-9)


@pytest.mark.parametrize(
    "backend", ["numpyro", *(pytest.param(each, marks=pytest.mark.slow) for each in ("stan", "pymc"))]
)
def test_every_sampler_has_that_density(backend):
    problem, _ = assemble(*PIECES)
    point = point_for(problem, np.random.default_rng(2))
    found, wanted = density_at(problem, point, backend), density_at(problem, point, "exact")
    np.testing.assert_allclose(found.value, wanted.value, rtol=1e-10)
    for name in point:
        np.testing.assert_allclose(found.gradient[name], wanted.gradient[name], rtol=1e-8, atol=1e-9, err_msg=name)


def repeated(declare, members=4, rows=20_000, data=None):
    """Many independent draws of the variable x. The plate of repeats comes after that of its members."""
    m = Model()
    k, row = m.plate("k", members), m.plate("row", rows)
    with row:
        declare(m, k)
    m.sample("spare", STANDARD)
    truth, simulated = simulate(m, data or {})
    return np.moveaxis(truth["x"], -1, 0) if "x" in truth else simulated["x"]


def has_distribution(draws, distribution):
    return stats.kstest(draws, distribution.cdf).pvalue > 1e-4


@pytest.mark.parametrize("add", [Model.sample, Model.observe])
def test_simulated_shares(add):
    x = repeated(lambda m, k: add(m, "x", Dirichlet(concentration=0.05 + k.position, over=k)))
    np.testing.assert_allclose(x.sum(axis=1), 1)
    assert all(has_distribution(x[:, i], stats.beta(0.05 + i, 6.15 - i)) for i in range(4))


def test_a_sparse_dirichlet_of_many_categories_stays_finite():
    m = Model()
    k = m.plate("k")
    m.observe("counts", Multinomial(probs=m.sample("p", Dirichlet(concentration=0.05, over=k)), n=200, over=k))
    truth, data = simulate(m, {"k": 500})
    assert truth["p"].sum() == pytest.approx(1) and data["counts"].sum() == 200
    found = density_at(Problem(m, data), {"p_free": np.random.default_rng(0).normal(0, 300, 499)}, "exact")
    assert np.isfinite(found.value).all() and np.isfinite(found.gradient["p_free"]).all()


@pytest.mark.parametrize(
    ("base", "scipys"),
    [
        (STANDARD, stats.norm()),
        (Exponential(rate=1), stats.expon()),
        (STANDARD.at_most(1), stats.truncnorm(-np.inf, 1)),
        (Uniform(low=2, high=5), stats.uniform(2, 3)),
    ],
)
def test_simulated_order_statistics(base, scipys):
    x = repeated(lambda m, k: m.sample("x", Ordered(base, over=k)))
    assert all(has_distribution(scipys.cdf(x[:, i]), stats.beta(i + 1, 4 - i)) for i in range(4))


def test_unlike_members_are_simulated_given_their_order():
    x = repeated(lambda m, k: m.sample("x", Ordered(Normal(loc=-k.position, scale=1), over=k)), members=2)
    assert has_distribution(x[:, 1] - x[:, 0], stats.truncnorm(0.5**0.5, np.inf, loc=-1, scale=2**0.5))


def test_simulated_correlations():
    x = repeated(lambda m, k: m.sample("x", LKJ(concentration=1.5, over=k)))
    assert all(has_distribution(x[:, i, j], stats.beta(2.5, 2.5, -1, 2)) for i, j in zip(*BELOW, strict=True))


def test_simulated_normals_counts_and_bounds():
    def normal(m, k):
        covariance = 1 + minimum(k.position, k.twin.position)
        m.observe("x", MultivariateNormal(loc=k.position, covariance=covariance, over=k))

    x, places = repeated(normal), np.arange(4)
    white = np.linalg.solve(np.linalg.cholesky(1 + np.minimum.outer(places, places)), (x - places).T)
    assert has_distribution(white.ravel(), stats.norm()) and abs(np.cov(white) - np.eye(4)).max() < 0.04
    x = repeated(lambda m, k: m.observe("x", Multinomial(probs=k.position, n=12, over=k)))
    assert (x.sum(axis=1) == 12).all() and abs(x.mean(axis=0) - 2 * places).max() < 0.05
    x = repeated(lambda m, k: m.sample("x", Uniform(low=0, high=m.sample("top", Gamma(shape=2, rate=1)))))
    assert has_distribution(x, stats.expon())


def test_a_constrained_variable_is_fixed_by_its_own_values():
    problem = assemble(shares, normals)[0]
    fixed = {"p": SHARES[1], "R": 0.5 + 0.5 * np.eye(4)}
    truth = simulate(problem.spec, DATA, fixed=fixed).truth
    assert list(truth) == ["weight", "p", "q", "eta", "R", "L", "effect"]
    assert all(np.allclose(truth[name], value, rtol=1e-12) for name, value in fixed.items())
    for wrong in ({"p": 0.3}, {"R": np.ones((4, 4))}, {"L": fixed["R"]}):
        with pytest.raises(InputError, match="outside the support"):
            simulate(problem.spec, DATA, fixed=wrong)
    with pytest.raises(InputError, match="give its Multinomial an n"):
        simulate(problem.spec, {"alpha": ALPHA, "x": X})


def test_a_factor_cannot_be_simulated_and_is_in_the_fingerprint():
    def spec(weight):
        m = Model()
        x = m.sample("x", STANDARD)
        if weight:
            m.factor("tilt", weight * x)
        return m.build()

    assert len({fingerprint(spec(weight), ["x"]) for weight in (0, 1, 2)}) == 3
    assert infer(spec(2), {}, settings=Settings(backend="exact")).mean("x") == pytest.approx(2)
    with pytest.raises(UnsupportedError, match="its factor tilt"):
        simulate(spec(1), {})


def test_bounds_that_move_on_the_exact_backend():
    m = Model()
    a = m.sample("a", Uniform(low=0, high=1))
    m.sample("b", Flat().between(0, 1 - a))  # uniform on the triangle
    posterior = infer(m, {}, settings=Settings(backend="exact"))
    assert posterior.names == ["a", "b"]
    np.testing.assert_allclose([posterior.mean("a"), posterior.mean("b")], 1 / 3, rtol=1e-6)


@cache
def fitted():
    m = Model("known")
    k = m.plate("k")
    m.observe("counts", Multinomial(probs=m.sample("p", Dirichlet(concentration=0.5, over=k)), over=k))
    m.sample("R", LKJ(concentration=2, over=k))
    m.sample("cuts", Ordered(Uniform(low=0, high=1), over=k))
    return solve(Problem(m, {"k": list("abc"), "counts": [4, 0, 9]}), Settings(backend="numpyro", chains=2, jobs=1))


@pytest.mark.ci
def test_results_show_the_variables_as_they_were_written():
    posterior = fitted()
    summary = posterior.summary()
    assert list(summary["quantity"][[0, 4, 14]]) == ["p[a]", "R[a,b]", "cuts[c]"] and len(summary["mean"]) == 15
    wanted = np.concatenate([np.array([4.5, 0.5, 9.5]) / 14.5, np.eye(3).ravel(), [0.25, 0.5, 0.75]])
    assert (abs(summary["mean"] - wanted) <= 4 * np.nan_to_num(summary["mcse"])).all()
    assert posterior.to_datatree().posterior["R"].dims == ("chain", "draw", "k", "k_twin")
    nodes = graph(assemble(shares)[0].spec)
    assert [(node.name, node.caption, node.parents) for node in nodes if node.name == "p"] == [
        ("p", "Dirichlet", ("alpha",))
    ]
    assert not any("free" in name for node in nodes for name in (node.name, *node.parents))


@pytest.mark.ci
def test_draws_from_elsewhere_are_judged_by_the_written_variables():
    problem, rng, shape = fitted().problem, np.random.default_rng(0), (4, 4000)
    # By rejection: uniform correlations that are positive definite, in proportion to their determinant.
    matrices = np.triu(rng.uniform(-1, 1, (100_000, 3, 3)), 1)
    matrices += matrices.swapaxes(1, 2) + np.eye(3)
    matrices = matrices[rng.random(len(matrices)) < np.linalg.det(matrices)][:16_000].reshape(*shape, 3, 3)
    draws = {"p": rng.dirichlet([4.5, 0.5, 9.5], shape), "R": matrices, "cuts": np.sort(rng.random((*shape, 3)))}
    settings = Settings(backend="numpyro", jobs=1)
    assert against(problem, {name: x.round(4) for name, x in draws.items()}, settings).verdict == "agree"
    assert against(problem, draws | {"p": rng.dirichlet([5, 1, 10], shape)}, settings).verdict == "disagree"
    for wrong in ({"p": 2 * draws["p"]}, {"cuts": draws["cuts"][..., ::-1]}):
        with pytest.raises(InputError, match="breaks the constraint"):
            against(problem, draws | wrong, settings)
