"""The page of a benchmark, and its charts."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crossbayes.benchmark.timing import Timing, three_digits
from crossbayes.reporting.pages import COLOURS, GREY, INK, new_figure, plain, render_page, save_page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LONGEST_LABEL = 52


def save_report(path: str | Path, **context: Any) -> None:
    save_page(path, render_page(Path(__file__).with_name("report.html.jinja"), **context))


def programs_chart(timings: Sequence[Timing]) -> "Figure | None":
    """The ESS a second of each program, fastest first, and beside it any time to compile."""
    shown = sorted((each for each in timings if each.ess_per_second > 0), key=lambda each: -each.ess_per_second)
    if not shown:
        return None
    compiled = [(place, each) for place, each in enumerate(shown) if each.compile_seconds is not None]
    widths = [3, 1] if compiled else [1]
    figure, (panels,) = new_figure(10, 0.9 + 0.4 * len(shown), 1, len(widths), sharey=True, width_ratios=widths)
    for place, timing in enumerate(shown):
        _mark(panels[0], timing, place, COLOURS[timing.is_peer])
        _label(panels[0], three_digits(timing.ess_per_second), max(timing.rates), place)
    _finish(panels[0], [timing.program for timing in shown])
    for place, timing in compiled:
        seconds = timing.compile_seconds or 0
        panels[1].barh(place, seconds, height=0.45, color=COLOURS[timing.is_peer], alpha=0.55)
        _label(panels[1], three_digits(seconds), seconds, place)
        panels[1].set_xlabel("Seconds to compile", color=INK)
        panels[1].margins(x=0.3)
    return figure


def problems_chart(timings: Mapping[str, Sequence[Timing]]) -> "Figure | None":
    """A line for each problem, with a mark for each program."""
    shown = [(place, each) for place, row in enumerate(timings.values()) for each in row if each.ess_per_second > 0]
    if not shown:
        return None
    figure, ((axes,),) = new_figure(10, 1.4 + 0.3 * len(timings))
    colours = dict(zip(dict.fromkeys(each.program for _, each in shown), cycle(COLOURS), strict=False))
    for place, timing in shown:
        _mark(axes, timing, place, colours[timing.program])
    for program, colour in colours.items():
        axes.plot([], [], "o", color=colour, label=plain(program))
    _finish(axes, list(timings))
    figure.legend(loc="outside upper right", ncols=3, frameon=False, fontsize=9)
    return figure


def _mark(axes: Any, timing: Timing, place: int, colour: str) -> None:
    axes.hlines(place, min(timing.rates), max(timing.rates), color=colour)
    axes.plot(timing.ess_per_second, place, "o", color=colour, markerfacecolor=colour if timing.counts else "white")


def _label(axes: Any, text: str, x: float, place: int) -> None:
    axes.annotate(text, (x, place), (8, 0), textcoords="offset points", va="center", fontsize=9, color=INK)


def _finish(axes: Any, names: Sequence[str]) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    short = (name if len(name) <= _LONGEST_LABEL else "…" + name[1 - _LONGEST_LABEL :] for name in names)
    axes.set_yticks(range(len(names)), list(map(plain, short)))
    axes.set(xscale="log", ylim=(len(names) - 0.5, -0.5))
    low, high = axes.get_xlim()
    axes.set_xlim(low / 1.5, high * 1.5 * (high / low) ** 0.05)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,)))
    axes.xaxis.set_major_formatter(lambda value, _: three_digits(value))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("Least ESS a second, once compiled", color=INK)
    axes.grid(axis="y", color=GREY, alpha=0.2)
