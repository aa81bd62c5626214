"""A sum as atoms, which depend on variables, each times a coefficient, which does not.

    sum over i of y[i] * (a + x[i] * b) - 2 * exp(a)

has the atoms a, b and exp(a), with the coefficients y, y * x and -2, each still to be summed over i.
"""

from collections.abc import Iterable, Iterator
from math import prod
from typing import NamedTuple

from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, union, without
from crossbayes.ir.expr import ONE, ZERO, Expr, as_expr, walk
from crossbayes.ir.functions import log, reduce, sum_over, where
from crossbayes.ir.graph import factors, rewrite
from crossbayes.ir.spec import Holds

_TWO = as_expr(2)
_MOST_ALTERNATIVES = 32


class Term(NamedTuple):
    """The sum of `coefficient * atom` over the axes `summed`."""

    atom: Expr
    coefficient: Expr = ONE
    summed: Axes = ()


class LinearForm:
    """Terms with the same atom and axes are merged as they are added."""

    def __init__(self, terms: Iterable[Term] = ()) -> None:
        self._coefficients: dict[tuple[Expr, Axes], Expr] = {}
        for term in terms:
            self.add(term)

    def add(self, term: Term) -> None:
        key = term.atom, term.summed
        self._coefficients[key] = self._coefficients.get(key, ZERO) + term.coefficient

    def __iter__(self) -> Iterator[Term]:
        return (Term(atom, coefficient, summed) for (atom, summed), coefficient in self._coefficients.items())

    def total(self) -> Expr:
        parts = []
        for atom, coefficient, axes in self:
            shared = [axis for axis in axes if axis in coefficient.axes]
            summed = sum_over(atom, *without(axes, *shared))
            if shared:
                parts.append(sum_over(reduce(ops.DOT, shared[-1], coefficient, summed), *shared[:-1]))
            else:
                parts.append(-summed if coefficient is -ONE else coefficient * summed)
        return sum(sorted(parts, key=lambda part: len(part.axes)), ZERO)  # the small ones first, while adding is cheap


def expand(whole: Term, holds: Holds) -> LinearForm:
    """Take a term apart, through sums and through products with data, until its atoms go no further."""
    form, pending = LinearForm(), [whole._replace(atom=rewrite(whole.atom, _log_of_each_alternative))]
    visits = dict[Expr, int]()
    while pending:
        term = pending.pop()
        # A recurrence such as v + x * (r - v) reaches each v by twice as many paths as the next.
        visits[term.atom] = visits.get(term.atom, 0) + 1
        if not term.atom.variables:
            form.add(Term(ONE, term.coefficient * term.atom, term.summed))
        elif visits[term.atom] <= _MOST_ALTERNATIVES and (parts := _parts(term, whole.atom.axes, holds)):
            pending += parts[::-1]
        else:
            form.add(term)
    return form


def as_term(node: Expr) -> Term:
    """Sums, and sums of products with data, as one."""
    term = Term(node)
    while node.variables and node.op in (ops.SUM, ops.DOT) and node.attr not in term.coefficient.axes:
        *weights, inner = sorted(node.args, key=lambda arg: bool(arg.variables))
        if any(weight.variables for weight in weights):
            break
        term = Term(inner, term.coefficient * (weights[0] if weights else ONE), union(term.summed, [node.attr]))
        node = inner
    return term


def sum_coefficient(term: Term) -> Term:
    """sum over i of y[i] * a is total(y) * a."""
    outside = without(term.summed, *term.atom.axes)
    return Term(term.atom, sum_over(term.coefficient, *outside), without(term.summed, *outside))


def gathered(whole: Term, holds: Holds) -> LinearForm:
    """`expand`, with all the data of a product in its coefficient, and as much of each sum as can be done there."""
    form = LinearForm()
    for atom, coefficient, summed in expand(whole, holds):
        data = [part for part in factors(atom) if not part.variables]
        if atom is not ONE and any(part.axes for part in data):
            atom = prod((part for part in factors(atom) if part.variables), start=ONE)
            coefficient = prod(data, start=coefficient)
        form.add(sum_coefficient(Term(atom, coefficient, summed)))
    return form


def _parts(term: Term, outer: Axes, holds: Holds) -> list[Term]:
    """Terms that add up to this one, or none if its atom is whole."""
    atom, coefficient, summed = term
    match atom.op, atom.args:
        case ops.ADD, (left, right):
            return [Term(left, coefficient, summed), Term(right, coefficient, summed)]
        case ops.SUB, (left, right):
            return [Term(left, coefficient, summed), Term(right, -coefficient, summed)]
        case ops.NEG, (inner,):
            return [Term(inner, -coefficient, summed)]
        case ops.MUL, (data, inner) if not data.variables:
            return [Term(inner, coefficient * data, summed)]
        case ops.MUL | ops.DIV, (inner, data) if not data.variables:
            return [Term(inner, atom.with_args([coefficient, data]), summed)]
        case ops.SUM, (inner,) if atom.attr not in union(summed, coefficient.axes, outer):
            return [Term(inner, coefficient, union(summed, [atom.attr]))]
        case ops.POW, (base, _) if is_square(atom) and base.op is ops.DIV and not _varies(base.args[1]):
            return [Term(base.args[0] ** 2, coefficient / base.args[1] ** 2, summed)]
        case ops.WHERE, (condition, if_true, if_false) if _is_switch(atom):
            chosen = where(condition, coefficient, 0)
            if _has_baseline(atom, summed, holds):
                return [Term(if_false, coefficient, summed), Term(_whole(if_true - if_false), chosen, summed)]
            # Data may be infinite where they are not chosen, and a coefficient of 0 would not hide that.
            first = if_true if if_true.variables else where(condition, if_true, 0)
            second = if_false if if_false.variables else where(condition, 0, if_false)
            return [Term(first, chosen, summed), Term(second, where(condition, 0, coefficient), summed)]
    return []


def line(expr: Expr, x: Expr) -> tuple[Expr, Expr] | None:
    """The intercept and the slope, if each member of the expression is linear in that member of x."""
    lines = {x: (ZERO, ONE)}
    for node in walk(expr, descend=lambda node: x in node.variables):
        if x not in node.variables:
            lines[node] = node, ZERO
        elif node is not x:
            (a, b), (c, d) = lines[node.args[node.op is ops.WHERE]], lines[node.args[-1]]
            if node.op is ops.WHERE and x not in node.args[0].variables:
                lines[node] = where(node.args[0], a, c), where(node.args[0], b, d)
            elif node.op in (ops.ADD, ops.SUB):
                lines[node] = node.with_args([a, c]), node.with_args([b, d])
            elif node.op is ops.NEG:
                lines[node] = -a, -b
            elif node.op is ops.MUL and (b is ZERO or d is ZERO):
                lines[node] = times(a, c), times(a, d) + times(b, c)
            elif node.op is ops.DIV and d is ZERO:
                lines[node] = times(a, 1 / c), b / c
            else:
                return None
    return lines[expr]


def times(a: Expr, b: Expr) -> Expr:
    """The product, with no term for a factor of 0."""
    return ZERO if a is ZERO or b is ZERO else a * b


def is_square(expr: Expr) -> bool:
    return expr.op is ops.POW and expr.args[1] is _TWO


def _varies(expr: Expr) -> bool:
    return bool(expr.variables or expr.axes)


def _whole(expr: Expr) -> Expr:
    """The same value, as an atom that is not taken apart."""
    return expr.apply(ops.NAMED, expr, attr="difference")


def _is_switch(expr: Expr) -> bool:
    """A choice that the data make among a few single numbers."""
    pending, count = [expr], 0
    while pending and count <= _MOST_ALTERNATIVES:
        part, count = pending.pop(), count + 1
        if part.op is ops.WHERE and not part.args[0].variables:
            pending += part.args[1:]
        elif part is expr or part.axes:
            return False
    return not pending


def _has_baseline(switch: Expr, summed: Axes, holds: Holds) -> bool:
    """A sum of choices between a and b can start from b everywhere, if b is always chosen: else it might cancel."""
    condition, *options = switch.args
    along = [axis for axis in summed if axis in condition.axes]
    if not along or not all(option.variables and not option.axes for option in options):
        return False
    return holds(sum_over(condition == 0, *along) >= 1)


def _log_of_each_alternative(expr: Expr) -> Expr:
    """Take the log of each alternative once, rather than of the choice at every place."""
    if expr.op is ops.LOG and expr.variables and _is_switch(expr.args[0]):
        condition, *alternatives = expr.args[0].args
        if all(option.variables for option in alternatives):
            return where(condition, *(_log_of_each_alternative(log(option)) for option in alternatives))
    return expr
