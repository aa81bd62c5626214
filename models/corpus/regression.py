"""Linear regressions."""

from crossbayes.ir.expr import Operand
from crossbayes.language import Flat, HalfCauchy, HalfFlat, HalfNormal, LogNormal, Model, Normal, StudentT
from crossbayes.math import total
from crossbayes.models.corpus.entry import Entry


def earnings() -> Model:
    """Log earnings on height, sex and their interaction (Gelman and Hill, 2006)."""
    m = Model("earnings")
    with m.plate("term", 4):
        beta = m.sample("beta", Flat())
    sigma = m.sample("sigma", HalfFlat())
    with m.plate("person"):
        height, male = m.data("height"), m.data("male")
        mean = beta[0] + beta[1] * height + beta[2] * male + beta[3] * height * male
        m.observe("earn", LogNormal(loc=mean, scale=sigma))
    return m


def kid_scores() -> Model:
    """Children's test scores on their mothers' schooling and IQ (Gelman and Hill, 2006)."""
    m = Model("kid_scores")
    with m.plate("term", 4):
        beta = m.sample("beta", Flat())
    sigma = m.sample("sigma", HalfCauchy(scale=2.5))
    with m.plate("child"):
        school, iq = m.data("mom_hs"), m.data("mom_iq")
        mean = beta[0] + beta[1] * school + beta[2] * iq + beta[3] * school * iq
        m.observe("kid_score", Normal(loc=mean, scale=sigma))
    return m


def party_identification() -> Model:
    """Party identification in the National Election Study (Gelman and Hill, 2006)."""
    m = Model("party_identification")
    with m.plate("term", 9):
        beta = m.sample("beta", Flat())
    sigma = m.sample("sigma", HalfFlat())
    with m.plate("person"):
        ideology, race, age = m.data("real_ideo"), m.data("race_adj"), m.data("age_discrete")
        education, gender, income = m.data("educ1"), m.data("gender"), m.data("income")
        predictors: list[Operand] = [1, ideology, race, age == 2, age == 3, age == 4, education, gender, income]
        m.observe("partyid7", Normal(loc=sum(beta[k] * x for k, x in enumerate(predictors)), scale=sigma))
    return m


def diamonds() -> Model:
    """Log prices of diamonds on centred predictors, with brms's priors (data: Wickham, 2016)."""
    m = Model("diamonds")
    diamond, predictor = m.plate("diamond"), m.plate("predictor")
    with predictor:
        b = m.sample("b", Normal(loc=0, scale=1))
    intercept = m.sample("Intercept", StudentT(df=3, loc=8, scale=10))
    sigma = m.sample("sigma", StudentT(df=3, loc=0, scale=10).at_least(0))
    with diamond:
        with predictor:
            x = m.data("X")
        centred = x - total(x, diamond) / diamond.size
        m.observe("Y", Normal(loc=intercept + total(b * centred, predictor), scale=sigma))
    return m


def linear_regression() -> Model:
    """A regression on correlated predictors, with simulated data."""
    m = Model("linear_regression")
    row, predictor = m.plate("row"), m.plate("predictor")
    with predictor:
        beta = m.sample("beta", Normal(loc=0, scale=10))
    sigma = m.sample("sigma", HalfNormal(scale=10))
    with row:
        with predictor:
            x = m.data("X")
        m.observe("y", Normal(loc=total(beta * x, predictor), scale=sigma))
    return m


ENTRIES = (
    Entry("earnings-logearn_interaction", earnings),
    Entry("kidiq-kidscore_interaction", kid_scores),
    Entry("nes2000-nes", party_identification),
    Entry("diamonds-diamonds", diamonds, lambda data: {"X": data["X"][:, 1:]}),  # the first column is all ones
    Entry("sblrc-blr", linear_regression),
)
