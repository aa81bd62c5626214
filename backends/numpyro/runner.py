"""One whole chain of NumPyro's NUTS as a pure JAX function, for any model, and compiling it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from numpyro.infer import NUTS

from crossbayes.backends.numpyro.executables import Make, compiled
from crossbayes.errors import FitError
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.sampler import Chain

_GENERATOR = "philox4x32"
"""Half the cost of JAX's default, and random numbers are half the cost of NUTS on a small model."""
_SMALL_DATA = 20_000
"""Below this many numbers, dispatching each operation costs more than its arithmetic."""


class Tuning(NamedTuple):
    """The settings that are compiled into a chain."""

    warmup: int
    draws: int
    target_accept: float
    max_tree_depth: int
    metric: str

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(*(getattr(settings, name) for name in cls._fields))


def keys(seed: Any) -> Any:
    """For the start, the chain, and whatever is drawn afterwards."""
    return jax.random.split(jax.random.key(seed, impl=_GENERATOR), 3)


def run_nuts(
    key: Any, potential: Callable[[Any], Any], constrain: Callable[[Any], Any], start: Any, tuning: Tuning
) -> tuple[Any, ...]:
    """From the unconstrained parameters `start`, to the arguments of `as_chain`."""
    warmup, draws = tuning.warmup, tuning.draws
    # One flat vector spares NUTS a dictionary, with its own random numbers for each entry.
    flat, unflatten = ravel_pytree(start)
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

    last, trace = jax.lax.scan(step, kernel.init(key, warmup, flat, (), {}), length=warmup + draws)
    free, diverging, steps, measures = (column[warmup:] for column in trace)
    statistics = dict(zip(("lp", "energy", "acceptance_rate"), measures.T, strict=True))
    statistics["step_size"] = jnp.full(draws, last.adapt_state.step_size)
    values = jax.vmap(lambda x: constrain(unflatten(x)))(free)
    return values, diverging, steps, statistics, jnp.isfinite(last.potential_energy)


def compiled_chain(model: str, tuning: Tuning, make: Make, *args: Any, size: float) -> Callable[..., Any]:
    """The chain that `make` returns, compiled for arguments like `args`.

    Args:
        model: Text that identifies the model.
        size: How many numbers a gradient reads. Infinity keeps a chain from being compiled into one loop, for
            which `make` must be picklable.
    """
    calls = " with jnp.linalg.cholesky" * (tuning.metric == "dense")  # `compiled` must know of any linear algebra
    return compiled(f"{tuning}{calls} for {model}", make, *args, has_small_loop=size < _SMALL_DATA)


def as_chain(
    values: dict[str, Array], diverging: Array, steps: Array, statistics: dict[str, Array], started: Array
) -> Chain:
    if not started:
        raise FitError("NumPyro found no starting point with a finite density")
    return Chain(values, diverging, steps, statistics)
