"""The network as a picture, shaded by predicted change."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csgraph

from crossbayes.errors import InputError
from crossbayes.models.counterfactual.network import Floats
from crossbayes.models.counterfactual.propagation import Prediction
from crossbayes.system.files import replacing
from crossbayes.system.terminal import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_DRAWN = 40
_SUFFIXES = (".png", ".svg", ".pdf")
_INCHES_AN_EDGE = 1.9


def draw(prediction: Prediction, path: str | Path | None = None) -> "Figure":
    """Draw one manipulation, and save it if given a path. A large network shows its 40 most changed features."""
    from matplotlib import cm, colors, patches
    from matplotlib.figure import Figure

    if len(prediction.removed) != 1:
        raise InputError(f"a drawing shows one manipulation, not {len(prediction.removed)}")
    if path is not None and Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(f"the drawing's name must end in {', '.join(_SUFFIXES)}, unlike {path}")
    network, changes = prediction.network, prediction.changes[0]
    removed = network.index(prediction.removed[0])
    shown = np.sort(np.lexsort((-changes, np.arange(len(network)) != removed))[:MAX_DRAWN])
    strengths = network.strengths[shown][:, shown].toarray()
    places = _layout(strengths)
    width, height = np.ptp(places, axis=0) * _INCHES_AN_EDGE
    figure = Figure(figsize=(max(width + 3, 7), max(height + 2.2, 3.5)), layout="constrained")
    axes = figure.subplots()
    axes.set_axis_off()
    axes.set(xlim=(places[:, 0].min() - 0.5, places[:, 0].max() + 0.5))
    axes.set(ylim=(places[:, 1].min() - 0.35, places[:, 1].max() + 0.35))
    darkest = 1 if prediction.clamp else changes.max() or 1
    shade = cm.ScalarMappable(colors.Normalize(0, darkest), "Blues")
    boxes = []
    for index, (x, y) in zip(shown, places, strict=True):
        box = {"boxstyle": "round,pad=0.4", "fc": shade.to_rgba(changes[index]), "ec": "0.4"}
        label = axes.text(
            x,
            y,
            f"{_label(network.features[index])}\n{changes[index]:.3g}",
            ha="center",
            va="center",
            fontsize=9,
            color="white" if changes[index] > 0.6 * darkest else "black",
            bbox=box | ({"ec": "darkorange", "lw": 3} if index == removed else {}),
            parse_math=False,
        )
        boxes.append(label.get_bbox_patch())
    for child, parent in zip(*np.nonzero(strengths), strict=True):
        arrow = patches.FancyArrowPatch(
            places[parent],
            places[child],
            patchA=boxes[parent],
            patchB=boxes[child],
            arrowstyle="-|>",
            connectionstyle="arc3,rad=0.12",
            mutation_scale=14,
            linewidth=0.4 + 0.4 * strengths[child, parent],
            color="0.35",
            zorder=4,  # an arrow is clipped to its boxes, which have their size only once they are drawn
            in_layout=False,
        )
        axes.add_artist(arrow)
    part = f"; the {len(shown)} most changed of {len(network):,} features" if len(shown) < len(network) else ""
    title = f"Without {printable(prediction.removed[0])[:40]}: {prediction.variant}"
    axes.set_title(f"{title}\nArrows point to the dependent feature{part}", fontsize=11, parse_math=False)
    figure.colorbar(shade, ax=axes, label="predicted change", shrink=0.6)
    if path is not None:
        with replacing(Path(path)) as scratch:
            figure.savefig(scratch, dpi=130)
    return figure


def _label(name: str) -> str:
    return textwrap.fill(printable(name).replace("_", " "), 13, max_lines=3, placeholder="…")


def _layout(strengths: Floats) -> Floats:
    """Place features so that distance on the page follows distance in the network (stress majorisation)."""
    size = len(strengths)
    distance = csgraph.shortest_path(strengths, directed=False, unweighted=True)
    distance[np.isinf(distance)] = max(distance[np.isfinite(distance)].max(), 1.5)
    distance = distance**0.75  # long chains curl rather than stretch the page
    pull = (1 - np.eye(size)) / np.maximum(distance, 1) ** 2
    spread = np.linalg.pinv(np.diag(pull.sum(axis=1)) - pull)
    places = np.random.default_rng(0).normal(size=(8, size, 2))  # several starts, of which the best is kept
    for _ in range(150):
        offsets = places[:, :, None] - places[:, None]
        apart = np.linalg.norm(offsets, axis=-1)
        places = spread @ ((pull * distance / np.maximum(apart, 1e-9))[..., None] * offsets).sum(axis=2)
    best = np.argmin((pull * (apart - distance) ** 2).sum(axis=(1, 2)))
    closest = (apart[best] + np.eye(size)).min()
    lengthwise: Floats = places[best] @ np.linalg.svd(places[best])[2].T * np.clip(0.7 / max(closest, 1e-9), 1, 2.5)
    return lengthwise
