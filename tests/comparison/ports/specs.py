"""The same models as specs."""

from crossbayes import language as cb
from crossbayes.math import exp, matmul, sigmoid, sqrt, transpose


def counts():
    m = cb.Model("counts")
    intercept, slope = m.sample("intercept", cb.Cauchy(loc=0, scale=25)), m.sample("slope", cb.Normal(loc=0, scale=1e3))
    precision, phi = m.sample("precision", cb.Gamma(shape=3, rate=0.5)), m.sample("phi", cb.Gamma(shape=2, rate=0.1))
    with m.plate("G") as groups:
        effect = m.sample("effect", cb.Normal(loc=0, scale=m.report("spread", 1 / sqrt(precision))))
    with m.plate("N"):
        mean = exp(intercept + slope * m.data("x") + effect[m.data("group", indexes=groups)])
        m.observe("count", cb.NegativeBinomial(mean=mean, dispersion=phi))
    return m


def mixture():
    m = cb.Model("mixture")
    part = m.plate("part", size=3)
    weight = m.sample("weight", cb.Dirichlet(concentration=2 + part.position, over=part))
    centre = m.sample("centre", cb.Ordered(cb.Normal(loc=0, scale=5), over=part))
    sigma = m.sample("sigma", cb.LogNormal(loc=0, scale=1))
    with m.plate("N"):
        m.observe("value", cb.Normal(loc=centre[m.sample("z", cb.Categorical(probs=weight))], scale=sigma))
    return m


def correlations():
    m = cb.Model("correlations")
    term = m.plate("term", size=3)
    factor = m.sample("factor", cb.LKJCholesky(concentration=2, over=term))
    m.report("correlation", matmul(factor, transpose(factor, term), term))
    with m.plate("N"):
        m.observe("rows", cb.MultivariateNormal(loc=0, cholesky=factor, over=term))
    return m


def limits():
    m = cb.Model("limits")
    mu, sigma = m.sample("mu", cb.Normal(loc=0, scale=3)), m.sample("sigma", cb.Uniform(low=0, high=100))
    guess = m.sample("guess", cb.Beta(a=2, b=8))
    lapse, gain = m.sample("lapse", cb.Uniform(low=0, high=1 - guess)), m.sample("gain", cb.Laplace(loc=0, scale=2))
    with m.plate("N"):
        m.observe("reading", cb.Normal(loc=mu, scale=sigma).at_least(0))
        m.observe("success", cb.Bernoulli(p=guess + (1 - guess - lapse) * sigmoid(gain * m.data("x"))))
    return m


def ordinal(fault=""):
    m = cb.Model("ordinal")
    slope = m.sample("slope", cb.Normal(loc=0, scale=2))
    cuts = m.sample("cuts", cb.Ordered(cb.Normal(loc=0, scale=3), over=m.plate("cut", size=3)))
    with m.plate("N"):
        link = cb.OrderedProbit if fault == "probit" else cb.OrderedLogit
        m.observe("rating", link(loc=slope * m.data("x"), cutpoints=cuts))
    return m
