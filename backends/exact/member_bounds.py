"""Bounds on the integrals over a plate's members, while the global parameters range over a box.

Each member's own range is cut into cells, and interval arithmetic bounds its density on the box times each cell.
"""

from math import prod

import numpy as np
from scipy.linalg import block_diag

from crossbayes.backends.exact.integrand import Integrand
from crossbayes.backends.exact.layout import Block, arrange
from crossbayes.backends.exact.search import Bounds, Boxes, Domain, joined, log_totals, rows, whole_range
from crossbayes.backends.exact.trapezoid import Frame
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis, Level
from crossbayes.ir.bounds import Interval
from crossbayes.ir.expr import variable_leaf
from crossbayes.ir.transforms import constrain

_BOX = Axis(Level.POINT, 1, "node")
_ROUNDS, _CUTS_IN_A_ROUND = 30, 5
_LIGHT = np.log(1e-7)
"""A cell with less of its member's integral may be as steep as it likes."""
_RISE_PER_BEND = 8
"""A box is flat once no member's log density changes across it by more than this many times the bend allowed."""


@np.errstate(all="ignore")
def plate_bounds(outer: Integrand, plate: Block, start: Frame, boxes: Boxes, shear: Array) -> Bounds:
    """Of the sum of the members' log integrals. `start` is where each member's mass is likely to be."""
    assert plate.plate is not None
    table, column = boxes.by_case(prod(outer.shape))
    members, shared, own = outer.problem.sizes[plate.plate], len(shear), len(plate.sites)
    cases = {**outer.cases, _BOX: table.shape[1], plate.plate: members}
    axes, outside, ranging = (*outer.cases, _BOX), {}, {}
    for site, *ends in zip(outer.block.sites, boxes.low.T, boxes.high.T, strict=True):
        leaf = variable_leaf(f"free {site.name}", axes)
        outside[site.leaf] = constrain(site, leaf)[0]
        ranging[leaf] = Interval(*(arrange(end[table].reshape(*outer.shape, -1), axes, leaf.axes) for end in ends))
    joint = Integrand(outer.problem, plate, outer.budget, outer.evaluator, cases, outside, ranging=ranging)

    def by_case(of_boxes: Array, of_members: Array) -> Array:
        each = np.broadcast_to(of_members, (table.size, members, own)).reshape(-1, own)
        return np.hstack([of_boxes[table.ravel()].repeat(members, axis=0), each])

    low, high = map(by_case, (boxes.low, boxes.high), whole_range(plate.sites))
    centre = by_case(boxes.centres, np.where(np.abs(start.centre) < high[0, shared:], start.centre, 0))
    domain = Domain(low, high, centre, by_case(boxes.widths, np.linalg.norm(start.scale, axis=-1)), shared + own)
    cells, bounds = _refined(joint, domain, block_diag(shear, np.eye(own)), shared)

    upper, shares = _masses(cells, bounds.upper, shared)
    lower = _masses(cells, bounds.at_centre - bounds.bend.sum(axis=1), shared)[0]
    rise, broken, heavy = np.zeros((len(upper), shared)), np.zeros(len(upper), bool), shares > _LIGHT
    np.maximum.at(rise, cells.case[heavy], bounds.rise[heavy, :shared])
    broken[cells.case[heavy & ~(bounds.rise[:, :shared] < 1e100).all(axis=1)]] = True

    def by_box(values: Array) -> Array:
        return np.asarray(values.reshape(*table.shape, members, *values.shape[1:])[boxes.case, column])

    rise, broken = by_box(rise).max(axis=1), np.asarray(by_box(broken).any(axis=1))
    return Bounds(by_box(upper).sum(axis=1), by_box(lower).sum(axis=1), rise / _RISE_PER_BEND, rise, broken)


def _masses(cells: Boxes, heights: Array, shared: int) -> tuple[Array, Array]:
    """The log integral of each case over the member's own parameters, and the log of each cell's share in it."""
    logs = np.fmax(heights + np.log(cells.widths[:, shared:]).sum(axis=1), -np.inf)
    totals = log_totals(np.minimum(logs, 1e300), cells.case, cells.case.max() + 1)
    return totals, logs - totals[cells.case]


def _refined(joint: Integrand, domain: Domain, shear: Array, shared: int) -> tuple[Boxes, Bounds]:
    """Halve the heaviest cells in which the bounds are loose. They hold however few halvings are made."""
    cells = domain.whole()
    bounds = joint.bounds(cells, shear)
    for _ in range(_ROUNDS):
        shares = _masses(cells, bounds.upper, shared)[1]
        loose = (shares > _LIGHT) & ~(bounds.bend[:, shared:].sum(axis=1) < 2) & cells.divisible[:, shared:].all(axis=1)
        if not loose.any():
            break
        order = np.flatnonzero(loose)[np.argsort(-shares[loose], kind="stable")]
        chosen = np.zeros(len(shares), bool)
        chosen[order] = rows(cells, order).by_case(len(domain.low))[1] < _CUTS_IN_A_ROUND
        low, high = domain.stretched(rows(cells, chosen))
        halves = domain.halves(rows(cells, chosen), shared + (high - low)[:, shared:].argmax(axis=1))
        cells, bounds = joined(rows(cells, ~chosen), halves), joined(rows(bounds, ~chosen), joint.bounds(halves, shear))
    return cells, bounds
