"""Temporary files for CmdStan that have no name on disk, so that not even `kill -9` leaves one behind."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from crossbayes.system.files import cache_folder


class Scratch(NamedTuple):
    file: IO[str]
    path: Path
    """Leads to the file in any process that inherits its descriptor."""


@contextmanager
def scratch_file(suffix: str, text: str = "") -> Iterator[Scratch]:
    with TemporaryFile("w+", encoding="utf-8") as file:
        file.write(text)
        file.seek(0)
        # CmdStan goes by the suffix, which /dev/fd/N lacks. The link is the same for every process.
        link = cache_folder("stan/descriptors") / f"{file.fileno()}{suffix}"
        with suppress(FileExistsError):
            link.symlink_to(f"/dev/fd/{file.fileno()}")
        yield Scratch(file, link)
