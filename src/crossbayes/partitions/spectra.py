"""Unlabelled counts, stored by how many types share each count, so size follows the distinct counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbayes.errors import InputError

MAX_COUNT = 10**12
MAX_CELLS = 50_000_000
"""The most samples x distinct counts."""


@dataclass(frozen=True, eq=False)
class Spectra:
    """In sample `i`, `frequencies[i, j]` types were each seen `counts[j]` times. `counts` ascends from 1 up."""

    counts: NDArray[np.int64]
    frequencies: NDArray[np.int64]

    @classmethod
    def from_counts(cls, samples: Iterable[ArrayLike]) -> Self:
        """From the count of each type in each sample, such as `[[10, 1, 1], [4, 4]]`. Zeros are ignored."""
        rows = [_whole(sample) for sample in samples]
        if not rows or any(row.ndim != 1 for row in rows):
            raise InputError("counts must be a list of samples, each a list of counts, such as [[10, 1, 1], [4, 4]]")
        owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        return cls.from_entries(owners, np.concatenate(rows), 1, len(rows))

    @classmethod
    def from_entries(cls, sample: ArrayLike, count: ArrayLike, frequency: ArrayLike, samples: int) -> Self:
        """From entries that each say: in `sample`, `frequency` more types were seen `count` times."""
        sample, count, frequency = np.broadcast_arrays(sample, _whole(count), _whole(frequency))
        seen = (count > 0) & (frequency > 0)
        counts, column = np.unique(count[seen], return_inverse=True)
        if samples * len(counts) > MAX_CELLS:
            raise InputError(
                f"{samples:,} samples x {len(counts):,} distinct counts is past the limit of {MAX_CELLS:,}"
            )
        frequencies = np.zeros((samples, len(counts)), np.int64)
        np.add.at(frequencies, (sample[seen], column), frequency[seen])
        return cls(counts, frequencies)

    def __len__(self) -> int:
        return len(self.frequencies)

    def select(self, samples: slice | Sequence[int] | NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        frequencies = self.frequencies[samples]
        used = frequencies.any(axis=0)
        return type(self)(self.counts[used], frequencies[:, used])

    def counts_of(self, sample: int) -> NDArray[np.int64]:
        """The count of each type in one sample, largest first."""
        return np.repeat(self.counts, self.frequencies[sample])[::-1]

    def seen(self, times: int) -> NDArray[np.int64]:
        """How many types each sample holds exactly `times` times."""
        return np.asarray(self.frequencies @ (self.counts == times))

    @property
    def types(self) -> NDArray[np.int64]:
        return self.frequencies @ np.ones_like(self.counts)

    @property
    def tokens(self) -> NDArray[np.int64]:
        return self.frequencies @ self.counts


def _whole(values: ArrayLike) -> NDArray[np.int64]:
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"counts must be numbers: {error}") from error
    bad = ~((numbers >= 0) & (numbers <= MAX_COUNT) & (numbers == np.floor(numbers)))
    if bad.any():
        raise InputError(f"counts must be whole numbers from 0 to {MAX_COUNT:.0e}, not {numbers[bad][0]:g}")
    return numbers.astype(np.int64)
