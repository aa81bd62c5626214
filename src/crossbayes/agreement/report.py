"""The result of a run of checks, as a table and as a page."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from platform import python_version
from typing import Any, Literal, NamedTuple

from crossbayes.agreement.calibration import Calibration
from crossbayes.agreement.evidence import Evidence
from crossbayes.agreement.mixing import Mixing, mixing_table
from crossbayes.agreement.showcase import Showcase
from crossbayes.agreement.verdicts import EXIT_STATUS, LEVEL, Judgement, Verdict, worst_verdict
from crossbayes.backend import tools_in_use
from crossbayes.inference.settings import Settings
from crossbayes.reporting.table import Table, paragraphs
from crossbayes.results.draws import SampledPosterior
from crossbayes.system.terminal import printable

Check = Literal["density", "posterior", "calibration"]

_LIBRARIES = ("crossbayes", "numpy", "scipy", "numpyro", "jax", "cmdstanpy", "pymc", "nutpie", "mpmath", "python-flint")


class Finding(NamedTuple):
    check: Check
    subject: str
    """A backend and mode, or a pair of them."""
    judgement: Judgement


@dataclass(kw_only=True, repr=False)
class Report:
    title: str
    settings: Settings | None
    """None if no sampler was run."""
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """Each backend that is not installed, or that refuses the model, and why."""
    unchecked: list[str] = field(default_factory=list)
    """What else the verdict does not cover."""
    pairwise: bool = False
    """Whether the exact backend did not apply."""
    evidence: Mapping[str, Sequence[Evidence]] = field(default_factory=dict)
    calibrations: dict[str, Calibration] = field(default_factory=dict)
    showcase: Showcase | None = None
    mixing: dict[str, list[Mixing]] = field(default_factory=dict)
    """For each sampler, how its chains mixed in each case."""

    @property
    def verdict(self) -> Verdict:
        return worst_verdict(finding.judgement.verdict for finding in self.findings)

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    @property
    def headline(self) -> str:
        """The verdict, the finding that has the most to say about it, and what was not checked."""
        deciding = [finding for finding in self.findings if finding.judgement.verdict == self.verdict]
        if self.verdict == "agree":
            deciding = [finding for finding in deciding if finding.check == "posterior"] or deciding
        check, subject, judgement = min(deciding, key=lambda finding: finding.judgement.p or 0)
        missing = "; ".join([*self.left_out, *self.unchecked])
        text = f"{self.verdict}. {check.capitalize()} of {subject}: {judgement.detail}."
        return f"{text} Not checked: {missing}." if missing else text

    def table(self) -> Table:
        """A row for each check of each backend, and for each backend left out. The fit and quantity are the worst."""
        return Table.from_rows(self._rows())

    def brief(self) -> Table:
        """`table`, cut down for reading."""
        table = Table.from_rows(
            {
                **{name: row[name] for name in ("check", "backend", "verdict")},
                "error": _rounded(row["error"]),
                "p": _rounded(row["p"]),
                "detects": _rounded(row["detectable"]),
                "pooled": _rounded(row["detectable_shared"]),
                "worst": row["reason"] or " in ".join(filter(None, (row["quantity"], row["fit"]))),
            }
            for row in self._rows()
        )
        return Table({name: cells for name, cells in table.columns.items() if any(x is not None for x in cells)})

    def diagnostics(self) -> Table | None:
        """The worst ESS and R-hat of each sampler, and its divergences. None if there were no chains."""
        shown = self.showcase.posteriors if self.showcase else {}
        drawn = {name: x for name, x in shown.items() if isinstance(x, SampledPosterior) and name != "exact"}
        return mixing_table(
            {**self.mixing, **{name: [Mixing.of(x)] for name, x in drawn.items() if name not in self.mixing}}
        )

    def _matrices(self) -> dict[str, dict[str, dict[Check, Judgement]]]:
        """The verdicts on each backend, and those on each pair, which have no other check than the posterior's."""
        found: dict[str, dict[str, dict[Check, Judgement]]] = {}
        for check, subject, judgement in self.findings:
            heading = "pair" if check == "posterior" and " and " in subject else "backend"
            found.setdefault(heading, {}).setdefault(subject, {})[check] = judgement
        return found

    def _rows(self) -> list[dict[str, Any]]:
        rows = [{"check": check, "backend": subject, **vars(judgement)} for check, subject, judgement in self.findings]
        blank = vars(Judgement(verdict="inconclusive")) | {"verdict": "not checked"}
        return rows + [{"check": "all", "backend": name, **blank, "reason": why} for name, why in self.left_out.items()]

    def __str__(self) -> str:
        return f"{self.brief()}\n\n{printable(self.headline)}"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self.brief()._repr_html_() + paragraphs(self.headline)

    def html(self) -> str:
        """One self-contained page."""
        from crossbayes.agreement import figures
        from crossbayes.reporting.pages import render_page

        return render_page(
            Path(__file__).with_name("report.html.jinja"),
            report=self,
            level=LEVEL,
            matrices=self._matrices(),
            diagnostics=self.diagnostics(),
            checks=list(dict.fromkeys(finding.check for finding in self.findings)),
            overlay=self.showcase and figures.overlay(self.showcase),
            error_maps=figures.error_maps(self.evidence),
            calibration=figures.calibration(self.calibrations),
            versions=versions(),
        )

    def save_html(self, path: str | Path) -> None:
        from crossbayes.reporting.pages import save_page

        save_page(path, self.html())


def versions() -> dict[str, str]:
    found = {"Python": python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found | tools_in_use()


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.2g}")
