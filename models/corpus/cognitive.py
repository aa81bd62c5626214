"""Six models of the kinds that cognitive science fits. They come with no data: `crossbayes.simulate` makes some."""

from crossbayes.ir.expr import Expr
from crossbayes.language import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    HalfNormal,
    LogNormal,
    Model,
    Normal,
    Ordered,
    OrderedProbit,
    Uniform,
)
from crossbayes.language.plates import Plate
from crossbayes.math import exp, normal_cdf, recur, sigmoid, where


def q_learning() -> Model:
    """People learn the values of two options from their rewards, and choose by softmax.

    `history` is a copy of `choice`, which is 0 or 1, and `reward` is what that choice paid.
    """
    m = Model("q_learning")
    person, trial = m.plate("person"), m.plate("trial")
    rate = m.report("rate", sigmoid(_varying(m, "logit_rate", person)))
    sensitivity = m.report("sensitivity", exp(_varying(m, "log_sensitivity", person)))
    with person, trial:
        chose_right, reward = m.data("history"), m.data("reward")

        def learn(left: Expr, right: Expr) -> tuple[Expr, Expr]:
            return left + (1 - chose_right) * rate * (reward - left), right + chose_right * rate * (reward - right)

        left, right = recur(trial, (0.5, 0.5), learn)
        m.observe("choice", Bernoulli(logit=sensitivity * (right - left)))
    return m


def signal_detection() -> Model:
    """Each person's sensitivity and criterion, from hits and false alarms, with signal and noise of equal variance."""
    m = Model("signal_detection")
    person = m.plate("person")
    d, c = _varying(m, "d", person), _varying(m, "c", person)
    with person:
        m.observe("hits", Binomial(n=m.data("signals"), p=normal_cdf(d / 2 - c)))
        m.observe("false_alarms", Binomial(n=m.data("noises"), p=normal_cdf(-d / 2 - c)))
    return m


def guessers() -> Model:
    """Some people guess at true-or-false questions, and the rest know some answers. Any answer may be missing."""
    m = Model("guessers")
    person, question = m.plate("person"), m.plate("question")
    share = m.sample("share", Beta(a=1, b=1))
    with question:
        ease = m.sample("ease", Uniform(low=0.5, high=1))
    with person:
        guesses = m.sample("guesses", Bernoulli(p=share))
        with question:
            m.observe("correct", Bernoulli(p=where(guesses == 1, 0.5, ease)))
    return m


def ratings() -> Model:
    """Answers on a scale, which cut a latent normal value that the condition shifts."""
    m = Model("ratings")
    effect = m.sample("effect", Normal(loc=0, scale=1))
    cutpoints = m.sample("cutpoints", Ordered(Normal(loc=0, scale=2), over=m.plate("threshold")))
    with m.plate("answer"):
        m.observe("rating", OrderedProbit(loc=effect * m.data("condition"), cutpoints=cutpoints))
    return m


def response_times() -> Model:
    """Lognormal response times in seconds. A trial with no response by the deadline is recorded as the deadline."""
    m = Model("response_times")
    deadline = m.data("deadline")
    mu, effect = (m.sample(name, Normal(loc=0, scale=1)) for name in ("mu", "effect"))
    sigma = m.sample("sigma", HalfNormal(scale=1))
    with m.plate("trial"):
        m.observe("time", LogNormal(loc=mu + effect * m.data("condition"), scale=sigma).censored(high=deadline))
    return m


def dawid_skene() -> Model:
    """The true class of each item, and each rater's confusions. The prior that raters beat chance names the classes.

    Each other naming is a minor mode that can trap a chain, so give `confusion` a `start` that beats chance.
    """
    m = Model("dawid_skene")
    item, rater, kind = m.plate("item"), m.plate("rater"), m.plate("kind")
    prevalence = m.sample("prevalence", Dirichlet(concentration=2, over=kind))
    with rater, kind:
        is_right = kind.position == kind.twin.position
        confusion = m.sample("confusion", Dirichlet(concentration=where(is_right, 8, 2), over=kind.twin))
    with item:
        truth = m.sample("truth", Categorical(probs=prevalence))
        with rater:
            m.observe("label", Categorical(probs=confusion[{kind: truth}]))
    return m


def _varying(m: Model, name: str, person: Plate) -> Expr:
    """A value for each person, from a normal population. It is centred, which suits many trials a person."""
    mean = m.sample(f"mean_{name}", Normal(loc=0, scale=2))
    spread = m.sample(f"sd_{name}", HalfNormal(scale=1))
    with person:
        return m.sample(name, Normal(loc=mean, scale=spread))
