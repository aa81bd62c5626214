"""`Model` records a spec as it is written, and refuses a faulty line on the spot."""

import contextlib
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar, cast

import numpy as np

from crossbayes.errors import SpecError
from crossbayes.ir.axes import Axes, Axis, Level
from crossbayes.ir.distribution import Compound, Distribution
from crossbayes.ir.domains import Requirement
from crossbayes.ir.expr import Expr, Operand, as_expr, input_leaf, position
from crossbayes.ir.functions import sum_over
from crossbayes.ir.spec import Data, Site, Spec
from crossbayes.language.checks import Checks

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_TAKEN_BY_RESULTS = ("chain", "draw")


Value = TypeVar("Value", covariant=True)


class _Observable(Protocol[Value]):
    def declare(self, name: str, plates: Axes, *, observed: bool) -> Value: ...


@dataclass(frozen=True, eq=False)
class Plate:
    """What is declared inside `with plate:` is repeated independently for each member."""

    axis: Axis
    _open: list[Axis]

    def __enter__(self) -> Self:
        if self.axis in self._open:
            raise _fault(self.axis.name, "this plate is already open")
        self._open.append(self.axis)
        return self

    def __exit__(self, *_: object) -> None:
        self._open.pop()

    @property
    def position(self) -> Expr:
        """0, 1, 2, ... along the plate."""
        return position(self.axis)

    @property
    def size(self) -> Expr:
        return sum_over(1, self.axis)


def total(values: Operand, *plates: Plate) -> Expr:
    """The sum over the members of the plates."""
    if not plates or not all(isinstance(plate, Plate) for plate in plates):
        raise SpecError("write total(values, plate), where plate = m.plate(...)")
    return sum_over(values, *(plate.axis for plate in plates))


class Model:
    """Write a model once, then `build` its spec.

    >>> m = Model("coin")
    >>> p = m.sample("p", Beta(a=1, b=1))
    >>> with m.plate("toss"):
    ...     m.observe("heads", Bernoulli(p=p))
    >>> spec = m.build()
    """

    def __init__(self, name: str = "model") -> None:
        self._names: set[str] = set()
        self._name = _valid(name)
        self._plates: dict[Axis, int | None] = {}
        self._open: list[Axis] = []
        self._data: list[Data] = []
        self._sites: list[Site] = []
        self._reports: dict[str, Expr] = {}
        self._requirements: list[Requirement] = []

    def plate(self, name: str, size: int | None = None) -> Plate:
        """A plate. Without `size`, the data give it."""
        if size is not None and not (isinstance(size, int | np.integer) and size > 0):
            raise _fault(name, f"the size of a plate must be a positive whole number, not {size!r}")
        axis = Axis(Level.PLATE, len(self._plates), self._claim(name))
        self._plates[axis] = size
        return Plate(axis, self._open)

    def data(self, name: str, *, indexes: Plate | None = None) -> Expr:
        """A run-time input, with a dimension for each open plate. With `indexes`, its values count from 0 along one."""
        if not isinstance(indexes, Plate | None):
            raise _fault(name, f"indexes must be a plate, as m.plate(...) returns, not {indexes!r}")
        leaf = input_leaf(self._claim(name), self._open)
        self._data.append(Data(name, leaf, tuple(self._open), indexes.axis if indexes else None))
        return leaf

    def sample(self, name: str, distribution: Distribution) -> Expr:
        """A latent variable."""
        value = self._add_site(name, distribution, observed=False)
        assert isinstance(value, Expr)
        return value

    def observe(self, name: str, distribution: _Observable[Value]) -> Value:
        """An observed variable. Its values are the data of the same name, which this returns."""
        return cast(Value, self._add_site(name, distribution, observed=True))

    def report(self, name: str, value: Operand) -> Expr:
        """A quantity whose posterior is wanted. The mean of a comparison is its probability."""
        self._claim(name)
        with self._checking(name) as checks:
            self._reports[name] = expr = checks.value(as_expr(value))
        return expr

    def build(self) -> Spec:
        if all(site.observed for site in self._sites):
            raise _fault(self._name, "the model has no latent variable; declare one with m.sample(...)")
        parts = tuple(self._data), tuple(self._sites), dict(self._reports), tuple(self._requirements)
        return Spec(self._name, dict(self._plates), *parts)

    def _claim(self, name: str) -> str:
        if _valid(name) in self._names or name in _TAKEN_BY_RESULTS:
            raise _fault(name, "this name is already in use")
        self._names.add(name)
        return name

    def _add_site(self, name: str, distribution: Any, *, observed: bool) -> Expr | Compound:
        self._claim(name)
        if not isinstance(distribution, Distribution):
            raise _fault(name, f"expected a distribution, such as Normal(loc=0, scale=1), not {distribution!r}")
        plates = tuple(sorted(self._open))
        with self._checking(name) as checks:
            value = distribution.declare(name, plates, observed=observed)
            if observed:
                self._data.append(Data(name, value, tuple(self._open)))
            site = Site(name, distribution.of(value).placed(plates), value, plates, observed, _caller())
            replace(checks, sites=[*self._sites, site]).site(site)
        for leaf in () if isinstance(value, Expr) else value.leaves:
            self._claim(leaf.attr)
        self._sites.append(site)
        return value

    @contextlib.contextmanager
    def _checking(self, name: str) -> Iterator[Checks]:
        try:
            yield Checks(name, self._data, self._sites, self._plates, self._requirements)
        except SpecError as error:
            raise _fault(name, str(error)) from None


def _valid(name: str) -> str:
    # Names reach generated code, so nothing but an identifier will do.
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise _fault(repr(name), "a name is up to 64 letters, digits and underscores, and starts with a letter")
    return name


def _fault(name: str, problem: str) -> SpecError:
    return SpecError(f"{_caller()}: {name}: {problem}")


def _caller() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename in (__file__, contextlib.__file__):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}, line {frame.f_lineno}" if frame else "unknown line"
