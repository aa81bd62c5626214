"""Mixtures. Each observation's part is written as a latent variable, which the compiler sums out."""

import numpy as np

from crossbayes.language import Beta, Categorical, Dirichlet, HalfNormal, Model, Normal, Ordered, Uniform
from crossbayes.models.corpus.entry import Draws, Entry, from_one


def two_normals() -> Model:
    """Two normal parts, told apart by the order of their means, with simulated data."""
    m = Model("two_normals")
    part = m.plate("part", 2)
    mu = m.sample("mu", Ordered(Normal(loc=0, scale=2), over=part))
    with part:
        sigma = m.sample("sigma", HalfNormal(scale=2))
    theta = m.sample("theta", Beta(a=5, b=5))
    with m.plate("row"):
        z = m.sample("z", Categorical(probs=[theta, 1 - theta]))
        m.observe("y", Normal(loc=mu[z], scale=sigma[z]))
    return m


def several_normals() -> Model:
    """Any number of normal parts, in no order, with simulated data."""
    m = Model("several_normals")
    part = m.plate("part")
    theta = m.sample("theta", Dirichlet(concentration=1, over=part))
    with part:
        mu = m.sample("mu", Normal(loc=0, scale=10))
        sigma = m.sample("sigma", Uniform(low=0, high=10))
    with m.plate("row"):
        z = m.sample("z", Categorical(probs=theta))
        m.observe("y", Normal(loc=mu[z], scale=sigma[z]))
    return m


def topics() -> Model:
    """Latent Dirichlet allocation with two topics (data: Jonasson and Magnusson, 2021)."""
    m = Model("topics")
    document, topic, word = m.plate("document"), m.plate("topic", 2), m.plate("word")
    with document:
        theta = m.sample("theta", Dirichlet(concentration=1, over=topic))
    with topic:
        phi = m.sample("phi", Dirichlet(concentration=1, over=word))
    with m.plate("token"):
        z = m.sample("z", Categorical(probs=theta[{document: m.data("doc", indexes=document)}]))
        m.observe("w", Categorical(probs=phi[{topic: z}]))
    return m


def _parts_by_mean(draws: Draws) -> Draws:
    order = np.argsort(draws["mu"])
    return {name: np.take_along_axis(draws[name], order, axis=-1) for name in ("theta", "mu", "sigma")}


def _topics_by_first_document(draws: Draws) -> Draws:
    order = np.argsort(draws["theta"][..., 0, :])
    return {
        "theta": np.take_along_axis(draws["theta"], order[..., None, :], axis=-1),
        "phi": np.take_along_axis(draws["phi"], order[..., None], axis=-2),
    }


ENTRIES = (
    Entry("low_dim_gauss_mix-low_dim_gauss_mix", two_normals),
    Entry("normal_5-normal_mixture_k", several_normals, lambda data: {"part": data["K"]}, relabel=_parts_by_mean),
    Entry(
        "three_docs1200-ldaK2",
        topics,
        lambda data: {**from_one(document=data["M"]), "word": data["V"], "w": data["w"] - 1},
        relabel=_topics_by_first_document,
        # Two other ways to share the three words out trap chains, though their log likelihoods are about 100 lower.
        tuning={"start": {"phi": [[0.45, 0.45, 0.1], [0.1, 0.1, 0.8]], "theta": [[0.9, 0.1], [0.9, 0.1], [0.1, 0.9]]}},
    ),
)
