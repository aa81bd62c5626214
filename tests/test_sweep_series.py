"""Runs that grow by members are solved together, and must give what each gives alone."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest

from crossbayes import Settings, infer
from crossbayes.backends.exact import Exact
from crossbayes.language import Bernoulli, Gamma, Model, Normal, Poisson
from crossbayes.math import exp, total, where
from crossbayes.models.bags.spec import bag_spec
from crossbayes.models.bags.sweep import MEANS, Grid, plan
from crossbayes.sweeps import Run, Sweep
from crossbayes.sweeps import sweep as sweeps
from tests.bags import PRIOR, SKEWED

Y = [1.0, 4.0, 2.0, 7.0]


@pytest.fixture
def solved(monkeypatch):
    """The shape of each grid that the exact backend is given."""
    solve, shapes = Exact.solve, []

    def watched(backend, problem, settings, **options):
        shapes.append(problem.shape)
        return solve(backend, problem, settings, **options)

    monkeypatch.setattr(Exact, "solve", watched)
    return shapes


def runs(name, values, **others):
    return [Run({"run": str(number)}, {**others, name: each}) for number, each in enumerate(values)]


def growing(name, values, **others):
    return runs(name, [values[: n + 1] for n in range(len(values))], **others)


def assert_as_if_alone(sweep, table):
    alone = [infer(sweep.spec, run.data, Settings(chains=1), grid=sweep.grid) for run in sweep.runs]
    for column, name in sweep.means.items():
        wanted = [each.mean(name)[..., -1] if sweep.spec[name].axes else each.mean(name) for each in alone]
        np.testing.assert_allclose(table[column], np.ravel(wanted), rtol=1e-9)


@pytest.mark.parametrize(
    ("bags", "max_types", "sizes"),
    [(SKEWED, 100, [7]), ([[3, 1], [300, 20, 1], [2, 2]], 2000, [3]), (SKEWED * 3, 100, [16, 5])],
    ids=["short", "long and wide", "many"],
)
def test_trials_are_solved_together(solved, bags, max_types, sizes):
    trials = growing("counts", bags, max_types=max_types)
    sweep = Sweep(bag_spec(), trials, {"lambda": [0.01, 0.2], "shape": [0.5, 3, 9], "rate": [2]}, MEANS)
    table = sweep.run(Settings())
    assert solved == [(2, 3, 1, size) for size in sizes]
    assert_as_if_alone(sweep, table)


@pytest.mark.parametrize(
    "second",
    [
        {"counts": [[3, 2], [5]]},
        {"counts": [[3, 1, 1], [5]]},
        {"counts": [[5], [3, 1]]},
        {"counts": [[3, 1], [5]], "rate": 1},
    ],
    ids=["another count", "another frequency", "another order", "another prior"],
)
def test_runs_that_differ_otherwise_are_solved_apart(solved, second):
    both = [Run({}, {**PRIOR, "counts": [[3, 1]]}), Run({}, PRIOR | second)]
    sweep = Sweep(bag_spec(), both, {}, MEANS)
    table = sweep.run(Settings())
    assert solved == [(), ()]
    assert_as_if_alone(sweep, table)


def counts_model(feature=None):
    m = Model()
    rate = m.sample("rate", Gamma(shape=m.data("shape"), rate=1))
    switch = m.sample("switch", Bernoulli(p=0.3)) if feature == "a global switch" else 0
    with m.plate("member") as members:
        own = m.sample("own", Gamma(shape=3, rate=3)) if feature == "a parameter each" else 1
        x = m.data("x")
        pooled = total(x, members) if feature == "pooled data" else 1
        m.observe("x_again", Poisson(rate=rate * own * pooled + switch))
        asked = {"a pooled report": rate * total(x, members), "a jump": rate**2 > x}
        m.report("asked", asked.get(feature, rate * x))
    return m.build()


@pytest.mark.parametrize(
    "feature", [None, "a global switch", "a parameter each", "pooled data", "a pooled report", "a jump"]
)
def test_only_members_that_stand_alone_make_a_series(solved, feature):
    trials = [Run(run.keys, {**run.data, "x_again": run.data["x"]}) for run in growing("x", Y)]
    sweep = Sweep(counts_model(feature), trials, {"shape": [2, 5]}, {"rate": "rate", "asked": "asked"})
    table = sweep.run(Settings())
    assert solved == ([(2,)] * 4 if feature else [(2, 4)])
    assert_as_if_alone(sweep, table)


def test_a_later_member_that_overflows_does_not_cut_off_an_earlier_fit(solved):
    m = Model()
    slope = m.sample("slope", Normal(loc=1, scale=3))
    with m.plate("member"):
        m.observe("y", Poisson(rate=exp(where(m.data("far"), exp(slope), 0))))
    trials = [Run({}, {"far": [0, 1][:n], "y": [3, 1][:n]}) for n in (1, 2)]
    sweep = Sweep(m.build(), trials, {}, {"slope": "slope"})
    table = sweep.run(Settings())
    assert solved == [(2,)]
    assert_as_if_alone(sweep, table)


def test_the_far_nodes_of_a_vague_run_do_not_spoil_a_later_mean():
    m = Model()
    rate = m.sample("rate", Gamma(shape=2, rate=0.01))
    with m.plate("member"):
        m.observe("y", Poisson(rate=rate * m.data("exposure")))
    m.report("growth", exp(rate))
    trials = [Run({}, {"exposure": [0.001, 100][:n], "y": [1, 300][:n]}) for n in (1, 2)]
    table = Sweep(m.build(), trials, {}, {"growth": "growth"}).run(Settings())
    assert table["growth"][1] == pytest.approx((1 - 1 / 100.011) ** -303, rel=1e-8)


def test_a_run_with_two_modes_is_solved_with_the_rest():
    m = Model()
    x = m.sample("x", Normal(loc=1, scale=10))
    with m.plate("member"):
        m.observe("y", Normal(loc=x**2 * m.data("weight"), scale=0.1))
    trials = [Run({}, {"weight": [0, 1][:n], "y": [0, 100][:n]}) for n in (1, 2)]
    table = Sweep(m.build(), trials, {}, {"x": "x"}).run(Settings())
    assert table["x"][0] == pytest.approx(1, abs=1e-9)
    assert table["x"][1] == pytest.approx(10 * np.tanh(0.1), abs=1e-5)  # the prior's odds of +10 against -10


def test_a_run_sent_to_a_worker_gives_the_same_digits(monkeypatch):
    sweep, fit_batch = plan(None, Grid(lambdas=[0.1], shapes=[1, 2], rates=[3])), sweeps._fit_batch
    here = sweep.run(Settings())
    monkeypatch.setattr(sweeps, "_fit_batch", lambda *task: fit_batch(*task[:2], pickle.loads(pickle.dumps(task[2]))))
    assert list(sweep.run(Settings()).rows()) == list(here.rows())


def test_memory_does_not_grow_with_the_runs():
    def peak(count):
        data = runs("counts", [[[n, 1] for n in range(5, 40)] + [[run + 1]] for run in range(count)], **PRIOR)
        gc.collect()
        tracemalloc.start()
        try:
            Sweep(bag_spec(), data, {}, MEANS).run(Settings())
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(20) < 1.5 * peak(2)
