"""Whether the draws behind each timing are right, by the tests of `crossbayes.agreement`."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from crossbayes.agreement import Case, Judgement
from crossbayes.agreement.decision import decide
from crossbayes.agreement.evidence import Evidence, Reference, compare_pair, draws_of
from crossbayes.agreement.outside import read_draws
from crossbayes.errors import FitError, InputError, UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.language import Model, Normal
from crossbayes.results.draws import SampledPosterior

_CONSTANT = 1e-9
"""A member whose draws span less than this share of their size is fixed, like the diagonal of a correlation matrix."""


class Drawn(NamedTuple):
    """A program's draws of some or all of the spec's parameters, with the chains of every seed together."""

    values: Mapping[str, Array]
    diverging: Array


def parameter_shapes(problem: Problem) -> dict[str, tuple[int, ...]]:
    return {site.shown_name: problem.shape_of(site.shown) for site in problem.spec.parameters}


def judge_all(
    case: Case,
    ours: Mapping[str, Drawn],
    peers: Mapping[str, Drawn],
    *,
    try_exact: bool,
    witness: Callable[[], Mapping[str, Drawn]],
    level: float,
    seed: int,
) -> tuple[str, dict[str, Judgement]]:
    """What the draws were compared with, and the verdict on each program.

    Args:
        case: The problem, with any reference draws.
        ours: The draws of the spec on each backend.
        peers: Those of the other programs.
        try_exact: False if the exact backend is known to refuse the problem.
        witness: Fits the spec on another backend, for when one of ours has nothing else to vouch for it.
        level: The risk of a false alarm, over all the comparisons.
        seed: For the draws of the exact posterior.
    """
    problem, every = case.problem, {**ours, **peers}
    each = level / max(len(every), 1)
    if case.published:
        values = {**case.published, **(case.relabel(case.published) if case.relabel else {})}
        shapes = parameter_shapes(problem)
        published = Drawn({name: values[name] for name in shapes}, np.zeros(values[next(iter(shapes))].shape[:2], bool))
        return "the reference draws", {name: _pair(problem, x, published, each) for name, x in every.items()}
    reference = None
    if try_exact and not case.relabel:
        with suppress(UnsupportedError, FitError):
            reference = Reference(problem, seed=seed)
    if reference:
        return "the exact posterior", {name: _against_exact(reference, x, each) for name, x in every.items()}

    verdicts = _by_vote(problem, ours, peers, level)
    if len(ours) == 1 and (not peers or verdicts[next(iter(ours))].verdict == "disagree") and (other := witness()):
        verdicts = _by_vote(problem, {**ours, **other}, peers, level)
        return f"a fit on {next(iter(other))}", {name: verdicts[name] for name in every}
    return "each other", verdicts


def _by_vote(
    problem: Problem, ours: Mapping[str, Drawn], peers: Mapping[str, Drawn], level: float
) -> dict[str, Judgement]:
    """Each program is compared with each of ours. Peers vote only on one of ours that is alone."""
    every, names = {**ours, **peers}, list(ours)
    pairs = [(later, name) for place, name in enumerate(names) for later in (*names[place + 1 :], *peers)]
    votes: dict[str, list[Judgement]] = {name: [] for name in every}
    for one, other in pairs:
        votes[one].append(judgement := _pair(problem, every[one], every[other], level / len(pairs)))
        if one in ours or len(ours) == 1:
            votes[other].append(judgement)
    return {name: _majority(found) for name, found in votes.items()}


def _majority(votes: list[Judgement]) -> Judgement:
    """A tie goes to agreement: of three programs with one wrong, each of the right ones has a vote either way."""
    agreeing, disagreeing = ([vote for vote in votes if vote.verdict == kind] for kind in ("agree", "disagree"))
    alone = Judgement(verdict="inconclusive", reason="there is nothing to compare it with")
    return (disagreeing if len(disagreeing) > len(agreeing) else agreeing or votes or [alone])[0]


def _against_exact(reference: Reference, drawn: Drawn, level: float) -> Judgement:
    problem = reference.problem
    if _is_whole(problem, drawn):
        return _decided(lambda: reference.compare(_posterior(problem, drawn), only_given=True), level)
    exact = draws_of(reference.exact)
    return _pair(problem, drawn, Drawn({name: exact.draws(name) for name in drawn.values}, exact.diverging), level)


def _pair(problem: Problem, first: Drawn, second: Drawn, level: float) -> Judgement:
    """`second` has every parameter that `first` has."""
    if not _is_whole(problem, first):
        problem, first, second = _on_shared_parameters(problem, first, second)
    return _decided(
        lambda: compare_pair(_posterior(problem, first), _posterior(problem, second), only_given=True), level
    )


def _decided(compare: Callable[[], list[Evidence]], level: float) -> Judgement:
    try:
        return decide(compare(), level)
    except InputError as error:  # draws that are not numbers, or that break a constraint
        return Judgement(verdict="disagree", reason=str(error))


def _is_whole(problem: Problem, drawn: Drawn) -> bool:
    return parameter_shapes(problem).keys() <= drawn.values.keys()


def _posterior(problem: Problem, drawn: Drawn) -> SampledPosterior:
    return SampledPosterior(problem, Settings(), read_draws(drawn.values, problem).values, drawn.diverging)


def _on_shared_parameters(problem: Problem, first: Drawn, second: Drawn) -> tuple[Problem, Drawn, Drawn]:
    """The tests need a spec with just these parameters. Standard normals stand in, for the standardised draws."""
    m, labels = Model("shared"), {}
    values: tuple[dict[str, Array], dict[str, Array]] = {}, {}
    for name in first.values:
        trusted = second.values[name]
        varies = np.ptp(trusted, axis=(0, 1)) > _CONSTANT * abs(trusted).max(axis=(0, 1))
        kept = varies if trusted.ndim > 2 else ...
        centre, scale = trusted[:, :, kept].mean(axis=(0, 1)), trusted[:, :, kept].std(axis=(0, 1))
        for standardised, drawn in zip(values, (first, second), strict=True):
            standardised[name] = (drawn.values[name][:, :, kept] - centre) / scale
        if trusted.ndim > 2:
            labels[plate := f"member_of_{name}"] = _joined(np.argwhere(varies))
            with m.plate(plate):
                m.sample(name, Normal(loc=0, scale=1))
        else:
            m.sample(name, Normal(loc=0, scale=1))
    return Problem(m, labels), first._replace(values=values[0]), second._replace(values=values[1])


def _joined(places: Iterable[Iterable[int]]) -> list[str]:
    return [",".join(map(str, place)) for place in places]
