"""One verdict on all the fits of a sampler, with a bound on the chance of a false alarm.

The risk is shared out in advance, as in a weighted Bonferroni test, so the bound holds however the statistics are
correlated: a part for the joint, and the rest equally among the variables; then between single fits and the pool of
them all; then among the aspects.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from crossbayes.agreement.evidence import Evidence, Reference, Variable, draws_of
from crossbayes.agreement.scores import ASPECTS, BINS, MEAN, SPREAD, SUMMARIES, Errors
from crossbayes.agreement.verdicts import LEVEL, POWER, Judgement
from crossbayes.ir.arrays import Array
from crossbayes.results.posterior import Posterior

ENOUGH_ESS = 500
"""Over all the fits. With fewer effective draws, finding nothing is inconclusive."""

_JOINT_SHARE = 0.2
_STRAY_SHARE = 0.1
_ASPECT_SHARES = np.array([0.4, 0.4, 0.05, 0.05, *[0.1 / BINS] * BINS])
_TOLERATED_TROUBLE = 0.02
"""Among many short chains a few miss the limits on R-hat or ESS by chance."""


class _Test(NamedTuple):
    p: float
    """Divided by the test's share of the risk, so it may exceed 1."""
    fit: str
    quantity: str
    error: float


def judge(posteriors: Posterior | Iterable[Posterior], *, level: float = LEVEL) -> Judgement:
    """Whether sampled posteriors, of single fits or of grids, agree with the exact ones.

    The fits must be independent runs. Raises `UnsupportedError` where the exact backend does not apply.
    """
    several = not isinstance(posteriors, Posterior)
    evidence = []
    for number, posterior in enumerate([posteriors] if isinstance(posteriors, Posterior) else posteriors):
        name = f"posterior {number + 1}" if several else ""
        evidence += Reference(posterior.problem, name, seed=posterior.settings.seed).compare(draws_of(posterior))
    return decide(evidence, level)


def decide(evidence: Sequence[Evidence], level: float = LEVEL) -> Judgement:
    by_name: dict[str, list[tuple[str, Variable]]] = defaultdict(list)
    for fit in evidence:
        for name, variable in fit.variables.items():
            by_name[name].append((fit.label, variable))

    judgement = Judgement(verdict="agree")
    if by_name:
        joint = {name for name, fits in by_name.items() if fits[0][1].joint}
        shares = dict.fromkeys(by_name, (1 - _JOINT_SHARE * bool(joint)) / (len(by_name) - len(joint)))
        shares |= {name: _JOINT_SHARE / len(joint) for name in joint}
        families = [_Family(name, fits, shares[name]) for name, fits in by_name.items()]
        tests = [(test, family.name in joint) for family in families for test in family.tests()]
        # A variable that is wrong by itself spoils the joint too, and says more about the cause.
        worst = min([test for test, is_joint in tests if test.p < level and not is_joint] or [t for t, _ in tests])
        limits = [family.detectable(level) for family in families if family.continuous]
        judgement = Judgement(
            verdict="disagree" if worst.p < level else "agree",
            fit=worst.fit,
            quantity=worst.quantity,
            error=worst.error,
            p=min(worst.p, 1.0),
            detectable=max((alone for alone, _ in limits), default=None),
            detectable_shared=max((shared for _, shared in limits), default=None) if len(evidence) > 1 else None,
        )
    if failed := [fit for fit in evidence if fit.failure]:
        return replace(
            judgement, verdict="disagree", reason=_tally(failed, evidence, f"no result: {failed[0].failure}")
        )
    if judgement.verdict == "agree" and (doubt := _doubt(evidence)):
        return replace(judgement, verdict="inconclusive", reason=doubt)
    return judgement


def _doubt(evidence: Sequence[Evidence]) -> str:
    """Why finding nothing would mean little, if it would."""
    if doubted := [fit for fit in evidence if fit.doubt]:
        return _tally(doubted, evidence, doubted[0].doubt)
    untested = [fit for fit in evidence if not fit.variables]
    troubled = [fit for fit in evidence if fit.trouble]
    # A chain that never moved is no accident, however many others did.
    if stuck := [fit for fit in untested if not fit.ess]:
        return _tally(stuck, evidence, stuck[0].trouble)
    if len(troubled) > _TOLERATED_TROUBLE * len(evidence):
        first = (untested or troubled)[0]
        return _tally([first, *(fit for fit in troubled if fit is not first)], evidence, first.trouble)
    ess = sum(fit.ess for fit in evidence)
    return f"the ESS is {int(ess)}, and {ENOUGH_ESS} are needed" if ess < ENOUGH_ESS else ""


def _tally(some: Sequence[Evidence], every: Sequence[Evidence], what: str) -> str:
    return what if len(every) == 1 else f"{what} in {some[0].label} ({len(some)} of {len(every)} fits have trouble)"


class _Family:
    """The tests of one variable, in every fit."""

    def __init__(self, name: str, fits: Sequence[tuple[str, Variable]], share: float) -> None:
        variables = [variable for _, variable in fits]
        self.name, self.continuous = name, variables[0].continuous
        self._places = [(label, member) for label, variable in fits for member in variable.members]
        self._each = Errors(*np.concatenate([variable.each for variable in variables], axis=1))
        self._pool = Errors(*np.stack([variable.together for variable in variables], axis=1)).averaged()
        self._pool_label = "all fits" if len(fits) > 1 else fits[0][0]
        self._strays = [(*variable.strays, label) for label, variable in fits if variable.strays]
        self._stray_share = share * _STRAY_SHARE
        self._pooled = len(self._places) > 1
        scope = share * (1 - _STRAY_SHARE) / (1 + self._pooled)
        self._each_shares = scope * _ASPECT_SHARES / len(self._places)
        self._pool_shares = scope * _ASPECT_SHARES[: len(SUMMARIES)] / _ASPECT_SHARES[: len(SUMMARIES)].sum()

    def tests(self) -> Iterator[_Test]:
        """The worst of each kind."""
        adjusted = _p_values(self._each) / self._each_shares
        place, aspect = np.unravel_index(adjusted.argmin(), adjusted.shape)
        label, member = self._places[place]
        yield _test(adjusted[place, aspect], label, member, int(aspect), self._each.error[place])
        if self._pooled:
            adjusted = _p_values(self._pool) / self._pool_shares
            yield _test(adjusted.min(), self._pool_label, self.name, int(adjusted.argmin()), self._pool.error)
        if seen := sum(share for share, _, _ in self._strays):
            # Markov's inequality, which needs no standard error.
            expected, (most, _, label) = sum(bound for _, bound, _ in self._strays), max(self._strays)
            yield _Test(expected / seen / self._stray_share, label, f"{self.name} strays", most)

    def detectable(self, level: float) -> tuple[float, float]:
        """In a typical fit alone, and in all together."""

        def shift(errors: Errors, shares: Array) -> Array:
            critical = -stdtrit(errors.freedom[..., MEAN], level * shares[MEAN] / 2)
            return np.asarray((critical + ndtri(POWER)) * np.sqrt(errors.variance[..., MEAN]))

        alone = float(np.median(shift(self._each, self._each_shares)))
        return alone, float(shift(self._pool, self._pool_shares)) if self._pooled else alone


def _p_values(errors: Errors) -> Array:
    """A NaN becomes 0, so that it fails rather than passes."""
    return np.asarray(np.nan_to_num(2 * stdtr(errors.freedom, -np.abs(errors.error) / np.sqrt(errors.variance))))


def _test(p: float, fit: str, variable: str, aspect: int, errors: Array) -> _Test:
    # The spread's score is a variance, near 1, and its error is told as that of a standard deviation.
    error = np.sqrt(max(1 + errors[aspect], 0)) - 1 if aspect == SPREAD else errors[aspect]
    return _Test(float(p), fit, f"{variable} {ASPECTS[aspect]}", float(error))
