"""Predictive draws and the export for ArviZ, from 4,000 draws, beside the least that each could cost."""

import numpy as np
import pytest

from benchmarks.families import specs
from benchmarks.families.simulated import FAMILIES, data_for
from crossbayes import Problem, Settings
from crossbayes.benchmark.isolation import cpu_seconds
from crossbayes.results.draws import SampledPosterior
from crossbayes.system.threads import one_blas_thread


def posterior_of(family, size):
    """The cost does not depend on where the draws lie, so no sampler is run."""
    problem, rng = Problem(getattr(specs, family)(), data_for(family, size)), np.random.default_rng(0)
    shapes = {site.name: (4, 1000, *problem.shape_of(site.leaf)) for site in problem.spec.parameters}
    return SampledPosterior(problem, Settings(), {name: rng.uniform(0.3, 0.7, each) for name, each in shapes.items()})


@one_blas_thread()
def cpu_time(work):
    began = cpu_seconds()
    result = work()
    return cpu_seconds() - began, result


@pytest.mark.parametrize("size", [0.1, pytest.param(3, marks=pytest.mark.full)])
@pytest.mark.parametrize("family", FAMILIES)
def test_predictions_and_export(benchmark, results, tmp_path, family, size):
    path = tmp_path / "fit.nc"
    posterior_of(family, 0.05).to_netcdf(path)  # the first export imports xarray and HDF5
    first, second = posterior_of(family, size), posterior_of(family, size)
    predicting, predictions = cpu_time(first.predict)
    exporting, _ = benchmark.pedantic(cpu_time, [lambda: second.to_netcdf(path)], rounds=1)
    drawing, _ = cpu_time(lambda: np.random.default_rng(0).standard_normal(predictions["y"].shape))
    rows = len(first.problem.data["y"])
    results["predictions and export, in processor seconds"].append(
        {
            "family": family,
            "rows": rows,
            "predict": predicting,
            "random numbers alone": drawing,
            "export": exporting,
            "file_mb": path.stat().st_size / 2**20,
        }
    )
    assert predictions["y"].shape == (4, 1000, rows) and path.stat().st_size > predictions["y"].nbytes
