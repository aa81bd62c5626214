"""What a check concludes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from crossbayes.errors import CrossbayesError

Verdict = Literal["agree", "disagree", "inconclusive"]

LEVEL = 0.01
"""The most that a whole run may risk of a false alarm."""
POWER = 0.95
"""A bias counts as detectable if it would be caught this often."""

EXIT_STATUS: dict[Verdict, int] = {"agree": 0, "disagree": 1, "inconclusive": 3}


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """A verdict, and the fit and quantity that came closest to failing, or failed worst."""

    verdict: Verdict
    fit: str = ""
    quantity: str = ""
    error: float | None = None
    """For a density, a share of the tolerance. For a mean or spread, posterior SDs. Otherwise a probability."""
    p: float | None = None
    """Adjusted for every comparison behind this verdict."""
    detectable: float | None = None
    """The shift of a parameter, in posterior SDs, that would be caught 95 times in 100 in one typical fit."""
    detectable_shared: float | None = None
    """The same, for a shift that all the fits share."""
    reason: str = ""

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    @property
    def detail(self) -> str:
        parts = [self.reason] if self.reason else []
        if self.quantity:
            place = f" in {self.fit}" if self.fit else ""
            odds = "" if self.p is None else f", p = {self.p:.2g}"
            size = "" if self.error is None else f" (error {self.error:.2g}{odds})"
            parts.append(f"the worst is {self.quantity}{place}{size}")
        limits = {"in one fit": self.detectable, "shared by all": self.detectable_shared}
        if shifts := [f"{shift:.2g} SD {scope}" for scope, shift in limits.items() if shift is not None]:
            parts.append(f"could detect a shift of {', or '.join(shifts)}")
        return "; ".join(parts)

    def __str__(self) -> str:
        return f"{self.verdict}: {self.detail}"


def cause_of(error: Exception) -> str:
    """One line on why something failed, whoever raised the error."""
    line = str(error).strip().partition("\n")[0]
    return line if isinstance(error, CrossbayesError) else f"{type(error).__name__}: {line[:300]}".removesuffix(": ")


def worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Where nothing was checked, nothing is known."""
    order: list[Verdict] = ["agree", "inconclusive", "disagree"]
    return max(verdicts, key=order.index, default="inconclusive")
