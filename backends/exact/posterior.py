"""A posterior that is known through quadrature."""

from copy import copy
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from crossbayes.backends.exact.averages import Nodes
from crossbayes.backends.exact.budget import MAX_VALUES, Budget, budget
from crossbayes.backends.exact.cubature import Cubature
from crossbayes.backends.exact.draws import draw
from crossbayes.backends.exact.layout import blocks, owner
from crossbayes.backends.exact.moments import Resolved, has_pole, resolve
from crossbayes.backends.exact.nested import integrate
from crossbayes.backends.exact.propriety import requiring_propriety
from crossbayes.backends.exact.structure import is_polynomial, jumps
from crossbayes.backends.exact.trapezoid import Frame
from crossbayes.backends.exact.widths import has_wide_basins
from crossbayes.errors import InputError, UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import union
from crossbayes.ir.expr import Expr, input_leaf, variable_leaf
from crossbayes.ir.functions import where
from crossbayes.ir.graph import combines_members, substitute
from crossbayes.ir.pmf import Pmf
from crossbayes.ir.spec import Site
from crossbayes.ir.transforms import constrain, reverses, unconstrain
from crossbayes.results.draws import SampledPosterior
from crossbayes.results.posterior import Posterior, Quantity

_PLACE = variable_leaf("a place")
_MAX_DRAWN = 3 * MAX_VALUES


class _Estimate(NamedTuple):
    value: Array
    error: Array


class Integrated(Posterior):
    """Means, standard deviations, and the distribution of each variable come from quadrature.

    The rest comes from independent draws: the quantiles of derived quantities, and the moments of one that combines
    members of a plate or on which quadrature does not converge. A moment that does not exist is NaN.
    """

    def __init__(
        self, problem: Problem, settings: Settings, first: str | None = None, *, progress: bool = False
    ) -> None:
        super().__init__(problem, settings)
        self._progress, self._parameters = progress, {site.leaf: site for site in problem.spec.parameters}
        groups = blocks(problem, first)
        with requiring_propriety(problem, groups), budget(progress=progress) as allowed:
            solution = integrate(problem, groups, allowed, problem.evaluator, Frame.unit(len(groups[0].sites)))
        self._nodes = Nodes(problem, solution)
        self._moments: dict[tuple[Expr, int], _Estimate] = {}
        self._reordered: dict[str, Integrated] = {}
        self.log_evidence = solution.integrals[0].rule.log_integral
        """The log probability of the data."""
        self.error = self._nodes.error
        """An estimate of the relative error of the quadrature."""

    def __getitem__(self, index: int | tuple[int, ...]) -> "Integrated":
        return Integrated(self.problem[index], self.settings)

    @property
    def diagnostics(self) -> None:
        return None

    def mean(self, quantity: Quantity) -> Array:
        return self._moment(self.expression(quantity), 1).value.copy()

    def sd(self, quantity: Quantity) -> Array:
        return self._moment(self.expression(quantity), 2).value.copy()

    def mcse(self, quantity: Quantity) -> Array:
        """The error of `mean`: that of its draws, or of a quadrature that stopped short of its tolerance, or 0."""
        value, error = self._moment(self.expression(quantity), 1)
        return np.where(np.isnan(value), np.nan, error)

    def pmf(self, name: str) -> Pmf:
        discretes = {site.name: site.leaf for site in self.problem.spec.discretes}
        if name in discretes and not self.problem.shape and self._wide_variables(discretes[name]):
            return Posterior.pmf(self._on(self._nodes_for_wide_pmfs), name)
        resolved = self._resolve(discretes[name], 1) if name in discretes and not self.problem.shape else None
        return Posterior.pmf(self._on(resolved.nodes) if resolved else self, name)

    def draws(self, quantity: Quantity) -> Array:
        self._require_room_for_draws(self.expression(quantity))
        return self.sampled.draws(quantity)

    def cdf(self, name: str, value: ArrayLike) -> Array:
        """The probability that a continuous parameter is at most `value`, of shape (*grid, *plates)."""
        site = self._parameter(name)
        low, high = (self._mapped(site, end, 0) for end in site.scalar.support)
        share = self._free_cdf(site, self._mapped(site, unconstrain(site, _PLACE), np.clip(value, low, high)))
        return 1 - share if reverses(site) else share

    def quantile(self, quantity: Quantity, probability: ArrayLike) -> Array:
        if (site := self._parameters.get(self.expression(quantity))) is None:
            return super().quantile(quantity, probability)
        with budget(progress=self._progress) as allowed:
            free = [self._free_quantile(site, 1 - p if reverses(site) else p, allowed) for p in np.ravel(probability)]
        each = [self._mapped(site, constrain(site, _PLACE)[0], x) for x in free]
        return np.reshape(each, np.shape(probability) + each[0].shape)

    @cached_property
    def sampled(self) -> SampledPosterior:
        """Independent draws, as many as the settings ask for."""
        problem, shape = self.problem, (self.settings.chains or 4, self.settings.draws)
        self._require_room_for_draws(*self._parameters)
        with budget(progress=self._progress) as allowed:
            fits = (self[index] if index else self for index in np.ndindex(problem.shape))
            each = [draw(fit._nodes, prod(shape), self.settings.seed, allowed) for fit in fits]
        values = {
            site.name: np.reshape([draws[site.name] for draws in each], problem.shape + shape + problem.shape_of(leaf))
            for leaf, site in self._parameters.items()
        }
        return SampledPosterior(problem, self.settings, values, np.zeros(problem.shape + shape, bool))

    @cached_property
    def _nodes_for_wide_pmfs(self) -> Nodes:
        nodes = self._nodes
        with budget(progress=self._progress) as allowed:
            for marginal in self.problem.marginalised.marginals:
                nodes = nodes if marginal.lists_every_value else nodes.resolving(marginal.probabilities, allowed)
        return nodes

    def _require_room_for_draws(self, *exprs: Expr) -> None:
        count = prod(self.problem.shape) * (self.settings.chains or 4) * self.settings.draws
        Budget().require(values=count * sum(prod(self.problem.shape_of(x)) for x in exprs) * MAX_VALUES / _MAX_DRAWN)

    def _moment(self, expr: Expr, order: int) -> _Estimate:
        """The mean (order 1) or the standard deviation (order 2)."""
        if (expr, order) not in self._moments:
            if (tail := self._tail(expr)) is not None:
                found = _Estimate(np.asarray(tail if order == 1 else np.sqrt(tail * (1 - tail))), np.zeros(()))
            elif resolved := self._resolve(expr, order):
                with np.errstate(all="ignore"):
                    value = (Posterior.mean if order == 1 else Posterior.sd)(self._on(resolved.nodes), expr)
                found = _Estimate(np.where(np.isnan(resolved.error), np.nan, value), resolved.error)
            else:
                found = self._from_draws(expr, order)
            self._moments[expr, order] = found
        return self._moments[expr, order]

    def _from_draws(self, expr: Expr, order: int) -> _Estimate:
        self._require_room_for_draws(expr)
        missing = has_pole(self.problem, expr**order, self.sampled.mean)
        if is_polynomial(expr, self._parameters.keys()):  # it is as heavy-tailed as its parameters are
            for leaf in expr.variables & self._parameters.keys() - {expr}:
                absent = np.isnan(self._moment(leaf, order).value).reshape(*self.problem.shape, -1)
                missing = missing | np.asarray(absent.any(axis=-1))[(..., *(None,) * len(expr.axes))]
        value = self.sampled.mean(expr) if order == 1 else self.sampled.sd(expr)
        return _Estimate(np.where(missing, np.nan, value), self.sampled.mcse(expr))

    def _resolve(self, expr: Expr, order: int) -> Resolved | None:
        """The nodes for a moment, or None if it must come from draws."""
        if not self._suits_quadrature(expr):
            return None
        if has_wide_basins(self.problem.spec) and self._parameters.keys().isdisjoint(expr.variables):
            wide = {marginal.variable for marginal in self._wide_variables(expr)}
            return Resolved(self._nodes if is_polynomial(expr, wide) else self._nodes_for_wide_pmfs, np.zeros(()))
        poles = has_pole(self.problem, expr**order, lambda event: self._average(self._given_state(event)))
        known, power = {}, expr
        if order == 2:
            centre, mean = input_leaf("the mean", union(self.problem.grid_axes, expr.axes)), self.mean(expr)
            poles, known = poles | np.isnan(mean), {centre: np.nan_to_num(mean)}
            power = (expr - centre) ** 2 if expr.variables <= self._parameters.keys() else expr**2
        if poles.all():
            return Resolved(self._nodes, np.full((), np.nan))
        with budget(progress=self._progress) as allowed, np.errstate(all="ignore"):
            resolved = resolve(self._nodes, expr, self._given_state(power), known, allowed)
        return resolved and resolved._replace(error=np.where(poles, np.nan, resolved.error))

    def _suits_quadrature(self, expr: Expr) -> bool:
        """A jump takes many boxes, which is too many in three dimensions or with an integral at each node."""
        nested = len(self._nodes.integrals) > 1
        if any(combines_members(expr, site.leaf) for site in self.problem.spec.discretes):
            return False
        if (nested or len(self._parameters) > 2 or has_wide_basins(self.problem.spec)) and jumps(
            expr, self._parameters.keys()
        ):
            return False
        try:
            if nested:
                owner(self._given_state(expr))
        except UnsupportedError:
            return False
        return True

    def _on(self, nodes: Nodes) -> "Integrated":
        """The same posterior, averaged on other nodes."""
        view = copy(self)
        view._nodes = nodes
        return view

    def _tail(self, expr: Expr) -> Array | None:
        """The probability of a comparison between one parameter and data, if that is what `expr` is."""
        problem = self.problem
        for site in problem.spec.parameters if expr.op in (ops.LT, ops.LE) else ():
            below = expr.args[0] is site.leaf
            parameter, limit = expr.args if below else expr.args[::-1]
            if parameter is site.leaf and not limit.variables and expr.axes == site.plates:
                cdf = self.cdf(site.name, problem.evaluator.aligned(problem.lift(limit), problem.grid_axes + expr.axes))
                return cdf if below else 1 - cdf
        return None

    def _average(self, expr: Expr) -> Array:
        return self._nodes.average(expr)

    def _variance(self, expr: Expr) -> Array:
        centre = input_leaf("the mean", union(self.problem.grid_axes, expr.axes))
        self._nodes.know({centre: self._average(expr)})
        return self._average((expr - centre) ** 2)

    def _parameter(self, name: str) -> Site:
        sites = {site.name: site for site in self.problem.spec.parameters}
        if name not in sites:
            raise InputError(f"{name!r} is not a continuous parameter; those are: {', '.join(sites)}")
        return sites[name]

    def _mapped(self, site: Site, function: Expr, value: ArrayLike) -> Array:
        """A function of `_PLACE`, for each fit and each member of the site's plate."""
        leaf = variable_leaf("each place", self.problem.grid_axes + site.plates)
        given = np.broadcast_to(np.asarray(value, float), self.problem.shape + self.problem.shape_of(site.leaf))
        return self.problem.evaluator.given({leaf: given}).aligned(
            self.problem.lift(substitute(function, {_PLACE: leaf})), leaf.axes
        )

    def _free_cdf(self, site: Site, limit: Array) -> Array:
        outer, own = (self._nodes.integrals[plate] for plate in (None, site.plates[0] if site.plates else None))
        index = [each.name for each in own.block.sites].index(site.name)
        if site.plates:
            nodes = tuple(range(len(self.problem.shape), outer.rule.weights.ndim))
            inner = own.rule.cdf(index, np.expand_dims(limit, nodes))
            return np.asarray((outer.rule.weights[..., None] * inner).sum(axis=nodes).clip(0, 1))
        if index and not (isinstance(own.rule, Cubature) and np.count_nonzero(own.rule.shear[index]) == 1):
            if site.name not in self._reordered:  # only the first variable is sure to run along the nodes
                self._reordered[site.name] = Integrated(self.problem, self.settings, site.name, progress=self._progress)
            return self._reordered[site.name]._free_cdf(site, limit)
        return np.asarray(own.rule.cdf(index, limit).clip(0, 1))

    def _free_quantile(self, site: Site, probability: float, allowed: Budget) -> Array:
        """The root is sought on the probit of the distribution function, which is close to a straight line."""
        from scipy.optimize.elementwise import find_root  # slow to import

        if not 0 < probability < 1:
            return np.full(self.problem.shape + self.problem.shape_of(site.leaf), (probability - 0.5) * np.inf)
        free = unconstrain(site, site.leaf)
        free = where(abs(free) < np.inf, free, 0)  # nodes far out round to the end of the range
        centre, spread = self._average(free), 1.5 * np.sqrt(self._variance(free))
        limits = np.array(centre)

        def excess(x: Array, unsolved: Array) -> Array:
            allowed.spend(10 * self._nodes.integrals[site.plates[0] if site.plates else None].rule.weights.size)
            limits.flat[unsolved.astype(int)] = x
            shares = self._free_cdf(site, limits).flat[unsolved.astype(int)]
            return np.asarray(ndtri(np.clip(shares, 1e-15, 1 - 1e-15)) - ndtri(probability))

        chebyshev = centre - spread / np.sqrt(probability), centre + spread / np.sqrt(1 - probability)
        places = np.arange(limits.size).reshape(limits.shape)
        return np.asarray(find_root(excess, chebyshev, args=(places,), tolerances={"fatol": 1e-8}, maxiter=200).x)
