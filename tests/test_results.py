"""What a user hears of a bad fit, and the whole fit in ArviZ."""

import json
import warnings

import arviz as az
import numpy as np
import pytest

import crossbayes as cb
from crossbayes.cli import main
from crossbayes.errors import FitError
from crossbayes.inference.loading import load_spec
from crossbayes.models.bags.spec import bag_spec
from crossbayes.sampler import Chain, Sampler

CENTRED = """
from crossbayes.language import *
m = Model("centred")
mu, tau = m.sample("mu", Normal(loc=0, scale=5)), m.sample("tau", HalfCauchy(scale=m.data("scale")))
with m.plate("school"):
    m.observe("y", Normal(loc=m.sample("theta", Normal(loc=mu, scale=tau)), scale=m.data("sigma")))
"""
SCHOOLS = {
    "school": list("ABCDEFGÉ"),
    "y": [28, 8, -3, 7, -1, 1, 18, 12],
    "sigma": [15, 10, 16, 11, 9, 11, 10, 18],
    "scale": 5,
}
NUMPYRO = cb.Settings(backend="numpyro", jobs=1, without="all")  # which leaves the funnel in


@pytest.fixture
def centred(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(CENTRED)
    (tmp_path / "data.json").write_text(json.dumps(SCHOOLS))
    return load_spec("model.py")


def test_python_and_the_command_give_the_same_warning_once_and_the_same_fit(centred, capsys):
    with pytest.warns(cb.FitWarning, match="flagged") as caught:
        posterior = cb.infer(centred, SCHOOLS, NUMPYRO)
    ours = [each for each in caught if each.category is cb.FitWarning]
    assert [(str(each.message), each.filename) for each in ours] == [(posterior.warnings[0], __file__)]
    summary = posterior.summary()
    assert set(summary["divergences"]) == {posterior.diverging.sum()} != {0}
    assert summary["ess_tail"].min() == posterior.diagnostics.ess_tail

    with warnings.catch_warnings():
        warnings.simplefilter("error", cb.FitWarning)
        model = ["--model", "model.py", "--data", "data.json", "--without", "all"]
        assert main(["fit", *model, "--backend", "numpyro", "--jobs", "1", "--out", "fit.nc"]) == 0
    printed = capsys.readouterr()
    assert printed.err.count(f"warning: {posterior.warnings[0]}") == 1 and "theta[É]" in printed.out

    for fit in (az.from_netcdf("fit.nc"), posterior.to_datatree()):
        np.testing.assert_array_equal(fit["posterior"]["theta"].sel(school="É"), posterior.draws("theta")[..., -1])
        np.testing.assert_array_equal(fit["sample_stats"]["diverging"], posterior.diverging)
        assert fit["observed_data"]["y"].sel(school="A") == 28 and fit["constant_data"]["scale"] == 5
        theirs = az.summary(fit, round_to="none").loc[summary["quantity"]]
        np.testing.assert_allclose(theirs["mean"], summary["mean"])
        np.testing.assert_allclose(theirs["ess_bulk"], summary["ess"])


def test_a_grid_on_exact_reaches_arviz(tmp_path):
    data = {"counts": [[10, 1, 1], [4, 4]], "max_types": 100, "lambda": 0.05, "shape": 4}
    posterior = cb.infer(bag_spec(), data, cb.Settings(draws=50), grid={"rate": [1, 2]})
    assert posterior.warnings == []
    posterior.to_netcdf(tmp_path / "fit.nc")
    draws = posterior.to_datatree()["posterior"].to_dataset()
    assert draws["k"].dims == ("chain", "draw", "rate", "bag")
    assert az.from_netcdf(tmp_path / "fit.nc")["posterior"]["k"].equals(draws["k"])
    assert len(az.summary(posterior.to_datatree(), var_names=["k"])) == 4


class Scripted(Sampler):
    """Independent draws, but for the chains whose number is in `stuck`."""

    def __init__(self, *stuck):
        self.stuck, self.rng, self.count = stuck, np.random.default_rng(0), 0

    def run_chain(self, program, start, settings):
        spread, self.count = self.count not in self.stuck, self.count + 1
        shapes = {"mu": (), "tau": (), "theta": (8,)}
        values = {name: 1 + spread * self.rng.random((settings.draws, *shape)) for name, shape in shapes.items()}
        return Chain(values, np.zeros(settings.draws, bool), np.ones(settings.draws))


def test_a_good_fit_has_no_warning(centred):
    assert Scripted().solve(cb.Problem(centred, SCHOOLS), NUMPYRO).warnings == []


def test_a_chain_that_never_moves_gives_no_result(centred):
    with pytest.raises(FitError, match="never moved"):
        Scripted(2).solve(cb.Problem(centred, SCHOOLS), NUMPYRO)
    grid = Scripted(5).solve(cb.Problem(centred, SCHOOLS, {"scale": [1, 2, 3]}), NUMPYRO)
    assert np.isnan(grid.mean("mu")).tolist() == [False, True, False]
    (sentence,) = grid.warnings
    assert "scale=2" in sentence and "never moved" in sentence
