"""Pure JAX functions of a NumPyro model: one whole chain of NUTS, and the log density."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from numpyro.infer import NUTS
from numpyro.infer.util import initialize_model

from crossbayes.codegen.program import Program
from crossbayes.ir import ops

Model = Callable[[Any], None]

_GENERATOR = "philox4x32"
"""Half the cost of JAX's default, and random numbers are half the cost of NUTS on a small model."""


class Tuning(NamedTuple):
    """The settings that are compiled into a chain."""

    warmup: int
    draws: int
    target_accept: float
    max_tree_depth: int
    metric: str


def chain_function(model: Model, program: Program, tuning: Tuning) -> Callable[[Any, Any, Any], Any]:
    """A function of a seed, the data, and the unconstrained parameters to start from, or None for random ones."""
    warmup, draws = tuning.warmup, tuning.draws

    def chain(seed: Any, data: Any, point: Any) -> Any:
        start_key, chain_key, choice_key = jax.random.split(jax.random.key(seed, impl=_GENERATOR), 3)
        start, potential, constrain, _ = initialize_model(start_key, model, model_args=(data,), validate_grad=False)
        # One flat vector spares NUTS a dictionary, with its own random numbers for each entry.
        flat, unflatten = ravel_pytree(start.z if point is None else point)
        kernel = NUTS(
            potential_fn=lambda x: potential(unflatten(x)),
            target_accept_prob=tuning.target_accept,
            max_tree_depth=tuning.max_tree_depth,
            dense_mass=tuning.metric == "dense",
            forward_mode_differentiation=flat.size == 1,
        )

        def step(state: Any, _: None) -> tuple[Any, Any]:
            state = kernel.sample(state, (), {})
            measures = jnp.stack([-state.potential_energy, state.energy, state.accept_prob])
            return state, (state.z, state.diverging, state.num_steps, measures)

        last, trace = jax.lax.scan(step, kernel.init(chain_key, warmup, flat, (), {}), length=warmup + draws)
        free, diverging, steps, measures = (column[warmup:] for column in trace)
        statistics = dict(zip(("lp", "energy", "acceptance_rate"), measures.T, strict=True))
        statistics["step_size"] = jnp.full(draws, last.adapt_state.step_size)
        values = jax.vmap(lambda x: constrain(unflatten(x)))(free)
        values = {site.name: values[site.name] for site in program.parameters}
        if program.choices:
            values |= _draw_choices(model, program, data, values, jax.random.split(choice_key, draws))
        return values, diverging, steps, statistics, jnp.isfinite(last.potential_energy)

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
