"""`crossbayes agree --corpus`, on a small posteriordb that is made here."""

import csv
import json
from zipfile import ZipFile

import numpy as np
import pytest
from scipy.stats import binom

from crossbayes import Problem, Settings
from crossbayes.agreement import Case, Target, Workload, agree, agree_on_each
from crossbayes.cli import main
from crossbayes.language import Beta, Binomial, Model, Normal
from crossbayes.math import where
from crossbayes.models.corpus import ENTRIES, FAMILIES, agree_on_corpus, select

SURVEY, CAPTURE = "Survey_data-Survey_model", "M0_data-M0_model"
RETURNS, MOST = [9, 12, 10, 13], 20
NUMPYRO = [Target("numpyro")]


def add(folder, posterior, data, chains=None):
    root, data_name = folder / "posterior_database", posterior.split("-")[0]
    about = {"data_name": data_name, "reference_posterior_name": chains and posterior}
    (root / "posteriors").mkdir(parents=True, exist_ok=True)
    (root / "posteriors" / f"{posterior}.json").write_text(json.dumps(about))
    for place, name, content in [
        ("data/data", data_name, data),
        ("reference_posteriors/draws/draws", posterior, chains),
    ]:
        (root / place).mkdir(parents=True, exist_ok=True)
        with ZipFile(root / place / f"{name}.json.zip", "w") as archive:
            archive.writestr(f"{name}.json", json.dumps(content))


def database(folder, shift=0, draws=1000):
    """The survey's reference is drawn from a fine grid, and then moved by `shift` SDs."""
    grid = np.linspace(0, 1, 20_001)[1:-1]
    weights = sum(binom.pmf(np.array(RETURNS)[:, None], n, grid).prod(axis=0) for n in range(1, MOST + 1))
    theta = np.random.default_rng(0).choice(grid, (10, draws), p=weights / weights.sum())
    theta -= shift * theta.std()
    add(folder, SURVEY, {"k": RETURNS, "nmax": MOST, "m": 4}, [{"theta": chain} for chain in theta.tolist()])
    add(folder, CAPTURE, {"y": [[1, 0, 1], [0, 1, 0], [1, 1, 1], *[[0, 0, 0]] * 5]})
    return str(folder)


def test_rows_name_their_posterior_and_wrong_reference_draws_disagree(tmp_path, capsys):
    for shift, status, verdict in [(0, 0, "agree"), (0.25, 1, "disagree")]:
        command = ["agree", "--corpus", database(tmp_path, shift), "--only", "Survey_model", "--backend", "exact"]
        assert main([*command, "--format", "csv"]) == status
        rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
        assert {row["posterior"] for row in rows} == {SURVEY}
        assert [row["verdict"] for row in rows if row["backend"] == "exact and the reference draws"] == [verdict]


def test_a_short_reference_lowers_what_can_be_detected(tmp_path):
    def detectable(draws):
        reports = agree_on_corpus(database(tmp_path, draws=draws), SURVEY, Settings(), targets=[Target("exact")])
        assert reports.verdict == "agree"
        return reports.each[SURVEY].findings[-1].judgement.detectable

    assert detectable(80) > 1.5 * detectable(1000)


def test_the_worst_verdict_is_the_runs_and_each_is_shown(tmp_path, capsys):
    command = ["agree", "--corpus", database(tmp_path), "--only", SURVEY, "--only", CAPTURE, "--backend", "exact"]
    assert main(command) == 3  # with no reference draws, exact has nothing to be compared with
    shown = capsys.readouterr().out
    assert shown.index(f"{SURVEY}: agree") < shown.index(f"{CAPTURE}: inconclusive") < shown.index("Of 2, 1 agree")
    assert main([*command, "--out", str(tmp_path / "rows.json")]) == 3
    assert {row["posterior"] for row in json.loads((tmp_path / "rows.json").read_text())} == {SURVEY, CAPTURE}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--corpus", "{folder}/posterior_database/data"], "is not a copy of posteriordb"),
        (["--corpus", "{folder}", "--only", "arK-ark"], "did you mean arK-arK"),
        (["--corpus", "{folder}", "--only", SURVEY, "garch11"], "garch-garch11.json: No such file"),
        (["--corpus", "{folder}", "--model", "model.py:spec"], "--model does not go with --corpus"),
        (["--corpus", "{folder}", "counts.csv"], "FILE or --corpus"),
        (["--corpus", "{folder}", "--report", "{folder}/page.html"], "--report shows one posterior"),
        (["--only", SURVEY], "--only goes with --corpus"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, message, tmp_path, capsys):
    folder = database(tmp_path, draws=5)
    assert main(["agree", *(each.format(folder=folder) for each in arguments)]) == 2
    shown = capsys.readouterr()
    assert message in shown.err
    assert not shown.out


def test_damaged_files_are_named(tmp_path, capsys):
    command = ["agree", "--corpus", database(tmp_path, draws=5), "--only"]
    (tmp_path / "posterior_database/data/data/Survey_data.json.zip").write_text("cut off")
    add(tmp_path, "arK-arK", {"y": [1, 2, 3]})
    for name, message in [(SURVEY, "Survey_data.json.zip: File is not a zip file"), ("arK", "arK-arK needs 'K'")]:
        assert main([*command, name]) == 2
        assert message in capsys.readouterr().err


def test_posteriors_are_chosen_by_any_of_their_names_and_once():
    assert select() == list(ENTRIES.values())
    assert select(["markov", "hmm_example"]) == list(FAMILIES["markov"])
    assert [entry.name for entry in select("gp_regr")] == ["gp_pois_regr-gp_regr"]
    assert len(select("eight_schools")) == 2


def coin():
    m = Model("coin")
    m.observe("heads", Binomial(n=10, p=m.sample("p", Beta(a=1, b=1))))
    return Problem(m, {"heads": 7})


def test_a_workloads_tuning_gives_way_to_the_callers():
    workload = Workload(title="", cases=[], probes=[], template=coin(), tuning={"target_accept": 0.95}, length=3)
    assert workload.configure(Settings(draws=10)) == Settings(draws=30, chains=4, target_accept=0.95)
    assert workload.configure(Settings(target_accept=0.99)).target_accept == 0.99


def test_models_share_the_risk_of_a_false_alarm():
    problem = coin()
    case = Case("", problem, {"p": np.random.default_rng(0).beta(8, 4, (4, 1000))})
    workload = Workload(title="", cases=[case], probes=[], template=problem)

    def detectable(names):
        reports = agree_on_each(dict.fromkeys(names, workload), Settings(), targets=[Target("exact")])
        return reports.each["a"].findings[-1].judgement.detectable

    assert detectable("abc") > detectable("a")


def test_chains_that_differ_only_in_their_labels_agree_once_relabelled():
    m = Model("two_sides")
    with m.plate("part", 2):
        mu = m.sample("mu", Normal(loc=0, scale=2))
    m.observe("gap", Normal(loc=where(mu[0] > mu[1], mu[0] - mu[1], mu[1] - mu[0]), scale=0.1))
    problem, rng = Problem(m, {"gap": 3}), np.random.default_rng(0)
    precision = 1 / 8 + 1 / 0.1**2
    middle, gap = rng.normal(0, 2**0.5, (4, 1000)), rng.normal(300 / precision, precision**-0.5, (4, 1000))
    published = {"mu": np.stack([middle - gap / 2, middle + gap / 2], axis=-1)}

    def verdict(relabel):
        workload = Workload(title="", cases=[Case("", problem, published, relabel)], probes=[], template=problem)
        return agree(workload, Settings(jobs=1, metric="dense"), targets=NUMPYRO).verdict

    assert verdict(lambda draws: {"mu": np.sort(draws["mu"])}) == "agree"
    assert verdict(None) != "agree"
