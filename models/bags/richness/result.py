"""What `fit` returns: a row for each bag, the fits behind the rows, and the forms in which they are shown and kept."""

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
from crossbayes.inference.settings import Settings
from crossbayes.ir.pmf import Pmf
from crossbayes.models.bags.counts import Counts
from crossbayes.models.bags.counts.record import listed, plural
from crossbayes.models.bags.richness.choice import Assigned
from crossbayes.models.bags.richness.estimators import CHAO1_VARIANT, rarefied
from crossbayes.models.bags.richness.sizes import Size
from crossbayes.models.bags.richness.variants import Part, Priors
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


@dataclass(frozen=True, eq=False, repr=False)
class Richness:
    """`table` has every number. Printing the result gives the short form, with its notes."""

    counts: Counts
    table: Table
    at: Size
    assigned: list[Assigned]
    scores: dict[str, float]
    """The log probability of held-out tokens under each variant that was tried."""
    priors: Priors
    settings: Settings

    def __repr__(self) -> str:
        return "\n".join([self.counts.describe(), "", str(self.summary()), "", *self.notes])

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.table.records())

    def summary(self) -> Table:
        """For reading: what stays stable comes first, and the types in all come last."""
        several, flagged = len(self._variants) > 1, any(self.table["flags"])
        rows = []
        for row in self._rows:
            shown: dict[str, Any] = {name: row[name] for name in ("bag", "group", "tokens", "types") if name in row}
            if row["tokens"]:
                shown |= {
                    "next is new": row["p_next_new"],
                    "at": row["at"],
                    "types by then": "{predicted_types:.1f} [{predicted_low}, {predicted_high}]".format(**row),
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
        used = "; ".join(
            f"{name} for {plural(number, 'bag')}" if len(self._variants) > 1 else name
            for name, number in self._variants.items()
        )
        lines = [f"Predicted by {used}, on {self.settings.backend}. Intervals are 95%."]
        if len(self.scores) > 1:
            best = max(self.scores.values())
            scores = "; ".join(f"{name} {score - best:.1f}" for name, score in self.scores.items())
            lines.append(f"Log probability of held-out tokens, less the best: {scores}.")
        for family in sorted({each.part.variant.family for each in self.assigned}):
            priors = self.priors.describe(family).items()
            lines.append(f"Priors: {', '.join(f'{name} ~ {prior}' for name, prior in priors)}.")
        lines.append(f"Chao1 is the classic form: {CHAO1_VARIANT}.")
        for reason, number in Counter(filter(None, self.table["k_note"])).items():
            lines.append(f"In {plural(number, 'bag')}, 'at least' is the lower 95% limit of Chao1: {reason}.")
        for flag, meaning in _FLAGS.items():
            if bags := [row["bag"] for row in self._rows if flag in (row["flags"] or "").split()]:
                lines.append(f"Flag '{flag}' on {listed(bags)}: {meaning}.")
        return lines

    def row(self, bag: str | int) -> dict[str, Any]:
        """One bag's numbers, by its label or its place from 0."""
        return self._rows[self._place(bag)]

    def posterior(self, bag: str | int = 0) -> Posterior:
        """The joint fit that predicts a bag. Its bags are sorted, and named by `posterior.problem.labels`."""
        return self._part(bag)[0].posterior

    def k_posterior(self, bag: str | int = 0) -> Pmf | None:
        """None where only a lower limit can be given."""
        part, member = self._part(bag)
        return None if self.row(bag)["k_note"] else part.posterior.pmf("k")[member]

    def curve(self, bag: str | int = 0) -> Table:
        """The accumulation curve and its 95% band, from one token to `at` or to the sample's size if that is more."""
        (part, member), row, spectra = self._part(bag), self.row(bag), self.counts.spectra
        tokens, frequencies = row["tokens"], spectra.frequencies[self._place(bag)]
        steps = np.linspace(0, 1, _CURVE_POINTS + 1) ** 2
        within = np.unique(np.round(1 + (tokens - 1) * steps))
        points = np.array([rarefied(spectra.counts, frequencies, size) for size in within]).T
        beyond = np.setdiff1d(np.round(max(row["at"] - tokens, 0) * steps), [0])
        if len(beyond):
            points = np.hstack([points, part.simulate(np.full(len(beyond), member), beyond)])
            points[:, -1] = row["predicted_types"], row["predicted_low"], row["predicted_high"]
        sizes = np.concatenate([within, tokens + beyond]).astype(np.int64)
        return Table({"tokens": sizes, **dict(zip(("types", "low", "high"), points, strict=True))})

    def save(self, path: str | Path) -> None:
        """Write the rows as JSON, with all that is needed to repeat them. `read_result` reads it back."""
        settings = {name: getattr(self.settings, name) for name in ("backend", "discrete", "warmup", "draws", "seed")}
        record = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "version": version("crossbayes"),
            "read": self.counts.describe(),
            "at": str(self.at),
            "priors": {family: self.priors.describe(family) for family in ("bags", "pitman-yor")},
            "settings": settings | {"chains": self.settings.chains or 4},
            "held_out_scores": self.scores,
            "notes": [*self.counts.notes, *self.notes],
            "rows": self._rows,
        }
        with replacing(Path(path)) as scratch:
            scratch.write_text(json.dumps(record, indent=1, ensure_ascii=False, default=int) + "\n", encoding="utf-8")

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        return list(self.table.records())

    @cached_property
    def _variants(self) -> Counter[str]:
        return Counter(filter(None, self.table["variant"]))

    def _place(self, bag: str | int) -> int:
        labels = self.counts.labels
        if bag not in (labels if isinstance(bag, str) else range(len(labels))):
            raise InputError(f"there is no bag {bag!r}; the bags are {listed(labels)}")
        return labels.index(bag) if isinstance(bag, str) else bag

    def _part(self, bag: str | int) -> tuple[Part, int]:
        place = self._place(bag)
        for part, bags, members in self.assigned:
            if place in bags:
                return part, int(members[bags == place][0])
        raise InputError(f"the bag {self.counts.labels[place]!r} is empty, so it was not fitted")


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
