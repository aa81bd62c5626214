"""`crossbayes study`: the hidden-types paper end to end, or its analysis of your own guesses."""

import argparse
from typing import TYPE_CHECKING, Any

from crossbayes.cli.options import add_output, add_settings, output_path, protect_inputs, settings_from, write_table
from crossbayes.cli.sweep import add_grid, grid_from
from crossbayes.errors import InputError
from crossbayes.system.files import replacing
from crossbayes.system.terminal import note

if TYPE_CHECKING:
    from crossbayes.models.bags.study import Study

TABLES = (
    "claims",
    "findings",
    "guesses",
    "exclusions",
    "cells",
    "last-bag",
    "mixed",
    "readings",
    "best",
    "grid",
    "trials",
    "sampler",
)
_NEEDS = {
    "effect": ("simulate",),
    "sheet": ("guesses",),
    "design_sheet": ("design",),
    **dict.fromkeys(("design", "population", "drop"), ("guesses", "simulate")),
}


def configure(parser: argparse.ArgumentParser) -> None:
    data = parser.add_argument_group("your own experiment", "With none of these, the paper's design and responses.")
    source = data.add_mutually_exclusive_group()
    source.add_argument("--guesses", metavar="FILE", help="columns participant,condition,bag,guess; or a column a bag")
    source.add_argument("--simulate", type=int, metavar="N", help="analyse N simulated participants a condition")
    data.add_argument("--design", metavar="FILE", help="columns condition,bag,type,count (default: the paper's)")
    data.add_argument("--sheet", metavar="NAME", help="the worksheet of guesses, where the workbook has several")
    data.add_argument("--design-sheet", metavar="NAME", help="likewise for the design")
    data.add_argument("--effect", type=float, help="the simulated log ratio to the first condition (default: 0.7)")
    data.add_argument("--population", type=int, metavar="N", help="the tokens in a whole bag (default: 100)")
    data.add_argument(
        "--drop", choices=["guess", "participant"], help="what an impossible or omitted guess costs (default: guess)"
    )
    add_grid(parser)
    add_settings(parser)
    what = parser.add_argument_group("what to give")
    what.add_argument("--whole-grid", action="store_true", help="run the grid on the sampler too, not on exact")
    what.add_argument("--table", choices=TABLES, metavar="NAME", help=f"one table only: {', '.join(TABLES)}")
    what.add_argument("--report", type=output_path, metavar="FILE", help="also write the report, with its figures")
    add_output(parser)


def run(args: argparse.Namespace) -> int:
    _check(args)
    result = _study(args)
    _write(result, args)
    if args.report:
        result.save_html(args.report)
        note(f"Wrote {args.report}")
    for warning in result.warnings:
        note(f"warning: {warning}")
    return result.exit_status


def _check(args: argparse.Namespace) -> None:
    for option, others in _NEEDS.items():
        if getattr(args, option) is not None and all(getattr(args, other) is None for other in others):
            raise InputError(f"--{option.replace('_', '-')} goes with {' or '.join(f'--{other}' for other in others)}")
    for output in (args.out, args.report):
        protect_inputs(output, args.guesses, args.design, args.config)
    if args.out and args.report and args.out.resolve() == args.report.resolve():
        raise InputError("--out and --report name the same file")
    if _out_is_page(args) and (args.table or args.format):
        raise InputError(f"{args.out} would hold the whole report; to get a table too, write the report with --report")


def _study(args: argparse.Namespace) -> "Study":
    from crossbayes.models.bags.design import read_design
    from crossbayes.models.bags.study import read_guesses, simulate_guesses, study

    def given(*names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(args, name)) is not None}

    settings, guesses = settings_from(args), None
    try:
        design = None if args.design is None else read_design(args.design, sheet=args.design_sheet)
    except InputError as error:
        raise InputError(str(error).replace("--sheet", "--design-sheet")) from None
    if args.simulate is not None:
        guesses = simulate_guesses(args.simulate, design, seed=settings.seed, **given("effect"))
    elif args.guesses is not None:
        guesses = read_guesses(args.guesses, design, sheet=args.sheet)
    options = given("population", "drop", "whole_grid")
    result = study(guesses, grid=grid_from(args), settings=settings, progress=True, **options)
    if result.screened:
        for text in result.screened.raw.notes:
            note(f"note: {text}")
        note(f"Found {result.screened.raw.describe()}")
        if excluded := len(result.screened.exclusions):
            note(f"note: kept {result.screened.kept.describe()}; exclusions: {excluded:,}, in --table exclusions")
    return result


def _write(result: "Study", args: argparse.Namespace) -> None:
    from crossbayes.reporting.table import format_for

    if _out_is_page(args):
        result.save_html(args.out)
    elif args.table:
        write_table(result.table(args.table), args)
    elif (args.format or (format_for(args.out) if args.out else "table")) != "table":
        name = "cells" if result.screened else "readings"
        note(f"This is the table {name}; --table chooses among {', '.join(result.names)}")
        write_table(result.table(name), args)
    elif args.out:
        with replacing(args.out) as scratch:
            scratch.write_text(f"{result}\n", encoding="utf-8")
    else:
        print(result)


def _out_is_page(args: argparse.Namespace) -> bool:
    return args.out is not None and args.out.suffix.lower() in (".html", ".htm")
