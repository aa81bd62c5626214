import pytest

from crossbayes.errors import InputError
from crossbayes.models.bags.design import paper_design, read_design


def test_the_papers_conditions_differ_only_in_how_the_tokens_fall():
    conditions = paper_design().conditions
    assert list(conditions) == ["uniform", "skewed"]
    for counts in conditions.values():
        assert counts.labels == tuple("1234567")
        assert counts.spectra.tokens.tolist() == [12, 18, 18, 6, 18, 6, 6]
        assert counts.spectra.types.tolist() == [3, 4, 5, 3, 2, 2, 1]
    assert conditions["skewed"].spectra.counts_of(0).tolist() == [10, 1, 1]


@pytest.mark.parametrize(
    ("last", "labels", "tokens"), [("1", ("1", "2", "10"), [7, 4, 6]), ("x", ("10", "2", "x"), [6, 4, 7])]
)
def test_bags_are_in_numeric_order_or_else_the_files(saved, last, labels, tokens):
    design = read_design(saved(f"Count;Colour;Trial\n5;red;10\n4;red;2\n1;blue;10\n7;red;{last}\n"))
    (counts,) = design.conditions.values()
    assert (counts.labels, counts.spectra.tokens.tolist()) == (labels, tokens)


@pytest.mark.parametrize("rows", ["1,A,2\n1,B,1\n1,Total,3", "1,A,2\n1,B,1\nTotal,,3", "-,,(draws)\n1,A,2\n1,B,1"])
def test_totals_and_units_are_not_types(saved, rows):
    (counts,) = read_design(saved(f"bag,type,count\n{rows}\n")).conditions.values()
    assert counts.spectra.counts_of(0).tolist() == [2, 1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,A,2\na,1,A,3", "row 3: type 'A' is already in bag '1'"),
        ("a,1,A,2\na,2,A,0", "bag '2' of condition 'a' is empty"),
        ("a,1,A,2\nA,2,A,1", "'A' is nearly 'a'"),
        ("a,1,A,2.5", "not a whole number"),
        ("a,,A,2", "the bag is missing"),
    ],
)
def test_bad_designs(saved, rows, message):
    with pytest.raises(InputError, match=message):
        read_design(saved(f"condition,bag,type,count\n{rows}\n"))
