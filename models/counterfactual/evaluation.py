"""The paper's evaluation: how well each variant predicts people's ratings, and the tests that compare variants."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crossbayes.errors import InputError
from crossbayes.models.counterfactual.inputs import (
    CONCEPTS,
    PUBLISHED_CORRELATIONS,
    PUBLISHED_MUTABILITY,
    choose,
    concept_column,
    concepts,
    read_table,
)
from crossbayes.models.counterfactual.network import Floats, Indices, Network, folded
from crossbayes.models.counterfactual.propagation import UNCLAMPED_TOLERANCE, UnsettledError, predict
from crossbayes.models.counterfactual.rules import Rule
from crossbayes.reading import Columns, Source
from crossbayes.reporting.table import Table

Networks = Network | Mapping[str, Network] | None
"""One network, or one for each concept. None stands for the built-in concepts."""

VARIANTS: dict[str, tuple[Rule, bool]] = {
    "linear_clamped": ("linear", True),
    "linear_unclamped": ("linear", False),
    "noisy_or_clamped": ("noisy-or", True),
    "noisy_or_unclamped": ("noisy-or", False),
}
_SUMMARIES = {"mean", "means", "average", "median", "total", "sd"}
_CONTRASTS = {"clamping": (1, -1, 1, -1), "rule": (1, 1, -1, -1), "clamping:rule": (1, -1, -1, 1)}


@dataclass(frozen=True, eq=False)
class RatedManipulation:
    """The mean rating of each of `features`, which are positions in the network, once `removed` is removed."""

    concept: str
    network: Network
    removed: str
    features: Indices
    ratings: Floats


def read_ratings(source: Source, networks: Networks = None) -> list[RatedManipulation]:
    """Read columns removed, feature, rating and perhaps concept. Ratings of the same item are averaged."""
    required = {"removed": ["remove", "manipulation", "manipulated"], "feature": [], "rating": ["mean_rating"]}
    table = read_table(source, required, {"concept": []})
    owners = _Owners(table, networks)
    items: dict[tuple[str, int], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    ratings = table.numbers("rating", blanks=True)
    for name, removed, feature, rating in zip(
        owners.names, owners.positions("removed"), owners.positions("feature"), ratings, strict=True
    ):
        if feature != removed and not np.isnan(rating):
            items[name, removed][feature].append(rating)
    if not items:
        raise InputError(f"{table.body.name} rates no feature other than the removed ones")
    return [
        RatedManipulation(name, owners.networks[name], owners.networks[name].features[removed], *_means(rated))
        for (name, removed), rated in items.items()
    ]


def correlate(ratings: Source, networks: Networks = None, *, tolerance: float = UNCLAMPED_TOLERANCE) -> Table:
    """Pearson's r between predicted change and mean rating, for each manipulation and variant. Negative is good.

    An undefined r is NaN, and the column `undefined` says why. `tolerance` is that of the unclamped variants.
    """
    rows = []
    for item in read_ratings(ratings, networks):
        row: dict[str, Any] = {"concept": item.concept, "feature": item.removed, "n": len(item.features)}
        undefined = defaultdict(list)
        for variant, (rule, clamp) in VARIANTS.items():
            row[variant], reason = _pearson(item, rule, clamp, tolerance)
            if reason:
                undefined[reason].append(variant)
        reasons = "; ".join(f"{reason} ({', '.join(variants)})" for reason, variants in undefined.items())
        rows.append({**row, "unclamped_tolerance": tolerance, "undefined": reasons})
    return Table.from_rows(rows)


def read_correlations(source: Source = PUBLISHED_CORRELATIONS) -> Table:
    """A table with a column of r for each variant. By default, the paper's Table 1."""
    table = read_table(source, {variant: [] for variant in VARIANTS}, {})
    for row, cells in enumerate(table.body.cells):
        if _SUMMARIES.intersection(map(folded, cells)):
            raise InputError(f"{table.where(row)}: a summary row would count as a manipulation; delete or rename it")
    columns = {variant: table.numbers(variant, blanks=True) for variant in VARIANTS}
    for variant, column in columns.items():
        for row in np.flatnonzero(np.abs(column) > 1)[:1]:
            raise InputError(f"{table.where(row)}: {variant} must be from -1 to 1, not {column[row]:g}")
    return Table(columns)


def compare_variants(correlations: Table) -> Table:
    """Each variant's mean r and one-tailed Wilcoxon test of r < 0, then the 2 x 2 repeated-measures ANOVA.

    The ANOVA uses the manipulations where all four r are defined. What the data cannot give is NaN.
    """
    from scipy import stats

    scores = np.column_stack([correlations[variant] for variant in VARIANTS]).astype(float)
    rows: list[dict[str, Any]] = []
    for variant, column in zip(VARIANTS, scores.T, strict=True):
        r = column[~np.isnan(column)]
        statistic, p = stats.wilcoxon(r, alternative="less") if r.any() else (np.nan, np.nan)
        mean = r.mean() if len(r) else np.nan
        rows.append({"test": "wilcoxon", "term": variant, "n": len(r), "mean_r": mean, "statistic": statistic, "p": p})
    complete = scores[~np.isnan(scores).any(axis=1)]
    for effect, contrast in _CONTRASTS.items():
        # With two levels to a factor, each F is the square of a paired t.
        differences = complete @ contrast
        varies = len(complete) > 1 and np.ptp(differences) > 1e-12
        t, p = stats.ttest_1samp(differences, 0) if varies else (np.nan, np.nan)
        freedom = {"df1": 1, "df2": len(complete) - 1} if varies else {}
        rows.append({"test": "anova", "term": effect, "n": len(complete), "statistic": t**2, "p": p, **freedom})
    names = ("test", "term", "n", "mean_r", "statistic", "df1", "df2", "p")
    return Table({name: [row.get(name) for row in rows] for name in names})


def check_mutability(source: "Source | None" = None, networks: Networks = None) -> Table:
    """Spearman's rho between the ease of imagining a concept without a feature and the total change that causes.

    `source` has columns feature, ease_of_imagining and perhaps concept. By default it is the published ratings.
    """
    from scipy import stats

    required = {"feature": [], "ease_of_imagining": ["mutability", "rating"]}
    table = read_table(PUBLISHED_MUTABILITY if source is None else source, required, {"concept": []})
    if source is None and networks is not None:
        wanted = set() if isinstance(networks, Network) else set(map(folded, networks))
        rows_wanted = np.array([name in wanted for name in table.text("concept")])
        if not rows_wanted.any():
            raise InputError(f"the published ratings are of {', '.join(CONCEPTS)}; for another network, give your own")
        table = replace(table, body=table.body.select(rows_wanted))
    owners = _Owners(table, networks)
    items: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    ratings = table.numbers("ease_of_imagining", blanks=True)
    for name, feature, rating in zip(owners.names, owners.positions("feature"), ratings, strict=True):
        if not np.isnan(rating):
            items[name][feature].append(rating)
    if not items:
        raise InputError(f"{table.body.name} holds no ratings")
    rows = []
    for name, rated in items.items():
        network, (features, ease) = owners.networks[name], _means(rated)
        row: dict[str, Any] = {"concept": name, "n": len(features)}
        for variant, (rule, clamp) in VARIANTS.items():
            if clamp:
                changes = predict(network, [network.features[index] for index in features], rule=rule).changes
                totals = changes.sum(axis=1).round(6)  # equal totals must tie, whatever their last digits
                row[variant] = stats.spearmanr(totals, ease).statistic if np.ptp(totals) and np.ptp(ease) else np.nan
        rows.append(row)
    return Table.from_rows(rows)


class _Owners:
    """The network that each row of a table speaks of."""

    def __init__(self, table: Columns, networks: Networks) -> None:
        known = concepts() if networks is None else {"": networks} if isinstance(networks, Network) else networks
        self.table, self.names = table, concept_column(table)
        if "" in known and len(set(self.names)) > 1:
            raise InputError(f"{table.body.name} rates several concepts; give the networks a concept column too")
        if "concept" not in table and len(known) > 1:
            raise InputError(f"{table.body.name} needs a concept column, or else name the one network that it rates")
        self.networks = {name: choose(known, name) for name in dict.fromkeys(self.names)}

    def positions(self, column: str) -> list[int]:
        found: list[int] = []
        for name, feature in zip(self.names, self.table.text(column), strict=True):
            try:
                found.append(self.networks[name].index(feature))
            except InputError as error:
                raise InputError(f"{self.table.where(len(found))}: {error}") from None
        return found


def _means(rated: Mapping[int, list[float]]) -> tuple[Indices, Floats]:
    return np.array(list(rated), np.intp), np.array([np.mean(ratings) for ratings in rated.values()]).round(12)


def _pearson(item: RatedManipulation, rule: Rule, clamp: bool, tolerance: float) -> tuple[float, str]:
    """r, or NaN and the reason."""
    from scipy import stats

    if len(item.features) < 3:
        return np.nan, "fewer than 3 features"
    try:
        prediction = predict(item.network, item.removed, rule=rule, clamp=clamp, tolerance=None if clamp else tolerance)
    except UnsettledError:
        return np.nan, "does not settle"
    changes = prediction.changes[0, item.features]
    # Differences within the solver's error are noise, which r would magnify into a result.
    if np.ptp(changes) <= (2 * prediction.tolerance if clamp else 1e-11 * changes.max()):
        return np.nan, "constant predictions"
    if not np.ptp(item.ratings):
        return np.nan, "constant ratings"
    return float(stats.pearsonr(changes, item.ratings).statistic), ""
