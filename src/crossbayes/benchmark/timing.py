"""What was measured of one program."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from crossbayes.agreement import Judgement

_SIGNIFICANCE = 0.05
_LEAST_LEAD = 1.1
"""A machine's speed drifts between programs in a way that the seeds of one program do not show."""
_LEAD_OF_ONE_SEED = 2
_UNTESTED = Judgement(verdict="inconclusive")


@dataclass(frozen=True)
class Timing:
    """One program. If it gave no draws, it has only its `judgement`."""

    program: str
    backend: str
    is_peer: bool
    judgement: Judgement = _UNTESTED
    compile_seconds: float | None = None
    seconds_by_seed: Sequence[float] = ()
    ess_by_seed: Sequence[float] = ()
    """The least over the spec's parameters, or over those that a peer shares with it."""
    cpu_seconds: float | None = None
    gradients: float = 0
    """In one fit, if the warm-up took as many steps an iteration as the draws did."""
    divergences: int | None = None
    """In all its fits."""
    peak_mb: float | None = None
    unshared: Sequence[str] = ()
    """The spec's parameters that a peer lacks."""

    @property
    def counts(self) -> bool:
        return self.judgement.verdict == "agree"

    @property
    def seconds(self) -> float:
        return _median(self.seconds_by_seed)

    @property
    def ess(self) -> float:
        return _median(self.ess_by_seed)

    @property
    def ess_per_second(self) -> float:
        """The median ESS over the median seconds, or NaN."""
        return self.ess / self.seconds

    @property
    def rates(self) -> list[float]:
        """ESS a second, for each seed."""
        return [ess / seconds for ess, seconds in zip(self.ess_by_seed, self.seconds_by_seed, strict=False)]

    def is_ahead_of(self, other: "Timing") -> bool:
        """By Welch's t test on the logs of the ESS a second. With one seed, only by a factor of two."""
        lead, count = self.ess_per_second / other.ess_per_second, len(self.rates)
        if count == 1 or lead < _LEAST_LEAD:
            return lead >= _LEAD_OF_ONE_SEED
        logs = np.log([self.rates, other.rates])
        variances = logs.var(axis=1, ddof=1) / count + np.finfo(float).eps
        freedom = (count - 1) * variances.sum() ** 2 / (variances**2).sum()
        return bool(2 * stdtr(freedom, (logs[1].mean() - logs[0].mean()) / np.sqrt(variances.sum())) < _SIGNIFICANCE)


def three_digits(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.0f}" if number >= 100 else f"{number:.3g}"


def _median(values: Sequence[float]) -> float:
    return float(np.median(values)) if values else np.nan
