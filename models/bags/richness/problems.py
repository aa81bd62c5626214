"""From counts and stated priors to a `Problem` that any backend can fit."""

import math
from typing import Any, Literal, get_args

import numpy as np

from crossbayes.errors import InputError
from crossbayes.inference.problem import Problem
from crossbayes.ir.arrays import Array
from crossbayes.models.bags.counts import Counts
from crossbayes.models.bags.richness.priors import DEFAULT_ALPHA_PRIOR, DEFAULT_K_PRIOR, PRESETS, StatedPrior
from crossbayes.models.bags.spec import Sharing, bag_spec, pitman_yor_spec


def stated_priors(k_prior: str | None, alpha_prior: str | None, preset: str | None) -> tuple[StatedPrior, StatedPrior]:
    """The priors on k and alpha: those given, or else the preset's, or else the defaults."""
    if preset is not None and preset not in PRESETS:
        raise InputError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
    on_k, on_alpha = PRESETS[preset] if preset else (DEFAULT_K_PRIOR, DEFAULT_ALPHA_PRIOR)
    return (
        StatedPrior.parse(on_k if k_prior is None else k_prior, "k"),
        StatedPrior.parse(on_alpha if alpha_prior is None else alpha_prior, "alpha"),
    )


def occupied(counts: Counts) -> Counts:
    """The bags that hold any tokens."""
    return subset(counts, np.flatnonzero(counts.spectra.tokens))


def subset(counts: Counts, bags: Array) -> Counts:
    groups = counts.groups and tuple(counts.groups[bag] for bag in bags)
    return Counts(tuple(counts.labels[bag] for bag in bags), counts.spectra.select(bags), groups, counts.layout)


def distinct(*columns: Array) -> tuple[Array, Array]:
    """One member for each distinct row of the columns, in the rows' sorted order, and each member's row."""
    _, first, row = np.unique(np.column_stack(columns), axis=0, return_index=True, return_inverse=True)
    return first, row.ravel()


def group_numbers(counts: Counts) -> Array:
    """For each bag, its group's place in alphabetical order."""
    return np.unique(counts.groups or [""] * len(counts), return_inverse=True)[1]


def owners(counts: Counts, sharing: Sharing) -> Array:
    """For each bag, which value of a parameter it has, as a number from 0."""
    return group_numbers(counts) if sharing == "group" else np.arange(len(counts)) * (sharing == "separate")


def sharing_for(counts: Counts, alpha: str | None) -> Sharing:
    sharing = alpha or ("group" if counts.groups else "shared")
    if sharing not in get_args(Sharing):
        raise InputError(f"alpha cannot be {alpha!r}; choose from {', '.join(get_args(Sharing))}")
    if sharing == "group" and not counts.groups:
        raise InputError("an alpha for each group needs --group, the column that holds the groups")
    return sharing  # type: ignore[return-value]


def check_room(counts: Counts, k_prior: StatedPrior) -> None:
    richest, cap = counts.spectra.types.argmax(), k_prior.data.get("max_types", math.inf)
    if (types := counts.spectra.types[richest]) > cap:
        raise InputError(f"bag {counts.labels[richest]!r} has {types:,} types, more than the prior {k_prior} allows")


def bag_problem(counts: Counts, k_prior: StatedPrior, alpha_prior: StatedPrior, sharing: Sharing) -> Problem:
    check_room(counts, k_prior)
    data, labels = _bags(counts, sharing)
    spec = bag_spec(alpha_prior.declare, k_prior.declare, sharing, None)
    return Problem(spec, data | k_prior.data | alpha_prior.data, labels=labels)


def pitman_yor_priors(counts: Counts) -> dict[str, float]:
    """The ends of the uniform priors. A concentration near the number of types seen must stay within reach."""
    most = max(8, math.ceil(math.log(10 * counts.spectra.types.max())))
    return {"max_discount": 0.9, "min_log_concentration": -3, "max_log_concentration": most}


def pitman_yor_problem(
    counts: Counts, priors: dict[str, float], sharing: Sharing, discount_sharing: Literal["shared", "separate"]
) -> Problem:
    data, labels = _bags(counts, sharing)
    return Problem(pitman_yor_spec(sharing, discount_sharing), data | priors, labels=labels)


def _bags(counts: Counts, sharing: Sharing) -> tuple[dict[str, Any], dict[str, tuple[str, ...]]]:
    if sharing != "group" or not counts.groups:
        return {"counts": counts.spectra}, {"bag": counts.labels}
    data = {"counts": counts.spectra, "group_of_bag": group_numbers(counts)}
    return data, {"bag": counts.labels, "group": tuple(sorted(set(counts.groups)))}
