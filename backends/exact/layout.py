"""Which parameters are integrated together, and which terms of the log density belong to each group."""

from dataclasses import dataclass
from functools import lru_cache

from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.axes import Axis, without
from crossbayes.ir.distribution import Factor
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ZERO, Expr, position, walk
from crossbayes.ir.functions import scatter, sum_over
from crossbayes.ir.graph import terms
from crossbayes.ir.spec import Site, Spec

MAX_COUPLED = 3


@dataclass(frozen=True, eq=False)
class Block:
    """The global parameters, or those of one plate, whose members are independent given the global ones."""

    plate: Axis | None
    sites: tuple[Site, ...]
    log_density: Expr

    @property
    def bounded(self) -> bool:
        return all(is_finite(site.scalar.support[1]) for site in self.sites)


@lru_cache(maxsize=256)
def blocks(spec: Spec, first: str | None = None) -> tuple[Block, ...]:
    """The global block, with the parameter `first` leading it, and then one for each plate that has parameters."""
    groups: dict[Axis | None, list[Site]] = {None: []}
    for site in sorted(spec.parameters, key=lambda site: site.name != first):
        if len(site.plates) > 1:
            raise _too_much(f"{site.name} is in more than one plate")
        groups.setdefault(site.plates[0] if site.plates else None, []).append(site)
    coupled = groups[None] + max((sites for plate, sites in groups.items() if plate), key=len, default=[])
    if len(coupled) > MAX_COUPLED:
        raise _too_much(
            f"it integrates up to {MAX_COUPLED} coupled parameters, not {', '.join(s.name for s in coupled)}"
        )

    densities = dict.fromkeys(groups, ZERO)
    for factor in (*(site.as_factor() for site in spec.sites), *spec.factors):
        for term in terms(factor.log_density):
            plate, density = _by_owner(Factor(factor.name, term, factor.plates))
            densities[plate] += density
    return tuple(Block(plate, tuple(sites), densities[plate]) for plate, sites in groups.items())


@lru_cache(maxsize=256)
def owner(expr: Expr) -> tuple[Axis, Expr | None] | None:
    """The one plate whose parameters `expr` uses, and the index through which it does, if any."""
    local = {variable for variable in expr.variables if variable.axes}
    if not local:
        return None
    plates = {variable.axes[0] for variable in local}
    (plate, *others) = sorted(plates)
    nodes = [
        node
        for node in walk(expr)
        if (node.args and node.args[0].variables & local) or (node.op is ops.DOT and node.variables & local)
    ]
    indices = {node.args[1] for node in nodes if node.op is ops.TAKE and node.attr == plate}
    combined = any(node.op in ops.REDUCTIONS and node.attr == plate for node in nodes)
    if not others and not combined and not indices:
        return plate, None
    index, *more = indices or [ZERO]
    if (
        others
        or combined
        or more
        or plate in expr.axes
        or len(index.axes) != 1
        or index.variables
        or index.axes[0] not in expr.axes
    ):
        raise _too_much(f"it cannot treat the members of {', '.join(sorted(map(repr, local)))} one at a time")
    return plate, index


def _by_owner(factor: Factor) -> tuple[Axis | None, Expr]:
    found = owner(factor.log_density)
    if found is None:
        return None, sum_over(factor.log_density, *factor.plates)
    plate, index = found
    if index is None:
        return plate, sum_over(factor.log_density, *without(factor.plates, plate))
    if plate in factor.plates:
        raise _too_much(f"it cannot treat the members of {plate.name} one at a time")
    return plate, scatter(sum_over(factor.log_density, *without(factor.plates, *index.axes)), index, position(plate))


def _too_much(reason: str) -> UnsupportedError:
    return UnsupportedError(f"the exact backend cannot fit this model: {reason}; choose numpyro, stan or pymc")
