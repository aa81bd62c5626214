"""Each pass, alone and together, against the model multiplied out by hand."""

import itertools
import pickle

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

import crossbayes as cb
from crossbayes import math as cm
from crossbayes.codegen.program import program_for
from crossbayes.compiler.eliminate import eliminate
from crossbayes.compiler.pipeline import optimisations_for
from crossbayes.compiler.share import share_sums
from crossbayes.ir import ops
from crossbayes.ir.axes import Axis, Level
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import apply, input_leaf, walk
from crossbayes.ir.special import log_rising
from crossbayes.language import Bernoulli, Model, Normal, Poisson
from crossbayes.models.bags.spec import bag_spec
from crossbayes.partitions.collapse import collapse
from crossbayes.partitions.polynomial import expand_factorials
from crossbayes.partitions.support import prune
from tests import oracle
from tests.bags import PRIOR, SKEWED, bag_problem

OPTIMISATIONS = optimisations_for(bag_spec())
X = np.log([1e-6, 1e-3, 0.4, 7, 1e3, 1e6])
bags = st.lists(st.lists(st.integers(1, 25), min_size=1, max_size=6), min_size=1, max_size=16)


def likelihood(problem):
    """A prior that is nearly flat leaves no large term to hide an error behind."""
    flat = problem.with_data({"shape": 1, "rate": 1e-9})
    return cb.log_density(flat, {"alpha": X}, cb.Settings()).value - stats.expon.logpdf(np.exp(X), scale=1e9) - X


def by_hand(counts, max_types, rate):
    k = np.arange(1, max_types + 1)
    prior = stats.binom.logpmf(k, max_types, rate) - stats.binom.logsf(0, max_types, rate)
    return sum(logsumexp(oracle.log_pattern(bag, k, np.exp(X)) + prior, axis=1) for bag in counts)


def operations(problem):
    return {expr.op.name for expr in walk(program_for(problem.marginalised).log_density)}


@pytest.mark.parametrize(
    "passes",
    [(), *((each,) for each in OPTIMISATIONS), OPTIMISATIONS],
    ids=lambda passes: "+".join(each.__name__ for each in passes) or "none",
)
@given(counts=bags, max_types=st.integers(6, 700), rate=st.floats(0.01, 0.95))
def test_passes_keep_the_likelihood(passes, counts, max_types, rate):
    problem = bag_problem(counts, max_types=max_types, optimisations=passes, **{"lambda": rate})
    np.testing.assert_allclose(likelihood(problem), by_hand(counts, max_types, rate), rtol=1e-11, atol=1e-9)


def partitions(n, largest):
    if n == 0:
        yield []
    for first in range(min(n, largest), 0, -1):
        yield from ([first, *rest] for rest in partitions(n - first, first))


def test_the_collapsed_probabilities_of_all_patterns_add_up_to_one():
    total = sum(np.exp(likelihood(bag_problem([pattern]))) for pattern in partitions(7, 7))
    np.testing.assert_allclose(total, 1, rtol=1e-11)


def test_forward_simulation_has_the_collapsed_probabilities():
    data = {**PRIOR, "counts": [[4]] * 20_000, "max_types": 6, "lambda": 0.4}
    drawn = cb.simulate(bag_spec(), data, 1, fixed={"alpha": 0.4}).data["counts"]
    seen = [tuple(drawn.counts_of(bag)) for bag in range(len(drawn))]
    patterns = list(partitions(4, 4))
    expected = [
        20_000 * np.exp(likelihood(bag_problem([each], max_types=6, **{"lambda": 0.4}))[2]) for each in patterns
    ]
    assert stats.chisquare([seen.count(tuple(each)) for each in patterns], expected).pvalue > 1e-3


def test_passes_leave_their_input_as_it_was():
    spec = bag_spec()
    collapsed = collapse(spec)
    eliminated = eliminate(collapsed)
    names = [[site.name for site in each.sites] for each in (spec, collapsed, eliminated)]
    assert names == [["alpha", "k", "theta", "counts"], ["alpha", "k"], ["alpha"]]


@pytest.mark.parametrize("rate", [0.05, 0.25, 0.97])
def test_pruning_drops_values_and_under_its_bound(rate):
    problem = bag_problem(optimisations=(prune,), **{"lambda": rate})
    kept, k = problem.evaluator(problem.marginalised.marginals[0].values), np.arange(1, 101)
    assert len(kept) < 70
    for bag in SKEWED:
        terms = oracle.log_pattern(bag, k, np.geomspace(1e-12, 1e12, 25)) + stats.binom.logpmf(k, 100, rate)
        assert np.exp(logsumexp(terms[:, ~np.isin(k, kept)], axis=1) - logsumexp(terms, axis=1)).max() < 1e-12


def test_the_form_follows_the_data():
    assert not {"log_rising", "lgamma", "logsumexp"} & operations(bag_problem())
    assert {"log_rising", "logsumexp"} <= operations(bag_problem([[300, 20, 1]]))


def test_the_longest_polynomial_does_not_overflow():
    counts, far = [[60, 5], [2]], {"alpha": np.array([-300.0, -30, 0, 30])}
    problem = bag_problem(counts, rate=1e-15, optimisations=(expand_factorials,), **{"lambda": 0.9})
    assert problem.marginalised.marginals[0].linear
    found, plain = (
        cb.log_density(each, far, cb.Settings())
        for each in (problem, bag_problem(counts, rate=1e-15, optimisations=(), **{"lambda": 0.9}))
    )
    np.testing.assert_allclose(found.value, plain.value, rtol=1e-12)
    np.testing.assert_allclose(found.gradient["alpha"], plain.gradient["alpha"], atol=1e-9)


def test_bags_with_equal_data_share_one_sum():
    problem = bag_problem([[3, 1], [2, 2], [4]] * 30, optimisations=(share_sums,))
    marginal = problem.marginalised.marginals[0]
    assert len(problem.evaluator(marginal.rows.first)) == 2
    unshared = bag_problem([[3, 1], [2, 2], [4]] * 30, optimisations=())
    for name in ("k", "p_next_new"):
        np.testing.assert_allclose(
            *(cb.solve(each, cb.Settings()).mean(name) for each in (problem, unshared)), rtol=1e-9
        )


def test_shared_rows_leave_a_total_over_the_plate_whole():
    m = Model()
    slope = m.sample("slope", Normal(loc=0, scale=1))
    with m.plate("case") as case:
        x, on = m.data("x"), m.sample("on", Bernoulli(p=0.3))
        m.observe("y", Poisson(rate=cm.exp(on * slope * (x - cm.total(x, case) / case.size))))
    x, y = np.arange(20) % 3, np.arange(20) % 2
    problem = cb.Problem(m.build(), {"x": x, "y": y})
    assert problem.marginalised.marginals[0].rows
    each = 0.3 * stats.poisson.pmf(y, np.exp(0.4 * (x - x.mean()))) + 0.7 * stats.poisson.pmf(y, 1)
    found = cb.log_density(problem, {"slope": [0.4]}, cb.Settings()).value[0]
    assert found == pytest.approx(stats.norm.logpdf(0.4) + np.log(each).sum(), rel=1e-12)


def test_a_problem_survives_pickling():
    problem = bag_problem(grid={"rate": [1, 2]})
    np.testing.assert_array_equal(
        *(cb.solve(each, cb.Settings()).mean("k") for each in (problem, pickle.loads(pickle.dumps(problem))))
    )


@pytest.mark.parametrize(("a", "n"), [*itertools.product([1e-30, 1e-3, 1, 9.5, 1e4, 1e15], [0, 0.5, 1, 18, 1e7])])
def test_log_rising_keeps_its_digits(a, n):
    with mpmath.workdps(60):
        wanted = float(mpmath.loggamma(mpmath.mpf(a) + n) - mpmath.loggamma(a))
    assert log_rising(a, n) == pytest.approx(wanted, rel=2e-15, abs=1e-12)


def test_the_log_rising_of_expressions_keeps_its_digits():
    pairs = [*itertools.product([1e-30, 1, 255, 257, 1e4, 1e15], [0, 0.5, 18, 1e7]), (300, -299.875)]
    with mpmath.workdps(60):
        wanted = [float(mpmath.loggamma(mpmath.mpf(a) + n) - mpmath.loggamma(a)) for a, n in pairs]
    leaves = [input_leaf(name, [Axis(Level.PLATE, 0, "pair")]) for name in "an"]
    found = Evaluator(dict(zip(leaves, np.transpose(pairs), strict=True)))(apply(ops.LOG_RISING, *leaves))
    np.testing.assert_allclose(found, wanted, rtol=2e-15, atol=1e-12)
