"""Emitted programs run with their framework's own sampler, in a process that cannot import crossbayes."""

import json
import subprocess
import sys

import numpy as np
import pytest

from crossbayes import Problem, Settings, emit, solve
from crossbayes.backends.stan.toolchain import executable
from crossbayes.cli import main
from crossbayes.language import Categorical, MarkovChain, Model, Normal, Poisson, Reciprocal
from crossbayes.models.bags.spec import bag_spec
from crossbayes.results import diagnostics
from tests.bags import PRIOR, bag_problem
from tests.language.sequences import MOVES

RUNNER = """
import json, runpy, sys
import numpy as np
sys.modules["crossbayes"] = None
backend, data = sys.argv[1], json.load(open("data.json"))
if backend == "stan":
    from cmdstanpy import CmdStanModel
    fit = CmdStanModel(exe_file=sys.argv[2]).sample(data, chains=1, seed=1, iter_sampling=2000, show_progress=False)
    draws = {name: x[None] for name, x in fit.stan_variables().items()}
elif backend == "numpyro":
    import numpyro
    numpyro.enable_x64()
    draws = runpy.run_path("model.py")["fit"](data, num_chains=1, num_warmup=500, num_samples=2000)
else:
    fit = runpy.run_path("model.py")["fit"]
    draws = fit(data, chains=1, tune=500, draws=2000, random_seed=1, progressbar=False).posterior.data_vars
np.savez("draws.npz", **{name: np.asarray(draws[name]) for name in draws})
"""
NEW_BAGS = {"counts": [[3, 3, 2, 1], [9], [5, 1, 1, 1, 1, 1]], **PRIOR, "lambda": 0.08, "max_types": 60}
BACKENDS = [
    pytest.param("stan", marks=[pytest.mark.ci, pytest.mark.xdist_group("stan")]),
    pytest.param("numpyro", marks=pytest.mark.ci),
    pytest.param("pymc", marks=pytest.mark.slow),
]
SLOW_BACKENDS = [pytest.param(each.values[0], marks=pytest.mark.slow) for each in BACKENDS]


def run(emitted, backend, folder, data=None):
    (folder / f"model{emitted.suffix}").write_text(emitted.source)
    (folder / "data.json").write_text(emitted.data if data is None else json.dumps(data))
    built = [str(executable(emitted.source))] if backend == "stan" else []
    result = subprocess.run([sys.executable, "-c", RUNNER, backend, *built], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    return dict(np.load(folder / "draws.npz"))


def assert_means(draws, expected):
    """Within 4.5 standard errors. The floor is for an event so rare that no draw has it."""
    for name, mean in expected.items():
        assert draws[name].shape[2:] == np.shape(mean), name
        series = np.moveaxis(draws[name].reshape(*draws[name].shape[:2], -1), -1, 0).astype(float)
        errors = np.nan_to_num(diagnostics.mcse_mean(series))
        assert (abs(series.mean(axis=(1, 2)) - np.ravel(mean)) < 4.5 * errors + 3 / series[0].size).all(), name


def exact_means(problem):
    posterior = solve(problem, Settings(backend="exact"))
    return {name: posterior.mean(name) for name in [*problem.spec.latent, *problem.spec.reports]}


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_plain_bag_model_takes_new_counts(backend, tmp_path):
    data = NEW_BAGS
    if backend == "stan":  # it reads no ragged array, and needs the sizes
        data = data | {"counts": [row + [0] * (6 - len(row)) for row in data["counts"]], "bag": 3, "counts_column": 6}
    draws = run(emit(bag_problem(), Settings(backend=backend), plain=True), backend, tmp_path, data)
    assert_means(draws, exact_means(Problem(bag_spec(), NEW_BAGS)))


@pytest.mark.parametrize("backend", SLOW_BACKENDS)
@pytest.mark.parametrize("discrete", ["marginalise", "enumerate"])
def test_the_backends_own_program_returns_k_and_the_reports(backend, discrete, tmp_path):
    draws = run(emit(bag_problem(), Settings(backend=backend, discrete=discrete)), backend, tmp_path)
    assert_means(draws, exact_means(bag_problem()))


@pytest.mark.parametrize("backend", SLOW_BACKENDS)
@pytest.mark.parametrize(
    "prior", [Reciprocal(low=1, high=10**9), Poisson(rate=30_000).at_least(1)], ids=["vague", "sharp"]
)
def test_a_count_with_too_many_values_to_list_is_drawn(backend, prior, tmp_path):
    spec = bag_spec(k_prior=lambda m: prior, population=None)
    problem = Problem(spec, {"counts": [[2, *[1] * 60], [5, 3, 1]], "shape": 4, "rate": 2})
    draws, exact = (
        run(emit(problem, Settings(backend=backend)), backend, tmp_path),
        solve(problem, Settings(backend="exact")),
    )
    assert (draws["k"] % 1 == 0).all() and len(np.unique(draws["k"])) > 500
    assert_means(draws, {name: exact.mean(name) for name in ("p_hidden", "p_next_new")})
    limits = exact.quantile("k", [0.1, 0.5, 0.9])
    shares = {f"below {limit}": draws["k"] <= limit for limit in limits}
    assert_means(shares, dict(zip(shares, map(exact.pmf("k").cdf, limits), strict=True)))


@pytest.mark.parametrize("backend", SLOW_BACKENDS)
@pytest.mark.parametrize("plain", [True, False])
def test_a_hidden_path_is_drawn_whole(backend, plain, tmp_path):
    """Two chains side by side, with forbidden moves, against a sum over every path on a grid."""
    m = Model("paths")
    time, walker, state = m.plate("time"), m.plate("walker"), m.plate("state")
    step = m.sample("step", Normal(loc=1, scale=0.3))
    with state, state.twin:
        moves = m.data("moves")
    with time, walker:
        first = Categorical(probs=[0.2, 0.5, 0.3])
        z = m.sample("z", MarkovChain(along=time, first=first, then=lambda z: Categorical(probs=moves[{state: z}])))
        m.observe("y", Normal(loc=step * z, scale=0.9))
    y = np.array([[0.1, 2.0], [1.2, 1.1], [1.6, 0.2], [0.3, 0.9]])
    draws = run(emit(Problem(m, {"y": y, "moves": MOVES}), Settings(backend=backend), plain=plain), backend, tmp_path)

    paths, steps = np.array(list(np.ndindex(3, 3, 3, 3))), np.linspace(-0.5, 2.5, 301)
    prior = np.array([0.2, 0.5, 0.3])[paths[:, 0]] * MOVES[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    errors = y - steps[:, None, None, None] * paths[..., None]  # step, path, time, walker
    joint = prior[:, None] * np.exp(-0.5 * ((errors / 0.9) ** 2).sum(axis=2))
    weights = np.exp(-0.5 * ((steps - 1) / 0.3) ** 2) * joint.sum(axis=1).prod(axis=1)
    means = np.einsum("s,spw,pt->tw", weights / weights.sum(), joint / joint.sum(axis=1, keepdims=True), paths)
    assert_means(draws, {"z": means, "step": weights @ steps / weights.sum()})
    path = draws["z"].astype(int)
    assert (MOVES[path[:, :, :-1], path[:, :, 1:]] > 0).all()


@pytest.mark.parametrize("backend", BACKENDS)
def test_compare_finds_the_plain_program_the_same_model_and_an_edited_one_not(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    emitted = emit(bag_problem(), Settings(backend=backend), plain=True)
    program = {"stan": "plain.stan", "numpyro": "plain.py:model", "pymc": "plain.py:build"}[backend]
    (tmp_path / "spec.py").write_text("from crossbayes.models.bags.spec import bag_spec\nspec = bag_spec()\n")
    (tmp_path / "data.json").write_text(
        emit(bag_problem(NEW_BAGS["counts"]), Settings(backend="stan"), plain=True).data
    )
    (tmp_path / f"plain{emitted.suffix}").write_text(emitted.source)
    assert main(["compare", "spec.py:spec", program, "--data", "data.json"]) == 0
    if backend != "stan":  # which would have to compile again
        (tmp_path / "plain.py").write_text(emitted.source.replace("=rate)", "=1.01 * rate)"))
        assert main(["compare", "spec.py:spec", program, "--data", "data.json"]) == 1
