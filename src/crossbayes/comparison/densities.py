"""Comparing the densities of two programs that have the same parameters, and finding those on which they differ."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from crossbayes.comparison import wording
from crossbayes.comparison.findings import Finding, Pair
from crossbayes.comparison.matching import Side
from crossbayes.comparison.paths import Geometry, Path, Point, geometries
from crossbayes.comparison.reading import has_density
from crossbayes.comparison.tracing import Difference, Tracer
from crossbayes.errors import FitError, InputError
from crossbayes.programs.program import Points, each_point, stacked

_TYPICAL = 24
_QUICKEST_TO_READ = ("numpyro", "pymc", "spec", "stan")
_QUICKEST_TO_EXPLORE = ("stan", "numpyro", "pymc", "spec")
_FACTORS = (1000, 30)
"""By which scales are changed, to flatten the likelihood. A vague prior is lost in its rounding otherwise."""


class DensityCheck:
    def __init__(self, pair: Pair, seed: int) -> None:
        self._pair, self._seed, self._rng = pair, seed, np.random.default_rng(seed)
        self._tracer = Tracer(*sorted(pair.sides, key=lambda side: _QUICKEST_TO_READ.index(side.program.framework)))
        self._names = list(pair.sides[0].parameters)
        self._found: dict[tuple[str, str], Difference] = {}
        """By check and parameter."""
        self.guide: Side | None = None
        """The program whose typical points both have a density at."""
        self.typical: list[Point] = []
        self._errors: list[str] = []
        """Why a program gave no typical points."""

    def run(self) -> None:
        """Add a finding for each check and parameter to the pair."""
        explored: list[tuple[Side, list[Point]]] = []
        for side, points in self._explore():
            explored.append((side, list(each_point(points))))
            self.typical = self._shared(explored[-1][1])
            if self.typical:
                self.guide = side
                self._search(geometries(points), explored[-1][1])
                return self._report()
        return self._report_disjoint(explored)

    def _explore(self) -> Iterator[tuple[Side, Points]]:
        for side in sorted(self._pair.sides, key=lambda side: _QUICKEST_TO_EXPLORE.index(side.program.framework)):
            try:
                points = side.typical_points(_TYPICAL, self._seed)
            except FitError as error:
                self._errors.append(str(error))
                continue
            if any(np.ptp(x, axis=0).any() for x in points.values()) or all(
                (x % 1 == 0).all() for x in points.values()
            ):
                yield side, points
            else:
                self._errors.append(f"{side.label}: a chain never moved")

    def _shared(self, points: list[Point]) -> list[Point]:
        """Those at which both programs have a density."""
        kept = []
        while points:
            pairs = list(zip(*self._tracer.read(points), strict=True))
            kept += [point for point, pair in zip(points, pairs, strict=False) if all(map(has_density, pair))]
            points = points[len(pairs) :]
        return kept

    def _search(self, shapes: list[Geometry], visited: list[Point]) -> None:
        tracer, rng, origin = self._tracer, self._rng, self.typical[-1]
        readings, tracer.free = tracer.read(self.typical), [shape.name for shape in shapes if shape.is_free]
        tracer.peak = np.array([np.median([reading.log_density for reading in own]) for own in readings])
        for side, own in zip(tracer.sides, readings, strict=True):
            for point, reading in zip(self.typical, own, strict=True):
                for name in reading.without_gradient:
                    self._found.setdefault(("gradient", name), Difference("gradient", Path(point, {}, []), 0, side))

        self._follow([x for shape in shapes for x in (*shape.line(origin, rng), *shape.others(origin, rng))])
        for power in (1, -1):
            if (flattened := self._rescaled(origin, shapes, power)) is not origin:
                unblamed = [shape for shape in shapes if ("density", shape.name) not in self._found]
                self._follow([path for shape in unblamed for path in shape.line(flattened, rng)], to_edges=False)

        # What shows only when parameters move together: towards typical points, first any that one program lacks.
        targets = [point for point in visited if not any(point is each for each in self.typical)][:1]
        for target in [*targets, *visited[: _TYPICAL // 2 : 3]]:
            if any(check != "gradient" for check, _ in self._found):
                break
            moves = {shape.name: shape.towards(origin, target) for shape in shapes}
            self._follow([Path(origin, moves, [1, 5, 25, 125, 625])])

    def _rescaled(self, origin: Point, shapes: list[Geometry], power: int) -> Point:
        """The origin with its positive parameters much larger, or smaller, as far as the programs agree on that."""
        point = origin
        for shape in (shape for shape in shapes if shape.can_scale):
            for factor in _FACTORS:
                moved = {**point, shape.name: np.asarray(point[shape.name] * float(factor) ** power)}
                gaps = self._tracer.gaps(origin, [moved])
                if len(gaps.size) and abs(gaps.size[0]) < min(gaps.tolerance[0], 1e-3):
                    point = moved
                    break
        return point

    def _follow(self, paths: list[Path], *, to_edges: bool = True) -> None:
        self._tracer.read_ahead(paths)
        for difference in (each for path in paths for each in self._tracer.trace(path, to_edges=to_edges)):
            if difference.is_numerical:
                moves = difference.path.moves
                self._pair.numerical.update(dict.fromkeys(moves if len(moves) == 1 else ()))
                continue
            for name in self._involved(difference):
                self._found.setdefault((difference.check, name), difference)

    def _involved(self, difference: Difference) -> list[str]:
        """Of the parameters that a path moves, as few as still show the difference."""
        path = difference.path
        for name in list(path.moves):
            if len(path.moves) > 1:
                fewer = replace(path, moves={key: move for key, move in path.moves.items() if key != name})
                found = self._tracer.trace(fewer, to_edges=True)
                if any(each.check == difference.check and not each.is_numerical for each in found):
                    path = fewer
        return list(path.moves)

    def _report(self) -> None:
        pair, tracer = self._pair, self._tracer
        differing = {name: found for (check, name), found in self._found.items() if check == "density"}
        pair.notes += wording.clues(tracer, differing)
        pair.profiles = [wording.profile(tracer, pair.sides, name, found) for name, found in differing.items()]
        sound = {
            "density": "the log densities differ by a constant",
            "support": "both have a density on the same range",
            "gradient": "the gradients are finite",
        }
        for check, detail in sound.items():
            if check == "gradient" and all(side.program.framework == "spec" for side in pair.sides):
                continue
            for name in self._names:
                if found := self._found.get((check, name)):
                    sentence, point = wording.describe(tracer, pair.sides, name, found, is_alone=len(differing) == 1)
                    pair.findings.append(Finding(check, name, "disagree", "density", sentence, point))
                else:
                    pair.findings.append(Finding(check, name, "agree", "density", detail))
        pair.points = tracer.count

    def _report_disjoint(self, explored: list[tuple[Side, list[Point]]]) -> None:
        """Neither has a density at the other's typical points. A parameter is to blame if its value alone does that."""
        if not explored or any(", line " in error for error in self._errors):
            raise InputError("; ".join(self._errors))
        side, (own, *_) = explored[0]
        other = next(each for each in self._pair.sides if each is not side)
        if len(explored) == 1:
            sentence = (
                f"{other.label} has no density at the typical points of {side.label}, nor where its own chains start. "
                "Check that the data are in the range of its likelihood"
            )
            self._pair.findings += [Finding("support", x, "disagree", "density", sentence, own) for x in self._names]
            return
        theirs = explored[1][1][0]
        blamed = [
            name
            for name in self._names
            if not has_density(other.read(stacked([{**theirs, name: own[name]}]))[0])
            or not has_density(side.read(stacked([{**own, name: theirs[name]}]))[0])
        ]
        for name in blamed or self._names:
            sentence = (
                f"{name} is {wording.values(own[name])} at a typical point of {side.label} and "
                f"{wording.values(theirs[name])} at one of {other.label}, and neither has a density at the other's. "
                f"Check the bounds and the constraint of {name}"
            )
            self._pair.findings.append(Finding("support", name, "disagree", "density", sentence, own))
