"""A posterior that is known through draws."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from crossbayes.errors import FitError, InputError, UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import DRAW
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import Expr, by_draw, input_leaf, variable_leaf
from crossbayes.ir.graph import contract, substitute
from crossbayes.ir.pmf import Pmf
from crossbayes.results import diagnostics
from crossbayes.results.diagnostics import Diagnostics
from crossbayes.results.limits import require_room
from crossbayes.results.posterior import Posterior, Quantity

_SHARE = variable_leaf("share of the draws", [DRAW])
_WORTH_KEEPING = 1_000_000


class SampledPosterior(Posterior):
    """`values` has the draws of every continuous parameter, of shape (*grid, chain, draw, *plates).

    If it lacks the discrete variables, means are averaged over their exact conditional at each draw.
    """

    def __init__(
        self, problem: Problem, settings: Settings, values: Mapping[str, Array], diverging: Array | None = None
    ) -> None:
        super().__init__(problem, settings)
        if missing := [site.shown_name for site in problem.spec.parameters if site.name not in values]:
            raise InputError(f"there are no draws of {', '.join(missing)}")
        self.values = values
        self._shape = np.asarray([*values.values(), diverging][0]).shape[: len(problem.shape) + 2]
        self.diverging = np.zeros(self._shape, bool) if diverging is None else diverging
        self.steps: Array | None = None
        """The gradients that each draw took, where the sampler says."""
        self.statistics: dict[str, Array] = {}
        """Whatever else the sampler says of each draw."""
        self._leaves = {name: problem.spec[name] for name in values}
        self._has_discretes = all(site.name in values for site in problem.spec.discretes)
        self._series: dict[Expr, Array] = {}
        self._needs_draws: set[Expr] = set()

    def __getitem__(self, index: int | tuple[int, ...]) -> "SampledPosterior":
        if reason := self.failures.get(index if isinstance(index, tuple) else (index,)):
            raise FitError(reason)
        return self._fit(index)

    def _fit(self, index: int | tuple[int, ...]) -> "SampledPosterior":
        values = {name: draws[index] for name, draws in self.values.items()}
        one = SampledPosterior(self.problem[index], self.settings, values, self.diverging[index])
        one.steps = None if self.steps is None else self.steps[index]
        one.statistics = {name: column[index] for name, column in self.statistics.items()}
        return one

    def series(self, *quantities: Quantity) -> list[Array]:
        """What `mean` averages, draw by draw. Asking for several at once lets them share their work."""
        if self._fit_by_fit(*quantities):
            each = [fit.series(*quantities) for fit in self._fits]
            return [self._on_grid(found) for found in zip(*each, strict=True)]
        exprs = [self._given_state(self.expression(quantity)) for quantity in quantities]
        if new := [expr for expr in dict.fromkeys(exprs) if expr not in self._series]:
            complete = all(expr.variables <= set(self._leaves.values()) for expr in new)
            self._series.update(zip(new, (self if complete else self._completed)._at_draws(new), strict=True))
        return [self._series[expr] for expr in exprs]

    def mean(self, quantity: Quantity) -> Array:
        if self._is_too_large(expr := self.expression(quantity)):
            return self._average(self.conditional_mean(expr))
        return np.asarray(self._chains_last(*self.series(quantity)).mean(axis=(-2, -1)))

    def sd(self, quantity: Quantity) -> Array:
        if self._fit_by_fit(quantity):
            return self._on_grid([fit.sd(quantity) for fit in self._fits])
        return super().sd(quantity)

    def mcse(self, quantity: Quantity) -> Array:
        return diagnostics.mcse_mean(self._chains_last(*self.series(quantity)))

    def ess(self, quantity: Quantity) -> Array:
        return diagnostics.ess_bulk(self._chains_last(*self.series(quantity)))

    def ess_tail(self, quantity: Quantity) -> Array:
        """The ESS of the 5% and 95% quantiles of the quantity's draws, whichever is less."""
        return diagnostics.ess_tail(self._chains_last(self.draws(quantity)))

    def rhat(self, quantity: Quantity) -> Array:
        return diagnostics.rhat(self._chains_last(*self.series(quantity)))

    @cached_property
    def diagnostics(self) -> Diagnostics:
        def every(measure: Callable[[Quantity], Array]) -> Array:
            each = [measure(site.name).reshape(*self.problem.shape, -1) for site in self.problem.spec.parameters]
            return np.concatenate(each, axis=-1)

        ess, rhat = every(self.ess).min(axis=-1), every(self.rhat).max(axis=-1)
        chains, length = self._shape[-2:]
        tail = every(self.ess_tail).min(axis=-1) if chains > 1 else None
        return Diagnostics(ess, rhat, self.diverging.sum(axis=(-2, -1)), chains * length, chains, tail)

    def draws(self, quantity: Quantity) -> Array:
        expr = self.expression(quantity)
        if expr.variables <= set(self._leaves.values()):
            return self._at_draws([expr])[0]
        return self._completed.draws(expr)

    def pmf(self, name: str) -> Pmf:
        if name not in self.values or not any(site.name == name for site in self.problem.spec.discretes):
            return super().pmf(name)
        self._require_one_fit()
        drawn = self._chains_last(self.values[name])
        values = np.arange(drawn.min(), drawn.max() + 1.0)
        return Pmf.tally(values, np.stack([(drawn == value).mean(axis=(-2, -1)) for value in values], axis=-1))

    @property
    def sampler_statistics(self) -> dict[str, Array]:
        if self.steps is None:
            return {"diverging": self.diverging}
        # Frameworks differ on whether a doubling that was abandoned counts, so the depth is taken from the steps.
        depth = np.ceil(np.log2(self.steps + 1)).astype(int)
        full = self.steps >= 2**self.settings.max_tree_depth - 1
        trees = {"n_steps": self.steps, "tree_depth": depth, "reached_max_treedepth": full}
        return {"diverging": self.diverging, **trees, **self.statistics}

    def _summary_of(self, name: str) -> dict[str, ArrayLike]:
        checks = {"ess": self.ess(name), "rhat": self.rhat(name), "ess_tail": self.ess_tail(name)}
        divergences = np.full_like(checks["ess"], self.diverging.sum(), int)
        columns = {**super()._summary_of(name), **checks, "divergences": divergences}
        self._series = {expr: series for expr, series in self._series.items() if series.size < _WORTH_KEEPING}
        return columns

    @property
    def draw_shape(self) -> tuple[int, int]:
        return self._shape[-2], self._shape[-1]

    def _given_state(self, expr: Expr) -> Expr:
        if not (self._has_discretes or expr in self._needs_draws):
            try:
                return super()._given_state(expr)
            except UnsupportedError:  # it combines the members of a plate, or is rough over too many values
                self._needs_draws.add(expr)
        return expr

    def _fit_by_fit(self, *quantities: Quantity) -> bool:
        """Each fit of a grid has its own nodes for a wide variable."""
        in_grid = self.problem.shape and not self._has_discretes
        return bool(in_grid) and any(self._wide_variables(self.expression(quantity)) for quantity in quantities)

    @cached_property
    def _fits(self) -> list["SampledPosterior"]:
        return [self._fit(index) for index in np.ndindex(self.problem.shape)]

    def _on_grid(self, each: Sequence[Array]) -> Array:
        return np.reshape(each, self.problem.shape + np.shape(each[0]))

    def _variance(self, expr: Expr) -> Array:
        if self._is_too_large(expr) and not self.problem.shape:
            centre, count = input_leaf("the mean", expr.axes), prod(self._shape)
            squares = contract(self._lift((expr - centre) ** 2) * _SHARE, DRAW)
            spread = self._evaluator(0).given({centre: self._average(expr)}).blockwise(squares)
            return np.asarray(spread * count / (count - 1))
        return np.asarray(self._chains_last(*self.series(expr)).var(axis=(-2, -1), ddof=1))

    def _average(self, expr: Expr) -> Array:
        total = contract(self._lift(expr) * _SHARE, DRAW)
        return self._on_grid([self._evaluator(number).blockwise(total) for number in range(len(self.problem.fits))])

    def _chains_last(self, draws: Array) -> Array:
        start = len(self.problem.shape)
        return np.moveaxis(draws, (start, start + 1), (-2, -1))

    def _lift(self, expr: Expr) -> Expr:
        return substitute(expr, {leaf: by_draw(leaf) for leaf in self._leaves.values()})

    def _evaluator(self, number: int) -> Evaluator:
        index, count = np.unravel_index(number, self.problem.shape), self._shape[-2] * self._shape[-1]
        points = {
            by_draw(self._leaves[name]): draws[index]
            .reshape(count, *draws.shape[len(self._shape) :])
            .astype(float, copy=False)
            for name, draws in self.values.items()
        }
        return self.problem.fits[number].given(points | {_SHARE: np.full(count, 1 / count)})

    def _at_draws(self, exprs: list[Expr]) -> list[Array]:
        shapes = [self.problem.shape_of(expr) for expr in exprs]
        for expr in exprs:
            self._require_room(expr)
        results = [np.empty((len(self.problem.fits), self._shape[-2] * self._shape[-1], *shape)) for shape in shapes]
        lifted = [self._lift(expr) for expr in exprs]
        for number in range(len(self.problem.fits)):
            for result, value in zip(results, self._evaluator(number).blockwise_together(*lifted), strict=True):
                result[number] = value
        return [result.reshape(self._shape + shape) for result, shape in zip(results, shapes, strict=True)]

    def _require_room(self, expr: Expr) -> None:
        if self._is_too_large(expr):
            require_room(str(expr)[:60], prod(self.draw_shape + self.problem.shape_of(expr)))

    @cached_property
    def _completed(self) -> "SampledPosterior":
        """These draws, with each discrete variable drawn from its conditional, outermost first."""
        values = dict(self.values)
        for marginal in reversed(self.problem.marginalised.marginals):
            self._require_room(marginal.variable)
            known = SampledPosterior(self.problem, self.settings, values, self.diverging)
            shape = (self._shape[-2] * self._shape[-1], *self.problem.shape_of(marginal.variable))
            drawn = [
                marginal.draw(known._evaluator(number), known._lift, shape, np.random.default_rng(seed))
                for number, seed in enumerate(self.problem.seeds(self.settings.seed, f"draws of {marginal.name}"))
            ]
            values = values | {marginal.name: np.reshape(drawn, self._shape + self.problem.shape_of(marginal.variable))}
        return SampledPosterior(self.problem, self.settings, values, self.diverging)
