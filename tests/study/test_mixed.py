"""The mixed model, on simulated participants with a known effect."""

import numpy as np
import pytest

from crossbayes import Settings
from crossbayes.backend import load_backend
from crossbayes.errors import SetupError
from crossbayes.models.bags.study import mixed, read_guesses, simulate_guesses, study
from crossbayes.models.bags.study.people import hidden_guessed
from crossbayes.models.bags.sweep import Grid
from tests.study.oracles import mixed_model_by_likelihood, simulated_participants

SETTINGS = {"chains": 2, "warmup": 500, "draws": 500, "jobs": 1}


def fitted(frame, **settings):
    return list(mixed.fit_mixed(read_guesses(frame), Settings(**SETTINGS | settings)).table.records())


@pytest.mark.parametrize(
    "backend", ["exact", *(pytest.param(name, marks=pytest.mark.slow) for name in ("stan", "pymc"))]
)
@pytest.mark.parametrize("effect", [0, 0.8])
def test_a_known_effect_is_recovered_as_maximum_likelihood_recovers_it(backend, effect):
    frame = simulated_participants(45, effect, seed=0)
    rows = fitted(frame, backend=backend)
    assert rows[0]["term"] == "skewed - uniform" and rows[0]["backend"] == backend.replace("exact", "numpyro")
    for row, truth in zip(rows, (effect, -0.5, 0.7, 0.5), strict=True):
        assert abs(row["mean"] - truth) < 3 * row["sd"]
    estimate, error = mixed_model_by_likelihood(frame)
    assert rows[0]["mean"] == pytest.approx(estimate, abs=error / 4)
    assert rows[0]["sd"] == pytest.approx(error, rel=0.2)


@pytest.mark.slow
def test_intervals_cover_the_effect_as_often_as_they_claim():
    effects = [fitted(simulated_participants(45, 0.5, seed))[0] for seed in range(40)]
    covered = sum(row["low"] < 0.5 < row["high"] for row in effects)
    mean = np.mean([row["mean"] for row in effects])
    print(f"covered {covered} of 40; mean estimate {mean:.3f}")
    assert covered >= 34  # fewer has a chance of 0.003
    assert mean == pytest.approx(0.5, abs=3 * effects[0]["sd"] / np.sqrt(40))


def test_the_simulator_has_the_means_that_it_is_given():
    guesses = simulate_guesses(4000, effect=0.5, level=0.2, participant_sd=0.6, bag_sd=0.3)
    uniform, skewed = (hidden_guessed(guesses, name) for name in ("uniform", "skewed"))
    mean = np.exp(0.2 + (0.6**2 + 0.3**2) / 2)
    assert (uniform.mean(), skewed.mean()) == pytest.approx((mean, mean * np.exp(0.5)), rel=0.05)
    between_bags = np.cov(uniform.T)[np.triu_indices(7, 1)].mean()
    assert between_bags == pytest.approx(mean**2 * np.expm1(0.6**2), rel=0.2)


def test_without_a_sampler_the_rest_still_runs(monkeypatch):
    def missing(name):
        if name == "exact":
            return load_backend(name)
        raise SetupError(f"install it with: pip install crossbayes[{name}]")

    monkeypatch.setattr("crossbayes.fitting.load_backend", missing)
    result = study(simulate_guesses(10), grid=Grid(lambdas=[0.1], shapes=[2]), settings=Settings())
    text = str(result)
    assert "Not run" in text and "pip install crossbayes[numpyro]" in text and "The best priors" in text
    with pytest.raises(SetupError, match="none is installed"):
        result.table("mixed")
