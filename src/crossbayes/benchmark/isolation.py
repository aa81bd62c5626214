"""Running a job in a process of its own, so that no program warms another or adds to its memory."""

import os
import pickle
import re
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar, cast

from crossbayes.errors import CrossbayesError, SetupError
from crossbayes.system.files import cache_root

Result = TypeVar("Result")


class TimeLimitError(CrossbayesError):
    """A job was stopped by `time_limit`."""


def in_own_process(job: Callable[[], Result], variables: Mapping[str, str]) -> Result:
    """Call a picklable `job`, with these variables added to the environment. What it prints is dropped.

    Unlike `multiprocessing`, this does not run the caller's main script again.
    """
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    with TemporaryDirectory(prefix="crossbayes-") as folder:
        asked, answered, printed = (Path(folder, name) for name in ("job", "result", "output"))
        asked.write_bytes(pickle.dumps(job))
        command = [sys.executable, "-P", "-c", f"import {__name__} as own; own.serve()", str(asked), str(answered)]
        with (
            printed.open("wb") as log,
            subprocess.Popen(
                command, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
            ) as process,
        ):
            try:
                status = process.wait()
            finally:  # a compiler or CmdStan that was left running would slow the next job
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        if status == -signal.SIGALRM:
            raise TimeLimitError("it was stopped at the time limit")
        if status or not answered.exists():
            last_line = printed.read_text(errors="replace").strip().rpartition("\n")[2]
            raise SetupError(f"its process ended with status {status}: {last_line[:300]}".removesuffix(": "))
        with answered.open("rb") as file:
            result = pickle.load(file)
    if isinstance(result, CrossbayesError):
        raise result
    return cast(Result, result)


def serve() -> None:
    """The other side of `in_own_process`."""
    asked, answered = map(Path, sys.argv[1:])
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        result = pickle.loads(asked.read_bytes())()
    except CrossbayesError as error:
        result = error
    with answered.open("wb") as file:
        pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)


def _end_with_parent() -> None:
    os.read(0, 1)  # the parent never writes, so this returns when it has died
    os.killpg(os.getpid(), signal.SIGKILL)


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """For a job of `in_own_process` alone: SIGALRM ends the whole process, even in a sampler's compiled code."""
    signal.setitimer(signal.ITIMER_REAL, seconds or 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@contextmanager
def empty_caches() -> Iterator[dict[str, str]]:
    """Environment variables under which nothing has been compiled, though CmdStan is installed and built."""
    with TemporaryDirectory(prefix="crossbayes-") as folder:
        stan = Path(folder, "stan")
        stan.mkdir()
        for kept in (*cache_root().glob("stan/conda"), *_marks_of_first_builds()):
            (stan / kept.name).symlink_to(kept)
        flags = [os.environ.get("PYTENSOR_FLAGS"), f"base_compiledir={Path(folder, 'pytensor')}"]
        yield {
            "CROSSBAYES_CACHE": folder,
            "PYTENSOR_FLAGS": ",".join(filter(None, flags)),
            "JAX_ENABLE_COMPILATION_CACHE": "false",
        }


def cmdstan_is_built() -> bool:
    """Whether a first build has made the objects that all Stan programs share."""
    return bool(_marks_of_first_builds())


def _marks_of_first_builds() -> list[Path]:
    return [path for path in cache_root().glob("stan/primed-*") if path.suffix != ".lock"]


def cpu_seconds() -> float:
    """Of this process, and of the children that it has waited for."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def peak_mb(process: int | str = "self") -> float:
    """On Linux `getrusage` would also count the memory of the parent that started the process."""
    status = Path(f"/proc/{process}/status")
    if status.exists():
        return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
