"""Ordered categories 0, 1, ..., K: the number of the K `cutpoints` that `loc` plus some noise is above."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np

from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes
from crossbayes.ir.distribution import Lookup
from crossbayes.ir.domains import POSITIVE, REAL, Domain, Parameter
from crossbayes.ir.expr import ZERO, Expr, Operand, as_expr, position
from crossbayes.ir.functions import maximum, minimum, normal_log_odds, previous, where
from crossbayes.language.families import ALWAYS, NEVER, DiscreteFamily, log_mass_between
from crossbayes.language.listing import Listing, as_listed


@dataclass(frozen=True, eq=False, kw_only=True)
class _Ordinal(DiscreteFamily):
    loc: Operand
    cutpoints: Sequence[Operand] | Expr
    """Rising: a list, or a value with one plate that the variable is not in."""
    _cuts: Axes = ()
    domains: ClassVar[dict[str, Domain]] = {"loc": REAL}

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "cutpoints", as_listed("cutpoints", self.cutpoints))

    @abstractmethod
    def _noise_log_odds(self, x: Expr) -> Expr: ...

    @property
    def _cutpoints(self) -> Listing:
        return Listing(vars(self)["cutpoints"], self._cuts)

    def placed(self, plates: Axes) -> Self:
        return replace(self, _cuts=self._cutpoints.own_plate("cutpoints", "cutpoints", plates))

    @property
    def support(self) -> tuple[Expr, Expr]:
        return ZERO, self._cutpoints.size

    @property
    def parameters(self) -> list[Parameter]:
        cuts = self._cutpoints.parts
        gaps = [upper - lower for lower, upper in pairwise(cuts)]
        gaps += [where(position(axis) > 0, cuts[0] - previous(cuts[0], axis), 1) for axis in self._cuts]
        return [
            *super().parameters,
            *(Parameter("cutpoints", cut, REAL) for cut in cuts),
            *(Parameter("step from each cutpoint to the next", gap, POSITIVE) for gap in gaps),
        ]

    def _log_odds_up_to(self, category: Expr) -> Expr:
        cuts = self._cutpoints
        return self._noise_log_odds(cuts.at(maximum(minimum(category, cuts.size - 1), 0)) - self.loc)

    def log_density(self, x: Expr) -> Expr:
        lower = where(x > 0, self._log_odds_up_to(x - 1), NEVER)
        return log_mass_between(lower, where(x < self._cutpoints.size, self._log_odds_up_to(x), ALWAYS))

    def draw(self, rng: np.random.Generator, value: Lookup) -> Array:
        count, level = int(value(self.support[1]).max()), rng.logistic(size=value(0).shape)
        ladder = np.stack([value(self._log_odds_up_to(as_expr(category))) for category in range(count)])
        if (np.diff(ladder, axis=0) < 0).any():
            raise ValueError("its cutpoints do not rise")
        return np.asarray((ladder < level).sum(axis=0))


@dataclass(frozen=True, eq=False, kw_only=True)
class OrderedLogit(_Ordinal):
    """P(x <= k) = sigmoid(cutpoints[k] - loc)."""

    def _noise_log_odds(self, x: Expr) -> Expr:
        return x


@dataclass(frozen=True, eq=False, kw_only=True)
class OrderedProbit(_Ordinal):
    """P(x <= k) = normal_cdf(cutpoints[k] - loc)."""

    def _noise_log_odds(self, x: Expr) -> Expr:
        return normal_log_odds(x)
