"""Comparing derived quantities, which no density sees, at the same values of the parameters."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from crossbayes.comparison.findings import Finding, Pair
from crossbayes.comparison.matching import Side, member_name
from crossbayes.comparison.paths import Point
from crossbayes.errors import FitError
from crossbayes.ir.arrays import Array
from crossbayes.programs.program import Points, each_point, stacked

_FEW = 8
_MANY, _FEWEST_OF_MANY, _MOST_VALUES = 1000, 200, 1_000_000
_DISTINCT = 100
"""Typical points, each of which is then used several times."""
_NO_ACCIDENT = 15
"""Points at which two programs differ though each repeats itself. Fewer may be rare values of a random quantity."""
_LEVEL = 1e-4


def compare_derived(pair: Pair, names: Sequence[str], guide: Side, typical: Sequence[Point], seed: int) -> None:
    """Add a finding for each name. Any points will do, so no chain has to converge, and labels may switch."""
    # Half the digits, since a quantity such as a Gaussian process may be ill-conditioned.
    accuracy = max(side.program.accuracy.relative for side in pair.sides) ** 0.5
    shapes, level = pair.sides[0].quantities, _LEVEL / len(names)

    def evaluate(points: Points, wanted: Sequence[str], run: int) -> list[dict[str, Array]]:
        return [side.derive(points, wanted, (seed + 2 * run + place) % 2**63) for place, side in enumerate(pair.sides)]

    try:
        first, second = evaluate(stacked(typical[:: -(-len(typical) // _FEW)]), names, 0)
        # Equal fractions are no accident, as equal whole numbers may be.
        settled = [x for x in names if not (_differ(first[x], second[x], accuracy).any() or _is_whole(first[x]))]
        pair.findings += [Finding("derived", name, "agree", "values", "equal at the same points") for name in settled]
        if not (rest := [name for name in names if name not in settled]):
            return
        points = stacked(typical)
        if any(_is_whole(first[name]) for name in rest):
            points = guide.typical_points(_DISTINCT, seed)
        size = sum(int(np.prod(shapes[name])) for name in rest)
        count = int(np.clip(_MOST_VALUES // size, _FEWEST_OF_MANY, _MANY))
        distinct = len(next(iter(points.values())))
        once, again = evaluate(points, rest, 1), evaluate(points, rest, 2)
        is_random = {x: [_differ(a[x], b[x], accuracy).any() for a, b in zip(once, again, strict=True)] for x in rest}
        for name in list(rest):
            if not any(is_random[name]) and (finding := _exactly(pair, name, once, points, accuracy)):
                pair.findings.append(finding)
                rest.remove(name)
        if rest:
            draws = evaluate({name: x[np.arange(count) % distinct] for name, x in points.items()}, rest, 3)
            for name in rest:
                sides = [each[name] for each in draws]
                pair.findings.append(_in_distribution(pair, name, sides, all(is_random[name]), level))
    except FitError as error:
        done = {finding.quantity for finding in pair.findings if finding.check == "derived"}
        pair.findings += [Finding("derived", x, "inconclusive", "values", str(error)) for x in names if x not in done]


def counted_alike(pair: Pair, sides: Sequence[Array]) -> list[Array] | None:
    """Stan counts categories from 1, and Python from 0. These are the values if that is what they are."""
    is_stan = [side.program.framework == "stan" for side in pair.sides]
    if sum(is_stan) != 1 or not all(map(_is_whole, sides)) or sides[is_stan.index(True)].min() < 1:
        return None
    return [values - from_one for values, from_one in zip(sides, is_stan, strict=True)]


def _exactly(pair: Pair, name: str, values: list[dict[str, Array]], points: Points, accuracy: float) -> Finding | None:
    """None where it may yet be random."""
    first, second = (each[name] for each in values)
    differs = _differ(first, second, accuracy).reshape(len(first), -1)
    if differs.any(axis=1).sum() < min(_NO_ACCIDENT, len(first)):
        return None
    if (shifted := counted_alike(pair, [first, second])) and (shifted[0] == shifted[1]).all():
        return Finding("derived", name, "agree", "values", "equal, but that Stan counts from 1")
    place, member = np.argwhere(differs)[0]
    sentence = (
        f"at the same parameters, {member_name(name, first.shape[1:], member)} is {first[place].flat[member]:.8g} in "
        f"{pair.sides[0].label} and {second[place].flat[member]:.8g} in {pair.sides[1].label}"
    )
    return Finding("derived", name, "disagree", "values", sentence, list(each_point(points))[place])


def _in_distribution(pair: Pair, name: str, sides: list[Array], are_both_random: bool, level: float) -> Finding:
    count, shape = len(sides[0]), sides[0].shape[1:]
    chance, member, aspect = _paired_test(*sides, only_means=not are_both_random)
    detail = f"no difference in {count:,} pairs of draws, each at the same parameters"
    shifted = counted_alike(pair, sides) if chance < level else None
    if shifted and (retest := _paired_test(*shifted, only_means=not are_both_random))[0] > chance:
        (chance, member, aspect), sides, detail = retest, shifted, f"{detail}, with Stan counting from 1"
    if chance >= level:
        return Finding("derived", name, "agree", "paired draws", detail)
    columns = [_with_total(side)[:, member] for side in sides]
    label = member_name(name, shape, member) if member < np.prod(shape) else f"the total of {name}"
    moments = [
        f"mean {x.mean():.3g} and SD {x.std():.3g} in {side.label}" for x, side in zip(columns, pair.sides, strict=True)
    ]
    sentence = (
        f"drawn at the same parameters, {label} differs in {aspect}: it has {', and '.join(moments)} "
        f"(p < {max(chance, 1e-300):.0e}). Check what it is drawn from, and whether that is given the data"
    )
    return Finding("derived", name, "disagree", "paired draws", sentence)


def _paired_test(first: Array, second: Array, *, only_means: bool) -> tuple[float, int, str]:
    """The adjusted p-value, and the member and aspect that give it.

    If both are drawn alike, each pair's difference is as likely to have either sign, and Hoeffding's inequality bounds
    the chance of their sum. Where one program gives the other's expected value, only the means can be compared.
    """
    pooled = np.nan_to_num(
        np.concatenate([_with_total(first), _with_total(second)]), nan=1e100, posinf=1e100, neginf=-1e100
    )
    ranks = rankdata(pooled, axis=0) / (len(pooled) + 1) - 0.5
    aspects = {"mean": pooled} | ({} if only_means else {"location": ranks, "spread": abs(ranks), "tails": ranks**8})
    gaps = np.stack([np.subtract(*np.split(scores, 2)) for scores in aspects.values()])
    gaps = np.where(abs(gaps) > 1e-9 * abs(np.stack(list(aspects.values()))).mean(axis=1, keepdims=True), gaps, 0)
    squares = (gaps**2).sum(axis=1)
    if only_means and (_is_whole(first) or _is_whole(second)):
        # A rare outcome may not have been drawn. The gaps then all have one sign, and their sum is its expected count.
        squares += 3 * abs(gaps.sum(axis=1))
    scores = gaps.sum(axis=1) ** 2 / np.where(squares > 0, squares, 1)
    aspect, member = np.unravel_index(scores.argmax(), scores.shape)
    return float(2 * scores.size * np.exp(-scores.max() / 2)), int(member), list(aspects)[aspect]


def _with_total(values: Array) -> Array:
    """Shape (point, member). A small fault that the members share shows in their total, which comes last."""
    members = values.reshape(len(values), -1)
    return np.hstack([members, members.sum(axis=1, keepdims=True)]) if members.shape[1] > 1 else members


def _differ(first: Array, second: Array, accuracy: float) -> Array:
    scale = np.abs(first[np.isfinite(first)]).mean() if np.isfinite(first).any() else 0
    return ~np.isclose(first, second, rtol=accuracy, atol=accuracy * min(scale, 1) + 1e-14, equal_nan=True)


def _is_whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())
