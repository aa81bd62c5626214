"""Findings, notes and pages use the spec's own names, and never those of a variable's free coordinates."""

import numpy as np
import pytest

from crossbayes import Problem, Settings, solve
from crossbayes.agreement import against, calibrate
from crossbayes.agreement.evidence import compare_pair
from crossbayes.agreement.outside import from_written
from crossbayes.agreement.parity import Expected
from crossbayes.agreement.workload import Probe
from crossbayes.errors import UnsupportedError
from crossbayes.language import Bernoulli, Dirichlet, Model, Multinomial, Normal, Uniform
from crossbayes.results.out_of_range import range_violation


def shares():
    m = Model()
    kind = m.plate("kind", 4)
    m.observe("y", Multinomial(probs=m.sample("theta", Dirichlet(concentration=1, over=kind)), over=kind))
    return Problem(m, {"y": [1, 2, 4, 0]})


def below_another():
    m = Model()
    top = m.sample("top", Uniform(low=1, high=2))
    m.observe("y", Normal(loc=m.sample("under", Uniform(low=0, high=top)), scale=1e3))
    return m


def test_the_quantities_that_are_compared():
    problem, rng = shares(), np.random.default_rng(0)
    one, other = (
        from_written(problem, {"theta": rng.dirichlet([2, 3, 5, 1], (2, 200))}, np.zeros((2, 200), bool)) for _ in "ab"
    )
    (evidence,) = compare_pair(one, other)
    assert evidence.variables["theta"].members == [f"theta (coordinate {place})" for place in range(3)]
    assert "free" not in str({name: each.members for name, each in evidence.variables.items()})
    expected = Expected(Probe("", problem))
    assert "joint gradient of theta" in [gap.quantity for gap in expected.gaps(expected.density)]
    with pytest.raises(UnsupportedError, match="members of theta one at a time"):
        solve(problem, Settings(backend="exact"))


@pytest.mark.ci
def test_a_verdict_against_exact_and_its_page(tmp_path):
    problem, rng = Problem(below_another(), {"y": 0}), np.random.default_rng(0)
    top = rng.uniform(1, 2, (4, 500))
    report = against(problem, {"top": top, "under": top * rng.random(top.shape) ** 2}, Settings())
    assert report.verdict == "disagree" and "under (unconstrained)" in report.headline
    report.save_html(tmp_path / "page.html")
    assert "_free" not in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "under (unconstrained)" in calibrate(problem, Settings(backend="exact", jobs=1), simulations=20).ranks


def test_a_parameter_out_of_range():
    m = below_another()
    m.observe("seen", Bernoulli(p=m.build()["under"]))
    assert " under = 1." in range_violation(Problem(m, {"y": 0, "seen": 1}))
