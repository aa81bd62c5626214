"""Running a spec forwards, as it was written: no compiler pass takes part."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from crossbayes.errors import InputError, UnsupportedError
from crossbayes.inference.binding import bind, numbers
from crossbayes.inference.labels import resolve_labels
from crossbayes.inference.problem import as_spec
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Axis
from crossbayes.ir.distribution import Lookup, Scalar
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import Expr, Operand, as_expr
from crossbayes.ir.spec import Data, Gaps, Site, Spec
from crossbayes.language import Model


class Simulation(NamedTuple):
    truth: dict[str, Array]
    """The latent variables that were drawn."""
    data: dict[str, Any]
    """The inputs, with each observed variable replaced by its draw."""


def simulate(
    spec: Spec | Model,
    data: Mapping[str, Any],
    seed: int | np.random.Generator = 0,
    *,
    fixed: Mapping[str, Any] | None = None,
) -> Simulation:
    """Draw every variable from its distribution, except the latent ones that `fixed` gives.

    Observations in `data` set the sizes alone, and may be left out. Unlabelled counts are needed, since each sample
    keeps its number of tokens.
    """
    spec = as_spec(spec)
    evaluator, simulated = _run(spec, data, np.random.default_rng(seed), fixed or {})
    drawn = (site for site in spec.sites if not site.observed and isinstance(site.distribution, Scalar))
    return Simulation({site.shown_name: np.asarray(evaluator(site.shown)) for site in drawn}, simulated)


def simulate_sites(spec: Spec, data: Mapping[str, Any], rng: np.random.Generator) -> Simulation:
    """Like `simulate`, but the truth is as a sampler holds it, with free coordinates for a constrained variable."""
    evaluator, simulated = _run(spec, data, rng, {})
    drawn = (site for site in spec.sites if not site.observed and isinstance(site.distribution, Scalar))
    return Simulation({site.name: evaluator(site.leaf) for site in drawn}, simulated)


def _run(
    spec: Spec, data: Mapping[str, Any], rng: np.random.Generator, fixed: Mapping[str, Any]
) -> tuple[Evaluator, dict[str, Any]]:
    """An evaluator that knows every variable, and the data."""
    for factor in spec.factors:
        raise UnsupportedError(f"cannot simulate {spec.name}: its factor {factor.name} is no distribution to draw from")
    if unknown := [name for name in fixed if name not in spec.latent]:
        raise InputError(f"cannot fix {unknown[0]!r}; the latent variables are {', '.join(spec.latent)}")
    observed = {site.value for site in spec.sites if site.observed and isinstance(site.distribution, Scalar)}
    given = tuple(
        _may_have_gaps(item) if item.value in observed else item
        for item in spec.data
        if item.name in data or item.value not in observed
    )
    inputs, sizes = bind(replace(spec, data=given), resolve_labels(spec, data, {})[0])
    evaluator = Evaluator(inputs)
    for requirement in spec.requirements:
        if observed.isdisjoint(requirement.holds.leaves) and (message := evaluator.violation(requirement)):
            raise InputError(message)

    simulated = dict(data)
    priors = {site.leaf: site.distribution for site in spec.sites if not site.observed}
    for site in spec.sites:
        value = _lookup(evaluator, site.plates, sizes)
        if not isinstance(site.value, Expr):
            simulated[site.name] = site.distribution.simulate(rng, value, site.value, priors)
            drawn, _ = site.value.bind(site.name, simulated[site.name])
        elif isinstance(site.distribution, Scalar):
            if site.shown_name in fixed:
                array = _fixed(site, fixed[site.shown_name], evaluator, sizes)
            elif site.event and site.observed and not _can_be_drawn(site, evaluator, data):
                raise InputError(f"to simulate {site.name}, give its Multinomial an n, or give counts with the totals")
            else:
                array = _draw(rng, site, value)
            drawn = {site.leaf: array}
            if site.observed:
                as_written = next(item.plates for item in spec.data if item.name == site.name)
                simulated[site.name] = np.transpose(array, [site.plates.index(axis) for axis in as_written])
        else:  # such as proportions, which are drawn with their counts
            continue
        evaluator = evaluator.given({leaf: np.asarray(array, dtype=float) for leaf, array in drawn.items()})
    return evaluator, simulated


def _may_have_gaps(item: Data) -> Data:
    """Observations give only sizes here, so it does not matter if some are missing."""
    (leaf,) = item.leaves
    return item if item.gaps else replace(item, gaps=Gaps.of(leaf))


def _lookup(evaluator: Evaluator, plates: Axes, sizes: Mapping[Axis, int]) -> Lookup:
    def value(operand: Operand) -> Array:
        return np.broadcast_to(evaluator.aligned(as_expr(operand), plates), [sizes[axis] for axis in plates])

    return value


def _fixed(site: Site, given: Any, evaluator: Evaluator, sizes: Mapping[Axis, int]) -> Array:
    name = site.shown_name
    array, shape = numbers(name, given), tuple(sizes[axis] for axis in site.shown.axes)
    if array.shape not in ((), shape):
        raise InputError(f"{name} has shape {shape}, so it cannot be fixed at values of shape {array.shape}")
    array = own = np.asarray(np.zeros(shape) + array)
    if site.stands_for:
        own = evaluator.given({site.stands_for.leaf: array})(site.stands_for.inverse)
    at_value = evaluator.given({site.leaf: np.asarray(own)})
    returned = at_value(site.shown)
    if not (at_value(site.scalar.contains(site.leaf)).all() and np.allclose(returned, array, rtol=1e-6, atol=1e-12)):
        raise InputError(f"{name} cannot be fixed outside the support of its prior")
    return own


def _can_be_drawn(site: Site, evaluator: Evaluator, data: Mapping[str, Any]) -> bool:
    """Whether a vector that takes a parameter from its own observations has them all."""
    if not any(site.leaf in value.leaves for value in site.distribution.arguments.values()):
        return True
    return site.name in data and not np.isnan(evaluator(site.leaf)).any()


def _draw(rng: np.random.Generator, site: Site, value: Lookup) -> Array:
    if not site.scalar.is_proper:
        name = site.shown_name
        raise UnsupportedError(
            f"{site.origin}: {name} has a flat prior, which has no draws; give fixed={{{name!r}: ...}}"
        )
    try:
        return value(0) + site.scalar.draw(rng, value)
    except ValueError as error:
        name = site.shown_name
        raise InputError(f"{site.origin}: cannot simulate {name} from the values drawn so far: {error}") from None
