"""`crossbayes fit --model`: the posterior of a user's own spec."""

import argparse
import sys

from crossbayes.cli.inputs import problem_from
from crossbayes.cli.options import write_table
from crossbayes.inference.settings import Settings
from crossbayes.system.terminal import note


def fit_model(args: argparse.Namespace, settings: Settings) -> None:
    from crossbayes.fitting import solve

    problem = problem_from(args)
    assert problem is not None
    posterior = solve(problem, settings, progress=True, warn=False)
    if args.out and args.out.suffix.lower() == ".nc":
        posterior.to_netcdf(args.out)
        posterior.summary().write(sys.stdout, args.format or "table")
    else:
        write_table(posterior.summary(), args)
    if (found := posterior.diagnostics) is None:
        note(f"Fitted on {settings.backend}, with no chains to diagnose. Intervals are 95%.")
    else:
        note(
            f"Fitted on {settings.backend}: {found.draws:,} draws, least ESS {found.ess:.0f}, "
            f"greatest R-hat {found.rhat:.3f}, {found.divergences} divergences. Intervals are 95%."
        )
    for sentence in posterior.warnings:
        note(f"warning: {sentence}")
