"""What makes a declaration faulty, and what it requires of the data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from crossbayes.errors import SpecError
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, Axis, Level, without
from crossbayes.ir.distribution import Discrete, Distribution, Scalar
from crossbayes.ir.domains import Domain, Requirement, is_finite, is_whole
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import ONE, Expr, position, walk
from crossbayes.ir.functions import integers, largest, maximum, minimum, place_before, sin, spread, sum_over
from crossbayes.ir.graph import factors, substitute, terms
from crossbayes.ir.spec import Data, Site
from crossbayes.ir.transforms import constrain
from crossbayes.language.matrices import transposed
from crossbayes.language.plates import Scope

_ASYMMETRY = 1e-10
MAX_PAIRS = 10_000_000
"""Summing out a variable that is reached through an index pairs each of its members with each place in the index."""


@dataclass(frozen=True)
class Checks:
    """Checks the declaration `name` against those before it. What only data can settle joins `requirements`."""

    name: str
    data: Sequence[Data]
    sites: Sequence[Site]
    scope: Scope
    requirements: list[Requirement]

    def site(self, site: Site) -> None:
        distribution = site.distribution
        arguments = distribution.arguments
        distribution.map(self.value)
        for requirement in distribution.requirements(self.name):
            self.require(requirement)
        used = [] if site.event else list(arguments.values())  # a vector's family checks the plates of its own
        if isinstance(distribution, Scalar):
            self._support(site)
            used += [distribution.log_density(site.leaf), *distribution.support]
        for expr in used:
            self.within(expr, site.plates)
            self._sized_by_data(expr)
        self.whole_parameters(distribution)
        for role, argument in arguments.items():
            self._parameter(site, role, argument, distribution.domains[role])

    def term(self, expr: Expr, plates: Axes) -> Expr:
        """A term of the log density."""
        self.within(self.value(expr), plates)
        self.require(Requirement(abs(expr) < math.inf, f"the factor {self.name} must be finite, not {{}}", (expr,)))
        return expr

    def within(self, expr: Expr, plates: Axes) -> None:
        for axis in without(expr.axes, *plates):
            raise SpecError(f"it uses a value for each {axis.name}, but is outside that plate; index it or sum it")

    def whole_parameters(self, distribution: Distribution) -> None:
        for role, value, domain in distribution.parameters:
            if domain.whole and (continuous := self._continuous(value)):
                raise SpecError(f"its {role} must be {domain.description}, but {continuous[0]} is continuous")

    def _sized_by_data(self, expr: Expr) -> None:
        if any(node.op is ops.DERIVED and node.variables for node in walk(expr)):
            raise SpecError("its values are summed between its ends, so those must be numbers or data")

    def value(self, expr: Expr) -> Expr:
        known = {*map(position, self.scope.sizes), *(site.value for site in self.sites)}
        known |= {leaf for item in self.data for leaf in (*item.leaves, *(item.gaps.leaves if item.gaps else ()))}
        for leaf in expr.leaves - known:
            raise SpecError(f"it uses {leaf}, which belongs to another model")
        for node in walk(expr):
            if node.op is ops.TAKE and node.attr in self.scope.sizes:
                self._index(node.args[0], node.args[1], node.attr)
            elif node.op is ops.CHOLESKY:
                self._symmetric(node.args[0], *node.attr)
            elif node.op is ops.SOLVE:
                self.lower_triangular(node.args[0], *node.attr)
        return expr

    def lower_triangular(self, matrix: Expr, rows: Axis, columns: Axis) -> None:
        if matrix.op is not ops.CHOLESKY:
            is_stray = (position(columns) > position(rows)) & (abs(self._at_some_point(matrix)) > 0)
            self.require(Requirement(~is_stray, f"in {self.name}, a Cholesky factor must be 0 above its diagonal", ()))

    def _symmetric(self, matrix: Expr, rows: Axis, columns: Axis) -> None:
        """Otherwise one framework would read its lower half, one would average it, and one would stop."""
        matrix = self._at_some_point(matrix)
        is_unlike = abs(matrix - transposed(matrix, rows, columns)) > _ASYMMETRY * largest(abs(matrix))
        self.require(Requirement(~is_unlike, f"in {self.name}, a matrix to factorise must be symmetric", ()))

    def _at_some_point(self, expr: Expr) -> Expr:
        """With no two parameters alike, so that what holds there is likely to hold everywhere."""
        point = {}
        for number, site in enumerate(self.sites, 1):
            if site.value in expr.variables and isinstance(site.distribution, Scalar):
                free = sin(sum((position(axis) * math.sqrt(2 + i) for i, axis in enumerate(site.plates)), ONE * number))
                value = site.scalar.support[0] if isinstance(site.distribution, Discrete) else constrain(site, free)[0]
                point[site.leaf] = spread(value, site.plates)
        return substitute(expr, point)

    def _prior(self, expr: Expr) -> Scalar | None:
        priors = (site.distribution for site in self.sites if site.value is expr and not site.observed)
        return next((prior for prior in priors if isinstance(prior, Scalar)), None)

    def _continuous(self, expr: Expr) -> list[Expr]:
        return sorted((leaf for leaf in expr.variables if not isinstance(self._prior(leaf), Discrete)), key=repr)

    def _support(self, site: Site) -> None:
        distribution, value = site.scalar, site.leaf
        low, high = distribution.support
        if low.variables or high.variables:  # beyond an end that moves, the density is 0
            holds, ends = is_whole(value) if isinstance(distribution, Discrete) else ONE, ""
            for within_end in (value >= low, value <= high):
                holds &= ONE if within_end.variables else within_end
        else:
            holds, ends = (
                distribution.contains(value),
                ", which ranges from {} to {}" * (is_finite(low) or is_finite(high)),
            )
        message = f"{self.name} = {{}} is impossible under {distribution.label}{ends}"
        self.require(Requirement(holds, message, (value, low, high) if ends else (value,)))

    def _parameter(self, site: Site, role: str, argument: Expr, domain: Domain) -> None:
        """Catch a missing link function, and data that leave no value of the variables possible."""
        must = f"its {role} must be {domain.description}"
        parts = terms(argument)
        for part in parts:
            leaf = part.args[0] if part.op is ops.TAKE else part
            prior = self._prior(leaf)
            if prior is None or sum(leaf in other.variables for other in parts) > 1:
                continue
            low, high = (end.attr if end.op is ops.CONST else math.nan for end in prior.support)
            alone = len(parts) == 1
            if low < domain.floor and (alone or math.isinf(low)):
                raise SpecError(f"{must}, but {argument} can be negative; use a link such as exp or sigmoid")
            if high > domain.ceiling and (alone or math.isinf(high)):
                raise SpecError(f"{must}, but {argument} can exceed 1; use a link such as sigmoid")
        if domain.floor == 0 and argument.variables and argument.variables == set(self._continuous(argument)):
            for factor in factors(argument):
                holds, unless = factor != 0, ""
                if domain.closed and isinstance(site.distribution, Discrete):  # the count is then 0
                    holds, unless = holds | (site.leaf == 0), f" where {self.name} is not 0"
                message = f"the {role} of {self.name} must be positive{unless}, but {factor} is 0"
                self.require(Requirement(holds, message, ()))

    def _index(self, values: Expr, index: Expr, plate: Axis) -> None:
        """Out of range, NumPy would wrap round, JAX would clamp and Stan would stop."""
        if index is place_before(plate):
            return
        if continuous := self._continuous(index):
            raise SpecError(f"an index must be a whole number, but {continuous[0]} is continuous; use where(...)")
        for item in self.data:
            if item.value is index and item.indexes not in (None, self.scope.original(plate)):
                raise SpecError(f"{index} does not index {plate.name}, the plate of {values}")
        size = sum_over(1, plate)
        if index.axes and any(leaf.axes and not self._continuous(leaf) for leaf in values.variables):
            message = (
                f"{self.name} pairs {{}} members of {plate.name} with {{}} indices; the limit is {MAX_PAIRS:,} pairs"
            )
            places = sum_over(1, *index.axes)
            self.require(Requirement(size * places <= MAX_PAIRS, message, (size, places)))
        possible = substitute(index, {leaf: self._every_value(leaf) for leaf in index.variables})
        message = f"in {self.name}, {index} must count along {plate.name} from 0 to {{}}, so it cannot be {{}}"
        self.require(
            Requirement(is_whole(possible) & (possible >= 0) & (possible < size), message, (size - 1, possible))
        )

    def _every_value(self, variable: Expr) -> Expr:
        prior = self._prior(variable)
        assert prior is not None
        low, high = prior.support
        if not is_finite(high):
            raise SpecError(f"{variable} has no upper limit, so it cannot be an index; use between(low, high)")
        values = integers(low, high, Axis(Level.INNER, 1, f"every {variable}"))
        return maximum(minimum(values, high), low) if low.axes or high.axes else values

    def require(self, requirement: Requirement) -> None:
        if not requirement.holds.leaves:
            if message := Evaluator({}).violation(requirement):
                raise SpecError(message)
        elif not requirement.holds.variables:
            self.requirements.append(requirement)
