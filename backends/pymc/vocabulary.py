"""How PyMC spells each operation and each standard family. An operation that is left out keeps its name."""

_DOUBLE = "pt.as_tensor({}).astype('float64')"
FUNCTIONS = {
    "pow": "pt.power({}, {})",
    "lgamma": "pt.gammaln({})",
    "log_rising": "log_rising({}, {})",
    "log_falling": "log_falling({}, {})",
    "atan": "pt.arctan({})",
    "asinh": "pt.arcsinh({})",
    "normal_log_odds": "normal_log_odds({}, pt)",
    # PyTensor holds a number such as 1.5 in single precision, and would take its lgamma in that.
    "gamma_log_odds": f"gamma_log_odds({_DOUBLE}, {_DOUBLE}, pt)",
    "beta_log_odds": f"beta_log_odds({_DOUBLE}, {_DOUBLE}, {_DOUBLE}, pt)",
    "lt": "pt.lt({}, {}).astype('float64')",
    "le": "pt.le({}, {}).astype('float64')",
    "eq": "pt.eq({}, {}).astype('float64')",
    "where": "pt.where({}, {}, {}).astype('float64')",
    "logaddexp": "pt.logaddexp({}, {})",
    "stop_gradient": "pytensor.gradient.disconnected_grad({})",
    "sum": "pt.sum({}, {})",
    "logsumexp": "pt.logsumexp({}, {})",
}
DISTRIBUTIONS = {
    "Normal": "Normal(mu={loc}, sigma={scale})",
    "HalfNormal": "HalfNormal(sigma={scale})",
    "LogNormal": "LogNormal(mu={loc}, sigma={scale})",
    "Cauchy": "Cauchy(alpha={loc}, beta={scale})",
    "HalfCauchy": "HalfCauchy(beta={scale})",
    "StudentT": "StudentT(nu={df}, mu={loc}, sigma={scale})",
    "Exponential": "Exponential(lam={rate})",
    "Gamma": "Gamma(alpha={shape}, beta={rate})",
    "Beta": "Beta(alpha={a}, beta={b})",
    "Uniform": "Uniform(lower={low}, upper={high})",
    "Bernoulli": "Bernoulli(p={p})",
    "Binomial": "Binomial(n={n}, p={p})",
    # PyMC's own `logit_p` goes through the probability, and has no gradient once that rounds to 0 or 1.
    "Bernoulli logit": "CustomDist({p}, logp=lambda y, logit: -pt.softplus((1 - 2 * y) * logit))",
    "Binomial logit": "CustomDist({n}, {p}, logp=lambda y, n, logit: pt.gammaln(n + 1.0) - pt.gammaln(y + 1.0)"
    " - pt.gammaln(n - y + 1.0) - y * pt.softplus(-logit) - (n - y) * pt.softplus(logit))",
    "Poisson": "Poisson(mu={rate})",
    "NegativeBinomial": "NegativeBinomial(mu={mean}, alpha={dispersion})",
}
