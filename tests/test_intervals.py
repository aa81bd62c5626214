"""An interval holds every value that its expression takes in the box, and so do the slopes of the mean-value form."""

import numpy as np
import pytest

from crossbayes.backends.exact.slopes import ANYTHING, centre_of, mean_value_form
from crossbayes.ir import ops
from crossbayes.ir.axes import Axis, Level
from crossbayes.ir.bounds import Interval
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import apply, input_leaf, variable_leaf
from crossbayes.ir.functions import (
    exp,
    expm1,
    lgamma,
    log,
    log1p,
    log_falling,
    log_rising,
    maximum,
    reduce,
    sigmoid,
    softplus,
    sqrt,
    where,
)
from crossbayes.ir.intervals import enclose

BOX, ROW = Axis(Level.POINT, 0, "box"), Axis(Level.PLATE, 0, "row")
X, Y, DATA = variable_leaf("x", [BOX]), variable_leaf("y", [BOX]), input_leaf("data", [ROW])
EXPRESSIONS = [
    *(X * Y - X / Y, X**2 + X**3 - Y**-1, exp(X) ** Y, abs(X) + sqrt(Y), log(X) + log1p(Y), expm1(X) * sigmoid(Y)),
    *(softplus(X * Y), apply(ops.LOGADDEXP, X**2, 3 * Y), lgamma(exp(X)), log_rising(exp(X), exp(Y))),
    *(log_falling(exp(X) + 3, 2), maximum(X, Y), where(X < Y, 1, -X), apply(ops.FLOOR, X), ((X < Y) == 0) * Y),
    *(
        reduce(ops.LOGSUMEXP, ROW, DATA * X - Y**2),
        reduce(ops.DOT, ROW, DATA, X * DATA + Y),
        reduce(ops.MAX, ROW, DATA * X),
    ),
    reduce(ops.SUM, ROW, X * (DATA - Y) ** 2),
    *(ops.SIN(3 * X), ops.COS(X * Y), ops.TAN(X), ops.ATAN(X) * ops.TANH(Y), ops.ASINH(X), ops.NORMAL_LOG_ODDS(9 * X)),
    *(ops.GAMMA_LOG_ODDS(exp(X), Y), ops.BETA_LOG_ODDS(exp(X), exp(Y), X - Y)),
]


@pytest.mark.parametrize("expr", EXPRESSIONS, ids=repr)
def test_bounds_hold(expr):
    rng, data = np.random.default_rng(0), Evaluator({DATA: np.array([-2, 0, 0.5, 3])})
    centres, radii = rng.normal(0, 2, (2, 500)), 10 ** rng.uniform(-3, 0.5, (2, 500))
    box = {leaf: Interval(c - r, c + r) for leaf, c, r in zip((X, Y), centres, radii, strict=True)}
    box[ANYTHING] = Interval(np.array(-np.inf), np.array(np.inf))
    given = data.given({centre_of(X): centres[0], centre_of(Y): centres[1]})
    plain, tight = enclose([expr, mean_value_form(expr, (X, Y)).value], box, given)
    for _ in range(20):
        x, y = centres + radii * rng.uniform(-1, 1, radii.shape)
        value = data.given({X: x, Y: y})(expr)
        slack = 1e-9 * (1 + np.abs(value))
        for low, high in (plain, tight):
            assert not ((value < low - slack) | (value > high + slack)).any()


def test_an_unknown_operation_has_no_bounds_and_a_known_one_has_tight_ones():
    box = {X: Interval(np.array([-1.0]), np.array([2.0]))}
    unknown, square = enclose([log_falling(X, 2), X**2], box, Evaluator({}))
    np.testing.assert_array_equal([unknown, square], [[[-np.inf], [np.inf]], [[0], [4]]])
