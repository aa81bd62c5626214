"""The options that subcommands share."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from crossbayes.errors import InputError
from crossbayes.inference.settings import KEYS, Settings, parse_start

if TYPE_CHECKING:
    from crossbayes.reporting.table import Table


def add_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings", "Flags win over CROSSBAYES_* variables, and those over the file.")
    group.add_argument("--config", metavar="FILE", help="a settings file (default: crossbayes.toml, if there is one)")
    group.add_argument("--backend", help="exact, numpyro, stan or pymc (default: exact; for fit --model, what suits)")
    group.add_argument("--discrete", metavar="MODE", help="marginalise (default) or enumerate")
    for name, summary in {
        "chains": "chains a fit (default: 1 in a sweep, otherwise 4)",
        "warmup": "warm-up iterations a chain (default: 1000)",
        "draws": "kept draws a chain (default: 1000)",
        "seed": "the seed (default: 0)",
        "jobs": "cores to use (default: all)",
        "max-tree-depth": "a draw takes fewer than 2^N steps (default: 10)",
    }.items():
        group.add_argument(f"--{name}", type=int, metavar="N", help=summary)
    group.add_argument("--target-accept", type=float, metavar="P", help="nearer 1 takes smaller steps (default: 0.8)")
    group.add_argument("--metric", help="diagonal or dense (default: what suits)")
    group.add_argument("--without", metavar="PASSES", help="optimising passes to leave out, with commas, or all")
    group.add_argument(
        "--start", action="append", metavar="NAME=VALUE", help="where chains start, as mu=0.5 or theta=[1,2]"
    )


def settings_from(args: argparse.Namespace) -> Settings:
    start = args.start and parse_start(",".join(args.start), "--start")
    return Settings.load(args.config, **{key: getattr(args, key) for key in KEYS} | {"start": start})


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster that has this scheduler")


def add_output(parser: argparse.ArgumentParser, *, takes_netcdf: bool = False) -> None:
    group = parser.add_argument_group("output")
    group.add_argument("--format", choices=["table", "csv", "json"], help="default: table, or as the suffix of --out")
    checked = output_path if takes_netcdf else _table_path
    group.add_argument("--out", type=checked, metavar="FILE", help="write here instead of stdout")


def output_path(text: str) -> Path:
    """Refuse a path that cannot be written now, rather than after the work."""
    path = Path(text)
    if path.is_dir():
        raise argparse.ArgumentTypeError(f"{path} is a folder")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    return path


def _table_path(text: str) -> Path:
    if Path(text).suffix.lower() == ".nc":
        raise argparse.ArgumentTypeError("only fit --model writes netCDF; write a .csv, .json or .xlsx")
    return output_path(text)


def protect_inputs(output: Path | None, *inputs: str | Path | None) -> None:
    """Refuse to write a result over a file that it was computed from."""
    for source in inputs:
        if output and source and output.exists() and Path(source).exists() and output.samefile(source):
            raise InputError(f"{output} is also an input; write the result to another file")


def write_table(table: "Table", args: argparse.Namespace) -> None:
    if args.out:
        table.save(args.out, args.format)
    else:
        table.write(sys.stdout, args.format or "table")
