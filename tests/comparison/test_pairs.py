"""Pairs of programs that are the same model written differently, and pairs with one realistic fault each."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from crossbayes import Settings
from crossbayes.comparison import compare
from crossbayes.programs import load_program

PORTS = Path(__file__).with_name("ports")
EXAMPLE = Path(__file__).parents[2] / "examples" / "regression_ports"


def simulated(n=60, groups=5):
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=n), np.arange(n) % groups
    covariance = [[1, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 1]]
    return {
        "N": n,
        "G": groups,
        "x": x,
        "group": group,
        "y": 1 + 2 * x + rng.normal(size=n) / 2,
        "count": rng.negative_binomial(4, 4 / (4 + np.exp(1.5 + x / 2 + (group - 2) / 3))),
        "value": rng.normal(rng.choice([-3, 0, 3], n), 1),
        "rows": rng.multivariate_normal([1, 0, -1], covariance, n),
        "reading": abs(rng.normal(1, 1, n)),
        "success": rng.binomial(1, 0.1 + 0.85 / (1 + np.exp(-3 * x))),
        "rating": np.digitize(x + rng.logistic(size=n), [-1, 0, 1.5]),
        "score": rng.normal(2 + (group - 2), 2),
    }


@cache
def program(text):
    """From `framework model`, or `framework model: fault`."""
    name, _, fault = text.partition(": ")
    framework, model = name.split()
    reference = {
        "stan": f"{PORTS}/{model}.stan",
        "numpyro": f"{PORTS}/in_numpyro.py:{model}",
        "pymc": f"{PORTS}/in_pymc.py:{model}",
        "spec": f"{PORTS}/specs.py:{model}",
        "example": f"{EXAMPLE}/{model}",
    }[framework]
    return load_program(reference, simulated() | {"fault": fault, "slip": int(fault) if fault.isdigit() else 0})


def compared(first, second, seed=0):
    rename = {"noise": "sigma"} if "pymc regression" in second else {}
    return compare(program(first), program(second), rename=rename, settings=Settings(seed=seed))


def case(first, second, *rest, mark=pytest.mark.slow):
    return pytest.param(first, second, *rest, id=f"{first} / {second}", marks=mark)


SAME = [
    case("example model.stan", "example in_numpyro.py:model", "density", mark=pytest.mark.ci),
    case("example model.stan", "pymc regression", "density"),
    case("example spec.py:model", "example in_pymc.py:build", "density", mark=()),
    case("stan counts", "numpyro counts", "density values"),
    case("stan counts", "pymc counts", "density values"),
    case("stan counts", "spec counts", "density values"),
    case("numpyro counts", "pymc counts", "density values"),
    case("stan mixture", "numpyro mixture", "density paired draws", mark=pytest.mark.ci),
    case("stan mixture", "pymc mixture", "density"),
    case("stan mixture", "pymc mixture_with_labels", "density paired draws"),
    case("stan mixture", "spec mixture", "density paired draws"),
    case("numpyro mixture", "pymc mixture_with_labels", "density paired draws"),
    case("stan correlated", "numpyro correlated", "density values"),
    case("spec correlations", "numpyro correlations", "density values", mark=pytest.mark.ci),
    case("stan limits", "numpyro limits", "density"),
    case("stan limits", "pymc limits", "density"),
    case("stan limits", "spec limits", "density"),
    case("stan limits", "stan limits", "density"),
    case("numpyro limits", "pymc limits", "density"),
    case("numpyro logistic", "pymc logistic", "density", mark=()),
    case("numpyro ordinal", "pymc ordinal", "density"),
    case("spec ordinal", "numpyro ordinal", "density"),
    case("spec ordinal", "pymc ordinal", "density"),
    case("stan groups", "numpyro groups", "change of variables posterior"),
]

FAULTY = [
    case("example model.stan", "example in_pymc.py:with_a_slip", "density", "beta"),
    case("example model.stan", "pymc regression: precision", "density", "alpha beta sigma"),
    case("stan counts", "numpyro counts: vague prior", "density", "slope"),
    case("stan counts", "numpyro counts: inverse gamma", "density", "precision"),
    case("stan counts", "numpyro counts: other dispersion", "density", "intercept slope effect phi"),
    case("stan counts", "pymc counts: heavy tail", "density", "intercept"),
    case("stan counts", "pymc counts: scale for rate", "density", "phi"),
    case("stan counts", "pymc counts: index", "density", "intercept slope effect phi"),
    case("spec counts", "pymc counts: variance reported", "derived", "spread", mark=pytest.mark.ci),
    case("pymc counts", "stan counts: 1", "density", "effect precision"),
    case("pymc counts", "stan counts: 2", "gradient", "slope"),
    case("stan mixture", "numpyro mixture: concentration", "density", "weight"),
    case("stan mixture", "numpyro mixture: unordered", "support", "centre"),
    case("stan mixture", "pymc mixture: jacobian", "density", "sigma"),
    case("numpyro mixture", "stan mixture: 1", "derived", "z", mark=pytest.mark.ci),
    case("stan correlated", "numpyro correlated: concentration", "density", "factor"),
    case("stan correlated", "numpyro correlated: free sum", "support", "shift"),
    case("stan correlated", "numpyro correlated: transposed", "derived", "correlation"),
    case("stan limits", "numpyro limits: no truncation", "density", "mu sigma"),
    case("stan limits", "numpyro limits: upper bound", "support", "sigma"),
    case("stan limits", "pymc limits: no upper bound", "support", "sigma"),
    case("stan limits", "pymc limits: unnormalised", "density", "guess"),
    case("spec limits", "pymc limits: positive", "support", "gain", mark=pytest.mark.ci),
    case("pymc logistic", "numpyro logistic: one member", "density", "beta", mark=()),
    case("pymc logistic", "numpyro logistic: nan gradient", "gradient", "power", mark=pytest.mark.ci),
    case("pymc ordinal", "numpyro ordinal: prior on the steps", "density", "cuts"),
    case("numpyro ordinal", "spec ordinal: probit", "density", "slope cuts"),
]


@pytest.mark.parametrize(("first", "second", "evidence"), SAME)
def test_the_same_model_raises_no_alarm(first, second, evidence):
    found = compared(first, second)
    assert found.verdict == "agree", found
    assert " ".join(dict.fromkeys(finding.evidence for finding in found.findings)) == evidence


@pytest.mark.parametrize(("first", "second", "check", "involved"), FAULTY)
def test_a_fault_is_laid_at_the_parameters_that_it_involves_and_no_others(first, second, check, involved):
    found = compared(first, second)
    blamed = {(finding.check, finding.quantity) for finding in found.findings if finding.verdict != "agree"}
    assert blamed == {(check, name) for name in involved.split()}, found
    assert found.exit_status == 1


@pytest.mark.slow
def test_a_fault_shows_in_the_posterior_where_the_parameters_differ():
    found = compared("stan groups", "numpyro groups: precision")
    assert "mu" in found.differing and {"posterior", "density"} == {
        x.check for x in found.findings if x.verdict == "disagree"
    }
