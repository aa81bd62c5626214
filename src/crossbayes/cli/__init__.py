"""The `crossbayes` command. Each subcommand is a module with `configure(parser)` and `run(args) -> status`.

Subcommands import NumPy and the rest inside `run`, so that `--help` answers at once.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

from crossbayes.errors import CrossbayesError, InputError
from crossbayes.system.terminal import note

COMMANDS = {
    "sweep": "fit every trial of a design under every prior of a grid",
    "fit": "estimate the unseen types in a table of counts, or fit your own spec",
    "agree": "test whether the backends agree, or judge draws made elsewhere",
    "compare": "test whether two or more programs are the same model",
    "bench": "time a model on each backend, and name the fastest",
    "emit": "write a standalone program and its data",
    "study": "run the hidden-types study, on the paper's data or your own",
    "counterfactual": "predict what changes when a concept loses a feature",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


class _ClosedOutput(io.TextIOBase):
    def write(self, text: str) -> NoReturn:
        raise InputError("stdout is closed; write the result to a file with --out")


def main(argv: Sequence[str] | None = None) -> int:
    _fill_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):  # labels may be in any script
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        args = _parse(list(sys.argv[1:] if argv is None else argv))
        status: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        _flush_or_discard()
        return 0
    except (CrossbayesError, OSError) as error:
        _flush_or_discard()
        note(f"crossbayes: error: {error}")
        return error.exit_status if isinstance(error, CrossbayesError) else 2
    except MemoryError as error:
        note(f"crossbayes: error: out of memory. {error}")
        return 2
    except KeyboardInterrupt:
        note("crossbayes: interrupted")
        return 130
    return status


def _fill_closed_streams() -> None:
    """Otherwise the next file to be opened would take a stream's number, and what is written there."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            nothing = os.open(os.devnull, os.O_RDWR)
            setattr(sys, name, _ClosedOutput() if name == "stdout" else os.fdopen(nothing, "r+"))


def _flush_or_discard() -> None:
    """Python would try again as it exits, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="crossbayes", description="One Bayesian model, four backends, and a test that they agree.")
    parser.add_argument("--version", action="version", version=f"crossbayes {version('crossbayes')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        if argv[:1] == [name]:
            command = import_module(f"{__name__}.{name}")
            command.configure(subparser)
            subparser.set_defaults(run=command.run)
    return parser.parse_args(argv)
