"""The bag model of Navarro (2013), as the paper states it, and Pitman-Yor bags for heavier tails."""

from collections.abc import Callable
from functools import cache
from typing import Literal

from crossbayes.ir.distribution import Distribution
from crossbayes.language import (
    Binomial,
    Expr,
    Gamma,
    Model,
    PitmanYor,
    Plate,
    Spec,
    SymmetricDirichlet,
    Uniform,
    UnlabelledMultinomial,
)
from crossbayes.math import exp, log_rising, maximum

POPULATION = 100
"""The marbles in each of the paper's bags."""

Prior = Callable[[Model], Distribution]
"""Declares whatever inputs or variables a prior needs, and returns the prior."""

Sharing = Literal["shared", "separate", "group"]
"""Whether a parameter has one value in all, one for each bag, or one for each group (data `group_of_bag`)."""


def paper_alpha_prior(m: Model) -> Distribution:
    return Gamma(shape=m.data("shape"), rate=m.data("rate"))


def paper_k_prior(m: Model) -> Distribution:
    return Binomial(n=m.data("max_types"), p=m.data("lambda")).at_least(1)


@cache
def bag_spec(
    alpha_prior: Prior = paper_alpha_prior,
    k_prior: Prior = paper_k_prior,
    sharing: Sharing = "shared",
    population: int | None = POPULATION,
) -> Spec:
    """`population` is the number of tokens that a bag holds in all, where that is known."""
    m = Model("bags")
    bags = m.plate("bag")
    alpha = _sample_for_bags(m, "alpha", alpha_prior(m), bags, sharing)
    prior_on_k = k_prior(m)
    with bags:
        k = m.sample("k", prior_on_k)
        theta = m.sample("theta", SymmetricDirichlet(alpha, size=k))
        seen = m.observe("counts", UnlabelledMultinomial(theta))

        hidden = k - seen.types
        m.report("p_hidden", hidden > 0)
        m.report("p_next_new", hidden * alpha / (k * alpha + seen.tokens))
        if population is not None:
            undrawn = maximum(population - seen.tokens, 0)
            m.report("population_types", k - hidden * chance_missed(k, alpha, seen.tokens, undrawn))
    return m.build()


@cache
def pitman_yor_spec(sharing: Sharing = "shared", discount_sharing: Literal["shared", "separate"] = "shared") -> Spec:
    """Bags of infinitely many types. `sharing` applies to the concentration."""
    m = Model("pitman_yor")
    bags = m.plate("bag")
    discount = _sample_for_bags(m, "discount", Uniform(low=0, high=m.data("max_discount")), bags, discount_sharing)
    prior = Uniform(low=m.data("min_log_concentration"), high=m.data("max_log_concentration"))
    concentration = exp(_sample_for_bags(m, "log_concentration", prior, bags, sharing))
    with bags:
        theta = m.sample("theta", PitmanYor(discount=discount, concentration=concentration))
        seen = m.observe("counts", UnlabelledMultinomial(theta))
        m.report("p_next_new", (concentration + discount * seen.types) / (concentration + seen.tokens))
    return m.build()


def chance_missed(k: Expr, alpha: Expr, tokens: Expr, more: Expr) -> Expr:
    """The chance that one particular unseen type is missed by `more` further draws."""
    return exp(log_rising((k - 1) * alpha + tokens, more) - log_rising(k * alpha + tokens, more))


def _sample_for_bags(m: Model, name: str, prior: Distribution, bags: Plate, sharing: Sharing) -> Expr:
    if sharing == "shared":
        return m.sample(name, prior)
    with bags if sharing == "separate" else m.plate("group") as plate:
        value = m.sample(name, prior)
    if plate is bags:
        return value
    with bags:
        return value[m.data("group_of_bag", indexes=plate)]
