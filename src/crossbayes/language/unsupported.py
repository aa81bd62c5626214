"""Well-known things that the language lacks, each refused by name with what to write instead."""

from collections.abc import Mapping
from typing import NoReturn

from crossbayes.errors import UnsupportedError

_OWN_DENSITY = "write its log density with m.factor(...)"
_NO_SOLVER = "differential equations are not supported; use the closed form, or fixed steps with recur(...)"


def _each(names: str, reason: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), reason)


DISTRIBUTIONS = {
    **_each("Gumbel Pareto Rayleigh Frechet VonMises SkewNormal ExGaussian InverseGaussian Wald", _OWN_DENSITY),
    **_each("DirichletMultinomial MultivariateStudentT MvStudentT", _OWN_DENSITY),
    **_each("Wiener DriftDiffusion", "the first-passage density of a diffusion is an infinite series"),
    **_each("Wishart InverseWishart", "give the correlations an LKJ prior, and the scales their own"),
    **_each("Mixture NormalMixture", "sample the component as a Categorical, and the compiler sums it out"),
    **_each("ZeroInflatedPoisson ZeroInflatedNegativeBinomial", "multiply the mean by a latent Bernoulli"),
    **_each("GaussianProcess GP", "write MultivariateNormal with the kernel as its covariance"),
    **_each("AR GaussianRandomWalk", "write it with previous(...), cumsum(...) or recur(...)"),
    "Geometric": "write NegativeBinomial(mean=(1 - p) / p, dispersion=1), which counts the failures",
    "ChiSquared": "write Gamma(shape=df / 2, rate=0.5)",
    "HalfStudentT": "write StudentT(df=..., loc=0, scale=...).at_least(0)",
    "TruncatedNormal": "write Normal(...).between(low, high)",
    "MvNormal": "write MultivariateNormal",
    "OrderedLogistic": "write OrderedLogit",
}
FUNCTIONS = {
    **_each("ode odeint solve_ivp integrate_ode ode_rk45 ode_bdf dae sde", _NO_SOLVER),
    **_each("algebra_solver root fsolve", "implicit equations are not supported; iterate with recur(...)"),
    **_each("integrate integrate_1d quad", "numerical integrals are not supported; use total(...) over a grid"),
    **_each("eig eigh eigenvalues svd expm matrix_exp fft", "the only decomposition is cholesky(...)"),
    **_each("sort argsort", "sample an Ordered vector"),
}


def refuse(module: str, name: str, known: Mapping[str, str]) -> NoReturn:
    """For a module's `__getattr__`. `from ... import` would replace the message of an `AttributeError`."""
    if name in known:
        raise UnsupportedError(f"{module} has no {name}: {known[name]}")
    raise AttributeError(f"module {module!r} has no attribute {name!r}")
