"""What each optimising pass is worth: the time of a NumPyro chain with that pass left out."""

import numpy as np
import pytest

from crossbayes import Settings, solve
from crossbayes.compiler.pipeline import optimisations_for
from crossbayes.models.bags.spec import bag_spec
from tests.bags import SKEWED, bag_problem

OPTIMISATIONS = optimisations_for(bag_spec())

RNG = np.random.default_rng(0)
CASES = {
    "the paper's 7 bags": {"counts": SKEWED},
    "200 bags of 6 to 9": {"counts": [RNG.multinomial(n, RNG.dirichlet([0.5] * 9)) for n in RNG.integers(6, 10, 200)]},
    "8 bags of 100 or 200": {"counts": [RNG.multinomial(n, RNG.dirichlet([0.5] * 15)) for n in [100, 200] * 4]},
    "2 bags, k up to 20,000": {"counts": SKEWED[:2], "max_types": 20_000, "lambda": 0.002},
}
LEFT_OUT = {"none": (), **{each.__name__: (each,) for each in OPTIMISATIONS}, "all": OPTIMISATIONS}
SETTINGS = Settings(backend="numpyro", chains=1, jobs=1)


@pytest.mark.full
@pytest.mark.parametrize("left_out", LEFT_OUT)
@pytest.mark.parametrize("case", CASES)
def test_leaving_out(benchmark, results, case, left_out):
    passes = tuple(each for each in OPTIMISATIONS if each not in LEFT_OUT[left_out])
    problem, whole = bag_problem(**CASES[case], optimisations=passes), bag_problem(**CASES[case])
    if (
        LEFT_OUT[left_out]
        and problem.marginalised.factors[-1].log_density is whole.marginalised.factors[-1].log_density
    ):
        pytest.skip("the pass does not apply to these data")
    posterior = benchmark.pedantic(solve, (problem, SETTINGS), warmup_rounds=1, rounds=2)
    assert posterior.mean("alpha") == pytest.approx(
        solve(whole, Settings()).mean("alpha"), abs=5 * posterior.mcse("alpha")
    )
    results["passes"].append({"data": case, "left out": left_out, "milliseconds": 1e3 * benchmark.stats.stats.min})
