"""Plates and flat priors, as any NumPyro program writes them."""

from collections.abc import Mapping


def append_within(lines: list[str], plates: Mapping[str, str], statement: str) -> None:
    """Add a statement inside plates, given by name with their sizes. It joins the last block if that has the same."""
    contexts = [
        f'numpyro.plate("{name}", {size}{f", dim={dimension}" * (len(plates) > 1)})'
        for dimension, (name, size) in enumerate(plates.items(), -len(plates))
    ]
    opening = f"with {', '.join(contexts)}:"
    if plates and next((line for line in reversed(lines) if not line.startswith(" ")), "") != opening:
        lines.append(opening)
    lines.append(f"    {statement}" if plates else statement)


def flat_between(low: str | None, high: str | None, event: str = "()") -> str:
    """An end is None where there is no limit."""
    if high is None:
        return flat_on("real" if low is None else "positive" if low == "0" else f"greater_than({low})", event)
    return flat_on(f"less_than({high})" if low is None else f"interval({low}, {high})", event)


def flat_on(constraint: str, event: str) -> str:
    return f"ImproperUniform(dist.constraints.{constraint}, (), {event})"
