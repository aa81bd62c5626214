"""A model of each of seven families, beside the same written by hand on each backend, through `crossbayes.benchmark`.

The names are like `test_family[1x-stan-glm]`, so `-k "families and stan"` picks a part.
"""

from pathlib import Path

import pytest

from benchmarks.families import specs
from benchmarks.families.simulated import FAMILIES, data_for
from benchmarks.targets import record
from crossbayes import Settings
from crossbayes.agreement import Target
from crossbayes.benchmark import bench, summarise

FOLDER = Path(__file__).with_name("families")
BACKENDS = ("numpyro", "stan", "pymc")
SIZES = {"usual": 1, "tenth": 0.1, "tenfold": 10}
MEDIAN_TARGET, LEAST_TARGET = 4, 1
LEAST_ALLOWED = 0.5
"""Where both programs are at the sampler's floor, noise alone takes the ratio of one seed this far below 1."""
IN_BRIEF = {"numpyro": FAMILIES, "stan": FAMILIES, "pymc": ("regression", "multilevel")}
"""Without --full. PyMC keeps no cache, so each of its programs is compiled every time."""


def peer_of(family, backend):
    return FOLDER / (f"{family}.stan" if backend == "stan" else f"by_hand_{backend}.py:{family}")


def cases():
    for size in SIZES:
        for backend in BACKENDS:
            for family in FAMILIES:
                is_brief = size == "usual" and family in IN_BRIEF[backend]
                yield pytest.param(size, backend, family, marks=[] if is_brief else [pytest.mark.full])


@pytest.mark.parametrize(("size", "backend", "family"), list(cases()))
def test_family(benchmark, results, request, size, backend, family):
    seeds = request.config.getoption("--seeds") or (3 if request.config.getoption("--full") else 1)
    arguments = getattr(specs, family)(), data_for(family, SIZES[size]), Settings()
    options = {"peers": [peer_of(family, backend)], "targets": [Target(backend)], "seeds": seeds, "cold": False}
    result = benchmark.pedantic(bench, arguments, options, rounds=1)
    ours, peer = result.timings
    results["families"].append(
        {
            "size": size,
            "backend": backend,
            "family": family,
            "seconds": ours.seconds,
            "peer_seconds": peer.seconds,
            "ess": ours.ess,
            "peer_ess": peer.ess,
            "times_the_peer": result.ratio(peer, only_agreed=False),
            "verdict": result.verdict,
        }
    )
    assert ours.ess_by_seed and peer.ess_by_seed and not peer.unshared, result.notes
    assert result.verdict != "disagree", result.notes


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "size", [pytest.param(size, marks=[] if size == "usual" else [pytest.mark.full]) for size in SIZES]
)
def test_target_for_the_families(results, size, backend):
    rows = (row for row in results["families"] if (row["size"], row["backend"]) == (size, backend))
    if not (ratios := {row["family"]: row["times_the_peer"] for row in rows if row["verdict"] == "agree"}):
        pytest.skip("none of these was timed with draws that agree")
    found, what = summarise(ratios), f"{len(ratios)} families at the {size} size on {backend}, times the peer"
    results["families in all"].append({"size": size, "backend": backend, **found})
    record(results, f"{what}: the median", found["median"], MEDIAN_TARGET)
    record(results, f"{what}: the least, {found['on']}", found["least"], LEAST_TARGET)
    assert found["least"] >= LEAST_ALLOWED
