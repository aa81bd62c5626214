"""`fit` with default settings, from the file to the rows: time without imports, and the memory of the command."""

import subprocess
import sys

import numpy as np
import pytest

from crossbayes import Settings
from crossbayes.models.bags.richness import fit

PEAK_MEMORY = """
import sys
from crossbayes.benchmark.isolation import peak_mb
from crossbayes.cli import main
assert main(["fit", sys.argv[1], "--out", sys.argv[2]]) == 0
print(round(peak_mb() * 2**20))
"""


@pytest.fixture
def small_bags(tmp_path):
    """10,000 bags of 10 to 49 tokens, from 2 to 29 types."""
    rng, path = np.random.default_rng(0), tmp_path / "small.csv"
    bags = (rng.multinomial(rng.integers(10, 50), rng.dirichlet(np.ones(rng.integers(2, 30)))) for _ in range(10_000))
    rows = (f"b{bag},t{kind},{count}\n" for bag, x in enumerate(bags) for kind, count in enumerate(x) if count)
    path.write_text("bag,type,count\n" + "".join(rows))
    return path


@pytest.mark.parametrize(
    ("name", "bags", "target_seconds"),
    [
        ("bci.csv", 50, 1),
        ("globalpatterns_spectra.csv", 26, 5),
        ("dickens.csv", 1, 0.1),
        ("sequencing_reads.csv", 1, 0.1),
        ("small", 10_000, 10),
    ],
)
def test_exact(benchmark, results, request, tmp_path, name, bags, target_seconds):
    path = request.getfixturevalue("small_bags") if name == "small" else request.getfixturevalue("real_data") / name
    result = benchmark.pedantic(lambda: fit(path, settings=Settings()), rounds=1 if name == "small" else 3)
    command = [sys.executable, "-c", PEAK_MEMORY, path, tmp_path / "out.csv"]
    peak = benchmark.extra_info["peak_bytes"] = int(subprocess.run(command, check=True, capture_output=True).stdout)
    results["fit"].append({"data": name, "seconds": benchmark.stats.stats.median, "peak_mb": peak / 2**20})
    assert np.isfinite(result.table["predicted_types"]).sum() == bags
    assert peak < 1e9
    assert benchmark.stats.stats.median < target_seconds


@pytest.mark.full
@pytest.mark.parametrize("backend", ["numpyro", "stan", "pymc"])
def test_sampler_on_bci_once_compiled(benchmark, real_data, backend):
    path = real_data / "bci.csv"  # by default curves predict it, and no sampler would run
    result = benchmark.pedantic(
        lambda: fit(path, variant="pitman-yor", alpha="shared", settings=Settings(backend=backend)),
        rounds=1,
        warmup_rounds=1,
    )
    exact = fit(path, variant="pitman-yor", alpha="shared", settings=Settings())
    assert result.table["predicted_types"] == pytest.approx(exact.table["predicted_types"], rel=0.01)
    assert benchmark.stats.stats.median < 60
