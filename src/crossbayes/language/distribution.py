"""What every distribution provides. Each family is defined once, in `continuous`, `discrete` or `partitions`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from crossbayes.errors import SpecError
from crossbayes.language.expr import Axes, Expr, Operand, apply, as_expr
from crossbayes.special import Array

Lookup = Callable[[Operand], Array]
"""Gives the value of a parameter, in the shape of the draw."""


ROUNDING = 1e-12
"""How far rounding may carry a probability, such as 0.1 + 0.9 * p, past 0 or 1."""


class Domain(NamedTuple):
    description: str
    contains: Callable[[Expr], Expr]
    """What data must satisfy."""
    floor: float = -math.inf
    ceiling: float = math.inf
    whole: bool = False
    closed: bool = False
    """Whether a value that depends on variables may also be at an end, as the rate of an unoccupied site is."""

    def admits(self, x: Expr) -> Expr:
        """What a value that depends on variables must satisfy. Elsewhere the density is 0."""
        if not self.closed:
            return self.contains(x)
        above = x >= self.floor - ROUNDING
        return above & (x < self.ceiling + ROUNDING)


class Parameter(NamedTuple):
    role: str
    value: Expr
    domain: Domain


def is_whole(x: Expr) -> Expr:
    return apply("floor", x) == x


REAL = Domain("a finite number", lambda x: abs(x) < math.inf)
POSITIVE = Domain("a positive number", lambda x: (x > 0) & (x < math.inf), 0)
PROBABILITY = Domain("strictly between 0 and 1", lambda x: (x > 0) & (x < 1), 0, 1, closed=True)
RATE = POSITIVE._replace(closed=True)
WEIGHT = Domain("0 or more", lambda x: x >= 0, 0, closed=True)
INTEGER = Domain("a whole number", lambda x: is_whole(x) & (abs(x) <= 2**53), whole=True)
COUNT = Domain("a whole number, 0 or more", lambda x: INTEGER.contains(x) & (x >= 0), 0, whole=True)
NATURAL = Domain("a whole number, 1 or more", lambda x: INTEGER.contains(x) & (x >= 1), 0, whole=True)


class Requirement(NamedTuple):
    """Data must make `holds` true. Where it is not, `message` is filled in from `values`."""

    holds: Expr
    message: str
    values: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Distribution:
    domains: ClassVar[dict[str, Domain]] = {}
    """The valid values of each parameter."""
    standard: ClassVar[bool] = False
    """Whether backends use their own version of this family, rather than `log_density`."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        given = [item for item in fields(cls) if not item.name.startswith("_")]
        if len(args) > sum(not item.kw_only for item in given) or not set(kwargs) <= {f.name for f in fields(cls)}:
            raise SpecError(f"write {cls.__name__}({', '.join(f'{item.name}=...' for item in given)})")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name in self.domains:
            object.__setattr__(self, name, as_expr(getattr(self, name)))

    @property
    def arguments(self) -> dict[str, Expr]:
        return {name: getattr(self, name) for name in self.domains}

    @property
    def parameters(self) -> list[Parameter]:
        return [Parameter(role, value, self.domains[role]) for role, value in self.arguments.items()]

    @property
    def varying(self) -> list[Parameter]:
        """The real parameters that depend on variables, so that no check of the data can keep them in range."""
        return [each for each in self.parameters if each.value.variables and not each.domain.whole]

    def placed(self, plates: Axes) -> Self:
        """The distribution of a variable that is declared inside these plates."""
        return self

    def map(self, function: Callable[[Expr], Expr]) -> Self:
        """The same family, with `function` applied to each parameter."""

        def visit(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(visit, value))
            return value.map(function) if isinstance(value, Distribution) else function(value)

        names = (item.name for item in fields(self) if not item.name.startswith("_"))
        return replace(self, **{name: visit(getattr(self, name)) for name in names})

    def requirements(self, owner: str) -> list[Requirement]:
        """What the parameters of the variable called `owner` must satisfy."""
        found = []
        for name, value, domain in self.parameters:
            role = f"the {name} of {owner}"
            subject = f"{value} ({role})" if value.op == "input" else role
            found.append(
                Requirement(domain.contains(value), f"{subject} must be {domain.description}, not {{}}", (value,))
            )
        return found


@dataclass(frozen=True, eq=False)
class Scalar(Distribution, ABC):
    """A distribution over single numbers."""

    @property
    def support(self) -> tuple[Expr, Expr]:
        """The least and greatest values, which may be infinite."""
        return as_expr(-math.inf), as_expr(math.inf)

    @abstractmethod
    def log_density(self, x: Expr) -> Expr:
        """Normalised, for x within the support."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, value: Lookup) -> Array: ...

    def contains(self, x: Expr) -> Expr:
        low, high = self.support
        return (x >= low) & (x <= high)


def is_finite(bound: Expr) -> bool:
    return not (bound.op == "const" and math.isinf(bound.attr))


def ordered(owner: str, low: Operand, high: Operand, *, strictly: bool) -> Requirement:
    low, high = as_expr(low), as_expr(high)
    return Requirement(low < high if strictly else low <= high, f"{owner} cannot range from {{}} to {{}}", (low, high))
