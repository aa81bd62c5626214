"""A backend that fails gets a row, the others go on, and the verdict says what was not checked."""

import os
import subprocess
import sys
from unittest import mock

import pytest

from crossbayes import Settings
from crossbayes.agreement import Target, agree
from crossbayes.backend import load_backend
from crossbayes.errors import FitError, SetupError, UnsupportedError
from tests.agreement.faults import Fault, answering_to
from tests.agreement.studies import SKEWED


def checked(method, error):
    """Stan raises the error, and the other sampler is right."""
    broken, right = type("Broken", (Fault,), {method: mock.Mock(side_effect=error)})(), Fault()
    with answering_to({"numpyro": right, "stan": broken}):
        return agree(SKEWED, Settings(jobs=1), targets=[Target("stan"), Target("numpyro")])


@pytest.mark.parametrize("method", ["log_density", "solve"])
@pytest.mark.parametrize(
    ("error", "verdict"),
    [
        (SetupError("could not build it"), "inconclusive"),
        (RuntimeError("could not build it\nTraceback"), "inconclusive"),
        (FitError("could not build it"), "disagree"),
        (UnsupportedError("could not build it"), "not checked"),
    ],
)
def test_a_failure_is_a_row(method, error, verdict):
    report = checked(method, error)
    rows = list(report.table().records())
    assert [row["verdict"] for row in rows if row["backend"] == "numpyro marginalise"] == ["agree"] * 2
    assert [row["verdict"] for row in rows if row["reason"].endswith("could not build it")] == [verdict]
    assert report.verdict == verdict.replace("not checked", "agree")
    assert "stan marginalise" in report.headline
    assert "could not build it" in report.html()


def test_samplers_are_compared_with_each_other_if_exact_crashes():
    exact, sampler = load_backend("exact"), Fault()
    broken = mock.Mock(log_density=exact.log_density, solve=mock.Mock(side_effect=ZeroDivisionError()))
    with answering_to({"numpyro": sampler, "stan": sampler, "exact": broken}):
        report = agree(SKEWED, Settings(jobs=1), targets=[Target("stan"), Target("numpyro")])
    found = {subject: judgement.verdict for check, subject, judgement in report.findings if check == "posterior"}
    assert found == {"exact": "inconclusive", "stan marginalise and numpyro marginalise": "agree"}


@pytest.mark.parametrize(
    ("source", "status"),
    [("raise ImportError('no libjax')", 3), ("import libjax", 3), ("raise ModuleNotFoundError(name='jax')", 2)],
    ids=["broken", "lacks a part", "not installed"],
)
def test_a_framework_that_cannot_be_imported(tmp_path, source, status):
    (tmp_path / "jax.py").write_text(source)
    (tmp_path / "bags.csv").write_text("bag,type,count\nA,x,3\nA,y,1\n")
    command = [sys.executable, "-m", "crossbayes", "agree", "bags.csv", "--preset", "paper", "--backend", "numpyro"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == status
    assert "Traceback" not in done.stderr
    assert ("libjax" in done.stdout) == (status == 3)
