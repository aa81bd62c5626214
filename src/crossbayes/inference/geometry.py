"""Choosing, from the data, the inputs of a program that `centre` and `rotate` have given new coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from crossbayes.compiler import rotate
from crossbayes.compiler.centre import Centring, centre
from crossbayes.compiler.steps import by_doubling, step_line
from crossbayes.inference.approximation import Density, Normals, approximate, refine
from crossbayes.ir.arrays import Array
from crossbayes.ir.evaluate import Evaluator, at_draws
from crossbayes.ir.expr import ONE, Expr, by_draw, position, walk
from crossbayes.ir.functions import spread
from crossbayes.ir.gradient import gradient, has_gradient
from crossbayes.ir.graph import rewrite, substitute
from crossbayes.ir.spec import Holds, Spec

_SCORED_DRAWS = 200


@dataclass(frozen=True, eq=False)
class Geometry:
    """The reports of both specs are the parameters of the spec that they came from."""

    unrotated: Spec
    rotated: Spec
    counts: tuple[Expr, Expr]
    """Of the shared and the local parameters."""
    centrings: Sequence[Centring]

    @classmethod
    def centred(cls, spec: Spec, holds: Holds) -> Self | None:
        """None where the spec is better left in its own coordinates."""
        return cls._of(*centre(_reporting(spec), holds), holds)

    @classmethod
    def as_written(cls, spec: Spec, holds: Holds) -> Self | None:
        return cls._of(_reporting(spec), [], holds)

    @classmethod
    def _of(cls, spec: Spec, centrings: Sequence[Centring], holds: Holds) -> Self | None:
        density = spec.log_density
        if not has_gradient(density) or any(map(_needs_a_loop, walk(density))):
            return None  # NumPy's loops would take longer than the warm-up does to learn a dense metric
        if not (groups := rotate.split(spec, holds, is_hierarchy=bool(centrings))):
            return None
        unrotated, (shared, local) = rotate.end_to_end(spec, *groups), map(rotate.count, groups)
        return cls(unrotated, rotate.rotate(unrotated), (shared, local), centrings)

    @np.errstate(all="ignore")  # the search strays where the density overflows
    def inputs(self, fit: Evaluator, chains: int, rng: np.random.Generator, *, rotating: bool) -> list[Evaluator]:
        """One fit's data, with the inputs that suit it: a choice for each mode that was found."""
        shared, local = (int(fit(count)) for count in self.counts)
        lengths = {rotate.COORDINATE: shared, rotate.SHARED: shared, rotate.LOCAL: local}
        fit = fit.given({position(axis): np.arange(float(length)) for axis, length in lengths.items()})

        # The fully centred form is the easiest to approximate, since an effect does not move with its scale.
        known = self._weighted(fit, [0.0] * len(self.centrings))
        normals = approximate(self._density(known), shared, local, chains, rng)
        if not normals:
            known = self._weighted(fit, [each.as_written for each in self.centrings])
        elif self.centrings:
            first, known = known, self._weighted(fit, self._kept_shares(known, normals, rng))
            normals = refine(self._density(known), shared, self._recentred(normals.mean, first, known), rng)

        chosen = normals if normals and rotating else Normals.standard(shared, local)
        leaves = rotate.SHARED_MEAN, rotate.LOCAL_MEAN, rotate.ROTATION, rotate.LEANING, rotate.LOCAL_SCALE
        each = (
            (mean[:shared], mean[shared:], matrix[:shared].T.copy(), matrix[shared:].T.copy(), scale)
            for mean, matrix, scale, _ in zip(*chosen, strict=True)
        )
        return [known.given(dict(zip(leaves, values, strict=True))) for values in each]

    def _weighted(self, fit: Evaluator, weights: Sequence[Array | float]) -> Evaluator:
        ones = (fit(spread(ONE, each.weight.axes)) for each in self.centrings)
        return fit.given({x.weight: v * one for x, v, one in zip(self.centrings, weights, ones, strict=True)})

    @cached_property
    def _value_and_gradient(self) -> list[Expr]:
        points = {site.leaf: by_draw(site.leaf) for site in self.unrotated.parameters}
        total = substitute(self.unrotated.log_density, points)
        return [rewrite(each, by_doubling) for each in (total, *gradient(total, list(points.values())))]

    def _density(self, fit: Evaluator) -> Density:
        def density(points: Array) -> tuple[Array, Array]:
            known = fit.given({by_draw(leaf): values for leaf, values in self._split(fit, points).items()})
            value, *gradients = known.blockwise_together(*self._value_and_gradient)
            return np.broadcast_to(value, len(points)), np.hstack(gradients)

        return density

    def _split(self, fit: Evaluator, points: Array) -> Mapping[Expr, Array]:
        leaves = (site.leaf for site in self.unrotated.parameters)
        return dict(zip(leaves, np.hsplit(points, [int(fit(self.counts[0]))]), strict=False))

    def _kept_shares(self, fit: Evaluator, normals: Normals, rng: np.random.Generator) -> list[Array]:
        """For each member of each effect, the share of its prior variance that the approximation keeps."""
        noise = (rng.standard_normal((_SCORED_DRAWS, part.shape[-1])) for part in (normals.rotation, normals.scale))
        scores = at_draws(fit, self._own_values(fit, normals.at(*noise)[0]), [each.score for each in self.centrings])
        return [np.clip(np.nan_to_num(score.var(0)), 0, 1) for score in scores]

    def _recentred(self, points: Array, old: Evaluator, new: Evaluator) -> Array:
        """The same points, under new weights."""
        values = at_draws(new, self._own_values(old, points), [each.inverse for each in self.centrings])
        numbers, moved = self._split(new, np.arange(points.shape[1])[None]), points.copy()
        places = at_draws(new, numbers, [self.unrotated.reports[each.variable.attr] for each in self.centrings])
        for place, value in zip(places, values, strict=True):
            moved[:, place[0]] = value
        return moved

    def _own_values(self, fit: Evaluator, points: Array) -> dict[Expr, Array]:
        """Those of the spec's own parameters that the centring needs."""
        leaves = list(frozenset().union(*((each.score + each.inverse).variables for each in self.centrings)))
        values = at_draws(fit, self._split(fit, points), [self.unrotated.reports[leaf.attr] for leaf in leaves])
        return dict(zip(leaves, values, strict=True))


def _needs_a_loop(node: Expr) -> bool:
    return node.op.loops and bool(node.variables) and not (len(node.axes) == 1 and step_line(node))


def _reporting(spec: Spec) -> Spec:
    return replace(spec, reports={site.name: site.leaf for site in spec.parameters})
