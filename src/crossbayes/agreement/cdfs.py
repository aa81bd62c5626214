"""The log odds of CDFs in ball arithmetic, from Arb's own special functions.

Arb's radii are far too wide where the arguments are balls, and it has no derivatives by the shapes. But these functions
are monotone and smooth. So they are evaluated at exact points, in as many bits as that takes, and a ball's image is the
hull of those of its corners.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import product

from flint import arb, ctx

Function = Callable[..., arb]
_MOST_BITS = 1 << 15
_OWN_ROUNDING = 16
"""Units in the last place, of the result or of 1: a program in doubles adds up dozens of terms to get one."""


def normal_log_odds(x: arb) -> arb:
    z = x / arb(2).sqrt()
    return (-z).erfc().log() - z.erfc().log()


def normal_slope(x: arb) -> arb:
    z = x / arb(2).sqrt()
    return (8 / arb.pi()).sqrt() * (-z * z).exp() / (z.erfc() * (-z).erfc())


def gamma_log_odds(a: arb, log_x: arb) -> arb:
    x = log_x.exp()
    if x < a:
        return _logit(x.gamma_lower(a, regularized=1))
    return -_logit(x.gamma_upper(a, regularized=1))


def beta_log_odds(a: arb, b: arb, logit_x: arb) -> arb:
    if logit_x < (a / b).log():
        return _logit((1 / (1 + (-logit_x).exp())).beta_lower(a, b, regularized=1))
    return -_logit((1 / (1 + logit_x.exp())).beta_lower(b, a, regularized=1))


def _logit(p: arb) -> arb:
    return p.log() - (-p).log1p()


def with_partials(function: Function, *, shapes: int) -> tuple[Function, tuple[Function, ...]]:
    """The function of some shapes and a real number, on balls, and its derivatives as `balls.Kernel` takes them."""

    def value(*args: arb) -> arb:
        return _over_corners(partial(_to_bits, function, ctx.prec), args)

    def slope(place: int, result: arb, *args: arb) -> arb:
        return _over_corners(partial(_difference, function, ctx.prec, place, place < shapes), args)

    return value, tuple(partial(slope, place) for place in range(shapes + 1))


def _over_corners(function: Function, args: tuple[arb, ...]) -> arb:
    if not all(arg.is_finite() for arg in args):
        return arb.nan()
    corners = product(*([arg] if arg.is_exact() else [arg.lower(), arg.upper()] for arg in args))
    hull = reduce(arb.union, (function(*corner) for corner in corners))
    return hull + (abs(hull) + 1) * arb(0, _OWN_ROUNDING) * arb(2) ** -ctx.prec


def _to_bits(function: Function, wanted: int, *args: arb) -> arb:
    bits = wanted + 32
    while True:
        with ctx.workprec(bits):
            result = function(*args)
        if result.rad() < (abs(result.mid()) + 1) * arb(2) ** -wanted or bits > _MOST_BITS:
            return result
        bits *= 2


def _difference(function: Function, wanted: int, place: int, is_shape: bool, *args: arb) -> arb:
    """A central difference, with a step so small that its own error is below the bits wanted."""
    bits, x = 2 * wanted + 64, args[place]
    with ctx.workprec(bits):
        step = (x if is_shape else abs(x) + 1) * arb(2) ** -(wanted // 2 + 24)
        ends = (x + step).mid(), (x - step).mid()
        above, below = (_to_bits(function, bits, *args[:place], end, *args[place + 1 :]) for end in ends)
        return (above - below) / (ends[0] - ends[1])
