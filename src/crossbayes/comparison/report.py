"""The result of a comparison, as text, a table and a page."""

import json
from dataclasses import dataclass
from pathlib import Path

from crossbayes.agreement.verdicts import EXIT_STATUS, Verdict, worst_verdict
from crossbayes.comparison.findings import Finding, Pair
from crossbayes.comparison.paths import Point
from crossbayes.reporting.table import Table, paragraphs
from crossbayes.system.terminal import printable


@dataclass(repr=False)
class Comparison:
    pairs: list[Pair]

    @property
    def findings(self) -> list[Finding]:
        return [finding for pair in self.pairs for finding in pair.findings]

    @property
    def verdict(self) -> Verdict:
        return worst_verdict(pair.verdict for pair in self.pairs)

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    @property
    def differing(self) -> list[str]:
        """The quantities on which some two programs disagree."""
        return list(dict.fromkeys(finding.quantity for finding in self.findings if finding.verdict == "disagree"))

    @property
    def headline(self) -> str:
        return " ".join([f"{self.verdict}.", *(pair.headline for pair in self.pairs)])

    def explanation(self) -> list[str]:
        """Where they differ, then the notes, then the headline."""
        return [*(line for pair in self.pairs for line in (*pair.sentences(), *pair.remarks)), self.headline]

    def table(self) -> Table:
        """A row for each check of each quantity in each pair. `point` is JSON."""
        return Table.from_rows(
            {
                **{name: getattr(finding, name) for name in ("check", "quantity", "verdict", "evidence")},
                "first": pair.sides[0].label,
                "second": pair.sides[1].label,
                "detail": finding.detail,
                "point": _as_json(finding.point),
            }
            for pair in self.pairs
            for finding in pair.findings
        )

    def __str__(self) -> str:
        parts = []
        for pair in self.pairs:
            parts += [printable(pair.title), *map(str, pair.briefs()), *map(printable, pair.sentences())]
            parts += ["\n".join(map(printable, pair.remarks))] * bool(pair.remarks)
        return "\n\n".join([*parts, printable(self.headline)])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        tables = (table._repr_html_() for pair in self.pairs for table in pair.briefs())
        return "".join(tables) + paragraphs(*self.explanation())

    def html(self) -> str:
        """One self-contained page."""
        from crossbayes.agreement.report import versions
        from crossbayes.comparison import figures
        from crossbayes.reporting.pages import render_page

        template = Path(__file__).with_name("report.html.jinja")
        return render_page(template, comparison=self, figures=figures, versions=versions())

    def save_html(self, path: str | Path) -> None:
        from crossbayes.reporting.pages import save_page

        save_page(path, self.html())


def _as_json(point: Point | None) -> str | None:
    """None too where it would not fit in a spreadsheet's cell."""
    text = point and json.dumps({name: value.tolist() for name, value in point.items()})
    return text if text and len(text) < 32_000 else None
