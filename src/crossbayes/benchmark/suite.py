"""Timing a spec on each backend, and any peers beside it."""

import os
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from crossbayes.agreement import Case, Judgement, Target, select_targets
from crossbayes.agreement.verdicts import LEVEL
from crossbayes.agreement.workload import EXACT
from crossbayes.benchmark.checking import Drawn, judge_all, parameter_shapes
from crossbayes.benchmark.isolation import TimeLimitError, cmdstan_is_built, empty_caches, in_own_process
from crossbayes.benchmark.measuring import Measured, measure_peer, measure_spec
from crossbayes.benchmark.result import Benchmark
from crossbayes.benchmark.timing import Timing
from crossbayes.errors import CrossbayesError, FitError, ImproperError, InputError, SpecError, UnsupportedError
from crossbayes.fitting import SAMPLERS, with_cutoffs
from crossbayes.inference.loading import Given, load_spec
from crossbayes.inference.problem import Problem, as_spec
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.language import Model, Spec
from crossbayes.programs import Inputs, load_program
from crossbayes.results import diagnostics
from crossbayes.system.terminal import note

Draws = Mapping[str, Array]


@dataclass(frozen=True)
class Method:
    """How each program is timed."""

    seeds: int = 3
    """The number of fits. They take the seed of the settings, and those after it."""
    cold: bool = True
    """Whether to time compiling, in an empty cache. Otherwise the usual cache is used."""
    time_limit: float | None = None
    """Seconds for one fit, after which the program is stopped and has no timing."""

    def __post_init__(self) -> None:
        if isinstance(self.seeds, bool) or not isinstance(self.seeds, int) or not 1 <= self.seeds <= 1000:
            raise InputError(f"seeds must be a whole number from 1 to 1,000, not {self.seeds!r}")
        if self.time_limit is not None and not 0 < self.time_limit < 1e8:
            raise InputError(f"the time limit must be a positive number of seconds, not {self.time_limit!r}")


@dataclass(frozen=True)
class Peer:
    """A program that is timed beside the spec."""

    name: str
    reference: str
    """`model.stan` or `file.py:name`."""
    framework: str
    inputs: Inputs
    tuning: Mapping[str, Any] = field(default_factory=dict)
    """Settings that it runs with in place of the spec's."""
    translate: Callable[[Draws], Draws] | None = None
    """From its draws, those of the spec's parameters that it holds under other names or in another form."""


class Contest(NamedTuple):
    """One problem, and who is timed on it."""

    case: Case
    targets: Sequence[Target]
    peers: Sequence[Peer] = ()
    reference: str | None = None
    """The spec as `file.py:name`. Without it, the spec must be picklable."""


def bench(
    model: Spec | Model | str | os.PathLike[str],
    data: "Given | None" = None,
    settings: Settings | None = None,
    *,
    peers: Iterable[str | os.PathLike[str]] = (),
    rename: Mapping[str, str] | None = None,
    targets: Sequence[Target] | None = None,
    seeds: int = 3,
    cold: bool = True,
    time_limit: float | None = None,
    progress: bool = False,
) -> Benchmark:
    """Time a spec on each backend, with any peers beside it, and test the draws behind each timing.

    Args:
        model: A spec, or `file.py:name`.
        data: As for `infer`. The peers get the same.
        settings: For every program alike. Their backend and mode are used only by a peer that is itself a spec.
        peers: Programs of the same posterior, each as `model.stan` or `file.py:name`.
        rename: From a peer's name for a parameter to the spec's.
        targets: By default `exact` and every installed sampler, in both modes if there are discrete variables.
        seeds: The number of timed fits of each program.
        cold: Whether to time compiling, in an empty cache. The usual cache is then left as it is.
        time_limit: Seconds for one fit, after which that program is stopped.
        progress: Whether to say on stderr what is being timed.
    """
    method, inputs, rename = Method(seeds, cold, time_limit), Inputs(data), rename or {}
    reference = None if isinstance(model, Spec | Model) else os.fspath(model)
    spec = as_spec(model) if isinstance(model, Spec | Model) else load_spec(os.fspath(model))
    problem = Problem(spec, inputs.for_spec(spec))
    for name in (name for name in rename.values() if name not in parameter_shapes(problem)):
        raise InputError(f"cannot rename to {name!r}; the parameters are {', '.join(parameter_shapes(problem))}")

    def renamed(draws: Draws) -> Draws:
        return {ours: draws[theirs] for theirs, ours in rename.items() if theirs in draws}

    references = dict.fromkeys(os.fspath(each) for each in ([peers] if isinstance(peers, str | os.PathLike) else peers))
    loaded = [Peer(each, each, load_program(each, inputs).framework, inputs, translate=renamed) for each in references]
    if targets is None:
        targets = [EXACT, *select_targets()]
    if not problem.spec.discretes:  # the two modes are then one program
        targets = list(dict.fromkeys(Target(target.backend) for target in targets))
    contest = Contest(Case(f"the model {spec.name}", problem), targets, loaded, reference)
    return run_contest(contest, settings or Settings.load(), method, also=list(rename), progress=progress)


def run_contest(
    contest: Contest,
    settings: Settings,
    method: Method,
    *,
    also: Iterable[str] = (),
    level: float = LEVEL,
    keep_going: bool = False,
    progress: bool = False,
) -> Benchmark:
    """Time the programs one after another, and then judge them.

    Args:
        contest: The problem and the programs.
        settings: For every program alike, apart from a peer's own `tuning`.
        method: How they are timed.
        also: Names that the peers' `translate` needs, besides their parameters and the spec's variables and reports.
        level: The risk that any right program is said to disagree.
        keep_going: Whether bad input to one program gives it a row that says so, rather than an error.
        progress: Whether to say on stderr what is being timed.
    """
    problem, settings = contest.case.problem, settings.with_default_chains(4)
    if not problem.spec.parameters:
        raise UnsupportedError(f"{problem.spec.name} has no continuous parameter to sample, so use the exact backend")
    timer = _Timer(contest, settings, method, keep_going, note if progress else lambda _: None)
    for peer in contest.peers:  # they come first, since a fault in one should not wait for the rest
        timer.time_peer(peer, {*also, *problem.spec.latent, *problem.spec.reports, *parameter_shapes(problem)})
    for target in contest.targets:
        timer.time_target(target)
    if len(timer.left_out) == len(contest.targets) and not keep_going:
        raise UnsupportedError("; ".join(dict.fromkeys(timer.left_out.values())) or "there is no backend to time")

    timer.announce("Testing the draws")
    basis, verdicts = judge_all(
        contest.case._replace(problem=with_cutoffs(problem)),
        timer.ours,
        timer.peers,
        try_exact=EXACT not in contest.targets or str(EXACT) in timer.ours,
        witness=timer.witness,
        level=level,
        seed=settings.seed,
    )
    timings = [replace(each, judgement=verdicts.get(each.program, each.judgement)) for each in timer.timings]
    timings.sort(key=lambda each: each.is_peer)
    return Benchmark(contest.case.name, timings, settings, method.seeds, basis, timer.left_out)


class _Timer:
    """Keeps the timing of each program, and its draws."""

    def __init__(
        self, contest: Contest, settings: Settings, method: Method, keep_going: bool, announce: Callable[[str], None]
    ) -> None:
        self._contest, self._settings, self._method, self._keep_going = contest, settings, method, keep_going
        self._problem, self.announce = contest.case.problem, announce
        self._job = partial(measure_spec, contest.reference or _pickled(self._problem.written), self._problem.data)
        self.timings: list[Timing] = []
        self.left_out: dict[str, str] = {}
        self.ours: dict[str, Drawn] = {}
        self.peers: dict[str, Drawn] = {}

    def time_target(self, target: Target) -> None:
        timing = Timing(str(target), target.backend, is_peer=False)
        try:
            measured = self._measure(timing, self._job, target.configure(self._settings))
        except CrossbayesError as error:
            refuses = (UnsupportedError, FitError) if target == EXACT else UnsupportedError
            if isinstance(error, refuses) and not isinstance(error, ImproperError):
                self.left_out[str(target)] = str(error).partition("; choose ")[0]
            else:
                self._failed(timing, error)
        else:
            self._record(timing, measured, self.ours, None)

    def time_peer(self, peer: Peer, wanted: set[str]) -> None:
        timing = Timing(peer.name, peer.framework, is_peer=True)
        job = partial(measure_peer, peer.reference, peer.inputs, wanted)
        try:
            measured = self._measure(timing, job, replace(self._settings, **peer.tuning))
        except CrossbayesError as error:
            self._failed(timing, error)
        else:
            self._record(timing, measured, self.peers, peer.translate)

    def witness(self) -> dict[str, Drawn]:
        """The draws of a sampler that was not timed, if there is one that can fit the spec."""
        timed = {target.backend for target in self._contest.targets}
        for target in (Target(name) for name in SAMPLERS if name not in timed):
            self.announce(f"Fitting on {target}, to have draws to compare with")
            job = partial(self._job, target.configure(self._settings), self._method.seeds, None)
            try:
                return {str(target): _pooled(self._each_seed(in_own_process(job, {}), None))}
            except CrossbayesError as error:
                self.announce(f"It gave none: {error}")
        return {}

    def _measure(self, timing: Timing, job: Callable[..., Measured], settings: Settings) -> Measured:
        self.announce(f"Timing {timing.program}")
        whole = partial(job, settings, self._method.seeds, self._method.time_limit)
        if not self._method.cold:
            return in_own_process(whole, {})
        if timing.backend == "stan" and not cmdstan_is_built():
            self.announce("Setting up CmdStan, which is done once and is not timed")
            in_own_process(partial(job, replace(settings, chains=1, warmup=100, draws=20), 1, None), {})
        with empty_caches() as variables:
            return in_own_process(whole, variables)

    def _failed(self, timing: Timing, error: CrossbayesError) -> None:
        """As in `agree`, a program that gives no result disagrees. Of one that cannot run, nothing is known."""
        if isinstance(error, InputError | SpecError | ImproperError) and not self._keep_going:
            raise error
        if isinstance(error, TimeLimitError):
            reason = f"a fit took over {self._method.time_limit:g} s, and was stopped"
        else:
            reason = f"it failed: {error}"
        verdict = Judgement(verdict="disagree" if isinstance(error, FitError) else "inconclusive", reason=reason)
        self.timings.append(replace(timing, judgement=verdict))

    def _record(
        self, timing: Timing, measured: Measured, kept: dict[str, Drawn], translate: Callable[[Draws], Draws] | None
    ) -> None:
        seeds, runs, shapes = self._each_seed(measured, translate), measured.runs, parameter_shapes(self._problem)
        iterations = (self._settings.chains or 4) * (self._settings.warmup + self._settings.draws)
        timing = replace(
            timing,
            compile_seconds=measured.compile_seconds if self._method.cold else None,
            peak_mb=measured.peak_mb,
            seconds_by_seed=[run.seconds for run in runs],
            cpu_seconds=float(np.median([run.cpu_seconds for run in runs])),
            gradients=float(np.median([run.samples.steps.mean() * iterations for run in runs])),
            divergences=sum(int(run.samples.diverging.sum()) for run in runs),
            unshared=[name for name in shapes if name not in seeds[0].values],
        )
        if seeds[0].values:
            kept[timing.program] = _pooled(seeds)
            timing = replace(timing, ess_by_seed=[_least_ess(each.values) for each in seeds])
        else:
            reason = f"it has none of {', '.join(shapes)}, in the spec's shapes; rename its parameters to match"
            timing = replace(timing, judgement=Judgement(verdict="inconclusive", reason=reason))
        self.timings.append(timing)

    def _each_seed(self, measured: Measured, translate: Callable[[Draws], Draws] | None) -> list[Drawn]:
        """The draws of those of the spec's parameters that the program has, with any mixture's parts in order."""
        shapes, relabel, found = parameter_shapes(self._problem), self._contest.case.relabel, []
        for samples in (run.samples for run in measured.runs):
            given = {**samples.values, **(translate(samples.values) if translate else {})}
            values = {name: given[name] for name in shapes if name in given and given[name].shape[2:] == shapes[name]}
            is_whole = len(values) == len(shapes)
            found.append(Drawn({**values, **relabel(values)} if relabel and is_whole else values, samples.diverging))
        return found


def _pickled(spec: Spec) -> bytes:
    try:
        return pickle.dumps(spec)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(f"{spec.name} cannot be sent to another process ({error}); give it as file.py:name") from None


def _pooled(seeds: Sequence[Drawn]) -> Drawn:
    values = {name: np.concatenate([each.values[name] for each in seeds]) for name in seeds[0].values}
    return Drawn(values, np.concatenate([each.diverging for each in seeds]))


def _least_ess(values: Draws) -> float:
    """The bulk ESS. A member that is fixed, like a zero of a Cholesky factor, counts for its number of draws."""
    members = np.concatenate([draws.reshape(*draws.shape[:2], -1) for draws in values.values()], axis=2)
    return float(diagnostics.ess_bulk(np.moveaxis(members, 2, 0)).min())
