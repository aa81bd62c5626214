"""Settings, from arguments, then `CROSSBAYES_*` variables, then `crossbayes.toml`."""

import os
import tomllib
from dataclasses import dataclass, field, fields, replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Literal, Self, get_args

from crossbayes.errors import InputError

Mode = Literal["marginalise", "enumerate"]
MODES: tuple[Mode, ...] = get_args(Mode)

_PREFIX = "CROSSBAYES_"
_OTHER_VARIABLES = {"CROSSBAYES_CACHE"}
_RANGES = {
    "chains": (1, 1000),
    "warmup": (0, 10**7),
    "draws": (4, 10**7),
    "seed": (0, 2**63 - 1),
    "jobs": (1, 4096),
}


@cache
def installed_backends() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="crossbayes.backends")}


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to run a fit. `Settings(...)` ignores the environment; `Settings.load(...)` reads it."""

    backend: str = "exact"
    discrete: Mode = "marginalise"
    chains: int | None = None
    """None leaves it to the job: one chain a fit in a sweep, otherwise four."""
    warmup: int = 1000
    draws: int = 1000
    seed: int = 0
    jobs: int = field(default_factory=_usable_cores)

    def __post_init__(self) -> None:
        for key in KEYS:
            _check(key, getattr(self, key))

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


KEYS = tuple(item.name for item in fields(Settings))


def _check(key: str, value: object, source: str = "") -> None:
    where = f"{source}: " if source else ""
    if key not in KEYS:
        raise InputError(f"{where}unknown setting {key!r}; the settings are {', '.join(KEYS)}")
    if key in _RANGES:
        low, high = _RANGES[key]
        whole = hasattr(value, "__index__") and not isinstance(value, bool)
        if not (whole and low <= value <= high) and (key, value) != ("chains", None):  # type: ignore[operator]
            raise InputError(f"{where}{key} must be a whole number from {low} to {high:,}, not {value!r}")
        return
    choices = sorted(installed_backends()) if key == "backend" else MODES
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
        (name, {name.removeprefix(_PREFIX).lower(): int(text) if text.strip().isdecimal() else text.strip()})
        for name, text in os.environ.items()
        if name.startswith(_PREFIX) and name not in _OTHER_VARIABLES and text
    ]
