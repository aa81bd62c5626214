import numpy as np
import pytest
from scipy import stats

from crossbayes import Problem, simulate
from crossbayes.errors import InputError
from crossbayes.language import Categorical, Gamma, HalfNormal, Model, Normal, Poisson
from tests.language.families import DENSITIES, FAMILIES

DRAWS = 20_000


def alone(name):
    m = Model()
    with m.plate("copy", size=DRAWS):
        m.sample("x", FAMILIES[name].ours(**FAMILIES[name].parameters))
    return m.build(), FAMILIES[name].scipy(**FAMILIES[name].parameters)


@pytest.mark.parametrize("name", FAMILIES)
def test_draws_follow_scipy(name):
    spec, twin = alone(name)
    drawn = np.sort(simulate(spec, {}).truth["x"])
    values = np.unique(drawn)
    distance = np.abs(np.searchsorted(drawn, values, side="right") / DRAWS - twin.cdf(values)).max()
    assert distance < stats.kstwo.isf(1e-4, DRAWS)
    assert (name in DENSITIES) != (drawn % 1 == 0).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_support_is_scipys(name):
    spec, twin = alone(name)
    ends = [Problem(spec, {}).evaluator(end) for end in spec.sites[0].scalar.support]
    low, high = twin.support()
    is_endless = name in ("poisson_at_least", "poisson_from_3", "negative_binomial_from_3")  # the twin is a finite list
    assert ends == [low, np.inf if is_endless else high]


@pytest.fixture(scope="module")
def grouped():
    m = Model()
    with m.plate("kind") as kind:
        mean, share = m.sample("mean", Normal(loc=0, scale=5)), m.data("share")
    noise = m.sample("noise", HalfNormal(scale=1))
    with m.plate("case"):
        chosen = m.sample("chosen", Categorical(probs=share))
        with kind:
            m.observe("y", Normal(loc=mean[chosen] + 100 * kind.position, scale=noise))
    return m.build()


def test_observations_follow_their_parents_and_can_be_fitted(grouped):
    truth, data = simulate(grouped, {"share": [1, 3], "case": 4000}, fixed={"mean": [-2, 7], "noise": 0.1})
    residuals = data["y"] - np.array([-2, 7])[truth["chosen"].astype(int), None] - [0, 100]
    assert residuals.std() == pytest.approx(0.1, rel=0.05)
    assert truth["chosen"].mean() == pytest.approx(0.75, abs=0.03)
    assert list(Problem(grouped, data).sizes.values()) == [2, 4000]


def test_a_seed_decides_the_draws(grouped):
    first, again, other = (simulate(grouped, {"share": [1, 3], "case": 3}, seed).data["y"] for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()


@pytest.mark.parametrize(
    ("fixed", "message"),
    [({"y": 0}, "cannot fix 'y'"), ({"mean": [1, 2, 3]}, r"shape \(2,\)"), ({"chosen": 2}, "outside the support")],
)
def test_bad_fixed_values(grouped, fixed, message):
    with pytest.raises(InputError, match=message):
        simulate(grouped, {"share": [1, 3], "case": 3}, fixed=fixed)


def test_a_draw_that_breaks_a_later_variable_is_named():
    m = Model()
    m.observe("y", Poisson(rate=m.sample("x", Gamma(shape=2, rate=3)) - 50))
    with pytest.raises(InputError, match=r"line \d+: cannot simulate y"):
        simulate(m.build(), {})
