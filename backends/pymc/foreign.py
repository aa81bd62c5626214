"""A PyMC model as its author wrote it."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, reduce
from math import prod
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pymc.model.fgraph import clone_model
from pytensor.compile.mode import Mode
from pytensor.graph import Constant, Variable, ancestors, clone_replace, node_rewriter, rewrite_graph
from pytensor.graph.rewriting.basic import WalkingGraphRewriter
from pytensor.scalar.loop import ScalarLoop
from pytensor.scan.op import Scan

from crossbayes.backends.pymc.graphs import compiling
from crossbayes.backends.pymc.runner import require_warmup, run_nuts, using_pytensor
from crossbayes.errors import InputError
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.programs.exploring import explore
from crossbayes.programs.loading import Origin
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
from crossbayes.system.terminal import note


def _in_pairs(_: Any, node: Any) -> list[Any] | None:
    """NumPy takes two operands. With more, PyTensor's interpreter makes a Python call for each element."""
    operands = [each.astype(node.outputs[0].dtype) for each in node.inputs]
    return [reduce(node.op, operands)] if len(operands) > 2 else None


_LAST = WalkingGraphRewriter(node_rewriter([pt.add, pt.mul])(_in_pairs)), 100
_INTERPRETED = Mode("py", "fast_run").excluding("fusion", "inplace").register(_LAST)
"""A density is read a few thousand times, which usually takes less than compiling it would."""
_MOST_INTERPRETED = 20_000
"""Observations."""


def double_precision() -> AbstractContextManager[Any]:
    """By default PyTensor holds a constant such as 2.5 in float32, and then takes its logarithm so too."""
    context: AbstractContextManager[Any] = pytensor.config.change_flags(floatX="float64", cast_policy="numpy+floatX")
    return context


def _differentiating() -> AbstractContextManager[Any]:
    """The gradient of an incomplete gamma or beta function is a loop, whose counter needs PyTensor's own casting."""
    context: AbstractContextManager[Any] = pytensor.config.change_flags(cast_policy="custom")
    return context


class PyMCProgram(UserProgram):
    """Discrete variables are summed out where pymc-extras can do it, and are otherwise parameters."""

    framework = "pymc"

    def __init__(self, origin: Origin, model: Any) -> None:
        super().__init__(origin.label)
        if not model.free_RVs:
            raise InputError("it has no free variables")
        self._origin, self._written = origin, model
        self._samplers: dict[str, Any] = {}

    @cached_property
    def parameters(self) -> Shapes:
        return {each.name: self._shapes[each.name] for each in self._model.free_RVs}

    @cached_property
    def derived(self) -> Shapes:
        """Discrete variables are drawn one at a time, so what depends on two of them is left out."""
        summed = {self._written[name] for name in self._summed}
        direct = [each for each in self._written.deterministics if len(summed & self._parents(each)) < 2]
        return {name: self._shapes[name] for name in (*self._summed, *(each.name for each in direct))}

    @cached_property
    def accuracy(self) -> Accuracy:
        computed = (each for each in ancestors([self._log_densities[0]]) if not isinstance(each, Constant) or each.ndim)
        return SINGLE_PRECISION if any(getattr(x.type, "dtype", "") == "float32" for x in computed) else Accuracy()

    def read(self, points: Points) -> list[Reading]:
        def reading(point: Points) -> Reading:
            given = self._in_order(point, self._model)
            try:
                free = self._unconstrain(*given)
                if not all(np.isfinite(each).all() for each in free):
                    return OUTSIDE
                value, _, gradients, constrained = self._evaluate(free)
            except (ArithmeticError, IndexError, ValueError):  # such as a matrix that has no Cholesky factor
                return Reading(np.nan)
            # Only values that meet the constraint come back from the transform unchanged.
            if not all(np.allclose(x, y, rtol=1e-7, atol=1e-7) for x, y in zip(constrained, given, strict=True)):
                return OUTSIDE
            return Reading(value, True, tuple(name for name, x in gradients.items() if not np.isfinite(x).all()))

        self._unconstrain, self._density  # noqa: B018 - so that an error in compiling them is not taken for a point's
        with self._running():
            return until_none(map(reading, each_point(points)))

    def derive(self, points: Points, names: Collection[str], seed: int) -> dict[str, Array]:
        model, known = self._written, dict(points)
        with self._running():
            deterministic = [model[name] for name in names if name not in self._summed]
            parents = {each.name for quantity in deterministic for each in self._parents(quantity)}
            if wanted := [name for name in self._summed if name in names or name in parents]:
                known |= self._draw_discretes(points, wanted, seed)
            given = [each for each in model.free_RVs if each.name in known]
            inputs = [each.type() for each in given]
            outputs = self._substituted(deterministic, model, dict(zip(given, inputs, strict=True)))
            function = self._compile(inputs, outputs, random_seed=seed)
            rows = (function(*(np.asarray(point[x.name], x.dtype) for x in given)) for point in each_point(known))
            known |= stacked(dict(zip((x.name for x in deterministic), row, strict=True)) for row in rows)
        return {name: known[name] for name in names}

    def typical_points(self, count: int, seed: int) -> Points:
        """Discrete parameters stay where they start."""
        with self._running():
            model = self._model
            start = make_initial_point_fn(model=model, overrides=self._initial_values)(seed)
            moving = [each.name for each in model.continuous_value_vars]
            ends = np.cumsum([0, *(start[name].size for name in moving)])

            def free(flat: Array) -> list[Array]:
                parts = {name: flat[low:high] for name, low, high in zip(moving, ends, ends[1:], strict=False)}
                return [parts.get(x.name, start[x.name]).reshape(start[x.name].shape) for x in self._values]

            def density(flat: Array) -> tuple[float, Array]:
                with suppress(ArithmeticError, ValueError):
                    _, value, gradients, _ = self._evaluate(free(flat))
                    return value, np.concatenate([[], *(each.ravel() for each in gradients.values())])
                return np.nan, flat

            centre = np.concatenate([[], *(start[name].ravel() for name in moving)])
            self._evaluate(free(centre))  # where the model cannot be evaluated at all, that is the error to give
            rows = explore(density, centre, count, seed)
            return stacked(dict(zip(self.parameters, self._evaluate(free(row))[3], strict=True)) for row in rows)

    def compile(self, settings: Settings) -> None:
        if not self._model.discrete_value_vars:
            self._sampler(settings)

    def sample(self, settings: Settings) -> Samples:
        names = [*self.parameters, *(each.name for each in self._model.deterministics)]
        if self._model.discrete_value_vars:
            return self._sample_by_steps(settings, names)
        require_warmup(settings)
        compiled, shapes = self._sampler(settings), {name: self._shapes[name] for name in names}
        return self._run_chains(lambda seed: run_nuts(compiled, seed, settings, shapes), settings)

    def _sampler(self, settings: Settings) -> Any:
        model, start = self._model, dict(self._start(settings))
        if (key := repr(settings.start)) not in self._samplers:
            jittered = {each for each in model.free_RVs if each.name not in start}
            with using_pytensor, compiling():
                self._samplers[key] = nutpie.compile_pymc_model(
                    model, initial_points=self._initial_values | start, jitter_rvs=jittered
                )
        return self._samplers[key]

    def _sample_by_steps(self, settings: Settings, names: list[str]) -> Samples:
        """nutpie takes no discrete parameters, so PyMC gives them its Metropolis and Gibbs steps."""
        tuning = {"target_accept": settings.target_accept, "max_treedepth": settings.max_tree_depth}
        with self._running(), _differentiating(), pytensor.config.change_flags(mode="NUMBA"):
            trace = pm.sample(
                settings.draws,
                tune=settings.warmup,
                chains=settings.chains or 4,
                cores=1,
                model=self._model,
                initvals=dict(self._start(settings)),
                random_seed=settings.seed,
                quiet=True,
                compute_convergence_checks=False,
                **({"nuts": tuning} if self._model.continuous_value_vars else {}),
            )
        values = {name: trace.posterior[name].values for name in names}
        nothing = np.zeros(values[names[0]].shape[:2], int)
        diverging, steps = (np.asarray(trace.sample_stats.get(name, nothing)) for name in ("diverging", "n_steps"))
        return Samples(values, diverging > 0, steps.astype(np.int32))

    @contextmanager
    def _running(self) -> Iterator[None]:
        flags = pytensor.config.change_flags(mode="FAST_COMPILE", cxx="", numba__cache=False)
        quietly = warnings.catch_warnings(action="ignore")  # of values that are out of range, as many are meant to be
        with (
            using_pytensor,
            running(self.label, self._origin.path),
            double_precision(),
            flags,
            quietly,
            np.errstate(all="ignore"),
        ):
            yield

    @cached_property
    def _model(self) -> Any:
        written = self._written
        discrete = {written.values_to_rvs[each] for each in written.discrete_value_vars}
        if not discrete or not written.continuous_value_vars:
            return written
        from pymc_extras import marginalize

        with self._running():
            starts = written.rvs_to_initial_values
            written.rvs_to_initial_values = dict.fromkeys(starts)  # PyMC copies no model that has any
            try:
                model = clone_model(written)
            finally:
                written.rvs_to_initial_values = starts
            for each in written.deterministics:
                if discrete & self._parents(each):  # pymc-extras refuses these, and `derive` gives them
                    model.deterministics.remove(model.named_vars.pop(each.name))
                    model.named_vars_to_dims.pop(each.name, None)
            try:
                return marginalize(model, [each.name for each in written.free_RVs if each in discrete])
            except (NotImplementedError, ValueError) as error:
                note(f"The discrete variables of {self.label} stay parameters: {str(error).splitlines()[0]}")
                return written

    @cached_property
    def _initial_values(self) -> dict[str, Any]:
        """The author's, which the model with its discrete variables summed out has lost."""
        starts = {each.name: start for each, start in self._written.rvs_to_initial_values.items()}
        return {name: starts[name] for name in self.parameters if not isinstance(starts[name], Variable | None)}

    @cached_property
    def _summed(self) -> list[str]:
        return [each.name for each in self._written.free_RVs if each.name not in self.parameters]

    @cached_property
    def _shapes(self) -> Shapes:
        model = self._written
        with self._running():
            variables = model.free_RVs + model.deterministics
            values = model.replace_rvs_by_values(variables)
            point = model.initial_point(0)
            found = model.compile_fn(values, inputs=model.value_vars, on_unused_input="ignore")(point)
        return {each.name: np.shape(value) for each, value in zip(variables, found, strict=True)}

    @cached_property
    def _values(self) -> list[Any]:
        """The unconstrained variable of each parameter."""
        return [self._model.rvs_to_values[each] for each in self._model.free_RVs]

    @cached_property
    def _log_densities(self) -> tuple[Any, Any]:
        """Without the Jacobian, and with it."""
        with self._running():
            return self._model.logp(jacobian=False), self._model.logp()

    @cached_property
    def _density(self) -> Any:
        model, (plain, whole) = self._model, self._log_densities
        with self._running():
            stable = rewrite_graph(whole, include=["canonicalize", "stabilize"], clone=False)
            with _differentiating():
                gradients = pt.grad(stable, model.continuous_value_vars, disconnected_inputs="ignore")
            outputs = [plain, stable, *gradients, *model.replace_rvs_by_values(model.free_RVs)]
            operations = (each.owner.op for each in ancestors(outputs) if each.owner)
            has_loop = any(isinstance(getattr(op, "scalar_op", op), Scan | ScalarLoop) for op in operations)
            size = sum(prod(model.rvs_to_values[each].shape.eval()) for each in model.observed_RVs)
            return self._compile(self._values, outputs, "NUMBA" if has_loop or size > _MOST_INTERPRETED else None)

    def _evaluate(self, free: list[Array]) -> tuple[float, float, dict[str, Array], list[Array]]:
        """The log density without its Jacobian and with it, the gradient of the second, and the parameters."""
        plain, whole, *rest = self._density(*free)
        names = [self._model.values_to_rvs[each].name for each in self._model.continuous_value_vars]
        return float(plain), float(whole), dict(zip(names, rest, strict=False)), rest[len(names) :]

    @cached_property
    def _unconstrain(self) -> Any:
        model = self._model
        with self._running():
            inputs = {each: each.type() for each in model.free_RVs}
            free = [
                transform.forward(value, *each.owner.inputs) if (transform := model.rvs_to_transforms[each]) else value
                for each, value in inputs.items()
            ]
            return self._compile(list(inputs.values()), self._substituted(free, model, inputs))

    def _draw_discretes(self, points: Points, names: list[str], seed: int) -> dict[str, Array]:
        from pymc_extras import recover_marginals

        rows = {name: points[name] for name in self.parameters}
        trace = pm.to_inference_data(prior=rows, model=self._model)
        trace["posterior"] = trace["prior"]
        options = {"var_names": names, "extend_inferencedata": False, "random_seed": seed}
        found = recover_marginals(trace, model=self._model, **options)
        return {name: found[name].values[0] for name in names}

    def _parents(self, quantity: Any) -> set[Any]:
        """The free variables that it is computed from."""
        variables = self._written.basic_RVs
        return set(ancestors([quantity], blockers=variables)) & set(self._written.free_RVs)

    def _compile(self, inputs: list[Any], outputs: list[Any], mode: Any = None, **options: Any) -> Any:
        with self._model:  # which says whether a parameter out of its range gives no density
            return pm.compile(inputs, outputs, mode=mode or _INTERPRETED, on_unused_input="ignore", **options)

    @staticmethod
    def _substituted(outputs: list[Any], model: Any, values: dict[Any, Any]) -> list[Any]:
        observed = {each: model.rvs_to_values[each] for each in model.observed_RVs}
        return list(clone_replace(outputs, values | observed, rebuild_strict=False))

    @staticmethod
    def _in_order(point: Points, model: Any) -> list[Array]:
        return [np.asarray(point[each.name], each.dtype) for each in model.free_RVs]
