"""The order of the passes, and the reuse of what they produce."""

import threading
from collections.abc import Callable
from weakref import WeakKeyDictionary

from crossbayes.compiler.collapse import collapse
from crossbayes.compiler.collect import collect
from crossbayes.compiler.eliminate import eliminate
from crossbayes.compiler.facts import Holds
from crossbayes.compiler.gradients import guard_gradients
from crossbayes.compiler.polynomial import expand_factorials
from crossbayes.compiler.share import share_factorials, share_sums
from crossbayes.compiler.stabilise import stabilise
from crossbayes.compiler.support import check_finite_sums, prune, thin
from crossbayes.language.expr import Expr
from crossbayes.language.spec import Spec

Pass = Callable[[Spec, Holds], Spec]

OPTIMISATIONS: tuple[Pass, ...] = (share_sums, prune, thin, expand_factorials, share_factorials, collect)
"""Each leaves the log density as it was, to 1e-12 (1e-9 for `thin`), and any may be left out."""

_Variant = tuple[tuple[Pass, ...], dict[Expr, bool], Spec | None]
_variants: "WeakKeyDictionary[Spec, list[_Variant]]" = WeakKeyDictionary()
_compiling = threading.Lock()


def collapsed(spec: Spec) -> Spec:
    """The spec as it was written, but without its proportions."""
    return _compiled(spec, (_collapse,), lambda _: True)


def stabilised(spec: Spec, holds: Holds, *, for_gradients: bool = False) -> Spec:
    """Where both discrete modes start. The guards on gradients would only slow quadrature, so they are optional."""
    spec = _compiled(spec, (stabilise, _collapse), holds)
    return _compiled(spec, (guard_gradients,), holds) if for_gradients else spec


def marginalised(start: Spec, holds: Holds, optimisations: tuple[Pass, ...] = OPTIMISATIONS) -> Spec:
    """A stabilised spec with only continuous variables left, in the form that suits data of this kind."""
    return _compiled(start, (_eliminate, *optimisations, check_finite_sums), holds)


def _collapse(spec: Spec, _: Holds) -> Spec:
    return collapse(spec)


def _eliminate(spec: Spec, _: Holds) -> Spec:
    return eliminate(spec)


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
