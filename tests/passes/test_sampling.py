"""Fits that go through the passes, against answers that do not."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from crossbayes import Problem, Settings, solve
from crossbayes.errors import InputError
from crossbayes.inference.reshaping import Reshaping
from crossbayes.language import HalfNormal, Model, Normal
from tests.passes.ordinary import CASES

DRAWS = 40_000


def drawn_again(problem, **fixed):
    reshaping = Reshaping(problem, Settings(draws=DRAWS, without=["centre", "rotate"]))
    return reshaping.restored(problem.evaluator, {name: np.full(DRAWS, x) for name, x in fixed.items()}, 0)


def assert_moments(draws, mean, variance):
    assert (abs(draws.mean(0) - mean) < 5 * np.sqrt(variance / DRAWS)).all()
    np.testing.assert_allclose(draws.var(0), variance, rtol=0.1)


def test_normal_effects_are_drawn_from_their_joint_conditional():
    problem = CASES["varying_slopes"][0]()
    draws, data = drawn_again(problem, mu=0.3, c=-0.5, s=0.8, t=1.5, u=0.7), problem.data
    for group, level in enumerate(data["level"]):
        own = (data["g"] == group) & ~np.isnan(data["y"])
        x, y = data["x"][own], data["y"][own]
        design, prior = np.c_[np.ones(len(x)), 0.7 * x], np.diag([1.5**-2, 1])
        covariance = np.linalg.inv(prior + design.T @ design / 0.8**2)
        mean = covariance @ (prior @ [0.3 - 0.5 * level, 0] + design.T @ (y + 0.5 * x) / 0.8**2)
        for weights in np.array([[1, 0], [0, 1], [1, 1]]):
            combined = weights[0] * draws["a"][:, group] + weights[1] * draws["b"][:, group]
            assert_moments(combined, weights @ mean, weights @ covariance @ weights)


def test_shares_are_drawn_from_their_conditional():
    problem = CASES["dirichlet_multinomial"][0]()
    (site,), data = (x for x in problem.spec.parameters if x.stands_for), problem.data
    free = drawn_again(problem, a=0.6)[site.name]
    shares = np.array([problem.evaluator.given({site.leaf: each})(site.shown) for each in free[:4000]])
    counts = np.array(data["counts"], float)
    np.add.at(counts, (data["g"], data["y"]), 1)
    for group, row in enumerate(counts):
        wanted = stats.dirichlet(0.6 + 0.5 * np.arange(4) + row)
        assert (abs(shares[..., group].mean(0) - wanted.mean()) < 5 * np.sqrt(wanted.var() / 4000)).all()


def product(seen):
    m = Model("product")
    a, b = m.sample("a", Normal(loc=0, scale=3)), m.sample("b", HalfNormal(scale=1))
    m.observe("y", Normal(loc=a * a + seen * a, scale=0.1))
    m.observe("z", Normal(loc=a * seen + b, scale=0.3))
    return Problem(m, {"y": 4, "z": 1})


@pytest.mark.parametrize(("seen", "choices"), [(0, 2), (2, 1)])
def test_a_second_mode_is_not_hidden_from_the_chains(seen, choices):
    """Modes of like height are shared out. Beside a lower one, chains start where they would have."""
    problem = product(seen)
    reshaping = Reshaping(problem, Settings(chains=12))
    origin = {site.leaf: np.zeros(2) for site in reshaping.spec.parameters}
    centres = [each.given(origin)(reshaping.spec.reports["a"]) for each in reshaping.inputs(problem.evaluator, 0)]
    np.testing.assert_allclose(sorted(centres), [-2, 2] if choices == 2 else [0], atol=0.05)


def test_an_unknown_pass_is_refused():
    assert Settings(without="rotate, integrate").without == ("integrate", "rotate")
    with pytest.raises(InputError, match="no pass 'rotation'; choose from all, "):
        Settings(without=["rotation"])


def test_a_grid_gives_each_fit_its_own_coordinates():
    m = Model("line")
    a, b = (m.sample(name, Normal(loc=0, scale=m.data(f"scale_{name}"))) for name in "ab")
    with m.plate("row") as row:
        m.observe("y", Normal(loc=a + b * (1000 + row.position), scale=1))
    problem = Problem(m, {"y": np.sin(np.arange(50)), "scale_b": 1}, {"scale_a": [0.01, 100]})
    settings = Settings(backend="numpyro", jobs=1)
    sampled, exact = solve(problem, settings), solve(problem, Settings(backend="exact"))
    assert (abs(sampled.mean("a") - exact.mean("a")) < 5 * sampled.mcse("a")).all()
    assert (sampled.ess("a") > 2000).all()


@pytest.mark.ci
@pytest.mark.parametrize("name", ["gamma_poisson", "many_effects"])
def test_the_posterior_is_that_of_the_spec_as_written(name):
    problem = CASES[name][0]()
    settings = Settings(backend="numpyro", jobs=1, target_accept=0.95, draws=2000)
    passed = solve(problem, settings, warn=False)
    written = solve(problem, replace(settings, without="all"), warn=False)
    for site in problem.spec.parameters:
        for question in (site.leaf, site.leaf**2):
            error = np.hypot(passed.mcse(question), written.mcse(question))
            assert (abs(passed.mean(question) - written.mean(question)) < 5 * error).all()
