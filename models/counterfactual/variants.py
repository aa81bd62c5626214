"""Which rule do people follow? The variant as a discrete latent variable, given their mean ratings."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from crossbayes.errors import InputError
from crossbayes.inference.problem import Problem
from crossbayes.language import Categorical, Gamma, Model, Normal, Spec, Uniform
from crossbayes.math import choose, exp
from crossbayes.models.counterfactual.evaluation import RatedManipulation
from crossbayes.models.counterfactual.network import Floats
from crossbayes.models.counterfactual.propagation import predict
from crossbayes.models.counterfactual.rules import Rule
from crossbayes.reporting.table import Table
from crossbayes.results.posterior import Posterior

RIVALS = ("linear", "noisy_or", "no_change")
"""The values of `variant`, in order. Both rules are clamped; unclamped, activation decays to no change."""
PAPER_SCALE = (1.0, 7.0)

_RULES: dict[str, Rule] = {"linear": "linear", "noisy_or": "noisy-or"}
_FEWEST_ITEMS = 3


@cache
def variant_spec() -> Spec:
    """Mean ratings fall in a straight line with the predicted change. Priors are in proportion to the scale's span.

    The height of the line is the same unknown for every variant, so the data are `contrasts`, from which it cancels.
    """
    m = Model("variants")
    span = m.data("span")
    variant = m.sample("variant", Categorical(probs=[1] * len(RIVALS)))
    drop = m.sample("drop", Gamma(shape=4, rate=6 / span))
    noise = m.report("noise", span * exp(m.sample("log_noise", Uniform(low=-7, high=0))))
    with m.plate("contrast"):
        change = choose(variant, m.data("linear"), m.data("noisy_or"), 0)
        m.observe("rating", Normal(loc=-drop * change, scale=noise))
    for number, name in enumerate(RIVALS):
        m.report(f"p_{name}", variant == number)
    return m.build()


def variant_problem(rated: Sequence[RatedManipulation], scale: tuple[float, float] = PAPER_SCALE) -> Problem:
    """The spec bound to ratings, as `read_ratings` gives them, on a scale from `scale[0]` to `scale[1]`."""
    lowest, highest = scale
    if not lowest < highest:
        raise InputError(f"a rating scale must run from low to high, not from {lowest:g} to {highest:g}")
    for item in rated:
        for place in np.flatnonzero((item.ratings < lowest) | (item.ratings > highest))[:1]:
            raise InputError(
                f"without {item.removed!r}, {item.network.features[item.features[place]]!r} is rated "
                f"{item.ratings[place]:g}, off the scale of {lowest:g} to {highest:g}; give your own with --scale"
            )
    ratings = np.concatenate([item.ratings for item in rated])
    return bound(ratings, predictions(rated), scale)


def bound(ratings: Floats, changes: Mapping[str, Floats], scale: tuple[float, float] = PAPER_SCALE) -> Problem:
    """The spec bound to each item's mean rating, and to the change that each rule predicts for it."""
    if len(ratings) < _FEWEST_ITEMS:
        raise InputError(f"comparing the variants needs ratings of at least {_FEWEST_ITEMS} items, not {len(ratings)}")
    data = {name: contrasts(values) for name, values in {"rating": ratings, **changes}.items()}
    return Problem(variant_spec(), {"span": scale[1] - scale[0], **data})


def contrasts(values: Floats) -> Floats:
    """Helmert's: each value less the mean of those before it, scaled so that independent noise stays as it was."""
    before = np.arange(1, len(values))
    return np.asarray((values[1:] - values.cumsum()[:-1] / before) * np.sqrt(before / (before + 1)))


def predictions(rated: Sequence[RatedManipulation]) -> dict[str, Floats]:
    """The change that each rule predicts for every item."""
    return {
        name: np.concatenate(
            [predict(item.network, item.removed, rule=rule).changes[0, item.features] for item in rated]
        )
        for name, rule in _RULES.items()
    }


def variant_probabilities(posterior: Posterior) -> Table:
    """The posterior probability of each variant, with its Monte Carlo standard error."""
    return Table.from_rows(
        {"variant": name, "probability": float(posterior.mean(f"p_{name}")), "mcse": float(posterior.mcse(f"p_{name}"))}
        for name in RIVALS
    )
