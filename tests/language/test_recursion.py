"""Recursion and Markov chains, on every backend, against plain loops and sums over every path."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

from crossbayes import Problem, Settings, emit, log_density, simulate
from crossbayes import math as cm
from crossbayes.agreement.precise import PreciseDensity
from crossbayes.errors import SpecError, UnsupportedError
from crossbayes.language import Bernoulli, Categorical, MarkovChain, Model, Normal, Poisson
from crossbayes.results.draws import SampledPosterior
from crossbayes.sweeps.fingerprint import fingerprint
from tests.language import sequences
from tests.language.test_densities import on_the_real_line


@cache
def case(name):
    """The problem, two points, and the log density and gradient at each."""
    m, data, rng = Model(name), {}, np.random.default_rng(0)
    oracle = sequences.PIECES[name](m, data)
    problem = Problem(m, data)
    sites = problem.spec.parameters
    points = {site.name: rng.normal(0, 0.8, (2, *problem.shape_of(site.leaf))) for site in sites}

    def at(row, changes):
        return on_the_real_line(problem, sites, oracle, {key: x[row] for key, x in (points | changes).items()})

    gradient = {key: np.empty(x.shape) for key, x in points.items()}
    for key, x in points.items():
        for place, step in zip(np.ndindex(x.shape), 1e-5 * np.eye(x.size).reshape(-1, *x.shape), strict=True):
            gradient[key][place] = (at(place[0], {key: x + step}) - at(place[0], {key: x - step})) / 2e-5
    return problem, points, [at(0, {}), at(1, {})], gradient


def on_each_backend():
    in_ci = {"stan": ("garch", "q_learning", "hidden_markov"), "pymc": ("garch",)}
    for name in sequences.PIECES:
        yield from ((backend, name) for backend in ("exact", "reference", "numpyro"))
        for backend, names in in_ci.items():
            yield pytest.param(backend, name, marks=pytest.mark.ci if name in names else pytest.mark.slow)


@pytest.mark.parametrize(("backend", "name"), list(on_each_backend()))
def test_the_density_is_that_of_a_loop(backend, name):
    problem, points, values, gradient = case(name)
    if backend == "reference":
        found = PreciseDensity(problem).bounded(points).density
    else:
        found = log_density(problem, points, Settings(backend=backend))
    np.testing.assert_allclose(found.value, values, rtol=1e-11)
    for key, slope in gradient.items():
        np.testing.assert_allclose(found.gradient[key], slope, rtol=1e-6, atol=1e-7, err_msg=key)


@pytest.mark.parametrize(
    ("backend", "name"),
    [
        ("numpyro", "hidden_markov"),
        pytest.param("numpyro", "survival", marks=pytest.mark.ci),
        *(pytest.param(backend, "hidden_markov", marks=pytest.mark.slow) for backend in ("stan", "pymc")),
    ],
)
def test_enumerate_leaves_chains_and_tied_variables_to_the_compiler(backend, name):
    problem, points, values, gradient = case(name)
    found = log_density(problem, points, Settings(backend=backend, discrete="enumerate"))
    np.testing.assert_allclose(found.value, values, rtol=1e-11)
    for key, slope in gradient.items():
        np.testing.assert_allclose(found.gradient[key], slope, rtol=1e-6, atol=1e-7, err_msg=key)


def test_a_chain_comes_back_as_whole_paths_given_the_data():
    posterior = SampledPosterior(case("hidden_markov")[0], Settings(), {"step_size": np.full((1, 20_000), 1.1)})
    paths, logs = sequences.hidden_paths(1.1)
    chances = special.softmax(logs)
    np.testing.assert_allclose(posterior.mean("regime"), chances @ paths, rtol=1e-10)
    np.testing.assert_allclose(posterior.pmf("regime").probabilities[:, 1], chances @ (paths == 1), atol=1e-12)
    seen = np.bincount(np.ravel_multi_index(posterior.draws("regime")[0].T.astype(int), [3] * 6), minlength=3**6)
    assert not seen[chances == 0].any()
    common = chances > 5e-4
    pooled = [np.append(x[common], x[~common].sum()) for x in (seen, 20_000 * chances)]
    assert stats.chisquare(*pooled).pvalue > 1e-3


def test_a_simulated_chain_makes_its_moves_and_starts_afresh():
    problem, fresh = case("hidden_markov")[0], np.arange(30_000) % 10 == 0
    path = simulate(problem.spec, {"allowed": sequences.MOVES, "fresh": fresh}, 1).truth["regime"].astype(int)
    moves = np.zeros((3, 3))
    np.add.at(moves, (path[:-1][~fresh[1:]], path[1:][~fresh[1:]]), 1)
    np.testing.assert_allclose(moves / moves.sum(axis=1, keepdims=True), sequences.MOVES, atol=0.02)
    assert not moves[sequences.MOVES == 0].any() and set(path[fresh]) == {0, 1}


def smoothing(weight=0.5):
    m = Model()
    with m.plate("step") as step:
        level = cm.recur(step, m.sample("shock", Normal(loc=0, scale=1))[0], lambda level: weight * level + 1)
        m.observe("y", Normal(loc=level, scale=1))
    return m.build()


@pytest.mark.parametrize("backend", ["numpyro", "stan", "pymc"])
def test_the_program_does_not_grow_with_the_length(backend):
    short, long = (emit(Problem(smoothing(), {"y": np.zeros(n)}), Settings(backend=backend)) for n in (20, 20_000))
    assert short.source == long.source


def test_a_journal_tells_two_steps_apart():
    first, same, other = (fingerprint(smoothing(weight), []) for weight in (0.5, 0.5, 0.6))
    assert first == same != other


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda t, x: cm.recur(t, x, lambda v: v), "initial state cannot vary along t"),
        (lambda t, x: cm.recur(t, 0, lambda v: cm.total(v, t)), "sees one member of t"),
        (lambda t, x: cm.recur(t, (0, 1), lambda v, w: v), "must give as many"),
        (lambda t, x: MarkovChain(along=t, first=Poisson(rate=1), then=lambda z: Poisson(rate=1)), "finite number"),
        (lambda t, x: MarkovChain(along=t, first=Bernoulli(p=0.5), then=lambda z: Normal(loc=z, scale=1)), "use recur"),
        (
            lambda t, x: MarkovChain(along=t, first=Bernoulli(p=0.5), then=lambda z: Categorical(probs=[1] * 3)),
            "0 to 2",
        ),
    ],
)
def test_a_faulty_recursion_is_refused(declare, message):
    m = Model()
    with m.plate("t") as t, pytest.raises(SpecError, match=message):
        m.sample("z", declare(t, m.data("x")))


def test_states_that_a_recursion_ties_together_are_refused():
    m = Model()
    with m.plate("t") as t:
        jump = m.sample("jump", Bernoulli(p=cm.sigmoid(m.sample("a", Normal(loc=0, scale=1)))))
        m.observe("y", Normal(loc=cm.recur(t, 0, lambda level: level + jump), scale=1))
    with pytest.raises(UnsupportedError, match="cannot sum out jump"):
        emit(Problem(m, {"y": [0, 1, 1]}), Settings(backend="stan"))
