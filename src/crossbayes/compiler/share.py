"""The pass that lets members of a plate with equal data share their sum over a discrete variable.

before                                  after
logsumexp over z of f(z, y[i])          (logsumexp over z of f(z, distinct y))[row[i]]
"""

from dataclasses import replace

from crossbayes.ir.axes import Axis
from crossbayes.ir.functions import sum_over
from crossbayes.ir.marginal import Marginal
from crossbayes.ir.rows import Rows
from crossbayes.ir.spec import Holds, Spec

_FEW_MEMBERS = 12


def worth_sharing(plate: Axis, holds: Holds) -> bool:
    return not holds(sum_over(1, plate) <= _FEW_MEMBERS)


def share_sums(spec: Spec, holds: Holds) -> Spec:
    """Do each sum over a discrete variable once for each distinct row of the data that it depends on."""

    def share(old: Marginal) -> Marginal:
        if len(old.plates) != 1 or not worth_sharing(old.plates[0], holds):
            return old
        if any(variable.axes for variable in old.joint.variables - {old.variable}):
            return old  # quadrature takes the members of another plate one at a time, which shared rows would hide
        needed = [old.joint, old.low, old.high]
        reports = [report for report in spec.reports.values() if old.variable in report.variables]
        rows = Rows.find(old.plates[0], needed + reports, old.variable) or Rows.find(
            old.plates[0], needed, old.variable
        )
        if rows is None:
            return old
        joint, low, high = map(rows.shrink, needed)
        return replace(old, rows=rows, joint=joint, low=low, high=high, logits=old.at(joint, old.values))

    return spec.with_better_sums(share)
