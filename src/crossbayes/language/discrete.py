"""Distributions over whole numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from crossbayes.errors import SpecError, UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Level, without
from crossbayes.ir.distribution import Discrete, Lookup
from crossbayes.ir.domains import (
    COUNT,
    INTEGER,
    NATURAL,
    POSITIVE,
    PROBABILITY,
    RATE,
    WEIGHT,
    Domain,
    Parameter,
    Requirement,
    is_finite,
    is_whole,
    ordered,
)
from crossbayes.ir.expr import ONE, ZERO, Expr, Operand, apply, as_expr
from crossbayes.ir.functions import (
    axis_over,
    choose,
    expm1,
    integers,
    lgamma,
    log,
    log1p,
    log_falling,
    log_rising,
    maximum,
    minimum,
    reduce,
    sum_over,
    take,
    where,
)


@dataclass(frozen=True, eq=False)
class Truncatable(Discrete):
    def at_least(self, low: Operand) -> "Truncated":
        """Drop the values below `low`, and renormalise."""
        return self.between(low, math.inf)

    def at_most(self, high: Operand) -> "Truncated":
        """Drop the values above `high`, and renormalise."""
        return self.between(self.support[0], high)

    def between(self, low: Operand, high: Operand) -> "Truncated":
        """Keep `low` to `high`, both included, and renormalise."""
        return Truncated(self, as_expr(low), as_expr(high))


@dataclass(frozen=True, eq=False, kw_only=True)
class Bernoulli(Truncatable):
    p: Operand
    domains: ClassVar[dict[str, Domain]] = {"p": PROBABILITY}
    standard: ClassVar[bool] = True

    @property
    def support(self) -> tuple[Expr, Expr]:
        return ZERO, ONE

    def log_density(self, x: Expr) -> Expr:
        return x * log(self.p) + (1 - x) * log1p(-self.p)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.binomial(1, value(self.p))


@dataclass(frozen=True, eq=False, kw_only=True)
class Binomial(Truncatable):
    n: Operand
    p: Operand
    domains: ClassVar[dict[str, Domain]] = {"n": COUNT, "p": PROBABILITY}
    standard: ClassVar[bool] = True

    @property
    def support(self) -> tuple[Expr, Expr]:
        return ZERO, as_expr(self.n)

    def log_density(self, x: Expr) -> Expr:
        if x is ZERO:  # what truncating at 1 asks for
            return self.n * log1p(-self.p)
        return log_falling(self.n, x) - lgamma(x + 1) + x * log(self.p) + (self.n - x) * log1p(-self.p)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.binomial(value(self.n).astype(np.int64), value(self.p))


@dataclass(frozen=True, eq=False, kw_only=True)
class Poisson(Truncatable):
    rate: Operand
    domains: ClassVar[dict[str, Domain]] = {"rate": RATE}
    standard: ClassVar[bool] = True

    def log_density(self, x: Expr) -> Expr:
        return x * log(self.rate) - self.rate - lgamma(x + 1)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.poisson(value(self.rate))


@dataclass(frozen=True, eq=False, kw_only=True)
class NegativeBinomial(Truncatable):
    """The variance is mean + mean ** 2 / dispersion."""

    mean: Operand
    dispersion: Operand
    domains: ClassVar[dict[str, Domain]] = {"mean": RATE, "dispersion": POSITIVE}
    standard: ClassVar[bool] = True

    def log_density(self, x: Expr) -> Expr:
        mean, size = self.mean, self.dispersion
        return log_rising(size, x) - lgamma(x + 1) + x * log(mean / (mean + size)) - size * log1p(mean / size)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        size = value(self.dispersion)
        return rng.negative_binomial(size, size / (size + value(self.mean)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Categorical(Truncatable):
    """Over 0, 1, 2, ... `probs` is a list, or a value with one plate that the variable is not in. It is normalised."""

    probs: Sequence[Operand] | Expr
    _categories: Axes = ()

    def __post_init__(self) -> None:
        if not isinstance(self.probs, Expr):
            object.__setattr__(self, "probs", tuple(map(as_expr, self.probs)))

    def placed(self, plates: Axes) -> Self:
        categories = without(self.probs.axes, *plates) if isinstance(self.probs, Expr) else ()
        if len(categories) != 1 if isinstance(self.probs, Expr) else not self.probs:
            raise SpecError("probs must be a list, or a value with one plate of categories, which is not open here")
        return replace(self, _categories=categories)

    @property
    def support(self) -> tuple[Expr, Expr]:
        probs = self.probs
        return ZERO, as_expr((sum_over(1, *self._categories) if isinstance(probs, Expr) else len(probs)) - 1)

    @property
    def _total(self) -> Expr:
        probs = self.probs
        return sum_over(probs, *self._categories) if isinstance(probs, Expr) else as_expr(sum(probs, ZERO))

    def _weight(self, x: Expr) -> Expr:
        probs = self.probs
        return take(probs, self._categories[0], x) if isinstance(probs, Expr) else choose(x, *probs)

    @property
    def parameters(self) -> list[Parameter]:
        weights = [self.probs] if isinstance(self.probs, Expr) else map(as_expr, self.probs)
        return [Parameter("probs", weight, WEIGHT) for weight in weights]

    def requirements(self, owner: str) -> list[Requirement]:
        return [
            *super().requirements(owner),
            Requirement(self._total > 0, f"the probs of {owner} add up to {{}}", (self._total,)),
        ]

    def log_density(self, x: Expr) -> Expr:
        return log(self._weight(x)) - log(self._total)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        categories = range(int(value(self.support[1]).max()) + 1)
        weights = np.stack([value(self._weight(as_expr(index)) / self._total) for index in categories], axis=-1)
        return np.asarray(rng.multinomial(1, weights).argmax(axis=-1))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Range(Truncatable):
    low: Operand
    high: Operand

    @property
    def support(self) -> tuple[Expr, Expr]:
        return as_expr(self.low), as_expr(self.high)

    def requirements(self, owner: str) -> list[Requirement]:
        return [*super().requirements(owner), ordered(owner, self.low, self.high, strictly=False)]


@dataclass(frozen=True, eq=False, kw_only=True)
class DiscreteUniform(_Range):
    """Both ends are included."""

    domains: ClassVar[dict[str, Domain]] = {"low": INTEGER, "high": INTEGER}

    def log_density(self, x: Expr) -> Expr:
        return -log(self.high - self.low + 1)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.integers(value(self.low).astype(np.int64), value(self.high).astype(np.int64), endpoint=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class Reciprocal(_Range):
    """In proportion to 1 / x, so that each order of magnitude is about as likely as the next."""

    domains: ClassVar[dict[str, Domain]] = {"low": NATURAL, "high": NATURAL}

    def log_density(self, x: Expr) -> Expr:
        return -log(x) - log(apply(ops.DIGAMMA, self.high + 1) - apply(ops.DIGAMMA, self.low))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        low, high = value(self.low), value(self.high)

        def propose() -> tuple[Array, Array]:
            x = np.floor(low * ((high + 1) / low) ** rng.random(low.shape))
            return x, rng.random(low.shape) * x * np.log1p(1 / x) <= low * np.log1p(1 / low)

        return _by_rejection(propose)


@dataclass(frozen=True, eq=False)
class Truncated(Truncatable):
    base: Discrete
    low: Expr
    high: Expr

    @property
    def support(self) -> tuple[Expr, Expr]:
        low, high = self.base.support
        if is_finite(self.high):
            high = minimum(high, self.high) if is_finite(high) else self.high
        both_known = low.op == self.low.op is ops.CONST
        return as_expr(max(low.attr, self.low.attr)) if both_known else maximum(low, self.low), high

    @property
    def parameters(self) -> list[Parameter]:
        return self.base.parameters

    def placed(self, plates: Axes) -> Self:
        return replace(self, base=self.base.placed(plates))

    def between(self, low: Operand, high: Operand) -> "Truncated":
        upper = as_expr(high)
        if is_finite(self.high):
            upper = minimum(self.high, upper)
        return Truncated(self.base, maximum(self.low, low), upper)

    def requirements(self, owner: str) -> list[Requirement]:
        message = f"{owner} can only be truncated at a whole number, not {{}}"
        ends = [Requirement(is_whole(end), message, (end,)) for end in (self.low, self.high)]
        return [*self.base.requirements(owner), *ends, ordered(owner, *self.support, strictly=False)]

    def log_density(self, x: Expr) -> Expr:
        return self.base.log_density(x) - self._log_mass_kept()

    def _log_mass_kept(self) -> Expr:
        low, high = self.support
        if low is ONE and self.base.support[0] is ZERO and not is_finite(self.high):
            return log(-expm1(self.base.log_density(ZERO)))
        if not is_finite(high):
            raise SpecError("only at_least(1) works without an upper limit; use between(low, high)")
        axis = axis_over(Level.INNER, 1, "kept", low, high)
        kept = integers(low, high, axis)
        return reduce(ops.LOGSUMEXP, axis, self.base.log_density(kept) + where(self.contains(kept), 0, -math.inf))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        def propose() -> tuple[Array, Array]:
            x = self.base.draw(rng, value)
            return x, (x >= value(self.low)) & (x <= value(self.high))

        return _by_rejection(propose)


def _by_rejection(propose: Callable[[], tuple[Array, Array]]) -> Array:
    drawn, done = propose()
    for _ in range(100_000):
        if np.all(done):
            return drawn
        proposed, accepted = propose()
        drawn, done = np.where(done, drawn, proposed), done | accepted
    raise UnsupportedError("cannot simulate a truncated distribution that keeps almost none of its mass")
