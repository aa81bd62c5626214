"""The options that say what to fit: a table of counts with its priors, or a user's own spec with its data."""

import argparse
from collections.abc import Iterable
from typing import TYPE_CHECKING

from crossbayes.errors import InputError
from crossbayes.system.terminal import note

if TYPE_CHECKING:
    from crossbayes.inference.problem import Problem
    from crossbayes.models.bags.counts import Counts

READING_OPTIONS = ("layout", "sheet", "group", "bag_column", "type_column", "count_column", "ignore")
PRIOR_OPTIONS = ("k_prior", "alpha_prior", "alpha", "preset")


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="a table of counts: csv, tsv or xlsx, gzipped or not")
    reading = parser.add_argument_group(
        "reading FILE",
        "Needed only where the header does not settle it. COLUMNS is a name, a number from 1, FIRST..LAST or a "
        "pattern such as '*_num'; for several, use commas or repeat the option.",
    )
    reading.add_argument("--layout", help="bags-in-rows, bags-in-columns, long, spectrum or tokens")
    for option, summary in {
        "--bag-column": "the columns that together name a bag",
        "--type-column": "the columns that together name a type; in a spectrum, the number of types",
        "--count-column": "the column of counts, or all such columns of a wide table",
        "--ignore": "columns to leave out, or the label of rows to leave out",
    }.items():
        reading.add_argument(option, action="append", metavar="COLUMNS", help=summary)
    reading.add_argument("--sheet", help="a worksheet's name, or its number from 1")
    reading.add_argument("--group", metavar="COLUMN", help="the column that puts the bags into groups")
    priors = parser.add_argument_group("priors of the bag model")
    priors.add_argument(
        "--k-prior",
        metavar="PRIOR",
        help="on the types in a bag: 'reciprocal(low=1,high=1e9)' (default), 'binomial(n=100,p=0.15)', "
        "'poisson(mean=50)', 'negative_binomial(mean=50,dispersion=2)' or 'uniform(low=1,high=500)'",
    )
    priors.add_argument(
        "--alpha-prior",
        metavar="PRIOR",
        help="on their evenness: 'lognormal(loc=0.5,scale=2.5)' (default) or 'gamma(shape=4,rate=2)'",
    )
    priors.add_argument(
        "--alpha", choices=["shared", "separate", "group"], help="one alpha in all, for each bag, or for each group"
    )
    priors.add_argument("--preset", choices=["paper"], help="paper: binomial(n=100,p=0.15) and gamma(shape=4,rate=2)")
    own = parser.add_argument_group("your own model, in place of FILE")
    own.add_argument("--model", metavar="FILE.py:NAME", help="a spec, or a function that returns one")
    own.add_argument("--data", metavar="FILE", help="its data: JSON, or a table with a row for each observation")


def problem_from(args: argparse.Namespace) -> "Problem | None":
    """The user's model, or the bag model on the non-empty bags of FILE, or None if neither was given."""
    if args.model is not None:
        from crossbayes.inference.loading import load_problem

        if args.file is not None:
            raise InputError("give FILE or --model, not both; a model's data go in --data")
        refuse(args, (x for x in READING_OPTIONS + PRIOR_OPTIONS if x != "sheet"), "goes with FILE, not with --model")
        return load_problem(args.model, args.data, args.sheet)
    if args.file is None:
        refuse(args, ["data"], "goes with --model")
        refuse(args, READING_OPTIONS, "goes with FILE")
        return None
    from crossbayes.models.bags.richness.problems import bag_problem, occupied, sharing_for, stated_priors

    k_prior, alpha_prior = stated_priors(args.k_prior, args.alpha_prior, args.preset)
    counts = occupied(counts_from(args))
    sharing = sharing_for(counts, args.alpha)
    note(f"Priors: k ~ {k_prior}, alpha ~ {alpha_prior}; alpha: {sharing}")
    return bag_problem(counts, k_prior, alpha_prior, sharing)


def counts_from(args: argparse.Namespace) -> "Counts":
    """Read FILE, and say what was read."""
    from crossbayes.models.bags.counts import read_counts

    refuse(args, ["data"], "goes with --model")
    counts = read_counts(args.file, **{option: getattr(args, option) for option in READING_OPTIONS})
    note("\n".join([counts.describe(), *(f"note: {each}" for each in counts.notes)]))
    return counts


def input_paths(args: argparse.Namespace) -> list[str]:
    """The files that are read, which no output may replace."""
    return [path for path in (args.file, args.data, args.model and args.model.rpartition(":")[0], args.model) if path]


def refuse(args: argparse.Namespace, options: Iterable[str], reason: str) -> None:
    """An option that would be ignored is an error."""
    for option in options:
        if getattr(args, option) is not None:
            raise InputError(f"--{option.replace('_', '-')} {reason}")
