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


STANDALONE = (log_rising, log_falling)
"""Generated Python carries its own copy of those that it calls. Each may call those before it."""
