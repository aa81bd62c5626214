"""Counts without labels, and the proportions that they are drawn from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crossbayes.errors import InputError, SpecError
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Axis, Level
from crossbayes.ir.distribution import Distribution, Lookup
from crossbayes.ir.expr import Expr, Operand, input_leaf, variable_leaf
from crossbayes.ir.functions import lgamma, named, sum_over
from crossbayes.partitions.spectra import Spectra


@dataclass(frozen=True, eq=False)
class Partition:
    """Observed counts without labels: `frequencies` types were each seen `counts` times."""

    counts: Expr
    frequencies: Expr

    @property
    def leaves(self) -> tuple[Expr, ...]:
        return self.counts, self.frequencies

    def bind(self, name: str, data: Any) -> tuple[dict[Expr, Array], tuple[int, ...]]:
        spectra = data if isinstance(data, Spectra) else Spectra.from_counts(data)
        if not spectra.counts.size:
            raise InputError(f"{name} holds no counts above zero")
        arrays = spectra.counts.astype(float), spectra.frequencies.astype(float)
        return dict(zip(self.leaves, arrays, strict=True)), (len(spectra),)

    def compacted(self, values: Mapping[Expr, Array]) -> dict[Expr, Array]:
        occur = values[self.frequencies].any(axis=0)
        return {self.counts: values[self.counts][occur], self.frequencies: values[self.frequencies][:, occur]}

    def sum_over_types(self, values: Operand) -> Expr:
        """Add up a function of `counts` over the types seen."""
        return sum_over(self.frequencies * values, *self.counts.axes)

    @property
    def types(self) -> Expr:
        return named("types", self.sum_over_types(1))

    @property
    def tokens(self) -> Expr:
        return named("tokens", self.sum_over_types(self.counts))

    @property
    def log_arrangements(self) -> Expr:
        """The log of the number of ways to split the tokens into groups of these sizes."""
        ties = sum_over(lgamma(self.frequencies + 1), *self.counts.axes)
        return lgamma(self.tokens + 1) - self.sum_over_types(lgamma(self.counts + 1)) - ties


@dataclass(frozen=True, eq=False)
class Proportions(Distribution, ABC):
    """A distribution over the shares of the types. The compiler integrates it out."""

    def declare(self, name: str, plates: Axes, *, observed: bool) -> Expr:
        if observed:
            raise SpecError("proportions cannot be observed; observe counts drawn from them")
        return variable_leaf(name, plates)

    @abstractmethod
    def log_partition(self, seen: Partition) -> Expr:
        """The log probability of the pattern seen, with the shares integrated out."""

    @abstractmethod
    def draw_counts(self, rng: np.random.Generator, tokens: int, **arguments: float) -> Array:
        """Draw shares, and then tokens from them."""

    def capacity(self) -> Expr | None:
        """The most types there can be, where there is a most."""
        return None


@dataclass(frozen=True, eq=False)
class UnlabelledMultinomial(Distribution):
    """Tokens drawn in the given proportions, of which only the non-zero counts are seen, without labels."""

    proportions: Expr

    def declare(self, name: str, plates: Axes, *, observed: bool) -> Partition:
        if not observed:
            raise SpecError("unlabelled counts can only be observed")
        if len(plates) != 1:
            raise SpecError("unlabelled counts belong inside exactly one plate")
        axis = Axis(Level.INNER, 1, f"distinct_{name}")
        return Partition(input_leaf(f"{name}_sizes", [axis]), input_leaf(f"{name}_frequencies", [*plates, axis]))

    def simulate(self, rng: np.random.Generator, value: Lookup, own: Any, priors: Mapping[Expr, Distribution]) -> Any:
        """Each sample keeps its number of tokens. Its proportions are drawn along with it."""
        source = priors[self.proportions]
        assert isinstance(source, Proportions)
        arguments = {name: value(expr) for name, expr in source.arguments.items()}
        return Spectra.from_counts(
            source.draw_counts(rng, int(count), **{name: array[i] for name, array in arguments.items()})
            for i, count in enumerate(value(own.tokens))
        )
