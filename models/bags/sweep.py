"""Every trial of a design under every prior of a grid. By default, the paper's 14 runs x 125 priors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from crossbayes.inference.settings import Settings
from crossbayes.language import Spec
from crossbayes.models.bags.design import Design, paper_design, read_design
from crossbayes.models.bags.spec import bag_spec
from crossbayes.partitions.spectra import Spectra
from crossbayes.reporting.table import Format, Table
from crossbayes.sweeps import Run, Sweep

if TYPE_CHECKING:
    from crossbayes.reading import Source

MEANS = {"p_hidden": "p_hidden", "k_mean": "k", "alpha_mean": "alpha"}


@dataclass(frozen=True, kw_only=True)
class Grid:
    """Priors k ~ Binomial(max_types, lambda) and alpha ~ Gamma(shape, rate). The defaults are the paper's."""

    lambdas: Sequence[float] = (0.05, 0.10, 0.15, 0.20, 0.25)
    shapes: Sequence[float] = (1, 2, 3, 4, 5)
    rates: Sequence[float] = (1, 2, 3, 4, 5)
    max_types: int = 100

    @property
    def inputs(self) -> dict[str, Sequence[float]]:
        """As a `Problem` takes its grid."""
        return {"lambda": self.lambdas, "shape": self.shapes, "rate": self.rates}


PAPER_GRID = Grid()


class Trial(NamedTuple):
    condition: str
    bag: str
    counts: Spectra
    """Every bag seen so far, with this one last."""


def trials(design: Design) -> list[Trial]:
    return [
        Trial(condition, label, bags.spectra.select(slice(number + 1)))
        for condition, bags in design.conditions.items()
        for number, label in enumerate(bags.labels)
    ]


def paper_runs() -> list[Trial]:
    return trials(paper_design())


def plan(design: "Source | Design | None" = None, grid: Grid = PAPER_GRID, spec: Spec | None = None) -> Sweep:
    runs = [
        Run({"condition": trial.condition, "bag": trial.bag}, {"counts": trial.counts, "max_types": grid.max_types})
        for trial in (paper_runs() if design is None else trials(read_design(design)))
    ]
    return Sweep(spec or bag_spec(), runs, grid.inputs, MEANS)


def sweep(
    design: "Source | Design | None" = None,
    grid: Grid = PAPER_GRID,
    settings: Settings | None = None,
    *,
    out: str | Path | None = None,
    form: Format | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Table:
    """A row for each trial and prior, about the bag of that trial. With `out`, an interrupted sweep resumes."""
    return plan(design, grid).run(
        settings or Settings.load(), out=out, form=form, scheduler=scheduler, progress=progress
    )
