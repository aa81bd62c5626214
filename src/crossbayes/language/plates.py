"""Plates: those that a model declares, and those whose sizes follow from them."""

from dataclasses import dataclass, field
from typing import Self

from crossbayes.errors import SpecError
from crossbayes.ir.axes import Axis, Level
from crossbayes.ir.expr import Expr, Operand, position
from crossbayes.ir.functions import sum_over
from crossbayes.ir.spec import DerivedPlate, Relation
from crossbayes.language.origin import fault


@dataclass
class Scope:
    """The names and plates of a model that is being written."""

    names: set[str] = field(default_factory=set)
    sizes: dict[Axis, int | None] = field(default_factory=dict)
    derived: dict[Axis, DerivedPlate] = field(default_factory=dict)
    open: list[Axis] = field(default_factory=list)

    def unused_name(self, name: str) -> str:
        while name in self.names:
            name += "_"
        self.names.add(name)
        return name

    def original(self, axis: Axis) -> Axis:
        """The plate that a twin has its members from. Any other plate is its own original."""
        return found.source if (found := self.derived.get(axis)) and found.relation == "twin" else axis

    def derive(self, source: Axis, relation: Relation) -> Axis:
        """The plate that is so related to `source`. Among the dimensions of an array, it comes straight after it."""
        wanted = DerivedPlate(source, relation)
        if relation == "twin" and self.original(source) != source:
            return self.original(source)
        axis = next((axis for axis, known in self.derived.items() if known == wanted), None)
        if axis is None:
            axis = Axis(Level.PLATE, source.order, self.unused_name(f"{source.name}_{relation}"))
            self.derived[axis], self.sizes[axis] = wanted, None
        return axis


@dataclass(frozen=True, eq=False)
class Plate:
    """What is declared inside `with plate:` is repeated independently for each member."""

    axis: Axis
    scope: Scope = field(repr=False)

    def __enter__(self) -> Self:
        if self.axis in self.scope.open:
            raise fault(self.axis.name, "this plate is already open")
        self.scope.open.append(self.axis)
        return self

    def __exit__(self, *_: object) -> None:
        self.scope.open.pop()

    @property
    def position(self) -> Expr:
        """0, 1, 2, ... along the plate."""
        return position(self.axis)

    @property
    def size(self) -> Expr:
        return sum_over(1, self.axis)

    @property
    def twin(self) -> "Plate":
        """A second plate of the same members, for the columns of a square matrix. Its own twin is this plate.

        `x[plate.twin.position]` is x laid along the twin, and `plate.position == plate.twin.position` is the identity.
        """
        return Plate(self.scope.derive(self.axis, "twin"), self.scope)


def total(values: Operand, *plates: Plate) -> Expr:
    """The sum over the members of the plates."""
    if not plates or not all(isinstance(plate, Plate) for plate in plates):
        raise SpecError("write total(values, plate), where plate = m.plate(...)")
    return sum_over(values, *(plate.axis for plate in plates))
