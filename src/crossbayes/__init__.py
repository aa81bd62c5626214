"""Write a Bayesian model once, run it on several backends, and test that they agree."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crossbayes.errors import CrossbayesError, FitWarning
    from crossbayes.fitting import emit, infer, log_density, native, prior_predictive, solve
    from crossbayes.inference.problem import Problem
    from crossbayes.inference.settings import Settings
    from crossbayes.inference.simulation import simulate
    from crossbayes.inference.tables import read_data
    from crossbayes.partitions.spectra import Spectra
    from crossbayes.reporting.table import Table
    from crossbayes.results.posterior import Posterior

__all__ = [
    "CrossbayesError",
    "FitWarning",
    "Posterior",
    "Problem",
    "Settings",
    "Spectra",
    "Table",
    "emit",
    "infer",
    "log_density",
    "native",
    "prior_predictive",
    "read_data",
    "simulate",
    "solve",
]
_MODULES = (
    *("errors", "inference.settings", "partitions.spectra", "reporting.table", "inference.problem"),
    *("results.posterior", "fitting", "inference.simulation", "inference.tables"),
)


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without NumPy."""
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
