"""Every command on simulated inputs of 1, 10 and 100 times a small size: from the shell, and in a warm process."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from benchmarks.families.simulated import data_for
from crossbayes import Settings, Table, solve
from crossbayes.models.bags.counts import read_counts
from crossbayes.models.bags.richness.problems import bag_problem, stated_priors

CROSSBAYES = Path(sys.executable).with_name("crossbayes")
TWICE = """
import json, sys, time
from crossbayes.benchmark.isolation import peak_mb
from crossbayes.cli import main
assert main(sys.argv[2:]) == 0
first = time.time()
peak = peak_mb()
main(sys.argv[2:])
open(sys.argv[1], "w").write(json.dumps([first, time.time() - first, peak]))
"""
FAMILIES = Path(__file__).with_name("families")
SPEC, STAN, NUMPYRO = (
    str(FAMILIES / name) for name in ("specs.py:regression", "regression.stan", "by_hand_numpyro.py:regression")
)
FEW_PRIORS = ["--lambda", "0.1,0.2", "--shape", "1,3", "--rate", "1,3"]


def counts(bags=5, tokens=50, types=20):
    rng = np.random.default_rng(1)
    table = rng.multinomial(tokens, rng.dirichlet(np.full(types, 0.5), bags))
    bag, kind = table.nonzero()
    Table({"bag": bag + 1, "type": [f"t{number}" for number in kind], "count": table[bag, kind]}).save("counts.csv")
    return "counts.csv"


def numbers(count):
    return ",".join(map(str, np.linspace(1, 5, count)))


def draws(count):
    problem = bag_problem(read_counts(counts()), *stated_priors(None, None, "paper"), "shared")
    alpha = solve(problem, Settings(draws=count)).draws("alpha")
    Table({"chain": np.repeat(np.arange(4), count), "alpha": alpha.ravel()}).save("draws.csv")
    return ["counts.csv", "--preset", "paper", "--against", "draws.csv"]


def network(features):
    rng = np.random.default_rng(1)
    child = np.repeat(np.arange(features), 10)
    parent = (
        child + np.tile(np.arange(10), features) * (features // 11) + rng.integers(1, features // 11, len(child))
    ) % features
    columns = {"feature": np.char.add("f", child.astype(str)), "depends_on": np.char.add("f", parent.astype(str))}
    Table(columns | {"strength": rng.integers(1, 4, len(child))}).save("network.csv")
    return "network.csv"


def regression(rows):
    Path("data.json").write_text(json.dumps(data_for("regression", rows / 1500)))
    return ["--data", "data.json"]


JOBS = {
    "sweep, 3 bags": lambda n: ["sweep", counts(bags=3 * n, tokens=15), *FEW_PRIORS],
    "sweep, 50 tokens a bag": lambda n: ["sweep", counts(tokens=50 * n), *FEW_PRIORS],
    "sweep, k up to 100": lambda n: ["sweep", counts(), *FEW_PRIORS, "--max-types", str(100 * n)],
    "sweep, 125 priors": lambda n: ["sweep", "--shape", numbers(5 * n)],
    "fit, 100 bags": lambda n: ["fit", counts(bags=100 * n)],
    "fit, 1,000 tokens a bag": lambda n: ["fit", counts(tokens=1000 * n, types=200)],
    "fit, 100 types a bag": lambda n: ["fit", counts(tokens=200 * n, types=100 * n)],
    "agree and its page, 4,000 draws": lambda n: ["agree", *draws(1000 * n), "--report", "page.html"],
    "agree on NumPyro, 3 bags": lambda n: [
        "agree",
        counts(bags=3 * n),
        "--preset",
        "paper",
        "--backend",
        "numpyro",
        "--discrete",
        "marginalise",
    ],
    "study and its page, 125 priors": lambda n: ["study", "--shape", numbers(5 * n), "--report", "page.html"],
    "counterfactual, 10,000 edges": lambda n: ["counterfactual", network(1000 * n), "--remove", "f0"],
    "emit, 100 bags": lambda n: ["emit", counts(bags=100 * n), "--preset", "paper", "--backend", "stan"],
    "compare a spec, Stan and NumPyro, 150 rows": lambda n: ["compare", SPEC, STAN, NUMPYRO, *regression(150 * n)],
    "bench on Stan with a peer and its page, 150 rows": lambda n: [
        *("bench", "--model", SPEC, "--peer", STAN, *regression(150 * n)),
        *("--backend", "stan", "--no-cold", "--report", "page.html"),
    ],
}


def timed(benchmark, arguments):
    """Seconds for the whole command, seconds for it again in the same process, and peak MB."""
    began = time.time()
    command = [sys.executable, "-c", TWICE, "times.json", *arguments]
    benchmark.pedantic(subprocess.run, [command], {"check": True, "stdout": subprocess.DEVNULL}, rounds=1)
    first_ended, again, peak = json.loads(Path("times.json").read_text())
    return {"command_seconds": first_ended - began, "warm_seconds": again, "peak_mb": peak}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("argument", "target_seconds"), [("--help", 0.3), ("sweep", 1)])
def test_whole_command(benchmark, results, argument, target_seconds):
    options = {"check": True, "capture_output": True}
    benchmark.pedantic(subprocess.run, [[CROSSBAYES, argument]], options, warmup_rounds=1, rounds=5)
    results["start-up"].append({"command": f"crossbayes {argument}", "seconds": benchmark.stats.stats.median})
    assert benchmark.stats.stats.median < target_seconds


@pytest.mark.full
@pytest.mark.parametrize("times", [1, 10, 100])
@pytest.mark.parametrize("job", JOBS)
def test_growth(benchmark, results, job, times):
    row = timed(benchmark, JOBS[job](times))
    results["growth"].append({"job": job, "times": times, **row})
    assert row["peak_mb"] < 2000


@pytest.mark.full
def test_a_million_exact_fits(benchmark, results):
    row = timed(benchmark, ["sweep", "--shape", numbers(120), "--rate", numbers(120), "--out", "fits.csv"])
    results["growth"].append({"job": "sweep to a file, 1,008,000 fits", "times": 1, **row})
    assert row["peak_mb"] < 1000
