"""The figures of a comparison's page."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from crossbayes.agreement.figures import bins_on
from crossbayes.comparison.findings import Pair
from crossbayes.reporting.pages import COLOURS, GREY, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS, _MOST_PANELS = 3, 9


def profiles(pair: Pair) -> "Figure":
    """Along each parameter that is involved, the second log density less the first."""
    shown = pair.profiles[:_MOST_PANELS]
    figure, panels = _panels([profile.label for profile in shown])
    for axes, profile in zip(panels, shown, strict=True):
        axes.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
        axes.plot(profile.places, profile.gaps, color=COLOURS[1], marker="o", markevery=[0], markersize=4)
    for axes in panels[::_COLUMNS]:
        axes.set_ylabel("difference in log density", fontsize=9)
    return figure


def overlays(pair: Pair) -> "Figure":
    """Both posteriors of each quantity, those that differ first."""
    shown = sorted(pair.overlays, key=lambda overlay: overlay.verdict == "agree")[:_MOST_PANELS]
    figure, panels = _panels([overlay.label for overlay in shown])
    for axes, overlay in zip(panels, shown, strict=True):
        edges = bins_on(axes, overlay.draws, discrete=all((draws % 1 == 0).all() for draws in overlay.draws))
        for draws, side in zip(overlay.draws, pair.sides, strict=True):
            axes.stairs(np.histogram(draws, edges)[0] / draws.size, edges, linewidth=1.4, label=plain(side.label))
        axes.set_yticks([])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=2, frameon=False, fontsize=9)
    return figure


def _panels(labels: Sequence[str]) -> tuple["Figure", list[Any]]:
    rows = -(-len(labels) // _COLUMNS)
    figure, grid = new_figure(10, 0.3 + 2.3 * rows, rows, _COLUMNS)
    figure.set_layout_engine("constrained", wspace=0.06, hspace=0.08)
    for axes, label in zip(grid.flat, labels, strict=False):
        axes.set_xlabel(plain(label))
        axes.locator_params(axis="x", nbins=4)
    for axes in grid.flat[len(labels) :]:
        axes.set_visible(False)
    return figure, list(grid.flat[: len(labels)])
