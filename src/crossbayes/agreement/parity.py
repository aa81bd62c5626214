"""Density parity: each backend's own log density and gradient, at the same points."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossbayes.agreement.verdicts import Judgement
from crossbayes.agreement.workload import EXACT, Probe, Target
from crossbayes.backend import Density
from crossbayes.errors import FitError
from crossbayes.fitting import log_density
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.distribution import Scalar
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ZERO, by_draw
from crossbayes.ir.functions import spread
from crossbayes.ir.graph import terms
from crossbayes.ir.transforms import constrain
from crossbayes.results.draws import SampledPosterior
from crossbayes.results.limits import shown_name

TOLERANCE = 1e-9
"""Relative to the larger of 1 and the value."""
ROUNDING = 16 * float(np.finfo(float).eps)
"""What an oracle allows, relative to the sizes of the terms that are summed. No arithmetic in doubles escapes it."""

_POINTS, _FEWEST_POINTS = 13, 3
_COST_OF_ALL_POINTS = 10_000_000
_REACH = 1e6
_OTHER_SCALES = (0.03, 1e-3, 5, 3e-5)
"""Tried in turn while too few points tell anything, as where a predictor is in the thousands."""
_TELLING = 1e-6
"""A point tells something if rounding can move its log density by less than this share."""
_NO_DENSITY = -1e29
"""Sums over discrete variables write -1e30 for log 0."""


class Gap(NamedTuple):
    share: float
    """Of the tolerance."""
    fit: str
    quantity: str
    reason: str = ""
    """Set where one side is a finite number and the other is not."""


class Expected:
    """What every backend should report for one probe: `density` at `points`, give or take `slack` for rounding."""

    def __init__(self, probe: Probe, seed: int = 0) -> None:
        from crossbayes.agreement.precise import PreciseDensity

        self.probe, problem, rng = probe, probe.problem, np.random.default_rng(seed)
        self.shortened = False
        if probe.oracle:
            self.points = points_for(problem, rng)
            self.density, rounding = probe.oracle(self.points), ROUNDING * _size_of_terms(problem, self.points)
            self.slack = Density(rounding, dict.fromkeys(self.points, rounding))
        else:
            precise = PreciseDensity(problem)
            count = int(np.clip(_COST_OF_ALL_POINTS // precise.cost, _FEWEST_POINTS, _POINTS))
            self.points, self.shortened = points_for(problem, rng, count), precise.shortened
            self.density, self.slack = precise.bounded(self.points)
            for scale in _OTHER_SCALES:
                if self.telling.sum() >= _FEWEST_POINTS:
                    break
                more = {name: scale * rng.uniform(-2, 2, x[:_FEWEST_POINTS].shape) for name, x in self.points.items()}
                density, slack = precise.bounded(more)
                self.points = {name: np.concatenate([x, more[name]]) for name, x in self.points.items()}
                self.density, self.slack = _joined([self.density, density]), _joined([self.slack, slack])
        self._values = _constrained(problem, self.points)
        self._prior = PreciseDensity(_prior_alone(problem))(self.points)

    @property
    def telling(self) -> Array:
        """The points at which the density is above zero, and doubles can work it out."""
        value = self.density.value
        return np.asarray((value > _NO_DENSITY) & (self.slack.value < _TELLING * np.fmax(1, abs(value))))

    def gaps(self, found: Density) -> Iterator[Gap]:
        """Where the prior is the larger part, the tolerance is that of the likelihood alone."""
        judged = np.isfinite(self.slack.value)
        ours, theirs = self.density.value > _NO_DENSITY, found.value > _NO_DENSITY  # NaN too means zero density
        if (unlike := judged & (ours != theirs)).any():
            point = int(unlike.argmax())
            wanted = self.density.value[point] if ours[point] else -np.inf
            reason = f"the log density is {found.value[point]:.6g}, and should be {wanted:.6g}"
            yield Gap(np.inf, self._place(point), "value", reason)

        densities = (found, self.density, self._prior, self.slack)
        parts = {"value": [each.value for each in densities]}
        parts |= {f"gradient of {self._shown(name)}": [x.gradient[name] for x in densities] for name in self.points}
        for name, arrays in parts.items():
            got, wanted, prior, slack = (array.reshape(len(judged), -1) for array in arrays)
            usable = (judged & ours & theirs)[:, None] & np.isfinite(wanted) & np.isfinite(slack)
            if (broken := usable & ~np.isfinite(got)).any():
                reason = f"the {name} is {got[broken][0]}, and should be {wanted[broken][0]:.6g}"
                yield Gap(np.inf, self._place(int(broken.any(axis=1).argmax())), name, reason)
                continue
            with np.errstate(all="ignore"):
                for whole, scale in (("joint", wanted), ("likelihood", wanted - prior)):
                    shares = abs(got - wanted) / (TOLERANCE * np.fmax(1, abs(scale)) + slack)
                    worst = np.where(usable, shares, -1).max(axis=1)
                    if worst.max() >= 0:
                        yield Gap(float(worst.max()), self._place(int(worst.argmax())), f"{whole} {name}")

    def _shown(self, name: str) -> str:
        return shown_name(self.probe.problem.spec, name)

    def _place(self, point: int) -> str:
        few = sum(values[0].size for values in self._values.values()) == len(self._values) <= 3
        few &= all(self._shown(name) == name for name in self._values)
        values = (f"{name}={values[point].item():.3g}" for name, values in self._values.items())
        return ", ".join(filter(None, (self.probe.name, " ".join(values) if few else f"point {point + 1}")))


def check_parity(expected: Sequence[Expected], target: Target = EXACT) -> Judgement:
    settings = target.configure(Settings())
    gaps = [gap for each in expected for gap in each.gaps(_reported(each.probe.problem, each.points, settings))]
    worst = max(gaps, key=lambda gap: gap.share, default=Gap(0, "", ""))
    if worst.reason:
        return Judgement(verdict="disagree", fit=worst.fit, quantity=worst.quantity, reason=worst.reason)
    if worst.share <= 1 and not any(each.telling.any() for each in expected):
        return Judgement(verdict="inconclusive", reason="at every point tried, the density is 0 or lost to rounding")
    return Judgement(
        verdict="agree" if worst.share <= 1 else "disagree", fit=worst.fit, quantity=worst.quantity, error=worst.share
    )


def points_for(problem: Problem, rng: np.random.Generator, count: int = _POINTS) -> dict[str, Array]:
    """Unconstrained. A lone positive parameter runs from 1e-6 to 1e6; others lie where samplers start."""
    sites = problem.spec.parameters
    shapes = {site.name: (count, *problem.shape_of(site.leaf)) for site in sites}
    if len(sites) == 1 and [is_finite(end) for end in sites[0].scalar.support] == [True, False]:
        line = np.linspace(-np.log(_REACH), np.log(_REACH), count)
        line[1:-1] += rng.uniform(-0.5, 0.5, count - 2)  # at exactly 1, many a mistake vanishes
        return {name: rng.permuted((np.zeros(shape).T + line).T, axis=0) for name, shape in shapes.items()}
    return {name: rng.uniform(-2, 2, shape) for name, shape in shapes.items()}


def _reported(problem: Problem, points: Mapping[str, Array], settings: Settings) -> Density:
    """A backend may reject a point by raising an error, as Stan does. That means zero density there."""
    try:
        return log_density(problem, points, settings)
    except FitError:
        found, answered = [], False
        for place in range(len(next(iter(points.values())))):
            point = {name: x[place : place + 1] for name, x in points.items()}
            try:
                found.append(log_density(problem, point, settings))
                answered = True
            except FitError:
                found.append(Density(np.array([-np.inf]), {name: x * np.nan for name, x in point.items()}))
        if not answered:
            raise
        return _joined(found)


def _joined(densities: Iterable[Density]) -> Density:
    values, gradients = zip(*densities, strict=True)
    return Density(np.concatenate(values), {key: np.concatenate([g[key] for g in gradients]) for key in gradients[0]})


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


def _size_of_terms(problem: Problem, points: Mapping[str, Array]) -> Array:
    """At each point, the sum of the absolute values of the terms of the log density."""
    spec = problem.lowered
    factors = (*(site.as_factor() for site in spec.sites), *spec.factors)
    sizes = [spread(sum(map(abs, terms(factor.log_density)), ZERO), factor.plates) for factor in factors]
    at_points = SampledPosterior(
        problem, Settings(), {name: x[None] for name, x in _constrained(problem, points).items()}
    )
    each = (np.nan_to_num(series, posinf=0).reshape(_POINTS, -1).sum(axis=1) for series in at_points.series(*sizes))
    return np.asarray(sum(each))
