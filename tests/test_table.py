import csv
import io
import json

import numpy as np
import openpyxl
import pytest

from crossbayes import Table
from crossbayes.errors import InputError

LABELS = ["=1+1", "@cmd", "-2+3", 'Süd, "old"', "\x1b[2J"]
TABLE = Table({"label": LABELS, "value": [1 / 3, -2.5, np.nan, 1e-300, np.inf], "count": [1, None, 3, 4, 5]})


def written(form):
    stream = io.StringIO()
    TABLE.write(stream, form)
    return stream.getvalue()


def test_csv_keeps_every_digit_and_no_formula():
    rows = list(csv.DictReader(io.StringIO(written("csv"))))
    assert [row["label"] for row in rows[:4]] == ["'=1+1", "'@cmd", "'-2+3", LABELS[3]]
    assert [row["value"] for row in rows] == [repr(1 / 3), "-2.5", "", "1e-300", "inf"]


def test_json_is_strict_and_keeps_labels_as_they_are():
    rows = json.loads(written("json"), parse_constant=lambda name: pytest.fail(name))
    assert [row["label"] for row in rows] == LABELS
    assert [row["value"] for row in rows] == [1 / 3, -2.5, None, 1e-300, "inf"]


def test_a_terminal_is_sent_no_control_characters():
    assert "\x1b" not in written("table") and "0.3333" in written("table")


def test_a_workbook_holds_labels_as_text(tmp_path):
    TABLE.save(tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert (sheet["A2"].value, sheet["A2"].data_type, sheet["B3"].value) == ("=1+1", "s", -2.5)


def test_a_workbook_shows_infinities(tmp_path):
    Table({"value": [np.inf, -np.inf, np.nan, 1]}).save(tmp_path / "out.xlsx")
    assert [cell.value for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]][1:] == [
        "inf",
        "-inf",
        None,
        1,
    ]


@pytest.mark.parametrize(
    "columns", [{"x": np.zeros(2**20)}, {str(n): [0] for n in range(2**14 + 1)}, {"x": ["a" * 2**15]}], ids=len
)
def test_what_excel_cannot_hold_is_refused(tmp_path, columns):
    with pytest.raises(InputError, match=r"Excel holds .* write a \.csv"):
        Table(columns).save(tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "out.csv"
    path.write_text("old")
    monkeypatch.setattr(Table, "rows", lambda _: (_ for _ in ()).throw(OSError("disk full")))
    with pytest.raises(OSError, match="disk full"):
        TABLE.save(path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("out.csv", "old")]
