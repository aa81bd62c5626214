"""Variables whose bounds depend on other variables. No backend sees such a bound.

before                                  after
b ~ Uniform(0, 1 - a)                   b = (1 - a) sigmoid(u), where the density of u includes the Jacobian
y ~ Uniform(0, top), observed           -log(top) where y <= top, and otherwise -inf
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from crossbayes.errors import SpecError
from crossbayes.ir.arrays import Array
from crossbayes.ir.distribution import Continuous, Discrete, Lookup, Scalar
from crossbayes.ir.domains import Parameter, Requirement
from crossbayes.ir.expr import Expr, variable_leaf
from crossbayes.ir.functions import where
from crossbayes.ir.spec import Site
from crossbayes.language.coordinates import Rescaled
from crossbayes.language.discrete import Binomial
from crossbayes.language.families import Limited
from crossbayes.language.plates import Scope


@dataclass(frozen=True, eq=False)
class Adjusted(Scalar):
    """The distribution `base`, with a change to its density that the frameworks' own versions lack."""

    base: Scalar
    standard: ClassVar[bool] = False

    @property
    def support(self) -> tuple[Expr, Expr]:
        return self.base.support

    @property
    def parameters(self) -> list[Parameter]:
        return self.base.parameters

    def requirements(self, owner: str) -> list[Requirement]:
        return self.base.requirements(owner)

    def contains(self, x: Expr) -> Expr:
        return self.base.contains(x)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return self.base.draw(rng, value)


@dataclass(frozen=True, eq=False)
class Bounded(Adjusted):
    """Its density is 0 outside its support."""

    def log_density(self, x: Expr) -> Expr:
        return where(self.contains(x), self.base.log_density(x), -math.inf)


@dataclass(frozen=True, eq=False)
class BoundedContinuous(Bounded, Continuous):
    pass


@dataclass(frozen=True, eq=False)
class BoundedDiscrete(Bounded, Discrete):
    pass


def with_fixed_bounds(site: Site, scope: Scope) -> Site:
    """The site itself, unless its bounds depend on variables."""
    base = site.distribution
    if not isinstance(base, Scalar) or isinstance(base, Bounded) or not any(end.variables for end in base.support):
        return site
    if site.observed:
        if isinstance(base, Binomial):  # its own density is 0 wherever n is too small
            return site
        return replace(site, distribution=(BoundedDiscrete if isinstance(base, Discrete) else BoundedContinuous)(base))
    if isinstance(base, Discrete):
        raise SpecError("the ends of a discrete latent variable's range must be numbers or data")
    free = variable_leaf(scope.unused_name(f"{site.name}_free"), site.plates)
    return Rescaled(base).site(
        site.name, type(base.base if isinstance(base, Limited) else base).__name__, free, site.origin
    )
