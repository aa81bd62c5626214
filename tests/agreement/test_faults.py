"""Every planted fault is caught, and by the checks that docs/agreement.md names."""

import pytest

from tests.agreement import faults

ALL = {"density", "posterior", "calibration"}
CAUGHT_BY = {
    faults.ScaleForRate: ALL,
    faults.RateOffByTwoPercent: {"density"},
    faults.LambdaOffByTwoPercent: {"density", "posterior"},
    faults.MissingJacobian: {"density", "posterior"},
    faults.GradientLacksJacobian: {"density"},
    faults.LabellingsDropped: ALL,
    faults.LabellingsDroppedFromSharedPass: {"density", "calibration"},
    faults.TruncationNotRenormalised: {"density"},
    faults.SupportCutAtThirty: {"density", "posterior"},
    faults.KOffByOne: {"posterior", "calibration"},
    faults.KAtItsMean: {"calibration"},
    faults.FirstBagLeftOut: ALL,
    faults.AlphaNotShared: {"density", "posterior"},
    faults.StaleCounts: ALL,
    faults.Float32: {"density"},
    faults.WarmupKept: {"posterior"},
    faults.KShuffled: {"posterior"},
    faults.BagsUncoupled: {"posterior"},
    faults.NoDensityAtLargeAlpha: {"density"},
    faults.NanGradientAtSmallAlpha: {"density"},
}


def test_the_control_passes():
    assert set(faults.verdicts(faults.Fault()).values()) == {"agree"}


@pytest.mark.parametrize("fault", CAUGHT_BY, ids=lambda fault: fault.__name__)
def test_the_fault_is_caught(fault):
    assert set(faults.verdicts(fault(), CAUGHT_BY[fault]).values()) == {"disagree"}


def test_right_draws_with_many_divergences_are_inconclusive():
    assert faults.verdicts(faults.OneDrawInTwentyDiverges(), ["posterior"]) == {"posterior": "inconclusive"}
