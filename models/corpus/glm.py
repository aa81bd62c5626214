"""Generalised linear models, and a growth curve."""

from crossbayes.language import Bernoulli, Flat, Gamma, Model, Normal, Poisson, Uniform
from crossbayes.math import cumsum, exp, sqrt
from crossbayes.models.corpus.entry import Entry


def wells() -> Model:
    """Whether a household leaves its unsafe well, by distance and arsenic (Gelman and Hill, 2006)."""
    m = Model("wells")
    alpha = m.sample("alpha", Flat())
    with m.plate("term", 3):
        beta = m.sample("beta", Flat())
    with m.plate("household"):
        distance, arsenic = m.data("dist") / 100, m.data("arsenic")
        log_odds = alpha + beta[0] * distance + beta[1] * arsenic + beta[2] * distance * arsenic
        m.observe("switched", Bernoulli(logit=log_odds))
    return m


def population_trend() -> Model:
    """Yearly counts about a cubic trend (Kéry and Schaub, 2011)."""
    m = Model("population_trend")
    alpha = m.sample("alpha", Uniform(low=-20, high=20))
    beta1, beta2, beta3 = (m.sample(f"beta{power}", Uniform(low=-10, high=10)) for power in (1, 2, 3))
    with m.plate("survey"):
        year = m.data("year")
        m.observe("C", Poisson(rate=exp(alpha + beta1 * year + beta2 * year**2 + beta3 * year**3)))
    return m


def dogs() -> Model:
    """Whether a dog is shocked, by the shocks that it has avoided and had so far (Gelman and Hill, 2006)."""
    m = Model("dogs")
    with m.plate("term", 3):
        beta = m.sample("beta", Normal(loc=0, scale=100))
    with m.plate("dog"), m.plate("trial") as trial:
        history = m.data("history")
        shocks = cumsum(history, trial) - history
        avoidances = trial.position - shocks
        m.observe("y", Bernoulli(logit=beta[0] + beta[1] * avoidances + beta[2] * shocks))
    return m


def dugongs() -> Model:
    """The length of a dugong, which nears an asymptote with age (the BUGS examples, volume 2)."""
    m = Model("dugongs")
    alpha = m.sample("alpha", Normal(loc=0, scale=1000))
    beta = m.sample("beta", Normal(loc=0, scale=1000))
    decay = m.sample("lambda", Uniform(low=0.5, high=1))
    tau = m.sample("tau", Gamma(shape=1e-4, rate=1e-4))
    with m.plate("dugong"):
        m.observe("Y", Normal(loc=alpha - beta * decay ** m.data("x"), scale=1 / sqrt(tau)))
    return m


ENTRIES = (
    Entry("wells_data-wells_interaction_model", wells),
    Entry("GLM_Poisson_Data-GLM_Poisson_model", population_trend),
    Entry("dogs-dogs", dogs, lambda data: {"history": data["y"]}),
    Entry("dugongs_data-dugongs_model", dugongs, tuning={"target_accept": 0.9}),
)
