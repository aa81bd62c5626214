"""Installing crossbayes, and its finding or installing CmdStan."""

import os
import re
import shutil
import subprocess
import sys
import time
import tomllib
import venv
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from crossbayes import backend
from crossbayes.backends.stan import own_copy, toolchain
from crossbayes.errors import SetupError

ROOT = Path(__file__).parent.parent
FOLDERS = {"src/crossbayes": "crossbayes", "models": "crossbayes/models", "backends": "crossbayes/backends"}


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **{"check": True, **options})


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository that holds the project's source as it is now."""
    copy = tmp_path_factory.mktemp("source")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "Test", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", folder, source)
    return next(folder.glob("*.whl"))


@pytest.mark.xdist_group("setup")
def test_the_wheel_holds_every_file_and_one_top_level_package(wheel):
    wanted = {
        f"{package}/{path.relative_to(ROOT / folder).as_posix()}"
        for folder, package in FOLDERS.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted


@pytest.mark.xdist_group("setup")
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_base_install_runs_outside_the_checkout(origin, source, wheel, tmp_path):
    venv.create(tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    requirement = wheel if origin == "wheel" else f"git+{source.as_uri()}"
    run(
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--python",
        python,
        "--constraint",
        ROOT / "constraints.txt",
        requirement,
    )
    command = python.with_name("crossbayes")
    assert len(run(command, "sweep", "--format", "csv", cwd=tmp_path).stdout.splitlines()) == 1751
    refusal = run(command, "sweep", "--backend", "numpyro", cwd=tmp_path, check=False)
    assert refusal.returncode == 2
    assert f"-m pip install 'crossbayes[numpyro] @ {'file' if origin == 'wheel' else 'git+file'}://" in refusal.stderr


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine with no CmdStan. Returns the list of the installs that are attempted."""
    for name in ("HOME", "CROSSBAYES_CACHE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("CMDSTAN", raising=False)
    attempts = []

    def install(prefix):
        attempts.append(sorted(path.name for path in prefix.glob("*")))
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin" / "compiler").write_text("whole")
        time.sleep(0.2)

    monkeypatch.setattr(own_copy, "_install", install)
    return attempts


def test_cmdstan_is_installed_once_however_many_ask_at_once(bare, capsys):
    with ThreadPoolExecutor(3) as pool:
        found = set(pool.map(lambda _: toolchain.find_toolchain(), range(3)))
    assert len(found) == len(bare) == 1
    assert capsys.readouterr().err.count("Installing conda-forge's") == 1


def test_an_interrupted_install_starts_again_from_nothing(bare, monkeypatch):
    def interrupted(prefix):
        (prefix / "half").mkdir(parents=True)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(own_copy, "_install", interrupted)
        toolchain.find_toolchain()
    toolchain.find_toolchain()
    assert bare == [[]]


@pytest.mark.xdist_group("stan")
def test_the_users_cmdstan_comes_first(tmp_path, monkeypatch):
    real = toolchain.find_toolchain().cmdstan
    monkeypatch.setenv("CROSSBAYES_CACHE", str(tmp_path))
    monkeypatch.setenv("CMDSTAN", str(real))
    assert toolchain.find_toolchain() == toolchain.Toolchain(real)
    assert not list(tmp_path.iterdir())
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    with pytest.raises(SetupError, match="not a working CmdStan"):
        toolchain.find_toolchain()


def cmdstan(folder, version):
    (folder / "bin").mkdir(parents=True)
    (folder / "make").mkdir()
    (folder / "bin" / "stanc").touch()
    (folder / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    return folder


def test_an_old_or_unreleased_cmdstan_is_passed_over(bare, tmp_path, monkeypatch):
    old = cmdstan(tmp_path / ".cmdstan" / "cmdstan-2.33.1", "2.33.1")
    cmdstan(tmp_path / ".cmdstan" / "cmdstan-2.41.0-rc1", "2.41.0")
    assert toolchain.find_toolchain().prefix
    for version in ("2.37.0", "2.40.1"):
        newest = cmdstan(tmp_path / ".cmdstan" / f"cmdstan-{version}", version)
    assert toolchain.find_toolchain().cmdstan == newest
    monkeypatch.setenv("CMDSTAN", str(old))
    with pytest.raises(SetupError, match=r"needs a version >=2\.37"):
        toolchain.find_toolchain()


@pytest.mark.parametrize("obstacle", ["Windows", "'#' in it", "not writable"])
def test_what_cannot_work_is_refused_before_the_install(bare, tmp_path, monkeypatch, obstacle):
    if obstacle == "Windows":
        monkeypatch.setattr(toolchain.platform, "system", lambda: "Windows")
    (tmp_path / "file").touch()
    monkeypatch.setenv("CROSSBAYES_CACHE", str(tmp_path / ("a#b" if "#" in obstacle else "file/cache")))
    with pytest.raises(SetupError, match=obstacle):
        toolchain.find_toolchain()
    assert not bare


def test_a_damaged_cmdstan_is_mended_as_far_as_it_needs(bare):
    prefix = toolchain.find_toolchain().prefix
    shared_object = prefix / "bin" / "cmdstan" / "main.o"
    shared_object.parent.mkdir()
    shared_object.write_text("whole")
    own_copy.record_shared_objects(prefix)
    assert not own_copy.repair(prefix)
    os.truncate(shared_object, 2)
    assert own_copy.repair(prefix) and not shared_object.exists() and len(bare) == 1
    os.truncate(prefix / "bin" / "compiler", 2)
    assert own_copy.repair(prefix) and (prefix / "bin" / "compiler").read_text() == "whole"


def test_stans_cache_key_follows_the_flags_the_compiler_and_the_processor(tmp_path, monkeypatch):
    found, compiler = toolchain.Toolchain(cmdstan(tmp_path, "2.39.0")), tmp_path / "compiler"
    compiler.touch(0o755)
    keys = [found.identity()]
    (tmp_path / "make" / "local").write_text(f"CXX = {compiler}\n")
    for version in (12, 13):
        compiler.write_text(f"#!/bin/sh\necho {version}\n")
        keys.append(found.identity())
    monkeypatch.setenv("CXXFLAGS", "-march=native")
    keys.append(found.identity())
    monkeypatch.setattr(toolchain.platform, "machine", lambda: "another")
    keys.append(found.identity())
    assert len(set(map(repr, keys))) == 5 and found.identity() == keys[-1]


@pytest.mark.ci
@pytest.mark.xdist_group("stan")
def test_a_cut_off_stan_program_is_built_again():
    source = "// This test's own program.\nparameters { real x; } model { x ~ std_normal(); }"
    path = toolchain.executable.__wrapped__(source)
    built = path.stat()
    assert toolchain.executable.__wrapped__(source).stat().st_mtime_ns == built.st_mtime_ns
    os.truncate(path, built.st_size - 100)
    assert toolchain.executable.__wrapped__(source).stat().st_size == built.st_size


@pytest.mark.slow
def test_stan_installs_and_runs_under_a_path_with_spaces(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "CMDSTAN"}
    environment |= {"HOME": str(tmp_path), "CROSSBAYES_CACHE": str(tmp_path / "my own cache")}
    command = ["sweep", "--backend=stan", "--lambda=0.1", "--shape=2", "--rate=3", "--format=csv"]
    assert len(run(sys.executable, "-m", "crossbayes", *command, env=environment).stdout.splitlines()) == 15


def test_a_broken_backend_gives_one_line_with_the_cause(tmp_path, monkeypatch):
    (tmp_path / "broken_backend.py").write_text("raise RuntimeError('built for another NumPy\\nand much more')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(backend.installed_backends(), "broken", EntryPoint("broken", "broken_backend:Broken", ""))
    with pytest.raises(SetupError, match=r"cannot be loaded: RuntimeError: built for another NumPy$"):
        backend.load_backend("broken")


def test_each_framework_has_an_upper_bound_that_admits_the_tested_version():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    pins = [Requirement(line) for line in (ROOT / "constraints.txt").read_text().splitlines() if line[0] != "#"]
    wanted = [Requirement(line) for extra in ("numpyro", "stan", "pymc") for line in extras[extra]]
    for each in wanted:
        assert "<" in str(each.specifier) or each.name in ("numba", "pyarrow"), each
        tested = [pin for pin in pins if pin.name == each.name and each.marker in (None, pin.marker)]
        assert tested and all(str(pin.specifier).removeprefix("==") in each.specifier for pin in tested), each


def test_no_backend_knows_a_model_and_no_model_a_framework():
    def words(folder):
        return set(re.findall(r"\w+", " ".join(path.read_text().lower() for path in (ROOT / folder).rglob("*.py"))))

    assert not {"bag", "bags", "marbles", "p_hidden", "models"} & words("backends")
    assert not {"jax", "pytensor", "cmdstanpy", "nutpie"} & words("models")
