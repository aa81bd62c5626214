"""What the harness asks of a posterior that is known through quadrature, whichever backend worked it out."""

from typing import Protocol, Self

from numpy.typing import ArrayLike

from crossbayes.ir.arrays import Array
from crossbayes.ir.pmf import Pmf
from crossbayes.results.draws import SampledPosterior


class Quadrature(Protocol):
    """A `Posterior` that also has distribution functions and independent draws."""

    @property
    def sampled(self) -> SampledPosterior:
        """Independent draws, as many as the settings ask for."""

    def __getitem__(self, index: int | tuple[int, ...]) -> Self:
        """One fit of the grid."""

    def cdf(self, name: str, value: ArrayLike) -> Array:
        """The probability that a continuous parameter is at most `value`. Shape (*grid, *plates)."""

    def quantile(self, quantity: str, probability: ArrayLike) -> Array:
        """Shape (*probability, *grid, *plates)."""

    def pmf(self, name: str) -> Pmf:
        """The whole posterior of a discrete variable, in a single fit."""
