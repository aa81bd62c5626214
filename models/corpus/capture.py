"""How many there are, when not all are seen. The data are padded with rows of zeros, which may or may not exist."""

import numpy as np

from crossbayes.language import (
    Bernoulli,
    Beta,
    Binomial,
    Cauchy,
    DiscreteUniform,
    HalfCauchy,
    LKJCholesky,
    Model,
    MultivariateNormal,
    Normal,
    Uniform,
)
from crossbayes.math import logit, sigmoid, total
from crossbayes.models.corpus.entry import Data, Entry


def constant_capture() -> Model:
    """Model M0 of a closed population: one chance of capture for all (Kéry and Schaub, 2011)."""
    m = Model("constant_capture")
    omega = m.sample("omega", Uniform(low=0, high=1))
    p = m.sample("p", Uniform(low=0, high=1))
    with m.plate("animal") as animal:
        exists = m.sample("z", Bernoulli(p=omega))
        with m.plate("occasion"):
            m.observe("y", Bernoulli(p=exists * p))
    m.report("N", total(exists, animal))
    return m


def capture_by_occasion() -> Model:
    """Model Mt: a chance of capture for each occasion (Kéry and Schaub, 2011)."""
    m = Model("capture_by_occasion")
    animal, occasion = m.plate("animal"), m.plate("occasion")
    omega = m.sample("omega", Uniform(low=0, high=1))
    with occasion:
        p = m.sample("p", Uniform(low=0, high=1))
    with animal:
        exists = m.sample("z", Bernoulli(p=omega))
        with occasion:
            m.observe("y", Bernoulli(p=exists * p))
    m.report("N", total(exists, animal))
    return m


def capture_by_animal() -> Model:
    """Model Mh: a chance of capture for each animal (Kéry and Schaub, 2011)."""
    m = Model("capture_by_animal")
    occasions = m.data("T")
    omega = m.sample("omega", Uniform(low=0, high=1))
    mean_p = m.sample("mean_p", Uniform(low=0, high=1))
    sigma = m.sample("sigma", Uniform(low=0, high=5))
    with m.plate("animal") as animal:
        exists = m.sample("z", Bernoulli(p=omega))
        p = sigmoid(logit(mean_p) + sigma * m.sample("eps_raw", Normal(loc=0, scale=1)))
        m.observe("y", Binomial(n=occasions, p=exists * p))
    m.report("N", total(exists, animal))
    return m


def survey_returns() -> Model:
    """How many surveys each helper was given, and how readily they come back (Lee and Wagenmakers, 2013)."""
    m = Model("survey_returns")
    theta = m.sample("theta", Uniform(low=0, high=1))
    n = m.sample("n", DiscreteUniform(low=1, high=m.data("nmax")))
    with m.plate("bundle"):
        m.observe("k", Binomial(n=n, p=theta))
    return m


def occupancy() -> Model:
    """Species that may be in the region, and at each site, and be seen on each visit (Dorazio et al., 2006)."""
    m = Model("occupancy")
    species, site, effect = m.plate("species"), m.plate("site"), m.plate("effect", 2)
    visits = m.data("K")
    alpha, beta = (m.sample(name, Cauchy(loc=0, scale=2.5)) for name in ("alpha", "beta"))
    omega = m.sample("Omega", Beta(a=2, b=2))
    with effect:
        sigma = m.sample("sigma_uv", HalfCauchy(scale=2.5))
    factor = m.sample("L_uv", LKJCholesky(concentration=2, over=effect))  # (1 + correlation) / 2 ~ Beta(2, 2)
    with species:
        uv = m.sample("uv", MultivariateNormal(loc=0, cholesky=sigma * factor, over=effect))
        in_region = m.sample("w", Bernoulli(p=omega))
        with site:
            at_site = m.sample("z", Bernoulli(p=in_region * sigmoid(alpha + uv[{effect: 0}])))
            m.observe("X", Binomial(n=visits, p=at_site * sigmoid(beta + uv[{effect: 1}])))
    m.report("N", total(in_region, species))
    return m


def _with_unseen_species(data: Data) -> Data:
    return {"X": np.pad(data["X"], [(0, data["S"] - data["n"]), (0, 0)])}


ENTRIES = (
    Entry("M0_data-M0_model", constant_capture),
    Entry("Mt_data-Mt_model", capture_by_occasion),
    Entry("Mh_data-Mh_model", capture_by_animal, length=3),
    Entry("Survey_data-Survey_model", survey_returns),
    Entry("butterfly-multi_occupancy", occupancy, _with_unseen_species, length=3),
)
