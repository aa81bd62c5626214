"""Density parity: each backend's own log density and gradient, at the same points."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossbayes.agreement.verdicts import Judgement
from crossbayes.agreement.workload import EXACT, Probe, Target
from crossbayes.backend import Density
from crossbayes.compiler.graph import terms
from crossbayes.compiler.transforms import constrain
from crossbayes.inference import log_density
from crossbayes.language.distribution import Scalar, is_finite
from crossbayes.language.expr import ZERO, by_draw, spread
from crossbayes.problem import Problem
from crossbayes.sampled import Sampled
from crossbayes.settings import Settings
from crossbayes.special import Array

TOLERANCE = 1e-9
"""Relative to the larger of 1 and the value."""
ROUNDING = 16 * float(np.finfo(float).eps)
"""Relative to the sizes of the terms that are summed, which no arithmetic in doubles can escape."""

_POINTS = 13
_REACH = 1e6


class Gap(NamedTuple):
    share: float
    """Of the tolerance."""
    fit: str
    quantity: str


class Expected:
    """What every backend should report for one probe."""

    def __init__(self, probe: Probe, seed: int = 0) -> None:
        self.probe, problem = probe, probe.problem
        self.points = points_for(problem, seed)
        self.density = probe.oracle(self.points) if probe.oracle else log_density(problem, self.points, Settings())
        self._values = _constrained(problem, self.points)
        self._prior = log_density(_prior_alone(problem), self.points, Settings())
        self._rounding = ROUNDING * _size_of_terms(problem, self._values)

    def gaps(self, found: Density) -> Iterator[Gap]:
        """Where the prior is the larger part, the tolerance is that of the likelihood alone."""
        parts = [("value", found.value, self.density.value, self._prior.value)]
        parts += [
            (f"gradient of {name}", found.gradient[name], wanted, self._prior.gradient[name])
            for name, wanted in self.density.gradient.items()
        ]
        for name, *arrays in parts:
            got, wanted, prior = (array.reshape(len(self._rounding), -1) for array in arrays)
            usable = np.isfinite(wanted) & np.isfinite(self.density.value)[:, None]
            for whole, scale in (("joint", wanted), ("likelihood", wanted - prior)):
                with np.errstate(invalid="ignore"):
                    shares = abs(got - wanted) / (TOLERANCE * np.fmax(1, abs(scale)) + self._rounding[:, None])
                worst = np.where(usable, np.nan_to_num(shares, nan=np.inf, posinf=np.inf), -1).max(axis=1)
                if worst.max() >= 0:
                    yield Gap(float(worst.max()), self._place(int(worst.argmax())), f"{whole} {name}")

    def _place(self, point: int) -> str:
        (name, values), *others = self._values.items()
        where = f"point {point + 1}" if others or values[0].size > 1 else f"{name}={values[point].item():.3g}"
        return ", ".join(filter(None, (self.probe.name, where)))


def check_parity(expected: Iterable[Expected], target: Target = EXACT) -> Judgement:
    settings = target.configure(Settings())
    gaps = [gap for each in expected for gap in each.gaps(log_density(each.probe.problem, each.points, settings))]
    if not gaps:
        return Judgement(verdict="inconclusive", reason="the log density is not finite at any of the points")
    share, fit, quantity = max(gaps, key=lambda gap: gap.share)
    return Judgement(verdict="agree" if share <= 1 else "disagree", fit=fit, quantity=quantity, error=share)


def points_for(problem: Problem, seed: int = 0) -> dict[str, Array]:
    """Unconstrained. A lone positive parameter runs from 1e-6 to 1e6; others lie where samplers start."""
    sites, rng = problem.spec.parameters, np.random.default_rng(seed)
    shapes = {site.name: (_POINTS, *problem.shape_of(site.leaf)) for site in sites}
    if len(sites) == 1 and [is_finite(end) for end in sites[0].scalar.support] == [True, False]:
        line = np.linspace(-np.log(_REACH), np.log(_REACH), _POINTS)
        line[1:-1] += rng.uniform(-0.5, 0.5, _POINTS - 2)  # at exactly 1, many a mistake vanishes
        return {name: rng.permuted((np.zeros(shape).T + line).T, axis=0) for name, shape in shapes.items()}
    return {name: rng.uniform(-2, 2, shape) for name, shape in shapes.items()}


def _constrained(problem: Problem, points: Mapping[str, Array]) -> dict[str, Array]:
    sites = problem.spec.parameters
    evaluator = problem.evaluator.given({by_draw(site.leaf): points[site.name] for site in sites})
    return {site.name: evaluator(constrain(site, by_draw(site.leaf))[0]) for site in sites}


def _prior_alone(problem: Problem) -> Problem:
    spec = problem.spec
    own = {site.leaf for site in spec.parameters}
    sites = spec.parameters
    if any(site.as_factor().log_density.variables - own for site in sites):  # they depend on discrete variables
        sites = tuple(site for site in spec.sites if not site.observed and isinstance(site.distribution, Scalar))
    return Problem(replace(spec, sites=sites, factors=(), reports={}, requirements=()), problem.data)


def _size_of_terms(problem: Problem, values: Mapping[str, Array]) -> Array:
    """At each point, the sum of the absolute values of the terms of the log density."""
    spec = problem.collapsed
    factors = (*(site.as_factor() for site in spec.sites), *spec.factors)
    sizes = [spread(sum(map(abs, terms(factor.log_density)), ZERO), factor.plates) for factor in factors]
    at_points = Sampled(problem, Settings(), {name: value[None] for name, value in values.items()})
    each = (np.nan_to_num(series, posinf=0).reshape(_POINTS, -1).sum(axis=1) for series in at_points.series(*sizes))
    return np.asarray(sum(each))
