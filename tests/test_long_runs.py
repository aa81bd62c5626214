"""Sweeps that are interrupted, that run out of disk, that have failing fits, and that run on a cluster."""

import json
import os
import resource
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from crossbayes import Settings
from crossbayes.backend import load_backend
from crossbayes.cli import main
from crossbayes.errors import FitError, InputError, SetupError
from crossbayes.inference.tasks import run_tasks
from crossbayes.language import Beta, Binomial, Model
from crossbayes.models.bags.sweep import Grid, sweep
from crossbayes.sweeps import sweep as sweeps
from crossbayes.system.terminal import printable

SMALL = Grid(lambdas=[0.1], shapes=[1, 2], rates=[3])
STAN_SWEEP = ["sweep", "--backend", "stan", "--lambda", "0.1", "--shape", "1,2", "--rate", "3", "--jobs", "2"]


def crossbayes(*arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "crossbayes", *arguments], stderr=subprocess.PIPE, text=True, **options
    )


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stop_after(monkeypatch, batches):
    """Interrupt the sweep once it has done this many batches. Returns the list of those that it does."""
    done, fit_batch = [], sweeps._fit_batch

    def interrupted(*arguments):
        if len(done) == batches:
            raise KeyboardInterrupt
        done.append(arguments)
        return fit_batch(*arguments)

    monkeypatch.setattr(sweeps, "_fit_batch", interrupted)
    return done


@pytest.fixture(scope="module")
def stan_result(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "out.csv"
    assert main([*STAN_SWEEP, "--jobs", "1", "--out", str(path)]) == 0
    return path.read_text()


@pytest.mark.xdist_group("stan")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_a_stopped_sweep_resumes_and_leaves_nothing_behind(tmp_path, stan_result, stop):
    work, scratch = tmp_path / "work", tmp_path / "scratch"
    work.mkdir()
    scratch.mkdir()
    options = {"cwd": work, "env": os.environ | {"TMPDIR": str(scratch)}}
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job is born ignoring it
    first = crossbayes(*STAN_SWEEP, "--out", "out.csv", preexec_fn=heed_ctrl_c, **options)
    journal = work / "out.csv.partial.sqlite"
    wait_until(lambda: journal.exists() and journal.stat().st_size > 3 * 4096)  # more pages than the settings fill
    time.sleep(0.1)
    children = psutil.Process(first.pid).children(recursive=True)
    first.send_signal(stop)
    first.communicate()
    assert first.returncode in (130, -signal.SIGKILL) and not (work / "out.csv").exists()
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in children), 20)

    second = crossbayes(*STAN_SWEEP, "--out", "out.csv", **options)
    assert "Resuming" in second.communicate()[1]
    assert (work / "out.csv").read_text() == stan_result
    assert [path.name for path in (*work.iterdir(), *scratch.iterdir())] == ["out.csv"]


def test_a_full_disk_loses_nothing(tmp_path):
    """A limit on the size of files makes writes fail as a full disk does."""
    limited = crossbayes(
        "sweep",
        "--out",
        "out.csv",
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (80_000,) * 2),
    )
    assert "the same command will resume" in limited.communicate()[1]
    assert "Resuming" in crossbayes("sweep", "--out", "out.csv", cwd=tmp_path).communicate()[1]
    sweep(settings=Settings(), out=tmp_path / "whole.csv")
    assert (tmp_path / "out.csv").read_text() == (tmp_path / "whole.csv").read_text()
    assert len(list(tmp_path.iterdir())) == 2


def test_changed_settings_are_refused_and_the_journal_kept(tmp_path, monkeypatch):
    out = tmp_path / "out.csv"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_after(patch, 5)
        sweep(None, SMALL, Settings(), out=out)
    with closing(sqlite3.connect(tmp_path / "out.csv.partial.sqlite")) as journal:
        assert journal.execute("SELECT count(p_hidden) FROM fits").fetchone() == (10,)
    with pytest.raises(InputError, match="another grid"):
        sweep(None, Grid(lambdas=[0.2], shapes=[1, 2], rates=[3]), Settings(), out=out)
    with pytest.raises(InputError, match="another data set"):
        sweep(None, Grid(lambdas=[0.1], shapes=[1, 2], rates=[3], max_types=50), Settings(), out=out)
    with pytest.raises(InputError, match="another backend"):
        sweep(None, SMALL, Settings(backend="stan"), out=out)
    done = stop_after(monkeypatch, 99)
    assert len(sweep(None, SMALL, Settings(), out=out)) == 28 and len(done) == 9


def test_a_changed_model_is_refused(tmp_path, monkeypatch):
    def run(tosses):
        m = Model("coin")
        m.observe("heads", Binomial(n=tosses, p=m.sample("p", Beta(a=m.data("a"), b=1))))
        runs = [sweeps.Run({"coin": name}, {"heads": 7}) for name in "xy"]
        return sweeps.Sweep(m.build(), runs, {"a": [1]}, {"p": "p"}).run(Settings(), out=tmp_path / "out.csv")

    stop_after(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        run(20)
    with pytest.raises(InputError, match="another model"):
        run(100)


def coins(keys, grid=None, means=None):
    m = Model("coin")
    m.observe("heads", Binomial(n=20, p=m.sample("p", Beta(a=m.data("a"), b=m.data("A")))))
    runs = [sweeps.Run(each, {"heads": heads}) for heads, each in enumerate(keys)]
    return sweeps.Sweep(m.build(), runs, grid or {"a": [1, 2], "A": [3]}, means or {"p": "p"})


def test_a_journal_takes_any_names_of_columns(tmp_path, monkeypatch):
    names = ["batch", "Batch", "batch_", "rowid", "_ROWID_", 'a "b"', "ERROR"]
    keys = [{name: f"{name} {run}" for name in names[::step]} for run, step in enumerate([1, -1, 1])]
    whole = coins(keys).run(Settings())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_after(patch, 2)
        coins(keys).run(Settings(), out=tmp_path / "out.csv")
    done = stop_after(monkeypatch, 99)
    assert list(coins(keys).run(Settings(), out=tmp_path / "out.csv").records()) == list(whole.records())
    assert len(done) == 1


@pytest.mark.parametrize(
    ("sweep", "named"),
    [
        (coins([{"a": "x"}]), "two columns named a"),
        (coins([{}], means={"error": "p"}), "two columns named error"),
        (coins([{"x": "1"}, {"y": "1"}]), "the same keys"),
        (coins([{}], {"a": np.arange(1, 1100), "A": np.arange(1, 1100)}), "Excel holds"),
    ],
)
def test_a_table_that_cannot_be_written_is_refused_before_any_fit(tmp_path, monkeypatch, sweep, named):
    monkeypatch.setattr(sweeps, "_fit_batch", lambda *_: pytest.fail("it fitted"))
    with pytest.raises(InputError, match=named):
        sweep.run(Settings(), out=tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_the_output_and_its_name_reach_the_disk_before_the_journal_goes(tmp_path, monkeypatch):
    synced, out = [], tmp_path / "out.csv"
    journal = tmp_path / "out.csv.partial.sqlite"
    monkeypatch.setattr(
        os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, out.exists(), journal.exists()))
    )
    coins([{}]).run(Settings(), out=out)
    assert synced == [(out.stat().st_ino, False, True), (tmp_path.stat().st_ino, True, True)]


def test_a_journal_of_format_1_resumes(tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "out.csv.partial.sqlite")) as journal:
        journal.executescript(Path(__file__).with_name("journal_format_1.sql").read_text())
    whole = sweep(None, SMALL, Settings())
    done = stop_after(monkeypatch, 99)
    resumed = sweep(None, SMALL, Settings(), out=tmp_path / "out.csv")
    assert len(done) == 12
    np.testing.assert_allclose(resumed["k_mean"], whole["k_mean"], rtol=1e-9)


def test_two_sweeps_cannot_write_one_file(tmp_path, monkeypatch):
    fit_batch = sweeps._fit_batch

    def with_a_rival(*arguments):
        with pytest.raises(InputError, match="another sweep is writing"):
            sweep(None, SMALL, Settings(), out=tmp_path / "out.csv")
        return fit_batch(*arguments)

    monkeypatch.setattr(sweeps, "_fit_batch", with_a_rival)
    assert len(sweep(None, SMALL, Settings(), out=tmp_path / "out.csv")) == 28


@pytest.mark.xdist_group("stan")
def test_one_failed_chain_does_not_stop_the_others(monkeypatch, capsys, stan_result):
    backend = load_backend("stan")
    run_chain = backend.run_chain

    def failing(program, start, settings):
        if start.data["shape"] == 2 and len(start.data["k_weights"]) == 7:
            raise FitError("planted failure")
        return run_chain(program, start, settings)

    monkeypatch.setattr(backend, "run_chain", failing)
    assert main([*STAN_SWEEP, "--format", "csv"]) == 1
    output = capsys.readouterr()
    differing = set(output.out.splitlines()) - set(stan_result.splitlines())
    assert differing == {f"{name},7,0.1,2.0,3.0,,,,,,,,,0,,planted failure" for name in ("uniform", "skewed")}
    assert "2 of 28 fits gave no result" in output.err


def test_one_failed_quadrature_does_not_stop_the_others():
    table = sweep(None, Grid(lambdas=[0.1], shapes=[1, 1e300], rates=[1e-300, 2]), Settings())
    fine = (table["shape"] == 1) & (table["rate"] == 2)
    assert not any(table["error"][fine]) and any(table["error"])
    np.testing.assert_array_equal(np.isnan(table["k_mean"]), table["error"] != "")


@contextmanager
def worker_of(address, folder, cache="cache"):
    options = ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options]
    environment = os.environ | {"CROSSBAYES_CACHE": str(folder / cache)}
    with subprocess.Popen(command, env=environment, cwd=folder, stderr=subprocess.DEVNULL) as worker:
        try:
            yield worker
        finally:
            worker.kill()


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two worker processes on loopback, each with an empty compile cache of its own."""
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, local_directory=tmp_path) as scheduler:
        address = scheduler.scheduler_address
        with worker_of(address, tmp_path, "cache0") as first, worker_of(address, tmp_path, "cache1") as second:
            with Client(address, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
            yield scheduler, [first, second]


@pytest.mark.xdist_group("numpyro")
def test_a_cluster_gives_the_local_results_though_a_worker_is_killed(cluster, tmp_path):
    scheduler, workers = cluster
    settings, grid = Settings(backend="numpyro"), Grid(lambdas=[0.05], shapes=[1, 2], rates=[3], max_types=20)

    def kill_one_at_work():
        wait_until(lambda: list(tmp_path.glob("cache0/numpyro")))  # it has a batch in hand, and is compiling
        workers[0].kill()

    killer = threading.Thread(target=kill_one_at_work)
    killer.start()
    remote = sweep(None, grid, settings, scheduler=scheduler.scheduler_address)
    killer.join()
    assert workers[0].wait() == -signal.SIGKILL and list(tmp_path.glob("cache1/numpyro/*"))
    assert list(remote.rows()) == list(sweep(None, grid, settings).rows())


@pytest.mark.ci
@pytest.mark.parametrize(
    ("change", "found"),
    [
        ("import crossbayes.inference.tasks as e; e.version = lambda name: '0.0.1'", "has 0.0.1"),
        ("import sys; sys.modules['crossbayes.inference.tasks'] = None", "has an older one, or none"),
    ],
)
def test_a_worker_with_another_crossbayes_is_refused(cluster, change, found):
    scheduler, _ = cluster
    with scheduler.get_client() as client:
        client.run(exec, change, {})
    with pytest.raises(SetupError, match=f"need crossbayes .*{found}"):
        sweep(None, SMALL, Settings(), scheduler=scheduler.scheduler_address)


@pytest.mark.ci
def test_a_scheduler_needs_no_crossbayes_and_its_loss_is_one_line(tmp_path):
    without = "import sys; sys.modules['crossbayes'] = None; from distributed.cli.dask_scheduler import main; main()"
    file = tmp_path / "scheduler.json"
    options = ["--host=127.0.0.1", "--port=0", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    command = [sys.executable, "-c", without, *options, f"--scheduler-file={file}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as scheduler:
        try:
            wait_until(lambda: file.exists() and file.read_text().endswith("}"))
            address = json.loads(file.read_text())["address"]
            with worker_of(address, tmp_path):
                results = run_tasks(printable, map(str, range(500)), Settings(), address)
                assert next(results) == "0"
                scheduler.kill()
                with pytest.raises(SetupError, match="lost the Dask scheduler"):
                    list(results)
        finally:
            scheduler.kill()


def blas_threads(_=None):
    return {each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]}


def test_overlapping_runs_keep_blas_to_one_thread_until_the_last_ends():
    first, second = (run_tasks(blas_threads, range(2), Settings(jobs=1)) for _ in range(2))
    with threadpool_limits(2, "blas"):
        assert [next(first), next(second), *first, *second] == [{1}] * 4
        assert blas_threads() == {2}
