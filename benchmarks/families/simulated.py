"""Data for each family, at `size` times its usual rows. Predictors come standardised, as the guides advise."""

import numpy as np
from scipy.special import expit


def data_for(family, size=1):
    """As JSON would hold them."""
    data = FAMILIES[family](np.random.default_rng(0), size)
    return {name: np.asarray(value).tolist() for name, value in (data | {"rows": len(data["y"])}).items()}


def _predictors(rng, rows, count):
    """Neighbouring columns have a correlation of 0.5."""
    lags = abs(np.subtract.outer(range(count), range(count)))
    return rng.normal(size=(rows, count)) @ np.linalg.cholesky(0.5**lags).T


def _standardised(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def regression(rng, size):
    x = _standardised(_predictors(rng, round(1500 * size), 6))
    return {"columns": 6, "x": x, "y": rng.normal(1 + x @ np.linspace(-1, 1, 6), 1.5)}


def glm(rng, size):
    """Three of the predictors are yes or no. Two are continuous, so no rows are equal."""
    x = _predictors(rng, round(2000 * size), 5)
    x = _standardised(np.hstack([x[:, :2], x[:, 2:] > 0.3]))
    return {"columns": 5, "x": x, "y": rng.binomial(1, expit(-0.5 + x @ np.linspace(-0.8, 0.8, 5)))}


def multilevel(rng, size):
    """Groups of uneven sizes, about 8 rows each, which say little of their own levels."""
    groups, rows = round(150 * size), round(1200 * size)
    group, x = rng.choice(groups, rows, p=rng.dirichlet(np.full(groups, 2))), rng.normal(size=rows)
    return {"groups": groups, "group": group, "x": x, "y": rng.normal(rng.normal(1, 0.4, groups)[group] + 0.7 * x)}


def capture(rng, size):
    x = rng.normal(size=round(600 * size))
    return {"visits": 5, "x": x, "y": rng.binomial(5, 0.35 * rng.binomial(1, expit(0.3 + x)))}


def mixture(rng, size):
    part = rng.binomial(1, 0.6, round(1000 * size))
    return {"y": rng.normal(np.array([-2, 2])[part], np.array([0.7, 1])[part])}


def markov(rng, size):
    state = np.cumsum(rng.random(round(400 * size)) < 0.15) % 2
    return {"y": rng.normal(np.array([-1.5, 1.5])[state], 0.8)}


def series(rng, size):
    level, y = 1.0, []
    for error in rng.normal(size=round(600 * size)):
        y.append(level + error)
        level = 1 + 0.7 * (level - 1) + 0.5 * error
    return {"y": y, "history": y}


FAMILIES = {each.__name__: each for each in (regression, glm, multilevel, capture, mixture, markov, series)}
