"""What every scalar family of the language offers: truncation and censoring.

A family gives its CDF as log odds, log P(X <= x) - log P(X > x). That one number holds both tails to full precision.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np

from crossbayes.errors import SpecError
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Level
from crossbayes.ir.distribution import Continuous, Discrete, Lookup, Scalar
from crossbayes.ir.domains import Domain, Parameter, Requirement, is_finite, is_whole, ordered
from crossbayes.ir.expr import ONE, ZERO, Expr, Operand, apply, as_expr
from crossbayes.ir.functions import (
    IMPOSSIBLE,
    axis_over,
    expm1,
    integers,
    log,
    maximum,
    minimum,
    reduce,
    softplus,
    where,
)
from crossbayes.language.inversion import draw_by_inversion, draw_from_list

Kind = TypeVar("Kind", "ContinuousFamily", "DiscreteFamily")

NEVER, ALWAYS = as_expr(IMPOSSIBLE), as_expr(-IMPOSSIBLE)
"""The log odds of the CDF below and above the support. They are finite, so that gradients are."""
_SHORT_SUM = 100
"""Up to this many values, adding up their probabilities is no slower than two CDFs."""


def log_mass_between(lower: Expr, upper: Expr) -> Expr:
    """log(F(b) - F(a)), from the log odds of F(a) and of F(b)."""
    below_upper = ZERO if upper is ALWAYS else -softplus(-upper)
    above_lower = ZERO if lower is NEVER else -softplus(lower)
    return below_upper + above_lower + (ZERO if lower is NEVER or upper is ALWAYS else log(-expm1(lower - upper)))


@dataclass(frozen=True, eq=False)
class Family(Scalar, Generic[Kind]):
    @property
    def is_flat(self) -> bool:
        """Whether its density is 1, whatever its range."""
        return False

    @property
    def is_proper(self) -> bool:
        return not self.is_flat or all(is_finite(end) and not end.variables for end in self.support)

    def at_least(self, low: Operand) -> Kind:
        """Drop the values below `low`, and renormalise."""
        return self.between(low, math.inf)

    def at_most(self, high: Operand) -> Kind:
        """Drop the values above `high`, and renormalise."""
        return self.between(self.support[0], high)

    def between(self, low: Operand, high: Operand) -> Kind:
        """Keep `low` to `high`, both included, and renormalise."""
        limited: Callable[..., Any] = Truncated if isinstance(self, Discrete) else TruncatedContinuous
        return cast(Kind, limited(self, as_expr(low), as_expr(high)))

    def censored(self, *, low: Operand = -math.inf, high: Operand = math.inf) -> Kind:
        """Values beyond a limit are recorded as the limit, so an observation there stands for "there or beyond"."""
        limited: Callable[..., Any] = Censored if isinstance(self, Discrete) else CensoredContinuous
        return cast(Kind, limited(self, as_expr(low), as_expr(high)))

    def declare(self, name: str, plates: Axes, *, observed: bool) -> Expr:
        if observed and self.is_flat:
            raise SpecError("a flat distribution is only a prior; for an input with no distribution, use m.data(...)")
        return super().declare(name, plates, observed=observed)

    def log_odds(self, x: Expr) -> Expr | None:
        """logit P(X <= x), where that is neither 0 nor 1. None if only a sum over the support gives it."""
        return None

    def log_mass(self, low: Expr, high: Expr) -> Expr:
        """log P(low <= X <= high). Either end may be infinite, or outside the support."""
        return log_mass_between(*self.log_odds_of_ends(low, high))

    def log_odds_of_ends(self, low: Expr, high: Expr) -> tuple[Expr, Expr]:
        """logit P(X < low), and logit P(X <= high)."""
        least, greatest = self.support
        if isinstance(self, Discrete):
            low, least = low - 1, least - 1
        return self._log_odds_anywhere(low, least, greatest), self._log_odds_anywhere(high, least, greatest)

    def _log_odds_anywhere(self, x: Expr, never: Expr, always: Expr) -> Expr:
        """The CDF is 0 up to `never`, and 1 from `always`."""
        is_below, is_above = _at_most(x, never), _at_most(always, x)
        if is_below is ONE or is_above is ONE:
            return NEVER if is_below is ONE else ALWAYS
        inside = _select(is_below + is_above, self._inner_point(never, always), x)
        log_odds = self.log_odds(inside)
        assert log_odds is not None
        return _select(is_below, NEVER, _select(is_above, ALWAYS, log_odds))

    def _inner_point(self, low: Expr, high: Expr) -> Expr:
        if is_finite(low) and is_finite(high) and isinstance(self, Continuous):
            return (low + high) * 0.5
        return low + 1 if is_finite(low) else high - 1 if is_finite(high) else ZERO

    def draw_between(self, rng: np.random.Generator, value: Lookup, low: Expr, high: Expr) -> Array:
        """A draw from the part of the support that runs from `low` to `high`."""
        return draw_by_inversion(rng, value, self, self.log_odds, (low, high), self.log_odds_of_ends(low, high))


@dataclass(frozen=True, eq=False)
class ContinuousFamily(Family["ContinuousFamily"], Continuous):
    pass


@dataclass(frozen=True, eq=False)
class DiscreteFamily(Family["DiscreteFamily"], Discrete):
    def log_mass(self, low: Expr, high: Expr) -> Expr:
        least, greatest = self.support
        low, high = _greater(least, low), _lesser(greatest, high)
        if low is ONE and least is ZERO and high is greatest:
            return log(-expm1(self.log_density(ZERO)))
        if low is high:
            return self.log_density(low)
        is_short = low.op is high.op is ops.CONST and high.attr - low.attr < _SHORT_SUM
        if not is_short and self.log_odds(low) is not None:
            return super().log_mass(low, high)
        first, last = least if low.variables else low, greatest if high.variables else high
        if first.variables or last.variables:
            raise SpecError(f"to be truncated or censored, {type(self).__name__} needs a range that the data give")
        first, last = _lesser(first, greatest), _greater(last, least)  # a limit beyond the support lists one value
        axis = axis_over(Level.INNER, 1, "kept", first, last)
        values = integers(first, last, axis)
        possible = _lesser(_greater(values, least), greatest) if least.axes or greatest.axes else values
        return reduce(ops.LOGSUMEXP, axis, where((values >= low) & (values <= high), self.log_density(possible), NEVER))

    def draw_between(self, rng: np.random.Generator, value: Lookup, low: Expr, high: Expr) -> Array:
        if self.log_odds(low) is None:
            return draw_from_list(rng, value, self, low, high)
        return super().draw_between(rng, value, low, high)


@dataclass(frozen=True, eq=False)
class Limited(Family[Kind]):
    """The family `base`, truncated or censored."""

    base: Family[Kind]
    low: Expr
    high: Expr
    standard: ClassVar[bool] = False
    is_censored: ClassVar[bool] = False

    def __post_init__(self) -> None:
        """The arguments belong to `base`."""

    @property
    def support(self) -> tuple[Expr, Expr]:
        low, high = self.base.support
        return _greater(low, self._ends[0]), _lesser(high, self._ends[1])

    @property
    def _ends(self) -> tuple[Expr, Expr]:
        """The limits. Those of a count are rounded inwards if they depend on variables, as nothing can check them."""
        low, high = self.low, self.high
        if isinstance(self, Discrete):
            return -apply(ops.FLOOR, -low) if low.variables else low, apply(ops.FLOOR, high) if high.variables else high
        return low, high

    @property
    def is_flat(self) -> bool:
        return self.base.is_flat

    @property
    def label(self) -> str:
        return f"{'censored' if self.is_censored else 'truncated'} {self.base.label}"

    @property
    def domains(self) -> dict[str, Domain]:  # type: ignore[override]
        return self.base.domains

    @property
    def arguments(self) -> dict[str, Expr]:
        return self.base.arguments

    @property
    def parameters(self) -> list[Parameter]:
        return self.base.parameters

    def placed(self, plates: Axes) -> Self:
        return replace(self, base=self.base.placed(plates))

    def contains(self, x: Expr) -> Expr:
        return self.base.contains(x) & (x >= self.low) & (x <= self.high)

    def _requirements(self, owner: str, verb: str) -> list[Requirement]:
        message: str = f"{owner} can only be {verb} at a whole number, not {{}}"
        counts: tuple[Expr, ...] = (self.low, self.high) if isinstance(self.base, Discrete) else ()
        return [*self.base.requirements(owner), *(Requirement(is_whole(end), message, (end,)) for end in counts)]


@dataclass(frozen=True, eq=False)
class _Truncated(Limited[Kind]):
    def between(self, low: Operand, high: Operand) -> Kind:
        upper = minimum(self.high, high) if is_finite(self.high) else as_expr(high)
        if isinstance(self, Discrete):  # journals know it in this form
            return self.base.between(maximum(self.low, low), upper)
        return self.base.between(_greater(self.low, as_expr(low)), _lesser(self.high, as_expr(high)))

    def requirements(self, owner: str) -> list[Requirement]:
        order = ordered(owner, *self.support, strictly=isinstance(self, Continuous))
        return [*self._requirements(owner, "truncated"), order]

    def log_density(self, x: Expr) -> Expr:
        return self.base.log_density(x) - self.base.log_mass(*self._ends)

    def log_mass(self, low: Expr, high: Expr) -> Expr:
        least, greatest = self._ends
        return self.base.log_mass(_greater(least, low), _lesser(greatest, high)) - self.base.log_mass(least, greatest)

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        if not self.is_proper:
            return self.base.draw(rng, value)  # which refuses
        low, high = self.support
        if (value(low) > value(high)).any():
            raise ValueError("its lower bound is above its upper bound")
        return self.base.draw_between(rng, value, low, high)


@dataclass(frozen=True, eq=False)
class Truncated(_Truncated[DiscreteFamily], DiscreteFamily):
    pass


@dataclass(frozen=True, eq=False)
class TruncatedContinuous(_Truncated[ContinuousFamily], ContinuousFamily):
    pass


@dataclass(frozen=True, eq=False)
class _Censored(Limited[Kind]):
    is_censored: ClassVar[bool] = True

    @property
    def support(self) -> tuple[Expr, Expr]:
        """If all of the base's values lie beyond a limit, as a small binomial's may, the limit is the only one."""
        least, greatest = (_lesser(_greater(end, self.low), self.high) for end in self.base.support)
        return least, greatest

    def contains(self, x: Expr) -> Expr:
        least, greatest = self.support
        return super().contains(x) | ((x == least) & (x == greatest))

    def between(self, low: Operand, high: Operand) -> Kind:
        raise SpecError("truncate before censoring, as in Normal(...).at_least(0).censored(high=10)")

    def censored(self, *, low: Operand = -math.inf, high: Operand = math.inf) -> Kind:
        return self.base.censored(low=_greater(self.low, as_expr(low)), high=_lesser(self.high, as_expr(high)))

    def declare(self, name: str, plates: Axes, *, observed: bool) -> Expr:
        if not observed:
            raise SpecError("only an observed variable can be censored; for a bound on a latent one, use between(...)")
        if self.low.variables or self.high.variables:
            raise SpecError("the limits of censoring must be numbers or data")
        return super().declare(name, plates, observed=observed)

    def requirements(self, owner: str) -> list[Requirement]:
        return [*self._requirements(owner, "censored"), ordered(owner, self.low, self.high, strictly=True)]

    def log_density(self, x: Expr) -> Expr:
        density, endless = self.base.log_density(x), as_expr(math.inf)
        if is_finite(self.high):
            density = where(x >= self.high, self.base.log_mass(self.high, endless), density)
        if is_finite(self.low):
            density = where(x <= self.low, self.base.log_mass(-endless, self.low), density)
        return density

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        return np.asarray(np.clip(self.base.draw(rng, value), value(self.low), value(self.high)))


@dataclass(frozen=True, eq=False)
class Censored(_Censored[DiscreteFamily], DiscreteFamily):
    pass


@dataclass(frozen=True, eq=False)
class CensoredContinuous(_Censored[ContinuousFamily], ContinuousFamily):
    pass


def _at_most(a: Expr, b: Expr) -> Expr:
    """a <= b, as `ONE` or `ZERO` itself where that is plain already."""
    if a.op is b.op is ops.CONST:
        return as_expr(float(a.attr <= b.attr))
    if a is b or (not is_finite(a) and a.attr < 0) or (not is_finite(b) and b.attr > 0):
        return ONE
    # A variable is finite. Data need not be: an infinite limit leaves its row free.
    return ZERO if (not is_finite(a) and b.variables) or (not is_finite(b) and a.variables) else a <= b


def _select(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    return if_true if condition is ONE else if_false if condition is ZERO else where(condition, if_true, if_false)


def _greater(a: Expr, b: Expr) -> Expr:
    return a if _at_most(b, a) is ONE else b if _at_most(a, b) is ONE else maximum(a, b)


def _lesser(a: Expr, b: Expr) -> Expr:
    return a if _at_most(a, b) is ONE else b if _at_most(b, a) is ONE else minimum(a, b)
