"""The density of each site, in terms of the families that a framework has. Any other is written as its formula."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from crossbayes.codegen.plain.notation import DENSITY, Law, repeated, tidy
from crossbayes.compiler.stabilise import stabilise
from crossbayes.ir import ops
from crossbayes.ir.axes import Axes, without
from crossbayes.ir.distribution import Discrete, Scalar
from crossbayes.ir.domains import POSITIVE, PROBABILITY, RATE, is_finite
from crossbayes.ir.expr import ONE, ZERO, Expr, apply, as_expr
from crossbayes.ir.functions import IMPOSSIBLE, log, sum_over, where
from crossbayes.ir.graph import terms
from crossbayes.ir.spec import Site, Spec
from crossbayes.language import Bernoulli, Binomial, Categorical, OrderedLogit, OrderedProbit, members
from crossbayes.language.bounds import Bounded
from crossbayes.language.families import Limited
from crossbayes.language.listing import Listing
from crossbayes.language.missing import Imputed, LeftOutContinuous, LeftOutDiscrete, PartlyKnown, any_value
from crossbayes.language.recursion import ChainStep

_LINKS = {"p": (ops.SIGMOID, "logit"), "rate": (ops.EXP, "log"), "mean": (ops.EXP, "log")}


def density_of(family: str, x: Expr, cores: dict[str, Axes] | None = None, **parameters: Expr) -> Expr:
    """`cores` gives the axes along which `x`, or a parameter, is one vector or matrix."""
    arguments = {"x": x, **parameters}
    law = Law(family, tuple(arguments), tuple((cores or {}).get(role, ()) for role in arguments))
    return apply(DENSITY, *map(repeated, arguments.values(), law.cores), attr=law)


def without_constants(density: Expr) -> Expr:
    return sum((term for term in terms(density) if term.variables), ZERO)


@dataclass(frozen=True)
class Densities:
    spec: Spec
    families: Collection[str]
    """The keys of the writer's table."""
    simplexes: dict[Expr, Axes]
    """The variables that add up to 1, and along what."""

    def of(self, site: Site) -> tuple[Expr, Axes]:
        """The log density, up to a constant, and the plates along which it has a term for each member."""
        if (law := self.law(site.scalar, site.leaf)) is not None and site.event:
            return law, without(site.plates, *site.event)
        return without_constants(self._scalar(site.scalar, site.leaf, site)), site.plates

    def law(self, distribution: Scalar, x: Expr) -> Expr | None:
        """The framework's own density, if it has one."""
        family, arguments, cores = type(distribution).__name__, distribution.arguments, dict[str, Axes]()
        match distribution:
            case members.MultivariateNormal(cholesky=factor, _rows=rows, _columns=columns):
                role, matrix = ("covariance", factor.args[0]) if factor.op is ops.CHOLESKY else ("cholesky", factor)
                family, arguments = f"{family} {role}", {"loc": distribution.loc, role: matrix}
                cores = {"x": (rows,), "loc": (rows,), role: (rows, columns)}
            case members.Dirichlet(_categories=axis):
                cores = {"x": (axis,), "concentration": (axis,)}
            case members.Multinomial(probs=probs, _categories=axis):
                if self._is_summed(probs):
                    return None
                arguments = {"probs": self._normalised(Listing(probs, (axis,))), "n": sum_over(x, axis)}
                cores = {"x": (axis,), "probs": (axis,)}
            case Categorical(probs=probs, logits=logits, _categories=plate):
                weights = logits if probs is None else probs
                if not isinstance(weights, Expr) or self._is_summed(x, weights):
                    return None
                if probs is not None and (odds := _softmax_of(weights, plate)) is not None:
                    probs, weights = None, odds
                family += " logit" * (probs is None)
                arguments = {"p": weights if probs is None else self._normalised(Listing(weights, plate))}
                cores = {"p": plate}
            case OrderedLogit(cutpoints=cuts, _cuts=plate) | OrderedProbit(cutpoints=cuts, _cuts=plate):
                if not isinstance(cuts, Expr) or self._is_summed(x, cuts, *arguments.values()):
                    return None
                arguments, cores = arguments | {"cutpoints": cuts}, {"cutpoints": plate}
            case _:
                for role, value in arguments.items():
                    if role in _LINKS and value.op is _LINKS[role][0] and tidy(value).op is value.op:
                        linked = f"{family} {_LINKS[role][1]}"
                        if linked in self.families:
                            family, arguments = linked, arguments | {role: value.args[0]}
        return density_of(family, x, cores, **arguments) if family in self.families else None

    def _scalar(self, distribution: Scalar, x: Expr, site: Site) -> Expr:
        match distribution:
            case ChainStep(first=first, then=then, is_start=is_start):
                return where(is_start, self._scalar(first, x, site), self._scalar(then, x, site))
            case LeftOutContinuous(base=base, is_missing=absent) | LeftOutDiscrete(base=base, is_missing=absent):
                if not site.event:
                    return where(absent, 0, self._scalar(base, where(absent, any_value(base), x), site))
            case Imputed(base=base, is_missing=absent, imputed=imputed) if not site.event:
                return self._scalar(base, where(absent, imputed, x), site)
            case PartlyKnown(base=base) if is_finite(base.support[1]):
                return self._scalar(base, x, site)
            case Discrete() if (whole := _before_cutting(distribution, x)) is not None:
                return self._scalar(whole, x, site)
            case Categorical() if self.law(distribution, x) is None:
                return self._categorical(distribution, x)
            case Limited(base=base) if not distribution.is_censored:
                if not self._is_summed(*distribution.arguments.values(), *distribution.support):
                    return self._scalar(base, x, site) - base.log_mass(*distribution._ends)
            case Limited(base=base, low=low, high=high) if not self._is_summed(*distribution.arguments.values()):
                density, endless = self._scalar(base, x, site), as_expr(math.inf)
                density = where(x >= high, base.log_mass(high, endless), density) if is_finite(high) else density
                return where(x <= low, base.log_mass(-endless, low), density) if is_finite(low) else density
            case Bounded(base=base) if not self._is_summed(*base.arguments.values(), *base.support):
                return where(base.contains(x), self._scalar(base, x, site), -math.inf)
        if self.law(distribution, x) is not None:
            return self._guarded(distribution, x)
        if self._is_summed(*(each.value for each in distribution.parameters)):
            return self._stable(replace(site, distribution=distribution, value=x))
        return distribution.log_density(x)

    def _guarded(self, distribution: Scalar, x: Expr) -> Expr:
        """Under a sum, a parameter may reach the end of its range, where frameworks throw or lose their gradient."""
        is_inside, outside, safe = ONE, as_expr(IMPOSSIBLE), dict[str, Expr]()
        doubtful = [each for each in distribution.parameters if self._is_summed(each.value)]
        for role, value, domain in doubtful:
            if isinstance(distribution, Binomial) and role == "n":
                is_inside &= x <= value
                safe[role] = x
            elif domain in (POSITIVE, RATE, PROBABILITY) and not self._is_inside(value):
                is_inside &= (value > 0) & (value < 1) if domain is PROBABILITY else value > 0
                safe[role] = as_expr(0.5)
                if domain.closed:  # the outcome is then certain
                    count = distribution.n if isinstance(distribution, Binomial) else ONE
                    is_count = isinstance(distribution, Binomial | Bernoulli)
                    outside = where((x == count * value) if is_count else (x == 0) & (value == 0), 0, IMPOSSIBLE)
        arguments = {role: where(is_inside, distribution.arguments[role], other) for role, other in safe.items()}
        density = self.law(replace(distribution, **arguments), x)
        assert density is not None
        return where(is_inside, density, outside) if safe else density

    def _stable(self, site: Site) -> Expr:
        """The formula, with every guard that any data could need."""
        spec = stabilise(replace(self.spec, sites=(site,), factors=()), lambda _: False)
        parts = [factor.log_density for factor in (*spec.factors, *(each.as_factor() for each in spec.sites))]
        density = sum(parts, ZERO)
        return where(density > IMPOSSIBLE, density, IMPOSSIBLE)

    def _categorical(self, distribution: Categorical, x: Expr) -> Expr:
        probs = distribution.probs
        if probs is None:
            return distribution.log_density(x)
        weights = Listing(probs if isinstance(probs, Expr) else tuple(map(as_expr, probs)), distribution._categories)
        chosen = weights.at(x)
        is_positive = all(map(self._is_inside, weights.parts))
        logged = log(chosen) if is_positive else where(chosen > 0, log(where(chosen > 0, chosen, 1)), IMPOSSIBLE)
        return logged if self._adds_to_one(weights) else logged - log(weights.total)

    def _normalised(self, weights: Listing) -> Expr:
        return weights.parts[0] if self._adds_to_one(weights) else weights.parts[0] / weights.total

    def _adds_to_one(self, weights: Listing) -> bool:
        if not weights.plate:
            parts = [term for part in weights.parts for term in terms(part)]
            left = [term for term in parts if term.op is not ops.CONST and -term not in set(parts)]
            return not left and sum(term.attr for term in parts if term.op is ops.CONST) == 1
        (values,) = weights.parts
        while values.op is ops.TAKE and values.attr not in weights.plate:
            values = values.args[0]
        return self.simplexes.get(values) == weights.plate or _softmax_of(values, weights.plate) is not None

    def _is_summed(self, *values: Expr) -> bool:
        return any(site.leaf in value.variables for site in self.spec.discretes for value in values)

    def _is_inside(self, value: Expr) -> bool:
        """Whether its form shows that no value of a discrete variable takes it to an end of its range."""
        pending = [value]
        while pending:
            part = pending.pop()
            if part.op in (ops.TAKE, ops.WHERE):
                pending += part.args[1:] if part.op is ops.WHERE else part.args[:1]
            elif part.op is ops.CONST:
                if part.attr <= 0 or part.attr == 1:
                    return False
            elif part.op not in (ops.EXP, ops.SIGMOID) and (self._is_summed(part) or not part.variables):
                return False
        return True


def _softmax_of(probs: Expr, plate: Axes) -> Expr | None:
    """The logits, if `probs` is their softmax."""
    if probs.op is ops.EXP and probs.args[0].op is ops.SUB:
        logits, total = probs.args[0].args
        if total.op is ops.LOGSUMEXP and total.args[0] is logits and total.attr in plate:
            return logits
    return None


def _before_cutting(distribution: Discrete, x: Expr) -> Scalar | None:
    """The whole distribution of a count whose sum has been cut off, where its tail is negligible."""
    base = vars(distribution).get("base")
    is_cut = isinstance(base, Discrete) and not is_finite(base.support[1]) and is_finite(distribution.support[1])
    return base if is_cut and base and distribution.log_density(x) is base.log_density(x) else None
