"""The reproduction, against figures that were computed independently of this package."""

import numpy as np
import pytest
from scipy import stats

from crossbayes import Settings
from crossbayes.errors import InputError
from crossbayes.models.bags.study import study
from crossbayes.models.bags.study.scores import score
from crossbayes.models.bags.sweep import Grid
from crossbayes.reporting.table import Table


@pytest.fixture(scope="module")
def paper():
    return study(settings=Settings())


def rows(table, key):
    return {row[key]: row for row in table.records()}


@pytest.mark.parametrize(
    ("reading", "expected"),
    {
        "printed": (0.395, 0.592, 0.490, 0.132),
        "scale": (0.464, 0.549, 0.479, 0.132),
        "no k!/(k-m)!": (0.617, 0.399, 0.471, 0.037),
        "cap n": (0.399, 0.267, 0.253, -0.095),
        "cap 20": (0.901, 0.074, 0.862, 0.739),
        "cap 30": (0.893, 0.184, 0.836, 0.686),
    }.items(),
)
def test_each_reading_gives_the_reference_figures(paper, reading, expected):
    row = rows(paper.table("readings"), "reading")[reading]
    assert [row[name] for name in ("r", "rmse", "mean_r", "least_r")] == pytest.approx(expected, abs=5e-4)


def test_the_ranks_are_the_reference_ones(paper):
    readings, best = rows(paper.table("readings"), "reading"), next(paper.table("best").records())
    assert (readings["cap 20"]["r_rank"], readings["cap 30"]["r_rank"]) == (16, 27)
    assert readings["printed"]["significant"] == 125 - 76
    assert (best["lambda"], best["shape"], best["rate"], round(best["r"], 3)) == (0.05, 5, 2, 0.898)


def test_the_verdicts_part_what_reproduces_from_what_does_not(paper):
    claims = paper.table("claims")
    assert list(claims["verdict"]) == ["in sign only"] * 2 + ["does not"] * 4
    assert list(claims["cap_20_verdict"]) == ["reproduces"] * 5 + ["does not"]
    assert list(paper.table("findings")["verdict"]) == ["reproduces"] * 2 + ["cannot be checked"] * 3
    text = " ".join(str(paper).split())
    assert all(words in text for words in ("does not give the published fit", "conjecture", "digitised by a model"))


def test_scores_and_ranks_match_scipy(paper):
    fit, cells = paper.grid_fits[4], paper.cells
    predictions = fit.by_prior("p_hidden")
    pearson = stats.pearsonr(predictions, cells["share"], axis=1)
    likelihood = stats.binom.logpmf(cells["extrapolated"], cells["responses"], predictions).sum(axis=1)
    assert fit.table["r"] == pytest.approx(pearson.statistic)
    assert fit.table["p"] == pytest.approx(pearson.pvalue)
    assert fit.table["log_likelihood"] == pytest.approx(likelihood)
    assert list(fit.table["likelihood_rank"]) == list(stats.rankdata(-likelihood, "min"))
    assert list(fit.table["r_rank"]) == list(stats.rankdata(-pearson.statistic, "min"))


def test_r_is_undefined_where_people_do_not_vary():
    cells = Table({"responses": [10] * 3, "extrapolated": [1] * 3, "share": [0.1] * 3})
    model = np.array([0.2, 0.3, 0.5])
    found = score(model, 1 - model, cells)
    assert np.isnan(found["r"]) and np.isfinite(found["log_likelihood"])


def test_the_featured_fits_are_those_of_the_grid(paper):
    for featured in paper.featured:
        assert featured.table["p_hidden"] == pytest.approx(featured.grid_fit.by_prior("p_hidden")[featured.place])
        pmf, p_hidden = featured.last_bag("skewed")
        assert 1 - pmf.cdf(1) == pytest.approx(p_hidden)


def test_another_grid_makes_no_claims_about_the_paper():
    result = study(grid=Grid(lambdas=[0.1, 0.15], shapes=[4], rates=[2], max_types=30), settings=Settings())
    assert result.table("grid")["r"][1] == pytest.approx(0.893, abs=5e-4)
    with pytest.raises(InputError, match="no table 'claims'"):
        result.table("claims")


@pytest.mark.parametrize(
    "backend", ["numpyro", *(pytest.param(name, marks=pytest.mark.slow) for name in ("stan", "pymc"))]
)
def test_a_sampler_runs_the_featured_prior_and_says_so(backend):
    grid = Grid(lambdas=[0.15], shapes=[4], rates=[2], max_types=20)
    result = study(grid=grid, settings=Settings(backend=backend, jobs=1))
    (row,) = result.table("sampler").records()
    assert (row["agreement"], result.exit_status) == ("agree", 0)
    assert 0 < row["largest_error"] < 0.03 and row["r"] == pytest.approx(0.901, abs=0.02)
    assert f"14 fits of the grid on exact; 14 fits at the featured prior on {backend}" in " ".join(str(result).split())
    whole = study(grid=grid, settings=result.settings, whole_grid=True).table("readings")
    assert whole["backend"][0] == backend and whole["r"][0] == pytest.approx(0.901, abs=0.02)


def test_a_sampler_that_is_wrong_fails_the_study():
    result = study(
        grid=Grid(lambdas=[0.15], shapes=[4], rates=[2], max_types=20), settings=Settings(backend="numpyro", jobs=1)
    )
    for posterior in result.featured[0].posteriors:
        posterior.values["alpha"] *= 1.3
    assert result.table("sampler")["agreement"][0] == "disagree"
    assert result.exit_status == 1 and "numpyro against exact: disagree" in result.warnings[0]


def test_a_grid_that_rules_out_the_guesses_says_so():
    result = study(grid=Grid(lambdas=[0.9], shapes=[4], rates=[2], max_types=300), settings=Settings())
    assert "every prior rules out some of the guesses" in result.html()
