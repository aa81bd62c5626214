"""Each spec of the corpus is the published model."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest

from crossbayes import Problem, Settings
from crossbayes.agreement import Probe
from crossbayes.agreement.joint import JointDensity
from crossbayes.agreement.parity import Expected
from crossbayes.ir.expr import by_draw
from crossbayes.ir.transforms import constrain
from crossbayes.models.corpus import ENTRIES, FAMILIES, PosteriorDatabase, markov, problem_of
from crossbayes.results.draws import SampledPosterior
from tests.corpus import oracles

POINTS = 4


def random_points(problem):
    rng, values = np.random.default_rng(0), {}
    for site in problem.spec.parameters:
        free = {by_draw(site.leaf): rng.uniform(-1, 1, (POINTS, *problem.shape_of(site.leaf)))}
        values[site.name] = problem.evaluator.given(free)(constrain(site, by_draw(site.leaf))[0])[None]
    return SampledPosterior(problem, Settings(), values)


def log_density(points):
    """Of the variables as they are written, after every pass of the compiler."""
    members = {name: x.reshape(POINTS, -1).T[:, None] for name, x in points.values.items()}
    constrained = [site.stands_for for site in points.problem.spec.parameters if site.stands_for]
    jacobian = sum(points.draws(each.log_jacobian).reshape(POINTS, -1).sum(axis=1) for each in constrained)
    return JointDensity(points.problem)(members)[0] - jacobian


@pytest.mark.parametrize("name", ENTRIES)
def test_the_density_is_the_published_one_up_to_a_constant(name, posteriordb):
    database = PosteriorDatabase(posteriordb)
    points = random_points(problem_of(ENTRIES[name], database))
    draws = {site.shown_name: points.draws(site.shown_name)[0] for site in points.problem.spec.parameters}
    oracle, data = getattr(oracles, name.partition("-")[2]), SimpleNamespace(**database.data(name))
    expected = np.array([oracle(data, SimpleNamespace(**{k: x[i] for k, x in draws.items()})) for i in range(POINTS)])
    assert np.ptp(log_density(points) - expected) < 1e-11 * abs(expected).max()


def test_every_posterior_is_there_with_its_family_parameters_and_reference(posteriordb):
    database = PosteriorDatabase(posteriordb)
    with (posteriordb / "corpus.csv").open() as lines:
        rows = list(csv.DictReader(lines))
    assert {row["posterior"] for row in rows} == set(ENTRIES)
    for row in rows:
        entry = ENTRIES[row["posterior"]]
        problem = problem_of(entry, database)
        assert entry in FAMILIES[row["family"]]
        assert sum(np.prod(problem.shape_of(site.leaf)) for site in problem.spec.parameters) == int(row["parameters"])
        assert (database.reference_draws(entry.name) is not None) == (row["reference_draws"] == "yes")


def test_the_density_of_a_markov_chain_is_not_lost_to_rounding():
    """Its first step compares -1e30 + log p with -1e30, which 50 bits cannot decide."""
    problem = Problem(markov.two_levels(), {"y": [3.1, 2.5, 9.8, 10.4, 3.3]})
    assert Expected(Probe("", problem)).telling.all()
