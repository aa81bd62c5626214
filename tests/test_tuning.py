"""The settings of NUTS mean the same on each sampler."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import crossbayes as cb
from crossbayes.errors import InputError
from crossbayes.language import HalfNormal, Model, Normal

SAMPLERS = ["numpyro", *(pytest.param(name, marks=pytest.mark.ci) for name in ("stan", "pymc"))]
WIDTH = 0.02


@pytest.fixture(scope="module")
def ridge():
    """`a` and `b` are tightly correlated, and each member of `c` has a mode at 3 and at -3 that no chain leaves."""
    m = Model("ridge")
    a = m.sample("a", Normal(loc=0, scale=1))
    m.sample("b", Normal(loc=a, scale=WIDTH))
    m.sample("s", HalfNormal(scale=1))
    with m.plate("row"), m.plate("column"):
        c = m.sample("c", Normal(loc=0, scale=5))
        m.observe("y", Normal(loc=c * c, scale=0.2))
    return cb.Problem(m, {"y": np.full((2, 3), 9.0)})


SIGNS = np.array([[1, -1, -1], [1, 1, -1]])


def fit(problem, backend, **changes):
    settings = cb.Settings(backend=backend, chains=2, warmup=500, draws=300, jobs=1, start={"c": 3 * SIGNS, "s": 0.5})
    return cb.solve(problem, replace(settings, **{"metric": "diagonal"} | changes), warn=False)


@pytest.mark.parametrize("backend", SAMPLERS)
def test_chains_start_where_they_are_told_and_report_their_state(ridge, backend):
    posterior = fit(ridge, backend)
    a, b, s, c = map(posterior.draws, "absc")
    assert (np.sign(c) == SIGNS).all()
    density = stats.norm.logpdf(a) + stats.norm.logpdf(b, a, WIDTH) + stats.halfnorm.logpdf(s) + np.log(s)
    density += (stats.norm.logpdf(c, 0, 5) + stats.norm.logpdf(9, c * c, 0.2)).sum(axis=(2, 3))
    found = posterior.sampler_statistics
    np.testing.assert_allclose(found["lp"], density, atol=1e-8)
    kinetic = found["energy"] + found["lp"]  # half a chi-square on 9 degrees of freedom
    assert kinetic.var(axis=1).mean() == pytest.approx(4.5, abs=1.2)
    if backend != "pymc":  # nutpie 0.16.11 adds the log determinant of the chain's metric
        assert kinetic.min() > 0 and kinetic.mean() == pytest.approx(4.5, abs=0.5)


@pytest.mark.ci
@pytest.mark.parametrize("backend", ["numpyro", "stan", "pymc"])
def test_each_setting_has_its_effect(ridge, backend):
    usual = fit(ridge, backend)
    assert fit(ridge, backend, metric="dense").steps.mean() < usual.steps.mean() / 3
    careful = fit(ridge, backend, target_accept=0.99, max_tree_depth=3)
    found = careful.sampler_statistics
    assert found["acceptance_rate"].mean() > 0.97 > usual.sampler_statistics["acceptance_rate"].mean()
    assert (careful.steps.max(), found["tree_depth"].max()) == (7, 3)
    assert "raise max_tree_depth from 3" in careful.warnings[0]


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({"y": 1}, "cannot start 'y'; the continuous parameters are a, b, s, c"),
        ({"c": [1, 2, 3]}, r"c has shape \(2, 3\)"),
        ({"s": 0}, "the start of s must be inside its range"),
        ({"s": -1}, "the start of s must be inside its range"),
        ({"a": "high"}, "the start of a must be a number"),
        ({"a": 1e200}, "no density at the start given for a"),
    ],
)
def test_a_bad_start_is_named(ridge, start, message):
    with pytest.raises(InputError, match=message):
        fit(ridge, "numpyro", start=start)
