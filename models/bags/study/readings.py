"""Ways to read the paper's model. Each changes the priors or the spec of `bag_spec`, and keeps its likelihood."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from crossbayes.ir.distribution import Distribution, Factor
from crossbayes.ir.functions import log_falling, where
from crossbayes.ir.spec import Site
from crossbayes.language import Binomial, Gamma, Model, Spec
from crossbayes.models.bags.spec import bag_spec
from crossbayes.partitions.partition import Partition


class Reading(NamedTuple):
    name: str
    basis: str
    """Why one might read the paper this way."""
    build: Callable[[], Spec] = bag_spec
    max_types: int | None = None
    """None keeps the grid's."""

    @property
    def spec(self) -> Spec:
        return _with_complement(self.build)


@cache
def _with_complement(build: Callable[[], Spec]) -> Spec:
    """Report `p_none` too, which keeps its digits where `p_hidden` is within rounding of 1."""
    spec = build()
    return replace(spec, reports={"p_hidden": spec["p_hidden"], "p_none": spec["k"] == _seen(spec).types})


def _scale_prior(m: Model) -> Distribution:
    return Gamma(shape=m.data("shape"), rate=1 / m.data("rate"))


def _with_scale() -> Spec:
    return bag_spec(_scale_prior)


def _without_labellings() -> Spec:
    """A factor divides k!/(k-m)! out again, as padding the counts with zeros does."""
    spec = bag_spec()
    k, types = _site(spec, "k"), _seen(spec).types
    undo = where(k.leaf >= types, -log_falling(k.leaf, types), 0)
    return replace(spec, factors=(Factor("labellings", undo, k.plates),))


def _capped_at_tokens() -> Spec:
    spec = bag_spec()
    prior = Binomial(n=_seen(spec).tokens, p=spec["lambda"]).at_least(1)
    sites = tuple(replace(site, distribution=prior) if site.name == "k" else site for site in spec.sites)
    return replace(spec, sites=sites)


def _site(spec: Spec, name: str) -> Site:
    return next(site for site in spec.sites if site.name == name)


def _seen(spec: Spec) -> Partition:
    counts = _site(spec, "counts").value
    assert isinstance(counts, Partition)
    return counts


_CONJECTURE = "a conjecture, made after seeing the printed prior fail"
PRINTED = Reading("printed", "the paper's figures, at most 100 types and Gamma(shape, rate) as in JAGS")
CAP_20 = Reading("cap 20", f"at most 20 types; {_CONJECTURE}", max_types=20)
READINGS = (
    PRINTED,
    Reading("scale", "the Gamma's second parameter is a scale, which is the paper's word", _with_scale),
    Reading(
        "no k!/(k-m)!", "without the factor for unlabelled types, a slip that is easy to make", _without_labellings
    ),
    Reading("cap n", "at most as many types as draws, as the paper's equation prints", _capped_at_tokens),
    CAP_20,
    Reading("cap 30", f"at most 30 types; {_CONJECTURE}", max_types=30),
)
