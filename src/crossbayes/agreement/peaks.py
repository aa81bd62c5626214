"""A search for peaks of the density that hold mass, and that the draws have missed.

Climbs start at draws from the prior, at the numbers in the data and the model, and under other values of the discrete
variables. The draws are then carried from their own peak onto each new one, by the linear map between the two Laplace
approximations. The mean ratio of the densities, with that map's Jacobian, is the mass there. That holds for any map, so
a poor one can only understate the mass, and the neck of a funnel, however high, has next to none.
"""

from collections.abc import Iterator

import numpy as np

from crossbayes.agreement.climbing import Bell, Summits, Surface, bells_at, climb, evenly
from crossbayes.errors import UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.evaluate import at_draws
from crossbayes.ir.expr import walk
from crossbayes.results.draws import SampledPosterior

MATERIAL = 0.005
"""The least missed mass that counts, as a share of the mass that was visited."""
MOST_MOVING = 50
"""Members of parameters, from the smallest variables up. The rest stay at a typical draw."""

_WORK = 200_000_000
"""Array elements computed in the climbs: about a second."""
_MOST_WORK = 4 * _WORK
"""What the smallest search that is worth making may cost."""
_FEWEST_STEPS, _MOST_STEPS = 25, 80
_FEWEST_STARTS, _MOST_STARTS = 8, 400
_MOST_PEAKS, _CARRIED, _MOST_STATES = 6, 200, 20
_SCREENED = 30
"""Starts whose heights are compared, for each one that is climbed."""
_MOST_VALUES = 1_000_000
_OWN_GROUND = np.log(10)
"""A peak's ground is where its Normal is this much above that of the draws."""
_NEGLECT = 3
"""A peak is missed if it has this many times the share of the draws on its ground."""
_NEGLIGIBLE = 25
"""Below the visited peak, in log mass as BFGS guesses it."""


def missed_peak(
    problem: Problem, surface: Surface, draws: Array, prior: Array, rng: np.random.Generator
) -> Array | None:
    """Points in a peak that the draws miss. They, the draws and the prior's draws have shape (point, column).

    Raises `UnsupportedError` if the density costs too much to climb.
    """
    # With a group's spread free, every climb may fall into its funnel. So there is a search with spreads held too.
    priors = [site.distribution.arguments for site in problem.spec.parameters]
    spreads = {leaf.attr for each in priors for key, x in each.items() if key != "loc" for leaf in x.variables}
    by_size = sorted(surface.columns, key=lambda name: len(surface.columns[name]))
    blocks = list(filter(None, dict.fromkeys(tuple(x for x in by_size if x not in held) for held in ((), spreads))))
    for names in blocks:
        moving = np.concatenate([surface.columns[name] for name in names])[:MOST_MOVING]
        if (moving := moving[np.ptp(draws[:, moving], axis=0) > 0]).size:
            search = _Search(problem, surface, draws, moving, _WORK // len(blocks), rng)
            if (points := search.missed(prior)) is not None:
                return points
    return None


class _Search:
    def __init__(
        self, problem: Problem, surface: Surface, draws: Array, moving: Array, work: int, rng: np.random.Generator
    ) -> None:
        self._problem, self._surface, self._draws, self._moving, self._rng = problem, surface, draws, moving, rng
        cost = surface.cost_of_slope(moving) + len(moving) ** 3 // 10
        if _FEWEST_STEPS * (_FEWEST_STARTS * cost + surface.overhead) > _MOST_WORK:
            raise UnsupportedError("the density is too costly to search")
        self._work = work
        self._steps = int(np.clip(work // (_FEWEST_STARTS * cost + surface.overhead), _FEWEST_STEPS, _MOST_STEPS))
        self._count = int(np.clip(work // (self._steps * cost), _FEWEST_STARTS, _MOST_STARTS))

        own = draws[:, moving]
        self._widths = own.std(axis=0)
        self._covariance = np.atleast_2d(np.cov(own.T)) + np.diag(1e-12 * self._widths**2)
        self._moments = Bell(own.mean(axis=0), np.linalg.cholesky(self._covariance))
        small = draws[:, np.concatenate([columns[:MOST_MOVING] for columns in surface.columns.values()])]
        self._typical = draws[np.nansum((small - small.mean(axis=0)) ** 2 / small.var(axis=0), axis=1).argmin()]

    def missed(self, prior: Array) -> Array | None:
        """Points in a missed peak."""
        homes = max(2, self._count // 10)
        share = (self._count - homes) // (3 if self._problem.spec.discretes else 2)
        at_home = self._at(evenly(self._draws, homes)[:, self._moving])
        starts = [at_home, self._from_prior(prior, share), self._at_numbers(share), *self._under_states(share)]
        summits = climb(self._surface, np.vstack(starts), self._moving, self._covariance, self._steps)
        visited = np.flatnonzero(summits.is_level[:homes])
        home = [max(visited.tolist(), key=lambda x: self._is_at(summits, x)[:homes].sum())] if visited.size else []
        each = self._surface.cost_of_bell(self._moving)
        new = self._new_peaks(summits, home, visited)[: np.clip(self._work // each - 1, 1, _MOST_PEAKS)]
        if not new:
            return None
        bells = bells_at(self._surface, summits.points[home + new], self._moving, self._widths)
        sources = [*filter(None, bells[: len(home)]), self._moments]
        carried = (self._carried(source, bell) for bell in filter(None, bells[len(home) :]) for source in sources)
        return next((points for points in carried if points is not None), None)

    def _at(self, coordinates: Array) -> Array:
        """The typical draw, with these in the moving columns wherever they are numbers."""
        points = np.tile(self._typical, (len(coordinates), 1))
        points[:, self._moving] = np.where(np.isfinite(coordinates), coordinates, points[:, self._moving])
        return points

    def _some(self, count: int) -> Array:
        """For each start, which of the moving columns change: one member, one variable, or all."""
        owners = np.searchsorted([columns[-1] for columns in self._surface.columns.values()], self._moving)
        picked, kind = self._rng.integers(len(owners), size=(count, 1)), np.arange(count)[:, None] % 3
        return np.asarray(np.where(kind, (owners == owners[picked]) | (kind == 2), np.arange(len(owners)) == picked))

    def _from_prior(self, prior: Array, count: int) -> Array:
        """A vague prior puts its draws where no climb gets far, so every other start is only some way out."""
        drawn = prior[:count, self._moving]
        reach = self._widths * 4 ** self._rng.uniform(1, 3, (len(drawn), 1))
        nearer = self._moments.centre + reach * self._rng.standard_normal(drawn.shape)
        drawn[1::2] = nearer[1::2]
        return self._at(np.where(self._some(len(drawn)), drawn, np.nan))

    def _at_numbers(self, count: int) -> Array:
        """The highest of many starts at the observations and at the numbers that a spike's place may be written as."""
        problem, rng = self._problem, self._rng
        nodes = list(walk(problem.lowered.log_density))
        written = [0, *(sign * node.attr for node in nodes if node.op is ops.CONST for sign in (1, -1))]
        pools = [np.unique(written), *(np.unique(problem.evaluator(x)) for x in nodes if x.op is ops.INPUT)]
        pools = [pool for pool in pools if pool.size]
        many = int(np.clip(_MOST_VALUES // len(self._typical), count, _SCREENED * count))
        numbers = np.array([rng.choice(pools[place % len(pools)]) for place in range(many)], float)
        ones = {site.name: np.ones(problem.shape_of(site.leaf)) for site in problem.spec.parameters}
        everywhere = self._surface.points({name: np.multiply.outer(numbers, x) for name, x in ones.items()})
        points = np.unique(self._at(np.where(self._some(many), everywhere[:, self._moving], np.nan)), axis=0)
        heights, usual = np.split(self._surface.height(np.vstack([points, self._typical])), [-1])
        is_far = (abs(points[:, self._moving] - self._moments.centre) > 3 * self._widths).any(axis=1)
        # Among the draws, only a start that is higher than they are can be on a spike.
        return np.asarray(points[np.argsort(-np.where(is_far | (heights > usual), heights, -np.inf))[:count]])

    def _under_states(self, count: int) -> Iterator[Array]:
        """The tops of the density where a discrete variable is held at another value: in one member, a few, or all."""
        problem, rng, start = self._problem, self._rng, self._typical[None]
        if not (discretes := problem.spec.discretes):
            return
        surface, values = Surface(problem, problem.stabilised), self._surface.values(start)
        typical = SampledPosterior(problem, Settings(), {name: x[None] for name, x in values.items()})
        points = np.tile(np.hstack([*start, *(typical.draws(site.name).ravel() for site in discretes)]), (4 * count, 1))
        for place, point in enumerate(points):
            site = discretes[place % len(discretes)]
            low, high = (problem.evaluator(end) for end in site.scalar.support)
            state = low.min() + rng.integers(min(high.max() - low.min() + 1, _MOST_STATES))
            columns = surface.columns[site.name]
            others = rng.permutation(columns[point[columns] != state])
            point[others[: rng.choice([1, 1, 2, 3, len(others)])]] = state
        points = rng.permutation(np.unique(points, axis=0))
        affordable = self._work // (2 * self._steps * surface.cost_of_slope(self._moving))
        if len(points := points[: min(count, affordable)]):
            yield climb(surface, points, self._moving, self._covariance, self._steps).points[:, : start.size]

    def _is_at(self, summits: Summits, one: int) -> Array:
        """Whether each climb ended at the same peak as this one."""
        gaps = (summits.points - summits.points[one])[:, self._moving]
        is_near = (gaps**2 < 0.1 * np.diag(summits.covariances[one])).all(axis=1)
        return np.asarray(is_near & (abs(summits.heights - summits.heights[one]) < 0.1))

    def _new_peaks(self, summits: Summits, home: list[int], visited: Array) -> list[int]:
        """A climb to each peak but `home` and the copies of those `visited`, the heaviest first."""
        masses = summits.heights + np.linalg.slogdet(summits.covariances)[1] / 2
        is_open = summits.is_level & np.isfinite(masses)
        for one in home:
            is_open &= ~self._is_at(summits, one) & (masses > masses[one] - _NEGLIGIBLE)
        if not is_open.any():
            return []
        shown, spreads = self._shown(summits.points), self._shown(evenly(self._draws, _CARRIED)).std(axis=0)
        found = []
        for one in np.argsort(-masses):
            if is_open[one]:
                is_open &= ~self._is_at(summits, one)
                alike = visited[abs(summits.heights[visited] - summits.heights[one]) < 0.05]
                if not any(_is_relabelled(shown[one], shown[other], spreads) for other in alike):
                    found.append(int(one))
        return found

    def _shown(self, points: Array) -> Array:
        """The members of the variables that move, as the user wrote them."""
        problem, values = self._problem, self._surface.values(points)
        sites = problem.spec.parameters
        moved = [site.shown for site in sites if np.isin(self._surface.columns[site.name], self._moving).any()]
        each = at_draws(problem.evaluator, {site.leaf: values[site.name] for site in sites}, moved)
        return np.hstack([x.reshape(len(x), -1)[:, : 2 * MOST_MOVING] for x in each])

    def _carried(self, source: Bell, peak: Bell) -> Array | None:
        """Some of the draws, carried onto the peak, if they show that it holds mass which the draws lack."""

        def is_on_peak(points: Array) -> Array:
            own = points[:, self._moving]
            return np.asarray(peak.log_density(own) - source.log_density(own) > _OWN_GROUND)

        count = int(np.clip(self._work // (4 * _MOST_PEAKS * self._surface.work), _CARRIED // 5, _CARRIED))
        old = evenly(self._draws, count)
        new = old.copy()
        new[:, self._moving] = peak.centre + source.standardised(old[:, self._moving]) @ peak.frame.T
        after, before = np.split(self._surface.height(np.vstack([new, old])), 2)
        log_ratios = np.where(np.isfinite(before), after - before + peak.log_volume - source.log_volume, -np.inf)
        ratios = np.exp(log_ratios.clip(max=30)) * is_on_peak(new)
        mass = ratios.clip(max=np.quantile(ratios, 0.9)).mean()  # so that no few draws decide it
        share = is_on_peak(self._draws).mean()
        return new[ratios > 0] if mass > max(share + MATERIAL, _NEGLECT * share) else None


def _is_relabelled(one: Array, other: Array, spreads: Array) -> bool:
    """Of two peaks of one height: whether most members that differ have only taken each other's values."""
    is_equal = abs(one[:, None] - other) <= 0.1 * spreads
    differs = ~np.diag(is_equal)
    swapped = is_equal[differs][:, differs].any(axis=1).sum()
    return bool(swapped >= max(2, differs.sum() / 2))
