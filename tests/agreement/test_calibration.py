"""Simulation-based calibration, and its bands."""

from itertools import product

import numpy as np
import pytest

from crossbayes import Problem, Settings
from crossbayes import language as cb
from crossbayes.agreement import calibrate, select_targets
from crossbayes.agreement.bands import Bands
from crossbayes.errors import InputError
from crossbayes.models.bags.agreement import bag_probe, paper_workload
from tests.agreement import faults

TEMPLATE = bag_probe("", [[6, 6], [8]], 0.05, 4, 2).problem


def test_p_values_and_bands_against_every_possible_outcome():
    bands = Bands(5, 4)
    outcomes = np.array(list(product(range(4), repeat=5)))
    p_values, ecdfs = (np.array([function(ranks) for ranks in outcomes]) for function in (bands.p_value, bands.ecdf))
    for p in np.unique(p_values):
        assert (p_values <= p * (1 + 1e-9)).mean() == pytest.approx(p)
    for level in (0.01, 0.05, 0.3):
        low, high = bands.limits(level)
        np.testing.assert_array_equal(((ecdfs < low) | (ecdfs > high)).any(axis=1), p_values < level)


def test_the_band_holds_its_share_of_uniform_ranks():
    bands, rng = Bands(1000, 50), np.random.default_rng(0)
    low, high = bands.limits(0.05)
    ecdfs = rng.multinomial(1000, np.full(50, 0.02), 20_000).cumsum(axis=1)[:, :-1]
    assert ((ecdfs < low) | (ecdfs > high)).any(axis=1).mean() == pytest.approx(0.05, abs=0.006)


def test_ties_are_broken_at_random():
    """Nearly every draw of z equals the truth."""
    m = cb.Model()
    z = m.sample("z", cb.Bernoulli(p=0.1))
    m.observe("y", cb.Normal(loc=8 * z, scale=m.sample("s", cb.Gamma(shape=20, rate=20))))
    calibration = calibrate(Problem(m.build(), {"y": 0}), Settings(jobs=1), simulations=200)
    assert list(calibration.ranks) == ["z", "s", "log-likelihood"]
    assert calibration.judgement.verdict == "agree"


def test_the_log_likelihood_exposes_a_backend_that_returns_the_prior():
    class IgnoresTheData(faults.Fault):
        def draws(self, alpha, k):
            rng = np.random.default_rng(int(alpha[0, 0] * 1e9))
            return rng.gamma(4, 1 / 2, alpha.shape), rng.binomial(100, 0.15, k.shape)

    with IgnoresTheData().planted():
        template = bag_probe("", [[30]] * 3, 0.15, 4, 2).problem
        calibration = calibrate(template, Settings(backend="numpyro", jobs=1), simulations=100)
    assert (calibration.judgement.verdict, calibration.judgement.quantity) == ("disagree", "log-likelihood ranks")
    assert calibration.bands.p_value(calibration.ranks["alpha"]) > 0.001


def test_chains_that_barely_move_are_inconclusive():
    class Sluggish(faults.Fault):
        def draws(self, alpha, k):
            return np.repeat(alpha[:, :10], 100, axis=1), k

    with Sluggish().planted():
        judgement = calibrate(TEMPLATE, Settings(backend="numpyro", jobs=1), simulations=20).judgement
    assert judgement.verdict == "inconclusive"


def test_ranks_depend_on_the_seed_alone():
    from distributed import LocalCluster

    def ranks(scheduler=None, **settings):
        found = calibrate(TEMPLATE, Settings(**settings), simulations=22, scheduler=scheduler).ranks
        return {name: each.tolist() for name, each in found.items()}

    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert ranks(jobs=1) == ranks(jobs=2) == ranks(cluster.scheduler_address) != ranks(seed=1)


def test_too_few_simulations_are_refused():
    with pytest.raises(InputError, match="20 to 100,000 simulations"):
        calibrate(TEMPLATE, Settings(), simulations=3)


@pytest.mark.slow
@pytest.mark.parametrize("target", select_targets(), ids=str)
def test_every_sampler_is_calibrated(target):
    settings = target.configure(Settings())
    judgement = calibrate(paper_workload().template, settings, simulations=1000, level=0.01 / 6).judgement
    assert judgement.verdict == "agree", judgement
