"""Indices and labels, which mean the same from Python as from a file."""

import pickle

import numpy as np
import pandas as pd
import pytest

import crossbayes as cb
from crossbayes.errors import InputError
from crossbayes.language import Model, Normal

Y = [10, 11, 20, 21]


def grouped(size=None):
    m = Model()
    with m.plate("group", size) as group:
        a = m.sample("a", Normal(loc=0, scale=50))
    with m.plate("row"):
        m.observe("y", Normal(loc=a[m.data("g", indexes=group)], scale=1))
    return m


@pytest.mark.parametrize(
    ("labels", "index", "shown"),
    [
        (["VC", "OJ"], ["VC", "VC", "OJ", "OJ"], ["VC", "OJ"]),
        (np.array(["VC", "OJ"]), pd.Series(["VC", "VC", "OJ", "OJ"], dtype="category"), ["VC", "OJ"]),
        ((372, 308), np.array([372.0, 372, 308, 308]), ["372", "308"]),
        (range(1, 3), [1, 1, 2, 2], ["1", "2"]),
        ([1, 0], [1, 1, 0, 0], ["1", "0"]),
        ([2**60, 2**60 + 1], [2**60, 2**60, 2**60 + 1, 2**60 + 1], [str(2**60), str(2**60 + 1)]),
    ],
)
def test_labels_stand_for_positions(labels, index, shown):
    data = {"group": labels, "g": index, "y": Y}
    problem, plain = cb.Problem(grouped(), data), cb.Problem(grouped(), {"g": [0, 0, 1, 1], "y": Y})
    for each in (problem, pickle.loads(pickle.dumps(problem)), problem.with_data({"y": Y})):
        assert (each.digest, each.labels) == (plain.digest, {"group": shown})
    summary = cb.infer(grouped(), data, cb.Settings()).summary()
    assert summary["quantity"].tolist() == [f"a[{label}]" for label in shown]
    assert summary["mean"] == pytest.approx(np.array([21, 41]) / (2 + 1 / 50**2))


def test_simulated_data_keep_their_labels():
    data = {"group": ["low", "high"], "g": ["high", "low", "high"]}
    simulated = cb.simulate(grouped(), data, fixed={"a": [-100, 100]}).data
    assert np.sign(simulated["y"]).tolist() == [1, -1, 1]
    assert cb.Problem(grouped(), simulated).labels == {"group": ["low", "high"]}


def test_labels_given_apart_leave_numbers_as_positions():
    labels = {"group": ["1", "0", "2"]}
    by_position, by_label = (cb.Problem(grouped(), {"g": g, "y": [1, 2]}, labels=labels) for g in ([0, 1], ["1", "0"]))
    assert by_position.digest == by_label.digest
    assert by_position.shape_of(by_position.spec["a"]) == (3,)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"g": [1, 1, 2, 2]}, r'1 of the 3 members of group empty: it seems to count from 1.*"group": \[1, 2\]'),
        ({"g": [308, 308, 372, 372]}, r'IDs.*"group": \[308, 372\]'),
        ({"g": [0, 0, 2, 2]}, '"group": 3'),
        ({"g": [5, 5, 10**12, 10**12]}, "IDs"),
        ({"g": [1, 1, 2, 2], "group": 2}, "cannot be 2; to count from 1"),
        ({"g": ["a", "a", "b", "b"]}, "the label 'a', so list the labels"),
        ({"g": ["a", "a", "b", None], "group": ["a", "b"]}, "None, which is not among the labels a, b"),
        ({"g": [1, 1, 1, 1], "group": [1, 1.0]}, "'1' twice"),
        ({"g": [0, 0, 1, 1], "row": ["a", "b"]}, "row is given as 2 members, but there are 4"),
    ],
)
def test_refusals_name_the_likely_cause(data, message):
    for use in (cb.Problem, cb.simulate):
        with pytest.raises(InputError, match=message):
            use(grouped(), data | {"y": Y})


@pytest.mark.parametrize(("size", "stated"), [(3, {}), (None, {"group": 3}), (None, {"group": [0, 1, 2]})])
def test_members_may_be_empty_where_the_plate_is_stated(size, stated):
    assert cb.infer(grouped(size), {"g": [1, 1, 2, 2], "y": Y} | stated, cb.Settings()).sd("a")[0] == pytest.approx(50)
