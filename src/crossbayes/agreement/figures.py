"""The figures of the report. Each function returns None, or nothing, where there is nothing to show."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from crossbayes.agreement.calibration import Calibration
from crossbayes.agreement.evidence import Evidence
from crossbayes.agreement.scores import MEAN
from crossbayes.agreement.showcase import Showcase
from crossbayes.ir.arrays import Array
from crossbayes.reporting.pages import COLOURS, GREY, INK, logarithmic_x, new_figure, plain
from crossbayes.results.draws import SampledPosterior
from crossbayes.results.posterior import Posterior
from crossbayes.results.quadrature import Quadrature

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHADE = "#dfe2e8"
_MOST_PANELS = 6
_STEPS = 28
_MOST_LABELS = 16


def overlay(showcase: Showcase) -> "Figure | None":
    """For each variable, or the last member of its plate, each sampler's histogram over the exact probabilities."""
    names = showcase.variables[:_MOST_PANELS]
    if not showcase.posteriors:
        return None
    figure, panels = _panels(len(names), min(len(names), 3 if len(names) != 4 else 2), 3.2)
    for name, axes in zip(names, panels, strict=True):
        _overlay_one(axes, name, showcase.posteriors)
    panels[0].set_ylabel("probability")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def _overlay_one(axes: Any, name: str, posteriors: Mapping[str, Posterior]) -> None:
    first = next(iter(posteriors.values()))
    discrete = any(site.name == name for site in first.problem.spec.discretes)
    last = (-1,) * len(first.expression(name).axes)
    draws = {label: _last_member(each.draws(name)) for label, each in posteriors.items()}
    edges = bins_on(axes, draws.values(), discrete=discrete)
    colours = iter(COLOURS * len(posteriors))
    for label, posterior in posteriors.items():
        if isinstance(posterior, SampledPosterior):
            shares = np.histogram(draws[label], edges)[0] / draws[label].size
            axes.stairs(shares, edges, color=next(colours), linewidth=1.2, label=plain(label))
            continue
        cdf = posterior.pmf(name)[last].cdf if discrete else _cdf(cast(Quadrature, posterior), name, last)
        axes.stairs(np.diff(cdf(edges)), edges, fill=True, color=_SHADE, label=plain(label), zorder=0)
    axes.set_xlabel(plain(first.element_names(name)[-1][:60]))


def bins_on(axes: Any, draws: Iterable[Array], *, discrete: bool) -> Array:
    """The edges of histograms of these draws. The axis gets the scale and the ticks that suit them."""
    ranges = np.array([np.quantile(x, [0.003, 0.997], method="nearest") for x in draws])
    low, high = ranges.min(), ranges.max()
    logarithmic = low > 0 and high > 30 * low
    edges = (np.geomspace if logarithmic else np.linspace)(low, high + (high == low), _STEPS + 1)
    if discrete:
        width = np.ceil((high - low + 1) / _STEPS)
        edges = (np.unique(edges.round()) if logarithmic else np.arange(low, high + width + 1, width)) - 0.5
        axes.xaxis.get_major_locator().set_params(integer=True)
    if logarithmic:
        axes.set_xlim(edges[0], edges[-1])
        logarithmic_x(axes)
    else:
        axes.locator_params(axis="x", nbins=5)
    return np.asarray(edges)


def _last_member(draws: Array) -> Array:
    return draws.reshape(draws.shape[0] * draws.shape[1], -1)[:, -1]


def _cdf(exact: Quadrature, name: str, member: tuple[int, ...]) -> Any:
    return lambda edges: [exact.cdf(name, edge)[member] for edge in edges]


def error_maps(evidence: Mapping[str, Sequence[Evidence]]) -> dict[str, "Figure"]:
    """For each variable, a map for each sampler of the error of the mean in every fit, in standard errors."""
    fits = [fit for each in evidence.values() for fit in each]
    runs, settings = (list(dict.fromkeys(labels)) for labels in ([f.run for f in fits], [f.setting for f in fits]))
    if len(runs) * len(settings) < 2:
        return {}
    names = list(dict.fromkeys(name for fit in fits for name, each in fit.variables.items() if not each.joint))
    return {name: _error_map(name, evidence, runs, settings) for name in names[:_MOST_PANELS]}


def _error_map(name: str, evidence: Mapping[str, Sequence[Evidence]], runs: list[str], settings: list[str]) -> "Figure":
    from matplotlib import colormaps

    wide = len(settings) > _MOST_LABELS
    columns = 1 if wide else min(len(evidence), 6)
    height = 0.5 + 0.14 * min(len(runs), _MOST_LABELS)
    figure, panels = _panels(len(evidence), columns, height + 0.5 * (not wide), sharex=True, sharey=True)
    figure.set_figheight(figure.get_figheight() + 0.9)
    values = [", ".join(re.findall(r"=(\S+)", setting)) for setting in settings]
    figure.supxlabel(", ".join(re.findall(r"(\w+)=", settings[0])), fontsize=10)
    places = [{label: place for place, label in enumerate(labels)} for labels in (runs, settings)]
    for (subject, fits), axes in zip(evidence.items(), panels, strict=True):
        scores = np.full((len(runs), len(settings)), np.nan)
        for fit in fits:
            if name in fit.variables:
                error, variance, _ = fit.variables[name].together
                scores[places[0][fit.run], places[1][fit.setting]] = error[MEAN] / np.sqrt(variance[MEAN])
        colours = colormaps["RdBu_r"].with_extremes(bad=INK)
        image = axes.imshow(scores, cmap=colours, vmin=-5, vmax=5, aspect="auto", interpolation="none")
        axes.set_title(plain(subject).replace(" ", " " if wide else "\n"), fontsize=10)
        axes.set_yticks(*_ticks(runs, _MOST_LABELS), fontsize=8)
        axes.set_xticks(*_ticks(values, 5 if wide else _MOST_LABELS), fontsize=8, rotation=0 if wide else 90)
    figure.colorbar(image, ax=panels, label="error, in standard errors", extend="both", aspect=30 + 30 * wide)
    return figure


def _ticks(labels: list[str], most: int) -> tuple[Array, list[str]]:
    places = np.arange(0, len(labels), -(-len(labels) // most))
    return places, [plain(labels[place][:40]) for place in places]


def calibration(calibrations: Mapping[str, Calibration]) -> "Figure | None":
    """For each backend, the ECDF of each quantity's ranks, less the uniform one, in its simultaneous band."""
    shown = {subject: each for subject, each in calibrations.items() if each.ranks}
    if not shown:
        return None
    figure, panels = _panels(len(shown), min(len(shown), 4), 2.3)
    figure.set_figheight(figure.get_figheight() + 0.6)
    for (subject, each), axes in zip(shown.items(), panels, strict=True):
        bands = each.bands
        low, high = (limit / bands.count - bands.expected for limit in each.limits)
        axes.fill_between(bands.expected, low, high, color=_SHADE, linewidth=0)
        axes.axhline(0, color=GREY, linewidth=0.6)
        for name, ranks in each.ranks.items():
            axes.plot(bands.expected, bands.ecdf(ranks) / bands.count - bands.expected, lw=1.1, label=plain(name))
        axes.set_title(plain(f"{subject} ({bands.count:,})"), fontsize=10)
    figure.supxlabel("rank of the truth, as a share of the draws", fontsize=10)
    figure.supylabel("ECDF less the uniform", fontsize=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure


def _panels(count: int, columns: int, height: float, **options: Any) -> tuple["Figure", list[Any]]:
    rows = -(-count // columns)
    figure, grid = new_figure(10 if columns > 1 or count > 1 else 7, rows * height, rows, columns, **options)
    for spare in grid.flat[count:]:
        spare.set_visible(False)
    return figure, list(grid.flat[:count])
