"""The functions that a spec may apply to its values."""

from crossbayes.ir.functions import (
    choose,
    exp,
    expm1,
    lgamma,
    log,
    log1p,
    log_rising,
    logit,
    maximum,
    minimum,
    sigmoid,
    softplus,
    sqrt,
    where,
)
from crossbayes.language.builder import total

__all__ = [
    "choose",
    "exp",
    "expm1",
    "lgamma",
    "log",
    "log1p",
    "log_rising",
    "logit",
    "maximum",
    "minimum",
    "sigmoid",
    "softplus",
    "sqrt",
    "total",
    "where",
]
