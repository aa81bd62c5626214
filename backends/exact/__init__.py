"""The exact backend: discrete variables are summed out, and continuous ones integrated, with NumPy and SciPy."""

from collections.abc import Mapping
from math import prod
from typing import NoReturn

import numpy as np

from crossbayes.backend import Density
from crossbayes.backends.exact.posterior import Integrated
from crossbayes.compiler.pipeline import marginalised, stabilised
from crossbayes.errors import UnsupportedError
from crossbayes.inference.problem import Problem
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis, Level
from crossbayes.ir.derivative import derivative
from crossbayes.ir.expr import by_draw, variable_leaf
from crossbayes.ir.functions import sum_over
from crossbayes.ir.graph import substitute
from crossbayes.ir.transforms import constrain

_DIRECTION = Axis(Level.POINT, 1, "direction")


class Exact:
    def solve(self, problem: Problem, settings: Settings, *, progress: bool = False) -> Integrated:
        return Integrated(problem, settings, progress=progress)

    def log_density(self, problem: Problem, settings: Settings, points: Mapping[str, Array]) -> Density:
        start = stabilised(problem.spec, problem.holds, for_gradients=True)
        spec = marginalised(start, problem.holds, problem.optimisations)
        total, values = spec.log_density, {}
        for site in spec.parameters:
            values[site.leaf], log_jacobian = constrain(site, by_draw(site.leaf))
            total += sum_over(log_jacobian, *site.plates)
        total = substitute(total, values)
        evaluator = problem.evaluator.given({by_draw(site.leaf): points[site.name] for site in spec.parameters})
        gradient = {}
        for site in spec.parameters:
            shape = problem.shape_of(site.leaf)
            tangent = variable_leaf("the tangent", [_DIRECTION, *site.plates])
            directions = evaluator.given({tangent: np.eye(prod(shape)).reshape(-1, *shape)})
            rate = derivative(total, {by_draw(site.leaf): tangent})
            gradient[site.name] = directions.blockwise(rate).reshape(-1, *shape)
        return Density(evaluator.blockwise(total), gradient)

    def emit(self, problem: Problem, settings: Settings) -> NoReturn:
        raise UnsupportedError("the exact backend has no program of its own; choose numpyro, stan or pymc")

    native = emit
