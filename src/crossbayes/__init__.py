"""Write a Bayesian model once, run it on several backends, and test that they agree."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crossbayes.errors import CrossbayesError, FitWarning
    from crossbayes.inference import emit, infer, log_density, native, solve
    from crossbayes.posterior import Posterior
    from crossbayes.problem import Problem
    from crossbayes.settings import Settings
    from crossbayes.simulation import simulate
    from crossbayes.spectra import Spectra
    from crossbayes.table import Table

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
    "simulate",
    "solve",
]
_MODULES = ("errors", "settings", "spectra", "table", "problem", "posterior", "inference", "simulation")


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without NumPy."""
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
