"""Continuous distributions. Parameters are keyword-only, so that a rate is never taken for a scale."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from crossbayes.ir.arrays import Array
from crossbayes.ir.distribution import Continuous, Lookup
from crossbayes.ir.domains import POSITIVE, REAL, Domain, Requirement, ordered
from crossbayes.ir.expr import ONE, ZERO, Expr, Operand, as_expr
from crossbayes.ir.functions import lgamma, log, log1p, log_rising

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@dataclass(frozen=True, eq=False)
class _Positive(Continuous):
    @property
    def support(self) -> tuple[Expr, Expr]:
        return ZERO, as_expr(math.inf)


@dataclass(frozen=True, eq=False, kw_only=True)
class Normal(Continuous):
    loc: Operand
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"loc": REAL, "scale": POSITIVE}

    def log_density(self, x: Expr) -> Expr:
        return -0.5 * ((x - self.loc) / self.scale) ** 2 - log(self.scale) - _LOG_ROOT_TWO_PI

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.normal(value(self.loc), value(self.scale))


@dataclass(frozen=True, eq=False, kw_only=True)
class HalfNormal(_Positive):
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"scale": POSITIVE}

    def log_density(self, x: Expr) -> Expr:
        return Normal(loc=0, scale=self.scale).log_density(x) + math.log(2)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return np.abs(rng.normal(0, value(self.scale)))


@dataclass(frozen=True, eq=False, kw_only=True)
class LogNormal(_Positive):
    """`loc` and `scale` are the mean and standard deviation of the log."""

    loc: Operand
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"loc": REAL, "scale": POSITIVE}

    def contains(self, x: Expr) -> Expr:
        return x > 0

    def log_density(self, x: Expr) -> Expr:
        return Normal(loc=self.loc, scale=self.scale).log_density(log(x)) - log(x)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.lognormal(value(self.loc), value(self.scale))


@dataclass(frozen=True, eq=False, kw_only=True)
class Cauchy(Continuous):
    loc: Operand
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"loc": REAL, "scale": POSITIVE}

    def log_density(self, x: Expr) -> Expr:
        return -log1p(((x - self.loc) / self.scale) ** 2) - log(self.scale) - math.log(math.pi)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        loc = value(self.loc)
        return np.asarray(loc + value(self.scale) * rng.standard_cauchy(loc.shape))


@dataclass(frozen=True, eq=False, kw_only=True)
class HalfCauchy(_Positive):
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"scale": POSITIVE}

    def log_density(self, x: Expr) -> Expr:
        return Cauchy(loc=0, scale=self.scale).log_density(x) + math.log(2)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return np.abs(Cauchy(loc=0, scale=self.scale).draw(rng, value))


@dataclass(frozen=True, eq=False, kw_only=True)
class StudentT(Continuous):
    df: Operand
    loc: Operand
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"df": POSITIVE, "loc": REAL, "scale": POSITIVE}

    def log_density(self, x: Expr) -> Expr:
        constant = log_rising(self.df / 2, 0.5) - 0.5 * log(math.pi * self.df) - log(self.scale)
        return constant - (self.df + 1) / 2 * log1p(((x - self.loc) / self.scale) ** 2 / self.df)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return np.asarray(value(self.loc) + value(self.scale) * rng.standard_t(value(self.df)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Exponential(_Positive):
    rate: Operand
    domains: ClassVar[dict[str, Domain]] = {"rate": POSITIVE}

    def log_density(self, x: Expr) -> Expr:
        return log(self.rate) - self.rate * x

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.exponential(1 / value(self.rate))


@dataclass(frozen=True, eq=False, kw_only=True)
class Gamma(_Positive):
    """The mean is shape / rate."""

    shape: Operand
    rate: Operand
    domains: ClassVar[dict[str, Domain]] = {"shape": POSITIVE, "rate": POSITIVE}

    def contains(self, x: Expr) -> Expr:
        return x > 0

    def log_density(self, x: Expr) -> Expr:
        return self.shape * log(self.rate) - lgamma(self.shape) + (self.shape - 1) * log(x) - self.rate * x

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.gamma(value(self.shape), 1 / value(self.rate))


@dataclass(frozen=True, eq=False, kw_only=True)
class Beta(Continuous):
    a: Operand
    b: Operand
    domains: ClassVar[dict[str, Domain]] = {"a": POSITIVE, "b": POSITIVE}

    @property
    def support(self) -> tuple[Expr, Expr]:
        return ZERO, ONE

    def contains(self, x: Expr) -> Expr:
        return (x > 0) & (x < 1)

    def log_density(self, x: Expr) -> Expr:
        return log_rising(self.b, self.a) - lgamma(self.a) + (self.a - 1) * log(x) + (self.b - 1) * log1p(-x)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.beta(value(self.a), value(self.b))


@dataclass(frozen=True, eq=False, kw_only=True)
class Uniform(Continuous):
    low: Operand
    high: Operand
    domains: ClassVar[dict[str, Domain]] = {"low": REAL, "high": REAL}

    @property
    def support(self) -> tuple[Expr, Expr]:
        return as_expr(self.low), as_expr(self.high)

    def requirements(self, owner: str) -> list[Requirement]:
        return [*super().requirements(owner), ordered(owner, self.low, self.high, strictly=True)]

    def log_density(self, x: Expr) -> Expr:
        return -log(self.high - self.low)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.uniform(value(self.low), value(self.high))
