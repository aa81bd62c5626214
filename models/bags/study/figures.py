"""The figures of a study's report."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from crossbayes.drawing import draw_spec
from crossbayes.ir.arrays import Array
from crossbayes.models.bags.spec import bag_spec
from crossbayes.models.bags.study.analysis import Analysis
from crossbayes.models.bags.study.claims import PAPER_MEAN_R, PAPER_R
from crossbayes.models.bags.study.featured import Featured
from crossbayes.models.bags.study.mixed import mixed_spec
from crossbayes.reporting.pages import COLOURS, GREY, INK, new_figure, plain
from crossbayes.reporting.table import Table

_MARBLES_HIGH, _MARBLES_ACROSS = 20, 60
_MAX_TICKS = 12
_MARKERS = "osD^"
_LEGEND = {"frameon": False, "fontsize": 9}


def figures(study: Analysis) -> dict[str, Figure]:
    drawn = {
        "design": design(study),
        "graph": draw_spec(bag_spec(), ["p_hidden"]),
        "rank_frequency": rank_frequency(),
        "alpha": alpha_by_trial(study),
        "last_bag": last_bag(study),
        "people": model_against_people(study),
        "grid": grid_scores(study),
    }
    if study.screened:
        drawn |= {"guesses": guesses(study), "mixed": draw_spec(mixed_spec())}
    if study.simulated:
        for name in ("people", "grid", "guesses"):
            drawn[name].suptitle("Simulated participants", color=GREY, size=9, x=0.99, ha="right")
    return drawn


def design(study: Analysis) -> Figure:
    """A stack of marbles for each type, or bars where there are too many marbles to draw."""
    samples = [[bags.spectra.counts_of(i) for i in range(len(bags))] for bags in study.design.conditions.values()]
    slots = np.zeros(max(map(len, samples)))
    for bags in samples:
        np.maximum.at(slots, range(len(bags)), [len(counts) for counts in bags])
    slots += max(2, slots.mean() / 3)
    heights = [max(counts[0] for counts in bags) for bags in samples]
    marbles = max(heights) <= _MARBLES_HIGH and slots.sum() <= _MARBLES_ACROSS
    ratios = [height + 3 if marbles else 13 for height in heights]
    figure, grid = new_figure(10, 0.12 * sum(ratios) + 0.45 * len(ratios), len(ratios), height_ratios=ratios)
    centres = slots.cumsum() - slots / 2
    for axes, bags, height, (name, style) in zip(grid.flat, samples, heights, _styles(study).items(), strict=True):
        for centre, counts in zip(centres, bags, strict=False):
            edges = centre + np.arange(len(counts) + 1) - len(counts) / 2
            if marbles:
                levels = np.concatenate([np.arange(count) for count in counts]) + 0.8
                axes.scatter(np.repeat(edges[1:] - 0.5, counts), levels, s=58, color=style["color"], lw=0)
            else:
                axes.stairs(counts, edges, fill=True, color=style["color"])
        _label_bags(axes, study.design.conditions[name].labels, centres)
        axes.set(xlim=(0, slots.sum()), ylim=(0, height + 0.8 if marbles else None))
        axes.set_title(plain(name), loc="left", size=11, weight="bold", color=style["color"])
        axes.yaxis.set_visible(not marbles)
        axes.spines["left"].set_visible(not marbles)
    return figure


def rank_frequency(types: int = 10, alphas: tuple[float, ...] = (0.2, 1, 20)) -> Figure:
    figure, grid = new_figure(10, 2.8, 1, len(alphas), sharey=True)
    rng, ranks = np.random.default_rng(0), np.arange(1, types + 1)
    for axes, alpha in zip(grid.flat, alphas, strict=True):
        shares = -np.sort(-rng.dirichlet(np.full(types, alpha), 4000))
        axes.plot(ranks, shares[:25].T, color=GREY, lw=0.6, alpha=0.45)
        axes.plot(ranks, shares.mean(axis=0), "o-", color=INK, ms=4)
        axes.set(xticks=ranks, xlabel="rank of the type", ylim=(-0.02, 1))
        axes.set_title(f"alpha = {alpha:g}", size=11)
    grid[0, 0].set_ylabel("share of the bag")
    grid[0, 0].yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def alpha_by_trial(study: Analysis) -> Figure:
    figure, grid = new_figure(10, 3.4, 1, len(study.featured), sharey=True)
    for axes, featured in zip(grid.flat, study.featured, strict=True):
        for name, style in _styles(study).items():
            trial, (mean, low, high) = _series(featured.table, name, "alpha_mean", "alpha_low", "alpha_high")
            axes.fill_between(trial, low, high, color=style["color"], alpha=0.13, lw=0)
            axes.plot(trial, mean, ms=5, label=plain(name), **style)
        axes.axhline(featured.prior["shape"] / featured.prior["rate"], color=GREY, ls=":", label="prior mean")
        axes.set(yscale="log", xlabel="bags seen")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _plain_log_ticks(axes.yaxis)
        _title(axes, featured)
    grid[0, 0].set_ylabel("alpha")
    _legend(figure, grid[0, 0])
    return figure


def last_bag(study: Analysis) -> Figure:
    figure, grid = new_figure(10, 3.2, 1, len(study.featured))
    styles = _styles(study)
    width = 0.84 / len(styles)
    for axes, featured in zip(grid.flat, study.featured, strict=True):
        for place, (name, style) in enumerate(styles.items()):
            pmf, p_hidden = featured.last_bag(name)
            shown = (pmf.values <= pmf.quantile(0.999)) & (pmf.weights > 0)
            x = pmf.values[shown] + (place - (len(styles) - 1) / 2) * width
            label = f"{plain(name)}: p_hidden = {p_hidden:.3f}"
            axes.bar(x, pmf.probabilities[shown] / pmf.weights[shown], width, color=style["color"], label=label)
        axes.set(xlabel="types in the last bag", ylabel="probability")
        axes.margins(y=0.17 * len(styles))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(loc="upper right", **_LEGEND)
        _title(axes, featured)
    return figure


def guesses(study: Analysis) -> Figure:
    figure, grid = new_figure(10, 3.3, 1, 2)
    means, shares = grid.flat
    for name, style in _styles(study).items():
        trial, (mean, types) = _series(study.cells, name, "trimmed_mean", "types")
        means.plot(trial, mean, ms=5, label=plain(name), **style)
        means.plot(trial, types, ":", color=style["color"], lw=1)
    means.set(xlabel="trial", ylabel="types guessed (trimmed mean)", ylim=(0, None))
    means.xaxis.set_major_locator(MaxNLocator(integer=True))
    _plot_shares(shares, study)
    _legend(figure, means)
    return figure


def model_against_people(study: Analysis) -> Figure:
    figure, grid = new_figure(10, 3.3 * len(study.featured), len(study.featured), 2, width_ratios=(1.8, 1))
    for (by_bag, scatter), featured in zip(grid, study.featured, strict=True):
        _plot_shares(by_bag, study, joined=False)
        scatter.axline((0, 0), slope=1, color=GREY, lw=0.8, ls=":")
        for name, style in _styles(study).items():
            trial, (model, share) = _series(featured.table, name, "p_hidden", "share")
            by_bag.plot(trial, model, color=style["color"], lw=1.8, label=f"model, {plain(name)}")
            scatter.scatter(model, share, s=26, clip_on=False, **style)
        scatter.set(xlim=(0, 1), ylim=(0, 1), xlabel="model: p_hidden", ylabel="people: share")
        r, rmse = featured.scores.values()
        scatter.set_title(f"r = {r:.3f}, RMSE = {rmse:.3f}".replace("nan", "undefined"), size=10)
        _title(by_bag, featured)
    _legend(figure, grid[0, 0])
    return figure


def grid_scores(study: Analysis) -> Figure:
    fits = study.grid_fits
    figure, grid = new_figure(10, 1.1 + 0.45 * len(fits), 1, 2, sharey=True)
    by_r, by_likelihood = grid.flat
    featured = study.table("readings")
    for row, fit in enumerate(fits):
        jitter = row + np.random.default_rng(0).uniform(-0.25, 0.25, len(fit.table))
        place = fit.place_of((featured["lambda"][row], featured["shape"][row], featured["rate"][row]))
        for axes, values in ((by_r, fit.table["r"]), (by_likelihood, -fit.table["log_likelihood"])):
            axes.scatter(values, jitter, s=9, color=GREY, alpha=0.6, lw=0, rasterized=len(values) > 1000)
            axes.scatter(values[place], row, s=42, color=COLOURS[2], marker="D", edgecolor="white")
    if study.is_reproduction:
        by_r.axvline(PAPER_R, color=INK, lw=0.9)
        by_r.axvline(PAPER_MEAN_R, color=INK, lw=0.9, ls=":")
    by_r.set_yticks(range(len(fits)), [fit.reading.name for fit in fits])
    by_r.set(xlabel="r (higher is better)", ylim=(len(fits) - 0.5, -0.5))
    by_likelihood.set(xlabel="minus the log likelihood (lower is better)")
    losses = -study.table("grid")["log_likelihood"]
    if (losses := losses[np.isfinite(losses)]).size and losses.max() > 10 * losses.min() > 0:
        by_likelihood.set_xscale("log")
        _plain_log_ticks(by_likelihood.xaxis)
    return figure


def _plot_shares(axes: Any, study: Analysis, *, joined: bool = True) -> None:
    """With Wilson's 95% intervals, set a little apart so that they do not hide each other."""
    styles = _styles(study)
    for place, (name, style) in enumerate(styles.items()):
        trial, (share, responses) = _series(study.cells, name, "share", "responses")
        pull = 1.96**2 / np.maximum(responses, 1)
        centre, half = (share + pull / 2) / (1 + pull), np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
        x = trial + 0.16 * (place - (len(styles) - 1) / 2) / len(styles)
        axes.vlines(x, centre - half, centre + half, color=style["color"], lw=1, alpha=0.6)
        axes.plot(x, share, ls="-" if joined else "", ms=5, label=f"people, {plain(name)}", **style)
    axes.set(xlabel="trial", ylabel="more types than shown", ylim=(0, 1.03))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _styles(study: Analysis) -> dict[str, dict[str, str]]:
    return {
        name: {"color": COLOURS[place % len(COLOURS)], "marker": _MARKERS[place // len(COLOURS)]}
        for place, name in enumerate(study.design.conditions)
    }


def _series(table: Table, condition: str, *columns: str) -> tuple[Array, list[Array]]:
    """The trials of one condition, counted from 1, and those rows of the columns."""
    rows = table["condition"] == condition
    return np.arange(1, rows.sum() + 1), [table[column][rows] for column in columns]


def _label_bags(axes: Any, labels: tuple[str, ...], centres: Array) -> None:
    step = -(-len(labels) // _MAX_TICKS)
    texts = [plain("bag " * label.isdecimal() + label[:14]) for label in labels[::step]]
    axes.set_xticks(centres[: len(labels) : step], texts)


def _plain_log_ticks(axis: Any) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _title(axes: Any, featured: Featured) -> None:
    prior = featured.prior
    axes.set_title(
        f"{featured.label}\nk ~ Binomial({featured.max_types}, {prior['lambda']:g}), "
        f"alpha ~ Gamma({prior['shape']:g}, rate {prior['rate']:g})",
        loc="left",
        size=10,
    )


def _legend(figure: Figure, axes: Any) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, **_LEGEND)
