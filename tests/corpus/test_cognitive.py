"""The cognitive models recover the parameters behind data that NumPy simulates, with no help from their specs."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from crossbayes import Settings, infer
from crossbayes.models.corpus import cognitive

pytestmark = [pytest.mark.ci, pytest.mark.filterwarnings("error::crossbayes.errors.FitWarning")]

SETTINGS = Settings(backend="numpyro", chains=2, warmup=400, draws=1200, jobs=1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_recovers(posterior, name, truth, *, sd):
    """The truth is as near as the posterior claims, and that has an SD below `sd`, so it owes little to the prior."""
    errors = (posterior.mean(name) - truth) / posterior.sd(name)
    assert abs(errors).max() < 4, name
    assert errors.size < 10 or 0.5 < np.sqrt(np.mean(errors**2)) < 1.5, name
    assert np.median(posterior.sd(name)) < sd, name


def test_q_learning_over_40_people_and_500_trials(rng):
    people, trials = np.arange(40), 500
    logit_rate, log_sensitivity = rng.normal(-1, 0.7, 40), rng.normal(1.4, 0.4, 40)
    values, choices, rewards = np.full((40, 2), 0.5), np.zeros((40, trials), int), np.zeros((40, trials))
    for trial in range(trials):
        weights = np.exp(np.exp(log_sensitivity)[:, None] * values)
        choices[:, trial] = chosen = rng.random(40) < weights[:, 1] / weights.sum(axis=1)
        rewards[:, trial] = rng.random(40) < np.where(chosen == trial // 50 % 2, 0.8, 0.2)  # the better one swaps
        place = people, choices[:, trial]
        values[place] += expit(logit_rate) * (rewards[:, trial] - values[place])
    posterior = infer(cognitive.q_learning(), {"choice": choices, "history": choices, "reward": rewards}, SETTINGS)
    assert_recovers(posterior, "logit_rate", logit_rate, sd=0.3)
    assert_recovers(posterior, "log_sensitivity", log_sensitivity, sd=0.15)
    assert_recovers(posterior, "mean_logit_rate", -1, sd=0.2)
    assert_recovers(posterior, "sd_log_sensitivity", 0.4, sd=0.1)


def test_signal_detection(rng):
    d, c, trials = rng.normal(1.5, 0.5, (30, 1)), rng.normal(0.2, 0.3, (30, 1)), np.full(30, 200)
    hits, alarms = ((rng.normal(size=(30, 200)) + shift > c).sum(axis=1) for shift in (d / 2, -d / 2))
    data = {"hits": hits, "false_alarms": alarms, "signals": trials, "noises": trials}
    posterior = infer(cognitive.signal_detection(), data, SETTINGS)
    assert_recovers(posterior, "d", d[:, 0], sd=0.2)
    assert_recovers(posterior, "c", c[:, 0], sd=0.1)
    assert_recovers(posterior, "mean_d", 1.5, sd=0.15)


def test_guessers_with_missing_answers(rng):
    guesses, ease = rng.random(150) < 0.3, rng.uniform(0.75, 0.95, 40)
    correct = (rng.random((150, 40)) < np.where(guesses[:, None], 0.5, ease)).astype(float)
    correct[rng.random(correct.shape) < 0.2] = np.nan
    correct[0] = np.nan
    posterior = infer(cognitive.guessers(), {"correct": correct}, SETTINGS)
    assert_recovers(posterior, "share", 0.3, sd=0.05)
    assert_recovers(posterior, "ease", ease, sd=0.06)
    assert np.mean((posterior.mean("guesses") > 0.5) == guesses) > 0.93
    assert posterior.mean("guesses")[0] == pytest.approx(posterior.mean("share"))  # who gave no answer at all


def test_ordinal_probit(rng):
    condition, cutpoints = rng.integers(2, size=800), np.array([-1, -0.2, 0.5, 1.6])
    rating = np.searchsorted(cutpoints, 0.7 * condition + rng.normal(size=800))
    posterior = infer(cognitive.ratings(), {"condition": condition, "rating": rating, "threshold": 4}, SETTINGS)
    assert_recovers(posterior, "effect", 0.7, sd=0.1)
    assert_recovers(posterior, "cutpoints", cutpoints, sd=0.1)


def test_censored_response_times(rng):
    condition = rng.integers(2, size=1000)
    time = np.minimum(rng.lognormal(-0.4 + 0.3 * condition, 0.5), 1)
    assert np.mean(time == 1) > 0.25
    posterior = infer(cognitive.response_times(), {"condition": condition, "time": time, "deadline": 1}, SETTINGS)
    for name, truth, sd in [("mu", -0.4, 0.03), ("effect", 0.3, 0.04), ("sigma", 0.5, 0.02)]:
        assert_recovers(posterior, name, truth, sd=sd)


def test_dawid_skene(rng):
    prevalence = np.array([0.5, 0.3, 0.2])
    confusion = np.array([[rng.dirichlet(2 + 8 * row) for row in np.eye(3)] for _ in range(5)])
    truth = rng.choice(3, 400, p=prevalence)
    label = [[rng.choice(3, p=rater[kind]) for rater in confusion] for kind in truth]
    better_than_chance = replace(SETTINGS, start={"confusion": [0.2 + 0.4 * np.eye(3)] * 5})
    posterior = infer(cognitive.dawid_skene(), {"label": label, "kind": 3}, better_than_chance)
    assert_recovers(posterior, "prevalence", prevalence, sd=0.04)
    assert_recovers(posterior, "confusion", confusion, sd=0.05)
    guessed = np.argmax([posterior.mean(posterior.problem.spec["truth"] == kind) for kind in range(3)], axis=0)
    assert np.mean(guessed == truth) > np.mean(np.transpose(label) == truth, axis=1).max()
