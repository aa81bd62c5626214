"""One verdict on several models, each of which has a report of its own."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from crossbayes.agreement.report import Finding, Report
from crossbayes.agreement.suite import agree
from crossbayes.agreement.verdicts import EXIT_STATUS, LEVEL, Judgement, Verdict, cause_of, worst_verdict
from crossbayes.agreement.workload import Target, Workload
from crossbayes.errors import InputError, UnsupportedError
from crossbayes.inference.settings import Settings
from crossbayes.reporting.table import Table


@dataclass(frozen=True, repr=False)
class Reports:
    each: Mapping[str, Report]
    """By the name of the posterior."""

    @property
    def verdict(self) -> Verdict:
        return worst_verdict(report.verdict for report in self.each.values())

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    @property
    def headline(self) -> str:
        """The verdict, how many posteriors got each, and which did not agree."""
        counts = Counter(report.verdict for report in self.each.values())
        parts = [f"{self.verdict}. Of {len(self.each)}, {counts['agree']} agree"]
        for verdict in ("disagree", "inconclusive"):
            names = ", ".join(name for name, report in self.each.items() if report.verdict == verdict)
            parts.append(f"{counts[verdict]} {verdict}" + (f" ({names})" if names else ""))
        left_out = dict.fromkeys(target for report in self.each.values() for target in report.left_out)
        missing = [f"{name} on {sum(name in each.left_out for each in self.each.values())}" for name in left_out]
        return ", ".join(parts) + (f". Not checked: {'; '.join(missing)}." if missing else ".")

    def table(self) -> Table:
        """The rows of every report, after a column that names the posterior."""
        return Table.from_rows(
            {"posterior": name, **row} for name, report in self.each.items() for row in report.table().records()
        )

    def brief(self) -> Table:
        """A row for each posterior."""
        return Table({"posterior": list(self.each), "verdict": [report.verdict for report in self.each.values()]})

    def __str__(self) -> str:
        return f"{self.brief()}\n\n{self.headline}"

    __repr__ = __str__


def agree_on_each(
    workloads: Mapping[str, Workload],
    settings: Settings | None = None,
    *,
    targets: Sequence[Target] | None = None,
    simulations: int | None = None,
    scheduler: str | None = None,
    on_report: Callable[[str, Report], object] | None = None,
) -> Reports:
    """Run `agree` on each workload in turn. They share the risk of a false alarm equally.

    `on_report` is given each name and report as soon as that is ready. A model that every target refuses is
    inconclusive, and the others go on.
    """
    if not workloads:
        raise InputError("there is no model to check")
    reports, level = {}, LEVEL / len(workloads)
    for name, workload in workloads.items():
        try:
            report = agree(
                workload, settings, targets=targets, simulations=simulations, scheduler=scheduler, level=level
            )
        except UnsupportedError as error:
            refusal = Judgement(verdict="inconclusive", reason=f"it was refused: {cause_of(error)}")
            report = Report(
                title=workload.title, settings=None, findings=[Finding("density", "every sampler", refusal)]
            )
        reports[name] = report
        if on_report:
            on_report(name, report)
    return Reports(reports)
