"""The order of the passes, and the reuse of what they produce."""

import threading
from weakref import WeakKeyDictionary

from crossbayes.compiler.collect import collect
from crossbayes.compiler.eliminate import check_finite_sums, eliminate
from crossbayes.compiler.gradients import guard_gradients
from crossbayes.compiler.share import share_sums
from crossbayes.compiler.stabilise import stabilise
from crossbayes.errors import UnsupportedError
from crossbayes.ir.distribution import Scalar
from crossbayes.ir.expr import Expr
from crossbayes.ir.spec import Holds, Pass, Spec

_Variant = tuple[tuple[Pass, ...], dict[Expr, bool], Spec | None]
_variants: "WeakKeyDictionary[Spec, list[_Variant]]" = WeakKeyDictionary()
_compiling = threading.Lock()


def optimisations_for(spec: Spec) -> tuple[Pass, ...]:
    """Each leaves the log density as it was, to 1e-12 (1e-9 for `thin`), and any may be left out."""
    own = dict.fromkeys(each for site in spec.sites for each in site.distribution.optimisations)
    return share_sums, *own, collect


def lowered(spec: Spec) -> Spec:
    """The spec as it was written, but with only `Scalar` sites and factors."""
    return _compiled(spec, _lowering(spec), lambda _: True)


def stabilised(spec: Spec, holds: Holds, *, for_gradients: bool = False) -> Spec:
    """Where both discrete modes start. The guards on gradients would only slow quadrature, so they are optional."""
    spec = _compiled(spec, (stabilise, *_lowering(spec)), holds)
    return _compiled(spec, (guard_gradients,), holds) if for_gradients else spec


def marginalised(start: Spec, holds: Holds, optimisations: tuple[Pass, ...]) -> Spec:
    """A stabilised spec with only continuous variables left, in the form that suits data of this kind."""
    return _compiled(start, (eliminate, *optimisations, check_finite_sums), holds)


def _lowering(spec: Spec) -> tuple[Pass, ...]:
    return *dict.fromkeys(each for site in spec.sites for each in site.distribution.lowering), _check_lowered


def _check_lowered(spec: Spec, holds: Holds) -> Spec:
    for site in spec.sites:
        if not isinstance(site.distribution, Scalar):
            family = type(site.distribution).__name__
            raise UnsupportedError(f"{site.origin}: {site.name} lacks the partner that {family} needs")
    return spec


def _compiled(spec: Spec, passes: tuple[Pass, ...], holds: Holds) -> Spec:
    """Run the passes, unless they have run on data that gave the same answer to each of their questions."""
    with _compiling:
        variants = _variants.setdefault(spec, [])
        for known, answers, found in variants:
            if known == passes and all(holds(question) == answer for question, answer in answers.items()):
                return found or spec
        asked: dict[Expr, bool] = {}

        def ask(question: Expr) -> bool:
            if question not in asked:
                asked[question] = holds(question)
            return asked[question]

        result = spec
        for run_pass in passes:
            result = run_pass(result, ask)
        # A weak key must not be its own value.
        variants.append((passes, asked, None if result is spec else result))
        return result
