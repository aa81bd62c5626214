"""Compiling JAX functions once, in float64, without touching the caller's JAX settings."""

import hashlib
import os
import pickle
import platform
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable

from crossbayes.errors import SetupError
from crossbayes.system.files import cache_folder, cache_root, replacing
from crossbayes.system.installation import explaining

_CPU_OPTIONS = {
    # With no calls out to the YNNPACK library, XLA can compile a whole chain into one loop, in one piece.
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_prefer_vector_width": 512,  # where the processor has it
}

_WHOLE_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"
"""Before jaxlib 0.12 it needs this too, which can be set only for a whole process: so another one compiles."""
if jax.__version_info__ < (0, 11):  # whose newer emitters leave out any loop with an index's gradient in it
    _WHOLE_LOOPS += " --xla_cpu_use_fusion_emitters=false"
_COMPILE = f"""
import pickle, sys, {__name__} as own
try:
    own.compile_to(*pickle.load(sys.stdin.buffer))
except own.SetupError as error:
    sys.exit(str(error))
"""
_FAILURE = "JAX could not compile the model"

Make = Callable[[], Callable[..., Any]]

_loaded: dict[str, Any] = {}
_compiling: dict[str, threading.Lock] = {}
_tracing = threading.Lock()
"""NumPyro has one stack of handlers for all threads. The rest of compiling can run side by side."""


def call(description: str, make: Make, *args: Any, has_small_loop: bool = False) -> Any:
    """Call the function that `make` returns, as `compiled` compiles it."""
    return compiled(description, make, *args, has_small_loop=has_small_loop)(*args)


def compiled(description: str, make: Make, *args: Any, has_small_loop: bool = False) -> Callable[..., Any]:
    """The function that `make` returns, compiled for the shapes of `args`. `description` must identify it.

    With `has_small_loop`, `make` must be picklable.
    """
    key = f"{description}{[(array.shape, array.dtype.char) for array in jax.tree.leaves(args)]}"
    if key not in _loaded:
        with jax.enable_x64(True), _compiling.setdefault(key, threading.Lock()):
            if key not in _loaded:
                _loaded[key] = _load_or_compile(key, make, args, has_small_loop)
    executable = _loaded[key]

    def function(*args: Any) -> Any:
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, executable(*args))

    return function


def _load_or_compile(key: str, make: Make, args: tuple[Any, ...], has_small_loop: bool) -> Any:
    # JAX's own cache would need a global setting, and would still trace the function each time.
    name = hashlib.sha256((_environment() + key).encode()).hexdigest()[:32]
    if ".linalg." in key:  # JAX finds LAPACK when it lowers a call to it, and a stored executable would crash without
        jax.jit(jax.numpy.linalg.cholesky).lower(np.eye(1))
    if stored := _load(cache_root() / "numpyro" / name):
        return stored
    path = cache_folder("numpyro") / name
    if not (has_small_loop and jax.__version_info__ < (0, 12) and jax.default_backend() == "cpu"):
        # An executable that JAX took from its own cache can be serialised, but the copy never runs.
        return compile_to(None if jax.config.jax_compilation_cache_dir else path, make, args)
    flags = {"XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} {_WHOLE_LOOPS}", "JAX_PLATFORMS": "cpu"}
    environment = os.environ | flags | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    command, job = [sys.executable, "-P", "-c", _COMPILE], pickle.dumps((path, make, args))
    done = subprocess.run(command, input=job, env=environment, capture_output=True, check=False)
    if done.returncode or not (stored := _load(path)):
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SetupError(last_line if _FAILURE in last_line else f"{_FAILURE} (status {done.returncode}): {last_line}")
    return stored


def compile_to(path: Path | None, make: Make, args: tuple[Any, ...]) -> Any:
    """Compile, and store the executable after its checksum."""
    options = _CPU_OPTIONS if jax.default_backend() == "cpu" else None
    with explaining(_FAILURE), jax.enable_x64(True):
        with _tracing:
            traced = jax.jit(make()).lower(*args)
        executable = traced.compile(compiler_options=options)
        if path:
            content = pickle.dumps(serialize_executable.serialize(executable))
            with replacing(path) as scratch:
                scratch.write_bytes(hashlib.sha256(content).digest() + content)
    return executable


def _load(path: Path) -> Any:
    """None if it is missing or damaged."""
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(content := stored[32:]).digest() == stored[:32]:
            devices = jax.local_devices()[:1]
            return serialize_executable.deserialize_and_load(*pickle.loads(content), execution_devices=devices)
    return None


@cache
def _environment() -> str:
    """Everything else that decides the machine code."""
    own_code = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    processor = np.show_config(mode="dicts")["SIMD Extensions"]
    libraries = [version(name) for name in ("jax", "jaxlib", "numpyro", "funsor")]
    device = jax.local_devices()[0].device_kind
    return repr((own_code, libraries, device, platform.node(), processor, os.environ.get("XLA_FLAGS")))
