"""Comparing the posteriors of what two programs share, where their parameters differ by design."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from crossbayes.agreement.decision import decide
from crossbayes.agreement.evidence import Evidence, compare_pair
from crossbayes.agreement.mixing import Mixing, mixing_table
from crossbayes.agreement.verdicts import LEVEL, Judgement
from crossbayes.comparison.change_of_variables import EVIDENCE
from crossbayes.comparison.derived import counted_alike
from crossbayes.comparison.findings import Finding, Overlay, Pair
from crossbayes.comparison.matching import Side, member_name
from crossbayes.errors import FitError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.language import Flat, Model
from crossbayes.results.draws import SampledPosterior
from crossbayes.system.terminal import note

_LONGER, _CAREFUL = 4, 0.99
_BEYOND_BIAS = 0.5
"""Posterior SDs. Chains with a few divergences may be off by less than this, though the model is right."""
_MOST_MEMBERS = 500
"""Of one quantity, that are compared."""
_STAND_IN = re.compile(r"\bq(\d+)(?:\[(\d+)\])?")

Run = tuple[dict[str, Array], Array]
"""Draws of shape (chain, draw, ...) by name, and whether each diverged."""


def compare_posteriors(pair: Pair, names: Sequence[str], settings: Settings, vouched: Collection[str]) -> None:
    """Add a finding for each name. Unless they agree or differ grossly, both run again, longer and with more care.

    The densities speak for the `vouched` names, where the chains are too poor to.
    """
    careful = replace(
        settings,
        draws=_LONGER * settings.draws,
        target_accept=max(settings.target_accept, _CAREFUL),
        seed=(settings.seed + 2) % 2**63,
    )
    for chosen in (settings, careful):
        try:
            runs = [_run(side, names, chosen, place) for place, side in enumerate(pair.sides)]
        except FitError as error:
            pair.findings += [Finding("posterior", name, "inconclusive", "posterior", str(error)) for name in names]
            return
        findings, is_settled = _judge(pair, names, runs, chosen.seed)
        if is_settled or chosen is careful or pair.verdict == "disagree":
            break
        note(f"Sampling again, with {careful.draws:,} draws a chain and target_accept {careful.target_accept:g}.")
    for finding in findings:
        if finding.verdict == "inconclusive" and finding.quantity in vouched:
            detail = f"the densities agree; the chains could not tell, since {finding.detail}"
            finding = finding._replace(verdict="agree", evidence=EVIDENCE, detail=detail)
            pair.notes.append("The chains were too poor to decide on every quantity, so the densities decide.")
        pair.findings.append(finding)
    chains, draws = runs[0][1].shape
    divergent = " and ".join(f"{run[1].sum():,} in {side.label}" for run, side in zip(runs, pair.sides, strict=True))
    pair.notes.append(f"Each ran {chains} chains of {draws:,} draws. Divergences: {divergent}.")


def _run(side: Side, names: Sequence[str], settings: Settings, place: int) -> Run:
    """Each program has a seed of its own, since the test takes their draws to be independent."""
    note(f"Sampling {side.label}.")
    seed = (settings.seed + place) % 2**63
    start = {side.own_names[name]: value for name, value in settings.start.items() if name in side.own_names}
    samples = side.program.sample(replace(settings, seed=seed, start=start))
    values = side.shared(samples.values)
    if missing := [name for name in names if name not in values]:
        values |= side.derive(values, missing, seed)
    leading = samples.diverging.shape
    return {name: values[name].reshape(leading + values[name].shape[1:]) for name in names}, samples.diverging


def _judge(pair: Pair, names: Sequence[str], runs: list[Run], seed: int) -> tuple[list[Finding], bool]:
    """The findings, and whether longer chains would be of no use."""
    rng, shapes = np.random.default_rng(seed), pair.sides[0].quantities
    draws, members, unusable = {}, {}, []
    for name in names:
        sides = [values[name].reshape(*diverging.shape, -1) for values, diverging in runs]
        if not all(np.isfinite(side).all() for side in sides):
            unusable.append(Finding("posterior", name, "inconclusive", "posterior", "some draws are not finite"))
            continue
        if (shifted := counted_alike(pair, sides)) and _distance(shifted) < _distance(sides) / 2:
            sides = shifted
            pair.notes.append(f"{name} is taken to count from 1 in Stan, and from 0 in Python.")
        members[name] = np.unique(np.linspace(0, sides[0].shape[-1] - 1, _MOST_MEMBERS).astype(int))
        draws[name] = [side[..., members[name]] for side in sides]
    if not (kept := list(draws)):
        return unusable, True

    problem = _stand_in(tuple(len(members[name]) for name in kept))
    blurred = [_blurred(draws[name], rng) for name in kept]
    first, second = (
        SampledPosterior(problem, Settings(), {f"q{i}": each[place] for i, each in enumerate(blurred)}, diverging)
        for place, (_, diverging) in enumerate(runs)
    )
    (evidence,) = compare_pair(first, second)
    pair.mixing = mixing_table({x.label: [Mixing.of(y)] for x, y in zip(pair.sides, (first, second), strict=True)})
    has_divergences = any(diverging.any() for _, diverging in runs)

    def verdict_on(key: str) -> Judgement:
        alone = replace(evidence, variables={key: evidence.variables[key]} if key in evidence.variables else {})
        judgement = _decide(alone, LEVEL / 2 / (len(kept) + 1))  # half the risk for each of the two runs
        is_doubtful = evidence.trouble or (has_divergences and abs(judgement.error or 0) < _BEYOND_BIAS / 2)
        if judgement.verdict == "disagree" and is_doubtful and abs(judgement.error or 0) < _BEYOND_BIAS:
            reason = f"{evidence.trouble or 'some draws are divergent'}, which may explain the difference"
            return replace(judgement, verdict="inconclusive", reason=reason)
        return judgement

    def real_name(found: re.Match[str]) -> str:
        name = kept[int(found[1])]
        return name if found[2] is None else member_name(name, shapes[name], members[name][int(found[2])])

    findings, judgements, pair.overlays = [], [verdict_on(f"q{i}") for i in range(len(kept))], []
    for name, judgement in zip(kept, judgements, strict=True):
        worst = _STAND_IN.search(judgement.quantity)
        place = int(worst[2] or 0) if worst else 0
        label, sides = member_name(name, shapes[name], members[name][place]), [x[..., place] for x in draws[name]]
        pair.overlays.append(Overlay(label, sides, judgement.verdict))
        detail = _STAND_IN.sub(real_name, judgement.detail)
        if judgement.verdict == "disagree":
            moments = (
                f"mean {x.mean():.3g} and SD {x.std():.3g} in {y.label}" for x, y in zip(sides, pair.sides, strict=True)
            )
            detail = f"{label} has {', and '.join(moments)}; {detail}"
        findings.append(Finding("posterior", name, judgement.verdict, "posterior", detail))
    if "joint pairs" in evidence.variables and all(each.verdict == "agree" for each in judgements):
        judgements.append(joint := verdict_on("joint pairs"))
        if joint.verdict != "agree":
            for name in dict.fromkeys(kept[int(found[1])] for found in _STAND_IN.finditer(joint.quantity)) or kept:
                findings.append(
                    Finding("joint", name, joint.verdict, "posterior", _STAND_IN.sub(real_name, joint.detail))
                )
    is_gross = any(each.verdict == "disagree" and (each.p or 0) < 1e-8 for each in judgements) and not evidence.trouble
    return findings + unusable, is_gross or all(each.verdict == "agree" for each in judgements)


def _decide(evidence: Evidence, level: float) -> Judgement:
    """The harness shares its risk between the variables and their joint, and so needs one of the first kind."""
    variables = {name: variable._replace(joint=False) for name, variable in evidence.variables.items()}
    return decide([replace(evidence, variables=variables)], level)


@cache
def _stand_in(sizes: tuple[int, ...]) -> Problem:
    """The harness compares draws of a spec. This one has a flat vector `q0`, `q1`, ... of each size."""
    model = Model("shared")
    for number, size in enumerate(sizes):
        with model.plate(f"members{number}", size):
            model.sample(f"q{number}", Flat())
    return Problem(model, {})


def _blurred(sides: list[Array], rng: np.random.Generator) -> list[Array]:
    """With noise that makes whole numbers and constants continuous. The harness would take them for stuck chains."""
    is_whole = np.logical_and(*((side == np.round(side)).all(axis=(0, 1)) for side in sides))
    is_constant = np.ptp(np.concatenate(sides, axis=1), axis=(0, 1)) < 1e-9 * (1 + abs(sides[0][0, 0]))
    is_constant |= np.logical_or(*(np.ptp(side, axis=(0, 1)) == 0 for side in sides))
    width = np.where(is_whole, 1, is_constant * 1e-6 * (1 + abs(sides[0][0, 0])))
    return [side + width * rng.uniform(-0.5, 0.5, side.shape) for side in sides]


def _distance(sides: Sequence[Array]) -> float:
    return float(abs(sides[0].mean() - sides[1].mean()))
