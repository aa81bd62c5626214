"""`crossbayes fit --model`: the posterior of a user's own spec."""

import argparse

from crossbayes.cli.inputs import problem_from
from crossbayes.cli.options import write_table
from crossbayes.progress import note
from crossbayes.settings import Settings


def fit_model(args: argparse.Namespace, settings: Settings) -> None:
    from crossbayes.inference import solve

    problem = problem_from(args)
    assert problem is not None
    posterior = solve(problem, settings, progress=True)
    write_table(posterior.summary(), args)
    if (found := posterior.diagnostics) is None:
        note(f"Fitted on {settings.backend}, with no chains to diagnose. Intervals are 95%.")
        return
    note(
        f"Fitted on {settings.backend}: {found.draws:,} draws, least ESS {found.ess:.0f}, "
        f"greatest R-hat {found.rhat:.3f}, {found.divergences} divergences. Intervals are 95%."
    )
    if flags := str(found.flags):
        note(f"warning: the fit is flagged ({flags}); do not rely on it")
