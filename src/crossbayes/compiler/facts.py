"""What passes may ask about the data, so that they can choose a form that suits them."""

from collections.abc import Callable

from crossbayes.language.expr import Expr, reduce

Holds = Callable[[Expr], bool]
"""Says whether a condition on the data is true everywhere. A compiled spec is reused while the answers stand.

A condition that involves variables must have been shown, by interval arithmetic, to be true for all of their values.
"""


def largest(expr: Expr) -> Expr:
    for axis in expr.axes:
        expr = reduce("max", axis, expr)
    return expr
