"""Where crossbayes keeps files, and how it writes them without ever leaving half of one."""

import glob
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from crossbayes.system.terminal import note


def cache_root() -> Path:
    """The user's cache, or `CROSSBAYES_CACHE` where that is set. It may be missing, or read-only."""
    return Path(os.environ.get("CROSSBAYES_CACHE") or user_cache_path("crossbayes")).absolute()


def cache_folder(name: str) -> Path:
    """A folder to write in: in the cache, or else in a temporary one that lasts as long as this process."""
    folder = cache_root() / name
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    folder = Path(_stand_in_for(cache_root()).name) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@cache
def _stand_in_for(root: Path) -> TemporaryDirectory[str]:
    note(f"Cannot write in {root}, so nothing that is compiled will be kept. CROSSBAYES_CACHE can name another folder.")
    return TemporaryDirectory(prefix="crossbayes-")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded.

    Afterwards the new file is on the disk, so the caller may delete what it was made from.
    """
    if path.exists() and not path.is_file():  # a device or a pipe, which renaming would destroy
        yield path
        return
    path = path.resolve()
    scratch = _scratch(path, uuid.uuid4().hex[:8])
    try:
        yield scratch
        _sync(scratch, os.O_RDWR)
        scratch.replace(path)
        with suppress(OSError):  # not every system can do this to a folder
            _sync(path.parent, os.O_RDONLY)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch(path: Path) -> None:
    """Clear away what a killed process left on its way to writing `path`. No other may be writing it now."""
    path = path.resolve()
    for scratch in path.parent.glob(_scratch(Path(glob.escape(path.name)), "[0-9a-f]" * 8).name):
        scratch.unlink()


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _scratch(path: Path, tag: str) -> Path:
    return path.with_name(f".{path.stem}.partial-{tag}{path.suffix}")
