"""Special functions, written once for NumPy, JAX, PyTensor and expressions: `xp` is the library."""

from typing import Any

import numpy as np


def log_rising(a: Any, n: Any, xp: Any = np) -> Any:
    """lgamma(a + n) - lgamma(a), without the cancellation that spoils it and its gradient at large a."""
    # Step both arguments up by 8, where five terms of Stirling's series are good to 2e-13.
    b = a + n
    u, v = a * (a + 7), b * (b + 7)
    steps = v / u * ((v + 6) / (u + 6)) * ((v + 10) / (u + 10)) * ((v + 12) / (u + 12))

    def series(r: Any) -> Any:
        s = r * r
        return r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s * (1 / 1188)))))

    r = 1 / (a + 8)
    return (a + 7.5) * xp.log1p(n * r) + n * (xp.log(b + 8) - 1) - xp.log(steps) + (series(1 / (b + 8)) - series(r))


def log_falling(k: Any, m: Any, xp: Any = np) -> Any:
    """log of k! / (k - m)!, which is -inf where k < m."""
    return xp.where(k >= m, log_rising(xp.maximum(k - m, 0) + 1.0, m, xp), -float("inf"))


def log1p_of_fraction(x: Any) -> Any:
    """log(1 + x) for x in [0, 1], to 3e-16 of itself. Unlike the C library's, it compiles to vector instructions."""
    s = x / (2 + x)  # it is 2 atanh(s), and the polynomial interpolates that at Chebyshev's points
    q = s * s
    r = q * q  # Estrin's scheme, whose steps do not wait for each other
    low = 0.6666666666666666 + q * 0.40000000000014585 + r * (0.2857142856710876 + q * 0.22222222717427864)
    high = 0.18181789436132859 + q * 0.15385570064958623 + r * (0.13314144209654935 + q * 0.12001072809590713)
    high = high + r * r * (0.08800738486144674 + q * 0.1616404561194353)
    return s * (2 + q * (low + r * r * high))


def normal_log_odds(x: Any, special: Any, xp: Any = np) -> Any:
    """logit of the standard normal CDF. `special` is the library's special functions."""
    sign = xp.where(x < 0, -1.0, 1.0)
    z = sign * x
    # Before erfc underflows, its asymptotic series takes over (Abramowitz and Stegun, 26.2.12).
    tail, far = special.erfc(xp.where(z < 25, z, 25.0) * 0.7071067811865476) / 2, xp.where(z < 25, 25.0, z)
    r = 1 / (far * far)
    series = xp.log1p(-r * (1 - r * (3 - r * (15 - r * (105 - r * 945))))) - xp.log(far * 2.5066282746310002)
    return sign * (xp.log1p(-tail) - xp.where(z < 25, xp.log(tail), series - far * far / 2))


def integrate_decay(log_integrand: Any, width: Any, xp: Any = np) -> Any:
    """From 0 to infinity, for a function that falls from 1 over about `width`: Takahasi and Mori's rule."""
    t = np.linspace(-3.5, 4.5, 73)
    nodes = np.exp(t - np.exp(-t))
    return width * xp.sum(xp.exp(log_integrand(width[..., None] * nodes)) * (nodes * (1 + np.exp(-t)) / 9), -1)


def gamma_log_odds(a: Any, log_x: Any, special: Any, xp: Any = np) -> Any:
    """logit of the regularised incomplete gamma function P(a, x), by integrating the nearer tail over log x."""
    log_x = xp.clip(log_x, -1e30, 700.0)
    x = xp.exp(log_x)
    below = x < a + 1
    # P(a, x) = x^a exp(-x) / a! + P(a + 1, x), and that falls away fast even where a is small.
    sign, c = xp.where(below, -1.0, 1.0), xp.where(below, a + 1, a)
    rest = integrate_decay(
        lambda s: (sign * c)[..., None] * s - x[..., None] * xp.expm1(sign[..., None] * s),
        1 / (sign * (x - c) + xp.sqrt(a + 1)),
        xp,
    )
    tail = a * log_x - x - special.gammaln(a + 1) + xp.log(xp.where(below, 1 + x * rest, a * rest))
    return sign * (xp.log(-xp.expm1(tail)) - tail)


def beta_log_odds(a: Any, b: Any, logit_x: Any, special: Any, xp: Any = np) -> Any:
    """logit of the regularised incomplete beta function I(x; a, b), by integrating the nearer tail over logit x."""
    below = logit_x < xp.log((a + 1) / (b + 1))
    sign, a, b = xp.where(below, 1.0, -1.0), xp.where(below, a, b), xp.where(below, b, a)
    u = sign * xp.clip(logit_x, -1e30, 1e30)
    log_x, log_y = -xp.logaddexp(0.0, -u), -xp.logaddexp(0.0, u)
    x, y = xp.exp(log_x), xp.exp(log_y)
    # I(x; a, b) = x^a y^b / (a B(a, b)) + I(x; a + 1, b). The integrand is written in the lesser of x and y.
    side, lesser, slope = xp.where(u < 0, -1.0, 1.0), xp.where(u < 0, x, y), xp.where(u < 0, -a - 1, b)
    rest = integrate_decay(
        lambda s: (
            slope[..., None] * s - (a + b + 1)[..., None] * xp.log1p(lesser[..., None] * xp.expm1(side[..., None] * s))
        ),
        1 / ((a + 1) * y - b * x + xp.sqrt((a + 1) * y)),
        xp,
    )
    small, large = xp.where(a < b, a, b), xp.where(a < b, b, a)
    log_beta = special.gammaln(small) - log_rising(large, small, xp)
    tail = a * log_x + b * log_y - log_beta + xp.log((1 + (a + b) * x * rest) / a)
    return sign * (tail - xp.log(-xp.expm1(tail)))


STANDALONE = (
    log_rising,
    log_falling,
    log1p_of_fraction,
    normal_log_odds,
    integrate_decay,
    gamma_log_odds,
    beta_log_odds,
)
"""Generated Python carries its own copy of those that it calls. Each may call those before it."""
