"""The list of the posteriors, and each as a problem and as a workload for the harness."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from crossbayes.agreement import Case, Report, Reports, Target, Workload, agree_on_each, select_targets
from crossbayes.errors import InputError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.models.corpus import capture, glm, markov, mixture, multilevel, regression, series
from crossbayes.models.corpus.entry import Entry
from crossbayes.models.corpus.posteriordb import PosteriorDatabase

FAMILIES = {
    "regression": regression.ENTRIES,
    "glm": glm.ENTRIES,
    "multilevel": multilevel.ENTRIES,
    "capture": capture.ENTRIES,
    "mixture": mixture.ENTRIES,
    "markov": markov.ENTRIES,
    "series": series.ENTRIES,
}
ENTRIES = {entry.name: entry for family in FAMILIES.values() for entry in family}


def agree_on_corpus(
    folder: str | Path,
    only: str | Iterable[str] | None = None,
    settings: Settings | None = None,
    *,
    targets: Sequence[Target] | None = None,
    simulations: int | None = None,
    scheduler: str | None = None,
    on_report: Callable[[str, Report], object] | None = None,
) -> Reports:
    """Check every posterior of the corpus, against its reference draws where it has them.

    Args:
        folder: A copy of posteriordb.
        only: The posteriors to check, as `select` takes them.
        targets: By default, every installed sampler, with the discrete variables summed out by the compiler.

    The rest are as for `crossbayes.agreement.agree_on_each`.
    """
    database = PosteriorDatabase(folder)
    return agree_on_each(
        {entry.name: workload_of(entry, database) for entry in select(only)},
        settings,
        targets=select_targets(discrete="marginalise") if targets is None else targets,
        simulations=simulations,
        scheduler=scheduler,
        on_report=on_report,
    )


def select(names: str | Iterable[str] | None = None) -> list[Entry]:
    """The entries that are named, or all. A name is that of a posterior, of its model or data set, or of a family."""
    if names is None:
        return list(ENTRIES.values())
    known: dict[str, list[Entry]] = {}
    for family, entries in FAMILIES.items():
        for entry in entries:
            for name in (entry.name, *entry.name.split("-"), family):
                known.setdefault(name, []).append(entry)
    chosen: dict[str, Entry] = {}
    for name in [names] if isinstance(names, str) else names:
        if name not in known:
            hint = "".join(f"did you mean {near}? " for near in get_close_matches(name, known, 1))
            raise InputError(f"the corpus has no posterior {name!r}; {hint}Its families are {', '.join(FAMILIES)}")
        chosen |= {entry.name: entry for entry in known[name]}
    return list(chosen.values())


def problem_of(entry: Entry, database: PosteriorDatabase) -> Problem:
    data = database.data(entry.name)
    with _naming_what_is_missing(entry):
        inputs = {**data, **entry.inputs(data)}
    return Problem(entry.model(), inputs)


def workload_of(entry: Entry, database: PosteriorDatabase) -> Workload:
    problem, published = problem_of(entry, database), database.reference_draws(entry.name)
    if published:
        with _naming_what_is_missing(entry):
            published = {**published, **entry.parameters(published, database.data(entry.name))}
    return replace(
        Workload.of(problem, entry.name),
        cases=[Case("", problem, published, entry.relabel)],
        tuning=entry.tuning,
        length=entry.length,
    )


@contextmanager
def _naming_what_is_missing(entry: Entry) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f"{entry.name} needs {error}, which this copy of posteriordb lacks") from None
