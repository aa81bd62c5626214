"""The network as a picture, shaded by predicted change."""

from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crossbayes.drawing import Node, draw_graph
from crossbayes.errors import InputError
from crossbayes.models.counterfactual.propagation import Prediction
from crossbayes.system.files import replacing
from crossbayes.system.terminal import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_DRAWN = 40
_SUFFIXES = (".png", ".svg", ".pdf")
_LETTERS = 36


def draw(prediction: Prediction, path: str | Path | None = None) -> "Figure":
    """Draw one manipulation, and save it if given a path. A large network shows its 40 most changed features."""
    from matplotlib import cm, colors

    if len(prediction.removed) != 1:
        raise InputError(f"a drawing shows one manipulation, not {len(prediction.removed)}")
    if path is not None and Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(f"the drawing's name must end in {', '.join(_SUFFIXES)}, unlike {path}")
    network, changes = prediction.network, prediction.changes[0]
    removed = network.index(prediction.removed[0])
    shown = np.lexsort((-changes, np.arange(len(network)) != removed))[:MAX_DRAWN]
    strengths = network.strengths[shown][:, shown].toarray()
    labels = [printable(network.features[index]).replace("_", " ")[:_LETTERS] for index in shown]
    # Names that were cut short may now be alike.
    names = [label + " " * labels[:place].count(label) for place, label in enumerate(labels)]
    darkest = 1 if prediction.clamp else changes.max() or 1
    shade = cm.ScalarMappable(colors.Normalize(0, darkest), "Blues")
    nodes = []
    styles: dict[str, dict[str, Any]] = {}
    for name, index, row in zip(names, shown, strengths, strict=True):
        nodes.append(Node(name, "latent", f"{changes[index]:.3g}", (), tuple(compress(names, row))))
        styles[name] = {
            "fc": shade.to_rgba(changes[index]),
            "ink": "white" if changes[index] > 0.6 * darkest else "black",
        }
        styles[name] |= {"ec": "darkorange", "lw": 3} if index == removed else {}
    widths = {
        (names[parent], names[child]): 0.4 + 0.4 * strengths[child, parent] for child, parent in np.argwhere(strengths)
    }
    figure = draw_graph(nodes, styles=styles, line_widths=widths)

    # The graph keeps its size, in a page that has room for a title and a scale.
    width, height = figure.get_size_inches()
    page = np.array([max(width + 1.2, 7), max(height + 0.7, 3)])
    figure.set_size_inches(*page)
    left, bottom = (page - (width + 1.2, height + 0.7)) / 2 / page
    figure.axes[0].set_position((left, bottom, width / page[0], height / page[1]))
    part = f"; the {len(shown)} most changed of {len(network):,} features" if len(shown) < len(network) else ""
    title = f"Without {printable(prediction.removed[0])[:40]}: {prediction.variant}"
    figure.suptitle(f"{title}\nArrows point to the dependent feature{part}", fontsize=11, parse_math=False)
    figure.colorbar(shade, figure.add_axes((1 - 1 / page[0], 0.15, 0.15 / page[0], 0.6)), label="predicted change")
    if path is not None:
        with replacing(Path(path)) as scratch:
            figure.savefig(scratch, dpi=130)
    return figure
