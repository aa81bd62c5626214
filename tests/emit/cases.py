"""Problems that between them use the whole language. Each entry makes its problem when it is called."""

from functools import partial
from pathlib import Path

import numpy as np

from crossbayes import Problem
from crossbayes.inference.loading import load_problem
from crossbayes.language import LogNormal, Model, Normal
from crossbayes.math import total
from crossbayes.models.bags.spec import pitman_yor_spec
from crossbayes.models.corpus import ENTRIES, PosteriorDatabase, cognitive, problem_of
from tests.bags import SKEWED, bag_problem
from tests.language import pieces, sequences, test_missing, test_vectors

ROOT = Path(__file__).parents[2]
POSTERIORDB = next(filter(Path.is_dir, [ROOT.parent / "shared" / "posteriordb"]), None)


def example(name):
    return load_problem(str(ROOT / "examples" / name / "model.py"), ROOT / "examples" / name / "data.json")


def sequence(name):
    m, data = Model(name), {}
    sequences.PIECES[name](m, data)
    return Problem(m, data)


def pitman_yor():
    priors = {"max_discount": 0.9, "min_log_concentration": -3, "max_log_concentration": 5}
    return Problem(pitman_yor_spec(), {"counts": SKEWED, **priors})


def imputed():
    m = Model("imputed")
    row, side = m.plate("row"), m.plate("side")
    mu = m.sample("mu", Normal(loc=0, scale=1))
    with side, row:
        wait = m.observe("wait", Normal(loc=mu, scale=1))
    with row:
        dose = m.observe("dose", LogNormal(loc=mu, scale=1))
        m.observe("effect", Normal(loc=total(wait * (1 + side.position), side), scale=dose))
    data = {"wait": [[0.3, None, None], [None, 1.2, None]], "dose": [None, 2, None], "effect": [0.5, None, -1]}
    return Problem(m, data)


def _cognitive():
    rng = np.random.default_rng(0)
    choices, counts, conditions = rng.integers(0, 2, (3, 6)), rng.integers(0, 9, (2, 4)), [0, 1, 1, 0, 1]
    return {
        "q_learning": {"choice": choices, "history": choices, "reward": rng.integers(0, 2, (3, 6))},
        "signal_detection": {"hits": counts[0], "false_alarms": counts[1], "signals": [9] * 4, "noises": [9] * 4},
        "guessers": {"correct": np.where(rng.random((3, 6)) < 0.2, np.nan, choices)},
        "ratings": {"threshold": 3, "condition": conditions, "rating": [0, 3, 2, 1, 2]},
        "response_times": {"deadline": 2, "condition": conditions, "time": [0.4, 2, 1.1, 0.7, 2]},
        "dawid_skene": {"kind": 3, "label": rng.integers(0, 3, (5, 2))},
    }


OWN = {
    **{name: partial(example, name) for name in ("change_point", "eight_schools", "mixture")},
    "bags": bag_problem,
    "pitman_yor": pitman_yor,
    **{name: partial(lambda n, x: Problem(getattr(cognitive, n)(), x), name, x) for name, x in _cognitive().items()},
    **{f"pieces_{name}": partial(lambda x: pieces.assemble(*x)[0], group) for name, group in pieces.GROUPS.items()},
    **{f"sequence_{name}": partial(sequence, name) for name in sequences.PIECES},
    **{f"vectors_{x.__name__}": partial(lambda x: test_vectors.assemble(x)[0], x) for x in test_vectors.PIECES},
    **{
        f"missing_{x.__name__}": partial(lambda x: test_missing.assemble(x)[0], x)
        for x in test_missing.PIECES
        if x is not test_missing.imputed  # which a plain program refuses
    },
    "imputed": imputed,
}
CORPUS = {
    name.partition("-")[2]: partial(lambda entry: problem_of(entry, PosteriorDatabase(POSTERIORDB)), entry)
    for name, entry in ENTRIES.items()
}
CASES = OWN | CORPUS
