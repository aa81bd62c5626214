"""Hidden Markov models. The path of states is written as a latent variable, which the compiler sums out."""

import numpy as np

from crossbayes.ir.expr import Expr, Operand
from crossbayes.language import Categorical, Dirichlet, Exponential, MarkovChain, Model, Normal, Ordered
from crossbayes.language.plates import Plate
from crossbayes.math import choose
from crossbayes.models.corpus.entry import Data, Draws, Entry


def _two_states(m: Model, state: Plate, time: Plate, concentration: Operand) -> Expr:
    """A path that starts in either state alike. `theta` has a row of transition probabilities for each state."""
    with state:
        theta = m.sample("theta", Dirichlet(concentration=concentration, over=state.twin))
    with time:
        start = Categorical(probs=[0.5, 0.5])
        return m.sample("z", MarkovChain(along=time, first=start, then=lambda z: Categorical(probs=theta[{state: z}])))


def two_levels() -> Model:
    """A series that moves between two levels, with simulated data."""
    m = Model("two_levels")
    state, time = m.plate("state", 2), m.plate("time")
    mu = m.sample("mu", Ordered(Normal(loc=choose(state.position, 3, 10), scale=1).at_least(0), over=state))
    z = _two_states(m, state, time, concentration=1)
    with time:
        m.observe("y", Normal(loc=mu[z], scale=1))
    return m


def drive_exponential() -> Model:
    """Whether a basketball player is driving to the hoop, from 1 / speed (u) and the distance to it (v)."""
    m = Model("drive_exponential")
    state, time = m.plate("state", 2), m.plate("time")
    prior = Ordered(Normal(loc=choose(state.position, 0, 3), scale=1).at_least(0), over=state)
    phi, lambda_ = m.sample("phi", prior), m.sample("lambda", prior)
    with state, state.twin:
        alpha = m.data("alpha")
    z = _two_states(m, state, time, concentration=alpha)
    with time:
        m.observe("u", Exponential(rate=phi[z]))
        m.observe("v", Exponential(rate=lambda_[z]))
    return m


def drive_normal() -> Model:
    """The same, from the logs of the two measures, with normal noise of known scales."""
    m = Model("drive_normal")
    state, time = m.plate("state", 2), m.plate("time")
    prior = Ordered(Normal(loc=choose(state.position, 0, 3), scale=1), over=state)
    phi, lambda_ = m.sample("phi", prior), m.sample("lambda", prior)
    tau, rho = m.data("tau"), m.data("rho")
    with state, state.twin:
        alpha = m.data("alpha")
    z = _two_states(m, state, time, concentration=alpha)
    with time:
        m.observe("u", Normal(loc=phi[z], scale=tau))
        m.observe("v", Normal(loc=lambda_[z], scale=rho))
    return m


def _transition_matrix(draws: Draws, _: Data) -> Draws:
    return {"theta": np.stack([draws["theta1"], draws["theta2"]], axis=-2)}


ENTRIES = (
    Entry("hmm_example-hmm_example", two_levels, parameters=_transition_matrix),
    Entry(
        "bball_drive_event_0-hmm_drive_0",
        drive_exponential,
        parameters=_transition_matrix,
        tuning={"target_accept": 0.95},
    ),
    Entry("bball_drive_event_1-hmm_drive_1", drive_normal, parameters=_transition_matrix),
)
