"""Pure JAX functions of a generated NumPyro model: one whole chain of NUTS, and the log density."""

from collections.abc import Callable
from typing import Any

import jax
from numpyro.infer.util import initialize_model

from crossbayes.backends.numpyro.runner import Tuning, keys, run_nuts
from crossbayes.codegen.program import Program
from crossbayes.ir import ops

Model = Callable[[Any], None]


def chain_function(model: Model, program: Program, tuning: Tuning) -> Callable[[Any, Any, Any], Any]:
    """A function of a seed, the data, and the unconstrained parameters to start from, or None for random ones."""

    def chain(seed: Any, data: Any, point: Any) -> Any:
        start_key, chain_key, choice_key = keys(seed)
        start, potential, constrain, _ = initialize_model(start_key, model, model_args=(data,), validate_grad=False)
        values, *rest = run_nuts(chain_key, potential, constrain, start.z if point is None else point, tuning)
        values = {site.name: values[site.name] for site in program.parameters}
        if program.choices:
            values |= _draw_choices(model, program, data, values, jax.random.split(choice_key, tuning.draws))
        return values, *rest

    return chain


def density_function(model: Model) -> Callable[[Any, Any], Any]:
    def density(points: Any, data: Any) -> Any:
        potential = initialize_model(jax.random.key(0), model, model_args=(data,), validate_grad=False).potential_fn
        return jax.vmap(jax.value_and_grad(lambda point: -potential(point)))(points)

    return density


def _draw_choices(model: Model, program: Program, data: Any, values: Any, keys: Any) -> Any:
    from numpyro import handlers
    from numpyro.contrib.funsor import infer_discrete

    nesting = max(
        len(axes)
        for axes in (*(site.plates for site in program.sites), *(each.variable.axes for each in program.choices))
    )

    sizes = program.sizes(data)

    def draw(point: Any, key: Any) -> Any:
        conditional = infer_discrete(handlers.condition(model, point), first_available_dim=-1 - nesting, rng_key=key)
        trace = handlers.trace(conditional).get_trace(data)
        drawn = {}
        for choice in program.choices:
            shape = [sizes[axis] for axis in choice.variable.axes]  # infer_discrete drops a plate of one member
            drawn[choice.variable.attr] = trace[choice.variable.attr]["value"].reshape(shape) + _first(
                choice.first, data
            )
        return drawn

    return jax.lax.map(lambda pair: draw(*pair), (values, keys))


def _first(first: Any, data: Any) -> Any:
    return first.attr if first.op is ops.CONST else data[first.attr]
