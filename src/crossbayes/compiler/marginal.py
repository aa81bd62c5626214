"""A discrete variable that has been summed out, and how to get its posterior back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

from crossbayes.compiler.graph import combines_members, contract, substitute, terms
from crossbayes.compiler.rows import Rows
from crossbayes.errors import UnsupportedError
from crossbayes.language.expr import ONE, ZERO, Axes, Axis, Expr, derived, named, reduce
from crossbayes.language.functions import exp, maximum, minimum
from crossbayes.language.spec import Factor, Spec


class RisingSum(NamedTuple):
    """A summand of the form exp(log_weight(k)) / (k * scale)_length, where only `scale` has parameters.

    It falls with k for every scale, and no faster than k ** -length. That bounds its tails.
    """

    log_weight: Expr
    scale: Expr
    length: Expr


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
    """`joint` at those values, with their weights."""
    weights: Expr = ONE
    """How many whole numbers each value stands for."""
    rows: Rows | None = None
    """Set where members of the plate with equal data share one sum."""
    linear: tuple[Expr, Expr] | None = None
    """`log_total` and `probabilities`, where there is a cheaper way to them than through `logits`."""

    @property
    def name(self) -> str:
        return str(self.variable.attr)

    @cached_property
    def log_total(self) -> Expr:
        return self.linear[0] if self.linear else reduce("logsumexp", self.axis, self.logits)

    @cached_property
    def probabilities(self) -> Expr:
        """Of each of `values`, given the continuous parameters and any outer discrete variables."""
        return self.linear[1] if self.linear else exp(self.logits - self.log_total)

    @cached_property
    def least_possible(self) -> Expr:
        """The variable cannot be less than the number of things that were picked from it."""
        least = self.low
        for term in terms(self.joint):
            if term.op == "log_falling" and term.args[0] is self.variable and not term.args[1].variables:
                least = maximum(least, term.args[1])
        return least

    @property
    def on_nodes(self) -> bool:
        """Whether some of `values` stand for several whole numbers, and so serve only what is smooth."""
        return self.weights.op != "const"

    @cached_property
    def rising_sum(self) -> RisingSum | None:
        fixed = [term for term in terms(self.joint) if term.variables <= {self.variable}]
        varying = [-term for term in terms(self.joint) if not term.variables <= {self.variable}]
        if len(varying) != 1 or varying[0].op != "log_rising":
            return None
        base, length = varying[0].args
        scale = [factor for factor in base.args if self.variable not in factor.variables]
        if (
            len(scale) != 1
            or length.variables
            or not (base is self.variable * scale[0] or base is scale[0] * self.variable)
        ):
            return None
        return RisingSum(sum(fixed, ZERO), scale[0], length)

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


def improve(spec: Spec, better: Callable[[Marginal], Marginal]) -> Spec:
    """Swap each sum that involves no other discrete variable for a better way of doing it."""
    latent = {marginal.variable for marginal in spec.marginals}
    inner = {variable for marginal in spec.marginals for variable in latent & marginal.logits.variables}
    marginals = tuple(
        old if old.variable in inner or latent & old.logits.variables else better(old) for old in spec.marginals
    )
    swaps = {
        old.as_factor().log_density: new.as_factor().log_density
        for old, new in zip(spec.marginals, marginals, strict=True)
    }
    factors = (factor._replace(log_density=substitute(factor.log_density, swaps)) for factor in spec.factors)
    return replace(spec, marginals=marginals, factors=tuple(factors))


@lru_cache(maxsize=256)
def conditional_mean(spec: Spec, expr: Expr) -> Expr:
    """The mean of `expr` over the discrete variables that were summed out, given the continuous ones."""
    for marginal in spec.marginals:
        if marginal.variable in expr.variables:
            if combines_members(expr, marginal.variable):
                raise UnsupportedError(
                    f"cannot average {expr}, which combines members of {marginal.name}; use its draws"
                )
            expr = marginal.average(expr)
    return expr
