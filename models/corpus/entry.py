"""What ties a spec to one of posteriordb's posteriors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from crossbayes.ir.arrays import Array
from crossbayes.language import Model

Data: TypeAlias = Mapping[str, Any]
"""A data set by name, with lists as NumPy arrays."""
Draws: TypeAlias = Mapping[str, Array]
"""Each of shape (chain, draw, *plates)."""


@dataclass(frozen=True)
class Entry:
    """A posterior of the corpus. Its spec keeps the published parameters, and their names where it can."""

    name: str
    """posteriordb's: the data set, a hyphen, and the model."""
    model: Callable[[], Model]
    inputs: Callable[[Data], Data] = lambda data: {}
    """From posteriordb's data, what the spec needs besides them or in their place."""
    parameters: Callable[[Draws, Data], Draws] = lambda draws, data: {}
    """From the reference draws and posteriordb's data, the parameters that those draws hold in another form."""
    relabel: Callable[[Draws], Draws] | None = None
    """For a mixture whose parts can swap places: the same draws, with the parts in one order."""
    tuning: Mapping[str, Any] = field(default_factory=dict)
    """Settings of NUTS that it needs, such as `target_accept`."""
    length: int = 1
    """Its chains keep this many times the draws that the settings ask for, because they mix slowly."""


def from_one(**sizes: int) -> Data:
    """Labels for plates whose indices count from 1, as Stan's do."""
    return {plate: list(range(1, size + 1)) for plate, size in sizes.items()}
