"""What `fit` returns: a row for each bag and size, the fits behind the rows, and how they are shown and kept."""

import json
import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crossbayes.errors import InputError
from crossbayes.ir.arrays import Array
from crossbayes.ir.pmf import Pmf
from crossbayes.models.bags.counts import Counts
from crossbayes.models.bags.counts.record import listed, plural
from crossbayes.models.bags.richness.ensemble import Ensemble
from crossbayes.models.bags.richness.estimators import CHAO1_VARIANT, Interval
from crossbayes.models.bags.richness.rarefaction import in_a_new_sample, rarefied
from crossbayes.models.bags.richness.sizes import Size
from crossbayes.reporting.table import Table
from crossbayes.results.posterior import Posterior
from crossbayes.system.files import replacing

if TYPE_CHECKING:
    import pandas as pd

FORMAT, FORMAT_VERSION = "crossbayes fit", 1

UNBOUNDED, MISFIT, FILTERED = "the data give no upper bound", "the bag model misfits", "rare types look filtered out"

COLUMNS = {
    "p_hidden": False,
    "p_next_new": False,
    "k_low": True,
    "k_median": True,
    "k_high": True,
    "predicted_types": False,
    "predicted_low": True,
    "predicted_high": True,
    "at": True,
    "chao1": False,
    "chao1_low": False,
    "singletons": True,
    "predicted_singletons": False,
    "variant": False,
    "k_note": False,
    "flags": False,
    "weight": False,
    "new_sample_low": True,
    "new_sample_high": True,
}
"""Those after bag, tokens and types, and whether each is usually a whole number."""

_FLAGS = {
    "singletons": "the variant misfits the number of singletons, so trust its prediction less",
    "filtered": "the rarest types seem to have been filtered out, which makes every estimate too low",
    "prior": f"{UNBOUNDED} on k, so its upper quantiles reflect the prior",
    "rhat": "the chains disagree (R-hat); try more --warmup and --draws, or --backend exact",
    "ess": "too few effective draws; try more --draws, or --backend exact",
    "divergences": "the sampler diverged; try more --warmup, or --backend exact",
}
_CURVE_POINTS = 24
_CURVE_COLUMNS = {
    "types": "predicted_types",
    "low": "predicted_low",
    "high": "predicted_high",
    "new_sample_low": "new_sample_low",
    "new_sample_high": "new_sample_high",
}


@dataclass(frozen=True, eq=False, repr=False)
class Richness:
    """`table` has every number. Printing the result gives the short form, with its notes."""

    counts: Counts
    table: Table
    """A row for each bag and size, with each bag's rows together."""
    sizes: tuple[Size, ...]
    ensemble: Ensemble
    order: Array
    """The place in `counts` of each of the ensemble's bags."""

    def __repr__(self) -> str:
        return "\n".join([self.counts.describe(), "", str(self.summary()), "", *self.notes])

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.table.records())

    def summary(self) -> Table:
        """For reading: what stays stable comes first, and the types in all come last."""
        several, flagged = len(set(filter(None, self.table["variant"]))) > 1, any(self.table["flags"])
        # Bags that have grown from samples of their own can differ by their luck, so they are compared as new samples.
        compared = len(self.counts) > 1 and not all(size.is_multiple for size in self.sizes)
        compared &= any(row["tokens"] and row["at"] > row["tokens"] for row in self._rows)
        rows = []
        for row in self._rows:
            shown: dict[str, Any] = {name: row[name] for name in ("bag", "group", "tokens", "types") if name in row}
            if row["tokens"]:
                shown |= {
                    "next is new": row["p_next_new"],
                    "at": row["at"],
                    "types by then": "{predicted_types:.1f} [{predicted_low}, {predicted_high}]".format(**row),
                    **({"in a new sample": "[{new_sample_low}, {new_sample_high}]".format(**row)} if compared else {}),
                    "Chao1": round(row["chao1"], 1),
                    "singletons (fit)": "{singletons} ({predicted_singletons:.0f})".format(**row),
                    "any hidden": row["p_hidden"],
                    "types in all": types_in_all(row),
                }
            rows.append(shown | {name: row[name] for name, used in (("variant", several), ("flags", flagged)) if used})
        return Table.from_rows(rows)

    @property
    def notes(self) -> list[str]:
        """What predicted, under which priors, and what the checks found."""
        variants, rows = self.ensemble.by_variant, self._rows[:: len(self.sizes)]
        used = "; ".join(
            f"{name} {weight:.0%}" if len(variants) > 1 else name
            for name, weight in self.weights().items()
            if weight >= 0.005
        )
        urns = sorted({variant.family for variant in variants} - {"smooth"})
        backend = f", with the urns on {self.ensemble.settings.backend}" if urns else ""
        lines = [f"Predicted by {used}{backend}. Intervals are 95%."]
        if any(row["tokens"] and row["at"] <= row["tokens"] for row in self._rows):
            lines.append("Up to a bag's own size, the interval is for a new sample from the same population.")
        for family in urns:
            priors = self.ensemble.priors.describe(family).items()
            lines.append(f"Priors: {', '.join(f'{name} ~ {prior}' for name, prior in priors)}.")
        lines.append(f"Chao1 is the classic form: {CHAO1_VARIANT}.")
        for reason, number in Counter(row["k_note"] for row in rows if row["k_note"]).items():
            lines.append(f"In {plural(number, 'bag')}, 'at least' is the lower 95% limit of Chao1: {reason}.")
        for flag, meaning in _FLAGS.items():
            if bags := [row["bag"] for row in rows if flag in (row["flags"] or "").split()]:
                lines.append(f"Flag '{flag}' on {listed(bags)}: {meaning}.")
        return lines

    @property
    def scores(self) -> dict[str, float]:
        """The log probability of each bag's counts given the other bags, in all, under each variant tried on all."""
        scores: dict[str, float] = {}
        for variant, log_evidence, _ in self.ensemble.candidates:
            if np.isfinite(total := float(log_evidence.sum())):
                scores[str(variant)] = max(total, scores.get(str(variant), total))  # at its best roughness
        return scores

    def weights(self, bag: str | int | None = None) -> dict[str, float]:
        """The weight of each variant in a bag's prediction, or its mean over the bags, greatest first."""
        bags = slice(None) if bag is None else self._fitted(bag)
        weights = {str(variant): float(each[bags].mean()) for variant, each in self.ensemble.by_variant.items()}
        return {name: weights[name] for name in sorted(weights, key=lambda name: -weights[name]) if weights[name]}

    def row(self, bag: str | int) -> dict[str, Any]:
        """One bag's numbers at the first size, by its label or its place from 0."""
        return self.rows(bag)[0]

    def rows(self, bag: str | int) -> list[dict[str, Any]]:
        """One bag's numbers at each size."""
        start = self._place(bag) * len(self.sizes)
        return self._rows[start : start + len(self.sizes)]

    def posterior(self, bag: str | int = 0) -> Posterior:
        """The joint fit that gives a bag's k, or else of the urn that leads in it: Pitman-Yor, if a curve leads.

        Its bags are sorted, and named by `posterior.problem.labels`.
        """
        return self.ensemble.urn_of(self._fitted(bag), for_k=not self.row(bag)["k_note"])[0].posterior

    def k_posterior(self, bag: str | int = 0) -> Pmf | None:
        """None where only a lower limit can be given."""
        fitted = self._fitted(bag)
        if self.row(bag)["k_note"]:
            return None
        part, place = self.ensemble.urn_of(fitted, for_k=True)
        return part.posterior.pmf("k")[place]

    def curve(self, bag: str | int = 0) -> Table:
        """The accumulation curve, from one token to the largest size asked for or to the sample's if that is more.

        Its columns `types`, `low`, `high`, `new_sample_low` and `new_sample_high` are as in `table`.
        """
        fitted, row = self._fitted(bag), max(self.rows(bag), key=lambda row: row["at"] or 0)
        tokens, steps = row["tokens"], np.linspace(0, 1, _CURVE_POINTS + 1) ** 2
        within = np.unique(np.round(1 + (tokens - 1) * steps))
        beyond = np.setdiff1d(np.round(max(row["at"] - tokens, 0) * steps), [0])
        spectra = self.ensemble.counts.spectra
        points = np.array(rarefied(spectra.select([fitted] * len(within)), within))[[0, 1, 2, 1, 2]]
        if len(beyond):
            grown = Interval(*np.array(self.ensemble.trace(fitted, beyond)) + row["types"])
            anew = in_a_new_sample(spectra.select([fitted] * len(beyond)), tokens + beyond, grown)
            points = np.hstack([points, [*grown, anew.low, anew.high]])
            points[:, -1] = [row[name] for name in _CURVE_COLUMNS.values()]
        sizes = np.concatenate([within, tokens + beyond]).astype(np.int64)
        return Table({"tokens": sizes, **dict(zip(_CURVE_COLUMNS, points, strict=True))})

    def save(self, path: str | Path) -> None:
        """Write the rows as JSON, with all that is needed to repeat them. `read_result` reads it back."""
        priors, used = self.ensemble.priors, self.ensemble.settings
        settings = {name: getattr(used, name) for name in ("backend", "discrete", "warmup", "draws", "seed")}
        record = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "version": version("crossbayes"),
            "read": self.counts.describe(),
            "at": ",".join(map(str, self.sizes)),
            "priors": {family: priors.describe(family) for family in ("bags", "pitman-yor")},
            "settings": settings | {"chains": used.chains or 4},
            "held_out_scores": self.scores,
            "weights": self.weights(),
            "notes": [*self.counts.notes, *self.notes],
            "rows": self._rows,
        }
        with replacing(Path(path)) as scratch:
            scratch.write_text(json.dumps(record, indent=1, ensure_ascii=False, default=int) + "\n", encoding="utf-8")

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        return list(self.table.records())

    def _place(self, bag: str | int) -> int:
        labels = self.counts.labels
        if bag not in (labels if isinstance(bag, str) else range(len(labels))):
            raise InputError(f"there is no bag {bag!r}; the bags are {listed(labels)}")
        return labels.index(bag) if isinstance(bag, str) else bag

    def _fitted(self, bag: str | int) -> int:
        """A bag's place in the ensemble."""
        place = self._place(bag)
        if place not in self.order:
            raise InputError(f"the bag {self.counts.labels[place]!r} is empty, so it was not fitted")
        return int(np.argmax(self.order == place))


def types_in_all(row: dict[str, Any]) -> str:
    if row["k_note"]:
        return f"at least {math.floor(row['k_low'])}; {UNBOUNDED}"
    return "{k_median} [{k_low}, {k_high}]".format(**row)


def read_result(path: str | Path) -> dict[str, Any]:
    """A saved result, with its `rows` as a `Table`."""
    try:
        record = json.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    if not isinstance(record, dict) or record.get("format") != FORMAT or "rows" not in record:
        raise InputError(f"{path} was not written by crossbayes fit --save")
    if record.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {record.get('format_version')}, and this release reads {FORMAT_VERSION}"
        )
    return record | {"rows": Table.from_rows(record["rows"])}
