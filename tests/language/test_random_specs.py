"""Randomly built specs: the passes keep the log density, and it is the one that brute force gives."""

import numpy as np
import pytest
from scipy.special import logsumexp

from crossbayes import Problem, Settings, log_density, simulate
from crossbayes import math as cm
from crossbayes.agreement.precise import PreciseDensity
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.functions import sum_over
from crossbayes.language import (
    Bernoulli,
    Binomial,
    Categorical,
    DiscreteUniform,
    Gamma,
    Model,
    NegativeBinomial,
    Normal,
    Poisson,
    StudentT,
)


def random_problem(seed, awkward=False):
    """Data repeat, and plates are both short and long, so that each pass has something to do.

    An `awkward` one has zeros under powers and roots, logits in the hundreds, and parameters that may leave a range.
    """
    rng, m = np.random.default_rng(seed), Model()
    cases = rng.choice([3, 14, 30])

    def pick(*options):
        return options[rng.integers(len(options))]

    def expression(pool, depth):
        if depth == 0 or rng.random() < 0.2:
            return pick(*pool, *pool, round(rng.normal(), 1) + 0 * pool[0])
        a, b, c = (expression(pool, depth - 1) for _ in range(3))
        return pick(
            *(a + b, a - b, a * b, a + b * c, -a, a / 3, a / (1 + b**2), cm.softplus(a), cm.log(1 + a**2)),
            *(cm.where(pick(*switches), a, b), cm.total(a, case) / cases if own is None else a),
        )

    def awkward_options(loc, scale):
        dose, far = flag + abs(x), 300 * pick(x, flag)  # the dose is 0 in some cases
        hill = 1 / (1 + (dose / scale) ** cm.exp(pick(*parameters)))
        low, high = cm.sigmoid(far + loc - scale), cm.sigmoid(far + loc)
        return [
            *(Normal(loc=hill + cm.sqrt(dose * scale), scale=scale), Normal(loc=loc, scale=3.5 + 0.5 * (loc - scale))),
            Normal(loc=cm.where(dose > 0, cm.log(dose * scale), loc), scale=1),
            *(Poisson(rate=dose * scale), Poisson(rate=cm.exp(loc - abs(far))), Poisson(rate=4.5 - 0.5 * scale)),
            *(Bernoulli(p=1 - cm.exp(-dose * scale)), Binomial(n=3, p=1 - high), Binomial(n=3, p=0.2 + 0.2 * scale)),
            Categorical(probs=[low, high - low, 1 - high]),
            Categorical(probs=[cm.exp(3 * far + loc), cm.exp(3 * far + scale), cm.exp(loc)]),
        ]

    def positive(pool):
        rates = [cm.exp(parameter) for parameter in parameters]
        return pick(0.1 + cm.softplus(expression(pool, 2)), cm.where(pick(*switches), *rates), rates[0], rates[1])

    def discrete(name):
        p = cm.sigmoid(pick(*parameters))
        options = Bernoulli(p=p), Binomial(n=2, p=p), Categorical(probs=[p, 0.5, 0.2]), DiscreteUniform(low=0, high=2)
        return m.sample(name, pick(*options, Poisson(rate=2 * p).between(0, 2)))

    parameters = [m.sample(name, Normal(loc=0, scale=1)) for name in "ab"]
    with m.plate("group", size=3) as group:
        effect = m.sample("effect", Normal(loc=0, scale=1))
    shared = discrete("shared") if rng.random() < 0.6 else None
    with m.plate("case") as case:
        own = discrete("own") if rng.random() < 0.5 else None
        x, flag, member = m.data("x"), m.data("flag"), m.data("member", indexes=group)
        latents = [z for z in (shared, own) if z is not None]
        switches = [flag, *(z > 0 for z in latents), *(case.position < z for z in latents)]
        extras = [effect[member], m.data("offset"), *(effect[z] for z in latents)]
        pool = [*parameters, x, flag, *latents, *latents, *(extra for extra in extras if rng.random() < 0.3)]
        for name in "yw"[: rng.integers(1, 3)]:
            loc, scale = expression(pool, 2), positive(pool)
            options = [
                *(Normal(loc=loc, scale=scale), Normal(loc=loc, scale=1 + flag), StudentT(df=4, loc=loc, scale=scale)),
                *(Poisson(rate=scale), NegativeBinomial(mean=cm.softplus(loc) + 0.1, dispersion=scale)),
                *(Binomial(n=3, p=0.1 + 0.8 * cm.sigmoid(loc)), Gamma(shape=1 + scale, rate=positive(pool))),
                Normal(loc=parameters[0] + x * pick(*pool) + cm.where(pick(*switches), parameters[1], 0), scale=scale),
            ]
            m.observe(
                name,
                pick(*(awkward_options(loc + parameters[0], scale * cm.exp(parameters[1])) if awkward else options)),
            )
    data = {"x": rng.integers(-1, 2, cases) / 2, "flag": rng.integers(0, 2, cases), "offset": rng.normal(size=cases)}
    spec, data = m.build(), data | {"member": rng.integers(0, 3, cases)}
    if not awkward:
        return Problem(spec, simulate(spec, data, rng).data)
    seen = {name: rng.integers(0, 2, cases) * (data["flag"] + abs(data["x"]) > 0) for name in "yw"}
    return Problem(spec, data | seen)


def random_points(problem):
    rng = np.random.default_rng(0)
    return {site.name: rng.normal(size=(2, *problem.shape_of(site.leaf))) for site in problem.spec.parameters}


def brute_force(problem, point):
    """The spec as it was written, evaluated at each value of its discrete variables in turn."""
    spec, (_, case) = problem.spec, problem.sizes
    latents = {site.name: site for site in spec.discretes}

    def joint(values, plates):
        given = {spec[name]: np.zeros(problem.shape_of(spec[name])) + x for name, x in (point | values).items()}
        sites = [site for site in spec.sites if (case in site.plates) == bool(plates)]
        parts = (site.as_factor() for site in sites)
        evaluate = Evaluator(given, problem.evaluator)
        return sum(evaluate(f.log_density if plates else sum_over(f.log_density, *f.plates)) for f in parts)

    def assignments(name):
        if name not in latents:
            return [{}]
        return [{name: value} for value in range(int(problem.evaluator(latents[name].scalar.support[1])) + 1)]

    def given(shared):
        each = [joint(shared | own, [case]) for own in assignments("own")]
        return joint(shared, []) + logsumexp(each, axis=0).sum()

    return logsumexp([given(shared) for shared in assignments("shared")])


@pytest.mark.parametrize("seed", [*range(150), *(pytest.param(n, marks=pytest.mark.slow) for n in range(150, 1000))])
def test_passes_keep_the_log_density(seed):
    problem = random_problem(seed)
    points = random_points(problem)
    optimised = log_density(problem, points, Settings())
    plain = log_density(Problem(problem.spec, problem.data, optimisations=()), points, Settings())
    assert np.isfinite(plain.value).all()
    np.testing.assert_allclose(optimised.value, plain.value, rtol=1e-12)
    assert plain.value[0] == pytest.approx(brute_force(problem, {name: x[0] for name, x in points.items()}), rel=1e-12)
    for name, slope in plain.gradient.items():
        np.testing.assert_allclose(optimised.gradient[name], slope, rtol=1e-9, atol=1e-9)


def check_against_high_precision(backend, seed, awkward):
    """The reference takes the spec as it was written, and shares no arithmetic with any backend."""
    problem = random_problem(seed, awkward)
    points = random_points(problem)
    found, (wanted, _) = (
        log_density(problem, points, Settings(backend=backend)),
        PreciseDensity(problem).bounded(points),
    )
    possible = wanted.value > -1e29
    np.testing.assert_array_equal(found.value > -1e29, possible)
    np.testing.assert_allclose(found.value[possible], wanted.value[possible], rtol=1e-9)
    for name, slope in wanted.gradient.items():
        np.testing.assert_allclose(found.gradient[name][possible], slope[possible], rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("seed", [*range(40), *(pytest.param(n, marks=pytest.mark.slow) for n in range(40, 500))])
def test_awkward_values_keep_the_log_density(seed):
    check_against_high_precision("exact", seed, awkward=True)


def seeds_by_backend():
    for backend, in_ci, in_all in (("numpyro", 12, 40), ("stan", 2, 4), ("pymc", 2, 4)):
        for seed in range(in_all):
            yield pytest.param(backend, seed, marks=pytest.mark.ci if seed < in_ci else pytest.mark.slow)


@pytest.mark.parametrize("awkward", [False, True], ids=["ordinary", "awkward"])
@pytest.mark.parametrize(("backend", "seed"), list(seeds_by_backend()))
def test_generated_code_keeps_the_log_density(backend, seed, awkward):
    check_against_high_precision(backend, seed, awkward)
