"""`crossbayes agree`: do the backends agree, or are draws made elsewhere right?"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from crossbayes.cli import inputs, options
from crossbayes.errors import InputError
from crossbayes.system.terminal import note

if TYPE_CHECKING:
    from crossbayes.agreement import Report, Workload
    from crossbayes.inference.settings import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With no FILE or --model, the paper's 14 runs are checked, with one chain a fit. Every installed sampler is "
        "checked in both modes, unless --backend or --discrete picks some. "
        "Exit status: 0 agree, 1 disagree, 2 bad input, 3 inconclusive."
    )
    inputs.add_inputs(parser)
    corpus = parser.add_argument_group("the corpus, in place of FILE")
    corpus.add_argument(
        "--corpus", metavar="FOLDER", help="check 33 posteriors of this copy of posteriordb, in one --discrete mode"
    )
    corpus.add_argument(
        "--only",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="only these: a posterior such as arK-arK, its model or data set, or a family such as markov",
    )
    checks = parser.add_argument_group("checks")
    checks.add_argument(
        "--against",
        nargs="+",
        action="extend",
        metavar="DRAWS",
        help="judge these draws instead: a CSV with a chain column, CmdStan's CSV files, or ArviZ's netCDF",
    )
    checks.add_argument("--full", action="store_true", default=None, help="all 125 of the paper's priors, not 5")
    checks.add_argument(
        "--simulations",
        type=int,
        metavar="N",
        help="simulated data sets to calibrate each sampler on (default: 100 for the paper's runs, otherwise 0)",
    )
    checks.add_argument("--report", type=options.output_path, metavar="FILE.html", help="also write a page, with plots")
    options.add_scheduler(parser)
    options.add_settings(parser)
    options.add_output(parser)


def run(args: argparse.Namespace) -> int:
    settings = options.settings_from(args)
    for output in (args.out, args.report):
        options.protect_inputs(output, args.config, *inputs.input_paths(args), *(args.against or ()))
    if args.out and args.report and args.out.resolve() == args.report.resolve():
        raise InputError("--out and --report need a file each")

    if args.corpus is not None:
        return _run_corpus(args, settings)
    inputs.refuse(args, ["only"], "goes with --corpus")

    report = _check(args, settings)
    for each in report.notes:
        note(each)
    if args.out or args.format in ("csv", "json"):
        options.write_table(report.table(), args)
        note(report.headline)
    else:
        print(report)
    if args.report:
        report.save_html(args.report)
        note(f"Wrote {args.report}")
    return report.exit_status


def _run_corpus(args: argparse.Namespace, settings: "Settings") -> int:
    from crossbayes.agreement import Reports, select_targets
    from crossbayes.models.corpus import agree_on_corpus, select

    if args.file is not None:
        raise InputError("give FILE or --corpus, not both; name posteriors with --only")
    others = ["model", "data", "against", "full", *inputs.READING_OPTIONS, *inputs.PRIOR_OPTIONS]
    inputs.refuse(args, others, "does not go with --corpus")
    if len(select(args.only)) > 1:
        inputs.refuse(args, ["report"], "shows one posterior; choose it with --only")
    for_reading, finished = not args.out and args.format in (None, "table"), {}

    def show(name: str, report: "Report") -> None:
        finished[name] = report
        text = f"{name}: {report.verdict}\n{report.brief()}\n"
        if for_reading:
            print(text, flush=True)
        else:
            note(text)
        if args.out:  # so that an interrupted run leaves what it found
            options.write_table(Reports(finished).table(), args)
        if args.report:
            report.save_html(args.report)
            note(f"Wrote {args.report}")

    reports = agree_on_corpus(
        args.corpus,
        args.only,
        settings,
        targets=select_targets(args.backend, settings.discrete),
        simulations=args.simulations,
        scheduler=args.scheduler,
        on_report=show,
    )
    if for_reading:
        print(reports)
        return reports.exit_status
    if not args.out:
        options.write_table(reports.table(), args)
    note(reports.headline)
    return reports.exit_status


def _check(args: argparse.Namespace, settings: "Settings") -> "Report":
    from crossbayes.agreement import against, agree, select_targets

    if args.against:
        inputs.refuse(args, ["full", "simulations", "scheduler"], "does not go with --against")
    workload = _workload(args)
    if args.against:
        return against(workload.template, args.against, settings, title=workload.title)
    targets = select_targets(args.backend, args.discrete) if args.backend or args.discrete else None
    return agree(
        workload, settings, targets=targets, simulations=args.simulations, scheduler=args.scheduler, progress=True
    )


def _workload(args: argparse.Namespace) -> "Workload":
    from crossbayes.agreement import Workload
    from crossbayes.models.bags.agreement import bag_workload, paper_workload, paper_workload_under

    stated = any(getattr(args, option) is not None for option in inputs.PRIOR_OPTIONS)
    if stated or args.file or args.model:
        inputs.refuse(args, ["full"], "is for the paper's runs and priors, so it takes no FILE, prior or --model")
    if problem := inputs.problem_from(args):
        return bag_workload(problem, Path(args.file).name) if args.file else Workload.of(problem)
    inputs.refuse(args, ["against"], "needs the FILE or --model that was fitted; put FILE first")
    if stated:
        return paper_workload_under(args.k_prior, args.alpha_prior, args.alpha)
    return paper_workload(full=bool(args.full))
