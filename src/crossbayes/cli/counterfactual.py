"""`crossbayes counterfactual`: predicted changes in a dependency network, and their evaluation against ratings."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crossbayes.cli.options import add_output, add_settings, output_path, protect_inputs, settings_from, write_table
from crossbayes.errors import InputError
from crossbayes.inference.settings import KEYS
from crossbayes.system.terminal import note

if TYPE_CHECKING:
    from crossbayes.models.counterfactual import Network
    from crossbayes.models.counterfactual.rules import Rule
    from crossbayes.reporting.table import Table

_PREDICTING = ("remove", "all")
_TASKS_OF_OPTION = {
    "rule": _PREDICTING,
    "no_clamp": _PREDICTING,
    "tolerance": (*_PREDICTING, "ratings"),
    "plot": ("remove",),
    "statistics": ("ratings",),
    "scale": ("which_variant",),
    "noise": ("raters_needed", "recovery"),
    "drop": ("raters_needed", "recovery"),
    "replicates": ("recovery",),
    "only": ("recovery",),
    **dict.fromkeys(("config", *KEYS), ("which_variant", "recovery")),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "network",
        nargs="?",
        metavar="NETWORK",
        help="robin, chair, apple or guitar (strongest edges only, unweighted); "
        "or a file with columns feature,depends_on,strength; or a matrix",
    )
    parser.add_argument("--concept", metavar="NAME", help="which network, where the file has a concept column")
    parser.add_argument(
        "--rows", choices=["feature", "depends_on"], help="what a matrix's rows are (in the paper, depends_on)"
    )
    task = parser.add_argument_group("what to do").add_mutually_exclusive_group(required=True)
    task.add_argument("--remove", action="append", metavar="FEATURE", help="rank the changes; repeat for each in turn")
    task.add_argument("--all", action="store_true", help="remove every feature in turn")
    task.add_argument("--table-size", action="store_true", help="count the judgements a Bayesian network would need")
    task.add_argument("--ratings", metavar="FILE", help="score the four variants on columns removed,feature,rating")
    for name, summary in {
        "correlations": "test a table of r (default: the paper's Table 1)",
        "mutability": "rank total change against columns feature,ease_of_imagining (default: the published ratings)",
    }.items():
        task.add_argument(f"--{name}", nargs="?", const=True, metavar="FILE", help=summary)
    task.add_argument("--which-variant", metavar="FILE", help="the posterior probability of each, given ratings")
    task.add_argument("--raters-needed", action="store_true", help="how many raters tell linear from noisy-OR")
    task.add_argument("--recovery", type=int, metavar="RATERS", help="fit ratings simulated from each variant")
    model = parser.add_argument_group("how")
    model.add_argument("--rule", choices=["linear", "noisy-or"], help="default: linear")
    model.add_argument("--no-clamp", action="store_true", help="let the removed feature move too")
    model.add_argument(
        "--tolerance", type=float, help="clamped, the error allowed (1e-8); unclamped, the step to stop at (1e-6)"
    )
    model.add_argument("--plot", type=output_path, metavar="FILE", help="draw the network, as .png, .svg or .pdf")
    model.add_argument("--statistics", action="store_true", help="with --ratings: give only the tests")
    model.add_argument("--scale", type=float, nargs=2, metavar=("LOW", "HIGH"), help="of the ratings (default: 1 7)")
    simulated = parser.add_argument_group("simulated raters")
    simulated.add_argument("--noise", type=float, help="the standard deviation of one rating (default: 1)")
    simulated.add_argument("--drop", type=float, help="how far a complete change lowers a rating (default: 4)")
    simulated.add_argument("--replicates", type=int, metavar="N", help="experiments for each variant (default: 20)")
    simulated.add_argument("--only", action="append", metavar="FEATURE", help="remove just this; may be repeated")
    add_settings(parser)
    add_output(parser)


def run(args: argparse.Namespace) -> int:
    for option, tasks in _TASKS_OF_OPTION.items():
        if _given(args, option) and not any(_given(args, task) for task in tasks):
            raise InputError(f"--{option} goes with {' or '.join(f'--{task}' for task in tasks)}".replace("_", "-"))
    files = (args.network, args.ratings, args.correlations, args.mutability, args.which_variant, args.config)
    inputs = [path for path in files if isinstance(path, str)]
    for output in (args.out, args.plot):
        protect_inputs(output, *inputs)
    if args.out and args.plot and args.out.resolve() == args.plot.resolve():
        raise InputError("--out and --plot name the same file")

    if args.correlations is not None:
        write_table(_test_correlations(args), args)
    elif args.mutability is not None:
        write_table(_check_mutability(args), args)
    elif args.ratings is not None:
        _evaluate(args)
    elif args.which_variant is not None:
        write_table(_weigh_variants(args), args)
    elif args.raters_needed or args.recovery is not None:
        write_table(_study_variants(args), args)
    elif args.table_size:
        write_table(_table_sizes(args), args)
    else:
        write_table(_predict(args), args)
    return 0


def _given(args: argparse.Namespace, option: str) -> bool:
    value = getattr(args, option)
    return value is not None and value is not False


def _networks(args: argparse.Namespace) -> dict[str, "Network"]:
    from crossbayes.models.counterfactual import inputs
    from crossbayes.models.counterfactual.network import folded

    if args.network is None or folded(args.network) in inputs.CONCEPTS:
        note(f"note: {inputs.CAVEAT}")
        networks = {folded(args.network): inputs.concept(args.network)} if args.network else inputs.concepts()
    elif not Path(args.network).expanduser().exists():
        raise InputError(f"{args.network} is neither a file nor a built-in concept ({', '.join(inputs.CONCEPTS)})")
    else:
        networks = inputs.read_networks(args.network, rows=args.rows)
    return {args.concept: inputs.choose(networks, args.concept)} if args.concept else networks


def _predict(args: argparse.Namespace) -> "Table":
    from crossbayes.models.counterfactual import draw, predict

    networks = _networks(args)
    if len(networks) > 1:
        choice = "--concept" if args.network else "NETWORK"
        raise InputError(f"give {choice}: one of {', '.join(list(networks)[:10])}")
    (network,) = networks.values()
    rule: Rule = args.rule or "linear"
    prediction = predict(network, args.remove, rule=rule, clamp=not args.no_clamp, tolerance=args.tolerance)
    if args.no_clamp:
        note(f"note: unclamped changes depend on the tolerance, here {prediction.tolerance:g}; most decay to 0 with it")
    if args.plot:
        draw(prediction, args.plot)
    return prediction.table()


def _table_sizes(args: argparse.Namespace) -> "Table":
    from decimal import Decimal

    from crossbayes.reporting.table import Table

    def readable(size: int) -> int | str:
        return size if size < 2**63 else f"{Decimal(size):.6e}"

    return Table.from_rows(
        {"concept": name, "features": len(net), "edges": net.strengths.nnz, "table_size": readable(net.table_size())}
        for name, net in _networks(args).items()
    )


def _evaluate(args: argparse.Namespace) -> None:
    from crossbayes.models.counterfactual import compare_variants, correlate

    options = {} if args.tolerance is None else {"tolerance": args.tolerance}
    correlations = correlate(args.ratings, _networks(args), **options)
    if undefined := sum(map(bool, correlations["undefined"])):
        note(f"note: some r are undefined in {undefined} of {len(correlations)} manipulations, which the ANOVA omits")
    if args.statistics:
        note(f"note: the unclamped variants stop at tolerance {correlations['unclamped_tolerance'][0]:g}")
    write_table(compare_variants(correlations) if args.statistics else correlations, args)
    if not (args.statistics or args.out) and args.format in (None, "table"):
        print(f"\n{compare_variants(correlations)}")


def _test_correlations(args: argparse.Namespace) -> "Table":
    from crossbayes.models.counterfactual import compare_variants, read_correlations

    if args.network:
        raise InputError("--correlations tests a table of r, and takes no NETWORK")
    return compare_variants(read_correlations() if args.correlations is True else read_correlations(args.correlations))


def _check_mutability(args: argparse.Namespace) -> "Table":
    from crossbayes.models.counterfactual import check_mutability

    return check_mutability(None if args.mutability is True else args.mutability, _networks(args))


def _weigh_variants(args: argparse.Namespace) -> "Table":
    from crossbayes.fitting import solve
    from crossbayes.models.counterfactual import read_ratings
    from crossbayes.models.counterfactual.variants import PAPER_SCALE, variant_probabilities, variant_problem

    problem = variant_problem(read_ratings(args.which_variant, _networks(args)), args.scale or PAPER_SCALE)
    posterior = solve(problem, settings_from(args), progress=True, warn=False)
    for sentence in posterior.warnings:
        note(f"warning: {sentence}")
    return variant_probabilities(posterior)


def _study_variants(args: argparse.Namespace) -> "Table":
    from crossbayes.models.counterfactual.variant_study import Raters, experiment, raters_needed, recovery

    def options(*names: str) -> dict[str, Any]:
        return {name: getattr(args, name) for name in names if _given(args, name)}

    networks, raters = _networks(args), Raters(**options("noise", "drop"))
    note("note: these figures are for simulated raters, not people")
    if args.raters_needed:
        return raters_needed(networks, raters)
    if args.only and len(networks) > 1:
        raise InputError("--only needs one network: give NETWORK, or --concept")
    changes, settings = experiment(networks, args.only), settings_from(args)
    return recovery(changes, args.recovery, raters, settings=settings, progress=True, **options("replicates"))
