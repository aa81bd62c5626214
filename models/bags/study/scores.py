"""How well each prior of a grid predicts people: by correlation, as the paper judged it, and by likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import betainc, gammaln, xlogy

from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.models.bags.design import Design
from crossbayes.models.bags.study.readings import Reading
from crossbayes.models.bags.sweep import Grid, plan
from crossbayes.reporting.table import Table

PRIOR = ("lambda", "shape", "rate")
SIGNIFICANT = 0.01


def score(p_hidden: Array, p_none: Array, cells: Table) -> dict[str, Array]:
    """Set predictions of shape (..., cell) against the cells that have responses. `p_none` is 1 - `p_hidden`."""
    used = cells["responses"] > 0
    hidden, none = p_hidden[..., used], p_none[..., used]
    share, responses, yes = (cells[name][used] for name in ("share", "responses", "extrapolated"))
    no = responses - yes
    model, people = none.mean(axis=-1, keepdims=True) - none, share - share.mean()
    with np.errstate(invalid="ignore"):
        r = np.clip(model @ people / np.linalg.norm(model, axis=-1) / np.linalg.norm(people), -1, 1)
    r = np.where(len(share) > 2 and np.ptp(share) > 0, r, np.nan)
    orders = gammaln(responses + 1) - gammaln(yes + 1) - gammaln(no + 1)
    return {
        "r": r,
        "p": betainc(len(share) / 2 - 1, 0.5, 1 - r**2),
        "rmse": np.sqrt(((hidden - share) ** 2).mean(axis=-1)),
        "log_likelihood": (orders + xlogy(yes, hidden) + xlogy(no, none)).sum(axis=-1),
    }


@dataclass(frozen=True, eq=False)
class GridFit:
    reading: Reading
    backend: str
    fits: Table
    """As `sweep` gives them: every prior for the first cell, then for the second, and so on."""
    cells: Table

    def by_prior(self, column: str) -> Array:
        """Shape (prior, cell)."""
        return self.fits[column].reshape(len(self.cells), -1).T

    @cached_property
    def table(self) -> Table:
        """A row for each prior. Equal scores share a rank, and an undefined one has none."""
        priors = {name: self.by_prior(name)[:, 0] for name in PRIOR}
        scores = score(self.by_prior("p_hidden"), self.by_prior("p_none"), self.cells)
        ranks = {"r_rank": _ranks(scores["r"]), "likelihood_rank": _ranks(scores["log_likelihood"])}
        count = len(scores["r"])
        return Table(
            {"reading": [self.reading.name] * count, **priors, **scores, **ranks, "backend": [self.backend] * count}
        )

    def best(self, column: str) -> int | None:
        values = self.table[column]
        return None if np.isnan(values).all() else int(np.nanargmax(values))

    def place_of(self, prior: tuple[float, ...]) -> int:
        return [*zip(*(self.table[name] for name in PRIOR), strict=True)].index(prior)

    def at(self, place: int, *columns: str) -> dict[str, float]:
        return {name: self.table[name][place] for name in columns}

    @property
    def overall(self) -> dict[str, float]:
        r = self.table["r"]
        significant = int(((r > 0) & (self.table["p"] < SIGNIFICANT)).sum())
        return {"mean_r": r.mean(), "least_r": r.min(), "significant": significant}


def fit_grid(
    reading: Reading, design: Design, cells: Table, grid: Grid, settings: Settings, *, progress: bool = False
) -> GridFit:
    sweep = plan(design, replace(grid, max_types=reading.max_types or grid.max_types), reading.spec)
    fits = replace(sweep, means={"p_hidden": "p_hidden", "p_none": "p_none"}).run(settings, progress=progress)
    return GridFit(reading, settings.backend, fits, cells)


def _ranks(scores: Array) -> Array:
    ranks = np.searchsorted(np.sort(-scores), -scores) + 1
    return np.where(np.isnan(scores), np.array(None), ranks.astype(object))
