import os
import subprocess
import sys
from functools import partial
from itertools import product

import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density

import crossbayes as cb
from crossbayes.backends.numpyro import NumPyro, executables
from crossbayes.backends.numpyro.padding import pad
from crossbayes.errors import SetupError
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


def doubled():
    return lambda x: 2 * x


def in_a_new_process(monkeypatch, make=doubled, **options):
    monkeypatch.setattr(executables, "_loaded", {})
    return executables.call("doubled", make, np.arange(3.0), **options).tolist()


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-50], lambda old: old[:500] + b"?!" + old[502:]])
def test_a_damaged_executable_is_compiled_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("CROSSBAYES_CACHE", str(tmp_path))
    in_a_new_process(monkeypatch)
    (path,) = tmp_path.glob("numpyro/*")
    path.write_bytes(damage(path.read_bytes()))
    assert in_a_new_process(monkeypatch) == [0, 2, 4]
    assert in_a_new_process(monkeypatch, lambda: pytest.fail("not stored")) == [0, 2, 4]


def test_a_read_only_cache_is_read_and_is_no_obstacle(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CROSSBAYES_CACHE", str(tmp_path))
    in_a_new_process(monkeypatch)
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    assert in_a_new_process(monkeypatch, lambda: pytest.fail("not read")) == [0, 2, 4]
    assert executables.call("another", doubled, np.ones(1)) == 2
    assert len(list(tmp_path.glob("numpyro/*"))) == 1 and "Cannot write in" in capsys.readouterr().err


def test_jaxs_own_cache_does_not_spoil_ours(tmp_path):
    script = """
import os, shutil, jax, numpy as np
from crossbayes.backends.numpyro import executables
for run in range(3):
    print(executables.call("sine", lambda: lambda x: jax.numpy.sin(x).cumsum(), np.zeros(1)))
    executables._loaded.clear()
    jax.clear_caches()
    if not run:
        shutil.rmtree(os.environ["CROSSBAYES_CACHE"])
"""
    folders = {"CROSSBAYES_CACHE": str(tmp_path / "ours"), "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax")}
    environment = os.environ | folders | {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "[0.]\n" * 3
    assert any((tmp_path / "jax").iterdir()) and not list(tmp_path.glob("ours/numpyro/*"))


@pytest.mark.parametrize("has_small_loop", [False, True])
def test_a_failure_to_compile_names_its_cause(has_small_loop):
    make = partial(partial, jax.numpy.reshape, shape=(7,))
    with pytest.raises(SetupError, match=r"^JAX could not compile the model: TypeError: cannot reshape"):
        executables.call("misshapen", make, np.ones(3), has_small_loop=has_small_loop)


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
