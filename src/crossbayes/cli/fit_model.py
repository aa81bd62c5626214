"""`crossbayes fit --model`: the posterior of a user's own spec."""

import argparse
import sys
from typing import TYPE_CHECKING

from crossbayes.cli.inputs import problem_from
from crossbayes.cli.options import protect_inputs, write_table
from crossbayes.inference.settings import Settings
from crossbayes.system.terminal import note

if TYPE_CHECKING:
    from crossbayes.reporting.table import Table
    from crossbayes.results.posterior import Posterior


def add_model_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("with --model", "--out FILE.nc writes the whole fit, for ArviZ.")
    group.add_argument("--predict", metavar="FILE", help="new data: the table is then of the predictions for them")


def fit_model(args: argparse.Namespace, settings: Settings) -> None:
    from crossbayes.fitting import on_a_suitable_backend, solve
    from crossbayes.inference.loading import load_data
    from crossbayes.inference.new_data import NewData

    protect_inputs(args.out, args.predict)
    problem = problem_from(args)
    assert problem is not None
    new = args.predict and load_data(problem.written, args.predict, is_new=True)
    if args.predict:
        NewData(problem, new)  # a fault in them should not wait for the fit

    def summarised(chosen: Settings) -> tuple["Posterior", "Table"]:
        posterior = solve(problem, chosen, progress=True, warn=False)
        return posterior, posterior.summary()  # exact may refuse only now

    posterior, table = on_a_suitable_backend(problem, settings, summarised)
    predictions = posterior.predict(new) if args.predict else None
    table = predictions.summary() if predictions else table
    if args.out and args.out.suffix.lower() == ".nc":
        for sentence in posterior.to_netcdf(args.out, predictions):
            note(f"note: {sentence}")
        table.write(sys.stdout, args.format or "table")
    else:
        write_table(table, args)
    note(f"{posterior.describe()} Intervals are 95%.")
    for sentence in posterior.warnings:
        note(f"warning: {sentence}")
