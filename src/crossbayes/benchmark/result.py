"""The timings of one problem, as a table, as advice and as a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crossbayes.agreement import Verdict
from crossbayes.agreement.verdicts import EXIT_STATUS, worst_verdict
from crossbayes.benchmark.page import programs_chart, save_report
from crossbayes.benchmark.timing import Timing, three_digits
from crossbayes.inference.settings import Settings
from crossbayes.reporting.table import Table, paragraphs
from crossbayes.system.terminal import printable

_HEADINGS = {
    "program": "program",
    "compile_seconds": "compile s",
    "seconds": "fit s",
    "ess": "ESS",
    "ess_per_second": "ESS/s",
    "spread": "over seeds",
    "gradient_microseconds": "µs/gradient",
    "divergences": "divergences",
    "peak_mb": "peak MB",
    "verdict": "verdict",
}


@dataclass(frozen=True)
class Benchmark:
    title: str
    timings: Sequence[Timing]
    settings: Settings
    seeds: int
    basis: str
    """What the draws were compared with."""
    left_out: Mapping[str, str]
    """Why each backend or mode that has no timing cannot fit the spec here."""

    @property
    def verdict(self) -> Verdict:
        return worst_verdict(timing.judgement.verdict for timing in self.timings)

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    @property
    def ranked(self) -> list[Timing]:
        """Our programs whose timings count, fastest first."""
        counted = (timing for timing in self.timings if timing.counts and not timing.is_peer)
        return sorted(counted, key=lambda timing: -timing.ess_per_second)

    @property
    def pick(self) -> str | None:
        """The fastest of our programs, or None if none counts or its lead is within the noise."""
        ranked = self.ranked
        return ranked[0].program if ranked and all(ranked[0].is_ahead_of(other) for other in ranked[1:]) else None

    def rival_of(self, peer: Timing) -> Timing | None:
        """Our program on a peer's own backend, in the default mode where both were timed."""
        return next((each for each in self.timings if not each.is_peer and each.backend == peer.backend), None)

    def ratio(self, peer: Timing, *, only_agreed: bool = True) -> float:
        """Our ESS a second over a peer's, on its backend. NaN unless both agree, or at least neither disagrees."""
        rival, allowed = self.rival_of(peer), ("agree",) if only_agreed else ("agree", "inconclusive")
        if rival and rival.judgement.verdict in allowed and peer.judgement.verdict in allowed:
            return rival.ess_per_second / peer.ess_per_second
        return np.nan

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "program": each.program,
                "backend": each.backend,
                "compile_seconds": each.compile_seconds,
                "seconds": each.seconds,
                "ess": each.ess,
                "ess_per_second": each.ess_per_second,
                "ess_per_second_low": min(each.rates, default=None),
                "ess_per_second_high": max(each.rates, default=None),
                "cpu_seconds": each.cpu_seconds,
                "gradient_microseconds": 1e6 * (each.cpu_seconds or 0) / each.gradients if each.gradients else None,
                "divergences": each.divergences,
                "peak_mb": each.peak_mb,
                "ours_over_peer": self.ratio(each) if each.is_peer else None,
                "verdict": each.judgement.verdict,
                "detail": each.judgement.detail,
            }
            for each in self.timings
        ]

    def table(self) -> Table:
        """A row for each program, at full precision."""
        return Table.from_rows(self.rows())

    def brief(self) -> Table:
        """The same for reading, without the columns that are empty."""
        rows = self.rows()
        for row, timing in zip(rows, self.timings, strict=True):
            row |= {key: _rounded(cell) for key, cell in row.items() if isinstance(cell, float)}
            has_spread = len(timing.rates) > 1
            row["spread"] = (
                f"{three_digits(min(timing.rates))} to {three_digits(max(timing.rates))}" if has_spread else None
            )
        filled = (key for key in _HEADINGS if any(row[key] is not None for row in rows))
        return Table({_HEADINGS[key]: np.array([row[key] for row in rows], object) for key in filled})

    @property
    def notes(self) -> list[str]:
        """What was left out, why a timing does not count, and how each peer compares."""
        found = [f"Not timed: {name}, because {reason}" for name, reason in self.left_out.items()]
        for timing in self.timings:
            if not timing.counts:
                found.append(f"{timing.program} does not count ({timing.judgement})")
            elif timing.is_peer and (rival := self.rival_of(timing) or next(iter(self.ranked), None)) and rival.counts:
                is_clear = rival.is_ahead_of(timing) or timing.is_ahead_of(rival)
                noise = "" if is_clear or self.seeds == 1 else ", which is within the noise"
                times = three_digits(rival.ess_per_second / timing.ess_per_second)
                found.append(f"{rival.program} gives {times} times the ESS a second of {timing.program}{noise}")
            if timing.unshared and timing.ess_by_seed:
                found.append(f"The ESS and verdict of {timing.program} leave out {', '.join(timing.unshared)}")
        return [f"{sentence.rstrip('.')}." for sentence in found]

    @property
    def headline(self) -> str:
        if not (ranked := self.ranked):
            return "No backend can be picked, since none of their draws passed the agreement test."
        best, *others = ranked
        rate = f"{three_digits(best.ess_per_second)} ESS a second"
        if not others:
            return f"Pick {best.program}, the only backend here with a timing that counts: {rate}."
        if self.pick:
            lead = three_digits(best.ess_per_second / others[0].ess_per_second)
            return f"Pick {best.program}: {rate}, which is {lead} times {others[0].program}.{self._from_cold()}"
        close = " and ".join(other.program for other in others if not best.is_ahead_of(other))
        advice = " One seed cannot measure the noise: take more." if self.seeds == 1 else ""
        return f"{best.program} gives {rate}, but its lead over {close} is within the noise.{advice}{self._from_cold()}"

    def _from_cold(self) -> str:
        totals = {each.program: each.compile_seconds + each.seconds for each in self.ranked if each.compile_seconds}
        soonest = min(totals, key=totals.__getitem__, default=None)
        if len(totals) < len(self.ranked) or soonest is None or soonest == self.ranked[0].program:
            return ""
        return f" For one fit with its compiling, {soonest} finishes first, in {three_digits(totals[soonest])} s."

    @property
    def method(self) -> str:
        settings, fits = self.settings, f"medians of {self.seeds} fits" if self.seeds > 1 else "of one fit"
        return (
            f"Times and ESS are {fits} of {settings.chains} x ({settings.warmup:,} + {settings.draws:,}) iterations "
            f"on {settings.jobs} core{'s' * (settings.jobs > 1)}. Draws were compared with {self.basis}."
        )

    def __str__(self) -> str:
        return f"{self.brief()}\n\n" + "\n".join(map(printable, [self.method, *self.notes, "", self.headline]))

    def _repr_html_(self) -> str:
        return self.brief().html() + paragraphs(self.method, *self.notes, self.headline)

    def save_html(self, path: str | Path) -> None:
        """One page with a chart, which needs no other file."""
        chart = programs_chart(self.timings)
        save_report(path, lead=f"On {self.title}", headline=self.headline, chart=chart, summary=None, each={"": self})


def _rounded(number: float) -> float | None:
    return None if np.isnan(number) else float(f"{number:.3g}")
