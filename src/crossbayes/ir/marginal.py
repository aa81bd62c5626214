"""A discrete variable that has been summed out, and how to get its posterior back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import ClassVar, Self, TypeAlias

import numpy as np

from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import DRAW, Axes, Axis
from crossbayes.ir.distribution import Factor
from crossbayes.ir.domains import is_finite
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import Expr, apply, variable_leaf
from crossbayes.ir.functions import derived, exp, largest, maximum, minimum, named, pick, reduce, take
from crossbayes.ir.graph import combines_members, contract, substitute, terms
from crossbayes.ir.pmf import Pmf
from crossbayes.ir.rows import Rows

Mean: TypeAlias = Callable[[Expr], Array]
"""Gives the posterior mean of an expression that is free of the variable, after any axes of a grid that it needs."""
Lift: TypeAlias = Callable[[Expr], Expr]
"""Puts draws in the place of each variable that has been drawn already."""


@dataclass(frozen=True, eq=False)
class Marginal:
    variable: Expr
    plates: Axes
    low: Expr
    high: Expr
    joint: Expr
    """The terms of the log density that involve the variable, as a function of it."""
    axis: Axis
    values: Expr
    """The values summed over, along `axis`."""
    logits: Expr
    """`joint` at those values."""
    joint_by_member: Expr
    """`joint` as it was before any `rows` were shared."""
    rows: Rows | None = None
    """Set where members of the plate with equal data share one sum."""
    linear: tuple[Expr, Expr] | None = None
    """`log_total` and `probabilities`, where there is a cheaper way to them than through `logits`."""
    lists_every_value: ClassVar[bool] = True
    """If not, `values` suit only the density and one fit. A question needs `for_question`."""

    @property
    def name(self) -> str:
        return str(self.variable.attr)

    @cached_property
    def log_total(self) -> Expr:
        return self.linear[0] if self.linear else reduce(ops.LOGSUMEXP, self.axis, self.logits)

    @cached_property
    def probabilities(self) -> Expr:
        """Of each of `values`, given the continuous parameters and any outer discrete variables."""
        return self.linear[1] if self.linear else exp(self.logits - self.log_total)

    @cached_property
    def least_possible(self) -> Expr:
        """The variable cannot be less than the number of things that were picked from it."""
        least = self.low
        for term in terms(self.joint):
            if term.op is ops.LOG_FALLING and term.args[0] is self.variable and not term.args[1].variables:
                least = maximum(least, term.args[1])
        return least

    def is_narrow(self, holds: Callable[[Expr], bool], width: int) -> bool:
        return is_finite(self.high) and holds(largest(self.high) - self.low < width)

    def at(self, expr: Expr, values: Expr) -> Expr:
        return substitute(expr, {self.variable: values})

    def summing(self, values: Expr) -> Self:
        """The same sum over other values."""
        values = named(f"{self.name}_values", values)
        return replace(self, values=values, logits=self.at(self.joint, values))

    @property
    def candidates(self) -> Expr:
        """`values` on an axis of their own, so that a new list can be drawn up from them."""
        listing = self.values.args[0]
        return derived(listing.attr, [self.axis._replace(name=f"{self.name} {listing.attr.__name__}")], *listing.args)

    def per_member(self, expr: Expr) -> Expr:
        return self.rows.expand(expr) if self.rows else expr

    def as_factor(self) -> Factor:
        return Factor(f"{self.name}_summed_out", self.per_member(self.log_total), self.plates)

    def average(self, expr: Expr) -> Expr:
        """The mean of `expr` over the variable, given everything else."""
        # An impossible value has no weight, but could still turn the sum into NaN.
        values, probabilities = maximum(self.values, self.least_possible), self.probabilities
        values = minimum(values, self.high) if self.high.leaves else values
        if self.rows and self.rows.covers(expr, self.variable):
            return self.rows.expand(contract(probabilities * self.at(self.rows.shrink(expr), values), self.axis))
        return contract(self.per_member(probabilities) * self.at(expr, self.per_member(values)), self.axis)

    def for_question(self, question: Expr, mean: Mean) -> "Marginal":
        """The same sum, over values that serve to `average` the question."""
        return self

    def pmf(self, mean: Mean, shape: tuple[int, ...]) -> Pmf:
        """The whole posterior, for plates of the given shape."""
        probabilities = mean(self.probabilities)
        if self.rows:
            probabilities = probabilities[mean(self.rows.index).astype(int)]
        return Pmf.tally(mean(self.values), np.broadcast_to(probabilities, (*shape, probabilities.shape[-1])))

    def draw(self, draws: Evaluator, lift: Lift, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Values of shape (draw, *plates), one from the conditional at each draw of what it depends on."""
        uniform = variable_leaf("uniform draw", [DRAW, *self.plates])
        index = pick(lift(self.per_member(self.probabilities)), self.axis, uniform)
        chosen = apply(ops.FLOOR, take(self.per_member(self.values), self.axis, index) + 0.5)
        return draws.given({uniform: rng.random(shape)}).blockwise(chosen)


@lru_cache(maxsize=256)
def conditional_mean(marginals: tuple[Marginal, ...], expr: Expr) -> Expr:
    """The mean of `expr` over the discrete variables that were summed out, given the continuous ones."""
    for marginal in marginals:
        if marginal.variable in expr.variables:
            if combines_members(expr, marginal.variable):
                raise UnsupportedError(
                    f"cannot average {expr}, which combines members of {marginal.name}; use its draws"
                )
            expr = marginal.average(expr)
    return expr
