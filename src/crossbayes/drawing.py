"""The graph of any spec, in plate notation.

Dependence runs left to right. Each combination of plates has a band of the page to itself, so the rectangle of a
plate holds its members and nothing else.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby, islice, permutations
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from crossbayes.errors import InputError
from crossbayes.ir.axes import Axes, Axis
from crossbayes.ir.distribution import Distribution
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import Expr
from crossbayes.ir.spec import Spec
from crossbayes.language.families import Truncated
from crossbayes.partitions.partition import Partition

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
# Lengths are in inches.
_ROW_GAP, _COLUMN_GAP, _PLATE_MARGIN = 0.16, 0.55, 0.22
_NAME_LETTER, _CAPTION_LETTER = 0.09, 0.062
_BENDS = (0.0, 0.15, -0.15, 0.3, -0.3, 0.45, -0.45)
_ORDERS_TRIED = 5040


class Node(NamedTuple):
    name: str
    kind: Kind
    caption: str
    plates: Axes
    parents: tuple[str, ...]


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def grown(self, margin: float) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    @classmethod
    def around(cls, boxes: Iterable["Box"]) -> "Box":
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))


class Layout(NamedTuple):
    nodes: dict[str, Box]
    plates: list[tuple[Axis, Box]]
    """Where three or more plates all cross, one may need several rectangles."""


def graph(spec: Spec, reports: Iterable[str] | None = None) -> list[Node]:
    """The nodes, in the order of the spec. `reports` picks among the spec's reports, and defaults to them all."""
    shown = list(spec.reports if reports is None else reports)
    if unknown := [name for name in shown if name not in spec.reports]:
        raise InputError(f"{spec.name} has no report {unknown[0]!r}; it has {', '.join(spec.reports) or 'none'}")
    values = {item.name: item.value for item in spec.data} | {site.name: site.value for site in spec.sites}
    owners = {
        leaf: name
        for name, value in values.items()
        for leaf in ((value.counts, value.frequencies) if isinstance(value, Partition) else (value,))
    }

    def parents(*exprs: Expr) -> tuple[str, ...]:
        used = {owners.get(leaf) for expr in exprs for leaf in expr.leaves}
        return tuple(name for name in values if name in used)

    nodes = []
    for site in spec.sites:
        kind: Kind = "observed" if site.observed else "latent"
        nodes.append(Node(site.name, kind, _family(site.distribution), site.plates, parents(*_used(site.distribution))))
    nodes += [Node(name, "factor", "factor", plates, parents(term)) for name, term, plates in spec.factors]
    nodes += [Node(name, "report", "", spec.reports[name].axes, parents(spec.reports[name])) for name in shown]
    inputs = {parent for node in nodes for parent in node.parents} - {site.name for site in spec.sites}
    return [
        Node(item.name, "input", "", tuple(sorted(item.plates)), ()) for item in spec.data if item.name in inputs
    ] + nodes


def lay_out(nodes: list[Node]) -> Layout:
    columns = _columns(nodes)
    widths = np.zeros(max(columns.values()) + 1)
    np.maximum.at(widths, [columns[node.name] for node in nodes], [_width(node) for node in nodes])
    gap = _COLUMN_GAP + _PLATE_MARGIN * max(max(len(node.plates) for node in nodes) - 1, 0)
    centres = np.cumsum(widths + gap) - widths / 2
    bands = _band_order(nodes)
    # Each plate has its own margin, wider than that of any plate that it holds, so that no two edges coincide.
    members = {plate: {band for band in bands if plate in band} for band in bands for plate in band}
    margins: dict[Axis, float] = {}
    for plate in sorted(members, key=lambda plate: (len(members[plate]), -plate.order)):
        inside = [margin for other, margin in margins.items() if members[other] & members[plate]]
        margins[plate] = max(inside, default=0) + _PLATE_MARGIN

    boxes, top = {}, 0.0
    for band in bands:
        padding = max((margins[plate] for plate in band), default=0)
        top += padding
        for reports in (False, True):  # in a row of their own, reports leave the variables in a clear line
            row = [node for node in nodes if node.plates == band and (node.kind == "report") == reports]
            stacks = [[node for node in row if columns[node.name] == column] for column in range(len(centres))]
            height = max(sum(_height(node) + _ROW_GAP for node in stack) for stack in stacks)
            for x, stack in zip(centres, stacks, strict=True):
                for place, node in enumerate(stack):
                    y = top + height * (place + 0.5) / len(stack)
                    across, down = _width(node) / 2, _height(node) / 2
                    boxes[node.name] = Box(x - across, y - down, x + across, y + down)
            top += height
        top += padding
    plates = [
        (plate, Box.around(boxes[node.name] for node in nodes if node.plates in run).grown(margin))
        for plate, margin in margins.items()
        for run in _runs(bands, plate)
    ]
    return Layout(boxes, plates)


def draw_spec(spec: Spec, reports: Iterable[str] | None = None) -> "Figure":
    """Latent variables are white, observed ones shaded and reports dashed. Inputs are bare names."""
    from matplotlib.figure import Figure
    from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

    nodes = graph(spec, reports)
    layout = lay_out(nodes)
    arrows = {(parent, node.name): _route(layout, parent, node.name) for node in nodes for parent in node.parents}
    page = Box.around([*layout.nodes.values(), *(box for _, box in (*layout.plates, *arrows.values()))]).grown(0.15)
    figure = Figure(figsize=(page.right - page.left, page.bottom - page.top))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(page.left, page.right), ylim=(page.bottom, page.top))
    axes.set_axis_off()

    def outline(box: Box, rounding: float, **style: Any) -> Any:
        size = box.right - box.left, box.bottom - box.top
        return axes.add_patch(FancyBboxPatch(box[:2], *size, f"round,pad=0,rounding_size={rounding}", **style))

    for plate, box in layout.plates:
        outline(box, 0.06, fc="#52606d0d", ec="#7b8794", lw=1)
        label = plate.name + (f" ({size})" if (size := spec.plates[plate]) else "")
        axes.text(box.left + 0.06, box.bottom - 0.04, label, va="bottom", size=9, color=_GREY)
    patches = {}
    for node in nodes:
        box = layout.nodes[node.name]
        patches[node.name] = outline(box, (box.bottom - box.top) / 2, lw=1.1, zorder=3, **_STYLES[node.kind])
        x, y = box.centre
        axes.text(
            x, y - 0.08 * bool(node.caption), node.name, size=10.5, color=_INK, ha="center", va="center", zorder=4
        )
        axes.text(x, y + 0.11, node.caption, size=7.5, color=_GREY, ha="center", va="center", zorder=4)
    for (parent, child), (bend, _) in arrows.items():
        arrow = FancyArrowPatch(
            layout.nodes[parent].centre,
            layout.nodes[child].centre,
            patchA=patches[parent],
            patchB=patches[child],
            arrowstyle="-|>",
            connectionstyle=f"arc3,rad={bend}",
            mutation_scale=11,
            color=_GREY,
            lw=0.9,
        )
        axes.add_patch(arrow)
    return figure


def _used(distribution: Distribution) -> list[Expr]:
    found: list[Expr] = []

    def record(expr: Expr) -> Expr:
        found.append(expr)
        return expr

    distribution.map(record)
    return found


def _family(distribution: Distribution) -> str:
    if not isinstance(distribution, Truncated):
        return type(distribution).__name__
    low, high = distribution.low, distribution.high
    return f"{_family(distribution.base)}, " + (f"{low} to {high}" if is_finite(high) else f"at least {low}")


def _width(node: Node) -> float:
    padding = 0.12 if node.kind == "input" else 0.4
    return max(len(node.name) * _NAME_LETTER, len(node.caption) * _CAPTION_LETTER) + padding


def _height(node: Node) -> float:
    return 0.5 if node.caption else 0.3


def _columns(nodes: list[Node]) -> dict[str, int]:
    """After all of a node's parents, and then as close to its children as it can be."""
    columns: dict[str, int] = {}
    for node in nodes:  # a prior may use the size of an observation that comes later; that arrow points back
        columns[node.name] = max((columns.get(parent, -1) + 1 for parent in node.parents), default=0)
    for place, node in reversed([*enumerate(nodes)]):
        children = [columns[child.name] - 1 for child in nodes[place + 1 :] if node.name in child.parents]
        columns[node.name] = min(children, default=columns[node.name])
    return columns


def _runs(bands: Iterable[Axes], plate: Axis) -> list[list[Axes]]:
    return [list(run) for inside, run in groupby(bands, lambda band: plate in band) if inside]


def _band_order(nodes: list[Node]) -> tuple[Axes, ...]:
    """The order that keeps each plate in one piece, and then arrows short."""
    bands = {node.name: node.plates for node in nodes}
    links = Counter((bands[parent], node.plates) for node in nodes for parent in node.parents)
    plates = {plate for band in bands.values() for plate in band}

    def cost(order: tuple[Axes, ...]) -> tuple[int, int]:
        length = sum(count * abs(order.index(start) - order.index(end)) for (start, end), count in links.items())
        return sum(len(_runs(order, plate)) for plate in plates), length

    return min(islice(permutations(sorted(set(bands.values()))), _ORDERS_TRIED), key=cost)


def _route(layout: Layout, parent: str, child: str) -> tuple[float, Box]:
    """The gentlest bend among those that touch the fewest other nodes, and the space that it takes."""
    start, end = (complex(*layout.nodes[name].centre) for name in (parent, child))
    others = [box.grown(0.06) for name, box in layout.nodes.items() if name not in (parent, child)]
    t = np.linspace(0, 1, 60)
    # These are matplotlib's arc3 curves, with y pointing down.
    paths = {bend: start + (end - start) * (t + 2j * bend * t * (1 - t)) for bend in _BENDS}

    def touched(bend: float) -> int:
        x, y = paths[bend].real, paths[bend].imag
        return sum(bool(((x > b.left) & (x < b.right) & (y > b.top) & (y < b.bottom)).any()) for b in others)

    bend = min(paths, key=touched)
    x, y = paths[bend].real, paths[bend].imag
    return bend, Box(x.min(), y.min(), x.max(), y.max())
