"""Tests that backends agree, each of which can fail, and says how much it could have seen.

`agree` runs them all, and `agree_on_each` does so for several models. `against` judges draws made elsewhere, and
`judge` posteriors that are already fitted.
"""

from crossbayes.agreement.calibration import Calibration, calibrate
from crossbayes.agreement.decision import judge
from crossbayes.agreement.judging import against
from crossbayes.agreement.report import Report
from crossbayes.agreement.several import Reports, agree_on_each
from crossbayes.agreement.suite import agree
from crossbayes.agreement.verdicts import Judgement, Verdict
from crossbayes.agreement.workload import Case, Probe, Target, Workload, select_targets

__all__ = [
    "Calibration",
    "Case",
    "Judgement",
    "Probe",
    "Report",
    "Reports",
    "Target",
    "Verdict",
    "Workload",
    "against",
    "agree",
    "agree_on_each",
    "calibrate",
    "judge",
    "select_targets",
]
