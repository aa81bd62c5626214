"""How Stan spells each operation and each standard family. An operation that is left out keeps its name."""

import numpy as np

from crossbayes.ir import bounds, ops

FMAX = ops.elementwise("fmax", np.fmax, None, bounds.increasing)

FUNCTIONS = {
    "pow": "pow({}, {})",
    "sigmoid": "inv_logit({})",
    "logaddexp": "log_sum_exp({}, {})",
    "fmax": "fmax({}, {})",
    "softplus": "log1p_exp({})",
    "log_rising": "log_rising({}, {}, {})",
    "gamma_log_odds": "gamma_log_odds({}, {})",
    "beta_log_odds": "beta_log_odds({}, {}, {})",
    "lt": "({} < {} ? 1.0 : 0.0)",
    "le": "({} <= {} ? 1.0 : 0.0)",
    "eq": "({} == {} ? 1.0 : 0.0)",
    "where": "({} != 0 ? {} : {})",
    "stop_gradient": "({})",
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
# Stan's own log CDFs underflow in the tails, and their gradients have few digits. These follow ir/special.py.
HELPERS[ops.NORMAL_LOG_ODDS] = """\
// logit of the standard normal CDF
real normal_log_odds(real x) {
  int side = x < 0 ? -1 : 1;
  if (side * x < 25) {
    real p = erfc(side * 0.7071067811865476 * x) / 2;
    return side * (log1m(p) - log(p));
  }
  real r = inv_square(x);
  real series = log1m(r * (1 - r * (3 - r * (15 - r * (105 - r * 945)))));
  return side * (square(x) / 2 + log(side * 2.5066282746310002 * x) - series);
}"""
_RULE = """\
  vector[73] t = linspaced_vector(73, -3.5, 4.5);  // Takahasi and Mori's rule
  vector[73] s = width * exp(t - exp(-t));
  vector[73] weights = s .* (1 + exp(-t)) / 9;"""
HELPERS[ops.GAMMA_LOG_ODDS] = f"""\
// logit of the regularised incomplete gamma function, by integrating the nearer tail over log x
real gamma_log_odds(real a, real log_x) {{
  real u = fmin(fmax(log_x, -1e30), 700);
  real x = exp(u);
  int side = x < a + 1 ? -1 : 1;
  real c = a + (side < 0);
  real width = inv(side * (x - c) + sqrt(a + 1));
{_RULE}
  real rest = dot_product(weights, exp(side * c * s - x * expm1(side * s)));
  real log_p = a * u - x - lgamma(a + 1) + log(side < 0 ? 1 + x * rest : a * rest);
  return side * (log1m_exp(log_p) - log_p);
}}"""
HELPERS[ops.BETA_LOG_ODDS] = f"""\
// logit of the regularised incomplete beta function, by integrating the nearer tail over logit x
real beta_log_odds(real first, real second, real logit_x) {{
  int side = logit_x < log((first + 1) / (second + 1)) ? 1 : -1;
  real a = side > 0 ? first : second;
  real b = side > 0 ? second : first;
  real u = side * fmin(fmax(logit_x, -1e30), 1e30);
  real x = inv_logit(u);
  real y = inv_logit(-u);
  real width = inv((a + 1) * y - b * x + sqrt((a + 1) * y));
{_RULE}
  real rest = u < 0 ? dot_product(weights, exp(-(a + 1) * s - (a + b + 1) * log1p(x * expm1(-s))))
                    : dot_product(weights, exp(b * s - (a + b + 1) * log1p(y * expm1(s))));
  real log_p = log((1 + (a + b) * x * rest) / a) - a * log1p_exp(-u) - b * log1p_exp(u) - lbeta(a, b);
  return side * (log_p - log1m_exp(log_p));
}}"""
SCALAR_ONLY = {*HELPERS, ops.WHERE, ops.LT, ops.LE, ops.EQ, ops.POW}
"""The operations that are written as loops. The rest take whole vectors and matrices."""
