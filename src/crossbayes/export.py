"""A posterior as a summary table or a DataFrame."""

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from crossbayes.posterior import Posterior
from crossbayes.sampled import Sampled
from crossbayes.table import Table

if TYPE_CHECKING:
    import pandas as pd


def element_names(posterior: Posterior, name: str) -> list[str]:
    """Such as `x[0]`, `x[1]`, in the order of the flattened array."""
    axes = posterior.expression(name).axes
    members = product(*map(posterior.problem.labels_of, axes))
    return [f"{name}[{','.join(map(str, member))}]" if axes else name for member in members]


def summary(posterior: Posterior) -> Table:
    tables, has_chains = [], isinstance(posterior, Sampled)
    for name in posterior.names:
        low, median, high = posterior.quantile(name, [0.025, 0.5, 0.975])
        columns = {"mean": posterior.mean(name), "sd": posterior.sd(name), "low": low, "median": median, "high": high}
        columns["mcse"] = posterior.mcse(name)
        if isinstance(posterior, Sampled):
            columns |= {"ess": posterior.ess(name), "rhat": posterior.rhat(name), "ess_tail": posterior.ess_tail(name)}
            columns["divergences"] = np.full(np.shape(median), posterior.diverging.sum())
        flat = {key: np.ravel(column) for key, column in columns.items()}
        tables.append(Table({"quantity": element_names(posterior, name), **flat}))
    table = Table.concatenate(tables)
    if not (has_chains or table["mcse"].any()):
        del table.columns["mcse"]
    return table


def to_dataframe(posterior: Posterior) -> "pd.DataFrame":
    import pandas as pd

    draws = {name: posterior.draws(name) for name in posterior.names}
    grid = posterior.problem.grid
    chains, length = next(iter(draws.values())).shape[len(grid) : len(grid) + 2]
    index = pd.MultiIndex.from_product([*grid.values(), range(chains), range(length)], names=[*grid, "chain", "draw"])
    frames = [
        pd.DataFrame(value.reshape(len(index), -1), index, element_names(posterior, name))
        for name, value in draws.items()
    ]
    return pd.concat(frames, axis=1).reset_index()
