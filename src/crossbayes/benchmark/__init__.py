"""Which backend is fastest on a model, and how it stands against programs written by hand.

`bench` times each program in a process of its own, and counts a timing only if its draws pass the agreement test.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crossbayes.benchmark.result import Benchmark
    from crossbayes.benchmark.several import Benchmarks, summarise
    from crossbayes.benchmark.suite import Contest, Method, Peer, bench, run_contest
    from crossbayes.benchmark.timing import Timing

__all__ = ["Benchmark", "Benchmarks", "Contest", "Method", "Peer", "Timing", "bench", "run_contest", "summarise"]


def __getattr__(name: str) -> Any:
    """Import on first use. In a timed process, the agreement tests would add 50 MB to the peak."""
    for module in ("suite", "several") if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
