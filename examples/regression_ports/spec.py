"""The regression of `model.stan`, as a spec."""

from crossbayes.language import Exponential, Model, Normal

model = Model("regression")
alpha = model.sample("alpha", Normal(loc=0, scale=10))
beta = model.sample("beta", Normal(loc=0, scale=2.5))
sigma = model.sample("sigma", Exponential(rate=0.5))
with model.plate("row"):
    model.observe("y", Normal(loc=alpha + beta * model.data("x"), scale=sigma))
