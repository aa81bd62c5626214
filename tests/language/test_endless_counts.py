"""A latent count with no upper limit. Thinning a Poisson gives a Poisson, which is the oracle."""

import numpy as np
import pytest
from scipy import stats

from crossbayes import Problem, Settings, emit, infer
from crossbayes.agreement import agree, calibrate
from crossbayes.agreement.workload import Target
from crossbayes.errors import UnsupportedError
from crossbayes.fitting import with_cutoffs
from crossbayes.language import Binomial, Gamma, HalfCauchy, Model, Poisson

CAUGHT = np.array([3, 0, 7, 4, 2, 5])


def thinned(chance, prior=None):
    m = Model()
    density = m.sample("density", prior or Gamma(shape=2, rate=0.01))
    with m.plate("site"):
        m.observe("caught", Binomial(n=m.sample("present", Poisson(rate=density)), p=chance))
    return m


@pytest.mark.parametrize("chance", [0.6, 0.15], ids=["the first cut serves", "it must move"])
def test_the_cut_leaves_the_posterior_as_it_is(chance):
    posterior = infer(thinned(chance), {"caught": CAUGHT}, Settings(backend="exact"))
    density = stats.gamma(2 + CAUGHT.sum(), scale=1 / (0.01 + chance * len(CAUGHT)))
    assert (posterior.mean("density"), posterior.sd("density")) == pytest.approx((density.mean(), density.std()), 1e-7)
    np.testing.assert_allclose(posterior.mean("present"), CAUGHT + (1 - chance) * density.mean(), rtol=1e-7)


def test_a_sampler_and_the_harness_get_the_cut_too():
    problem = Problem(thinned(0.15), {"caught": CAUGHT})
    assert agree(problem, Settings(), targets=[Target("numpyro", "marginalise")], simulations=0).verdict == "agree"
    assert '"present_values": [0.0, 1.0' in emit(problem, Settings(backend="stan")).data


@pytest.mark.ci
def test_calibration_cuts_each_simulation_where_its_own_data_allow():
    """The template's cut of 48 is far too low for most of what this prior makes."""
    template = with_cutoffs(Problem(thinned(0.6, Gamma(shape=8, rate=0.15)), {"caught": [1, 0]}))
    calibration = calibrate(template, Settings(backend="exact", jobs=1), simulations=40)
    assert calibration.judgement.verdict == "agree" and len(calibration.ranks["first present"]) == 40


def test_a_tail_that_never_stops_mattering_is_refused(monkeypatch):
    monkeypatch.setattr("crossbayes.results.cutoffs.MAX_TERMS", 1000)
    with pytest.raises(UnsupportedError, match=r"present has no upper limit, and its tail still matters at 144"):
        infer(thinned(1e-9, HalfCauchy(scale=50)), {"caught": 0 * CAUGHT}, Settings(backend="exact"))
