"""Which timings count, on draws whose distribution is known."""

import numpy as np
import pytest

from crossbayes import Problem
from crossbayes.agreement import Case
from crossbayes.benchmark.checking import Drawn, judge_all
from crossbayes.language import Dirichlet, Model, Normal


@pytest.fixture(scope="module")
def problem():
    m = Model("priors")
    m.sample("a", Normal(loc=0, scale=1))
    with m.plate("pair", 2):
        m.sample("b", Normal(loc=0, scale=1))
    m.sample("shares", Dirichlet(concentration=3, over=m.plate("part", 3)))
    return Problem(m, {})


def drawn(seed, shift=0.0, names=("a", "b", "shares"), draws=500):
    rng, shape = np.random.default_rng(seed), (4, draws)
    values = {"a": rng.normal(size=shape), "b": rng.normal([0, shift], size=(*shape, 2))}
    values["shares"] = rng.dirichlet([3, 3, 3], shape)
    return Drawn({name: values[name] for name in names}, np.zeros(shape, bool))


def judged(problem, ours, peers=None, *, published=None, witness=dict):
    case = Case("", problem, published)
    return judge_all(case, ours, peers or {}, try_exact=False, witness=witness, level=0.01, seed=0)[1]


def verdicts(*arguments, **options):
    return [each.verdict for each in judged(*arguments, **options).values()]


def test_one_wrong_backend_does_not_spoil_the_others(problem):
    assert verdicts(problem, {"x": drawn(0, 0.4), "y": drawn(1), "z": drawn(2)}) == ["disagree", "agree", "agree"]


def test_wrong_peers_cannot_vouch_for_each_other_or_outvote_the_spec(problem):
    peers = {"p": drawn(1, 0.4), "q": drawn(2, 0.4)}
    assert verdicts(problem, {"x": drawn(0)}, peers, witness=lambda: {"w": drawn(3)}) == ["agree", *["disagree"] * 2]


def test_a_lone_backend_needs_a_witness(problem):
    assert verdicts(problem, {"x": drawn(0)}) == ["inconclusive"]
    assert verdicts(problem, {"x": drawn(0)}, witness=lambda: {"w": drawn(1)}) == ["agree"]
    assert verdicts(problem, {"x": drawn(0, 0.4)}, witness=lambda: {"w": drawn(1)}) == ["disagree"]


def test_reference_draws_overrule_backends_that_agree_with_each_other(problem):
    ours = {"x": drawn(0, 0.4), "y": drawn(1, 0.4), "z": drawn(2)}
    assert verdicts(problem, ours, published=drawn(3).values) == ["disagree", "disagree", "agree"]


def test_a_peer_is_judged_on_the_parameters_that_it_shares(problem):
    peers = {"right": drawn(1, 0.4, ["a", "shares"]), "wrong": drawn(2, 0.4, ["b"])}
    found = judged(problem, {"x": drawn(0)}, peers, published=drawn(3).values)
    assert [each.verdict for each in found.values()] == ["agree", "agree", "disagree"]
    assert found["wrong"].quantity.startswith("b[1]")


@pytest.mark.parametrize("fault", [np.nan, 0.5], ids=["not a number", "off the simplex"])
def test_impossible_draws_disagree(problem, fault):
    broken = drawn(1)
    broken.values["shares"][..., 2] += fault
    assert verdicts(problem, {"x": drawn(0)}, {"p": broken}, published=drawn(3).values) == ["agree", "disagree"]


def test_few_draws_are_inconclusive(problem):
    assert verdicts(problem, {"x": drawn(0, draws=50), "y": drawn(1, draws=50)}) == ["inconclusive"] * 2
