"""A PyMC model as its author wrote it."""

from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import nutpie
import pytensor

from crossbayes.backends.pymc.graphs import _compiling
from crossbayes.backends.pymc.runner import require_warmup, run_nuts, using_pytensor
from crossbayes.errors import InputError
from crossbayes.inference.settings import Settings
from crossbayes.programs.loading import Origin
from crossbayes.programs.program import Samples, Shapes, UserProgram


def double_precision() -> AbstractContextManager[Any]:
    """By default PyTensor holds a constant such as 2.5 in float32, and then takes its logarithm so too."""
    context: AbstractContextManager[Any] = pytensor.config.change_flags(floatX="float64", cast_policy="numpy+floatX")
    return context


class PyMCProgram(UserProgram):
    framework = "pymc"

    def __init__(self, origin: Origin, model: Any) -> None:
        super().__init__(origin.label)
        if not model.continuous_value_vars:
            raise InputError("it has no continuous parameters")
        self._written = model
        self._samplers: dict[str, Any] = {}

    @cached_property
    def _model(self) -> Any:
        """With its discrete variables summed out."""
        if not (discrete := [self._written.values_to_rvs[each].name for each in self._written.discrete_value_vars]):
            return self._written
        from pymc_extras import marginalize

        with using_pytensor, _compiling():
            return marginalize(self._written, discrete)

    @cached_property
    def parameters(self) -> Shapes:
        with using_pytensor, _compiling():
            shapes = pytensor.function([], [each.shape for each in self._model.free_RVs])()
        return {each.name: tuple(map(int, shape)) for each, shape in zip(self._model.free_RVs, shapes, strict=True)}

    def compile(self, settings: Settings) -> None:
        self._sampler(settings)

    def sample(self, settings: Settings) -> Samples:
        require_warmup(settings)
        compiled = self._sampler(settings)
        names = [*self.parameters, *(each.name for each in self._model.deterministics)]
        shapes = {name: compiled.shapes[name] for name in names}
        return self._run_chains(lambda seed: run_nuts(compiled, seed, settings, shapes), settings)

    def _sampler(self, settings: Settings) -> Any:
        model, start = self._model, dict(self._start(settings))
        if (key := repr(settings.start)) not in self._samplers:
            jittered = {each for each in model.free_RVs if each.name not in start}
            with using_pytensor, _compiling():
                self._samplers[key] = nutpie.compile_pymc_model(model, initial_points=start, jitter_rvs=jittered)
        return self._samplers[key]
