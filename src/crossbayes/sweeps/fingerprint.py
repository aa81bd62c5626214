"""The digest by which a journal knows its model. It is part of format 1, so the text behind it must never change."""

import hashlib
from collections.abc import Iterable
from dataclasses import fields

from crossbayes.ir.axes import Axis
from crossbayes.ir.distribution import Distribution
from crossbayes.ir.expr import Expr, walk
from crossbayes.ir.spec import Spec


def fingerprint(spec: Spec, quantities: Iterable[str]) -> str:
    """Of the model as it was written, and of the quantities that are asked of it."""
    exprs = [spec[name] for name in quantities]

    def text(value: object) -> str:
        match value:
            case Expr():
                exprs.append(value)
            case Distribution():
                given = ((item.name, getattr(value, item.name)) for item in fields(value))
                return f"{type(value).__name__}({', '.join(f'{key}={text(x)}' for key, x in given if x is not None)})"
            case Axis():
                return (
                    f"Axis(level=<Level.{value.level.name}: {value.level:d}>, order={value.order}, name={value.name!r})"
                )
            case tuple():
                return f"({', '.join(map(text, value))}{',' * (len(value) == 1)})"
        return repr(value)

    sites = [(site.name, text(site.distribution)) for site in spec.sites]
    sites += [(name, text((term, plates))) for name, term, plates in spec.factors]
    return hashlib.sha256(repr((sites, list(walk(*exprs)))).encode()).hexdigest()
