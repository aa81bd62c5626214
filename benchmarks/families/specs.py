"""A model of each of the corpus's seven families, written as a user would: as it reads, with no thought for speed."""

from crossbayes.language import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    HalfNormal,
    MarkovChain,
    Model,
    Normal,
    Ordered,
    Uniform,
)
from crossbayes.math import recur, total


def _linear_predictor(m, row):
    predictor = m.plate("predictor")
    intercept = m.sample("intercept", Normal(loc=0, scale=5))
    with predictor:
        slope = m.sample("slope", Normal(loc=0, scale=2.5))
    with row, predictor:
        x = m.data("x")
    return intercept + total(slope * x, predictor)


def regression():
    m = Model("regression")
    row = m.plate("row")
    mean = _linear_predictor(m, row)
    noise = m.sample("noise", HalfNormal(scale=2))
    with row:
        m.observe("y", Normal(loc=mean, scale=noise))
    return m


def glm():
    m = Model("glm")
    row = m.plate("row")
    log_odds = _linear_predictor(m, row)
    with row:
        m.observe("y", Bernoulli(logit=log_odds))
    return m


def multilevel():
    m = Model("multilevel")
    centre, slope = (m.sample(name, Normal(loc=0, scale=5)) for name in ("centre", "slope"))
    spread, noise = (m.sample(name, HalfNormal(scale=1)) for name in ("spread", "noise"))
    with m.plate("groups") as groups:
        level = m.sample("level", Normal(loc=centre, scale=spread))
    with m.plate("row"):
        m.observe("y", Normal(loc=level[m.data("group", indexes=groups)] + slope * m.data("x"), scale=noise))
    return m


def capture():
    """Site occupancy: a species may be present, by the habitat, and yet go unseen on every visit."""
    m = Model("capture")
    intercept, slope = (m.sample(name, Normal(loc=0, scale=1.5)) for name in ("intercept", "slope"))
    detection = m.sample("detection", Beta(a=2, b=2))
    visits = m.data("visits")
    with m.plate("site"):
        present = m.sample("present", Bernoulli(logit=intercept + slope * m.data("x")))
        m.observe("y", Binomial(n=visits, p=present * detection))
    return m


def mixture():
    m = Model("mixture")
    part = m.plate("part", 2)
    centre = m.sample("centre", Ordered(Normal(loc=0, scale=3), over=part))
    with part:
        width = m.sample("width", HalfNormal(scale=1))
    share = m.sample("share", Beta(a=4, b=4))
    with m.plate("row"):
        z = m.sample("z", Categorical(probs=[share, 1 - share]))
        m.observe("y", Normal(loc=centre[z], scale=width[z]))
    return m


def markov():
    m = Model("markov")
    state, time = m.plate("state", 2), m.plate("time")
    centre = m.sample("centre", Ordered(Normal(loc=0, scale=3), over=state))
    noise = m.sample("noise", HalfNormal(scale=1))
    with state:
        moves = m.sample("moves", Dirichlet(concentration=2, over=state.twin))
    with time:
        first = Categorical(probs=[0.5, 0.5])
        z = m.sample("z", MarkovChain(along=time, first=first, then=lambda z: Categorical(probs=moves[{state: z}])))
        m.observe("y", Normal(loc=centre[z], scale=noise))
    return m


def series():
    """Exponential smoothing, with a level that returns to its centre. `history` is a copy of y."""
    m = Model("series")
    centre = m.sample("centre", Normal(loc=0, scale=5))
    memory, gain = (m.sample(name, Uniform(low=0, high=1)) for name in ("memory", "gain"))
    noise = m.sample("noise", HalfNormal(scale=2))
    with m.plate("time") as time:
        y = m.data("history")
        level = recur(time, centre, lambda level: centre + memory * (level - centre) + gain * (y - level))
        m.observe("y", Normal(loc=level, scale=noise))
    return m
