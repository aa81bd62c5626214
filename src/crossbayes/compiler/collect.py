"""The pass that gathers like terms, and pushes sums onto the data.

    before                                      after
    sum over i of y[i] * log(r) - r             total(y) * log(r) - n * r

An atom is then worked out once, however many observations share it: the sums that remain in the coefficients are
sufficient statistics. Where the atom itself varies along the sum, the rules at the end of this file shorten it.
"""

from dataclasses import replace

from crossbayes.compiler.linear_form import LinearForm, Term, expand, is_square, sum_coefficient
from crossbayes.compiler.share import worth_sharing
from crossbayes.compiler.totals import with_cheaper_total
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, Axis, Level, union, without
from crossbayes.ir.distribution import Factor
from crossbayes.ir.domains import COUNT
from crossbayes.ir.expr import ONE, ZERO, Expr, walk
from crossbayes.ir.functions import axis_over, integers, largest, log, named, reduce, scatter, spread, sum_over, where
from crossbayes.ir.marginal import Marginal
from crossbayes.ir.rows import Rows
from crossbayes.ir.spec import Holds, Spec

_SHORT_PRODUCT = 64
_FEW_PREDICTORS = 8


def collect(spec: Spec, holds: Holds) -> Spec:
    collector = _Collector(spec, holds)

    def simplify(old: Marginal) -> Marginal:
        if old.linear:
            return old
        new = replace(old, logits=named(f"{old.name}_logits", collector.simplified(old.logits)))
        return with_cheaper_total(new, collector.simplified, holds)

    spec = spec.with_better_sums(simplify)

    # Terms in a plate's own parameters stay apart by member, which lets quadrature treat them one at a time.
    forms: dict[Axes, LinearForm] = {}
    for factor in spec.factors:
        for term in expand(Term(factor.log_density, ONE, factor.plates), holds):
            own = factor.plates if _has_locals(term.atom) else ()
            kept = tuple(axis for axis in term.summed if axis in term.atom.axes and axis in own)
            collector.add(forms.setdefault(kept, LinearForm()), term._replace(summed=without(term.summed, *kept)))
    factors = (Factor("log_density", form.total(), plates) for plates, form in forms.items())
    return replace(spec, factors=tuple(factors))


class _Collector:
    def __init__(self, spec: Spec, holds: Holds) -> None:
        self._plates, self._holds = spec.plates, holds

    def simplified(self, expr: Expr) -> Expr:
        form = LinearForm()
        for term in expand(Term(expr), self._holds):
            self.add(form, term)
        return form.total()

    def add(self, form: LinearForm, term: Term) -> None:
        """Add one term, with as much of its sum as possible done on the coefficient."""
        pending = [term]
        while pending:
            term = self._share_rows(self._shorten_squares(sum_coefficient(pending.pop())))
            if (by_row := _sum_by_row(term)) is not None:
                pending += [*expand(by_row, self._holds)][::-1]
            else:
                form.add(self._count_steps(term))

    def _is_long(self, axis: Axis) -> bool:
        return axis in self._plates and worth_sharing(axis, self._holds)

    def _shorten_squares(self, term: Term) -> Term:
        """sum over i of (y[i] - a - b * x[i]) ** 2 is one square for each predictor, however long the plate."""
        if not is_square(term.atom) or len(term.summed) != 1 or (plate := term.summed[0]) in term.coefficient.axes:
            return term
        residual, scale = term.atom.args[0], ONE
        if residual.op is ops.DIV and plate not in residual.args[1].axes:
            residual, scale = residual.args
        columns = sorted(expand(Term(residual), self._holds), key=lambda column: column.atom is ONE)
        if len(columns) > _FEW_PREDICTORS or any(column.summed or plate in column.atom.axes for column in columns):
            return term
        return Term(_orthogonalised(columns, plate) / scale**2, term.coefficient) if self._is_long(plate) else term

    def _share_rows(self, term: Term) -> Term:
        """f(a, x[i]) is f(a, distinct x)[row[i]], which `_sum_by_row` then takes up."""
        atom = term.atom
        if len(term.summed) != 1 or atom.axes != term.summed or atom.op is ops.TAKE or _has_locals(atom):
            return term
        rows = Rows.find(atom.axes[0], [atom]) if self._is_long(atom.axes[0]) else None
        return term._replace(atom=rows.expand(rows.shrink(atom))) if rows else term

    def _count_steps(self, term: Term) -> Term:
        """sum over i of log_rising(a, n[i]) is the sum over j of log(a + j), times how many n exceed j."""
        if term.atom.op is not ops.LOG_RISING:
            return term
        base, length = term.atom.args
        if length.variables or len(length.axes) != 1 or length.axes[0] not in without(term.summed, *base.axes):
            return term
        if not self._holds(COUNT.contains(length) & (length <= _SHORT_PRODUCT) & (largest(length) >= 1)):
            return term
        axis = axis_over(Level.INNER, 2, "step", length)
        steps = named("steps", integers(ZERO, largest(length) - 1, axis))
        exceeding = named("exceeding", reduce(ops.SUM, length.axes[0], term.coefficient * (length > steps)))
        return Term(log(base + steps), exceeding, union(without(term.summed, *length.axes), [axis]))


def _sum_by_row(term: Term) -> Term | None:
    """sum over i of y[i] * f[row[i]] is the sum over rows of f, times the total of y in that row."""
    atom = term.atom
    if atom.op is not ops.TAKE or not atom.args[1].axes == term.summed == atom.axes or _has_locals(atom):
        return None
    values, index = atom.args
    each_row = next((node for node in walk(values) if node.axes == (atom.attr,) and node.op is ops.DERIVED), None)
    if each_row is None or index.variables:
        return None
    return Term(values, scatter(spread(term.coefficient, term.summed), index, each_row), (atom.attr,))


def _orthogonalised(columns: list[Term], plate: Axis) -> Expr:
    """The sum over the plate of the square of the terms' total, by Gram-Schmidt. Expanding the square would cancel."""
    squares = ZERO
    while columns:
        (combined, pivot, _), *rest = columns
        length, columns = sum_over(pivot * pivot, plate), []
        for atom, column, _ in rest:
            overlap = sum_over(pivot * column, plate) / where(length > 0, length, 1)
            combined += overlap * atom
            columns.append(Term(atom, column - overlap * pivot))
        squares += length if combined is ONE else length * combined**2
    return squares


def _has_locals(atom: Expr) -> bool:
    return any(variable.axes for variable in atom.variables)
