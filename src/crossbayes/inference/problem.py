"""A spec with its data: one fit, or a grid of fits that differ in some of their scalar inputs."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crossbayes.compiler.logspace import LogSpace
from crossbayes.compiler.pipeline import for_sampler, lowered, marginalised, optimisations_for, stabilised
from crossbayes.compiler.ranges import Ranges, holds_throughout
from crossbayes.errors import InputError
from crossbayes.inference.binding import bind, missing_values, numbers, original, starts_with
from crossbayes.inference.labels import Labels, resolve_labels
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis, Level
from crossbayes.ir.domains import Requirement
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import Expr, input_leaf
from crossbayes.ir.graph import substitute
from crossbayes.ir.spec import Pass
from crossbayes.language import Model, Spec
from crossbayes.language.missing import with_gaps


class Problem:
    """Binding checks the data against the spec, so a `Problem` is always one that can be fitted.

    `grid` gives a list of values for each of some scalar inputs, and stands for every combination of them.
    Under a plate's name, `data` may give its size, or a list of labels, which whatever indexes the plate then uses.
    `labels` names the members too, but leaves indices that are numbers as positions. Work on the inputs that it has
    in common with the problem `like` is not repeated.
    """

    def __init__(
        self,
        spec: Spec | Model,
        data: Mapping[str, Any],
        grid: Mapping[str, ArrayLike] | None = None,
        *,
        labels: Labels | None = None,
        optimisations: tuple[Pass, ...] | None = None,
        like: "Problem | None" = None,
    ) -> None:
        self.written = spec = as_spec(spec)
        """The spec as it was given. `spec` is the same one, or one adapted to missing observations."""
        self.data, self.labels = resolve_labels(spec, data, labels or {})
        incomplete, broken = missing_values(spec, {key: x for key, x in self.data.items() if key not in (grid or {})})
        self.spec = spec = with_gaps(spec, incomplete, broken) if incomplete else spec
        self.optimisations = optimisations_for(spec) if optimisations is None else optimisations
        self.grid = {name: _swept(spec, name, values) for name, values in (grid or {}).items()}
        self.grid_axes = tuple(Axis(Level.GRID, order, name) for order, name in enumerate(self.grid))
        self.shape = tuple(map(len, self.grid.values()))
        self._inputs, self.sizes = bind(spec, self.data | {name: values[0] for name, values in self.grid.items()})
        for plate, size in self.sizes.items():
            if (count := len(self.labels_of(plate))) != size:
                raise InputError(f"{plate.name} has {size} members, but {count} labels")
        self._lifted = {input_leaf(axis.name): input_leaf(axis.name, [axis]) for axis in self.grid_axes}
        leaves = self._inputs | dict(zip(self._lifted.values(), self.grid.values(), strict=True))
        self.evaluator: Evaluator = like.evaluator.changed_to(leaves) if like else Evaluator(leaves)
        self._stable: dict[Expr, Expr] = {}
        self.lowered = lowered(spec)
        for holds, message, values in self.lowered.requirements:
            if not self.holds(holds):
                raise InputError(
                    self.evaluator.violation(Requirement(self.lift(holds), message, tuple(map(self.lift, values))))
                )

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Problem, labels=self.labels, optimisations=self.optimisations), (
            self.written,
            self.data,
            self.grid,
        )

    def lift(self, expr: Expr) -> Expr:
        """The expression for the whole grid at once."""
        return substitute(expr, self._lifted)

    def holds(self, condition: Expr) -> bool:
        if condition.variables:
            return holds_throughout(condition, self.spec, self.evaluator, self.lift)
        return bool(self.evaluator(self.lift(condition)).all())

    @cached_property
    def stabilised(self) -> Spec:
        return stabilised(self.spec, self.holds)

    @cached_property
    def marginalised(self) -> Spec:
        return marginalised(self.stabilised, self.holds, self.optimisations)

    def stable(self, expr: Expr) -> Expr:
        """A report or a question, in the form that `stabilise` gives the density."""
        if expr not in self._stable:
            self._stable[expr] = LogSpace(Ranges(self.spec, self.holds)).stable(substitute(expr, self._adapted))
        return self._stable[expr]

    @cached_property
    def _adapted(self) -> dict[Expr, Expr]:
        """What each leaf of the written spec has become, where missing values changed it."""
        written = {site.name: site.leaf for site in self.written.parameters}
        moved = {
            written[site.shown_name]: site.shown
            for site in self.spec.parameters
            if site.stands_for and site.shown_name in written
        }
        return moved | {item.leaves[0]: item.gaps.value for item in self.spec.data if item.gaps}

    def for_sampler(self, settings: Settings, *, integrating: bool = False) -> Spec:
        """The spec whose gradient a sampler follows. It keeps every continuous parameter, unless `integrating`."""
        without = (*settings.without, *(() if integrating else ["integrate"]))
        marginalising = settings.discrete == "marginalise"
        return for_sampler(self.spec, self.holds, self.optimisations, marginalising=marginalising, without=without)

    def __getitem__(self, index: int | tuple[int, ...]) -> "Problem":
        """One fit of the grid."""
        places = zip(self.grid.items(), np.atleast_1d(index), strict=True)
        return self.with_data({name: values[place] for (name, values), place in places})

    def part(self, slices: Sequence[slice]) -> "Problem":
        """Some of the grid. It is always a new problem, so that what it works out is freed with it."""
        grid = {name: values[cut] for (name, values), cut in zip(self.grid.items(), slices, strict=True)}
        return self._like(self.data, grid)

    def with_data(self, changes: Mapping[str, Any]) -> "Problem":
        grid = {name: values for name, values in self.grid.items() if name not in changes}
        return self._like({**self.data, **changes}, grid)

    def _like(self, data: Mapping[str, Any], grid: Mapping[str, ArrayLike]) -> "Problem":
        return Problem(self.written, data, grid, labels=self.labels, optimisations=self.optimisations)

    def extends(self, other: "Problem", plate: Axis) -> bool:
        """Whether the data are those of another problem of this spec, with any more members at the end of its plate."""
        return starts_with(self.spec, self._inputs, other._inputs, plate)

    @cached_property
    def fits(self) -> list[Evaluator]:
        """An evaluator for each fit, last input fastest. Fits share the work on the inputs that they share."""
        evaluators = [self.evaluator]
        for name, values in self.grid.items():
            evaluators = [
                parent.given({input_leaf(name): np.array(value)}) for parent in evaluators for value in values
            ]
        return evaluators

    @cached_property
    def digest(self) -> str:
        """A fingerprint of the data, apart from the inputs that the grid varies."""
        return _fingerprint({leaf: value for leaf, value in self._inputs.items() if leaf not in self._lifted}).hex()

    def seeds(self, seed: int, purpose: str) -> list[np.random.SeedSequence]:
        """A seed for each fit that depends on its own data alone, and not on which fits it is run with."""
        shared = f"{seed} {purpose}".encode() + _fingerprint({leaf: x for leaf, x in self._inputs.items() if leaf.axes})
        scalars = [leaf for leaf in self._inputs if not leaf.axes]
        digests = (_fingerprint({leaf: fit(leaf) for leaf in scalars}, shared) for fit in self.fits)
        return [np.random.SeedSequence(int.from_bytes(digest[:16])) for digest in digests]

    def shape_of(self, expr: Expr) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in expr.axes)

    def labels_of(self, plate: Axis) -> Sequence[str] | range:
        for gaps in (item.gaps for item in self.spec.data if item.gaps and item.gaps.plate == plate):
            members = map(self.labels_of, gaps.is_missing.axes)
            along = [
                np.take(each, self._inputs[index].astype(int)) for each, index in zip(members, gaps.places, strict=True)
            ]
            return [",".join(map(str, place)) for place in zip(*along, strict=True)] if along else range(1)
        return self.labels.get(original(self.spec, plate).name, range(self.sizes[plate]))


def as_spec(model: Spec | Model) -> Spec:
    if not isinstance(model, Spec | Model):
        raise InputError(f"expected a Model or a Spec, not {type(model).__name__}")
    return model.build() if isinstance(model, Model) else model


def _swept(spec: Spec, name: str, values: ArrayLike) -> Array:
    scalars = [item.name for item in spec.data if not item.plates]
    if name not in scalars:
        raise InputError(f"cannot sweep {name!r}; the scalar inputs of {spec.name} are {', '.join(scalars) or 'none'}")
    array = np.atleast_1d(numbers(name, values))
    if array.ndim != 1 or not array.size:
        raise InputError(f"{name} must be a list of one or more numbers")
    return array


def _fingerprint(values: Mapping[Expr, Array], start: bytes = b"") -> bytes:
    digest = hashlib.sha256(start)
    for leaf in sorted(values, key=repr):
        digest.update(values[leaf].tobytes())
    return digest.digest()
