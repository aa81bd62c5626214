"""What every program provides, whichever framework it is written for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from crossbayes.errors import FitError, InputError
from crossbayes.inference.binding import numbers
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.sampler import Chain
from crossbayes.system.threads import in_threads

Shapes: TypeAlias = dict[str, tuple[int, ...]]
Points: TypeAlias = Mapping[str, Array]
"""Each parameter on its constrained scale, of shape (point, ...)."""


class Reading(NamedTuple):
    """What a program makes of one point."""

    log_density: float
    """Of the constrained parameters, with no Jacobian, up to a constant. It is not finite where there is none."""
    is_declared: bool = True
    """Whether the point meets the constraints that the parameters are declared with."""
    without_gradient: tuple[str, ...] = ()
    """The parameters whose gradient is not finite."""


OUTSIDE = Reading(-np.inf, is_declared=False)


class Accuracy(NamedTuple):
    """How far a log density may be from its true value, by rounding and by approximations of the framework's own."""

    relative: float = 1e-10
    absolute: float = 1e-6
    cause: str = ""
    """Why it is worse than usual, if it is."""


SINGLE_PRECISION = Accuracy(1e-6, 1e-4, "computes partly in single precision")


class Samples(NamedTuple):
    """Each array has the shape (chain, draw, ...)."""

    values: dict[str, Array]
    """By name: the parameters, and the derived quantities that the sampler gives with them."""
    diverging: Array
    steps: Array
    """The leapfrog steps of each draw."""


class UserProgram(ABC):
    """A program with its data."""

    framework: ClassVar[str]
    """`stan`, `pymc`, `numpyro` or `spec`."""

    def __init__(self, label: str) -> None:
        self.label = label
        """What messages call it."""

    @property
    @abstractmethod
    def parameters(self) -> Shapes:
        """The variables that its density is a function of, each with its shape on the constrained scale."""

    @property
    @abstractmethod
    def derived(self) -> Shapes:
        """Whatever else it gives for each draw, including the discrete variables that its density sums out."""

    @property
    def accuracy(self) -> Accuracy:
        return Accuracy()

    @abstractmethod
    def read(self, points: Points) -> list[Reading]:
        """The framework's own density at each point in turn, up to and including the first that has none."""

    def keeps(self, point: Mapping[str, Array]) -> bool:
        """Whether a point that `read` took is truly one of the program's, where `read` cannot tell cheaply."""
        return True

    @abstractmethod
    def derive(self, points: Points, names: Collection[str], seed: int) -> dict[str, Array]:
        """Some `derived` quantities at each point. Those that are random are drawn given the point and the data."""

    @abstractmethod
    def typical_points(self, count: int, seed: int) -> Points:
        """Points in or near the bulk of the posterior, from a chain that is too short to be trusted as a sample."""

    @abstractmethod
    def compile(self, settings: Settings) -> None:
        """Do now whatever `sample` would have to compile for these settings. Seeds and chains are not compiled in."""

    @abstractmethod
    def sample(self, settings: Settings) -> Samples:
        """Run the framework's NUTS, as the backend of the same name does. Raises `FitError` if a chain fails."""

    def _run_chains(self, run_chain: Callable[[int], Chain], settings: Settings) -> Samples:
        """`run_chain` takes a seed of 63 bits, and is called from several threads at once."""
        words = np.random.SeedSequence(settings.seed).generate_state(settings.chains or 4, np.uint64)
        try:
            chains = list(in_threads(run_chain, [int(word >> 1) for word in words], settings.jobs))
        except FitError as error:
            raise FitError(f"{self.label}: {error}") from error
        return Samples(
            {name: np.stack([chain.values[name] for chain in chains]) for name in chains[0].values},
            np.stack([chain.diverging for chain in chains]),
            np.stack([chain.steps for chain in chains]).astype(np.int32),
        )

    def _start(self, settings: Settings) -> Mapping[str, Array]:
        """The starting values of those parameters that it has. The rest may be meant for another program."""
        start = {}
        for name in (name for name in settings.start if name in self.parameters):
            value, shape = numbers(f"the start of {name}", settings.start[name]), self.parameters[name]
            if value.shape not in ((), shape):
                raise InputError(f"{name} has shape {shape} in {self.label}, and its start has shape {value.shape}")
            start[name] = np.zeros(shape) + value
        return start


def each_point(points: Points) -> Iterator[dict[str, Array]]:
    for values in zip(*points.values(), strict=True):
        yield dict(zip(points, map(np.asarray, values), strict=True))


def stacked(rows: Iterable[Mapping[str, Array]]) -> dict[str, Array]:
    """The inverse of `each_point`."""
    rows = list(rows)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def until_none(readings: Iterable[Reading]) -> list[Reading]:
    """Those up to and including the first with no density."""
    kept = []
    for reading in readings:
        kept.append(reading)
        if not np.isfinite(reading.log_density):
            break
    return kept
