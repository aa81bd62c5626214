"""Every backend's own log density and gradient, against SciPy and central differences."""

from functools import cache

import numpy as np
import pytest
from scipy.special import expit

from crossbayes import Settings, log_density, solve
from tests.language.pieces import GROUPS, PIECES, assemble


def on_the_real_line(problem, sites, oracle, point):
    values, log_jacobian = {}, 0
    for site in sites:
        low, high = (problem.evaluator.aligned(end, site.plates) for end in site.scalar.support)
        x = point[site.name]
        if np.isfinite(high).all() and np.isinf(low).all():
            values[site.name], slope = high - np.exp(x), np.exp(x)
        elif np.isfinite(high).all():
            values[site.name], slope = low + (high - low) * expit(x), (high - low) * expit(x) * expit(-x)
        else:
            values[site.name], slope = (low + np.exp(x), np.exp(x)) if np.isfinite(low).all() else (x, 1)
        log_jacobian += np.log(slope).sum()
    return oracle(values) + log_jacobian


@cache
def expected(name):
    """Two points of one piece, with the log density and gradient at each."""
    problem, ((sites, oracle),) = assemble(name)
    rng = np.random.default_rng(0)
    points = {site.name: rng.normal(0, 0.8, (2, *problem.shape_of(site.leaf))) for site in sites}

    def at(row, changes):
        return on_the_real_line(problem, sites, oracle, {key: x[row] for key, x in (points | changes).items()})

    gradient = {key: np.empty(x.shape) for key, x in points.items()}
    for key, x in points.items():
        for place in np.ndindex(x.shape):
            step = np.zeros(x.shape)
            step[place] = 1e-5
            gradient[key][place] = (at(place[0], {key: x + step}) - at(place[0], {key: x - step})) / 2e-5
    return points, np.array([at(0, {}), at(1, {})]), gradient


def check(names, backend, discrete="marginalise"):
    points, values, gradients = zip(*map(expected, names), strict=True)
    points = {key: x for each in points for key, x in each.items()}
    found = log_density(assemble(*names)[0], points, Settings(backend=backend, discrete=discrete))
    for key, slope in (item for each in gradients for item in each.items()):
        np.testing.assert_allclose(found.gradient[key], slope, rtol=1e-6, atol=1e-7, err_msg=key)
    np.testing.assert_allclose(found.value, sum(values), rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("name", PIECES)
def test_exact(name):
    check([name], "exact")


def cases():
    newer = ("more", "functions", "limits")
    for backend in ("numpyro", "stan", "pymc"):
        for group in GROUPS:
            for discrete in ("marginalise", "enumerate")[: 1 + (group in ("latents", "switches"))]:
                is_large = group in ("latents", "cut", "cut_counts") or (group in newer and backend != "numpyro")
                is_large |= discrete == "enumerate" and backend != "numpyro"  # a seeded few, below, are in CI
                quick = not is_large and group not in newer and (backend == "numpyro" or group == "families")
                quick &= backend != "pymc"
                longer = pytest.mark.slow if is_large else pytest.mark.ci
                yield pytest.param(group, backend, discrete, marks=() if quick else longer)


@pytest.mark.parametrize(("group", "backend", "discrete"), list(cases()))
def test_samplers(group, backend, discrete):
    check(GROUPS[group], backend, discrete)


@pytest.mark.ci
@pytest.mark.parametrize("discrete", ["marginalise", "enumerate"])
@pytest.mark.parametrize("backend", ["numpyro", "stan", "pymc"])
def test_a_seeded_few_of_the_latent_families(backend, discrete):
    rng = np.random.default_rng(list(f"{backend} {discrete}".encode()))
    check(rng.choice(sorted(GROUPS["latents"]), 3, replace=False).tolist(), backend, discrete)


@pytest.mark.slow
@pytest.mark.parametrize("discrete", ["marginalise", "enumerate"])
@pytest.mark.parametrize("backend", ["numpyro", "pymc"])
def test_variables_whose_priors_have_moved_into_a_sum_can_be_sampled(backend, discrete):
    posterior = solve(assemble("switched_prior")[0], Settings(backend=backend, discrete=discrete, jobs=1))
    for name, prior_mean in {"wide": 0.3, "speed": 2.3 / 3, "chance": 0.7 / 2 + 0.3 * 2 / 7}.items():
        assert (np.abs(posterior.mean(name) - prior_mean) < 4 * posterior.mcse(name)).all()
