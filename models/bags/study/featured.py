"""One prior in detail: the whole posterior on every trial, from the chosen backend."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crossbayes.fitting import solve
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.pmf import Pmf
from crossbayes.models.bags.design import Design
from crossbayes.models.bags.study.readings import CAP_20, PRINTED
from crossbayes.models.bags.study.scores import PRIOR, GridFit, score
from crossbayes.models.bags.sweep import MEANS, trials
from crossbayes.reporting.table import Table
from crossbayes.results.posterior import Posterior


@dataclass(frozen=True, eq=False)
class Featured:
    grid_fit: GridFit
    place: int
    """Which of the grid's priors."""
    design: Design
    max_types: int
    settings: Settings

    @property
    def name(self) -> str:
        return self.grid_fit.reading.name

    @property
    def label(self) -> str:
        return {PRINTED: "At most 100 types, as printed", CAP_20: "At most 20 types (a conjecture)"}.get(
            self.grid_fit.reading, self.name
        )

    @property
    def prior(self) -> dict[str, float]:
        return self.grid_fit.at(self.place, *PRIOR)

    @cached_property
    def posteriors(self) -> list[Posterior]:
        """One for each cell. A sampler runs one chain unless told otherwise, as the paper did."""
        inputs, settings = self.prior | {"max_types": self.max_types}, self.settings.with_default_chains(1)
        spec = self.grid_fit.reading.spec
        return [solve(Problem(spec, inputs | {"counts": trial.counts}), settings) for trial in trials(self.design)]

    @cached_property
    def table(self) -> Table:
        """What the learner believes on each trial, with a 95% interval for alpha."""
        cells = self.grid_fit.cells
        low, high = np.transpose([posterior.quantile("alpha", [0.025, 0.975]) for posterior in self.posteriors])
        return Table(
            {
                "reading": [self.name] * len(cells),
                **{name: cells[name] for name in ("condition", "bag", "share")},
                **{column: self._means(quantity) for column, quantity in MEANS.items()},
                "alpha_low": low,
                "alpha_high": high,
                "backend": [self.settings.backend] * len(cells),
            }
        )

    @cached_property
    def scores(self) -> dict[str, float]:
        found = score(self.table["p_hidden"], self._means("p_none"), self.grid_fit.cells)
        return {name: float(found[name]) for name in ("r", "rmse")}

    @cached_property
    def exact(self) -> "Featured":
        settings = replace(self.settings, backend="exact")
        return self if settings == self.settings else replace(self, settings=settings)

    @property
    def against_exact(self) -> dict[str, str | float]:
        error = abs(self.table["p_hidden"] - self.exact.table["p_hidden"]).max()
        return {
            "reading": self.name,
            "backend": self.settings.backend,
            "fits": len(self.posteriors),
            "r": self.scores["r"],
            "exact_r": self.exact.scores["r"],
            "largest_error": error,
        }

    def last_bag(self, condition: str) -> tuple[Pmf, float]:
        """The posterior over the types in a condition's last bag, and the chance that some are hidden."""
        cell = int(np.flatnonzero(self.table["condition"] == condition)[-1])
        return self.posteriors[cell].pmf("k")[-1], self.table["p_hidden"][cell]

    def _means(self, quantity: str) -> Array:
        return np.array([np.ravel(posterior.mean(quantity))[-1] for posterior in self.posteriors])
