import csv
import io
import json
import os
import shlex
import subprocess
import sys

import pytest

from crossbayes.cli import COMMANDS, main
from tests.bags import reference

ONE_PRIOR = ["--lambda", "0.1", "--shape", "2", "--rate", "3"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def design(folder, *rows):
    (folder / "design.csv").write_text("\n".join(["condition,bag,type,count", *rows]))
    return "design.csv"


def test_sweep_does_the_papers_fits_at_full_precision(capsys):
    assert main(["sweep", "--format", "csv"]) == 0
    output = capsys.readouterr()
    rows = list(csv.DictReader(io.StringIO(output.out)))
    assert [float(row["k_mean"]) for row in rows] == pytest.approx(reference()["k_mean"], abs=1e-8)
    assert not output.err


def test_a_terminal_gets_a_short_view_and_is_told_how_to_get_the_rest(folder, capsys, monkeypatch):
    def printed(*arguments):
        assert main(["sweep", *arguments]) == 0
        return capsys.readouterr().out.splitlines()

    piped = printed()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    _, *rows, _, count, advice = printed()
    middle = [line.split() for line in piped if line.split()[2:5] == ["0.15", "3", "3"]]
    assert len(piped) == 1751 and [row.split() for row in rows] == middle
    assert "14 of 1,750" in count and "--out" in advice and "--format table" in advice
    assert printed("--format", "table") == piped and len(printed(*ONE_PRIOR)) == 15
    assert "20 of 125" in printed(design(folder, "a,1,x,3"))[-2]


@pytest.mark.xdist_group("stan")
def test_the_config_file_picks_the_backend_and_short_chains_are_flagged(folder, capsys):
    (folder / "crossbayes.toml").write_text('backend = "stan"\ndraws = 20')
    assert main(["sweep", design(folder, "a,1,x,4", "a,1,y,1"), *ONE_PRIOR, "--format", "json"]) == 0
    output = capsys.readouterr()
    (row,) = json.loads(output.out)
    assert {"p_hidden_mcse", "k_mean_mcse", "alpha_mean_mcse", "ess", "rhat", "divergences"} <= set(row)
    assert "ess" in row["flag"] and "1 of 1 fits may not have converged" in output.err


@pytest.mark.parametrize(
    ("rows", "arguments", "named"),
    [
        (["a,1,x,-3"], [], "-3"),
        (["a,1,x,2.5"], [], "2.5"),
        (["a,1,x,1", "a,1,y,1", "a,1,z,1"], ["--max-types", "2"], "3 types, but the prior allows at most 2"),
        (["a,1,x,1", "a,2,y,1", "a,2,z,1"], ["--max-types", "1"], "condition a, bag 2"),
        (["a,1,x,3"], ["--lambda", "0.1,1.5"], "lambda (the p of k) must be strictly between 0 and 1, not 1.5"),
        (["a,1,x,3"], ["--lambda", "0"], "not 0"),
        (["a,1,x,3"], ["--rate", "nan"], "nan"),
        (["a,1,x,3"], ["--shape=-1"], "not -1"),
        (["a,1,x,3"], ["--shape", "1;2"], "'1;2'"),
        (["a,1,x,3"], ["--backend", "jags"], "choose from exact, numpyro, pymc, stan"),
        (["a,1,x,3"], ["--out", "design.csv"], "is also an input"),
        (["a,1,x,3"], ["--out", "no/such.csv"], "no folder"),
        (
            ["a,1,x,3"],
            [f"--{name}={','.join(['0.5'] * 200)}" for name in ("lambda", "shape", "rate")],
            "8,000,000 fits",
        ),
    ],
)
def test_bad_input_gets_one_line_and_status_2(folder, capsys, rows, arguments, named):
    assert main(["sweep", design(folder, *rows), *arguments]) == 2
    output = capsys.readouterr()
    assert named in output.err and output.err.count("\n") == 1 and not output.out


def test_emit_writes_a_program_and_its_data(folder):
    assert main(["emit", "--backend", "stan", "--out", "bags.stan"]) == 0
    assert "gamma_lpdf(alpha" in (folder / "bags.stan").read_text()
    assert json.loads((folder / "bags.data.json").read_text())["n_bag"] == 7


def imported_by(*arguments):
    script = "import sys, crossbayes.cli\ntry: crossbayes.cli.main(sys.argv[1:])\nexcept SystemExit: pass\n"
    result = subprocess.run(
        [sys.executable, "-c", script + "print(*sys.modules)", *arguments], capture_output=True, text=True, check=True
    )
    return set(result.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_imports_nothing_heavy(command):
    assert "numpy" not in imported_by(command, "--help")


def test_labels_in_any_script_reach_an_ascii_pipe(tmp_path):
    (tmp_path / "design.csv").write_text("condition,bag,type,count\nSüd,1,x,3\n", encoding="utf-8")
    command = [sys.executable, "-m", "crossbayes", "sweep", tmp_path / "design.csv", *ONE_PRIOR]
    result = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True)
    assert "Süd" in result.stdout.decode()


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [
        (">&-", 2, "stdout is closed"),
        (">/dev/full", 2, "No space left"),
        ("--out out.csv >&- <&-", 0, ""),
        ("--max-types 1 2>&-", 2, ""),
    ],
)
def test_a_closed_or_full_stream(folder, ending, status, said):
    command = shlex.join([sys.executable, "-m", "crossbayes", "sweep", *ONE_PRIOR])
    result = subprocess.run(f"{command} {ending}", shell=True, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", bool(said))
    assert said in result.stderr and (status or len((folder / "out.csv").read_text().splitlines()) == 15)


def test_the_exact_sweep_imports_no_framework():
    assert not {"jax", "pymc", "cmdstanpy", "pandas", "xarray", "matplotlib", "scipy.stats"} & imported_by(
        "sweep", *ONE_PRIOR
    )
