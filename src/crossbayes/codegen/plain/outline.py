"""What a plain program says, whichever framework it is written for."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple

from crossbayes.codegen.plain.densities import Densities, density_of, without_constants
from crossbayes.codegen.plain.notation import DENSITY, FORWARD, RANGE, SIZE, size, tidy, whole_operands
from crossbayes.codegen.plain.sums import Draw, sum_out
from crossbayes.compiler.pipeline import lowered
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, Axis, without
from crossbayes.ir.distribution import Discrete, Factor, Scalar
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ZERO, Expr, as_expr, walk
from crossbayes.ir.functions import log
from crossbayes.ir.graph import substitute
from crossbayes.ir.recursion import roles_of
from crossbayes.ir.spec import Site, Spec
from crossbayes.language import Flat, Normal
from crossbayes.language.coordinates import Gaps, PartialCorrelations, Rescaled, Sticks
from crossbayes.language.families import Limited

Constraint = Literal["", "simplex", "ordered", "correlation", "factor"]

_IN_A_BOUND = (ops.CONST, ops.INPUT, ops.VARIABLE, ops.ADD, ops.SUB, ops.MUL, ops.DIV, ops.NEG, ops.EXP, ops.LOG)


class Variable(NamedTuple):
    """A parameter, or an observed variable."""

    name: str
    leaf: Expr
    law: Expr | None
    """Its `DENSITY`. None if it is flat, or if its density is among the factors."""
    low: Expr
    high: Expr
    is_observed: bool = False
    is_truncated: bool = False
    """Whether `low` and `high` cut its law, which is normalised again. Only a normal's may depend on variables."""
    constraint: Constraint = ""
    event: Axes = ()
    """The axes along which it is one vector or matrix."""
    density: Expr = ZERO
    """Its whole log density, for a framework that cannot both constrain it and give it its law."""

    @property
    def batch(self) -> Axes:
        return without(self.leaf.axes, *self.event)

    @property
    def order(self) -> Axes:
        """Its dimensions as frameworks lay them out."""
        return self.batch + self.event

    @property
    def has_varying_mass(self) -> bool:
        """Whether what truncation leaves of its law depends on variables."""
        parts = (self.low, self.high, *(self.law.args[1:] if self.law is not None else ()))
        return self.is_truncated and any(part.variables for part in parts)


@dataclass(frozen=True, eq=False)
class Outline:
    """The log density is that of the variables, plus the factors, up to a constant."""

    variables: tuple[Variable, ...]
    factors: tuple[Factor, ...]
    draws: tuple[Draw, ...]
    reports: Mapping[str, Expr]
    hints: Mapping[Expr, str]
    """What to call a value, should it need a name."""

    @property
    def parameters(self) -> list[Variable]:
        return [variable for variable in self.variables if not variable.is_observed]

    @cached_property
    def density_roots(self) -> tuple[Expr, ...]:
        own = (part for each in self.variables for part in (each.law, each.low, each.high) if part is not None)
        return *own, *(factor.log_density for factor in self.factors)

    @cached_property
    def result_roots(self) -> tuple[Expr, ...]:
        return *(part for draw in self.draws for part in draw.roots), *self.reports.values()

    def needs_draws(self, expr: Expr) -> bool:
        return any(draw.leaf in expr.variables for draw in self.draws)

    @property
    def drawn(self) -> list[str]:
        """The names of the discrete variables, and of the reports that use them."""
        reports = [name for name, report in self.reports.items() if self.needs_draws(report)]
        return [*(str(draw.leaf) for draw in self.draws), *reports]

    def map(self, function: Callable[[Expr], Expr]) -> "Outline":
        return Outline(
            tuple(
                x._replace(
                    law=None if x.law is None else function(x.law),
                    low=function(x.low),
                    high=function(x.high),
                    density=function(x.density),
                )
                for x in self.variables
            ),
            tuple(factor._replace(log_density=function(factor.log_density)) for factor in self.factors),
            tuple(draw.map(function) for draw in self.draws),
            {name: function(report) for name, report in self.reports.items()},
            {function(expr): name for expr, name in self.hints.items()},
        )

    def counted(self) -> set[Expr]:
        """The inputs that are used as counts or indices, or in sums and products that are."""
        pending = []
        for expr in walk(*self.density_roots, *self.result_roots):
            if expr.op is DENSITY:
                pending += [arg for role, arg in zip(expr.attr.roles, expr.args, strict=True) if role == "n"]
            roles = ["index"] * 2 if expr.op is RANGE else roles_of(expr)
            pending += [arg for role, arg in zip(roles, expr.args, strict=True) if role == "index"]
        found = set()
        while pending:
            found.add(expr := pending.pop())
            pending += [arg for arg in whole_operands(expr) or () if arg not in found]
        return {expr for expr in found if expr.op is ops.INPUT}


def outline_of(
    spec: Spec, families: Collection[str], *, constrain: bool = True, listed: Mapping[str, Expr] | None = None
) -> Outline:
    """
    Args:
        spec: As it was written, or adapted to missing values.
        families: The distributions that the framework has.
        constrain: Whether a simplex and the like are parameters. If not, they are reports of their free coordinates.
        listed: As for `sum_out`.
    """
    spec, constrained = lowered(spec), dict[str, Variable]()
    if constrain:
        spec, constrained = _constrained(spec)
    simplexes = {each.leaf: each.event for each in constrained.values() if each.constraint == "simplex"}
    simplexes |= {
        site.shown: (site.distribution._categories,) for site in spec.sites if isinstance(site.distribution, Sticks)
    }
    densities, written, sites = Densities(spec, families, simplexes), spec, []
    for site in spec.sites:
        known = constrained.get(site.name)
        density, plates = (known.law, known.batch) if known and known.law is not None else densities.of(site)
        sites.append(replace(site, stable_density=density, plates=plates))
    spec, draws = sum_out(replace(spec, sites=tuple(sites)), listed)

    variables, factors = [], []
    for site in spec.sites:
        variable = constrained.get(site.name) or Variable(
            site.name, site.leaf, None, *site.scalar.support, site.observed
        )
        variable = _with_law(variable, site, densities)
        if variable.law is None and site.stable_density is not ZERO:
            role = "likelihood" if site.observed else "prior"
            factors.append(site.as_factor()._replace(name=f"{site.name}_{role}"))
        if variable.law is not None or not site.observed:
            variables.append(variable)
    observed = {item.name: f"{item.name}_likelihood" for item in spec.data}
    latent = {site.name: f"{site.name}_prior" for site in written.sites if not site.observed}
    for name, density, plates in spec.factors:
        factors.append(Factor((observed | latent).get(name, name), without_constants(density), plates))
    shown = {site.shown_name: site.shown for site in written.parameters if site.stands_for}
    hints = {
        value: f"{site.shown_name}_{role}".replace(" ", "_")
        for site in written.sites
        for role, value, _ in site.distribution.parameters
        if " " not in role
    }
    hints |= _hints(variable.law for variable in variables) | {
        draw.logits: f"{draw.leaf}_{'forward' if draw.logits.op is FORWARD else 'lp'}" for draw in draws
    }
    factors = [factor for factor in factors if factor.log_density.variables]
    outline = Outline(tuple(variables), tuple(factors), tuple(draws), shown | dict(spec.reports), hints).map(tidy)
    sizes = {
        expr: _size(written, expr.attr)
        for expr in walk(*outline.density_roots, *outline.result_roots)
        if expr.op is SIZE
    }
    return outline.map(lambda expr: tidy(substitute(expr, sizes)))


def _size(spec: Spec, axis: Axis) -> Expr:
    derived = spec.derived_plates.get(axis)
    fixed = spec.plates.get(derived.source if derived else axis)
    return size(axis) if fixed is None else as_expr(derived.size(fixed) if derived else fixed)


def _hints(laws: Iterable[Expr | None]) -> dict[Expr, str]:
    return {
        value: f"{law.args[0]}_{law.attr.family.split()[-1] if role == 'p' and ' ' in law.attr.family else role}"
        for law in laws
        if law is not None
        for role, value in zip(law.attr.roles[1:], law.args[1:], strict=True)
    }


def _with_law(variable: Variable, site: Site, densities: Densities) -> Variable:
    """With the law of its site, if one statement can give its whole density."""
    density, distribution = site.stable_density, site.scalar
    if density is ZERO or density is None:
        return variable._replace(law=None)
    is_truncated = isinstance(distribution, Limited) and not distribution.is_censored
    if isinstance(distribution, Limited) and is_truncated and isinstance(distribution.base, Normal):
        law = densities.law(distribution.base, site.leaf)
        if law is not None and not (variable.low.axes or variable.high.axes):
            return variable._replace(law=law, is_truncated=True, density=density)
    is_own = density.op is DENSITY and density.args[0] is site.leaf
    if not is_own or (is_truncated and isinstance(distribution, Discrete)):
        return variable._replace(law=None)
    event = variable.event or density.attr.cores[0]
    return variable._replace(law=density, is_truncated=is_truncated and not site.observed, event=event, density=density)


def _constrained(spec: Spec) -> tuple[Spec, dict[str, Variable]]:
    """The spec with each variable in place of its free coordinates, wherever frameworks have its constraint."""
    swaps, sites, found = dict[Expr, Expr](), list[Site](), dict[str, Variable]()
    discrete = {site.leaf for site in spec.discretes}
    for site in spec.sites:
        swap = partial(substitute, replacements=swaps)
        shown, distribution = site.stands_for, site.distribution.map(swap)
        own = _own_variable(shown.leaf, distribution, discrete) if shown else None
        if not (shown and own):
            sites.append(replace(site, distribution=distribution, stands_for=shown and shown.map(swap)))
            continue
        found[shown.name], base = own
        # What the builder has already simplified, such as the log of a share, holds the coordinates themselves.
        logs = {shown.value.args[0]: log(shown.leaf)} if shown.value.op is ops.EXP else {}
        swaps |= {shown.value: shown.leaf, **logs, site.leaf: swap(shown.inverse)}
        sites.append(Site(shown.name, base, shown.leaf, shown.leaf.axes, False, site.origin))
    factors = tuple(factor._replace(log_density=substitute(factor.log_density, swaps)) for factor in spec.factors)
    reports = {name: substitute(report, swaps) for name, report in spec.reports.items()}
    return replace(spec, sites=tuple(sites), factors=factors, reports=reports), found


def _own_variable(leaf: Expr, coordinates: object, discrete: set[Expr]) -> tuple[Variable, Scalar] | None:
    """The variable, and the distribution of each of its members where it has no law as a whole."""
    anywhere = Variable(leaf.attr, leaf, None, *Flat().support)
    match coordinates:
        case Sticks(concentration=concentration, _categories=axis):
            law = density_of(
                "Dirichlet", leaf, {"x": (axis,), "concentration": (axis,)}, concentration=as_expr(concentration)
            )
            return anywhere._replace(law=law, constraint="simplex", event=(axis,)), Flat()
        case PartialCorrelations(concentration=concentration, _rows=rows, _columns=columns, _is_factor=is_factor):
            if discrete & as_expr(concentration).variables:
                return None
            family, constraint = ("LKJCholesky", "factor") if is_factor else ("LKJ", "correlation")
            law = density_of(family, leaf, {"x": (rows, columns)}, concentration=as_expr(concentration))
            return anywhere._replace(law=law, constraint=constraint, event=(rows, columns)), Flat()  # type: ignore[arg-type]
        case Gaps(base=base, _along=axis):
            low, high = base.support
            if is_finite(high) or (is_finite(low) and low is not ZERO):
                return None
            return anywhere._replace(low=low, constraint="ordered", event=(axis,)), base
        case Rescaled(base=base):
            # Stan declares bounds before any statement, so they must be short formulas of the same shape.
            parts = list(walk(*(end for end in base.support if end.variables)))
            if len(leaf.axes) < 2 and all(part.op in _IN_A_BOUND and part not in discrete for part in parts):
                return anywhere._replace(low=base.support[0], high=base.support[1]), base
    return None
