"""What every distribution provides. The families themselves are in `language` and `partitions`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from crossbayes.errors import SpecError, UnsupportedError
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes
from crossbayes.ir.domains import Domain, Parameter, Requirement, is_whole
from crossbayes.ir.expr import ZERO, Expr, Operand, as_expr, input_leaf, variable_leaf

Lookup = Callable[[Operand], Array]
"""Gives the value of a parameter, in the shape of the draw."""


class Compound(Protocol):
    """An observed value that is more than one array, such as a table of counts."""

    @property
    def leaves(self) -> tuple[Expr, ...]:
        """The inputs that hold it."""

    def bind(self, name: str, data: Any) -> tuple[dict[Expr, Array], tuple[int, ...]]:
        """The value of each leaf, from the data called `name`, and the size of each plate."""

    def compacted(self, values: Mapping[Expr, Array]) -> dict[Expr, Array]:
        """The leaves as `bind` would give them, from ones that have lost some members of their plate."""


@dataclass(frozen=True, eq=False)
class Distribution:
    domains: ClassVar[dict[str, Domain]] = {}
    """The valid values of each parameter."""
    standard: ClassVar[bool] = False
    """Whether backends use their own version of this family, rather than `log_density`."""
    lowering: ClassVar[tuple[Callable[..., Any], ...]] = ()
    """The passes that turn a site of this family into what the compiler knows: `Scalar` sites, and factors."""
    optimisations: ClassVar[tuple[Callable[..., Any], ...]] = ()
    """The passes that a spec with this family may gain by."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        given = [item for item in fields(cls) if not item.name.startswith("_")]
        if len(args) > sum(not item.kw_only for item in given) or not set(kwargs) <= {f.name for f in fields(cls)}:
            raise SpecError(f"write {cls.__name__}({', '.join(f'{item.name}=...' for item in given)})")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name in self.domains:
            object.__setattr__(self, name, as_expr(getattr(self, name)))

    @property
    def label(self) -> str:
        """What messages call it."""
        return type(self).__name__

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

    def declare(self, name: str, plates: Axes, *, observed: bool) -> Expr | Compound:
        """The value of a site in these plates. Raises `SpecError` if the family cannot be used so."""
        raise NotImplementedError

    def simulate(self, rng: np.random.Generator, value: Lookup, own: Any, priors: Mapping[Expr, "Distribution"]) -> Any:
        """Data for a site whose value `own` is a `Compound`. `priors` has the distribution of each latent variable."""
        raise UnsupportedError(f"{type(self).__name__} cannot be simulated")

    def of(self, value: Expr | Compound) -> "Distribution":
        """The distribution of this very value, which matters to one whose members depend on each other."""
        return self

    def placed(self, plates: Axes) -> Self:
        """The distribution of a variable that is declared inside these plates."""
        return self

    def map(self, function: Callable[[Expr], Expr]) -> Self:
        """The same family, with `function` applied to each parameter."""

        def visit(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(visit, value))
            if value is None:
                return None
            return value.map(function) if isinstance(value, Distribution) else function(value)

        names = (item.name for item in fields(self) if not item.name.startswith("_"))
        return replace(self, **{name: visit(getattr(self, name)) for name in names})

    def requirements(self, owner: str) -> list[Requirement]:
        """What the parameters of the variable called `owner` must satisfy."""
        return [parameter.requirement(owner) for parameter in self.parameters]


@dataclass(frozen=True, eq=False)
class Scalar(Distribution, ABC):
    """A distribution over single numbers."""

    @property
    def support(self) -> tuple[Expr, Expr]:
        """The least and greatest values, which may be infinite."""
        return as_expr(-math.inf), as_expr(math.inf)

    @property
    def is_proper(self) -> bool:
        """Whether its density adds up to 1, so that it can be drawn from."""
        return True

    @abstractmethod
    def log_density(self, x: Expr) -> Expr:
        """Normalised, for x within the support."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, value: Lookup) -> Array: ...

    def declare(self, name: str, plates: Axes, *, observed: bool) -> Expr:
        return (input_leaf if observed else variable_leaf)(name, plates)

    def contains(self, x: Expr) -> Expr:
        low, high = self.support
        return (x >= low) & (x <= high)


@dataclass(frozen=True, eq=False)
class Continuous(Scalar):
    standard: ClassVar[bool] = True


@dataclass(frozen=True, eq=False)
class Discrete(Scalar):
    @property
    def support(self) -> tuple[Expr, Expr]:
        return ZERO, as_expr(math.inf)

    def contains(self, x: Expr) -> Expr:
        return super().contains(x) & is_whole(x)


class Factor(NamedTuple):
    """A term of the log density, counted once for each member of its plates."""

    name: str
    log_density: Expr
    plates: Axes
