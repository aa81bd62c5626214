"""What version 0.1.0 stored still opens. The digests and the journal here were written by that version."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from crossbayes import Settings
from crossbayes import language as cb
from crossbayes import math as cm
from crossbayes.models.bags.spec import bag_spec, pitman_yor_spec
from crossbayes.models.bags.sweep import sweep
from crossbayes.sweeps.fingerprint import fingerprint
from tests.bags import reference


def every_family_and_operation():
    m = cb.Model("everything")
    a, b = m.sample("a", cb.Normal(loc=0, scale=1)), m.sample("b", cb.Gamma(shape=2, rate=m.data("rate")))
    p, nu = m.sample("p", cb.Beta(a=1, b=b)), m.sample("nu", cb.Uniform(low=1, high=9))
    with m.plate("kind") as kind:
        share = m.sample("share", cb.Exponential(rate=b))
        spread = m.sample("s", cb.HalfNormal(scale=1)) + m.sample("t", cb.HalfCauchy(scale=1))
    with m.plate("case") as case:
        x, z = m.data("x"), m.sample("z", cb.Categorical(probs=share))
        on, k = m.sample("on", cb.Bernoulli(p=1 - cm.sigmoid(a))), m.sample("k", cb.Reciprocal(low=1, high=5))
        j = m.sample("j", cb.DiscreteUniform(low=0, high=case.size - 1))
        loc = cm.where((x > a) & (x <= 2) | (on != 1), cm.log1p(b) ** x, -abs(a) / cm.sqrt(b)) + cm.logit(p)
        m.observe("y1", cb.StudentT(df=nu, loc=loc + cm.total(share, kind), scale=spread[z]))
        m.observe("y2", cb.LogNormal(loc=cm.choose(on, cm.lgamma(b), cm.log_rising(b, k)), scale=cm.softplus(a)))
        m.observe("y3", cb.Cauchy(loc=cm.maximum(a, case.position) + cm.expm1(a) + j, scale=cm.minimum(b, 1)))
        m.observe("y4", cb.Binomial(n=k, p=p))
        m.observe("y5", cb.Poisson(rate=cm.exp(a)).at_least(1))
        m.observe("y6", cb.NegativeBinomial(mean=b, dispersion=nu).between(1, x).at_most(7))
        m.observe("y7", cb.Categorical(probs=[p, 0.5]))
        m.report("r", cm.log(b) * (z == 1))
    return m.build()


@pytest.mark.parametrize(
    ("spec", "digest"),
    [
        (bag_spec(), "f30b16d839afac15"),
        (bag_spec(sharing="group"), "3151b3c4faee8673"),
        (pitman_yor_spec(), "fe7afc3134f94438"),
        (every_family_and_operation(), "7bfca555755075ab"),
    ],
)
def test_a_spec_keeps_its_fingerprint(spec, digest):
    assert fingerprint(spec, spec.reports).startswith(digest)


def test_a_journal_of_the_papers_sweep_resumes(tmp_path, capsys):
    with closing(sqlite3.connect(tmp_path / "fits.csv.partial.sqlite")) as journal:
        journal.executescript(Path(__file__).with_name("paper_journal_format_1.sql").read_text())
    table = sweep(settings=Settings(), out=tmp_path / "fits.csv", progress=True)
    assert "125 of 1,750 fits are already stored" in capsys.readouterr().err
    np.testing.assert_allclose(table["p_hidden"], reference()["p_hidden"], rtol=0, atol=1e-8)
