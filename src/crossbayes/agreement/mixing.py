"""How well each sampler's chains mixed, for the report."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from crossbayes.reporting.table import Table
from crossbayes.results import diagnostics
from crossbayes.results.draws import SampledPosterior


class Mixing(NamedTuple):
    """Of each fit of a posterior that gave draws. The ESS and R-hat are the worst over its continuous parameters."""

    bulk: list[float]
    tail: list[float]
    rhat: list[float]
    divergent: int
    draws: int

    @classmethod
    def of(cls, posterior: SampledPosterior) -> "Mixing":
        fits = [index for index in np.ndindex(posterior.problem.shape) if index not in posterior.failures]
        drawn = [posterior.values[site.name] for site in posterior.problem.spec.parameters]
        if not (fits and drawn):
            return cls([], [], [], 0, 0)
        chains, length = posterior.diverging.shape[-2:]
        members = [np.stack([x[index].reshape(chains, length, -1) for index in fits]) for x in drawn]
        series = np.moveaxis(np.concatenate(members, axis=-1), -1, 1)  # fit, member, chain, draw
        bulk, tail = (np.fmin.reduce(ess(series), axis=1) for ess in (diagnostics.ess_bulk, diagnostics.ess_tail))
        rhat = np.fmax.reduce(diagnostics.rhat(series), axis=1)
        divergent = sum(int(posterior.diverging[index].sum()) for index in fits)
        return cls(bulk.tolist(), tail.tolist(), rhat.tolist(), divergent, len(fits) * chains * length)


def mixing_table(samplers: Mapping[str, Sequence[Mixing]]) -> Table | None:
    """A row for each sampler, over all its fits. None if there is no such row."""
    rows = []
    for name, parts in samplers.items():
        if fits := [fit for part in parts for fit in zip(part.bulk, part.tail, part.rhat, strict=True)]:
            bulk, tail, rhat = np.transpose(fits)
            divergent, draws = sum(part.divergent for part in parts), sum(part.draws for part in parts)
            rows.append(
                {
                    "sampler": name,
                    "fits": len(bulk),
                    "draws": draws,
                    "bulk ESS": _whole(np.min(bulk)),
                    "median": _whole(np.median(bulk)),
                    "tail ESS": _whole(np.min(tail)),
                    "R-hat": f"{np.max(rhat):.3f}",
                    "divergent": divergent,
                }
            )
    spare = ("fits", "median") if all(row["fits"] == 1 for row in rows) else ()
    return Table.from_rows({key: x for key, x in row.items() if key not in spare} for row in rows) if rows else None


def _whole(value: float) -> int | None:
    return round(value) if np.isfinite(value) else None
