"""The result of a fit, which answers the same questions whichever backend produced it."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from crossbayes.compiler.graph import combines_members
from crossbayes.compiler.marginal import Marginal, conditional_mean
from crossbayes.compiler.refinement import refined_for, resolved_pmf
from crossbayes.diagnostics import Diagnostics
from crossbayes.errors import InputError
from crossbayes.language.expr import Expr, spread
from crossbayes.out_of_range import range_violation
from crossbayes.pmf import Pmf
from crossbayes.problem import Problem
from crossbayes.settings import Settings
from crossbayes.special import Array
from crossbayes.table import Table

if TYPE_CHECKING:
    import pandas as pd

Quantity: TypeAlias = str | Expr
"""The name of a variable or report, or an expression in them, such as `spec["x"] > 0`."""


class Posterior(ABC):
    """Arrays have the shape of the problem's grid, if it has one, and then the quantity's plates."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings = problem, settings
        self.failures: dict[tuple[int, ...], str] = {}
        """Why some fits of the grid gave no result. Their numbers are NaN."""
        self._conditional_means: dict[Expr, Expr] = {}

    @abstractmethod
    def __getitem__(self, index: int | tuple[int, ...]) -> "Posterior":
        """One fit of the grid."""

    @abstractmethod
    def draws(self, quantity: Quantity) -> Array:
        """Joint draws, of shape (*grid, chain, draw, *plates). Variables that were summed out are drawn afresh."""

    @abstractmethod
    def mcse(self, quantity: Quantity) -> Array:
        """The Monte Carlo standard error of `mean`."""

    @property
    @abstractmethod
    def diagnostics(self) -> Diagnostics | None:
        """None where there were no chains."""

    @abstractmethod
    def _average(self, expr: Expr) -> Array:
        """The mean of an expression that `_given_state` has been through."""

    @abstractmethod
    def _variance(self, expr: Expr) -> Array: ...

    @cached_property
    def warnings(self) -> list[str]:
        """A sentence for each reason not to rely on the fit. `solve` issues them, and the command line prints them."""
        sentences = [found] if (found := range_violation(self.problem, self.draws)) else []
        if self.failures:
            sentences.append(f"{self._which(list(self.failures))} gave no result: {next(iter(self.failures.values()))}")
        if checks := self.diagnostics:
            flags = checks.flags
            if flagged := [index for index in np.ndindex(flags.shape) if flags[index] and index not in self.failures]:
                first = flagged[0]
                remedy = "reparameterise the model" if "divergences" in flags[first] else "take more draws"
                sentences.append(
                    f"{self._which(flagged)} is flagged ({flags[first]}): {checks.explain(first)}; "
                    f"do not rely on it, but {remedy}"
                )
        return sentences

    def _which(self, fits: list[tuple[int, ...]]) -> str:
        """Names the first of some fits of the grid, and says how many there are."""
        if not self.problem.shape:
            return "the fit"
        places = zip(self.problem.grid.items(), fits[0], strict=True)
        inputs = ", ".join(f"{name}={values[place]:g}" for (name, values), place in places)
        return f"the fit at {inputs} (like {len(fits):,} of the grid's {prod(self.problem.shape):,} in all)"

    def _given_state(self, expr: Expr) -> Expr:
        """Average out whatever the backend did not keep."""
        return self.conditional_mean(expr)

    def expression(self, quantity: Quantity) -> Expr:
        return self.problem.stable(self.problem.spec[quantity] if isinstance(quantity, str) else quantity)

    def conditional_mean(self, quantity: Quantity) -> Expr:
        """The quantity's mean over the discrete variables, as a function of the continuous ones."""
        expr = self.expression(quantity)
        if expr not in self._conditional_means:
            spec = self.problem.marginalised
            if wide := self._wide_variables(expr):
                marginals = (refined_for(expr, each, self._value) if each in wide else each for each in spec.marginals)
                spec = replace(spec, marginals=tuple(marginals))
            self._conditional_means[expr] = spread(conditional_mean(spec, expr), expr.axes)
        return self._conditional_means[expr]

    def _wide_variables(self, expr: Expr) -> list[Marginal]:
        """Those whose weighted nodes the expression would be averaged on."""
        return [
            marginal
            for marginal in self.problem.marginalised.marginals
            if marginal.on_nodes
            and marginal.variable in expr.variables
            and not combines_members(expr, marginal.variable)
        ]

    def _value(self, expr: Expr) -> Array:
        """The mean of an expression along any axes, on the nodes as they are."""
        if not expr.variables:
            return self.problem.evaluator(self.problem.lift(expr))
        return self._average(conditional_mean(self.problem.marginalised, expr))

    def mean(self, quantity: Quantity) -> Array:
        return self._average(self._given_state(self.expression(quantity)))

    def sd(self, quantity: Quantity) -> Array:
        expr = self.expression(quantity)
        centre = self._given_state(expr)
        within = 0 if centre is expr else self._average(self._given_state(expr**2) - centre**2)
        return np.asarray(np.sqrt(np.maximum(self._variance(centre) + within, 0)))

    def quantile(self, quantity: Quantity, probability: ArrayLike) -> Array:
        """Shape (*probability, *grid, *plates)."""
        discretes = {site.leaf: site.name for site in self.problem.spec.discretes}
        expr, grid = self.expression(quantity), self.problem.shape
        if expr not in discretes:
            return np.asarray(np.quantile(self.draws(expr), np.asarray(probability), axis=(len(grid), len(grid) + 1)))
        each = [
            (self[index] if grid else self).pmf(discretes[expr]).quantile(probability) for index in np.ndindex(grid)
        ]
        stacked = np.stack(each, axis=np.ndim(probability))
        return stacked.reshape(np.shape(probability) + grid + self.problem.shape_of(expr))

    def pmf(self, name: str) -> Pmf:
        """The whole posterior of a discrete variable, for each member of its plates."""
        self._require_one_fit()
        marginals = {marginal.name: marginal for marginal in self.problem.marginalised.marginals}
        if name not in marginals:
            raise InputError(f"{name!r} is not a discrete variable; those are: {', '.join(marginals) or 'none'}")
        marginal, evaluate = marginals[name], self.problem.evaluator
        if marginal.on_nodes:
            by_row = Pmf(*resolved_pmf(marginal, self._value))
            return by_row[evaluate(marginal.rows.index).astype(int)] if marginal.rows else by_row
        probabilities = self._average(self.conditional_mean(marginal.probabilities))
        if marginal.rows:
            probabilities = probabilities[evaluate(marginal.rows.index).astype(int)]
        shape = (*self.problem.shape_of(marginal.variable), probabilities.shape[-1])
        return Pmf.tally(evaluate(marginal.values), np.broadcast_to(probabilities, shape))

    @property
    def names(self) -> list[str]:
        """The latent variables, and then the reports."""
        spec = self.problem.spec
        return [*(site.name for site in (*spec.parameters, *spec.discretes)), *spec.reports]

    def summary(self) -> Table:
        """A row for each variable and report, with its mean, standard deviation and central 95% interval."""
        from crossbayes.export import summary

        self._require_one_fit()
        return summary(self)

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each draw."""
        from crossbayes.export import to_dataframe

        return to_dataframe(self)

    def to_datatree(self) -> Any:
        """The whole fit as an xarray `DataTree`, or as an `InferenceData` beside ArviZ 0.x, which takes no other."""
        from crossbayes.datatree import for_arviz

        return for_arviz(self)

    def to_netcdf(self, path: str | Path) -> None:
        """Write the whole fit to a file that `arviz.from_netcdf` reads."""
        from crossbayes.datatree import save

        save(self, Path(path))

    def _require_one_fit(self) -> None:
        if self.problem.shape:
            raise InputError("this is a grid of fits; pick one first, as in posterior[0, 2]")
