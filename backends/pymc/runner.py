"""One chain of nutpie, read from its raw trace. Building ArviZ's would take longer than a small model samples."""

import inspect
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import nutpie
import pyarrow

from crossbayes.errors import FitError, UnsupportedError
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.sampler import Chain

using_pytensor = threading.RLock()
"""Its flags and its compiled functions serve one thread at a time. Sampling needs neither."""
_STATISTICS = {"lp": "logp", "energy": "energy", "step_size": "step_size", "acceptance_rate": "mean_tree_accept"}


def require_warmup(settings: Settings) -> None:
    if not settings.warmup:
        raise UnsupportedError("nutpie cannot sample without a warm-up; raise warmup, or use numpyro or stan")


def run_nuts(compiled: Any, seed: int, settings: Settings, shapes: Mapping[str, tuple[int, ...]]) -> Chain:
    """Sample a model that nutpie compiled, and keep the variables that `shapes` names."""
    try:
        trace = nutpie.sample(
            compiled,
            chains=1,
            tune=settings.warmup,
            draws=settings.draws,
            seed=seed,
            progress_bar=False,
            return_raw_trace=True,
            target_accept=settings.target_accept,
            maxdepth=settings.max_tree_depth,
            **(_dense_metric() if settings.metric == "dense" else {}),
        )
    except RuntimeError as error:
        raise FitError(f"nutpie failed: {str(error).splitlines()[0]}") from error
    (table,), (statistics,) = trace.get_arrow_trace()
    if table.num_rows < settings.warmup + settings.draws:  # nutpie swallows Ctrl-C, and returns what it has
        raise KeyboardInterrupt
    values = {}
    for name, shape in shapes.items():
        column = pyarrow.array(table[name])[-settings.draws :]
        values[name] = np.array(column.flatten() if shape else column).reshape(settings.draws, *shape)

    def kept(name: str) -> Array:
        return np.asarray(pyarrow.array(statistics[name])[-settings.draws :])

    return Chain(values, kept("diverging"), kept("n_steps"), {name: kept(own) for name, own in _STATISTICS.items()})


def _dense_metric() -> dict[str, Any]:
    """nutpie corrects a diagonal metric along each eigenvector that is past a cutoff. At 1, that is all of them."""
    is_recent = "adaptation" in inspect.signature(nutpie.sample).parameters
    low_rank: dict[str, Any] = {"adaptation": "low_rank"} if is_recent else {"low_rank_modified_mass_matrix": True}
    return low_rank | {"mass_matrix_eigval_cutoff": 1 + 1e-6}
