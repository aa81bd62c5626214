"""`fit`: from a table of counts to what can be said of the types not yet seen."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from crossbayes.errors import InputError, UnsupportedError
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.models.bags.counts import Counts, read_counts
from crossbayes.models.bags.richness.choice import weigh
from crossbayes.models.bags.richness.ensemble import Ensemble
from crossbayes.models.bags.richness.estimators import SURPRISING, Interval, chao1, looks_filtered
from crossbayes.models.bags.richness.forecast import Forecast, mixture
from crossbayes.models.bags.richness.pooling import pooled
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
from crossbayes.models.bags.richness.rarefaction import in_a_new_sample, rarefied
from crossbayes.models.bags.richness.result import COLUMNS, FILTERED, MISFIT, UNBOUNDED, Richness
from crossbayes.models.bags.richness.sizes import MAX_TOKENS, Size, parse_sizes
from crossbayes.models.bags.richness.urn import singleton_check, singleton_share
from crossbayes.models.bags.richness.variants import Family, Part, Priors, Variant
from crossbayes.partitions.spectra import Spectra
from crossbayes.reporting.table import Table
from crossbayes.sampler import MAX_ENUMERATED

MAX_BAGS = 100_000
MAX_FITTED_TOKENS = 2 * 10**10
"""Past this, rounding in the log likelihood starts to show."""
VARIANTS: dict[str, tuple[Family, ...]] = {
    "auto": ("bags", "pitman-yor", "smooth"),
    "bags": ("bags",),
    "pitman-yor": ("pitman-yor",),
}


def fit(
    source: Any,
    *,
    at: str | float | Iterable[str | float] = "2x",
    k_prior: str | None = None,
    alpha_prior: str | None = None,
    preset: str | None = None,
    alpha: str | None = None,
    variant: str = "auto",
    pool: bool = False,
    settings: Settings | None = None,
    progress: bool = False,
    **reading: Any,
) -> Richness:
    """Predict the types in each bag at other sample sizes, and say what is known of the types in all.

    Args:
        source: Anything that `read_counts` takes.
        at: The sizes to predict at, each a number of tokens or a multiple of the sample such as "4x".
        k_prior: A prior on k, such as "poisson(mean=50)". Stating any prior selects the bag model.
        alpha_prior: A prior on alpha, such as "gamma(shape=4, rate=2)".
        preset: "paper", for the paper's two priors.
        alpha: Who shares alpha or the concentration: "shared", "separate" or "group". By default the data decide.
        variant: "auto" weighs all the variants; "bags" or "pitman-yor" keeps to one family.
        pool: Whether to add up the whole table, or each group, and fit that as one bag.
        settings: The backend that fits the urn variants, and its settings.
        progress: Whether to show a bar on a terminal.
        **reading: Arguments of `read_counts`, such as `layout`, `group` and `count_column`.

    >>> result = fit({"north": [10, 1, 1], "south": [4, 4, 4]}, preset="paper", at=100)
    >>> result.table["k_median"].tolist()
    [12, 12]
    """
    settings, sizes = settings or Settings.load(), parse_sizes(at)
    stated = (k_prior, alpha_prior, preset) != (None, None, None)
    families = _families(variant, stated=stated)
    on_k, on_alpha = stated_priors(k_prior, alpha_prior, preset)
    counts = read_counts(source, **reading)
    counts = pooled(counts) if pool else counts
    if len(counts) > MAX_BAGS:
        raise InputError(f"{len(counts):,} bags are past the limit of {MAX_BAGS:,}")
    if (tokens := counts.spectra.tokens.sum()) > MAX_FITTED_TOKENS:
        raise InputError(f"{tokens:,} tokens are past the limit of {MAX_FITTED_TOKENS:,}")
    for size in sizes:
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
    bags, priors = subset(counts, order), Priors(on_k, on_alpha, pitman_yor_priors(counts))
    spectra, profile = bags.spectra, Profile.of(bags.spectra)
    ensemble = Ensemble(bags, *weigh(bags, profile, families, sharing), priors, settings, progress)
    in_full = k_prior is not None or preset is not None
    columns, new_types = _from_fits(ensemble, profile, sizes, in_full=in_full)
    columns |= _checks(spectra, columns.pop("singleton_share"))
    columns |= _types_in_all(spectra, profile, columns, in_full=in_full)
    tables = [
        _table(counts, order, columns | _predictions(spectra, size, new))
        for size, new in zip(sizes, new_types, strict=True)
    ]
    by_bag = {name: np.column_stack([table[name] for table in tables]).ravel() for name in tables[0].columns}
    return Richness(counts, Table(by_bag), sizes, ensemble, order)


def _families(variant: str, *, stated: bool) -> tuple[Family, ...]:
    if variant not in VARIANTS:
        raise InputError(f"there is no variant {variant!r}; choose from {', '.join(VARIANTS)}")
    if stated and variant == "pitman-yor":
        raise InputError("priors on k and alpha belong to the bag model, so they cannot go with pitman-yor")
    return VARIANTS["bags" if stated else variant]


def _standard_order(counts: Counts) -> Array:
    """The bags that hold tokens, sorted by their contents, so that no result depends on their order in the file."""
    spectra = counts.spectra
    _, rank = distinct(spectra.tokens, spectra.types, group_numbers(counts), spectra.frequencies)
    order = np.argsort(rank, kind="stable")
    return np.asarray(order[spectra.tokens[order] > 0])


def _from_fits(
    ensemble: Ensemble, profile: Profile, sizes: tuple[Size, ...], *, in_full: bool
) -> tuple[dict[str, Array], list[Interval]]:
    """Some columns, and the new types at each size. Each fit is visited once, so that they need not all be kept."""
    count = len(ensemble.counts)
    forecasts: list[list[tuple[Array, Array, Forecast]]] = [[] for _ in sizes]
    next_new, singletons, weight = np.zeros((3, count))
    p_hidden = np.full(count, np.nan)
    quantiles, names, flags = np.full((3, count), np.nan), np.empty(count, object), np.full(count, "", object)
    for variant, fitted, bags, places, weights in ensemble.members:
        for size, parts in zip(sizes, forecasts, strict=True):
            parts.append((bags, weights, fitted.predict(size).select(places)))
        next_new[bags] += weights * fitted.p_next_new[places]
        singletons[bags] += weights * fitted.singleton_share[places]
        if not isinstance(fitted, Part):
            continue
        flags[bags] += f" {fitted.flags}"
        if variant.family == "bags" and (asked := ensemble.gives_k[variant][bags]).any():
            p_hidden[bags[asked]] = fitted.mean("p_hidden")[places[asked]]
            if (shown := asked & (in_full | profile.supports(bags, -fitted.discount[places]))).any():
                quantiles[:, bags[shown]] = fitted.posterior.pmf("k")[places[shown]].quantile([0.025, 0.5, 0.975])
        ensemble.release(fitted)
    for variant, leads in ensemble.leads.items():
        names[leads], weight[leads] = str(variant), ensemble.by_variant[variant][leads]
        # The other families take hidden types for granted, so the bag model is asked wherever they are in doubt.
        in_doubt = np.flatnonzero(leads & np.isnan(p_hidden) & profile.may_be_complete)
        for part, bags, places in ensemble.urns(Variant("bags", variant.sharing), in_doubt):
            p_hidden[bags] = part.mean("p_hidden")[places]
            flags[bags] += f" {part.flags}"
            ensemble.release(part)
    columns = {
        "p_next_new": next_new,
        "p_hidden": np.nan_to_num(p_hidden, nan=1).clip(next_new, 1),
        "singleton_share": singletons.clip(0, 1),
        "quantiles": quantiles,
        "variant": names,
        "weight": weight,
        "sampler": np.array([" ".join(dict.fromkeys(each.split())) for each in flags], object),
    }
    return columns, [mixture(parts) for parts in forecasts]


def _predictions(spectra: Spectra, size: Size, new: Interval) -> dict[str, Array]:
    at = size.of(spectra.tokens)
    predicted = np.array(new) + spectra.types
    anew = np.array(in_a_new_sample(spectra, at, Interval(*predicted)))
    if (within := at <= spectra.tokens).any():
        predicted[:, within] = anew[:, within] = rarefied(spectra.select(within), at[within])
    names = ("at", "predicted_types", "predicted_low", "predicted_high", "new_sample_low", "new_sample_high")
    return dict(zip(names, [at, *predicted, *anew[1:]], strict=True))


def _checks(spectra: Spectra, singleton_share: Array) -> dict[str, Array]:
    (estimate, lower), singletons = chao1(spectra), spectra.seen(1)
    return {
        "chao1": estimate,
        "chao1_low": lower,
        "singletons": singletons,
        "predicted_singletons": singleton_share * spectra.types,
        "misfit": singleton_check(singleton_share, spectra.types, singletons) < SURPRISING,
        "filtered": looks_filtered(spectra),
    }


def _types_in_all(spectra: Spectra, profile: Profile, known: dict[str, Array], *, in_full: bool) -> dict[str, Array]:
    """The bag model's posterior of k where the data support it, and otherwise a lower limit and the reason."""
    quantiles = np.where(in_full | ~(known["misfit"] | known["filtered"]), known["quantiles"], np.nan)
    supported = ~np.isnan(quantiles[0])
    best_share = singleton_share(-profile.best_alpha, spectra.tokens, spectra.types)
    at_best = singleton_check(best_share, spectra.types, known["singletons"])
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
