"""Distributions over vectors and matrices.

`over` is the plate that the variable lies along, which is not open where it is declared. Open plates repeat it
independently, as they do a scalar. Each family becomes one scalar site, from `coordinates` or from `members`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from crossbayes.errors import SpecError
from crossbayes.ir import functions
from crossbayes.ir.axes import Axes, Axis, union
from crossbayes.ir.distribution import Continuous, Distribution, Scalar
from crossbayes.ir.domains import POSITIVE, REAL, WEIGHT, Domain, Requirement
from crossbayes.ir.expr import Expr, Operand, as_expr, input_leaf, variable_leaf
from crossbayes.ir.functions import spread, sum_over
from crossbayes.ir.spec import Site
from crossbayes.language import members
from crossbayes.language.checks import Checks
from crossbayes.language.coordinates import Coordinates, Gaps, PartialCorrelations, Sticks
from crossbayes.language.matrices import square_axes
from crossbayes.language.plates import Plate

SIMPLEX_ROUNDING = 1e-6
"""How far from 1 observed shares may add up."""


class Declaration(NamedTuple):
    """The line of a model that declares a variable."""

    name: str
    plates: Axes
    """Those that are open."""
    observed: bool
    origin: str
    checks: Checks


@dataclass(frozen=True, eq=False, kw_only=True)
class Multivariate(Distribution, ABC):
    over: Plate
    is_square: ClassVar[bool] = False

    def site(self, line: Declaration) -> Site:
        family = type(self).__name__
        if not isinstance(self.over, Plate):
            raise SpecError(f"over must be a plate, as m.plate(...) returns, not {self.over!r}")
        if self.over.scope is not line.checks.scope:
            raise SpecError(f"the plate {self.over.axis.name} belongs to another model")
        for axis in (self.over.axis, *([self.over.twin.axis] if self.is_square else [])):
            if axis in line.plates:
                raise SpecError(f"{family} gives a value for each {axis.name}, so declare it outside that plate")
        return self._site(line)

    @abstractmethod
    def _site(self, line: Declaration) -> Site: ...

    def _from_last(self, line: Declaration) -> int:
        axes = union(line.plates, [self.over.axis])
        return axes.index(self.over.axis) - len(axes)

    def _check(self, line: Declaration, value: Expr, *along: Axis) -> None:
        line.checks.within(value, (*line.plates, *along))

    def _as_it_is(self, line: Declaration, distribution: Scalar) -> Site:
        """The site of a variable that needs no coordinates."""
        plates = union(line.plates, [self.over.axis])
        leaf = distribution.declare(line.name, plates, observed=line.observed)
        return Site(line.name, distribution, leaf, plates, line.observed, line.origin, event=(self.over.axis,))

    def _through(self, line: Declaration, coordinates: Coordinates, along: Axis) -> Site:
        """The site of a latent variable's coordinates, which lie along that plate."""
        if line.observed:
            raise SpecError(f"{type(self).__name__} is a prior, and cannot be observed")
        free = variable_leaf(self.over.scope.unused_name(f"{line.name}_free"), (*line.plates, along))
        return coordinates.site(line.name, type(self).__name__, free, line.origin, (along,))


@dataclass(frozen=True, eq=False, kw_only=True)
class Dirichlet(Multivariate):
    """Positive shares that add up to 1. `concentration` is one number for all of them, or one for each."""

    concentration: Operand
    domains: ClassVar[dict[str, Domain]] = {"concentration": POSITIVE}

    def _site(self, line: Declaration) -> Site:
        axis, concentration = self.over.axis, as_expr(self.concentration)
        self._check(line, concentration, axis)
        if not line.observed:
            sticks = self.over.scope.derive(axis, "sticks")
            return self._through(line, Sticks(concentration, _categories=axis, _sticks=sticks), sticks)
        site = self._as_it_is(
            line, members.Dirichlet(concentration, _categories=axis, _from_last=self._from_last(line))
        )
        whole = sum_over(site.leaf, axis)
        message = f"the shares of {line.name} must add up to 1, not {{}}; divide them by their total"
        line.checks.require(Requirement(abs(whole - 1) <= SIMPLEX_ROUNDING, message, (whole,)))
        return site


@dataclass(frozen=True, eq=False)
class Ordered(Multivariate):
    """An increasing vector, with the product density of a continuous distribution wherever it is in order.

    That is not normalised again, as with Stan's `ordered`. The distribution's parameters may vary along the plate, and
    its support gives the ends.
    """

    distribution: Scalar

    def _site(self, line: Declaration) -> Site:
        axis, plates = self.over.axis, union(line.plates, [self.over.axis])
        if not isinstance(self.distribution, Continuous):
            raise SpecError("write Ordered(distribution, over=plate), with a continuous distribution of single numbers")
        base = self.distribution.placed(plates)
        if any(axis in end.axes for end in base.support):
            raise SpecError(f"the ends of an ordered vector cannot vary along {axis.name}")
        line.checks.site(
            Site(line.name, base, base.declare(line.name, plates, observed=False), plates, False, line.origin)
        )
        return self._through(line, Gaps(base, _along=axis, _from_last=self._from_last(line)), axis)


@dataclass(frozen=True, eq=False, kw_only=True)
class MultivariateNormal(Multivariate):
    """Give the `covariance`, or its lower `cholesky` factor. Either lies along `over` and its twin."""

    loc: Operand
    covariance: Expr | None = None
    cholesky: Expr | None = None
    domains: ClassVar[dict[str, Domain]] = {"loc": REAL}
    is_square: ClassVar[bool] = True

    def _site(self, line: Declaration) -> Site:
        matrix = self.cholesky if self.covariance is None else self.covariance
        if matrix is None or not (self.covariance is None or self.cholesky is None):
            raise SpecError("give MultivariateNormal either covariance=... or cholesky=...")
        rows, columns = square_axes("MultivariateNormal", matrix, self.over)
        self._check(line, as_expr(self.loc), rows)
        self._check(line, matrix, rows, columns)
        factor = matrix if self.covariance is None else functions.cholesky(matrix, rows, columns)
        line.checks.lower_triangular(factor, rows, columns)
        normal = members.MultivariateNormal(
            as_expr(self.loc), factor, _rows=rows, _columns=columns, _from_last=self._from_last(line)
        )
        return self._as_it_is(line, normal)


@dataclass(frozen=True, eq=False, kw_only=True)
class LKJ(Multivariate):
    """A correlation matrix, along `over` and its twin, with density in proportion to det ** (concentration - 1)."""

    concentration: Operand
    domains: ClassVar[dict[str, Domain]] = {"concentration": POSITIVE}
    is_square: ClassVar[bool] = True
    is_factor: ClassVar[bool] = False

    def _site(self, line: Declaration) -> Site:
        self._check(line, as_expr(self.concentration))
        rows, columns = self.over.axis, self.over.twin.axis
        pairs = self.over.scope.derive(rows, "pairs")
        coordinates = PartialCorrelations(
            self.concentration, _rows=rows, _columns=columns, _pairs=pairs, _is_factor=self.is_factor
        )
        return self._through(line, coordinates, pairs)


@dataclass(frozen=True, eq=False, kw_only=True)
class LKJCholesky(LKJ):
    """The lower Cholesky factor of an `LKJ` matrix."""

    is_factor: ClassVar[bool] = True


@dataclass(frozen=True, eq=False, kw_only=True)
class Multinomial(Multivariate):
    """Observed counts along `over`. `probs` is normalised. `n` is their total, which only simulating needs."""

    probs: Operand
    n: Expr | float | None = None
    domains: ClassVar[dict[str, Domain]] = {"probs": WEIGHT}

    def _site(self, line: Declaration) -> Site:
        if not line.observed:
            raise SpecError("Multinomial can only be observed")
        axis = self.over.axis
        whole = sum_over(input_leaf(line.name, (*line.plates, axis)), axis)
        n = whole if self.n is None else as_expr(self.n)
        self._check(line, as_expr(self.probs), axis)
        self._check(line, n)
        if n.variables:
            raise SpecError("the n of a Multinomial is the total of its counts, so it must be a number or data")
        line.checks.require(Requirement(whole == n, f"{line.name} adds up to {{}}, but its n is {{}}", (whole, n)))
        probs = spread(as_expr(self.probs), [axis])
        return self._as_it_is(line, members.Multinomial(probs, n, _categories=axis, _from_last=self._from_last(line)))
