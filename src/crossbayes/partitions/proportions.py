"""The families of random proportions over types."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from crossbayes.ir.arrays import Array
from crossbayes.ir.domains import NATURAL, POSITIVE, PROBABILITY, Domain
from crossbayes.ir.expr import Expr, Operand, as_expr
from crossbayes.ir.functions import log, log_falling, log_rising, maximum
from crossbayes.ir.spec import Pass
from crossbayes.partitions.collapse import collapse
from crossbayes.partitions.partition import Partition, Proportions
from crossbayes.partitions.polynomial import expand_factorials
from crossbayes.partitions.share_factorials import share_factorials
from crossbayes.partitions.support import prune, thin

_MAX_EXPLICIT_TYPES = 100_000


@dataclass(frozen=True, eq=False)
class SymmetricDirichlet(Proportions):
    concentration: Operand
    size: Operand = field(kw_only=True)
    domains: ClassVar[dict[str, Domain]] = {"concentration": POSITIVE, "size": NATURAL}
    lowering: ClassVar[tuple[Pass, ...]] = (collapse,)
    optimisations: ClassVar[tuple[Pass, ...]] = (prune, thin, expand_factorials, share_factorials)

    def log_partition(self, seen: Partition) -> Expr:
        alpha, k = self.concentration, self.size
        labellings = log_falling(k, seen.types)  # the counts do not say which of the k types each one is
        within_types = seen.sum_over_types(log_rising(alpha, seen.counts))
        return seen.log_arrangements + labellings + within_types - log_rising(k * alpha, seen.tokens)

    def draw_counts(self, rng: np.random.Generator, tokens: int, **arguments: float) -> Array:
        alpha, k = arguments["concentration"], int(arguments["size"])
        if k > _MAX_EXPLICIT_TYPES:
            return _break_sticks(rng, tokens, discount=-alpha, concentration=k * alpha)
        return rng.multinomial(tokens, rng.dirichlet(np.full(k, alpha)))

    def capacity(self) -> Expr:
        return as_expr(self.size)


@dataclass(frozen=True, eq=False, kw_only=True)
class PitmanYor(Proportions):
    """Infinitely many types, whose shares have a power-law tail."""

    discount: Operand
    concentration: Operand
    domains: ClassVar[dict[str, Domain]] = {"discount": PROBABILITY, "concentration": POSITIVE}
    lowering: ClassVar[tuple[Pass, ...]] = (collapse,)

    def log_partition(self, seen: Partition) -> Expr:
        discount, concentration = self.discount, self.concentration
        later_types, later_tokens = maximum(seen.types - 1, 0), maximum(seen.tokens - 1, 0)
        openings = later_types * log(discount) + log_rising(concentration / discount + 1, later_types)
        within_types = seen.sum_over_types(log_rising(1 - discount, seen.counts - 1))
        return seen.log_arrangements + openings + within_types - log_rising(concentration + 1, later_tokens)

    def draw_counts(self, rng: np.random.Generator, tokens: int, **arguments: float) -> Array:
        return _break_sticks(rng, tokens, **arguments)


def _break_sticks(rng: np.random.Generator, tokens: int, *, discount: float, concentration: float) -> Array:
    """Draw each share when its type first appears, so that the types never seen cost nothing."""
    counts: list[int] = []
    while tokens:
        rest = concentration + (len(counts) + 1) * discount
        share = rng.beta(1 - discount, rest) if rest > 0 else 1.0
        counts.append(1 + rng.binomial(tokens - 1, share))
        tokens -= counts[-1]
    return np.array(counts)
