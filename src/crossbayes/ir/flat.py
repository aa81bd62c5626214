"""Stand-ins for a variable whose density a pass has moved elsewhere: they keep its range and add nothing."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from crossbayes.errors import UnsupportedError
from crossbayes.ir.arrays import Array
from crossbayes.ir.distribution import Continuous, Discrete, Lookup, Scalar
from crossbayes.ir.expr import ZERO, Expr


@dataclass(frozen=True, eq=False)
class _Flat(Scalar):
    low: Expr
    high: Expr

    @property
    def support(self) -> tuple[Expr, Expr]:
        return self.low, self.high

    def log_density(self, x: Expr) -> Expr:
        return ZERO

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        raise UnsupportedError("a compiled spec cannot be simulated; simulate the spec as it was written")


@dataclass(frozen=True, eq=False)
class Flat(_Flat, Continuous):
    standard: ClassVar[bool] = False


@dataclass(frozen=True, eq=False)
class FlatDiscrete(_Flat, Discrete):
    pass


def flattened(distribution: Scalar) -> Scalar:
    return (Flat if isinstance(distribution, Continuous) else FlatDiscrete)(*distribution.support)
