"""What is concluded from given timings."""

import pytest

from crossbayes import Settings
from crossbayes.agreement import Judgement
from crossbayes.benchmark import Benchmark, Benchmarks, Timing


def timing(program, seconds, verdict="agree", *, peer_on=None, compiling=None):
    judgement, ess = Judgement(verdict=verdict), [1000] * len(seconds)
    return Timing(program, peer_on or program, bool(peer_on), judgement, compiling, seconds, ess)


def benchmark(*timings):
    return Benchmark("a model", timings, Settings(chains=4), len(timings[0].rates), "each other", {})


@pytest.mark.parametrize(
    ("stan", "pymc", "pick"),
    [
        ([1, 1.1, 0.9], [2, 2.2, 1.9], "stan"),
        ([1, 2, 0.5], [1.5, 0.8, 2.5], None),
        ([1, 1.001, 1.002], [1.05, 1.051, 1.052], None),
        ([1], [1.5], None),
        ([3], [1], "pymc"),
    ],
)
def test_a_backend_is_picked_only_on_a_clear_lead(stan, pymc, pick):
    result = benchmark(timing("stan", stan), timing("pymc", pymc))
    assert result.pick == pick
    assert (f"Pick {pick}" if pick else "within the noise") in result.headline


@pytest.mark.parametrize(("verdict", "status"), [("disagree", 1), ("inconclusive", 3)])
def test_neither_a_peer_nor_a_timing_that_does_not_count_is_picked(verdict, status):
    result = benchmark(timing("stan", [1], verdict), timing("pymc", [9]), timing("own.stan", [0.1], peer_on="stan"))
    assert (result.pick, result.exit_status) == ("pymc", status)
    assert [row["ours_over_peer"] for row in result.table().records()] == [None] * 3
    assert benchmark(timing("stan", [1], verdict)).headline.startswith("No backend can be picked")


def test_the_advice_allows_for_compiling():
    result = benchmark(timing("stan", [1], compiling=20), timing("pymc", [4], compiling=5))
    assert result.pick == "stan" and "pymc finishes first, in 9 s" in result.headline


def test_the_ratios_of_a_corpus():
    def against(diagonal, dense, verdict="agree"):
        peers = timing("diagonal", [diagonal], verdict, peer_on="stan"), timing("dense", [dense], peer_on="stan")
        return benchmark(timing("numpyro", [0.01]), timing("stan", [1]), *peers)

    every = {"a": against(1, 2), "b": against(2, 1), "c": against(32, 8), "d": against(4, 4, "inconclusive")}
    rows = {(row["ours over"], row["verdicts"]): row for row in Benchmarks(every).summary().records()}
    figures = {key: [row[name] for name in ("count", "median", "geometric mean", "least")] for key, row in rows.items()}
    assert figures["diagonal", "agree"] == pytest.approx([3, 2, 4, 1])
    assert figures["diagonal", "or inconclusive"] == pytest.approx([4, 3, 4, 1])
    assert figures["the better of them", "agree"] == pytest.approx([4, 2.5, 32**0.25, 1])
    assert rows["dense", "agree"]["on"] == "b"


def test_names_stay_text_on_the_page(tmp_path):
    result = benchmark(timing("stan", [1, 2], compiling=3), timing("<script>$x^{$.stan", [2, 3], peer_on="stan"))
    for each in (result, Benchmarks({"<script>": result})):
        each.save_html(tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text()
        assert "<script>" not in page and "&lt;script&gt;$x^{$.stan" in page and "data:image/svg+xml" in page
