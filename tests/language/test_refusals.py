"""Faulty specs and data, as a user would write them, through the loader that `--model` and `--data` use."""

import json
import sys

import pytest

from crossbayes import Settings, emit, solve
from crossbayes.errors import InputError, SpecError, UnsupportedError
from crossbayes.inference.loading import load_problem, load_spec

START = """\
from crossbayes.language import *
from crossbayes.math import *
m = Model()
mu = m.sample("mu", Normal(loc=0, scale=1))
group, case = m.plate("group", size=2), m.plate("case")
with group: effect = m.sample("effect", Normal(loc=0, scale=1))
"""
FIRST_OWN_LINE = START.count("\n") + 1


@pytest.fixture
def load(tmp_path):
    def load(lines, data=None, name=":m"):
        (tmp_path / "mine.py").write_text(START + lines, encoding="utf-8")
        text = data if isinstance(data, str) else json.dumps({"case": 3} | (data or {}))
        (tmp_path / "data.json").write_text(text, encoding="utf-8")
        return load_problem(f"{tmp_path / 'mine.py'}{name}", tmp_path / "data.json")

    return load


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('m.sample("x", Gamma(1, 2))', "write Gamma(shape=..., rate=...)"),
        ('m.sample("x", Gamma(shape=1, scale=2))', "write Gamma(shape=..., rate=...)"),
        ('m.sample("x", Gamma(shape=1))', "missing 1 required keyword-only argument: 'rate'"),
        ('m.sample("x", Gama(shape=1, rate=2))', "name 'Gama' is not defined"),
        ('m.sample("x", Normal)', "expected a distribution"),
        ('m.sample("x", Normal(loc=0, scale=-1))', "must be a positive number, not -1"),
        ('m.sample("x", Normal(loc=[1, 2], scale=1))', "pass arrays in through m.data"),
        ('m.sample("x", Normal(loc=0, scale=mu))', "mu can be negative"),
        ('m.observe("x", Poisson(rate=mu + 2 * effect[0]))', "can be negative; use a link"),
        ('m.observe("x", Bernoulli(p=m.sample("r", Exponential(rate=1))))', "r can exceed 1"),
        ('m.observe("x", Binomial(n=exp(mu), p=0.5))', "mu is continuous"),
        ('m.sample("x", Uniform(low=2, high=1))', "cannot range from 2 to 1"),
        ('m.sample("x", Binomial(n=m.sample("n", Binomial(n=3, p=0.5)), p=0.5))', "must be numbers or data"),
        ('m.sample("x", Poisson(rate=2).between(0.5, 3))', "whole number, not 0.5"),
        ('m.sample("x", Categorical(probs=[]))', "probs must be a list"),
        ('m.sample("x", Categorical(probs=[0.5, -0.1]))', "0 or more, not -0.1"),
        ('with group: m.sample("x", Categorical(probs=exp(effect)))', "which is not open here"),
        ('m.sample("x", Normal(loc=effect, scale=1))', "a value for each group, but is outside that plate"),
        ('m.sample("x", Normal(loc=effect[mu], scale=1))', "mu is continuous"),
        ('m.sample("x", Normal(loc=mu[0], scale=1))', "cannot be indexed"),
        ('m.report("x", (effect * case.position)[0])', "one plate at a time"),
        ('m.report("x", effect[{case: 0}])', "only by the plates group"),
        ('m.report("x", effect[m.data("i", indexes=case)])', "i does not index group"),
        ('m.report("x", effect[m.sample("k", Poisson(rate=1))])', "k has no upper limit"),
        ('m.report("x", 1 if mu > 0 else 2)', "use where(condition, a, b)"),
        ('m.report("x", sum(effect))', "use a plate, or total"),
        ('m.report("x", total(effect))', "write total(values, plate)"),
        ('import math; m.report("x", math.exp(mu))', "use the functions in crossbayes.math"),
        ('m.report("x", Model().sample("other", Normal(loc=0, scale=1)))', "belongs to another model"),
        ('m.report("x", "mu")', "expected a number or a model value"),
        ('m.data("x"); m.data("x")', "already in use"),
        ('m.data("x", indexes="group")', "indexes must be a plate"),
        ('m.plate("x", size=0)', "positive whole number"),
        ('m.sample("x", UnlabelledMultinomial(mu))', "can only be observed"),
        ('m.observe("x", SymmetricDirichlet(1, size=3))', "proportions cannot be observed"),
        ('m.factor("x", effect)', "a value for each group, but is outside that plate"),
        ('m.factor("x", log(0))', "must be finite"),
        ('m.sample("x", Dirichlet(concentration=1, over=3))', "over must be a plate"),
        ('m.sample("x", Dirichlet(concentration=0, over=group))', "must be a positive number, not 0"),
        ('m.sample("x", Dirichlet(concentration=effect, over=group))', "can be negative"),
        ('m.sample("x", Dirichlet(concentration=exp(effect), over=case))', "outside that plate"),
        ('with group: m.sample("x", Dirichlet(concentration=1, over=group))', "declare it outside that plate"),
        ('m.sample("x", Ordered(Poisson(rate=1), over=group))', "with a continuous distribution"),
        ('m.sample("x", Ordered(Flat().at_least(effect), over=group))', "cannot vary along group"),
        ('m.observe("x", LKJ(concentration=1, over=group))', "cannot be observed"),
        ('m.sample("x", Multinomial(probs=1, over=group))', "can only be observed"),
        ('m.sample("x", MultivariateNormal(loc=0, over=group))', "either covariance=... or cholesky=..."),
        ('m.sample("x", MultivariateNormal(loc=0, covariance=effect, over=group))', "needs a square matrix"),
        ("x = mu % 2", "unsupported operand"),
    ],
)
def test_a_faulty_line_is_named_with_its_variable(load, line, message):
    with pytest.raises(SpecError) as caught:
        load(line)
    assert str(caught.value).startswith(f"mine.py, line {FIRST_OWN_LINE}: x: ")
    assert message in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("lines", "name", "message"),
    [
        ("x = (", ":m", f"mine.py, line {FIRST_OWN_LINE}: .*never closed"),
        ('m.data("a b")', ":m", "'a b': a name is up to 64"),
        ("with case, case: pass", ":m", "case: this plate is already open"),
        ('m.sample(\n"x",\nGamma(1, 2))', ":m", f"line {FIRST_OWN_LINE + 2}: x: "),
        ('def make():\n    m.sample("x", 1 / 0)', ":make", f"line {FIRST_OWN_LINE + 1}: x: ZeroDivisionError"),
        ("def make(size): return m", ":make", "make: TypeError: .*'size'"),
        ("def make(): pass", ":make", "expected a Model or a Spec, not NoneType"),
        ("empty = Model()", ":empty", "no latent variable"),
        ("", ":spec", "defines no 'spec'; it has m"),
        ("other = Model()", "", "needs a name, as in mine.py:name; it has m, other"),
        ("", "x:m", "cannot read .*mine.pyx"),
    ],
)
def test_faulty_files(load, lines, name, message):
    with pytest.raises((SpecError, InputError), match=message):
        load(lines, name=name)


OBSERVED = """\
with case:
    g, exposure = m.data("g", indexes=group), m.data("exposure")
    m.observe("y", Poisson(rate=exposure * exp(mu + effect[g])))
"""
GOOD = {"g": [0, 1, 1], "exposure": [1, 2, 1], "y": [0, 4, 2]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, "needs data for g, exposure, y"),
        (GOOD | {"y": [0, 4]}, "y has 2 values along case, but there are 3"),
        (GOOD | {"y": 4}, "y must be an array by case"),
        (GOOD | {"exposure": [1, None, 2]}, "nothing missing"),
        (GOOD | {"y": [0, [1], 2]}, "rectangular array"),
        (GOOD | {"y": [0, 1.5, 2]}, r"y = 1.5 is impossible under Poisson.*\(case number 2\)"),
        (GOOD | {"g": [1, 2, 2]}, "g indexes group from 0 to 1, so it cannot be 2"),
        (GOOD | {"exposure": [1, 0, 1]}, r"exposure is 0 \(case number 2\)"),
        (GOOD | {"case": ["a", "b"]}, "case is given as 2 members, but there are 3"),
        (GOOD | {"group": ["a", "a"]}, "'a' twice"),
        (GOOD | {"group": ["a", "b"], "g": ["a", "b", "c"]}, "g holds 'c'"),
        ('{"y": [1], "y": [2]}', "'y' is given twice"),
        ('{"y": [1,', "cannot read .* as JSON: .*line 1"),
        ("[1, 2]", "must hold a JSON object"),
    ],
)
def test_faulty_data(load, data, message):
    with pytest.raises(InputError, match=message):
        load(OBSERVED, data)


@pytest.mark.parametrize(
    ("index", "bad"), [("-1", -1), ("case.position", 2), ('m.sample("k", Binomial(n=2, p=0.5))', 2), ("0.5", 0.5)]
)
def test_an_index_must_stay_on_its_plate(load, index, bad):
    with pytest.raises(InputError, match=f"in x, .* along group from 0 to 1, so it cannot be {bad}"):
        load(f'm.report("x", effect[{index}])')


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        ("Dirichlet(concentration=1", [0.5, 0.6], "must add up to 1, not 1.1"),
        ("Dirichlet(concentration=1", [0, 1], "y = 0 is impossible"),
        ("Multinomial(probs=1, n=3", [1, 1], "adds up to 2, but its n is 3"),
        ("MultivariateNormal(loc=0, covariance=1 - eye", [0, 0], "must be positive definite"),
        ("MultivariateNormal(loc=0, covariance=exp(effect) * (1 + eye)", [0, 0], "must be symmetric"),
        ("MultivariateNormal(loc=0, cholesky=exp(mu) + eye", [0, 0], "must be 0 above its diagonal"),
    ],
)
def test_faulty_vectors(load, family, y, message):
    with pytest.raises(InputError, match=message):
        load(f'eye = group.position == group.twin.position\nm.observe("y", {family}, over=group))', {"y": y})


LATENT = 'with case: z = m.sample("z", Bernoulli(p=0.5))\n'


@pytest.mark.parametrize(
    ("lines", "settings", "message"),
    [
        (LATENT + 'm.sample("x", Normal(loc=total(z, case), scale=1))', {}, r"line \d+: .*sum out z, because x"),
        (LATENT + 'm.sample("x", Normal(loc=z[0] * z[1], scale=1))', {}, "sum out z, because x"),
        ('m.sample("k", Poisson(rate=3).at_most(2e6))', {}, "k has over 1,000,000 possible values"),
        ('for n in "abc": m.sample(n, Normal(loc=0, scale=1))', {}, "up to 3 coupled parameters"),
        ('m.sample("x", Normal(loc=total(effect, group), scale=1))', {}, "members of effect one at a time"),
        ('m.sample("x", Normal(loc=effect[0] * effect[1], scale=1))', {}, "members of effect one at a time"),
        ('with group, case: m.sample("x", Normal(loc=0, scale=1))', {}, "x is in more than one plate"),
        ('m = Model(); m.sample("z", Bernoulli(p=0.5))', {"backend": "stan"}, "NUTS needs a continuous parameter"),
    ],
)
def test_what_a_pass_or_backend_cannot_do_is_refused_by_name(load, lines, settings, message):
    problem = load(lines)
    with pytest.raises(UnsupportedError, match=message):
        (emit if settings else solve)(problem, Settings(**settings))


@pytest.mark.parametrize("name", ["", ":m", ":spec", ":make"])
def test_labels_reach_the_results(load, name):
    lines = OBSERVED + "spec = m.build()\ndef make(): return m"
    labelled = load(lines, "\ufeff" + json.dumps(GOOD | {"group": ["x", "y"], "g": ["x", "y", "y"]}), name)
    summary = solve(labelled, Settings()).summary()
    assert summary["quantity"].tolist() == ["mu", "effect[x]", "effect[y]"]
    assert (summary["mean"] == solve(load(lines, GOOD), Settings()).summary()["mean"]).all()


def test_a_file_runs_as_a_module_beside_its_neighbours(tmp_path, capsys):
    (tmp_path / "neighbouring_priors.py").write_text(START)
    (tmp_path / "mine.py").write_text("from neighbouring_priors import m\nprint(1)\nassert __name__ != '__main__'")
    before = list(sys.path)
    assert [site.name for site in load_spec(f"{tmp_path / 'mine.py'}:m").sites] == ["mu", "effect"]
    assert sys.path == before and capsys.readouterr().out == ""
