"""Matching the quantities of programs by name and shape."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from crossbayes.errors import InputError
from crossbayes.ir.arrays import Array
from crossbayes.programs.program import Points, Reading, Shapes, UserProgram, each_point


@dataclass(frozen=True, eq=False)
class Side:
    """A program under the names that all the programs share, and with no dimensions of length 1."""

    program: UserProgram
    label: str
    own_names: Mapping[str, str]
    """From each shared name, to the program's."""

    @property
    def parameters(self) -> Shapes:
        return self._shapes(self.program.parameters)

    @property
    def derived(self) -> Shapes:
        return self._shapes(self.program.derived)

    @property
    def quantities(self) -> Shapes:
        return self.parameters | self.derived

    def read(self, points: Points) -> list[Reading]:
        names = {own: name for name, own in self.own_names.items()}
        return [
            reading._replace(without_gradient=tuple(names[own] for own in reading.without_gradient))
            for reading in self.program.read(self._own(points))
        ]

    def keeps(self, point: Mapping[str, Array]) -> bool:
        return self.program.keeps(next(each_point(self._own(point))))

    def derive(self, points: Points, names: Collection[str], seed: int) -> dict[str, Array]:
        return self.shared(self.program.derive(self._own(points), [self.own_names[name] for name in names], seed))

    def typical_points(self, count: int, seed: int) -> dict[str, Array]:
        return self.shared(self.program.typical_points(count, seed))

    def shared(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """From arrays by the program's own names. Any leading dimensions become one."""
        return {
            name: np.asarray(values[self.own_names[name]], float).reshape(-1, *shape)
            for name, shape in self.quantities.items()
            if self.own_names[name] in values
        }

    def _own(self, points: Points) -> Points:
        shapes = self.program.parameters
        return {own: points[name].reshape(-1, *shapes[own]) for name, own in self.own_names.items() if own in shapes}

    def _shapes(self, own_shapes: Shapes) -> Shapes:
        return {
            name: tuple(size for size in own_shapes[own] if size != 1)
            for name, own in self.own_names.items()
            if own in own_shapes and all(own_shapes[own])
        }


def match(programs: Sequence[UserProgram], rename: Mapping[str, str]) -> list[Side]:
    """`rename` turns a name into another, in each program where that other is free."""
    held = [[*program.parameters, *program.derived] for program in programs]
    for old, new in rename.items():
        for name in (name for name in (old, new) if not any(name in names for names in held)):
            known = ", ".join(dict.fromkeys(each for names in held for each in names))
            raise InputError(f"cannot rename {old} to {new}: no program has {name}; they have {known}")
    if len(set(rename.values())) < len(rename) and any(
        len(_applied(rename, names)) > len(set(_applied(rename, names).values())) for names in held
    ):
        raise InputError("two quantities of one program cannot take the same name")
    changes = [_applied(rename, names) for names in held]
    # To rename in every program, as a swap of two names would, is to change nothing.
    changes[-1] = {old: new for old, new in changes[-1].items() if not all(old in each for each in changes)}
    labels = [program.label for program in programs]
    return [
        Side(
            program,
            program.label + f" ({number + 1})" * (labels.count(program.label) > 1),
            {changes[number].get(own, own): own for own in held[number]},
        )
        for number, program in enumerate(programs)
    ]


def _applied(rename: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    changes = {old: new for old, new in rename.items() if old in names}
    while blocked := [old for old, new in changes.items() if new in names and new not in changes]:
        del changes[blocked[0]]
    return changes


def shared_quantities(first: Side, second: Side) -> list[str]:
    theirs = second.quantities
    return [name for name, shape in first.quantities.items() if theirs.get(name) == shape]


def member_name(name: str, shape: tuple[int, ...], place: int) -> str:
    """Such as `beta[0]`, for a place in the flattened array."""
    return f"{name}[{','.join(map(str, np.unravel_index(place, shape)))}]" if shape else name
