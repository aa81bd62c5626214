"""What a backend must provide, and how one is found."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Protocol, runtime_checkable

from crossbayes.errors import UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings, installed_backends
from crossbayes.ir.arrays import Array
from crossbayes.results.posterior import Posterior
from crossbayes.system.installation import explaining, missing_extra


class Density(NamedTuple):
    """At each point: the log density, with its constants and Jacobian, and its gradient by parameter."""

    value: Array
    gradient: dict[str, Array]


class Emitted(NamedTuple):
    """A standalone program, which reads `data` from a JSON file."""

    source: str
    data: str
    suffix: str


class TooSlowError(UnsupportedError):
    """The work could be done, but not within the `Haste` that was asked for."""


@dataclass(eq=False)
class Haste:
    """Asks a backend that counts its work to give up on what would take over a few seconds a fit."""

    fits: int
    spent: float = 0
    """In the backend's own units."""


haste: ContextVar[Haste | None] = ContextVar("haste", default=None)


@contextmanager
def in_haste(fits: int) -> Iterator[None]:
    token = haste.set(Haste(fits))
    try:
        yield
    finally:
        haste.reset(token)


class Backend(Protocol):
    """Registered by class, under the entry point group `crossbayes.backends`."""

    def solve(self, problem: Problem, settings: Settings, *, progress: bool = False) -> Posterior:
        """Fit every member of the problem's grid."""

    def log_density(self, problem: Problem, settings: Settings, points: Mapping[str, Array]) -> Density:
        """For one fit, at unconstrained values of the continuous parameters, each of shape (point, *plates)."""

    def emit(self, problem: Problem, settings: Settings) -> Emitted: ...

    def native(self, problem: Problem, settings: Settings) -> Any:
        """The framework's own model object, bound to the data."""


@runtime_checkable
class WritesPlainly(Protocol):
    """A backend may also write a model as a person would."""

    def emit_plain(self, problem: Problem) -> Emitted:
        """A program that takes the user's own data, whatever they are, and the data at hand."""


@runtime_checkable
class RunsTools(Protocol):
    """A backend may run programs that are not Python packages."""

    def tools(self) -> Mapping[str, str]:
        """The version of each that this process has used, by name."""


def tools_in_use() -> dict[str, str]:
    """Of every backend that has been imported."""
    loaded = [load_backend(name) for name, entry in installed_backends().items() if entry.module in sys.modules]
    return {name: number for each in loaded if isinstance(each, RunsTools) for name, number in each.tools().items()}


@cache
def load_backend(name: str) -> Backend:
    """Import a backend, which is when its framework is first imported too."""
    Settings(backend=name)
    with explaining(f"the {name} backend is installed, but cannot be loaded"):
        try:
            backend: Backend = installed_backends()[name].load()()
        except ModuleNotFoundError as error:
            raise missing_extra(name, f"the {name} backend", error) from error
    return backend
