"""What a backend must provide, and how one is found."""

import json
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distribution
from typing import Any, NamedTuple, Protocol

from crossbayes.errors import CrossbayesError, SetupError
from crossbayes.posterior import Posterior
from crossbayes.problem import Problem
from crossbayes.settings import Settings, installed_backends
from crossbayes.special import Array


class Density(NamedTuple):
    """At each point: the log density, with its constants and Jacobian, and its gradient by parameter."""

    value: Array
    gradient: dict[str, Array]


class Emitted(NamedTuple):
    """A standalone program, which reads `data` from a JSON file."""

    source: str
    data: str
    suffix: str


class Backend(Protocol):
    """Registered by class, under the entry point group `crossbayes.backends`."""

    def solve(self, problem: Problem, settings: Settings, *, progress: bool = False) -> Posterior:
        """Fit every member of the problem's grid."""

    def log_density(self, problem: Problem, settings: Settings, points: Mapping[str, Array]) -> Density:
        """For one fit, at unconstrained values of the continuous parameters, each of shape (point, *plates)."""

    def emit(self, problem: Problem, settings: Settings) -> Emitted: ...

    def native(self, problem: Problem, settings: Settings) -> Any:
        """The framework's own model object, bound to the data."""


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


@contextmanager
def explaining(failure: str) -> Iterator[None]:
    """Turn whatever a framework raises into one line: the `failure`, and then its cause."""
    try:
        yield
    except CrossbayesError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(f"{failure}: {type(error).__name__}: {cause}") from error


def missing_extra(extra: str, user: str, error: ModuleNotFoundError) -> SetupError:
    """The project is not on PyPI, so the command names wherever this copy was installed from."""
    origin = json.loads(distribution("crossbayes").read_text("direct_url.json") or "{}")
    url = f"git+{origin['url']}" if "vcs_info" in origin else origin.get("url")
    requirement = f"crossbayes[{extra}] @ {url}" if url else f"crossbayes[{extra}]"
    editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
    command = shlex.join([sys.executable, "-m", "pip", "install", *editable, requirement])
    return SetupError(f"{user} needs {error.name}; install it with: {command}")
