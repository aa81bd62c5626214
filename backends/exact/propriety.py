"""Refusing a posterior that a flat prior leaves improper.

Quadrature fails to converge on most of these. But where the likelihood levels off far below its peak, as one with a
lapse rate does, the peak alone would pass for the whole. So each flat prior is followed out towards infinity.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

import numpy as np

from crossbayes.backends.exact.layout import Block, placed
from crossbayes.errors import FitError, ImproperError
from crossbayes.inference.problem import Problem
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ZERO, Expr, variable_leaf
from crossbayes.ir.functions import spread, sum_over
from crossbayes.ir.spec import Site
from crossbayes.ir.transforms import constrain

_FAR = (1e20, 1e30)
_LEAST_FALL = 0.01
"""In the log of the mass per order of magnitude, from one far point to the other. A tail of 1 / x has none."""
_LOST_TO_ROUNDING = 1e11
_OTHERS_AT = (0.1, -2.3, 2.7)
"""The free values tried for the other parameters. A tail that is level on any open set of them has infinite mass."""


@contextmanager
def requiring_propriety(problem: Problem, blocks: tuple[Block, ...]) -> Iterator[None]:
    """Refuses a level tail at once, and names the flat priors if the quadrature inside fails."""
    flat = [site for site in problem.spec.parameters if not site.scalar.is_proper]
    for site in flat:
        if _has_level_tail(problem, blocks, site):
            raise ImproperError(
                f"{site.origin}: the posterior is improper, since {site.shown_name} has a flat prior and the "
                "likelihood does not rule out ever larger values; give it a proper prior"
            )
    try:
        yield
    except FitError as error:
        if not flat:
            raise
        names = ", ".join(site.shown_name for site in flat)
        raise type(error)(f"{error}. First check that the flat prior of {names} leaves a proper posterior") from None


def _has_level_tail(problem: Problem, blocks: tuple[Block, ...], site: Site) -> bool:
    distance, others = variable_leaf("a distance"), variable_leaf("the others")
    values = {each.leaf: constrain(each, others)[0] for block in blocks for each in block.sites}
    low, high = site.scalar.support
    for sign, other_end, end in ((1, low, high), (-1, high, low)):
        if is_finite(end):
            continue
        # With a bound that depends on variables, the site is the log of the distance, and has its Jacobian.
        far = sign * distance + (other_end if is_finite(other_end) else 0)
        moved = {leaf: spread(value, leaf.axes) for leaf, value in (values | {site.leaf: far}).items()}
        density = placed(_density_of(site, blocks), moved)
        for fit, at in product(problem.fits, _OTHERS_AT):
            near, farther = (
                fit.given({distance: np.array(x), others: np.array(at)})(density) + math.log(x) for x in _FAR
            )
            with np.errstate(invalid="ignore"):
                if ((near - farther < _LEAST_FALL) & (abs(near) < _LOST_TO_ROUNDING)).any():
                    return True
    return False


def _density_of(site: Site, blocks: tuple[Block, ...]) -> Expr:
    """The terms in a parameter: for one in a plate, those of each member."""
    if site.plates:
        return next(block.log_density for block in blocks if block.plate in site.plates)
    return sum((sum_over(block.log_density, *filter(None, [block.plate])) for block in blocks), ZERO)
