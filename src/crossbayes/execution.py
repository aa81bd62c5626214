"""Running independent tasks on this machine's cores, or on a Dask cluster."""

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import TypeVar

from crossbayes.errors import SetupError
from crossbayes.parallel import in_order, in_threads, one_blas_thread
from crossbayes.progress import note
from crossbayes.settings import Settings

Task = TypeVar("Task")
Result = TypeVar("Result")


def run_tasks(
    function: Callable[[Task], Result], tasks: Iterable[Task], settings: Settings, scheduler: str | None = None
) -> Generator[Result, None, None]:
    """Like `map`. Each task should use one core. With the address of a Dask scheduler, all must be picklable."""
    if scheduler:
        yield from _on_cluster(partial(_on_one_core, function), tasks, scheduler)
        return
    with one_blas_thread():
        yield from in_threads(function, tasks, settings.jobs)


def _on_one_core(function: Callable[[Task], Result], task: Task) -> Result:
    with one_blas_thread():
        return function(task)


def _on_cluster(function: Callable[[Task], Result], tasks: Iterable[Task], address: str) -> Iterator[Result]:
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        from crossbayes.backend import missing_extra

        raise missing_extra("dask", "a scheduler", error) from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            note(f"Waiting for a worker to join {address}")
            client.wait_for_workers(1)
        # The scheduler hands the tasks of a worker that dies to another.
        submitted = (client.submit(function, task, pure=False) for task in tasks)
        yield from in_order(submitted, ahead=max(64, 4 * sum(client.nthreads().values())))
