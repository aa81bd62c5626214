"""Time series and Gaussian processes, all with simulated data.

Where a value depends on those before it, the spec reads the series as the input `history`.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crossbayes.ir.expr import Expr
from crossbayes.language import (
    Flat,
    Gamma,
    HalfCauchy,
    HalfFlat,
    HalfNormal,
    Model,
    MultivariateNormal,
    Normal,
    Poisson,
    Uniform,
)
from crossbayes.language.plates import Plate
from crossbayes.math import cholesky, exp, matmul, recur, sqrt, total
from crossbayes.models.corpus.entry import Data, Draws, Entry

_JITTER = 1e-10


def autoregression() -> Model:
    """AR(K), given the first K values."""
    m = Model("autoregression")
    time, lag = m.plate("time"), m.plate("lag")
    alpha = m.sample("alpha", Normal(loc=0, scale=10))
    with lag:
        beta = m.sample("beta", Normal(loc=0, scale=10))
    sigma = m.sample("sigma", HalfCauchy(scale=2.5))
    with time:
        with lag:
            history = m.data("history")
        m.observe("y", Normal(loc=alpha + total(beta * history, lag), scale=sigma))
    return m


def arma() -> Model:
    """ARMA(1, 1), which starts as if from a value of mu and an error of 0."""
    m = Model("arma")
    mu = m.sample("mu", Normal(loc=0, scale=10))
    phi, theta = (m.sample(name, Normal(loc=0, scale=2)) for name in ("phi", "theta"))
    sigma = m.sample("sigma", HalfCauchy(scale=2.5))
    with m.plate("time") as time:
        y = m.data("history")
        forecast = recur(time, mu + phi * mu, lambda forecast: mu + phi * y + theta * (y - forecast))
        m.observe("y", Normal(loc=forecast, scale=sigma))
    return m


def garch() -> Model:
    """GARCH(1, 1), with a flat prior on the region where it is stationary."""
    m = Model("garch")
    first_scale = m.data("sigma1")
    mu = m.sample("mu", Flat())
    alpha0 = m.sample("alpha0", HalfFlat())
    alpha1 = m.sample("alpha1", Uniform(low=0, high=1))
    beta1 = m.sample("beta1", Flat().between(0, 1 - alpha1))
    with m.plate("time") as time:
        y = m.data("history")
        variance = recur(time, first_scale**2, lambda variance: alpha0 + alpha1 * (y - mu) ** 2 + beta1 * variance)
        m.observe("y", Normal(loc=mu, scale=sqrt(variance)))
    return m


def _squared_exponential(m: Model, point: Plate) -> Expr:
    """The covariance of a smooth function between the points x, with priors on its length scale and amplitude."""
    rho = m.sample("rho", Gamma(shape=25, rate=4))
    alpha = m.sample("alpha", HalfNormal(scale=2))
    with point:
        x = m.data("x")
    return alpha**2 * exp(-(((x - x[point.twin.position]) / rho) ** 2) / 2)


def gp_counts() -> Model:
    """Counts whose log rate is a Gaussian process."""
    m = Model("gp_counts")
    point = m.plate("point")
    covariance = _squared_exponential(m, point) + _JITTER * (point.position == point.twin.position)
    with point:
        white = m.sample("f_tilde", Normal(loc=0, scale=1))
        f = m.report("f", matmul(cholesky(covariance, point), white, point))
        m.observe("k", Poisson(rate=exp(f)))
    return m


def gp_regression() -> Model:
    """A Gaussian process seen through noise. As published, `sigma` is the variance of the noise."""
    m = Model("gp_regression")
    point = m.plate("point")
    kernel = _squared_exponential(m, point)
    sigma = m.sample("sigma", HalfNormal(scale=1))
    covariance = kernel + sigma * (point.position == point.twin.position)
    m.observe("y", MultivariateNormal(loc=0, covariance=covariance, over=point))
    return m


def _lagged(data: Data) -> Data:
    """Each value after the first K, and the K before it, latest first."""
    windows = sliding_window_view(data["y"], data["K"] + 1)[:, ::-1]
    return {"y": windows[:, 0], "history": windows[:, 1:]}


def _with_history(data: Data) -> Data:
    return {"history": data["y"]}


def _whitened(draws: Draws, data: Data) -> Draws:
    """The reference keeps f, from which f_tilde follows."""
    alpha, rho, x = draws["alpha"][..., None, None], draws["rho"][..., None, None], data["x"]
    covariance = alpha**2 * np.exp(-(((x[:, None] - x) / rho) ** 2) / 2) + _JITTER * np.eye(len(x))
    return {"f_tilde": np.linalg.solve(np.linalg.cholesky(covariance), draws["f"][..., None])[..., 0]}


ENTRIES = (
    Entry("arK-arK", autoregression, _lagged),
    Entry("arma-arma11", arma, _with_history),
    Entry("garch-garch11", garch, _with_history),
    Entry("gp_pois_regr-gp_pois_regr", gp_counts, parameters=_whitened, tuning={"target_accept": 0.95}),
    Entry("gp_pois_regr-gp_regr", gp_regression),
)
