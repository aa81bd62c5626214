"""Each published model's log density in SciPy, up to a constant, with its discrete variables summed by hand.

They take posteriordb's data as they are (`d`), and one value of each parameter (`p`). None uses crossbayes.
"""

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp
from scipy.stats import beta, binom, cauchy, dirichlet, expon, gamma, invgamma, multivariate_normal, norm, poisson, t


def normal(x, loc, scale):
    return norm.logpdf(x, loc, scale).sum()


def logistic(y, log_odds):
    return log_expit((2 * y - 1) * log_odds).sum()


def linear(coefficients, *predictors):
    return coefficients[0] + np.column_stack(predictors) @ coefficients[1:]


def logearn_interaction(d, p):
    return normal(np.log(d.earn), linear(p.beta, d.height, d.male, d.height * d.male), p.sigma)


def kidscore_interaction(d, p):
    mean = linear(p.beta, d.mom_hs, d.mom_iq, d.mom_hs * d.mom_iq)
    return normal(d.kid_score, mean, p.sigma) + cauchy.logpdf(p.sigma, 0, 2.5)


def nes(d, p):
    ages = np.eye(4)[d.age_discrete - 1, 1:]
    return normal(d.partyid7, linear(p.beta, d.real_ideo, d.race_adj, ages, d.educ1, d.gender, d.income), p.sigma)


def diamonds(d, p):
    prior = normal(p.b, 0, 1) + t.logpdf(p.Intercept, 3, 8, 10) + t.logpdf(p.sigma, 3, 0, 10)
    return prior + normal(d.Y, p.Intercept + (d.X - d.X.mean(axis=0))[:, 1:] @ p.b, p.sigma)


def blr(d, p):
    return normal(p.beta, 0, 10) + normal(p.sigma, 0, 10) + normal(d.y, d.X @ p.beta, p.sigma)


def wells_interaction_model(d, p):
    return logistic(d.switched, linear([p.alpha, *p.beta], d.dist / 100, d.arsenic, d.dist / 100 * d.arsenic))


def GLM_Poisson_model(d, p):
    return poisson.logpmf(d.C, np.exp(np.polyval([p.beta3, p.beta2, p.beta1, p.alpha], d.year))).sum()


def dogs(d, p):
    pasts = [d.y[:, :trial] for trial in range(d.n_trials)]
    each = (linear(p.beta, (past == 0).sum(axis=1), (past == 1).sum(axis=1)) for past in pasts)
    return normal(p.beta, 0, 100) + sum(map(logistic, d.y.T, each))


def dugongs_model(d, p):
    prior = normal([p.alpha, p.beta], 0, 1000) + gamma.logpdf(p.tau, 1e-4, scale=1e4)
    return prior + normal(d.Y, p.alpha - p.beta * getattr(p, "lambda") ** d.x, p.tau**-0.5)


def eight_schools_noncentered(d, p):
    prior = normal(p.mu, 0, 5) + cauchy.logpdf(p.tau, 0, 5) + normal(p.theta_trans, 0, 1)
    return prior + normal(d.y, p.mu + p.tau * p.theta_trans, d.sigma)


def eight_schools_centered(d, p):
    return (
        normal(p.mu, 0, 5) + cauchy.logpdf(p.tau, 0, 5) + normal(p.theta, p.mu, p.tau) + normal(d.y, p.theta, d.sigma)
    )


def radon_variable_intercept_slope_centered(d, p):
    prior = normal([p.sigma_y, p.sigma_alpha, p.sigma_beta], 0, 1) + normal([p.mu_alpha, p.mu_beta], 0, 10)
    prior += normal(p.alpha, p.mu_alpha, p.sigma_alpha) + normal(p.beta, p.mu_beta, p.sigma_beta)
    county = d.county_idx - 1
    return prior + normal(d.log_radon, p.alpha[county] + p.beta[county] * d.floor_measure, p.sigma_y)


def radon_hierarchical_intercept_noncentered(d, p):
    prior = normal([p.sigma_y, p.sigma_alpha, *p.alpha_raw], 0, 1) + normal([p.mu_alpha, *p.beta], 0, 10)
    mean = linear([p.mu_alpha, p.sigma_alpha, *p.beta], p.alpha_raw[d.county_idx - 1], d.log_uppm, d.floor_measure)
    return prior + normal(d.log_radon, mean, p.sigma_y)


def election88_full(d, p):
    effects = [p.a, p.b, p.c, p.d, p.e]
    scales = [p.sigma_a, p.sigma_b, p.sigma_c, p.sigma_d, p.sigma_e]
    prior = normal(p.beta, 0, 100) + sum(map(normal, effects, [0] * 5, scales))
    varying = p.a[d.age - 1] + p.b[d.edu - 1] + p.c[d.age_edu - 1] + p.d[d.state - 1] + p.e[d.region_full - 1]
    return prior + logistic(d.y, linear(p.beta, d.black, d.female, d.v_prev_full, d.female * d.black) + varying)


def seeds_model(d, p):
    alpha = [p.alpha0, p.alpha1, p.alpha2, p.alpha12]
    prior = normal(alpha, 0, 1000) + gamma.logpdf(p.tau, 1e-3, scale=1e3) + normal(p.b, 0, p.tau**-0.5)
    return prior + binom.logpmf(d.n, d.N, expit(linear(alpha, d.x1, d.x2, d.x1 * d.x2) + p.b)).sum()


def bivariate(x, mean, scales, correlation):
    covariance = np.outer(scales, scales) * [[1, correlation], [correlation, 1]]
    return multivariate_normal.logpdf(x, mean, covariance).sum()


def hier_2pl(d, p):
    correlation = p.L_Omega[1, 0]
    prior = normal(p.theta, 0, 1) + normal(p.mu, 0, [1, 5]) + expon.logpdf(p.tau, scale=10).sum()
    prior += 3 * np.log1p(-(correlation**2)) + bivariate(p.xi, p.mu, p.tau, correlation)
    return prior + logistic(d.y, np.exp(p.xi[d.ii - 1, 0]) * (p.theta[d.jj - 1] - p.xi[d.ii - 1, 1]))


def surgical_model(d, p):
    prior = normal(p.mu, 0, 1000) + invgamma.logpdf(p.sigmasq, 1e-3, scale=1e-3) + normal(p.b, p.mu, p.sigmasq**0.5)
    return prior + binom.logpmf(d.r, d.n, expit(p.b)).sum()


def zero_inflated(chance, likelihood, is_zero):
    return chance * likelihood + (1 - chance) * is_zero


def M0_model(d, p):
    return np.log(zero_inflated(p.omega, binom.pmf(d.y, 1, p.p).prod(axis=1), ~d.y.any(axis=1))).sum()


Mt_model = M0_model


def Mh_model(d, p):
    caught = binom.pmf(d.y, d.T, expit(logit(p.mean_p) + p.sigma * p.eps_raw))
    return normal(p.eps_raw, 0, 1) + np.log(zero_inflated(p.omega, caught, d.y == 0)).sum()


def Survey_model(d, p):
    return logsumexp([binom.logpmf(d.k, n, p.theta).sum() for n in range(d.k.max(), d.nmax + 1)])


def multi_occupancy(d, p):
    correlation = p.L_uv[1, 0]
    prior = cauchy.logpdf([p.alpha, p.beta, *p.sigma_uv], 0, 2.5).sum() + bivariate(
        p.uv, [0, 0], p.sigma_uv, correlation
    )
    prior += beta.logpdf([p.Omega, (correlation + 1) / 2], 2, 2).sum()
    present, seen = expit(p.uv + np.array([p.alpha, p.beta])).T[..., None]
    counts = np.vstack([d.X, np.zeros((d.S - d.n, d.J))])
    at_sites = zero_inflated(present, binom.pmf(counts, d.K, seen), counts == 0).prod(axis=1)
    return prior + np.log(zero_inflated(p.Omega, at_sites, np.arange(d.S) >= d.n)).sum()


def normal_mixture(y, weights, p):
    return logsumexp(norm.logpdf(y[:, None], p.mu, p.sigma), b=weights, axis=1).sum()


def low_dim_gauss_mix(d, p):
    return normal([p.mu, p.sigma], 0, 2) + beta.logpdf(p.theta, 5, 5) + normal_mixture(d.y, [p.theta, 1 - p.theta], p)


def normal_mixture_k(d, p):
    return normal(p.mu, 0, 10) + normal_mixture(d.y, p.theta, p)


def ldaK2(d, p):
    return np.log((p.theta @ p.phi)[d.doc - 1, d.w - 1]).sum()


def forward(transitions, log_emissions):
    reached = log_emissions[0]
    for emission in log_emissions[1:]:
        reached = logsumexp(reached[:, None] + np.log(transitions), axis=0) + emission
    return logsumexp(reached)


def hmm_example(d, p):
    return normal(p.mu, [3, 10], 1) + forward(p.theta, norm.logpdf(d.y[:, None], p.mu))


def drive_prior(d, p):
    return sum(map(dirichlet.logpdf, p.theta, d.alpha)) + normal([p.phi, getattr(p, "lambda")], [0, 3], 1)


def hmm_drive_0(d, p):
    emissions = expon.logpdf(d.u[:, None], scale=1 / p.phi) + expon.logpdf(d.v[:, None], scale=1 / getattr(p, "lambda"))
    return drive_prior(d, p) + forward(p.theta, emissions)


def hmm_drive_1(d, p):
    emissions = norm.logpdf(d.u[:, None], p.phi, d.tau) + norm.logpdf(d.v[:, None], getattr(p, "lambda"), d.rho)
    return drive_prior(d, p) + forward(p.theta, emissions)


def arK(d, p):
    means = [p.alpha + p.beta @ d.y[now - d.K : now][::-1] for now in range(d.K, d.T)]
    return normal([p.alpha, *p.beta], 0, 10) + cauchy.logpdf(p.sigma, 0, 2.5) + normal(d.y[d.K :], means, p.sigma)


def arma11(d, p):
    errors = [0]
    for last, now in zip([p.mu, *d.y], d.y, strict=False):
        errors.append(now - p.mu - p.phi * last - p.theta * errors[-1])
    prior = normal([p.mu, p.phi, p.theta], 0, [10, 2, 2]) + cauchy.logpdf(p.sigma, 0, 2.5)
    return prior + normal(errors[1:], 0, p.sigma)


def garch11(d, p):
    assert p.alpha1 + p.beta1 < 1
    variances = [d.sigma1**2]
    for last in d.y[:-1]:
        variances.append(p.alpha0 + p.alpha1 * (last - p.mu) ** 2 + p.beta1 * variances[-1])
    return normal(d.y, p.mu, np.sqrt(variances))


def kernel(d, p, diagonal):
    return p.alpha**2 * np.exp(-(np.subtract.outer(d.x, d.x) ** 2) / (2 * p.rho**2)) + diagonal * np.eye(d.N)


def gp_prior(p):
    return gamma.logpdf(p.rho, 25, scale=1 / 4) + normal(p.alpha, 0, 2)


def gp_pois_regr(d, p):
    rates = np.exp(np.linalg.cholesky(kernel(d, p, 1e-10)) @ p.f_tilde)
    return gp_prior(p) + normal(p.f_tilde, 0, 1) + poisson.logpmf(d.k, rates).sum()


def gp_regr(d, p):
    return gp_prior(p) + normal(p.sigma, 0, 1) + multivariate_normal.logpdf(d.y, cov=kernel(d, p, p.sigma))
