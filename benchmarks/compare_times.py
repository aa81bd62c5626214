"""The CPU time of `compare` on some pairs, in three parts: importing, compiling, and comparing once compiled.

    python -m benchmarks.compare_times               # the regression of examples/regression_ports
    python -m benchmarks.compare_times POSTERIORDB   # also two large specs of the corpus, against their Stan programs

Each pair has a process of its own. It is compared twice, with different seeds, and compiling is what the first time
takes beyond the second. That includes loading, and Stan's C++ unless the cache has it.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples" / "regression_ports"
PORTS = {"stan": "model.stan", "numpyro": "in_numpyro.py:model", "pymc": "in_pymc.py:build", "spec": "spec.py:model"}
PAIRS = [("stan", "spec"), ("stan", "numpyro"), ("stan", "pymc"), ("numpyro", "pymc")]
POSTERIORS = ["election88-election88_full", "radon_all-radon_hierarchical_intercept_noncentered"]


def cpu_seconds():
    """Of this process and its children."""
    return sum(os.times()[:4])


def ports(*frameworks):
    from crossbayes.programs import load_program

    return [load_program(f"{EXAMPLE}/{PORTS[name]}", EXAMPLE / "data.json") for name in frameworks]


def published(name, folder):
    from crossbayes.models.corpus.catalogue import ENTRIES, problem_of
    from crossbayes.models.corpus.posteriordb import PosteriorDatabase
    from crossbayes.programs import load_program

    database = PosteriorDatabase(folder)
    stan = load_program(database.stan_program(name), database.data(name))
    return [stan, load_program(problem_of(ENTRIES[name], database))]


def measure(frameworks, load, arguments):
    from crossbayes import Settings
    from crossbayes.comparison import compare

    for name in set(frameworks) - {"spec"}:
        import_module(f"crossbayes.backends.{name}.foreign")
    imported = cpu_seconds()
    programs = load(*arguments)
    compare(*programs, settings=Settings(seed=0))
    compiled = cpu_seconds()
    found = compare(*programs, settings=Settings(seed=1))
    again = cpu_seconds() - compiled
    return f"{imported:8.1f} {max(compiled - imported - again, 0):8.1f} {again:8.1f}  {found.verdict}"


if __name__ == "__main__":
    cases = {" and ".join(pair): (pair, ports, pair) for pair in PAIRS}
    for name in POSTERIORS * (len(sys.argv) > 1):
        cases[f"stan and spec, {name.partition('-')[0]}"] = ["stan"], published, (name, sys.argv[1])
    print(f"{'CPU seconds':28}  import  compile  compare  verdict")
    for name, case in cases.items():
        with ProcessPoolExecutor(1) as process:
            print(f"{name:28}{process.submit(measure, *case).result()}", flush=True)
