"""What a user can say about a table, and the error that asks them to."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from typing import Self

from crossbayes.errors import InputError
from crossbayes.reading import column_key


@dataclass(frozen=True)
class Options:
    """The arguments of `read_counts` that choose among the readings of a table."""

    layout: str | None = None
    bag_column: tuple[str, ...] = ()
    type_column: tuple[str, ...] = ()
    count_column: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    group: str | None = None

    @property
    def named(self) -> tuple[str, ...]:
        """The columns that were given a part."""
        return (*self.bag_column, *self.type_column, *self.count_column)

    def adding(self, other: "Options") -> Self:
        """These options, followed on the command line by the other's."""
        names = ("bag_column", "type_column", "count_column", "ignore")
        columns = {name: getattr(self, name) + getattr(other, name) for name in names}
        return replace(self, layout=other.layout or self.layout, **columns)

    def as_flags(self) -> str:
        flags = []
        for field in fields(self):
            given = getattr(self, field.name) or ()
            for value in [given] if isinstance(given, str) else given:
                flags.append(f"--{field.name.replace('_', '-')}{'=' if value[0] == '-' else ' '}{shlex.quote(value)}")
        return " ".join(flags)


class AmbiguousError(InputError):
    """A table has several readings. Each of `readings` is what must be added to the options to pick one."""

    def __init__(self, reason: str, readings: Iterable[Options] = ()) -> None:
        super().__init__(reason)
        self.readings = list(readings)


def find_columns(wanted: str, names: Sequence[str], numbers: Sequence[int]) -> list[int]:
    """The places of the columns meant by a name, a number, `first..last`, a pattern with `*`, or a list with commas.

    `numbers` are the columns' numbers in the file. The result is empty if any part of `wanted` finds nothing.
    """

    def find_one(text: str) -> list[int]:
        key = column_key(text)
        return (
            [place for place, name in enumerate(names) if name == text]
            or [place for place, name in enumerate(names) if key and "*" not in text and column_key(name) == key]
            or [place for place, number in enumerate(numbers) if str(number) == text]
        )

    if wanted in names:
        return find_one(wanted)
    if "," in wanted:
        parts = [find_columns(part.strip(), names, numbers) for part in wanted.split(",")]
        return [place for part in parts for place in part] if all(parts) else []
    if "*" in wanted:
        return [place for place, name in enumerate(names) if fnmatchcase(name.casefold(), wanted.casefold())]
    first, dots, last = wanted.partition("..")
    if dots and (start := find_one(first)) and (stop := find_one(last)):
        return list(range(start[0], stop[-1] + 1))
    return find_one(wanted)
