"""Which parameters are integrated together, and which terms of the log density belong to each group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from crossbayes.compiler.collect import collect
from crossbayes.compiler.pipeline import marginalised
from crossbayes.errors import UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Axis, Level, alignment, without
from crossbayes.ir.distribution import Factor
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ONE, ZERO, Expr, position, variable_leaf, walk
from crossbayes.ir.functions import maximum, scatter, sigmoid, sum_over
from crossbayes.ir.graph import rewrite, substitute, terms
from crossbayes.ir.recursion import RECUR
from crossbayes.ir.spec import Holds, Site, Spec
from crossbayes.ir.transforms import constrain
from crossbayes.language import Cauchy, Laplace, Logistic, LogNormal, Normal, StudentT

MAX_COUPLED = 3
RESOLUTION = 1e-13
"""The least width, as a share of its place, that holds enough floats for a rule's nodes."""
_LOCATION_SCALE = (Normal, LogNormal, StudentT, Cauchy, Laplace, Logistic)


@dataclass(frozen=True, eq=False)
class Block:
    """The global parameters, or those of one plate, whose members are independent given the global ones."""

    plate: Axis | None
    sites: tuple[Site, ...]
    log_density: Expr
    tilt: Expr = ZERO
    """The log of a factor that draws the nodes to where some quantity matters. It is divided out of the weights."""
    monotone_tilt: bool = True

    @cached_property
    def centred(self) -> dict[int, tuple[Expr, Expr]]:
        """By parameter, the location and scale of its unconstrained value, where the global parameters set those."""
        found = {
            i: (site.distribution.arguments["loc"], site.distribution.arguments["scale"])
            for i, site in enumerate(self.sites)
            if self.plate and type(site.distribution) in _LOCATION_SCALE
        }
        used = {i: loc.variables | scale.variables for i, (loc, scale) in found.items()}
        return {i: pair for i, pair in found.items() if used[i] and not any(leaf.axes for leaf in used[i])}

    @cached_property
    def resolvable(self) -> "Block":
        """The block with no scale under the spacing of floats at its location, where every node would round to that.

        The integral over a member has long stopped changing by then.
        """
        floors = {
            scale: maximum(scale, RESOLUTION * abs(loc)) for loc, scale in self.centred.values() if scale.variables
        }
        return replace(self, log_density=substitute(self.log_density, floors))

    @property
    def bounded(self) -> bool:
        return all(is_finite(end) for site in self.sites for end in site.scalar.support)


@dataclass(frozen=True, eq=False)
class Placement:
    """A block's parameters, written in terms of unconstrained leaves that run over its nodes."""

    cases: Axes
    """The axes along which each case has nodes of its own."""
    nodes: Axes
    leaves: tuple[Expr, ...]
    values: Mapping[Expr, Expr]
    """What stands for each parameter of this block, and of the one outside it."""
    log_density: Expr
    """With the Jacobian."""
    log_prior: Expr
    """The part of that which the block's own sites give."""
    tilt: Expr

    def at(self, points: Sequence[Array]) -> dict[Expr, Array]:
        """The value of each leaf, from arrays of shape (*cases, *nodes) that end at the leaf's last axis."""
        return {
            leaf: arrange(x, self.cases + self.nodes[: i + 1], leaf.axes)
            for i, (leaf, x) in enumerate(zip(self.leaves, points, strict=True))
        }


@lru_cache(maxsize=256)
def place(block: Block, cases: Axes, outside: frozenset[tuple[Expr, Expr]], *, flat: bool) -> Placement:
    """The nodes lie along one axis if they are `flat`, and otherwise along one for each parameter."""
    first, count = 4 if block.plate else 1, 1 if flat else len(block.sites)
    nodes = tuple(Axis(Level.POINT, first + i, "node") for i in range(count))
    leaves = tuple(variable_leaf(f"free {site.name}", cases + nodes[: i + 1]) for i, site in enumerate(block.sites))
    values, jacobians = dict(outside), ZERO
    for site, leaf in zip(block.sites, leaves, strict=True):
        values[site.leaf], log_jacobian = constrain(site, leaf)
        jacobians += log_jacobian
    priors = sum((site.as_factor().log_density for site in block.sites), ZERO)
    exprs = (block.log_density + jacobians, priors + jacobians, block.tilt)
    return Placement(cases, nodes, leaves, values, *(placed(expr, values) for expr in exprs))


def placed(expr: Expr, values: Mapping[Expr, Expr]) -> Expr:
    return _with_exact_complements(substitute(expr, values))


@lru_cache(maxsize=1024)
def _with_exact_complements(expr: Expr) -> Expr:
    """The distance from a bounded parameter to an end of its range. Nodes reach far past where that rounds to 0."""

    def rule(node: Expr) -> Expr:
        if node.op is not ops.SUB:
            return node
        first, second = node.args
        if first.op is ops.ADD and first.args[0] is second:
            return first.args[1]
        low, above = second.args if second.op is ops.ADD else (ZERO, second)
        width, share = above.args if above.op is ops.MUL else (ONE, above)
        return width * sigmoid(-share.args[0]) if share.op is ops.SIGMOID and first - low is width else node

    return rewrite(expr, rule)


def arrange(array: Array, axes: Axes, wanted: Axes) -> Array:
    """Reorder an array's dimensions, adding one of length 1 for each wanted axis that it lacks."""
    present = tuple(axis for axis in wanted if axis in axes)
    return np.asarray(array).transpose([axes.index(axis) for axis in present])[(*alignment(present, wanted), ...)]


def blocks(problem: Problem, first: str | None = None) -> tuple[Block, ...]:
    """The global block, with the parameter `first` leading it, and then one for each plate that has parameters."""
    spec = problem.marginalised
    if collect in problem.optimisations and any(site.observed and site.plates for site in spec.sites):
        spec = marginalised(problem.stabilised, problem.holds, (*problem.optimisations, _collect_observations))
    return _blocks(spec, first)


def _collect_observations(spec: Spec, holds: Holds) -> Spec:
    """The pass that reduces to sufficient statistics the observations that a sampler would get as they are."""
    local = {site.leaf for site in spec.parameters if site.plates}
    moved = [site for site in spec.sites if site.observed and local.isdisjoint(site.as_factor().log_density.variables)]
    collected = collect(replace(spec, factors=tuple(site.as_factor() for site in moved), marginals=()), holds)
    sites = tuple(site for site in spec.sites if site not in moved)
    return replace(spec, sites=sites, factors=spec.factors + collected.factors)


@lru_cache(maxsize=256)
def _blocks(spec: Spec, first: str | None) -> tuple[Block, ...]:
    groups: dict[Axis | None, list[Site]] = {None: []}
    for site in sorted(spec.parameters, key=lambda site: site.name != first):
        if len(site.plates) > 1:
            raise _too_much(f"{site.shown_name} is in more than one plate")
        groups.setdefault(site.plates[0] if site.plates else None, []).append(site)
    coupled = groups[None] + max((sites for plate, sites in groups.items() if plate), key=len, default=[])
    if len(coupled) > MAX_COUPLED:
        raise _too_much(
            f"it integrates up to {MAX_COUPLED} coupled parameters, not {', '.join(s.shown_name for s in coupled)}"
        )

    densities = dict.fromkeys(groups, ZERO)
    for factor in (*(site.as_factor() for site in spec.sites), *spec.factors):
        if any(node.variables and node.op in (RECUR, ops.CHOLESKY) for node in walk(factor.log_density)):
            raise _too_much("it cannot bound a recursion, a Markov chain or a matrix's factor, so it might miss a mode")
        own = {variable.axes[0] for variable in factor.log_density.variables if variable.axes} & set(factor.plates)
        for term in terms(factor.log_density):
            plate, density = _by_owner(spec, Factor(factor.name, term, factor.plates))
            if plate is None and len(own) == 1:  # a member's density keeps its normalising terms
                (plate,), density = own, sum_over(term, *without(factor.plates, *own))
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
        if (node.args and node.args[0].variables & local) or (node.op is not ops.TAKE and node.variables & local)
    ]
    indices = {node.args[1] for node in nodes if node.op is ops.TAKE and node.attr == plate}
    combined = any(node.op is not ops.TAKE and plate in node.mixes for node in nodes)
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
        raise _too_much(f"it cannot treat the members of {plate.name} one at a time")
    return plate, index


def _by_owner(spec: Spec, factor: Factor) -> tuple[Axis | None, Expr]:
    try:
        found = owner(factor.log_density)
    except UnsupportedError:
        used = (site for site in spec.parameters if site.plates and site.leaf in factor.log_density.variables)
        names = ", ".join(sorted(site.shown_name for site in used))
        raise _too_much(f"it cannot treat the members of {names} one at a time") from None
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
