"""What the exact backend will spend on one question, and how it shows its progress."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Self

from crossbayes.backend import TooSlowError, haste
from crossbayes.errors import FitError, UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, Axis, union
from crossbayes.ir.expr import Expr, walk
from crossbayes.system.terminal import progress_bar

USE_A_SAMPLER = "choose numpyro, stan or pymc"
MAX_OPERATIONS = 2e10
"""On single numbers. This many take a minute or two."""
MAX_VALUES = 40_000_000
"""In one array. Quadrature holds several such arrays at once."""
QUICK_OPERATIONS = 3e8
"""In haste, for the integral or for any one question: a second or two."""
_QUICK_STEPS = 4
"""In haste, all the work together may take this many times as much. A summary takes about three."""


class TooCostlyError(UnsupportedError, FitError):
    """It is a `FitError` too, because a grid of fits that is too costly as a whole may be solved fit by fit."""

    exit_status = UnsupportedError.exit_status

    @classmethod
    def because(cls, reason: str) -> Self:
        return cls(f"this is too much for the exact backend: {reason}; {USE_A_SAMPLER}")


@dataclass(eq=False)
class Budget:
    advance: Callable[[int], object] = lambda _: None
    spent: float = 0

    def require(self, operations: float = 0, values: float = 0) -> None:
        """Refuse work that is still to come, before any of it is done."""
        if values > MAX_VALUES:
            raise TooCostlyError.because(f"it would hold {values:.0e} numbers at once, which takes gigabytes")
        if asked := haste.get():
            most = QUICK_OPERATIONS * asked.fits
            if self.spent + operations > most or asked.spent + operations > _QUICK_STEPS * most:
                raise TooSlowError("the exact backend would take more than a few seconds; name it to wait for it")
        if self.spent + operations > MAX_OPERATIONS:
            raise TooCostlyError.because(f"it would take over {MAX_OPERATIONS:.0e} operations, which is minutes")

    def spend(self, operations: float) -> None:
        self.require(operations)
        self.advance(int((self.spent + operations) // 1e6 - self.spent // 1e6))
        self.spent += operations
        if asked := haste.get():
            asked.spent += operations


@contextmanager
def budget(*, progress: bool) -> Iterator[Budget]:
    with progress_bar(0, "million operations", show=progress) as advance:  # adaptive rules know no total
        yield Budget(advance)


def operations(expr: Expr, lengths: Mapping[Axis, int]) -> float:
    """About how many operations on single numbers it takes to evaluate what varies in an expression."""
    return sum(cost * prod(lengths[axis] for axis in axes) for axes, cost in _costs(expr).items())


@lru_cache(maxsize=1024)
def _costs(expr: Expr) -> dict[Axes, float]:
    costs: dict[Axes, float] = {}
    for node in walk(expr, descend=lambda node: node.variables):
        if node.variables:
            axes = node.axes if node.op is ops.TAKE else union(node.axes, *(arg.axes for arg in node.args))
            costs[axes] = costs.get(axes, 0) + _COSTS.get(node.op, 1)
    return costs


_COSTS = {
    ops.DOT: 0.1,
    ops.NAMED: 0,
    ops.SIGMOID: 4,
    ops.NORMAL_LOG_ODDS: 16,
    ops.GAMMA_LOG_ODDS: 100,
    ops.BETA_LOG_ODDS: 300,
} | dict.fromkeys((ops.SOFTPLUS, ops.LOGADDEXP, ops.LGAMMA, ops.LOG_RISING), 8)
"""Of an operation on one number, where that is not about 1."""
