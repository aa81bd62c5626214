"""An emitted program draws a count of very many values by inverting its CDF. Here that CDF is summed one by one."""

import json

import jax
import numpy as np
import pytest
from scipy import stats

from crossbayes import Problem, Settings, emit
from crossbayes.codegen.plain.inversion import NODES_IN_A_PANEL
from crossbayes.codegen.python_writer import execute
from crossbayes.language import DiscreteUniform, NegativeBinomial, Poisson, Reciprocal
from crossbayes.models.bags.spec import bag_spec
from crossbayes.partitions.gauss_sums import ORDER

HIGH = 300_000
K = np.arange(1.0, HIGH + 1)
SMALL = [[2, *[1] * 60], [5, 3, 1], [1] * 8, [5, 3, 1]]
LARGE = [[3] * 30 + [2] * 150 + [1] * 900]
SHARES = np.concatenate([np.linspace(0, 1, 202)[1:-1], [1e-9, 1e-6, 1 - 1e-6, 1 - 1e-9]])
CASES = {
    "a heavy tail": (Reciprocal(low=1, high=HIGH), -np.log(K), SMALL),
    "piled against the limit": (DiscreteUniform(low=1, high=HIGH), 0 * K, [[1] * 300]),
    "sharp by the data": (Reciprocal(low=1, high=HIGH), -np.log(K), LARGE),
    "sharp by the prior": (Poisson(rate=50_000).at_least(1), stats.poisson.logpmf(K, 50_000), SMALL),
    "no limit": (NegativeBinomial(mean=5000, dispersion=2).at_least(1), stats.nbinom.logpmf(K, 2, 2 / 5002), SMALL),
}


def conditional_cdf(log_prior, counts, alpha):
    """With a logarithm for each factor, so that nothing cancels."""
    possible = K[len(counts) - 1 :]
    logs = log_prior[len(counts) - 1 :].copy()
    for token in range(sum(counts)):
        logs += np.log((possible - token if token < len(counts) else possible[0]) / (possible * alpha + token))
    totals = np.exp(logs - logs.max()).cumsum()
    return np.concatenate([np.zeros(len(counts)), totals / totals[-1]])


def test_the_panels_are_the_compilers():
    assert NODES_IN_A_PANEL == ORDER


@pytest.mark.parametrize(
    "case",
    [pytest.param(name, marks=pytest.mark.slow if place else pytest.mark.ci) for place, name in enumerate(CASES)],
)
def test_each_uniform_number_gives_its_quantile(case, monkeypatch):
    prior, log_prior, bags = CASES[case]
    problem = Problem(bag_spec(k_prior=lambda m: prior, population=None), {"counts": bags, "shape": 4, "rate": 2})
    emitted = emit(problem, Settings(backend="numpyro"))
    quantities, data = execute(emitted.source)["quantities"], json.loads(emitted.data)
    monkeypatch.setattr("numpyro.prng_key", lambda: None)

    def at(share, alpha):
        monkeypatch.setattr(jax.random, "uniform", lambda key, size: jax.numpy.full(size, share))
        return quantities(data, {"alpha": alpha})

    with jax.enable_x64(True):
        quantiles = jax.jit(jax.vmap(at, (0, None)))
        for alpha in (0.001, 0.3, 1000.0):
            found = quantiles(SHARES, alpha)
            assert (found["k"] % 1 == 0).all()
            for counts, k, hidden in zip(bags, np.asarray(found["k"], int).T, found["p_hidden"].T, strict=True):
                cdf = conditional_cdf(log_prior, counts, alpha)
                assert np.maximum(cdf[k - 1] - SHARES, SHARES - cdf[k]).max() < 1e-9
                assert np.array_equal(hidden, k > len(counts))
