"""`crossbayes sweep`: every trial of a design under every prior of a grid."""

import argparse
import sys
from typing import TYPE_CHECKING

from crossbayes.cli.options import add_output, add_scheduler, add_settings, protect_inputs, settings_from, write_table

if TYPE_CHECKING:
    from crossbayes.models.bags.sweep import Grid
    from crossbayes.reporting.table import Table

_MOST_ROWS, _FEW_ROWS = 40, 20
"""On a terminal, a sweep of more fits than the first is cut to about the second."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "design", nargs="?", metavar="DESIGN", help="columns condition,bag,type,count (default: the paper's)"
    )
    add_grid(parser)
    add_scheduler(parser)
    add_settings(parser)
    add_output(parser)


def add_grid(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("priors", "k ~ Binomial(max-types, lambda), and alpha ~ Gamma(shape, rate).")
    for flag, default in {"lambda": "0.05,0.1,0.15,0.2,0.25", "shape": "1,2,3,4,5", "rate": "1,2,3,4,5"}.items():
        group.add_argument(f"--{flag}", dest=f"{flag}s", type=_numbers, metavar="LIST", help=f"default: {default}")
    group.add_argument("--max-types", type=int, metavar="N", help="default: 100")


def grid_from(args: argparse.Namespace) -> "Grid":
    from crossbayes.models.bags.sweep import Grid

    given = {name: getattr(args, name) for name in ("lambdas", "shapes", "rates", "max_types")}
    return Grid(**{name: value for name, value in given.items() if value is not None})


def run(args: argparse.Namespace) -> int:
    from crossbayes.models.bags.sweep import sweep
    from crossbayes.system.terminal import note

    protect_inputs(args.out, args.design, args.config)
    options = {"out": args.out, "form": args.format, "scheduler": args.scheduler}
    grid = grid_from(args)
    table = sweep(args.design, grid, settings_from(args), progress=True, **options)
    if not (args.out or args.format) and len(table) > _MOST_ROWS and sys.stdout.isatty():
        _show_briefly(table, grid)
    elif not args.out:
        write_table(table, args)
    if flagged := sum(map(bool, table.columns.get("flag", ()))):
        note(f"{flagged:,} of {len(table):,} fits may not have converged: see the flag column, and try more --draws")
    if failed := [reason for reason in table["error"] if reason]:
        note(f"{len(failed):,} of {len(table):,} fits gave no result. The first: {failed[0]}")
    return 1 if failed else 0


def _show_briefly(table: "Table", grid: "Grid") -> None:
    """The trials under the middle prior of the grid. With only one trial, or too many, the first fits instead."""
    import numpy as np

    from crossbayes.reporting.table import Table

    middle = {name: sorted(values)[len(values) // 2] for name, values in grid.inputs.items()}
    (rows,) = np.all([table[name] == value for name, value in middle.items()], axis=0).nonzero()
    which = ", under the middle prior of the grid"
    if not 1 < len(rows) <= _MOST_ROWS:
        rows, which = np.arange(_FEW_ROWS), ""
    shown = {name: column[rows] for name, column in table.columns.items()}
    print(Table({name: column for name, column in shown.items() if name not in ("flag", "error") or any(column)}))
    print(
        f"\nThese are {len(rows)} of {len(table):,} fits{which}.\n"
        "For all of them, add --out fits.csv or --format table, or pipe the output."
    )


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers, such as 0.5,1,2") from None
