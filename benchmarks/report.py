"""The benchmarks' figures as text, JSON and a chart."""

import json
import platform
import re
from datetime import date
from importlib.metadata import version
from pathlib import Path

import psutil
from matplotlib.figure import Figure

from benchmarks.contenders import CORES
from crossbayes import Table
from crossbayes.backends.stan.toolchain import find_toolchain

_LIBRARIES = ("crossbayes", "numpy", "scipy", "jax", "numpyro", "cmdstanpy", "pymc", "pymc-extras", "nutpie", "numba")
_METHODS = {
    "marginalise": ("crossbayes, marginalise", "#0072b2"),
    "enumerate": ("crossbayes, enumerate", "#56b4e9"),
    "expert": ("by hand, expert", "#d55e00"),
    "plain": ("by hand, plain loop", "#999999"),
}


def publish(results, folder):
    """Write the files, and yield the lines to print."""
    folder.mkdir(exist_ok=True)
    (folder / "benchmark.json").write_text(json.dumps({"machine": _machine(), **results}, indent=1) + "\n")
    if results["sweep"]:
        _chart(results["sweep"]).savefig(folder / "benchmark.png", dpi=130)
    for name, rows in sorted(results.items(), key=lambda item: item[0] == "targets"):
        if rows:
            table = Table.from_rows({key: cell for key, cell in row.items() if key != "judgement"} for row in rows)
            yield f"\n{name}\n{table}"
    yield f"\nThe figures and their chart are in {folder}"


def _machine():
    cpus = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else []
    cmdstan = re.search(r"CMDSTAN_VERSION := (\S+)", (find_toolchain().cmdstan / "makefile").read_text())[1]
    return {
        "date": str(date.today()),
        "processor": names[0] if names else platform.processor(),
        "cores": CORES,
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {"python": platform.python_version(), "cmdstan": cmdstan} | {n: version(n) for n in _LIBRARIES},
    }


def _chart(rows):
    figure = Figure(figsize=(7.5, 1.2 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows):
        label, colour = _METHODS[row["contender"].split("-")[1]]
        seconds = row["seconds_for_1750"]
        axes.plot(seconds, place, "o", color=colour, markersize=8, label=label)
        text = f"{seconds:,.0f}" if seconds >= 100 else f"{seconds:.3g}"
        axes.annotate(text + " s" + "*" * row["scaled_up"], (seconds, place), (8, -3), textcoords="offset points")
    axes.set_yticks(range(len(rows)), [row["contender"].replace("-", ", ") for row in rows])
    axes.set(xscale="log", xlabel="Seconds for the paper's 1,750 fits, once compiled (* scaled up from a subset)")
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.grid(axis="y", alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    handles = dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
    axes.legend(handles.values(), handles.keys(), loc="lower left", frameon=False)
    return figure
