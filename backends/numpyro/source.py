"""A program as a NumPyro model function, in a script that runs alone."""

from functools import lru_cache

from crossbayes.backends.numpyro import kernels, vocabulary
from crossbayes.backends.numpyro.statements import append_within, flat_between
from crossbayes.codegen.program import Choice, Program
from crossbayes.codegen.python_writer import PythonWriter
from crossbayes.compiler.rotate import COORDINATE
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ZERO, Expr, as_expr
from crossbayes.ir.recursion import Scope
from crossbayes.ir.spec import Site
from crossbayes.language import Beta, NegativeBinomial, StudentT

_SCRIPT = '''\
"""The model {name}, written for NumPyro by crossbayes. Run it with the path of its JSON data."""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy import special


{helpers}def model(data):
{body}


if __name__ == "__main__":
    numpyro.enable_x64()
    with open(sys.argv[1]) as file:
        data = {{name: jnp.asarray(value) for name, value in json.load(file).items()}}
    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=1000, num_samples=1000)
    mcmc.run(jax.random.key(0), data)
    mcmc.print_summary()
'''

# The data are already checked. NumPyro's own check would run at every step, and gives an exponential no density at 0.
_UNCHECKED = ", validate_args=False)"

_FEW_STATES = 4

RECUR_SOURCE = """\
def recur(step, sequences, initial, constants):
    def advance(states, current):
        return step(*current, *states, *constants), states

    return jax.lax.scan(advance, [jnp.asarray(state, float) for state in initial], sequences)[1]
"""


@lru_cache(maxsize=256)
def source(program: Program) -> str:
    writer = _NumPyroWriter(program)
    writer.declare_all('{name} = data["{name}"]')
    if program.log_density is not ZERO:
        writer.lines.append(f'numpyro.factor("other terms", {writer.text(program.log_density)})')
    body = "\n".join(f"    {line}".rstrip() for line in writer.lines)
    own = kernels.needed_by(body)
    return _SCRIPT.format(name=program.name, helpers=writer.helpers(own) + own, body=body)


def _needs_own_density(site: Site) -> bool:
    """These families use JAX's betaln, which in JAX 0.10 is good to only 1e-6 once an argument reaches 8."""
    match site.distribution:
        case Beta(a=a, b=b):
            arguments = [a, b]
        case StudentT(df=df):
            arguments = [0.5 * df]
        case other:
            return isinstance(other, NegativeBinomial)
    return not all(each.op is ops.CONST and each.attr < 8 for each in map(as_expr, arguments))


class _NumPyroWriter(PythonWriter):
    library = "jnp"
    distributions = vocabulary.DISTRIBUTIONS
    functions = vocabulary.FUNCTIONS | {
        "cholesky": "jnp.linalg.cholesky({})",
        "solve": "jax.scipy.linalg.solve_triangular({}, {}[..., None], lower=True)[..., 0]",
    }
    loop = RECUR_SOURCE

    def compute(self, expr: Expr) -> str:
        if expr.op in (ops.SOFTPLUS, ops.LOGADDEXP) and expr.axes and not self.program.choices:
            return "logaddexp({}, {})".format(*(self.aligned(arg, expr.axes) for arg in expr.args), "0.0")
        return super().compute(expr)

    def loop_for(self, scope: Scope) -> str:
        is_small = len(scope.states) <= _FEW_STATES and not any(state.axes for state in scope.states)
        first, *others = self.program.parameters
        is_reverse_mode = bool(others) or first.plates == (COORDINATE,)  # a lone number takes forward mode
        return "recur_numbers" if is_small and is_reverse_mode and not self.program.choices else "recur"

    def dot(self, expr: Expr) -> str:
        matrix, vector = sorted(expr.args, key=lambda arg: -len(arg.axes))
        if vector.axes == (expr.attr,) == matrix.axes[:-1] and not matrix.variables:
            return f"weigh_rows({self.text(vector)}, {self.text(matrix)})"
        return super().dot(expr)

    def site(self, site: Site) -> None:
        prior = self.distribution(site) if site.distribution.standard else self._flat(site)
        prior = prior.removesuffix(")") + _UNCHECKED
        if _needs_own_density(site):
            prior += ".mask(False)"
        if site.observed:
            self._within(site.plates, f'numpyro.sample("{site.name}", dist.{prior}, obs={self.text(site.leaf)})')
        else:
            self._within(site.plates, f'{self.text(site.leaf)} = numpyro.sample("{site.name}", dist.{prior})')
        if _needs_own_density(site):
            density = self.aligned(site.scalar.log_density(site.leaf), site.plates)
            self._within(site.plates, f'numpyro.factor("density of {site.name}", {density})')

    def choice(self, choice: Choice) -> None:
        name, plates = self.text(choice.variable), choice.variable.axes
        prior = f'dist.Categorical(logits={self.text(choice.prior)}{_UNCHECKED}, infer={{"enumerate": "parallel"}}'
        self._within(plates, f'{name} = numpyro.sample("{choice.variable.attr}", {prior}) + {self.text(choice.first)}')
        term = self.text(choice.likelihood)
        self._within(plates, f'numpyro.factor("likelihood of {name}", {term})')

    def _flat(self, site: Site) -> str:
        low, high = (self.aligned(end, site.plates) if is_finite(end) else None for end in site.scalar.support)
        return flat_between(low, high)

    def _within(self, plates: Axes, statement: str) -> None:
        sizes = {axis.name: f"len({self.text(self.program.plates[axis])})" for axis in plates}
        append_within(self.lines, sizes, statement)
