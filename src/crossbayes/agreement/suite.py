"""Running the checks: density parity, posterior agreement and calibration."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import requires
from itertools import combinations
from math import prod
from typing import NamedTuple

from crossbayes.agreement.calibration import calibrate, check_simulations, obstacle_to_calibration
from crossbayes.agreement.decision import decide
from crossbayes.agreement.evidence import Evidence, Reference, compare_pair, draws_of, fit_on, setting_of
from crossbayes.agreement.mixing import Mixing
from crossbayes.agreement.modes import missed_mode
from crossbayes.agreement.outside import from_written, read_draws
from crossbayes.agreement.parity import Expected, check_parity
from crossbayes.agreement.report import Check, Finding, Report
from crossbayes.agreement.rounding import Rounding
from crossbayes.agreement.showcase import Showcase, for_showing
from crossbayes.agreement.verdicts import LEVEL, Judgement, cause_of
from crossbayes.agreement.workload import EXACT, Case, Target, Workload, middle, select_targets
from crossbayes.backend import load_backend
from crossbayes.errors import FitError, SetupError, UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.inference.tasks import run_tasks
from crossbayes.results.draws import SampledPosterior
from crossbayes.results.posterior import Posterior
from crossbayes.system.terminal import note, progress_bar

_CALIBRATION_SHARE = 0.25
"""Of the risk of a false alarm."""
_EXACT_SIMULATIONS = 1000
"""The exact backend is quick, so it takes at least this many, and tests the shared passes hardest."""
_MOST_FOR_EXACT = 3000
"""Members of parameters. The exact backend's gradient takes a pass over the data for each."""
_PUBLISHED = "the reference draws"


def agree(
    what: Problem | Workload,
    settings: Settings | None = None,
    *,
    targets: Sequence[Target] | None = None,
    simulations: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    level: float = LEVEL,
) -> Report:
    """Run every check on every installed sampler in both modes, or on `targets`.

    The backend and mode in `settings` are not used. `simulations` is for each sampler; 0 skips calibration.
    A backend that fails gets a row that says so, and the others go on. `level` is the risk of a false alarm.
    """
    workload = what if isinstance(what, Workload) else Workload.of(what)
    settings = workload.configure(settings or Settings.load())
    simulations = workload.simulations if simulations is None else simulations
    if simulations:
        check_simulations(simulations)
    if targets is None:
        targets = select_targets(discrete=None if workload.template.spec.discretes else "marginalise")
    report = Report(title=workload.title, settings=settings)
    announce = note if progress else lambda _: None

    announce("Comparing log densities (the first run compiles each backend's programs)")
    targets = _check_densities(workload, _loadable(targets, report), report)

    announce(f"Comparing the posteriors of {workload.fits:,} fit{'s' * (workload.fits > 1)}")
    for_calibration = level * _CALIBRATION_SHARE * bool(simulations)
    targets = _check_posteriors(workload, targets, report, level - for_calibration, progress) if targets else []

    has_exact = not (report.pairwise or any(case.published for case in workload.cases))
    calibrated = list(dict.fromkeys([*([EXACT] if has_exact else []), *targets])) if simulations else []
    if obstacle := obstacle_to_calibration(workload.template.spec):
        calibrated = []
        report.unchecked.append(f"calibration, because {obstacle}")
    elif not simulations:
        report.unchecked.append("calibration, which needs simulations")
    for target in calibrated:
        announce(f"Calibrating {target}")
        count = max(simulations, _EXACT_SIMULATIONS) if target == EXACT else simulations
        calibration = calibrate(
            workload.template,
            target.configure(settings),
            simulations=count,
            level=for_calibration / len(calibrated),
            scheduler=scheduler,
            progress=progress,
        )
        report.calibrations[str(target)] = calibration
        report.findings.append(Finding("calibration", str(target), calibration.judgement))
    return report


def _failed(check: Check, subject: str, error: Exception) -> Finding:
    """A backend that runs and gives no result disagrees. Of one that cannot run, nothing is known."""
    if isinstance(error, FitError):
        return Finding(check, subject, Judgement(verdict="disagree", reason=cause_of(error)))
    return Finding(check, subject, Judgement(verdict="inconclusive", reason=f"it failed: {cause_of(error)}"))


def _loadable(targets: Sequence[Target], report: Report) -> list[Target]:
    found, absent = [], []
    for target in targets:
        try:
            load_backend(target.backend)
            found.append(target)
        except Exception as error:
            if _is_not_installed(target.backend, error):
                absent.append(error)
                report.left_out[str(target)] = cause_of(error)
            else:
                report.findings.append(_failed("density", str(target), error))
    if len(absent) == len(targets):
        raise absent[0] if absent else SetupError("there is no sampler to check")
    report.notes += dict.fromkeys(f"Not checked: {error}" for error in absent)
    return found


def _is_not_installed(backend: str, error: Exception) -> bool:
    """Whether a package of the backend's own extra is missing. If something that those need is, it is broken."""
    cause = error.__cause__
    if not isinstance(error, SetupError) or not isinstance(cause, ModuleNotFoundError):
        return isinstance(error, SetupError) and cause is None
    package = re.escape(cause.name or "").replace("_", "-")
    return any(re.match(rf'(py-)?{package}(?![\w-]).*"{backend}"', line) for line in requires("crossbayes") or ())


def _check_densities(workload: Workload, targets: Sequence[Target], report: Report) -> list[Target]:
    """Returns the targets that can run the workload. This is where the others refuse it, or fail."""
    try:
        expected = [Expected(probe, report.settings.seed if report.settings else 0) for probe in workload.probes]
    except UnsupportedError as error:
        report.unchecked.append(f"densities, because {error}")
        return list(targets)
    except Exception as error:
        report.findings.append(_failed("density", "the reference", error))
        return list(targets)
    if any(each.shortened for each in expected):
        report.notes.append("A sum is too long for the density reference, which shortens it as the backends do.")

    unable, refusals = set(), []
    checked = list(dict.fromkeys([EXACT, *targets])) if expected else []
    if any(sum(x[0].size for x in each.points.values()) > _MOST_FOR_EXACT for each in expected):
        checked.remove(EXACT)
        report.unchecked.append(f"the density of exact, which has over {_MOST_FOR_EXACT:,} parameters here")
    for target in checked:
        try:
            report.findings.append(Finding("density", str(target), check_parity(expected, target)))
        except UnsupportedError as error:
            report.left_out[str(target)] = cause_of(error)
            report.notes.append(f"Not checked: {target}, because {error}")
            refusals.append(error)
            unable.add(target)
        except Exception as error:
            report.findings.append(_failed("density", str(target), error))
            if not isinstance(error, FitError):
                unable.add(target)
    if refusals and all(finding.subject == str(EXACT) for finding in report.findings) and unable >= set(targets):
        raise refusals[0]
    return [target for target in targets if target not in unable]


class _Compared(NamedTuple):
    evidence: dict[str, list[Evidence]]
    errors: dict[Target, Exception]
    showcase: Showcase | None
    mixing: dict[str, Mixing]
    unchecked: list[str]


def _check_posteriors(
    workload: Workload, targets: Sequence[Target], report: Report, level: float, progress: bool
) -> list[Target]:
    """Returns the targets that ran."""
    assert report.settings is not None
    settings, cases = report.settings, workload.cases
    # The cores go to the chains of a case if it has enough of them, and otherwise to the cases.
    by_case = (
        len(cases) > 1 and max(prod(case.problem.shape) for case in cases) * (settings.chains or 1) < settings.jobs
    )
    one_core = replace(settings, jobs=1)
    inner, outer = (one_core, settings) if by_case else (settings, one_core)

    def compare(case: Case) -> _Compared:
        is_settled = case.published and EXACT not in targets
        reference = None if is_settled else reference_for(case, report, settings.seed)
        return _compare(case, targets, inner, reference, show=case is cases[-1])

    evidence: dict[str, list[Evidence]] = defaultdict(list)
    errors: dict[Target, Exception] = {}
    with progress_bar(workload.fits, "fits", show=progress) as advance:
        for case, compared in zip(cases, run_tasks(compare, cases, outer), strict=True):
            for subject, fits in compared.evidence.items():
                evidence[subject] += fits
            for name, mixing in compared.mixing.items():
                report.mixing.setdefault(name, []).append(mixing)
            report.unchecked += [each for each in compared.unchecked if each not in report.unchecked]
            errors, report.showcase = compared.errors | errors, compared.showcase
            advance(prod(case.problem.shape))
    report.evidence = dict(evidence)

    ran = [target for target in targets if target not in errors]
    judgements = {subject: decide(fits, level / len(evidence)) for subject, fits in evidence.items()}
    for target, error in errors.items():
        if isinstance(error, UnsupportedError) and str(target) not in judgements and ran:
            report.left_out[str(target)] = cause_of(error)
        elif str(target) not in judgements or judgements[str(target)].verdict != "disagree":
            judgements[str(target)] = _failed("posterior", str(target), error).judgement
    alone = [str(target) for target in ran if not any(str(target) in subject for subject in judgements)]
    if ran == [EXACT] and (alone or (len(judgements) == 1 and judgements[str(EXACT)].verdict == "agree")):
        reason = "nothing was compared, since exact is the reference; choose a sampler"
        judgements[str(EXACT)] = Judgement(verdict="inconclusive", reason=reason)
    else:
        reason = "there is no second sampler to compare it with"
        judgements |= dict.fromkeys(alone, Judgement(verdict="inconclusive", reason=reason))
    report.findings += [Finding("posterior", subject, judgement) for subject, judgement in judgements.items()]
    return ran


def reference_for(
    case: Case, report: Report, seed: int, roundings: Mapping[str, Rounding] | None = None
) -> Reference | None:
    """Where the exact backend gives none, the report is told why."""
    try:
        if case.relabel:
            raise UnsupportedError("their draws are relabelled")
        return Reference(case.problem, case.name, roundings, seed=seed)
    except Exception as error:
        if not report.pairwise:
            report.notes.append(f"Samplers are compared with each other, because {cause_of(error).split(';')[0]}.")
            report.unchecked.append("posteriors against exact, which gave none")
            if not isinstance(error, UnsupportedError | FitError):  # those are its ways of refusing
                report.findings.append(_failed("posterior", str(EXACT), error))
        report.pairwise = True
        return None


def _compare(
    case: Case, targets: Sequence[Target], settings: Settings, reference: Reference | None, *, show: bool
) -> _Compared:
    posteriors: dict[str, SampledPosterior] = {}
    evidence: dict[str, list[Evidence]] = {}
    errors: dict[Target, Exception] = {}
    unchecked: list[str] = []
    for target in targets if reference else (target for target in targets if target != EXACT):
        try:
            posterior = _relabelled(draws_of(fit_on(case.problem, target.configure(settings))), case)
            if reference:
                evidence[str(target)] = reference.compare(posterior)
            posteriors[str(target)] = posterior
        except FitError as error:
            evidence[str(target)] = [Evidence(case.name, "", failure=str(error))]
        except Exception as error:
            errors[target] = error

    index = middle(case.problem)
    typical = {name: each[index] if index else each for name, each in posteriors.items() if index not in each.failures}
    if case.published:
        typical[_PUBLISHED] = published = _relabelled(read_draws(case.published, case.problem), case)
        for name, posterior in posteriors.items():
            evidence[f"{name} and {_PUBLISHED}"] = compare_pair(posterior, published, case.name, only_given=True)
    elif not reference and len(posteriors) > 1:
        # If the samplers agree, what one misses they all miss.
        modes = ((name, missed_mode(each, settings.seed, unchecked)) for name, each in list(typical.items())[:1])
        doubt = next((f"{name} misses {mode}" for name, mode in modes if mode), "")
        for (one, first), (other, second) in combinations(posteriors.items(), 2):
            fits = compare_pair(first, second, case.name)
            evidence[f"{one} and {other}"] = [replace(fit, doubt=doubt or fit.doubt) for fit in fits]
    mixing = {name: Mixing.of(each) for name, each in posteriors.items() if name != str(EXACT)}
    if not show:
        return _Compared(evidence, errors, None, mixing, unchecked)
    shown: dict[str, Posterior] = dict(typical)
    if reference:
        shown[str(EXACT)] = for_showing(reference.exact[index] if index else reference.exact)
    names, label = list(case.problem.spec.latent), Evidence(case.name, setting_of(case.problem, index)).label
    return _Compared(evidence, errors, Showcase(label, shown, names), mixing, unchecked)


def _relabelled(posterior: SampledPosterior, case: Case) -> SampledPosterior:
    """Draws of discrete variables are dropped, since they name the old places. They are drawn afresh when needed."""
    if not case.relabel:
        return posterior
    draws = {site.shown_name: posterior.draws(site.shown_name) for site in case.problem.spec.parameters}
    values = from_written(case.problem, {**draws, **case.relabel(draws)}, posterior.diverging).values
    return SampledPosterior(case.problem, posterior.settings, values, posterior.diverging)
