"""One self-contained HTML page: no script, and nothing fetched.

A page's template begins `{% extends "page.html.jinja" %}` and fills the blocks `title`, `lead` and `body`.
Everything that it prints is escaped. It has three more filters:

    {{ a_table | table }}    {{ a_figure | figure("The caption") }}    {{ 0.123456 | number }}
"""

import base64
import io
import math
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from crossbayes.reporting.table import Table, display
from crossbayes.system.files import replacing
from crossbayes.system.terminal import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INK, GREY = "#1f2430", "#8a90a0"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""
_MOST_TICKS = 5


def render_page(template: Path, **context: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"table": table_html, "figure": figure_html, "number": display}
    return environment.get_template(template.name).render(version=version("crossbayes"), **context)


def save_page(path: str | Path, html: str) -> None:
    with replacing(Path(path)) as scratch:
        scratch.write_text(html, encoding="utf-8")


def table_html(table: Table) -> Markup:
    return Markup(table.html())


def new_figure(width: float, height: float, rows: int = 1, columns: int = 1, **options: Any) -> tuple["Figure", Any]:
    """A figure in the page's style, sized in inches (the page is 10 wide), and its rows x columns array of axes."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(color=GREY, labelcolor=INK, labelsize=9)
        axes.set_prop_cycle(color=COLOURS)
    return figure, grid


def logarithmic_x(axes: Any) -> None:
    """Put the x axis on a log scale, with at most five labels, as plain numbers. Call it after plotting."""
    from matplotlib.ticker import NullFormatter

    axes.set_xscale("log")
    low, high = axes.get_xlim()
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in (range(1, 10), (1, 2, 5), (1, 3), (1,)):
        ticks = [tick for power in powers for step in steps if low <= (tick := step * 10.0**power) <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    ticks = ticks[:: -(-len(ticks) // _MOST_TICKS) or 1]
    axes.set_xticks(
        ticks,
        [
            f"{tick:,g}"
            if 1e-3 <= tick < 1e5
            else f"{tick:.0e}".replace("e+", "e").replace("e0", "e").replace("e-0", "e-")
            for tick in ticks
        ],
    )
    axes.xaxis.set_minor_formatter(NullFormatter())


def plain(label: object) -> str:
    """Pass every label from a user through this: matplotlib reads `$x$` as maths, and hides `_x` from legends."""
    text = printable(str(label)).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def figure_html(figure: "Figure", caption: str) -> Markup:
    from matplotlib import rc_context

    drawn = io.BytesIO()
    # The browser sets the text, so it can use scripts that matplotlib has no font for.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "crossbayes"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(drawn, format="svg", dpi=150, metadata={"Date": None})
    whole = Markup('<figure><img alt="{0}" src="data:image/svg+xml;base64,{1}"><figcaption>{0}</figcaption></figure>')
    return whole.format(caption, base64.b64encode(drawn.getvalue()).decode())
