"""`crossbayes fit`: the unseen types in a table of counts, or the posterior of a user's own spec."""

import argparse

from crossbayes.cli.fit_model import add_model_options, fit_model
from crossbayes.cli.inputs import add_inputs, counts_from, input_paths, refuse
from crossbayes.cli.options import add_output, add_settings, output_path, protect_inputs, settings_from, write_table
from crossbayes.errors import InputError
from crossbayes.inference.settings import Settings
from crossbayes.system.terminal import note


def configure(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    group = parser.add_argument_group("prediction")
    group.add_argument(
        "--at",
        action="append",
        metavar="SIZES",
        help="a total number of draws, or a multiple of each sample (2x); for several, use commas: 100,200,4x",
    )
    group.add_argument(
        "--variant",
        choices=["auto", "bags", "pitman-yor"],
        help="default: auto, which weighs these and smooth curves by their evidence; stating a prior means bags",
    )
    group.add_argument(
        "--pool", action="store_true", default=None, help="fit the whole table, or each --group, as one bag"
    )
    group.add_argument("--plot", type=output_path, metavar="FILE", help="draw the results, as .png, .svg or .pdf")
    group.add_argument("--plot-bag", action="append", metavar="BAG", help="a bag to draw (default: the first 6)")
    group.add_argument(
        "--plot-together", action="store_true", default=None, help="draw all the curves on one pair of axes"
    )
    group.add_argument("--save", type=output_path, metavar="FILE", help="keep the rows, priors and versions as JSON")
    add_model_options(parser)
    add_settings(parser)
    add_output(parser, takes_netcdf=True)


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    outputs = [path for path in (args.out, args.plot, args.save) if path]
    for output in outputs:
        protect_inputs(output, *input_paths(args))
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("--out, --plot and --save must name different files")
    if args.model is not None:
        refuse(
            args,
            ["at", "variant", "pool", "plot", "plot_bag", "plot_together", "save"],
            "goes with FILE, not with --model",
        )
        fit_model(args, settings)
    elif args.file is not None:
        refuse(args, ["predict"], "goes with --model")
        _fit_counts(args, settings)
    else:
        raise InputError("give FILE, a table of counts, or --model (see crossbayes fit --help)")
    return 0


def _fit_counts(args: argparse.Namespace, settings: Settings) -> None:
    from crossbayes.models.bags.richness import figures, fit
    from crossbayes.models.bags.richness.pooling import pooled

    counts = counts_from(args)
    if args.pool:
        counts = pooled(counts)
        note(f"note: {counts.notes[-1]}")
    if args.plot:
        figures.check_request(counts, args.plot, args.plot_bag)
    else:
        refuse(args, ["plot_bag", "plot_together"], "goes with --plot")
    options = ("at", "k_prior", "alpha_prior", "preset", "alpha", "variant")
    given = {name: getattr(args, name) for name in options if getattr(args, name) is not None}
    result = fit(counts, settings=settings, progress=True, **given)
    if args.out is None and args.format in (None, "table"):
        write_table(result.summary(), args)
        print(flush=True)
    else:
        write_table(result.table, args)
    note("\n".join(result.notes))
    if args.save:
        result.save(args.save)
    if args.plot:
        figures.plot(result, args.plot, args.plot_bag, together=bool(args.plot_together))
