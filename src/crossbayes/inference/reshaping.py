"""What NUTS samples in place of a spec's own parameters, and the way back to them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from crossbayes.compiler import rotate
from crossbayes.compiler.pipeline import compiled
from crossbayes.inference.geometry import Geometry
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import DRAW, alignment
from crossbayes.ir.evaluate import Evaluator, at_draws
from crossbayes.ir.expr import Expr, Operand, as_expr
from crossbayes.ir.spec import Site

_DENSE_UP_TO, _DENSE_WARMUP = 16, 300
"""Where they cannot be rotated, a warm-up this long learns a dense metric for this many parameters."""


class Reshaping:
    """`spec` is what NUTS samples, with `settings`. Its draws give back those of the problem.

    `integrated` is the same posterior, before any change of coordinates.
    """

    def __init__(self, problem: Problem, settings: Settings, *, may_be_dense: bool = True) -> None:
        self._problem, self.settings, skipped = problem, settings, set(settings.without)
        # A start and an enumeration are both in terms of the spec's own variables.
        is_free = not (settings.start or (settings.discrete == "enumerate" and problem.spec.discretes))
        self.integrated = self.spec = problem.for_sampler(settings, integrating=is_free)
        self._geometry: Geometry | None = None
        if is_free and not skipped >= {"centre", "rotate"}:
            change = Geometry.as_written if "centre" in skipped else Geometry.centred
            self._geometry = compiled(self.spec, (change,), problem.holds)
        if self._geometry:
            self.spec = self._geometry.rotated
        elif may_be_dense and not (settings.names_metric or "metric" in skipped) and settings.warmup >= _DENSE_WARMUP:
            count = rotate.count(self.spec.parameters)
            if problem.holds((count > 1) & (count <= _DENSE_UP_TO)):
                self.settings = replace(settings, metric="dense")

    def inputs(self, fit: Evaluator, seed: int) -> list[Evaluator]:
        """One fit's data, and whatever else `spec` needs. If there are several choices, its chains share them out."""
        if not self._geometry:
            return [fit]
        chains, rotating = self.settings.chains or 4, "rotate" not in self.settings.without
        return self._geometry.inputs(fit, chains, np.random.default_rng(seed), rotating=rotating)

    def restored(self, fit: Evaluator, drawn: Mapping[str, Array], seed: int) -> Mapping[str, Array]:
        """From one chain's draws of `spec`, those of the problem's parameters. Each has the shape (draw, *plates)."""
        if not (self._geometry or self.integrated.conditionals):
            return drawn
        values = {site.leaf: drawn[site.name] for site in self.spec.parameters}
        if self._geometry:
            own = self.integrated.parameters
            found = at_draws(fit, values, [self.spec.reports[site.name] for site in own])
            values = dict(zip((site.leaf for site in own), found, strict=True))
        rng = np.random.default_rng(seed)
        for site in reversed(self.integrated.conditionals):
            values[site.leaf] = self._drawn_again(site, fit, values, rng)
        return {leaf.attr: draws for leaf, draws in values.items()}

    def _drawn_again(self, site: Site, fit: Evaluator, given: Mapping[Expr, Array], rng: np.random.Generator) -> Array:
        shape = (self.settings.draws, *self._problem.shape_of(site.leaf))

        def value(operand: Operand) -> Array:
            expr = as_expr(operand)
            axes = (DRAW, *expr.axes) if expr.variables else expr.axes
            return np.broadcast_to(at_draws(fit, given, [expr])[0][alignment(axes, (DRAW, *site.plates))], shape)

        return site.scalar.draw(rng, value)
