"""`Counts`: the bags that were read, whatever they were read from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crossbayes.errors import InputError
from crossbayes.ir.arrays import Array
from crossbayes.partitions.spectra import Spectra

MAX_TOKENS = 10**15
"""The most tokens in all the bags together, which keeps every sum exact in floating point."""


class Cells(NamedTuple):
    """Bag `bags[i]` holds `counts[i]` tokens of type `types[i]`. A type has the same number in every bag."""

    bags: Array
    types: Array
    counts: Array


@dataclass(frozen=True, eq=False)
class Counts:
    """Bag `labels[i]` has the counts of `spectra` sample `i` and, where groups were asked for, is in `groups[i]`."""

    labels: tuple[str, ...]
    spectra: Spectra
    groups: tuple[str, ...] | None = None
    layout: str = "bags-in-rows"
    notes: tuple[str, ...] = ()
    """What was skipped, added up or assumed in reading."""
    columns: str = ""
    """Which columns of a table gave the bags, the types and the counts, and which were left out."""
    cells: Cells | None = field(default=None, repr=False)
    """Where the source says which types the bags have in common, as a spectrum does not."""

    def __post_init__(self) -> None:
        if len(self.labels) != len(self.spectra) or (self.groups is not None and len(self.groups) != len(self.labels)):
            raise InputError(f"{len(self.spectra):,} bags need as many labels, and as many groups if there are any")
        if (self.spectra.frequencies @ self.spectra.counts.astype(np.float64)).sum() > MAX_TOKENS:
            raise InputError(f"the counts add up to more than the limit of {MAX_TOKENS:.0e} tokens")

    def __len__(self) -> int:
        return len(self.labels)

    def describe(self) -> str:
        """What was read and, on a second line, from which columns, so that a misreading shows at once."""
        bags = plural(len(self), "bag")
        if self.groups is not None:
            bags += f" in {plural(len(set(self.groups)), 'group')}"
        each = " a bag" if len(self) > 1 else ""
        tokens = plural(int(self.spectra.tokens.sum()), "token")
        types = _span(self.spectra.types.tolist(), "type")
        singletons = _span(self.spectra.seen(1).tolist(), "singleton")
        sizes = f"Read {bags} (layout {self.layout}): {tokens}, {types} and {singletons}{each}"
        return f"{sizes}\n{self.columns}" if self.columns else sizes


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(names: Iterable[str], most: int = 6) -> str:
    """The first few names, for a note or an error."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:40]) for name in names[:most]) + more


def _span(numbers: Sequence[int], noun: str) -> str:
    low, high = min(numbers), max(numbers)
    return plural(low, noun) if low == high else f"{low:,} to {high:,} {noun}s"
