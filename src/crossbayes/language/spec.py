"""A spec: immutable data that says what is modelled. Compiler passes turn one spec into another."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from crossbayes.errors import InputError
from crossbayes.language.continuous import Continuous
from crossbayes.language.discrete import Discrete
from crossbayes.language.distribution import Distribution, Requirement, Scalar
from crossbayes.language.expr import Axes, Axis, Expr, without
from crossbayes.language.functions import sum_over, where
from crossbayes.language.partitions import Partition

if TYPE_CHECKING:
    from crossbayes.compiler.marginal import Marginal


@dataclass(frozen=True, eq=False)
class Data:
    """Something that the user supplies at run time."""

    name: str
    value: Expr | Partition
    plates: Axes
    """In the order of the dimensions of the user's array."""
    indexes: Axis | None = None


@dataclass(frozen=True, eq=False)
class Site:
    """A random variable, latent or observed."""

    name: str
    distribution: Distribution
    value: Expr | Partition
    plates: Axes
    observed: bool
    origin: str
    """The file and line that declared it."""
    stable_density: Expr | None = None
    """Once `stabilise` has dealt with the ranges of the parameters: the log density, in a stable form."""

    @property
    def leaf(self) -> Expr:
        assert isinstance(self.value, Expr)
        return self.value

    @property
    def scalar(self) -> Scalar:
        assert isinstance(self.distribution, Scalar)
        return self.distribution

    def as_factor(self) -> "Factor":
        """The site's log density, which is -inf where a parameter is outside its range."""
        if self.stable_density is not None:
            return Factor(self.name, self.stable_density, self.plates)
        density = self.scalar.log_density(self.leaf)
        for _, value, domain in self.distribution.varying:
            outside = sum_over(~domain.admits(value), *without(value.axes, *self.plates))
            density = where(outside, -math.inf, density)
        return Factor(self.name, density, self.plates)


class Factor(NamedTuple):
    """A term of the log density, counted once for each member of its plates."""

    name: str
    log_density: Expr
    plates: Axes


@dataclass(frozen=True, eq=False)
class Spec:
    """The joint log density is that of the sites, plus the factors."""

    name: str
    plates: Mapping[Axis, int | None]
    """Each plate and, unless the data give it, its size."""
    data: tuple[Data, ...]
    sites: tuple[Site, ...]
    reports: Mapping[str, Expr]
    requirements: tuple[Requirement, ...] = ()
    factors: tuple[Factor, ...] = ()
    marginals: tuple["Marginal", ...] = ()
    """The discrete variables that have been summed out, innermost first."""
    range_checks: Mapping[str, tuple[Requirement, ...]] = field(default_factory=dict)
    """By site, the parameters that may leave their range as the variables change."""

    @property
    def parameters(self) -> tuple[Site, ...]:
        """The continuous latent variables."""
        return tuple(site for site in self.sites if not site.observed and isinstance(site.distribution, Continuous))

    @property
    def discretes(self) -> tuple[Site, ...]:
        """The discrete latent variables that are still in the model."""
        return tuple(site for site in self.sites if not site.observed and isinstance(site.distribution, Discrete))

    def __getitem__(self, name: str) -> Expr:
        """A variable, report or input, to build a question from: `posterior.mean(spec["x"] > 0)`."""
        latent = {site.name: site.leaf for site in (*self.parameters, *self.discretes)}
        inputs = {item.name: item.value for item in self.data if isinstance(item.value, Expr)}
        known = {**latent, **self.reports, **inputs}
        if name not in known:
            raise InputError(f"the model {self.name} has no {name!r}; it has {', '.join(known)}")
        return known[name]
