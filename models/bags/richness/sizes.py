"""The size to predict at: a total number of tokens, or a multiple of each sample."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from crossbayes.errors import InputError
from crossbayes.ir import ops
from crossbayes.ir.expr import Expr, apply

MAX_TOKENS, MAX_MULTIPLE = 10**15, 10**6
MAX_SIZES = 100


@dataclass(frozen=True)
class Size:
    number: float
    is_multiple: bool

    @classmethod
    def parse(cls, at: str | float) -> Self:
        """From a whole number such as 500, or a multiple such as `4x` or `0.5x`."""
        text = str(at).strip().lower().replace("\N{MULTIPLICATION SIGN}", "x")
        try:
            number = float(text.removesuffix("x"))
        except ValueError:
            number = math.nan
        is_multiple = text.endswith("x")
        if not (0 < number <= MAX_MULTIPLE if is_multiple else 1 <= number <= MAX_TOKENS and number % 1 == 0):
            raise InputError(
                f"cannot predict at {at!r}; give a whole number of tokens up to {MAX_TOKENS:.0e}, such as 500, "
                f"or a multiple of each sample up to {MAX_MULTIPLE}x, such as 4x"
            )
        return cls(number, is_multiple)

    def of(self, tokens: Any) -> Any:
        """The size for bags of so many tokens, given as an array or as an expression."""
        if not self.is_multiple:
            return 0 * tokens + self.number
        unrounded = self.number * tokens + 0.5
        return apply(ops.FLOOR, unrounded) if isinstance(tokens, Expr) else np.maximum(np.floor(unrounded), 1)

    def __str__(self) -> str:
        return f"{self.number:.15g}{'x' * self.is_multiple}"


def parse_sizes(at: str | float | Iterable[str | float]) -> tuple[Size, ...]:
    """From one size, a list, or text with commas.

    >>> [str(size) for size in parse_sizes(["100, 200", "2x", 100])]
    ['100', '200', '2x']
    """
    texts = [str(each) for each in (at if isinstance(at, Iterable) and not isinstance(at, str) else [at])]
    for text in texts:
        if re.search(r"^\d,\d{3}$|,0\d\d|^\d,\d+x$", text.strip()):
            raise InputError(
                f"cannot tell whether {text!r} is one size or a list; write a number with no comma, such as 1500 "
                "or 1.5x, and a list with a space after each comma"
            )
    sizes = tuple(dict.fromkeys(Size.parse(each.strip()) for text in texts for each in text.split(",")))
    if not 1 <= len(sizes) <= MAX_SIZES:
        raise InputError(f"give from 1 to {MAX_SIZES} sizes to predict at, not {len(sizes):,}")
    return sizes
