"""What a sampler backend receives: a spec in which everything that the data alone decide has become an input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Literal, NamedTuple

import numpy as np

from crossbayes.codegen.names import Names
from crossbayes.compiler.chains import chain_axis
from crossbayes.compiler.eliminate import eliminate, isolate, sum_out
from crossbayes.errors import UnsupportedError
from crossbayes.ir import ops
from crossbayes.ir.arrays import Array
from crossbayes.ir.axes import Axis
from crossbayes.ir.distribution import Discrete
from crossbayes.ir.domains import COUNT
from crossbayes.ir.evaluate import Evaluator
from crossbayes.ir.expr import ZERO, Expr, as_expr, input_leaf, position, walk
from crossbayes.ir.flat import flattened
from crossbayes.ir.functions import named, reduce, sum_over
from crossbayes.ir.recursion import RECUR, roles_of
from crossbayes.ir.spec import Site, Spec

Kind = Literal["real", "count", "index"]


class Input(NamedTuple):
    leaf: Expr
    source: Expr
    """How to work it out from the spec's data."""
    kind: Kind

    @property
    def name(self) -> str:
        return str(self.leaf.attr)


class Choice(NamedTuple):
    """A discrete variable that the framework is to enumerate."""

    variable: Expr
    axis: Axis
    first: Expr
    """The value at the start of `axis`. The rest follow in steps of 1."""
    prior: Expr
    """Log probabilities along `axis`."""
    likelihood: Expr
    """For each member of the plate: a function of `variable`, or along `axis` if the program is tabulated."""


@dataclass(frozen=True, eq=False)
class Program:
    """The log density is that of the sites, plus `log_density`, plus the sum over each of the choices."""

    name: str
    inputs: tuple[Input, ...]
    sites: tuple[Site, ...]
    log_density: Expr
    choices: tuple[Choice, ...]
    plates: Mapping[Axis, Expr]
    """For each plate that a site or choice lives on, an input that is as long."""
    identifiers: Mapping[str, str]
    """What generated code calls each latent variable."""

    @property
    def parameters(self) -> tuple[Site, ...]:
        return tuple(site for site in self.sites if not site.observed)

    @property
    def roots(self) -> tuple[Expr, ...]:
        """Every expression that generated code works out."""
        arguments = [value for site in self.sites for value in site.distribution.arguments.values()]
        return *arguments, *(x for choice in self.choices for x in (choice.prior, choice.likelihood)), self.log_density

    def bind(self, evaluator: Evaluator) -> dict[str, Array]:
        return {
            item.name: np.asarray(evaluator(item.source), dtype=float if item.kind == "real" else np.int64)
            for item in self.inputs
        }

    def sizes(self, data: Mapping[str, Array]) -> dict[Axis, int]:
        return {
            axis: length
            for item in self.inputs
            for axis, length in zip(item.leaf.axes, data[item.name].shape, strict=True)
        }

    def names(self) -> Names:
        """A namespace for generated code, in which the inputs and variables are taken."""
        return Names([*(item.name for item in self.inputs), *self.identifiers.values()])


@lru_cache(maxsize=256)
def program_for(spec: Spec, *, tabulate: bool = False) -> Program:
    """Hoist the data out of a collapsed spec. Discrete variables that are still in it become choices, if all can."""
    if not spec.parameters:
        raise UnsupportedError(f"NUTS needs a continuous parameter, and {spec.name} has none; use the exact backend")
    spec, choices = _with_choices(spec, tabulate=tabulate) or (eliminate(spec), [])
    hoist = _Hoister(spec, [choice.variable for choice in choices])
    native = [site for site in spec.sites if not site.observed or site.distribution.standard]
    factors = [*spec.factors, *(site.as_factor() for site in spec.sites if not site.distribution.standard)]
    log_density = sum((sum_over(factor.log_density, *factor.plates) for factor in factors), ZERO)
    # A parameter of a family that the frameworks lack keeps only its range. Its density is among the factors.
    bare = (
        site if site.distribution.standard else replace(site, distribution=flattened(site.scalar)) for site in native
    )
    sites = tuple(map(hoist.site, bare))
    choices = [
        choice._replace(first=hoist(choice.first), prior=hoist(choice.prior), likelihood=hoist(choice.likelihood))
        for choice in choices
    ]
    log_density = hoist(log_density)
    used = [*(site.plates for site in sites), *(choice.variable.axes for choice in choices)]
    plates = {axis: hoist.along(axis) for axes in used for axis in axes}
    inputs = tuple(hoist.inputs.values())
    return Program(spec.name, inputs, sites, log_density, tuple(choices), plates, hoist.identifiers)


def _with_choices(spec: Spec, *, tabulate: bool) -> tuple[Spec, list[Choice]] | None:
    """None if some discrete variable is beyond the frameworks' own enumeration, so that the compiler must sum them.

    That holds for a Markov chain on NumPyro too. Its `scan` enumerates one, but multiplies probabilities and takes
    the log, so a forbidden move or an underflow makes the gradient NaN.
    """
    choices = []
    for site in spec.discretes:
        if len(site.plates) > 1 or chain_axis(spec, site):
            return None
        others = {other.leaf for other in spec.discretes if other is not site}
        (spec, likelihood), prior = isolate(spec, site), sum_out(site, ZERO)
        users = [node for node in walk(likelihood) if site.leaf in node.variables]
        picks = (node.args for node in users if node.op is ops.TAKE and not tabulate)
        if (
            others & (likelihood.variables | prior.joint.variables)
            or any(node.op is RECUR for node in users)
            or any(site.leaf in values.variables and index.variables for values, index in picks)
        ):
            return None
        first = named(f"{site.name}_first", -reduce(ops.MAX, prior.axis, -prior.values))
        likelihood = prior.at(likelihood, prior.values) if tabulate else likelihood
        choices.append(Choice(site.leaf, prior.axis, first, named(f"{site.name}_prior", prior.logits), likelihood))
    return spec, choices


class _Hoister:
    def __init__(self, spec: Spec, enumerated: Sequence[Expr]) -> None:
        self._names = Names([])
        latent = [*(site.name for site in spec.parameters), *(str(leaf.attr) for leaf in enumerated)]
        self.identifiers = {name: self._names.claim(name) for name in latent}
        self.inputs: dict[tuple[Expr, Kind], Input] = {}
        self._done: dict[Expr, Expr] = {}

    def __call__(self, root: Expr) -> Expr:
        for expr in walk(root, descend=lambda expr: expr.variables and expr not in self._done):
            if expr.variables and expr not in self._done:
                kinds: list[Kind] = ["index" if role == "index" else "real" for role in roles_of(expr)]
                role = "weight" if expr.op in (ops.MUL, ops.DOT) else "constant"
                self._done[expr] = expr.with_args(map(partial(self._operand, role=role), expr.args, kinds))
        return self._operand(root, "real")

    def _operand(self, expr: Expr, kind: Kind, role: str = "constant") -> Expr:
        if expr.variables:
            return self._done[expr]
        if not expr.leaves and not expr.axes:
            return as_expr(float(Evaluator({})(expr)))
        if (expr, kind) not in self.inputs:
            wanted = expr.attr if expr.op in (ops.INPUT, ops.NAMED) else "index" if kind == "index" else role
            self.inputs[expr, kind] = Input(input_leaf(self._names.claim(wanted), expr.axes), expr, kind)
        return self.inputs[expr, kind].leaf

    def site(self, site: Site) -> Site:
        counts = [
            value for name, value in site.distribution.arguments.items() if site.distribution.domains[name] is COUNT
        ]

        def hoist(value: Expr) -> Expr:
            return self._operand(value, "count") if any(value is count for count in counts) else self(value)

        value = (
            self._operand(site.leaf, "count" if isinstance(site.distribution, Discrete) else "real")
            if site.observed
            else site.leaf
        )
        return replace(site, distribution=site.distribution.map(hoist), value=value, stable_density=None)

    def along(self, plate: Axis) -> Expr:
        listed = [item.leaf for item in self.inputs.values() if item.leaf.axes == (plate,)]
        return listed[0] if listed else self(position(plate))
