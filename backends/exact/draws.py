"""Independent draws of the continuous parameters of one fit."""

import numpy as np

from crossbayes.backends.exact.averages import Nodes
from crossbayes.backends.exact.budget import Budget
from crossbayes.backends.exact.nested import Integral, cost_of_a_node, members_of, typical_frame
from crossbayes.inference.problem import Problem
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import DRAW
from crossbayes.ir.expr import by_draw
from crossbayes.ir.spec import Site
from crossbayes.ir.transforms import constrain

_MEMBERS_AT_ONCE = 100_000


def draw(nodes: Nodes, count: int, seed: int, budget: Budget) -> dict[str, Array]:
    """Each parameter, of shape (count, *plates)."""
    problem, (outer, *inner) = nodes.problem, nodes.integrals.values()
    rng, shared = np.random.default_rng(problem.seeds(seed, "exact")[0]), outer.block.sites
    if shared:
        budget.require(count * sum(cost_of_a_node(problem, each.block) for each in inner))

    def constrained(sites: tuple[Site, ...], free: list[Array]) -> dict[str, Array]:
        return {
            site.name: problem.evaluator.given({by_draw(site.leaf): x})(constrain(site, by_draw(site.leaf))[0])
            for site, x in zip(sites, free, strict=True)
        }

    values = constrained(shared, outer.rule.draw(rng, count)) if shared else {}
    for plate in inner:
        free = (
            _given(problem, plate, outer, values, rng, budget) if shared else [x.T for x in plate.rule.draw(rng, count)]
        )
        values |= constrained(plate.block.sites, free)
    return values


def _given(
    problem: Problem,
    plate: Integral,
    outer: Integral,
    values: dict[str, Array],
    rng: np.random.Generator,
    budget: Budget,
) -> list[Array]:
    """The unconstrained parameters of a plate, from its conditional at each draw of the global ones."""
    shared = outer.block.sites
    count, outside = len(values[shared[0].name]), {site.leaf: by_draw(site.leaf) for site in shared}
    start, parts = typical_frame(plate.rule, outer.rule.weights), []
    step = max(
        1, _MEMBERS_AT_ONCE // (len(start.centre) * 30 ** (len(plate.block.sites) - 1) * (1 + 9 * plate.rule.flat))
    )
    for first in range(0, count, step):
        evaluator = problem.evaluator.given(
            {by_draw(site.leaf): values[site.name][first : first + step] for site in shared}
        )
        members = members_of(problem, plate.block, budget, evaluator, outside, {DRAW: min(step, count - first)})
        found = members.trapezoid(start)
        # Where the search at the nodes found nothing hidden, there is nothing between them.
        rule = members.checked(found) if plate.rule.flat or not found.converged else found
        parts.append(np.stack(rule.draw(rng, 1))[..., 0])
    return list(np.concatenate(parts, axis=1))
