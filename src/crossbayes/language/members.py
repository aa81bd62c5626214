"""Joint distributions that need no coordinates of their own, as scalar ones whose members depend on each other.

Each gives a term for every member, and the terms add up to the joint log density along the site's `event`.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis
from crossbayes.ir.distribution import Continuous, Discrete, Lookup
from crossbayes.ir.domains import COUNT, POSITIVE, REAL, WEIGHT, Domain, Requirement
from crossbayes.ir.expr import ONE, ZERO, Expr, as_expr, position
from crossbayes.ir.functions import lgamma, log, sum_over, take, where
from crossbayes.language.continuous import Normal
from crossbayes.language.coordinates import log_gamma_draw
from crossbayes.language.matrices import diagonal, forward_solve


@dataclass(frozen=True, eq=False)
class MultivariateNormal(Continuous):
    """Each member's term is its density given those before it."""

    loc: Expr
    cholesky: Expr
    _rows: Axis
    _columns: Axis
    _from_last: int
    """The place of the rows among the dimensions of a draw, such as -1."""
    domains: ClassVar[dict[str, Domain]] = {"loc": REAL, "cholesky": REAL}
    standard: ClassVar[bool] = False

    def requirements(self, owner: str) -> list[Requirement]:
        scales = diagonal(self.cholesky, self._rows, self._columns)
        return [
            Requirement(scales > 0, f"the covariance of {owner} must be positive definite", ()),
            *super().requirements(owner),
        ]

    def log_density(self, x: Expr) -> Expr:
        scales = diagonal(self.cholesky, self._rows, self._columns)
        scores = forward_solve(self.cholesky, x - self.loc, self._rows, self._columns)
        density = Normal(loc=0, scale=1).log_density(scores) - log(scales)
        return where(scales > 0, density, -math.inf) if scales.variables else density

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        drawn = value(self.loc)
        noise, row = rng.standard_normal(drawn.shape), position(self._rows)
        for place in range(drawn.shape[self._from_last]):
            column = value(where(row >= place, take(self.cholesky, self._columns, as_expr(place)), 0))
            drawn = drawn + column * noise.take([place], axis=self._from_last)
        if not np.isfinite(drawn).all():
            raise ValueError("its covariance is not positive definite")
        return drawn


@dataclass(frozen=True, eq=False)
class Dirichlet(Continuous):
    """Of shares that are observed."""

    concentration: Expr
    _categories: Axis
    _from_last: int
    domains: ClassVar[dict[str, Domain]] = {"concentration": POSITIVE}
    standard: ClassVar[bool] = False

    @property
    def support(self) -> tuple[Expr, Expr]:
        return ZERO, ONE

    def contains(self, x: Expr) -> Expr:
        return (x > 0) & (x <= 1)

    def log_density(self, x: Expr) -> Expr:
        constant = lgamma(sum_over(self.concentration, self._categories)) / sum_over(1, self._categories)
        return constant - lgamma(self.concentration) + (self.concentration - 1) * log(x)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        shares = softmax(log_gamma_draw(rng, value(self.concentration)), axis=self._from_last)
        return np.asarray(np.maximum(shares, np.finfo(float).tiny))


@dataclass(frozen=True, eq=False)
class Multinomial(Discrete):
    probs: Expr
    n: Expr
    _categories: Axis
    _from_last: int
    domains: ClassVar[dict[str, Domain]] = {"probs": WEIGHT, "n": COUNT}

    @property
    def _total(self) -> Expr:
        return sum_over(self.probs, self._categories)

    def requirements(self, owner: str) -> list[Requirement]:
        adds_up = Requirement(self._total > 0, f"the probs of {owner} add up to {{}}", (self._total,))
        return [*super().requirements(owner), adds_up]

    def log_density(self, x: Expr) -> Expr:
        constant = lgamma(sum_over(x, self._categories) + 1) / sum_over(1, self._categories) - lgamma(x + 1)
        return constant + x * log(self.probs) - x * log(self._total)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        n, probs = (np.moveaxis(value(x), self._from_last, -1) for x in (self.n, self.probs / self._total))
        return np.moveaxis(rng.multinomial(n[..., 0].astype(np.int64), probs), -1, self._from_last)
