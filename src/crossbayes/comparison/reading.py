"""Reading a program's density at each point only once."""

import hashlib
from collections.abc import Sequence

import numpy as np

from crossbayes.comparison.matching import Side
from crossbayes.comparison.paths import Point
from crossbayes.programs.program import Reading, stacked, until_none


class Reader:
    def __init__(self, side: Side) -> None:
        self._side = side
        self.known: dict[bytes, Reading] = {}
        """By a digest of the point."""

    def read(self, points: Sequence[Point]) -> list[Reading]:
        """At each point in turn, up to and including the first that has no density."""
        keys, new = [_digest(point) for point in points], {}
        for key, point in zip(keys, points, strict=True):
            if key not in self.known:
                new[key] = point
            elif not has_density(self.known[key]):
                break
        if new:
            self.known |= zip(new, self._side.read(stacked(new.values())), strict=False)
        return until_none(self.known[key] for key in keys)


def has_density(reading: Reading) -> bool:
    return bool(np.isfinite(reading.log_density))


def _digest(point: Point) -> bytes:
    return hashlib.blake2b(b"".join(np.asarray(point[name], float).tobytes() for name in sorted(point))).digest()
