"""Each general pass against the spec as written, which no optimising pass has touched."""

import mpmath
import numpy as np
import pytest

from crossbayes import Problem, Settings
from crossbayes.codegen.program import program_for
from crossbayes.compiler.steps import by_doubling
from crossbayes.inference.reshaping import Reshaping
from crossbayes.ir.axes import Level
from crossbayes.ir.expr import walk
from crossbayes.ir.functions import sum_over
from crossbayes.ir.gradient import gradient, has_gradient
from crossbayes.ir.graph import rewrite
from crossbayes.language import Flat, HalfFlat, Model, Normal
from tests.passes.identities import assert_density_is_kept, assert_integrals_are_right, points
from tests.passes.ordinary import CASES

GENERAL = (
    *("unroll", "forward", "log_odds", "linear_steps", "sufficient_statistics"),
    *("count_rows", "split_rows", "matrix_products"),
)
every_case = pytest.mark.parametrize("name", CASES)


@every_case
@pytest.mark.parametrize("without", [(), *((each,) for each in GENERAL)], ids=["all", *GENERAL])
def test_the_density_is_unchanged(name, without):
    assert_density_is_kept(CASES[name][0](), without)


@every_case
def test_what_is_integrated_out_makes_up_the_difference(name):
    build, integrated, longest = CASES[name]
    problem = build()
    spec = problem.for_sampler(Settings(), integrating=True)
    assert {site.shown_name for site in spec.conditionals} == integrated
    program = program_for(spec)
    sizes = program.sizes(program.bind(problem.evaluator))
    assert max((size for axis, size in sizes.items() if axis.level == Level.PLATE), default=0) <= longest
    assert_integrals_are_right(problem)


@every_case
def test_new_coordinates_keep_the_density(name):
    """With the Jacobian from finite differences."""
    problem = CASES[name][0]()
    reshaping, old = Reshaping(problem, Settings()), problem.for_sampler(Settings(), integrating=True)
    if reshaping.spec is old:
        pytest.skip("it keeps its coordinates")
    new, fit = reshaping.spec, reshaping.inputs(problem.evaluator, 0)[0]
    lengths = [int(fit(sum_over(1, *site.plates))) for site in new.parameters]

    def at(z):
        return fit.given(dict(zip((site.leaf for site in new.parameters), np.split(z, lengths[:1]), strict=False)))

    def values(z):
        return [at(z)(new.reports[site.name]) for site in old.parameters]

    def flat(z):
        return np.concatenate([np.ravel(value) for value in values(z)])

    differences = []
    for z in np.random.default_rng(0).normal(size=(3, sum(lengths))):
        jacobian = [(flat(z + step) - flat(z - step)) / 2e-5 for step in 1e-5 * np.eye(len(z))]
        own = fit.given(dict(zip((site.leaf for site in old.parameters), values(z), strict=True)))
        differences.append(at(z)(new.log_density) - own(old.log_density) - np.linalg.slogdet(jacobian)[1])
    assert np.ptp(differences) < 1e-5


@every_case
def test_gradients(name):
    problem = CASES[name][0]()
    spec, point = problem.for_sampler(Settings()), next(points(problem))
    if not has_gradient(density := spec.log_density):
        pytest.skip("it has a factorisation")
    leaves, rng = [site.leaf for site in spec.parameters], np.random.default_rng(0)
    for leaf, slope in zip(leaves, gradient(density, leaves), strict=True):
        step = 1e-6 * rng.normal(size=problem.shape_of(leaf))
        up, down = (point.given({leaf: np.asarray(point(leaf) + way * step)})(density) for way in (1, -1))
        assert np.sum(point(slope) * step) == pytest.approx((up - down) / 2, rel=1e-5, abs=1e-11)


def test_data_far_from_zero_keep_their_digits():
    m = Model("far")
    a, b, s = m.sample("a", Flat()), m.sample("b", Flat()), m.sample("s", HalfFlat())
    with m.plate("row"):
        m.observe("y", Normal(loc=a + b * m.data("x"), scale=s))
    rng = np.random.default_rng(0)
    x = 1e8 + rng.normal(size=500)
    y = 3 * x + rng.normal(size=500)
    problem, values = Problem(m, {"x": x, "y": y}), {a: 100.0, b: 3 - 1e-6, s: 1.1}
    with mpmath.workdps(40):
        means = (values[a] + values[b] * mpmath.mpf(each) for each in x)
        wanted = sum(mpmath.log(mpmath.npdf(each, mean, values[s])) for each, mean in zip(y, means, strict=True))
    point = problem.evaluator.given({leaf: np.array(value) for leaf, value in values.items()})
    assert point(problem.for_sampler(Settings()).log_density) == pytest.approx(float(wanted), abs=1e-4)


@pytest.mark.parametrize("length", [1, 2, 3, 16, 37])
def test_doubling_gives_what_the_loop_does(length):
    whole = CASES["a_series_that_forgets"][0]()
    problem = Problem(whole.spec, {name: values[:length] for name, values in whole.data.items()})
    density, point = problem.for_sampler(Settings()).log_density, next(points(problem))
    for each in (density, *gradient(density, [site.leaf for site in problem.spec.parameters])):
        doubled = rewrite(each, by_doubling)
        assert not any(node.op.loops and node.variables for node in walk(doubled))
        assert point(doubled) == pytest.approx(point(each), rel=1e-12)
