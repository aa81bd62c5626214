from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from crossbayes.errors import InputError
from crossbayes.models.bags.counts import read_counts
from crossbayes.partitions.spectra import Spectra

BAGS = [[5, 1, 1], [3, 2]]


def lists(counts):
    return [counts.spectra.counts_of(bag).tolist() for bag in range(len(counts))]


TWO_BAGS = {
    "bags-in-rows": [
        "site,oak,ash,yew / A,5,1,1 / B,0,3,2",
        "Plot ID,NA,none,true / 101,5,1,1 / 7,,3,2",
        "core,1001,1002,1003 / 1,5,1,1 / 2,NA,3,2",
        ",sp1,sp2,sp3 / A,5,1,1 / B,-,3,2",
        ",plot,oak,ash,yew / 0,A,5,1,1 / 1,B,0,3,2",
        "site,Year,habitat,oak,ash,yew,Depth (m),notes / A,2020,wet,5,1,1,3, / B,2021,dry,0,3,2,4,",
        "site,year,oak,ash,yew / A,2020,5,1,1 / A,2021,0,3,2",
        "site,oak,ash,yew,Total / A,5,1,1,7 / B,0,3,2,5 / Total,5,4,3,12",
        "site,Sum,oak,ash,yew / A,7,5,1,1 / B,5,0,3,2 / ,12,5,4,3",
        "site,oak,ash,yew,N / A,5,1,1,7 / B,0,3,2,5",
        "document,the,total,of / 1,5,1,1 / 2,3,0,2",
        "document,year,cat,the / 1,1,1,5 / 2,0,2,3",
        "bag,W,X,Y / 1,5,1,1 / 2,0,3,2",
        "oak,ash,yew,site / 5,1,1,A / 0,3,2,B",
    ],
    "bags-in-columns": [
        "species,A,B / oak,5,0 / ash,1,3 / yew,1,2",
        "species,N,S / oak,5,0 / ash,1,3 / yew,1,2",
        "species,day,night / oak,5,0 / ash,1,3 / yew,1,2",
        "species,Site (A),Site (B) / oak,5,0 / ash,1,3 / yew,1,2",
        "OTU,1,2 / 338,5,0 / 289,1,3 / 17,1,2",
        "Art,site1,site2 / oak,5,0 / ash,1,3 / yew,1,2",
        "# QIIME / #OTU ID\tA\tB\ttaxonomy / 338\t5.0\t0.0\tk; p / 289\t1.0\t3.0\tk; p / 17\t1.0\t2.0\tk; q",
        "genus,species,A,B / Acer,alba,5,0 / Salix,alba,1,3 / Taxus,baccata,1,2",
        "species,A,B,total / oak,5,0,5 / ash,1,3,4 / yew,1,2,3 / TOTAL,7,5,12",
    ],
    "long": [
        "site,species,count / A,oak,5 / A,NA,1 / A,true,1 / B,NA,3 / B,none,2",
        "Abundance,OTU ID,Sample / 5,1,1 / 1,2,1 / 3,2,2 / 1,3,1 / 2,3,2",
        "region,species,n / A,oak,5 / A,ash,1 / A,yew,1 / B,ash,3 / B,yew,2",
        "site,species,count,mass / A,oak,5,2.5 / A,ash,1,3 / A,yew,1,1 / B,ash,3,1 / B,yew,2,9",
        "site,species,count / A,oak,4 / A,ash,1 / A,yew,1 / B,ash,3 / B,yew,2 / A,oak,1",
        "site,species,count / A,oak,5 / A,ash,1 / A,yew,1 / A,Total,7 / B,ash,3 / B,yew,2 / B Total,,5 / Total,,12",
        "site,species,count / A,oak,5 / A,ash,1 / A,yew,1 / site,species,count / B,ash,3 / B,yew,2",
        "chapter,word,count / 1,the,5 / 1,total,1 / 1,all,1 / 2,all,2 / 2,of,3",
        "condition,bag,type,count / x,1,A,5 / x,1,B,1 / x,1,C,1 / y,1,A,3 / y,1,B,2",
        "Site:,Harvard,USA / Plot,Species,Count / A,oak,5 / A,ash,1 / A,yew,1 / B,ash,3 / B,yew,2",
        "site,count / A,5 / A,1 / A,1 / B,3 / B,2",
    ],
    "spectrum": [
        "sample,count,n_types / A,1,2 / A,5,1 / B,2,1 / B,3,1",
        "n_species,site,abundance / 2,A,1 / 1,A,5 / 1,B,2 / 1,B,3 / 0,B,4",
        "site,count,frequency / A,1,2 / A,5,1 / B,2,1 / B,3,1",
    ],
    "tokens": [
        "site,species,year / "
        + " / ".join(f"{a},{b},2020" for a, b in zip("AAAAAAABBBBB", "xxxxxyzyyyzz", strict=True))
    ],
}


@pytest.mark.parametrize(("layout", "text"), [(layout, text) for layout, texts in TWO_BAGS.items() for text in texts])
def test_the_header_settles_the_layout(read, layout, text):
    counts = read(text)
    assert (counts.layout, lists(counts)) == (layout, BAGS)
    assert lists(read(text, layout=layout)) == BAGS


@pytest.mark.parametrize(
    ("text", "layout", "expected"),
    [
        (",oak,ash,yew / A,5,1,1 / B,0,3,2", "bags-in-rows", BAGS),
        (",A,B / oak,5,0 / ash,1,3 / yew,1,2", "bags-in-columns", BAGS),
        ("5,1,1 / 3,2", "bags-in-rows", BAGS),
        ("A,5,1,1 / B,0,3,2", "bags-in-rows", BAGS),
        ("Parzelle,oak,ash / 1,5,1 / 2,3,2 / 3,0,4", "bags-in-rows", [[5, 1], [3, 2], [4]]),
        ("A,oak,5 / A,ash,1 / A,yew,1 / B,ash,3 / B,yew,2", "long", BAGS),
        ("1,1,5 / 1,2,1 / 1,3,1 / 2,2,3 / 2,3,2", "long", BAGS),
        ("species,core,treatment / oak,5,0 / ash,1,3 / yew,1,2", "bags-in-columns", BAGS),
        ("index,frequency / 1,2 / 5,1", "spectrum", BAGS[:1]),
        ("5 / 1 / 1", "long", BAGS[:1]),
        ("1,2 / 5,1", "spectrum", BAGS[:1]),
        ("individuals,species / 1,2 / 5,1", "spectrum", BAGS[:1]),
        ("a;x / b;y / a;z / a;x / b;w", "tokens", BAGS[1:]),
        ("7 / 7 / 9 / 7 / 9", "tokens", BAGS[1:]),
        ("species,dbh / oak,10 / oak,12 / ash,9 / oak,30 / ash,11", "tokens", BAGS[1:]),
    ],
)
def test_otherwise_the_layout_is_asked_for(read, text, layout, expected):
    with pytest.raises(InputError, match=f"--layout.* {layout}"):
        read(text)
    assert lists(read(text, layout=layout)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("site,oak,ash / A,0.5,0.5", "row 2, column 2: '0.5' is not a whole number"),
        ("site,oak,ash / A,1,2 / B,3,-2", "row 3, column 3: '-2' is negative"),
        ("count,n_types / 1,9 / 25+,3", "row 3, column 1: '25\\+' is a lumped class"),
        ("site,oak,ash / A,5,1 / B,3,2 / Total,8,4", "row 4 looks like a total"),
        ("species,count / oak,15 / ash,9 / Total,25", "row 4 looks like a total"),
        ("site,oak,ash / A,5,1 / A,3,2", "rows 2 and 3 are both 'A'"),
        ("site,oak,oak / A,5,1", "columns 2 and 3 are both named 'oak'"),
        ("species,count / oak,5 / ash,1 / oak,5", "rows 2 and 4 are the same"),
        ("count,n_types / 1,9 / 2,3 / 1,4", "the count 1 is also in row 2"),
        ("site,species,count / A,oak,5 / ,ash,1", "row 3, column 1: the bag is missing"),
        ("site,species,count / North,oak,5 / north,ash,1", "'north' is nearly 'North'"),
        ("site,moss,colour of mud,oak / A,5,red,1 / B,4,grey,2", "'colour of mud' stands between"),
        ("site,oak / A,0", "every bag is empty"),
        ("count,n_types / 1e12,1e12", "more than the limit"),
    ],
)
def test_what_cannot_be_trusted_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_words_that_could_be_headings_are_tokens(read):
    assert lists(read("word,pos / the,det / type,n / the,det")) == [[2, 1]]


def test_an_empty_bag_stays_with_a_note(read):
    counts = read("site,oak,ash,pH / A,5,1,7 / B,,,6")
    assert (counts.labels, lists(counts)) == (("A", "B"), [[5, 1], []])
    assert counts.notes == ("1 bag is empty: 'B'",)
    assert counts.describe().splitlines() == [
        "Read 2 bags (layout bags-in-rows): 6 tokens, 0 to 2 types and 0 to 1 singletons a bag",
        "Bags: 'site'; types: the header; counts: 'oak', 'ash'; left out: 'pH'",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "plot,Soil,oak,ash / 1,7,5,1 / 2,7,3,2 / 1,8,4,0",
        "soil,plot,species,count / 7,1,oak,5 / 7,1,ash,1 / 7,2,oak,3 / 7,2,ash,2 / 8,1,oak,4",
    ],
)
def test_groups(read, text):
    counts = read(text, group="soil")
    assert (counts.groups, lists(counts)) == (("7", "7", "8"), [[5, 1], [3, 2], [4]])
    assert len(set(counts.labels)) == 3
    with pytest.raises(InputError, match="no column 'rock'"):
        read(text, group="rock")


WIDE = pd.DataFrame({"oak": [5, 0], "ash": [1, 3], "yew": [1, 2]}, index=pd.Index(["A", "B"], name="site"))
LONG = WIDE.rename_axis(columns="species").stack().rename("count").reset_index()


@pytest.mark.parametrize(
    ("source", "layout"),
    [
        (BAGS, None),
        ([np.array(bag) for bag in BAGS], None),
        ([[5.0000001, 1, 1], [3, 2, None]], None),
        (WIDE.to_numpy(), None),
        (WIDE.to_numpy().T, "bags-in-columns"),
        (WIDE, None),
        (WIDE.replace(0, np.nan).reset_index(), None),
        (WIDE.T, "bags-in-columns"),
        (pd.DataFrame(WIDE.to_numpy()), "bags-in-rows"),
        (WIDE.stack(), None),
        (LONG, None),
        (LONG.to_dict("list"), None),
        (LONG.to_dict("records"), None),
        (LONG.to_numpy().tolist(), None),
        ({"A": [5, 1, 1], "B": [3, 2]}, None),
        ({"A": Counter("xxxxxyz"), "B": Counter("yyyzz")}, None),
        ([list("xxxxxyz"), list("yyyzz")], None),
        ([{1: 2, 5: 1}, {2: 1, 3: 1}], "spectrum"),
        (Spectra.from_counts(BAGS), None),
        (read_counts(BAGS), None),
    ],
)
def test_python_objects(source, layout):
    assert lists(read_counts(source, layout=layout)) == BAGS


@pytest.mark.parametrize(
    ("source", "layout"),
    [
        ([5, 1, 1], None),
        (np.array([5, 0, 1, 1]), None),
        (list("xxxxxyz"), None),
        ([7, 7, 7, 7, 7, 8, 9], "tokens"),
        ({"count": 5, "word": 1, "site": 1}, None),
        (Counter("xxxxxyz").most_common(), None),
        (pd.Series(list("xxxxxyz")), None),
        (pd.Series(list("xxxxxyz"), name="species").value_counts(), None),
        (pd.Series([5, 1, 1], index=list("xyz"), name="species"), None),
        ({1: 2, 5: 1}, "spectrum"),
        ([(1, 2), (5, 1)], "spectrum"),
    ],
)
def test_one_bag_from_python(source, layout):
    assert lists(read_counts(source, layout=layout)) == BAGS[:1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "no counts"),
        (7, "not int"),
        ([[1, 2], [3, -1]], "bag 2, count 2: -1 is negative"),
        ([0.2, 0.8], "not a whole number"),
        ([[1, 2], 3], "the other bags are lists"),
        (np.ones((2, 2, 2)), "flat list"),
        (["5", "1"], "numbers as text"),
    ],
)
def test_bad_objects(source, message):
    with pytest.raises(InputError, match=message):
        read_counts(source)


@given(arrays(int, st.tuples(st.integers(1, 5), st.integers(1, 15)), elements=st.integers(0, 5)))
def test_every_layout_of_one_table_agrees(matrix):
    assume(matrix.max() > 1)  # or else it is a table of presence and absence
    expected = [sorted(filter(None, row), reverse=True) for row in matrix.tolist()]
    wide = pd.DataFrame(matrix).rename_axis(index="plot", columns="species").rename(columns="t{}".format)
    long = wide.stack().rename("count").reset_index()
    spectrum = long.groupby(["plot", "count"]).size().rename("n_types").reset_index()
    for frame in (wide, wide.T, long, spectrum):
        assert lists(read_counts(frame)) == expected
    tokens = long.loc[long.index.repeat(long["count"]), ["plot", "species"]]
    assert lists(read_counts(tokens)) == list(filter(None, expected))


@pytest.mark.parametrize(
    ("name", "layout", "bags", "tokens", "types"),
    [
        ("bci.csv", None, 50, 21_457, [93, 84, 90, 94, 101]),
        ("spider.csv", None, 2, 420, [26, 37]),
        ("apples.csv", None, 1, 11_740, [1000]),
        ("alice_chapters.csv", None, 12, 27_168, []),
        ("globalpatterns_spectra.csv", None, 26, 28_216_678, []),
        ("GP_otu_table_rand_short.txt", None, 28, 1_397_640, []),
        ("dum.csv", "tokens", 1, 167, [75]),
    ],
)
def test_real_files_match_their_published_sizes(real_data, name, layout, bags, tokens, types):
    spectra = read_counts(real_data / name, layout=layout).spectra
    assert (len(spectra), spectra.tokens.sum(), spectra.types[: len(types)].tolist()) == (bags, tokens, types)


@pytest.mark.parametrize(("column", "value"), [("total_reads", 9), ("total_abundance", 9), ("numOtus", 3)])
def test_a_summary_column_is_not_a_type(tmp_path, column, value):
    (tmp_path / "wide.csv").write_text(f"site,{column},oak,ash,elm\nnorth,{value},5,3,1\nsouth,{value},2,3,4\n")
    assert read_counts(tmp_path / "wide.csv").spectra.tokens.tolist() == [9, 9]
