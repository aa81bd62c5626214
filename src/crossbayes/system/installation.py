"""Saying in one line what is missing from this machine, or broken on it."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distribution

from crossbayes.errors import CrossbayesError, SetupError


@contextmanager
def explaining(failure: str) -> Iterator[None]:
    """Turn whatever a framework raises into one line: the `failure`, and then its cause."""
    try:
        yield
    except CrossbayesError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(f"{failure}: {type(error).__name__}: {cause}") from error


def missing_extra(extra: str, user: str, error: ModuleNotFoundError) -> SetupError:
    """The project is not on PyPI, so the command names wherever this copy was installed from."""
    origin = json.loads(distribution("crossbayes").read_text("direct_url.json") or "{}")
    url = f"git+{origin['url']}" if "vcs_info" in origin else origin.get("url")
    requirement = f"crossbayes[{extra}] @ {url}" if url else f"crossbayes[{extra}]"
    editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
    command = shlex.join([sys.executable, "-m", "pip", "install", *editable, requirement])
    return SetupError(f"{user} needs {error.name}; install it with: {command}")
