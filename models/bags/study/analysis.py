"""The analysis of a study: the design, people's responses, and every table that follows from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from crossbayes.errors import FitError, InputError, SetupError
from crossbayes.inference.settings import Settings
from crossbayes.models.bags.design import Design
from crossbayes.models.bags.study import claims, people
from crossbayes.models.bags.study.featured import Featured
from crossbayes.models.bags.study.guesses import Guesses
from crossbayes.models.bags.study.mixed import MixedFit, fit_mixed
from crossbayes.models.bags.study.readings import CAP_20, PRINTED, READINGS, Reading
from crossbayes.models.bags.study.scores import PRIOR, GridFit, fit_grid
from crossbayes.models.bags.sweep import PAPER_GRID, Grid
from crossbayes.reporting.table import Table

if TYPE_CHECKING:
    from crossbayes.agreement import Judgement


@dataclass(frozen=True, eq=False)
class Analysis:
    design: Design
    screened: people.Screened | None
    """None for the paper's responses, of which only a summary survives."""
    grid: Grid
    settings: Settings
    whole_grid: bool
    """Whether a sampler runs the whole grid of the featured readings, and not only their featured priors."""
    progress: bool

    @property
    def is_reproduction(self) -> bool:
        return self.screened is None and self.grid == PAPER_GRID

    @property
    def simulated(self) -> bool:
        return self.screened is not None and self.screened.raw.simulated

    @property
    def names(self) -> list[str]:
        """The tables that this study has."""
        return list(self._tables)

    def table(self, name: str) -> Table:
        if name not in self._tables:
            raise InputError(f"this study has no table {name!r}; it has {', '.join(self._tables)}")
        table = self._tables[name]()
        return Table(table.columns | {"data": ["simulated"] * len(table)}) if self.simulated else table

    @cached_property
    def cells(self) -> Table:
        return people.paper_responses(self.design) if self.screened is None else people.summarise(self._kept)

    @cached_property
    def grid_fits(self) -> list[GridFit]:
        exact = replace(self.settings, backend="exact")
        fits = []
        for reading in READINGS if self.is_reproduction else self._featured_readings:
            settings = self.settings if self.whole_grid and reading in self._featured_readings else exact
            fits.append(fit_grid(reading, self.design, self.cells, self.grid, settings, progress=self.progress))
        return fits

    @cached_property
    def featured(self) -> list[Featured]:
        """The paper's prior in a reproduction, and otherwise the likeliest, under the one or two main readings."""
        return [
            Featured(fit, self._place(fit), self.design, fit.reading.max_types or self.grid.max_types, self.settings)
            for fit in self.grid_fits
            if fit.reading in self._featured_readings
        ]

    @cached_property
    def judgement(self) -> "Judgement":
        """Whether a sampler's featured fits agree with the exact ones."""
        from crossbayes.agreement import judge

        return judge(posterior for each in self.featured for posterior in each.posteriors)

    @property
    def mixed(self) -> MixedFit:
        """Raises `SetupError` where no sampler is installed."""
        if isinstance(self._mixed, SetupError):
            raise self._mixed
        return self._mixed

    @cached_property
    def _mixed(self) -> MixedFit | SetupError:
        try:
            return fit_mixed(self._kept, self.settings, progress=self.progress)
        except SetupError as error:
            return error

    @property
    def _kept(self) -> Guesses:
        if self.screened is None:
            raise InputError("the paper's raw guesses are not available; give your own, or simulate some")
        self.screened.check()
        return self.screened.kept

    @cached_property
    def _featured_readings(self) -> list[Reading]:
        if self.grid.max_types != PAPER_GRID.max_types:
            return [Reading(f"cap {self.grid.max_types}", "as you asked")]
        most = max(bags.spectra.types.max() for bags in self.design.conditions.values())
        return [reading for reading in (PRINTED, CAP_20) if reading.max_types is None or most < reading.max_types]

    def _place(self, fit: GridFit) -> int:
        place = fit.place_of(claims.PAPER_PRIOR) if self.is_reproduction else fit.best("log_likelihood")
        if place is None:
            raise FitError(f"no prior of the grid gave a result for every trial: {max(fit.fits['error'])}")
        return place

    @cached_property
    def _tables(self) -> dict[str, Callable[[], Table]]:
        tables: dict[str, Callable[[], Table]] = {}
        if self.is_reproduction:
            tables["claims"] = lambda: claims.model_claims(*self.featured)
            tables["findings"] = lambda: claims.people_claims(self.cells)
        if screened := self.screened:
            tables["guesses"] = screened.raw.table
            tables["exclusions"] = lambda: screened.exclusions
        tables["cells"] = lambda: self.cells
        if screened:
            if sum(bool(len(screened.kept.of(name))) for name in self.design.conditions) > 1:
                tables["last-bag"] = lambda: people.compare_last_bag(self._kept)
            tables["mixed"] = lambda: self.mixed.table
        tables["readings"] = self._readings
        tables["best"] = self._best
        tables["grid"] = lambda: Table.concatenate(fit.table for fit in self.grid_fits)
        tables["trials"] = lambda: Table.concatenate(each.table for each in self.featured)
        if self.settings.backend != "exact":
            tables["sampler"] = self._sampler
        return tables

    def _readings(self) -> Table:
        return Table.from_rows(
            {"reading": fit.reading.name}
            | fit.at(self._place(fit), *PRIOR, "r", "rmse", "r_rank", "likelihood_rank")
            | fit.overall
            | {"backend": fit.backend}
            for fit in self.grid_fits
        )

    def _best(self) -> Table:
        return Table.from_rows(
            {"reading": fit.reading.name, "best_by": criterion}
            | fit.at(place, *PRIOR, "r", "rmse", "log_likelihood", "r_rank", "likelihood_rank")
            for fit in self.grid_fits
            for criterion, column in {"r": "r", "likelihood": "log_likelihood"}.items()
            if (place := fit.best(column)) is not None
        )

    def _sampler(self) -> Table:
        return Table.from_rows(each.against_exact | {"agreement": self.judgement.verdict} for each in self.featured)

    def _so_far(self, name: str) -> Any:
        """A cached property, or None if nothing has needed it yet."""
        return vars(self).get(name)

    def _grid_column(self, name: str) -> list[str]:
        """What is written in a column of the grids that have been run."""
        return [text for fit in self._so_far("grid_fits") or () for text in fit.fits.columns.get(name, ()) if text]

    @property
    def warnings(self) -> list[str]:
        """Reasons to distrust the tables that have been worked out so far."""
        found = []
        if errors := self._grid_column("error"):
            found.append(f"{len(errors):,} fits gave no result, so their priors have no score. The first: {errors[0]}")
        if flagged := self._grid_column("flag"):
            found.append(f"{len(flagged):,} fits of the grid may not have converged; try more --draws.")
        found += [
            f"Under {fit.reading.name}, every prior rules out some of the guesses, so none is the likeliest and the "
            "first is shown; try a smaller --lambda."
            for fit in self._so_far("grid_fits") or ()
            if fit.table["log_likelihood"].max() == -math.inf
        ]
        if isinstance(mixed := self._so_far("_mixed"), MixedFit) and mixed.flags:
            found.append(f"The mixed model may not have converged ({mixed.flags}); try more --warmup and --draws.")
        if (judgement := self._so_far("judgement")) and judgement.exit_status:
            found.append(f"{self.settings.backend} against exact: {judgement}")
        return found

    @property
    def exit_status(self) -> int:
        """1 if a fit so far gave no result or the sampler disagrees with exact, 3 if that is unclear, and else 0."""
        judgement = self._so_far("judgement")
        return 1 if self._grid_column("error") else judgement.exit_status if judgement else 0
