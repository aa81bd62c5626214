"""`crossbayes bench`, from end to end."""

import csv
import io
import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import psutil
import pytest

from benchmarks.families import specs
from benchmarks.families.simulated import data_for
from crossbayes import Settings
from crossbayes.agreement import Target
from crossbayes.benchmark import bench
from crossbayes.benchmark.isolation import TimeLimitError, in_own_process, time_limit
from crossbayes.cli import main
from crossbayes.errors import SetupError
from crossbayes.models.corpus import Entry, catalogue
from crossbayes.system.files import cache_root

FAMILIES = Path(specs.__file__).parent
MODELS = """
from crossbayes.language import *

def coin(name="p", a=2):
    m = Model("coin")
    m.observe("heads", Binomial(n=m.data("tosses"), p=m.sample(name, Beta(a=a, b=2))))
    return m

right, renamed, wrong = coin(), coin("chance"), coin(a=6)
"""
COIN = ["bench", "--model", "coin.py:right", "--data", "coin.json", "--backend", "exact"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("coin.py").write_text(MODELS)
    Path("coin.json").write_text('{"heads": 3, "tosses": 10}')


def test_only_a_peer_of_the_same_posterior_counts(capsys):
    peers = ["--peer", "coin.py:renamed", "--peer", "coin.py:wrong", "--rename", "chance=p"]
    assert main([*COIN, *peers, "--seeds", "2", "--format", "csv", "--report", "page.html"]) == 1
    output = capsys.readouterr()
    rows = {row["program"]: row for row in csv.DictReader(io.StringIO(output.out))}
    assert {name: row["verdict"] for name, row in rows.items()} == {
        "exact": "agree",
        "coin.py:renamed": "agree",
        "coin.py:wrong": "disagree",
    }
    ess, seconds, rate, low, high, compiling = (
        float(rows["exact"][name])
        for name in ("ess", "seconds", "ess_per_second", "ess_per_second_low", "ess_per_second_high", "compile_seconds")
    )
    assert ess == pytest.approx(4000, rel=0.15)  # independent draws
    assert low < rate < high and rate == pytest.approx(ess / seconds) and compiling >= 0
    assert "Pick exact" in output.err and "Pick exact" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["bench"], "give --model"),
        ([*COIN, "--seeds", "0"], "seeds must be"),
        ([*COIN, "--time-limit", "nan"], "time limit"),
        ([*COIN, "--peer", "absent.stan"], "cannot read absent.stan"),
        ([*COIN, "--peer", "coin.py:wrong", "--rename", "q"], "as in a=b"),
        ([*COIN, "--peer", "coin.py:wrong", "--rename", "p=q"], "the parameters are p"),
        ([*COIN, "--only", "glm"], "--only goes with --corpus"),
        ([*COIN, "--out", "coin.json"], "is also an input"),
        ([*COIN, "--report", "coin.py"], "is also an input"),
        (["bench", "--corpus", "."], "not a copy of posteriordb"),
        (["bench", "--corpus", ".", "--peer", "x.stan"], "--published"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(capsys, arguments, named):
    assert main(arguments) == 2
    output = capsys.readouterr()
    assert named in output.err and output.err.count("\n") == 1 and not output.out


def test_a_time_limit_stops_the_job_and_what_it_started():
    job = (
        "import subprocess, time\n"
        "open('child', 'w').write(str(subprocess.Popen(['sleep', '60']).pid))\n"
        "with time_limit(0.1): time.sleep(60)"
    )
    with pytest.raises(TimeLimitError):
        in_own_process(partial(exec, job, {"time_limit": time_limit}), {})
    time.sleep(0.2)
    child = int(Path("child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_a_crash_is_told_in_one_line():
    with pytest.raises(SetupError, match=r"status 1: ZeroDivisionError"):
        in_own_process(partial(divmod, 1, 0), {})


@pytest.mark.ci
@pytest.mark.xdist_group("stan")
def test_a_cold_start_compiles_and_leaves_the_cache_as_it_was():
    model, data = specs.regression(), data_for("regression", 0.1)
    options = {"peers": [FAMILIES / "regression.stan"], "targets": [Target("stan")], "seeds": 1}
    bench(model, data, Settings(), cold=False, **options)

    def cached():
        built = cache_root().glob("stan/conda/bin/cmdstan/**/*.o")
        return {path: path.stat().st_mtime_ns for path in (*cache_root().glob("stan/*/model"), *built)}

    before = cached()
    result = bench(model, data, Settings(), **options)
    assert before.items() <= cached().items() and result.verdict == "agree"
    for timing in result.timings:
        assert timing.compile_seconds > 5 * timing.seconds and timing.gradients > 8000


@pytest.mark.ci
@pytest.mark.xdist_group("stan")
def test_the_corpus_beside_the_programs_in_the_folder(monkeypatch, capsys):
    entries = [Entry(f"{name}-line", specs.regression) for name in ("first", "second")]
    monkeypatch.setitem(catalogue.FAMILIES, "lines", entries)
    for part in ("posteriors", "data/data", "models/stan"):
        Path(part).mkdir(parents=True)
    for name in ("first", "second"):
        Path(f"posteriors/{name}-line.json").write_text(json.dumps({"data_name": name, "model_name": "line"}))
    with ZipFile("data/data/first.json.zip", "w") as archive:
        archive.writestr("first.json", json.dumps(data_for("regression", 0.1)))
    command = ["bench", "--corpus", ".", "--published", "--backend", "stan", "--no-cold", "--seeds", "1"]
    assert main([*command, "--only", "lines"]) == 2
    assert "lacks the Stan program" in capsys.readouterr().err

    Path("models/stan/line.stan").write_text((FAMILIES / "regression.stan").read_text())
    assert main([*command, "--only", "lines", "--out", "rows.json"]) == 2  # the second has no data
    ours, *peers = json.loads(Path("rows.json").read_text())
    assert [row["program"] for row in peers] == ["published diagonal", "published dense"]
    for peer in peers:
        assert (peer["posterior"], peer["verdict"]) == ("first-line", "agree")
        assert peer["ours_over_peer"] == pytest.approx(ours["ess_per_second"] / peer["ess_per_second"])
    assert peers[0]["ess"] != peers[1]["ess"]

    assert main([*command, "--only", "first"]) == 0
    assert "geometric mean" in capsys.readouterr().out


@pytest.mark.ci
def test_a_script_with_no_main_guard_runs_once():
    Path("script.py").write_text(
        "from coin import right\n"
        "from crossbayes.agreement import Target\n"
        "from crossbayes.benchmark import bench\n"
        "print(bench(right, 'coin.json', peers='coin.py:renamed', targets=[Target('exact')], seeds=1))\n"
    )
    printed = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True).stdout
    assert printed.count("Pick exact") == 1 and "it has none of p" in printed
