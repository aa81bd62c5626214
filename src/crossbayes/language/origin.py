"""Where in the user's file a spec is being written, so that a fault can point there."""

import contextlib
import inspect
from pathlib import Path

from crossbayes.errors import SpecError

_LANGUAGE = Path(__file__).parent


def fault(name: str, problem: str) -> SpecError:
    return SpecError(f"{caller()}: {name}: {problem}")


def caller() -> str:
    frame = inspect.currentframe()
    while frame and (Path(file := frame.f_code.co_filename).parent == _LANGUAGE or file == contextlib.__file__):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}, line {frame.f_lineno}" if frame else "unknown line"
