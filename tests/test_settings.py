import argparse
import pickle
from dataclasses import replace

import numpy as np
import pytest

from crossbayes import Settings
from crossbayes.cli.options import add_settings, settings_from
from crossbayes.errors import InputError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_arguments_beat_variables_which_beat_the_file(folder, monkeypatch):
    (folder / "crossbayes.toml").write_text('\ufeffbackend = "stan"\r\nseed = 1\r\ndraws = 10\r\n', encoding="utf-8")
    monkeypatch.setenv("CROSSBAYES_SEED", "2")
    monkeypatch.setenv("CROSSBAYES_DRAWS", "20")
    settings = Settings.load(draws=30, seed=None)
    assert (settings.backend, settings.seed, settings.draws, settings.warmup) == ("stan", 2, 30, 1000)


def test_a_named_file_replaces_the_usual_one(folder):
    (folder / "crossbayes.toml").write_text("seed = 1")
    (folder / "other.toml").write_text('discrete = "enumerate"')
    assert Settings.load("other.toml") == Settings(discrete="enumerate")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('bakend = "stan"', "crossbayes.toml: unknown setting 'bakend'; the settings are backend, discrete, chains"),
        ('backend = "jags"', "unknown backend 'jags'; choose from exact, numpyro, pymc, stan"),
        ('discrete = "sum"', "choose from marginalise, enumerate"),
        ("chains = 0", "chains must be a whole number from 1"),
        ("draws = 1.5", "not 1.5"),
        ("seed = true", "not True"),
        ("target_accept = 1", "target_accept must be a number between 0 and 1"),
        ('metric = "full"', "choose from diagonal, dense"),
        ("start = 0", "start must give a value for each of some parameters"),
        ("backend = stan", "cannot read crossbayes.toml"),
    ],
)
def test_a_bad_file_is_named(folder, text, message):
    (folder / "crossbayes.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Settings.load()


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("CROSSBAYES_CHAIN", "2")
    with pytest.raises(InputError, match="CROSSBAYES_CHAIN: unknown setting"):
        Settings.load()


def test_a_missing_named_file_is_an_error():
    with pytest.raises(InputError, match=r"nowhere\.toml"):
        Settings.load("nowhere.toml")


def test_the_settings_of_nuts_come_from_each_source(folder, monkeypatch):
    (folder / "crossbayes.toml").write_text('metric = "dense"\n[start]\nmu = 1')
    monkeypatch.setenv("CROSSBAYES_TARGET_ACCEPT", "0.95")
    assert Settings.load().tuning == {"target_accept": 0.95, "metric": "dense", "start": {"mu": 1}}
    parser = argparse.ArgumentParser()
    add_settings(parser)
    flags = parser.parse_args(["--max-tree-depth", "12", "--start", "lambda=2", "--start", "theta=[0.5,1]"])
    assert settings_from(flags) == Settings(
        target_accept=0.95, max_tree_depth=12, metric="dense", start={"lambda": 2, "theta": np.array([0.5, 1])}
    )
    assert Settings(target_accept=0.8).tuning == {}


def test_the_default_backend_is_exact_but_unnamed():
    unnamed = pickle.loads(pickle.dumps(Settings.load(seed=1).with_default_chains(2)))
    assert unnamed.backend == "exact" and not unnamed.names_backend
    assert type(unnamed.backend) is type(unnamed.metric) is str  # netCDF and Dask take no subclass
    assert not unnamed.names_metric and pickle.loads(pickle.dumps(Settings(backend="exact"))).names_backend
    assert replace(unnamed, backend="exact").names_backend and Settings.load(backend="exact").names_backend
