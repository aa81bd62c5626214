from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest import mock

import mpmath
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.special import digamma

import crossbayes as cb
from crossbayes.backends.pymc import callbacks, operations
from crossbayes.language import Exponential, Gamma, Model, Normal
from tests.bags import bag_problem

pytestmark = pytest.mark.xdist_group("pymc")
SETTINGS = cb.Settings(backend="pymc", chains=1, jobs=1)


def test_the_native_model_is_a_pymc_model():
    model = cb.native(bag_problem(), SETTINGS)
    assert isinstance(model, pm.Model)
    wanted = cb.log_density(bag_problem(), {"alpha": [0.3]}, cb.Settings()).value[0]
    assert model.compile_logp(mode="FAST_COMPILE")({"alpha_log__": 0.3}) == pytest.approx(wanted, rel=1e-12)


def first_run():
    return cb.solve(bag_problem(rate=40), SETTINGS).draws("alpha")


def second_run():
    with mock.patch.object(callbacks, "Graphs", side_effect=AssertionError("built the model again")):
        assert cb.solve(bag_problem([[9, 3], [17, 1], [2, 2, 2]], shape=1.5), SETTINGS).diagnostics.flags == ""
        return first_run()


def test_a_second_process_compiles_nothing_and_gives_the_same_draws(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSBAYES_CACHE", str(tmp_path))
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        np.testing.assert_array_equal(pool.submit(first_run).result(), pool.submit(second_run).result())


def test_newly_compiled_code_can_call_scipy(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSBAYES_CACHE", str(tmp_path))
    m = Model()
    m.observe("y", Gamma(shape=m.sample("shape", Exponential(rate=1)), rate=1))
    found = cb.log_density(cb.Problem(m.build(), {"y": 3}), {"shape": [np.log(2)]}, SETTINGS).gradient["shape"]
    assert found == pytest.approx(2 * (np.log(3) - digamma(2) - 1) + 1, rel=1e-9)


def normal_mean(prior_mean):
    m = Model()
    with m.plate("member"):
        mean = m.sample("mean", Normal(loc=prior_mean, scale=3))
        m.observe("y", Normal(loc=mean, scale=2))
    return cb.Problem(m.build(), {"y": [1, 2, 3]})


def gradients(*prior_means):
    points = {"mean": np.arange(6.0).reshape(3, 2).T}  # not in C's order
    return [cb.log_density(normal_mean(each), points, SETTINGS).gradient["mean"] for each in prior_means]


def test_models_that_other_processes_compiled_stay_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSBAYES_CACHE", str(tmp_path))
    with ProcessPoolExecutor(2, get_context("spawn"), max_tasks_per_child=1) as pool:
        list(pool.map(gradients, [1.5, 7.5]))
        found = pool.submit(gradients, 1.5, 7.5).result()
    x = np.arange(6.0).reshape(3, 2).T
    np.testing.assert_allclose(found, [(prior - x) / 9 + ([1, 2, 3] - x) / 4 for prior in (1.5, 7.5)], atol=1e-14)


def test_log_rising_and_its_slopes_keep_their_digits():
    a, n = (each.ravel() for each in np.meshgrid([1e-30, 1e-3, 1, 9.5, 1e4, 1e15], [0, 0.5, 1, 18, 1e7]))
    inputs = pt.dvectors("a", "n")
    value = operations.log_rising(*inputs)
    found = pytensor.function(inputs, [value, *pt.grad(value.sum(), inputs)], mode="FAST_COMPILE")(a, n)
    with mpmath.workdps(80):
        ends = [(mpmath.mpf(x), mpmath.mpf(x) + m) for x, m in zip(a, n, strict=True)]
        wanted = [
            (mpmath.loggamma(b) - mpmath.loggamma(x), mpmath.psi(0, b) - mpmath.psi(0, x), mpmath.psi(0, b))
            for x, b in ends
        ]
    np.testing.assert_allclose(found[0], np.array(wanted, float)[:, 0], rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(found[1:], np.array(wanted, float).T[1:], rtol=1e-11)
