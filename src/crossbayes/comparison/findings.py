"""What a comparison finds out about one pair of programs."""

from dataclasses import dataclass, field
from typing import NamedTuple

from crossbayes.agreement.verdicts import Verdict, worst_verdict
from crossbayes.comparison.matching import Side
from crossbayes.comparison.paths import Point
from crossbayes.ir.arrays import Array
from crossbayes.reporting.table import Table


class Finding(NamedTuple):
    check: str
    """`density`, `support`, `gradient`, `derived`, `posterior`, `joint`, `shape` or `name`."""
    quantity: str
    verdict: Verdict
    evidence: str
    """What the verdict rests on, such as `density`, `values`, `paired draws` or `posterior`."""
    detail: str
    point: Point | None = None
    """The values of all the parameters at which a difference shows."""


class Profile(NamedTuple):
    """The second log density less the first, as one parameter moves."""

    label: str
    places: Array
    gaps: Array
    is_whole: bool
    """Whether nothing moves but the member that `label` names."""


class Overlay(NamedTuple):
    """Each program's draws of the member of a quantity on which they differ most."""

    label: str
    draws: list[Array]
    verdict: Verdict


@dataclass
class Pair:
    """What is known about two of the programs."""

    sides: tuple[Side, Side]
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    points: int = 0
    """At which both densities were read."""
    numerical: dict[str, None] = field(default_factory=dict)
    """The parameters along which one program overflows or underflows first."""
    profiles: list[Profile] = field(default_factory=list)
    overlays: list[Overlay] = field(default_factory=list)
    mixing: Table | None = None
    """ESS, R-hat and divergences, where the programs were sampled."""

    @property
    def title(self) -> str:
        return " and ".join(side.label for side in self.sides)

    @property
    def verdict(self) -> Verdict:
        return worst_verdict(finding.verdict for finding in self.findings)

    @property
    def problems(self) -> list[Finding]:
        """The findings that decide the verdict, unless it is agreement."""
        return [finding for finding in self.findings if finding.verdict == self.verdict != "agree"]

    @property
    def headline(self) -> str:
        involved = ", ".join(dict.fromkeys(finding.quantity for finding in self.problems))
        if self.verdict == "disagree":
            return f"{self.title} differ in {involved}."
        if self.verdict == "inconclusive":
            return f"{self.title} could not be shown to agree on {involved}."
        if self.points:
            return (
                f"{self.title} are the same model: their log densities differ by a constant at {self.points:,} points."
            )
        if any(finding.check == "density" for finding in self.findings):
            return (
                f"{self.title} are one model in different parameters: with the Jacobian, their log densities differ "
                "by a constant at typical points, and no difference shows in their posteriors."
            )
        return (
            f"{self.title} have different parameters, and agree on the posterior of what they share. "
            "That is weaker evidence than equal densities: a small change to a prior would not show."
        )

    @property
    def remarks(self) -> list[str]:
        far = (
            f"Far outside the posterior, along {', '.join(self.numerical)}, one of them overflows or underflows first."
        )
        return list(dict.fromkeys([*self.notes, *[far] * bool(self.numerical)]))

    def briefs(self) -> list[Table]:
        """A row for each quantity, and a column for each check. Quantities that had other checks go in other tables."""
        rows: dict[str, dict[str, str]] = {}
        for finding in self.findings:
            rows.setdefault(finding.quantity, {"quantity": finding.quantity})[finding.check] = finding.verdict
        tables: dict[frozenset[str], list[dict[str, str]]] = {}
        for row in rows.values():
            tables.setdefault(frozenset(row), []).append(row)
        return [Table.from_rows(each) for each in tables.values()]

    def sentences(self) -> list[str]:
        details = dict.fromkeys((finding.check, finding.detail) for finding in self.problems)
        return [f"{check.capitalize()}: {detail}." for check, detail in details]
