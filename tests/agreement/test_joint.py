"""Draws whose marginals are right and whose joint is not, and modes that every sampler misses."""

import numpy as np
import pytest

from crossbayes import Problem, Settings
from crossbayes import language as cb
from crossbayes.agreement import Target, against, agree
from crossbayes.agreement.decision import decide
from crossbayes.agreement.evidence import Reference, compare_pair
from crossbayes.agreement.modes import missed_mode
from crossbayes.math import exp, where
from crossbayes.results.draws import SampledPosterior
from tests.agreement.faults import Fault


def correlated(rng, correlation, shape=(4, 500)):
    a, noise = rng.normal(size=(2, *shape))
    return {"a": a, "b": correlation * a + np.sqrt(1 - correlation**2) * noise}


@pytest.fixture(scope="module")
def ridge():
    m = cb.Model()
    m.sample("b", cb.Normal(loc=-0.998 * m.sample("a", cb.Normal(loc=0, scale=1)), scale=(1 - 0.998**2) ** 0.5))
    return Reference(Problem(m.build(), {}))


@pytest.mark.parametrize("correlation", [-0.998, -0.996, -0.999, 0, 0.998])
def test_a_correlation(ridge, correlation):
    rng = np.random.default_rng(0)
    theirs, ours = (
        SampledPosterior(ridge.problem, Settings(), correlated(rng, each)) for each in (correlation, -0.998)
    )
    for judgement in (decide(ridge.compare(theirs)), decide(compare_pair(theirs, ours))):
        assert judgement.verdict == ("agree" if correlation == -0.998 else "disagree")
        assert judgement.verdict == "agree" or judgement.quantity.startswith("joint")


def test_a_funnel_has_no_correlation_to_lose():
    m = cb.Model()
    m.sample("x", cb.Normal(loc=0, scale=exp(m.sample("v", cb.Normal(loc=0, scale=0.7)))))
    problem, rng = Problem(m.build(), {}), np.random.default_rng(0)
    v = rng.normal(0, 0.7, (4, 500))
    x = rng.normal(0, np.exp(v))
    assert against(problem, {"v": v, "x": x}).verdict == "agree"
    assert against(problem, {"v": v, "x": x[::-1]}).verdict == "disagree"


def test_one_pair_among_many_members():
    m = cb.Model()
    with m.plate("member"):
        m.sample("x", cb.Normal(loc=0, scale=1))
    problem, rng = Problem(m.build(), {"member": 300}), np.random.default_rng(0)
    theirs, ours = (SampledPosterior(problem, Settings(), {"x": rng.normal(size=(2, 500, 300))}) for _ in range(2))
    assert decide(compare_pair(theirs, ours)).verdict == "agree"
    theirs.values["x"][..., [17, 240]] = np.stack(list(correlated(rng, 0.6, (2, 500)).values()), axis=-1)
    judgement = decide(compare_pair(theirs, ours))
    assert judgement.verdict == "disagree"
    assert "x[17]" in judgement.quantity and "x[240]" in judgement.quantity


class SpikeAndSlab(Fault):
    """Makes independent draws, with the spike or without it. Four more parameters put it beyond the exact backend."""

    def __init__(self, finds_spike):
        self.finds_spike, m = finds_spike, cb.Model()
        b = m.sample("b", cb.Normal(loc=0, scale=where(m.sample("z", cb.Bernoulli(p=0.5)), 6, 0.001)))
        m.observe("y", cb.Normal(loc=b, scale=1))
        for name in "cdef":
            m.sample(name, cb.Normal(loc=0, scale=1))
        self.model = Problem(m.build(), {"y": 2})

    def solve(self, problem, settings, *, progress=False):
        rng, shape = np.random.default_rng([settings.seed, len(settings.discrete)]), (4, 1000)
        in_spike = self.finds_spike & (rng.random(shape) > 0.535)
        b = np.where(in_spike, rng.normal(0, 0.001, shape), rng.normal(2 * 36 / 37, (36 / 37) ** 0.5, shape))
        return SampledPosterior(problem, settings, {"b": b} | {name: rng.normal(size=shape) for name in "cdef"})


@pytest.mark.parametrize(("finds_spike", "verdict"), [(True, "agree"), (False, "inconclusive")])
def test_samplers_that_miss_the_same_spike_do_not_agree(finds_spike, verdict):
    backend, settings = SpikeAndSlab(finds_spike), Settings(backend="numpyro", jobs=1)
    right = SpikeAndSlab(True).solve(backend.model, Settings(seed=1)).values
    with backend.planted():
        report = agree(backend.model, settings, targets=[Target("numpyro"), Target("numpyro", "enumerate")])
        assert (report.verdict, "misses a mode of b" in report.headline) == (verdict, not finds_spike)
        assert against(backend.model, right, settings).verdict == verdict


def test_a_mode_far_from_the_draws_is_found():
    m = cb.Model()
    m.observe("y", cb.Normal(loc=m.sample("x", cb.Normal(loc=0, scale=5)) ** 2, scale=2))
    problem, rng = Problem(m.build(), {"y": 25}), np.random.default_rng(0)
    x = rng.normal(4.98, 0.2, (4, 500))
    assert "x near -" in missed_mode(SampledPosterior(problem, Settings(), {"x": x}))
    assert not missed_mode(SampledPosterior(problem, Settings(), {"x": x * rng.choice([-1, 1], x.shape)}))
