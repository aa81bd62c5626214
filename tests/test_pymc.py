import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import mpmath
import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.special import digamma
from scipy.stats import poisson

import crossbayes as cb
from crossbayes.backends.pymc import operations
from crossbayes.errors import UnsupportedError
from crossbayes.language import Bernoulli, Exponential, Gamma, Model, Normal, Poisson, Uniform
from tests.bags import bag_problem

pytestmark = pytest.mark.xdist_group("pymc")
SETTINGS = cb.Settings(backend="pymc", chains=1, jobs=1)


def test_the_native_model_is_a_pymc_model():
    model = cb.native(bag_problem(), SETTINGS)
    assert isinstance(model, pm.Model)
    wanted = cb.log_density(bag_problem(), {"alpha": [0.3]}, cb.Settings()).value[0]
    assert model.compile_logp(mode="FAST_COMPILE")({"alpha_log__": 0.3}) == pytest.approx(wanted, rel=1e-12)


def test_importing_the_backend_changes_nothing_in_numba():
    script = """
import inspect, sys, numba, nutpie, pymc, pytensor.link.numba.dispatch
modules = [module for name, module in sys.modules.items() if name.split(".")[0] == "numba"]
owners = [*modules, *(each for module in modules for each in vars(module).values() if inspect.isclass(each))]
before = [dict(vars(owner)) for owner in owners]
import crossbayes.backends.pymc
print([name for owner, old in zip(owners, before) for name in old if vars(owner)[name] is not old[name]])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_a_fit_leaves_pytensors_flags_as_they_were_and_ignores_float32():
    m = Model()
    m.observe("y", Gamma(shape=m.sample("shape", Exponential(rate=1)), rate=m.data("rate")))
    problem = cb.Problem(m.build(), {"y": 3, "rate": 1.1})
    with pytensor.config.change_flags(floatX="float32", numba__cache=True):
        found = cb.log_density(problem, {"shape": [np.log(2)]}, SETTINGS).gradient["shape"]
        draws = cb.solve(problem, SETTINGS).draws("shape")
        assert (pytensor.config.floatX, pytensor.config.numba__cache) == ("float32", True)
    assert found == pytest.approx(2 * (np.log(3.3) - digamma(2) - 1) + 1, rel=1e-9)
    assert (draws != draws.astype(np.float32)).all()


def test_no_warm_up_is_refused():
    with pytest.raises(UnsupportedError, match="without a warm-up"):
        cb.solve(bag_problem(), replace(SETTINGS, warmup=0))


def members(y, width):
    """Its bounds depend on the data, and its likelihood on every kind of input."""
    m = Model()
    with m.plate("member") as member:
        mean = m.sample("mean", Uniform(low=-m.data("width"), high=50))
    with m.plate("reading"):
        m.observe("y", Normal(loc=mean[m.data("of", indexes=member)], scale=m.data("scale")))
    data = {"y": y, "width": width, "of": np.arange(len(y)) % 3, "scale": np.full(len(y), 2.0)}
    return cb.Problem(m.build(), data)


def test_one_compiled_model_serves_other_data(monkeypatch):
    cb.solve(members([1, 2, 3], [5, 6, 7]), SETTINGS)
    monkeypatch.setattr(nutpie, "compile_pymc_model", lambda *_, **__: pytest.fail("compiled again"))
    posterior = cb.solve(members([-20, 0, 30, -22, 4, 30], [60, 60, 60]), SETTINGS)
    assert (np.abs(posterior.mean("mean") - [-21, 2, 30]) < 5 * posterior.mcse("mean")).all()
    np.testing.assert_allclose(posterior.sd("mean"), np.sqrt(2), rtol=0.15)


@pytest.mark.ci
def test_an_enumerated_model_serves_other_data_to_its_last_constant():
    """PyMC 6 renames the input that holds such a constant."""
    m = Model()
    rate = m.sample("rate", Exponential(rate=1))
    m.observe("count", Poisson(rate=rate + m.sample("extra", Bernoulli(p=0.3))))
    for count in (3, 7):
        problem = cb.Problem(m.build(), {"count": count})
        found = cb.log_density(problem, {"rate": [0.0]}, replace(SETTINGS, discrete="enumerate")).value
        assert found == pytest.approx(np.log(poisson.pmf(count, [1, 2]) @ [0.7, 0.3]) - 1)


def last_draws(*problems):
    return [cb.solve(problem, SETTINGS) for problem in problems][-1].draws("alpha")


@pytest.mark.ci
def test_draws_do_not_depend_on_the_models_that_a_process_compiled_before():
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        alone = pool.submit(last_draws, bag_problem()).result()
        later = pool.submit(last_draws, bag_problem([[300, 20, 1], [2, 2]]), bag_problem(rate=9), bag_problem())
        np.testing.assert_array_equal(alone, later.result())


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
