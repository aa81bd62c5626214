"""How a person spells each family and function in Stan, and the names that Stan leaves to them."""

import keyword
import re

from crossbayes.backends.stan import vocabulary
from crossbayes.codegen.names import Names
from crossbayes.codegen.plain.notation import TO_INTEGER
from crossbayes.ir import ops

FAMILIES = {
    "Normal": "normal({loc}, {scale})",
    "HalfNormal": "normal(0, {scale})",
    "LogNormal": "lognormal({loc}, {scale})",
    "Cauchy": "cauchy({loc}, {scale})",
    "HalfCauchy": "cauchy(0, {scale})",
    "StudentT": "student_t({df}, {loc}, {scale})",
    "Exponential": "exponential({rate})",
    "Gamma": "gamma({shape}, {rate})",
    "InverseGamma": "inv_gamma({shape}, {scale})",
    "Weibull": "weibull({shape}, {scale})",
    "Laplace": "double_exponential({loc}, {scale})",
    "Logistic": "logistic({loc}, {scale})",
    "Beta": "beta({a}, {b})",
    "Uniform": "uniform({low}, {high})",
    "Dirichlet": "dirichlet({concentration})",
    "LKJ": "lkj_corr({concentration})",
    "LKJCholesky": "lkj_corr_cholesky({concentration})",
    "MultivariateNormal covariance": "multi_normal({loc}, {covariance})",
    "MultivariateNormal cholesky": "multi_normal_cholesky({loc}, {cholesky})",
}
COUNT_FAMILIES = {
    "Bernoulli": "bernoulli({p})",
    "Bernoulli logit": "bernoulli_logit({p})",
    "Binomial": "binomial({n}, {p})",
    "Binomial logit": "binomial_logit({n}, {p})",
    "BetaBinomial": "beta_binomial({n}, {a}, {b})",
    "Poisson": "poisson({rate})",
    "Poisson log": "poisson_log({rate})",
    "NegativeBinomial": "neg_binomial_2({mean}, {dispersion})",
    "NegativeBinomial log": "neg_binomial_2_log({mean}, {dispersion})",
    "Multinomial": "multinomial({probs})",
    "Categorical": "categorical({p})",
    "Categorical logit": "categorical_logit({p})",
    "OrderedLogit": "ordered_logistic({loc}, {cutpoints})",
    "OrderedProbit": "ordered_probit({loc}, {cutpoints})",
}
FAMILIES |= COUNT_FAMILIES
FROM_ONE = ("Categorical", "Ordered")
"""The families whose categories Stan counts from 1."""

FUNCTIONS = {
    "sigmoid": "inv_logit",
    "log_sigmoid": "log_inv_logit",
    "softplus": "log1p_exp",
    "logaddexp": "log_sum_exp",
    "logsumexp": "log_sum_exp",
    "normal_cdf": "Phi",
    "log_normal_cdf": "std_normal_lcdf",
    "is_missing": "is_nan",
    "cumsum": "cumulative_sum",
}
"""An operation that is left out keeps its name."""

HELPERS = vocabulary.HELPERS | {
    ops.LOG_RISING: """\
// lgamma(a + n) - lgamma(a), from Stirling's series where that difference would cancel
real log_rising(real a, real n) {
  if (a < 1e4) return lgamma(a + n) - lgamma(a);
  return (a - 0.5) * log1p(n / a) + n * (log(a + n) - 1 - 1 / (12 * a * (a + n)));
}""",
    TO_INTEGER: """\
// to_int takes only data, so this builds the int bit by bit
int nearest_int(real x) {
  int n = 0;
  int bit = 1073741824;
  while (bit > 0) {
    if (n + bit < abs(x) + 0.5) n += bit;
    bit = bit %/% 2;
  }
  return x < 0 ? -n : n;
}""",
    ops.LOG_FALLING: """\
// log of k! / (k - m)!
real log_falling(real k, real m) {
  return k < m ? negative_infinity() : log_rising(k - m + 1, m);
}""",
}

_ONLY_PYTHONS = {*keyword.kwlist, "dist", "len", "np", "pm", "pt", "range", "self", "special", "term", "value"} - {
    *("break", "continue", "else", "for", "if", "in", "return", "while")
}
_MATRIX_NAME = re.compile(r"[A-Z]_[A-Z][a-z]{2,}")
"""Such as `L_Omega`, which no macro of C++ resembles."""


def allows(name: str) -> bool:
    return name in _ONLY_PYTHONS or bool(_MATRIX_NAME.fullmatch(name)) or Names([]).claim(name) == name
