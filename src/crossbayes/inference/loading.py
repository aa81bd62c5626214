"""A user's own spec and data, from `path/to/file.py:name` and a JSON file."""

import ast
import json
import sys
import traceback
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from crossbayes.errors import InputError, SpecError
from crossbayes.inference.problem import Problem
from crossbayes.language import Model, Spec

_DECLARATIONS = ("sample", "observe", "report", "data", "plate")


def load_problem(model: str, data: str | Path | None) -> Problem:
    """The spec that `model` names, bound to a JSON object of its data."""
    spec, values = load_spec(model), {} if data is None else _read_json(Path(data))
    try:
        return Problem(spec, values)
    except InputError as error:
        raise InputError(f"{data}: {error}" if data else f"{error}; give a JSON file with --data") from None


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

    module = sys.modules[f"<{path}>"] = ModuleType(f"<{path}>")  # dataclasses look their module up
    module.__file__ = str(path)
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)  # as when Python runs a script, so that it can import its neighbours
    try:
        with redirect_stdout(sys.stderr):  # stdout is for results
            exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
            found = _pick(vars(module), name, path)
            found = found() if callable(found) else found
        found = found.build() if isinstance(found, Model) else found
    except (Exception, SystemExit) as error:
        raise _located(error, path, source, name) from error
    finally:
        sys.path.remove(folder)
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


def _read_json(path: Path) -> dict[str, Any]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise ValueError(f"{repeated[0]!r} is given twice")
        return dict(pairs)

    try:
        values = json.loads(path.read_bytes(), object_pairs_hook=unique)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path} as JSON: {getattr(error, 'strerror', error)}") from None
    if not isinstance(values, dict):
        raise InputError(f'{path} must hold a JSON object with a key for each input, such as {{"y": [1, 2]}}')
    return values
