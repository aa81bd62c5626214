"""The peak memory of a large fit, from its CSV to its summary and export, with the default number of draws.

    python -m benchmarks.large_fits parameters    # 10,000 parameters
    python -m benchmarks.large_fits rows          # a million rows

Further arguments go to `crossbayes fit`. Memory does not depend on the depth of the trees, so they are cut short.
"""

import resource
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from crossbayes.cli import main

SIZES = {"parameters": (10_000, 20_000), "rows": (100, 1_000_000)}
"""The groups and the rows."""
MODEL = """
from crossbayes.language import *
m = Model("large")
slope, noise = m.sample("slope", Normal(loc=0, scale=1)), m.sample("noise", HalfNormal(scale=1))
spread = m.sample("spread", HalfNormal(scale=1))
with m.plate("group") as group:
    level = m.sample("level", Normal(loc=0, scale=spread))
with m.plate("row"):
    m.observe("y", Normal(loc=level[m.data("g", indexes=group)] + slope * m.data("x"), scale=noise))
"""

if __name__ == "__main__":
    (groups, rows), rng = SIZES[sys.argv[1]], np.random.default_rng(0)
    group, x = np.arange(rows) % groups, rng.normal(size=rows)
    y = rng.normal(size=groups)[group] + rng.normal(x / 2)
    with TemporaryDirectory() as name:
        model, data, out = (Path(name, file) for file in ("model.py", "rows.csv", "fit.nc"))
        model.write_text(MODEL)
        pd.DataFrame({"group": [f"G{each}" for each in group], "x": x, "y": y}).to_csv(data, index=False)
        files = ["--model", str(model), "--data", str(data), "--out", str(out)]
        status = main(["fit", *files, "--backend", "numpyro", "--max-tree-depth", "3", *sys.argv[2:]])
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(f"peak: {peak * 1024 / 1e9:.2f} GB", file=sys.stderr)  # Linux counts in KiB
    sys.exit(status)
