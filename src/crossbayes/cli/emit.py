"""`crossbayes emit`: a standalone program and its data."""

import argparse
import sys
from typing import TYPE_CHECKING

from crossbayes.cli.inputs import add_inputs, input_paths, problem_from
from crossbayes.cli.options import add_settings, output_path, protect_inputs, settings_from, write_table
from crossbayes.system.files import replacing
from crossbayes.system.terminal import note

if TYPE_CHECKING:
    from crossbayes.inference.problem import Problem


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With no FILE and no --model: the paper's last skewed trial, under its best prior unless you give one."
    )
    add_inputs(parser)
    add_settings(parser)
    group = parser.add_argument_group("output")
    group.add_argument(
        "--plain",
        action="store_true",
        help="write the model as a person would, under the spec's names, so that it takes any data",
    )
    group.add_argument(
        "--format",
        choices=["table", "csv", "json"],
        help="table (default): the program's text; csv or json: the program and its data together",
    )
    group.add_argument("--out", type=output_path, metavar="FILE", help="write here, with the data in NAME.data.json")


def run(args: argparse.Namespace) -> int:
    from crossbayes.fitting import emit
    from crossbayes.reporting.table import Table, format_for

    settings = settings_from(args)
    emitted = emit(problem_from(args) or _paper_problem(args), settings, plain=args.plain)
    suffix_says = args.out and args.out.suffix.lower() in (".csv", ".json") and format_for(args.out)
    form = args.format or suffix_says or "table"
    if form != "table":
        table = Table({"file": [f"model{emitted.suffix}", "model.data.json"], "text": [emitted.source, emitted.data]})
        protect_inputs(args.out, *input_paths(args))
        write_table(table, args)
    elif args.out:
        files = {args.out: emitted.source, args.out.with_suffix(".data.json"): emitted.data}
        for path in files:
            protect_inputs(path, *input_paths(args))
        for path, text in files.items():
            with replacing(path) as scratch:
                scratch.write_text(text, encoding="utf-8")
        note(f"Wrote {' and '.join(map(str, files))}")
    else:
        sys.stdout.write(emitted.source)
        note(f"To get its data as well, add --out model{emitted.suffix}")
    return 0


def _paper_problem(args: argparse.Namespace) -> "Problem":
    from crossbayes.models.bags.design import paper_design
    from crossbayes.models.bags.richness.problems import bag_problem, sharing_for, stated_priors

    counts = paper_design().conditions["skewed"]
    priors = stated_priors(args.k_prior, args.alpha_prior, "paper")
    return bag_problem(counts, *priors, sharing_for(counts, args.alpha))
