"""Draws made elsewhere, in the files that other tools write."""

import gzip

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from crossbayes import Problem, Settings, native, solve
from crossbayes.agreement import against
from crossbayes.agreement.outside import read_draws
from crossbayes.codegen.program import program_for
from crossbayes.errors import InputError
from crossbayes.language import Gamma, Model, Normal
from crossbayes.results.draws import SampledPosterior
from tests.agreement.studies import SKEWED

LABELS = ["b", "a, c", "3", "d"]
PROBLEM = Problem(SKEWED.spec, SKEWED.data, labels={"bag": LABELS})


@pytest.fixture(scope="module")
def posterior():
    return solve(PROBLEM, Settings(chains=3, draws=20))


def assert_read(source, posterior, names=("alpha", "k")):
    values = read_draws(source, PROBLEM).values
    assert tuple(values) == names
    for name in names:
        np.testing.assert_array_equal(values[name], posterior.draws(name))


def renamed(frame, pattern, first):
    return frame.rename(columns={f"k[{label}]": pattern.format(first + i) for i, label in enumerate(LABELS)})


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda frame: frame, {}),
        (lambda frame: frame, {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}),
        (lambda frame: frame[frame.columns[::-1]], {"index": True}),
        (lambda frame: frame.sort_values(["chain", "alpha"]), {}),
        (lambda frame: frame.sort_values(["draw", "chain"]).drop(columns="draw"), {}),
        (lambda frame: renamed(frame, "k[{}]", 0), {}),
        (lambda frame: renamed(frame, "k[{}]", 1).rename(columns={"chain": ".chain", "draw": ".iteration"}), {}),
        (lambda frame: renamed(frame, "k.{}", 1), {"sep": "\t"}),
        (lambda frame: renamed(frame, "K[{}]", 1).rename(columns={"alpha": "ALPHA", "chain": "Chain"}), {}),
        (lambda frame: frame.assign(Alpha=0.5), {}),
    ],
    ids=[
        "ours",
        "European",
        "reordered",
        "sorted by value",
        "interleaved",
        "from 0",
        "from R",
        "from Stan",
        "capitals",
        "exact case wins",
    ],
)
def test_csv(tmp_path, posterior, change, options):
    change(posterior.to_dataframe()).to_csv(tmp_path / "draws.csv", **{"index": False} | options)
    assert_read(tmp_path / "draws.csv", posterior)


def test_chain_and_alpha_are_enough(tmp_path, posterior):
    posterior.to_dataframe()[["chain", "alpha"]].to_csv(tmp_path / "draws.csv", index=False)
    assert_read(tmp_path / "draws.csv", posterior, ("alpha",))


def test_a_column_in_another_case_that_does_not_fit_is_ignored(tmp_path, posterior):
    posterior.to_dataframe()[["chain", "alpha"]].assign(K=100).to_csv(tmp_path / "draws.csv", index=False)
    assert_read(tmp_path / "draws.csv", posterior, ("alpha",))


def test_case_is_not_guessed(tmp_path, posterior):
    path, frame = tmp_path / "draws.csv", posterior.to_dataframe()[["chain", "alpha"]]
    frame.rename(columns={"alpha": "Alpha"}).assign(ALPHA=1).to_csv(path, index=False)
    with pytest.raises(InputError, match="two columns for the same member of alpha"):
        read_draws(path, PROBLEM)

    m = Model("namesakes")
    m.report("ALPHA", 2 * m.sample("alpha", Gamma(shape=2, rate=1)))
    frame.rename(columns={"alpha": "ALPHA"}).to_csv(path, index=False)
    with pytest.raises(InputError, match="no draws of alpha"):
        read_draws(path, Problem(m.build(), {}))


def test_netcdf_is_matched_by_label(tmp_path, posterior):
    dataset = posterior.to_datatree()["posterior"].to_dataset().isel(bag=[2, 0, 3, 1])
    dataset.transpose("bag", ...).to_netcdf(tmp_path / "draws.nc", group="posterior", engine="h5netcdf")
    assert_read(tmp_path / "draws.nc", posterior)


def test_netcdf_from_arviz(tmp_path, posterior):
    import arviz

    draws = {name: posterior.draws(name) for name in ("alpha", "k")}
    data = arviz.from_dict(draws if arviz.__version__.startswith("0.") else {"posterior": draws})
    data.to_netcdf(str(tmp_path / "draws.nc"), engine="h5netcdf")
    assert_read(tmp_path / "draws.nc", posterior)


@pytest.mark.parametrize("options", [{}, {"save_warmup": True, "thin": 3}])
def test_real_cmdstan_files(tmp_path, options):
    model, data = native(SKEWED, Settings(backend="stan"))
    fit = model.sample(data, chains=2, iter_sampling=3000, seed=1, output_dir=tmp_path, show_progress=False, **options)
    files = sorted(tmp_path.glob("*.csv"))
    alpha = read_draws(files, SKEWED).values["alpha"]
    np.testing.assert_allclose(alpha.ravel(), fit.stan_variable("alpha"))
    assert against(SKEWED, files).verdict == "agree"
    for file in files:
        file.write_bytes(gzip.compress(file.read_bytes()))
    np.testing.assert_array_equal(read_draws(files, SKEWED).values["alpha"], alpha)


def test_chains_of_unequal_length_keep_their_ends(tmp_path):
    pd.DataFrame({"chain": [1] * 6 + [2] * 4, "alpha": range(10)}).to_csv(tmp_path / "draws.csv", index=False)
    notes = []
    assert read_draws(tmp_path / "draws.csv", PROBLEM, notes).values["alpha"].tolist() == [[2, 3, 4, 5], [6, 7, 8, 9]]
    assert "differ in length" in notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chain,alpha\n", "holds no draws"),
        ("chain,beta\n1,2\n", "no draws of alpha .* only 'chain', 'beta'"),
        ("alpha,beta\n1,2\n", "a column called chain"),
        ("chain,alpha\n1,2\n1,oops\n", "row 3, column 2"),
        ("chain,alpha\n1,2\n1,nan\n", "row 3, column 2"),
        ("chain,alpha\n1,2\n,3\n1,4\n", "row 3, column 1: this draw has no chain"),
        ("chain,alpha\n1,2\n1,3\n", "at least 4 draws"),
        ("chain,alpha,alpha\n1,2,3\n", "two columns"),
        ("chain,alpha,k[1]\n1,2,3\n", "each of its 4 members"),
        ("chain,draw,alpha\n1,1,2\n1,1,3\n", "row 3: this chain has a draw of that number"),
        ("chain,alpha\n" + "".join(f"{c},{x}\n" for c in "12" for x in "1234"), "the same draws"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "draws.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_draws(tmp_path / "draws.csv", PROBLEM)


def test_other_bad_input(tmp_path):
    xr.Dataset({"alpha": ("x", [1.0])}).to_netcdf(tmp_path / "flat.nc", engine="h5netcdf")
    for source, message in [
        (tmp_path / "flat.nc", "no group called posterior"),
        (tmp_path / "absent.csv", "cannot read"),
        ({"alpha": np.ones(9)}, r"shape \(chain, draw\)"),
        ([], "no draws"),
    ]:
        with pytest.raises(InputError, match=message):
            read_draws(source, PROBLEM)


def three_members(labels):
    m = Model()
    with m.plate("group"):
        m.sample("theta", Normal(loc=m.data("centre"), scale=1))
    return Problem(m.build(), {"centre": [0, 10, 20]}, labels={"group": labels})


THETA = np.random.default_rng(0).normal([0, 10, 20], 1, (2, 400, 3))
CHAIN = {"chain": np.repeat([1, 2], 400)}


@pytest.mark.parametrize(
    ("columns", "noted"),
    [
        ({"theta.1": 0, "theta.2": 1, "theta.3": 2}, ""),
        ({"theta.3": 2, "theta.1": 0, "theta.2": 1}, ""),
        ({"lp__": 0, "theta[3]": 2, "theta[1]": 0, "theta[2]": 1}, ""),
        ({"theta[1]": 0, "theta[2]": 1, "theta[3]": 2}, "positions"),
        ({"theta[3]": 0, "theta[1]": 1, "theta[2]": 2}, ""),
        ({"theta[2]": 2, "theta[1]": 1, "theta[3]": 0}, "labels"),
    ],
)
def test_labels_that_look_like_positions_in_a_csv(tmp_path, columns, noted):
    frame = pd.DataFrame(CHAIN | {name: THETA[..., member].ravel() for name, member in columns.items()})
    frame.to_csv(tmp_path / "draws.csv", index=False)
    notes = []
    assert (read_draws(tmp_path / "draws.csv", three_members(["3", "1", "2"]), notes).values["theta"] == THETA).all()
    assert [note.split()[-1] for note in notes] == [f"{noted}."] * bool(noted)


@pytest.mark.parametrize(
    ("labels", "dimension", "coordinates", "order"),
    [
        ("201", "theta_dim_0", [0, 1, 2], [0, 1, 2]),
        ("312", "theta_dim_0", [1, 2, 3], [0, 1, 2]),
        ("201", "group", [0, 1, 2], [0, 1, 2]),
        ("201", "group", None, [0, 1, 2]),
        ("201", "group", ["0", "1", "2"], [1, 2, 0]),
        ("312", "group", [1, 2, 3], [1, 2, 0]),
    ],
)
def test_labels_that_look_like_positions_in_netcdf(tmp_path, labels, dimension, coordinates, order):
    dataset = xr.Dataset({"theta": (("chain", "draw", dimension), THETA[..., order])})
    dataset = dataset.assign_coords({dimension: coordinates} if coordinates else {})
    dataset.to_netcdf(tmp_path / "draws.nc", group="posterior", engine="h5netcdf")
    assert (read_draws(tmp_path / "draws.nc", three_members(list(labels))).values["theta"] == THETA).all()


def test_the_names_that_generated_code_uses(tmp_path):
    m = Model()
    for name in ("lambda", "lambda_"):
        m.sample(name, Normal(loc=0, scale=1))
    problem = Problem(m.build(), {})
    identifiers = program_for(problem.marginalised).identifiers
    assert identifiers["lambda"] == "lambda_"
    for names in (list(identifiers), list(identifiers.values())):
        arrays = {name: THETA[..., i] for i, name in enumerate(names)}
        pd.DataFrame(CHAIN | {name: x.ravel() for name, x in arrays.items()}).to_csv(tmp_path / "draws.csv")
        dataset = xr.Dataset({name: (("chain", "draw"), x) for name, x in arrays.items()})
        dataset.to_netcdf(tmp_path / "draws.nc", group="posterior", engine="h5netcdf")
        for source in (arrays, tmp_path / "draws.csv", tmp_path / "draws.nc"):
            values = read_draws(source, problem).values
            assert (np.stack([values["lambda"], values["lambda_"]], axis=-1) == THETA[..., :2]).all()


@pytest.mark.parametrize(("every", "verdict"), [(400, "agree"), (20, "inconclusive")])
def test_divergences_are_read(tmp_path, every, verdict):
    problem, diverging = three_members(list("abc")), np.tile(np.arange(400) % every == 0, (2, 1))
    columns = CHAIN | {f"theta.{i + 1}": THETA[..., i].ravel() for i in range(3)}
    pd.DataFrame(columns | {"divergent__": 1 * diverging.ravel()}).to_csv(tmp_path / "stan.csv")
    pd.DataFrame(columns | {"diverging": diverging.ravel()}).to_csv(tmp_path / "pandas.csv")
    SampledPosterior(problem, Settings(), {"theta": THETA}, diverging).to_datatree().to_netcdf(
        tmp_path / "draws.nc", engine="h5netcdf"
    )
    for source in (*tmp_path.iterdir(), {"theta": THETA, "diverging": diverging}):
        assert (read_draws(source, problem).diverging == diverging).all()
    assert against(problem, tmp_path / "draws.nc").verdict == verdict


@pytest.mark.parametrize(
    ("sd", "shift", "form", "verdict", "named"),
    [
        (0.01, 0, "%.8g", "inconclusive", "8 significant digits"),
        (0.04, 0, "%.8g", "inconclusive", "8 significant digits"),
        (0.2, 0, "%.8g", "agree", "8 significant digits"),
        (0.2, 0.06, "%.8g", "disagree", "8 significant digits"),
        (0.04, 1, "%.8g", "disagree", "8 significant digits"),
        (0.4, 0, np.float32, "agree", "single precision"),
        (0.01, 0, "%.14g", "agree", None),
    ],
)
def test_rounding_in_written_draws_is_named_and_not_blamed(tmp_path, sd, shift, form, verdict, named):
    m = Model()
    m.sample("epoch", Normal(loc=2459000.53, scale=sd))
    m.sample("small", Gamma(shape=0.5, rate=1))
    rng = np.random.default_rng(0)
    epoch, small = rng.normal(2459000.53 + shift, sd, 4000), rng.gamma(0.5, size=4000).round(3)
    frame = pd.DataFrame({"chain": np.arange(4000) // 1000, "epoch": epoch, "small": small})
    if isinstance(form, str):
        frame.to_csv(tmp_path / "draws.csv", float_format=form)
    else:
        frame.astype({"epoch": form}).to_csv(tmp_path / "draws.csv")
    report = against(Problem(m.build(), {}), tmp_path / "draws.csv")
    assert report.verdict == verdict, report
    assert [named in note for note in report.notes if "rounded" in note] == [True] * bool(named)
