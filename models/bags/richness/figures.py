"""A row of two plots for each bag: the accumulation curve with its band, and what is known of k."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crossbayes.errors import InputError
from crossbayes.ir.pmf import Pmf
from crossbayes.models.bags.counts import Counts
from crossbayes.models.bags.counts.record import listed
from crossbayes.models.bags.richness.result import Richness, types_in_all
from crossbayes.system.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_BAGS, MAX_BAGS = 6, 50
_SUFFIXES = (".png", ".svg", ".pdf")
_BARS = 80
_LEGEND = {"frameon": False, "fontsize": 8}


def check_request(counts: Counts, path: str | Path | None, bags: Sequence[str] | None) -> list[str]:
    """The bags to draw. This refuses what cannot be drawn, and needs no fit."""
    if path is not None and Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(f"the plot's name must end in {', '.join(_SUFFIXES)}, unlike {path}")
    drawable = [label for label, tokens in zip(counts.labels, counts.spectra.tokens, strict=True) if tokens]
    if not bags:
        return drawable[:DEFAULT_BAGS]
    if len(bags) > MAX_BAGS:
        raise InputError(f"a plot holds up to {MAX_BAGS} bags, not {len(bags):,}")
    if unknown := [bag for bag in bags if bag not in drawable]:
        raise InputError(f"cannot plot {listed(unknown)}; the bags that hold tokens are {listed(drawable)}")
    return list(bags)


def plot(result: Richness, path: str | Path | None = None, bags: Sequence[str] | None = None) -> "Figure":
    """Draw the bags named, or else the first six, and save the figure if given a path."""
    from crossbayes.reporting.pages import new_figure, plain

    shown = check_request(result.counts, path, bags)
    figure, grid = new_figure(10, 0.3 + 2.7 * len(shown), len(shown), 2)
    for bag, (left, right) in zip(shown, grid, strict=True):
        row, pmf = result.row(bag), result.k_posterior(bag)
        _draw_curve(left, result, bag)
        if pmf is None:
            _draw_lower_limit(right, row)
        else:
            _draw_posterior(right, pmf, row)
        left.set_title(f"{plain(bag[:30])}: {row['variant']}", loc="left", fontsize=10)
        right.set_title(f"Types in all: {types_in_all(row)}", loc="left", fontsize=10)
        right.set_xlabel("types in the bag, k")
    if bags is None and len(shown) < np.count_nonzero(result.counts.spectra.tokens):
        figure.suptitle(f"The first {len(shown)} of {len(result.counts):,} bags", x=0.01, ha="left", fontsize=10)
    if path is not None:
        with replacing(Path(path)) as scratch:
            figure.savefig(scratch, dpi=130)
    return figure


def _draw_curve(axes: Any, result: Richness, bag: str) -> None:
    curve, row = result.curve(bag), result.row(bag)
    tokens, types = curve["tokens"], curve["types"]
    within, beyond = tokens <= row["tokens"], tokens >= row["tokens"]
    (line,) = axes.plot(tokens[within], types[within], label="within the sample")
    colour = line.get_color()
    if beyond.sum() > 1:
        axes.plot(tokens[beyond], types[beyond], "--", color=colour, label="predicted")
    axes.fill_between(tokens, curve["low"], curve["high"], color=colour, alpha=0.18, linewidth=0, label="95% band")
    axes.plot(row["tokens"], row["types"], "o", color=colour, label="seen")
    axes.set(xlabel="tokens", ylabel="types", xlim=(0, None), ylim=(0, None))
    axes.yaxis.get_major_locator().set_params(integer=True)
    axes.legend(loc="lower right", **_LEGEND)


def _draw_posterior(axes: Any, pmf: Pmf, row: dict[str, Any]) -> None:
    low, high = pmf.quantile([0.0005, 0.9975])
    logarithmic = high > max(20 * low, low + _BARS)
    if logarithmic:
        ends = np.unique(np.geomspace(low, high + 1, _BARS).round())
    else:
        ends = np.arange(low, high + 1 + (width := (high - low) // _BARS + 1), width)
    edges = ends - 0.5
    heights = np.diff(pmf.cdf(ends - 1)) / np.diff(np.log10(edges) if logarithmic else edges)
    inside = (ends[1:] > row["k_low"]) & (ends[:-1] <= row["k_high"])
    bars = axes.stairs(heights * inside, edges, fill=True, label="95% interval")
    axes.stairs(heights * ~inside, edges, fill=True, color=bars.get_facecolor(), alpha=0.3)
    axes.set_ylabel("probability a decade" if logarithmic else "probability")
    _mark_estimates(axes, row)
    if logarithmic:
        axes.set_xscale("log")
    else:
        axes.set_xlim(min(axes.get_xlim()[0], row["types"] - 2), max(axes.get_xlim()[1], row["types"] + 3))
        axes.xaxis.get_major_locator().set_params(integer=True)


def _draw_lower_limit(axes: Any, row: dict[str, Any]) -> None:
    """A posterior here would be a picture of the prior."""
    end = max(3 * row["chao1"], row["chao1"] + 4)
    axes.fill_between([row["k_low"], end], 0, 0.55, alpha=0.15, linewidth=0, label="not ruled out")
    axes.annotate("", (end, 0.27), (row["k_low"], 0.27), arrowprops={"arrowstyle": "->", "color": "0.3"})
    reason = textwrap.fill(f"No posterior is drawn: {row['k_note']}.", 36)
    axes.text((row["chao1"] + end) / 2, 0.31, reason, ha="center", va="bottom", fontsize=8, color="0.3")
    axes.set(xlim=(0, end), ylim=(0, 1), yticks=[])
    axes.spines["left"].set_visible(False)
    _mark_estimates(axes, row)


def _mark_estimates(axes: Any, row: dict[str, Any]) -> None:
    axes.axvline(row["types"], color="0.2", linewidth=1, label="seen")
    axes.axvline(row["chao1"], color="0.2", linewidth=1, linestyle=":", label="Chao1")
    axes.legend(loc="upper right", **_LEGEND)
