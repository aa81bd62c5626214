"""A spec: immutable data that says what is modelled. Compiler passes turn one spec into another."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self, TypeAlias

from crossbayes.errors import InputError
from crossbayes.ir.axes import Axes, Axis, without
from crossbayes.ir.distribution import Compound, Continuous, Discrete, Distribution, Factor, Scalar
from crossbayes.ir.domains import Requirement
from crossbayes.ir.expr import ZERO, Expr, input_leaf
from crossbayes.ir.functions import sum_over, where
from crossbayes.ir.graph import substitute
from crossbayes.ir.marginal import Marginal


@dataclass(frozen=True, eq=False)
class Gaps:
    """The inputs that stand for an observed variable with missing values, so that no NaN reaches the density."""

    known: Expr
    """It is 0 where the value is missing."""
    is_missing: Expr
    value: Expr
    """The whole variable. It is NaN in its gaps if they were left out of the density."""
    plate: Axis | None = None
    """Where the values are imputed, it has a member for each gap."""
    numbers: Expr | None = None
    """For each value that is missing, its member of that plate."""
    places: tuple[Expr, ...] = ()
    """For each gap, its place along each of the variable's plates."""

    @classmethod
    def of(cls, leaf: Expr) -> Self:
        """The gaps of an observed variable, left out."""
        return cls(input_leaf(f"{leaf} known", leaf.axes), input_leaf(f"{leaf} is missing", leaf.axes), leaf)

    @property
    def leaves(self) -> tuple[Expr, ...]:
        return self.known, self.is_missing, *(() if self.numbers is None else (self.numbers, *self.places))


@dataclass(frozen=True, eq=False)
class Data:
    """Something that the user supplies at run time."""

    name: str
    value: Expr | Compound
    plates: Axes
    """In the order of the dimensions of the user's array."""
    indexes: Axis | None = None
    gaps: Gaps | None = None
    """Set once the spec has been adapted to missing values of this observed variable."""

    @property
    def leaves(self) -> tuple[Expr, ...]:
        return (self.value,) if isinstance(self.value, Expr) else self.value.leaves


Relation: TypeAlias = Literal["twin", "sticks", "pairs"]


class DerivedPlate(NamedTuple):
    """A plate with a member for each one of `source`, for all but one of them, or for each pair of them."""

    source: Axis
    relation: Relation

    def size(self, members: int) -> int:
        return {"twin": members, "sticks": members - 1, "pairs": math.comb(members, 2)}[self.relation]


@dataclass(frozen=True, eq=False)
class Constrained:
    """A variable as the user wrote it, such as a simplex, that is an expression in a parameter of free coordinates."""

    name: str
    family: str
    value: Expr
    leaf: Expr
    """Stands for a value of the variable that comes from elsewhere."""
    inverse: Expr
    """The coordinates of `leaf`."""
    log_jacobian: Expr
    """A term for each coordinate. The log density of the variable is that of its coordinates, less these."""

    def map(self, function: Callable[[Expr], Expr]) -> Self:
        value, inverse, log_jacobian = map(function, (self.value, self.inverse, self.log_jacobian))
        return replace(self, value=value, inverse=inverse, log_jacobian=log_jacobian)


@dataclass(frozen=True, eq=False)
class Site:
    """A random variable, latent or observed."""

    name: str
    distribution: Distribution
    value: Expr | Compound
    plates: Axes
    observed: bool
    origin: str
    """The file and line that declared it."""
    stable_density: Expr | None = None
    """Once `stabilise` has dealt with the ranges of the parameters: the log density, in a stable form."""
    event: Axes = ()
    """The plates along which the members make one vector. Only the total of their terms is then a log density."""
    stands_for: Constrained | None = None
    """Set where the site is no variable of the user's, but the free coordinates of one."""

    @property
    def shown_name(self) -> str:
        """What the user calls the variable."""
        return self.stands_for.name if self.stands_for else self.name

    @property
    def shown(self) -> Expr:
        """The variable that the user wrote."""
        return self.stands_for.value if self.stands_for else self.leaf

    @property
    def outline(self) -> "Site":
        """The site with the name and the plates of the variable that the user wrote, for reading or drawing it."""
        if not (shown := self.stands_for):
            return self
        return replace(self, name=shown.name, value=shown.leaf, plates=shown.leaf.axes)

    @property
    def leaf(self) -> Expr:
        assert isinstance(self.value, Expr)
        return self.value

    @property
    def scalar(self) -> Scalar:
        assert isinstance(self.distribution, Scalar)
        return self.distribution

    def map(self, function: Callable[[Expr], Expr]) -> Self:
        """The site with `function` applied to its parameters and its density."""
        density = None if self.stable_density is None else function(self.stable_density)
        return replace(self, distribution=self.distribution.map(function), stable_density=density)

    def as_factor(self) -> Factor:
        """The site's log density, which is -inf where a parameter is outside its range."""
        if self.stable_density is not None:
            return Factor(self.name, self.stable_density, self.plates)
        density = self.scalar.log_density(self.leaf)
        for _, value, domain in self.distribution.varying:
            outside = sum_over(~domain.admits(value), *without(value.axes, *self.plates))
            density = where(outside, -math.inf, density)
        return Factor(self.name, density, self.plates)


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
    marginals: tuple[Marginal, ...] = ()
    """The discrete variables that have been summed out, innermost first."""
    range_checks: Mapping[str, tuple[Requirement, ...]] = field(default_factory=dict)
    """By site, the parameters that may leave their range as the variables change."""
    derived_plates: Mapping[Axis, DerivedPlate] = field(default_factory=dict)
    """Those of `plates` whose sizes follow from another's."""
    conditionals: tuple[Site, ...] = ()
    """The parameters that have been integrated out, in that order, each with its distribution given what was left."""

    @property
    def parameters(self) -> tuple[Site, ...]:
        """The continuous latent variables."""
        return tuple(site for site in self.sites if not site.observed and isinstance(site.distribution, Continuous))

    @property
    def discretes(self) -> tuple[Site, ...]:
        """The discrete latent variables that are still in the model."""
        return tuple(site for site in self.sites if not site.observed and isinstance(site.distribution, Discrete))

    @property
    def latent(self) -> dict[str, Expr]:
        """The latent variables as the user wrote them, by name, with the continuous ones first."""
        return {site.shown_name: site.shown for site in (*self.parameters, *self.discretes)}

    def __getitem__(self, name: str) -> Expr:
        """A variable, report or input, to build a question from: `posterior.mean(spec["x"] > 0)`."""
        inputs = {
            item.name: item.gaps.value if item.gaps else item.value
            for item in self.data
            if isinstance(item.value, Expr)
        }
        known = {**self.latent, **self.reports, **inputs}
        coordinates = {site.name: site.leaf for site in self.sites if site.stands_for}
        if name not in known and name not in coordinates:
            raise InputError(f"the model {self.name} has no {name!r}; it has {', '.join(known)}")
        return (known | coordinates)[name]

    @property
    def log_density(self) -> Expr:
        """The joint log density, as one number."""
        factors = (*(site.as_factor() for site in self.sites), *self.factors)
        return sum((sum_over(factor.log_density, *factor.plates) for factor in factors), ZERO)

    def map(self, function: Callable[[Expr], Expr]) -> Self:
        """The spec with `function` applied to each expression of its density."""
        return replace(
            self,
            sites=tuple(site.map(function) for site in self.sites),
            factors=tuple(factor._replace(log_density=function(factor.log_density)) for factor in self.factors),
        )

    def with_better_sums(self, better: Callable[[Marginal], Marginal]) -> Self:
        """Swap each sum that involves no other discrete variable for a better way of doing it."""
        latent = {marginal.variable for marginal in self.marginals}
        inner = {variable for marginal in self.marginals for variable in latent & marginal.logits.variables}
        marginals = tuple(
            old if old.variable in inner or latent & old.logits.variables else better(old) for old in self.marginals
        )
        swaps = {
            old.as_factor().log_density: new.as_factor().log_density
            for old, new in zip(self.marginals, marginals, strict=True)
        }
        factors = (factor._replace(log_density=substitute(factor.log_density, swaps)) for factor in self.factors)
        return replace(self, marginals=marginals, factors=tuple(factors))


Holds: TypeAlias = Callable[[Expr], bool]
"""Says whether a condition is true everywhere in the data. A compiled spec is reused while the answers stand.

A condition that involves variables must have been shown, by interval arithmetic, to be true for all of their values.
"""
Pass: TypeAlias = Callable[[Spec, Holds], Spec]
