"""Running a spec forwards, as it was written: no compiler pass takes part."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from crossbayes.errors import InputError
from crossbayes.inference.binding import bind, numbers
from crossbayes.inference.labels import resolve_labels
from crossbayes.inference.problem import as_spec
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axes, Axis
from crossbayes.ir.distribution import Lookup, Scalar
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import Expr, Operand, as_expr
from crossbayes.ir.spec import Site, Spec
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
    spec, rng, fixed = as_spec(spec), np.random.default_rng(seed), fixed or {}
    latent = [site.name for site in (*spec.parameters, *spec.discretes)]
    if unknown := [name for name in fixed if name not in latent]:
        raise InputError(f"cannot fix {unknown[0]!r}; the latent variables are {', '.join(latent)}")
    observed = {site.value for site in spec.sites if site.observed and isinstance(site.distribution, Scalar)}
    given = tuple(item for item in spec.data if item.name in data or item.value not in observed)
    inputs, sizes = bind(replace(spec, data=given), resolve_labels(spec, data, {})[0])
    evaluator = Evaluator(inputs)
    for requirement in spec.requirements:
        if observed.isdisjoint(requirement.holds.leaves) and (message := evaluator.violation(requirement)):
            raise InputError(message)

    truth, simulated = {}, dict(data)
    priors = {site.leaf: site.distribution for site in spec.sites if not site.observed}
    for site in spec.sites:
        value = _lookup(evaluator, site.plates, sizes)
        if not isinstance(site.value, Expr):
            simulated[site.name] = site.distribution.simulate(rng, value, site.value, priors)
            drawn, _ = site.value.bind(site.name, simulated[site.name])
        elif isinstance(site.distribution, Scalar):
            array = _fixed(site, fixed[site.name], evaluator, value) if site.name in fixed else _draw(rng, site, value)
            drawn = {site.leaf: array}
            if site.observed:
                as_written = next(item.plates for item in spec.data if item.name == site.name)
                simulated[site.name] = np.transpose(array, [site.plates.index(axis) for axis in as_written])
            else:
                truth[site.name] = np.asarray(array)
        else:  # such as proportions, which are drawn with their counts
            continue
        evaluator = evaluator.given({leaf: np.asarray(array, dtype=float) for leaf, array in drawn.items()})
    return Simulation(truth, simulated)


def _lookup(evaluator: Evaluator, plates: Axes, sizes: Mapping[Axis, int]) -> Lookup:
    def value(operand: Operand) -> Array:
        return np.broadcast_to(evaluator.aligned(as_expr(operand), plates), [sizes[axis] for axis in plates])

    return value


def _fixed(site: Site, given: Any, evaluator: Evaluator, value: Lookup) -> Array:
    array, shape = numbers(site.name, given), value(0).shape
    if array.shape not in ((), shape):
        raise InputError(f"{site.name} has shape {shape}, so it cannot be fixed at values of shape {array.shape}")
    array = value(0) + array
    if not evaluator.given({site.leaf: np.asarray(array)})(site.scalar.contains(site.leaf)).all():
        raise InputError(f"{site.name} cannot be fixed outside the support of its prior")
    return array


def _draw(rng: np.random.Generator, site: Site, value: Lookup) -> Array:
    try:
        return value(0) + site.scalar.draw(rng, value)
    except ValueError as error:
        raise InputError(f"{site.origin}: cannot simulate {site.name} from the values drawn so far: {error}") from None
