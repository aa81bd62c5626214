"""Timing the corpus, alone or beside posteriordb's own Stan programs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from crossbayes.agreement import Target, select_targets
from crossbayes.agreement.verdicts import LEVEL
from crossbayes.agreement.workload import EXACT
from crossbayes.benchmark import Benchmark, Benchmarks, Contest, Method, Peer, run_contest
from crossbayes.inference.settings import Metric, Settings
from crossbayes.models.corpus.catalogue import select, workload_of
from crossbayes.models.corpus.entry import Draws, Entry
from crossbayes.models.corpus.posteriordb import PosteriorDatabase
from crossbayes.programs import Inputs
from crossbayes.system.terminal import note


def bench_corpus(
    folder: str | Path,
    only: str | Iterable[str] | None = None,
    settings: Settings | None = None,
    *,
    published: Sequence[Metric] = (),
    targets: Sequence[Target] | None = None,
    seeds: int = 3,
    cold: bool = True,
    time_limit: float | None = None,
    progress: bool = False,
    on_result: Callable[[str, Benchmark], object] | None = None,
) -> Benchmarks:
    """Time every posterior of the corpus. All run with the same settings, and none with its entry's own tuning.

    Args:
        folder: A copy of posteriordb.
        only: The posteriors to time, as `select` takes them.
        published: The metrics on which to run each posterior's own Stan program as a peer. The copy must hold those.
        targets: By default `exact` and every installed sampler, with the discrete variables summed out by the compiler.
        on_result: Called with each posterior's name and benchmark, as it finishes.

    The rest are as for `crossbayes.benchmark.bench`.
    """
    database, entries, method = PosteriorDatabase(folder), select(only), Method(seeds, cold, time_limit)
    settings, finished = settings or Settings.load(), {}
    targets = [EXACT, *select_targets(discrete="marginalise")] if targets is None else targets
    for metric in published:
        replace(settings, metric=metric)  # which checks it
    programs = {entry.name: database.stan_program(entry.name) for entry in entries if published}
    for number, entry in enumerate(entries, 1):
        if progress:
            note(f"{entry.name} ({number} of {len(entries)})")
        case = workload_of(entry, database).cases[0]._replace(name=entry.name)
        peers = [_published(entry, database, programs[entry.name], metric) for metric in dict.fromkeys(published)]
        finished[entry.name] = run_contest(
            Contest(case, targets, peers), settings, method, level=LEVEL / len(entries), keep_going=True
        )
        if on_result:
            on_result(entry.name, finished[entry.name])
    return Benchmarks(finished)


def _published(entry: Entry, database: PosteriorDatabase, program: Path, metric: Metric) -> Peer:
    data = database.data(entry.name)

    def translate(draws: Draws) -> Draws:
        """The reference draws came from this program, so the same conversion serves where it lacks a parameter."""
        try:
            return {name: values for name, values in entry.parameters(draws, data).items() if name not in draws}
        except KeyError:  # this copy's program has other names, and is judged on those that it shares
            return {}

    return Peer(f"published {metric}", str(program), "stan", Inputs(data), {"metric": metric}, translate)
