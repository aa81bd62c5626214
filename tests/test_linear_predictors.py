"""Predictions and log-likelihoods of a wide regression, which must not hold every draw, row and coefficient at once."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

from crossbayes import Problem, Settings
from crossbayes.language import Model, Normal
from crossbayes.math import total
from crossbayes.results.draws import SampledPosterior


def test_a_wide_regression_is_right_in_little_memory():
    m = Model("wide")
    row, column = m.plate("row"), m.plate("column")
    with column:
        slope = m.sample("slope", Normal(loc=0, scale=1))
    with row:
        with column:
            x = m.data("x")
        m.observe("y", Normal(loc=m.report("mean", total(slope * x / 2, column)), scale=0.01))
    rng = np.random.default_rng(0)
    x, y, slopes = rng.normal(size=(300, 200)), rng.normal(size=300), rng.normal(size=(2, 200, 200))
    posterior, mean = SampledPosterior(Problem(m, {"x": x, "y": y}), Settings(), {"slope": slopes}), slopes @ x.T / 2

    tracemalloc.start()
    predicted = posterior.predict(names=["mean", "y"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mean.nbytes * 200 / 10
    np.testing.assert_allclose(predicted["mean"], mean, atol=1e-10)
    assert (predicted["y"] - mean).std() == pytest.approx(0.01, rel=0.02)
    np.testing.assert_allclose(posterior.log_likelihood()["y"], stats.norm.logpdf(y, mean, 0.01), rtol=1e-7)
