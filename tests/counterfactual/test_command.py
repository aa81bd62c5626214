import csv
import io
import itertools

import numpy as np
import pytest

from crossbayes.cli import main
from crossbayes.models import counterfactual as cf

EDGES = "feature,depends_on,strength\nflies,wings,3\nflies,small,1.5\nnests,flies,2\n"
EXPECTED = {"wings": 1, "flies": 0.5, "nests": 1 / 3, "small": 0}
MATRIX = ",flies,wings,small,nests\nflies,0,3,1.5,0\nwings,0,0,0,0\nsmall,,,,\nnests,2,0,0,0\n"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run with the given files in place, and give the CSV rows, or the message if it fails."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.csv").write_text(text)
        assert main(["counterfactual", *line.split(), "--format", "csv"]) == status
        out, err = capsys.readouterr()
        return err if status else list(csv.DictReader(io.StringIO(out)))

    return run


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (EDGES, ""),
        ("My bird\n\nStrength;Feature;Depends on\n3;flies;wings\n1,5;flies;small\n2;nests;flies\n;small;\n", ""),
        (MATRIX, "--rows feature"),
        ("feature\\depends_on" + MATRIX, ""),
        (
            ",small,flies,wings,nests\nflies,0,0,0,2\nwings,0,3,0,0\nsmall,0,1.5,0,0\nnests,0,0,0,0\n",
            "--rows depends_on",
        ),
        ("concept," + EDGES.replace("\n", "\nbird,") + "small,,\ncup,flies,wings,1\n", "--concept bird"),
    ],
)
def test_every_layout_gives_the_same_ranking(command, text, options):
    rows = command(f"net.csv --remove wings {options}", net=text)
    assert [row["feature"] for row in rows] == list(EXPECTED)
    assert [float(row["change"]) for row in rows] == pytest.approx(list(EXPECTED.values()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EDGES + "a,b,3.5\n", "row 5: a strength must be from 0 to 3, not 3.5"),
        (EDGES + "a,b,-1\n", "row 5: a strength must be"),
        (EDGES + "a,b,\n", "row 5: the strength is missing"),
        (EDGES + "a,a,1\n", "row 5: 'a' cannot depend on itself"),
        (EDGES + "flies,wings,1\n", "row 5: duplicate edge; that 'flies' depends on 'wings' is already given at"),
        (EDGES + "a,Wings,1\n", "row 5: 'Wings' repeats or respells 'wings'"),
        (MATRIX.replace("1.5", "n/a"), "row 2, column 4: the strength is missing"),
        (MATRIX, "which way the matrix runs"),
        ("feature\\depends_on" + MATRIX.replace("1.5", "4"), "row 2, column 4: a strength must be"),
        ("concept,feature,depends_on,strength\na,x,wings,1\nb,y,wings,1\n", "give --concept"),
    ],
)
def test_bad_networks_are_named_with_their_row(command, text, message):
    assert message in command("net.csv --remove wings", 2, net=text)


def test_unclamped_results_state_their_tolerance(command):
    assert {row["tolerance"] for row in command("robin --remove wings --no-clamp --tolerance 0.001")} == {"0.001"}
    ring = "feature,depends_on,strength\na,b,3\nb,a,3\n"
    assert "oscillates" in command("net.csv --remove a --no-clamp", 1, net=ring)


def test_an_input_is_never_overwritten(command):
    assert "also an input" in command("net.csv --all --out net.csv", 2, net=EDGES)


def test_published_statistics(command):
    rows = {row["term"]: row for row in command("--correlations")}
    means = [float(rows[variant]["mean_r"]) for variant in cf.VARIANTS]
    assert means == pytest.approx([-0.549, -0.273, -0.472, -0.131], abs=5e-4)
    assert [float(rows[effect]["statistic"]) for effect in ("clamping", "rule")] == pytest.approx(
        [10.56, 1.9], abs=5e-3
    )
    assert rows["clamping"]["df2"] == "11"
    r = cf.read_correlations()["linear_clamped"]
    ranks = np.abs(r).argsort().argsort() + 1
    sums = np.array(list(itertools.product([0, 1], repeat=12))) @ ranks
    assert float(rows["linear_clamped"]["p"]) == pytest.approx(np.mean(sums <= ranks[r > 0].sum()))


def test_a_row_of_means_is_not_a_manipulation(command):
    table = f"feature,{','.join(cf.VARIANTS)}\nwings,-.8,0,-.7,0\nback,-.4,.2,-.1,.2\nMean,-.6,.1,-.4,.1\n"
    assert "row 4: a summary row" in command("--correlations r.csv", 2, r=table)


def test_published_mutability(command):
    rho = {row["concept"]: float(row["linear_clamped"]) for row in command("--mutability")}
    assert rho == pytest.approx({"robin": -0.79, "chair": -0.83, "guitar": -0.73, "apple": -0.42}, abs=0.03)
    assert [row["concept"] for row in command("apple --mutability")] == ["apple"]


def test_ratings_are_averaged_and_constant_predictions_have_no_r(command):
    ratings = "removed,feature,rating\nwings,flies,1\nwings,flies,2\nwings,nests,5\nwings,small,7\nwings,wings,1\n"
    ratings += "nests,flies,6\nnests,small,7\nnests,wings,5\n"
    wings, nests = command("net.csv --ratings r.csv", net=EDGES, r=ratings)
    assert float(wings["linear_clamped"]) == pytest.approx(np.corrcoef([0.5, 1 / 3, 0], [1.5, 5, 7])[0, 1])
    assert wings["linear_unclamped"] == nests["linear_clamped"] == ""
    assert "constant predictions" in nests["undefined"]
    assert [row["n"] for row in command("net.csv --ratings r.csv --statistics")] == list("1010000")
    assert "row 10: unknown feature 'nest'" in command("net.csv --ratings r.csv", 2, r=ratings + "wings,nest,1\n")


def test_the_drawing_is_shaded_by_change_and_keeps_names_as_text(tmp_path):
    network = cf.Network.from_edges([(r"$\bad{$", "m", 2), ("m", "y", 1)])
    figure = cf.draw(cf.predict(network, "m"), tmp_path / "network.png")
    texts, boxes = [text.get_text() for text in figure.axes[0].texts], figure.axes[0].patches[:3]
    shown = zip(texts[::2], texts[1::2], boxes, strict=True)
    lightness = {f"{name}\n{change}": sum(box.get_facecolor()) for name, change, box in shown}
    assert sorted(lightness, key=lightness.get) == ["m\n1", "$\\bad{$\n0.667", "y\n0"]
    assert (tmp_path / "network.png").read_bytes().startswith(b"\x89PNG")
