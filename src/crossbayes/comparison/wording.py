"""Saying where two densities differ, in a sentence that a person can act on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from crossbayes.comparison.findings import Profile
from crossbayes.comparison.matching import Side, member_name
from crossbayes.comparison.paths import Point
from crossbayes.comparison.reading import has_density
from crossbayes.comparison.tracing import Difference, Tracer
from crossbayes.ir.arrays import Array
from crossbayes.programs.program import stacked

_MOST_MEMBERS = 30
"""Of an array, that are tried one at a time."""
_TERMS: dict[str, Callable[[Array], Array]] = {
    " log({})": np.log,
    " {}": np.positive,
    " {}^2": np.square,
    " / {}": np.reciprocal,
    " log(1 - {})": lambda x: np.log1p(-x),
    " log({})^2": lambda x: np.log(x) ** 2,
}
"""What the log densities of the usual priors are made of."""


def describe(
    tracer: Tracer, sides: Sequence[Side], name: str, found: Difference, *, is_alone: bool
) -> tuple[str, Point]:
    """A sentence, and the point that it speaks of."""
    path, point = found.path, found.path.at(found.distance)
    if found.check == "density":
        return _density(tracer, sides, name, found, is_alone)
    assert found.side
    if found.check == "gradient":
        return (
            f"at {name} = {values(point[name])} the log density of {found.side.label} is finite, but its gradient is "
            "not. Look for a branch that is not taken, a root or a power of 0, or NaN in the data",
            point,
        )
    other = next(side for side in sides if side is not found.side)
    where, edge = f"{name} = {values(point[name])}", ""
    if (member := _lone_member(found, name, point)) is not None:
        label, before, after = (
            member_name(name, point[name].shape, member),
            *(x[name].flat[member] for x in (path.origin, point)),
        )
        where = f"{label} = {after:.6g}"
        if found.edge is not None:
            bound = round(path.at(found.edge)[name].flat[member], 4 - int(np.log10(abs(after - before))))
            edge = f": its range ends {'above' if after > before else 'below'} at {bound + 0:.5g}"
    return (
        f"at {where}, {other.label} has a density and {found.side.label} has none{edge}. "
        f"Check the bounds, the constraint and any truncation of {name}",
        point,
    )


def _lone_member(found: Difference, name: str, point: Point) -> int | None:
    """A member whose move alone takes the program's density away."""
    assert found.side
    origin = found.path.origin
    moved = np.flatnonzero(point[name] != origin[name]).tolist()
    if len(moved) == 1:
        return int(moved[0])
    if found.edge is None or len(moved) > _MOST_MEMBERS:
        return None
    edge = found.path.at(found.edge)
    lacking = [
        int(member)
        for member in moved
        if not has_density(found.side.read(stacked([_with_member(origin, edge, name, member)]))[0])
    ]
    return lacking[0] if len(lacking) == 1 else None


def _density(tracer: Tracer, sides: Sequence[Side], name: str, found: Difference, is_alone: bool) -> tuple[str, Point]:
    path, origin = found.path, found.path.origin
    point, members = path.at(found.distance), ""
    gaps = tracer.gaps(origin, [point])
    if 1 < point[name].size <= _MOST_MEMBERS and len(path.moves) == 1:
        each = tracer.gaps(origin, [_with_member(origin, point, name, x) for x in range(point[name].size)])
        involved = np.flatnonzero(abs(each.size) > np.minimum(each.tolerance, abs(gaps.size[0]) / point[name].size / 2))
        if len(each.size) == point[name].size > len(involved) > 0:
            members = f", through {', '.join(member_name(name, point[name].shape, x) for x in involved.tolist())} alone"
    order = [tracer.sides.index(side) for side in sides]
    first, second = gaps.changes[order, 0]
    digits = int(np.clip(3 + np.log10(max(abs(first), abs(second)) / abs(second - first)), 3, 15))
    rest = "the rest stay fixed" if len(path.moves) == 1 else "others move too"
    sentence = (
        f"as {name} goes from {values(origin[name])} to {values(point[name])} and {rest}, "
        f"the log density changes by {first:.{digits}g} in {sides[0].label} "
        f"and by {second:.{digits}g} in {sides[1].label}{members}"
    )
    if formula := _formula(profile(tracer, sides, name, found)):
        sentence += f". Up to a constant, the second less the first is {formula}"
        if formula in (f"1 log({name})", f"-1 log({name})"):
            sentence += ", as when a Jacobian is lost or added"
    if is_alone:
        sentence += f". No other parameter is involved, so start with the prior of {name}"
    return sentence, point


def profile(tracer: Tracer, sides: Sequence[Side], name: str, found: Difference) -> Profile:
    """The difference along the path, for a figure."""
    path = found.path
    distances = np.linspace(0, found.distance, 25)[1:] if path.is_smooth else np.array([found.distance])
    points = [path.at(distance) for distance in distances]
    gaps = tracer.gaps(path.origin, points)
    member = int(abs(points[-1][name] - path.origin[name]).argmax())
    places = np.array([point[name].flat[member] for point in [path.origin, *points[: len(gaps.size)]]])
    sign = 1 if sides[0] is tracer.sides[0] else -1
    is_whole = path.origin[name].size == len(path.moves) == 1
    return Profile(member_name(name, path.origin[name].shape, member), places, np.append(0, sign * gaps.size), is_whole)


@np.errstate(all="ignore")
def _formula(profile: Profile) -> str:
    """The difference as one or two familiar terms in a scalar, if it is that to within rounding."""
    if not profile.is_whole or len(profile.places) < 10:
        return ""
    columns = {text: term(profile.places) - term(profile.places[:1]) for text, term in _TERMS.items()}
    usable = [text for text, column in columns.items() if np.isfinite(column).all()]
    for count, error in ((1, 1e-6), (2, 1e-9)):
        fits = []
        for terms in combinations(usable, count):
            design = np.stack([columns[text] for text in terms], axis=1)
            weights = np.linalg.lstsq(design, profile.gaps)[0]
            fits.append((abs(design @ weights - profile.gaps).max(), terms, weights.tolist()))
        worst, terms, coefficients = min(fits)
        if worst < error * abs(profile.gaps).max():
            parts = (f"{x:.4g}{text.format(profile.label)}" for x, text in zip(coefficients, terms, strict=True))
            return " + ".join(parts).replace("+ -", "- ")
    return ""


def clues(tracer: Tracer, differing: Mapping[str, Difference]) -> Iterator[str]:
    """A fault in a likelihood involves all of its parameters. One of them may still switch it off."""
    if len(differing) < 2:
        return
    causes = {
        1: "as when a standard deviation is taken for a variance or a precision, or a rate for a scale",
        0: "so look at the term that it multiplies, and at its data",
    }
    for name in differing:
        others = [found for other, found in differing.items() if other != name and name not in found.path.moves]
        for value, cause in causes.items():
            if others and all(_vanishes(tracer, found, name, value) for found in others):
                yield f"With {name} at {value}, the difference no longer depends on the other parameters, {cause}."


def _vanishes(tracer: Tracer, found: Difference, name: str, value: float) -> bool:
    path = replace(found.path, origin={**found.path.origin, name: np.full_like(found.path.origin[name], value)})
    before, after = (tracer.gaps(each.origin, [each.at(found.distance)]) for each in (found.path, path))
    return bool(len(after.size) and abs(after.size[0]) < min(after.tolerance[0], 1e-4 * abs(before.size[0])))


def _with_member(origin: Point, point: Point, name: str, member: int) -> Point:
    value = origin[name].copy()
    value.flat[member] = point[name].flat[member]
    return {**origin, name: value}


def values(array: Array) -> str:
    """A number, or the first few of an array."""
    shown = [f"{x:.5g}" for x in array.flat[:6]]
    return f"[{', '.join(shown)}{', ...' * (array.size > 6)}]" if array.ndim else shown[0]
