"""The result of a fit, which answers the same questions whichever backend produced it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from crossbayes.errors import InputError
from crossbayes.inference.loading import Given, load_data
from crossbayes.inference.new_data import NewData
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.expr import Expr
from crossbayes.ir.functions import spread
from crossbayes.ir.graph import combines_members
from crossbayes.ir.marginal import Marginal, conditional_mean
from crossbayes.ir.pmf import Pmf
from crossbayes.reporting.table import Table, paragraphs
from crossbayes.results import pointwise, predictive
from crossbayes.results.diagnostics import Diagnostics
from crossbayes.results.limits import MAX_DRAWN, element_names, shown_name
from crossbayes.results.out_of_range import range_violation
from crossbayes.results.predictive import Predictions
from crossbayes.system.terminal import note

if TYPE_CHECKING:
    import pandas as pd

    from crossbayes.results.datatree import Export

Quantity: TypeAlias = str | Expr
"""The name of a variable or report, or an expression in them, such as `spec["x"] > 0`."""

_MANY_CUT_SHORT = 0.1
_PRIOR_DRAWS = 1000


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
                sentences.append(
                    f"{self._which(flagged)} is flagged ({flags[first]}): {checks.explain(first)}; "
                    f"do not rely on it, but {self._remedy(first, str(flags[first]))}"
                )
        for name in (name for name in self.names if name not in self._held_names):
            sentences.append(
                f"{name} is left out of the summary and the export, since its draws would hold over {MAX_DRAWN:,} "
                "numbers; take fewer draws, or ask for its mean and sd in Python"
            )
        return sentences

    @property
    def draw_shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        return self.settings.chains or 4, self.settings.draws

    def _is_too_large(self, expr: Expr) -> bool:
        """Whether its draws in one fit are past the limit. Those of a parameter are held already."""
        numbers = prod((*self.draw_shape, *self.problem.shape_of(expr)))
        return numbers > MAX_DRAWN and all(expr is not site.leaf for site in self.problem.spec.parameters)

    @property
    def _held_names(self) -> list[str]:
        return [name for name in self.names if not self._is_too_large(self.problem.spec[name])]

    def _remedy(self, fit: tuple[int, ...], flags: str) -> str:
        if "divergences" in flags:
            return f"raise target_accept from {self.settings.target_accept:g} towards 1, or reparameterise the model"
        cut_short = self.sampler_statistics.get("reached_max_treedepth")
        if cut_short is not None and (share := cut_short[fit].mean()) > _MANY_CUT_SHORT:
            return (
                f"raise max_tree_depth from {self.settings.max_tree_depth}, which {share:.0%} of the draws reached, "
                "or try a dense metric"
            )
        return "take more draws"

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
            wide, every = self._wide_variables(expr), self.problem.marginalised.marginals
            marginals = tuple(each.for_question(expr, self._value) if each in wide else each for each in every)
            self._conditional_means[expr] = spread(conditional_mean(marginals, expr), expr.axes)
        return self._conditional_means[expr]

    def _wide_variables(self, expr: Expr) -> list[Marginal]:
        """Those whose weighted nodes the expression would be averaged on."""
        return [
            marginal
            for marginal in self.problem.marginalised.marginals
            if not marginal.lists_every_value
            and marginal.variable in expr.variables
            and not combines_members(expr, marginal.variable)
        ]

    def _value(self, expr: Expr) -> Array:
        """The mean of an expression along any axes, on the nodes as they are."""
        if not expr.variables:
            return self.problem.evaluator(self.problem.lift(expr))
        return self._average(spread(conditional_mean(self.problem.marginalised.marginals, expr), expr.axes))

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
        return marginals[name].pmf(self._value, self.problem.shape_of(marginals[name].variable))

    @property
    def names(self) -> list[str]:
        """The latent variables, and then the reports."""
        spec = self.problem.spec
        return [*spec.latent, *spec.reports]

    def element_names(self, name: str) -> list[str]:
        """Such as `x[0]`, `x[1]`, in the order of the flattened array."""
        return element_names(name, [self.problem.labels_of(axis) for axis in self.expression(name).axes])

    def coordinate_names(self, name: str) -> list[str]:
        """Like `element_names`, but a constrained variable's free coordinates go under the user's name for it."""
        if (shown := shown_name(self.problem.spec, name)) == name:
            return self.element_names(name)
        members = (each[len(name) + 1 : -1] for each in self.element_names(name))
        return [f"{shown} (coordinate {member})" if member else f"{shown} (unconstrained)" for member in members]

    def summary(self) -> Table:
        """A row for each variable and report, with its mean, standard deviation and central 95% interval."""
        self._require_one_fit()
        columns = (
            {key: np.ravel(x) for key, x in self._summary_of(name).items()} for name in self._held_names or self.names
        )
        table = Table.concatenate(map(Table, columns))
        if not (self.diagnostics or table["mcse"].any()):
            del table.columns["mcse"]
        return table

    def _summary_of(self, name: str) -> dict[str, ArrayLike]:
        low, median, high = self.quantile(name, [0.025, 0.5, 0.975])
        moments = {"quantity": self.element_names(name), "mean": self.mean(name), "sd": self.sd(name)}
        return {**moments, "low": low, "median": median, "high": high, "mcse": self.mcse(name)}

    def describe(self) -> str:
        """One line on where the fit came from, and how well its chains did."""
        if (found := self.diagnostics) is None:
            return f"Fitted on {self.settings.backend}, with no chains to diagnose."
        return (
            f"Fitted on {self.settings.backend}: {found.draws:,} draws, least ESS {found.ess.min():.0f}, "
            f"greatest R-hat {found.rhat.max():.3f}, {found.divergences.sum()} divergences."
        )

    def _repr_html_(self) -> str:
        grid = f"A grid of {' x '.join(map(str, self.problem.shape))} fits. Pick one to see its table."
        table = paragraphs(grid) if self.problem.shape else self.summary()._repr_html_()
        return table + paragraphs(self.describe(), *(f"Warning: {sentence}" for sentence in self.warnings))

    def predict(self, data: "Given | None" = None, *, names: Iterable[str] = ()) -> Predictions:
        """Posterior predictive draws, each of shape (chain, draw, *plates).

        Args:
            data: New data, in any form that `infer` takes, or None for those of the fit. What they leave out is as it
                was. A group whose label is new is drawn from the population, and so is what belongs to a new row.
            names: The variables and reports that are wanted. The default is every observed variable.
        """
        self._require_one_fit()
        new = None if data is None else NewData(self.problem, load_data(self.problem.written, data, is_new=True))
        for plate, labels in new.new_labels.items() if new else ():
            note(f"note: new members of {plate}, drawn afresh: {', '.join(labels[:10])}{', ...' * (len(labels) > 10)}")
        names = [names] if isinstance(names, str) else names
        return predictive.from_fit(self.problem, self.draws, self.draw_shape, self.settings.seed, new, names)

    def log_likelihood(self) -> dict[str, Array]:
        """For each observed variable, that of each row given the continuous parameters: (chain, draw, *plates).

        Discrete variables are summed out. Observations that share one give one term between them, for each member of
        its plates. Missing values are left out, and the others then lie along one dimension.
        """
        self._require_one_fit()
        return pointwise.at_draws(self.problem, pointwise.terms_of(self.problem), self.draws, self.draw_shape)

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each draw."""
        import pandas as pd

        draws = {name: self.draws(name) for name in self.names}
        grid = self.problem.grid
        chains, length = next(iter(draws.values())).shape[len(grid) : len(grid) + 2]
        index = pd.MultiIndex.from_product(
            [*grid.values(), range(chains), range(length)], names=[*grid, "chain", "draw"]
        )
        frames = [
            pd.DataFrame(value.reshape(len(index), -1), index, self.element_names(name))
            for name, value in draws.items()
        ]
        return pd.concat(frames, axis=1).reset_index()

    def to_datatree(self, predictions: Predictions | None = None) -> Any:
        """The whole fit as an xarray `DataTree`, or as an `InferenceData` beside ArviZ 0.x, which takes no other."""
        from crossbayes.results.datatree import for_arviz

        export = self._export(predictions)
        for sentence in (each for each in export.left_out if each.startswith("log_likelihood")):
            note(f"note: {sentence}")  # or ArviZ would say only that there is none
        return for_arviz(export.groups)

    def to_netcdf(self, path: str | Path, predictions: Predictions | None = None) -> list[str]:
        """Write the whole fit to a file that `arviz.from_netcdf` reads. Gives the reason for each group left out."""
        from crossbayes.results.datatree import save

        export = self._export(predictions)
        save(export.groups, Path(path))
        return export.left_out

    @property
    def sampler_statistics(self) -> dict[str, Array]:
        """By ArviZ's names, each of shape (*grid, chain, draw)."""
        return {}

    def _export(self, predictions: Predictions | None) -> "Export":
        from crossbayes.results.datatree import Export

        export = Export(self.problem)
        export.add_fit(self.settings, {name: self.draws(name) for name in self._held_names}, self.sampler_statistics)
        if predictions:
            export.add_predictions(predictions)
        if not self.problem.shape:
            self._export_checks(export)
        export.groups["posterior"].attrs |= {
            "warnings": "\n".join(self.warnings),
            "left_out": "\n".join(export.left_out),
        }
        return export

    def _export_checks(self, export: "Export") -> None:
        """The groups by which a model is checked, the most useful first."""
        problem, spec, count = self.problem, self.problem.written, prod(self.draw_shape)
        observed = [site for site in spec.sites if site.observed]
        rows = sum(prod(problem.sizes[axis] for axis in site.plates) for site in observed)
        with export.optional("log_likelihood", count * rows) as has_room:
            if has_room:
                terms = pointwise.terms_of(problem)
                export.add_log_likelihood(terms, pointwise.at_draws(problem, terms, self.draws, self.draw_shape))
        with export.optional("posterior_predictive", count * rows) as has_room:
            if has_room:
                export.add_draws("posterior_predictive", self.predict())
        latent = [name for name in self._held_names if name in spec.latent or name in spec.reports]
        count = min(count, _PRIOR_DRAWS)
        members = rows + sum(prod(problem.shape_of(spec[name])) for name in latent)
        with export.optional("prior", count * members) as has_room:
            if has_room:
                names = [*latent, *(site.name for site in observed)]
                prior = predictive.from_prior(spec, problem.data, (1, count), self.settings.seed, problem.labels, names)
                export.add_draws("prior", {name: prior[name] for name in latent})
                export.add_draws("prior_predictive", {site.name: prior[site.name] for site in observed})

    def _require_one_fit(self) -> None:
        if self.problem.shape:
            raise InputError("this is a grid of fits; pick one first, as in posterior[0, 2]")
