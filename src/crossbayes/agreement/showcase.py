"""The one fit whose posteriors the report draws."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from crossbayes.agreement.evidence import draws_of
from crossbayes.results.posterior import Posterior


class Showcase(NamedTuple):
    """One fit, whose posteriors the page lays over each other."""

    label: str
    posteriors: Mapping[str, Posterior]
    variables: Sequence[str]


def for_showing(posterior: Posterior) -> Posterior:
    """The exact posterior has the distribution function of a constrained variable's coordinates, but not its own."""
    return draws_of(posterior) if any(site.stands_for for site in posterior.problem.spec.parameters) else posterior
