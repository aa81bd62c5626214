"""Graphs as figures, and the graph of any spec in plate notation. Graphviz places things, and Matplotlib draws them."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from crossbayes.errors import InputError
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Axis
from crossbayes.ir.distribution import Distribution
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import Expr
from crossbayes.ir.spec import Spec
from crossbayes.language.bounds import Adjusted
from crossbayes.language.families import Limited

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Kind = Literal["input", "latent", "observed", "report", "factor"]

_INK, _GREY = "#1f2430", "#52606d"
_STYLES: dict[Kind, dict[str, Any]] = {
    "input": {"fc": "none", "ec": "none"},
    "latent": {"fc": "white", "ec": _INK},
    "observed": {"fc": "#cfd8e3", "ec": _INK},
    "report": {"fc": "white", "ec": _INK, "ls": "--"},
    "factor": {"fc": "#fbe9c6", "ec": _INK},
}
# Lengths are in points.
_NAME_LETTER, _CAPTION_LETTER, _MARGIN = 6.5, 4.5, 16
_MAX_LAYERED, _MAX_ROUTED = 50, 200
"""With more arrows than the first, layers sprawl, so a graph without plates is laid out by its distances instead.
With more than the second, its arrows are straight."""


class Node(NamedTuple):
    name: str
    kind: Kind
    caption: str
    plates: Axes
    parents: tuple[str, ...]


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float


class Layout(NamedTuple):
    page: Box
    nodes: dict[str, Box]
    plates: list[tuple[Axis, Box]]
    """Where plates cross, one may need several rectangles."""
    arrows: dict[tuple[str, str], Array]
    """By tail and head: the control points of a chain of cubic curves, and then the arrow's tip. Shape (n, 2)."""


def graph(spec: Spec, reports: Iterable[str] | None = None) -> list[Node]:
    """The nodes, in the order of the spec. `reports` picks among the spec's reports, and defaults to them all."""
    shown = list(spec.reports if reports is None else reports)
    if unknown := [name for name in shown if name not in spec.reports]:
        raise InputError(f"{spec.name} has no report {unknown[0]!r}; it has {', '.join(spec.reports) or 'none'}")
    values = {item.name: item.value for item in spec.data} | {site.shown_name: site.value for site in spec.sites}
    owners = {leaf: item.name for item in spec.data for leaf in item.leaves}
    owners |= {site.leaf: site.name for site in spec.sites if not site.observed}

    def parents(*exprs: Expr) -> tuple[str, ...]:
        used = {owners.get(leaf) for expr in exprs for leaf in expr.leaves}
        return tuple(name for name in values if name in used)

    nodes = []
    for site in (each.outline for each in spec.sites):
        kind: Kind = "observed" if site.observed else "latent"
        family = site.stands_for.family if site.stands_for else _family(site.distribution)
        nodes.append(Node(site.name, kind, family, site.plates, parents(*_used(site.distribution))))
    nodes += [Node(name, "factor", "factor", plates, parents(term)) for name, term, plates in spec.factors]
    nodes += [Node(name, "report", "", spec.reports[name].axes, parents(spec.reports[name])) for name in shown]
    inputs = {parent for node in nodes for parent in node.parents} - {site.shown_name for site in spec.sites}
    return [
        Node(item.name, "input", "", tuple(sorted(item.plates)), ()) for item in spec.data if item.name in inputs
    ] + nodes


def lay_out(nodes: list[Node]) -> Layout:
    """Place the nodes so that dependence runs left to right where it can, and route the arrows round them."""
    from pygraphviz import AGraph

    # Graphviz sees only numbers and sizes, so no name needs escaping and no font is needed.
    whole = AGraph(directed=True, strict=False, rankdir="LR", nodesep=0.16, ranksep=0.45)
    numbers = {node.name: str(number) for number, node in enumerate(nodes)}
    clusters: dict[Axes, Any] = {(): whole}
    for node in nodes:
        for depth in range(1, len(node.plates) + 1):
            if (plates := node.plates[:depth]) not in clusters:
                clusters[plates] = clusters[plates[:-1]].add_subgraph(name=f"cluster{len(clusters)}", margin=_MARGIN)
        width, height = _size(node) / 72
        clusters[node.plates].add_node(numbers[node.name], label="", shape="box", width=width, height=height)
    ends = [(parent, node.name) for node in nodes for parent in node.parents]
    whole.add_edges_from((numbers[parent], numbers[child]) for parent, child in ends)
    if len(ends) > _MAX_LAYERED and len(clusters) == 1:
        whole.graph_attr.update(overlap="vpsc", sep="+12", splines=len(ends) <= _MAX_ROUTED)
        whole.edge_attr.update(len=2)
        whole.layout("neato")
    else:
        whole.layout("dot")

    def points(text: str) -> Array:
        return np.array(text.removeprefix("e,").replace(",", " ").split(), float).reshape(-1, 2)

    def box(node: Node) -> Box:
        centre = points(whole.get_node(numbers[node.name]).attr["pos"])[0]
        return Box(*centre - _size(node) / 2, *centre + _size(node) / 2)

    frames = {plates: Box(*points(cluster.graph_attr["bb"]).flat) for plates, cluster in clusters.items()}
    curves = {pair: np.roll(points(whole.get_edge(*map(numbers.get, pair)).attr["pos"]), -1, axis=0) for pair in ends}
    boxes = {node.name: box(node) for node in nodes}
    return Layout(frames.pop(()), boxes, [(plates[-1], frame) for plates, frame in frames.items()], curves)


def draw_spec(spec: Spec, reports: Iterable[str] | None = None) -> "Figure":
    """Latent variables are white, observed ones shaded and reports dashed. Inputs are bare names."""
    labels = {plate: plate.name + (f" ({size})" if size else "") for plate, size in spec.plates.items()}
    return draw_graph(graph(spec, reports), plate_labels=labels)


def draw_graph(
    nodes: list[Node],
    *,
    plate_labels: Mapping[Axis, str] = {},
    styles: Mapping[str, dict[str, Any]] = {},
    line_widths: Mapping[tuple[str, str], float] = {},
) -> "Figure":
    """Draw nodes on one pair of axes that fills the figure, with an arrow to each from its parents.

    Args:
        nodes: The nodes, whose names must differ.
        plate_labels: The text in the corner of each plate.
        styles: Matplotlib's patch properties for any node, by name. `ink` is the colour of its text.
        line_widths: The width of any arrow, by the names of its tail and its head.
    """
    from matplotlib.figure import Figure
    from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
    from matplotlib.path import Path

    layout = lay_out(nodes)
    left, bottom, right, top = np.add(layout.page, [-_MARGIN, -_MARGIN, _MARGIN, _MARGIN])
    figure = Figure(figsize=((right - left) / 72, (top - bottom) / 72))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()

    def outline(box: Box, rounding: float, **style: Any) -> None:
        size = box.right - box.left, box.top - box.bottom
        axes.add_patch(FancyBboxPatch(box[:2], *size, f"round,pad=0,rounding_size={rounding}", **style))

    for plate, box in layout.plates:
        outline(box, 4, fc="#52606d0d", ec="#7b8794", lw=1)
        axes.text(box.left + 4, box.bottom + 3, plate_labels[plate], va="bottom", size=9, color=_GREY)
    centred: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False}
    for node in nodes:
        box, style = layout.nodes[node.name], {"lw": 1.1} | _STYLES[node.kind] | styles.get(node.name, {})
        x, y, ink = (box.left + box.right) / 2, (box.bottom + box.top) / 2, style.pop("ink", None)
        outline(box, 9, **style)
        axes.text(x, y + 6 * bool(node.caption), node.name, size=10.5, color=ink or _INK, **centred)
        axes.text(x, y - 8, node.caption, size=7.5, color=ink or _GREY, **centred)
    for ends, points in layout.arrows.items():
        path = Path(points, [Path.MOVETO, *[Path.CURVE4] * (len(points) - 2), Path.LINETO])
        width = line_widths.get(ends, 0.9)
        axes.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=11, color=_GREY, lw=width))
    return figure


def _used(distribution: Distribution) -> list[Expr]:
    found: list[Expr] = []

    def record(expr: Expr) -> Expr:
        found.append(expr)
        return expr

    distribution.map(record)
    return found


def _family(distribution: Distribution) -> str:
    if isinstance(distribution, Adjusted):
        return _family(distribution.base)
    if not isinstance(distribution, Limited):
        return type(distribution).__name__
    low, high = distribution.low, distribution.high
    ends = f"at least {low}" if not is_finite(high) else f"{low} to {high}" if is_finite(low) else f"at most {high}"
    return f"{_family(distribution.base)}, {'censored, ' * distribution.is_censored}{ends}"


def _size(node: Node) -> Array:
    letters = max(len(node.name) * _NAME_LETTER, len(node.caption) * _CAPTION_LETTER)
    return np.array([letters + (9 if node.kind == "input" else 24), 36 if node.caption else 22])
