"""Loading programs in each framework, and sampling them with its NUTS."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from crossbayes import CrossbayesError, Settings
from crossbayes.programs import load_program

EXAMPLE = Path(__file__).parents[2] / "examples" / "regression_ports"
PORTS = ["model.stan", "in_numpyro.py:model", "in_pymc.py:build", "spec.py:model"]


@pytest.mark.ci
@pytest.mark.parametrize("port", PORTS)
def test_each_framework_samples_its_own_program(port):
    program = load_program(f"{EXAMPLE}/{port}", EXAMPLE / "data.json")
    settings = Settings(backend="numpyro", chains=2, warmup=300, draws=500, max_tree_depth=4, jobs=2)
    program.compile(settings)
    found = program.sample(settings)
    assert program.parameters == {"alpha": (), "beta": (), "sigma": ()}
    assert found.values["beta"].shape == found.diverging.shape == found.steps.shape == (2, 500)
    assert found.steps.min() >= 1 and found.steps.max() < 2**4
    assert found.values["beta"].mean() == pytest.approx(1.955, abs=0.03)  # the slope by least squares
    assert np.array_equal(program.sample(replace(settings, jobs=1)).values["beta"], found.values["beta"])
    assert not np.array_equal(program.sample(replace(settings, seed=1)).values["beta"], found.values["beta"])


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        (
            "a.stan",
            "parameters {\n real x;\n}\nmodel {\n x ~ normal(y, 1);\n}",
            r"a.stan, line 5: Identifier .y. not in",
        ),
        ("a.stan", "parameters {\n real x\n}", r"a.stan, line \d: .*;"),
        ("a.py:f", "def f(:\n pass", r"a.py, line 1: SyntaxError"),
        ("a.py:f", "def f():\n return 1 / 0", r"a.py, line 2: ZeroDivisionError"),
        ("a.py:f", "def f(y, z=1):\n pass", r"a.py:f: it takes y, and the data have x"),
        ("a.py:g", "def f():\n pass", r"a.py:g: the file defines no 'g'; it has f"),
        ("a.py:f", "def f():\n return 3", r"a.py:f: expected a spec, .* but it gives int"),
        ("a.py:f", "import numpyro\ndef f():\n numpyro.sample('x', numpyro.distributions.Gamma())", r"line 3: TypeE"),
    ],
)
def test_a_program_that_does_not_load_gets_its_own_error_and_its_place(tmp_path, file, text, message):
    (tmp_path / file.partition(":")[0]).write_text(text)
    with pytest.raises(CrossbayesError, match=message) as caught:
        load_program(f"{tmp_path}/{file}", {"x": 1})
    assert caught.value.exit_status == 2 and "\n" not in str(caught.value)
