"""Which backend is fastest on a model, and how it stands against programs written by hand.

`bench` times each program in a process of its own, and counts a timing only if its draws pass the agreement test.
"""

from crossbayes.benchmark.result import Benchmark
from crossbayes.benchmark.several import Benchmarks, summarise
from crossbayes.benchmark.suite import Contest, Method, Peer, bench, run_contest
from crossbayes.benchmark.timing import Timing

__all__ = ["Benchmark", "Benchmarks", "Contest", "Method", "Peer", "Timing", "bench", "run_contest", "summarise"]
