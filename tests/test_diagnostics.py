import arviz as az
import numpy as np
import pytest
from scipy.signal import lfilter

from crossbayes.results import diagnostics
from crossbayes.results.diagnostics import Diagnostics


def chains(count, length, memory, seed=0):
    return lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=(count, length)))


CASES = {
    "independent": chains(4, 1000, 0),
    "sticky": chains(4, 1000, 0.97),
    "antithetic": chains(2, 500, -0.8),
    "odd length": chains(3, 101, 0.5),
    "short": chains(2, 9, 0.3),
    "ties": np.round(chains(4, 400, 0.6)),
    "skewed": np.exp(2 * chains(4, 400, 0.4)),
    "apart": chains(4, 300, 0.2) + np.arange(4)[:, None],
    "one chain": chains(1, 1000, 0.5),
}


def from_arviz(function, draws, **options):
    return float(function(az.convert_to_dataset({"x": draws}), **options)["x"])


@pytest.mark.parametrize("name", CASES)
def test_equal_to_arviz(name):
    draws = CASES[name]
    assert diagnostics.ess_bulk(draws) == pytest.approx(from_arviz(az.ess, draws, method="bulk"), rel=1e-9)
    tail = from_arviz(az.ess, draws, method="tail", prob=(0.05, 0.95))
    assert diagnostics.ess_tail(draws) == pytest.approx(tail, rel=1e-9)
    assert diagnostics.mcse_mean(draws) == pytest.approx(from_arviz(az.mcse, draws, method="mean"), rel=1e-9)
    if len(draws) > 1:
        assert diagnostics.rhat(draws) == pytest.approx(from_arviz(az.rhat, draws), rel=1e-9)


def test_one_chain_is_split():
    assert diagnostics.rhat(CASES["one chain"]) < 1.02
    assert diagnostics.rhat(CASES["one chain"] + np.linspace(0, 3, 1000)) > 1.1


def test_a_batch_gives_what_its_members_give():
    batch = np.stack([CASES["independent"], CASES["sticky"], np.full((4, 1000), np.nan)])
    for measure in (diagnostics.ess_bulk, diagnostics.ess_tail, diagnostics.rhat, diagnostics.mcse_mean):
        np.testing.assert_allclose(measure(batch), [measure(batch[0]), measure(batch[1]), np.nan])


def test_flags():
    ess, rhat = np.array([50, 49, 400, 400, 1000]), np.array([1.05, 1.0, 1.06, 1.0, np.nan])
    flags = Diagnostics(ess, rhat, np.array([10, 0, 11, 11, 0]), 1000).flags
    assert list(flags) == ["", "ess", "rhat divergences", "divergences", "rhat"]


def test_several_chains_have_stricter_limits_and_their_tails_count():
    ess, tail, rhat = np.array([[400, 399, 900, 900], [400, 900, 399, 900], [1.01, 1, 1, 1.011]])
    assert list(Diagnostics(ess, rhat, np.zeros(4), 4000, 4, tail).flags) == ["", "ess", "ess", "rhat"]
