"""The copy of conda-forge's CmdStan, with its compiler, that crossbayes keeps in its cache."""

import asyncio
import json
import re
import shutil
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from crossbayes.errors import SetupError
from crossbayes.system.files import cache_folder, cache_root, replacing
from crossbayes.system.terminal import note

OLDEST, TOO_NEW = (2, 37), (3, 0)
VERSIONS = ">={}.{},<{}.{}".format(*OLDEST, *TOO_NEW)
_MARKER = "installed"
"""Written last. It lists the size of each file."""
_MADE_BY_BUILDS = re.compile(r"bin/cmdstan/.*\.(o|gch)")


def ensure_installed() -> Path:
    """The conda environment, which is installed now if need be."""
    prefix = (cache_root() / "stan" / "conda").resolve()
    if (prefix / _MARKER).exists():
        return prefix
    remedy = "set CROSSBAYES_CACHE to another folder, or CMDSTAN to your own copy"
    if odd := re.search(r"[^\w ./@+-]", str(prefix)):
        raise SetupError(f"CmdStan cannot be built under {prefix}, which has {odd[0]!r} in it; {remedy}")
    if cache_folder("stan") != cache_root() / "stan":
        raise SetupError(f"CmdStan cannot be installed in {cache_root()}, which is not writable; {remedy}")
    with FileLock(prefix.with_suffix(".lock")):
        if not (prefix / _MARKER).exists():
            note(f"No CmdStan {VERSIONS} found. Installing conda-forge's, with its compiler, into {prefix}")
            shutil.rmtree(prefix, ignore_errors=True)  # whatever an interrupted attempt left
            _install(prefix)
            if " " in str(prefix):  # conda-forge's GCC gives the linker this path unquoted
                for specs in prefix.glob("lib/gcc/*/*/specs"):
                    specs.write_bytes(specs.read_bytes().replace(bytes(prefix), bytes(prefix).replace(b" ", rb"\ ")))
            _record(prefix, (name for name in _files(prefix) if name != "bin/cmdstan/make/local"))  # users edit that
    return prefix


def record_shared_objects(prefix: Path) -> None:
    """Call after the first build, which makes them."""
    _record(prefix, filter(_MADE_BY_BUILDS.fullmatch, _files(prefix)))


def repair(prefix: Path) -> bool:
    """Where files are lost or cut off, have them built or installed again. Returns whether any were."""
    damaged = [
        name
        for name, size in _recorded(prefix).items()
        if not (prefix / name).exists() or (prefix / name).stat().st_size < size
    ]
    if all(map(_MADE_BY_BUILDS.fullmatch, damaged)):
        for name in damaged:
            (prefix / name).unlink(missing_ok=True)
    else:
        note(f"The copy of CmdStan in {prefix} is damaged.")
        (prefix / _MARKER).unlink()
        shutil.rmtree(prefix.with_name("packages"), ignore_errors=True)  # the damaged files are links to these
        ensure_installed()
    return bool(damaged)


def _files(prefix: Path) -> Iterable[str]:
    return (path.relative_to(prefix).as_posix() for path in prefix.rglob("*") if path.is_file())


def _record(prefix: Path, names: Iterable[str]) -> None:
    sizes = _recorded(prefix) | {name: (prefix / name).stat().st_size for name in names}
    with replacing(prefix / _MARKER) as scratch:
        scratch.write_text(json.dumps(sizes), encoding="utf-8")


def _recorded(prefix: Path) -> dict[str, int]:
    try:
        return dict(json.loads((prefix / _MARKER).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def _install(prefix: Path) -> None:
    import rattler

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"], [f"cmdstan {VERSIONS}"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(
            records,
            prefix,
            cache_dir=cache_folder("stan") / "packages",
            show_progress=bool(sys.stderr and sys.stderr.isatty()),
        )

    try:
        with ThreadPoolExecutor(1) as pool:  # a notebook already has an event loop on this thread
            pool.submit(asyncio.run, install()).result()
    except Exception as error:
        reason = " ".join(str(error).split())
        raise SetupError(f"could not install CmdStan ({reason}); install it yourself, and set CMDSTAN") from error
