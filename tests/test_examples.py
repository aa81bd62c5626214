"""The shipped examples, against solutions that share no code with the compiler, and then on every backend."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax

from crossbayes import Settings, solve
from crossbayes.agreement.decision import decide
from crossbayes.agreement.evidence import Reference
from crossbayes.inference.loading import load_problem

EXAMPLES = Path(__file__).parents[1] / "examples"


@cache
def example(name):
    return load_problem(f"{EXAMPLES / name / 'model.py'}:spec", EXAMPLES / name / "data.json")


def eight_schools(data):
    """Given tau everything is normal, which leaves one integral."""
    y, variance = np.array(data["effect"]), np.array(data["standard_error"]) ** 2.0
    tau = np.exp(np.linspace(-30, 12, 4000))[:, None]
    total = variance + tau**2
    precision = 1 / 25 + (1 / total).sum(1, keepdims=True)
    mu = (y / total).sum(1, keepdims=True) / precision
    marginal = stats.norm.logpdf(y, mu, total**0.5).sum(1, keepdims=True) + stats.norm.logpdf(mu, 0, 5)
    joint = marginal + 0.5 * np.log(2 * np.pi / precision) + stats.halfcauchy.logpdf(tau, scale=5) + np.log(tau)
    weights, theta = softmax(joint), (y * tau**2 + mu * variance) / total
    means = {"mu": (weights * mu).sum(), "tau": (weights * tau).sum(), "theta": (weights * theta).sum(0)}
    return logsumexp(joint) + np.log(42 / 3999), means


def mixture(data):
    """A grid over the two means themselves, with twice their Normal(0, 5) priors. The weight is on Gauss nodes."""
    low, high = np.meshgrid(np.arange(-5, 2, 0.1), np.arange(-2, 7, 0.1), indexing="ij")
    nodes, gauss = np.polynomial.legendre.leggauss(30)
    weight = (nodes + 1) / 2
    near_low, near_high = (stats.norm.pdf(data["y"], mean[..., None, None], data["noise"]) for mean in (low, high))
    each = (1 - weight[:, None]) * near_low + weight[:, None] * near_high
    prior = 2 * (stats.norm.pdf(low, 0, 5) * stats.norm.pdf(high, 0, 5))[..., None] * stats.beta.pdf(weight, 2, 2)
    mass = (low < high)[..., None] * each.prod(-1) * prior * gauss / 2 * 0.1**2
    values = {"low_mean": low[..., None], "high_mean": high[..., None], "weight": weight}
    means = {name: (mass * value).sum() / mass.sum() for name, value in values.items()}
    is_high = np.tensordot(mass, weight[:, None] * near_high / each, 3) / mass.sum()
    return np.log(mass.sum()), means | {"is_high": is_high}


def change_point(data):
    """Given the year, both rates are conjugate."""
    counts = np.array(data["count"])
    years, before = np.arange(1, len(counts)), counts.cumsum()[:-1]
    shapes, rates = 2 + np.array([before, counts.sum() - before]), 0.5 + np.array([years, len(counts) - years])
    joint = (gammaln(shapes) - shapes * np.log(rates) + 2 * np.log(0.5)).sum(0) - gammaln(counts + 1).sum()
    weights, (early, late) = softmax(joint), shapes / rates
    ratio = late * rates[0] / (shapes[0] - 1)
    means = {"early": weights @ early, "late": weights @ late, "change": weights @ years, "ratio": weights @ ratio}
    return logsumexp(joint) - np.log(len(years)), means


ORACLES = {oracle.__name__: oracle for oracle in (eight_schools, mixture, change_point)}


@cache
def solution(name):
    return ORACLES[name](json.loads((EXAMPLES / name / "data.json").read_text()))


@cache
def reference(name):
    return Reference(example(name))


def test_every_example_has_an_oracle():
    assert {path.parent.name for path in EXAMPLES.glob("*/model.py")} == set(ORACLES)


@pytest.mark.parametrize("name", ORACLES)
def test_exact(name):
    posterior, (log_evidence, means) = reference(name).exact, solution(name)
    assert posterior.log_evidence == pytest.approx(log_evidence, abs=1e-7)
    for quantity, mean in means.items():
        np.testing.assert_allclose(posterior.mean(quantity), mean, atol=1e-7, err_msg=quantity)


def cases():
    quick = [("mixture", "numpyro", "marginalise"), ("change_point", "numpyro", "enumerate")]
    for name in ORACLES:
        for backend in ("numpyro", "stan", "pymc"):
            for discrete in ("marginalise", "enumerate"):
                case = name, backend, discrete
                yield pytest.param(
                    *case, marks=() if case in quick or case[:2] == ("eight_schools", "numpyro") else pytest.mark.slow
                )


@pytest.mark.parametrize(("name", "backend", "discrete"), list(cases()))
def test_samplers(name, backend, discrete):
    posterior = solve(example(name), Settings(backend=backend, discrete=discrete, jobs=1))
    for quantity, mean in solution(name)[1].items():
        # Drawn indicators of rare events may never fire, and then show no error of their own.
        unseen = 8 / 4000 * (quantity == "is_high" and discrete == "enumerate")
        assert (np.abs(posterior.mean(quantity) - mean) <= 4 * posterior.mcse(quantity) + unseen).all(), quantity
    judgement = decide(reference(name).compare(posterior))
    assert judgement.verdict == "agree", str(judgement)
