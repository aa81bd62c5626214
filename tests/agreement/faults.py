"""Realistic faults, planted between the checks and the exact backend. None is in the shipped code."""

import math
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np

from crossbayes import Problem, Settings, Spectra
from crossbayes.agreement import Target, calibrate
from crossbayes.agreement.decision import decide
from crossbayes.agreement.evidence import Reference, draws_of, fit_on
from crossbayes.agreement.parity import Expected, check_parity
from crossbayes.agreement.verdicts import LEVEL
from crossbayes.agreement.workload import middle_fit
from crossbayes.backend import Density, load_backend
from crossbayes.ir.distribution import Factor
from crossbayes.ir.functions import log, log1p, log_falling, maximum, where
from crossbayes.language import SymmetricDirichlet
from crossbayes.math import exp
from crossbayes.models.bags.agreement import paper_workload
from crossbayes.models.bags.spec import bag_spec
from crossbayes.results.draws import SampledPosterior

FAULTY = Target("numpyro")
"""The name that the faulty backend answers to."""


class Fault:
    """A backend that hands its work to the exact one. As it stands it has no fault, and is the control."""

    def problem(self, problem):
        return problem

    def draws(self, alpha, k):
        return alpha, k

    def solve(self, problem, settings, *, progress=False):
        posterior = draws_of(load_backend("exact").solve(self.problem(problem), settings))
        alpha, k = self.draws(posterior.draws("alpha"), posterior.draws("k"))
        return SampledPosterior(problem, settings, {"alpha": alpha, "k": k})

    def log_density(self, problem, settings, points):
        return load_backend("exact").log_density(self.problem(problem), settings, points)

    @contextmanager
    def planted(self):
        with answering_to({FAULTY.backend: self}):
            yield


@contextmanager
def answering_to(backends):
    """Put these backends in the place of the installed ones of the same names."""

    def load(wanted):
        return backends.get(wanted) or load_backend(wanted)

    with ExitStack() as stack:
        for module in ("fitting", "agreement.evidence", "agreement.calibration", "agreement.suite"):
            stack.enter_context(mock.patch(f"crossbayes.{module}.load_backend", load))
        yield


class ExtraTerm(Fault):
    """`term` is added to the log density."""

    def problem(self, problem):
        return Problem(_with_term(type(self).term), problem.data)


@cache
def _with_term(term):
    spec = bag_spec()
    value = term(spec, next(item.value for item in spec.data if item.name == "counts"))
    return replace(spec, factors=(Factor("fault", value, value.axes),))


def _without_labellings(k, seen):
    return -log_falling(maximum(k, seen.types), seen.types)


class ScaleForRate(Fault):
    def problem(self, problem):
        return problem.with_data({"rate": 1 / problem.data["rate"]})


class RateOffByTwoPercent(Fault):
    def problem(self, problem):
        return problem.with_data({"rate": 1.02 * problem.data["rate"]})


class LambdaOffByTwoPercent(Fault):
    def problem(self, problem):
        return problem.with_data({"lambda": 1.02 * problem.data["lambda"]})


class MissingJacobian(ExtraTerm):
    def term(spec, seen):
        return -log(spec["alpha"])


class GradientLacksJacobian(Fault):
    def log_density(self, problem, settings, points):
        value, gradient = super().log_density(problem, settings, points)
        return Density(value, {"alpha": gradient["alpha"] - 1})


class LabellingsDropped(ExtraTerm):
    def term(spec, seen):
        return _without_labellings(spec["k"], seen)


class LabellingsDroppedFromSharedPass(Fault):
    @contextmanager
    def planted(self):
        right = SymmetricDirichlet.log_partition
        with (
            mock.patch.object(
                SymmetricDirichlet, "log_partition", lambda d, seen: right(d, seen) + _without_labellings(d.size, seen)
            ),
            mock.patch("crossbayes.models.bags.agreement.bag_spec", cache(bag_spec.__wrapped__)),  # not yet compiled
            super().planted(),
        ):
            yield


class TruncationNotRenormalised(ExtraTerm):
    def term(spec, seen):
        return log1p(-exp(spec["max_types"] * log1p(-spec["lambda"]))) * (seen.types > 0)


class SupportCutAtThirty(ExtraTerm):
    def term(spec, seen):
        return where(spec["k"] <= maximum(30, seen.types), 0, -math.inf)


class KOffByOne(Fault):
    def draws(self, alpha, k):
        return alpha, k + 1


class KAtItsMean(Fault):
    def draws(self, alpha, k):
        return alpha, np.broadcast_to(k.mean(axis=(0, 1)).round(), k.shape)


class FirstBagLeftOut(Fault):
    def problem(self, problem):
        spectra = problem.data["counts"]
        bags = [spectra.counts_of(i) for i in range(len(spectra))] if isinstance(spectra, Spectra) else spectra
        return problem.with_data({"counts": [[], *bags[1:]]}) if len(bags) > 1 else problem


class AlphaNotShared(Fault):
    def problem(self, problem):
        return Problem(bag_spec(sharing="separate"), problem.data)

    def draws(self, alpha, k):
        return alpha[..., -1], k

    def log_density(self, problem, settings, points):
        each = np.repeat(points["alpha"][:, None], len(problem.data["counts"]), axis=1)
        value, gradient = super().log_density(problem, settings, {"alpha": each})
        return Density(value, {"alpha": gradient["alpha"].sum(axis=1)})


class StaleCounts(Fault):
    """A model is compiled for each number of bags, and keeps the counts that it was compiled with."""

    def __init__(self):
        self._first = {}

    def problem(self, problem):
        counts = problem.data["counts"]
        return problem.with_data({"counts": self._first.setdefault(len(counts), counts)})


class Float32(Fault):
    """Only the points, results and draws are rounded, which is the mildest form of it."""

    def draws(self, alpha, k):
        return alpha.astype(np.float32), k

    def log_density(self, problem, settings, points):
        value, gradient = super().log_density(problem, settings, {"alpha": _single(points["alpha"])})
        return Density(_single(value), {"alpha": _single(gradient["alpha"])})


def _single(x):
    return x.astype(np.float32).astype(float)


class WarmupKept(Fault):
    """The chain starts a thousand times too high, and takes ten draws to come down."""

    def draws(self, alpha, k):
        return alpha * 1000.0 ** np.maximum(1 - np.arange(alpha.shape[1]) / 10, 0), k


class KShuffled(Fault):
    """Each marginal is right, but k is stored in another order than alpha."""

    def draws(self, alpha, k):
        return alpha, k[:, ::-1]


class BagsUncoupled(Fault):
    """Only the last bag's k has lost its tie to alpha, and to the other bags."""

    def draws(self, alpha, k):
        return alpha, np.concatenate([k[..., :-1], k[:, ::-1, -1:]], axis=-1)


class OneDrawInTwentyDiverges(Fault):
    def solve(self, problem, settings, *, progress=False):
        posterior = super().solve(problem, settings)
        posterior.diverging[..., ::20] = True
        return posterior


class NoDensityAtLargeAlpha(Fault):
    def log_density(self, problem, settings, points):
        value, gradient = super().log_density(problem, settings, points)
        return Density(np.where(points["alpha"] > 13, np.nan, value), gradient)


class NanGradientAtSmallAlpha(Fault):
    def log_density(self, problem, settings, points):
        value, gradient = super().log_density(problem, settings, points)
        return Density(value, {"alpha": np.where(points["alpha"] < -13, np.nan, gradient["alpha"])})


FAULTS = [
    ScaleForRate,
    RateOffByTwoPercent,
    LambdaOffByTwoPercent,
    MissingJacobian,
    GradientLacksJacobian,
    LabellingsDropped,
    LabellingsDroppedFromSharedPass,
    TruncationNotRenormalised,
    SupportCutAtThirty,
    KOffByOne,
    KAtItsMean,
    FirstBagLeftOut,
    AlphaNotShared,
    StaleCounts,
    Float32,
    WarmupKept,
    KShuffled,
    BagsUncoupled,
    OneDrawInTwentyDiverges,
    NoDensityAtLargeAlpha,
    NanGradientAtSmallAlpha,
]


def verdicts(fault, checks=("density", "posterior", "calibration")):
    """Each check's verdict on the default set, at the share of the risk that one of six samplers gets there."""
    settings, found = FAULTY.configure(Settings(chains=1, jobs=1)), {}
    with fault.planted():
        workload = paper_workload()
        expected, references = _prepared(workload.template.spec)
        if "posterior" in checks:
            evidence = [fit for each in references for fit in each.compare(fit_on(each.problem, settings))]
            found["posterior"] = decide(evidence, LEVEL * 0.75 / 6)
        if "calibration" in checks:
            level, simulations = LEVEL * 0.25 / 7, workload.simulations
            found["calibration"] = calibrate(
                workload.template, settings, simulations=simulations, level=level
            ).judgement
        if "density" in checks:
            found["density"] = check_parity(expected, FAULTY)
    return {check: judgement.verdict for check, judgement in found.items()}


@cache
def _prepared(spec):
    workload = paper_workload()
    assert workload.template.spec is spec
    references = [Reference(middle_fit(case.problem), case.name) for case in workload.cases]
    return [Expected(probe) for probe in workload.probes], references
