"""`fit`: from a table of counts to what can be said of the types not yet seen."""

import math
from typing import Any

import numpy as np

from crossbayes.errors import InputError, UnsupportedError
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.models.bags.counts import Counts, read_counts
from crossbayes.models.bags.richness.choice import Assigned, Choice, Fitter, choose
from crossbayes.models.bags.richness.estimators import SURPRISING, chao1, looks_filtered, rarefied
from crossbayes.models.bags.richness.problems import (
    check_room,
    distinct,
    group_numbers,
    pitman_yor_priors,
    sharing_for,
    stated_priors,
    subset,
)
from crossbayes.models.bags.richness.profile import Profile
from crossbayes.models.bags.richness.result import COLUMNS, FILTERED, MISFIT, UNBOUNDED, Richness
from crossbayes.models.bags.richness.sizes import MAX_TOKENS, Size
from crossbayes.models.bags.richness.urn import singleton_check
from crossbayes.models.bags.richness.variants import LEVELS, Family, Priors, Variant
from crossbayes.partitions.spectra import Spectra
from crossbayes.reporting.table import Table
from crossbayes.sampler import MAX_ENUMERATED

MAX_BAGS = 100_000
MAX_FITTED_TOKENS = 2 * 10**10
"""Past this, rounding in the log likelihood starts to show."""
FAMILIES: tuple[Family, ...] = ("bags", "pitman-yor")


def fit(
    source: Any,
    *,
    at: str | float = "2x",
    k_prior: str | None = None,
    alpha_prior: str | None = None,
    preset: str | None = None,
    alpha: str | None = None,
    variant: str = "auto",
    layout: str | None = None,
    group: str | None = None,
    sheet: str | int | None = None,
    settings: Settings | None = None,
    progress: bool = False,
) -> Richness:
    """Fit all the bags of `source`, which is anything that `read_counts` takes. docs/fit.md explains the options.

    >>> result = fit({"north": [10, 1, 1], "south": [4, 4, 4]}, preset="paper", at=100)
    >>> result.table["k_median"].tolist()
    [12, 12]
    """
    settings, size = settings or Settings.load(), Size.parse(at)
    stated = (k_prior, alpha_prior, preset) != (None, None, None)
    families = _families(variant, stated=stated)
    on_k, on_alpha = stated_priors(k_prior, alpha_prior, preset)
    counts = read_counts(source, layout=layout, group=group, sheet=sheet)
    if len(counts) > MAX_BAGS:
        raise InputError(f"{len(counts):,} bags are past the limit of {MAX_BAGS:,}")
    if (tokens := counts.spectra.tokens.sum()) > MAX_FITTED_TOKENS:
        raise InputError(f"{tokens:,} tokens are past the limit of {MAX_FITTED_TOKENS:,}")
    if size.of(counts.spectra.tokens).max() > MAX_TOKENS:
        raise InputError(f"cannot predict at {size}, which is past the limit of {MAX_TOKENS:.0e} tokens")
    if "bags" in families:
        check_room(counts, on_k)
        width = on_k.data.get("max_types", math.inf) - on_k.data.get("min_types", 1)
        if settings.discrete == "enumerate" and width >= MAX_ENUMERATED:
            raise UnsupportedError(
                f"enumerate handles up to {MAX_ENUMERATED:,} values of k, and {on_k} has more; "
                "use marginalise, or a narrower --k-prior"
            )
    sharing = sharing_for(counts, alpha) if stated or alpha or counts.groups else None

    order = _standard_order(counts)
    fitter = Fitter(subset(counts, order), Priors(on_k, on_alpha, pitman_yor_priors(counts)), settings, progress)
    profile = Profile.of(fitter.counts.spectra)
    if sharing and families == ("bags",):
        choice = Choice({Variant("bags", sharing): np.arange(len(order))}, {}, {})
    else:
        choice = choose(fitter, profile, families, sharing)
    assigned = _assigned(fitter, choice)
    in_full = k_prior is not None or preset is not None
    columns = _from_fits(fitter, profile, assigned, size, in_full=in_full)
    columns |= _predictions(fitter.counts.spectra, columns, size)
    columns |= _types_in_all(fitter.counts.spectra, profile, columns, in_full=in_full)
    in_file_order = [each._replace(bags=order[each.bags]) for each in assigned]
    return Richness(counts, _table(counts, order, columns), size, in_file_order, choice.scores, fitter.priors, settings)


def _families(variant: str, *, stated: bool) -> tuple[Family, ...]:
    if variant not in ("auto", *FAMILIES):
        raise InputError(f"there is no variant {variant!r}; choose from auto, {', '.join(FAMILIES)}")
    if stated and variant == "pitman-yor":
        raise InputError("priors on k and alpha belong to the bag model, so they cannot go with pitman-yor")
    return ("bags",) if stated else tuple(family for family in FAMILIES if variant in ("auto", family))


def _standard_order(counts: Counts) -> Array:
    """The bags that hold tokens, sorted by their contents, so that no result depends on their order in the file."""
    spectra = counts.spectra
    _, rank = distinct(spectra.tokens, spectra.types, group_numbers(counts), spectra.frequencies)
    order = np.argsort(rank, kind="stable")
    return np.asarray(order[spectra.tokens[order] > 0])


def _assigned(fitter: Fitter, choice: Choice) -> list[Assigned]:
    """The one fit that predicts each bag."""
    gone = np.concatenate([[], *choice.leaving.values()])
    assigned = []
    for variant, bags in choice.variants.items():
        for part, inside, members in fitter.assign(variant, bags):
            stays = ~np.isin(inside, gone)
            assigned.append(Assigned(part, inside[stays], members[stays]))
    return assigned + [each for variant, bags in choice.leaving.items() for each in fitter.assign(variant, bags)]


def _from_fits(
    fitter: Fitter, profile: Profile, assigned: list[Assigned], size: Size, *, in_full: bool
) -> dict[str, Array]:
    """All that is needed of the posteriors, which are visited once each so that they need not all be kept."""
    count = len(fitter.counts)
    predicted, quantiles = np.full((2, 3, count), np.nan)
    next_new, discount, p_hidden = np.ones((3, count))
    variants, flags = np.empty((2, count), object)
    for part, bags, members in assigned:
        predicted[:, bags] = np.array(part.predict(size))[:, members]
        next_new[bags], discount[bags] = part.p_next_new[members], part.discount[members]
        variants[bags], flags[bags] = str(part.variant), part.flags
        if part.variant.family == "bags":
            p_hidden[bags] = part.mean("p_hidden")[members]
            if (shown := in_full | profile.supports(bags, -discount[bags])).any():
                quantiles[:, bags[shown]] = part.posterior.pmf("k")[members[shown]].quantile(LEVELS)
        else:  # Pitman-Yor takes hidden types for granted, so the bag model is asked wherever they are in doubt
            in_doubt = bags[profile.may_be_complete[bags]]
            for other, asked, places in fitter.assign(Variant("bags", part.variant.sharing), in_doubt):
                p_hidden[asked] = other.mean("p_hidden")[places]
                flags[asked] = part.flags or other.flags
                fitter.release(other)
        fitter.release(part)
    return {
        "p_next_new": next_new,
        "p_hidden": p_hidden.clip(0, 1),
        "predicted": predicted,
        "quantiles": quantiles,
        "discount": discount,
        "variant": variants,
        "sampler": flags,
    }


def _predictions(spectra: Spectra, known: dict[str, Array], size: Size) -> dict[str, Array]:
    tokens, singletons, at = spectra.tokens, spectra.seen(1), size.of(spectra.tokens)
    predicted = known["predicted"].copy()
    for bag in np.flatnonzero(at < tokens):
        predicted[:, bag] = rarefied(spectra.counts, spectra.frequencies[bag], at[bag])
    expected, chance = singleton_check(known["discount"], tokens, spectra.types, singletons)
    estimate, lower = chao1(spectra)
    return {
        "at": at,
        **dict(zip(("predicted_types", "predicted_low", "predicted_high"), predicted, strict=True)),
        "chao1": estimate,
        "chao1_low": lower,
        "singletons": singletons,
        "predicted_singletons": expected,
        "misfit": chance < SURPRISING,
        "filtered": looks_filtered(spectra),
    }


def _types_in_all(spectra: Spectra, profile: Profile, known: dict[str, Array], *, in_full: bool) -> dict[str, Array]:
    """The bag model's posterior of k where the data support it, and otherwise a lower limit and the reason."""
    quantiles = np.where(in_full | ~(known["misfit"] | known["filtered"]), known["quantiles"], np.nan)
    supported = ~np.isnan(quantiles[0])
    _, at_best = singleton_check(-profile.best_alpha, spectra.tokens, spectra.types, known["singletons"])
    reasons = {
        UNBOUNDED: ~profile.bounded,
        MISFIT: profile.bounded | (at_best < SURPRISING),
        FILTERED: known["filtered"],
    }
    checks = {"singletons": known["misfit"], "filtered": known["filtered"], "prior": in_full & ~profile.bounded}
    return {
        "k_low": np.where(supported, quantiles[0], known["chao1_low"]),
        "k_median": quantiles[1],
        "k_high": quantiles[2],
        "k_note": np.where(supported, None, _joined(reasons, "; ")),  # type: ignore[call-overload]
        "flags": np.array(
            [" ".join(filter(None, each)) or None for each in zip(_joined(checks, " "), known["sampler"], strict=True)]
        ),
    }


def _joined(conditions: dict[str, Array], separator: str) -> Array:
    rows = zip(*(column.tolist() for column in conditions.values()), strict=True)
    return np.array(
        [separator.join(name for name, holds in zip(conditions, row, strict=True) if holds) for row in rows], object
    )


def _table(counts: Counts, order: Array, columns: dict[str, Array]) -> Table:
    """Back in the file's order, with whole numbers as integers and a blank row for each empty bag."""
    cells = {"bag": np.array(counts.labels, object), "tokens": counts.spectra.tokens, "types": counts.spectra.types}
    for name, is_count in COLUMNS.items():
        values = columns[name].tolist()
        blank = "empty" if name == "flags" else np.nan if columns[name].dtype.kind in "fi" else None
        cells[name] = np.full(len(counts), blank, float if blank is np.nan and not is_count else object)
        cells[name][order] = [int(value) if value % 1 == 0 else value for value in values] if is_count else values
    return Table(cells | ({"group": np.array(counts.groups, object)} if counts.groups else {}))
