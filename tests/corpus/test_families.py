"""One posterior of each family on the three samplers. `nox -s corpus` runs them all."""

import pytest

from crossbayes import Settings
from crossbayes.models.corpus import agree_on_corpus

CHEAPEST = [
    "blr",
    "GLM_Poisson_model",
    "eight_schools_noncentered",
    "Survey_model",
    "low_dim_gauss_mix",
    "hmm_example",
    "gp_regr",
]


@pytest.mark.ci
@pytest.mark.parametrize("name", CHEAPEST)
def test_the_samplers_agree(name, posteriordb):
    (report,) = agree_on_corpus(posteriordb, name, Settings(jobs=1)).each.values()
    assert report.verdict == "agree", report
    assert not report.left_out
