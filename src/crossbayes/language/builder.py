"""`Model` records a spec as it is written, and refuses a faulty line on the spot."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol, TypeVar, cast

import numpy as np

from crossbayes.errors import SpecError
from crossbayes.ir.axes import Axes, Axis, Level
from crossbayes.ir.distribution import Compound, Distribution, Factor
from crossbayes.ir.domains import Requirement
from crossbayes.ir.expr import Expr, Operand, as_expr, input_leaf
from crossbayes.ir.spec import Data, Site, Spec
from crossbayes.language.bounds import with_fixed_bounds
from crossbayes.language.checks import Checks
from crossbayes.language.origin import caller, fault
from crossbayes.language.plates import Plate, Scope
from crossbayes.language.vectors import Declaration, Multivariate

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_TAKEN_BY_RESULTS = ("chain", "draw")


Value = TypeVar("Value", covariant=True)


class _Observable(Protocol[Value]):
    def declare(self, name: str, plates: Axes, *, observed: bool) -> Value: ...


class Model:
    """Write a model once, then `build` its spec.

    >>> m = Model("coin")
    >>> p = m.sample("p", Beta(a=1, b=1))
    >>> with m.plate("toss"):
    ...     m.observe("heads", Bernoulli(p=p))
    >>> spec = m.build()
    """

    def __init__(self, name: str = "model") -> None:
        self._scope = Scope()
        self._name = _valid(name)
        self._data: list[Data] = []
        self._sites: list[Site] = []
        self._factors: list[Factor] = []
        self._reports: dict[str, Expr] = {}
        self._requirements: list[Requirement] = []

    def plate(self, name: str, size: int | None = None) -> Plate:
        """A plate. Without `size`, the data give it."""
        if size is not None and not (isinstance(size, int | np.integer) and size > 0):
            raise fault(name, f"the size of a plate must be a positive whole number, not {size!r}")
        axis = Axis(Level.PLATE, len(self._scope.sizes), self._claim(name))
        self._scope.sizes[axis] = size
        return Plate(axis, self._scope)

    def data(self, name: str, *, indexes: Plate | None = None) -> Expr:
        """A run-time input, with a dimension for each open plate. With `indexes`, its values count from 0 along one."""
        if not isinstance(indexes, Plate | None):
            raise fault(name, f"indexes must be a plate, as m.plate(...) returns, not {indexes!r}")
        leaf = input_leaf(self._claim(name), self._scope.open)
        indexed = self._scope.original(indexes.axis) if indexes else None
        self._data.append(Data(name, leaf, tuple(self._scope.open), indexed))
        return leaf

    def sample(self, name: str, distribution: Distribution) -> Expr:
        """A latent variable."""
        value = self._add_site(name, distribution, observed=False)
        assert isinstance(value, Expr)
        return value

    def observe(self, name: str, distribution: _Observable[Value]) -> Value:
        """An observed variable. Its values are the data of the same name, which this returns."""
        return cast(Value, self._add_site(name, distribution, observed=True))

    def factor(self, name: str, value: Operand) -> None:
        """A term of the log density, added once for each member of the open plates."""
        self._claim(name)
        plates = tuple(sorted(self._scope.open))
        with self._checking(name) as checks:
            self._factors.append(Factor(name, checks.term(as_expr(value), plates), plates))

    def report(self, name: str, value: Operand) -> Expr:
        """A quantity whose posterior is wanted. The mean of a comparison is its probability."""
        self._claim(name)
        with self._checking(name) as checks:
            self._reports[name] = expr = checks.value(as_expr(value))
        return expr

    def build(self) -> Spec:
        if all(site.observed for site in self._sites):
            raise fault(self._name, "the model has no latent variable; declare one with m.sample(...)")
        parts = tuple(self._data), tuple(self._sites), dict(self._reports), tuple(self._requirements)
        return Spec(
            self._name, dict(self._scope.sizes), *parts, tuple(self._factors), derived_plates=dict(self._scope.derived)
        )

    def _claim(self, name: str) -> str:
        if _valid(name) in self._scope.names or name in _TAKEN_BY_RESULTS:
            raise fault(name, "this name is already in use")
        self._scope.names.add(name)
        return name

    def _add_site(self, name: str, distribution: Any, *, observed: bool) -> Expr | Compound:
        self._claim(name)
        if not isinstance(distribution, Distribution):
            raise fault(name, f"expected a distribution, such as Normal(loc=0, scale=1), not {distribution!r}")
        plates = tuple(sorted(self._scope.open))
        with self._checking(name) as checks:
            if isinstance(distribution, Multivariate):
                site = distribution.site(Declaration(name, plates, observed, caller(), checks))
            else:
                value = distribution.declare(name, plates, observed=observed)
                site = Site(name, distribution.of(value).placed(plates), value, plates, observed, caller())
            if observed:
                self._data.append(Data(name, site.value, (*self._scope.open, *site.event)))
            replace(checks, sites=[*self._sites, site]).site(site)
            site = with_fixed_bounds(site, self._scope)
        for leaf in () if isinstance(site.value, Expr) else site.value.leaves:
            self._claim(leaf.attr)
        self._sites.append(site)
        return site.shown if site.stands_for else site.value

    @contextlib.contextmanager
    def _checking(self, name: str) -> Iterator[Checks]:
        try:
            yield Checks(name, self._data, self._sites, self._scope, self._requirements)
        except SpecError as error:
            raise fault(name, str(error)) from None


def _valid(name: str) -> str:
    # Names reach generated code, so nothing but an identifier will do.
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise fault(repr(name), "a name is up to 64 letters, digits and underscores, and starts with a letter")
    return name
