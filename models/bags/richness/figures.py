"""Accumulation curves with their bands, each bag's apart or all together, and the posteriors of k that there are."""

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
_MOST_NAMED = 12
_SUFFIXES = (".png", ".svg", ".pdf")
_BARS = 80
_LEGEND = {"frameon": False, "fontsize": 8}


def check_request(
    counts: Counts, path: str | Path | None, bags: Sequence[str] | None, *, together: bool = False
) -> list[str]:
    """The bags to draw. This refuses what cannot be drawn, and needs no fit."""
    if path is not None and Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(f"the plot's name must end in {', '.join(_SUFFIXES)}, unlike {path}")
    drawable = [label for label, tokens in zip(counts.labels, counts.spectra.tokens, strict=True) if tokens]
    if not bags:
        return drawable[: MAX_BAGS if together else DEFAULT_BAGS]
    if len(bags) > MAX_BAGS:
        raise InputError(f"a plot holds up to {MAX_BAGS} bags, not {len(bags):,}")
    if unknown := [bag for bag in bags if bag not in drawable]:
        raise InputError(f"cannot plot {listed(unknown)}; the bags that hold tokens are {listed(drawable)}")
    return list(bags)


def plot(
    result: Richness, path: str | Path | None = None, bags: Sequence[str] | None = None, *, together: bool = False
) -> "Figure":
    """Draw each bag's accumulation curve and, where there is one, its posterior of k.

    Args:
        result: What `fit` returned.
        path: Where to save the figure, as .png, .svg or .pdf.
        bags: The labels of up to 50 bags. The default is the first 6, or the first 50 together.
        together: Draw only the curves, on one pair of axes, with bands for new samples so that they can be compared.
    """
    shown = check_request(result.counts, path, bags, together=together)
    figure = _together(result, shown) if together else _apart(result, shown)
    if bags is None and len(shown) < np.count_nonzero(result.counts.spectra.tokens):
        figure.suptitle(f"The first {len(shown)} of {len(result.counts):,} bags", x=0.01, ha="left", fontsize=10)
    if path is not None:
        with replacing(Path(path)) as scratch:
            figure.savefig(scratch, dpi=130)
    return figure


def _apart(result: Richness, bags: list[str]) -> "Figure":
    from crossbayes.reporting.pages import new_figure, plain

    posteriors = [result.k_posterior(bag) for bag in bags]
    panels = len(bags) + sum(pmf is not None for pmf in posteriors)
    figure, grid = new_figure(5 * min(panels, 2), 0.3 + 2.9 * (rows := (panels + 1) // 2), rows, min(panels, 2))
    unused = iter(grid.flat)
    for bag, pmf in zip(bags, posteriors, strict=True):
        row, name, axes = result.row(bag), plain(bag[:30]), next(unused)
        _draw_curve(axes, result, bag, band=("low", "high"))
        axes.legend(["within the sample", "predicted", "seen", "95% band"], loc="lower right", **_LEGEND)
        in_all = f"Types in all: {types_in_all(row)}"
        axes.set_title(f"{name}: {row['variant']}" + f"\n{in_all}" * (pmf is None), loc="left", fontsize=10)
        if pmf is not None:
            _draw_posterior(axes := next(unused), pmf, row)
            axes.set_title(f"{name}. {in_all}", loc="left", fontsize=10)
    for axes in unused:
        axes.remove()
    return figure


def _together(result: Richness, bags: list[str]) -> "Figure":
    from crossbayes.reporting.pages import COLOURS, new_figure, plain

    figure, ((axes,),) = new_figure(8, 5)
    keys = [result.row(bag).get("group", bag) for bag in bags]
    names, markers = list(dict.fromkeys(keys)), {}
    for bag, key in zip(bags, keys, strict=True):
        shape, colour = divmod(names.index(key), len(COLOURS))
        style: dict[str, Any] = {
            "colour": COLOURS[colour],
            "marker": "os^D"[shape % 4],
            "opacity": min(0.18, 0.8 / len(bags)),
        }
        markers[key] = _draw_curve(axes, result, bag, band=("new_sample_low", "new_sample_high"), **style)
    axes.set_title("Dots are the samples, dashes predictions, and bands 95% for a new sample", loc="left", fontsize=10)
    if len(names) <= _MOST_NAMED:
        figure.legend(markers.values(), [plain(name[:30]) for name in names], loc="outside right center", **_LEGEND)
    return figure


def _draw_curve(
    axes: Any,
    result: Richness,
    bag: str,
    *,
    band: tuple[str, str],
    colour: str | None = None,
    marker: str = "o",
    opacity: float = 0.18,
) -> Any:
    """Returns the sample's marker, for a legend."""
    curve, row = result.curve(bag), result.row(bag)
    tokens, types = curve["tokens"], curve["types"]
    within, beyond = tokens <= row["tokens"], tokens >= row["tokens"]
    colour = axes.plot(tokens[within], types[within], color=colour)[0].get_color()
    axes.plot(tokens[beyond], types[beyond], "--", color=colour)
    (seen,) = axes.plot(row["tokens"], row["types"], marker, color=colour)
    axes.fill_between(tokens, curve[band[0]], curve[band[1]], color=colour, alpha=opacity, linewidth=0)
    axes.set(xlabel="tokens", ylabel="types")
    seen.sticky_edges.x[:] = seen.sticky_edges.y[:] = [0]  # the axes start from 0, however many curves are added
    axes.update_datalim([(0, 0)])
    axes.yaxis.get_major_locator().set_params(integer=True)
    return seen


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
    axes.set(xlabel="types in the bag, k", ylabel="probability a decade" if logarithmic else "probability")
    axes.axvline(row["types"], color="0.2", linewidth=1, label="seen")
    axes.axvline(row["chao1"], color="0.2", linewidth=1, linestyle=":", label="Chao1")
    axes.legend(loc="upper right", **_LEGEND)
    if logarithmic:
        axes.set_xscale("log")
    else:
        axes.set_xlim(min(axes.get_xlim()[0], row["types"] - 2), max(axes.get_xlim()[1], row["types"] + 3))
        axes.xaxis.get_major_locator().set_params(integer=True)
