"""Continuous distributions. Parameters are keyword-only, so that a rate is never taken for a scale."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from crossbayes.errors import UnsupportedError
from crossbayes.ir.arrays import Array
from crossbayes.ir.distribution import Lookup
from crossbayes.ir.domains import POSITIVE, REAL, Domain, Requirement, ordered
from crossbayes.ir.expr import ONE, ZERO, Expr, Operand, as_expr
from crossbayes.ir.functions import (
    asinh,
    atan,
    beta_log_odds,
    exp,
    expm1,
    gamma_log_odds,
    lgamma,
    log,
    log1p,
    log_rising,
    logit,
    maximum,
    minimum,
    normal_log_odds,
    softplus,
    where,
)
from crossbayes.language.families import ContinuousFamily

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_NEARLY_NORMAL = 1e8
"""With more degrees of freedom, the CDF of a t would lose more to rounding than it has left to change."""


def _log_expm1(x: Expr) -> Expr:
    return x + log(-expm1(-x))


@dataclass(frozen=True, eq=False)
class _Positive(ContinuousFamily):
    @property
    def support(self) -> tuple[Expr, Expr]:
        return ZERO, as_expr(math.inf)


@dataclass(frozen=True, eq=False, kw_only=True)
class Normal(ContinuousFamily):
    loc: Operand
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"loc": REAL, "scale": POSITIVE}

    def log_density(self, x: Expr) -> Expr:
        return -0.5 * ((x - self.loc) / self.scale) ** 2 - log(self.scale) - _LOG_ROOT_TWO_PI

    def log_odds(self, x: Expr) -> Expr:
        return normal_log_odds((x - self.loc) / self.scale)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.normal(value(self.loc), value(self.scale))


@dataclass(frozen=True, eq=False, kw_only=True)
class HalfNormal(_Positive):
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"scale": POSITIVE}

    def log_density(self, x: Expr) -> Expr:
        return Normal(loc=0, scale=self.scale).log_density(x) + math.log(2)

    def log_odds(self, x: Expr) -> Expr:
        return gamma_log_odds(0.5, 2 * log(x / self.scale) - math.log(2))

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

    def log_odds(self, x: Expr) -> Expr:
        return normal_log_odds((log(x) - self.loc) / self.scale)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.lognormal(value(self.loc), value(self.scale))


@dataclass(frozen=True, eq=False, kw_only=True)
class Cauchy(ContinuousFamily):
    loc: Operand
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"loc": REAL, "scale": POSITIVE}

    def log_density(self, x: Expr) -> Expr:
        return -log1p(((x - self.loc) / self.scale) ** 2) - log(self.scale) - math.log(math.pi)

    def log_odds(self, x: Expr) -> Expr:
        w = asinh((x - self.loc) / self.scale)  # the CDF is atan(exp(w)) / (pi / 2), with no cancellation
        return log(atan(exp(w))) - log(atan(exp(-w)))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        loc = value(self.loc)
        return np.asarray(loc + value(self.scale) * rng.standard_cauchy(loc.shape))


@dataclass(frozen=True, eq=False, kw_only=True)
class HalfCauchy(_Positive):
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"scale": POSITIVE}

    def log_density(self, x: Expr) -> Expr:
        return Cauchy(loc=0, scale=self.scale).log_density(x) + math.log(2)

    def log_odds(self, x: Expr) -> Expr:
        return log(atan(x / self.scale)) - log(atan(self.scale / x))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return np.abs(Cauchy(loc=0, scale=self.scale).draw(rng, value))


@dataclass(frozen=True, eq=False, kw_only=True)
class StudentT(ContinuousFamily):
    df: Operand
    loc: Operand
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"df": POSITIVE, "loc": REAL, "scale": POSITIVE}

    def log_density(self, x: Expr) -> Expr:
        constant = log_rising(self.df / 2, 0.5) - 0.5 * log(math.pi * self.df) - log(self.scale)
        return constant - (self.df + 1) / 2 * log1p(((x - self.loc) / self.scale) ** 2 / self.df)

    def log_odds(self, x: Expr) -> Expr:
        # By the symmetric beta (Cacoullos, 1965), which unlike the usual form is smooth at the centre.
        df = minimum(self.df, _NEARLY_NORMAL)
        return beta_log_odds(df / 2, df / 2, 2 * asinh((x - self.loc) / self.scale / df**0.5))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return np.asarray(value(self.loc) + value(self.scale) * rng.standard_t(value(self.df)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Exponential(_Positive):
    rate: Operand
    domains: ClassVar[dict[str, Domain]] = {"rate": POSITIVE}

    def log_density(self, x: Expr) -> Expr:
        return log(self.rate) - self.rate * x

    def log_odds(self, x: Expr) -> Expr:
        return _log_expm1(self.rate * x)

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

    def log_odds(self, x: Expr) -> Expr:
        return gamma_log_odds(self.shape, log(self.rate) + log(x))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.gamma(value(self.shape), 1 / value(self.rate))


@dataclass(frozen=True, eq=False, kw_only=True)
class Beta(ContinuousFamily):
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

    def log_odds(self, x: Expr) -> Expr:
        return beta_log_odds(self.a, self.b, logit(x))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.beta(value(self.a), value(self.b))


@dataclass(frozen=True, eq=False, kw_only=True)
class Uniform(ContinuousFamily):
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

    def log_odds(self, x: Expr) -> Expr:
        return log(x - self.low) - log(self.high - x)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.uniform(value(self.low), value(self.high))


@dataclass(frozen=True, eq=False, kw_only=True)
class InverseGamma(_Positive):
    """Its reciprocal is Gamma(shape=shape, rate=scale)."""

    shape: Operand
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"shape": POSITIVE, "scale": POSITIVE}
    standard: ClassVar[bool] = False

    def contains(self, x: Expr) -> Expr:
        return x > 0

    def log_density(self, x: Expr) -> Expr:
        return self.shape * log(self.scale) - lgamma(self.shape) - (self.shape + 1) * log(x) - self.scale / x

    def log_odds(self, x: Expr) -> Expr:
        return -gamma_log_odds(self.shape, log(self.scale) - log(x))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return np.asarray(value(self.scale) / rng.gamma(value(self.shape)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Weibull(_Positive):
    """The chance of passing x is exp(-(x / scale) ** shape)."""

    shape: Operand
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"shape": POSITIVE, "scale": POSITIVE}
    standard: ClassVar[bool] = False

    def contains(self, x: Expr) -> Expr:
        return x > 0

    def _log_cumulative_hazard(self, x: Expr) -> Expr:
        return self.shape * (log(x) - log(self.scale))

    def log_density(self, x: Expr) -> Expr:
        log_hazard = self._log_cumulative_hazard(x)
        return log(self.shape) - log(x) + log_hazard - exp(log_hazard)

    def log_odds(self, x: Expr) -> Expr:
        log_hazard = self._log_cumulative_hazard(x)
        # Below exp(-40) the odds equal the cumulative hazard, which may underflow.
        return _log_expm1(exp(maximum(log_hazard, -40))) + where(log_hazard > -40, 0, log_hazard + 40)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return np.asarray(value(self.scale) * rng.weibull(value(self.shape)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Laplace(ContinuousFamily):
    loc: Operand
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"loc": REAL, "scale": POSITIVE}
    standard: ClassVar[bool] = False

    def log_density(self, x: Expr) -> Expr:
        return -abs(x - self.loc) / self.scale - log(2 * self.scale)

    def log_odds(self, x: Expr) -> Expr:
        sign = where(x < self.loc, -1, 1)
        distance = sign * (x - self.loc) / self.scale
        return sign * (distance + log1p(-expm1(-distance)))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.laplace(value(self.loc), value(self.scale))


@dataclass(frozen=True, eq=False, kw_only=True)
class Logistic(ContinuousFamily):
    loc: Operand
    scale: Operand
    domains: ClassVar[dict[str, Domain]] = {"loc": REAL, "scale": POSITIVE}
    standard: ClassVar[bool] = False

    def log_density(self, x: Expr) -> Expr:
        z = self.log_odds(x)
        return -softplus(z) - softplus(-z) - log(self.scale)

    def log_odds(self, x: Expr) -> Expr:
        return (x - self.loc) / self.scale

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.logistic(value(self.loc), value(self.scale))


@dataclass(frozen=True, eq=False)
class Flat(ContinuousFamily):
    """An improper prior, with density 1 everywhere. Truncating it sets its range, and leaves the density at 1."""

    standard: ClassVar[bool] = False

    @property
    def is_flat(self) -> bool:
        return True

    def log_density(self, x: Expr) -> Expr:
        return ZERO

    def log_mass(self, low: Expr, high: Expr) -> Expr:
        return ZERO

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        raise UnsupportedError("a flat prior cannot be simulated")

    def draw_between(self, rng: np.random.Generator, value: Lookup, low: Expr, high: Expr) -> Array:
        return rng.uniform(value(low), value(high))


@dataclass(frozen=True, eq=False)
class HalfFlat(_Positive, Flat):
    """An improper prior, with density 1 above 0."""
