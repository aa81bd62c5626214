"""The functions that a spec may apply to its values."""

from typing import TYPE_CHECKING

from crossbayes.ir.functions import (
    atan,
    choose,
    cos,
    exp,
    expm1,
    lgamma,
    log,
    log1p,
    log_rising,
    logit,
    maximum,
    minimum,
    normal_cdf,
    sigmoid,
    sin,
    softplus,
    sqrt,
    tan,
    tanh,
    where,
)
from crossbayes.language import unsupported
from crossbayes.language.along_plates import cumsum, logsumexp, softmax
from crossbayes.language.builder import total
from crossbayes.language.recursion import previous, recur

__all__ = [
    "atan",
    "choose",
    "cos",
    "cumsum",
    "exp",
    "expm1",
    "lgamma",
    "log",
    "log1p",
    "log_rising",
    "logit",
    "logsumexp",
    "maximum",
    "minimum",
    "normal_cdf",
    "previous",
    "recur",
    "sigmoid",
    "sin",
    "softmax",
    "softplus",
    "sqrt",
    "tan",
    "tanh",
    "total",
    "where",
]

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> None:
        unsupported.refuse(__name__, name, unsupported.FUNCTIONS)
