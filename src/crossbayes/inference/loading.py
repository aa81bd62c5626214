"""A user's own spec and data, from `path/to/file.py:name` and a JSON file or a table."""

import ast
import json
import os
import traceback
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from crossbayes.errors import InputError, SpecError
from crossbayes.inference.problem import Problem
from crossbayes.inference.tables import read_data, read_new_data
from crossbayes.language import Model, Spec
from crossbayes.reading import Source, read_sheet
from crossbayes.reading.sources import read_bytes
from crossbayes.system.scripts import as_a_script, run_file
from crossbayes.system.terminal import note

Given: TypeAlias = "Mapping[str, Any] | Source"
"""Data: values by name, a DataFrame, or the path of a table or of a JSON object."""

_BEFORE_JSON = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"
_DECLARATIONS = ("sample", "observe", "report", "data", "plate")


def load_problem(model: str, data: str | Path | None, sheet: str | None = None) -> Problem:
    """The spec that `model` names, bound to the data in a file."""
    spec = load_spec(model)
    values = {} if data is None else load_data(spec, data, sheet=sheet)
    try:
        return Problem(spec, values)
    except InputError as error:
        raise InputError(f"{data}: {error}" if data else f"{error}; give a JSON file or a table with --data") from None


def load_data(spec: Spec, data: Given, *, sheet: str | None = None, is_new: bool = False) -> Mapping[str, Any]:
    """Values by name. Data that `is_new` are for a prediction, and need not hold what the fit has."""
    if isinstance(data, Mapping) or (hasattr(data, "keys") and not hasattr(data, "columns")):
        return dict(data)  # type: ignore[arg-type]
    if isinstance(data, str | os.PathLike) and sheet is None and (values := read_json(Path(data))) is not None:
        return values
    table = read_sheet(data, sheet=sheet)
    for sentence in table.notes:
        note(f"note: {table.name}: {sentence}")
    return read_new_data(spec, table) if is_new else read_data(spec, table)


def load_spec(model: str) -> Spec:
    """Run a Python file and take from it a `Spec`, a `Model`, or a function of no arguments that returns either.

    `:name` may be left out where the file holds only one spec.
    """
    file, _, name = model.rpartition(":")
    path, name = (Path(file), name) if file and name.isidentifier() else (Path(model), "")
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; a model is given as path/to/file.py:name") from None

    try:
        with as_a_script(path):
            found = _pick(run_file(path, source), name, path)
            found = found() if callable(found) else found
        found = found.build() if isinstance(found, Model) else found
    except (Exception, SystemExit) as error:
        raise _located(error, path, source, name) from error
    if not isinstance(found, Spec):
        raise SpecError(f"{path.name}: {name}: expected a Model or a Spec, not {type(found).__name__}")
    return found


def _pick(defined: dict[str, Any], name: str, path: Path) -> Any:
    specs, models = ([key for key, value in defined.items() if isinstance(value, kind)] for kind in (Spec, Model))
    if name in defined:
        return defined[name]
    if not name and len(specs or models) == 1:
        return defined[(specs or models)[0]]
    functions = [key for key, value in defined.items() if getattr(value, "__globals__", None) is defined]
    problem = f"defines no {name!r}" if name else f"needs a name, as in {path.name}:name"
    raise InputError(f"{path} {problem}; it has {', '.join(specs + models + functions) or 'no Model or Spec'}")


def _located(error: BaseException, path: Path, source: bytes, name: str) -> Exception:
    """The error as one line, which names the user's line and the variable that is declared there."""
    if isinstance(error, SyntaxError):
        return SpecError(f"{Path(error.filename or path).name}, line {error.lineno or 1}: {error.msg}")
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == str(path)]
    if isinstance(error, SpecError) and ", line " in str(error):
        return SpecError(str(error))
    if isinstance(error, InputError) and not lines:
        return InputError(str(error))
    message = " ".join(str(error).split())
    if not isinstance(error, SpecError):
        message = f"{type(error).__name__}: {message}"
    if not lines:
        return SpecError(f"{path.name}: {name}: {message}")
    variable = _declared_at(ast.parse(source), lines[-1])
    return SpecError(f"{path.name}, line {lines[-1]}: {variable + ': ' if variable else ''}{message}")


def _declared_at(tree: ast.AST, line: int) -> str:
    statements = [n for n in ast.walk(tree) if isinstance(n, ast.stmt) and n.lineno <= line <= (n.end_lineno or 0)]
    innermost = statements[-1]
    for found in ast.walk(innermost.items[0] if isinstance(innermost, ast.With) else innermost):
        match found:
            case ast.Call(ast.Attribute(attr=method), [ast.Constant(str(name)), *_]) if method in _DECLARATIONS:
                return name
    return ast.unparse(innermost.targets[0]) if isinstance(innermost, ast.Assign) else ""


def read_json(path: Path) -> dict[str, Any] | None:
    """None if the file is not meant as JSON."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise ValueError(f"{repeated[0]!r} is given twice")
        return dict(pairs)

    content = read_bytes(path.expanduser())
    is_named_so = ".json" in map(str.lower, path.suffixes) or not path.expanduser().is_file()  # a pipe is read once
    if not (is_named_so or content[:100].lstrip(_BEFORE_JSON).startswith(b"{")):
        return None
    try:
        values = json.loads(content, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path} as JSON: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f'{path} must hold a JSON object with a key for each input, such as {{"y": [1, 2]}}')
    return values
