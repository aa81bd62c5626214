"""The pass that works out a rising factorial once for each distinct length, inside each sum.

before                              after
log_rising(k * x, n[bag])           log_rising(k * x, distinct n)[row[bag]]
"""

from dataclasses import replace

from crossbayes.ir import ops
from crossbayes.ir.axes import Level
from crossbayes.ir.expr import Expr
from crossbayes.ir.functions import log_rising
from crossbayes.ir.graph import rewrite
from crossbayes.ir.rows import Rows
from crossbayes.ir.spec import Holds, Spec


def share_factorials(spec: Spec, holds: Holds) -> Spec:
    def share(expr: Expr) -> Expr:
        if expr.op is not ops.LOG_RISING or not expr.args[0].variables:
            return expr
        base, length = expr.args
        by_member = len(length.axes) == 1 and length.axes[0].level == Level.PLATE and length.axes[0] not in base.axes
        if not (by_member and base.axes and not length.variables and all(leaf.axes for leaf in length.leaves)):
            return expr
        rows = Rows(length.axes[0], (length,))
        return rows.expand(log_rising(base, rows.shrink(length)))

    return spec.with_better_sums(lambda old: old if old.linear else replace(old, logits=rewrite(old.logits, share)))
