"""A study as people get it: its analysis, in words and as a page."""

from pathlib import Path

from crossbayes.backend import load_backend
from crossbayes.errors import InputError
from crossbayes.inference.settings import Settings
from crossbayes.models.bags.design import Design, paper_design
from crossbayes.models.bags.spec import POPULATION
from crossbayes.models.bags.study import people, wording
from crossbayes.models.bags.study.analysis import Analysis
from crossbayes.models.bags.study.guesses import Guesses, read_guesses
from crossbayes.models.bags.sweep import PAPER_GRID, Grid
from crossbayes.reading import Source

MAX_CONDITIONS, MAX_BAGS = 20, 200


class Study(Analysis):
    def __str__(self) -> str:
        return wording.as_text(self)

    def html(self) -> str:
        """A self-contained page, with the figures."""
        from crossbayes.models.bags.study.figures import figures
        from crossbayes.reporting.pages import render_page

        parts = {name: wording.section(self, name) for name in self.names if name not in ("guesses", "grid")}
        context = {"wording": wording, "sections": parts, "figures": figures(self)}
        return render_page(Path(__file__).with_name("report.html.jinja"), study=self, **context)

    def save_html(self, path: str | Path) -> None:
        from crossbayes.reporting.pages import save_page

        save_page(path, self.html())


def study(
    guesses: "Source | Guesses | None" = None,
    design: "Source | Design | None" = None,
    *,
    grid: Grid = PAPER_GRID,
    settings: Settings | None = None,
    population: int = POPULATION,
    drop: people.Drop = "guess",
    whole_grid: bool = False,
    sheet: str | int | None = None,
    progress: bool = False,
) -> Study:
    """With no arguments, reproduce the paper. With raw guesses, analyse them; `design` defaults to the paper's.

    Each table is worked out when it is first asked for.

    >>> result = study()
    >>> result.table("readings")["r"].round(3)[:2]
    array([0.395, 0.464])
    """
    if design is not None and guesses is None:
        raise InputError("a design of your own needs guesses, real or simulated; for predictions alone, use sweep")
    if design is not None and isinstance(guesses, Guesses):
        raise InputError("these guesses already have a design; give it to read_guesses or simulate_guesses")
    if guesses is not None and not isinstance(guesses, Guesses):
        guesses = read_guesses(guesses, design, sheet=sheet)
    design = paper_design() if guesses is None else guesses.design
    if len(design.conditions) > MAX_CONDITIONS or max(map(len, design.conditions.values())) > MAX_BAGS:
        raise InputError(f"a study takes up to {MAX_CONDITIONS} conditions of up to {MAX_BAGS} bags each")
    screened = None if guesses is None else people.screen(guesses, population=population, drop=drop)
    settings = settings or Settings.load()
    load_backend(settings.backend)  # if it is missing, say so before any work
    return Study(design, screened, grid, settings, whole_grid, progress)
