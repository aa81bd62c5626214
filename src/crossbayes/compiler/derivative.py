"""Forward-mode derivatives of expressions."""

from collections.abc import Callable, Mapping

from crossbayes import special
from crossbayes.compiler.graph import rebuild, rewrite, walk
from crossbayes.language import functions
from crossbayes.language.expr import ZERO, Expr, apply, reduce
from crossbayes.language.functions import exp, log, sigmoid, where

_PARTIALS: dict[str, Callable[..., tuple[Expr | float, ...]]] = {
    "add": lambda y, a, b: (1, 1),
    "sub": lambda y, a, b: (1, -1),
    "mul": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (1 / b, -y / b),
    "pow": lambda y, a, b: (b * a ** (b - 1), y * log(where(a == 0, 1, a))),
    "neg": lambda y, x: (-1,),
    "named": lambda y, x: (1,),
    "abs": lambda y, x: (where(x < 0, -1, 1),),
    "exp": lambda y, x: (y,),
    "expm1": lambda y, x: (exp(x),),
    "log": lambda y, x: (1 / x,),
    "log1p": lambda y, x: (1 / (1 + x),),
    "sqrt": lambda y, x: (0.5 / y,),
    "sigmoid": lambda y, x: (y * sigmoid(-x),),
    "softplus": lambda y, x: (sigmoid(x),),
    "logaddexp": lambda y, a, b: (exp(a - y), exp(b - y)),
    "lgamma": lambda y, x: (apply("digamma", x),),
}


def derivative(root: Expr, tangents: Mapping[Expr, Expr]) -> Expr:
    """How fast `root` changes as each variable changes at the rate of its tangent."""
    root = rewrite(root, _in_primitives)
    rates = dict(tangents)
    for expr in walk(root):
        if expr.op not in ("lt", "le", "eq", "floor") and any(arg in rates for arg in expr.args):
            # A rate keeps all the axes of its value, so that sums count it as often.
            rate = _rate(expr, [rates.get(arg) for arg in expr.args])
            rates[expr] = rate if set(expr.axes) <= set(rate.axes) else where(expr == expr, rate, rate)
    return rates.get(root, ZERO)


def _in_primitives(expr: Expr) -> Expr:
    return (
        special.log_rising(expr.args[0], expr.args[1], functions)
        if expr.op == "log_rising" and expr.variables
        else expr
    )


def _rate(expr: Expr, rates: list[Expr | None]) -> Expr:
    filled = [ZERO if rate is None else rate for rate in rates]
    match expr.op:
        case "sum" | "take":
            return rebuild(expr, (filled[0], *expr.args[1:]))
        case "where":
            return where(expr.args[0], *filled[1:])
        case "logsumexp":
            return reduce("dot", expr.attr, exp(expr.args[0] - expr), filled[0])
        case "dot":
            pairs = zip(rates, reversed(expr.args), strict=True)
            return sum((reduce("dot", expr.attr, rate, other) for rate, other in pairs if rate is not None), ZERO)
    partials = zip(_PARTIALS[expr.op](expr, *expr.args), rates, strict=True)
    return sum((partial * rate for partial, rate in partials if rate is not None), ZERO)
