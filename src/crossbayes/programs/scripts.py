"""Running a user's Python, and saying where in it an error arose."""

import inspect
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from crossbayes.errors import CrossbayesError, InputError, SetupError, SpecError
from crossbayes.system.scripts import as_a_script, run_file

_LONGEST_MESSAGE = 400
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


@contextmanager
def running(label: str, path: Path | None) -> Iterator[None]:
    """Run code from the file at `path` as Python runs a script, with any error as one line that gives its place."""
    try:
        with as_a_script(path):
            yield
    except (SetupError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise _located(error, label, path) from error


def run_alone(path: Path, source: bytes) -> dict[str, Any]:
    """What the file defines. Its neighbours are forgotten, since another program may have some of the same names."""
    before = set(sys.modules)
    try:
        return run_file(path, source)
    finally:
        for name in set(sys.modules) - before:
            if Path(getattr(sys.modules[name], "__file__", None) or "/").parent == path.resolve().parent:
                del sys.modules[name]


def arguments_for(function: Callable[..., Any], data: Mapping[str, Any]) -> dict[str, Any]:
    """Those entries of the data that the function names, with lists as NumPy arrays. `**more` names them all."""
    parameters = inspect.signature(function).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    if missing := [each.name for each in named if each.default is each.empty and each.name not in data]:
        raise InputError(f"it takes {', '.join(missing)}, and the data have {', '.join(data) or 'no entries'}")
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
    return {name: _as_array(data[name]) for name in data if takes_all or any(each.name == name for each in named)}


def _as_array(value: Any) -> Any:
    """JSON's null is a missing number, and lists of unequal lengths stay a list of arrays."""
    if not isinstance(value, list):
        return value
    try:
        array = np.array(value)
    except ValueError:
        return [_as_array(row) for row in value]
    is_numeric = array.dtype == object and all(isinstance(cell, int | float | None) for cell in array.flat)
    return array.astype(float) if is_numeric else array


def _located(error: BaseException, label: str, path: Path | None) -> Exception:
    if isinstance(error, SyntaxError):
        return SpecError(f"{error.filename or label}, line {error.lineno or 1}: SyntaxError: {error.msg}")
    message = " ".join(str(error).partition("\nApply node that caused")[0].split())[:_LONGEST_MESSAGE]
    if isinstance(error, CrossbayesError) and (", line " in message or message.startswith(label)):
        return type(error)(message)
    if not isinstance(error, CrossbayesError):
        message = f"{type(error).__name__}: {message}"
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [(file, line) for file, line in places if path and _is_beside(file, path)]
    where = "{}, line {}".format(*own[-1]) if own else label
    return (InputError if isinstance(error, InputError) else SpecError)(f"{where}: {message}")


def _is_beside(file: str, path: Path) -> bool:
    is_neighbour = Path(file).is_file() and Path(file).resolve().parent == path.resolve().parent
    return file == str(path) or (is_neighbour and not file.startswith(_LIBRARIES))
