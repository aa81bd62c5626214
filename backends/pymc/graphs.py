"""A program as a PyMC model, and the Numba functions that PyTensor compiles from that.

Each function takes one point and then every input of the program, so it serves any data of the right kind.
"""

import warnings
from collections.abc import Mapping
from functools import cached_property
from math import prod
from typing import Any

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph import clone_replace, rewrite_graph
from pytensor.graph.replace import vectorize_graph

from crossbayes.backends.pymc import operations
from crossbayes.backends.pymc.source import likelihood_name, source
from crossbayes.compiler.program import Choice, Program
from crossbayes.compiler.python_source import execute
from crossbayes.special import Array


class Graphs:
    """A point is a flat vector of the parameters, in the program's order."""

    def __init__(self, program: Program, data: Mapping[str, Array], *, stock: bool = False) -> None:
        """A `stock` model has only PyTensor's own operations, so that a user can take it to any sampler."""
        self._program, self._sizes = program, program.sizes(data)
        namespace = execute(source(program) if stock else source(program).replace("pt.dot(", "_dot("))
        namespace["_dot"] = operations.dot
        if not (stock or program.choices):  # pymc-extras can sum only through elementwise operations
            namespace["log_rising"] = operations.log_rising
        self._with_choices = self.model = namespace["build"](data)
        if program.choices:
            from pymc_extras import marginalize

            self.model = marginalize(self.model, [self._name(choice.variable.attr) for choice in program.choices])

    @cached_property
    def log_density(self) -> Any:
        """From an unconstrained point, to the log density and its gradient."""
        with pytensor.config.change_flags(cast_policy="numpy+floatX"):  # or HalfCauchy takes its log 2 in float32
            total = self.model.logp()
        total = rewrite_graph(total, include=["canonicalize", "stabilize", "local_remove_check_parameter"])
        return self._compile(self.model, [total, _joined(pt.grad(total, self._values(self.model)))])

    @cached_property
    def constrained(self) -> Any:
        """From an unconstrained point, to the parameters."""
        return self._compile(self.model, [_joined(self.model.replace_rvs_by_values(self._parameters(self.model)))])

    @cached_property
    def conditionals(self) -> Any:
        """From a constrained point, to the log probabilities (value, *plate) of each choice.

        pymc-extras can recover the choices too, but it recompiles each time, and only for the model's first data.
        """
        model = remove_value_transforms(self._with_choices)
        return self._compile(model, [self._conditional(model, choice) for choice in self._program.choices])

    def _conditional(self, model: Any, choice: Choice) -> Any:
        name = self._name(choice.variable.attr)
        joint = sum(model.logp([model[name], model[likelihood_name(name)]], sum=False))
        every = pt.arange(self._sizes[choice.axis])
        for plate in choice.variable.axes:
            every = pt.repeat(every[:, None], model[self._program.plates[plate].attr].shape[0], axis=1)
        return vectorize_graph(joint, {model.rvs_to_values[model[name]]: every})

    def _compile(self, model: Any, outputs: list[Any]) -> Any:
        shapes = [tuple(self._sizes[axis] for axis in site.plates) for site in self._program.parameters]
        point = pt.vector(shape=(sum(map(prod, shapes)),), dtype="float64")
        swaps, start = {}, 0
        for value, shape in zip(self._values(model), shapes, strict=True):
            swaps[value] = point[start : start + prod(shape)].reshape(shape)
            start += prod(shape)
        # A shared variable holds one value for all threads, so the data become arguments.
        shared = [(model if item.name in model else self._with_choices)[item.name] for item in self._program.inputs]
        data = {each: each.type() for each in shared}
        outputs = clone_replace(outputs, swaps | data)
        # Rounding would depend on which operations PyTensor had in its cache. The callbacks have their own.
        with model, pytensor.config.change_flags(numba__cache=False), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")  # Numba uses SciPy's
            return pm.compile([point, *data.values()], outputs, mode="NUMBA", on_unused_input="ignore").vm.jit_fn

    def _parameters(self, model: Any) -> list[Any]:
        return [model[self._name(site.name)] for site in self._program.parameters]

    def _values(self, model: Any) -> list[Any]:
        return [model.rvs_to_values[parameter] for parameter in self._parameters(model)]

    def _name(self, name: str) -> str:
        return self._program.identifiers[name]


def _joined(parts: list[Any]) -> Any:
    return pt.concatenate([part.ravel() for part in parts])
