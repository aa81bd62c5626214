"""A program as a function that builds a `pm.Model`, in a script that runs alone."""

import json
from functools import lru_cache

from crossbayes.backends.pymc import vocabulary
from crossbayes.codegen.program import Choice, Program
from crossbayes.codegen.python_writer import PythonWriter
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ZERO, Expr
from crossbayes.ir.spec import Site

_SCRIPT = '''\
"""The model {name}, written for PyMC by crossbayes. Run it with the path of its JSON data."""

import json
import sys

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


{helpers}def build(data):
    with pm.Model(check_bounds=False) as model:
{body}
    return model


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        model = build({{name: np.asarray(value) for name, value in json.load(file).items()}})
{marginalise}    print(pm.stats.summary(pm.sample(model=model)))
'''
RECUR_SOURCE = """\
def recur(step, sequences, initial, constants):
    initial = [pt.cast(state, "float64") for state in initial]
    later = pytensor.scan(step, sequences, initial, constants, return_list=True, return_updates=False)
    return [pt.concatenate([state[None], rest[:-1]]) for state, rest in zip(initial, later)]
"""
MARGINALISE_SOURCE = "    import pymc_extras as pmx\n\n    model = pmx.marginalize(model, {names})\n"


@lru_cache(maxsize=256)
def source(program: Program) -> str:
    return script(PyMCWriter(program))


def script(writer: "PyMCWriter") -> str:
    program = writer.program
    writer.declare_all('{name} = pm.Data("{name}", data["{name}"])')
    if program.log_density is not ZERO:
        term = writer.text(program.log_density)
        if not program.log_density.args:  # a Potential renames its argument, so it needs one of its own
            term = f"{term}.copy()" if program.log_density.leaves else f"pt.constant({term}, dtype='float64')"
        writer.lines.append(f'pm.Potential("{writer.names.claim("likelihood")}", {term})')
    names = [program.identifiers[choice.variable.attr] for choice in program.choices]
    return _SCRIPT.format(
        name=program.name,
        helpers=writer.helpers(),
        body="\n".join(f"        {line}".rstrip() for line in writer.lines),
        marginalise=MARGINALISE_SOURCE.format(names=names) if names else "",
    )


class PyMCWriter(PythonWriter):
    library = "pt"
    distributions = vocabulary.DISTRIBUTIONS
    functions = vocabulary.FUNCTIONS | {
        "cholesky": "pt.linalg.cholesky({})",
        "solve": "pt.linalg.solve_triangular({}, {}, lower=True, b_ndim=1)",
    }
    loop = RECUR_SOURCE

    def call(self, op: ops.Operation, *arguments: object) -> str:
        """PyTensor makes these stable by a rewrite, which comes too late for the gradient of a step."""
        if self.depth and op is ops.LOGSUMEXP:
            values, peak, dimension = self.names.claim("logits"), self.names.claim("peak"), arguments[1]
            self.lines += [f"{values} = {arguments[0]}", f"{peak} = pt.max({values}, {dimension}, keepdims=True)"]
            return f"pt.log(pt.sum(pt.exp({values} - {peak}), {dimension})) + pt.squeeze({peak}, {dimension})"
        if self.depth and op is ops.LOGADDEXP:
            return "pt.maximum({0}, {1}) + pt.softplus(-pt.abs({0} - ({1})))".format(*arguments)
        return super().call(op, *arguments)

    def argument(self, value: Expr, plates: Axes) -> str:
        # PyTensor stores a plain 2.0 as float32, and would take its lgamma in float32 too.
        text = super().argument(value, plates)
        return f"np.float64({text})" if value.op is ops.CONST else text

    def site(self, site: Site) -> None:
        call = self.distribution(site) if site.distribution.standard else self._flat(site)
        family, arguments = call.removesuffix(")").split("(", 1)
        if site.observed:
            name, last = self.names.claim(f"{site.name}_observed"), f"observed={self.text(site.leaf)}"
        else:
            name, last = self.text(site.leaf), self._shape(site.plates)
        statement = _declaration(family, name, arguments, last)
        self.lines.append(statement if site.observed else f"{name} = {statement}")

    def choice(self, choice: Choice) -> None:
        name, plates, prior = self.text(choice.variable), choice.variable.axes, self.identifier(choice.prior)
        along = next(item for item in self.program.inputs if choice.axis in item.leaf.axes)
        categories = f'data["{along.name}"].shape[{along.leaf.axes.index(choice.axis)}]'
        self.lines += [
            "# pymc-extras needs the number of categories to be static, and allows no Potential that depends on them.",
            f"{prior} = pt.specify_shape({prior}, ({'None, ' * (len(choice.prior.axes) - 1)}{categories},))",
            f"{name} = {_declaration('Categorical', name, f'logit_p={prior}', self._shape(plates))}",
            f"{name} = {name}.astype('float64') + {self.text(choice.first)}",
        ]
        term = self.identifier(choice.likelihood)
        zeros = f"pt.zeros_like({self.text(self.program.plates[plates[0]])}, 'float64')" if plates else "0.0"
        self.lines.append(
            f'pm.CustomDist("{likelihood_name(name)}", {term}, logp=lambda value, term: term + value, observed={zeros})'
        )

    def _shape(self, plates: Axes) -> str:
        lengths = "".join(f"{self.text(self.program.plates[axis])}.shape[0], " for axis in plates)
        return f"shape=({lengths.removesuffix(' ')})" if plates else ""

    def _flat(self, site: Site) -> str:
        low, high = site.scalar.support
        if not is_finite(high) and (low is ZERO or not is_finite(low)):
            return "HalfFlat()" if low is ZERO else "Flat()"
        if not (is_finite(low) and is_finite(high)):
            end, side = (
                (self.argument(low, site.plates), "+") if is_finite(low) else (self.argument(high, site.plates), "-")
            )
            bounds = f"{end}, None" if is_finite(low) else f"None, {end}"
            transform = f"pm.distributions.transforms.Interval(bounds_fn=lambda *_: ({bounds}))"
            start = f"pt.full({self._shape(site.plates) or '()'}, fill_value={end} {side} 1)"
            return f"Flat(default_transform={transform}, initval={start})"
        # A Flat would start at 0, outside its interval, so use a Uniform and take its density back out.
        lower, upper = (self.argument(end, site.plates) for end in (low, high))
        log_width = f"pt.full({self._shape(site.plates) or '()'}, fill_value=pt.log({upper} - ({lower}))).sum()"
        self.lines.append(f'pm.Potential("width of {site.name}", {log_width})')
        return f"Uniform(lower={lower}, upper={upper})"


def likelihood_name(identifier: str) -> str:
    return f"likelihood of {identifier}"


def _declaration(family: str, name: str, *arguments: str) -> str:
    return f"pm.{family}({', '.join([json.dumps(name), *filter(None, arguments)])})"
