"""From `model.stan` or `file.py:name` to a program, in whichever framework it is written for."""

import ast
import inspect
import os
import sys
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias, cast

from crossbayes.backend import load_backend
from crossbayes.errors import InputError
from crossbayes.inference.loading import Given
from crossbayes.inference.problem import Problem
from crossbayes.language import Model, Spec
from crossbayes.programs.inputs import Inputs
from crossbayes.programs.program import UserProgram
from crossbayes.programs.scripts import arguments_for, run_alone, running
from crossbayes.programs.spec import SpecProgram

Reference: TypeAlias = Any
"""`model.stan` or `file.py:name`, or what such a name stands for, or a `Problem`, or a program that is loaded."""

_PYTHON_FRAMEWORKS = ("pymc", "numpyro")


class Origin(NamedTuple):
    """Where a program in Python came from."""

    label: str
    path: Path | None
    reference: str | None = None
    """Set if another process can load it again by this text."""


def load_program(reference: Reference, data: "Given | Inputs | None" = None) -> UserProgram:
    """A program with its data, checked as far as can be done without compiling it.

    Args:
        reference: `model.stan`, or `file.py:name`. The name is a spec, a `pm.Model`, a function that returns either,
            or a NumPyro model function. Each of those may also be given itself, and so may a `Problem`.
        data: Values by name, or the path of a JSON object. A function gets the entries that it names as arguments,
            with lists as NumPy arrays. A table gives a spec its inputs, and any other program its columns.
    """
    if isinstance(reference, UserProgram):
        return reference
    if isinstance(reference, Problem):
        return SpecProgram(reference.spec.name, reference)
    inputs = data if isinstance(data, Inputs) else Inputs(data)
    if not isinstance(reference, str | os.PathLike):
        own = reference.func if isinstance(reference, partial) else reference
        path = Path(inspect.getfile(own)) if inspect.isfunction(own) else None
        name = getattr(own, "__name__", None) or getattr(own, "name", None) or type(own).__name__
        with running(name, path):
            return _adopt(reference, Origin(name, path), inputs)

    label = os.fspath(reference)
    file, _, name = label.rpartition(":")
    path, name = (Path(file), name) if file and name.isidentifier() else (Path(label), "")
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; a program is model.stan or file.py:name") from None
    if path.suffix.lower() == ".stan":
        return cast(UserProgram, _framework("stan").StanProgram(label, path, inputs.by_name))
    with running(label, path), ExitStack() as stack:
        # Constants at the top of the file would otherwise be rounded to single precision.
        for framework in _imported(ast.parse(source, str(path))):
            stack.enter_context(_framework(framework).double_precision())
        found = _pick(run_alone(path, source), name, path)
        return _adopt(found, Origin(label, path, f"{path.resolve()}:{name}"), inputs)


def _framework(name: str) -> ModuleType:
    """Code for a framework's own programs lies beside its backend."""
    return import_module(f"{type(load_backend(name)).__module__}.foreign")


def _imported(tree: ast.Module) -> list[str]:
    modules = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    return [name for name in _PYTHON_FRAMEWORKS if any(module.partition(".")[0] == name for module in modules)]


def _is_model(found: object) -> bool:
    return isinstance(found, Spec | Model) or ("pymc" in sys.modules and isinstance(found, sys.modules["pymc"].Model))


def _pick(defined: dict[str, Any], name: str, path: Path) -> Any:
    """The name may be left out where the file holds one model, or else one function."""
    specs = [key for key, value in defined.items() if isinstance(value, Spec)]
    models = specs or [key for key, value in defined.items() if _is_model(value)]
    functions = [key for key, value in defined.items() if getattr(value, "__globals__", None) is defined]
    if name in defined:
        return defined[name]
    if not name and len(models or functions) == 1:
        return defined[(models or functions)[0]]
    problem = f"defines no {name!r}" if name else f"needs a name, as in {path.name}:name"
    raise InputError(f"the file {problem}; it has {', '.join(models + functions) or 'no model or function'}")


def _adopt(found: Any, origin: Origin, inputs: Inputs) -> UserProgram:
    if callable(found) and not _is_model(found):
        function, arguments = found, arguments_for(found, inputs.by_name)
        # Only a call tells a NumPyro model from a function that builds some other model.
        with ExitStack() as stack:
            loaded = {name: _framework(name) for name in _PYTHON_FRAMEWORKS if name in sys.modules}
            for framework in loaded.values():
                stack.enter_context(framework.double_precision())
            sites = stack.enter_context(loaded["numpyro"].recording()) if "numpyro" in loaded else {}
            found = function(**arguments)
        if sites:
            return cast(UserProgram, loaded["numpyro"].NumPyroProgram(origin, function, arguments, sites))
    if isinstance(found, Spec | Model):
        spec = found.build() if isinstance(found, Model) else found
        return SpecProgram(origin.label, Problem(spec, inputs.for_spec(spec)))
    if not _is_model(found):
        raise InputError(
            "expected a spec, a pm.Model, a function that returns one, or a NumPyro model function, "
            f"but it gives {type(found).__name__}"
        )
    return cast(UserProgram, _framework("pymc").PyMCProgram(origin, found))
