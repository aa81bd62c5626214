"""Interval arithmetic: bounds on an expression while its variables range over a box.

Where x is in [-1, 2], x ** 2 is in [0, 4], and x * x is in [-2, 4]: the bounds always hold, but each use of a variable
counts as free of the others. They are on the values that are not NaN, and are not rounded outwards.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from crossbayes.ir.axes import Axes, alignment
from crossbayes.ir.bounds import Interval
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import Expr, walk


@np.errstate(all="ignore")
def enclose(exprs: Iterable[Expr], box: Mapping[Expr, Interval], evaluator: Evaluator) -> list[Interval]:
    """Bounds on each expression, while the leaves in `box` range over it and `evaluator` gives the others."""
    exprs, found = list(exprs), dict(box)
    for expr in walk(*exprs, descend=lambda expr: not expr.variables.isdisjoint(box)):
        if expr.variables.isdisjoint(box):
            value = np.asarray(evaluator(expr))
            found[expr] = Interval(value, value)
        elif expr not in found:
            args = [found[arg] for arg in expr.args]
            if expr.op.function:
                args = [_aligned(each, arg.axes, expr.axes) for each, arg in zip(args, expr.args, strict=True)]
            low, high = expr.op.interval(expr.op.function or expr.kernel, *args)
            found[expr] = Interval(np.asarray(np.fmax(low, -np.inf)), np.asarray(np.fmin(high, np.inf)))
    return [found[expr] for expr in exprs]


def _aligned(interval: Interval, axes: Axes, target: Axes) -> Interval:
    if axes == target[len(target) - len(axes) :]:
        return interval
    ends = [end[alignment(axes, target)] for end in interval.ends]
    return Interval(ends[0], ends[-1])
