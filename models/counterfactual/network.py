"""A concept as a network of features, and the normalisation of its dependency strengths."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from crossbayes.errors import InputError

FULL_STRENGTH = 3.0

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_SEPARATORS = re.compile(r"(?<=\w)[\s_-]+(?=\w)")


@dataclass(frozen=True, eq=False)
class Network:
    """`strengths[x, y]`, above 0 and up to 3, is how strongly feature x depends on its parent y.

    Build one with `from_edges`, `from_matrix` or `from_indices`, which check their input.
    """

    features: tuple[str, ...]
    strengths: sparse.csr_array

    @classmethod
    def from_edges(cls, edges: Iterable[tuple[str, str, float]], features: Iterable[str] = ()) -> Self:
        """From (feature, depends_on, strength) triples. `features` fixes the order, and may add some with no edge."""
        number = {name: index for index, name in enumerate(dict.fromkeys(features))}
        edges = list(edges)
        if any(len(edge) != 3 for edge in edges):
            raise InputError("each edge must be (feature, depends_on, strength)")
        ends = [number.setdefault(name, len(number)) for edge in edges for name in edge[:2]]
        return cls.from_indices(list(number), ends[::2], ends[1::2], [edge[2] for edge in edges])

    @classmethod
    def from_matrix(cls, d: ArrayLike | sparse.sparray, features: Sequence[str]) -> Self:
        """From the paper's matrix, dense or sparse: `d[i, j]` is how strongly feature j depends on feature i."""
        matrix = sparse.coo_array(d if sparse.issparse(d) else _numbers(d))
        if matrix.shape != (len(features), len(features)):
            raise InputError(f"the matrix has shape {matrix.shape}, but there are {len(features)} features")
        parent, child = matrix.coords
        return cls.from_indices(features, child, parent, matrix.data, lambda edge: f"d[{parent[edge]}, {child[edge]}]")

    @classmethod
    def from_indices(
        cls,
        features: Sequence[str],
        feature: ArrayLike,
        depends_on: ArrayLike,
        strength: ArrayLike,
        where: Callable[[int], str] = lambda edge: f"edge {edge + 1}",
    ) -> Self:
        """From edges given as positions in `features`. `where` names an edge's place in an error message."""
        names = tuple(map(str, features))
        size = len(names)
        if not size or len(set(names)) < size:
            raise InputError("a network needs at least one feature, and a different name for each")
        child, parent, weight = np.broadcast_arrays(
            np.asarray(feature, np.intp), np.asarray(depends_on, np.intp), _numbers(strength)
        )
        for edge in np.flatnonzero((np.minimum(child, parent) < 0) | (np.maximum(child, parent) >= size))[:1]:
            raise InputError(f"{where(edge)}: positions must be from 0 to {size - 1}")
        for edge in np.flatnonzero(~((weight >= 0) & (weight <= FULL_STRENGTH)))[:1]:
            raise InputError(f"{where(edge)}: a strength must be from 0 to 3, not {weight[edge]:.12g}")
        for edge in np.flatnonzero((child == parent) & (weight > 0))[:1]:
            raise InputError(f"{where(edge)}: {names[child[edge]]!r} cannot depend on itself")
        strengths = sparse.csr_array((weight, (child, parent)), shape=(size, size))
        if strengths.nnz < len(weight):
            first, second = first_repeat(child * size + parent)
            raise InputError(
                f"{where(second)}: duplicate edge; that {names[child[first]]!r} depends on "
                f"{names[parent[first]]!r} is already given at {where(first)}"
            )
        strengths.eliminate_zeros()  # a strength of 0 is no dependency, and must not count in the normalisation
        return cls(names, strengths)

    def __len__(self) -> int:
        return len(self.features)

    def __repr__(self) -> str:
        return f"<Network of {len(self):,} features and {self.strengths.nnz:,} edges>"

    def index(self, feature: str) -> int:
        """The position of a feature. Case, and the choice of space, hyphen or underscore, do not matter."""
        if feature in self._positions:
            return self._positions[feature]
        alike = [name for name in self.features if folded(name) == folded(str(feature))]
        if len(alike) == 1:
            return self._positions[alike[0]]
        raise InputError(f"unknown feature {feature!r}; did you mean {nearest(str(feature), self.features)!r}?")

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.features)}

    @cached_property
    def parent_counts(self) -> Indices:
        return np.asarray(np.diff(self.strengths.indptr), np.intp)

    @cached_property
    def weights(self) -> sparse.csr_array:
        """The normalised strengths: each is divided by 3 times the number of its feature's parents."""
        return with_data(self.strengths, self.strengths.data / self._divisors)

    @cached_property
    def slack(self) -> Floats:
        """1 less each feature's total weight, summed edge by edge so that it is exactly 0 at full strength."""
        shortfall = with_data(self.strengths, (FULL_STRENGTH - self.strengths.data) / self._divisors)
        return np.where(self.parent_counts > 0, shortfall.sum(axis=1), 1.0)

    @property
    def _divisors(self) -> Floats:
        return np.repeat(FULL_STRENGTH * self.parent_counts, self.parent_counts)

    def table_size(self, states: int = 2) -> int:
        """The judgements that a Bayesian network would need: one for each feature and state of its parents."""
        if states < 2:
            raise InputError(f"a feature has at least 2 states, not {states}")
        parents, features = np.unique(self.parent_counts, return_counts=True)
        return sum(int(count) * states ** int(power) for power, count in zip(parents, features, strict=True))


def with_data(matrix: sparse.csr_array, data: Floats) -> sparse.csr_array:
    """The same edges with other values."""
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def first_repeat(keys: Indices) -> tuple[int, int]:
    """The two positions of the first key to occur twice."""
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    second = int(np.argmax(firsts[groups] != np.arange(len(keys))))
    return int(firsts[groups[second]]), second


def folded(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).strip().rstrip(".").casefold()
    return name if name.isalnum() else _SEPARATORS.sub("_", name)


def nearest(name: str, names: Iterable[str]) -> str:
    spellings = {folded(candidate): candidate for candidate in names}
    close = difflib.get_close_matches(folded(name), spellings, n=1)  # the cutoff spares most of the comparisons
    return spellings[(close or difflib.get_close_matches(folded(name), spellings, n=1, cutoff=0))[0]]


def _numbers(values: ArrayLike) -> Floats:
    try:
        return np.atleast_1d(np.asarray(values, dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"strengths must be numbers: {error}") from error
