"""`crossbayes compare`: are these programs the same model?"""

import argparse

from crossbayes.cli import options
from crossbayes.errors import InputError
from crossbayes.system.terminal import note


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "programs",
        nargs="+",
        metavar="PROGRAM",
        help="model.stan, or file.py:name for a spec, a pm.Model, a function that returns one, or a NumPyro model",
    )
    parser.add_argument("--data", metavar="FILE", help="JSON that all the programs get, or a table")
    parser.add_argument(
        "--rename", action="append", default=[], metavar="A=B", help="what one program calls A, another calls B"
    )
    parser.add_argument("--report", type=options.output_path, metavar="FILE", help="also write an HTML page")
    options.add_output(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    from crossbayes.comparison import compare

    settings, rename = options.settings_from(args), _renaming(args.rename)
    files = [args.data, args.config, *args.programs, *(program.rpartition(":")[0] for program in args.programs)]
    for output in (args.out, args.report):
        options.protect_inputs(output, *files)
    if args.out and args.report and args.out.resolve() == args.report.resolve():
        raise InputError("--out and --report need a file each")

    comparison = compare(*args.programs, data=args.data, rename=rename, settings=settings)
    if args.out or args.format in ("csv", "json"):
        options.write_table(comparison.table(), args)
        note("\n".join(comparison.explanation()))
    else:
        print(comparison)
    if args.report:
        comparison.save_html(args.report)
        note(f"Wrote {args.report}")
    return comparison.exit_status


def _renaming(given: list[str]) -> dict[str, str]:
    rename: dict[str, str] = {}
    for text in (part for option in given for part in option.split(",")):
        old, _, new = (name.strip() for name in text.partition("="))
        if not (old and new):
            raise InputError(f"--rename takes two names, as in sigma_y=sigma, not {text!r}")
        if rename.setdefault(old, new) != new:
            raise InputError(f"--rename gives {old} two names, {rename[old]} and {new}")
    return rename
