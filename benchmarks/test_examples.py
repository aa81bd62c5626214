"""The cost of a gradient in the code generated for each example, beside the same model written well by hand.

Each timer runs the framework's compiled gradient many times, and gives the seconds for one.
"""

import json
import resource
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from benchmarks.targets import record
from crossbayes import Settings, emit, log_density, native
from crossbayes.codegen.data_file import data_file
from crossbayes.codegen.python_writer import execute
from tests.test_examples import ORACLES, example

BY_HAND = Path(__file__).with_name("examples")
TIMING_NOISE = 1.05
"""Two programs that compile to the same thing still differ by this much."""
KNOWN_COST = 1.2
KNOWN_MISSES = {
    "stan-eight_schools": "generated Stan keeps the constants of its priors, so that densities can be compared",
    "pymc-eight_schools": "generated PyMC reads its data at run time, so it takes the logs of the scales each time",
}


def own_data(problem):
    """What the hand-written models read, with the running totals worked out beforehand."""
    data = {name: np.asarray(value, float) for name, value in problem.data.items()}
    if "count" in data:
        totals = data["count"].cumsum()
        data |= {"count_before": totals[:-1], "years_before": np.arange(1.0, len(totals)), "count_in_all": totals[-1]}
    return data | {"n": np.array(*problem.sizes.values())}


def numpyro_timers(problem, point, tmp_path):
    import jax
    import numpyro
    from numpyro.infer.util import potential_energy

    from benchmarks.examples import by_hand_numpyro

    @jax.enable_x64(True)
    def timer(model, data):
        def descend(point, data):
            gradient = jax.grad(lambda at: potential_energy(model, (data,), {}, at))
            step = lambda _, at: jax.tree.map(lambda x, slope: x - 1e-9 * slope, at, gradient(at))  # noqa: E731
            return jax.lax.fori_loop(0, 20_000, step, point), gradient(point)

        with numpyro.validation_enabled(False):
            compiled = jax.jit(descend).lower(point, data).compile()

        @jax.enable_x64(True)
        def run():
            start = time.perf_counter()  # the process's clock lags behind the thread that XLA runs this on
            jax.block_until_ready(compiled(point, data))
            return (time.perf_counter() - start) / 20_000

        return run, -np.hstack([compiled(point, data)[1][name] for name in point])

    emitted = emit(problem, Settings(backend="numpyro"))
    data = {name: np.asarray(value) for name, value in json.loads(emitted.data).items()}
    by_hand = getattr(by_hand_numpyro, problem.spec.name)
    return timer(execute(emitted.source)["model"], data), timer(by_hand, own_data(problem))


def stan_timers(problem, point, tmp_path):
    from crossbayes.backends.stan.toolchain import executable

    def timer(name, source, data):
        given, points, output = (tmp_path / f"{name}{end}" for end in (".json", "_point.json", ".csv"))
        given.write_text(data)
        points.write_text(json.dumps({"params_r": np.hstack(list(point.values())).tolist()}))

        def cmdstan(*method):
            command = [executable(source), *method, "data", f"file={given}", "output", f"file={output}", "sig_figs=17"]
            start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(command, check=True, capture_output=True)
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start

        cmdstan("log_prob", f"unconstrained_params={points}")
        gradient = np.array(output.read_text().split()[-1].split(",")[1:], float)
        fixed_steps = "sample num_warmup=0 num_samples=100 adapt engaged=0 algorithm=hmc engine=static int_time=1"
        return lambda: cmdstan(*fixed_steps.split(), "stepsize=0.001", "init=0") / 100_000, gradient

    emitted, by_hand = emit(problem, Settings(backend="stan")), (BY_HAND / f"{problem.spec.name}.stan").read_text()
    return timer("generated", emitted.source, emitted.data), timer("by_hand", by_hand, data_file(own_data(problem)))


def pymc_timers(problem, point, tmp_path):
    import nutpie
    import pyarrow
    import pymc as pm

    from benchmarks.examples import by_hand_pymc
    from crossbayes.backends.pymc import PyMC, graphs_for

    def timer(model, compiled):
        def run():
            # Long trajectories, so that gradients outweigh the recording of draws.
            options = {"tune": 200, "draws": 500, "chains": 1, "seed": 0, "mindepth": 6, "maxdepth": 6}
            start = time.process_time()
            trace = nutpie.sample(compiled, progress_bar=False, return_raw_trace=True, **options)
            seconds = time.process_time() - start
            return seconds / sum(pyarrow.array(trace.get_arrow_trace()[1][0]["n_steps"]).to_pylist())

        free = [model.rvs_to_values[model[name]].name for name in point]
        return run, model.compile_dlogp(mode="FAST_COMPILE")(dict(zip(free, point.values(), strict=True)))

    with pm.Model(check_bounds=False) as by_hand:
        getattr(by_hand_pymc, problem.spec.name)(own_data(problem))
    settings = Settings(backend="pymc")
    program, data = PyMC().bound(problem, settings)
    generated = timer(native(problem, settings), graphs_for(program, data).sampler(data))
    return generated, timer(by_hand, nutpie.compile_pymc_model(by_hand))


@pytest.mark.full
@pytest.mark.parametrize("name", ORACLES)
@pytest.mark.parametrize("timers", [numpyro_timers, stan_timers, pymc_timers], ids=["numpyro", "stan", "pymc"])
def test_generated_code_is_no_slower_than_by_hand(benchmark, results, timers, name, tmp_path, request):
    problem, rng = example(name), np.random.default_rng(0)
    point = {site.name: rng.normal(size=problem.shape_of(site.leaf)) for site in problem.spec.parameters}
    exact = log_density(problem, {key: x[None] for key, x in point.items()}, Settings()).gradient
    runs, gradients = zip(*timers(problem, point, tmp_path), strict=True)
    for gradient in gradients:
        np.testing.assert_allclose(gradient, np.hstack([exact[key][0] for key in point]), rtol=1e-5)

    rounds = benchmark.pedantic(lambda: [[run() for run in runs] for _ in range(9)], rounds=1)
    generated, by_hand = np.min(rounds, axis=0) * 1e6
    benchmark.extra_info.update(generated_microseconds=generated, by_hand_microseconds=by_hand)
    case = request.node.callspec.id
    results["examples"].append({"case": case, "generated_microseconds": generated, "by_hand_microseconds": by_hand})
    record(results, f"a gradient of {case}, times as fast as by hand", by_hand / generated, 1)
    assert generated <= (KNOWN_COST if case in KNOWN_MISSES else TIMING_NOISE) * by_hand
