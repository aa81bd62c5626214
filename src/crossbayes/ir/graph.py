"""Rewriting and taking apart expressions."""

from collections.abc import Callable, Generator, Mapping
from functools import lru_cache
from itertools import combinations
from math import prod
from typing import Any, TypeAlias, TypeVar

from crossbayes.ir import ops
from crossbayes.ir.axes import Axis, union
from crossbayes.ir.expr import ONE, ZERO, Expr, walk
from crossbayes.ir.functions import reduce

Result = TypeVar("Result")
Recursion: TypeAlias = Generator[Any, Any, Result]
"""A recursive function that yields each of its calls, and is sent the result. `unwind` runs it."""


def unwind(call: Recursion[Result]) -> Result:
    """Run a recursion on a stack of its own, since expressions can be deeper than Python's."""
    stack: list[Recursion[Any]] = [call]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return result  # type: ignore[no-any-return]


def rewrite(root: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Apply `rule` to every node, from the leaves up."""
    done: dict[Expr, Expr] = {}
    for expr in walk(root):
        done[expr] = rule(expr.with_args(done[arg] for arg in expr.args))
    return done[root]


def substitute(root: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    return _substitute(root, frozenset(replacements.items())) if replacements else root


@lru_cache(maxsize=4096)
def _substitute(root: Expr, replacements: frozenset[tuple[Expr, Expr]]) -> Expr:
    done = dict(replacements)
    for expr in walk(root, descend=lambda expr: expr not in done):
        if expr not in done:
            done[expr] = expr.with_args(done[arg] for arg in expr.args)
    return done[root]


def combines_members(expr: Expr, variable: Expr) -> bool:
    """Whether `expr` sums over or indexes the members of a variable, rather than taking each alone."""
    return any(
        set(node.mixes) & set(variable.axes) and variable in (node.args[0] if node.op is ops.TAKE else node).variables
        for node in walk(expr)
    )


def terms(expr: Expr) -> list[Expr]:
    """Expressions that add up to `expr`."""
    found, pending = [], [(expr, False)]
    while pending:
        part, negated = pending.pop()
        if part.op in (ops.ADD, ops.SUB, ops.NEG):
            pending.append((part.args[-1], negated != (part.op is not ops.ADD)))
            pending += [(part.args[0], negated)] * (part.op is not ops.NEG)
        else:
            found.append(-part if negated else part)
    return found


@lru_cache(maxsize=256)
def small_terms_first(expr: Expr) -> Expr:
    """The same sum, with each term added to others that have its axes before it is spread over more."""
    groups: dict[frozenset[Axis], Expr] = {}
    for term in sorted(terms(expr), key=lambda term: -len(term.axes)):
        axes = min((axes for axes in groups if axes >= set(term.axes)), key=len, default=frozenset(term.axes))
        groups[axes] = term + groups.get(axes, ZERO)
    return sum(reversed(groups.values()), ZERO)


def factors(expr: Expr) -> list[Expr]:
    """Expressions that multiply to `expr`. Products of data alone stay whole."""
    found, pending = [], [expr]
    while pending:
        part = pending.pop()
        if part.variables and part.op is ops.MUL:
            pending += part.args[::-1]
        elif part.variables and part.op is ops.DIV and part.args[0] is not ONE:
            pending += [1 / part.args[1], part.args[0]]
        else:
            found.append(part)
    return found


@lru_cache(maxsize=1024)
def contract(expr: Expr, *axes: Axis) -> Expr:
    """Sum a product over axes, as matrix products where that spares building the whole of it."""
    parts = factors(expr)
    for axis in axes:
        left, right = _two_sides([part for part in parts if axis in part.axes])
        summed = reduce(ops.SUM, axis, left) if right is ONE else reduce(ops.DOT, axis, left, right)
        parts = [part for part in parts if axis not in part.axes] + [summed]
    return prod(sorted(parts, key=lambda part: len(part.axes)), start=ONE)


def _two_sides(parts: list[Expr]) -> tuple[Expr, Expr]:
    """Multiply the two parts that span the fewest axes, data before variables, until two are left."""
    while len(parts) > 2:
        first, second = min(
            combinations(range(len(parts)), 2),
            key=lambda pair: (len(union(*(parts[i].axes for i in pair))), sum(bool(parts[i].variables) for i in pair)),
        )
        parts = [part for i, part in enumerate(parts) if i not in (first, second)] + [parts[first] * parts[second]]
    return parts[0], parts[1] if parts[1:] else ONE
