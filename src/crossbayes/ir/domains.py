"""The sets of values that the parameters of distributions take, and what data must satisfy."""

import math
from collections.abc import Callable
from typing import NamedTuple

from crossbayes.ir import ops
from crossbayes.ir.expr import Expr, Operand, apply, as_expr

ROUNDING = 1e-12
"""How far rounding may carry a probability, such as 0.1 + 0.9 * p, past 0 or 1."""


class Domain(NamedTuple):
    description: str
    contains: Callable[[Expr], Expr]
    """What data must satisfy."""
    floor: float = -math.inf
    ceiling: float = math.inf
    whole: bool = False
    closed: bool = False
    """Whether a value that depends on variables may also be at an end, as the rate of an unoccupied site is."""

    def admits(self, x: Expr) -> Expr:
        """What a value that depends on variables must satisfy. Elsewhere the density is 0."""
        if not self.closed:
            return self.contains(x)
        above = x >= self.floor - ROUNDING
        return above & (x < self.ceiling + ROUNDING)


class Parameter(NamedTuple):
    role: str
    value: Expr
    domain: Domain

    def requirement(self, owner: str) -> "Requirement":
        """That it is in its domain, as a parameter of the variable called `owner`."""
        role = f"the {self.role} of {owner}"
        subject = f"{self.value} ({role})" if self.value.op is ops.INPUT else role
        message = f"{subject} must be {self.domain.description}, not {{}}"
        return Requirement(self.domain.contains(self.value), message, (self.value,))


def is_whole(x: Expr) -> Expr:
    return apply(ops.FLOOR, x) == x


REAL = Domain("a finite number", lambda x: abs(x) < math.inf)
POSITIVE = Domain("a positive number", lambda x: (x > 0) & (x < math.inf), 0)
PROBABILITY = Domain("strictly between 0 and 1", lambda x: (x > 0) & (x < 1), 0, 1, closed=True)
RATE = POSITIVE._replace(closed=True)
WEIGHT = Domain("0 or more", lambda x: x >= 0, 0, closed=True)
LOG_WEIGHT = Domain("a finite number or -inf", lambda x: x < math.inf)
INTEGER = Domain("a whole number", lambda x: is_whole(x) & (abs(x) <= 2**53), whole=True)
COUNT = Domain("a whole number, 0 or more", lambda x: INTEGER.contains(x) & (x >= 0), 0, whole=True)
NATURAL = Domain("a whole number, 1 or more", lambda x: INTEGER.contains(x) & (x >= 1), 0, whole=True)


class Requirement(NamedTuple):
    """Data must make `holds` true. Where it is not, `message` is filled in from `values`."""

    holds: Expr
    message: str
    values: tuple[Expr, ...]


def is_finite(bound: Expr) -> bool:
    return not (bound.op is ops.CONST and math.isinf(bound.attr))


def ordered(owner: str, low: Operand, high: Operand, *, strictly: bool) -> Requirement:
    low, high = as_expr(low), as_expr(high)
    return Requirement(low < high if strictly else low <= high, f"{owner} cannot range from {{}} to {{}}", (low, high))
