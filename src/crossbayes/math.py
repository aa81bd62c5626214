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
from crossbayes.language.matrices import cholesky, matmul, solve, transpose
from crossbayes.language.plates import total
from crossbayes.language.recursion import previous, recur

__all__ = [
    "atan",
    "cholesky",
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
    "matmul",
    "maximum",
    "minimum",
    "normal_cdf",
    "previous",
    "recur",
    "sigmoid",
    "sin",
    "softmax",
    "softplus",
    "solve",
    "sqrt",
    "tan",
    "tanh",
    "total",
    "transpose",
    "where",
]

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> None:
        unsupported.refuse(__name__, name, unsupported.FUNCTIONS)
