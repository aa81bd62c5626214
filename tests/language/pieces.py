"""Small models, each with its log density written out in SciPy. Several join into one spec, to spare builds.

A piece declares itself on a model, fills in its data, and returns the log density of its parameters `v`.
"""

from functools import cache, partial
from itertools import product

import numpy as np
from scipy import special, stats
from scipy.special import logsumexp

from crossbayes import Problem
from crossbayes import math as cm
from crossbayes.language import (
    Bernoulli,
    Beta,
    BetaBinomial,
    Binomial,
    Categorical,
    DiscreteUniform,
    Exponential,
    Flat,
    Gamma,
    HalfFlat,
    Hypergeometric,
    Model,
    NegativeBinomial,
    Normal,
    OrderedLogit,
    OrderedProbit,
    Poisson,
    Uniform,
)
from tests.language.families import (
    CONTINUOUS,
    CUT_CONTINUOUS,
    CUT_DISCRETE,
    FAMILIES,
    FINITE,
    MORE_CONTINUOUS,
    MORE_FINITE,
    STANDARD,
    log_probability,
    negative_binomial,
)

normal = stats.norm.logpdf


def standard(m, name):
    return m.sample(name, Normal(loc=0, scale=1))


def _varied(m, name, family):
    """The family with a variable for each parameter that may be one, and a function that gives SciPy's."""
    ranges = {role: (0.5 * family.parameters[role], 1.5 * family.parameters[role]) for role in family.varied}
    variables = {role: m.sample(f"{name}_{role}", Uniform(low=a, high=b)) for role, (a, b) in ranges.items()}
    log_prior = -sum(np.log(b - a) for a, b in ranges.values())

    def twin(v):
        return family.scipy(**family.parameters | {role: v[f"{name}_{role}"] for role in ranges})

    return family.ours(**family.parameters | variables), twin, log_prior


def as_prior(name, m, data):
    family = FAMILIES[name]
    m.sample(name, family.ours(**family.parameters))
    return lambda v: family.scipy(**family.parameters).logpdf(v[name])


def as_observation(name, m, data):
    family, y = FAMILIES[name], f"seen_{name}"
    ours, twin, log_prior = _varied(m, y, family)
    if not family.varied:
        standard(m, f"beside_{name}")
    with m.plate(f"each_{name}"):
        m.observe(y, ours)
    data[y] = family.scipy(**family.parameters).ppf([0.1, 0.5, 0.5, 0.95])
    return lambda v: log_prior + log_probability(twin(v), data[y]).sum() + _beside(v, f"beside_{name}")


def _beside(v, name):
    return normal(v[name]) if name in v else 0


def as_latent(name, m, data):
    family, z = FAMILIES[name], f"latent_{name}"
    ours, twin, log_prior = _varied(m, z, family)
    slope = standard(m, f"{z}_slope")
    with m.plate(f"each_{z}"):
        m.observe(f"{z}_y", Normal(loc=slope * m.sample(z, ours), scale=1.5))
    y, values = np.array([0.4, 2.5, -1.0]), np.arange(-3, 9)
    data[f"{z}_y"] = y

    def log_density(v):
        joint = twin(v).logpmf(values) + normal(y[:, None], v[f"{z}_slope"] * values, 1.5)
        return log_prior + normal(v[f"{z}_slope"]) + logsumexp(joint, axis=1).sum()

    return log_density


def links(m, data):
    a, b = standard(m, "intercept"), standard(m, "slope")
    with m.plate("case"):
        eta = a + b * m.data("dose")
        m.observe("died", Bernoulli(p=cm.sigmoid(eta)))
        m.observe("hits", Binomial(n=m.data("tries"), p=cm.sigmoid(eta)))
        m.observe("events", Poisson(rate=cm.exp(eta)))
        m.observe("claims", NegativeBinomial(mean=cm.exp(eta), dispersion=2.5))
        m.observe("wait", Exponential(rate=cm.softplus(eta)))
    data |= {"dose": [-1, 0.5, 2], "died": [0, 1, 1], "hits": [0, 3, 4], "tries": [2, 7, 4]}
    data |= {"events": [0, 2, 5], "claims": [1, 0, 9], "wait": [0.2, 1.5, 0.0]}

    def log_density(v):
        eta = v["intercept"] + v["slope"] * np.array(data["dose"])
        each = stats.bernoulli.logpmf(data["died"], special.expit(eta))
        each += stats.binom.logpmf(data["hits"], data["tries"], special.expit(eta))
        each += stats.poisson.logpmf(data["events"], np.exp(eta))
        each += negative_binomial(np.exp(eta), 2.5).logpmf(data["claims"])
        each += stats.expon.logpdf(data["wait"], scale=1 / np.log1p(np.exp(eta)))
        return normal(v["intercept"]) + normal(v["slope"]) + each.sum()

    return log_density


def arithmetic(m, data):
    def formula(xp, a, b, x):
        powers = x**b + b**x + 2**a + a**3 - (-a) ** 2 + (a * x) ** 2 + xp.sqrt(b + x) - abs(a - x) + 1 / (b + x)
        logs = xp.log(b + x) - xp.log1p(b) * xp.expm1(-b) + xp.lgamma(b + x) + xp.logit(b / (b + x + 1))
        picks = xp.maximum(a, x) - xp.minimum(a, 0.1) + xp.where((a < x) & (b > 1) | (x == 2), a, -b) + (a >= x) * a
        return (powers - (logs - picks) + xp.log_rising(b, x) - -a / (b / (x + 1)) / 3) / 10

    class NumPy:
        lgamma, logit = staticmethod(special.gammaln), staticmethod(special.logit)

        def __getattr__(self, name):
            return (lambda a, n: np.log(special.poch(a, n))) if name == "log_rising" else getattr(np, name)

    a, b = standard(m, "a"), m.sample("b", Gamma(shape=2, rate=3))
    with m.plate("sum_of"):
        m.observe("result", Normal(loc=formula(cm, a, b, m.data("x")), scale=2))
    data |= {"x": np.array([0.3, 0.7, 2.0]), "result": [1, -1, 0.5]}
    return lambda v: (
        normal(v["a"])
        + stats.gamma.logpdf(v["b"], 2, scale=1 / 3)
        + normal(data["result"], formula(NumPy(), v["a"], v["b"], data["x"]), 2).sum()
    )


def crossed_plates(m, data):
    """The plates are opened in another order than they were made in, so the data are transposed."""
    item, person = m.plate("item"), m.plate("person")
    with item:
        ease, ceiling = standard(m, "ease"), m.data("ceiling")
    with person:
        skill = m.sample("skill", Uniform(low=m.data("least"), high=2))
        with item:
            luck = m.sample("luck", Uniform(low=-1, high=ceiling))
            m.observe("score", Binomial(n=ceiling, p=cm.sigmoid(skill + ease + luck)))
            with m.plate("repeat"):
                m.observe("time", Normal(loc=luck - skill, scale=ceiling))
        m.observe("overall", Normal(loc=cm.total(luck * ease, item) / item.size + luck[{item: 1}], scale=2))
    with m.plate("retest"):
        who, what = m.data("who", indexes=person), m.data("what", indexes=item)
        m.observe("again", Normal(loc=luck[{person: who, item: what}] + skill[who] - ease[2], scale=2))
    data |= {"ceiling": np.array([3, 5, 2]), "least": np.array([-1, 0.5]), "score": [[1, 4, 0], [3, 2, 2]]}
    data |= {"time": np.arange(24).reshape(2, 3, 4) / 9, "overall": [0.3, -0.8]}
    data |= {"who": [1, 0, 1, 1, 0], "what": [2, 0, 1, 2, 1], "again": [0.1, 0.9, -0.4, 1.3, 0]}

    def log_density(v):
        ease, skill, luck, ceiling = v["ease"], v["skill"], v["luck"].T, data["ceiling"]
        total = normal(ease).sum() - np.log(2 - data["least"]).sum() - 2 * np.log(ceiling + 1).sum()
        total += stats.binom.logpmf(data["score"], ceiling, special.expit(skill[:, None] + ease + luck)).sum()
        total += normal(data["time"], (luck - skill[:, None])[..., None], ceiling[:, None]).sum()
        total += normal(data["overall"], luck @ ease / 3 + luck[:, 1], 2).sum()
        return total + normal(data["again"], luck[data["who"], data["what"]] + skill[data["who"]] - ease[2], 2).sum()

    return log_density


AWKWARD_NAMES = """lambda class None model data target real int vector lower float len sum exp log normal_lpdf square pi
    log_rising np jnp pt pm dist special numpyro step constant i likelihood value x_ x__ centre n_for new"""


def awkward_names(m, data):
    """Keywords, and the functions and variables that generated code uses, in Python, Stan and C++."""
    names = AWKWARD_NAMES.split()
    combined = sum(standard(m, name) * (place + 1) for place, name in enumerate(names)) / 50
    with m.plate("for"):
        scale = cm.exp(combined**2) + cm.log(m.data("print")) + (combined < m.data("if"))
        m.observe("return", Normal(loc=cm.log_rising(scale, 2), scale=scale))
    data |= {"print": [2, 3], "if": [-9, 9], "return": [0.5, 1.5]}

    def log_density(v):
        values = np.array([v[name] for name in names])
        scale = np.exp((values @ np.arange(1, len(names) + 1) / 50) ** 2) + np.log(data["print"]) + [0, 1]
        return normal(values).sum() + normal(data["return"], np.log(scale * (scale + 1)), scale).sum()

    return log_density


def indexed_components(m, data):
    with m.plate("component"):
        mean, share = standard(m, "mean"), m.sample("share", Exponential(rate=2))
    with m.plate("point"):
        m.observe("place", Normal(loc=mean[m.sample("member", Categorical(probs=share))], scale=0.8))
    data |= {"component": 3, "place": np.array([-1.2, 0.3, 0.3, 2.0])}

    def log_density(v):
        joint = np.log(v["share"] / v["share"].sum()) + normal(data["place"][:, None], v["mean"], 0.8)
        return normal(v["mean"]).sum() + stats.expon.logpdf(v["share"], scale=0.5).sum() + logsumexp(joint, 1).sum()

    return log_density


def switched_prior(m, data):
    """The priors of continuous variables depend on a discrete one, which is in no plate."""
    wide = m.sample("wide", Bernoulli(p=0.3))
    m.sample("effect", Normal(loc=0, scale=cm.where(wide, 3, 0.5)))
    m.sample("speed", Gamma(shape=2 + wide, rate=3))
    with m.plate("arm", size=2):
        m.sample("chance", Beta(a=2, b=cm.choose(wide, 2, 5)))

    def given(wide, v):
        total = normal(v["effect"], 0, [0.5, 3][wide]) + stats.gamma.logpdf(v["speed"], 2 + wide, scale=1 / 3)
        return np.log([0.7, 0.3][wide]) + total + stats.beta.logpdf(v["chance"], 2, [2, 5][wide]).sum()

    return lambda v: np.logaddexp(given(0, v), given(1, v))


def structural_zeros(m, data):
    """Where a site is unoccupied, its rates and probabilities are exactly 0 or 1."""
    p, rate = m.sample("detection", Uniform(low=0, high=1)), m.sample("activity", Exponential(rate=2))
    with m.plate("site"):
        occupied = m.sample("occupied", Bernoulli(p=0.4))
        m.observe("calls", Poisson(rate=occupied * rate))
        m.observe("tracks", NegativeBinomial(mean=cm.where(occupied, rate, 0), dispersion=2))
        m.observe("quiet", Binomial(n=3, p=1 - occupied * p))
        with m.plate("visit"):
            m.observe("spotted", Bernoulli(p=occupied * p))
    data |= {"calls": [0, 2, 0], "tracks": [0, 1, 0], "quiet": [3, 1, 3], "spotted": [[0, 0], [0, 1], [1, 0]]}

    def log_density(v):
        p, rate = v["detection"], v["activity"]
        present = stats.poisson.logpmf(data["calls"], rate) + negative_binomial(rate, 2).logpmf(data["tracks"])
        present += stats.binom.logpmf(data["quiet"], 3, 1 - p) + stats.bernoulli.logpmf(data["spotted"], p).sum(1)
        return stats.expon.logpdf(rate, scale=0.5) + np.log(0.4 * np.exp(present) + [0.6, 0, 0]).sum()

    return log_density


def own_ranges(m, data):
    """Each member has its own range, outside which its likelihood is undefined."""
    p = m.sample("catchability", Uniform(low=0, high=1))
    with m.plate("pond"):
        room = m.data("room")
        fish = m.sample("fish", DiscreteUniform(low=m.data("stocked"), high=room))
        m.observe("caught", Binomial(n=fish, p=p))
        m.observe("weed", Normal(loc=p * cm.log(room - fish + 1), scale=2))
    data |= {"stocked": [1, 0, 4], "room": [3, 8, 4], "caught": [2, 0, 1], "weed": [0.5, 1.0, -0.3]}

    def log_density(v):
        total, p = 0, v["catchability"]
        for low, high, caught, weed in zip(*(data[key] for key in ("stocked", "room", "caught", "weed")), strict=True):
            fish = np.arange(low, high + 1)
            likelihood = stats.binom.pmf(caught, fish, p) * stats.norm.pdf(weed, p * np.log(high - fish + 1), 2)
            total += np.log(likelihood.mean())
        return total

    return log_density


def indexed_latent(m, data):
    """Long-format observations reach their group's discrete variable through an index."""
    lift = standard(m, "lift")
    with m.plate("firm") as firm:
        kind = m.sample("kind", Binomial(n=2, p=0.4))
    with m.plate("sale"):
        m.observe("price", Normal(loc=lift * kind[m.data("seller", indexes=firm)], scale=1.5))
    data |= {"firm": 4, "seller": [0, 3, 3, 1, 0], "price": [0.2, 1.9, 2.4, -0.5, 0.8]}

    def given(kinds, lift):
        return stats.binom.logpmf(kinds, 2, 0.4).sum() + normal(data["price"], lift * kinds[data["seller"]], 1.5).sum()

    every = np.array(list(product(range(3), repeat=4)))
    return lambda v: normal(v["lift"]) + logsumexp([given(kinds, v["lift"]) for kinds in every])


def coupled_latents(m, data):
    """A global discrete variable, one for each region, and one for each plot of a region, each tied to the last."""
    p = m.sample("use", Uniform(low=0, high=1))
    with m.plate("start") as start, m.plate("finish"):
        moves = m.data("moves")
    season = m.sample("season", Categorical(probs=[0.3, 0.7]))
    with m.plate("region"):
        settled = m.sample("settled", Categorical(probs=moves[{start: season}]))
        with m.plate("plot"):
            used = m.sample("used", Bernoulli(p=settled * p))
            m.observe("nests", Poisson(rate=used * (1 + season + p)))
    data |= {"moves": np.array([[0.8, 0.2], [0.4, 0.6]]), "nests": np.array([[0, 0], [2, 0], [1, 3]])}

    def given(season, p):
        nests, (empty, settled) = data["nests"], data["moves"][season]
        plots = p * stats.poisson.pmf(nests, 1 + season + p) + (1 - p) * (nests == 0)
        return [0.3, 0.7][season] * (empty * (nests == 0).all(1) + settled * plots.prod(1)).prod()

    return lambda v: np.log(given(0, v["use"]) + given(1, v["use"]))


def trigonometry(m, data):
    def formula(xp, atan, a, x):
        return xp.sin(a * x) + xp.cos(a + x) + xp.tan(a / 4) + xp.tanh(a * x) + atan(a - x)

    a = standard(m, "sin")
    with m.plate("angle"):
        m.observe("normal_log_odds", Normal(loc=formula(cm, cm.atan, a, m.data("cos")) + cm.normal_cdf(a), scale=2))
    x, y = np.array([0.3, -7.0, 9]), [1, -1, 0.5]
    data |= {"cos": x, "normal_log_odds": y}
    return lambda v: (
        normal(v["sin"]) + normal(y, formula(np, np.arctan, v["sin"], data["cos"]) + special.ndtr(v["sin"]), 2).sum()
    )


def along_a_plate(m, data):
    """Logits and cutpoints along a plate, and the functions that combine its members."""
    with m.plate("option") as option:
        worth, gap = standard(m, "worth"), m.sample("gap", Exponential(rate=2))
    with m.plate("shopper"):
        with option:
            utility = worth * m.data("appeal") + 900
        m.observe("bought", Categorical(logits=utility))
        m.observe("kept", Categorical(probs=cm.softmax(utility, option)))
        mood = cm.logsumexp(utility, option) - 900
        m.observe("stars", OrderedProbit(loc=mood, cutpoints=cm.cumsum(gap, option)))
        m.observe("grade", OrderedLogit(loc=mood, cutpoints=cm.cumsum(gap, option)).censored(high=2))
    appeal, rows = np.array([[1, 2, 0.5], [0, -1, 3], [2, 2, 1], [1, 0, 0]]), np.arange(4)
    data |= {
        "appeal": appeal,
        "bought": [0, 2, 1, 1],
        "kept": [1, 1, 0, 2],
        "stars": [0, 3, 2, 1],
        "grade": [2, 0, 1, 2],
    }

    def log_density(v):
        utility, cuts = v["worth"] * appeal, np.array([-np.inf, *v["gap"].cumsum(), np.inf])
        shares, mood = special.log_softmax(utility, 1), logsumexp(utility, 1, keepdims=True)
        stars, grades = np.diff(special.ndtr(cuts - mood)), np.diff(special.expit(cuts[[0, 1, 2, 4]] - mood))
        each = shares[rows, data["bought"]] + shares[rows, data["kept"]]
        each += np.log(stars[rows, data["stars"]] * grades[rows, data["grade"]])
        return normal(v["worth"]).sum() + stats.expon.logpdf(v["gap"], scale=0.5).sum() + each.sum()

    return log_density


def limits(m, data):
    """Flat priors, bounds that move, limits by row, and censoring of what has been truncated."""
    level, spread = m.sample("level", Flat()), m.sample("spread", HalfFlat())
    floor = m.sample("floor", Flat().at_most(0.1))
    with m.plate("reading"):
        m.observe("above", Normal(loc=level, scale=spread).at_least(floor))
        m.observe("timed", Normal(loc=level, scale=spread).between(0, 4).censored(low=0.5, high=m.data("deadline")))
        m.observe("tally", Poisson(rate=spread).at_least(1).censored(high=3))
    data |= {"above": [0.2, 1, 3], "timed": [0.5, 2, 3.5], "deadline": [1, 2, 9], "tally": [1, 3, 2]}

    def log_density(v):
        whole, counts = stats.norm(v["level"], v["spread"]), stats.poisson(v["spread"])
        timed = stats.truncnorm(*(np.array([0, 4]) - v["level"]) / v["spread"], v["level"], v["spread"])
        total = (whole.logpdf(data["above"]) - whole.logsf(v["floor"])).sum()
        total += timed.logcdf(0.5) + timed.logsf(2) + timed.logpdf(3.5)
        return total + counts.logpmf([1, 2]).sum() + counts.logsf(2) - 3 * counts.logsf(0)

    return log_density


def limits_under_a_sum(m, data):
    """A censored count whose rate may be 0, and counts whose ranges a latent variable sets."""
    p = m.sample("share_seen", Uniform(low=0, high=1))
    with m.plate("lake"):
        stock = m.sample("stock", DiscreteUniform(low=0, high=6))
        m.observe("bites", Poisson(rate=stock * p).censored(high=2))
        m.observe("netted", BetaBinomial(n=stock, a=p, b=2))
        m.observe("tagged", Hypergeometric(population=stock + 1, successes=2, draws=3))
        m.observe("landed", Binomial(n=stock, p=p).at_least(2))
    data |= {"bites": [0, 2, 1], "netted": [0, 3, 1], "tagged": [2, 0, 1], "landed": [2, 3, 2]}

    def log_density(v):
        p, stock = v["share_seen"], np.arange(2, 7)[:, None]
        bites = np.where([0, 1, 0], stats.poisson.sf(1, stock * p), stats.poisson.pmf(data["bites"], stock * p))
        rest = stats.betabinom.pmf(data["netted"], stock, p, 2) * stats.hypergeom.pmf(data["tagged"], stock + 1, 2, 3)
        landed = stats.binom.pmf(data["landed"], stock, p) / stats.binom.sf(1, stock, p)
        return np.log((bites * rest * landed).sum(0) / 7).sum()

    return log_density


def _each(role, families):
    return {f"{name}_{role.__name__}": partial(role, name) for name in families}


def _named(*pieces):
    return {piece.__name__: piece for piece in pieces}


GROUPS = {
    "families": _each(as_prior, CONTINUOUS) | _each(as_observation, STANDARD) | _named(links),
    "more": _each(as_prior, [*MORE_CONTINUOUS, "normal_at_most", "student_t_at_least", "cauchy_between"])
    | _each(as_observation, MORE_CONTINUOUS | MORE_FINITE),
    "cut": _each(as_observation, CUT_CONTINUOUS),
    "cut_counts": _each(as_observation, CUT_DISCRETE),
    "latents": _each(as_latent, FINITE | MORE_FINITE),
    "switches": _named(indexed_components, switched_prior, structural_zeros, own_ranges, indexed_latent),
    "structure": _named(arithmetic, crossed_plates, coupled_latents),
    "functions": _named(trigonometry, along_a_plate),
    "limits": _named(limits, limits_under_a_sum),
    "names": _named(awkward_names),
}
PIECES = {name: piece for group in GROUPS.values() for name, piece in group.items()}


@cache
def assemble(*names):
    """The problem that joins these pieces, and each piece's parameters and log density."""
    m, data, parts, taken = Model("pieces"), {}, [], 0
    for name in names:
        log_density = PIECES[name](m, data)
        parameters = m.build().parameters
        parts.append((parameters[taken:], log_density))
        taken = len(parameters)
    return Problem(m.build(), data), parts
