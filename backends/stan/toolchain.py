"""Finding CmdStan, and building executables that are cached by their content."""

import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from filelock import FileLock

from crossbayes.backends.stan import own_copy
from crossbayes.backends.stan.own_copy import OLDEST, TOO_NEW, VERSIONS
from crossbayes.errors import SetupError
from crossbayes.system.files import cache_folder, cache_root
from crossbayes.system.terminal import note

# Importing cmdstanpy is slow, and makes a temporary folder that a killed process would leave behind.
if not find_spec("cmdstanpy"):
    raise ModuleNotFoundError(name="cmdstanpy")

# cmdstanpy takes its compiler from the environment, so it builds in a process of its own and ours stays as it was.
_BUILD = """
import sys, cmdstanpy
options = dict(option.split("=", 1) for option in sys.argv[3:])
cmdstanpy.compile_stan_file(sys.argv[1], force=True, stanc_options={sys.argv[2]: True}, cpp_options=options)
"""
_BUILD_VARIABLE = re.compile(r"CXX.*|CPPFLAGS.*|LDFLAGS.*|LDLIBS.*|STAN.*|TBB.*")


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    prefix: Path | None = None
    """The conda environment, where this is the copy that crossbayes installed."""

    def environment(self) -> dict[str, str]:
        variables = {**os.environ, "CMDSTAN": str(self.cmdstan)}
        if self.prefix:
            variables["PATH"] = os.pathsep.join([str(self.prefix / "bin"), os.environ.get("PATH", os.defpath)])
            compilers = [*self.prefix.glob("bin/*-conda-*-c++"), *self.prefix.glob("bin/*-clang++")]
            variables["CXX"] = compilers[0].name if compilers else "c++"
        return variables

    def identity(self) -> tuple[object, ...]:
        """What decides the executable, apart from the program. The makefile holds CmdStan's version."""
        variables, local = self.environment(), _text(self.cmdstan / "make" / "local")
        named = re.findall(r"^\s*CXX\s*[:?]?=([^#\n]+)", local, re.MULTILINE) or [variables.get("CXX") or "c++"]
        compiler = _output([*shlex.split(named[-1]), "--version"], variables)
        flags = sorted(item for item in variables.items() if _BUILD_VARIABLE.fullmatch(item[0]))
        processor = platform.machine(), np.show_config(mode="dicts")["SIMD Extensions"]
        return _BUILD, self, self.options(), _text(self.cmdstan / "makefile"), local, compiler, flags, processor

    def options(self) -> list[str]:
        """A precompiled header makes every build after the first several times faster.

        CmdStan does not quote TBB_INC, so it is given from CmdStan's own folder, where it has no spaces.
        """
        return ["PRECOMPILED_HEADERS=true", "TBB_INC=../../include"] if self.prefix else []


def find_toolchain() -> Toolchain:
    """The user's CmdStan, from the two places where cmdstanpy looks, or else our own."""
    if platform.system() == "Windows":
        raise SetupError("the stan backend cannot run on Windows; use WSL, or another backend")
    if named := os.environ.get("CMDSTAN"):
        if not Path(named, "bin", "stanc").exists():
            raise SetupError(f"CMDSTAN is set to {named}, which is not a working CmdStan")
        if not OLDEST <= version_of(Path(named)) < TOO_NEW:
            raise SetupError(
                f"CMDSTAN is set to {named}, but crossbayes needs a version {VERSIONS}; update or unset it"
            )
        return Toolchain(Path(named).absolute())
    built = (stanc.parent.parent for stanc in Path.home().glob(".cmdstan/cmdstan-*/bin/stanc"))
    releases = (path for path in built if re.fullmatch(r"cmdstan-[\d.]+", path.name))
    if usable := [path for path in releases if OLDEST <= version_of(path) < TOO_NEW]:
        return Toolchain(max(usable, key=version_of))
    prefix = own_copy.ensure_installed()
    return Toolchain(prefix / "bin" / "cmdstan", prefix)


def version_of(cmdstan: Path) -> tuple[int, ...]:
    found = re.search(r"CMDSTAN_VERSION := (\d+)\.(\d+)\.(\d+)", _text(cmdstan / "makefile"))
    return tuple(map(int, found.groups())) if found else ()


@cache
def executable(source: str, *, optimised: bool = True) -> Path:
    toolchain, level = find_toolchain(), "O1" if optimised else "O0"
    name = _digest(source, level, *toolchain.identity())
    if _is_sound(stored := cache_root() / "stan" / name / "model"):
        return stored
    path = cache_folder("stan") / name / "model"
    with FileLock(path.parent.with_suffix(".lock")):
        if not _is_sound(path):
            shutil.rmtree(path.parent, ignore_errors=True)
            path.parent.mkdir()
            path.with_suffix(".stan").write_text(source, encoding="utf-8")
            _build(toolchain, path.with_suffix(".stan"), level)
            path.with_suffix(".sha256").write_text(_checksum(path), encoding="utf-8")
    return path


def _is_sound(path: Path) -> bool:
    """Whether the executable is as it was built, and still finds its libraries."""
    with suppress(OSError):
        return _text(path.with_suffix(".sha256")) == _checksum(path) and bool(_output([str(path), "info"]))
    return False


def _build(toolchain: Toolchain, program: Path, level: str) -> None:
    note("Compiling a Stan program. Later runs will reuse it.")
    command = [sys.executable, "-P", "-c", _BUILD, str(program), level, *toolchain.options()]
    prefix = toolchain.prefix if toolchain.prefix and os.access(toolchain.prefix, os.W_OK) else None
    # The first build makes objects that all the others share, so it runs alone.
    primed = cache_folder("stan") / f"primed-{_digest(*toolchain.identity())}"
    with FileLock(primed.with_suffix(".lock")) as first:
        if prefix and own_copy.repair(prefix):
            primed.unlink(missing_ok=True)
        if primed.exists():
            first.release()
        build = subprocess.run(command, env=toolchain.environment(), capture_output=True, check=False)
        if not build.returncode and not primed.exists():
            if prefix:
                own_copy.record_shared_objects(prefix)
            primed.touch()
    if build.returncode:
        log = program.with_suffix(".log")
        log.write_bytes(build.stdout + build.stderr)
        cause = re.search(r"(?im)^.*(\berror\b|not found|No such file|denied|No space|Killed).*$", _text(log))
        raise SetupError(f"CmdStan could not build {program}: {cause[0][-200:].strip() if cause else '?'} (see {log})")


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _text(path: Path) -> str:
    """Empty if there is no such file."""
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _output(command: list[str], environment: dict[str, str] | None = None) -> bytes:
    """Empty if the command fails."""
    with suppress(OSError, subprocess.CalledProcessError):
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    return b""
