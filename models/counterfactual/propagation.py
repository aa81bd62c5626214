"""How much each feature is predicted to change when another is removed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np
from scipy.sparse import csgraph

from crossbayes.errors import FitError, InputError
from crossbayes.models.counterfactual.elimination import OutOfReach, eliminate_linear, eliminate_noisy_or
from crossbayes.models.counterfactual.iteration import Runs, iterate_linear, iterate_noisy_or
from crossbayes.models.counterfactual.network import Floats, Indices, Network
from crossbayes.models.counterfactual.rules import NoisyOr, Rule, Update, update_for
from crossbayes.reporting.table import Table

CLAMPED_TOLERANCE = 1e-8
UNCLAMPED_TOLERANCE = 1e-6
SMALLEST_TOLERANCE = 1e-12
MAX_CHANGES = 200_000_000
"""The most manipulations x features in one call."""

_CELLS_A_BATCH = 2**15
_SMALL_NETWORK = 30
_QUICK_STEPS = 200
_MOST_STEPS = 100_000
_MOST_EDGE_VISITS = 4 * 10**9


class UnsettledError(FitError):
    """An unclamped run oscillates, or is still moving at the limit on its steps."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """`changes[i, x]` is the change in `network.features[x]` when `removed[i]` alone is removed.

    Clamped, `tolerance` bounds the error of every change. Unclamped, it is the step below which the runs stopped.
    """

    network: Network
    removed: tuple[str, ...]
    rule: Rule
    clamp: bool
    tolerance: float
    changes: Floats

    def change(self, feature: str) -> Floats:
        """The change in one feature under each manipulation."""
        return self.changes[:, self.network.index(feature)]

    def table(self) -> Table:
        """Each manipulation's features, from most changed to least."""
        # Rounding leaves ties in the network's order, whatever their last bits.
        rank = -self.changes.astype(np.float32)
        if self.clamp:  # the cause comes before the effects that tie with it
            rank[np.arange(len(rank)), [*map(self.network.index, self.removed)]] = -np.inf
        order = np.argsort(rank, axis=1, kind="stable")
        several = {"removed": np.repeat(np.array(self.removed, object), len(self.network))}
        return Table(
            {
                **(several if len(self.removed) != 1 else {}),
                "feature": np.array(self.network.features, object)[order.ravel()],
                "change": np.take_along_axis(self.changes, order, axis=1).ravel(),
                **({} if self.clamp else {"tolerance": np.full(order.size, self.tolerance)}),
            }
        )

    def __repr__(self) -> str:
        return f"<Prediction of {len(self.removed):,} x {len(self.network):,} changes: {self.variant}>"

    @property
    def variant(self) -> str:
        stop = "clamped" if self.clamp else f"unclamped, tolerance {self.tolerance:g}"
        return f"{self.rule} rule, {stop}"


def predict(
    network: Network,
    remove: str | Iterable[str] | None = None,
    *,
    rule: Rule = "linear",
    clamp: bool = True,
    tolerance: float | None = None,
) -> Prediction:
    """Remove one feature, or each of several in turn, or by default each of all.

    Clamped changes are within `tolerance` (1e-8) of the least fixed point. An unclamped run stops when no feature
    moves by `tolerance` (1e-6), and its result depends on that choice.
    """
    if rule not in get_args(Rule):
        raise InputError(f"the rule must be linear or noisy-or, not {rule!r}")
    if tolerance is None:
        tolerance = CLAMPED_TOLERANCE if clamp else UNCLAMPED_TOLERANCE
    if not SMALLEST_TOLERANCE <= tolerance < 1:
        raise InputError(f"the tolerance must be at least {SMALLEST_TOLERANCE:g} and below 1, not {tolerance:g}")
    names = network.features if remove is None else [remove] if isinstance(remove, str) else remove
    removed = np.array([network.index(name) for name in names], np.intp)
    if len(removed) * len(network) > MAX_CHANGES:
        raise InputError(
            f"{len(removed):,} manipulations x {len(network):,} features is past the limit of {MAX_CHANGES:,}; "
            "remove fewer features at a time"
        )
    update = update_for(rule, network.weights)
    changes = np.empty((len(removed), len(network)))
    if clamp:
        for rows, runs in _clamped_batches(network, removed):
            changes[rows] = _clamped(runs, update, 0.9 * tolerance).T.clip(0, 1)  # the rest is left for rounding
    else:
        for rows in _batches(network, np.arange(len(removed))):
            changes[rows] = _unclamped(network, removed[rows], update, tolerance).T
    return Prediction(network, tuple(network.features[index] for index in removed), rule, clamp, tolerance, changes)


def _batches(network: Network, rows: Indices) -> Iterator[Indices]:
    width = max(1, _CELLS_A_BATCH // len(network))
    return (rows[start : start + width] for start in range(0, len(rows), width))


def _clamped_batches(network: Network, removed: Indices) -> Iterator[tuple[Indices, Runs]]:
    children = network.strengths.T.tocsr()
    # Features on a common cycle reach the same features, so one search serves them all.
    component = csgraph.connected_components(children, connection="strong")[1][removed]
    for rows in _batches(network, np.argsort(component, kind="stable")):
        free = np.zeros((len(network), len(rows)), bool)
        for shared in np.unique(component[rows]):
            columns = np.flatnonzero(component[rows] == shared)
            reached = csgraph.breadth_first_order(children, removed[rows[columns[0]]], return_predecessors=False)
            free[np.ix_(reached, columns)] = True
        runs = Runs(network, removed[rows], free)
        free[runs.clamps] = False
        yield rows, runs


def _clamped(runs: Runs, update: Update, tolerance: float) -> Floats:
    """Iteration suits networks that mix well, and elimination suits the others, which have few paths to fill in."""
    network = runs.network

    def iterate(runs: Runs, steps: int) -> tuple[Floats, Floats]:
        if isinstance(update, NoisyOr):
            return iterate_noisy_or(runs, update, tolerance, steps)
        return iterate_linear(runs, tolerance, steps)

    def solve_alone(column: int) -> Floats:
        removed, free = runs.removed[column], runs.free[:, column]
        try:
            if isinstance(update, NoisyOr):
                return eliminate_noisy_or(network, update, removed, free, tolerance)
            return eliminate_linear(network, removed, free)
        except OutOfReach:
            changes, error = iterate(Runs(network, runs.removed[[column]], free[:, None]), _step_limit(network))
        if not error[0] <= tolerance:
            raise FitError(
                f"without {network.features[removed]!r}, the changes cannot be bounded closer than "
                f"{min(error[0], 1):.1g}: the network has vast cycles at or near full strength; "
                "weaken them or raise the tolerance"
            )
        return changes[:, 0]

    if len(network) <= _SMALL_NETWORK:
        return np.column_stack([solve_alone(column) for column in range(len(runs.removed))])
    changes, error = iterate(runs, _QUICK_STEPS)
    for column in np.flatnonzero(~(error <= tolerance)):
        changes[:, column] = solve_alone(int(column))
    return changes


def _step_limit(network: Network) -> int:
    return max(1000, min(_MOST_STEPS, _MOST_EDGE_VISITS // (network.strengths.nnz + len(network))))


def _unclamped(network: Network, removed: Indices, update: Update, tolerance: float) -> Floats:
    """Each run stops at its own step, so that its result does not depend on the others in the batch."""
    moving = np.arange(len(removed))
    changes = np.zeros((len(network), len(removed)))
    changes[removed, moving] = 1
    activation = landmark = changes.copy()
    landmark_step = 0
    for step in range(1, _step_limit(network) + 1):
        previous, activation = activation, update(activation)
        move = np.abs(activation - previous).max(axis=0)
        stopped = move < tolerance
        # Back where it was, yet still moving. The landmark moves at powers of two, which finds any period (Brent).
        circling = ~stopped & (np.abs(activation - landmark).max(axis=0) <= 1e-12 * move)
        if circling.any():
            raise UnsettledError(
                f"without {network.features[removed[moving[circling][0]]]!r}, the unclamped run oscillates for ever "
                f"(every {step - landmark_step} steps) round a full-strength cycle; clamp it, or weaken the cycle"
            )
        if stopped.any():
            changes[:, moving[stopped]] = activation[:, stopped]
            if stopped.all():
                return changes
            moving, activation, landmark = moving[~stopped], activation[:, ~stopped], landmark[:, ~stopped]
        if step.bit_count() == 1:
            landmark, landmark_step = activation, step
    raise UnsettledError(
        f"without {network.features[removed[moving[0]]]!r}, the unclamped run still oscillates or drifts after "
        f"{step:,} steps; clamp it, or raise the tolerance"
    )
