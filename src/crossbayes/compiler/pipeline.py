"""The order of the passes, and the reuse of what they produce."""

import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any, cast
from weakref import WeakKeyDictionary

from crossbayes.compiler.collect import collect
from crossbayes.compiler.conjugate import integrate_conjugates
from crossbayes.compiler.count_rows import count_rows
from crossbayes.compiler.eliminate import check_finite_sums, eliminate
from crossbayes.compiler.forward import forward
from crossbayes.compiler.gradients import guard_gradients
from crossbayes.compiler.log_odds import log_odds
from crossbayes.compiler.normal_effects import integrate_normals
from crossbayes.compiler.products import matrix_products
from crossbayes.compiler.share import share_sums
from crossbayes.compiler.split_rows import split_rows
from crossbayes.compiler.squares import sufficient_statistics
from crossbayes.compiler.stabilise import stabilise
from crossbayes.compiler.steps import linear_steps
from crossbayes.compiler.unroll import unroll
from crossbayes.errors import UnsupportedError
from crossbayes.ir.distribution import Scalar
from crossbayes.ir.expr import Expr
from crossbayes.ir.graph import Result
from crossbayes.ir.spec import Holds, Pass, Spec

_GENERAL = (
    *(unroll, forward, log_odds, linear_steps, sufficient_statistics),
    *(integrate_normals, count_rows, split_rows, matrix_products),
)

_Variant = tuple[Sequence[Callable[[Spec, Holds], Any]], dict[Expr, bool], Any]
_UNCHANGED = object()
"""Stands for the spec itself, since a weak key must not be its own value."""
_variants: "WeakKeyDictionary[Spec, list[_Variant]]" = WeakKeyDictionary()
_compiling = threading.Lock()


def optimisations_for(spec: Spec) -> tuple[Pass, ...]:
    """Each leaves the log density as it was, to 1e-12 (1e-9 for `thin`), and any may be left out."""
    own = dict.fromkeys(each for site in spec.sites for each in site.distribution.optimisations)
    return share_sums, *own, collect


def lowered(spec: Spec) -> Spec:
    """The spec as it was written, but with only `Scalar` sites and factors."""
    return compiled(spec, _lowering(spec), lambda _: True)


def stabilised(spec: Spec, holds: Holds, *, for_gradients: bool = False) -> Spec:
    """Where both discrete modes start. The guards on gradients would only slow quadrature, so they are optional."""
    spec = compiled(spec, (stabilise, *_lowering(spec)), holds)
    return compiled(spec, (guard_gradients,), holds) if for_gradients else spec


def marginalised(start: Spec, holds: Holds, optimisations: tuple[Pass, ...]) -> Spec:
    """A stabilised spec with only continuous variables left, in the form that suits data of this kind."""
    return compiled(start, (eliminate, *optimisations, check_finite_sums), holds)


def for_sampler(
    spec: Spec, holds: Holds, optimisations: tuple[Pass, ...], *, marginalising: bool, without: Collection[str]
) -> Spec:
    """The spec whose gradient NUTS follows. `without` names the passes to leave out.

    Unless it has "integrate", some parameters may have moved to the spec's `conditionals`.
    """

    def chosen(*passes: Pass) -> tuple[Pass, ...]:
        return tuple(run for run in passes if name_of(run) not in without)

    spec = compiled(spec, chosen(integrate_conjugates), holds)
    spec = stabilised(spec, holds, for_gradients=True)
    if not marginalising and spec.discretes:
        return spec
    spec = marginalised(spec, holds, chosen(*optimisations))
    return compiled(spec, chosen(*_GENERAL), holds)


def name_of(run: Pass) -> str:
    """What `without` calls it."""
    return "integrate" if run in (integrate_conjugates, integrate_normals) else run.__name__


def _lowering(spec: Spec) -> tuple[Pass, ...]:
    return *dict.fromkeys(each for site in spec.sites for each in site.distribution.lowering), _check_lowered


def _check_lowered(spec: Spec, holds: Holds) -> Spec:
    for site in spec.sites:
        if not isinstance(site.distribution, Scalar):
            family = type(site.distribution).__name__
            raise UnsupportedError(f"{site.origin}: {site.name} lacks the partner that {family} needs")
    return spec


def compiled(spec: Spec, passes: Sequence[Callable[[Spec, Holds], Result]], holds: Holds) -> Result:
    """Run the passes, unless they have run on data that gave the same answer to each of their questions.

    A pass that runs alone may give something other than a spec.
    """
    with _compiling:
        variants = _variants.setdefault(spec, [])
        for known, answers, found in variants:
            if known == passes and all(holds(question) == answer for question, answer in answers.items()):
                return cast(Result, spec if found is _UNCHANGED else found)
        asked: dict[Expr, bool] = {}

        def ask(question: Expr) -> bool:
            if question not in asked:
                asked[question] = holds(question)
            return asked[question]

        result: Any = spec
        for run_pass in passes:
            result = run_pass(result, ask)
        variants.append((passes, asked, _UNCHANGED if result is spec else result))
        return cast(Result, result)
