"""How many draws of a quantity are held at once, and how large ones are worked through."""

from collections.abc import Iterator, Sequence
from itertools import product

from crossbayes.errors import UnsupportedError
from crossbayes.ir.spec import Spec

MAX_DRAWN = 100_000_000
"""Numbers in the draws of one quantity that is not a parameter. Its summary holds three copies: 2.4 GB."""
MAX_EXPORTED = 250_000_000
"""Numbers in an export, past which it takes no more of the groups that can be left out."""
_BLOCK = 2**20


def require_room(what: str, numbers: int, limit: int = MAX_DRAWN) -> None:
    if numbers > limit:
        raise UnsupportedError(
            f"the draws of {what} would hold {numbers:,} numbers, past the limit of {limit:,}; take fewer draws"
        )


def blocks_of_draws(count: int, numbers_each: int) -> Iterator[slice]:
    step = max(_BLOCK // numbers_each, 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def shown_name(spec: Spec, name: str) -> str:
    """What the user calls the variable, where `name` may be that of its free coordinates."""
    return next((site.shown_name for site in spec.parameters if site.name == name), name)


def element_names(name: str, labels: Sequence[Sequence[str] | range]) -> list[str]:
    """Such as `x[0]`, `x[1]`, in the order of the flattened array."""
    return [f"{name}[{','.join(map(str, member))}]" if labels else name for member in product(*labels)]
