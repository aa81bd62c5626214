"""The spec language: a `Model`, its distributions, and the `Spec` that it builds."""

from typing import TYPE_CHECKING

from crossbayes.ir.expr import Expr
from crossbayes.ir.spec import Spec
from crossbayes.language import unsupported
from crossbayes.language.builder import Model
from crossbayes.language.continuous import (
    Beta,
    Cauchy,
    Exponential,
    Flat,
    Gamma,
    HalfCauchy,
    HalfFlat,
    HalfNormal,
    InverseGamma,
    Laplace,
    Logistic,
    LogNormal,
    Normal,
    StudentT,
    Uniform,
    Weibull,
)
from crossbayes.language.discrete import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    Categorical,
    DiscreteUniform,
    Hypergeometric,
    NegativeBinomial,
    Poisson,
    Reciprocal,
)
from crossbayes.language.ordinal import OrderedLogit, OrderedProbit
from crossbayes.language.plates import Plate
from crossbayes.language.recursion import MarkovChain
from crossbayes.language.vectors import LKJ, Dirichlet, LKJCholesky, Multinomial, MultivariateNormal, Ordered
from crossbayes.partitions.partition import UnlabelledMultinomial
from crossbayes.partitions.proportions import PitmanYor, SymmetricDirichlet

__all__ = [
    "LKJ",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Dirichlet",
    "DiscreteUniform",
    "Exponential",
    "Expr",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfFlat",
    "HalfNormal",
    "Hypergeometric",
    "InverseGamma",
    "LKJCholesky",
    "Laplace",
    "LogNormal",
    "Logistic",
    "MarkovChain",
    "Model",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Ordered",
    "OrderedLogit",
    "OrderedProbit",
    "PitmanYor",
    "Plate",
    "Poisson",
    "Reciprocal",
    "Spec",
    "StudentT",
    "SymmetricDirichlet",
    "Uniform",
    "UnlabelledMultinomial",
    "Weibull",
]

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> None:
        unsupported.refuse(__name__, name, unsupported.DISTRIBUTIONS)
