"""Comparing sites: intervals for a new sample, and the plots."""

import json

import numpy as np
import pytest

from crossbayes.cli import main
from crossbayes.errors import InputError
from crossbayes.models.bags.richness import fit, plot
from tests.richness.test_fit import sample, words

SHARES = {
    "lognormal": np.random.default_rng(0).lognormal(0, 1.5, 150),
    "even": np.ones(100),
    "words": np.arange(1.0, 5000) ** -1.1,
    "mostly singletons": np.ones(3000),
}


@pytest.mark.parametrize("shares", SHARES.values(), ids=SHARES)
def test_a_new_sample_falls_in_its_interval(shares):
    rng, shares, sizes = np.random.default_rng(1), shares / shares.sum(), [30, 150, 300, 330, 600]
    table = fit(rng.multinomial(300, shares, 100), at=sizes).table
    low, high = (table[f"new_sample_{end}"].reshape(100, -1) for end in ("low", "high"))
    new = np.array([np.count_nonzero(rng.multinomial(size, shares, (20, 100)), axis=2) for size in sizes]).transpose(
        1, 2, 0
    )
    assert ((low <= new) & (new <= high)).mean(axis=(0, 1)).min() > 0.9
    # At the bag's own size the ideal width is 2 * 1.96 * sqrt(2) = 5.5 sd. Far beyond it, doubt adds more.
    assert ((high - low).mean(axis=0) < 7.5 * new.std(axis=(0, 1)) + 1)[:-1].all()
    within = table["at"] <= 300
    assert table["predicted_low"][within].tolist() == table["new_sample_low"][within].tolist()


def test_samples_of_one_community_overlap_at_the_smaller_size():
    table = fit([sample(200 + 100 * (seed % 2), SHARES["lognormal"], seed) for seed in range(40)], at=200).table
    assert np.greater.outer(table["predicted_low"], table["predicted_high"]).mean() < 0.005


ROWS = [
    ("p", "wet", "oak", 3),
    ("p", "wet", "ash", 1),
    ("q", "dry", "oak", 2),
    ("r", "wet", "elm", 1),
    ("r", "wet", "ash", 1),
]
TABLES = {
    "wide": "site,habitat,oak,ash,elm\np,wet,3,1,0\nq,dry,2,0,0\nr,wet,0,1,1\n",
    "long": "site,habitat,species,count\n" + "".join("{},{},{},{}\n".format(*row) for row in ROWS),
    "tokens": "site,habitat,species\n" + "".join("{},{},{}\n".format(*row) * row[3] for row in ROWS),
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_pooling_adds_up_each_type(tmp_path, capsys, text):
    (path := tmp_path / "sites.csv").write_text(text)
    assert main(["fit", str(path), "--pool", "--group", "habitat", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out) == list(fit({"wet": [3, 2, 1], "dry": [2]}).table.records())
    assert fit(path, pool=True).row("all") == fit({"all": [5, 2, 1]}).row("all")


@pytest.mark.parametrize(
    "source",
    [
        np.array([[3, 1, 0], [2, 1, 1]]),
        [{"oak": 3, "ash": 1}, {"elm": 1, "ash": 1, "oak": 2}],
        [list("xxxy"), list("zyxx")],
    ],
)
def test_pooling_objects(source):
    assert fit(source, pool=True).counts.spectra.counts_of(0).tolist() == [5, 2, 1]


def test_bags_that_name_no_types_cannot_be_pooled():
    with pytest.raises(InputError, match="which types they have in common"):
        fit([[3, 1], [2, 1, 1]], pool=True)


def test_plots_have_no_empty_panel():
    result = fit({"even": sample(400, np.ones(60)), "a": words(300), "b": words(500)}, at=[100, 900])
    assert [axes.get_xlabel() for axes in plot(result).axes] == ["tokens", "types in the bag, k", "tokens", "tokens"]
    assert len(plot(result, bags=["a"]).axes) == 1
    together = plot(result, together=True)
    (axes,) = together.axes
    assert [text.get_text() for text in together.legends[0].get_texts()] == ["even", "a", "b"]
    assert axes.get_ylim()[0] == 0 < result.table["new_sample_high"].max() <= axes.get_ylim()[1]
