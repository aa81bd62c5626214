"""What the page says of the chains, the pairs and the tools, and how it labels a log axis."""

import re
from itertools import pairwise

import numpy as np
import pytest

from crossbayes import Problem, Settings
from crossbayes.agreement import Report, against
from crossbayes.agreement.report import Finding, versions
from crossbayes.agreement.verdicts import Judgement
from crossbayes.language import Model, Normal
from crossbayes.reporting.pages import logarithmic_x, new_figure
from tests.bags import bag_problem


def test_the_diagnostics_are_the_worst_of_arvizs(tmp_path):
    from arviz_stats.base import array_stats

    m = Model("two")
    with m.plate("side", 2):
        m.sample("x", Normal(loc=0, scale=1))
    draws = np.random.default_rng(0).normal(size=(4, 500, 2))
    draws[..., 1] = np.repeat(draws[:, ::5, 1], 5, axis=1) + np.arange(4)[:, None] / 10
    diverging = np.arange(2000).reshape(4, 500) % 400 == 0
    rows = np.column_stack([np.repeat(np.arange(4), 500), draws.reshape(-1, 2), diverging.ravel()])
    np.savetxt(tmp_path / "draws.csv", rows, delimiter=",", header="chain,x.1,x.2,divergent__", comments="")
    report = against(Problem(m, {}), [tmp_path / "draws.csv"], Settings())

    (row,) = report.diagnostics().records()
    assert row["bulk ESS"] == pytest.approx(array_stats.ess(draws[..., 1]), abs=1)
    assert float(row["R-hat"]) == pytest.approx(array_stats.rhat(draws[..., 1]), abs=1e-3)
    assert (row["draws"], row["divergent"]) == (2000, 5)
    assert row["R-hat"] in report.html()


def test_no_cell_is_empty_when_samplers_are_compared_in_pairs():
    names, fine = ["numpyro marginalise", "pymc marginalise", "stan marginalise"], Judgement(verdict="agree")
    findings = [Finding("density", name, fine) for name in ["exact", *names]]
    findings += [Finding("posterior", f"{one} and {other}", fine) for one, other in pairwise(names)]
    page = Report(title="a model", settings=None, findings=findings, pairwise=True).html()
    cells = re.findall(r"<td>(.*?)</td>", page.partition("<h2>Verdicts")[2].partition("<ul>")[0], re.DOTALL)
    assert len(cells) == 2 * len(findings) and all("agree" in cell for cell in cells[1::2])


@pytest.mark.parametrize(("low", "high"), [(0.02, 0.9), (0.11, 4), (3, 95), (1e-9, 1e9), (2e4, 7e5), (0.002, 0.07)])
def test_the_labels_of_a_log_axis_stand_apart(low, high):
    figure, grid = new_figure(10, 3, 1, 3)
    grid[0, 0].plot([low, high], [0, 1])
    logarithmic_x(grid[0, 0])
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in grid[0, 0].get_xticklabels(which="both") if label.get_text()]
    assert len(boxes) > 1 and all(left.x1 + 4 < right.x0 for left, right in pairwise(boxes))


@pytest.mark.xdist_group("stan")
def test_the_versions_include_cmdstans_own():
    from crossbayes import native

    model, _ = native(bag_problem(), Settings(backend="stan"))
    built = model.exe_info()
    assert versions()["CmdStan"].startswith(f"{built['stan_version_major']}.{built['stan_version_minor']}.")
