"""Distributions over whole numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from crossbayes.errors import SpecError
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes
from crossbayes.ir.distribution import Lookup
from crossbayes.ir.domains import (
    COUNT,
    INTEGER,
    LOG_WEIGHT,
    NATURAL,
    POSITIVE,
    PROBABILITY,
    RATE,
    REAL,
    WEIGHT,
    Domain,
    Parameter,
    Requirement,
    ordered,
)
from crossbayes.ir.expr import ONE, ZERO, Expr, Operand, apply, as_expr
from crossbayes.ir.functions import (
    beta_log_odds,
    exp,
    gamma_log_odds,
    lgamma,
    log,
    log1p,
    log_falling,
    log_rising,
    logit,
    maximum,
    minimum,
    sigmoid,
    where,
)
from crossbayes.language.families import DiscreteFamily
from crossbayes.language.listing import Listing, as_listed


@dataclass(frozen=True, eq=False, kw_only=True)
class _Trials(DiscreteFamily):
    """Given `logit`, `p` becomes its sigmoid, which the compiler keeps in logs."""

    def __post_init__(self) -> None:
        p, log_odds = vars(self)["p"], vars(self)["logit"]
        if (p is None) == (log_odds is None):
            raise SpecError(f"{type(self).__name__} takes either p or logit")
        vars(self).update(p=sigmoid(log_odds) if p is None else p, logit=None)
        super().__post_init__()

    @property
    def _p(self) -> Expr:
        return self.arguments["p"]

    def requirements(self, owner: str) -> list[Requirement]:
        """A sigmoid may round to 0 or 1, so it is the logit that must be in range."""
        *others, chance = self.parameters
        if self._p.op is ops.SIGMOID:
            chance = Parameter("logit", self._p.args[0], REAL)
        return [parameter.requirement(owner) for parameter in (*others, chance)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Bernoulli(_Trials):
    """Give either `p` or `logit`."""

    p: "Operand | None" = None
    logit: "Operand | None" = None
    domains: ClassVar[dict[str, Domain]] = {"p": PROBABILITY}
    standard: ClassVar[bool] = True

    @property
    def support(self) -> tuple[Expr, Expr]:
        return ZERO, ONE

    def log_density(self, x: Expr) -> Expr:
        return x * log(self._p) + (1 - x) * log1p(-self._p)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.binomial(1, value(self._p))


@dataclass(frozen=True, eq=False, kw_only=True)
class Binomial(_Trials):
    """Give either `p` or `logit`."""

    n: Operand
    p: "Operand | None" = None
    logit: "Operand | None" = None
    domains: ClassVar[dict[str, Domain]] = {"n": COUNT, "p": PROBABILITY}
    standard: ClassVar[bool] = True

    @property
    def support(self) -> tuple[Expr, Expr]:
        return ZERO, as_expr(self.n)

    def log_density(self, x: Expr) -> Expr:
        if x is ZERO:  # what truncating at 1 asks for
            return self.n * log1p(-self._p)
        return log_falling(self.n, x) - lgamma(x + 1) + x * log(self._p) + (self.n - x) * log1p(-self._p)

    def log_odds(self, x: Expr) -> Expr:
        return beta_log_odds(maximum(self.n - x, 1), x + 1, -logit(self._p))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.binomial(value(self.n).astype(np.int64), value(self._p))


@dataclass(frozen=True, eq=False, kw_only=True)
class Poisson(DiscreteFamily):
    rate: Operand
    domains: ClassVar[dict[str, Domain]] = {"rate": RATE}
    standard: ClassVar[bool] = True

    def log_density(self, x: Expr) -> Expr:
        if x is ZERO:  # what truncating at 1 asks for
            return -as_expr(self.rate)
        return x * log(self.rate) - self.rate - lgamma(x + 1)

    def log_odds(self, x: Expr) -> Expr:
        return -gamma_log_odds(x + 1, log(self.rate))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.poisson(value(self.rate))


@dataclass(frozen=True, eq=False, kw_only=True)
class NegativeBinomial(DiscreteFamily):
    """The variance is mean + mean ** 2 / dispersion."""

    mean: Operand
    dispersion: Operand
    domains: ClassVar[dict[str, Domain]] = {"mean": RATE, "dispersion": POSITIVE}
    standard: ClassVar[bool] = True

    def log_density(self, x: Expr) -> Expr:
        mean, size = self.mean, self.dispersion
        return log_rising(size, x) - lgamma(x + 1) + x * log(mean / (mean + size)) - size * log1p(mean / size)

    def log_odds(self, x: Expr) -> Expr:
        return beta_log_odds(self.dispersion, x + 1, log(self.dispersion) + -log(self.mean))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        size = value(self.dispersion)
        return rng.negative_binomial(size, size / (size + value(self.mean)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Categorical(DiscreteFamily):
    """Over 0, 1, 2, ... Give either `probs`, which are normalised, or `logits`, which are their logs plus any constant.

    Each is a list, or a value with one plate that the variable is not in.
    """

    probs: Sequence[Operand] | Expr | None = None
    logits: Sequence[Operand] | Expr | None = None
    _categories: Axes = ()

    def __post_init__(self) -> None:
        if (self.probs is None) == (self.logits is None):
            raise SpecError("Categorical takes either probs or logits")
        object.__setattr__(self, self._role, as_listed(self._role, getattr(self, self._role)))

    @property
    def _role(self) -> str:
        return "probs" if self.logits is None else "logits"

    @property
    def _weights(self) -> Listing:
        return Listing(getattr(self, self._role), self._categories)

    def placed(self, plates: Axes) -> Self:
        return replace(self, _categories=self._weights.own_plate(self._role, "categories", plates))

    @property
    def support(self) -> tuple[Expr, Expr]:
        return ZERO, self._weights.size - 1

    @property
    def parameters(self) -> list[Parameter]:
        return [Parameter(self._role, x, WEIGHT if self.logits is None else LOG_WEIGHT) for x in self._weights.parts]

    def requirements(self, owner: str) -> list[Requirement]:
        if self.logits is None:
            total = self._weights.total
            some = Requirement(total > 0, f"the probs of {owner} add up to {{}}", (total,))
        else:
            some = Requirement(self._weights.logsumexp > -math.inf, f"the logits of {owner} are all -inf", ())
        return [*super().requirements(owner), some]

    def log_density(self, x: Expr) -> Expr:
        weights = self._weights
        return log(weights.at(x)) - log(weights.total) if self.logits is None else weights.at(x) - weights.logsumexp

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        weights, indices = self._weights, map(as_expr, range(int(value(self.support[1]).max()) + 1))
        shares = [weights.at(x) / weights.total if self.logits is None else exp(self.log_density(x)) for x in indices]
        probs = np.stack([value(share) for share in shares], axis=-1)
        return np.asarray(
            rng.multinomial(1, probs if self.logits is None else probs / probs.sum(-1, keepdims=True)).argmax(axis=-1)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class BetaBinomial(DiscreteFamily):
    """A binomial whose p is drawn from Beta(a=a, b=b)."""

    n: Operand
    a: Operand
    b: Operand
    domains: ClassVar[dict[str, Domain]] = {"n": COUNT, "a": POSITIVE, "b": POSITIVE}

    @property
    def support(self) -> tuple[Expr, Expr]:
        return ZERO, as_expr(self.n)

    def log_density(self, x: Expr) -> Expr:
        rising = (
            log_rising(self.a, x) + log_rising(self.b, maximum(self.n - x, 0)) - log_rising(self.a + self.b, self.n)
        )
        return _log_choose(self.n, x) + rising

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.binomial(value(self.n).astype(np.int64), rng.beta(value(self.a), value(self.b)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Hypergeometric(DiscreteFamily):
    """The successes among `draws` taken without replacement from a `population` that holds `successes` of them."""

    population: Operand
    successes: Operand
    draws: Operand
    domains: ClassVar[dict[str, Domain]] = {"population": COUNT, "successes": COUNT, "draws": COUNT}

    @property
    def support(self) -> tuple[Expr, Expr]:
        return maximum(self.draws + self.successes - self.population, 0), minimum(self.draws, self.successes)

    def requirements(self, owner: str) -> list[Requirement]:
        population, parts = as_expr(self.population), self.arguments
        return super().requirements(owner) + [
            Requirement(
                parts[role] <= population, f"{owner} has {{}} {role} in a population of {{}}", (parts[role], population)
            )
            for role in ("successes", "draws")
        ]

    def log_density(self, x: Expr) -> Expr:
        # A latent population may be too small. The ways to draw are then none, and the divisor must stay finite.
        ways = _log_choose(self.successes, x) + _log_choose(
            self.population - self.successes, maximum(self.draws - x, 0)
        )
        return where(x <= self.draws, ways - _log_choose(maximum(self.population, self.draws), self.draws), -math.inf)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        population, successes, draws = (value(x).astype(np.int64) for x in self.arguments.values())
        return rng.hypergeometric(successes, population - successes, draws)


def _log_choose(n: Operand, k: Operand) -> Expr:
    return log_falling(n, k) - lgamma(k + 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Range(DiscreteFamily):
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

    def log_odds(self, x: Expr) -> Expr:
        return log(x + 1 - self.low) - log(self.high - x)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return rng.integers(value(self.low).astype(np.int64), value(self.high).astype(np.int64), endpoint=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class Reciprocal(_Range):
    """In proportion to 1 / x, so that each order of magnitude is about as likely as the next."""

    domains: ClassVar[dict[str, Domain]] = {"low": NATURAL, "high": NATURAL}

    def log_density(self, x: Expr) -> Expr:
        return -log(x) - _log_harmonic(self.low, self.high)

    def log_odds(self, x: Expr) -> Expr:
        return _log_harmonic(self.low, x) - _log_harmonic(x + 1, self.high)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        low, high = value(self.low), value(self.high)
        drawn, done = np.zeros(low.shape), np.zeros(low.shape, bool)
        while not done.all():  # at least 69% of the proposals are accepted
            x = np.floor(low * ((high + 1) / low) ** rng.random(low.shape))
            accepted = rng.random(low.shape) * x * np.log1p(1 / x) <= low * np.log1p(1 / low)
            drawn, done = np.where(done, drawn, x), done | accepted
        return drawn


def _log_harmonic(first: Operand, last: Operand) -> Expr:
    """log(1 / first + ... + 1 / last)."""
    return log(apply(ops.DIGAMMA, last + 1) - apply(ops.DIGAMMA, first))
