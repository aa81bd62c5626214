"""The two C functions through which nutpie calls a model, kept on disk by Numba.

`nutpie.compile_pymc_model` makes such a pair too. But it takes seconds in every process, and its chains start
from wherever suits the data that the model was first built with, so results would depend on the order of the fits.
"""

import dataclasses
import hashlib
import math
import types
import uuid
import warnings
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
import numpy as np
from filelock import FileLock
from numba.core.bytecode import FunctionIdentity
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import lookup_environment
from nutpie.compile_pymc import CompiledPyMCModel

from crossbayes.backends.pymc.graphs import Graphs
from crossbayes.compiler.program import Program
from crossbayes.files import cache_folder, replacing
from crossbayes.special import Array

_SOURCE = """\
def log_density(size, point, gradient, value, table):
    lengths = carray(table[0], {lengths}, np.int64)
    arguments = (carray(point, size), {arguments})
    try:
        total, slopes = graphs.log_density(*arguments)
    except Exception:
        return 1
    value[0] = total.item()
    finite = math.isfinite(value[0])
    for i in range(size):
        gradient[i] = slopes[i]
        finite &= math.isfinite(slopes[i])
    return 0 if finite else 1  # nutpie takes a positive status for a divergence


def constrain(size, _, point, result, table):
    lengths = carray(table[0], {lengths}, np.int64)
    arguments = (carray(point, size), {arguments})
    try:
        (values,) = graphs.constrained(*arguments)
    except Exception:
        return -1
    for i in range(size):
        result[i] = values[i]
    return 0
"""
_NUMBERS, _TABLE = numba.types.CPointer(numba.float64), numba.types.CPointer(numba.types.voidptr)
_SIGNATURES = {
    "log_density": numba.int64(numba.int64, _NUMBERS, _NUMBERS, _NUMBERS, _TABLE),
    "constrain": numba.int64(numba.int64, numba.int64, _NUMBERS, _NUMBERS, _TABLE),
}
_START_RADIUS = 2.0
"""As in Stan and NumPyro."""

# Numba names its symbols by a counter, so code that was cached by different processes could share one body
# (Numba's issue 10486). The newest PyTensor does this too.
FunctionIdentity._unique_ids = iter(lambda: uuid.uuid4().int, None)


class Callbacks:
    """`identity` must tell this program, at the sizes that are compiled in, from every other."""

    def __init__(self, program: Program, data: Mapping[str, Array], identity: str) -> None:
        self._program, self._first_data, self._identity = program, data, identity
        sizes = program.sizes(data)
        self._axes = list(sizes)
        self._size = sum(math.prod(sizes[axis] for axis in site.plates) for site in program.parameters)

    @cached_property
    def graphs(self) -> Graphs:
        return Graphs(self._program, self._first_data)

    @cached_property
    def log_density(self) -> Any:
        return self._load_or_compile("log_density")

    @cached_property
    def constrain(self) -> Any:
        return self._load_or_compile("constrain")

    def arguments(self, data: Mapping[str, Array]) -> list[Array]:
        """The data as the functions of `graphs` take them."""
        return [np.array(data[item.name], _dtype(item.kind), order="C") for item in self._program.inputs]

    def table(self, data: Mapping[str, Array]) -> tuple[Array, list[Array]]:
        """The addresses through which the callbacks find the data, and the arrays that must outlive them."""
        sizes = self._program.sizes(data)
        arrays = [np.array([sizes[axis] for axis in self._axes], np.int64), *self.arguments(data)]
        return np.array([array.ctypes.data for array in arrays], np.uintp), arrays

    def for_nutpie(self, data: Mapping[str, Array]) -> Any:
        """A model whose one variable, "point", holds all the parameters."""
        table, arrays = self.table(data)
        unused = dict.fromkeys(field.name for field in dataclasses.fields(CompiledPyMCModel))
        fields = {
            "compiled_logp_func": self.log_density,
            "compiled_expand_func": self.constrain,
            "initial_point_func": lambda seed: np.random.default_rng(seed).uniform(-1, 1, self._size) * _START_RADIUS,
            "user_data": table,
            "shared_data": arrays,
            "shape_info": (["point"], None, [(self._size,)]),
            "n_expanded": self._size,
            "_n_dim": self._size,
        }
        return CompiledPyMCModel(**unused | fields)

    def _load_or_compile(self, name: str) -> Any:
        arguments = (
            f"carray(table[{number}], ({shape}), np.{_dtype(item.kind)})"
            for number, item in enumerate(self._program.inputs, 1)
            for shape in ["".join(f"lengths[{self._axes.index(axis)}], " for axis in item.leaf.axes)]
        )
        text = _SOURCE.format(lengths=len(self._axes), arguments=", ".join(arguments))
        digest = hashlib.sha256((_environment() + self._identity + text).encode()).hexdigest()[:32]
        path = cache_folder("pymc") / f"callbacks_{digest}.py"
        namespace = {"__name__": __name__, "carray": numba.carray, "np": np, "math": math}
        namespace["graphs"] = _on_demand(lambda function: getattr(self.graphs, function))
        exec(compile(text, path, "exec"), namespace)
        with FileLock(path.with_suffix(".lock")), warnings.catch_warnings():
            if not path.exists():  # Numba keeps machine code beside the source, for as long as that is untouched
                with replacing(path) as scratch:
                    scratch.write_text(text, encoding="utf-8")
            warnings.filterwarnings("ignore", "Cannot cache compiled function", numba.NumbaWarning)
            callback = numba.cfunc(_SIGNATURES[name], cache=True)(namespace[name])
        return callback if callback.cache_hits else _as_if_loaded(callback)


@global_compiler_lock  # type: ignore[untyped-decorator]
def _as_if_loaded(callback: Any) -> Any:
    """The same machine code, in a JIT engine of its own.

    In the engine that compiled it, it calls earlier builds of its helpers. They round otherwise than the copies
    that are cached with it, so a first run would not give the draws of a second.
    """
    engine = JITCPUCodegen("crossbayes")
    library = engine.unserialize_library(callback._library.serialize_using_object_code())
    found = (lookup_environment(each.name) for each in callback._library._final_module.global_variables)
    environments = [each for each in found if each is not None]  # through which it finds SciPy's functions
    for environment in environments:
        engine.set_env(environment.env_name, environment)
    return types.SimpleNamespace(
        address=library.get_pointer_to_function(callback.native_name), kept_alive=(library, environments)
    )


def _on_demand(find: Callable[[str], Any]) -> types.ModuleType:
    """Numba looks inside a module only when it compiles, so no graph is built where it has the code already."""
    module = types.ModuleType("graphs")
    vars(module)["__getattr__"] = find
    return module


def _dtype(kind: str) -> str:
    return "float64" if kind == "real" else "int32"  # as `pm.Data` stores them


@cache
def _environment() -> str:
    """Everything else that decides the machine code, apart from what Numba checks itself."""
    own_code = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    return repr((own_code, [version(name) for name in ("pymc", "pymc-extras", "pytensor", "numpy", "scipy")]))
