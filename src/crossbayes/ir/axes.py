"""Axes. Operands line up by their axes, and an array always has one dimension for each, in sorted order."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple, TypeAlias


class Level(IntEnum):
    """What an axis ranges over. The first two are batches, which a spec never sees."""

    GRID = 0
    """The values of an input that is swept."""
    POINT = 1
    """Draws, or quadrature nodes."""
    PLATE = 2
    INNER = 3
    """Anything inside one member of a plate, such as the values of a discrete variable."""


class Axis(NamedTuple):
    level: Level
    order: int
    name: str
    extent: str = ""
    """For an axis that a pass makes: a digest of the expressions that decide what it ranges over."""


Axes: TypeAlias = tuple[Axis, ...]

DRAW = Axis(Level.POINT, 0, "draw")


def union(*groups: Iterable[Axis]) -> Axes:
    return tuple(sorted({axis for group in groups for axis in group}))


def without(axes: Axes, *dropped: Axis) -> Axes:
    return tuple(axis for axis in axes if axis not in dropped)


def alignment(axes: Axes, target: Axes) -> tuple[slice | None, ...]:
    """The index that lines an array up for broadcasting against `target`."""
    return tuple(slice(None) if axis in axes else None for axis in target)
