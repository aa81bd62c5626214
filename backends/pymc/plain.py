"""A model as a person would write it in PyMC."""

import re
from typing import Any

from crossbayes.backends.pymc import vocabulary
from crossbayes.backends.pymc.source import RECUR_SOURCE
from crossbayes.codegen.plain import notation
from crossbayes.codegen.plain.data import PlainModel
from crossbayes.codegen.plain.outline import Variable
from crossbayes.codegen.plain.python_data import raw_data
from crossbayes.codegen.plain.python_writer import PlainWriter
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ZERO, Expr, apply, walk
from crossbayes.ir.functions import log

FAMILIES = vocabulary.DISTRIBUTIONS | {
    "InverseGamma": "InverseGamma(alpha={shape}, beta={scale})",
    "Weibull": "Weibull(alpha={shape}, beta={scale})",
    "Laplace": "Laplace(mu={loc}, b={scale})",
    "Logistic": "Logistic(mu={loc}, s={scale})",
    "Dirichlet": "Dirichlet(a={concentration})",
    "MultivariateNormal covariance": "MvNormal(mu={loc}, cov={covariance})",
    "MultivariateNormal cholesky": "MvNormal(mu={loc}, chol={cholesky})",
    "Bernoulli logit": "Bernoulli(logit_p={p})",
    "Binomial logit": "Binomial(n={n}, logit_p={p})",
    "BetaBinomial": "BetaBinomial(n={n}, alpha={a}, beta={b})",
    "Multinomial": "Multinomial(n={n}, p={probs})",
    "Categorical": "Categorical(p={p})",
    "Categorical logit": "Categorical(logit_p={p})",
}
_TAKE_ANY_NUMBER = ("Normal", "HalfNormal", "LogNormal", "Cauchy", "HalfCauchy", "Uniform", "Laplace", "Logistic")
"""PyTensor holds a plain 3 in single precision. These families round only a constant of the density by that."""

_SCRIPT = '''\
"""The model {name}, written for PyMC by crossbayes. Run it with the path of its JSON data."""

import json
import sys

import numpy as np
import pymc as pm
{imports}

{helpers}{signature}
{body}
    return model


{fit}'''
_FIT = '''\
def fit(data, **options):
    """The draws of every variable and report are in the result's `posterior`. The options are `pm.sample`'s."""
{start}{finish}


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        print(pm.stats.summary(fit(json.load(file))).to_string())
'''
_FINISH = "    return pm.sample(model={model}, **options)"
_FINISH_WITH_DRAWS = """\
    trace, names = pm.sample(model={model}, **options), {names}
    with {drawing}:
        drawn = pm.sample_posterior_predictive(trace, var_names=names, random_seed=options.get("random_seed"))
    for name in names:
        trace.posterior[name] = drawn.posterior_predictive[name]
    return trace"""

_LOGSUMEXP = '''\
def logsumexp(values, axis):
    """pt.logsumexp is made stable by a rewrite, which can come too late for its gradient."""
    peak = pt.max(values, axis, keepdims=True)
    return pt.log(pt.sum(pt.exp(values - peak), axis)) + pt.squeeze(peak, axis)
'''
_LOGADDEXP = '''\
def logaddexp(a, b):
    """pt.logaddexp is made stable by a rewrite, which can come too late for its gradient."""
    peak = pt.maximum(a, b)
    return pt.log(pt.exp(a - peak) + pt.exp(b - peak)) + peak
'''
_FORWARD = '''\
def forward(start, moves, evidence):
    """The forward algorithm, in logs. Steps come first, and a move is from its row's state to its column's."""

    def step(moves, evidence, before):
        return logsumexp(before[..., None] + moves, -2) + evidence

    first, moves = start + evidence[0], moves + pt.zeros_like(evidence)[..., None]
    later = pytensor.scan(step, [moves[1:], evidence[1:]], [first], return_updates=False)
    return pt.concatenate([first[None], later])
'''
_BACKWARD = '''\
def backward(name, forward, moves):
    """A path of states: the last, and then each given the one after it."""

    def step(moves, noisy, after):
        into = pt.take_along_axis(moves, after[..., None, None], -1)[..., 0]
        return pt.argmax(noisy + into, -1)

    noisy = forward + pm.Gumbel(f"{name}_noise", 0, 1, shape=forward.shape)
    last, moves = pt.argmax(noisy[-1], -1), moves + pt.zeros_like(forward)[..., None]
    earlier = pytensor.scan(step, [moves[:0:-1], noisy[-2::-1]], [last], return_updates=False)
    return pt.concatenate([earlier[::-1], last[None]])
'''
_LKJ_CHOLESKY = '''\
def lkj_cholesky(name, size, concentration, batch=()):
    """The Cholesky factor of an LKJ matrix, from its partial correlations (Lewandowski, Kurowicka and Joe, 2009).

    pm.LKJCorr gives a packed triangle in PyMC 5 and a Cholesky factor in PyMC 6. This is the same in both.
    """
    rows, columns = np.tril_indices(size, -1)
    shape = pt.as_tensor(concentration)[..., None] + (size - 2 - columns) / 2
    partial = 2 * pm.Beta(f"{name}_partial", shape, shape, shape=(*batch, len(rows))) - 1
    below = pt.zeros((*batch, size, size))[..., rows, columns].set(partial)
    shrinking = pt.log1p(-(below**2)) / 2
    return (below + np.eye(size)) * pt.exp(pt.cumsum(shrinking, -1) - shrinking)
'''


def plain_program(model: PlainModel) -> tuple[str, str]:
    """The source, and the data at hand."""
    outline = model.outline
    writer = PyMCWriter(model.spec, outline, model.names)
    signature = writer.source([f"def build({writer.take_data(model)}):"], margin="")
    writer.coordinates(model)
    drawn = outline.drawn
    with writer.indented(f"with pm.Model({'coords=coords' * bool(writer.dimensions)}) as model:"):
        writer.data(model)
        for variable in outline.variables:
            writer.variable(variable)
        writer.report()
        for factor in outline.factors:
            writer.potential(factor.name, notation.repeated(factor.log_density, factor.plates))
        if drawn:
            writer.results_on_request()
        if drawn and writer.potentials:
            writer.lines += ["else:", *(f"    {line}" for line in writer.potentials)]
        else:
            writer.lines += writer.potentials
    helpers, body = writer.helpers(), writer.source(writer.lines)
    imports = "import pytensor\n" * ("pytensor." in helpers) + "import pytensor.tensor as pt\n" * (
        "pt." in helpers + body
    )
    fit = fit_source("build(**data)", drawn, "build(**data, draw_discrete=True)")
    parts = {"imports": imports, "helpers": helpers, "signature": signature, "body": body, "fit": fit}
    return _SCRIPT.format(name=model.spec.name, **parts), raw_data(model)


def fit_source(model: str, names: list[str], drawing: str, start: str = "") -> str:
    """The end of a script, which runs the lines `start`, samples `model`, and then draws `names` from `drawing`."""
    finish = _FINISH_WITH_DRAWS if names else _FINISH
    return _FIT.format(
        start=start, finish=finish.format(model=model, names=PlainWriter.listing(names), drawing=drawing)
    )


class PyMCWriter(PlainWriter):
    library, tensor, loop = "pt", "pt.as_tensor", RECUR_SOURCE
    holds_tensors = True
    distributions = FAMILIES
    functions = vocabulary.FUNCTIONS | {
        **{name: f"pt.{name}({{}}, {{}})" for name in ("lt", "le", "gt", "ge", "eq")},
        "where": "pt.where({}, {}, {})",
        "logsumexp": "logsumexp({}, {})",
        "logaddexp": "logaddexp({}, {})",
        "is_missing": "pt.isnan({})",
        "log_sigmoid": "-pt.softplus(-({}))",
        "normal_cdf": "pt.erfc(-({}) / np.sqrt(2)) / 2",
        "log_normal_cdf": "pm.logcdf(pm.Normal.dist(), {})",
        "cholesky": "pt.linalg.cholesky({})",
        "solve": "pt.linalg.solve_triangular({}, {}, lower=True, b_ndim=1)",
    }
    own_helpers = {  # noqa: RUF012
        "logaddexp": _LOGADDEXP,
        "logsumexp": _LOGSUMEXP,
        "forward": _FORWARD,
        "backward": _BACKWARD,
        "lkj_cholesky": _LKJ_CHOLESKY,
    }
    dimensions: Axes = ()
    """The plates that the model has coordinates for."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.potentials: list[str] = []

    def log_density(self, distribution: str, x: str) -> str:
        return f"pm.logp(pm.{distribution.replace('(', '.dist(', 1)}, {x})"

    def record(self, name: str, value: str, axes: Axes) -> str:
        is_number = not re.search(r"[a-df-zA-Z]", re.sub(r"\bn_\w+|np\.\w+", "", value))
        return f'pm.Deterministic("{name}", {f"pt.as_tensor({value})" if is_number else value}{self._dims(axes)})'

    def categorical(self, name: str, logits: str, axes: Axes) -> str:
        return f'pm.Categorical("{name}", logit_p={logits}{self._dims(axes)})'

    def path(self, name: str, forward: str, moves: str) -> str:
        return f'backward("{name}", {forward}, {moves})'

    def uniform(self, name: str, shape: str) -> str:
        return f'pm.Uniform("{name}", shape={shape})'

    def compute(self, expr: Expr) -> str:
        """PyTensor holds a plain number in as few bits as it can, and works out functions of it in those."""
        operands = expr.args[expr.op is ops.WHERE :]
        if (
            expr.op.function
            and not expr.op.symbol.strip("*")
            and expr.op not in (ops.MUL, ops.NEG)
            and all(x.op in (ops.CONST, notation.SIZE) for x in operands)
        ):
            double = apply(ops.NAMED, operands[0], attr="double")
            self._stored[double] = f"np.float64({self.text(operands[0])})"
            return super().compute(apply(expr.op, *expr.args[: expr.op is ops.WHERE], double, *operands[1:]))
        return super().compute(expr)

    def parameter(self, family: str, role: str, value: Expr, order: Axes) -> str:
        text = super().parameter(family, role, value, order)
        is_rounded = (
            value.op is ops.CONST
            and family not in _TAKE_ANY_NUMBER
            and role != "n"
            and role != "loc"
            and value.attr not in (0, 1)
        )
        return f"np.float64({text})" if is_rounded else text

    def coordinates(self, model: PlainModel) -> None:
        named = [
            *(column.leaf for column in model.columns),
            *(variable.leaf for variable in model.outline.variables),
            *(draw.leaf for draw in model.outline.draws),
            *model.outline.reports.values(),
        ]
        self.dimensions = tuple(sorted({axis for each in named for axis in each.axes if axis in self.sizes}))
        entries = []
        for axis, source in zip(self.dimensions, self._originals(self.dimensions), strict=True):
            members = f"range({self.sizes[axis]})"
            if source.name in model.labels and self.sizes[axis] == self.sizes[source]:
                members = f"{self.names.own[source.name]} if np.ndim({self.names.own[source.name]}) else {members}"
            entries.append(f'"{axis.name}": {members}')
        if entries:
            whole = f"coords = {{{', '.join(entries)}}}"
            self.lines += [whole] if len(whole) < 100 else ["coords = {", *(f"    {each}," for each in entries), "}"]
        self.lines += [""] * bool(self.lines)

    def data(self, model: PlainModel) -> None:
        """An observed variable keeps its name for its distribution."""
        laws = {x.leaf: x.law for x in model.outline.variables if x.is_observed and x.law is not None}
        roots = [x for x in (*model.outline.density_roots, *model.outline.result_roots) if x not in set(laws.values())]
        used = set(walk(*roots, *(arg for law in laws.values() for arg in law.args[1:])))
        constant = {*laws, *(item.value for item in model.spec.data if item.gaps)}  # pm.Data refuses NaN
        for column in (column for column in model.columns if column.leaf in used):
            name = self.names.own[column.name]
            declared = f'pm.Data("{column.name}", {name}{self._dims(column.leaf.axes)})'
            self.lines.append(f"{name} = {f'pt.as_tensor({name})' if column.leaf in constant else declared}")

    def potential(self, name: str, terms: Expr) -> None:
        self.report([terms])
        text = self.text(terms)
        is_taken = text.isidentifier() and (not terms.args or terms in set(self.outline.reports.values()))
        self.potentials.append(
            f'pm.Potential("{self.names.claim(name)}", {text}{".copy()" * is_taken})'
        )  # it renames its argument

    def variable(self, variable: Variable) -> None:
        name, own, law, order = variable.name, self.names.own[variable.name], variable.law, variable.order
        self.report([variable.low, variable.high, *([] if law is None else law.args[1:])])
        if not variable.is_observed:
            self.hold(variable.leaf, own)
        is_turned = order != variable.leaf.axes
        if law is not None and variable.constraint in ("correlation", "factor"):
            batch = f", ({', '.join(self.sizes[axis] for axis in variable.batch)},)" * bool(variable.batch)
            concentration = self.aligned(law.args[1], variable.batch)
            self.lines.append(f'{own} = lkj_cholesky("{name}", {self.sizes[order[-1]]}, {concentration}{batch})')
            value = own if variable.constraint == "factor" else f"({own} @ {own}.mT)"
            self.lines.append(
                f"{own} = {self.record(name, self._moved(value, order, variable.leaf.axes), variable.leaf.axes)}"
            )
            return
        distribution, observed = self._distribution(variable)
        family, arguments = distribution.removesuffix(")").split("(", 1)
        site = self.names.claim(f"{name}_transposed") if is_turned and not variable.is_observed else name
        arguments = f", {arguments}" * bool(arguments) + f", observed={observed}" * variable.is_observed
        call = f'pm.{family}("{site}"{arguments}{self._constraint(variable)}{self._dims(order)})'
        self.lines.append(call if variable.is_observed else f"{own} = {call}")
        if site != name:
            self.lines.append(
                f"{own} = {self.record(name, self._moved(own, order, variable.leaf.axes), variable.leaf.axes)}"
            )
        if law is not None and variable.is_truncated and family != "TruncatedNormal":
            self.potential(f"{name}_prior", variable.density)
        width = variable.high - variable.low
        if (law is None or variable.is_truncated) and family == "Uniform" and width.variables:
            self.potential(f"{name}_flat", notation.repeated(log(width), variable.leaf.axes))

    def _distribution(self, variable: Variable) -> tuple[str, str]:
        law, low, high = variable.law, variable.low, variable.high
        batch = variable.order if variable.constraint == "ordered" else variable.batch
        ends = [self.aligned(end, batch) if is_finite(end) else None for end in (low, high)]
        if law is not None and not variable.is_truncated:
            return self.law(law, batch)
        if law is not None and law.attr.family == "Normal":
            limits = "".join(f", {side}={end}" for side, end in zip(("lower", "upper"), ends, strict=True) if end)
            return self.law(law, batch, f"TruncatedNormal(mu={{loc}}, sigma={{scale}}{limits})")
        if variable.constraint == "simplex":
            return f"Dirichlet(a=np.ones({self.shape(variable.event)}))", ""
        if all(ends):
            return f"Uniform(lower={ends[0]}, upper={ends[1]})", ""
        if low is ZERO or not any(ends):
            return "HalfFlat()" if low is ZERO else "Flat()", ""
        transform = f"pm.distributions.transforms.Interval(bounds_fn=lambda *_: ({ends[0]}, {ends[1]}))"
        start = f"{ends[0]} + 1" if ends[0] else f"{ends[1]} - 1"
        return f"Flat(default_transform={transform}, initval={start} + pt.zeros({self.shape(batch)}))", ""

    def _constraint(self, variable: Variable) -> str:
        if variable.constraint != "ordered":
            return ""
        start = f"np.linspace({'0.5, 1.5' if variable.low is ZERO else '-1, 1'}, {self.shape(variable.event)})"
        start = f"np.broadcast_to({start}, {self.shape(variable.order)})" if variable.batch else start
        transform = f"pm.distributions.transforms.Ordered({'positive=True' * (variable.low is ZERO)})"
        return f", default_transform={transform}, initval={start}"

    def _dims(self, axes: Axes) -> str:
        if not axes or not set(axes) <= set(self.dimensions):
            return ""
        names = ", ".join(f'"{axis.name}"' for axis in axes)
        return f", dims={names if len(axes) == 1 else f'({names})'}"
