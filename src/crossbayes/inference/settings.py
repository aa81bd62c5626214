"""Settings, from arguments, then `CROSSBAYES_*` variables, then `crossbayes.toml`."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Self, get_args

from crossbayes.errors import InputError

Mode = Literal["marginalise", "enumerate"]
MODES: tuple[Mode, ...] = get_args(Mode)
Metric = Literal["diagonal", "dense"]
BACKEND_PASSES = ("logits", "precompute")
PASSES = (
    *("share_sums", "prune", "thin", "expand_factorials", "share_factorials", "collect"),
    *("unroll", "forward", "log_odds", "linear_steps", "sufficient_statistics", "count_rows", "split_rows"),
    *("matrix_products", "integrate", "centre", "rotate", "metric", *BACKEND_PASSES),
)
"""What `without` may name."""

_PREFIX = "CROSSBAYES_"
_OTHER_VARIABLES = {"CROSSBAYES_CACHE"}
_RANGES = {
    "chains": (1, 1000),
    "warmup": (0, 10**7),
    "draws": (4, 10**7),
    "seed": (0, 2**63 - 1),
    "jobs": (1, 4096),
    "max_tree_depth": (1, 20),
}
_TUNING = ("target_accept", "max_tree_depth", "metric", "start", "without")
_UNNAMED = {"backend": b"exact".decode(), "metric": b"diagonal".decode()}
"""Defaults that a problem may overrule. Each is plain text, and is told from the same text as given by its identity,
which `replace` keeps. A literal would not do, since Python shares those."""


@cache
def installed_backends() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="crossbayes.backends")}


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to run a fit. `Settings(...)` ignores the environment; `Settings.load(...)` reads it."""

    backend: str = _UNNAMED["backend"]
    discrete: Mode = "marginalise"
    chains: int | None = None
    """None leaves it to the job: one chain a fit in a sweep, otherwise four."""
    warmup: int = 1000
    draws: int = 1000
    seed: int = 0
    jobs: int = field(default_factory=_usable_cores)
    target_accept: float = 0.8
    """The mean acceptance probability that the warm-up tunes the step size for."""
    max_tree_depth: int = 10
    """A draw takes fewer than 2 ** max_tree_depth steps."""
    metric: str = _UNNAMED["metric"]
    """Or "dense". Unless one is named, it is dense for a few parameters that `rotate` cannot take."""
    start: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Where every chain starts, for some parameters by name: one number, or an array with the shape of the plates."""
    without: Sequence[str] = ()
    """The optimising passes that a sampler's program does without, by name, or "all"."""

    def __post_init__(self) -> None:
        for key in KEYS:
            _check(key, getattr(self, key))
        object.__setattr__(self, "target_accept", float(self.target_accept))
        object.__setattr__(self, "start", {name: _plain(value) for name, value in self.start.items()})
        names = _pass_names(self.without)
        object.__setattr__(self, "without", tuple(name for name in PASSES if name in names or "all" in names))

    def __reduce__(self) -> tuple[Any, ...]:
        named = {key: value for key, value in vars(self).items() if key not in _UNNAMED or value is not _UNNAMED[key]}
        return partial(type(self), **named), ()

    @classmethod
    def load(cls, config: str | Path | None = None, **overrides: object) -> Self:
        """Combine `overrides` (None means unset), the environment and the config file, in that order."""
        values: dict[str, object] = {}
        given = {key: value for key, value in overrides.items() if value is not None}
        for source, layer in (*_from_file(config), *_from_environment(), ("", given)):
            for key, value in layer.items():
                _check(key, value, source)
            values |= layer
        return cls(**values)  # type: ignore[arg-type]

    def with_default_chains(self, chains: int) -> Self:
        return replace(self, chains=self.chains or chains)

    @property
    def names_backend(self) -> bool:
        """Whether a backend was asked for, rather than left to the default."""
        return self.backend is not _UNNAMED["backend"]

    @property
    def names_metric(self) -> bool:
        return self.metric is not _UNNAMED["metric"]

    @property
    def tuning(self) -> dict[str, Any]:
        """Those settings of NUTS itself that differ from their defaults."""
        usual = Settings(jobs=1)
        return {key: getattr(self, key) for key in _TUNING if getattr(self, key) != getattr(usual, key)}


KEYS = tuple(item.name for item in fields(Settings))


def parse_start(text: str, source: str) -> dict[str, Any]:
    """From text such as `mu=0.5, theta=[1, 2]`, which is the inside of a TOML table."""
    try:
        return dict(tomllib.loads(f"start = {{{text}}}")["start"])
    except ValueError:
        raise InputError(f"{source}: write each parameter once, as in mu=0.5,theta=[1,2], not {text!r}") from None


def _plain(value: Any) -> Any:
    """Lists in place of arrays, so that settings can be compared and stored."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _pass_names(given: Any) -> list[Any]:
    """From a list, or from text with commas."""
    return given.replace(",", " ").split() if isinstance(given, str) else list(given)


def _check(key: str, value: object, source: str = "") -> None:
    where = f"{source}: " if source else ""
    if key not in KEYS:
        raise InputError(f"{where}unknown setting {key!r}; the settings are {', '.join(KEYS)}")
    if key in _RANGES:
        low, high = _RANGES[key]
        whole = hasattr(value, "__index__") and not isinstance(value, bool)
        if not (whole and low <= value <= high) and (key, value) != ("chains", None):  # type: ignore[operator]
            raise InputError(f"{where}{key} must be a whole number from {low} to {high:,}, not {value!r}")
    elif key == "target_accept":
        if not (isinstance(value, Real) and 0 < float(value) < 1):
            raise InputError(f"{where}target_accept must be a number between 0 and 1, such as 0.95, not {value!r}")
    elif key == "start":
        if not isinstance(value, Mapping):
            raise InputError(f"{where}start must give a value for each of some parameters, by name, not {value!r}")
    elif key == "without":
        for name in _pass_names(value) if isinstance(value, Sequence) else [value]:
            if name not in (*PASSES, "all"):
                raise InputError(f"{where}there is no pass {name!r}; choose from all, {', '.join(PASSES)}")
    else:
        choices = {"backend": sorted(installed_backends()), "discrete": MODES, "metric": get_args(Metric)}[key]
        if value not in choices:
            raise InputError(f"{where}unknown {key} {value!r}; choose from {', '.join(choices)}")


def _from_file(config: str | Path | None) -> list[tuple[str, dict[str, object]]]:
    path = Path(config or "crossbayes.toml")
    if config is None and not path.exists():
        return []
    try:
        return [(str(path), tomllib.loads(path.read_text(encoding="utf-8-sig")))]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _from_environment() -> list[tuple[str, dict[str, object]]]:
    return [
        (name, {name.removeprefix(_PREFIX).lower(): _from_text(name, text.strip())})
        for name, text in os.environ.items()
        if name.startswith(_PREFIX) and name not in _OTHER_VARIABLES and text
    ]


def _from_text(variable: str, text: str) -> object:
    if variable == f"{_PREFIX}START":
        return parse_start(text, variable)
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
