"""`crossbayes bench`: which backend is fastest on this model?"""

import argparse
from typing import TYPE_CHECKING, Any

from crossbayes.cli import options
from crossbayes.cli.inputs import refuse
from crossbayes.errors import InputError
from crossbayes.system.terminal import note

if TYPE_CHECKING:
    from crossbayes.benchmark import Benchmark, Benchmarks
    from crossbayes.inference.settings import Settings

_METRICS = ("diagonal", "dense")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exact and every installed sampler are timed, unless --backend or --discrete picks some. A timing counts only "
        "if its draws pass the agreement test. Exit status: 0 all agree, 1 some disagree, 2 bad input, 3 inconclusive."
    )
    own = parser.add_argument_group("your own model")
    own.add_argument("--model", metavar="FILE.py:NAME", help="a spec, or a function that returns one")
    own.add_argument("--data", metavar="FILE", help="its data: JSON, or a table with a row for each observation")
    own.add_argument(
        "--peer",
        nargs="+",
        action="extend",
        metavar="PROGRAM",
        help="also time model.stan, or file.py:name in PyMC or NumPyro, on the same data",
    )
    own.add_argument("--rename", action="append", metavar="A=B", help="a peer's parameter A is the spec's B")
    corpus = parser.add_argument_group("the corpus, in place of --model")
    corpus.add_argument("--corpus", metavar="FOLDER", help="time 33 posteriors of this copy of posteriordb")
    corpus.add_argument(
        "--only",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="only these: a posterior such as arK-arK, its model or data set, or a family such as markov",
    )
    corpus.add_argument(
        "--published",
        nargs="*",
        choices=_METRICS,
        metavar="METRIC",
        help="run the copy's own Stan programs as peers, on the diagonal or the dense metric (default: both)",
    )
    timing = parser.add_argument_group("timing")
    timing.add_argument("--seeds", type=int, default=3, metavar="N", help="timed fits of each program (default: 3)")
    timing.add_argument("--no-cold", action="store_true", help="use the cache, and do not time compiling")
    timing.add_argument("--time-limit", type=float, metavar="SECONDS", help="stop a program whose fit takes longer")
    timing.add_argument(
        "--report", type=options.output_path, metavar="FILE.html", help="also write a page, with a chart"
    )
    options.add_settings(parser)
    options.add_output(parser)


def run(args: argparse.Namespace) -> int:
    settings = options.settings_from(args)
    programs = [each for each in (args.model, *(args.peer or ())) if each]
    for output in (args.out, args.report):
        options.protect_inputs(output, args.config, args.data, *programs, *(x.rpartition(":")[0] for x in programs))
    if args.out and args.report and args.out.resolve() == args.report.resolve():
        raise InputError("--out and --report need a file each")

    result = _on_model(args, settings) if args.corpus is None else _on_corpus(args, settings)
    _save(result, args)
    if args.out:
        note(str(result))
    elif args.format in ("csv", "json"):
        options.write_table(result.table(), args)
        note(str(result))
    else:
        print(result)
    if args.report:
        note(f"Wrote {args.report}")
    return result.exit_status


def _on_model(args: argparse.Namespace, settings: "Settings") -> "Benchmark":
    from crossbayes.benchmark import bench

    refuse(args, ["only", "published"], "goes with --corpus")
    if args.model is None:
        raise InputError("give --model and its --data, or --corpus (see crossbayes bench --help)")
    if not args.peer:
        refuse(args, ["rename"], "goes with --peer")
    rename = dict(map(_pair, args.rename or ()))
    return bench(args.model, args.data, settings, peers=args.peer or (), rename=rename, **_method(args, args.discrete))


def _on_corpus(args: argparse.Namespace, settings: "Settings") -> "Benchmarks":
    from crossbayes.benchmark import Benchmarks
    from crossbayes.models.corpus.timing import bench_corpus

    refuse(args, ["model", "data", "rename"], "does not go with --corpus")
    refuse(args, ["peer"], "does not go with --corpus; --published runs each posterior's own Stan program")
    finished = {}

    def show(name: str, benchmark: "Benchmark") -> None:
        finished[name] = benchmark
        text = f"{name}\n{benchmark}\n"
        if args.out or args.format in ("csv", "json"):
            note(text)
        else:
            print(text, flush=True)
        if args.out:  # so that an interrupted run leaves what it found
            options.write_table(Benchmarks(finished).table(), args)

    published: Any = () if args.published is None else args.published or _METRICS
    method = _method(args, settings.discrete)
    return bench_corpus(args.corpus, args.only, settings, published=published, on_result=show, **method)


def _method(args: argparse.Namespace, discrete: Any) -> dict[str, Any]:
    from crossbayes.agreement.workload import EXACT, select_targets

    targets = [EXACT] * (not args.backend) + select_targets(args.backend, discrete)
    timing = {"seeds": args.seeds, "cold": not args.no_cold, "time_limit": args.time_limit}
    return {"targets": targets, "progress": True, **timing}


def _pair(text: str) -> tuple[str, str]:
    theirs, _, ours = map(str.strip, text.partition("="))
    if not (theirs and ours):
        raise InputError(f"--rename takes the peer's name and then the spec's, as in a=b, not {text!r}")
    return theirs, ours


def _save(result: "Benchmark | Benchmarks", args: argparse.Namespace) -> None:
    if args.out:
        options.write_table(result.table(), args)
    if args.report:
        result.save_html(args.report)
