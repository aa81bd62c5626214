"""Adaptive Gauss-Lobatto cubature on boxes, for any number of modes, and for jumps and kinks.

Lobatto's nodes include the sides of a box, so a jump cannot lie unseen between the last node and the side.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from math import prod
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from crossbayes.backends.exact.budget import MAX_VALUES
from crossbayes.backends.exact.search import Boxes, Domain, greatest, joined, rows
from crossbayes.backends.exact.trapezoid import MAX_ERROR, Frame, choose, normalised
from crossbayes.ir.arrays import Array

ORDERS = (13, 9, 7)
"""The nodes along each side of a box, by the number of variables."""
_TOLERANCES = (1e-10, 1e-6, 1e-5)
_MAX_NODES = (60_000, 3_000_000, 4_000_000)
_MAX_STEPS = 60


class _Lobatto(NamedTuple):
    nodes: Array
    """On [-1, 1]."""
    weights: Array
    """They add up to 1."""
    to_legendre: Array
    """From the masses at the nodes to the Legendre coefficients of the density through them."""


@cache
def _lobatto(order: int) -> _Lobatto:
    last = legendre.Legendre.basis(order - 1)
    nodes = np.concatenate([[-1], np.sort(last.deriv().roots().real), [1]])
    weights = 1 / (order * (order - 1) * last(nodes) ** 2)
    return _Lobatto(nodes, weights, np.linalg.inv(legendre.legvander(nodes, order - 1)).T / weights[:, None])


def nodes_in(low: Array, high: Array, order: int) -> Array:
    """Shape (*boxes, node, variable)."""
    count = low.shape[-1]
    along = _lobatto(order).nodes if order > 1 else np.zeros(1)
    unit = (along[np.indices((order,) * count).reshape(count, -1).T] + 1) / 2
    return np.asarray(low[..., None, :] + (high - low)[..., None, :] * unit)


@dataclass(frozen=True, eq=False)
class Cubature:
    """Its boxes have shape (*cases, box, variable), and are in y, where the variables are `shear @ y`."""

    low: Array
    high: Array
    shear: Array
    weights: Array
    """Shape (*cases, node), box by box. They add up to 1 for each case."""
    log_integral: Array
    error: float
    """An estimate of the largest relative error in a case that matters."""
    outermost: Array
    """Shape (*cases, box): whether a box is at an end of the range, or as light as those that were left out."""
    frame: Frame
    """Where another search may start."""
    flat: ClassVar[bool] = True

    @cached_property
    def points(self) -> list[Array]:
        """Each variable, of shape (*cases, node)."""
        y = nodes_in(self.low, self.high, self._order).reshape(*self.weights.shape, -1)
        return list(np.moveaxis(y @ self.shear.T, -1, 0))

    def probes(self) -> Array:
        """Shape (*cases, node, probe). A function's sums against these and the weights give `errors_of_mean`."""
        above = (self.low + self.high) / 2 > self.frame.centre[..., None, :]
        sides = np.concatenate([above, ~above], axis=-1) & self.outermost[..., None]
        return np.asarray(sides.repeat(self._order ** len(self.shear), axis=-2), float)

    def errors_of_mean(self, sums: Array) -> tuple[Array, Array]:
        """What lies in the outermost boxes, and the error within the others, which is nil for a polynomial."""
        return np.abs(sums).sum(axis=-1) / len(self.shear), np.zeros(sums.shape[:-1])

    def cdf(self, variable: int, limit: Array) -> Array:
        """For each case, the share of the integral where one variable, which is not sheared, is at most `limit`."""
        low, high = self.low[..., variable], self.high[..., variable]
        ends = (2 * (np.asarray(limit)[..., None] - low) / (high - low) - 1).clip(-1, 1)
        return np.asarray(legendre.legval(ends, self._antiderivatives[variable], tensor=False).sum(axis=-1))

    def draw(self, rng: np.random.Generator, count: int) -> list[Array]:
        """Each variable, of shape (*cases, count): a box, and then by rejection from the polynomial in it."""
        variables, rule, cases = len(self.shear), _lobatto(self._order), self.log_integral.shape
        masses = self.weights.reshape(prod(cases), self.low.shape[-2], -1)
        box = np.arange(len(masses)).repeat(count), choose(masses.sum(axis=-1), rng, count).ravel()
        ceilings = 1.25 * (masses / _tensor_weights(self._order, variables)).max(axis=-1)[box]
        places, pending = np.empty((len(box[0]), variables)), np.arange(len(box[0]))
        while pending.size:
            some = pending[:20_000]
            places[some] = rng.uniform(-1, 1, (len(some), variables))
            density = masses[box[0][some], box[1][some]]
            for u in places[some].T:
                basis = legendre.legvander(u, self._order - 1) @ rule.to_legendre.T
                density = (basis[:, None] @ density.reshape(len(some), self._order, -1))[:, 0]
            pending = np.concatenate(
                [pending[len(some) :], some[rng.random(len(some)) * ceilings[some] > density[:, 0]]]
            )
        low, high = (corner.reshape(len(masses), -1, variables)[box] for corner in (self.low, self.high))
        return list(((low + (high - low) * (places + 1) / 2) @ self.shear.T).T.reshape(variables, *cases, count))

    @property
    def _order(self) -> int:
        return ORDERS[len(self.shear) - 1]

    @cached_property
    def _antiderivatives(self) -> list[Array]:
        masses = self.weights.reshape(*self.low.shape[:-1], -1)
        return [
            legendre.legint(
                np.moveaxis(_along(masses, axis, self._order) @ _lobatto(self._order).to_legendre, -1, 0), lbnd=-1
            )
            / 2
            for axis in range(len(self.shear))
        ]


def _tensor_weights(order: int, variables: int) -> Array:
    return np.ravel(reduce(np.multiply.outer, [_lobatto(order).weights] * variables))


def _along(masses: Array, axis: int, order: int) -> Array:
    """The masses at a box's nodes, summed over all variables but one."""
    return np.asarray(masses.reshape(*masses.shape[:-1], order**axis, order, -1).sum(axis=(-3, -1)))


class _State(NamedTuple):
    boxes: Boxes
    weights: Array
    """Shape (box, node). They add up to 1 in each box."""
    log_masses: Array
    errors: Array
    """Shape (box, variable), as shares of each box's mass."""
    steps: int = 0


@dataclass(frozen=True)
class CubatureSolver:
    """Halves the boxes in which a polynomial fits the integrand worst."""

    log_integrand: Callable[[Boxes, int], Array]
    """At `nodes_in` the boxes for an order, of shape (box, node)."""
    domain: Domain
    relevance: Callable[[Array], Array]
    """Maps the log integrals of the flattened cases to how much each matters, from 0 to 1."""

    @np.errstate(all="ignore")
    def solve(self, boxes: Boxes, cases: tuple[int, ...], shear: Array) -> Cubature:
        state = self.init(boxes)
        while not self.terminate(state) and (following := self.step(state)):
            state = following
        boxes, whole = state.boxes, self.domain.whole()
        log_integral, shares = self.totals(state)
        at_end = ((boxes.low == whole.low[boxes.case]) | (boxes.high == whole.high[boxes.case])).any(axis=1)
        errors = self._by_case(
            boxes, self._errors(state).sum(axis=1) + at_end * shares * self.relevance(log_integral)[boxes.case]
        )
        table = boxes.by_case(len(log_integral))[0].reshape(*cases, -1)
        weights = state.weights[table] * (shares[table] * (table >= 0))[..., None]
        outermost = at_end | (shares < 30 * self.domain.negligible)
        frame = Frame(self.domain.centre.reshape(*cases, -1), self.domain.scale.reshape(*cases, -1, 1) * shear)
        return Cubature(
            *(boxes.low[table], boxes.high[table], shear, weights.reshape(*cases, -1), log_integral.reshape(cases)),
            *(float(errors.max()), outermost[table], frame),
        )

    @np.errstate(all="ignore")
    def init(self, boxes: Boxes, order: int | None = None) -> _State:
        """The error along a variable is the size of the two highest Legendre terms along it."""
        count = boxes.low.shape[1]
        order = order or ORDERS[count - 1]
        rule, volumes = _lobatto(order), _tensor_weights(order, count)
        weights, log_masses = normalised(self.log_integrand(boxes, order) + np.log(volumes), 1)
        lines = (weights.reshape(len(weights), order**axis, order, -1).swapaxes(2, 3) for axis in range(count))
        errors = [np.abs(line @ rule.to_legendre[:, -2:]).sum(axis=(1, 2, 3)) / order for line in lines]
        return _State(boxes, weights, log_masses + boxes.log_volumes, np.stack(errors, axis=1))

    def step(self, state: _State) -> _State | None:
        """The state with the worst boxes halved, unless that would pass the limits."""
        boxes, errors = state.boxes, self._errors(state) * state.boxes.divisible
        each, counts = errors.sum(axis=1), np.bincount(boxes.case, minlength=len(self.domain.centre))
        totals = self._by_case(boxes, each)
        chosen = (each > (totals / 2 / counts)[boxes.case]) & (totals > self._tolerance(state))[boxes.case]
        nodes = (counts + self._by_case(boxes, chosen)).max() * state.weights.shape[1]
        is_nearly_enough = MAX_ERROR / 2 < totals.max() < 2 * MAX_ERROR  # as along a curved edge
        limit = min(_MAX_NODES[errors.shape[1] - 1] * (3 if is_nearly_enough else 1), MAX_VALUES / 4 / len(counts))
        if not chosen.any() or nodes > limit or state.steps == _MAX_STEPS:
            return None
        new = self.init(self.domain.halves(rows(boxes, chosen), errors[chosen].argmax(axis=1)))
        pairs = zip(state[1:4], new[1:4], strict=True)
        weights, log_masses, errors = (np.concatenate([old[~chosen], added]) for old, added in pairs)
        return _State(joined(rows(boxes, ~chosen), new.boxes), weights, log_masses, errors, state.steps + 1)

    def terminate(self, state: _State) -> bool:
        return bool((self._by_case(state.boxes, self._errors(state).sum(axis=1)) <= self._tolerance(state)).all())

    @np.errstate(all="ignore")
    def totals(self, state: _State) -> tuple[Array, Array]:
        """The log integral of each case, and the share of it in each box."""
        case = state.boxes.case
        peaks = greatest(state.log_masses, case, np.full(len(self.domain.centre), np.finfo(float).min))
        masses = np.exp(state.log_masses - peaks[case])
        totals = self._by_case(state.boxes, masses)
        return np.log(totals) + peaks, masses / np.maximum(totals, 1)[case]

    def _errors(self, state: _State) -> Array:
        log_integral, shares = self.totals(state)
        return np.asarray(state.errors * (shares * self.relevance(log_integral)[state.boxes.case])[:, None])

    def _tolerance(self, state: _State) -> Array:
        """A large log density has fewer digits after the point."""
        return np.asarray(_TOLERANCES[state.errors.shape[1] - 1] + 1e-14 * np.abs(self.totals(state)[0]))

    def _by_case(self, boxes: Boxes, values: Array) -> Array:
        return np.bincount(boxes.case, values, len(self.domain.centre))
