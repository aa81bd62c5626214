"""One posterior of each family, on NumPyro and one other sampler. `nox -s corpus` runs them all on all three."""

import pytest

from crossbayes import Settings
from crossbayes.agreement import Target
from crossbayes.models.corpus import agree_on_corpus

SECOND_SAMPLER = {
    "blr": "pymc",
    "dogs": "stan",  # which has Bernoulli logits in two plates
    "eight_schools_noncentered": "pymc",
    "Survey_model": "pymc",
    "low_dim_gauss_mix": "stan",
    "hmm_example": "stan",
    "gp_regr": "stan",
}


@pytest.mark.ci
@pytest.mark.parametrize(("name", "second"), SECOND_SAMPLER.items())
def test_the_samplers_agree(name, second, posteriordb):
    targets = [Target("numpyro"), Target(second)]
    (report,) = agree_on_corpus(posteriordb, name, Settings(jobs=1), targets=targets).each.values()
    assert report.verdict == "agree", report
    assert not report.left_out
