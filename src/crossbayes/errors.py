"""The errors that crossbayes raises on purpose. Each message is one line that says what to change."""


class CrossbayesError(Exception):
    """The base of them all. The command line prints the message and exits with `exit_status`."""

    exit_status = 2


class InputError(CrossbayesError, ValueError):
    """A file, value or setting cannot be used."""


class SpecError(CrossbayesError, ValueError):
    """A spec is faulty."""


class UnsupportedError(CrossbayesError):
    """A pass or a backend cannot handle a valid spec."""


class SetupError(CrossbayesError):
    """Something that a backend needs is missing from this machine."""


class FitError(CrossbayesError):
    """A fit gave no result."""

    exit_status = 1


class ImproperError(FitError):
    """There is no posterior to find, on any backend."""


class FitWarning(UserWarning):
    """A fit gave a result that should not be relied on. `Posterior.warnings` holds the same sentences."""
