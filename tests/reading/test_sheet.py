import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from crossbayes.errors import InputError
from crossbayes.reading import read_columns, read_sheet, sources

CELLS = [["site", "species", "count"], ["Süd", "NA", "3"], ["Nord", "red oak", "12"]]
CLEAN = "site,species,count\nSüd,NA,3\nNord,red oak,12\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in [";", "\t", "|", " , "]),
        *(CLEAN.replace("\n", end) for end in ["\r\n", "\r", ",,\n", "\n\n", "\n,,\n"]),
        "Trees, 2020\n\n" + CLEAN.replace(",", ";"),
        "Trees,,\n" + CLEAN + "\nSource: a survey\n",
        "# by hand, in May, at dawn\n" + CLEAN + "# the end\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "```csv\n" + CLEAN + "```\n",
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
        'site  species  count\nSüd   NA  3\nNord  "red oak"  12\n',
    ],
)
def test_text_as_people_save_it(saved, text):
    assert read_sheet(saved(text)).cells.tolist() == CELLS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_encodings(saved, encoding):
    assert read_sheet(saved(CLEAN, encoding)).cells.tolist() == CELLS


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("species\nred oak\nash\n", [["species"], ["red oak"], ["ash"]]),
        ("#OTU ID,A,taxonomy\n7,1,k;p;c\n", [["#OTU ID", "A", "taxonomy"], ["7", "1", "k;p;c"]]),
        ("word,n\n#tag,2\n", [["word", "n"], ["#tag", "2"]]),
        ('"a" "b"\n"x" 1 2\n"y" 3 4\n', [["", "a", "b"], ["x", "1", "2"], ["y", "3", "4"]]),
        (",count\noak,2\n", [["", "count"], ["oak", "2"]]),
        ("5,,\n1,2,3\n", [["5", "", ""], ["1", "2", "3"]]),
    ],
)
def test_nothing_that_belongs_to_the_table_is_lost(saved, text, cells):
    assert read_sheet(saved(text)).cells.tolist() == cells


def test_a_remark_beside_one_row_does_not_turn_those_above_into_titles(saved):
    assert len(read_sheet(saved("word,n\na,1\nb,2,see,the,notes\nc,3\n"))) == 4
    assert len(read_sheet(saved("a\nb\nc\nd\tcheck\ne\n"))) == 5


def test_workbooks(tmp_path):
    book = Workbook()
    for row in [["Trees"], [], CELLS[0], ["Süd", "NA", 3.0], ["Nord", "red oak", 12]]:
        book.active.append([None, *row])
    book.save(path := tmp_path / "book.xlsx")
    sheet = read_sheet(path)
    assert sheet.cells.tolist() == CELLS
    assert sheet.where(1, 2).endswith("book.xlsx, row 4, column 4")

    second = book.create_sheet("Birds")
    second.append(["species", "count"])
    second.append(["wren", "#REF!"])
    book.save(path)
    with pytest.raises(InputError, match=r"several sheets .*'Birds'"):
        read_sheet(path)
    with pytest.raises(InputError, match="no sheet 'Fish'"):
        read_sheet(path, sheet="Fish")
    assert read_sheet(path, sheet=1).cells.tolist() == CELLS
    with pytest.raises(InputError, match="'#REF!' is not a number"):
        read_columns(path, {"count": []}, sheet="birds").numbers("count", blanks=True)


def test_a_merged_label_stands_for_each_of_its_rows(tmp_path):
    book = Workbook()
    for row in [["site", "count"], ["A", 1], [None, 2], ["B", 3]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(path := tmp_path / "book.xlsx")
    assert read_columns(path, {"site": []}).text("site") == ["A", "A", "B"]


def test_a_frame_keeps_an_index_that_means_something():
    frame = pd.DataFrame({"site": ["Süd", "Nord"], "species": ["NA", "red oak"], "count": [3.0, 12.0]}, index=[4, 9])
    assert read_sheet(frame).cells.tolist() == CELLS
    assert read_sheet(frame.set_index("site")).cells.tolist() == CELLS


def test_columns_are_found_by_name_or_alias(saved):
    path = saved("Made by:,me,today\n\nNotes,Depends On,FEATURE\nx,wings,flies\n")
    columns = read_columns(path, {"feature": [], "parent": ["depends_on"]}, {"strength": []})
    assert (columns.text("feature"), columns.text("parent")) == (["flies"], ["wings"])
    assert "feature" in columns
    assert "strength" not in columns
    assert columns.where(0) == f"{path}, row 4"


def column(saved, cells, separator=";"):
    return read_columns(saved("".join(f'a{separator}"{cell}"\n' for cell in ["x", *cells])), {"x": []})


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["0,5", "1,234", "1.000,25"], ";", [0.5, 1.234, 1000.25]),
        (["0.5", "1,234", "1e-3"], ";", [0.5, 1234, 0.001]),
        (["1.234", "2"], ",", [1.234, 2]),
        (["1,234", "2"], ",", [1234, 2]),
        (["1.234.567", "1.234"], ";", [1234567, 1234]),
        (["1 234", "1'000", "2\u00a0000"], ";", [1234, 1000, 2000]),
        (["", "NA", "2"], ";", [np.nan, np.nan, 2]),
    ],
)
def test_numbers(saved, cells, separator, expected):
    np.testing.assert_array_equal(column(saved, cells, separator).numbers("x", blanks=True), expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2.9999999", "007", "1e3", "4.0"], [3, 7, 1000, 4]),
        (["1.000", "12.000"], [1, 12]),
        (["1,000", "0,000"], [1, 0]),
    ],
)
def test_whole_numbers(saved, cells, expected):
    assert column(saved, cells).whole_numbers("x").tolist() == expected


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("1.000", "could be 1 or 1000"),
        ("1,000", "could be 1 or 1000"),
        ("0.25", "is not a whole number"),
        ("0.00002", "is not a whole number"),
        ("-1", "is negative"),
        ("25+", "is a lumped class"),
        (">10", "is a lumped class"),
        ("1e13", "is past the limit"),
        ("inf", "is not a number"),
        ("NA", "stands where a number is needed"),
    ],
)
def test_a_bad_count_is_refused_with_its_cell(saved, cell, reason):
    with pytest.raises(InputError, match=re.escape(f"row 3, column 2: {cell!r} {reason}")):
        column(saved, ["3", cell]).whole_numbers("x")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no data"),
        ("# a comment\n", "holds no data"),
        ("a,x\n", "a header but no data"),
        ("a,b\n1,2\n", "no column is named 'x'"),
        ("x,X\n1,2\n", "several columns are named"),
        ("a,x\nb,1,000\nc,2\n", "row 2 has more cells than the header"),
        ('a,x\n"b,1\nc,2\n', "line 2: a quotation mark"),
        ("a;x\nb;0,5\nc;0.5\n", "different decimal marks"),
        ("\0\1\2\3" * 50, "neither text nor a workbook"),
        ("PK\3\4 broken", "cannot be read as a workbook"),
    ],
)
def test_bad_files(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_columns(saved(text), {"x": []}).numbers("x")


def test_a_typographic_minus():
    assert read_columns(pd.DataFrame({"x": ["\u22122"]}), {"x": []}).numbers("x").tolist() == [-2]


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        read_sheet(tmp_path / "absent.csv")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
def test_limits(saved, monkeypatch, limit):
    monkeypatch.setattr(sources, limit, 8)
    with pytest.raises(InputError, match="past the limit"):
        read_sheet(saved(CLEAN))


def test_heavy_imports_wait_until_needed(saved):
    script = (
        "import sys, crossbayes.cli.fit; assert 'numpy' not in sys.modules;"
        "from crossbayes.models.bags.counts import read_counts; read_counts(sys.argv[1]);"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, saved(CLEAN)], check=True)


def test_valid_utf8_is_read_as_utf8_though_its_only_special_character_is_a_symbol(tmp_path):
    (tmp_path / "plots.csv").write_text("plot,count\n\N{MINUS SIGN}N,3\n", encoding="utf-8")
    assert list(read_columns(tmp_path / "plots.csv", required={"plot": []}).text("plot")) == ["\N{MINUS SIGN}N"]
