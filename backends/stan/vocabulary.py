"""How Stan spells each operation and each standard family. An operation that is left out keeps its name."""

from crossbayes.ir import ops

FUNCTIONS = {
    "pow": "pow({}, {})",
    "sigmoid": "inv_logit({})",
    "logaddexp": "log_sum_exp({}, {})",
    "softplus": "log1p_exp({})",
    "log_rising": "log_rising({}, {}, {})",
    "lt": "({} < {} ? 1.0 : 0.0)",
    "le": "({} <= {} ? 1.0 : 0.0)",
    "eq": "({} == {} ? 1.0 : 0.0)",
    "where": "({} != 0 ? {} : {})",
    "sum": "sum({})",
    "logsumexp": "log_sum_exp({})",
}
# `target +=` keeps the constants that `~` would drop.
DISTRIBUTIONS = {
    "Normal": "normal_lpdf({x} | {loc}, {scale})",
    "HalfNormal": "normal_lpdf({x} | 0, {scale}) + {count} * log(2)",
    "LogNormal": "lognormal_lpdf({x} | {loc}, {scale})",
    "Cauchy": "cauchy_lpdf({x} | {loc}, {scale})",
    "HalfCauchy": "cauchy_lpdf({x} | 0, {scale}) + {count} * log(2)",
    "StudentT": "student_t_lpdf({x} | {df}, {loc}, {scale})",
    "Exponential": "exponential_lpdf({x} | {rate})",
    "Gamma": "gamma_lpdf({x} | {shape}, {rate})",
    "Beta": "beta_lpdf({x} | {a}, {b})",
    "Uniform": "uniform_lpdf({x} | {low}, {high})",
    "Bernoulli": "bernoulli_lpmf({x} | {p})",
    "Bernoulli logit": "binomial_logit_lpmf({x} | 1, {p})",
    "Binomial": "binomial_lpmf({x} | {n}, {p})",
    "Binomial logit": "binomial_logit_lpmf({x} | {n}, {p})",
    "Poisson": "poisson_lpmf({x} | {rate})",
    "NegativeBinomial": "neg_binomial_2_lpmf({x} | {mean}, {dispersion})",
}

HELPERS = {}
"""The functions that a program defines for itself, by the operation that needs them."""
HELPERS[ops.LOG_RISING] = """\
// lgamma(a + n) - lgamma(a), from Stirling's series where that difference would cancel
real log_rising(real a, real n, real lgamma_a) {
  if (a < 1e4) return lgamma(a + n) - lgamma_a;
  return (a - 0.5) * log1p(n / a) + n * (log(a + n) - 1 - 1 / (12 * a * (a + n)));
}"""
SCALAR_ONLY = {ops.WHERE, ops.LT, ops.LE, ops.EQ, ops.LOG_RISING, ops.POW}
"""The operations that are written as loops. The rest take whole vectors and matrices."""
