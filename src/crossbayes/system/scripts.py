"""Running a user's Python file as Python runs a script."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any


@contextmanager
def as_a_script(path: Path | None) -> Iterator[None]:
    """Code from the file can import its neighbours. What it prints goes to stderr, since stdout is for results."""
    folders = [str(path.resolve().parent)] if path else []
    sys.path[:0] = folders
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        for folder in folders:
            sys.path.remove(folder)


def run_file(path: Path, source: bytes) -> dict[str, Any]:
    """What the file defines."""
    module = sys.modules[f"<{path}>"] = ModuleType(f"<{path}>")  # dataclasses look their module up
    module.__file__ = str(path)
    exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    return vars(module)
