"""A posterior that is known through quadrature."""

from functools import cached_property, lru_cache
from math import prod

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from crossbayes.backends.exact.layout import Block, blocks, owner
from crossbayes.backends.exact.nested import Integral, arrange, integrate_globals, integrate_plate, typical_frame
from crossbayes.errors import FitError, InputError, UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import DRAW, Axes, Level
from crossbayes.ir.expr import Expr, by_draw, variable_leaf, walk
from crossbayes.ir.functions import take, where
from crossbayes.ir.graph import combines_members, contract, substitute
from crossbayes.ir.spec import Site, Spec
from crossbayes.ir.transforms import constrain, unconstrain
from crossbayes.language.continuous import Cauchy, HalfCauchy, StudentT
from crossbayes.results.draws import SampledPosterior
from crossbayes.results.posterior import Posterior, Quantity

_MAX_VALUES_AT_ONCE = 100_000
_HEAVY_TAILED = (Cauchy, HalfCauchy, StudentT)
_MAX_KEPT = 25_000_000
_COMPARISONS = (ops.LT, ops.LE)


class Integrated(Posterior):
    """Means, standard deviations, and the distribution of each variable come from the nodes.

    The rest comes from independent draws: the quantiles of derived quantities, and everything about a quantity that
    jumps as the parameters vary (such as a > b) or that combines members of a plate. Only those have an `mcse`.
    """

    def __init__(self, problem: Problem, settings: Settings, first: str | None = None) -> None:
        super().__init__(problem, settings)
        self._blocks = blocks(problem.marginalised, first)
        evaluator, integrals = integrate_globals(problem, self._blocks)
        self._integrals = dict(zip((block.plate for block in self._blocks), integrals, strict=True))
        self._values = {leaf: value for each in integrals for leaf, value in each.placement.values.items()}
        self._kept: dict[Expr, Expr] = {}
        self._reordered: dict[str, Integrated] = {}
        self.log_evidence = integrals[0].rule.log_integral
        """The log probability of the data."""
        self.error = sum(
            each.rule.error * (problem.sizes[plate] if plate else 1) for plate, each in self._integrals.items()
        )
        """An estimate of the relative error of the quadrature."""
        if not np.isfinite(self.log_evidence).all():
            raise FitError("the data have no probability under this model, at any value of its parameters")
        weights = {
            self._weight(each): arrange(each.rule.weights, self._axes(each), self._weight(each).axes)
            for each in integrals
        }
        self._evaluator = evaluator.given(weights)

    def __getitem__(self, index: int | tuple[int, ...]) -> "Integrated":
        return Integrated(self.problem[index], self.settings)

    @property
    def diagnostics(self) -> None:
        return None

    def mean(self, quantity: Quantity) -> Array:
        expr = self.expression(quantity)
        if self._on_nodes(expr):
            return self._if_it_exists(super().mean(expr), expr, 1)
        tail = self._tail(expr)
        return self.sampled.mean(expr) if tail is None else tail

    def sd(self, quantity: Quantity) -> Array:
        expr = self.expression(quantity)
        if self._on_nodes(expr):
            return self._if_it_exists(super().sd(expr), expr, 2)
        tail = self._tail(expr)
        return self.sampled.sd(expr) if tail is None else np.sqrt(tail * (1 - tail))

    def mcse(self, quantity: Quantity) -> Array:
        expr = self.expression(quantity)
        if self._on_nodes(expr) or self._tail(expr) is not None:
            return np.zeros(self.problem.shape + self.problem.shape_of(expr))
        return self.sampled.mcse(expr)

    def draws(self, quantity: Quantity) -> Array:
        return self.sampled.draws(quantity)

    def cdf(self, name: str, value: ArrayLike) -> Array:
        """The probability that a continuous parameter is at most `value`, of shape (*grid, *plates)."""
        site = self._parameter(name)
        low, high = (self._mapped(site, end, 0) for end in site.scalar.support)
        return self._free_cdf(site, self._mapped(site, unconstrain(site, _PLACE), np.clip(value, low, high)))

    def quantile(self, quantity: Quantity, probability: ArrayLike) -> Array:
        sites = {site.leaf: site for site in self.problem.spec.parameters}
        if (site := sites.get(self.expression(quantity))) is None:
            return super().quantile(quantity, probability)
        each = [
            self._mapped(site, constrain(site, _PLACE)[0], self._free_quantile(site, p)) for p in np.ravel(probability)
        ]
        return np.reshape(each, np.shape(probability) + each[0].shape)

    @cached_property
    def sampled(self) -> SampledPosterior:
        """Independent draws, as many as the settings ask for."""
        problem, shape = self.problem, (self.settings.chains or 4, self.settings.draws)
        each = [(self[index] if index else self)._draw(shape[0] * shape[1]) for index in np.ndindex(problem.shape)]
        values = {
            site.name: np.reshape(
                [draws[site.name] for draws in each], problem.shape + shape + problem.shape_of(site.leaf)
            )
            for site in problem.spec.parameters
        }
        return SampledPosterior(problem, self.settings, values, np.zeros(problem.shape + shape, bool))

    def _if_it_exists(self, moment: Array, expr: Expr, order: int) -> Array:
        """NaN where a heavy tail leaves much of the integral at the outermost nodes, however far out they are."""
        if not any(isinstance(site.distribution, _HEAVY_TAILED) for site in self.problem.spec.parameters):
            return moment
        size = self._given_state(abs(expr) ** order)
        whole = self._average(size)
        for integral in self._integrals.values():
            rim = integral.rule.weights.copy()
            nodes = len(integral.placement.nodes)
            rim[(slice(None),) * (rim.ndim - nodes) + (slice(1, -1),) * nodes] = 0
            leaf = self._weight(integral)
            if leaf in self._weights_for(size):
                at_rim = self._average(size, {leaf: arrange(rim, self._axes(integral), leaf.axes)})
                moment = np.where(at_rim > 1e-4 * whole, np.nan, moment)
        return moment

    def _on_nodes(self, expr: Expr) -> bool:
        if not _suits_quadrature(expr, self.problem.spec):
            return False
        try:
            if len(self._blocks) > 1:
                owner(self._given_state(expr))
        except UnsupportedError:
            return False
        return True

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

    def _axes(self, integral: Integral) -> Axes:
        return (integral.placement.cases or self.problem.grid_axes) + integral.placement.nodes

    def _weight(self, integral: Integral) -> Expr:
        return variable_leaf("node weight", self._axes(integral))

    def _weights_for(self, expr: Expr) -> dict[Expr, Expr]:
        """The weight of each block that `expr` involves, and that weight as `expr` indexes it."""
        outer = self._weight(self._integrals[None])
        if found := owner(expr):
            plate, index = found
            inner = self._weight(self._integrals[plate])
            return {outer: outer, inner: inner if index is None else take(inner, plate, index)}
        return {outer: outer}

    def _average(self, expr: Expr, known: dict[Expr, Array] | None = None) -> Array:
        weights = self._weights_for(
            substitute(expr, dict.fromkeys(known or (), variable_leaf("a known value")))
        ).values()
        summand = self._reusing_conditionals(self._placed(expr))
        for weight in weights:
            summand *= weight
        total = contract(summand, *(axis for axis in reversed(summand.axes) if axis.level == Level.POINT))
        return (self._evaluator.given(known) if known else self._evaluator).blockwise(total)

    def _placed(self, expr: Expr) -> Expr:
        return self.problem.lift(substitute(expr, self._values))

    def _reusing_conditionals(self, expr: Expr) -> Expr:
        """Every mean over a discrete variable needs its probabilities at each node, so keep those that fit."""
        for marginal in self.problem.marginalised.marginals:
            if marginal.linear or (table := self._placed(marginal.probabilities)) not in set(walk(expr)):
                continue
            if table not in self._kept:
                lengths = self._evaluator.lengths(table)
                if prod(lengths[axis] for axis in table.axes) > _MAX_KEPT:
                    continue
                self._kept[table] = variable_leaf(f"probabilities of {marginal.name}", table.axes)
                self._evaluator = self._evaluator.given({self._kept[table]: self._evaluator.blockwise(table)})
            expr = substitute(expr, {table: self._kept[table]})
        return expr

    def _variance(self, expr: Expr) -> Array:
        centre = variable_leaf("the centre", self.problem.grid_axes + expr.axes)
        return self._average((expr - centre) ** 2, {centre: self._average(expr)})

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
        outer = self._integrals[None].rule
        if site.plates:
            block = next(block for block in self._blocks if block.plate == site.plates[0])
            nodes = tuple(range(len(self.problem.shape), outer.weights.ndim))
            inner = self._integrals[block.plate].rule.cdf(
                [each.name for each in block.sites].index(site.name), np.expand_dims(limit, nodes)
            )
            return np.asarray((outer.weights[..., None] * inner).sum(axis=nodes).clip(0, 1))
        if site.name != self._blocks[0].sites[0].name:  # a marginal is sharpest along the first axis of the grid
            if site.name not in self._reordered:
                self._reordered[site.name] = Integrated(self.problem, self.settings, site.name)
            return self._reordered[site.name]._free_cdf(site, limit)
        return np.asarray(outer.cdf(0, limit).clip(0, 1))

    def _free_quantile(self, site: Site, probability: float) -> Array:
        """The Illinois method, on the probit of the distribution function, which is close to a straight line."""

        def excess(limit: Array) -> Array:
            return np.asarray(ndtri(self._free_cdf(site, limit).clip(1e-15, 1 - 1e-15)) - ndtri(probability))

        free = unconstrain(site, site.leaf)
        free = where(abs(free) < np.inf, free, 0)  # nodes far out round to the end of the range
        centre, spread = self._average(free), np.sqrt(self._variance(free))
        a, b = centre - spread / np.sqrt(probability), centre + spread / np.sqrt(1 - probability)  # Chebyshev
        at_a, at_b = excess(a), excess(b)
        for _ in range(60):
            if np.abs(at_b).max() < 1e-8:
                break
            c = b - at_b * (b - a) / np.where(at_a == at_b, np.inf, at_b - at_a)
            at_c = excess(c)
            crossed = at_c * at_b < 0
            a, at_a, b, at_b = np.where(crossed, b, a), np.where(crossed, at_b, at_a / 2), c, at_c
        return np.asarray(b)

    def _draw(self, count: int) -> dict[str, Array]:
        problem = self.problem
        rng = np.random.default_rng(problem.seeds(self.settings.seed, "exact")[0])

        def constrained(site: Site, free: Array) -> Array:
            leaf = by_draw(site.leaf)
            return problem.evaluator.given({leaf: free})(constrain(site, leaf)[0])

        shared = self._blocks[0].sites
        free = self._integrals[None].rule.draw(rng, count) if shared else []
        values = {site.name: constrained(site, x) for site, x in zip(shared, free, strict=True)}
        for block in self._blocks[1:]:
            if shared:
                members = self._draw_given(block, values, rng)
            else:
                members = [x.T for x in self._integrals[block.plate].rule.draw(rng, count)]
            values |= {site.name: constrained(site, x) for site, x in zip(block.sites, members, strict=True)}
        return values

    def _draw_given(self, block: Block, values: dict[str, Array], rng: np.random.Generator) -> list[Array]:
        """The unconstrained parameters of a plate, from its conditional at each draw of the global ones."""
        assert block.plate is not None
        problem, shared = self.problem, self._blocks[0].sites
        count, outside = len(values[shared[0].name]), {site.leaf: by_draw(site.leaf) for site in shared}
        start, parts = typical_frame(self._integrals[block.plate].rule), []
        step = max(1, _MAX_VALUES_AT_ONCE // (problem.sizes[block.plate] * 30 ** (len(block.sites) - 1)))
        for first in range(0, count, step):
            points = {by_draw(site.leaf): values[site.name][first : first + step] for site in shared}
            sizes = {DRAW: min(step, count - first)}
            rule = integrate_plate(problem, block, problem.evaluator.given(points), outside, sizes, start).rule
            parts.append(np.stack(rule.draw(rng, 1))[..., 0])
        return list(np.concatenate(parts, axis=1))


@lru_cache(maxsize=256)
def _suits_quadrature(expr: Expr, spec: Spec) -> bool:
    """A maximum or a minimum compares parameters too, but does not jump."""
    parameters = {site.leaf for site in spec.parameters}
    jumps = expr.op in _COMPARISONS and not parameters.isdisjoint(expr.variables)
    for node in walk(expr):
        is_extreme = node.op is ops.WHERE and set(node.args[0].args) == set(node.args[1:])
        for arg in node.args[is_extreme:]:
            jumps |= arg.op in _COMPARISONS and not parameters.isdisjoint(arg.variables)
    return not jumps and not any(combines_members(expr, site.leaf) for site in spec.discretes)


_PLACE = variable_leaf("a place")
