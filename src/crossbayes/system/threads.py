"""Running work on several cores. Threads will do, since every backend samples outside Python's lock."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_limits: list[Any] = []
_limiting = threading.Lock()


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], jobs: int) -> Iterator[Result]:
    """Like `map`, with only a few items in hand at once."""
    if jobs == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(jobs)
    try:
        yield from in_order((pool.submit(function, item) for item in items), ahead=4 * jobs)
    finally:
        pool.shutdown(cancel_futures=True)


def in_order(futures: Iterator[Future[Result]], *, ahead: int) -> Iterator[Result]:
    """The results of futures that start as they are drawn, keeping `ahead` of them under way."""
    pending = deque(islice(futures, ahead))
    while pending:
        pending.extend(islice(futures, 1))
        yield pending.popleft().result()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices are small. BLAS's own threads would compete with the chains, and round by the number of cores.

    The limit holds for the whole process, so it stays until the last thread that asked for it has finished.
    """
    with _limiting:
        _limits.append(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limiting:
            _limits.pop().restore_original_limits()  # only the first of them saw more than one thread


@cache
def _controller() -> Any:
    return ThreadpoolController()
