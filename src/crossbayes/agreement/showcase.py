"""The one fit whose posteriors the report draws."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from crossbayes.results.posterior import Posterior


class Showcase(NamedTuple):
    """One fit, whose posteriors the page lays over each other."""

    label: str
    posteriors: Mapping[str, Posterior]
    variables: Sequence[str]
