"""Global parameters over a plate that has parameters: every mode is integrated, or the model is refused."""

import numpy as np
import pytest
from scipy import special, stats

from crossbayes import Settings, infer
from crossbayes.errors import FitError
from crossbayes.language import Bernoulli, Cauchy, Flat, HalfCauchy, HalfFlat, HalfNormal, Model, Normal, StudentT
from crossbayes.math import sin, where
from tests.multimodal import Case, graded, normal
from tests.test_exact_modes import is_answered

EFFECTS, ERRORS = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])


def contaminated(rng):
    """The narrow mode is at no observed value, and far out in the prior."""
    wide, slope, shift = 10 ** rng.uniform(0, 3), rng.uniform(-4, 4), rng.normal(0, 10)
    narrow, centres = wide * 10 ** rng.uniform(-5, -2), rng.normal(0, wide, rng.integers(1, 3))
    y = np.concatenate([rng.normal(centres, narrow, (4, len(centres))).ravel(), rng.normal(0, wide, 3)])
    m = Model()
    a = m.sample("a", Normal(loc=0, scale=wide))
    with m.plate("member"):
        z, x = m.sample("z", Bernoulli(p=0.5)), m.sample("x", Normal(loc=0, scale=narrow / 2))
        m.observe("y", Normal(loc=where(z, slope * a + shift + x, 0), scale=where(z, narrow, wide)))

    def log_joint(a):
        each = (np.logaddexp(normal(v, slope * a + shift, narrow * 1.25**0.5), normal(v, 0, wide)) for v in y)
        return normal(a, 0, wide) + sum(each) - len(y) * np.log(2)

    return Case(m, {"y": y}, log_joint, [graded((y - shift) / slope, narrow / 8, -12 * wide, 12 * wide)])


def clusters(rng):
    """A Cauchy member that is read with Normal noise has Voigt's profile."""
    wide, slope = 10 ** rng.uniform(0, 3), rng.uniform(1, 9)
    narrow = wide * 10 ** rng.uniform(-4, -1)
    y = rng.normal(rng.normal(0, wide, 2), narrow, (3, 2)).ravel()
    m = Model()
    a = m.sample("a", Normal(loc=0, scale=wide))
    with m.plate("member"):
        m.observe("y", Normal(loc=m.sample("x", Cauchy(loc=slope * a, scale=narrow)), scale=narrow / 3))

    def log_joint(a):
        return normal(a, 0, wide) + sum(np.log(special.voigt_profile(v - slope * a, narrow / 3, narrow)) for v in y)

    return Case(m, {"y": y}, log_joint, [graded(y / slope, narrow / 20, -12 * wide, 12 * wide)])


def frequency(rng):
    times, m = rng.uniform(0, 20, 8), Model()
    y = rng.normal(np.sin(rng.uniform(-3, 3) * times), 0.5)
    a = m.sample("a", Normal(loc=0, scale=1))
    with m.plate("member"):
        m.observe("y", Normal(loc=m.sample("x", Normal(loc=sin(a * m.data("time")), scale=0.3)), scale=0.4))

    def log_joint(a):
        return normal(a, 0, 1) + sum(normal(v, np.sin(a * time), 0.5) for v, time in zip(y, times, strict=True))

    return Case(m, {"y": y, "time": times}, log_joint, [np.linspace(-10, 10, 2001)])


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.ci) for seed in range(1, 3))])
@pytest.mark.parametrize("kind", [contaminated, clusters, frequency])
def test_modes_that_only_the_members_make(kind, seed):
    assert is_answered(kind(np.random.default_rng(seed)))


def test_members_that_are_reached_through_an_index_in_a_grid_of_fits():
    m, y, widths = Model(), np.array([4, 4.2, 8.9, 9.1]), np.array([2, 3])
    a = m.sample("a", Normal(loc=0.5, scale=m.data("width")))
    with m.plate("group") as group:
        x = m.sample("x", Normal(loc=0, scale=3))
    with m.plate("row"):
        m.observe("y", Normal(loc=a**2 + x[m.data("index", indexes=group)], scale=0.2))
    posterior = infer(m, {"y": y, "index": [0, 0, 1, 1]}, Settings(backend="exact"), grid={"width": widths})
    a = np.linspace(-9, 9, 2001)
    weights = np.exp(normal(a, 0.5, widths[:, None]) + sum(normal(v, a**2, np.sqrt(9.02)) for v in (4.1, 9)))
    np.testing.assert_allclose(posterior.mean("a"), weights @ a / weights.sum(axis=1), rtol=1e-6)


def schools(mean, spread, *, centred):
    m = Model()
    a, b = m.sample("a", mean), m.sample("b", spread)
    with m.plate("school"):
        x = m.sample("x", Normal(loc=a, scale=b) if centred else Normal(loc=0, scale=1))
        m.observe("y", Normal(loc=x if centred else a + b * x, scale=m.data("error")))
    return m


def schools_case(m, log_prior, y, errors, means):
    def log_joint(a, log_b):
        each = (normal(v, a, np.hypot(np.exp(log_b), error)) for v, error in zip(y, errors, strict=True))
        return log_prior(a, np.exp(log_b)) + log_b + sum(each)

    edges = [means, np.linspace(-30, 14, 100)]
    return Case(m, {"y": y, "error": errors}, log_joint, edges, lambda a, log_b: {"a": a, "b": np.exp(log_b)})


@pytest.mark.parametrize(
    ("mean", "spread", "log_prior"),
    [
        (Normal(loc=0, scale=5), HalfCauchy(scale=5), lambda a, b: normal(a, 0, 5) + stats.halfcauchy.logpdf(b, 0, 5)),
        (
            StudentT(df=3, loc=0, scale=5),
            HalfCauchy(scale=5),
            lambda a, b: stats.t.logpdf(a, 3, 0, 5) + stats.halfcauchy.logpdf(b, 0, 5),
        ),
        pytest.param(Flat(), HalfFlat(), lambda a, b: 0, marks=pytest.mark.ci),
    ],
    ids=["normal", "student", "flat"],
)
def test_the_centred_eight_schools(mean, spread, log_prior):
    m = schools(mean, spread, centred=True)
    assert is_answered(schools_case(m, log_prior, EFFECTS, ERRORS, graded(5, 2, -1e6, 1e6)))


@pytest.mark.ci
def test_the_stated_error_holds_where_a_funnel_has_a_wide_mouth():
    """The lattice leans, so it resolves the light tails of the mean far worse than the bulk."""
    y = np.array([4.15045848, 4.59893693, 5.43957186, 3.93967079, 4.74278031, 4.15137899, 6.903818, 2.52196271])
    errors = np.array([0.39233079, 0.38566942, 0.78181902, 0.19813491, 0.87614118, 0.51167764, 1.86921794, 1.95383296])
    m = schools(Normal(loc=0, scale=20), HalfCauchy(scale=6.21893552277), centred=True)

    def log_prior(a, b):
        return normal(a, 0, 20) + stats.halfcauchy.logpdf(b, 0, 6.21893552277)

    case = schools_case(m, log_prior, y, errors, graded(4.3, 0.05, -240, 240))
    posterior = infer(m, case.data, Settings(backend="exact"))
    assert abs(posterior.log_evidence - case.brute_force()[0]) < posterior.error < 1e-5


@pytest.mark.parametrize("centred", [True, pytest.param(False, marks=pytest.mark.ci)])
def test_members_that_agree_far_from_the_prior_of_their_mean(centred):
    """A large spread explains them. A small one does far better, with the mean 8 standard deviations out."""
    y, errors = 8 + EFFECTS / 1e5, np.full(8, 1e-4)
    m = schools(Normal(loc=0, scale=1), HalfCauchy(scale=5), centred=centred)

    def log_prior(a, b):
        return normal(a, 0, 1) + stats.halfcauchy.logpdf(b, 0, 5)

    assert is_answered(schools_case(m, log_prior, y, errors, graded([0, 8], 2e-5, -12, 20)))


def test_a_narrow_prior_with_heavy_tails_far_from_the_members():
    m, y = Model(), np.array([0.3, -1.5, 0.9])
    a = m.sample("a", Cauchy(loc=3, scale=1e-4))
    with m.plate("member"):
        m.observe("y", Normal(loc=m.sample("x", Normal(loc=a, scale=0.6)), scale=0.8))

    def log_joint(a):
        return stats.cauchy.logpdf(a, 3, 1e-4) + sum(normal(v, a, 1) for v in y)

    assert is_answered(Case(m, {"y": y}, log_joint, [graded([0, 3], 1e-5, -50, 50, 1.1)]))


@pytest.mark.ci
def test_a_slope_is_no_spread_where_its_members_are_measured_too():
    m, y = Model(), np.array([36.99, 37, 37.01, 37.005, -120, 80])
    a = m.sample("a", HalfNormal(scale=100))
    with m.plate("member"):
        z, x = m.sample("z", Bernoulli(p=0.5)), m.sample("x", Normal(loc=0, scale=1))
        m.observe("measured", Normal(loc=x, scale=1e-3))
        m.observe("y", Normal(loc=where(z, a * x, 0), scale=where(z, 0.01, 100)))
    mean, sd = 1 / (1 + 1e-6), 1e-3 / np.sqrt(1 + 1e-6)

    def log_joint(a):
        each = (np.logaddexp(normal(v, a * mean, np.hypot(0.01, a * sd)), normal(v, 0, 100)) for v in y)
        return normal(a, 0, 100) + sum(each) + 6 * normal(1, 0, np.hypot(1, 1e-3)) - 5 * np.log(2)

    assert is_answered(Case(m, {"y": y, "measured": np.ones(6)}, log_joint, [graded([37, 80], 1e-3, 0, 1200)]))


def test_a_factor_on_a_global_parameter():
    m, y = Model(), np.array([0.3, -1.5, 0.9])
    a = m.sample("a", Normal(loc=0, scale=5))
    m.factor("spike", 15 / (1 + ((a - 1.234) / 1e-4) ** 2))
    with m.plate("member"):
        m.observe("y", Normal(loc=m.sample("x", Normal(loc=a, scale=0.6)), scale=0.8))

    def log_joint(a):
        return normal(a, 0, 5) + 15 / (1 + ((a - 1.234) / 1e-4) ** 2) + sum(normal(v, a, 1) for v in y)

    assert is_answered(Case(m, {"y": y}, log_joint, [graded(1.234, 1e-5, -50, 50, 1.1)]))


@pytest.mark.ci
def test_two_members_leave_a_flat_spread_improper():
    with pytest.raises(FitError, match="proper"):
        infer(
            schools(Flat(), HalfFlat(), centred=True),
            {"y": EFFECTS[:2], "error": ERRORS[:2]},
            Settings(backend="exact"),
        )
