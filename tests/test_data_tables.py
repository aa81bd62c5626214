"""A spec's data from a table with a row for each observation."""

import numpy as np
import pandas as pd
import pytest

import crossbayes as cb
from crossbayes.errors import InputError
from crossbayes.language import Bernoulli, Model, Normal
from crossbayes.math import total

NAN = float("nan")


def trials():
    m = Model("trials")
    with m.plate("person"):
        skill = m.sample("skill", Normal(loc=m.data("age"), scale=1))
        with m.plate("trial"):
            m.observe("correct", Bernoulli(logit=skill))
    return m


@pytest.fixture
def read(tmp_path):
    def from_text(model, text):
        (tmp_path / "rows.csv").write_text(text)
        return cb.read_data(model, tmp_path / "rows.csv")

    return from_text


def schools():
    m = Model("schools")
    spread = m.data("spread")
    with m.plate("school") as school:
        effect = m.sample("effect", Normal(loc=m.data("sector"), scale=spread))
    with m.plate("pupil"):
        m.observe("score", Normal(loc=effect[m.data("s", indexes=school)] + m.data("age"), scale=1))
    return m


def test_a_csv_a_workbook_and_a_frame_give_each_plate_its_values(tmp_path, read):
    frame = pd.DataFrame(
        {"School": [10, 9, 10], "sector": [True, False, True], "spread": 2, "age": [7, 8, 9], "score": [0.5, NAN, 1.25]}
    )
    frame.to_excel(tmp_path / "rows.xlsx", index=False)
    text = "Scores of 2020\n\nschool;score;age;sector;spread;remark\n10;0,5;7;1;2;x\n9.0;NA;8;0;;\n10;1,25;9;;;\n"
    wanted = {"school": ["9", "10"], "s": ["10", "9", "10"], "sector": [0, 1], "spread": 2}
    wanted |= {"age": [7, 8, 9], "score": [0.5, NAN, 1.25]}
    model = schools()
    for found in (cb.read_data(model, frame), cb.read_data(model, tmp_path / "rows.xlsx"), read(model, text)):
        assert found.keys() == wanted.keys()
        for name, values in wanted.items():
            np.testing.assert_array_equal(found[name], values)


def test_long_rows_fill_two_plates(read):
    found = read(trials(), "person,trial,age,correct\nb,10,30,1\na,2,20,0\nb,2,30,0\n")
    assert (found["person"], found["trial"], found["age"].tolist()) == (["b", "a"], ["2", "10"], [30, 20])
    np.testing.assert_array_equal(found["correct"], [[0, 1], [0, NAN]])
    in_order = read(trials(), "person,age,correct\nb,30,1\na,20,0\nb,30,0\n")
    np.testing.assert_array_equal(in_order["correct"], [[1, 0], [0, NAN]])


def test_columns_with_one_stem_are_a_matrix_and_case_tells_names_apart(read):
    m = Model()
    with m.plate("predictor") as predictor:
        beta = m.sample("beta", Normal(loc=0, scale=1))
    with m.plate("row"):
        with predictor:
            x = m.data("x")
        m.observe("y", Normal(loc=total(x * beta, predictor), scale=m.data("Y")))
    found = read(m, "x_age,Y,x_height,y\n1,2,3,4\n5,6,7,8\n")
    assert found["predictor"] == ["age", "height"]
    assert [found[name].tolist() for name in "xYy"] == [[[1, 3], [5, 7]], [2, 6], [4, 8]]


def test_an_empty_line_of_one_column_is_a_missing_value(read):
    m = Model()
    mean = m.sample("mean", Normal(loc=0, scale=1))
    with m.plate("time"):
        m.observe("y", Normal(loc=mean, scale=1))
    for found in (read(m, "y\n\n1\n\n2\n3\n"), cb.read_data(m, pd.DataFrame({"y": [NAN, 1, NAN, 2, 3]}))):
        np.testing.assert_array_equal(found["y"], [NAN, 1, NAN, 2, 3])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("A,0,1,7,1\nA,1,1,8,2", "row 3: sector is one value for school A, but differs from row 2"),
        ("A,0,1,7,1\nB,1,2,8,2", "row 3: spread is a single number, but differs from row 2"),
        ("A,0,1,7,1\nB,1,1,,2", "row 3: age is missing; only an observed variable may be"),
        ("A,0,1,7,1\n,1,1,8,2", "row 3, column 1: the s is missing"),
        ("A,0,1,7,1\nNA,1,1,8,2", "row 3, column 1: 'NA' says that the s is missing"),
        ("A,0,1,7,1\na,0,1,8,2", "'a' is nearly 'A'"),
        ("1,0,1,7,1\n01,0,1,8,2", "'01' is nearly '1'"),
        ("A,0,1,7,1\nB,1,1,8,high", "row 3, column 5: 'high' is not a number"),
        ("A,0,1,7,1\nTotal,0,1,7,1", "row 3: 'Total' marks a summary"),
    ],
)
def test_a_bad_row_is_named(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(schools(), f"s,sector,spread,age,score\n{rows}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("person,trial,age,correct\na,1,2,1\na,1,2,1", "row 3: there is an earlier row for person a and trial 1"),
        ("age,correct\n2,1\n3,0", "correct needs a column that says which person each row is"),
        ("person,years,correct\na,2,1", "no column is named 'age'; the header has 'person', 'years', 'correct'"),
    ],
)
def test_a_bad_layout_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(trials(), text)


def test_rows_without_outcomes_still_give_the_members(read):
    found = read(trials(), "person,trial,age\nb,1,30\nb,2,30\n")
    assert (found["person"], found["trial"], found["age"].tolist()) == (["b"], ["1", "2"], [30])


def test_equal_rows_are_not_taken_for_one_observation(read):
    m = Model()
    m.observe("y", Normal(loc=m.sample("mean", Normal(loc=0, scale=1)), scale=1))
    with pytest.raises(InputError, match="row 3: there is an earlier row for y"):
        read(m, "y\n3\n3\n")
