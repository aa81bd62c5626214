from itertools import product

import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density

import crossbayes as cb
from crossbayes.backends.numpyro import NumPyro, executables
from crossbayes.backends.numpyro.padding import pad
from tests.bags import bag_problem

pytestmark = pytest.mark.xdist_group("numpyro")
SETTINGS = cb.Settings(backend="numpyro", chains=1, jobs=1)


def test_the_callers_jax_settings_stay_as_they_were():
    before = dict(jax.config.values)
    cb.solve(bag_problem(), SETTINGS)
    assert dict(jax.config.values) == before
    assert jax.numpy.ones(1).dtype == np.float32


def test_the_native_function_is_a_numpyro_model():
    with jax.enable_x64(True):
        found = log_density(cb.native(bag_problem(), SETTINGS), (), {}, {"alpha": 1.0})[0]
    assert float(found) == pytest.approx(
        cb.log_density(bag_problem(), {"alpha": [0.0]}, cb.Settings()).value[0], rel=1e-12
    )


def test_nothing_is_compiled_twice(monkeypatch):
    first = cb.solve(bag_problem(), SETTINGS).draws("alpha")
    monkeypatch.setattr(executables, "_loaded", {})  # as in a new process
    monkeypatch.setattr(executables.jax, "jit", lambda *_: pytest.fail("compiled again"))
    np.testing.assert_array_equal(cb.solve(bag_problem(), SETTINGS).draws("alpha"), first)
    cb.solve(bag_problem([[9, 3], [17, 1], [2, 2, 2]], shape=1.5), SETTINGS)
    assert len(executables._loaded) == 1


def test_a_growing_design_needs_few_shapes():
    rng, shapes = np.random.default_rng(0), set()
    bags = [rng.multinomial(n, rng.dirichlet(np.ones(8))) for n in rng.integers(5, 40, 30)]
    for trial, rate in product(range(1, 31), [0.05, 0.15, 0.25]):
        program, data = NumPyro().bound(bag_problem(bags[:trial], **{"lambda": rate}), SETTINGS)
        shapes.add(tuple(array.shape for array in pad(program, data).values()))
    assert len(shapes) < len(bags)


def test_the_batching_for_accelerators_gives_the_same_posterior():
    problem = bag_problem([[4, 4, 4]], {"shape": [1, 2, 3], "rate": [0.5, 2]})
    found, exact = NumPyro(vectorise=True).solve(problem, SETTINGS), cb.solve(problem, cb.Settings())
    assert (found.mcse("alpha") < 0.1 * exact.sd("alpha")).all()
    assert (np.abs(found.mean("alpha") - exact.mean("alpha")) < 5 * found.mcse("alpha")).all()
