"""The posterior test: its verdicts, its power, and its false alarms."""

import numpy as np
import pytest
from scipy import stats

from crossbayes import Problem, Settings, solve
from crossbayes import language as cb
from crossbayes.agreement import against, judge
from crossbayes.agreement.decision import decide
from crossbayes.agreement.evidence import Reference, compare_pair
from crossbayes.models.bags.spec import bag_spec
from crossbayes.results.draws import SampledPosterior
from tests.agreement import studies
from tests.jags import needs_jags


@pytest.fixture(scope="module")
def imitator():
    return studies.Imitator()


def one_variable(distribution):
    m = cb.Model()
    m.sample("x", distribution)
    return Problem(m.build(), {})


def test_power_at_an_ess_of_500():
    for row in studies.power(60, [(500, 0.5)]).records():
        if row["draws"] == "right":
            assert row["disagree"] <= 2
            assert row["of_those_agree"] >= 0.95 * row["measured_enough"] > 10
        else:
            assert row["disagree"] >= 57, row


def test_the_shift_said_to_be_detectable_is_about_the_least_that_is():
    reference, rng = Reference(one_variable(cb.Normal(loc=0, scale=1))), np.random.default_rng(0)

    def judged(shift):
        draws = SampledPosterior(reference.problem, Settings(), {"x": rng.normal(shift, size=(4, 250))})
        return decide(reference.compare(draws))

    limit = judged(0).detectable
    caught = [sum(judged(share * limit).verdict == "disagree" for _ in range(100)) for share in (1, 0.5)]
    assert caught[0] >= 90
    assert caught[1] <= 50


def test_too_few_draws_can_show_a_fault_but_not_its_absence(imitator):
    alpha = imitator.draws(0, 200, 0.5)
    assert decide(imitator.evidence(alpha)).exit_status == 3
    assert decide(imitator.evidence(2 * alpha)).exit_status == 1


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda x: x * [[1], [1], [1], [3]], "R-hat"),
        (lambda x: np.where([[1], [0], [0], [0]], x[0, 0], x), "stuck"),
        (lambda x: np.full_like(x, 0.2), "stuck"),
        (lambda x: np.sort(x), "R-hat"),
    ],
)
def test_bad_chains_are_inconclusive(imitator, spoil, reason):
    judgement = decide(imitator.evidence(spoil(imitator.draws(0, 4000))))
    assert judgement.verdict == "inconclusive"
    assert reason in judgement.reason


def test_a_few_wild_draws_are_caught(imitator):
    alpha = imitator.draws(0, 4000)
    alpha[:, 0] = 500
    judgement = decide(imitator.evidence(alpha))
    assert (judgement.verdict, judgement.quantity) == ("disagree", "alpha strays")


def test_the_right_mean_and_spread_are_not_enough():
    uniform = np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, (4, 1000))
    assert against(one_variable(cb.Normal(loc=0, scale=1)), {"x": uniform}).verdict == "disagree"


def test_a_discrete_variable_that_skips_values_is_caught():
    exact = solve(studies.SKEWED, Settings())
    k = exact.draws("k").copy()
    k[..., 0] += (k[..., 0] == 9) * np.random.default_rng(0).choice([-1, 1], k.shape[:2])
    judgement = judge(SampledPosterior(exact.problem, Settings(), {"alpha": exact.draws("alpha"), "k": k}))
    assert judgement.verdict == "disagree"
    assert judgement.quantity.startswith("k[0] bin")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (cb.Cauchy(loc=0, scale=1), stats.cauchy()),
        (cb.LogNormal(loc=0, scale=3), stats.lognorm(3)),
        (cb.Gamma(shape=0.3, rate=2), stats.gamma(0.3, scale=0.5)),
        (cb.Bernoulli(p=0.001), stats.bernoulli(0.001)),
        (cb.Bernoulli(p=0.5), stats.bernoulli(0.5)),
    ],
    ids=["no mean", "very skewed", "a pole", "a rare event", "a coin"],
)
def test_awkward_quantities_raise_few_false_alarms(ours, theirs):
    reference, rng = Reference(one_variable(ours)), np.random.default_rng(0)
    draws = (
        SampledPosterior(reference.problem, Settings(), {"x": theirs.rvs((4, 250), rng) * 1.0}) for _ in range(150)
    )
    verdicts = [decide(reference.compare(each)).verdict for each in draws]
    assert verdicts.count("agree") >= 146  # at a rate of 1%, five alarms come by chance once in 50 times


def test_pooling_finds_a_bias_that_no_one_fit_shows(imitator):
    sd = imitator.reference.exact.sd("alpha")
    right, biased = (
        [fit for seed in range(60) for fit in imitator.evidence(imitator.draws(seed, 600, 0.5) + shift * sd)]
        for shift in (0, 0.03)
    )
    assert decide(right).verdict == "agree"
    judgement = decide(biased)
    assert (judgement.verdict, judgement.fit, judgement.quantity) == ("disagree", "all fits", "alpha mean")
    assert judgement.detectable > 5 * judgement.detectable_shared


def test_a_grid_names_its_worst_fit_and_its_failures():
    problem = Problem(bag_spec(), studies.SKEWED.data, {"shape": [1, 3], "rate": [2, 5]})
    posterior = solve(problem, Settings(chains=1)).sampled
    assert judge(posterior).verdict == "agree"

    alpha = posterior.values["alpha"].copy()
    alpha[1, 0] *= 1.2
    judgement = judge(SampledPosterior(problem, Settings(), {"alpha": alpha}))
    assert (judgement.verdict, judgement.fit, judgement.quantity) == ("disagree", "shape=3 rate=2", "alpha mean")

    alpha[1, 0] = np.nan
    judgement = judge(SampledPosterior(problem, Settings(), {"alpha": alpha}))
    assert judgement.verdict == "disagree"
    assert "no result" in judgement.reason
    assert "shape=3 rate=2" in judgement.reason


def test_nothing_to_judge_is_inconclusive():
    assert judge([]).verdict == "inconclusive"


def test_pairs_of_samplers(imitator):
    def verdict(seed, fault):
        first, second = fault(imitator.draws(seed, 2000, 0.5)), imitator.draws(1000 + seed, 2000, 0.2)
        pair = (SampledPosterior(imitator.problem, Settings(), {"alpha": alpha}) for alpha in (first, second))
        return decide(compare_pair(*pair, only_given=True)).verdict

    for name, fault in imitator.faults.items():
        assert sum(verdict(seed, fault) == ("agree" if name == "right" else "disagree") for seed in range(10)) == 10


@needs_jags
def test_real_jags():
    assert studies.judge_jags(1000).verdict == "inconclusive"
    assert studies.judge_jags(20_000).verdict == "agree"
    assert studies.judge_jags(20_000, rate=0.5).verdict == "disagree"


@pytest.mark.slow
@pytest.mark.parametrize("model", studies.FALSE_ALARM_CASES)
def test_the_false_alarm_rate(model):
    verdicts = [judgement.verdict for judgement in studies.false_alarms(300, model)]
    assert stats.binomtest(300 - verdicts.count("agree"), 300, 0.01, alternative="greater").pvalue > 0.05


def test_draws_on_a_wide_support_match_its_pmf():
    problem = Problem(
        bag_spec(), {"counts": [[9, 4, 2, 1, 1, 1]], "lambda": 0.01, "max_types": 100_000, "shape": 1, "rate": 2}
    )
    posterior = solve(problem, Settings(draws=5000))
    assert (posterior.pmf("k").weights > 1).any()
    assert judge(posterior).verdict == "agree"
