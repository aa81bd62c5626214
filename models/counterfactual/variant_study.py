"""What it would take to tell the variants apart, on simulated ratings."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from crossbayes.errors import InputError
from crossbayes.fitting import solve
from crossbayes.inference.settings import Settings
from crossbayes.models.counterfactual.evaluation import Networks, RatedManipulation
from crossbayes.models.counterfactual.inputs import concepts
from crossbayes.models.counterfactual.network import Floats, Network
from crossbayes.models.counterfactual.propagation import CLAMPED_TOLERANCE
from crossbayes.models.counterfactual.variants import RIVALS, bound, predictions, variant_probabilities
from crossbayes.reporting.table import Table
from crossbayes.system.terminal import progress_bar

PAPER_RATERS = 38
MAX_ITEMS = 1_000_000
_TOGETHER = "(all together)"
_NEGLIGIBLE = 10 * CLAMPED_TOLERANCE

Changes = Mapping[str, Floats]
"""What each rule predicts for every item of an experiment."""


@dataclass(frozen=True)
class Raters:
    """Simulated people, on the paper's scale of 1 to 7. Their ratings are neither rounded nor cut off at its ends."""

    noise: float = 1.0
    """The standard deviation of one rating."""
    drop: float = 4.0
    """How far a rating falls when a feature changes completely."""
    unchanged: float = 6.0
    """The rating of a feature that does not change."""

    def __post_init__(self) -> None:
        for name, value in (("noise", self.noise), ("drop", self.drop)):
            if not 0 < value <= 100:
                raise InputError(f"the {name} must be above 0 and at most 100 rating points, not {value:g}")

    def simulate(self, changes: Changes, variant: str, count: int, rng: np.random.Generator) -> Floats:
        """The mean ratings of `count` people who follow one variant."""
        if variant not in RIVALS or count < 1:
            raise InputError(f"simulating needs 1 or more raters, and a variant from {', '.join(RIVALS)}")
        change = changes.get(variant, 0 * changes["linear"])
        return rng.normal(self.unchanged - self.drop * change, self.noise / math.sqrt(count))

    def needed(self, changes: Changes, accuracy: float) -> float:
        """The fewest raters whose means favour the rule that they follow, whichever it is, with chance `accuracy`.

        The height and slope of the line are unknown, so ratings favour the rule that they correlate with more.
        The difference of the two correlations has the sign of a linear contrast, which is normal.
        """
        centred = [change - change.mean() for change in changes.values()]
        lengths = [float(np.linalg.norm(change)) for change in centred]
        if min(lengths) <= _NEGLIGIBLE:
            return math.inf
        apart = min(lengths) * float(np.linalg.norm(centred[0] / lengths[0] - centred[1] / lengths[1]))
        if apart <= _NEGLIGIBLE:
            return math.inf
        return math.ceil((2 * NormalDist().inv_cdf(accuracy) * self.noise / (self.drop * apart)) ** 2)


def experiment(networks: Networks = None, remove: Iterable[str] | None = None) -> Changes:
    """Remove each of some features, by default of all, and have every other feature rated."""
    return _joined([changes for _, _, changes in _manipulations(networks, remove)])


def raters_needed(networks: Networks = None, raters: Raters | None = None, accuracy: float = 0.95) -> Table:
    """How many raters tell linear from noisy-OR, for each manipulation alone, and for each concept's together.

    Where no number is enough, `raters` is empty and `why_not` gives the reason.
    """
    if not 0.5 < accuracy < 1:
        raise InputError(f"the accuracy must be between 0.5 and 1, not {accuracy:g}")
    raters, single = raters or Raters(), list(_manipulations(networks, None))
    names = list(dict.fromkeys(name for name, _, _ in single))
    pooled = [(name, _TOGETHER, _joined([each for owner, _, each in single if owner == name])) for name in names]
    if len(names) > 1:
        pooled.append((_TOGETHER, _TOGETHER, _joined([each for _, _, each in single])))
    rows = []
    for name, removed, changes in sorted(pooled + single, key=lambda row: raters.needed(row[2], accuracy)):
        needed, gap = raters.needed(changes, accuracy), np.abs(changes["linear"] - changes["noisy_or"]).max()
        reason = "the rules coincide" if gap <= _NEGLIGIBLE else "the rules differ only in scale"
        rows.append(
            {
                "concept": name,
                "removed": removed,
                "items": len(changes["linear"]),
                "largest_difference": gap if gap > _NEGLIGIBLE else 0.0,
                "noise": raters.noise,
                "drop": raters.drop,
                "raters": needed if needed < math.inf else None,
                "why_not": "" if needed < math.inf else reason,
            }
        )
    return Table.from_rows(rows)


def recovery(
    changes: Changes,
    count: int = PAPER_RATERS,
    raters: Raters | None = None,
    *,
    replicates: int = 20,
    settings: Settings | None = None,
    progress: bool = False,
) -> Table:
    """Simulate `count` raters under each variant, fit the spec, and see how often that variant comes out on top."""
    if replicates < 1:
        raise InputError(f"there must be 1 or more replicates, not {replicates}")
    raters, settings, rows = raters or Raters(), settings or Settings.load(), []
    rng = np.random.default_rng(settings.seed)
    with progress_bar(len(RIVALS) * replicates, "fits", show=progress) as advance:
        for number, variant in enumerate(RIVALS):
            found = np.empty((replicates, len(RIVALS)))
            for row in found:
                posterior = solve(bound(raters.simulate(changes, variant, count, rng), changes), settings)
                row[:] = variant_probabilities(posterior)["probability"]
                advance(1)
            design = {"raters": count, "noise": raters.noise, "drop": raters.drop, "replicates": replicates}
            means = {f"mean_p_{name}": mean for name, mean in zip(RIVALS, found.mean(axis=0), strict=True)}
            on_top = found >= found.max(axis=1, keepdims=True) - 1e-9  # variants that tie share the credit
            recovered = np.mean(on_top[:, number] / on_top.sum(axis=1))
            rows.append({"simulated_from": variant, **design, "recovered": recovered, **means})
    return Table.from_rows(rows)


def _manipulations(networks: Networks, remove: Iterable[str] | None) -> Iterator[tuple[str, str, Changes]]:
    known = concepts() if networks is None else {"": networks} if isinstance(networks, Network) else networks
    chosen = {name: list(network.features if remove is None else remove) for name, network in known.items()}
    items = sum(len(chosen[name]) * (len(network) - 1) for name, network in known.items())
    if items > MAX_ITEMS or min(map(len, known.values())) < 2:
        raise InputError(f"an experiment needs networks of 2 or more features, and at most {MAX_ITEMS:,} items")
    for name, network in known.items():
        for removed in chosen[name]:
            others = np.delete(np.arange(len(network)), network.index(removed))
            yield name, removed, predictions([RatedManipulation(name, network, removed, others, np.empty(0))])


def _joined(parts: Sequence[Changes]) -> Changes:
    return {rule: np.concatenate([part[rule] for part in parts]) for rule in parts[0]}
