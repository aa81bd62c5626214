"""The spec language: a `Model`, its distributions, and the `Spec` that it builds."""

from crossbayes.ir.expr import Expr
from crossbayes.ir.spec import Spec
from crossbayes.language.builder import Model, Plate
from crossbayes.language.continuous import (
    Beta,
    Cauchy,
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    LogNormal,
    Normal,
    StudentT,
    Uniform,
)
from crossbayes.language.discrete import (
    Bernoulli,
    Binomial,
    Categorical,
    DiscreteUniform,
    NegativeBinomial,
    Poisson,
    Reciprocal,
)
from crossbayes.partitions.partition import UnlabelledMultinomial
from crossbayes.partitions.proportions import PitmanYor, SymmetricDirichlet

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "DiscreteUniform",
    "Exponential",
    "Expr",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "LogNormal",
    "Model",
    "NegativeBinomial",
    "Normal",
    "PitmanYor",
    "Plate",
    "Poisson",
    "Reciprocal",
    "Spec",
    "StudentT",
    "SymmetricDirichlet",
    "Uniform",
    "UnlabelledMultinomial",
]
