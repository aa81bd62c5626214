"""The timings of several problems, and how we stand against their peers."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crossbayes.agreement import Verdict
from crossbayes.agreement.verdicts import EXIT_STATUS, worst_verdict
from crossbayes.benchmark.page import problems_chart, save_report
from crossbayes.benchmark.result import Benchmark
from crossbayes.reporting.table import Table

BEST_PEER = "the better of them"


@dataclass(frozen=True)
class Benchmarks:
    each: Mapping[str, Benchmark]

    @property
    def verdict(self) -> Verdict:
        return worst_verdict(each.verdict for each in self.each.values())

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    def table(self) -> Table:
        """The rows of each benchmark, after a column `posterior`."""
        return Table.from_rows({"posterior": name, **row} for name, each in self.each.items() for row in each.rows())

    def ratios(self, *, only_agreed: bool = True) -> dict[str, dict[str, float]]:
        """By peer and then by problem: our ESS a second over the peer's, where `Benchmark.ratio` gives one."""
        found: dict[str, dict[str, float]] = {}
        for name, benchmark in self.each.items():
            for peer in (timing for timing in benchmark.timings if timing.is_peer):
                ratios = found.setdefault(peer.program, {})
                if np.isfinite(ratio := benchmark.ratio(peer, only_agreed=only_agreed)):
                    ratios[name] = ratio
        if len(found) > 1:
            each = {name: [ratios[name] for ratios in found.values() if name in ratios] for name in self.each}
            found[BEST_PEER] = {name: min(ratios) for name, ratios in each.items() if ratios}
        return found

    def summary(self) -> Table:
        """For each peer, over the problems where both programs agree, and over those where neither disagrees."""
        agreed, unrefuted, rows = self.ratios(), self.ratios(only_agreed=False), []
        for peer in agreed:
            rows.append({"ours over": peer, "verdicts": "agree", **summarise(agreed[peer])})
            if unrefuted[peer] != agreed[peer]:
                rows.append({"ours over": peer, "verdicts": "or inconclusive", **summarise(unrefuted[peer])})
        return Table.from_rows(rows)

    @property
    def headline(self) -> str:
        picks = [each.pick for each in self.each.values()]
        wins = sorted(((picks.count(name), name) for name in set(picks) if name), reverse=True)
        parts = [f"{name} is the pick on {count}" for count, name in wins]
        parts += [f"{picks.count(None)} ha{'s' if picks.count(None) == 1 else 've'} no clear pick"] * (None in picks)
        return f"Of {len(picks)} posterior{'s' * (len(picks) != 1)}, {', '.join(parts)}."

    def __str__(self) -> str:
        return f"{summary}\n\n{self.headline}" if len(summary := self.summary()) else self.headline

    def save_html(self, path: str | Path) -> None:
        """One page with a chart, which needs no other file."""
        chart = problems_chart({name: each.timings for name, each in self.each.items()})
        save_report(
            path, lead="On the corpus", headline=self.headline, chart=chart, summary=self.summary(), each=self.each
        )


def summarise(ratios: Mapping[str, float]) -> dict[str, Any]:
    """The number of some ratios, their median and geometric mean, and the least with its name."""
    if not ratios:
        return {"count": 0}
    values, worst = list(ratios.values()), min(ratios, key=ratios.__getitem__)
    middle = {"median": float(np.median(values)), "geometric mean": float(np.exp(np.log(values).mean()))}
    return {"count": len(values), **middle, "least": ratios[worst], "on": worst}
