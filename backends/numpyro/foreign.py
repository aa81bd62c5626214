"""A NumPyro model function as its author wrote it."""

import hashlib
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import init_to_uniform, init_to_value
from numpyro.infer.util import initialize_model, log_density

from crossbayes.backends.numpyro.runner import Tuning, as_chain, compiled_chain, keys, run_nuts
from crossbayes.errors import InputError
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.programs.exploring import explore
from crossbayes.programs.loading import Origin, load_program
from crossbayes.programs.program import (
    OUTSIDE,
    SINGLE_PRECISION,
    Accuracy,
    Points,
    Reading,
    Samples,
    Shapes,
    UserProgram,
    each_point,
    stacked,
    until_none,
)
from crossbayes.programs.scripts import running

_QUICK = {"xla_backend_optimization_level": 0}
"""A density is read a few thousand times, which takes less than optimising it would."""
_IN_BETALN = "0.0833333333333333"
"""A coefficient that marks JAX's `betaln`, which is off by up to `_BETALN_ERROR` where an argument is just over 8."""
_BETALN_ERROR = 2e-6


def double_precision() -> AbstractContextManager[Any]:
    context: AbstractContextManager[Any] = jax.enable_x64(True)
    return context


@contextmanager
def recording() -> Iterator[dict[str, Any]]:
    """The sites of any model that is called meanwhile. Improper priors cannot be drawn from, so none is."""
    with handlers.trace() as sites, handlers.substitute(substitute_fn=init_to_uniform), handlers.seed(rng_seed=0):
        yield sites


class NumPyroProgram(UserProgram):
    framework = "numpyro"

    def __init__(
        self, origin: Origin, function: Callable[..., Any], arguments: Mapping[str, Any], sites: Mapping[str, Any]
    ) -> None:
        super().__init__(origin.label)
        self._origin, self._arguments, self._model = origin, arguments, partial(function, **arguments)
        latent = {name: site for name, site in sites.items() if site["type"] == "sample" and not site["is_observed"]}
        self._parameters = {
            name: np.shape(site["value"]) for name, site in latent.items() if not site["fn"].support.is_discrete
        }
        self._discretes = [name for name in latent if name not in self._parameters]
        self._size = sum(np.size(value) for value in jax.tree.leaves(dict(arguments)))
        self._derived = {
            name: np.shape(site["value"])
            for name, site in sites.items()
            if name in self._discretes or site["type"] == "deterministic"
        }
        self._fixed = {name: site["value"] for name, site in sites.items() if site["type"] in ("param", "mutable")}
        sampled = [site for site in sites.values() if site["type"] == "sample"]
        self._terms = sum(np.size(site["value"]) for site in sampled)
        self._first_free_dim = -1 - max([0, *(-frame.dim for site in sampled for frame in site["cond_indep_stack"])])
        if not self._parameters:
            raise InputError("it has no continuous parameters")

    @property
    def parameters(self) -> Shapes:
        return self._parameters

    @property
    def derived(self) -> Shapes:
        return self._derived

    @cached_property
    def accuracy(self) -> Accuracy:
        text = str(self._traced_reading.jaxpr)
        if "f32[" in text:
            return SINGLE_PRECISION
        if _IN_BETALN in text:
            error = _BETALN_ERROR * self._terms
            return Accuracy(absolute=error, cause=f"calls JAX's betaln, which may be off by {error:.0e} in all")
        return Accuracy()

    def read(self, points: Points) -> list[Reading]:
        def reading(point: Points) -> Reading:
            value, is_declared, free = self._reading(point)
            if not is_declared:
                return OUTSIDE
            _, _, is_finite, _ = self._free_density(free)
            return Reading(float(value), True, tuple(name for name, flag in is_finite.items() if not flag))

        with self._running():
            return until_none(map(reading, each_point({name: x.astype(float) for name, x in points.items()})))

    def derive(self, points: Points, names: Collection[str], seed: int) -> dict[str, Array]:
        with self._running():
            rows = [self._derive(point, seed, number) for number, point in enumerate(each_point(points))]
            found = stacked({name: row[name] for name in names} for row in rows)
        # infer_discrete drops a plate of one member.
        return {name: values.reshape(-1, *self._derived[name]) for name, values in found.items()}

    def typical_points(self, count: int, seed: int) -> Points:
        def density(flat: Array) -> tuple[float, Array]:
            value, gradient, _, _ = self._free_density(flat)
            return float(value), np.asarray(gradient)

        with self._running():
            flat = explore(density, np.zeros(self._free_layout[0].size), count, seed)
            return stacked(self._free_density(row)[3] for row in flat)

    @contextmanager
    def _running(self) -> Iterator[None]:
        with running(self.label, self._origin.path), double_precision(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of values that are out of range, as many are meant to be
            yield

    def _given(self, point: Any, key: Any) -> Any:
        return handlers.seed(handlers.substitute(self._model, self._fixed | point), key)

    def _log_density(self, point: Any) -> tuple[Any, Any]:
        """On the constrained scale, and the trace."""
        model, density = self._given(point, 0), log_density
        if self._discretes:
            from numpyro.contrib import funsor

            model, density = funsor.enum(funsor.config_enumerate(model), self._first_free_dim), funsor.log_density
        value, trace = density(model, (), {}, {})
        return value, trace

    def _unconstrain(self, point: Any, trace: Any) -> Any:
        return {name: biject_to(trace[name]["fn"].support).inv(value) for name, value in point.items()}

    @cached_property
    def _example(self) -> dict[str, Any]:
        return {name: jax.ShapeDtypeStruct(shape, np.float64) for name, shape in self._parameters.items()}

    @cached_property
    def _traced_reading(self) -> Any:
        """From a point to its log density, whether it is in the supports, and its unconstrained coordinates."""

        def reading(point: Any) -> Any:
            value, _ = self._log_density(point)
            trace = handlers.trace(self._given(point, 0)).get_trace()
            is_declared = jnp.array([jnp.all(trace[name]["fn"].support(x)) for name, x in point.items()]).all()
            return value, is_declared, ravel_pytree(self._unconstrain(point, trace))[0]

        with self._running():
            return jax.jit(reading).trace(self._example)

    @cached_property
    def _reading(self) -> Any:
        return self._traced_reading.lower().compile(_QUICK)

    @cached_property
    def _free_layout(self) -> tuple[Any, Any]:
        """A flat unconstrained vector, and the function that cuts such a vector into parameters."""
        shapes = jax.eval_shape(
            lambda point: self._unconstrain(point, handlers.trace(self._given(point, 0)).get_trace()), self._example
        )
        flat, unflatten = ravel_pytree({name: np.zeros(each.shape) for name, each in shapes.items()})
        return flat, unflatten

    @cached_property
    def _free_density(self) -> Any:
        """What NUTS follows: the log density, its gradient, where that is finite, and the constrained point."""
        example, unflatten = self._free_layout

        def density(flat: Any) -> Any:
            _, potential, constrain, _ = initialize_model(jax.random.key(0), self._model, validate_grad=False)
            value, gradient = jax.value_and_grad(lambda free: -potential(free))(unflatten(flat))
            point = constrain(unflatten(flat))
            is_finite = {name: jnp.isfinite(each).all() for name, each in gradient.items()}
            return value, ravel_pytree(gradient)[0], is_finite, {name: point[name] for name in self._parameters}

        return jax.jit(density).lower(example).compile(_QUICK)

    @cached_property
    def _derive(self) -> Any:
        def derive(point: Any, seed: Any, number: Any) -> Any:
            key, choice_key = jax.random.split(jax.random.fold_in(jax.random.key(seed), number))
            model = handlers.condition(handlers.seed(handlers.substitute(self._model, self._fixed), key), point)
            if self._discretes:
                from numpyro.contrib.funsor import config_enumerate, infer_discrete

                model = infer_discrete(config_enumerate(model), None, rng_key=choice_key)
            trace = handlers.trace(model).get_trace()
            return {name: trace[name]["value"] for name in self._derived}

        return jax.jit(derive, compiler_options=_QUICK)

    def compile(self, settings: Settings) -> None:
        self._chain(settings)

    def sample(self, settings: Settings) -> Samples:
        chain = self._chain(settings)
        return self._run_chains(lambda seed: as_chain(*chain(np.int64(seed))), settings)

    def _chain(self, settings: Settings) -> Callable[..., Any]:
        tuning, start = Tuning.of(settings), self._start(settings)
        make, size = partial(self.chain_function, tuning, start), np.inf
        if self._origin.reference and not self._discretes:
            make, size = partial(_chain_of_file, self._origin.reference, self._arguments, tuning, start), self._size
        identity = f"{self._identity} from { ({name: value.tolist() for name, value in start.items()}) }"
        return compiled_chain(identity, tuning, make, np.int64(0), size=size)

    def chain_function(self, tuning: Tuning, start: Mapping[str, Array]) -> Callable[[Any], Any]:
        """A pure function from a seed to one whole chain."""
        strategy = init_to_value(values=dict(start)) if start else init_to_uniform

        def chain(seed: Any) -> Any:
            start_key, chain_key, _ = keys(seed)
            first, potential, constrain, _ = initialize_model(
                start_key, self._model, init_strategy=strategy, validate_grad=False
            )
            return run_nuts(chain_key, potential, constrain, first.z, tuning)

        return chain

    @cached_property
    def _identity(self) -> str:
        """The traced model, which holds its data and whatever it took from other files."""

        def traced(key: Any) -> Any:
            first, potential, constrain, _ = initialize_model(key, self._model, validate_grad=False)
            return potential(first.z), constrain(first.z)

        with running(self.label, self._origin.path), double_precision():
            text = jax.jit(traced).lower(jax.random.key(0)).as_text()
        return f"{hashlib.sha256(text.encode()).hexdigest()}{' with jnp.linalg.cholesky' * ('lapack' in text)}"


def _chain_of_file(
    reference: str, arguments: Mapping[str, Any], tuning: Tuning, start: Mapping[str, Array]
) -> Callable[[Any], Any]:
    """For the process that compiles small chains, to which a function from a file cannot be sent."""
    program = load_program(reference, arguments)
    assert isinstance(program, NumPyroProgram)
    return program.chain_function(tuning, start)
