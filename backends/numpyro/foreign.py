"""A NumPyro model function as its author wrote it."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from numpyro import handlers
from numpyro.infer import init_to_uniform, init_to_value
from numpyro.infer.util import initialize_model

from crossbayes.backends.numpyro.runner import Tuning, as_chain, compiled_chain, keys, run_nuts
from crossbayes.errors import InputError
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.programs.loading import Origin, load_program
from crossbayes.programs.program import Samples, Shapes, UserProgram
from crossbayes.programs.scripts import running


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
        if not self._parameters:
            raise InputError("it has no continuous parameters")

    @property
    def parameters(self) -> Shapes:
        return self._parameters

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
