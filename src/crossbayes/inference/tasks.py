"""Running independent tasks on this machine's cores, or on a Dask cluster."""

import hashlib
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, requires, version
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from crossbayes.errors import SetupError
from crossbayes.inference.settings import Settings
from crossbayes.system.installation import missing_extra
from crossbayes.system.terminal import note
from crossbayes.system.threads import in_order, in_threads, one_blas_thread

Task = TypeVar("Task")
Result = TypeVar("Result")


def run_tasks(
    function: Callable[[Task], Result], tasks: Iterable[Task], settings: Settings, scheduler: str | None = None
) -> Generator[Result, None, None]:
    """Like `map`. Each task should use one core. With the address of a Dask scheduler, all must be picklable."""
    if scheduler:
        yield from _on_cluster(partial(_on_one_core, function), tasks, scheduler, settings.backend)
        return
    with one_blas_thread():
        yield from in_threads(function, tasks, settings.jobs)


def _on_one_core(function: Callable[[Task], Result], task: Task) -> Result:
    with one_blas_thread():
        return function(task)


@cache
def installation(backend: str) -> dict[str, str]:
    """The versions that a worker must share with us. Copies from git have one number, so the source counts too."""
    folders = (Path(str(files(f"crossbayes{part}"))) for part in ("", ".models", ".backends"))
    sources = {path.read_text(encoding="utf-8") for folder in folders for path in folder.rglob("*.py")}
    digest = hashlib.sha256("".join(sorted(sources)).encode()).hexdigest()[:8]
    versions = {"crossbayes": f"{version('crossbayes')} (source {digest})"}
    for requirement in requires("crossbayes") or ():
        if name := re.match(rf'([\w-]+).*extra == "{re.escape(backend)}"', requirement):
            with suppress(PackageNotFoundError):
                versions[name[1]] = version(name[1])
    return versions


def _on_cluster(
    function: Callable[[Task], Result], tasks: Iterable[Task], address: str, backend: str
) -> Iterator[Result]:
    try:
        import cloudpickle
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ModuleNotFoundError as error:
        raise missing_extra("dask", "a scheduler", error) from error
    ours = installation(backend)

    def run_if_alike(job: bytes) -> tuple[dict[str, str], Any]:
        """Being nested, it travels as code. So the scheduler needs no crossbayes, and any worker can answer."""
        from importlib import import_module

        try:
            theirs = import_module("crossbayes.inference.tasks").installation(backend)
        except (ImportError, AttributeError):
            theirs = {}
        return theirs, cloudpickle.loads(job)() if ours.items() <= theirs.items() else None

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except Exception as error:
        raise SetupError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            if not client.nthreads():
                note(f"Waiting for a worker to join {address}")
                client.wait_for_workers(1)
            # The scheduler hands the tasks of a worker that dies to another.
            jobs = (cloudpickle.dumps(partial(function, task)) for task in tasks)
            submitted = (client.submit(run_if_alike, job, pure=False) for job in jobs)
            for theirs, result in in_order(submitted, ahead=max(64, 4 * sum(client.nthreads().values()))):
                for name in (name for name in ours if theirs.get(name) != ours[name]):
                    found = theirs.get(name, "an older one, or none")
                    raise SetupError(f"the workers of {address} need {name} {ours[name]}, and one has {found}")
                yield result
        except KilledWorker as error:
            raise SetupError(f"one task ended several workers of {address} in turn; do they lack memory?") from error
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise SetupError(f"lost the Dask scheduler at {address}; with --out, a sweep will resume") from error
