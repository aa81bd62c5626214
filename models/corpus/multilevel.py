"""Multilevel models. Each is centred, or not, as it was published."""

import numpy as np

from crossbayes.language import (
    Bernoulli,
    Binomial,
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    LKJCholesky,
    Model,
    MultivariateNormal,
    Normal,
    Uniform,
)
from crossbayes.math import choose, exp, sigmoid, sqrt
from crossbayes.models.corpus.entry import Data, Draws, Entry, from_one


def eight_schools_noncentred() -> Model:
    """The effects of coaching in eight schools (Rubin, 1981; Gelman et al., 2013)."""
    m = Model("eight_schools_noncentred")
    mu = m.sample("mu", Normal(loc=0, scale=5))
    tau = m.sample("tau", HalfCauchy(scale=5))
    with m.plate("school"):
        theta = m.report("theta", mu + tau * m.sample("theta_trans", Normal(loc=0, scale=1)))
        m.observe("y", Normal(loc=theta, scale=m.data("sigma")))
    return m


def eight_schools_centred() -> Model:
    """The same posterior, in the form whose funnel makes NUTS diverge."""
    m = Model("eight_schools_centred")
    mu = m.sample("mu", Normal(loc=0, scale=5))
    tau = m.sample("tau", HalfCauchy(scale=5))
    with m.plate("school"):
        theta = m.sample("theta", Normal(loc=mu, scale=tau))
        m.observe("y", Normal(loc=theta, scale=m.data("sigma")))
    return m


def radon_varying_slopes() -> Model:
    """Radon in homes, with an intercept and an effect of the floor for each county (Gelman and Hill, 2006)."""
    m = Model("radon_varying_slopes")
    mu_alpha, mu_beta = (m.sample(name, Normal(loc=0, scale=10)) for name in ("mu_alpha", "mu_beta"))
    sigma_alpha, sigma_beta = (m.sample(name, HalfNormal(scale=1)) for name in ("sigma_alpha", "sigma_beta"))
    sigma_y = m.sample("sigma_y", HalfNormal(scale=1))
    with m.plate("county") as county:
        alpha = m.sample("alpha", Normal(loc=mu_alpha, scale=sigma_alpha))
        beta = m.sample("beta", Normal(loc=mu_beta, scale=sigma_beta))
    with m.plate("home"):
        j = m.data("county_idx", indexes=county)
        m.observe("log_radon", Normal(loc=alpha[j] + beta[j] * m.data("floor_measure"), scale=sigma_y))
    return m


def radon_with_uranium() -> Model:
    """Radon in homes, by the floor, the county and the uranium in its soil (Gelman and Hill, 2006)."""
    m = Model("radon_with_uranium")
    mu_alpha = m.sample("mu_alpha", Normal(loc=0, scale=10))
    sigma_alpha, sigma_y = (m.sample(name, HalfNormal(scale=1)) for name in ("sigma_alpha", "sigma_y"))
    with m.plate("term", 2):
        beta = m.sample("beta", Normal(loc=0, scale=10))
    with m.plate("county") as county:
        alpha = m.report("alpha", mu_alpha + sigma_alpha * m.sample("alpha_raw", Normal(loc=0, scale=1)))
    with m.plate("home"):
        j, uranium, floor = m.data("county_idx", indexes=county), m.data("log_uppm"), m.data("floor_measure")
        m.observe("log_radon", Normal(loc=alpha[j] + beta[0] * uranium + beta[1] * floor, scale=sigma_y))
    return m


_GROUPINGS = {"a": "age", "b": "edu", "c": "age_edu", "d": "state", "e": "region_full"}


def election() -> Model:
    """Polls before the US election of 1988, with five crossed groupings of the voters (Gelman and Hill, 2006)."""
    m = Model("election")
    voter = m.plate("voter")
    with m.plate("term", 5):
        beta = m.sample("beta", Normal(loc=0, scale=100))
    with voter:
        black, female, last_vote = m.data("black"), m.data("female"), m.data("v_prev_full")
    log_odds = beta[0] + beta[1] * black + beta[2] * female + beta[3] * last_vote + beta[4] * female * black
    for name, grouping in _GROUPINGS.items():
        sigma = m.sample(f"sigma_{name}", Uniform(low=0, high=100))
        with m.plate(f"{grouping}_group") as group:
            effect = m.sample(name, Normal(loc=0, scale=sigma))
        with voter:
            log_odds += effect[m.data(grouping, indexes=group)]
    with voter:
        m.observe("y", Bernoulli(logit=log_odds))
    return m


def seeds() -> Model:
    """Germination by seed and root extract, with an effect for each plate (Crowder, 1978; the BUGS examples)."""
    m = Model("seeds")
    alpha0, alpha1, alpha2, alpha12 = (m.sample(f"alpha{k}", Normal(loc=0, scale=1000)) for k in (0, 1, 2, 12))
    tau = m.sample("tau", Gamma(shape=1e-3, rate=1e-3))
    with m.plate("dish"):
        b = m.sample("b", Normal(loc=0, scale=1 / sqrt(tau)))
        x1, x2 = m.data("x1"), m.data("x2")
        m.observe("n", Binomial(n=m.data("N"), logit=alpha0 + alpha1 * x1 + alpha2 * x2 + alpha12 * x1 * x2 + b))
    return m


def item_response() -> Model:
    """Test items whose log discrimination and difficulty are correlated (Glas and van der Linden, 2003; Furr, 2016)."""
    m = Model("item_response")
    item, person, trait = m.plate("item"), m.plate("person"), m.plate("trait", 2)
    with trait:
        mu = m.sample("mu", Normal(loc=0, scale=choose(trait.position, 1, 5)))
        tau = m.sample("tau", Exponential(rate=0.1))
    factor = m.sample("L_Omega", LKJCholesky(concentration=4, over=trait))
    with person:
        theta = m.sample("theta", Normal(loc=0, scale=1))
    with item:
        xi = m.sample("xi", MultivariateNormal(loc=mu, cholesky=tau * factor, over=trait))
        discrimination, difficulty = m.report("alpha", exp(xi[{trait: 0}])), m.report("beta", xi[{trait: 1}])
        with person:
            m.observe("y", Bernoulli(logit=discrimination * (theta - difficulty)))
    return m


def surgical() -> Model:
    """Deaths after surgery in twelve hospitals (the BUGS examples, volume 1)."""
    m = Model("surgical")
    mu = m.sample("mu", Normal(loc=0, scale=1000))
    variance = m.sample("sigmasq", InverseGamma(shape=1e-3, scale=1e-3))
    with m.plate("hospital"):
        b = m.sample("b", Normal(loc=mu, scale=sqrt(variance)))
        m.observe("r", Binomial(n=m.data("n"), logit=b))
    m.report("pop_mean", sigmoid(mu))
    return m


def _standardised_effects(draws: Draws, _: Data) -> Draws:
    return {"theta_trans": (draws["theta"] - draws["mu"][..., None]) / draws["tau"][..., None]}


def _counties(data: Data) -> Data:
    return from_one(county=data["J"])


def _voter_groups(data: Data) -> Data:
    return from_one(**{f"{grouping}_group": data[f"n_{grouping}"] for grouping in _GROUPINGS.values()})


def _answers_by_item_and_person(data: Data) -> Data:
    answers = np.full((data["I"], data["J"]), np.nan)
    answers[data["ii"] - 1, data["jj"] - 1] = data["y"]
    return {"y": answers}


ENTRIES = (
    Entry("eight_schools-eight_schools_noncentered", eight_schools_noncentred, parameters=_standardised_effects),
    Entry("eight_schools-eight_schools_centered", eight_schools_centred),
    Entry("radon_mn-radon_variable_intercept_slope_centered", radon_varying_slopes, _counties),
    Entry("radon_all-radon_hierarchical_intercept_noncentered", radon_with_uranium, _counties),
    Entry("election88-election88_full", election, _voter_groups),
    Entry("seeds_data-seeds_model", seeds, tuning={"target_accept": 0.9}, length=2),
    Entry("sat-hier_2pl", item_response, _answers_by_item_and_person),
    Entry("surgical_data-surgical_model", surgical),
)
