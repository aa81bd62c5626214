"""A program as a PyMC model, and what nutpie and PyTensor compile from that.

Each compiled form takes the program's inputs anew, so it serves any data of the right kind.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph import clone_replace, graph_replace, rewrite_graph
from pytensor.graph.replace import vectorize_graph

from crossbayes.backends.pymc import operations
from crossbayes.backends.pymc.source import likelihood_name, source
from crossbayes.backends.pymc.tuned import tuned_builder
from crossbayes.codegen.program import Choice, Program
from crossbayes.codegen.python_writer import execute
from crossbayes.ir.arrays import Array
from crossbayes.system.installation import explaining

_START_RADIUS = 2.0
"""As in Stan and NumPyro."""
_PACKED = "packed inputs"
_FLAGS = {
    "floatX": "float64",
    # With PyTensor's cache, rounding would depend on which operations other processes had left there. Before
    # PyTensor 3, operations that different processes cached could also share one body (Numba's issue 10486).
    "numba__cache": False,
    "mode": "FAST_COMPILE",  # for the starting point, which is not worth compiling
}


@contextmanager
def compiling() -> Iterator[None]:
    with (
        explaining("PyMC could not compile the model"),
        pytensor.config.change_flags(**_FLAGS),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")  # Numba uses SciPy's
        yield


class Graphs:
    """`model` is the `pm.Model`, with any choices summed out. Use from one thread at a time."""

    @compiling()
    def __init__(self, program: Program, data: Mapping[str, Array], *, stock: bool = False) -> None:
        """A `stock` model has only PyTensor's own operations, so that a user can take it to any sampler."""
        self._program, self._sizes = program, program.sizes(data)
        build = execute(source(program))["build"] if stock else tuned_builder(program)
        self._with_choices = self.model = build(data)
        if program.choices:
            from pymc_extras import marginalize

            self.model = marginalize(self.model, [self._name(choice.variable.attr) for choice in program.choices])
        inputs = self._inputs(self.model)
        self._packed = [name for name, each in inputs.items() if each.ndim < 2 and each.dtype == "float64"]

    def sampler(self, data: Mapping[str, Array]) -> Any:
        """The model as `nutpie.sample` takes it. Its trace has each parameter under its identifier."""
        compiled, used = self._sampler
        data = {**data, _PACKED: operations.pack([data[name] for name in self._packed])}
        return compiled.with_data(**{name: data[name] for name in used})

    def arguments(self, data: Mapping[str, Array]) -> list[Array]:
        """What `log_density` and `conditionals` take after the parameters."""
        return [np.array(data[name], each.dtype, order="C") for name, each in self._inputs(self.model).items()]

    @cached_property
    @compiling()
    def _sampler(self) -> tuple[Any, list[str]]:
        """nutpie starts a chain near the priors, as they were for the data that it compiled with.

        So that no fit depends on an earlier one, it gets the same density over flat variables, with starts of our own.
        """
        constrained = self.model.replace_rvs_by_values(self._parameters(self.model))
        inputs = self._inputs(self.model)
        data = {name: each.get_value() for name, each in inputs.items()}
        data[_PACKED] = operations.pack([data.pop(name) for name in self._packed])
        shared = {name: pytensor.shared(value, name) for name, value in data.items()}
        swaps, starts = {each: shared[name] for name, each in inputs.items() if name in shared}, {}
        with pm.Model(model=None, check_bounds=False) as flat:
            for site, value in zip(self._program.parameters, self._values(self.model), strict=True):
                shape = tuple(self._sizes[axis] for axis in site.plates)
                swaps[value] = free = pm.Flat(value.name, shape=shape)
                starts[free] = pm.Uniform.dist(-_START_RADIUS, _START_RADIUS, shape=shape)
            for place, name in enumerate(self._packed):
                swaps[inputs[name]] = operations.Unpack(place, inputs[name].ndim)(shared[_PACKED])
            total, *constrained = graph_replace([self._total, *constrained], swaps, strict=False)
            pm.Potential("log density", total)
            for parameter, value in zip(self._parameters(self.model), constrained, strict=True):
                if parameter.name not in flat:
                    pm.Deterministic(parameter.name, value)
        compiled, used = nutpie.compile_pymc_model(flat, initial_points=starts, jitter_rvs=set()), []
        for name, value in data.items():
            with suppress(KeyError):  # nutpie refuses an input that the density has no use for
                compiled.with_data(**{name: value})
                used.append(name)
        return compiled, used

    @cached_property
    @compiling()
    def log_density(self) -> Any:
        """From the unconstrained parameters, to the log density and each one's gradient, by nutpie's own steps."""
        total = rewrite_graph(self._total, include=["canonicalize", "stabilize", "local_remove_check_parameter"])
        return self._compile(self.model, [total, *pt.grad(total, self._values(self.model))])

    @cached_property
    @compiling()
    def conditionals(self) -> Any:
        """From the parameters, to the log probabilities (value, *plate) of each choice.

        pymc-extras can recover the choices too, but it recompiles each time, and only for the model's first data.
        """
        model = remove_value_transforms(self._with_choices)
        return self._compile(model, [self._conditional(model, choice) for choice in self._program.choices])

    @cached_property
    def _total(self) -> Any:
        with pytensor.config.change_flags(cast_policy="numpy+floatX"):  # or HalfCauchy takes its log 2 in float32
            return self.model.logp()

    def _conditional(self, model: Any, choice: Choice) -> Any:
        name = self._name(choice.variable.attr)
        joint = sum(model.logp([model[name], model[likelihood_name(name)]], sum=False))
        every = pt.arange(self._sizes[choice.axis])
        for plate in choice.variable.axes:
            every = pt.repeat(every[:, None], model[self._program.plates[plate].attr].shape[0], axis=1)
        return vectorize_graph(joint, {model.rvs_to_values[model[name]]: every})

    def _compile(self, model: Any, outputs: list[Any]) -> Any:
        data = {each: each.type() for each in self._inputs(model).values()}
        inputs = [*self._values(model), *data.values()]
        with model:
            return pm.compile(
                inputs, clone_replace(outputs, data), mode="NUMBA", on_unused_input="ignore", trust_input=True
            )

    def _inputs(self, model: Any) -> dict[str, Any]:
        """By the program's names. PyMC may rename the variables themselves."""
        names = (item.name for item in self._program.inputs)
        return {name: (model if name in model else self._with_choices)[name] for name in names}

    def _parameters(self, model: Any) -> list[Any]:
        return [model[self._name(site.name)] for site in self._program.parameters]

    def _values(self, model: Any) -> list[Any]:
        return [model.rvs_to_values[parameter] for parameter in self._parameters(model)]

    def _name(self, name: str) -> str:
        return self._program.identifiers[name]
