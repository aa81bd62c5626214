"""The pass that gathers like terms, and pushes sums onto the data.

The log density becomes a sum of atoms, which depend on parameters, each times a coefficient, which does not.
An atom is then worked out once, however many observations share it: the sums that remain in the coefficients
are sufficient statistics.
"""

from dataclasses import replace

from crossbayes.compiler.facts import Holds, largest
from crossbayes.compiler.graph import rebuild, rewrite, walk
from crossbayes.compiler.marginal import Marginal, improve
from crossbayes.compiler.rows import Rows
from crossbayes.compiler.share import worth_sharing
from crossbayes.compiler.totals import with_cheaper_total
from crossbayes.language.distribution import COUNT
from crossbayes.language.expr import (
    ONE,
    ZERO,
    Axes,
    Axis,
    Expr,
    Level,
    as_expr,
    axis_over,
    named,
    reduce,
    scatter,
    spread,
    union,
    without,
)
from crossbayes.language.functions import integers, log, sum_over, where
from crossbayes.language.spec import Factor, Spec

_SHORT_PRODUCT = 64
_FEW_PREDICTORS = 8
_TWO = as_expr(2)

_Terms = dict[tuple[Expr, Axes], Expr]
"""The coefficient of each atom, and the axes that their product is still to be summed over."""


def collect(spec: Spec, holds: Holds) -> Spec:
    collector = _Collector(spec, holds)

    def simplify(old: Marginal) -> Marginal:
        if old.linear:
            return old
        new = replace(old, logits=named(f"{old.name}_logits", collector.simplified(old.logits)))
        return with_cheaper_total(new, collector.simplified, holds)

    spec = improve(spec, simplify)

    # Terms in a plate's own parameters stay apart by member, which lets quadrature treat them one at a time.
    by_plates: dict[Axes, _Terms] = {}
    for factor in spec.factors:
        for (atom, axes), coefficient in collector.expand(factor.log_density, ONE, factor.plates).items():
            kept = tuple(axis for axis in axes if axis in atom.axes and axis in factor.plates and _has_locals(atom))
            collector.add(by_plates.setdefault(kept, {}), atom, coefficient, without(axes, *kept))
    factors = tuple(
        Factor("_".join(["log_density", *(axis.name for axis in plates)]), _assemble(found), plates)
        for plates, found in by_plates.items()
    )
    return replace(spec, factors=factors)


def _has_locals(atom: Expr) -> bool:
    return any(variable.axes for variable in atom.variables)


class _Collector:
    def __init__(self, spec: Spec, holds: Holds) -> None:
        self._plates, self._holds = spec.plates, holds

    def simplified(self, expr: Expr) -> Expr:
        found: _Terms = {}
        for (atom, axes), coefficient in self.expand(expr, ONE, ()).items():
            self.add(found, atom, coefficient, axes)
        return _assemble(found)

    def expand(self, root: Expr, scale: Expr, summed: Axes) -> _Terms:
        """The terms of the sum of `scale * root` over the axes `summed`."""
        found: _Terms = {}

        def visit(expr: Expr, coefficient: Expr, axes: Axes) -> None:
            first, last = (expr.args[0], expr.args[-1]) if expr.args else (expr, expr)
            if not expr.variables:
                _accumulate(found, ONE, axes, coefficient * expr)
            elif expr.op in ("add", "sub", "neg"):
                if expr.op != "neg":
                    visit(first, coefficient, axes)
                visit(last, coefficient if expr.op == "add" else -coefficient, axes)
            elif expr.op == "mul" and not first.variables:
                visit(last, coefficient * first, axes)
            elif expr.op in ("mul", "div") and not last.variables:
                visit(first, rebuild(expr, (coefficient, last)), axes)
            elif expr.op == "sum" and expr.attr not in union(axes, coefficient.axes, root.axes):
                visit(first, coefficient, union(axes, [expr.attr]))
            elif _is_square(expr) and first.op == "div" and not (first.args[1].variables or first.args[1].axes):
                visit(first.args[0] ** 2, coefficient / first.args[1] ** 2, axes)
            elif _is_switch(expr) and self._is_baseline(expr, axes):
                visit(last, coefficient, axes)
                _accumulate(found, expr.args[1] - last, axes, where(first, coefficient, 0))
            elif _is_switch(expr):
                visit(expr.args[1], where(first, coefficient, 0), axes)
                visit(last, where(first, 0, coefficient), axes)
            else:
                _accumulate(found, expr, axes, coefficient)

        visit(rewrite(root, _through_switch), scale, summed)
        return found

    def add(self, found: _Terms, atom: Expr, coefficient: Expr, axes: Axes) -> None:
        """Add one term, with as much of its sum as possible done on the coefficient."""
        outside = without(axes, *atom.axes)
        coefficient, axes = sum_over(coefficient, *outside), without(axes, *outside)
        if len(axes) == 1 and axes[0] not in coefficient.axes and (short := self._as_squares(atom, *axes)) is not None:
            atom, axes = short, ()
        if len(axes) == 1 and atom.op != "take" and not _has_locals(atom):
            atom = self._shared(atom, *axes)
        if atom.op == "take" and atom.args[1].axes == axes == atom.axes and not _has_locals(atom):
            (values, index), like = atom.args, _listing(atom.args[0], atom.attr)
            if like is not None and not index.variables:
                coefficient = scatter(spread(coefficient, axes), index, like)
                for (inner, inner_axes), scale in self.expand(values, coefficient, (atom.attr,)).items():
                    self.add(found, inner, scale, inner_axes)
                return
        if (counted := self._as_product(atom, coefficient, axes)) is not None:
            atom, coefficient, axes = counted
        _accumulate(found, atom, axes, coefficient)

    def _is_baseline(self, switch: Expr, axes: Axes) -> bool:
        """A sum of choices between a and b can start from b everywhere, if b is always chosen: else it might cancel."""
        condition, *options = switch.args
        if not all(option.variables and not option.axes for option in options) or not set(axes) & set(condition.axes):
            return False
        return self._holds(sum_over(condition == 0, *(axis for axis in axes if axis in condition.axes)) >= 1)

    def _shared(self, atom: Expr, plate: Axis) -> Expr:
        if plate not in self._plates or atom.axes != (plate,) or not worth_sharing(plate, self._holds):
            return atom
        rows = Rows.find(plate, [atom])
        return rows.expand(rows.shrink(atom)) if rows else atom

    def _as_squares(self, atom: Expr, plate: Axis) -> Expr | None:
        """The residuals of a linear model, squared and summed over a plate, are one square for each predictor."""
        if not _is_square(atom) or plate not in self._plates:
            return None
        residual, scale = atom.args[0], ONE
        if residual.op == "div" and plate not in residual.args[1].axes:
            residual, scale = residual.args
        linear = self.expand(residual, ONE, ())
        if len(linear) > _FEW_PREDICTORS or any(axes or plate in part.axes for part, axes in linear):
            return None
        if not worth_sharing(plate, self._holds):
            return None
        columns = sorted(((part, column) for (part, _), column in linear.items()), key=lambda pair: pair[0] is ONE)
        return _orthogonalised(columns, plate) / scale**2

    def _as_product(self, atom: Expr, coefficient: Expr, axes: Axes) -> tuple[Expr, Expr, Axes] | None:
        """Short rising factorials of one base enter only through how many of their lengths exceed each j."""
        if atom.op != "log_rising":
            return None
        base, length = atom.args
        if length.variables or len(length.axes) != 1 or length.axes[0] not in without(axes, *base.axes):
            return None
        if not self._holds(COUNT.contains(length) & (length <= _SHORT_PRODUCT) & (largest(length) >= 1)):
            return None
        axis = axis_over(Level.INNER, 2, "step", length)
        steps = named("steps", integers(ZERO, largest(length) - 1, axis))
        exceeding = reduce("sum", length.axes[0], coefficient * (length > steps))
        return log(base + steps), named("exceeding", exceeding), union(without(axes, *length.axes), [axis])


def _orthogonalised(columns: list[tuple[Expr, Expr]], plate: Axis) -> Expr:
    """The sum over the plate of (the sum of part * column) ** 2, by Gram-Schmidt. Expanding the square would cancel."""
    squares = ZERO
    while columns:
        (combined, pivot), *rest = columns
        length, columns = sum_over(pivot * pivot, plate), []
        for part, column in rest:
            overlap = sum_over(pivot * column, plate) / where(length > 0, length, 1)
            combined += overlap * part
            columns.append((part, column - overlap * pivot))
        squares += length if combined is ONE else length * combined**2
    return squares


def _is_square(expr: Expr) -> bool:
    return expr.op == "pow" and expr.args[1] is _TWO


def _is_switch(expr: Expr) -> bool:
    """A choice that the data make between single numbers."""
    return (
        expr.op == "where"
        and not expr.args[0].variables
        and not any(arg.axes for arg in expr.args[1:] if not _is_switch(arg))
    )


def _through_switch(expr: Expr) -> Expr:
    """Take the log of each alternative once, rather than of the choice at every place."""
    if expr.op == "log" and expr.variables and _is_switch(expr.args[0]):
        condition, *alternatives = expr.args[0].args
        if all(option.variables for option in alternatives):
            return where(condition, *(_through_switch(log(option)) for option in alternatives))
    return expr


def _listing(expr: Expr, axis: Axis) -> Expr | None:
    """Some data along `axis` alone, which give its length."""
    for node in walk(expr):
        if node.axes == (axis,) and node.op == "derived":
            return node
    return None


def _accumulate(found: _Terms, atom: Expr, axes: Axes, coefficient: Expr) -> None:
    if (atom, axes) in found:
        coefficient = found[atom, axes] + coefficient
    found[atom, axes] = coefficient


def _assemble(found: _Terms) -> Expr:
    parts = []
    for (atom, axes), coefficient in found.items():
        shared = [axis for axis in axes if axis in coefficient.axes]
        summed = sum_over(atom, *without(axes, *shared))
        if shared:
            parts.append(sum_over(reduce("dot", shared[-1], coefficient, summed), *shared[:-1]))
        elif coefficient.op == "const" and coefficient.attr == -1:
            parts.append(-summed)
        else:
            parts.append(coefficient * summed)
    return sum(sorted(parts, key=lambda part: len(part.axes)), ZERO)  # the small ones first, while adding is cheap
